"""The namespace and the batch of a prediction query: a model's outputs beside its source's columns."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from dmxlite.algorithms.base import Algorithm, Model
from dmxlite.algorithms.common.predictions import Prediction
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.columns import Column
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, format_names, quote_name, suggest_name
from dmxlite.common.transform import Transform
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import CallSite, FunctionCall
from dmxlite.expressions.namespaces import BindScope, Namespace, Path, ResolvedColumn, TableNamespace
from dmxlite.expressions.scope import RowBatch, Scope
from dmxlite.syntax import nodes as n


@dataclass(frozen=True)
class Predictor:
    """A trained model as queries see it. `captions` holds those that UPDATE set, by node ID."""

    name: str
    algorithm: Algorithm
    model: Model
    captions: Mapping[str, str]
    transform: Transform | None = None

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The model's columns by folded name."""
        return {fold_name(column.name): column for column in self.model.space.encoder.columns}

    def find_column(self, path: Path) -> Column | None:
        """Return the model column that `column` or `model.column` names."""
        if len(path) == 1 or (len(path) == 2 and path[0].key == fold_name(self.name)):
            return self.columns.get(path[-1].key)
        return None

    def get_attributes(self, column: Column) -> list[Attribute]:
        return self.model.space.encoder.by_column.get(column.name, [])

    def check_function(self, site: CallSite) -> None:
        """Raise unless the algorithm supports the function that `site` calls."""
        if site.definition.optional and site.definition.name not in self.algorithm.functions:
            raise ProgrammingError(
                f"{self.algorithm.name} models have no {site.definition.name}", site.node.span
            )


