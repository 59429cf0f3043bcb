"""A trained association model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.association_rules.content import (
    build_rowset,
    iter_rowset_nodes,
)
from dmxlite.algorithms.association_rules.recommender import Recommender, adjust_probabilities
from dmxlite.algorithms.association_rules.rule_base import RuleBase
from dmxlite.algorithms.association_rules.rule_index import RuleIndex
from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.export_ir import RuleSet
from dmxlite.algorithms.common.item_ranking import ItemRequest, RankedItems
from dmxlite.algorithms.common.parameters import ParameterValue
from dmxlite.algorithms.common.predictions import StatePrediction
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Ints, Mask, lengths_to_offsets
from dmxlite.common.conversions import TEXT
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode


@stored(
    "association_rules.model", "space", "item_attributes", "item_states", "item_captions", "itemsets",
    "rules", "min_support", "min_itemset_size", "max_prediction_count",
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class AssociationRules(RuleBase, Model):
    """`min_support` is a case count. A `max_prediction_count` of 0 is no limit."""

    min_support: int
    max_prediction_count: int

    def get_resolved_parameters(self) -> Mapping[str, ParameterValue]:
        return {"MINIMUM_SUPPORT": self.min_support / self.space.case_count}

    @cached_property
    def rowset(self) -> pa.RecordBatch:
        # There may be a million nodes, so the rowset is built as columns and the nodes are read from it.
        return build_rowset(self)

    def build_content(self) -> Iterator[ContentNode]:
        return iter_rowset_nodes(self.rowset)

    def export_rules(self) -> RuleSet:
        attributes, rules = (self.space.attributes[index] for index in self.item_attributes), self.rules
        return RuleSet(
            self.space.case_count,
            self.min_support,
            list(zip(attributes, self.item_states.tolist(), strict=True)),
            self.item_offsets,
            self.flat_items,
            self.supports,
            self.format_rule_ids(np.arange(len(rules.antecedents))).to_pylist(),
            rules.antecedents,
            rules.consequents,
            rules.support,
            rules.probability,
        )

    def is_in_node(self, block: Block, node_id: str) -> Mask:
        """A case is in an itemset or a rule if it contains all of its items."""
        is_member, node_number = np.ones(block.size, bool), int(node_id)
        if node_number:
            rule = node_number - self.first_rule_id
            itemset = self.rules.itemsets[rule] if rule >= 0 else node_number - 1
            for item in self.flat_items[self.item_offsets[itemset] : self.item_offsets[itemset + 1]]:
                attribute = self.space.attributes[self.item_attributes[item]]
                is_member &= block.get_column(attribute) == self.item_states[item]
        return is_member

    def rank_items(self, block: Block, request: ItemRequest) -> RankedItems:
        table_key = request.items[0].index if request.items else -1
        if table_key not in self._recommenders:
            self._recommenders[table_key] = Recommender(self, request.items)
        return self._recommenders[table_key].rank(block, request)

    def predict(self, block: Block, target: Attribute) -> StatePrediction:
        """The best matching rule gives its state its confidence; the rest is divided by frequency."""
        best_rules, rows = self._match_best_rules(block, target)
        rule_rows, states = np.arange(len(best_rules)), self.item_states[self.rules.consequents[best_rules]]
        confidence = self.rules.probability[best_rules]
        counts = np.tile(self.space.marginals.get_counts(target).astype(np.float64), (len(best_rules) + 1, 1))
        counts[rule_rows, states] = 0
        probabilities = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        probabilities[:-1] *= (1 - confidence)[:, None]
        probabilities[rule_rows, states] = confidence
        counts[:-1] = probabilities[:-1] * self.supports[self.rules.antecedents[best_rules], None]
        counts[rule_rows, states] = self.rules.support[best_rules]
        return StatePrediction(
            probabilities,
            supports=counts,
            node_ids=pa.concat_arrays([self.format_rule_ids(best_rules), pa.array([""], TEXT)]),
            rows=rows,
            adjusted=adjust_probabilities(probabilities),
        )

    def _match_best_rules(self, block: Block, target: Attribute) -> tuple[Ints, Ints]:
        """Return the rules for `target` that are some case's best match, and each case's index into them.

        A case that matches no rule has the index after the last.
        """
        if target.index not in self._rule_indexes:
            rules: Ints = np.flatnonzero(self.item_attributes[self.rules.consequents] == target.index)
            self._rule_indexes[target.index] = rules, RuleIndex(self.lattice, self.rules.antecedents[rules])
        rules, rule_index = self._rule_indexes[target.index]
        best_matches = np.full(block.size, len(rules))
        for start, stop, cases, matches in rule_index.iter_matches(self.basket_encoder.encode(block)):
            np.minimum.at(best_matches[start:stop], cases, matches)
        is_used = np.bincount(best_matches, minlength=len(rules) + 1) > 0
        return rules[is_used[:-1]], lengths_to_offsets(is_used).take(best_matches)

    @cached_property
    def _recommenders(self) -> dict[int, Recommender]:
        return {}

    @cached_property
    def _rule_indexes(self) -> dict[int, tuple[Ints, RuleIndex]]:
        return {}
