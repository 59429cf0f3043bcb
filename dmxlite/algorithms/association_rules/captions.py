"""Formats and sorts the captions of itemsets and rules with Arrow kernels."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.algorithms.association_rules.rule_base import RuleBase
from dmxlite.common.arrays import Ints, lengths_to_offsets, take_ragged, to_numpy
from dmxlite.common.conversions import TEXT


class CaptionFormatter:
    """Builds the captions of itemsets and rules from `item_captions`."""

    def __init__(self, rule_base: RuleBase, item_captions: list[str]) -> None:
        self._rule_base, self._item_captions = rule_base, pa.array(item_captions, TEXT)
        is_antecedent = np.bincount(rule_base.rules.antecedents) > 0
        self._antecedent_indices = lengths_to_offsets(is_antecedent).take(rule_base.rules.antecedents)
        self._antecedent_captions = concatenate_strings(
            self.format_itemsets(np.flatnonzero(is_antecedent)), " -> "
        )

    def format_itemsets(self, itemsets: Ints) -> pa.Array:
        offsets, indices = take_ragged(self._rule_base.item_offsets, itemsets)
        items = self._item_captions.take(self._rule_base.flat_items.take(indices))
        return pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), pa.scalar(", ", TEXT))

    def format_rules(self) -> pa.Array:
        return concatenate_strings(
            self._antecedent_captions.take(self._antecedent_indices),
            self._item_captions.take(self._rule_base.rules.consequents),
        )

    def sort_itemsets(self) -> Ints:
        """Return the itemset order by descending support and then caption, without building any caption."""
        rule_base, item_count = self._rule_base, len(self._item_captions)
        # An item is followed by a comma unless it is the last, which can change its sort order.
        ranks = _rank_strings(
            pa.concat_arrays([concatenate_strings(self._item_captions, ", "), self._item_captions])
        )
        keys = np.zeros(
            (len(rule_base.itemsets), len(rule_base.supports)), np.min_scalar_type(2 * item_count)
        )
        start = 0
        for last_position, (items, _) in enumerate(rule_base.itemsets):
            level_keys, start = keys[:, start : start + len(items)], start + len(items)
            level_keys[:last_position] = ranks.take(items[:, :-1].T)
            level_keys[last_position] = ranks.take(items[:, -1] + item_count)
        # Split into 16-bit halves, which numpy sorts by radix.
        sort_supports = rule_base.space.case_count - rule_base.supports
        return np.lexsort(
            (*keys[::-1], *(half.astype(np.uint16) for half in np.divmod(sort_supports, 2**16)[::-1]))
        )

    def sort_rules(self) -> Ints:
        """Return the rule order by descending probability and then caption, without building captions."""
        antecedents, consequents = self._map_rule_sides(_rank_strings)
        return np.lexsort(
            (antecedents * (len(self._item_captions) + 1) + consequents, -self._rule_base.rules.probability)
        )

    def count_rule_bytes(self) -> int:
        return sum(
            int(byte_counts.sum())
            for byte_counts in self._map_rule_sides(lambda texts: to_numpy(pc.binary_length(texts)))
        )

    def _map_rule_sides(self, measure: Callable[[pa.Array], Ints]) -> tuple[Ints, Ints]:
        """Apply `measure` to the distinct captions; return it for each rule's antecedent and consequent."""
        antecedents, items = measure(self._antecedent_captions), measure(self._item_captions)
        return antecedents[self._antecedent_indices], items[self._rule_base.rules.consequents]


def _rank_strings(texts: pa.Array) -> Ints:
    return to_numpy(pc.rank(texts, tiebreaker="dense"))


def concatenate_strings(*parts: pa.Array | str) -> pa.Array:
    # Arrow takes long to infer the type of a plain string.
    return pc.binary_join_element_wise(
        *(pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, ""))
    )
