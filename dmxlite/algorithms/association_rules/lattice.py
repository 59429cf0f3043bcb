"""The itemset lattice: frequent itemsets by size, linked to their subsets."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.association_rules.baskets import PAIR_BATCH_SIZE, Baskets, iter_concatenated
from dmxlite.common.arrays import Ints, Mask, lengths_to_offsets
from dmxlite.common.stored_schema import stored

_MAX_HASH_TABLE_SIZE = 1 << 22


@stored("association_rules.itemsets", "items", "supports")
class Itemsets(NamedTuple):
    """The itemsets of one size. items: (n_itemsets, size), ascending in each row, the rows sorted."""

    items: Ints
    supports: Ints


class Joins(NamedTuple):
    """Assigns IDs to Apriori joins: pairs of siblings, which differ only in their last item.

    Siblings are adjacent, so the pair (a, b) has the ID `bases[a] + b`, and those of a begin at `starts[a]`.
    """

    starts: Ints
    bases: Ints

    @classmethod
    def from_parents(cls, parents: Ints) -> Joins:
        next_nodes = np.arange(1, len(parents) + 1)
        starts = lengths_to_offsets(np.searchsorted(parents, parents, side="right") - next_nodes)
        return cls(starts, starts[:-1] - next_nodes)

    def decode_pairs(self, join_ids: Ints) -> tuple[Ints, Ints]:
        first = np.searchsorted(self.starts, join_ids, side="right") - 1
        return first, join_ids - self.bases[first]


class Lattice:
    """`levels[k]` holds the itemsets of k + 1 items. It is downward closed: every subset is present.

    A node is an itemset's index in its level. In level 0, it equals the item ID.
    """

    def __init__(self, levels: Sequence[Itemsets]) -> None:
        self.levels = [levels[0]]
        self._item_count = len(levels[0].items)
        self._keys: list[Ints] = []
        self._join_ids: list[Ints] = []
        self._hash_tables: dict[int, Ints] = {}
        # Per level, (itemset_size, n_itemsets): the node of each itemset's subset without each item.
        self.subsets: list[Ints] = [np.zeros((1, self._item_count), np.int64)]
        self.joins = [Joins.from_parents(self.parents[0])]
        for level in levels[1:]:
            self.add(level)

    @property
    def parents(self) -> list[Ints]:
        """Per level, the node of each itemset's prefix, which lacks its last item."""
        return [subsets[-1] for subsets in self.subsets]

    def add(self, level: Itemsets) -> None:
        """Append the next level."""
        items = level.items.T.astype(np.int64)
        parents = items[0]
        for prefix_level, column in enumerate(items[1:-1], 1):
            parents = self.find_children(prefix_level, parents, column)
        other_subsets = self.find_children(
            len(self.levels) - 1, self.subsets[-1].take(parents, axis=1), items[-1]
        )
        self.levels.append(level)
        self._keys.append(parents * self._item_count + items[-1])
        self._join_ids.append(self.joins[-1].bases[parents] + other_subsets[-1])
        self.subsets.append(np.vstack([other_subsets, parents]))
        self.joins.append(Joins.from_parents(parents))

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_hash_tables": {}}  # rebuilding them is faster than transferring them

    def find_children(self, level: int, parents: Ints, items: Ints) -> Ints:
        """Return the node in `level` that extends each of `parents` with the matching item, or -1."""
        if not level:
            return np.broadcast_to(items, parents.shape)
        return _find_sorted(self._keys[level - 1], parents * self._item_count + items)

    def iter_extensions(
        self, level: int, groups: Baskets, is_prefix: Mask | None = None
    ) -> Iterator[tuple[Ints, Baskets]]:
        """Join each node of `level` with its later siblings in `groups`, where `is_prefix` if given.

        Yields bounded batches: the index of each source group, and the new sibling groups in the next level.
        """

        def extend(group_indices: Ints, join_ids: Ints) -> tuple[Ints, Ints, Ints]:
            hit_indices, nodes = self._find_joins(level, join_ids.ravel(order="F"))
            return (
                group_indices,
                np.bincount(hit_indices // len(join_ids), minlength=len(group_indices)),
                nodes,
            )

        parts = starmap(extend, groups.iter_pairs(self.joins[level].bases, is_prefix))
        for group_indices, lengths, nodes in iter_concatenated(parts, 2 * PAIR_BATCH_SIZE):
            yield group_indices, Baskets(lengths_to_offsets(lengths), nodes)

    def _find_joins(self, level: int, join_ids: Ints) -> tuple[Ints, Ints]:
        """Return the indices of the `join_ids` that are nodes of the next level, and those nodes."""
        sorted_keys, count = self._join_ids[level], int(self.joins[level].starts[-1])
        if level not in self._hash_tables:
            table = np.full(min(count, _MAX_HASH_TABLE_SIZE), -1, np.int32)
            table[sorted_keys % _MAX_HASH_TABLE_SIZE] = np.arange(len(sorted_keys))
            self._hash_tables[level] = table
        nodes = self._hash_tables[level].take(join_ids & _MAX_HASH_TABLE_SIZE - 1)
        hit_indices = np.flatnonzero(nodes >= 0)
        nodes = nodes.take(hit_indices)
        if count <= _MAX_HASH_TABLE_SIZE:
            return hit_indices, nodes
        # Join IDs collide in the hash table, so verify each hit.
        join_ids = join_ids.take(hit_indices)
        collisions = np.flatnonzero(sorted_keys.take(nodes) != join_ids)
        nodes[collisions] = _find_sorted(sorted_keys, join_ids[collisions])
        return hit_indices[nodes >= 0], nodes[nodes >= 0]


def _find_sorted(sorted_keys: Ints, keys: Ints) -> Ints:
    """Return the index of each of `keys` in `sorted_keys`, or -1."""
    indices = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)
