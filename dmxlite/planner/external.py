"""Opens the sources outside the catalog, whose column names the binder needs."""

from os import PathLike, fspath
from typing import Any

import pyarrow as pa

from dmxlite.common.arrays import Rowset
from dmxlite.common.conversions import build_array
from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.common.identifiers import fold_name, format_count, suggest_name
from dmxlite.expressions.constants import evaluate_constant
from dmxlite.io.locations import Location, resolve_rowset_location
from dmxlite.io.readers.frames import is_frame, open_frame
from dmxlite.io.source import RowsetSource, Source
from dmxlite.planner.context import BindContext
from dmxlite.planner.sources import ExternalSyntax
from dmxlite.syntax import nodes as n
lazy from dmxlite.io.opening import open_file, open_query


def open_external_source(node: ExternalSyntax, context: BindContext) -> Source:
    """Return the source that `node` names, which stays in `context.opened_sources` until it is consumed."""
    if node.span not in context.opened_sources:
        with attach_span(node.span):
            context.opened_sources[node.span] = _open_source(node, context)
    return context.opened_sources[node.span]


def _open_source(node: ExternalSyntax, context: BindContext) -> Source:
    match node:
        case n.Frame(name=name):
            if name.key not in context.frames:
                hint = (
                    suggest_name(name.text, [*context.frames, *context.catalog.tables])
                    or "quote a file's path, or register a frame from Python"
                )
                raise ProgrammingError(f"there is no registered frame {name}", name.span, hint)
            return open_frame(context.frames[name.key], context.diagnostics)
        case n.File(path=path, options=options):
            value = context.variables.get(path) if isinstance(path, n.Variable) else path.value
            if is_frame(value) and not options:
                return open_frame(value, context.diagnostics)
            text = fspath(value) if isinstance(value, PathLike) else context.evaluate_string(path)
            context.diagnostics.track_variables(text)
            return open_file(
                Location(
                    text, node.base_directory or context.base_directory, context.evaluate_settings(options)
                ),
                context.diagnostics,
            )
        case n.OpenQuery(data_source=name, sql=sql):
            if not isinstance(name, n.Name):
                name = n.Name(
                    name.span, context.evaluate_string(name), fold_name(context.evaluate_string(name))
                )
            location = context.resolve_data_source(name).location
            context.diagnostics.track_variables(location.text)
            with attach_span(sql.span):
                return open_query(location, context.evaluate_string(sql), context.diagnostics)
        case n.OpenRowset(provider=provider, connection=connection, sql=sql):
            locations = {key: source.location for key, source in context.catalog.sources.items()}
            context.diagnostics.track_variables(context.evaluate_string(connection))
            location = resolve_rowset_location(
                context.evaluate_string(provider),
                context.evaluate_string(connection),
                node.base_directory or context.base_directory,
                locations,
            )
            context.diagnostics.track_variables(location.text)
            return open_query(location, context.evaluate_string(sql), context.diagnostics)
        case n.Values():
            return _evaluate_values(node, context)


def _evaluate_values(values: n.Values, context: BindContext) -> Source:
    width = len(values.rows[0])
    if len(set(map(len, values.rows))) > 1:
        number, row = next((index, row) for index, row in enumerate(values.rows, 1) if len(row) != width)
        raise ProgrammingError(
            f"row {number:,} of VALUES has {format_count(len(row), 'value')}, and the first has {width}"
        )
    columns = []
    for column_index in range(width):
        cells = [row[column_index] for row in values.rows]
        if not values.has_only_literals:
            cells = [_evaluate_cell(cell, context) for cell in cells]
        columns.append(build_array(cells))
    return RowsetSource(
        Rowset.from_arrow(pa.record_batch(columns, [f"Value {index + 1}" for index in range(width)]))
    )


def _evaluate_cell(cell: Any, context: BindContext) -> Any:
    return evaluate_constant(cell, context.variables) if isinstance(cell, n.Expression) else cell
