"""The $SYSTEM schema rowsets that describe the catalog and the algorithms. An omitted cell is NULL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from dmxlite.algorithms.base import Algorithm
from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.algorithms.registry import find_algorithm, list_algorithms
from dmxlite.catalog.definitions import format_model_statement, format_structure_statement
from dmxlite.catalog.objects import Catalog, MiningModel, Structure
from dmxlite.common.columns import Column, ContentType, DataType, find_column
from dmxlite.common.conversions import DATE, TEXT, format_value
from dmxlite.common.passwords import mask_passwords

Cells = dict[str, Any]

_TYPES = {"#": pa.int64(), "%": pa.float64(), "?": pa.bool_(), "@": DATE}
_OLE_DB_TYPES = {
    DataType.LONG: 20,
    DataType.DOUBLE: 5,
    DataType.DATE: 7,
    DataType.BOOLEAN: 11,
    DataType.TEXT: 130,
    DataType.TABLE: 136,
}
_COLUMN_CELLS = """COLUMN_NAME COLUMN_GUID COLUMN_PROPID# ORDINAL_POSITION# COLUMN_HAS_DEFAULT?
    COLUMN_DEFAULT COLUMN_FLAGS# IS_NULLABLE? DATA_TYPE# TYPE_GUID CHARACTER_MAXIMUM_LENGTH#
    CHARACTER_OCTET_LENGTH# NUMERIC_PRECISION# NUMERIC_SCALE# DATETIME_PRECISION# CHARACTER_SET_CATALOG
    CHARACTER_SET_SCHEMA CHARACTER_SET_NAME COLLATION_CATALOG COLLATION_SCHEMA COLLATION_NAME
    DOMAIN_CATALOG DOMAIN_SCHEMA DOMAIN_NAME DESCRIPTION DISTRIBUTION_FLAG CONTENT_TYPE MODELING_FLAG
    IS_RELATED_TO_KEY? RELATED_ATTRIBUTE"""


class FunctionInfo(NamedTuple):
    """Describes a prediction function. The caller supplies these: the registry is in a sibling layer."""

    name: str
    signature: str
    summary: str
    returns_table: bool


FunctionLister = Callable[[Algorithm], Sequence[FunctionInfo]]
RowGenerator = Callable[[Catalog, FunctionLister], Iterable[Cells]]

SCHEMA_ROWSETS: dict[str, Callable[[Catalog, FunctionLister], pa.RecordBatch]] = {}


def parse_schema(columns: str) -> pa.Schema:
    """Parse column names. A suffix gives the type: # LONG, % DOUBLE, ? BOOLEAN, @ DATE, else TEXT."""
    return pa.schema([(name.rstrip("#%?@"), _TYPES.get(name[-1], TEXT)) for name in columns.split()])


def _register_rowset(name: str, columns: str) -> Callable[[RowGenerator], None]:
    def register(rows: RowGenerator) -> None:
        SCHEMA_ROWSETS[name] = lambda *arguments: pa.RecordBatch.from_pylist(
            list(rows(*arguments)), parse_schema(columns)
        )

    return register


