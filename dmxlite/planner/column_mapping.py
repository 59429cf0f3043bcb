"""Maps a source's columns to a structure's or a model's: by position, by name, or by ON."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from dmxlite.common.columns import Column, find_column
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.common.identifiers import (
    find_closest,
    format_count,
    format_names,
    match_name,
    normalize_name,
    quote_name,
    suggest_name,
)
from dmxlite.expressions.predicting import Predictor
from dmxlite.io.source import SCALAR_LIST_COLUMNS, ColumnRequest, SourceColumn
from dmxlite.syntax import nodes as n
from dmxlite.syntax.statements import Binding


class ColumnMapping(NamedTuple):
    """A column, the index of its source column, and for a table the mappings of its nested columns."""

    column: Column
    position: int
    nested: tuple[ColumnMapping, ...] = ()

    @property
    def request(self) -> ColumnRequest:
        if self.column.is_table:
            return ColumnRequest(self.position, None, tuple(mapping.request for mapping in self.nested))
        return ColumnRequest(self.position, self.column.type, time_zone=self.column.time_zone)

    @property
    def mapped_column(self) -> Column:
        """The column, with only its mapped nested columns."""
        return (
            replace(self.column, columns=tuple(mapping.column for mapping in self.nested))
            if self.nested
            else self.column
        )


def _create_mapping(
    column: Column, position: int, source: SourceColumn, nested: Sequence[ColumnMapping] = ()
) -> ColumnMapping:
    if column.is_table and not any(mapping.column.is_key for mapping in nested):
        hint = suggest_name(column.key.name, [candidate.name for candidate in source.nested or ()])
        raise ProgrammingError(
            f"nothing feeds the key {quote_name(column.key.name)} of {quote_name(column.name)}", hint=hint
        )
    return ColumnMapping(column, position, tuple(nested))


def _get_nested_columns(column: Column, source: SourceColumn) -> tuple[SourceColumn, ...]:
    """Return the source's nested columns. Raises unless both sides are tables or both are scalars."""
    if column.is_table != (source.nested is not None):
        column_label, source_label = (
            f"the column {quote_name(column.name)}",
            f"the source's {quote_name(source.name)}",
        )
        table, scalar = (column_label, source_label) if column.is_table else (source_label, column_label)
        hint = "SHAPE builds nested tables, and puts them after the parent's columns"
        if column.is_table:
            row = f"SELECT ... AS {quote_name(column.key.name)}"
            hint += f"; for one case, write (SELECT ({row} UNION {row}) AS {quote_name(column.name)})"
        raise ProgrammingError(f"{table} is a nested table, and {scalar} is not", hint=hint)
    return source.nested or ()


def resolve_column(columns: Sequence[Column], name: n.Name, owner: str) -> Column:
    if column := find_column(columns, name.text):
        return column
    raise ProgrammingError(
        f"{owner} has no column {name}",
        name.span,
        suggest_name(name.text, [candidate.name for candidate in columns]),
    )


def map_by_position(
    bindings: Sequence[Binding], columns: Sequence[Column], source: Sequence[SourceColumn], owner: str
) -> list[ColumnMapping]:
    """Map scalars in order, and tables in order. SKIP consumes the next source column of either kind."""
    named = _resolve_bindings(bindings, columns, owner)
    scalars, tables = (
        [index for index, candidate in enumerate(source) if (candidate.nested is not None) == kind]
        for kind in (False, True)
    )
    bound = {normalize_name(column.name): column for column in named if column}
    mappings = []
    for binding, column in zip(bindings, named, strict=True):
        if column:
            remaining = tables if column.is_table else scalars
        else:
            remaining = min(scalars, tables, key=lambda positions: positions[:1] or [len(source)])
        if not remaining:
            needed = "nested table" if column and column.is_table else "column"
            raise ProgrammingError(
                f"the source has no {needed} left for {binding.name or 'SKIP'}",
                binding.span,
                f"it has {format_count(len(source), 'column')}: "
                + format_names(candidate.name for candidate in source),
            )
        position = remaining.pop(0)
        if column is None:
            continue
        same_named_column = bound.get(normalize_name(source[position].name), column)
        if same_named_column is not column and normalize_name(column.name) != normalize_name(
            same_named_column.name
        ):
            raise ProgrammingError(
                f"by position, the source column {quote_name(source[position].name)} would feed "
                f"{binding.name}, "
                f"not {quote_name(same_named_column.name)}",
                binding.span,
                "reorder the list to match the source, alias the source column, or bind by name with FROM",
            )
        with attach_span(binding.span):
            inner = _get_nested_columns(column, source[position])
            table = f"table {quote_name(column.name)}"
            nested = (
                map_by_position(binding.nested, column.columns, inner, table)
                if binding.nested
                else map_by_name(column.columns, inner, True)
            )
            mappings.append(_create_mapping(column, position, source[position], nested))
    return mappings


