"""GetClusterCharacteristics, GetClusterDiscrimination and GetClusterProfiles."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.capabilities import AttributeProfile, SupportsClusterProfiles
from dmxlite.algorithms.common.discrimination import GroupCounts, compute_discrimination
from dmxlite.common.arrays import Mask
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.identifiers import quote_name
from dmxlite.content.nodes import ValueType
from dmxlite.executor.procedures import Invocation, procedure
from dmxlite.expressions.functions.clusters import find_cluster, get_cluster_captions
from dmxlite.expressions.predicting import Predictor

# Scripts ask for every profile with the largest 32-bit integer.
_ALL_CLUSTERS = ("", "0", "000", "2147483647")
_COUNT_PATTERN = re.compile(r"[1-9][0-9]{0,18}")


class _ClusterCall(NamedTuple):
    call: Invocation
    predictor: Predictor
    model: SupportsClusterProfiles

    def select_clusters(self, position: int, accepts_count: bool = False) -> Mask:
        """Return a mask of the cluster that an argument names, or of all clusters.

        With `accepts_count`, an integer above the cluster count that is no caption also means all.
        """
        name, positions = (
            self.call.evaluate_argument(position, DataType.TEXT, "").strip(),
            np.arange(len(self.model.supports)),
        )
        is_count = (
            accepts_count
            and _COUNT_PATTERN.fullmatch(name)
            and name not in get_cluster_captions(self.predictor)
        )
        if name in _ALL_CLUSTERS or (is_count and int(name) > len(positions)):
            return positions >= 0
        return np.asarray(positions == find_cluster(self.predictor, name, self.call.node.arguments[position]))

    def evaluate_threshold(self, position: int) -> float:
        threshold = float(self.call.evaluate_argument(position, DataType.DOUBLE, 0.0))
        if not 0 <= threshold <= 1:
            raise self.call.create_error("needs a threshold from 0 to 1", position)
        return threshold


def _bind_cluster_call(call: Invocation) -> _ClusterCall:
    predictor = call.load_predictor()
    if not isinstance(predictor.model, SupportsClusterProfiles):
        raise call.create_error(
            f"needs a clustering model; {quote_name(predictor.name)} uses {predictor.algorithm.name}", 0
        )
    return _ClusterCall(call, predictor, predictor.model)


def _sum_counts(profiles: list[AttributeProfile], cluster_mask: Mask) -> GroupCounts:
    counts, totals = (
        np.array([item.counts for item in profiles]),
        np.array([item.totals for item in profiles]),
    )
    return GroupCounts(counts @ cluster_mask, totals @ cluster_mask)


def _get_labels(profiles: list[AttributeProfile]) -> tuple[list[str], list[str]]:
    return [item.attribute for item in profiles], [item.value for item in profiles]


@procedure(
    "GetClusterCharacteristics(model [, cluster [, threshold]])",
    "A cluster's attribute values, the most frequent first. The cluster '' is the population.",
    1,
    3,
)
def _get_characteristics(call: Invocation) -> pa.RecordBatch:
    cluster_call = _bind_cluster_call(call)
    profiles = list(cluster_call.model.iter_attribute_profiles())
    group = _sum_counts(profiles, cluster_call.select_clusters(1))
    columns = [
        *(pa.array(item, TEXT) for item in _get_labels(profiles)),
        group.shares,
        np.round(group.counts),
    ]
    order = np.argsort(-group.shares, kind="stable")[
        : np.count_nonzero(group.shares > cluster_call.evaluate_threshold(2))
    ]
    return pa.record_batch(columns, ["Attributes", "Values", "Frequency", "Support"]).take(order)


@procedure(
    "GetClusterDiscrimination(model, cluster [, other [, threshold [, normalize]]])",
    "The attribute values that tell two clusters apart. The other cluster '' is all the rest.",
    2,
    5,
)
def _get_discrimination(call: Invocation) -> pa.RecordBatch:
    cluster_call = _bind_cluster_call(call)
    profiles, first, second = (
        list(cluster_call.model.iter_attribute_profiles()),
        cluster_call.select_clusters(1),
        cluster_call.select_clusters(2),
    )
    first, second = (first, ~first) if second.all() else (~second, second) if first.all() else (first, second)
    if not second.any() and len(first) > 1:
        raise call.create_error("needs a cluster to compare", 1)
    groups = _sum_counts(profiles, first), _sum_counts(profiles, second)
    return compute_discrimination(
        *_get_labels(profiles),
        *groups,
        cluster_call.evaluate_threshold(3),
        call.evaluate_argument(4, DataType.BOOLEAN, True),
    )


@procedure(
    "GetClusterProfiles(model [, cluster [, threshold]])",
    "Each attribute's distribution in the population and in a cluster, or for '' in every cluster.",
    1,
    3,
)
def _get_profiles(call: Invocation) -> pa.RecordBatch:
    cluster_call = _bind_cluster_call(call)
    model, cluster_mask, threshold = (
        cluster_call.model,
        cluster_call.select_clusters(1, accepts_count=True),
        cluster_call.evaluate_threshold(2),
    )
    rows = [("", "", 0, "Support", np.append(model.space.case_count, np.round(model.supports[cluster_mask])))]
    for profile in model.iter_attribute_profiles():
        counts, totals = (
            np.append(item.sum(), item[cluster_mask]) for item in (profile.counts, profile.totals)
        )
        if (shares := GroupCounts(counts, totals).shares).max() > threshold:
            rows.append((profile.attribute, profile.value, profile.type, "Probability", shares))
    marginals = model.space.marginals
    for attribute in (item for item in model.profiled_attributes if item.is_continuous):
        _, means, variances = model.get_cluster_distribution(attribute)
        for tag, numbers in (
            ("Mean", np.append(marginals.mean[attribute.index], means[cluster_mask])),
            ("Stdev", np.sqrt(np.append(marginals.variance[attribute.index], variances[cluster_mask]))),
        ):
            rows.append((attribute.name, "", ValueType.CONTINUOUS, tag, numbers))
    attribute_order = {name: index for index, name in enumerate(dict.fromkeys(row[0] for row in rows))}
    *labels, values = zip(*sorted(rows, key=lambda row: attribute_order[row[0]]), strict=True)
    columns = [
        pa.array(item, type) for item, type in zip(labels, (TEXT, TEXT, pa.int32(), TEXT), strict=True)
    ]
    names = ["AttributeName", "AttributeValue", "AttributeValueType", "ValueTag", "Marginal"]
    ids = [model.cluster_ids[index] for index in np.flatnonzero(cluster_mask)]
    return pa.record_batch([*columns, *np.array(values).T], [*names, *ids])
