"""Trains an association model: selects the items, mines frequent itemsets, and filters the rules."""

import math
from dataclasses import replace

import numpy as np

from dmxlite.algorithms.association_rules.baskets import BasketEncoder, decode_state_indices
from dmxlite.algorithms.association_rules.captions import CaptionFormatter
from dmxlite.algorithms.association_rules.lattice import Itemsets, Lattice
from dmxlite.algorithms.association_rules.mining import ItemsetMiner
from dmxlite.algorithms.association_rules.model import AssociationRules
from dmxlite.algorithms.association_rules.rules import Rules, generate_candidate_rules, score_rules
from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.cases.training import TrainingCases
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.identifiers import format_count, format_names

# A fraction times the case count can fall just below an integer by rounding.
_ROUNDING_TOLERANCE = 1e-12


def train(cases: TrainingCases, parameters: Parameters) -> AssociationRules:
    space, report = cases.space, cases.report
    min_support, max_support = _resolve_support_bounds(parameters, space.case_count)
    state_indices, captions = _select_items(cases, min_support, max_support)
    levels, min_support = _mine_itemsets(cases, state_indices, min_support, parameters)
    # MAXIMUM_ITEMSET_COUNT may have dropped the rarest items, which have the lowest IDs.
    dropped_count = len(state_indices) - len(levels[0].items)
    itemsets = tuple(Itemsets(items - dropped_count, supports) for items, supports in levels)
    item_attributes, item_states = decode_state_indices(space, state_indices[dropped_count:])
    rules = _build_rules(cases, itemsets, item_attributes, parameters)
    if max_prediction_count := parameters["OPTIMIZED_PREDICTION_COUNT"]:
        report.add_notice(
            "OPTIMIZED_PREDICTION_COUNT limits each prediction to "
            f"{format_count(max_prediction_count, 'item')}"
        )
    model = AssociationRules(
        space=space,
        item_attributes=item_attributes,
        item_states=item_states,
        item_captions=captions[dropped_count:],
        itemsets=itemsets,
        rules=rules,
        min_itemset_size=parameters["MINIMUM_ITEMSET_SIZE"],
        min_support=min_support,
        max_prediction_count=max_prediction_count,
    )
    if omitted_count := sum(len(level.items) for level in itemsets[: max(model.min_itemset_size - 1, 0)]):
        report.add_notice(
            f"MINIMUM_ITEMSET_SIZE leaves {format_count(omitted_count, 'itemset')} out of the content"
        )
    return replace(model, rules=rules.take(CaptionFormatter(model, model.item_captions).sort_rules()))


def _resolve_support_bounds(parameters: Parameters, case_count: int) -> tuple[int, int]:
    """Return MINIMUM_SUPPORT and MAXIMUM_SUPPORT as case counts."""
    minimum = parameters["MINIMUM_SUPPORT"]
    maximum = parameters["MAXIMUM_SUPPORT"]
    margin = 1 + _ROUNDING_TOLERANCE
    min_support = math.floor(minimum * case_count * margin) if minimum < 1 else math.ceil(minimum)
    return max(min_support, 1), math.floor(maximum * case_count * margin if maximum <= 1 else maximum)


def _mine_itemsets(
    cases: TrainingCases, state_indices: Ints, min_support: int, parameters: Parameters
) -> tuple[list[Itemsets], int]:
    """Return the frequent itemsets by size, and the effective minimum support."""
    marginals, max_count = cases.space.marginals, parameters["MAXIMUM_ITEMSET_COUNT"]
    item_supports = marginals.state_counts[state_indices]
    miner = ItemsetMiner(item_supports, min_support, max_count, cases.space.case_count, cases.report)
    baskets = cases.blocks.map(BasketEncoder(marginals.offsets, state_indices).encode)
    levels = miner.mine(baskets, parameters["MAXIMUM_ITEMSET_SIZE"])
    if not miner.overflowed:
        return levels, min_support
    cases.report.add_notice(
        "MAXIMUM_ITEMSET_COUNT stopped the search at the "
        f"{format_count(max_count, 'most frequent itemset')}: "
        f"it kept all that occur in {format_count(miner.min_support, 'case')} or more, "
        f"although MINIMUM_SUPPORT is {min_support:,}"
    )
    return levels, miner.min_support - 1


def _select_items(cases: TrainingCases, min_support: int, max_support: int) -> tuple[Ints, list[str]]:
    """Return the items' marginal state indices and captions, by ascending support. Missing is excluded."""
    space = cases.space
    counts = space.marginals.state_counts.copy()
    counts[space.marginals.offsets[:-1]] = 0

    def format_captions(state_indices: Ints) -> list[str]:
        attributes, states = (array.tolist() for array in decode_state_indices(space, state_indices))
        items = zip(map(space.attributes.__getitem__, attributes), states, strict=True)
        return [f"{attribute.caption} = {attribute.labels[state]}" for attribute, state in items]

    if rare_count := np.count_nonzero((counts > 0) & (counts < min_support)):
        cases.report.add_notice(
            f"MINIMUM_SUPPORT left out {rare_count:,} of "
            f"{format_count(int(np.count_nonzero(counts)), 'item')}, "
            f"found in fewer than {min_support:,} cases"
        )
    if frequent_captions := format_captions(np.flatnonzero(counts > max_support)):
        cases.report.add_notice(
            f"MAXIMUM_SUPPORT left out {format_count(len(frequent_captions), 'item')}: "
            f"{format_names(frequent_captions)}"
        )
    state_indices = np.flatnonzero((counts >= min_support) & (counts <= max_support))
    ordered = sorted(
        zip(
            counts[state_indices].tolist(),
            format_captions(state_indices),
            state_indices.tolist(),
            strict=True,
        )
    )
    return np.array([state_index for _, _, state_index in ordered], np.int64), [
        caption for _, caption, _ in ordered
    ]


def _build_rules(
    cases: TrainingCases, itemsets: tuple[Itemsets, ...], item_attributes: Ints, parameters: Parameters
) -> Rules:
    """Return the rules that reach MINIMUM_PROBABILITY and MINIMUM_IMPORTANCE."""
    limiting_parameter = "MINIMUM_SUPPORT"

    def apply_threshold(parameter: str, values: Floats) -> Ints:
        nonlocal limiting_parameter
        indices = np.flatnonzero(values >= parameters[parameter])
        if rejected_count := len(values) - len(indices):
            cases.report.add_notice(
                f"{parameter} left out {rejected_count:,} of {format_count(len(values), 'rule')}"
            )
            limiting_parameter = parameter
        return indices

    attributes = [cases.space.attributes[index] for index in item_attributes.tolist()]
    antecedents, consequents, unions = generate_candidate_rules(Lattice(itemsets), attributes)
    supports = np.concatenate([level.supports for level in itemsets])
    indices = apply_threshold("MINIMUM_PROBABILITY", supports.take(unions) / supports.take(antecedents))
    rules = score_rules(
        antecedents[indices], consequents[indices], unions[indices], supports, cases.space.case_count
    )
    rules = rules.take(apply_threshold("MINIMUM_IMPORTANCE", rules.importance))
    if not len(rules.antecedents):
        cases.report.add_notice(
            f"there is no rule, so predictions follow popularity alone; try a lower {limiting_parameter}"
        )
    return rules
