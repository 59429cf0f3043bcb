"""The Parquet sink, which writes one row group at a time."""

from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
from pyarrow import parquet

from dmxlite.common.arrays import (
    BATCH_ROWS,
    Rowset,
    create_empty_batch,
    deduplicate_nested_names,
    rechunk_batches,
)
from dmxlite.common.conversions import is_text
from dmxlite.common.identifiers import deduplicate_names
from dmxlite.io.writers.text import to_lossless_text

_ROW_GROUP_SIZE = 2 * BATCH_ROWS


@dataclass(frozen=True)
class ParquetSink:
    output: BinaryIO

    def write(self, rows: Rowset) -> None:
        names = deduplicate_names(rows.schema.names)

        def convert_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
            return pa.record_batch(list(map(_to_storable, batch.columns)), names)

        schema = convert_batch(create_empty_batch(rows.schema)).schema
        # Trying dictionary encoding on keys and probabilities takes longer than writing them.
        dictionary_names = [
            field.name for field in schema if is_text(field.type) or pa.types.is_dictionary(field.type)
        ]
        with parquet.ParquetWriter(self.output, schema, use_dictionary=dictionary_names) as writer:
            for batch in rechunk_batches(rows.batches, _ROW_GROUP_SIZE):
                writer.write_batch(convert_batch(batch))


def _to_storable(column: pa.Array) -> pa.Array:
    return to_lossless_text(column) if pa.types.is_interval(column.type) else deduplicate_nested_names(column)
