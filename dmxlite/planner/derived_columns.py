"""Binds a structure's TRANSFORM to a source, and maps the derived columns to a model's."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from dmxlite.common.columns import Column
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import format_names, match_name, normalize_name, quote_name
from dmxlite.common.transform import Transform
from dmxlite.expressions.binder import create_bind_scope
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.namespaces import TableNamespace
from dmxlite.expressions.schema import create_schema
from dmxlite.expressions.scope import Variables
from dmxlite.io.source import SourceColumn
from dmxlite.planner.column_mapping import ColumnMapping
from dmxlite.planner.node import SourceNode
from dmxlite.planner.sources import Derivation, Derive
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse


class DerivedExpression(NamedTuple):
    """An expression with the derived columns that it reads inlined. `inputs` name source columns."""

    name: str
    syntax: n.Expression
    inputs: tuple[str, ...]


def parse_transform(transform: Transform) -> frozendict[str, DerivedExpression]:
    """Return the expressions by normalized column name."""
    return _parse_expressions(tuple(transform.expressions.items()))


@lru_cache(maxsize=64)
def _parse_expressions(texts: tuple[tuple[str, str], ...]) -> frozendict[str, DerivedExpression]:
    expressions: dict[str, DerivedExpression] = {}

    def inline_reference(node: n.Node) -> n.Node | None:
        earlier = isinstance(node, n.Reference) and expressions.get(normalize_name(node.path[0].text))
        return earlier.syntax if earlier else None

    for name, text in texts:
        (query,) = parse(f"SELECT {text}", f"the TRANSFORM of {name}")
        assert isinstance(query, n.Singleton)
        syntax = query.rows[0][0].expression.transform(inline_reference)
        names = (node.path[0].text for node in syntax.walk() if isinstance(node, n.Reference))
        inputs = {normalize_name(input_name): input_name for input_name in names}
        expressions[normalize_name(name)] = DerivedExpression(name, syntax, tuple(inputs.values()))
    return frozendict(expressions)


def find_derived_expression(transform: Transform | None, column: Column) -> DerivedExpression | None:
    """Return the expression of a structure's or a model's `column`, or None if it is not derived."""
    if transform is None:
        return None
    return parse_transform(transform).get(normalize_name(column.source or column.name))


def bind_derived_expression(syntax: n.Expression, inputs: Sequence[str]) -> BoundExpression:
    """Bind `syntax` to a batch whose columns are `inputs`."""
    namespace = TableNamespace(create_schema(*inputs), "the source")
    return create_bind_scope(Variables({}), namespace).bind(syntax)


def bind_derivation(
    expression: DerivedExpression, positions: Sequence[int], transform: Transform, source: SourceNode
) -> Derivation:
    """`positions` holds the index in `source` of each of `expression.inputs`."""
    for position in positions:
        if source.columns[position].nested is not None:
            raise ProgrammingError(
                f"the derived column {quote_name(expression.name)} cannot read the nested table "
                f"{quote_name(source.columns[position].name)}"
            )
    keys = tuple(map(normalize_name, expression.inputs))
    bound = bind_derived_expression(expression.syntax, expression.inputs)
    return Derivation(
        expression.name, bound, tuple(positions), keys, tuple(map(transform.input_types.get, keys))
    )


def create_derive_node(source: SourceNode, derivations: Sequence[Derivation]) -> Derive:
    columns = (*source.columns, *(SourceColumn(derivation.name) for derivation in derivations))
    return Derive(source.span, columns, source, tuple(derivations))


def map_derived_columns(
    transform: Transform | None,
    columns: Sequence[Column],
    mappings: Sequence[ColumnMapping],
    source: SourceNode,
    diagnostics: Diagnostics,
    *,
    explicit_names: Collection[str] = (),
    required_names: Collection[str] = (),
    matches_names: bool = True,
) -> tuple[SourceNode, list[ColumnMapping]]:
    """Return `source` and `mappings`, extended by each derived one of `columns` whose inputs are present.

    An input is the source column that feeds the column of its name, or else the source column of its name;
    without `matches_names`, the latter holds only for inputs outside `columns`. Derived values override a
    source column that merely has their name, but not the mappings in `explicit_names`. It is an error if one
    of `required_names` is neither derived nor mapped.
    """
    if transform is None:
        return source, list(mappings)
    by_name = {mapping.column.name: mapping for mapping in mappings}
    positions_by_input = {
        normalize_name(mapping.column.source or mapping.column.name): mapping.position for mapping in mappings
    }
    source_names = [column.name for column in source.columns]
    declared_keys = {normalize_name(column.source or column.name) for column in columns}

    def find_position(name: str) -> int | None:
        if (key := normalize_name(name)) in positions_by_input:
            return positions_by_input[key]
        return match_name(name, source_names) if matches_names or key not in declared_keys else None

    derivations: list[Derivation] = []
    for column in columns:
        expression = find_derived_expression(transform, column)
        if expression is None or column.name in explicit_names:
            continue
        positions = {name: find_position(name) for name in expression.inputs}
        present = [position for position in positions.values() if position is not None]
        if len(present) == len(positions):
            by_name[column.name] = ColumnMapping(column, len(source.columns) + len(derivations))
            derivations.append(bind_derivation(expression, present, transform, source))
        elif column.name not in by_name:
            absent = format_names(name for name, position in positions.items() if position is None)
            message = f"{quote_name(column.name)} is derived from {absent}, which the source does not supply"
            if column.name in required_names:
                raise ProgrammingError(message, source.span, f"it has {format_names(source_names)}")
            if present and column.is_input and not column.is_predictable:
                diagnostics.add_notice(f"{message}; treated as missing")
    return create_derive_node(source, derivations) if derivations else source, list(by_name.values())
