"""Binds a model in FROM, with or without a PREDICTION JOIN."""

from dataclasses import replace

from dmxlite.common.columns import ContentType, has_time_key
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import attach_span
from dmxlite.common.identifiers import fold_name, match_name
from dmxlite.expressions.namespaces import TableNamespace
from dmxlite.expressions.predicting import PredictionNamespace, Predictor
from dmxlite.expressions.schema import Field, Schema, from_source_columns
from dmxlite.io.source import ColumnRequest
from dmxlite.planner import plan as p
from dmxlite.planner.column_mapping import ColumnMapping, check_input_mappings, map_by_name, map_by_on_clause
from dmxlite.planner.node import SourceNode
from dmxlite.planner.relation import Relation
from dmxlite.planner.sources import Derive
from dmxlite.syntax import nodes as n
lazy from dmxlite.expressions.forecasting import ForecastNamespace
lazy from dmxlite.planner.derived_columns import map_derived_columns


def bind_model_join(query: n.Select, predictor: Predictor, source: SourceNode | None) -> Relation:
    """Return the join of `predictor` with `source`, which is None for a bare model."""
    is_forecast = has_time_key(predictor.columns.values())
    namespace_type = ForecastNamespace if is_forecast else PredictionNamespace
    if source is None:
        namespace = namespace_type(predictor, None)
        return (p.Forecast if is_forecast else p.PredictionJoin)(predictor, namespace.description), namespace
    join, diagnostics = query.from_clause, Diagnostics()
    assert isinstance(join, n.PredictionJoin)
    source, mappings = _map_join_columns(predictor, join, source, diagnostics)
    schema = _get_source_schema(source)
    namespace = namespace_type(predictor, TableNamespace(schema, "the source", join.qualifiers))
    notices, description = tuple(diagnostics.notices), namespace.description
    scan = p.Scan(source, schema, description, tuple(range(len(schema))))
    if is_forecast:
        scan = replace(scan, input_requests=tuple(map(_create_series_request, mappings)))
        return p.Forecast(predictor, description, scan, mappings, notices), namespace
    mappings = tuple(mapping for mapping in mappings if mapping.column.is_input and not mapping.column.is_key)
    requests = tuple(mapping.request for mapping in mappings)
    typed_requests = frozendict(
        {request.column_index: request for request in requests if request.nested is None}
    )
    scan = replace(scan, input_requests=requests, typed_requests=typed_requests)
    input_columns = tuple(mapping.mapped_column for mapping in mappings)
    stops_early = query.top is not None and not query.order_by and not query.is_grouped
    return p.PredictionJoin(
        predictor, description, scan, mappings, notices, input_columns, stops_early
    ), namespace


def _map_join_columns(
    predictor: Predictor, join: n.PredictionJoin, source: SourceNode, diagnostics: Diagnostics
) -> tuple[SourceNode, tuple[ColumnMapping, ...]]:
    """Return `source` with the model's derived columns, and the model columns that the join maps.

    ON adds to, and overrides, the matches of NATURAL.
    """
    if join.on is None and not join.natural:
        diagnostics.add_notice("the join has neither NATURAL nor ON, so the model sees no input")
        return source, ()
    columns = predictor.model.space.encoder.columns
    mappings = []
    if join.on is not None:
        alias = join.alias.key if join.alias else None
        mappings = map_by_on_clause(join.on, fold_name(predictor.name), columns, alias, source.columns)
    mapped_names, source_columns = {mapping.column.name for mapping in mappings}, source.columns
    with attach_span(source.span):
        if join.natural:
            unmapped = [column for column in columns if column.name not in mapped_names]
            mappings += map_by_name(unmapped, source_columns, required=False)
        if predictor.transform:
            source, mappings = map_derived_columns(
                predictor.transform,
                columns,
                mappings,
                source,
                diagnostics,
                explicit_names=mapped_names,
                matches_names=join.natural,
            )
        if join.natural:
            is_table = not isinstance(join.source, n.Singleton)
            derivations = source.derivations if isinstance(source, Derive) else ()
            derived_inputs = [index for derivation in derivations for index in derivation.input_positions]
            check_input_mappings(predictor, mappings, source_columns, is_table, diagnostics, derived_inputs)
    return source, tuple(mappings)


def _get_source_schema(source: SourceNode) -> Schema:
    """`*` omits the derived columns, and the source's own columns keep their names."""
    if not isinstance(source, Derive):
        return from_source_columns(source.columns)
    schema = from_source_columns(source.source.columns)
    for derivation in source.derivations:
        is_used = match_name(derivation.name, [field.name for field in schema]) is not None
        schema += (Field(f"derived {derivation.name}" if is_used else derivation.name, is_hidden=True),)
    return schema


def _create_series_request(mapping: ColumnMapping) -> ColumnRequest:
    """A time key is read without conversion, because numbers may replace dates to give only an order."""
    if mapping.nested:
        return ColumnRequest(mapping.position, None, tuple(map(_create_series_request, mapping.nested)))
    return (
        ColumnRequest(mapping.position) if mapping.column.content is ContentType.KEY_TIME else mapping.request
    )
