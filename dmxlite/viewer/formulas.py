"""Tabs of a linear regression model: each formula with its fit, and the dependencies."""

from collections.abc import Mapping

from dmxlite.content.formulas import Formula, read_formula, round_formula, split_explained_variance
from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import ContentTree
from dmxlite.viewer.dependencies import Link, build_dependency_tab
from dmxlite.viewer.tabs import MAX_TARGETS, Json, Tab

EXPLAINED_VARIANCE_LABEL = "share of the target's variation that the input explains"


def serialize_formula(formula: Formula) -> Json:
    """Return the exact `formula`, with the numbers to print under `rounded`."""

    def serialize(source: Formula) -> Json:
        return source._asdict() | {"terms": [term._asdict() for term in source.terms]}

    return serialize(formula) | {"rounded": serialize(round_formula(formula))}


def build_regression_tabs(content: ContentTree, fits: Mapping[str, Json | None]) -> list[Tab]:
    """Build the tabs. `fits` maps a target's name to its binned fit on the training cases."""
    tab = Tab("regression", "Formula")
    formulas = [(node, read_formula(content, node)) for node in content.find_nodes(NodeType.REGRESSION_TREE)]
    tab.data["targets"] = [
        {"name": node.attribute, "formula": serialize_formula(formula), "fit": fits.get(node.attribute)}
        for node, formula in tab.select_first(formulas, MAX_TARGETS, "target")
    ]
    links = (
        Link(name, node.attribute, variance / (formula.variance or 1))
        for node, formula in formulas
        for name, variance in split_explained_variance(formula)
    )
    return [tab, build_dependency_tab(links, EXPLAINED_VARIANCE_LABEL)]
