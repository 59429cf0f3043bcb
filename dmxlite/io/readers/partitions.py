"""Directory layouts of data lakes: Hive partitions are read, and transactional tables are rejected."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
lazy from urllib.parse import unquote

import pyarrow as pa

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import NotSupportedError
from dmxlite.common.identifiers import format_names, match_name
from dmxlite.io.raw_table import ALL_CANDIDATE_TYPES, AmbiguousNumber, RawTable, transform_reader
from dmxlite.io.readers.file_access import quote_file_name
from dmxlite.io.source import PartitionReader

_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "")
_TABLE_FORMATS = frozendict(
    {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
)


def is_partition(directory: Path) -> bool:
    return re.fullmatch(r"[^=]+=[^=]*", directory.name) is not None


def reject_transactional_tables(directories: Iterable[Path]) -> None:
    """Raise if one of `directories` is in a table whose log, not its listing, selects the current files."""
    roots: set[Path] = set()
    for directory in set(directories):
        root = next(ancestor for ancestor in (directory, *directory.parents) if not is_partition(ancestor))
        roots |= {root, root.parent} if root.name == "data" else {root}
    for root in sorted(roots):
        for table_format, pattern in _TABLE_FORMATS.items():
            if any(root.glob(pattern)):
                raise NotSupportedError(
                    f"{quote_file_name(root)} is a table in {table_format} format, "
                    "whose files include deleted rows",
                    hint=f"export the current version to Parquet with a {table_format} client, and read that",
                )


def add_partition_columns(
    tables: Sequence[RawTable], paths: Sequence[Path], diagnostics: Diagnostics
) -> list[RawTable]:
    """Append to each table a column per `name=value` directory directly above its path, unless it has one."""
    partitions = [_parse_partitions(path, table) for table, path in zip(tables, paths, strict=True)]
    all_names = {name for values in partitions for name in values}
    shared_names = all_names.intersection(*partitions)
    if partial_names := all_names - shared_names:
        diagnostics.add_notice(
            f"only some files are partitioned by {format_names(sorted(partial_names))}, so it is no column"
        )
    return [
        _PartitionTable(table, {name: values[name] for name in values if name in shared_names})
        if shared_names
        else table
        for table, values in zip(tables, partitions, strict=True)
    ]


def _parse_partitions(path: Path, table: RawTable) -> dict[str, str | None]:
    directories = reversed(list(takewhile(is_partition, path.parents)))
    return {
        name: None if value in _NULL_PARTITIONS else value
        for name, value in (map(unquote, directory.name.split("=")) for directory in directories)
        if match_name(name, table.schema.names) is None
    }


class _PartitionTable(RawTable):
    def __init__(self, table: RawTable, values: Mapping[str, str | None]) -> None:
        super().__init__(table.label, pa.schema([*table.schema, *(pa.field(name, TEXT) for name in values)]))
        self.paths, self.delimiter = table.paths, table.delimiter
        self._table, self._values = table, values

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        is_file_column = column_index < len(self._table.schema)
        return self._table.get_candidate_types(column_index) if is_file_column else ALL_CANDIDATE_TYPES

    def find_ambiguous_number(self, column_index: int, type: DataType) -> AmbiguousNumber | None:
        is_file_column = column_index < len(self._table.schema)
        return self._table.find_ambiguous_number(column_index, type) if is_file_column else None

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        file_indices, constants = self._split_indices(column_indices)
        return _append_constants(constants, self._table.iter_batches(file_indices))

    def create_partition_readers(
        self, column_indices: Sequence[int], partition_count: int
    ) -> list[PartitionReader] | None:
        file_indices, constants = self._split_indices(column_indices)
        readers = self._table.create_partition_readers(file_indices, partition_count)
        return readers and [
            transform_reader(reader, partial(_append_constants, constants)) for reader in readers
        ]

    def _split_indices(self, column_indices: Sequence[int]) -> tuple[list[int], dict[str, str | None]]:
        """Return the `column_indices` that the file holds, and the partition values of the others."""
        column_count = len(self._table.schema)
        file_indices = [index for index in column_indices if index < column_count]
        names = [self.schema.names[index] for index in column_indices if index >= column_count]
        return file_indices, {name: self._values[name] for name in names}


def _append_constants(
    constants: Mapping[str, str | None], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for name, value in constants.items():
            batch = batch.append_column(name, pa.repeat(pa.scalar(value, TEXT), len(batch)))
        yield batch
