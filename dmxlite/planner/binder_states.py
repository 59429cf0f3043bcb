"""Binds SELECT DISTINCT column FROM model, which lists the states of a column."""

from collections.abc import Iterator

from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.encoder import Encoder
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.access import check_catalog_access
from dmxlite.common.columns import Column
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, quote_name
from dmxlite.expressions.functions.predict import RANGES
from dmxlite.expressions.namespaces import TableNamespace
from dmxlite.expressions.schema import create_schema
from dmxlite.planner.column_mapping import resolve_column
from dmxlite.planner.context import BindContext
from dmxlite.planner.relation import Relation, create_scan
from dmxlite.planner.sources import CatalogRowset, RelatedStates, States
from dmxlite.syntax import nodes as n

_RANGE_FUNCTIONS = ("rangemin", "rangemid", "rangemax")


def _iter_selected_expressions(query: n.Select) -> Iterator[n.Expression]:
    for item in query.items:
        expression = item.expression
        is_range = isinstance(expression, n.Function) and expression.name.key in _RANGE_FUNCTIONS
        yield from getattr(expression, "arguments", ()) if is_range else [expression]


def selects_states(query: n.Select) -> bool:
    return (
        query.distinct
        and all(isinstance(expression, n.Reference) for expression in _iter_selected_expressions(query))
        and any(_iter_selected_expressions(query))
    )


def bind_states(query: n.Select, model: MiningModel, context: BindContext) -> Relation:
    references = [node for node in _iter_selected_expressions(query) if isinstance(node, n.Reference)]
    selected = list(dict.fromkeys(_resolve_state_column(reference, model) for reference in references))
    table, first_column = selected[0]
    qualifiers = [model.name, *([table.name, f"{model.name}.{table.name}"] if table else [])]
    schema = create_schema(*(column.name for _, column in selected))
    rowset: CatalogRowset
    if len(selected) > 1:
        rowset = _bind_related_states(model, selected, references[1], context)
    else:
        rowset = _bind_column_states(model, table, first_column, references[0], context)
        if rowset.bounds is not None:
            schema += create_schema(*RANGES, is_hidden=True)
    description = f"this list of the states of {quote_name(model.name)}"
    return create_scan(rowset, TableNamespace(schema, description, qualifiers))


def _resolve_state_column(reference: n.Reference, model: MiningModel) -> tuple[Column | None, Column]:
    """Return the nested table, if any, and the column."""
    path = reference.path
    path = path[1:] if len(path) > 1 and path[0].key == fold_name(model.name) else path
    column = resolve_column(model.columns, path[0], f"model {quote_name(model.name)}")
    if column.is_table != (len(path) == 2) or len(path) > 2:
        raise ProgrammingError(
            f"{reference} is not a column with states", reference.span, "write column, or table.column"
        )
    return (
        (column, resolve_column(column.columns, path[1], f"table {path[0]}"))
        if column.is_table
        else (None, column)
    )


def _bind_column_states(
    model: MiningModel, table: Column | None, column: Column, node: n.Node, context: BindContext
) -> States:
    codecs = context.catalog.get_structure_of(model).codecs
    # States outlive DELETE, and COLUMN_VALUES declares them before training.
    if model.trained_model is None and codecs is not None:
        encoder = Encoder(model.columns, codecs.get())
    else:
        encoder = context.load_predictor(model, node.span).model.space.encoder
    fields = encoder.tables.get(table.name, []) if table else encoder.scalars.values()
    field = next((candidate for candidate in fields if candidate.column.name == column.name), None)
    if field is None:
        hint = f"read it from {quote_name(model.structure)}.CASES"
        raise ProgrammingError(
            f"the key {quote_name(column.name)} is not modelled, so it has no states", node.span, hint
        )
    attribute = Attribute(
        0, column.name, column.name, column.source, field.kind, field.model_codec, True, False
    )
    label = f"states of {quote_name(model.name)}"
    time_zone = None if field.kind is AttributeKind.EXISTENCE else field.column.time_zone
    if field.kind in (AttributeKind.DISCRETE, AttributeKind.EXISTENCE):
        return States(label, node.span, attribute, time_zone, None)
    bounds = (0.0, 0.0)
    if field.kind is AttributeKind.CONTINUOUS:
        space = context.load_predictor(model, node.span).model.space
        attributes = [
            candidate
            for candidate in encoder.by_column[(table or column).name]
            if not table or candidate.nested_column == column.name
        ]
        bounds = space.marginals.get_bounds(attributes)
    return States(label, node.span, attribute, time_zone, bounds)


def _bind_related_states(
    model: MiningModel, selected: list[tuple[Column | None, Column]], node: n.Node, context: BindContext
) -> RelatedStates:
    table, columns = selected[0][0], [column for _, column in selected]
    sources = {fold_name(column.source) for column in columns}
    unrelated = [column for column in columns if fold_name(column.related_to or "") not in sources]
    if len(unrelated) > 1 or any(other is not table for other, _ in selected):
        hint = f"for other combinations, SELECT DISTINCT ... FROM {quote_name(model.structure)}.CASES"
        raise ProgrammingError(
            "DISTINCT on a model lists one column, or columns RELATED TO each other", node.span, hint
        )
    if table is None and any(column.is_key for column in columns) and not model.drillthrough:
        check_catalog_access("listing case keys without DRILLTHROUGH", node.span)
    cases = context.load_cases(context.catalog.get_structure_of(model), node.span)
    return RelatedStates(f"states of {quote_name(model.name)}", node.span, cases, table, tuple(columns))
