"""Encodes cases as baskets (transactions) of item IDs, and enumerates the item pairs in each basket."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Ints, Mask, parent_indices_to_offsets

PAIR_BATCH_SIZE = 1 << 19


class Baskets(NamedTuple):
    """A ragged array of (n_baskets + 1,) `offsets` into `items`, which ascend within each basket."""

    offsets: Ints
    items: Ints

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def slice_range(self, start: int, stop: int) -> Baskets:
        offsets = self.offsets[start : stop + 1]
        return Baskets(offsets - offsets[0], self.items[offsets[0] : offsets[-1]])

    def iter_pairs(self, bases: Ints, is_prefix: Mask | None = None) -> Iterator[tuple[Ints, Ints]]:
        """Yield `bases[a] + b` for each pair of items a < b in a basket, where `is_prefix[a]` if given.

        Each batch has n items with k successors each: their (n,) basket indices and the (k, n) pair IDs.
        """
        lengths = self.offsets[1:] - self.offsets[:-1]
        max_length = int(lengths.max(initial=0))
        sort_keys = (max_length - lengths).astype(np.min_scalar_type(max_length))
        # With the longest baskets first, those of at least a given length are a prefix.
        order = sort_keys.argsort(kind="stable")
        limits = np.arange(max_length, dtype=sort_keys.dtype)
        # Element k is the number of baskets with more than k items.
        basket_counts = sort_keys.take(order).searchsorted(limits, "right")[::-1]
        start, stop = 0, int(basket_counts[1]) if max_length > 1 else 0
        while start < stop:
            height = int(lengths[order[start]])
            basket_indices = order[start : min(start + max(PAIR_BATCH_SIZE // height, 1), stop)]
            item_indices = self.offsets[1:].take(basket_indices)
            columns = np.empty((height, len(basket_indices)), np.int64)
            # Each basket is a column, aligned to the bottom row and filled from its last item upwards.
            for successor_count, count in enumerate((basket_counts[:height] - start).tolist()):
                item_indices = item_indices[:count] - 1
                rows = columns[height - successor_count - 1 :, :count]
                rows[0] = self.items.take(item_indices)
                if not successor_count:
                    continue
                if is_prefix is None:
                    yield basket_indices[:count], rows[1:] + bases.take(rows[0])
                elif len(selected := np.flatnonzero(is_prefix.take(rows[0]))):
                    yield (
                        basket_indices.take(selected),
                        rows[1:].take(selected, axis=1) + bases.take(rows[0].take(selected)),
                    )
            start += len(basket_indices)


@dataclass(frozen=True, eq=False)
class BasketEncoder:
    """Maps states to item IDs. `state_indices` holds each item's index in the marginal state counts."""

    state_offsets: Ints
    state_indices: Ints

    @cached_property
    def _items_by_state(self) -> Ints:
        items = np.full(self.state_offsets[-1], -1, np.int32)
        items[self.state_indices] = np.arange(len(self.state_indices))
        return items

    def encode(self, block: Block) -> Baskets:
        cases, attributes, values = block.sparse
        state_indices = [self.state_offsets.take(attributes) + values.astype(np.intp)]
        state_indices += [
            self.state_offsets[index] + codes.astype(np.intp) for index, codes in block.dense.items()
        ]
        items = self._items_by_state.take(np.concatenate(state_indices) if block.dense else state_indices[0])
        if block.dense:
            cases = np.concatenate([cases, *[np.arange(block.size, dtype=np.int32)] * len(block.dense)])
        shift = len(self.state_indices).bit_length()
        # A state that is not an item maps to -1, which makes its key -1 and sorts first.
        keys: Ints = cases.astype(np.int32 if block.size << shift < 2**31 else np.int64)
        keys = keys << shift | items
        keys.sort()
        keys = keys[keys.searchsorted(0) :]
        items_in_order = (keys & (1 << shift) - 1).astype(np.int32, copy=False)
        return Baskets(parent_indices_to_offsets(keys >> shift, block.size), items_in_order)


def decode_state_indices(space: AttributeSpace, state_indices: Ints) -> tuple[Ints, Ints]:
    """Return the attribute index and the state code of indices into the marginal state counts."""
    attributes = np.searchsorted(space.marginals.offsets, state_indices, side="right") - 1
    return attributes, state_indices - space.marginals.offsets[attributes]


def partition_by_cost(costs: Ints, max_cost: int) -> Iterator[tuple[int, int]]:
    """Return at least one (start, stop) range, each with `costs` that sum to about `max_cost`."""
    cumulative_costs = costs.cumsum()
    if not len(cumulative_costs) or cumulative_costs[-1] <= max_cost:
        return iter([(0, len(costs))])
    cuts = np.searchsorted(
        cumulative_costs, np.arange(max_cost, cumulative_costs[-1], max_cost), side="right"
    )
    return pairwise(np.unique([0, *cuts.tolist(), len(costs)]).tolist())


def iter_concatenated(parts: Iterable[tuple[Ints, ...]], min_size: int) -> Iterator[list[Ints]]:
    """Concatenate consecutive `parts` array by array, into batches of at least `min_size` elements."""
    pending, size = [], 0
    for part in parts:
        pending.append(part)
        size += sum(map(len, part))
        if size >= min_size:
            yield list(map(np.concatenate, zip(*pending, strict=True)))
            pending, size = [], 0
    if pending:
        yield list(map(np.concatenate, zip(*pending, strict=True)))
