"""Evaluates a model's stored filters to masks over its structure's cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from dmxlite.cases.codecs import BucketCodec, Codec, TableCodec
from dmxlite.cases.selections import decode_selection, format_selection_name, has_selections
from dmxlite.cases.stored_cases import CaseBatch, StoredCases
from dmxlite.cases.training import CaseSelection
from dmxlite.catalog.objects import MiningModel, Structure
from dmxlite.common.arrays import decode_dictionaries, unnest
from dmxlite.common.columns import Column
from dmxlite.common.conversions import build_array, format_value
from dmxlite.common.identifiers import fold_name
from dmxlite.common.time_zones import convert_in_zone
from dmxlite.expressions.batch_expressions import bind_batch_expression
from dmxlite.expressions.scope import Variables
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse_expression


@dataclass(frozen=True)
class FilterSelector:
    """Selects the training or test cases of a batch that pass a model's filters.

    It holds no trained model, so it is cheap to send to a worker.
    """

    filter: str | None
    nested_filters: Mapping[str, str]
    columns: tuple[Column, ...]
    buckets: Mapping[tuple[str, ...], BucketCodec]
    training: bool = True
    test: bool = False

    def __call__(self, cases: CaseBatch) -> CaseSelection:
        case_mask = cases.is_test | True if self.training and self.test else cases.is_test == self.test
        if has_selections(cases.batch):
            selection_name = format_selection_name(self.columns, self.filter, self.nested_filters)
            selection = decode_selection(cases.batch, selection_name, list(self.nested_filters))
            return CaseSelection(case_mask & selection.cases, selection.nested)
        condition, nested_conditions = self._conditions
        if condition is not None:
            case_mask = case_mask & _evaluate_mask(condition, cases.batch)
        nested = {
            table.name: _evaluate_mask(nested_conditions[table.name], unnest(cases.batch[table.source])[1])
            for table in self.columns
            if table.name in nested_conditions
        }
        return CaseSelection(case_mask, nested)

    @cached_property
    def _conditions(self) -> tuple[n.Expression | None, dict[str, n.Expression]]:
        sources = {table.name: fold_name(table.source) for table in self.columns}
        nested = {
            name: self._rewrite_condition(parse_expression(text), (sources[name],), {})
            for name, text in self.nested_filters.items()
        }
        by_source = {sources[name]: condition for name, condition in nested.items()}
        return self._rewrite_condition(
            parse_expression(self.filter), (), by_source
        ) if self.filter else None, nested

    def _rewrite_condition(
        self, condition: n.Expression, table: tuple[str, ...], nested: Mapping[str, n.Expression]
    ) -> n.Expression:
        """`=` on a discretized column matches the whole bucket, and `EXISTS (table)` applies its filter."""

        def substitute(node: n.Node) -> n.Node | None:
            match node:
                case n.Operation(_, "=" | "<>", (n.Reference(path=(name,)) as column, n.Literal() as value)):
                    buckets = self.buckets.get((*table, name.key))
                    return (
                        _build_bucket_condition(column, value, buckets, node.operator == "<>")
                        if buckets
                        else node
                    )
                case n.Exists(_, n.Reference(path=(name,))) if name.key in nested:
                    items = (n.SelectItem(node.span, n.Star(node.span)),)
                    return n.Exists(
                        node.span,
                        n.Select(node.span, items, n.NamedTable(node.span, (name,)), where=nested[name.key]),
                    )
                case n.Select(from_clause=n.NamedTable(path=(name,)), where=where) if where:
                    return n.Select(
                        node.span,
                        node.items,
                        node.from_clause,
                        where=self._rewrite_condition(where, (name.key,), {}),
                    )
            return None

        bound: n.Expression = condition.transform(substitute)
        return bound


def _build_bucket_condition(
    column: n.Reference, value: n.Literal, buckets: BucketCodec, negated: bool
) -> n.Expression:
    code = int(
        buckets.encode(convert_in_zone(build_array([value.value]), buckets.type, buckets.time_zone))[0]
    )
    edges = [
        value_item if isinstance(value_item, int | float) else format_value(value_item)
        for value_item in buckets.edges.to_pylist()
    ]
    span = column.span
    conditions: list[n.Expression] = [n.Operation(span, "=", (column, column))]
    for operator, edge_index in ((">=", code - 2), ("<", code - 1)):
        if 0 <= edge_index < len(edges):
            conditions.append(n.Operation(span, operator, (column, n.Literal(span, edges[edge_index]))))
    inside = n.Operation(span, "AND", tuple(conditions))
    return n.Operation(span, "NOT", (inside,)) if negated else inside


def _evaluate_mask(condition: n.Expression, batch: pa.RecordBatch) -> Any:
    named = {node.key for node in condition.walk() if isinstance(node, n.Name)}
    names = [name for name in batch.schema.names if fold_name(name) in named]
    used = pa.record_batch([decode_dictionaries(batch[name]) for name in names], names)
    return bind_batch_expression(condition, used.schema, "the structure").evaluate_mask(used, Variables({}))


def build_case_selector(
    model: MiningModel, codecs: Mapping[str, Codec], training: bool = True, test: bool = False
) -> FilterSelector:
    scalars: dict[tuple[str, ...], Codec] = {(fold_name(name),): codec for name, codec in codecs.items()}
    for name, codec in codecs.items():
        if isinstance(codec, TableCodec):
            scalars |= {
                (fold_name(name), fold_name(nested_name)): value_item
                for nested_name, value_item in codec.columns.items()
            }
    buckets = {path: codec for path, codec in scalars.items() if isinstance(codec, BucketCodec)}
    return FilterSelector(model.filter, model.nested_filters, model.columns, buckets, training, test)


def find_readable_cases(model: MiningModel, structure: Structure) -> StoredCases | None:
    """Return the cases of `structure`, or None if it has none or an export reduced them for another model."""
    if structure.cases is None:
        return None
    stored = structure.cases.get()
    selection_name = format_selection_name(model.columns, model.filter, model.nested_filters)

    def is_readable(cases: CaseBatch) -> bool:
        return not has_selections(cases.batch) or selection_name in cases.batch.schema.names

    return stored if all(list(stored.blocks.iter_results(is_readable))) else None
