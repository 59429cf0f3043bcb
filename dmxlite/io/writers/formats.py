"""Selects the sink for a file format. Every file sink numbers repeated column names."""

from typing import BinaryIO

from dmxlite.common.arrays import Rowset
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_string
from dmxlite.io.writers.sink import Sink
from dmxlite.io.writers.text import DelimitedSink, JsonLinesSink, JsonSink
lazy from dmxlite.io.writers.parquet import ParquetSink
lazy from dmxlite.io.writers.xlsx import XlsxSink

OUTPUT_FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")
DELIMITERS = {"csv": ",", "tsv": "\t"}


def write_rows(
    rows: Rowset,
    format: str,
    output: BinaryIO,
    *,
    raw: bool = False,
    header: bool = True,
    delimiter: str | None = None,
    sheet: str | None = None,
    report: Diagnostics | None = None,
) -> None:
    """Write `rows` to `output`. Text is UTF-8, and `raw` disables the formula guard of csv and tsv."""
    sink: Sink
    match format:
        case "csv" | "tsv":
            sink = DelimitedSink(output, delimiter or DELIMITERS[format], raw, header, report)
        case "json":
            sink = JsonSink(output)
        case "jsonl":
            sink = JsonLinesSink(output)
        case "parquet":
            sink = ParquetSink(output)
        case "xlsx":
            sink = XlsxSink(output, header, sheet)
        case _:
            raise ProgrammingError(
                f"there is no format {quote_string(format)}", hint=f"use {', '.join(OUTPUT_FORMATS)}"
            )
    sink.write(rows)
