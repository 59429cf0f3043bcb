"""COPY: streams the rows of a query into a file."""

import gzip
from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO, cast

import pyarrow as pa

from dmxlite.common.arrays import Rowset
from dmxlite.common.errors import Span, attach_span
from dmxlite.executor.commands.atomic_write import write_atomically
from dmxlite.executor.context import Context
from dmxlite.executor.query import execute_query
from dmxlite.io.writers.formats import write_rows
from dmxlite.planner.commands import plan as p


def copy_to_file(plan: p.Copy, context: Context) -> None:
    rows = execute_query(plan.query, context)
    context.diagnostics.begin_task(f"writing {plan.path.name}")
    with attach_span(plan.span), write_atomically(plan.path, context) as temporary_path, ExitStack() as files:
        stream: BinaryIO = files.enter_context(temporary_path.open("wb"))
        if plan.is_gzipped:
            stream = cast(BinaryIO, files.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0)))
        rows = Rowset(rows.schema, iter_with_progress(rows, plan.query_span, context))
        write_rows(rows, plan.format, stream, report=context.diagnostics, **plan.options)


def iter_with_progress(rows: Rowset, query_span: Span, context: Context) -> Iterator[pa.RecordBatch]:
    with attach_span(query_span):
        for batch in rows.batches:
            yield batch
            context.diagnostics.report_progress(None)