@_register_rowset(
    "DMSCHEMA_MINING_MODELS",
    """MODEL_CATALOG MODEL_SCHEMA MODEL_NAME MODEL_TYPE MODEL_GUID DESCRIPTION MODEL_PROPID# DATE_CREATED@
    DATE_MODIFIED@ SERVICE_TYPE_ID# SERVICE_NAME CREATION_STATEMENT PREDICTION_ENTITY IS_POPULATED?
    MINING_PARAMETERS MINING_STRUCTURE LAST_PROCESSED@ MSOLAP_IS_DRILLTHROUGH_ENABLED? FILTER
    TRAINING_SET_SIZE#""",
)
def _iter_models(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    for model in catalog.models.values():
        algorithm = find_algorithm(model.algorithm)
        yield (
            _get_name_cells("MODEL", model, catalog)
            | _get_date_cells(model)
            | {
                "SERVICE_TYPE_ID": algorithm.service_type,
                "SERVICE_NAME": algorithm.name,
                "CREATION_STATEMENT": format_model_statement(model, catalog),
                "PREDICTION_ENTITY": ",".join(
                    column.name for column in model.columns if column.is_predictable
                ),
                "MINING_PARAMETERS": _format_parameters(model, algorithm),
                "MINING_STRUCTURE": model.structure,
                "MSOLAP_IS_DRILLTHROUGH_ENABLED": model.drillthrough,
                "FILTER": model.filter or "",
                "TRAINING_SET_SIZE": model.case_count,
            }
        )


def _get_name_cells(prefix: str, owner: MiningModel | Structure, catalog: Catalog) -> Cells:
    return {
        f"{prefix}_CATALOG": catalog.name,
        f"{prefix}_NAME": owner.name,
        "IS_POPULATED": owner.processed is not None,
    }


def _get_date_cells(owner: MiningModel | Structure) -> Cells:
    return {
        "DATE_CREATED": owner.created,
        "DATE_MODIFIED": owner.processed or owner.created,
        "LAST_PROCESSED": owner.processed,
    }


def _format_parameters(model: MiningModel, algorithm: Algorithm) -> str:
    values = {**Parameters(algorithm.parameters, model.parameters), **model.resolved_parameters}
    names = (
        parameter.name
        for parameter in algorithm.parameters
        if not parameter.hidden or parameter.name in model.parameters
    )
    return ",".join(f"{name}={_format_optional(values[name])}" for name in names)


def _format_optional(value: object) -> str:
    return "" if value is None else format_value(value)


@_register_rowset(
    "DMSCHEMA_MINING_STRUCTURES",
    """STRUCTURE_CATALOG STRUCTURE_SCHEMA STRUCTURE_NAME STRUCTURE_GUID DESCRIPTION STRUCTURE_PROPID#
    DATE_CREATED@ DATE_MODIFIED@ CREATION_STATEMENT IS_POPULATED? LAST_PROCESSED@ HOLDOUT_MAXPERCENT%
    HOLDOUT_MAXCASES# HOLDOUT_SEED# HOLDOUT_ACTUAL_SIZE#""",
)
def _iter_structures(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    for structure in catalog.structures.values():
        yield (
            _get_name_cells("STRUCTURE", structure, catalog)
            | _get_date_cells(structure)
            | {
                "CREATION_STATEMENT": format_structure_statement(structure),
                "HOLDOUT_MAXPERCENT": structure.holdout.percent,
                "HOLDOUT_MAXCASES": structure.holdout.max_cases,
                "HOLDOUT_SEED": structure.holdout.seed,
                "HOLDOUT_ACTUAL_SIZE": structure.test_count,
            }
        )


def _iter_column_cells(columns: Sequence[Column], table: str | None = None) -> Iterator[tuple[Column, Cells]]:
    for position, column in enumerate(columns, 1):
        flags = {
            "NOT NULL": column.not_null,
            "MODEL_EXISTENCE_ONLY": column.existence_only,
            "REGRESSOR": column.regressor,
        }
        related = find_column(columns, column.related_to) if column.related_to else None
        buckets = f"({column.bucket_method}, {column.bucket_count})" * (
            column.content is ContentType.DISCRETIZED
        )
        cells = {
            "COLUMN_NAME": column.name,
            "ORDINAL_POSITION": position,
            "COLUMN_HAS_DEFAULT": False,
            "COLUMN_HASDEFAULT": False,
            "IS_NULLABLE": not column.not_null,
            "DATA_TYPE": _OLE_DB_TYPES[column.type],
            "DISTRIBUTION_FLAG": column.distribution,
            "CONTENT_TYPE": None if column.is_table else f"{column.content}{buckets}",
            "MODELING_FLAG": ",".join(flag for flag, is_set in flags.items() if is_set),
            "IS_RELATED_TO_KEY": bool(related and related.is_key),
            "RELATED_ATTRIBUTE": column.related_to,
            "CONTAINING_COLUMN": table,
        }
        yield column, cells
        yield from _iter_column_cells(column.columns, column.name)


@_register_rowset(
    "DMSCHEMA_MINING_COLUMNS",
    f"""MODEL_CATALOG MODEL_SCHEMA MODEL_NAME {_COLUMN_CELLS} IS_INPUT? IS_PREDICTABLE? CONTAINING_COLUMN
    PREDICTION_SCALAR_FUNCTIONS PREDICTION_TABLE_FUNCTIONS IS_POPULATED? PREDICTION_SCORE% SOURCE_COLUMN""",
)
def _iter_model_columns(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    for model in catalog.models.values():
        predict_functions = [
            function
            for function in list_functions(find_algorithm(model.algorithm))
            if function.name.startswith(("Predict", "Range"))
        ]
        scalar, tables = (
            ",".join(function.name for function in predict_functions if function.returns_table == kind)
            for kind in (False, True)
        )
        for column, cells in _iter_column_cells(model.columns):
            yield (
                _get_name_cells("MODEL", model, catalog)
                | cells
                | {
                    "IS_INPUT": column.is_input,
                    "IS_PREDICTABLE": column.is_predictable,
                    "PREDICTION_SCALAR_FUNCTIONS": scalar if column.is_predictable else None,
                    "PREDICTION_TABLE_FUNCTIONS": tables if column.is_predictable else None,
                    "SOURCE_COLUMN": column.source,
                }
            )


@_register_rowset(
    "DMSCHEMA_MINING_STRUCTURE_COLUMNS",
    f"""STRUCTURE_CATALOG STRUCTURE_SCHEMA STRUCTURE_NAME {_COLUMN_CELLS.replace("HAS_DEFAULT", "HASDEFAULT")}
    CONTAINING_COLUMN IS_POPULATED?""",
)
def _iter_structure_columns(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    for structure in catalog.structures.values():
        yield from (
            _get_name_cells("STRUCTURE", structure, catalog) | cells
            for _, cells in _iter_column_cells(structure.columns)
        )


@_register_rowset(
    "DMSCHEMA_MINING_SERVICES",
    """SERVICE_NAME SERVICE_TYPE_ID# SERVICE_DISPLAY_NAME SERVICE_GUID DESCRIPTION PREDICTION_LIMIT#
    SUPPORTED_DISTRIBUTION_FLAGS SUPPORTED_INPUT_CONTENT_TYPES SUPPORTED_PREDICTION_CONTENT_TYPES
    SUPPORTED_MODELING_FLAGS SUPPORTED_SOURCE_QUERY TRAINING_COMPLEXITY# PREDICTION_COMPLEXITY#
    EXPECTED_QUALITY# SCALING# ALLOW_INCREMENTAL_INSERT? ALLOW_PMML_INITIALIZATION? CONTROL#
    ALLOW_DUPLICATE_KEY? VIEWER_TYPE HELP_FILE HELP_CONTEXT# MSOLAP_SUPPORTS_ANALYSIS_SERVICES_DDL?
    MSOLAP_SUPPORTS_OLAP_MINING_MODELS? MSOLAP_SUPPORTS_DATA_MINING_DIMENSIONS?
    MSOLAP_SUPPORTS_DRILLTHROUGH?""",
)
def _iter_services(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    for algorithm in list_algorithms():
        yield {
            "SERVICE_NAME": algorithm.name,
            "SERVICE_TYPE_ID": algorithm.service_type,
            "SERVICE_DISPLAY_NAME": algorithm.name.replace("_", " "),
            "DESCRIPTION": algorithm.description,
            "SUPPORTED_DISTRIBUTION_FLAGS": "NORMAL,LOG_NORMAL,UNIFORM",
            "SUPPORTED_INPUT_CONTENT_TYPES": ",".join(sorted({*algorithm.inputs, ContentType.KEY})),
            "SUPPORTED_PREDICTION_CONTENT_TYPES": ",".join(sorted(algorithm.targets)),
            "SUPPORTED_MODELING_FLAGS": "NOT NULL"
            + ",MODEL_EXISTENCE_ONLY" * (ContentType.DISCRETE in algorithm.inputs)
            + ",REGRESSOR" * algorithm.supports_regressors,
            "ALLOW_INCREMENTAL_INSERT": False,
            "ALLOW_PMML_INITIALIZATION": False,
            "ALLOW_DUPLICATE_KEY": ContentType.KEY_TIME not in algorithm.inputs,
            "MSOLAP_SUPPORTS_OLAP_MINING_MODELS": False,
            "MSOLAP_SUPPORTS_DATA_MINING_DIMENSIONS": False,
            "MSOLAP_SUPPORTS_DRILLTHROUGH": algorithm.supports_drillthrough,
        }


@_register_rowset(
    "DMSCHEMA_MINING_SERVICE_PARAMETERS",
    """SERVICE_NAME PARAMETER_NAME PARAMETER_TYPE IS_REQUIRED? PARAMETER_FLAGS# DESCRIPTION DEFAULT_VALUE
    VALUE_ENUMERATION HELP_FILE HELP_CONTEXT#""",
)
def _iter_service_parameters(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    for algorithm in list_algorithms():
        for parameter in algorithm.parameters:
            yield {
                "SERVICE_NAME": algorithm.name,
                "PARAMETER_NAME": parameter.name,
                "PARAMETER_TYPE": {int: "LONG", float: "DOUBLE", str: "TEXT"}[parameter.type],
                "IS_REQUIRED": False,
                "DESCRIPTION": parameter.description,
                "DEFAULT_VALUE": _format_optional(parameter.default),
                "VALUE_ENUMERATION": parameter.range,
            }


@_register_rowset(
    "DMSCHEMA_MINING_FUNCTIONS",
    "SERVICE_NAME FUNCTION_NAME FUNCTION_SIGNATURE RETURNS_TABLE? DESCRIPTION HELP_FILE HELP_CONTEXT#",
)
def _iter_functions(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    names = ("SERVICE_NAME", "FUNCTION_NAME", "FUNCTION_SIGNATURE", "DESCRIPTION", "RETURNS_TABLE")
    for algorithm in list_algorithms():
        yield from (
            dict(zip(names, (algorithm.name, *function), strict=True))
            for function in list_functions(algorithm)
        )


@_register_rowset(
    "MDSCHEMA_INPUT_DATASOURCES",
    """CATALOG_NAME SCHEMA_NAME DATASOURCE_NAME DATASOURCE_TYPE CREATED_ON@ LAST_SCHEMA_UPDATE@ DESCRIPTION
    TIMEOUT# DBMS_NAME""",
)
def _iter_data_sources(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    for source in catalog.sources.values():
        yield {
            "CATALOG_NAME": catalog.name,
            "DATASOURCE_NAME": source.name,
            "DATASOURCE_TYPE": "Relational",
            "DESCRIPTION": mask_passwords(source.location.text),
        }


@_register_rowset("DBSCHEMA_CATALOGS", "CATALOG_NAME DESCRIPTION ROLES DATE_MODIFIED@")
def _iter_catalogs(catalog: Catalog, list_functions: FunctionLister) -> Iterator[Cells]:
    objects: list[MiningModel | Structure] = [*catalog.models.values(), *catalog.structures.values()]
    changes = (item.processed or item.created for item in objects)
    yield {"CATALOG_NAME": catalog.name, "DATE_MODIFIED": max(changes, default=None)}
