"""The namespace and the batch of a query on a time series model, which has one row per series."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.forecasts import (
    Forecast,
    NewCases,
    SupportsForecasting,
    check_regressors,
    list_series_keys,
)
from dmxlite.algorithms.common.predictions import Prediction
from dmxlite.cases.attributes import Attribute, AttributeRole
from dmxlite.common.columns import Column, find_column
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, format_names, quote_name
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import CallSite, FunctionCall
from dmxlite.expressions.namespaces import BindScope, Path
from dmxlite.expressions.predicting import PredictionBatch, PredictionNamespace, Predictor
from dmxlite.expressions.scope import Scope
from dmxlite.syntax import nodes as n


class ForecastBatch(PredictionBatch):
    """A row per series. `new_cases` are those of the PREDICTION JOIN, if there is one."""

    def __init__(
        self, predictor: Predictor, new_cases: NewCases | None, source: Scope | None, description: str
    ) -> None:
        assert isinstance(predictor.model, SupportsForecasting)
        self._forecaster: SupportsForecasting = predictor.model
        self._new_cases = new_cases
        self.series_codes = self._forecaster.get_series_codes()
        block = predictor.model.space.encoder.build_block({}, len(self.series_codes))
        super().__init__(predictor, block, source, description)

    def forecast_steps(self, first: int, last: int, replace: bool = False) -> dict[int, Forecast]:
        """Return the forecasts by attribute index. With `replace`, the new cases replace the history."""
        new_cases = self._new_cases and self._new_cases._replace(replace=replace)
        return self.memoize(
            (first, last, replace), partial(self._forecaster.forecast, first, last, new_cases)
        )

    def check_regressors(self, forecast: Forecast, scope: Scope) -> None:
        """Raise if a series among the rows of `scope` lacks a future value of a regressor."""
        check_regressors(self.model.space, self.series_codes, forecast, scope.align(np.arange(self.size)))

    def predict_target(self, target: Attribute) -> Prediction:
        history_length = len(self._forecaster.get_history(target).times)
        return self.forecast_steps(1, 1)[target.index].get_first_step(np.arange(self.size), history_length)

    def check_prediction(self, target: Attribute, scope: Scope) -> None:
        self.check_regressors(self.forecast_steps(1, 1)[target.index], scope)


def get_forecast_batch(scope: Scope, depth: int) -> tuple[ForecastBatch, Scope]:
    """Return the batch `depth` levels outward, and the scope that aligns its rows with those of `scope`."""
    ancestor = scope.get_ancestor(depth)
    assert isinstance(ancestor.batch, ForecastBatch)
    return ancestor.batch, ancestor


class ForecastNamespace(PredictionNamespace):
    """The series key identifies the row. Any other scalar column denotes its value at the next step."""

    def is_output(self, column: Column) -> bool:
        return column.is_predictable or column.is_key

    def bind_output(
        self, column: Column, syntax: n.Expression, scope: BindScope, depth: int
    ) -> BoundExpression:
        if column.is_table:
            return super().bind_output(column, syntax, scope, depth)
        (attribute,) = self.predictor.get_attributes(column)
        return FunctionCall(syntax, partial(_compute_next_value, attribute, depth), reads_model=True)

    def resolve_target(self, site: CallSite) -> Column:
        argument = site.arguments[0]
        table = None
        if isinstance(argument, n.Reference) and not self.predictor.find_column(argument.path):
            table = self._find_enclosing_table(argument.path)
        return table or super().resolve_target(site)

    def resolve_attributes(self, site: CallSite) -> list[Attribute]:
        """Return the predictable attributes of the first argument: a column, a nested column or a table."""
        column, argument = self.resolve_target(site), site.arguments[0]
        targets = [
            attribute for attribute in self.predictor.get_attributes(column) if attribute.is_predictable
        ]
        if not isinstance(argument, n.Reference) or self.predictor.find_column(argument.path):
            return targets
        key = argument.path[-1].key
        if matches := [target for target in targets if fold_name(target.nested_column or "") == key]:
            return matches
        raise ProgrammingError(
            f"{argument} is not a predictable column of model {quote_name(self.predictor.name)}",
            argument.span,
            f"the model predicts {format_names(target.nested_column or target.name for target in targets)}",
        )

    def _find_enclosing_table(self, path: Path) -> Column | None:
        """Return the table that has the column named `column`, `table.column` or `m.table.column`."""
        for table in self.predictor.columns.values():
            qualifier = [fold_name(self.predictor.name), fold_name(table.name)]
            column = find_column(table.columns, path[-1].text)
            if column and [part.key for part in path[:-1]] in ([], qualifier[:1], qualifier[1:], qualifier):
                return table
        return None


def _compute_next_value(attribute: Attribute, depth: int, scope: Scope) -> pa.Array:
    batch, ancestor = get_forecast_batch(scope, depth)
    if attribute.role is AttributeRole.SERIES:
        position = list_series_keys(batch.model.space).index(attribute)
        return ancestor.align(attribute.values.take(batch.series_codes[:, position]))
    forecasts = batch.forecast_steps(1, 1)
    if attribute.role is AttributeRole.VALUE:
        batch.check_regressors(forecasts[attribute.index], ancestor)
        return ancestor.align(attribute.decode(forecasts[attribute.index].mean[:, 0]))
    return ancestor.align(attribute.decode(next(iter(forecasts.values())).times[:, 0]))
