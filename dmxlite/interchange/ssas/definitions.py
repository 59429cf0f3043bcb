"""Converts the ASSL of a mining structure and its models to unvalidated catalog objects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

from dmxlite.algorithms.base import Algorithm
from dmxlite.algorithms.common.parameters import ParameterValue
from dmxlite.algorithms.registry import find_algorithm
from dmxlite.cases.stored_cases import Holdout
from dmxlite.catalog.objects import MiningModel, Structure
from dmxlite.common.columns import DEFAULT_BUCKETS, BucketMethod, Column, ContentType, DataType, Usage
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import normalize_name, quote_name, quote_string
from dmxlite.interchange.ssas.elements import get_boolean, get_id, get_keyword, get_name, get_text
from dmxlite.interchange.ssas.omissions import Omissions
from dmxlite.syntax import parse_expression

_DATA_TYPES = {normalize_name(member): member for member in DataType if member is not DataType.TABLE}
_CONTENT_TYPES = {normalize_name(member): member for member in ContentType if member is not ContentType.TABLE}
_BUCKET_METHODS = {normalize_name(member): member for member in BucketMethod} | {"": BucketMethod.AUTOMATIC}
_USAGES = {normalize_name(member): member for member in Usage} | {"": Usage.INPUT, "key": Usage.INPUT}
_DISTRIBUTIONS = {"normal": "NORMAL", "lognormal": "LOG_NORMAL", "uniform": "UNIFORM", "": None}
_HOLDOUT_TAGS = ("HoldoutMaxPercent", "HoldoutMaxCases", "HoldoutSeed")
_STRUCTURE_TAGS = ("Source", "Columns", "MiningModels", "CacheMode", "HoldoutActualSize", *_HOLDOUT_TAGS)
_SCALAR_COLUMN_TAGS = (
    "IsKey", "Type", "Content", "Distribution", "ModelingFlags", "KeyColumns", "NameColumn", "Source",
    "DiscretizationMethod", "DiscretizationBucketCount",
)  # fmt: skip
_TABLE_COLUMN_TAGS = ("Type", "Columns", "ForeignKeyColumns", "SourceMeasureGroup")
_MODEL_TAGS = ("Algorithm", "AlgorithmParameters", "AllowDrillThrough", "Columns", "Filter")
_MODEL_COLUMN_TAGS = ("SourceColumnID", "Usage", "ModelingFlags", "Columns", "Filter")


class ColumnDeclaration(NamedTuple):
    """A structure column and the XML element that holds its binding. `nested` is keyed by ID.

    `data_items` are the elements that bind its value: the name column, or else the key columns.
    """

    column: Column
    element: Element
    data_items: list[Element]
    nested: Mapping[str, ColumnDeclaration]


def read_structure(element: Element, omissions: Omissions) -> tuple[Structure, dict[str, ColumnDeclaration]]:
    """Return the structure, and its column declarations by ID."""
    omissions.add_unsupported_children(element, _STRUCTURE_TAGS)
    if get_keyword(element, "CacheMode") == "clearafterprocessing":
        omissions.add("the CacheMode of {}: clear its cases with DELETE FROM s.CASES", get_name(element))
    declarations = _read_columns(element, omissions, is_nested=False)
    if not get_name(element) or not declarations:
        raise DataError("it has no name or no columns")
    holdout = Holdout(*(_read_integer(element, tag) for tag in _HOLDOUT_TAGS))
    columns = tuple(declaration.column for declaration in declarations.values())
    return Structure(get_name(element), columns, holdout), declarations


def build_declarations(columns: tuple[Column, ...]) -> dict[str, ColumnDeclaration]:
    """Return declarations for the columns of an existing structure, using their names as IDs."""
    return {
        column.name.lower(): ColumnDeclaration(
            column, Element("Column"), [], build_declarations(column.columns)
        )
        for column in columns
    }


def _read_columns(parent: Element, omissions: Omissions, is_nested: bool) -> dict[str, ColumnDeclaration]:
    declarations = {}
    for element in parent.iterfind("Columns/Column"):
        if element.find("Columns") is None:
            declaration = _read_scalar_column(element, omissions, is_nested)
        elif is_nested:
            raise DataError(f"the table {quote_name(get_name(element))} is nested in another table")
        else:
            omissions.add_unsupported_children(element, _TABLE_COLUMN_TAGS)
            nested = _read_columns(element, omissions, is_nested=True)
            columns = tuple(child.column for child in nested.values())
            declaration = ColumnDeclaration(
                Column(get_name(element), DataType.TABLE, ContentType.TABLE, columns), element, [], nested
            )
        if get_id(element) in declarations:
            raise DataError(f"two columns have the ID of {quote_name(get_name(element))}")
        if declaration is not None:
            declarations[get_id(element)] = declaration
    return declarations


def _read_scalar_column(element: Element, omissions: Omissions, is_nested: bool) -> ColumnDeclaration | None:
    name, is_key = get_name(element), get_boolean(element, "IsKey")
    data_type = _DATA_TYPES.get(get_keyword(element, "Type"))
    content = _CONTENT_TYPES.get(get_keyword(element, "Content") or ("key" if is_key else ""))
    if data_type is None or content is None:
        tag = "Type" if data_type is None else "Content"
        omissions.add(f"the column {{}}, whose {tag} is {quote_string(get_text(element, tag))}", name)
        return None
    omissions.add_unsupported_children(element, _SCALAR_COLUMN_TAGS)
    column = Column(
        name, data_type, ContentType.KEY if is_key and content is ContentType.DISCRETE else content
    )
    data_items = element.findall("KeyColumns/KeyColumn")
    if (name_column := element.find("NameColumn")) is not None:
        if column.content is ContentType.DISCRETE or (column.content is ContentType.KEY and is_nested):
            omissions.add("the key behind {}, whose states are now the text of its NameColumn", name)
            data_items, column = [name_column], replace(column, type=DataType.TEXT)
        else:
            omissions.add("the NameColumn of {}", name)
    if len(data_items) > 1:
        omissions.add("the compound key of {}, whose columns are now concatenated with |", name)
        column = replace(column, type=DataType.TEXT)
    if content is ContentType.DISCRETIZED:
        if (method := _BUCKET_METHODS.get(get_keyword(element, "DiscretizationMethod"))) is None:
            method_name = get_text(element, "DiscretizationMethod")
            omissions.add(f"the DiscretizationMethod of {{}}: {method_name} is now AUTOMATIC", name)
        bucket_count = _read_integer(element, "DiscretizationBucketCount") or DEFAULT_BUCKETS
        column = replace(column, bucket_method=method or BucketMethod.AUTOMATIC, bucket_count=bucket_count)
    if get_keyword(element, "Distribution") not in _DISTRIBUTIONS:
        omissions.add("the Distribution of {}", name)
    rejects_null = not column.is_key and any(
        get_keyword(item, "NullProcessing") == "error" for item in data_items
    )
    column = replace(
        column,
        distribution=_DISTRIBUTIONS.get(get_keyword(element, "Distribution")),
        not_null=bool(_read_flags(element, {"notnull"}, omissions)) or rejects_null,
    )
    return ColumnDeclaration(column, element, data_items, {})


def read_model(
    element: Element,
    structure: Structure,
    declarations: Mapping[str, ColumnDeclaration],
    omissions: Omissions,
) -> MiningModel:
    name, algorithm = get_name(element), find_algorithm(get_text(element, "Algorithm"))
    omissions.add_unsupported_children(element, _MODEL_TAGS)
    drillthrough = get_boolean(element, "AllowDrillThrough")
    if drillthrough and not algorithm.supports_drillthrough:
        omissions.add(f"the drillthrough of {{}}, which {algorithm.name} does not offer", name)
    nested_filters = {
        get_name(table): text for table in element.iterfind("Columns/Column") if (text := _read_filter(table))
    }
    return MiningModel(
        name,
        structure.name,
        _read_model_columns(element, declarations, algorithm, omissions),
        algorithm.name,
        _read_parameters(element, algorithm, omissions),
        drillthrough and algorithm.supports_drillthrough,
        _read_filter(element),
        nested_filters,
    )


def _read_model_columns(
    parent: Element, declarations: Mapping[str, ColumnDeclaration], algorithm: Algorithm, omissions: Omissions
) -> tuple[Column, ...]:
    columns = []
    for element in parent.iterfind("Columns/Column"):
        name, keyword = get_name(element), get_keyword(element, "Usage")
        if keyword == "none":
            continue
        if keyword not in _USAGES:
            raise DataError(f"the Usage of {quote_name(name)} is {quote_string(get_text(element, 'Usage'))}")
        source = declarations.get(get_text(element, "SourceColumnID").lower() or get_id(element))
        if source is None:
            raise DataError(f"the structure has no column for {quote_name(name)}")
        omissions.add_unsupported_children(element, _MODEL_COLUMN_TAGS)
        flags = _read_flags(element, {"regressor", "modelexistenceonly"}, omissions)
        column = replace(
            source.column,
            name=name or source.column.name,
            source=source.column.name,
            usage=_USAGES[keyword],
            existence_only="modelexistenceonly" in flags,
            columns=_read_model_columns(element, source.nested, algorithm, omissions),
        )
        if "regressor" in flags:
            if (
                algorithm.supports_regressors
                and column.content is ContentType.CONTINUOUS
                and not column.existence_only
            ):
                column = replace(column, regressor=True)
            else:
                omissions.add(f"the REGRESSOR flag of {{}}, which has no effect in {algorithm.name}", name)
        columns.append(column)
    return tuple(columns)


def _read_parameters(
    element: Element, algorithm: Algorithm, omissions: Omissions
) -> dict[str, ParameterValue]:
    parameters_by_name = {
        name: parameter for parameter in algorithm.parameters for name in (parameter.name, *parameter.aliases)
    }
    values = {}
    for setting in element.iterfind("AlgorithmParameters/AlgorithmParameter"):
        name, value = get_name(setting).upper(), get_text(setting, "Value")
        if name not in parameters_by_name:
            omissions.add(f"the parameter {{}}, which {algorithm.name} does not have", name)
        elif value:
            values[parameters_by_name[name].name] = parameters_by_name[name].check(value)
    return values


def _read_filter(element: Element) -> str | None:
    """Return one complete expression and a newline, so that neither it nor a comment escapes FILTER(...)."""
    if not (text := get_text(element, "Filter")):
        return None
    parse_expression(text)
    return text + "\n"


def _read_flags(element: Element, allowed: set[str], omissions: Omissions) -> set[str]:
    flags = {get_keyword(flag, "."): get_text(flag, ".") for flag in element.iterfind("ModelingFlags/*")}
    for keyword in sorted(flags.keys() - allowed - {""}):
        omissions.add(f"the flag of {{}} named {flags[keyword]}", get_name(element))
    return flags.keys() & allowed


def _read_integer(element: Element, tag: str) -> int:
    text = get_text(element, tag) or "0"
    if not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise DataError(
            f"the {tag} of {quote_name(get_name(element))} is {quote_string(text[:40])}, not an integer"
        )
    return int(text)
