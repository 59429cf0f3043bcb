"""Finds the rules that match a basket, which are those whose antecedent it contains."""

from collections.abc import Iterator

import numpy as np

from dmxlite.algorithms.association_rules.baskets import Baskets, partition_by_cost
from dmxlite.algorithms.association_rules.lattice import Lattice
from dmxlite.common.arrays import (
    Ints,
    lengths_to_offsets,
    offsets_to_parent_indices,
    parent_indices_to_offsets,
    take_ragged,
)

_MATCH_BATCH_SIZE = 1 << 20


class RuleIndex:
    """Indexes rules by antecedent itemset. A rule index refers to `antecedents`."""

    def __init__(self, lattice: Lattice, antecedents: Ints) -> None:
        self._lattice = lattice
        self._level_offsets = lengths_to_offsets(np.array([len(level.items) for level in lattice.levels]))
        self._rules = antecedents.argsort(kind="stable")
        self._offsets = parent_indices_to_offsets(antecedents, int(self._level_offsets[-1]))
        self._depth = int(self._level_offsets.searchsorted(antecedents.max(initial=-1), side="right"))
        # Per item, the number of itemsets and rules that start with it: a bound on the work it causes.
        first_items = np.concatenate([level.items[:, 0] for level in lattice.levels])[
            : self._level_offsets[self._depth]
        ]
        costs = np.diff(self._offsets)[: len(first_items)] + 1
        self._item_costs = np.bincount(first_items, costs, self._level_offsets[1]).astype(np.int64)

    def iter_matches(self, baskets: Baskets, extra_cost: int = 0) -> Iterator[tuple[int, int, Ints, Ints]]:
        """Yield per batch of baskets: start, stop, and each match's relative basket and rule index.

        Batches have bounded memory, counting `extra_cost` elements per basket for the caller.
        """
        costs = np.diff(lengths_to_offsets(self._item_costs.take(baskets.items)).take(baskets.offsets))
        for start, stop in partition_by_cost(costs + extra_cost, _MATCH_BATCH_SIZE):
            batch = baskets.slice_range(start, stop)
            basket_indices, itemsets = map(
                np.concatenate, zip(*self._iter_contained_itemsets(0, batch, None), strict=True)
            )
            offsets, indices = take_ragged(self._offsets, itemsets)
            yield start, stop, basket_indices.repeat(offsets[1:] - offsets[:-1]), self._rules.take(indices)

    def _iter_contained_itemsets(
        self, level: int, groups: Baskets, basket_indices: Ints | None
    ) -> Iterator[tuple[Ints, Ints]]:
        """Yield basket indices and the itemsets that they contain. `basket_indices` is per sibling group."""
        node_baskets = offsets_to_parent_indices(groups.offsets)
        node_baskets = node_baskets if basket_indices is None else basket_indices.take(node_baskets)
        yield node_baskets, groups.items + self._level_offsets[level]
        if level + 1 < self._depth and len(node_baskets) > 1:
            for group_indices, extensions in self._lattice.iter_extensions(level, groups):
                yield from self._iter_contained_itemsets(
                    level + 1,
                    extensions,
                    group_indices if basket_indices is None else basket_indices.take(group_indices),
                )
