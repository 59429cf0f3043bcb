"""The rowsets that describe the XMLA provider itself, and the list of all that Discover offers."""

from typing import NamedTuple

import pyarrow as pa

from dmxlite import __version__
from dmxlite.catalog.rowsets import parse_schema
from dmxlite.common.conversions import TEXT
from dmxlite.server.xmla.rowsets import UUID_METADATA

# Clients enable features by the version, and SQL Server 2016's is one that has data mining.
_PROTOCOL_VERSION = "13.0.0.0"
_MODEL = "MODEL_CATALOG MODEL_SCHEMA MODEL_NAME"
_STRUCTURE = "STRUCTURE_CATALOG STRUCTURE_SCHEMA STRUCTURE_NAME"
_MINING_GUID = "3add8a{}-d8b9-11d2-8d2a-00e029154fde"
_PMML_GUID = "4290b2d5-0e9c-4aa7-9369-98c95cfd9d13"


class RowsetDefinition(NamedTuple):
    """`restrictions` are in the order of a client's positional arguments; # marks an integer."""

    guid: str
    restrictions: str


ROWSET_DEFINITIONS = {
    name: RowsetDefinition(guid, restrictions)
    for name, guid, restrictions in (
        ("DBSCHEMA_CATALOGS", "c8b52211-5cf3-11ce-ade5-00aa0044773d", "CATALOG_NAME"),
        (
            "DBSCHEMA_TABLES",
            "c8b52229-5cf3-11ce-ade5-00aa0044773d",
            "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME TABLE_TYPE",
        ),
        ("DISCOVER_DATASOURCES", "06c03d41-f66d-49f3-b1b8-987f7af4cf18", "DataSourceName URL ProviderName"),
        ("DISCOVER_PROPERTIES", "4b40adfb-8b09-4758-97bb-636e8ae97bcf", "PropertyName"),
        ("DISCOVER_SCHEMA_ROWSETS", "eea0302b-7922-4992-8991-0e605d0e5593", "SchemaName"),
        ("DMSCHEMA_MINING_COLUMNS", _MINING_GUID.format(78), f"{_MODEL} COLUMN_NAME"),
        ("DMSCHEMA_MINING_FUNCTIONS", _MINING_GUID.format(79), "SERVICE_NAME FUNCTION_NAME"),
        (
            "DMSCHEMA_MINING_MODELS",
            _MINING_GUID.format(77),
            f"{_MODEL} MODEL_TYPE SERVICE_NAME SERVICE_TYPE_ID# MINING_STRUCTURE",
        ),
        (
            "DMSCHEMA_MINING_MODEL_CONTENT",
            _MINING_GUID.format(76),
            f"{_MODEL} ATTRIBUTE_NAME NODE_NAME NODE_UNIQUE_NAME NODE_TYPE# NODE_GUID NODE_CAPTION "
            "TREE_OPERATION#",
        ),
        ("DMSCHEMA_MINING_MODEL_CONTENT_PMML", _PMML_GUID, f"{_MODEL} MODEL_TYPE"),
        ("DMSCHEMA_MINING_MODEL_XML", _PMML_GUID, f"{_MODEL} MODEL_TYPE"),
        ("DMSCHEMA_MINING_SERVICES", _MINING_GUID.format(95), "SERVICE_NAME SERVICE_TYPE_ID#"),
        ("DMSCHEMA_MINING_SERVICE_PARAMETERS", _MINING_GUID.format(75), "SERVICE_NAME PARAMETER_NAME"),
        ("DMSCHEMA_MINING_STRUCTURES", "883269f3-0cad-462f-b6f5-e88a72418c4b", _STRUCTURE),
        (
            "DMSCHEMA_MINING_STRUCTURE_COLUMNS",
            "9952e836-bfbf-4d1f-8535-9b67dbd9ddfe",
            f"{_STRUCTURE} COLUMN_NAME",
        ),
        ("MDSCHEMA_CUBES", "c8b522d8-5cf3-11ce-ade5-00aa0044773d", "CATALOG_NAME SCHEMA_NAME CUBE_NAME"),
        (
            "MDSCHEMA_INPUT_DATASOURCES",
            "a07ccd32-8148-11d0-87bb-00c04fc33942",
            "CATALOG_NAME SCHEMA_NAME DATASOURCE_NAME DATASOURCE_TYPE",
        ),
    )
}


def build_provider_rowset(name: str, catalog_name: str, url: str) -> pa.Table | None:
    """Return the rowset `name`, or None if it is one of the engine's $SYSTEM rowsets."""
    match name:
        case "DISCOVER_PROPERTIES":
            return _list_properties(catalog_name)
        case "DISCOVER_DATASOURCES":
            return _list_data_sources(url)
        case "DISCOVER_SCHEMA_ROWSETS":
            return _list_schema_rowsets()
        case "MDSCHEMA_CUBES":  # a catalog has no cubes
            return parse_schema("CATALOG_NAME SCHEMA_NAME CUBE_NAME CUBE_TYPE CUBE_SOURCE#").empty_table()
    return None


def _list_properties(catalog_name: str) -> pa.Table:
    schema = parse_schema(
        "PropertyName PropertyDescription PropertyType PropertyAccessType IsRequired? Value"
    )
    rows = (
        ("Catalog", "The catalog's name", "string", "ReadWrite", False, catalog_name),
        ("Content", "Schema, Data, SchemaData or None", "string", "Write", False, "SchemaData"),
        ("Timeout", "A request's time limit in seconds", "int", "ReadWrite", False, "0"),
        ("ServerName", "The server's name", "string", "Read", False, "dmxlite"),
        ("ProviderName", "The provider's name", "string", "Read", False, f"dmxlite {__version__}"),
        ("ProviderVersion", "The emulated version of SSAS", "string", "Read", False, _PROTOCOL_VERSION),
        ("DBMSVersion", "The emulated version of SSAS", "string", "Read", False, _PROTOCOL_VERSION),
    )
    return pa.table(list(zip(*rows, strict=True)), schema=schema)


def _list_data_sources(url: str) -> pa.Table:
    row = {
        **dict.fromkeys(("DataSourceName", "DataSourceDescription"), "dmxlite"),
        "URL": url,
        **dict.fromkeys(("DataSourceInfo", "ProviderName"), "dmxlite"),
        "ProviderType": "DMP",  # data mining provider
        "AuthenticationMode": "Authenticated",
    }
    return pa.Table.from_pylist([row])


def _list_schema_rowsets() -> pa.Table:
    restrictions = [
        [
            {"Name": field.name, "Type": "xsd:string" if field.type == TEXT else "xsd:int"}
            for field in parse_schema(definition.restrictions)
        ]
        for definition in ROWSET_DEFINITIONS.values()
    ]
    guids = [definition.guid for definition in ROWSET_DEFINITIONS.values()]
    return (
        pa.table({"SchemaName": list(ROWSET_DEFINITIONS)})
        .append_column(pa.field("SchemaGuid", TEXT, metadata=UUID_METADATA), pa.array(guids))
        .append_column("Restrictions", pa.array(restrictions))
        .append_column("RestrictionsMask", pa.array([2 ** len(row) - 1 for row in restrictions], pa.uint64()))
    )