class PredictionBatch(RowBatch):
    """Encoded cases, and the `source` row of each. The model scores them when a function first asks."""

    def __init__(self, predictor: Predictor, block: Block, source: Scope | None, description: str) -> None:
        super().__init__((), block.size, description)
        self.model = predictor.model
        self.block = block
        self._source = source
        self._results: dict[Hashable, Any] = {}

    def get_column(self, index: int) -> pa.Array:
        assert self._source is not None
        return self._source.get_column(index)

    def get_row_number(self, index: int) -> int:
        return index + 1 if self._source is None else self._source.get_row_number(index)

    def memoize[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, which runs once per `key` however many functions need it."""
        if key not in self._results:
            self._results[key] = compute()
        result: T = self._results[key]
        return result

    def predict_target(self, target: Attribute) -> Prediction:
        return self.memoize(target, partial(self.model.predict_distribution, self.block, target))

    def check_prediction(self, target: Attribute, scope: Scope) -> None:
        """Raise if `target` cannot be predicted for a row of `scope`. Only a forecast can fail so."""


def get_prediction_batch(scope: Scope, depth: int) -> tuple[PredictionBatch, Scope]:
    """Return the batch `depth` levels outward, and the scope that aligns its rows with those of `scope`."""
    ancestor = scope.get_ancestor(depth)
    assert isinstance(ancestor.batch, PredictionBatch)
    return ancestor.batch, ancestor


class PredictionNamespace(Namespace):
    """A predictable column's name denotes its prediction, and shadows a source column of that name."""

    def __init__(self, predictor: Predictor, source: TableNamespace | None) -> None:
        self.predictor = predictor
        self.source = source
        self.description = f"model {quote_name(predictor.name)}" + (" or its source" if source else "")

    def is_output(self, column: Column) -> bool:
        return column.is_predictable

    def find_column(self, path: Path) -> ResolvedColumn | None:
        column = None if self._has_source_qualifier(path) else self.predictor.find_column(path)
        if column is not None and self.is_output(column):
            return self._get_output(column)
        return self.source.find_column(path) if self.source else None

    def expand_star(self, qualifier: Path) -> list[ResolvedColumn] | None:
        source_columns = self.source.expand_star(qualifier) if self.source else None
        names_model = [part.key for part in qualifier] == [fold_name(self.predictor.name)]
        if qualifier and (source_columns is not None or not names_model):
            return source_columns
        outputs = map(self._get_output, filter(self.is_output, self.predictor.columns.values()))
        return [*outputs, *(source_columns or ())]

    def diagnose_unresolved(self, reference: n.Reference) -> ProgrammingError | None:
        if self.source and self._has_source_qualifier(reference.path):
            name = reference.path[-1]
            hint = suggest_name(name.text, self.source.list_names())
            return ProgrammingError(f"the source has no column {name}", reference.span, hint)
        column = self.predictor.find_column(reference.path)
        return self._create_unpredictable_error(column, reference) if column else None

    def bind_output(
        self, column: Column, syntax: n.Expression, scope: BindScope, depth: int
    ) -> BoundExpression:
        """Bind a bare model column as `Predict(column)`, in the model's scope, where nothing shadows it."""
        span = syntax.span
        argument = n.Reference(span, (n.Name(span, column.name, fold_name(column.name)),))
        call = scope.get_ancestor(depth).bind(
            n.Function(span, n.Name(span, "Predict", "predict"), (argument,))
        )
        if not depth:
            return call
        return FunctionCall(
            call.syntax,
            lambda inner: call.compute(inner.get_ancestor(depth)),
            reads_model=True,
            schema=call.schema,
        )

    def resolve_target(self, site: CallSite) -> Column:
        """Return the model column that the first argument names, as `column` or `Predict(column)`."""
        argument = site.arguments[0]
        while isinstance(argument, n.Function) and argument.name.key == "predict" and argument.arguments:
            argument = argument.arguments[0]
        if not isinstance(argument, n.Reference):
            raise site.usage.create_error("needs a column of the model", argument)
        target = self.predictor.find_column(argument.path)
        if target is None:
            names = [column.name for column in self.predictor.columns.values() if self._is_target(column)]
            raise ProgrammingError(
                f"model {quote_name(self.predictor.name)} has no column {argument}",
                argument.span,
                suggest_name(argument.path[-1].text, names),
            )
        if not self._is_target(target):
            raise self._create_unpredictable_error(target, argument)
        return target

    def _is_target(self, column: Column) -> bool:
        return column.is_predictable or (self.predictor.algorithm.predicts_any_column and not column.is_key)

    def _has_source_qualifier(self, path: Path) -> bool:
        return len(path) > 1 and self.source is not None and self.source.has_qualifier(path[:1])

    def _get_output(self, column: Column) -> ResolvedColumn:
        return ResolvedColumn(column.name, ("prediction", column.name), partial(self.bind_output, column))

    def _create_unpredictable_error(self, column: Column, node: n.Node) -> ProgrammingError:
        outputs = [output.name for output in self.predictor.columns.values() if output.is_predictable]
        return ProgrammingError(
            f"{quote_name(column.name)} is not a predictable column of model "
            f"{quote_name(self.predictor.name)}",
            node.span,
            f"the model predicts {format_names(outputs)}" if outputs else "declare it PREDICT",
        )


def resolve_prediction_namespace(site: CallSite) -> tuple[PredictionNamespace, int]:
    """Return the prediction query that encloses `site`, and its depth."""
    resolved = site.scope.find_namespace(PredictionNamespace)
    if resolved is None:
        raise ProgrammingError(
            f"{site.definition.name} needs a prediction query",
            site.node.span,
            "select it FROM a model, with a PREDICTION JOIN for the inputs",
        )
    resolved[0].predictor.check_function(site)
    return resolved


def bind_stored_statistic(site: CallSite, statistic: str, argument_count: int = 1) -> BoundExpression | None:
    """In a select over a function's table, bind the column that holds `statistic` for the argument, if any.

    That column is often hidden, and is named like `$STDEV:Amount` or `$STDEV`.
    """
    argument = site.arguments[0]
    if (
        len(site) == argument_count
        and isinstance(argument, n.Reference)
        and (resolved := site.scope.find_column(argument))
    ):
        column, depth = resolved
        for name in (f"{statistic}:{column.name}", statistic):
            if statistic_column := site.scope.get_ancestor(depth).namespace.find_exact_column(name):
                return statistic_column.bind(site.node, site.scope, depth)
    return None
