"""Generates and scores rules: one per item of each itemset, with that item as the consequent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.association_rules.lattice import Lattice
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats, Ints, Mask, lengths_to_offsets
from dmxlite.common.stored_schema import stored


@stored(
    "association_rules.rules", "support", "probability", "importance", antecedents="antecedent",
    consequents="consequent", itemsets="itemset",
)  # fmt: skip
class Rules(NamedTuple):
    """Parallel (n_rules,) arrays. `antecedents` and `itemsets` (both sides) index the concatenated levels.

    `consequents` are item IDs. `support` counts the cases with both sides; `probability` is the confidence.
    """

    antecedents: Ints
    consequents: Ints
    itemsets: Ints
    support: Ints
    probability: Floats
    importance: Floats

    def take(self, selection: Ints | Mask) -> Rules:
        return Rules._make(column[selection] for column in self)


def generate_candidate_rules(lattice: Lattice, attributes: Sequence[Attribute]) -> tuple[Ints, Ints, Ints]:
    """Return the antecedents, consequents and itemsets of the valid rules, given each item's attribute.

    The consequent must be predictable, and the antecedent must consist of inputs that do not leak it.
    """
    is_input = np.array([attribute.is_input for attribute in attributes], bool)
    is_predictable = np.array([attribute.is_predictable for attribute in attributes], bool)
    # As in `leaks_target`: a target is leaked by its own column, and a nested key by the rest of its row.
    row_ids = _factorize([(attribute.source, attribute.key) for attribute in attributes])
    column_ids = _factorize([attribute.nested_column for attribute in attributes])
    is_row_key = np.array([attribute.nested_column is None for attribute in attributes], bool)
    level_offsets = lengths_to_offsets(np.array([len(level.items) for level in lattice.levels]))
    # If every item is an input and a target with its own nested row, every rule is valid.
    are_all_valid = is_input.all() and is_predictable.all() and row_ids.max(initial=-1) + 1 == len(row_ids)
    candidates = [(np.zeros(0, np.int64),) * 3]
    for level, ((items, _), subsets) in enumerate(zip(lattice.levels[1:], lattice.subsets[1:], strict=True)):
        item_columns = items.T.astype(np.intp, order="C")
        nodes = np.arange(level_offsets[level + 1], level_offsets[level + 2])
        for position, consequents in enumerate(item_columns):
            is_valid: slice | Mask = slice(None)
            if not are_all_valid:
                antecedents = np.delete(item_columns, position, axis=0)
                leaks = (row_ids[antecedents] == row_ids[consequents]) & (
                    is_row_key[consequents] | (column_ids[antecedents] == column_ids[consequents])
                )
                is_valid = (is_input[antecedents] & ~leaks).all(axis=0) & is_predictable[consequents]
            candidates.append(
                (subsets[position][is_valid] + level_offsets[level], consequents[is_valid], nodes[is_valid])
            )
    antecedents, consequents, itemsets = map(np.concatenate, zip(*candidates, strict=True))
    return antecedents, consequents, itemsets


def score_rules(
    antecedents: Ints, consequents: Ints, itemsets: Ints, supports: Ints, case_count: int
) -> Rules:
    """Compute the statistics of rules from the `supports` of all itemsets.

    Importance is log10 of the smoothed risk ratio P(consequent | antecedent) / P(consequent | no antecedent).
    """
    antecedent_supports, rule_supports = supports[antecedents], supports[itemsets]
    with_antecedent = (rule_supports + 1) / (antecedent_supports + 2)
    without_antecedent = (supports[consequents] - rule_supports + 1) / (case_count - antecedent_supports + 2)
    importance = np.log10(with_antecedent / without_antecedent)
    confidence = rule_supports / antecedent_supports
    return Rules(antecedents, consequents, itemsets, rule_supports, confidence, importance)


def _factorize(values: Sequence[object]) -> Ints:
    """Return an integer code per value, equal for equal values."""
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int32)
