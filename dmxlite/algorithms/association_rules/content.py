"""The content of an association model: a root, the itemsets by support, and the rules by probability."""

from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.association_rules.captions import CaptionFormatter, concatenate_strings
from dmxlite.algorithms.association_rules.rule_base import RuleBase
from dmxlite.cases.attributes import AttributeKind
from dmxlite.common.arrays import Floats, Ints, nest, take_ragged
from dmxlite.common.conversions import TEXT, VARIANT, format_number
from dmxlite.common.errors import DataError
from dmxlite.content.nodes import ContentNode, NodeType, ValueType
from dmxlite.content.rowset import CONTENT_SCHEMA, DISTRIBUTION_SCHEMA
from dmxlite.content.xml import escape_xml
from dmxlite.runtime.thread_pool import map_in_order

type Columns = dict[str, Any]

_TITLE = "Association Rules Model"
_MAX_TEXT_BYTES = 1_500_000_000  # an Arrow string array holds at most 2 GiB
_XML_BYTES_PER_RULE = 100
_CONFIDENCE_DIGITS = 6
_BLANK_COLUMNS = ("ATTRIBUTE_NAME", "MARGINAL_RULE", "MSOLAP_NODE_SHORT_CAPTION")
_NODE_COLUMNS = (
    *("NODE_UNIQUE_NAME", "NODE_TYPE", "PARENT_UNIQUE_NAME", "ATTRIBUTE_NAME", "NODE_CAPTION"),
    *("NODE_DESCRIPTION", "NODE_RULE", "MARGINAL_RULE", "NODE_PROBABILITY", "MARGINAL_PROBABILITY"),
    *("NODE_DISTRIBUTION", "NODE_SUPPORT", "MSOLAP_MODEL_COLUMN", "MSOLAP_NODE_SCORE"),
)


def _format_numbers(numbers: Ints | Floats) -> pa.Array:
    return pa.array(numbers).cast(TEXT)


def _repeat_string(value: str | None, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, TEXT), count)


def build_rowset(rule_base: RuleBase) -> pa.RecordBatch:
    """Build the content rowset column by column: the root, then the itemsets, then the rules."""
    rules, item_captions = rule_base.rules, rule_base.item_captions
    captions = xml_captions = CaptionFormatter(rule_base, item_captions)
    if escape_xml(all_text := "".join(item_captions)) != all_text:
        xml_captions = CaptionFormatter(rule_base, list(map(escape_xml, item_captions)))
    if xml_captions.count_rule_bytes() + _XML_BYTES_PER_RULE * len(rules.antecedents) > _MAX_TEXT_BYTES:
        raise DataError(
            f"the text of {len(rules.antecedents):,} rules is more than the limit of "
            f"{_MAX_TEXT_BYTES:,} bytes",
            hint="raise MINIMUM_SUPPORT or MINIMUM_PROBABILITY, or lower MAXIMUM_ITEMSET_SIZE",
        )
    listed_itemsets = captions.sort_itemsets()
    listed_itemsets = listed_itemsets[
        np.diff(rule_base.item_offsets).take(listed_itemsets) >= rule_base.min_itemset_size
    ]
    builders = (
        partial(_build_caption_columns, rule_base, listed_itemsets, captions),
        partial(_build_statistic_columns, rule_base, listed_itemsets),
        partial(_build_rule_columns, rule_base, len(listed_itemsets), xml_captions),
        partial(_build_hierarchy_columns, rule_base, listed_itemsets),
    )
    columns = ChainMap(*map_in_order(lambda build: build(), builders))
    nulls = pa.nulls(1 + len(listed_itemsets) + len(rules.antecedents), TEXT)
    return pa.record_batch([columns.get(name, nulls) for name in CONTENT_SCHEMA.names], schema=CONTENT_SCHEMA)


def _build_hierarchy_columns(rule_base: RuleBase, listed_itemsets: Ints) -> Columns:
    counts = [1, len(listed_itemsets), len(rule_base.rules.antecedents)]
    ids = _format_numbers(
        np.concatenate([[0], listed_itemsets + 1, np.arange(counts[2]) + rule_base.first_rule_id])
    )
    types = np.array([NodeType.MODEL, NodeType.ITEMSET, NodeType.ASSOCIATION_RULE], np.int32)
    return dict.fromkeys(_BLANK_COLUMNS, _repeat_string("", len(ids))) | {
        "NODE_NAME": ids,
        "NODE_UNIQUE_NAME": ids,
        "NODE_TYPE": types.repeat(counts),
        "PARENT_UNIQUE_NAME": pa.concat_arrays([_repeat_string(None, 1), _repeat_string("0", len(ids) - 1)]),
        "CHILDREN_CARDINALITY": np.array([len(ids) - 1, 0, 0], np.uint32).repeat(counts),
    }


