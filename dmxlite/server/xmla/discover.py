"""Discover: the schema rowsets, filtered by a request's restrictions."""

from collections.abc import Mapping, Sequence
from uuid import NAMESPACE_OID, uuid5

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite import Connection
from dmxlite.common.conversions import TEXT
from dmxlite.common.identifiers import fold_name, quote_name, suggest_name
from dmxlite.server.errors import RequestError
from dmxlite.server.xmla.provider_rowsets import ROWSET_DEFINITIONS, build_provider_rowset
from dmxlite.server.xmla.rowsets import UUID_METADATA

_CONTENT = "DMSCHEMA_MINING_MODEL_CONTENT"
_CHILDREN, _SIBLINGS, _PARENT, _SELF, _DESCENDANTS, _ANCESTORS = (1 << bit for bit in range(6))
# ADOMD.NET raises on a NULL in these columns. dmxlite rates no algorithm or column; CONTROL 1 is "cancel".
_DEFAULT_VALUES = {
    **dict.fromkeys(("PREDICTION_SCORE", "PREDICTION_LIMIT", "EXPECTED_QUALITY", "SCALING"), 0),
    **dict.fromkeys(("TRAINING_COMPLEXITY", "PREDICTION_COMPLEXITY", "PARAMETER_FLAGS"), 0),
    "CONTROL": 1,
}

type Restrictions = Mapping[str, Sequence[str]]


def discover_rowset(
    name: str, restrictions: Restrictions, connection: Connection, catalog_name: str | None, url: str
) -> pa.Table:
    """Return the rowset `name`. `catalog_name` is the client's name for the server's only catalog."""
    if name not in ROWSET_DEFINITIONS:
        raise RequestError(f"there is no schema rowset {name!r}", suggest_name(name, ROWSET_DEFINITIONS))
    filters = {
        column: values
        for column, values in restrictions.items()
        if not ("CATALOG" in column and list(values) == [catalog_name])
    }
    table = build_provider_rowset(name, catalog_name or _get_catalog_name(connection), url)
    if table is None:
        table = _read_system_rowset(name, filters, connection)
    if name == _CONTENT and "TREE_OPERATION" in filters:
        table = _select_relatives(table, filters.pop("NODE_UNIQUE_NAME", []), filters.pop("TREE_OPERATION"))
    return _apply_restrictions(table, filters, name)


def _get_catalog_name(connection: Connection) -> str:
    return str(connection.execute("SELECT CATALOG_NAME FROM $SYSTEM.DBSCHEMA_CATALOGS").fetchall()[0][0])


def _read_system_rowset(name: str, restrictions: Restrictions, connection: Connection) -> pa.Table:
    source = f"$SYSTEM.{name}"
    if name == _CONTENT and len(model_names := restrictions.get("MODEL_NAME", [])) == 1:
        models = connection.models().to_arrow()
        trained_names = models["Model"].filter(models["Cases"].is_valid()).to_pylist()
        if fold_name(model_names[0]) in map(fold_name, trained_names):  # avoids loading every model
            source = f"{quote_name(model_names[0])}.CONTENT"
    return _add_client_columns(connection.execute(f"SELECT * FROM {source}").to_arrow())


def _add_client_columns(table: pa.Table) -> pa.Table:
    """Add what ADOMD.NET's object model reads beyond the documented rowsets."""
    for index, name in enumerate(table.column_names):
        if name in _DEFAULT_VALUES:
            table = table.set_column(index, name, table[name].fill_null(_DEFAULT_VALUES[name]))
    if "DISTRIBUTION_FLAG" in table.column_names:
        table = table.append_column("DISTRIBUTION", table["DISTRIBUTION_FLAG"])
    if "SERVICE_GUID" in table.column_names:
        guids = [str(uuid5(NAMESPACE_OID, name)) for name in table["SERVICE_NAME"].to_pylist()]
        table = table.append_column(pa.field("GUID", TEXT, metadata=UUID_METADATA), pa.array(guids, TEXT))
    return table


def _apply_restrictions(table: pa.Table, restrictions: Restrictions, rowset_name: str) -> pa.Table:
    column_names = {name.upper(): name for name in table.column_names}
    for name, values in restrictions.items():
        if name not in column_names or pa.types.is_nested(table[column_names[name]].type):
            raise RequestError(f"{rowset_name} has no restriction {name}", suggest_name(name, column_names))
        cells = pc.utf8_lower(table[column_names[name]].cast(TEXT).fill_null(""))
        table = table.filter(pc.is_in(cells, pc.utf8_lower(pa.array(values, TEXT))))
    return table


def _select_relatives(content: pa.Table, node_ids: Sequence[str], operations: Sequence[str]) -> pa.Table:
    """Return the nodes that the bit mask TREE_OPERATION selects, relative to one node."""
    if len(node_ids) != 1 or len(operations) != 1 or not operations[0].isdecimal() or len(operations[0]) > 2:
        raise RequestError("TREE_OPERATION must be one bit mask, and needs one NODE_UNIQUE_NAME")
    operation = int(operations[0])
    # Node IDs are unique only within a model.
    ids, parent_ids = (
        pc.binary_join_element_wise(content["MODEL_NAME"], content[column], "\0")
        for column in ("NODE_UNIQUE_NAME", "PARENT_UNIQUE_NAME")
    )

    def mark_children(mask: pa.Array) -> pa.Array:
        return pc.is_in(parent_ids, ids.filter(mask))

    def mark_parents(mask: pa.Array) -> pa.Array:
        return pc.is_in(ids, parent_ids.filter(mask))

    start = pc.equal(content["NODE_UNIQUE_NAME"], node_ids[0])
    selected = pc.and_(start, bool(operation & _SELF))
    if operation & _SIBLINGS:
        selected = pc.or_(selected, pc.and_not(mark_children(mark_parents(start)), start))
    for mark_next, one_level, all_levels in (
        (mark_children, _CHILDREN, _DESCENDANTS),
        (mark_parents, _PARENT, _ANCESTORS),
    ):
        level = start
        while operation & (one_level | all_levels) and pc.any(level := mark_next(level)).as_py():
            selected = pc.or_(selected, level)
            if not operation & all_levels:
                break
    return content.filter(selected)
