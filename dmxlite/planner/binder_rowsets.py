"""Binds the rowsets of the catalog: object.SUFFIX and $SYSTEM.name."""

from collections.abc import Sequence

import pyarrow as pa

from dmxlite.algorithms.common.capabilities import SupportsSampleCases
from dmxlite.catalog.objects import Catalog, MiningModel
from dmxlite.catalog.rowsets import SCHEMA_ROWSETS, parse_schema
from dmxlite.common.access import check_catalog_access
from dmxlite.common.columns import Column
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name, suggest_name
from dmxlite.content.rowset import CONTENT_SCHEMA, DIMENSION_COLUMNS
from dmxlite.expressions.model_rowsets import IS_TEST, STRUCTURE_PREFIX, CasesNamespace, ContentNamespace
from dmxlite.expressions.namespaces import TableNamespace
from dmxlite.expressions.schema import Field, Schema, from_arrow_schema
from dmxlite.planner import sources
from dmxlite.planner.context import BindContext
from dmxlite.planner.relation import Relation, create_scan
from dmxlite.syntax import nodes as n
from dmxlite.syntax.statements import MODEL

# The suffixes that may follow the name of a model or a structure.
ROWSETS = ("CONTENT", "DIMENSION_CONTENT", "CASES", "SAMPLE_CASES", "PMML")
PMML_SCHEMA = parse_schema(
    "MODEL_CATALOG MODEL_SCHEMA MODEL_NAME MODEL_TYPE MODEL_GUID MODEL_PMML SIZE# LOCATION"
)
TABLES_SCHEMA = parse_schema(
    """TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE TABLE_GUID DESCRIPTION TABLE_PROPID#
    DATE_CREATED@ DATE_MODIFIED@"""
)
# The system rowsets that the executor builds; the catalog builds the rest.
_EXECUTOR_ROWSET_SCHEMAS: dict[str, pa.Schema] = {
    "DMSCHEMA_MINING_MODEL_CONTENT": CONTENT_SCHEMA,
    "DMSCHEMA_MINING_MODEL_CONTENT_PMML": PMML_SCHEMA,
    "DMSCHEMA_MINING_MODEL_XML": PMML_SCHEMA,
    "DBSCHEMA_TABLES": TABLES_SCHEMA,
}
SYSTEM_ROWSETS = sorted([*SCHEMA_ROWSETS, *_EXECUTOR_ROWSET_SCHEMAS])

_CONTENT_FIELDS = from_arrow_schema(CONTENT_SCHEMA)
_IS_TEST_FIELD = Field(IS_TEST, is_hidden=True)


def bind_system_rowset(domain: n.NamedTable, aliases: Sequence[str]) -> Relation:
    suffix = domain.path[-1]
    name = suffix.key.upper()
    if len(domain.path) != 2 or name not in SYSTEM_ROWSETS:
        raise ProgrammingError(
            f"$SYSTEM has no rowset {suffix}", suffix.span, suggest_name(name, SYSTEM_ROWSETS)
        )
    schema = (
        _EXECUTOR_ROWSET_SCHEMAS.get(name) or SCHEMA_ROWSETS[name](Catalog(), lambda algorithm: []).schema
    )
    namespace = TableNamespace(from_arrow_schema(schema), f"$SYSTEM.{name}", [*aliases, name])
    return create_scan(sources.SystemRowset(namespace.description, domain.span), namespace)