def _resolve_bindings(
    bindings: Sequence[Binding], columns: Sequence[Column], owner: str
) -> list[Column | None]:
    by_key = {column.name.lower(): column for column in columns}
    listed: list[Column | None] = []
    seen = set()
    for binding in bindings:
        column = binding.name and (
            by_key.get(binding.name.key) or resolve_column(columns, binding.name, owner)
        )
        if column and column.name in seen:
            raise ProgrammingError(f"{binding.name} is bound twice", binding.span)
        if column and binding.nested and not column.is_table:
            raise ProgrammingError(f"{binding.name} is not a table", binding.span)
        seen.add(column.name if column else "")
        listed.append(column or None)
    return listed


def resolve_listed_columns(
    bindings: Sequence[Binding], columns: Sequence[Column], owner: str
) -> list[Column]:
    """Return the columns that `bindings` name, for mapping by name."""
    selected = []
    for binding, column in zip(bindings, _resolve_bindings(bindings, columns, owner), strict=True):
        if column and binding.nested:
            column = replace(
                column,
                columns=tuple(
                    resolve_listed_columns(binding.nested, column.columns, f"table {binding.name}")
                ),
            )
            if not any(candidate.is_key for candidate in column.columns):
                raise ProgrammingError(f"the list for {binding.name} must include its key", binding.span)
        selected += [column] if column else []
    return selected


def map_by_name(
    columns: Sequence[Column], source: Sequence[SourceColumn], required: bool
) -> list[ColumnMapping]:
    names = tuple(candidate.name for candidate in source)
    mappings = []
    for column in columns:
        position = 0 if source == SCALAR_LIST_COLUMNS and column.is_key else match_name(column.name, names)
        if position is not None:
            inner = _get_nested_columns(column, source[position])
            mappings.append(
                _create_mapping(
                    column,
                    position,
                    source[position],
                    map_by_name(column.columns, inner, required) if inner else (),
                )
            )
        elif required:
            match = find_closest(column.name, names)
            raise ProgrammingError(
                f"the source has no column for {quote_name(column.name)}",
                hint=f"did you mean {quote_name(match)}? Alias it, or bind by position"
                if match
                else f"it has {format_names(names)}",
            )
    return mappings


