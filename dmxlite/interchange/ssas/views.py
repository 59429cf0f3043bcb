"""Translates a data source view's tables, named queries, named calculations and relationships to T-SQL."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.interchange.ssas.elements import get_name, get_text


class Table(NamedTuple):
    """`sql` is a table reference for a FROM clause. `columns` maps lower-case IDs to SQL expressions."""

    id: str
    sql: str
    columns: dict[str, str]
    data_source_id: str


class Relationship(NamedTuple):
    """A many-to-one relationship from `child` to `parent`. All fields hold lower-case IDs."""

    child: str
    child_columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


class DataSourceView:
    def __init__(self, element: Element) -> None:
        self.name = get_name(element)
        default_source_id = get_text(element, "DataSourceID")
        table_elements = element.iterfind("Schema/schema/element/complexType/choice/element")
        tables = (_parse_table(table_element, default_source_id) for table_element in table_elements)
        self._tables = {table.id: table for table in tables}
        self.relationships = [*_iter_logical_relationships(element), *_iter_foreign_keys(element)]

    def get_table(self, table_id: str) -> Table:
        if table_id not in self._tables:
            raise DataError(f"the view {quote_name(self.name)} has no table {quote_name(table_id)}")
        return self._tables[table_id]

    def get_expression(self, table_id: str, column_id: str) -> str:
        expressions = self.get_table(table_id).columns
        if column_id not in expressions:
            column_name = f"{quote_name(table_id)}.{quote_name(column_id)}"
            raise DataError(f"the view {quote_name(self.name)} has no column {column_name}")
        return expressions[column_id]

    def find_join_path(self, start: str, end: str) -> list[Relationship]:
        """Return the unique shortest many-to-one path, by breadth-first search. Its joins add no rows."""
        paths: dict[str, list[list[Relationship]]] = {start: [[]]}
        while end not in paths:
            frontier: dict[str, list[list[Relationship]]] = {}
            for edge in dict.fromkeys(self.relationships):
                if edge.child in paths and edge.parent not in paths:
                    # Two paths suffice to detect ambiguity.
                    extended_paths = ([*path, edge] for path in paths[edge.child][:2])
                    frontier.setdefault(edge.parent, []).extend(extended_paths)
            if not frontier:
                raise DataError(f"no relationship leads from {quote_name(start)} to {quote_name(end)}")
            paths |= frontier
        if len(paths[end]) > 1:
            raise DataError(f"several relationships lead from {quote_name(start)} to {quote_name(end)}")
        return paths[end][0]


def _parse_table(element: Element, default_source_id: str) -> Table:
    table_id = _unescape_name(element.get("name", ""))
    name = quote_name(element.get("DbTableName") or table_id)
    if query := element.get("QueryDefinition", "").strip().rstrip(";"):
        sql = f"{_parenthesize_sql(query)} AS {name}"
    else:
        sql = f"{quote_name(schema)}.{name}" if (schema := element.get("DbSchemaName")) else name
    columns = {}
    for column in element.iterfind("complexType/sequence/element"):
        column_id = _unescape_name(column.get("name", ""))
        calculation = column.get("ComputedColumnExpression", "").strip()
        column_name = quote_name(column.get("DbColumnName") or column_id)
        columns[column_id.lower()] = _parenthesize_sql(calculation) if calculation else column_name
    return Table(table_id.lower(), sql, columns, element.get("DataSourceID") or default_source_id)


def _parenthesize_sql(sql: str) -> str:
    """Add parentheses, with a newline that terminates any line comment."""
    return f"({sql}\n)" if "--" in sql else f"({sql})"


def _iter_logical_relationships(view: Element) -> Iterator[Relationship]:
    """Yield the relationships that were defined in the designer."""
    for element in view.iter("Relationship"):
        child, parent = (_unescape_name(element.get(side, "")).lower() for side in ("child", "parent"))
        child_columns, parent_columns = (
            tuple(_unescape_name(name).lower() for name in re.findall(r"[^\s,]+", element.get(key, "")))
            for key in ("childkey", "parentkey")
        )
        if len(child_columns) == len(parent_columns) > 0:
            yield Relationship(child, child_columns, parent, parent_columns)


def _iter_foreign_keys(view: Element) -> Iterator[Relationship]:
    """Yield the relationships that the database declares."""
    keys = {key.get("name"): _parse_constraint(key) for tag in ("unique", "key") for key in view.iter(tag)}
    for foreign_key in view.iter("keyref"):
        child, parent = (
            _parse_constraint(foreign_key),
            keys.get(foreign_key.get("refer", "").rpartition(":")[2]),
        )
        if parent and len(child[1]) == len(parent[1]) > 0:
            yield Relationship(*child, *parent)


def _parse_constraint(constraint: Element) -> tuple[str, tuple[str, ...]]:
    """Return the table ID and the column IDs of an XML Schema identity constraint."""
    table_id, *column_ids = (
        _unescape_name(re.split("[/:]", element.get("xpath", ""))[-1]).lower()
        for element in (next(constraint.iter("selector"), constraint), *constraint.iter("field"))
    )
    return table_id, tuple(column_ids)


def _unescape_name(name: str) -> str:
    """Decode the escapes of an XML name, such as _x0020_ for a space."""
    return re.sub("_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), name)
