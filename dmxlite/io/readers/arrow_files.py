"""Arrow IPC files (Feather version 2) and streams."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from dmxlite.common.arrays import BATCH_ROWS
from dmxlite.io.raw_table import RawTable
from dmxlite.io.readers.file_access import open_decompressed, quote_file_name, translate_read_errors

_FILE_SIGNATURE = b"ARROW1"


class ArrowTable(RawTable):
    def __init__(self, path: Path) -> None:
        with _open_batches(path) as (schema, _):
            super().__init__(quote_file_name(path), schema.remove_metadata())
        self._path = path
        self.paths = frozenset([path])

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        with _open_batches(self._path) as (_, batches):
            for batch in batches:
                selected = batch.select(column_indices).replace_schema_metadata()
                selected.validate(full=True)  # the IPC reader trusts the offsets in the file
                yield from (selected.slice(start, BATCH_ROWS) for start in range(0, len(batch), BATCH_ROWS))


@contextmanager
def _open_batches(path: Path) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with translate_read_errors(path, pa.ArrowException, format_name="Arrow"), open_decompressed(path) as file:
        is_stream = file.read(len(_FILE_SIGNATURE)) != _FILE_SIGNATURE
        file.seek(0)
        if is_stream:
            stream = pa.ipc.open_stream(file)
            yield stream.schema, iter(stream)
        else:
            reader = pa.ipc.open_file(file)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
