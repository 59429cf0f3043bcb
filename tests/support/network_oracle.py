"""Recomputes a network's predictions from its CONTENT rowset, with plain loops."""

import math
from xml.etree import ElementTree

import numpy as np

from support.queries import fetch_records

DISCRETIZED, MISSING, EXISTING = 5, 1, 2


def _matches_state(row, value):
    """Return whether `value` belongs to the state of the distribution `row`."""
    label = row["ATTRIBUTE_VALUE"]
    if value is None or row["VALUETYPE"] in (MISSING, EXISTING):
        return (value is None) == (row["VALUETYPE"] == MISSING)
    if row["VALUETYPE"] != DISCRETIZED:
        return label == str(value)
    low, high = (
        ("-inf", label[2:])
        if label[0] == "<"
        else (label[3:], "inf")
        if label[0] == ">"
        else label.split(" - ")
    )
    return float(low) <= value < float(high)


def _compute_preactivation(node, activations):
    rows = [row for row in node["NODE_DISTRIBUTION"] if row["VALUETYPE"] == 7]
    return sum(float(row["ATTRIBUTE_VALUE"]) * activations[row["ATTRIBUTE_NAME"]] for row in rows)


class NetworkReader:
    """A case is a dict by attribute name. `fitted_case_count` smooths the probability of Missing."""

    def __init__(self, con, model, fitted_case_count):
        self._nodes, self._fitted_case_count = {}, fitted_case_count
        for node in fetch_records(con, f"SELECT * FROM {model}.CONTENT"):
            self._nodes.setdefault(node["NODE_TYPE"], []).append(node)
        self._histograms = {}
        for row in self._nodes[24][0]["NODE_DISTRIBUTION"]:
            self._histograms.setdefault(row["ATTRIBUTE_NAME"], []).append(row)

    def _encode_input(self, node, case):
        (row,), histogram = node["NODE_DISTRIBUTION"], self._histograms[node["ATTRIBUTE_NAME"]]
        value = case.get(node["ATTRIBUTE_NAME"])
        if row["VALUETYPE"] == 3:
            low, high = (float(point.get("orig")) for point in ElementTree.fromstring(node["NODE_RULE"]))
            return 0 if value is None or low == high else (2 * value - low - high) / (high - low)
        if not any(
            bucket["SUPPORT"] and (bucket["VALUETYPE"] == 3 or _matches_state(bucket, value))
            for bucket in histogram
        ):
            value = None
        if value is None and not histogram[0]["SUPPORT"]:
            return 0
        state_key = row["ATTRIBUTE_VALUE"], row["VALUETYPE"]
        (frequency,) = (
            bucket["PROBABILITY"]
            for bucket in histogram
            if (bucket["ATTRIBUTE_VALUE"], bucket["VALUETYPE"]) == state_key
        )
        return (
            (_matches_state(row, value) - frequency) / math.sqrt(frequency * (1 - frequency))
            if frequency < 1
            else 0
        )

    def predict(self, target, case):
        """Return the estimate of a continuous target, or the probabilities by label with None for Missing."""
        activations = {"": 1} | {
            node["NODE_NAME"]: self._encode_input(node, case) for node in self._nodes.get(21, [])
        }
        for node in self._nodes.get(22, []):
            activations[node["NODE_NAME"]] = math.tanh(_compute_preactivation(node, activations))
        outputs = [node for node in self._nodes[23] if node["ATTRIBUTE_NAME"] == target]
        logits = np.array([_compute_preactivation(node, activations) for node in outputs])
        if (moments := outputs[0]["NODE_DISTRIBUTION"][-2])["VALUETYPE"] == 3:
            return float(moments["ATTRIBUTE_VALUE"]) + math.sqrt(moments["VARIANCE"]) * logits[0]
        states = [node["NODE_DISTRIBUTION"][-1] for node in outputs]
        labels = [None if row["VALUETYPE"] == MISSING else row["ATTRIBUTE_VALUE"] for row in states]
        missing = 0 if None in labels else 1 / (self._fitted_case_count + len(self._histograms[target]))
        odds = np.exp(logits - logits.max())
        return {None: missing} | dict(zip(labels, (1 - missing) * odds / odds.sum(), strict=True))
