"""A T-SQL query over files, as a Source."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Rowset
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import is_text
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.identifiers import deduplicate_names, quote_name
from dmxlite.io.duckdb_query import QueryResult, TableName, TableScan, translate_recursion_error
from dmxlite.io.inference.typed_source import TypedSource
from dmxlite.io.options import Options
from dmxlite.io.readers.duckdb_connection import quote_identifier
from dmxlite.io.source import ColumnRequest, Source, SourceColumn
from dmxlite.io.tsql.expressions import Query
from dmxlite.io.tsql.queries import Translator
from dmxlite.io.tsql.scope import Relation
from dmxlite.io.tsql.types import FILE_DECIMAL, NULL, Kind, Value, get_column_type
from dmxlite.io.tsql.variables import parse_query


class TsqlSource(Source):
    """Translates in two passes, so that only the referenced columns need type inference.

    The untyped pass resolves names and collects the columns to read. The typed pass generates the SQL.
    """

    def __init__(
        self,
        sql: str,
        open_table: Callable[[str | None, str], TypedSource],
        options: Options,
        diagnostics: Diagnostics,
    ) -> None:
        with translate_recursion_error():
            self._tree = parse_query(sql)
        self._open_table, self._options, self._diagnostics = open_table, options, diagnostics
        self._now = datetime.now().astimezone()
        query, scans = self._translate({}, None)
        self._names = [name or f"Column{number}" for number, name in enumerate(query.names, 1)]
        self.columns = tuple(map(SourceColumn, self._names))
        self.paths = frozenset(path for scan in scans for path in scan.source.paths)
        if any(column.nested for scan in scans for column in scan.source.columns):
            self.columns = self._build_result(dict.fromkeys(range(len(self._names)))).columns

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        typed_requests: dict[int, ColumnRequest | None] = {}
        for request in requests:
            typed = ColumnRequest(request.column_index, request.type, time_zone=request.time_zone)
            is_consistent = typed_requests.get(request.column_index, typed) == typed
            typed_requests[request.column_index] = typed if is_consistent else None
        result = self._build_result(typed_requests)
        return TypedSource(result, self._options, self._diagnostics).read(requests)

    def _build_result(self, requests: Mapping[int, ColumnRequest | None]) -> QueryResult:
        _, scans = self._translate(requests, None)
        query, scans = self._translate(requests, scans)
        scans_by_name: dict[TableName, TableScan] = {
            (None, f"t{index}"): scan for index, scan in enumerate(scans)
        }
        time_zones = [column_type.time_zone for column_type in query.types]
        return QueryResult(query.sql, scans_by_name, self._names, time_zones)

    def _translate(
        self, requests: Mapping[int, ColumnRequest | None], previous_scans: list[_TsqlScan] | None
    ) -> tuple[Query, list[_TsqlScan]]:
        """Return the query and a scan per table reference. Without `previous_scans`, the pass is untyped."""
        scans: list[_TsqlScan] = []

        def open_relation(schema_name: str | None, table_name: str) -> Relation:
            alias = f"t{len(scans)}"
            if previous_scans is None:
                source = self._open_table(schema_name, table_name)
                scan, schema = _TsqlScan(source, self._diagnostics, not self._options.missing), None
            else:
                scan = previous_scans[len(scans)]
                schema = scan.read_rows().schema
            scans.append(scan)
            names = [column.name for column in scan.source.columns]
            return Relation(alias, names, partial(scan.reference_column, alias, schema))

        translator = Translator(open_relation, self._now, requests, previous_scans is None)
        with translate_recursion_error():
            return translator.translate_query(self._tree, None), scans


class _TsqlScan(TableScan):
    """With `reads_null_word`, the word NULL in a text file is a null, as SQL Server's tools write it."""

    def __init__(self, source: TypedSource, diagnostics: Diagnostics, reads_null_word: bool) -> None:
        super().__init__(source, {})
        self._diagnostics, self._reads_null_word = diagnostics, reads_null_word

    def reference_column(
        self, alias: str, schema: pa.Schema | None, column_index: int, request: ColumnRequest | None
    ) -> Value:
        """Add a column to the scan, and return a reference to it. `schema` is None in the untyped pass."""
        request = request._replace(column_index=column_index) if request else ColumnRequest(column_index)
        if request not in self.column_names:
            source_name = self.source.columns[column_index].name or "_"
            self.column_names[request] = deduplicate_names([*self.column_names.values(), source_name])[-1]
        name = self.column_names[request]
        sql = f"{alias}.{quote_identifier(name)}"
        sql_type = NULL if schema is None else get_column_type(schema.field(name).type)
        if sql_type.kind is Kind.FLOAT and self._is_untyped(column_index):
            sql_type = FILE_DECIMAL
        if sql_type.time_zone:
            sql = f"timezone('UTC', {sql})"
        elif sql_type.kind in (Kind.INT, Kind.FLOAT):
            sql = f"CAST({sql} AS {sql_type.duckdb_type})"
        return Value(sql, sql_type)

    def _is_untyped(self, column_index: int) -> bool:
        """Return whether the file stores the column as text, whatever type its values have."""
        stored = self.source.raw_table
        column_type = stored.schema.field(column_index).type
        return is_text(column_type) and DataType.DOUBLE in stored.get_candidate_types(column_index)

    def read_rows(self) -> Rowset:
        rows = super().read_rows()
        text_names = [
            name
            for request, name in self.column_names.items()
            if is_text(rows.schema.field(name).type) and self._is_untyped(request.column_index)
        ]
        if not (text_names and self._reads_null_word):
            return rows
        return Rowset(rows.schema, self._replace_null_words(rows, text_names))

    def _replace_null_words(self, rows: Rowset, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        null_counts: Counter[str] = Counter()
        for batch in rows.batches:
            for name in names:
                if null_count := (is_null_word := pc.equal(batch[name], "NULL")).true_count:
                    column = pc.if_else(is_null_word, None, batch[name])
                    batch = batch.set_column(batch.schema.get_field_index(name), name, column)
                    null_counts[name] += null_count
            yield batch
        for name, null_count in null_counts.items():
            prefix = f"{self.source.raw_table.label}, column {quote_name(name)}: "
            self._diagnostics.add_counted_notice(prefix, null_count, "value", " spelled NULL read as missing")
