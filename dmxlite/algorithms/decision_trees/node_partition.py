"""Row indices grouped by node, and their regrouping by child after a split."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmxlite.common.arrays import Ints, iter_slices, lengths_to_offsets
from dmxlite.runtime.thread_pool import map_in_order

NO_CHILD = -1  # the child rank of a row that takes no part in further splits
PARTITION_CHUNK_ROWS = 131_072


class NodePartition(NamedTuple):
    """The row indices of several nodes, concatenated: node i has the next `sizes[i]` of `rows`."""

    rows: Ints
    sizes: Ints

    def slice_nodes(self, start: int, stop: int) -> NodePartition:
        """Return the partition of the nodes in range(start, stop)."""
        positions = slice(self.sizes[:start].sum(), self.sizes[:stop].sum())
        return NodePartition(self.rows[positions], self.sizes[start:stop])

    def iter_chunks(self, max_rows: int) -> Iterator[PartitionChunk]:
        """Yield equal chunks of at most `max_rows` rows. A chunk may begin and end within a node."""
        row_count = len(self.rows)
        if row_count <= max_rows:
            yield PartitionChunk(slice(0, row_count), slice(0, len(self.sizes)), self)
            return
        offsets = lengths_to_offsets(self.sizes)
        # An even number of chunks balances the threads.
        chunk_count = 2 * -(-row_count // (2 * max_rows))
        for positions in iter_slices(row_count, -(-row_count // chunk_count)):
            last_position = min(positions.stop, row_count) - 1
            first, last = offsets.searchsorted([positions.start, last_position], "right").tolist()
            start: int = positions.start
            stop: int = positions.stop
            edges: Ints = np.maximum(offsets[int(first) - 1 : int(last) + 1], start)
            edges = np.minimum(edges, stop)
            partition = NodePartition(self.rows[positions], edges[1:] - edges[:-1])
            yield PartitionChunk(positions, slice(first - 1, last), partition)

    def broadcast_to_rows(self, node_values: Ints) -> Ints:
        """Return (nodes,) `node_values` as an array that broadcasts against `rows`."""
        return node_values if len(node_values) == 1 else node_values.repeat(self.sizes)


class PartitionChunk(NamedTuple):
    """A contiguous part of a NodePartition. `positions` indexes its `rows`, and `nodes` its `sizes`."""

    positions: slice
    nodes: slice
    partition: NodePartition


def sort_by_child_rank(rows: Ints, child_ranks: Ints) -> Ints:
    """Return `rows` stably sorted by `child_ranks`, without those whose rank is NO_CHILD.

    Most ranks are 0 or 1, so those rows are selected directly and only the others are sorted.
    """

    def split_chunk(positions: slice) -> list[Ints]:
        ranks = child_ranks[positions]
        higher = (ranks > 1).nonzero()[0]
        selections = (ranks == 0).nonzero()[0], (ranks == 1).nonzero()[0], higher
        return [*(rows[positions].take(selection) for selection in selections), ranks.take(higher)]

    chunks = map_in_order(split_chunk, iter_slices(len(rows), PARTITION_CHUNK_ROWS))
    rank_0_rows, rank_1_rows, higher_rows, higher_ranks = zip(*chunks, strict=True)
    order = np.concatenate(higher_ranks).astype(np.uint8).argsort(kind="stable")
    return np.concatenate([*rank_0_rows, *rank_1_rows, np.concatenate(higher_rows).take(order)])
