"""Distributes a source's rows over a cluster: workers read partitions, and SHAPE is a shuffle join."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.cases.input_encoder import InputEncoder
from dmxlite.common.arrays import (
    BATCH_ROWS,
    Ints,
    NumberedBatch,
    Rowset,
    concat_rowset,
    create_empty_batch,
    get_string_buffers,
    lengths_to_offsets,
    parent_indices_to_offsets,
    rechunk_batches,
)
from dmxlite.common.conversions import TEXT
from dmxlite.common.diagnostics import Diagnostics, PartitionDiagnostics
from dmxlite.common.errors import DataError, Error
from dmxlite.io.readers.file_access import translate_read_errors
from dmxlite.io.shape import RelatedRows, ShapeSource, get_join_key_type, normalize_join_keys
from dmxlite.io.source import ColumnRequest, PartitionReader, Source
from dmxlite.runtime.blocks import Blocks
from dmxlite.runtime.dask_backend import DaskBlocks, DaskCluster

_SENT_AT_ONCE = 4 * BATCH_ROWS
_PARTITIONS_PER_THREAD = 2

type FileVersions = dict[Path, tuple[int, int]]  # size in bytes and modification time


class Partitioned(NamedTuple):
    """Futures of lists of batches, in the source's order."""

    schema: pa.Schema
    partitions: list[Any]


def distribute(
    source: Source, requests: Sequence[ColumnRequest], cluster: DaskCluster, diagnostics: Diagnostics
) -> tuple[pa.Schema, Blocks[NumberedBatch]]:
    schema, partitions = _partition_source(source, requests, cluster, diagnostics)
    blocks: Blocks[pa.RecordBatch] = DaskBlocks(cluster, partitions)
    first_rows = lengths_to_offsets(np.array(list(blocks.iter_results(len)), np.int64))[:-1].tolist()
    return schema, blocks.map(lambda batch, first_row: NumberedBatch(first_row, batch), first_rows)


def distribute_for_scoring[R](
    source: Source,
    requests: Sequence[ColumnRequest],
    cluster: DaskCluster,
    diagnostics: Diagnostics,
    inputs: InputEncoder,
) -> tuple[NumberedBatch, Callable[[Callable[[NumberedBatch], R]], Iterator[R]]]:
    """Return an empty batch, and a function that maps over the partitions and merges their diagnostics."""
    schema, parts = distribute(source, requests, cluster, diagnostics)

    def map_partitions(function: Callable[[NumberedBatch], R]) -> Iterator[R]:
        for result, encoding_diagnostics in parts.iter_results(
            lambda part: (function(part), inputs.pop_diagnostics())
        ):
            inputs.merge_diagnostics(encoding_diagnostics)
            yield result

    return NumberedBatch(0, create_empty_batch(schema)), map_partitions


def _partition_source(
    source: Source, requests: Sequence[ColumnRequest], cluster: DaskCluster, diagnostics: Diagnostics
) -> Partitioned:
    if isinstance(source, ShapeSource):
        return _shuffle_shape(source, requests, cluster, diagnostics)
    if (partitioned := source.partition(requests, _PARTITIONS_PER_THREAD * cluster.thread_count)) is not None:
        file_versions = _get_file_versions(source.paths)
        parts = [
            cluster.submit(partial(_read_partition, reader, file_versions)) for reader in partitioned.readers
        ]
        try:
            diagnostics.merge(list(cluster.iter_results(itemgetter(1), zip(parts))))
            return Partitioned(partitioned.schema, cluster.submit_each(itemgetter(0), zip(parts)))
        except Error as error:
            # A sequential read reports the true line number of an error, and avoids bad split points.
            del parts
            diagnostics.add_notice(
                f"the workers could not read the source by themselves, so the client did: {error.message}"
            )
    rows, partitions = source.read(requests), []
    for batch in rechunk_batches(rows.batches, _SENT_AT_ONCE):
        # A slice would be pickled with all the rows of the batch that it views.
        partitions.append(
            cluster.submit(partial(_split_batch, pa.concat_batches([batch]) if requests else batch))
        )
        diagnostics.report_progress(None)
    return Partitioned(rows.schema, partitions)


def _get_file_versions(paths: Iterable[Path]) -> FileVersions:
    file_versions = {}
    for path in paths:
        with translate_read_errors(path):
            status = path.stat()
        file_versions[path] = (status.st_size, status.st_mtime_ns)
    return file_versions


def _read_partition(
    reader: PartitionReader, expected_versions: FileVersions
) -> tuple[list[pa.RecordBatch], PartitionDiagnostics]:
    """The scheduler runs this again after it loses a worker, possibly long after the statement."""
    if _get_file_versions(expected_versions) != expected_versions:
        raise DataError(
            "a source file has changed since the cluster first read it",
            hint="run the statement again; INSERT INTO MINING STRUCTURE reloads the cases of a structure",
        )
    diagnostics = PartitionDiagnostics()
    return list(rechunk_batches(reader(diagnostics))), diagnostics


