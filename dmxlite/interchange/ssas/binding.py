"""Translates a structure's column bindings to the INSERT INTO statement that loads its cases."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from dmxlite.common.columns import ContentType, DataType
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import deduplicate_names, quote_name, quote_string
from dmxlite.interchange.ssas.definitions import ColumnDeclaration
from dmxlite.interchange.ssas.elements import get_keyword, get_text
from dmxlite.interchange.ssas.omissions import Omissions
from dmxlite.interchange.ssas.views import DataSourceView

_DATA_ITEM_TAGS = (
    "DataType", "DataSize", "NullProcessing", "Trimming", "Source", "InvalidXmlCharacters", "Annotations",
)  # fmt: skip
_NULL_REPLACEMENTS = {DataType.TEXT: "''", DataType.LONG: "0", DataType.DOUBLE: "0", DataType.BOOLEAN: "0"}

type _ViewColumns = tuple[tuple[str, str], ...]  # (table ID, column ID) pairs


class _SelectItem(NamedTuple):
    """One output column of a query. Several `view_columns` are concatenated; `template` wraps the value."""

    name: str
    view_columns: _ViewColumns
    template: str = "{}"


def build_insert_statement(
    structure_name: str,
    declarations: Mapping[str, ColumnDeclaration],
    view: DataSourceView,
    get_source_name: Callable[[str], str],
    omissions: Omissions,
) -> str:
    """Return the statement, or raise DataError if `view` does not match the bindings.

    `get_source_name` maps a data source's ID to its name.
    """
    items = _build_select_items(declarations.values(), omissions)
    keys = _find_key_items(declarations.values(), items)
    case_table = keys[0].view_columns[0][0]
    scalar_bindings = [quote_name(item.name) for item in items]
    table_bindings, appends = [], []
    for table in (declaration for declaration in declarations.values() if declaration.column.is_table):
        table_name = quote_name(table.column.name)
        foreign_key = _get_view_columns(table.element.findall("ForeignKeyColumns/ForeignKeyColumn"))
        if not foreign_key:
            raise DataError(f"the table {table_name} has no foreign key")
        parent_key = _find_parent_key(foreign_key, keys[0], view)
        if parent_key not in items:
            parent_key = _assign_unique_name(parent_key, items)
            items.append(parent_key)
            scalar_bindings.append("SKIP")
        nested_items = _build_select_items(table.nested.values(), omissions)
        child_key = _assign_unique_name(_SelectItem(parent_key.name, foreign_key), nested_items)
        order_by = [child_key, *_find_key_items(table.nested.values(), nested_items)]
        query = _build_open_query(
            foreign_key[0][0], [child_key, *nested_items], order_by, view, get_source_name
        )
        nested_names = ", ".join(quote_name(item.name) for item in nested_items)
        table_bindings.append(f"{table_name} (SKIP, {nested_names})")
        relate = f"RELATE {quote_name(parent_key.name)} TO {quote_name(child_key.name)}"
        appends.append(f"({{{query}}}\n  {relate}) AS {table_name}")
    is_joined = any(table_id != case_table for item in items for table_id, _ in item.view_columns)
    source = _build_open_query(case_table, items, keys if appends or is_joined else [], view, get_source_name)
    if appends:
        source = f"SHAPE {{{source}}}\nAPPEND " + ",\n".join(appends)
    bindings = ", ".join([*scalar_bindings, *table_bindings])
    return f"INSERT INTO MINING STRUCTURE {quote_name(structure_name)} ({bindings})\n{source}"


def _build_select_items(declarations: Iterable[ColumnDeclaration], omissions: Omissions) -> list[_SelectItem]:
    """Return an item for each scalar column that is bound to the view."""
    items = []
    for column, _, data_items, _ in declarations:
        if column.is_table:
            continue
        if not (view_columns := _get_view_columns(data_items)):
            omissions.add("the binding of {}, which is not to a column of the view", column.name)
            continue
        template, data_item = "{}", data_items[0]
        if column.type is DataType.TEXT and get_keyword(data_item, "Trimming") in ("left", "leftright"):
            template = f"LTRIM({template})"
        null_processing = get_keyword(data_item, "NullProcessing")
        if null_processing == "zeroorblank" and column.type in _NULL_REPLACEMENTS:
            template = f"ISNULL({template}, {_NULL_REPLACEMENTS[column.type]})"
        elif null_processing in ("zeroorblank", "unknownmember"):
            omissions.add("the NullProcessing of {}: NULL stays Missing", column.name)
        for child in data_item:
            if child.tag not in _DATA_ITEM_TAGS:
                omissions.add(f"the {child.tag} of the binding of {{}}", column.name)
        items.append(_SelectItem(column.name, view_columns, template))
    return items


def _get_view_columns(data_items: Sequence[Element]) -> _ViewColumns:
    """Return the view columns that `data_items` refer to, or () if any is not a column binding."""
    view_columns = tuple(
        (get_text(item, "Source/TableID").lower(), get_text(item, "Source/ColumnID").lower())
        for item in data_items
    )
    return view_columns if all(table_id and column_id for table_id, column_id in view_columns) else ()


def _find_key_items(
    declarations: Iterable[ColumnDeclaration], items: Sequence[_SelectItem]
) -> list[_SelectItem]:
    """Return the items of the key columns, with KEY before KEY TIME."""
    key_columns = [declaration.column for declaration in declarations if declaration.column.is_key]
    key_columns.sort(key=lambda column: column.content != ContentType.KEY)
    keys = [item for column in key_columns for item in items if item.name == column.name]
    if not keys or len(keys) < len(key_columns):
        raise DataError("a key is not bound to a column of the view")
    return keys


def _find_parent_key(foreign_key: _ViewColumns, case_key: _SelectItem, view: DataSourceView) -> _SelectItem:
    """Return the item that `foreign_key` references: by the view's relationship, or else `case_key`."""
    case_table, child_table = case_key.view_columns[0][0], foreign_key[0][0]
    child_columns = tuple(column_id for _, column_id in foreign_key)
    for edge in view.relationships:
        if (edge.child, edge.child_columns, edge.parent) == (child_table, child_columns, case_table):
            return _SelectItem(
                case_key.name, tuple((case_table, column_id) for column_id in edge.parent_columns)
            )
    if len(foreign_key) != len(case_key.view_columns):
        raise DataError(f"the foreign key of {quote_name(child_table)} does not match the case key")
    return case_key


