"""The stored form of an additive model: bin edges, and a table of scores per term."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.stored_schema import stored

_MAX_COMPARED_EDGES = 127
_MIN_COMPARED_CASES = 2048


@stored("additive_model.axis", "attribute", "groups")
class Axis(NamedTuple):
    """A dimension of a table. `groups` maps each bin of the input to an index along it; 0 is Missing."""

    attribute: int
    groups: Ints

    @property
    def size(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def edge_indices(self) -> list[int]:
        """The indices of the edges that separate the groups of an ordered input."""
        return np.flatnonzero(np.diff(self.groups[1:])).tolist()


type Axes = tuple[Axis, ...]


@stored("additive_model.term", "axes", "scores", "variances", "supports")
class Term(NamedTuple):
    """A table over one or two `axes`, flattened in row-major order.

    scores, and their variances over the folds: (n_cells, n_outputs). supports: (n_cells,) training cases.
    """

    axes: tuple[Axis, ...]
    scores: Floats
    variances: Floats
    supports: Ints

    @property
    def importance(self) -> float:
        """The mean absolute score of the training cases."""
        return float(np.average(np.abs(self.scores).mean(axis=1), weights=self.supports))


@stored("additive_model.score_tables", "edges", "intercepts", "terms", "states", "residual_variance")
@dataclass(frozen=True, eq=False)
class ScoreTables:
    """The model of one target. Its outputs are `intercepts`, (n_outputs,), plus a row of each term's scores.

    A continuous target has one output, the estimate, and no `states`. Otherwise the outputs are the logits of
    the last n_outputs codes of `states`; with two states, the first has the logit 0. `edges` is keyed by the
    attribute index of each continuous input.
    """

    edges: dict[int, Floats]
    intercepts: Floats
    terms: tuple[Term, ...]
    states: Ints
    residual_variance: float

    @property
    def input_indices(self) -> list[int]:
        return sorted({axis.attribute for term in self.terms for axis in term.axes})

    def expand_logits(self, outputs: Floats) -> Floats:
        """Return (..., n_outputs) `outputs` with a column per state; a continuous target's are unchanged."""
        if len(self.states) != 2:
            return outputs
        return np.concatenate([np.zeros_like(outputs), outputs], axis=-1)


def get_output_states(states: Ints) -> Ints:
    """Return the codes among `states` that have an output: all, or the second of two."""
    return states[1:] if len(states) == 2 else states


def get_shape(axes: Axes) -> tuple[int, ...]:
    return tuple(axis.size for axis in axes)


def count_cells(axes: Axes) -> int:
    return math.prod(get_shape(axes))


def encode_bins(block: Block, inputs: Sequence[Attribute], edges: Mapping[int, Floats]) -> dict[int, Ints]:
    """Return each input's (n_cases,) bins by attribute index. A discrete input's bins are its state codes."""
    return {
        attribute.index: encode_numbers(block.get_column(attribute), edges[attribute.index])
        if attribute.is_continuous
        else block.get_column(attribute)
        for attribute in inputs
    }


def encode_numbers(values: Floats, edges: Floats) -> Ints:
    """Return 0 for NaN, else 1 plus the number of `edges` that are <= the value."""
    bins = (values == values).view(np.uint8)
    if len(values) < _MIN_COMPARED_CASES or len(edges) > _MAX_COMPARED_EDGES:
        bins *= edges.searchsorted(values, side="right").astype(np.uint8) + 1
        return bins
    # Vectorized comparisons beat a binary search, whose branches are unpredictable.
    for edge in edges.tolist():
        bins += (values >= edge).view(np.uint8)
    return bins


def compute_cells(axes: Axes, bins: Mapping[int, Ints]) -> Ints:
    """Return each case's cell, (n_cases,), in the table over `axes`."""
    if len(axes) == 1:
        return bins[axes[0].attribute]
    rows, columns = axes
    dtype = np.min_scalar_type(count_cells(axes) - 1)
    cells: Ints = (rows.groups * columns.size).astype(dtype).take(bins[rows.attribute])
    cells += columns.groups.astype(dtype).take(bins[columns.attribute])
    return cells
