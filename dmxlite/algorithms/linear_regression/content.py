"""The content of a linear regression model: as in SSAS, a single-node regression tree per target."""

from collections.abc import Iterator, Mapping

import numpy as np

from dmxlite.algorithms.common.distribution_rows import build_histogram_rows, format_tree_id
from dmxlite.algorithms.common.regression import (
    Formula,
    build_formula_rows,
)
from dmxlite.algorithms.common.scores import ROOT_MASS
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats
from dmxlite.content.nodes import ContentNode, NodeType


def compute_presence_distribution(space: AttributeSpace, target: Attribute) -> tuple[Floats, Floats]:
    """Return the counts and smoothed probabilities of `target` being Missing and present, each (2,)."""
    counts = space.marginals.get_counts(target).astype(np.float64)
    return counts, (counts + ROOT_MASS / 2) / (space.case_count + ROOT_MASS)


def iter_content_nodes(space: AttributeSpace, formulas: Mapping[int, Formula]) -> Iterator[ContentNode]:
    """Yield the root, and then the node of each target."""
    names = [attribute.name for attribute in space.attributes]
    yield ContentNode("0", NodeType.MODEL, column=space.targets[0].column)
    for target in space.targets:
        formula = formulas[target.index]
        counts, probabilities = compute_presence_distribution(space, target)
        rows = build_histogram_rows(
            target, counts.tolist(), probabilities.tolist(), formula.mean, formula.variance
        )
        yield ContentNode(
            format_tree_id(target),
            NodeType.REGRESSION_TREE,
            "0",
            attribute=target.name,
            caption="All",
            description="All",
            probability=1.0,
            distribution=rows + build_formula_rows(formula, names),
            support=space.case_count,
            column=target.column,
            score=1.0,
            short_caption="All",
        )