def _assign_unique_name(item: _SelectItem, other_items: Sequence[_SelectItem]) -> _SelectItem:
    return item._replace(name=deduplicate_names([*(other.name for other in other_items), item.name])[-1])


def _build_open_query(
    base_table: str,
    items: Sequence[_SelectItem],
    order_by: Sequence[_SelectItem],
    view: DataSourceView,
    get_source_name: Callable[[str], str],
) -> str:
    """Return an OPENQUERY with one row per row of `base_table`, left-joined to the other tables."""
    required_columns = [view_column for item in items for view_column in item.view_columns]
    paths = [view.find_join_path(base_table, table_id) for table_id, _ in required_columns]
    joins = list(dict.fromkeys(join for path in paths for join in path))
    table_ids = [base_table, *(join.parent for join in joins)]
    if len({view.get_table(table_id).data_source_id for table_id in table_ids}) > 1:
        raise DataError(f"{quote_name(base_table)} is joined to a table of another data source")
    for join in joins:
        required_columns += [(join.child, column_id) for column_id in join.child_columns]
        required_columns += [(join.parent, column_id) for column_id in join.parent_columns]

    def format_reference(table_id: str, column_id: str) -> str:
        if joins:
            return f"{quote_name(table_id)}.{quote_name(column_id)}"
        return view.get_expression(table_id, column_id)

    def format_item(item: _SelectItem) -> str:
        references = [format_reference(*view_column) for view_column in item.view_columns]
        value = references[0] if len(references) == 1 else "CONCAT(" + ", '|', ".join(references) + ")"
        return _add_alias(item.template.format(value), item.name)

    def format_derived_table(table_id: str) -> str:
        """A named calculation uses unqualified column names, so it is evaluated before any join."""
        column_ids = dict.fromkeys(
            column_id for owner_id, column_id in required_columns if owner_id == table_id
        )
        select_list = (
            _add_alias(view.get_expression(table_id, column_id), column_id) for column_id in column_ids
        )
        return (
            f"(SELECT {', '.join(select_list)} FROM {view.get_table(table_id).sql}) AS {quote_name(table_id)}"
        )

    lines = ["SELECT " + ", ".join(map(format_item, items))]
    lines.append(f"FROM {format_derived_table(base_table) if joins else view.get_table(base_table).sql}")
    for join in joins:
        conditions = (
            f"{format_reference(join.child, child_column)} = {format_reference(join.parent, parent_column)}"
            for child_column, parent_column in zip(join.child_columns, join.parent_columns, strict=True)
        )
        lines.append(f"LEFT JOIN {format_derived_table(join.parent)} ON {' AND '.join(conditions)}")
    if order_by:  # by ordinal, because an alias may equal the name of another column
        lines.append("ORDER BY " + ", ".join(str(items.index(item) + 1) for item in order_by))
    source_name = get_source_name(view.get_table(base_table).data_source_id)
    return f"OPENQUERY({quote_name(source_name)}, {quote_string('\n  '.join(lines))})"


def _add_alias(expression: str, name: str) -> str:
    return expression if expression == quote_name(name) else f"{expression} AS {quote_name(name)}"
