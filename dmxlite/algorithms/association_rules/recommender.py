"""PredictAssociation: the consequents of matching rules, padded with the most popular items."""

from typing import Any

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.association_rules.rule_base import RuleBase
from dmxlite.algorithms.association_rules.rule_index import RuleIndex
from dmxlite.algorithms.common.item_ranking import Inclusion, ItemRequest, RankedItems, Statistic
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import (
    Floats,
    Ints,
    Mask,
    lengths_to_offsets,
    offsets_to_local_indices,
    offsets_to_parent_indices,
    parent_indices_to_offsets,
)
from dmxlite.common.conversions import TEXT


def adjust_probabilities(probability: Floats) -> Floats:
    """Return $ADJUSTEDPROBABILITY, which is 1 - exp(-probability)."""
    result: Floats = -np.expm1(-probability)
    return result


class Recommender:
    """Ranks the keys of one nested table.

    The candidates are the rules by descending probability, followed by one fallback per key by descending
    popularity. A case takes its first candidate for each key, so rules take precedence.
    """

    def __init__(self, rule_base: RuleBase, keys: tuple[Attribute, ...]) -> None:
        space, indices = rule_base.space, np.array([key.index for key in keys], np.int64)
        self._encoder, self._key_count = rule_base.basket_encoder, len(keys)
        self._positions = np.full(len(space.attributes), -1)
        self._positions[indices] = np.arange(len(keys))
        consequent_keys = self._positions[rule_base.item_attributes[rule_base.rules.consequents]]
        rule_indices = np.flatnonzero(consequent_keys >= 0)
        rules = rule_base.rules.take(rule_indices)
        counts = space.marginals.state_counts[space.marginals.offsets[indices] + 1]
        keys_by_popularity = np.argsort(-counts, kind="stable")
        self._index, self._rule_count = RuleIndex(rule_base.lattice, rules.antecedents), len(rule_indices)
        self._keys = np.concatenate([consequent_keys[rule_indices], keys_by_popularity])
        self._fallback_candidates = keys_by_popularity.argsort() + len(rule_indices)
        self._support = np.concatenate([rules.support, counts[keys_by_popularity]]).astype(np.float64)
        self._probability = np.concatenate([rules.probability, counts[keys_by_popularity] / space.case_count])
        self._adjusted = adjust_probabilities(self._probability)
        self._node_ids = pa.concat_arrays(
            [rule_base.format_rule_ids(rule_indices), pa.repeat(pa.scalar("", TEXT), len(keys))]
        )
        self._shift = len(self._keys).bit_length()
        self._orders: dict[Statistic, tuple[Ints, Ints]] = {}

    def rank(self, block: Block, request: ItemRequest) -> RankedItems:
        limit = self._key_count if request.limit is None else min(request.limit, self._key_count)
        positions = self._positions.take(block.sparse.attributes)
        # A pair encodes a case and a key as case * key_count + key.
        input_pairs = np.sort(
            (block.sparse.cases.astype(np.int64) * self._key_count + positions)[positions >= 0]
        )
        lengths, candidates = [], []
        extra_cost = 0 if request.inclusion is Inclusion.INPUT_ONLY else limit
        for start, stop, cases, rules in self._index.iter_matches(self._encoder.encode(block), extra_cost):
            pair_start, pair_stop = input_pairs.searchsorted(
                [start * self._key_count, stop * self._key_count]
            )
            batch_pairs = input_pairs[pair_start:pair_stop] - start * self._key_count
            generated = self._generate_candidates(stop - start, cases, rules, batch_pairs, request, limit)
            counts, best = self._select_top(stop - start, *generated, request.rank, limit)
            lengths.append(counts)
            candidates.append(best)
        indices = np.concatenate(candidates)
        columns = (self._keys, self._support, self._probability, self._adjusted, self._node_ids)
        selected: list[Any] = [column.take(indices) for column in columns]
        return RankedItems(lengths_to_offsets(np.concatenate(lengths)), *selected)

    def _generate_candidates(
        self, case_count: int, cases: Ints, rules: Ints, input_pairs: Ints, request: ItemRequest, limit: int
    ) -> tuple[Ints, Ints]:
        """Return (case, candidate) arrays, unique by case and key, that cover each case's top `limit`."""
        key_count, is_input_only = max(self._key_count, 1), request.inclusion is Inclusion.INPUT_ONLY
        covered_pairs, rules = self._select_best_rules(cases, rules)
        if request.inclusion is not Inclusion.INCLUSIVE:
            is_included = _is_in_sorted(input_pairs, covered_pairs) == is_input_only
            covered_pairs, rules = covered_pairs[is_included], rules[is_included]
        cases = covered_pairs // key_count
        fallback_cases: Ints
        fallbacks: Ints
        if is_input_only:
            uncovered_pairs = input_pairs[~_is_in_sorted(covered_pairs, input_pairs)]
            fallback_cases, keys = np.divmod(uncovered_pairs, key_count)
            fallbacks = self._fallback_candidates.take(keys)
        else:
            match_counts = np.bincount(cases, minlength=case_count)
            # Ranked by a statistic, a popular key may outrank a rule; by default it only fills the remainder.
            fallback_counts = match_counts + limit if request.rank else (match_counts < limit) * limit
            if request.inclusion is Inclusion.EXCLUSIVE:
                input_counts = np.bincount(input_pairs // key_count, minlength=case_count)
                fallback_counts += (fallback_counts > 0) * input_counts
                covered_pairs = np.sort(np.concatenate([covered_pairs, input_pairs]))
            fallback_cases, fallbacks = self._select_popular_keys(fallback_counts, covered_pairs)
        return np.concatenate([cases, fallback_cases]), np.concatenate([rules, fallbacks])

    def _select_best_rules(self, cases: Ints, rules: Ints) -> tuple[Ints, Ints]:
        """Return the sorted distinct (case, key) pairs of the matches, and the first rule of each."""
        packed = (cases * self._key_count + self._keys.take(rules)) << self._shift | rules
        packed.sort()
        pairs = packed >> self._shift
        is_first = np.ones(len(pairs), bool)
        np.not_equal(pairs[1:], pairs[:-1], out=is_first[1:])
        return pairs[is_first], packed[is_first] & (1 << self._shift) - 1

    def _select_popular_keys(self, counts: Ints, excluded_pairs: Ints) -> tuple[Ints, Ints]:
        """Return the cases and fallbacks of each case's top `counts` keys, without `excluded_pairs`."""
        offsets = lengths_to_offsets(np.minimum(counts, self._key_count))
        cases = offsets_to_parent_indices(offsets)
        candidates = offsets_to_local_indices(offsets) + self._rule_count
        is_included = ~_is_in_sorted(excluded_pairs, cases * self._key_count + self._keys.take(candidates))
        return cases[is_included], candidates[is_included]

    def _select_top(
        self, case_count: int, cases: Ints, candidates: Ints, rank: Statistic | None, limit: int
    ) -> tuple[Ints, Ints]:
        """Return the number of candidates selected per case, and those candidates in rank order."""
        order, ranks = self._get_order(rank) if rank else (None, None)
        packed = cases << self._shift | (candidates if ranks is None else ranks.take(candidates))
        packed.sort()
        offsets = parent_indices_to_offsets(cases, case_count)
        best = packed[offsets_to_local_indices(offsets) < limit] & (1 << self._shift) - 1
        return np.minimum(offsets[1:] - offsets[:-1], limit), best if order is None else order.take(best)

    def _get_order(self, rank: Statistic) -> tuple[Ints, Ints]:
        """Return the candidates by descending statistic, and the rank of each candidate."""
        if rank not in self._orders:
            values = self._support if rank is Statistic.SUPPORT else self._probability
            order = np.argsort(-values, kind="stable")
            self._orders[rank] = order, order.argsort()
        return self._orders[rank]


def _is_in_sorted(sorted_values: Ints, values: Ints) -> Mask:
    """Return `np.isin(values, sorted_values)`, using binary search."""
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    is_present: Mask = sorted_values.take(sorted_values.searchsorted(values), mode="clip") == values
    return is_present
