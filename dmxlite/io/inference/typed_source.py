"""A source that parses the text columns of a raw table, as their declared or inferred types."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

import pyarrow as pa

from dmxlite.common.arrays import Rowset, create_empty_batch, unnest
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import get_data_type, normalize_array
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.io.inference.batch_parser import BatchParser, nullify_missing_values
from dmxlite.io.inference.type_inference import Ambiguity, ColumnParser, TypeInferrer
from dmxlite.io.options import Options
from dmxlite.io.raw_table import ALL_CANDIDATE_TYPES, RawTable
from dmxlite.io.source import (
    INFER_TIME_ZONE,
    ColumnRequest,
    PartitionedRowset,
    PartitionReader,
    Source,
    project_batch,
)
from dmxlite.runtime.thread_pool import map_in_order

_OPTION_SYNTAX_HINT = "in parentheses after the file's name, or after WITH in CREATE DATA SOURCE"


class TypedSource(Source):
    """`hint_override` replaces the hints that name options, for a source that takes none."""

    def __init__(
        self, stored: RawTable, options: Options, diagnostics: Diagnostics, hint_override: str | None = None
    ) -> None:
        self.raw_table = stored
        self.columns = stored.columns
        self.paths = stored.paths
        self._options = options
        self._diagnostics = diagnostics
        self._hint_override = hint_override
        self._parsers: dict[tuple[int, DataType | None], ColumnParser] = {}  # by column and declared type

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        self.raw_table.prepare([request.column_index for request in requests])
        parser = self.build_parser(requests)
        rows = self.raw_table.read(requests)
        if not any(parser.parsers) and not parser.missing_values:
            return rows
        batches = parser.parse_batches(self.raw_table.label, rows.batches, self._diagnostics)
        return Rowset(parser.get_output_schema(rows.schema), batches)

    def partition(self, requests: Sequence[ColumnRequest], partition_count: int) -> PartitionedRowset | None:
        if (partitioned := self.raw_table.partition(requests, partition_count)) is None:
            return None
        parser, label = self.build_parser(requests), self.raw_table.label

        def read_partition(reader: PartitionReader, diagnostics: Diagnostics) -> Iterator[pa.RecordBatch]:
            return parser.parse_batches(label, reader(diagnostics), diagnostics)

        readers: list[PartitionReader] = [partial(read_partition, reader) for reader in partitioned.readers]
        return PartitionedRowset(parser.get_output_schema(partitioned.schema), readers)

    def build_parser(self, requests: Sequence[ColumnRequest]) -> BatchParser:
        """Infer the format of each requested column. One with no declared type is scanned to the last row."""
        keys = [(request.column_index, request.type) for request in requests]
        inferrers = {
            key: inferrer
            for key in keys
            if key not in self._parsers and (inferrer := self._create_inferrer(*key))
        }
        self._run_inference((column_index, inferrer) for (column_index, _), inferrer in inferrers.items())
        infer_table = cache(self._infer_all_columns)
        for key, inferrer in inferrers.items():
            result = inferrer.build_parser(infer_table, partial(self.raw_table.find_ambiguous_number, key[0]))
            if isinstance(result, Ambiguity):
                self._report_ambiguity(*key, result)
                result = ColumnParser(DataType.TEXT)
            self._parsers[key] = result
        parsers = tuple(
            self._build_nested_parser(request)
            if request.nested and request.parses_text
            else self._get_column_parser(request)
            for request in requests
        )
        return BatchParser(parsers, self._options.missing, self._hint_override, self.raw_table.can_skip_rows)

    def _report_ambiguity(
        self, column_index: int, declared_type: DataType | None, ambiguity: Ambiguity
    ) -> None:
        """Raise DataError if the column's type is declared, and add a notice otherwise."""
        column_name = quote_name(self.columns[column_index].name)
        message = f"{self.raw_table.label}, column {column_name}: {ambiguity.message}"
        if declared_type is not None:
            raise DataError(message, hint=self._hint_override or f"{ambiguity.hint}, {_OPTION_SYNTAX_HINT}")
        self._diagnostics.add_notice(f"{message}, so the column stays text; {ambiguity.hint}")

    def _get_column_parser(self, request: ColumnRequest) -> ColumnParser | None:
        parser = self._parsers.get((request.column_index, request.type))
        if parser is None or request.time_zone == INFER_TIME_ZONE:
            return parser
        return parser._replace(time_zone=request.time_zone)

    def _build_nested_parser(self, request: ColumnRequest) -> BatchParser | None:
        table = _UnnestedTable(self.raw_table, request)
        source = TypedSource(table, self._options, self._diagnostics, self._hint_override)
        parser = source.build_parser(
            [nested._replace(column_index=index) for index, nested in enumerate(request.nested or ())]
        )
        # The outer parser applies the MISSING option to nested tables too.
        return parser._replace(missing_values=()) if any(parser.parsers) else None

    def _is_text_column(self, column_index: int) -> bool:
        return get_data_type(self.raw_table.schema.field(column_index).type) is DataType.TEXT

    def _create_inferrer(self, column_index: int, declared_type: DataType | None) -> TypeInferrer | None:
        """Return None if the column needs no parsing."""
        if declared_type is DataType.TEXT or not self._is_text_column(column_index):
            return None
        if not (
            types := [declared_type] if declared_type else self.raw_table.get_candidate_types(column_index)
        ):
            return None
        return TypeInferrer(types, declared_type is not None, self._options, self.raw_table.delimiter)

    def _infer_all_columns(self) -> list[TypeInferrer]:
        inferrers = {
            column_index: TypeInferrer(ALL_CANDIDATE_TYPES, False, self._options, self.raw_table.delimiter)
            for column_index in range(len(self.raw_table.schema))
            if self._is_text_column(column_index)
        }
        self._run_inference(inferrers.items())
        return list(inferrers.values())

    def _run_inference(self, inferrers: Iterable[tuple[int, TypeInferrer]]) -> None:
        """Scan the table until each of `inferrers`, paired with its column index, is done."""
        if not (pending := [(index, inferrer) for index, inferrer in inferrers if not inferrer.is_done]):
            return
        for batch in self.raw_table.read([ColumnRequest(index) for index, _ in pending]).batches:
            tasks = [
                (inferrer, column)
                for (_, inferrer), column in zip(pending, batch.columns, strict=True)
                if not inferrer.is_done
            ]
            list(map_in_order(self._observe_column, tasks))
            if all(inferrer.is_done for inferrer, _ in tasks):
                return
            self._diagnostics.report_progress(None)

    def _observe_column(self, task: tuple[TypeInferrer, pa.Array]) -> None:
        inferrer, column = task
        inferrer.observe(normalize_array(nullify_missing_values(column, self._options.missing)))


class _UnnestedTable(RawTable):
    """The rows of the nested table that `request` selects, concatenated over all rows of `parent`."""

    def __init__(self, parent: RawTable, request: ColumnRequest) -> None:
        _, rows = unnest(project_batch(create_empty_batch(parent.schema), [request]).column(0))
        name = quote_name(parent.columns[request.column_index].name)
        super().__init__(f"{parent.label}, table {name}", rows.schema)
        self.delimiter = parent.delimiter
        self._parent, self._request = parent, request

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        for batch in self._parent.read([self._request]).batches:
            yield unnest(batch.column(0))[1].select(column_indices)
