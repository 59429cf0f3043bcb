"""The content: per series and target, an ARTXP tree, an ARIMA equation, an ensemble and a regression."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dmxlite.algorithms.common.forecasts import get_column_label
from dmxlite.algorithms.decision_trees.conditions import describe_nodes
from dmxlite.algorithms.time_series.arima import ArimaComponent, ArimaEquation
from dmxlite.algorithms.time_series.ensemble_content import build_regression_node, iter_ensemble_nodes
from dmxlite.algorithms.time_series.fitting import FittedSeries
from dmxlite.algorithms.time_series.lag_trees import TIME_TERM, LagRegression, LagTree, Term
from dmxlite.algorithms.time_series.panel import Panel, VariableNames
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.codecs import NumberCodec
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import format_number, to_numbers
from dmxlite.content.nodes import ContentNode, DistributionRow, NodeType, ValueType

ROOT_ID = "TS"


class NodeIds:
    """The content's node IDs. Targets are numbered series by series, and input-only variables follow."""

    def __init__(self, fitted: FittedSeries, names: VariableNames, variable_count: int) -> None:
        order = sorted(
            range(variable_count), key=lambda variable: not names.get_column(variable).is_predictable
        )
        self._ordinals = np.argsort(order).tolist()
        self._fitted = fitted

    def get_equation_id(self, variable: int) -> str:
        return f"TA{self._ordinals[variable]:08x}"

    def get_ensemble_id(self, variable: int) -> str:
        return f"TE{self._ordinals[variable]:08x}"

    def get_regression_id(self, variable: int) -> str:
        return f"TR{self._ordinals[variable]:08x}"

    def get_root_id(self, variable: int) -> str:
        """Return the node that PredictNodeId reports for a forecast in which no leaf takes part."""
        return (
            self.get_equation_id(variable)
            if variable in self._fitted.equations
            else self._get_tree_root_id(variable)
        )

    def list_tree_ids(self, variable: int) -> list[str]:
        return self._fitted.trees[variable].tree.format_ids(self._get_tree_root_id(variable))

    def _get_tree_root_id(self, variable: int) -> str:
        return f"TS{self._ordinals[variable]:08x}"


def iter_content_nodes(
    fitted: FittedSeries, panel: Panel, names: VariableNames, ids: NodeIds
) -> Iterator[ContentNode]:
    yield ContentNode(ROOT_ID, NodeType.MODEL)
    for variable, tree in fitted.trees.items():
        yield from _iter_tree_nodes(variable, tree, ids.list_tree_ids(variable), panel, names)
    lengths = (~np.isnan(panel.values)).sum(axis=1).tolist()
    for variable, equation in fitted.equations.items():
        yield from _iter_equation_nodes(
            equation, ids.get_equation_id(variable), names.format_attribute_name(variable), lengths[variable]
        )

    def create_root(node_id: str, variable: int) -> ContentNode:
        attribute = names.format_attribute_name(variable)
        return ContentNode(
            node_id, NodeType.MODEL, ROOT_ID, attribute, support=lengths[variable], column=attribute
        )

    for variable, ensemble in (fitted.ensembles or {}).items():
        yield from iter_ensemble_nodes(ensemble, create_root(ids.get_ensemble_id(variable), variable))
    term_names = list(map(names.format_term, panel.terms))
    for variable, regression in (fitted.regressions or {}).items():
        yield build_regression_node(
            regression, term_names, create_root(ids.get_regression_id(variable), variable)
        )