def _split_batch(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    return list(rechunk_batches([batch]))


def _shuffle_shape(
    source: ShapeSource, requests: Sequence[ColumnRequest], cluster: DaskCluster, diagnostics: Diagnostics
) -> Partitioned:
    """Hash-join parent keys to child rows by bucket. Parent rows keep their partitions and order."""
    plan = source.plan_requests(requests)
    parents = _partition_source(source.parent, plan.parent_requests, cluster, diagnostics)
    bucket_count, tables, empty_tables = cluster.thread_count, [], []
    for position, (child, child_requests) in zip(count(plan.parent_column_count), plan.children):
        children = _partition_source(child.source, child_requests, cluster, diagnostics)
        type = get_join_key_type(
            child.name, parents.schema.field(position).type, children.schema.field(-1).type
        )
        partitioner = partial(_hash_partition, child.name, type, bucket_count)
        keys = cluster.submit_each(partial(partitioner, parents.schema, [position]), zip(parents.partitions))
        rows = cluster.submit_each(
            partial(partitioner, children.schema, range(len(child_requests))), zip(children.partitions)
        )
        joined = [
            cluster.submit(
                partial(_join_bucket, child.name, type, children.schema, len(keys)),
                *cluster.submit_each(partial(_get_bucket, bucket), zip([*keys, *rows])),
            )
            for bucket in range(bucket_count)
        ]
        source.report_orphans(child.name, sum(cluster.iter_results(itemgetter(-1), zip(joined))))
        tables.append(
            [
                cluster.submit(
                    _restore_parent_order, key_partition, *cluster.submit_each(itemgetter(index), zip(joined))
                )
                for index, key_partition in enumerate(keys)
            ]
        )
        empty_tables.append(
            _join_bucket(
                child.name,
                type,
                children.schema,
                1,
                concat_rowset(Rowset(pa.schema([parents.schema.field(position)]), [])),
            )[0]
        )
    assemble = partial(_assemble_partition, plan.assemble, parents.schema)
    partitions = cluster.submit_each(assemble, zip(parents.partitions, *tables, strict=True))
    return Partitioned(
        plan.assemble(concat_rowset(Rowset(parents.schema, [])), empty_tables).schema, partitions
    )


class _HashPartition(NamedTuple):
    """A partition's rows by bucket, and the permutation that sorted them by bucket."""

    bucket_batches: list[pa.RecordBatch]
    order: Ints


def _hash_partition(
    name: str,
    type: pa.DataType,
    bucket_count: int,
    schema: pa.Schema,
    columns: Sequence[int],
    batches: list[pa.RecordBatch],
) -> _HashPartition:
    """Partition rows by the hash of the join key, which is the last of `columns`."""
    rows = concat_rowset(
        Rowset(
            pa.schema([schema.field(index) for index in columns]),
            (chunk.select(columns) for chunk in batches),
        )
    )
    bucket = _compute_hashes(normalize_join_keys(name, rows.columns[-1], type)) % bucket_count
    order = np.argsort(bucket, kind="stable")
    return _HashPartition(
        [
            rows.take(chunk)
            for chunk in np.split(order, parent_indices_to_offsets(bucket, bucket_count)[1:-1])
        ],
        order,
    )


def _compute_hashes(values: pa.Array) -> Ints:
    """Return the byte sum of each value's text, a hash that is equal in every process."""
    utf8_bytes, offsets = get_string_buffers(values.cast(TEXT).fill_null(""))
    return np.diff(lengths_to_offsets(utf8_bytes)[offsets])


def _get_bucket(bucket: int, partition: _HashPartition) -> pa.RecordBatch:
    return partition.bucket_batches[bucket]


def _join_bucket(
    name: str, type: pa.DataType, child_schema: pa.Schema, parents: int, *bucket_batches: pa.RecordBatch
) -> list[Any]:
    """Return a nested table for each of the first `parents` batches, followed by the orphan count."""
    related = RelatedRows(name, concat_rowset(Rowset(child_schema, bucket_batches[parents:])), type)
    return [
        *(related.build_nested_table(keys.column(0)) for keys in bucket_batches[:parents]),
        related.count_orphans(),
    ]


def _restore_parent_order(keys: _HashPartition, *tables: pa.Array) -> pa.Array:
    return pa.concat_arrays(tables).take(np.argsort(keys.order))


def _assemble_partition(
    assemble: Callable[..., pa.RecordBatch],
    schema: pa.Schema,
    parents: list[pa.RecordBatch],
    *tables: pa.Array,
) -> list[pa.RecordBatch]:
    return _split_batch(assemble(concat_rowset(Rowset(schema, parents)), tables))