def bind_object_rowset(domain: n.NamedTable, aliases: Sequence[str], context: BindContext) -> Relation:
    name, *suffixes = domain.path
    suffix, last = suffixes[0].key.upper(), suffixes[-1]
    if len(suffixes) > 1 or suffix not in ROWSETS:
        raise ProgrammingError(f"{name} has no rowset {last}", last.span, suggest_name(last.text, ROWSETS))
    qualifiers = [*aliases, name.text, f"{name.text}.{suffix}", suffix]
    if suffix == "CASES":
        return _bind_cases(domain, qualifiers, context)
    model = context.resolve_model(name)
    predictor, label = context.load_predictor(model, name.span), f"{quote_name(model.name)}.{suffix}"
    arguments = label, name.span, model, predictor
    if suffix == "CONTENT":
        return create_scan(sources.Content(*arguments), ContentNamespace(_CONTENT_FIELDS, label, qualifiers))
    if suffix == "DIMENSION_CONTENT":
        schema = tuple(
            _CONTENT_FIELDS[CONTENT_SCHEMA.get_field_index(column)] for column in DIMENSION_COLUMNS
        )
        return create_scan(sources.DimensionContent(*arguments), ContentNamespace(schema, label, qualifiers))
    if suffix == "PMML":
        return create_scan(
            sources.Pmml(*arguments), TableNamespace(from_arrow_schema(PMML_SCHEMA), label, qualifiers)
        )
    if not isinstance(predictor.model, SupportsSampleCases):
        hint = f"only sequence clustering has them; {name}.CASES gives real cases"
        raise ProgrammingError(f"{predictor.algorithm.name} models have no SAMPLE_CASES", name.span, hint)
    _check_drillthrough(model, name)
    schema = _get_column_schema(predictor.model.space.encoder.columns)
    return create_scan(sources.SampleCases(*arguments), CasesNamespace(schema, qualifiers, predictor))


def get_model_table_schema(table: Column, structure_columns: Sequence[Column]) -> Schema:
    """Return the columns of a model's nested `table`: its own, then its structure's as hidden ones."""
    source = next(column for column in structure_columns if column.name == table.source)
    return *_get_column_schema(table.columns), *_get_hidden_structure_schema(source.columns)


def _bind_cases(domain: n.NamedTable, qualifiers: Sequence[str], context: BindContext) -> Relation:
    name = domain.path[0]
    kind = domain.kind or (MODEL if name.key in context.catalog.models else None)
    target = context.resolve_model_or_structure(name, kind)
    label = f"{quote_name(target.name)}.CASES"
    if not isinstance(target, MiningModel):
        if not target.session:
            check_catalog_access("reading the cases of a structure", name.span)
        namespace = TableNamespace(
            (*_get_column_schema(target.columns), _IS_TEST_FIELD), f"{name}.CASES", qualifiers
        )
        return create_scan(
            sources.Cases(label, name.span, target, context.load_cases(target, name.span)), namespace
        )
    structure = context.catalog.get_structure_of(target)
    _check_drillthrough(target, name, f", or read {quote_name(structure.name)}.CASES")
    if target.session and not structure.session:
        check_catalog_access("reading stored cases through a SESSION model", name.span)
    predictor = context.load_predictor(target, name.span)
    model_schema = (
        Field(column.name, get_model_table_schema(column, structure.columns) if column.is_table else None)
        for column in target.columns
    )
    schema = *model_schema, *_get_hidden_structure_schema(structure.columns), _IS_TEST_FIELD
    cases = sources.Cases(
        label, name.span, structure, context.load_cases(structure, name.span), target, predictor
    )
    return create_scan(cases, CasesNamespace(schema, qualifiers, predictor))


def _check_drillthrough(model: MiningModel, name: n.Name, alternative: str = "") -> None:
    if not model.drillthrough:
        hint = f"create it WITH DRILLTHROUGH{alternative}"
        raise ProgrammingError(f"model {name} does not allow drillthrough", name.span, hint)


def _get_column_schema(columns: Sequence[Column]) -> Schema:
    return tuple(Field(column.name, _get_column_schema(column.columns) or None) for column in columns)


def _get_hidden_structure_schema(columns: Sequence[Column]) -> Schema:
    return tuple(
        Field(STRUCTURE_PREFIX + name, nested, True) for name, nested, _ in _get_column_schema(columns)
    )