def _iter_tree_nodes(
    variable: int, lag_tree: LagTree, ids: list[str], panel: Panel, names: VariableNames
) -> Iterator[ContentNode]:
    attribute, tree, regressions = names.format_attribute_name(variable), lag_tree.tree, lag_tree.regressions
    if TIME_TERM in lag_tree.split_terms:  # splits hold slice numbers, and content shows their times
        end_lag = panel.end_lags[variable // len(names.columns)]
        low, high = tree.low.copy(), tree.high.copy()
        is_time_split = tree.attribute[tree.parent] == lag_tree.split_terms.index(TIME_TERM)
        for bounds in (low, high):
            is_time_bound = is_time_split & np.isfinite(bounds)
            bounds[is_time_bound] = to_numbers(
                names.time.decode(panel.timeline.times[bounds[is_time_bound].astype(np.int64) - end_lag])
            )
        tree = replace(tree, low=low, high=high)
    for node, wording in describe_nodes(
        tree, [_create_split_attribute(term, names) for term in lag_tree.split_terms]
    ):
        regression, parent, is_leaf = regressions[node], tree.parent[node], not tree.get_children(node)
        lines = [wording.description] * bool(node) + [_format_formula(variable, regression, names)] * is_leaf
        description = ": ".join(lines) or "(All)"
        yield ContentNode(
            ids[node],
            NodeType.TS_TREE if not node else NodeType.TIME_SERIES if is_leaf else NodeType.INTERIOR,
            ids[parent] if node else ROOT_ID,
            attribute=attribute,
            caption=wording.caption if node else "(All)",
            description=description,
            rule=wording.rule,
            marginal_rule=wording.marginal_rule,
            probability=regression.support / regressions[0].support,
            marginal_probability=regression.support / regressions[max(parent, 0)].support,
            distribution=_build_formula_rows(variable, regression, names),
            support=regression.support,
            column=attribute,
            score=tree.gain[node],
            short_caption=description,
        )


def _create_split_attribute(term: Term, names: VariableNames) -> Attribute:
    """Return the attribute that a split tests, named as in its caption: `Europe Amount-1`."""
    if term == TIME_TERM:
        return replace(names.time, name=get_column_label(names.time))
    variable, lag = term
    column = names.get_column(variable)
    name = f"{names.get_series_label(variable)} {get_column_label(column)}-{lag}".lstrip()
    return replace(column, name=name, codec=NumberCodec(DataType.DOUBLE))


def _format_term(variable: int, lag: int | str, names: VariableNames) -> str:
    """Return a regressor's name, such as `Amount(Europe,-1)`."""
    arguments = [names.get_series_label(variable), lag if isinstance(lag, str) else f"-{lag}"]
    return f"{get_column_label(names.get_column(variable))}({','.join(filter(None, arguments))})"


def _format_regressors(regression: LagRegression, names: VariableNames) -> list[str]:
    return [_format_term(*term, names) for term in regression.terms]


def _format_formula(variable: int, regression: LagRegression, names: VariableNames) -> str:
    terms = (
        f" {'+ ' if coefficient >= 0 else '-'}{abs(coefficient):.3f} * {name}"
        for name, coefficient in zip(
            _format_regressors(regression, names), regression.formula.coefficients.tolist(), strict=True
        )
    )
    return (
        f"{get_column_label(names.get_column(variable))} = {regression.formula.intercept:.3f}{''.join(terms)}"
    )


def _build_formula_rows(
    variable: int, regression: LagRegression, names: VariableNames
) -> list[DistributionRow]:
    formula, name = regression.formula, _format_term(variable, "y-intercept", names)
    rows = [
        DistributionRow(
            name, formula.intercept, regression.support, 0, formula.residual_variance, ValueType.INTERCEPT
        )
    ]
    statistics = (values.tolist() for values in (formula.coefficients, formula.means, formula.variances))
    for name, coefficient, mean, variance in zip(
        _format_regressors(regression, names), *statistics, strict=True
    ):
        rows.append(DistributionRow(name, coefficient, 0, 0, 0, ValueType.COEFFICIENT))
        rows.append(DistributionRow(name, mean, 0, 0, variance, ValueType.STATISTICS))
    return rows


def _iter_equation_nodes(
    equation: ArimaEquation, node_id: str, attribute: str, slice_count: int
) -> Iterator[ContentNode]:
    def create_node(
        node_id: str,
        node_type: NodeType,
        parent: str,
        texts: tuple[str, str, str],
        rows: list[DistributionRow],
    ) -> ContentNode:
        caption, description = (f"ARIMA {text}" for text in texts[:2])
        return ContentNode(
            node_id,
            node_type,
            parent,
            attribute=attribute,
            caption=caption,
            description=description,
            rule=texts[2],
            distribution=rows,
            support=slice_count,
            column=attribute,
            score=equation.score,
            short_caption=caption,
        )

    def create_row(name: str, value: float, value_type: ValueType, variance: float = 0.0) -> DistributionRow:
        return DistributionRow(f"{attribute}({name})", value, 0, 0, variance, value_type)

    texts = list(map(_format_component, equation.components))
    captions, descriptions, rules = zip(*texts, strict=True)
    intercept = format_number(equation.intercept)
    equation_texts = (
        " X ".join(captions),
        f"{' X '.join(descriptions)} Intercept:{intercept}",
        f'<ARIMA intercept="{intercept}">{"".join(rules)}</ARIMA>',
    )
    period_rows = [
        create_row("Periodicity", component.period, ValueType.PERIODICITY)
        for component in equation.components
    ]
    intercept_row = create_row("Intercept", equation.intercept, ValueType.INTERCEPT, equation.variance)
    yield create_node(node_id, NodeType.ARIMA_ROOT, ROOT_ID, equation_texts, [intercept_row, *period_rows])
    for component_index, component in enumerate(equation.components):
        order_rows = [
            period_rows[component_index],
            create_row("Auto Regressive Order", len(component.ar), ValueType.AUTOREGRESSIVE_ORDER),
            create_row("Difference Order", component.differences, ValueType.DIFFERENCE_ORDER),
            create_row("Moving Average Order", len(component.ma), ValueType.MOVING_AVERAGE_ORDER),
        ]
        component_id = f"{node_id}{component_index:08x}"
        yield create_node(component_id, NodeType.ARIMA_PERIOD, node_id, texts[component_index], order_rows)
        sides = (
            (NodeType.ARIMA_AUTOREGRESSIVE, "AR", component.ar),
            (NodeType.ARIMA_MOVING_AVERAGE, "MA", component.ma),
        )
        for side_index, (node_type, tag, terms) in enumerate(sides):
            coefficients = _format_coefficients(terms)
            rows = [
                create_row(f"t-{power * component.period}" if power else "t", value, ValueType.COEFFICIENT)
                for power, value in enumerate((1, *terms))
            ]
            yield create_node(
                f"{component_id}{side_index}",
                node_type,
                component_id,
                (f"{{{coefficients}}}", f"{{{coefficients}}}", f"<{tag}>{coefficients}</{tag}>"),
                rows,
            )


def _format_coefficients(terms: Sequence[float]) -> str:
    return ",".join(map(format_number, (1, *terms)))


def _format_component(component: ArimaComponent) -> tuple[str, str, str]:
    """Return the caption, description and XML of one period's component."""
    ar = _format_coefficients(component.ar)
    ma = _format_coefficients(component.ma)
    period_suffix = f"({component.period})" * (component.period > 1)
    return (
        f"({len(component.ar)},{component.differences},{len(component.ma)}){period_suffix}",
        f"({{{ar}}},{component.differences},{{{ma}}}){period_suffix}",
        f'<Period length="{component.period}" difference="{component.differences}">'
        f"<AR>{ar}</AR><MA>{ma}</MA></Period>",
    )