def _build_caption_columns(rule_base: RuleBase, listed_itemsets: Ints, captions: CaptionFormatter) -> Columns:
    summary = [f"ITEMSET_COUNT={len(listed_itemsets)}", f"RULE_COUNT={len(rule_base.rules.antecedents)}"] + [
        f"{end}_{name}={format_number(value)}"
        for name, bounds in rule_base.compute_statistic_ranges().items()
        for end, value in zip(("MIN", "MAX"), bounds, strict=True)
    ]
    node_captions = captions.format_itemsets(listed_itemsets), captions.format_rules()
    return {
        name: pa.concat_arrays([_repeat_string(root, 1), *node_captions])
        for name, root in (("NODE_CAPTION", _TITLE), ("NODE_DESCRIPTION", "; ".join([_TITLE, *summary])))
    }


def _build_rule_columns(rule_base: RuleBase, itemset_count: int, xml_captions: CaptionFormatter) -> Columns:
    rules, blank = rule_base.rules, _repeat_string("", 1 + itemset_count)
    scale = 10 ** (_CONFIDENCE_DIGITS - 1 - np.floor(np.log10(rules.probability)))
    confidence = _format_numbers(np.round(rules.probability * scale) / scale)
    antecedent_ids = _format_numbers(rules.antecedents + 1)
    length = _format_numbers(np.diff(rule_base.item_offsets)[rules.itemsets])
    support = _format_numbers(rules.support)
    xml = concatenate_strings(
        *('<AssocRule support="', support, '" confidence="', confidence, '" length="', length),
        *('" LHS_ID="', antecedent_ids, '" rule="', xml_captions.format_rules(), '"/>'),
    )
    return {
        "NODE_RULE": pa.concat_arrays([blank, xml]),
        "MSOLAP_MODEL_COLUMN": pa.concat_arrays([blank, antecedent_ids]),
    }


def _build_statistic_columns(rule_base: RuleBase, listed_itemsets: Ints) -> Columns:
    rules, probabilities = rule_base.rules, rule_base.supports / rule_base.space.case_count
    offsets, indices = take_ragged(rule_base.item_offsets, listed_itemsets)
    items = rule_base.flat_items.take(indices).astype(np.intp)
    probability = np.concatenate([[0], probabilities[listed_itemsets], rules.probability])
    scores = np.multiply.reduceat(probabilities.take(items), offsets[:-1]) / probabilities[listed_itemsets]
    return {
        "NODE_PROBABILITY": probability,
        "MARGINAL_PROBABILITY": probability,
        "NODE_SUPPORT": np.concatenate(
            [[float(rule_base.space.case_count)], rule_base.supports[listed_itemsets], rules.support]
        ),
        "MSOLAP_NODE_SCORE": np.concatenate([[0], scores, rules.importance]),
        "NODE_DISTRIBUTION": _build_distributions(rule_base, offsets, items),
    }


def _build_distributions(rule_base: RuleBase, offsets: Ints, items: Ints) -> pa.Array:
    """Return a row per item of each itemset, and two per rule: its consequent and that item's node ID."""
    rules, item_count = rule_base.rules, len(rule_base.item_states)
    attributes = [rule_base.space.attributes[index] for index in rule_base.item_attributes.tolist()]
    labels = [
        attribute.labels[state]
        for attribute, state in zip(attributes, rule_base.item_states.tolist(), strict=True)
    ]
    value_types = np.where(
        [attribute.kind is AttributeKind.DISCRETIZED for attribute in attributes],
        ValueType.DISCRETIZED,
        ValueType.DISCRETE,
    )
    # An index below `item_count` selects an item, and the others the node ID of that item.
    rows: Ints = np.concatenate(
        [items, np.column_stack([rules.consequents, rules.consequents + item_count]).ravel()]
    )
    supports = np.append(rule_base.itemsets[0].supports, np.zeros(item_count)).take(rows)
    probabilities = supports / rule_base.space.case_count
    supports[len(items) :: 2], probabilities[len(items) :: 2] = rules.support, rules.probability
    columns = [
        pa.array([attribute.name for attribute in attributes] * 2, TEXT).take(rows),
        pa.concat_arrays(
            [pa.array(labels, VARIANT), _format_numbers(np.arange(1, item_count + 1)).cast(VARIANT)]
        ).take(rows),
        *map(pa.array, (supports, probabilities, np.zeros(len(rows)))),
        pa.array(np.append(value_types, np.full(item_count, ValueType.NODE_ID)).astype(np.int32).take(rows)),
    ]
    ends = np.concatenate([[0], offsets, len(items) + 2 * np.arange(1, len(rules.antecedents) + 1)])
    return nest(ends, columns, list(DISTRIBUTION_SCHEMA))


def iter_rowset_nodes(rows: pa.RecordBatch) -> Iterator[ContentNode]:
    """Convert the content rowset back to nodes."""
    for cells in rows.select(_NODE_COLUMNS).to_pylist():
        node = ContentNode(*cells.values())
        yield node._replace(
            type=NodeType(node.type),
            distribution=[tuple(row.values()) for row in cells["NODE_DISTRIBUTION"]],
        )
