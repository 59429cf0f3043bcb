"""Parquet files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dmxlite.common.arrays import BATCH_ROWS, create_columnless_batch
from dmxlite.common.conversions import is_text
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.io.raw_table import RawTable
from dmxlite.io.readers.file_access import quote_file_name, translate_read_errors
from dmxlite.io.source import PartitionReader

_MAX_PARTITION_ROWS = 1_000_000
_MAX_DICTIONARY_BYTES_PER_ROW = 2
# In nanoseconds, Arrow's default, an INT96 timestamp outside the years 1677 to 2262 overflows.
_open_parquet = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us")


class ParquetTable(RawTable):
    def __init__(self, path: Path) -> None:
        with translate_read_errors(path, pa.ArrowException, format_name="Parquet"), path.open("rb") as file:
            parquet_file = _open_parquet(file)
            self._dictionary_columns = _find_dictionary_columns(parquet_file)
            if self._dictionary_columns:
                parquet_file = _open_parquet(
                    file, metadata=parquet_file.metadata, read_dictionary=self._dictionary_columns
                )
            schema = parquet_file.schema_arrow
            self._row_count, self._row_group_count = (
                parquet_file.metadata.num_rows,
                parquet_file.num_row_groups,
            )
        super().__init__(quote_file_name(path), schema.remove_metadata())
        self.path = path
        self.paths = frozenset([path])

    def create_partition_readers(
        self, column_indices: Sequence[int], partition_count: int
    ) -> list[PartitionReader]:
        step = max(1, self._row_group_count // max(partition_count, self._row_count // _MAX_PARTITION_ROWS))
        ranges = (
            range(start, min(start + step, self._row_group_count))
            for start in range(0, self._row_group_count, step)
        )
        return [partial(self._read_partition, column_indices, row_groups) for row_groups in ranges]

    def _read_partition(
        self, column_indices: Sequence[int], row_groups: range, diagnostics: Diagnostics
    ) -> Iterator[pa.RecordBatch]:
        return self.iter_batches(column_indices, row_groups)

    def iter_batches(
        self, column_indices: Sequence[int], row_groups: range | None = None
    ) -> Iterator[pa.RecordBatch]:
        names = [self.schema.names[column_index] for column_index in column_indices]
        # Arrow selects columns by name, and takes a dot for a path into a struct.
        can_select_by_name = len(set(self.schema.names)) == len(self.schema) and not any(
            "." in name for name in names
        )
        with (
            translate_read_errors(self.path, pa.ArrowException, format_name="Parquet"),
            _open_parquet(
                self.path, read_dictionary=self._dictionary_columns, pre_buffer=False, buffer_size=1 << 20
            ) as file,
        ):
            for group in row_groups or range(file.num_row_groups):
                if not names:
                    yield create_columnless_batch(file.metadata.row_group(group).num_rows)
                    continue
                for batch in file.iter_batches(BATCH_ROWS, [group], names if can_select_by_name else None):
                    yield batch.select(names if can_select_by_name else column_indices)


def _find_dictionary_columns(file: pq.ParquetFile) -> list[int]:
    """Return the indices of the dictionary-encoded text columns. Read as such, they need no rehashing."""
    schema = file.schema_arrow
    if not file.num_row_groups or any(pa.types.is_nested(type) for type in schema.types):
        return []
    group = file.metadata.row_group(0)
    return [
        index
        for index, type in enumerate(schema.types)
        if is_text(type)
        and group.column(index).total_uncompressed_size < _MAX_DICTIONARY_BYTES_PER_ROW * group.num_rows
    ]
