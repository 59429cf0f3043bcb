"""Lists the tables of a file, a glob or a directory, and opens each with the reader for its format."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dmxlite.common.access import check_read_access
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, format_names, quote_name, quote_string, suggest_name
from dmxlite.io.options import Options
from dmxlite.io.raw_table import RawTable
from dmxlite.io.readers.combined import CombinedTable
from dmxlite.io.readers.file_access import quote_file_name
from dmxlite.io.readers.partitions import add_partition_columns, reject_transactional_tables
from dmxlite.io.readers.paths import (
    FORMATS_BY_SUFFIX,
    detect_format,
    get_table_name,
    list_data_files,
    list_subdirectories,
    list_table_files,
)
lazy from dmxlite.io.readers.arrow_files import ArrowTable
lazy from dmxlite.io.readers.csv_dialect import detect_layout
lazy from dmxlite.io.readers.csv_reader import CsvTable
lazy from dmxlite.io.readers.database_files import (
    DuckdbTable,
    SqliteTable,
    list_duckdb_tables,
    list_sqlite_tables,
)
lazy from dmxlite.io.readers.json_files import JsonTable
lazy from dmxlite.io.readers.parquet import ParquetTable
lazy from dmxlite.io.readers.sheets import SheetTable, list_sheet_names, rank_sheet


class TableEntry(NamedTuple):
    """A table that is not open yet. `schema` is set in a DuckDB file, and `file_name` for an entire file."""

    name: str
    open: Callable[[], RawTable]
    schema: str | None = None
    file_name: str | None = None


def open_table(
    paths: Sequence[Path], label: str, options: Options, diagnostics: Diagnostics, is_file_set: bool = False
) -> RawTable:
    """Open one file, or several with the same columns, as one table.

    `is_file_set` is true for the files of a glob or a directory, whose Hive partitions become columns.
    """
    if paths[0].is_dir():
        reject_transactional_tables(paths)
        if options.table:
            listed = list_tables(paths, label, options, diagnostics)
            return resolve_table(listed, None, options.table, label).open()
        if paths[0].suffix.lower() not in FORMATS_BY_SUFFIX:
            raise ProgrammingError(
                f"{label} is a directory",
                hint="name a file in it, or several as in *.csv; OPENQUERY reads its files as tables",
            )
        return _open_directory(paths[0], options, diagnostics)
    tables = [_choose_table(path, options, diagnostics).open() for path in paths]
    if is_file_set:
        tables = add_partition_columns(tables, paths, diagnostics)
    return tables[0] if len(tables) == 1 else CombinedTable(label, tables)


def list_tables(
    paths: Sequence[Path], label: str, options: Options, diagnostics: Diagnostics, is_file_set: bool = False
) -> list[TableEntry]:
    """Return the tables that a query on `paths` may name."""
    open_paths = partial(open_table, options=options, diagnostics=diagnostics, is_file_set=is_file_set)

    def create_file_table(path: Path, label: str | None = None) -> TableEntry:
        open_file = partial(open_paths, [path], label or quote_file_name(path))
        return TableEntry(get_table_name(path), open_file, file_name=path.name)

    if len(paths) > 1:  # each file of a glob is a table, and their union has their common prefix as its name
        tables = list(map(create_file_table, paths))
        names = [table.name for table in tables]
        prefix = os.path.commonprefix(names).rstrip("0123456789-_. ")  # noqa: RUF071
        union = TableEntry(prefix or paths[0].parent.name, partial(open_paths, paths, label))
        return tables if prefix in names else [union, *tables]
    (path,) = paths
    if path.is_dir():
        reject_transactional_tables([path])
        tables = list(map(create_file_table, list_data_files(path)))
        file_keys = {fold_name(table.name) for table in tables}
        return tables + [
            TableEntry(
                child.stem, partial(_open_directory, child, options, diagnostics), file_name=child.name
            )
            for child in list_subdirectories(path)
            if fold_name(child.stem) not in file_keys
        ]
    tables, file_table = _list_file_tables(path, options, diagnostics), create_file_table(path, label)
    if is_file_set and tables and tables[0].file_name:
        return [file_table]
    # The file's name means the table that the options select, or else the table with that name.
    others = [table for table in tables if fold_name(table.name) != fold_name(file_table.name)]
    has_selection = options.table or options.sheet is not None
    return [*others, file_table] if has_selection or len(others) == len(tables) else tables


def resolve_table(tables: Sequence[TableEntry], schema: str | None, name: str, label: str) -> TableEntry:
    """Return the table `schema`.`name`. A file matches any schema, but Sales.Store.csv wins for Sales.Store.

    As in Microsoft's drivers, a file also matches `name.csv` and `name#csv`, and a sheet `name$`.
    """
    key, schema_key = fold_name(name), fold_name(schema or "dbo")
    schema_keys = {"dbo", "main"} if schema_key in ("dbo", "main") else {schema_key}
    predicates_by_priority: list[Callable[[TableEntry], bool]] = [
        lambda table: f"{schema_key}.{key}" in (fold_name(table.name), fold_name(table.file_name or "")),
        lambda table: (
            fold_name(table.name) == key and (table.schema is None or fold_name(table.schema) in schema_keys)
        ),
        lambda table: (
            fold_name(table.file_name or "") == key.replace("#", ".") or fold_name(table.name) + "$" == key
        ),
        lambda table: fold_name(table.name) == key and schema is None,
    ]
    for predicate in predicates_by_priority:
        matches = list(filter(predicate, tables))
        if len(matches) > 1:
            qualified_names = (table.file_name or f"{table.schema}.{table.name}" for table in matches)
            raise ProgrammingError(
                f"{label} has several tables named {quote_name(name)}",
                hint=f"name one of {format_names(qualified_names)}",
            )
        if matches:
            return matches[0]
    raise ProgrammingError(
        f"{label} has no table {quote_name(name)}", hint=suggest_name(name, (table.name for table in tables))
    )


def _choose_table(path: Path, options: Options, diagnostics: Diagnostics) -> TableEntry:
    """Return the table of `path` that TABLE or SHEET selects, or else its default table."""
    tables, label = _list_file_tables(path, options, diagnostics), quote_file_name(path)
    names = [table.name for table in tables]
    selection = options.table or options.sheet
    if isinstance(selection, int):
        if not 1 <= selection <= len(tables):
            raise ProgrammingError(f"{label} has no sheet {selection}", hint=suggest_name("", names))
        return tables[selection - 1]
    if selection:
        if fold_name(selection) in map(fold_name, names):
            return resolve_table(tables, None, selection, label)
        schema, _, name = selection.rpartition(".")
        return resolve_table(tables, schema or None, name, label)
    if not tables:
        raise ProgrammingError(f"{label} holds no table")
    if len(tables) == 1:
        return tables[0]
    if detect_format(path, options) == "xlsx":
        return _choose_default_sheet(path, tables, diagnostics)
    raise ProgrammingError(
        f"{label} holds the tables {format_names(names)}",
        hint=f"choose one with (TABLE = {quote_string(names[0])}), or use OPENQUERY",
    )


def _choose_default_sheet(path: Path, sheets: Sequence[TableEntry], diagnostics: Diagnostics) -> TableEntry:
    ranks = {sheet.name: rank_sheet(path, sheet.name) for sheet in sheets}
    best = max(sheets, key=lambda sheet: ranks[sheet.name])
    if others := format_names(name for name, rank in ranks.items() if rank and name != best.name):
        diagnostics.add_notice(
            f"{quote_file_name(path)}: read sheet {quote_name(best.name)}, not {others}; SHEET chooses"
        )
    return best


def _open_directory(directory: Path, options: Options, diagnostics: Diagnostics) -> RawTable:
    reject_transactional_tables([directory])
    if not (paths := list_table_files(directory)):
        raise ProgrammingError(f"the directory {quote_file_name(directory)} holds no data file")
    return open_table(paths, quote_file_name(directory), options, diagnostics, is_file_set=True)


def _list_file_tables(path: Path, options: Options, diagnostics: Diagnostics) -> list[TableEntry]:
    check_read_access(path)
    match format := detect_format(path, options):
        case "xlsx":
            names = list_sheet_names(path)
            return [TableEntry(name, partial(SheetTable, path, name, options, diagnostics)) for name in names]
        case "sqlite":
            return [TableEntry(name, partial(SqliteTable, path, name)) for name in list_sqlite_tables(path)]
        case "duckdb":
            return [
                TableEntry(name, partial(DuckdbTable, path, schema, name), schema)
                for schema, name in list_duckdb_tables(path)
            ]
    open_file = partial(_open_single_table_file, path, format, options, diagnostics)
    return [TableEntry(get_table_name(path), open_file, file_name=path.name)]


def _open_single_table_file(path: Path, format: str, options: Options, diagnostics: Diagnostics) -> RawTable:
    match format:
        case "parquet":
            return ParquetTable(path)
        case "arrow":
            return ArrowTable(path)
        case "json" | "jsonl":
            return JsonTable(path, options, diagnostics)
    return CsvTable(detect_layout(path, options, format == "tsv", diagnostics), diagnostics)