def map_by_on_clause(
    on: n.Expression, model: str, columns: Sequence[Column], alias: str | None, source: Sequence[SourceColumn]
) -> list[ColumnMapping]:
    """ON is a list of `model.column = source.column`, either side first, joined by AND."""
    pairs: dict[str, tuple[Column, int, dict[str, ColumnMapping]]] = {}
    for term in _get_conjuncts(on):
        is_equality = isinstance(term, n.Operation) and term.operator == "="
        sides = [
            candidate for candidate in getattr(term, "operands", ()) if isinstance(candidate, n.Reference)
        ]
        if not is_equality or len(sides) != 2:
            raise ProgrammingError(
                "ON maps columns; it cannot filter",
                term.span,
                "write m.column = t.column, and filter in WHERE",
            )
        first, second = (side.path[0].key if len(side.path) > 1 else None for side in sides)
        if (first is not None and first == alias and second != alias) or (second == model and first != model):
            sides.reverse()
        model_path, source_path = (
            _strip_qualifier(sides[0].path, model),
            _strip_qualifier(sides[1].path, alias),
        )
        if len(source_path) == len(model_path) + 1 and alias is None:  # the source's own name qualifies it
            source_path = source_path[1:]
        if len(model_path) != len(source_path) or len(model_path) > 2:
            raise ProgrammingError(
                "these two columns do not correspond", term.span, "write m.c = t.c, or m.table.c = t.table.c"
            )
        with attach_span(term.span):
            column, position = (
                resolve_column(columns, model_path[0], "the model"),
                resolve_source_index(source_path[0], source),
            )
            inner = _get_nested_columns(column, source[position])
            _, earlier, nested = pairs.setdefault(column.name, (column, position, {}))
            nested_mappings = map_by_name(column.columns, inner, False) if len(model_path) == 1 else []
            if len(model_path) == 2:
                nested_mappings = [
                    ColumnMapping(
                        resolve_column(column.columns, model_path[1], f"table {model_path[0]}"),
                        resolve_source_index(source_path[1], inner),
                    )
                ]
            if earlier != position or any(
                nested.setdefault(mapping.column.name, mapping) != mapping for mapping in nested_mappings
            ):
                raise ProgrammingError(f"{sides[0]} is mapped twice")
    with attach_span(on.span):
        return [
            _create_mapping(column, index, source[index], list(nested.values()))
            for column, index, nested in pairs.values()
        ]


def _get_conjuncts(expression: n.Expression) -> list[n.Expression]:
    if isinstance(expression, n.Operation) and expression.operator == "AND":
        return [term for operand in expression.operands for term in _get_conjuncts(operand)]
    return [expression]


def _strip_qualifier(path: tuple[n.Name, ...], qualifier: str | None) -> tuple[n.Name, ...]:
    return path[1:] if len(path) > 1 and path[0].key == qualifier else path


def resolve_source_index(name: n.Name, source: Sequence[SourceColumn]) -> int:
    names = [candidate.name for candidate in source]
    with attach_span(name.span):
        position = match_name(name.text, names)
    if position is None:
        raise ProgrammingError(f"the source has no column {name}", name.span, suggest_name(name.text, names))
    return position


def check_input_mappings(
    predictor: Predictor,
    mappings: Sequence[ColumnMapping],
    source_columns: Sequence[SourceColumn],
    is_table: bool,
    diagnostics: Diagnostics,
    derived_inputs: Collection[int] = (),
) -> None:
    """Raise if no input is mapped. Report a table's missing inputs, or a singleton's unused columns.

    `derived_inputs` are the indices of the source columns that derived columns read.
    """
    inputs = [column for column in predictor.columns.values() if column.is_input and not column.is_key]
    mapped_names = {mapping.column.name for mapping in mappings}
    if inputs and not any(column.name in mapped_names for column in inputs):
        raise ProgrammingError(
            f"no column of the source matches an input of model {quote_name(predictor.name)}",
            hint=f"the source has {format_names(candidate.name for candidate in source_columns)}; "
            f"the model reads {format_names(column.name for column in inputs)}"
            + "; declare an input that is known in advance REGRESSOR"
            * predictor.algorithm.supports_known_inputs,
        )
    if is_table:
        # A table that is being scored is not expected to hold the answer.
        if unmatched := [
            candidate.name
            for candidate in inputs
            if candidate.name not in mapped_names and (candidate.is_table or not candidate.is_predictable)
        ]:
            diagnostics.add_notice(
                f"the source has no column for {format_names(unmatched)}; treated as missing"
            )
    else:
        used = {*derived_inputs, *(mapping.position for mapping in mappings)}
        unused_names = [candidate.name for index, candidate in enumerate(source_columns) if index not in used]
        if unused_names:
            diagnostics.add_notice(
                f"model {quote_name(predictor.name)} has no column {format_names(unused_names)}; not used"
            )
