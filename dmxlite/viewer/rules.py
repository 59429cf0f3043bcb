"""Tabs of an association model. There may be a million rules, so all work is vectorized."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Ints, lengths_to_offsets, to_numpy, unnest
from dmxlite.content.nodes import NodeType
from dmxlite.viewer.dependencies import MAX_LINKS, Link, build_dependency_tab
from dmxlite.viewer.tabs import Json, Tab

MAX_ROWS = 500_000
_ARROW = " -> "


class _Items(NamedTuple):
    """The distinct items. `labels` are the `captions` without ` = Existing`; `shares` are of all cases."""

    captions: list[str]
    labels: list[str]
    shares: list[float]


class _Itemsets(NamedTuple):
    """Itemset `i` is `item_codes[offsets[i]:offsets[i + 1]]`, which index `labels`."""

    labels: list[str]
    offsets: Ints
    item_codes: Ints

    def serialize(self) -> Json:
        return {"items": self.labels, "offsets": self.offsets, "members": self.item_codes}


def build_rule_tabs(rows: pa.RecordBatch, space: AttributeSpace) -> list[Tab]:
    """Build the tabs from content `rows`. A rule's `left` is an itemset index, its `right` an item code."""
    rule_tab, itemset_tab = Tab("rules", "Rules"), Tab("itemsets", "Itemsets")
    itemset_rows, rules = (
        rows.filter(pc.equal(rows["NODE_TYPE"], node_type.value))
        for node_type in (NodeType.ITEMSET, NodeType.ASSOCIATION_RULE)
    )
    itemset_tab.record_omission(len(itemset_rows) - MAX_ROWS, "rarer itemset")
    rule_tab.record_omission(len(rules) - MAX_ROWS, "less probable rule")
    itemset_rows, rules = itemset_rows[:MAX_ROWS], rules[:MAX_ROWS]
    offsets, item_rows = unnest(itemset_rows["NODE_DISTRIBUTION"])
    rule_offsets, rule_rows = unnest(rules["NODE_DISTRIBUTION"])
    consequent_rows = rule_rows.take(rule_offsets[:-1])
    codes, items = _encode_items(pa.concat_batches([item_rows, consequent_rows]), space)
    itemsets, consequents = _Itemsets(items.labels, offsets, codes[: len(item_rows)]), codes[len(item_rows) :]
    itemset_tab.data = itemsets.serialize() | {
        "support": itemset_rows["NODE_SUPPORT"],
        "cases": space.case_count,
    }

    antecedents, itemsets = _resolve_antecedents(
        rules, consequents, itemset_rows["NODE_UNIQUE_NAME"], itemsets, items
    )
    importance = to_numpy(rules["MSOLAP_NODE_SCORE"])
    rule_tab.data = itemsets.serialize() | {
        "left": antecedents,
        "right": consequents,
        "support": rules["NODE_SUPPORT"],
        "probability": to_numpy(rules["NODE_PROBABILITY"]).round(9),
        "importance": importance.round(9),
        "itemShares": items.shares,
    }

    # A rule with a single antecedent item is a link between two items.
    sources = itemsets.item_codes[itemsets.offsets[antecedents]]
    is_single_item = (np.diff(itemsets.offsets)[antecedents] == 1) & (sources < len(items.labels))
    candidates = np.flatnonzero(is_single_item & (importance > 0))
    strongest = candidates[np.argsort(-importance[candidates], kind="stable")[:MAX_LINKS]]
    links = (
        Link(items.labels[sources[index]], items.labels[consequents[index]], importance[index])
        for index in strongest
    )
    strength_label = "importance of the rule from one item to the other"
    return [
        rule_tab,
        itemset_tab,
        build_dependency_tab(links, strength_label, len(candidates) - len(strongest)),
    ]


def _resolve_antecedents(
    rules: pa.RecordBatch, consequents: Ints, itemset_ids: pa.Array, itemsets: _Itemsets, items: _Items
) -> tuple[Ints, _Itemsets]:
    """Return the itemset index of each rule's antecedent, and `itemsets` extended to include them all.

    An antecedent with no node, as under MINIMUM_ITEMSET_SIZE, is known only from the rule's caption.
    It is appended as an itemset of one item, labelled with that text.
    """
    antecedent_ids = rules["MSOLAP_MODEL_COLUMN"]
    antecedents = to_numpy(pc.index_in(antecedent_ids, itemset_ids).fill_null(-1)).astype(np.int64)
    unresolved = np.flatnonzero(antecedents < 0)
    id_codes = to_numpy(antecedent_ids.take(unresolved).dictionary_encode().indices)
    _, first_indices, inverse = np.unique(id_codes, return_index=True, return_inverse=True)
    antecedents[unresolved] = len(itemset_ids) + inverse
    sample_rules = unresolved[first_indices]
    rule_captions = rules["NODE_CAPTION"].take(sample_rules).to_pylist()
    codes_by_caption = {caption: code for code, caption in enumerate(items.captions)}
    labels, added_codes = list(items.labels), []
    for caption, consequent in zip(rule_captions, consequents[sample_rules], strict=True):
        text = caption.removesuffix(_ARROW + items.captions[consequent])
        added_codes.append(codes_by_caption.get(text, len(labels)))
        if text not in codes_by_caption:
            labels.append(text)
    lengths = np.append(np.diff(itemsets.offsets), np.ones(len(added_codes), np.int64))
    item_codes = np.append(itemsets.item_codes, np.array(added_codes, np.int64))
    return antecedents, _Itemsets(labels, lengths_to_offsets(lengths), item_codes)


def _encode_items(rows: pa.RecordBatch, space: AttributeSpace) -> tuple[Ints, _Items]:
    """Return the item code of each of the distribution `rows`, and the distinct items."""
    names, values = (rows[name].dictionary_encode() for name in ("ATTRIBUTE_NAME", "ATTRIBUTE_VALUE"))
    pairs = to_numpy(names.indices).astype(np.int64) << 32 | to_numpy(values.indices)
    _, first_indices, codes = np.unique(pairs, return_index=True, return_inverse=True)
    attributes_by_name = {attribute.name: attribute for attribute in space.attributes}
    attributes = [attributes_by_name[name] for name in names.take(first_indices).to_pylist()]
    states = values.take(first_indices).to_pylist()
    captions = [f"{attribute.caption} = {state}" for attribute, state in zip(attributes, states, strict=True)]
    caption_counts = Counter(attribute.caption for attribute in space.attributes)

    def format_label(attribute: Attribute, state: str) -> str:
        # The same key in two nested tables has the same caption.
        name = attribute.caption if caption_counts[attribute.caption] == 1 else attribute.name
        is_nested_key = attribute.kind is AttributeKind.EXISTENCE and attribute.key is not None
        return name if is_nested_key else f"{name} = {state or '(blank)'}"

    @cache
    def compute_shares(name: str) -> dict[str, float]:
        attribute = attributes_by_name[name]
        shares = space.marginals.get_counts(attribute) / space.case_count
        return dict(zip(attribute.labels, shares.tolist(), strict=True))

    shares = [
        compute_shares(attribute.name)[state] for attribute, state in zip(attributes, states, strict=True)
    ]
    return codes, _Items(captions, list(map(format_label, attributes, states, strict=True)), shares)
