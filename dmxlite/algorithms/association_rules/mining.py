"""Level-wise frequent itemset mining (Apriori), with a support threshold that rises to bound the output."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dmxlite.algorithms.association_rules.baskets import Baskets, partition_by_cost
from dmxlite.algorithms.association_rules.lattice import Itemsets, Lattice
from dmxlite.algorithms.association_rules.support_counting import (
    build_bitsets,
    choose_count_dtype,
    count_by_enumeration,
    count_with_bitsets,
    merge_counts,
)
from dmxlite.common.arrays import Ints, Mask, lengths_to_offsets, take_ragged
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.runtime.blocks import Blocks, LocalBlocks
from dmxlite.runtime.thread_pool import get_thread_count

_MAX_CANDIDATES_PER_PASS = 4_000_000
_REBALANCED_ENTRY_COUNTS = range(50_000, 3_000_000)
_MAX_BITS_PER_ENTRY = 256  # keeps bitset memory proportional to the size of the data
# The cost of an enumeration step and of setting a bit, in operations on a 64-bit word.
_STEP_COST, _BIT_COST = 6, 8


class ItemsetMiner:
    """Retains the top `max_itemset_count` itemsets: by support, then smaller size, then higher node index.

    A subset precedes its supersets in that order, so the result is downward closed. `min_support` is the
    support that a new itemset needs, and `overflowed` is whether the limit discarded any.
    """

    def __init__(
        self, supports: Ints, min_support: int, max_itemset_count: int, case_count: int, report: Diagnostics
    ) -> None:
        """`supports` holds the support of each item, in ascending order."""
        self.min_support, self.overflowed = min_support, False
        self._max_itemset_count, self._case_count, self._report = max_itemset_count, case_count, report
        self._levels = [Itemsets(np.arange(len(supports), dtype=np.int32)[:, None], supports)]
        self._entry_count = int(supports.sum())
        self._bits: Blocks[Any] | None = None
        self._bit_rows = np.zeros(len(supports), np.int64)  # 0 for an item that has no bitset

    def mine(self, baskets: Blocks[Baskets], max_itemset_size: int) -> list[Itemsets]:
        """Return the levels up to `max_itemset_size` (0 is no limit). The rarest items may be dropped."""
        baskets = self._rebalance_blocks(baskets)
        max_basket_size = max(baskets.iter_results(lambda block: int(np.diff(block.offsets).max())))
        max_itemset_size = min(max_itemset_size or max_basket_size, max_basket_size)
        self._mark_best_itemsets()
        lattice = Lattice(self._levels)
        while len(self._levels) < max_itemset_size and self._mine_next_level(
            baskets, lattice, max_basket_size
        ):
            self._report.report_progress(len(self._levels) / max_itemset_size)
        levels = [
            Itemsets(items[is_retained], supports[is_retained])
            for (items, supports), is_retained in zip(self._levels, self._mark_best_itemsets(), strict=True)
        ]
        return levels[:1] + [level for level in levels[1:] if len(level.items)]

    def _rebalance_blocks(self, baskets: Blocks[Baskets]) -> Blocks[Baskets]:
        """Repartition medium-sized data into equal blocks per thread, so that no thread is idle."""
        count = -(-len(baskets) // get_thread_count()) * get_thread_count()
        if self._entry_count not in _REBALANCED_ENTRY_COUNTS:
            return baskets
        offsets, items = zip(*baskets.iter_results(lambda block: block), strict=True)
        merged = Baskets(
            lengths_to_offsets(np.concatenate(list(map(np.diff, offsets)))), np.concatenate(items)
        )
        cuts = np.unique(np.linspace(0, merged.size, count + 1).astype(int)).tolist()
        return LocalBlocks([merged.slice_range(start, stop) for start, stop in pairwise(cuts)])

    def _mark_best_itemsets(self) -> list[Mask]:
        """Return a mask per level of the top itemsets so far, raising `min_support` on overflow."""
        supports = np.concatenate([level.supports[::-1] for level in self._levels])
        is_retained = np.ones(len(supports), bool)
        if len(supports) > self._max_itemset_count:
            cutoff = np.partition(supports, -self._max_itemset_count)[-self._max_itemset_count]
            is_retained = supports > cutoff
            free_count = self._max_itemset_count - np.count_nonzero(is_retained)
            is_retained[np.flatnonzero(supports == cutoff)[:free_count]] = True
            self.min_support, self.overflowed = int(cutoff) + 1, True
        ends = np.cumsum([len(level.supports) for level in self._levels])
        return [mask[::-1] for mask in np.split(is_retained, ends[:-1])]

    def _mine_next_level(self, baskets: Blocks[Baskets], lattice: Lattice, max_basket_size: int) -> bool:
        """Append the next level, and return whether it has any itemset."""
        if len(lattice.levels) < len(self._levels):
            lattice.add(self._levels[-1])
        (items, supports), joins = lattice.levels[-1], lattice.joins[-1]
        size = items.shape[1]
        self._levels.append(Itemsets(np.zeros((0, size + 1), np.int32), np.zeros(0, np.int64)))
        # A node's distinct joins are bounded by the number of other items in its baskets.
        max_join_counts = np.minimum(np.diff(joins.starts), supports * (max_basket_size - size))
        # Start with the frequent items, which are last, so that an overflow raises `min_support` early.
        for start, stop in reversed(list(partition_by_cost(max_join_counts, _MAX_CANDIDATES_PER_PASS))):
            is_selected = np.zeros(len(supports), bool)
            is_selected[start:stop] = supports[start:stop] >= self.min_support
            if not max_join_counts[is_selected].any():
                continue
            join_ids, counts = self._count_joins(baskets, lattice, is_selected)
            is_frequent = counts >= self.min_support
            prefix_nodes, siblings = joins.decode_pairs(join_ids[is_frequent])
            itemsets = Itemsets(
                np.column_stack([items[prefix_nodes], items[siblings, -1]]), counts[is_frequent]
            )
            self._levels[-1] = Itemsets(*map(np.concatenate, zip(itemsets, self._levels[-1], strict=True)))
            is_retained = self._mark_best_itemsets()[-1]
            self._levels[-1] = Itemsets(*(array[is_retained] for array in self._levels[-1]))
            self._report.report_progress(None)
        return bool(len(self._levels[-1].items))

    def _count_joins(
        self, baskets: Blocks[Baskets], lattice: Lattice, is_selected: Mask
    ) -> tuple[Ints, Ints]:
        """Return the IDs and supports of the selected nodes' potentially frequent joins."""
        nodes = np.flatnonzero(is_selected)
        if (result := self._try_count_with_bitsets(baskets, lattice, nodes)) is not None:
            return result
        starts = lattice.joins[-1].starts
        first_id, stop_id = int(starts[nodes[0]]), int(starts[nodes[-1] + 1])
        count_block = partial(count_by_enumeration, lattice, is_selected, first_id, stop_id)
        block_counts, dtype = baskets.iter_results(count_block), choose_count_dtype(lattice, is_selected)
        join_ids, counts = merge_counts(block_counts, stop_id - first_id, dtype, self.min_support)
        return join_ids + first_id, counts

    def _try_count_with_bitsets(
        self, baskets: Blocks[Baskets], lattice: Lattice, nodes: Ints
    ) -> tuple[Ints, Ints] | None:
        """Count the joins of `nodes` with bitsets; None if enumeration is cheaper or they are too large."""
        items, word_count = lattice.levels[-1].items, self._case_count / 64 + 16
        build_cost = _BIT_COST * self._entry_count if self._bits is None else 0
        budget = _STEP_COST * self._estimate_enumeration_steps(lattice, nodes) - build_cost
        join_count = np.diff(lattice.joins[-1].starts)[nodes].sum()
        # Pruning seldom leaves less than a tenth of the joins.
        if join_count > min(2 * _MAX_CANDIDATES_PER_PASS, 10 * budget / word_count):
            return None
        join_ids, prefix_nodes, last_items = self._generate_candidates(lattice, nodes)
        if not len(join_ids):
            return join_ids, join_ids
        if len(join_ids) * word_count > budget:
            return None
        if not (bits := self._get_bitsets(baskets, items[nodes], last_items)):
            return None
        prefix_nodes, prefix_indices = np.unique(prefix_nodes, return_inverse=True)
        prefix_rows, last_rows = self._bit_rows[items[prefix_nodes]], self._bit_rows[last_items]
        return join_ids, bits.sum(partial(count_with_bitsets, prefix_rows, prefix_indices, last_rows))

    def _generate_candidates(self, lattice: Lattice, nodes: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the IDs, prefix nodes and last items of the joins of `nodes` that survive subset pruning."""
        (items, supports), joins = lattice.levels[-1], lattice.joins[-1]
        offsets, join_ids = take_ragged(joins.starts, nodes)
        prefix_nodes = nodes.repeat(np.diff(offsets))
        siblings = join_ids - joins.bases[prefix_nodes]
        is_viable, last_items = supports[siblings] >= self.min_support, items[siblings, -1]
        if items.shape[1] > 1:
            suffixes = lattice.find_children(
                len(lattice.levels) - 1, lattice.subsets[-1][0, prefix_nodes], last_items
            )
            is_viable &= (suffixes >= 0) & (supports[suffixes] >= self.min_support)
        return join_ids[is_viable], prefix_nodes[is_viable], last_items[is_viable]

    def _get_bitsets(self, baskets: Blocks[Baskets], *items: Ints) -> Blocks[Any] | None:
        """Return bitsets that cover `items`, cached across passes; None if they would be too large."""
        is_used = np.bincount(np.concatenate(items, axis=None), minlength=len(self._bit_rows)) > 0
        if not self._bit_rows[is_used].all():
            if np.count_nonzero(is_used) * self._case_count > _MAX_BITS_PER_ENTRY * self._entry_count:
                return None
            self._bit_rows = is_used.cumsum() * is_used
            self._bits = baskets.map(partial(build_bitsets, self._bit_rows))
        return self._bits

    def _estimate_enumeration_steps(self, lattice: Lattice, nodes: Ints) -> float:
        """Estimate the steps of `count_by_enumeration` for the joins of `nodes`."""
        supports, parents = lattice.levels[-1].supports, lattice.parents[-1]
        parent_supports = (
            lattice.levels[-2].supports[parents[nodes]] if len(lattice.levels) > 1 else self._case_count
        )
        cumulative = lengths_to_offsets(supports)
        sibling_supports = (
            cumulative[nodes + 1 + np.diff(lattice.joins[-1].starts)[nodes]] - cumulative[nodes + 1]
        )
        # Siblings occur together somewhat more often than if they were independent.
        join_count = 1.5 * (supports[nodes] / parent_supports) @ sibling_supports
        return float(join_count + 4 * sum(level.supports.sum() for level in lattice.levels))
