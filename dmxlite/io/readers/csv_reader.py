"""A delimited file as a table of text columns."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise

import pyarrow as pa

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.io.raw_table import ALL_CANDIDATE_TYPES, RawTable
from dmxlite.io.readers.chunked_reader import (
    detect_file_encoding,
    drop_last_lines,
    iter_utf8_chunks,
    split_byte_ranges,
)
from dmxlite.io.readers.csv_dialect import CsvLayout
from dmxlite.io.readers.csv_parser import ChunkError, ParsedChunk, parse_chunk
from dmxlite.io.readers.file_access import quote_file_name
from dmxlite.io.readers.footers import drop_footer, drop_totals_line
from dmxlite.io.source import PartitionReader
from dmxlite.runtime.thread_pool import map_in_order

_MAX_ROW_BYTES = 1 << 25
_MAX_SPLITTABLE_SKIP = 100  # more skipped lines might extend past the first partition


class CsvTable(RawTable):
    can_skip_rows = True

    def __init__(self, layout: CsvLayout, diagnostics: Diagnostics) -> None:
        schema = pa.schema([(name, TEXT) for name in layout.names if name])
        super().__init__(quote_file_name(layout.path), schema)
        self.layout = layout
        self.paths = frozenset([layout.path])
        self.delimiter = layout.delimiter
        self._diagnostics = diagnostics

    def get_candidate_types(self, column_index: int) -> Sequence[DataType]:
        return ALL_CANDIDATE_TYPES

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        blank_row_count = header_row_count = guarded_cell_count = 0
        for parsed in self._parse_chunks([self.schema.names[index] for index in column_indices]):
            blank_row_count += parsed.blank_row_count
            header_row_count += parsed.header_row_count
            guarded_cell_count += parsed.guarded_cell_count
            yield parsed.batch
        report_blank_rows(blank_row_count, self.label, self._diagnostics)
        add_notice = self._diagnostics.add_counted_notice
        add_notice(f"{self.label}: left out ", header_row_count, "repeat", " of the header")
        prefix = f"{self.label}: removed the formula guard's apostrophe from "
        add_notice(prefix, guarded_cell_count, "cell", "; RAW = TRUE keeps it")

    def create_partition_readers(
        self, column_indices: Sequence[int], partition_count: int
    ) -> list[PartitionReader]:
        layout = self.layout
        if layout.encoding is not None or layout.skip_lines > _MAX_SPLITTABLE_SKIP or layout.skip_footer:
            partition_count = 0
        first_range, *other_ranges = split_byte_ranges(
            layout.path, partition_count, layout.quote_char.encode()
        )
        if other_ranges:
            layout = layout._replace(encoding=detect_file_encoding(layout.path, self._diagnostics))
        layouts = [layout._replace(byte_range=first_range)]
        layouts += [layout._replace(byte_range=byte_range, skip_lines=0) for byte_range in other_ranges]
        layouts[:-1] = [partition._replace(totals=False) for partition in layouts[:-1]]
        return [partial(_read_partition, partition, column_indices) for partition in layouts]

    def _parse_chunks(self, names: Sequence[str]) -> Iterator[ParsedChunk]:
        """Parse the chunks in parallel. One that ends inside quotes is parsed again with the next."""

        def parse(chunk: bytes) -> tuple[bytes, ParsedChunk | ChunkError]:
            return chunk, parse_chunk(self.layout, names, chunk)

        chunks = self._iter_chunks()
        # Type inference often needs only the first chunk, so read-ahead starts after it.
        results = chain(map(parse, islice(chunks, 1)), map_in_order(parse, chunks))
        chunk_offset = 0
        for chunk, result in results:
            while isinstance(result, ChunkError):
                can_extend = result.has_open_quote and len(chunk) < _MAX_ROW_BYTES
                if not can_extend or (next_result := next(results, None)) is None:
                    line_number = self._find_line_number(chunk_offset + result.offset)
                    raise DataError(f"{self.label}, line {line_number:,}: {result.message}", hint=result.hint)
                chunk, result = parse(chunk + next_result[0])
            chunk_offset += len(chunk)
            yield result

    def _iter_chunks(self) -> Iterator[bytes]:
        """Yield the data lines, without the header, the footer and a totals row."""
        layout, diagnostics = self.layout, self._diagnostics
        chunks = iter_utf8_chunks(
            layout.path, layout.encoding, diagnostics, layout.quote_char.encode(), layout.byte_range
        )
        skip_count = layout.skip_lines
        for chunk, next_chunk in pairwise(chain(drop_last_lines(chunks, layout.skip_footer), [b""])):
            if skip_count:
                skipped = chunk.splitlines(keepends=True)[:skip_count]
                chunk, skip_count = chunk[sum(map(len, skipped)) :], skip_count - len(skipped)
            if not next_chunk:
                chunk = drop_footer(chunk, self.label, diagnostics)
                chunk = drop_totals_line(chunk, layout.delimiter, layout.totals, self.label, diagnostics)
            if chunk:
                yield chunk

    def _find_line_number(self, offset: int) -> int:
        """Return the file's line number for the byte `offset` into the data lines."""
        line_number = self.layout.skip_lines + 1
        for chunk in self._iter_chunks():
            prefix = chunk[:offset]
            line_number += prefix.count(b"\n") + prefix.count(b"\r") - prefix.count(b"\r\n")
            if (offset := offset - len(chunk)) <= 0:
                break
        return line_number


def _read_partition(
    layout: CsvLayout, column_indices: Sequence[int], diagnostics: Diagnostics
) -> Iterator[pa.RecordBatch]:
    return CsvTable(layout, diagnostics).iter_batches(column_indices)


def report_blank_rows(count: int, label: str, diagnostics: Diagnostics) -> None:
    diagnostics.add_counted_notice(f"{label}: left out ", count, "blank row")
