"""Abbreviates the bucket edges in content labels, which have up to 12 significant digits."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from html import unescape
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import unnest
from dmxlite.common.display import format_significant
from dmxlite.content.nodes import ValueType

_DECIMAL_NUMBER = re.compile(r"\d+\.\d+")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_THRESHOLD = re.compile(r'op="(?:lt|ge)" value="(-?[\d.]+)"><simple-attribute name="([^"]*)"')
_MIN_DIGITS, _MIN_DECIMALS = 4, 2
# A shorter edge stays exact, since the same text may well occur in a name or a state.
_MAX_EXACT_LENGTH = 10


def build_edge_abbreviations(rows: pa.RecordBatch) -> dict[str, str]:
    """Map each long edge in the content `rows` to a text that resolves a tenth of the narrowest bucket."""
    _, distributions = unnest(rows["NODE_DISTRIBUTION"])
    buckets = distributions.filter(pc.equal(distributions["VALUETYPE"], ValueType.DISCRETIZED.value))
    labels = (
        pa.table(buckets).group_by(["ATTRIBUTE_NAME", "ATTRIBUTE_VALUE"], use_threads=False).aggregate([])
    )
    edges_by_attribute = defaultdict[str, set[str]](set)
    for name, label in zip(*(column.to_pylist() for column in labels.columns), strict=True):
        if ":" not in label and "e" not in label:  # neither a time of day nor an exponent
            edges_by_attribute[name].update(_NUMBER.findall(label))
    rules = rows["MARGINAL_RULE"]  # the buckets of a tree's inputs occur only in its conditions
    for rule in rules.filter(pc.match_substring(rules, 'op="')).unique().to_pylist():
        for edge, name in _THRESHOLD.findall(rule):
            edges_by_attribute[unescape(name)].add(edge)
    abbreviations = {}
    for edges in edges_by_attribute.values():
        gaps = (high - low for low, high in pairwise(sorted(set(map(float, edges)))))
        min_gap = min(gaps, default=math.inf)
        for edge in sorted(edge.lstrip("-") for edge in edges):
            if "." in edge and len(edge) > _MAX_EXACT_LENGTH:
                digits = math.ceil(math.log10(max(float(edge) / min_gap, 1))) + 2
                min_digits = max(_MIN_DIGITS, edge.index(".") + _MIN_DECIMALS)
                abbreviations[edge] = format_significant(float(edge), max(digits, min_digits))
    return abbreviations


def abbreviate_edges(text: str, abbreviations: Mapping[str, str]) -> str:
    return _DECIMAL_NUMBER.sub(lambda match: abbreviations.get(match[0], match[0]), text)
