"""Reads the score tables of an additive model from its content."""

from typing import NamedTuple

from dmxlite.content.nodes import ValueType
from dmxlite.content.reading import HISTOGRAM_TYPES, ContentTree, NodeRecord


class ScoredBin(NamedTuple):
    """A label per input of the term, and a score and its standard deviation over the folds per output."""

    labels: list[str]
    support: float
    scores: list[float]
    stdevs: list[float]


def read_intercepts(content: ContentTree, target: NodeRecord) -> dict[str, float]:
    return {row.name: float(row.value) for row in content.get_distribution(target, ValueType.INTERCEPT)}


def read_bins(content: ContentTree, term: NodeRecord) -> list[ScoredBin]:
    bins = []
    for node in content.get_children(term):
        rows = content.get_distribution(node)
        labels = [str(row.value) for row in rows if row.type in HISTOGRAM_TYPES]
        scores = [float(row.value) for row in rows[len(labels) :]]
        stdevs = [row.variance**0.5 for row in rows[len(labels) :]]
        bins.append(ScoredBin(labels, node.support, scores, stdevs))
    return bins
