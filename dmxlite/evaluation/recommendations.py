"""Leave-one-out hit rates: hides one item of each basket, and looks for it among the top k."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.item_ranking import Inclusion, ItemRequest, rank_items
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block, SparseEntries
from dmxlite.cases.sampling import hash_row_indices
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import (
    Ints,
    lengths_to_offsets,
    offsets_to_local_indices,
    offsets_to_parent_indices,
)

_SEED = 0x68696465


class HitCounts(NamedTuple):
    """Sums over the baskets. `skipped_count` baskets have fewer than two items, and are not tested."""

    basket_count: int
    skipped_count: int
    hit_count: int
    popularity_hit_count: int
    reciprocal_rank_sum: float


def list_items(space: AttributeSpace, table_name: str) -> tuple[Attribute, ...]:
    """Return the existence attribute of each key of a nested table."""
    return tuple(space.encoder.by_column[table_name][:: len(space.encoder.tables[table_name])])


def count_hits(model: Model, table_name: str, item_count: int, block: Block) -> HitCounts:
    """Count the baskets of `block` whose hidden item is among `item_count` recommendations."""
    items = list_items(model.space, table_name)
    sizes = np.bincount(block.select_entries(items).cases, minlength=block.size)
    baskets = block.take(np.flatnonzero(sizes > 1))
    if not baskets.size:
        return HitCounts(0, block.size, 0, 0, 0.0)
    entries = baskets.select_entries(items)
    hidden_items = _choose_hidden_items(entries, baskets.size, block.first_row)
    visible = _remove_items(model.space, table_name, baskets, hidden_items)
    ranked = rank_items(model, visible, ItemRequest(items, item_count, Inclusion.EXCLUSIVE, None))
    is_hit = ranked.items == hidden_items[offsets_to_parent_indices(ranked.offsets)]
    hit_ranks = offsets_to_local_indices(ranked.offsets)[is_hit] + 1
    popularity_ranks = _rank_by_popularity(model.space, items, entries, hidden_items)
    return HitCounts(
        baskets.size,
        block.size - baskets.size,
        len(hit_ranks),
        int(np.count_nonzero(popularity_ranks < item_count)),
        float((1 / hit_ranks).sum()),
    )


def _choose_hidden_items(entries: SparseEntries, basket_count: int, first_row: int) -> Ints:
    """Return a seeded random item of each basket, (basket_count,), whatever the order of its rows."""
    sizes = np.bincount(entries.cases, minlength=basket_count)
    positions = hash_row_indices(_SEED, first_row, basket_count) % sizes.astype(np.uint64)
    sorted_items: Ints = entries.attributes[np.lexsort((entries.attributes, entries.cases))]
    hidden_items: Ints = sorted_items[lengths_to_offsets(sizes)[:-1] + positions.astype(np.int64)]
    return hidden_items


def _remove_items(space: AttributeSpace, table_name: str, baskets: Block, hidden_items: Ints) -> Block:
    """Return `baskets` without the nested row of each hidden item, since its values would reveal it."""
    indices = [attribute.index for attribute in space.encoder.by_column[table_name]]
    items_by_attribute = np.full(len(space.attributes), -1)
    items_by_attribute[indices] = np.arange(len(indices)) // len(space.encoder.tables[table_name])
    cases, attributes, values = baskets.sparse
    is_visible = items_by_attribute[attributes] != hidden_items[cases]
    return replace(
        baskets, sparse=SparseEntries(cases[is_visible], attributes[is_visible], values[is_visible])
    )


def _rank_by_popularity(
    space: AttributeSpace, items: Sequence[Attribute], entries: SparseEntries, hidden_items: Ints
) -> Ints:
    """Return each hidden item's rank from 0, by training support, among the items that its basket lacks."""
    supports = np.array([space.marginals.get_counts(item)[1] for item in items])
    ranks = np.argsort(np.argsort(-supports, kind="stable"))
    hidden_ranks: Ints = ranks[hidden_items]
    is_ahead = ranks[entries.attributes] < hidden_ranks[entries.cases]
    return hidden_ranks - np.bincount(entries.cases[is_ahead], minlength=len(hidden_items))
