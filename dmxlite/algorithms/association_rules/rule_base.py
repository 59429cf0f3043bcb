"""The items, frequent itemsets and rules of an association model, with their node IDs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.association_rules.baskets import BasketEncoder
from dmxlite.algorithms.association_rules.lattice import Itemsets, Lattice
from dmxlite.algorithms.association_rules.rules import Rules
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Ints, lengths_to_offsets
from dmxlite.common.conversions import TEXT

_RULE_ID_GAP = 1000  # SSAS leaves this gap between the IDs of itemsets and rules


@dataclass(frozen=True, eq=False)
class RuleBase:
    """Item i is the state `item_states[i]` of attribute `item_attributes[i]`, in order of ascending support.

    `itemsets[k]` holds the itemsets of k + 1 items. Index i in the concatenated levels has the node ID i + 1.
    `rules` are in order of descending probability, and rule r has the node ID `first_rule_id` + r.
    The content omits itemsets with fewer than `min_itemset_size` items.
    """

    space: AttributeSpace
    item_attributes: Ints
    item_states: Ints
    item_captions: list[str]
    itemsets: tuple[Itemsets, ...]
    rules: Rules
    min_itemset_size: int

    @cached_property
    def item_offsets(self) -> Ints:
        """The (n_itemsets + 1,) offsets of the itemsets in `flat_items`."""
        itemset_counts = [len(level.items) for level in self.itemsets]
        return lengths_to_offsets(np.arange(1, len(self.itemsets) + 1).repeat(itemset_counts))

    @cached_property
    def flat_items(self) -> Ints:
        """The items of all itemsets, concatenated."""
        return np.concatenate([level.items.ravel() for level in self.itemsets])

    @cached_property
    def supports(self) -> Ints:
        """The support of each itemset."""
        return np.concatenate([level.supports for level in self.itemsets])

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice(self.itemsets)

    @cached_property
    def basket_encoder(self) -> BasketEncoder:
        state_offsets = self.space.marginals.offsets
        return BasketEncoder(state_offsets, state_offsets[self.item_attributes] + self.item_states)

    @property
    def first_rule_id(self) -> int:
        return _RULE_ID_GAP + len(self.supports)

    def format_rule_ids(self, rule_indices: Ints) -> pa.Array:
        return pa.array(rule_indices + self.first_rule_id).cast(TEXT)

    def compute_statistic_ranges(self) -> dict[str, tuple[float, float]]:
        """Return the (minimum, maximum) of each statistic in the content; (0, 0) if undefined."""
        sizes = np.diff(self.item_offsets)
        is_listed = sizes >= self.min_itemset_size
        statistics = {
            "SUPPORT": self.supports[is_listed],
            "ITEMSET_SIZE": sizes[is_listed],
            "PROBABILITY": self.rules.probability,
            "LIFT": self.rules.importance,
        }
        ranges = {
            name: (values.min().item(), values.max().item()) if len(values) else (0, 0)
            for name, values in statistics.items()
        }
        if self.min_itemset_size <= 1:  # SSAS counts the empty itemset
            ranges["ITEMSET_SIZE"] = (0, ranges["ITEMSET_SIZE"][1])
        return ranges
