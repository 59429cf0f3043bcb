"""Migrates format 1, which stored the Python names of release 0.1.0. This table is frozen."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class _Migration(NamedTuple):
    tag: str
    renamed_keys: Mapping[str, str] = frozendict()


# Keyed by the full `module:Class`, because short names such as Fitted were not unique.
_MIGRATIONS = {
    "algorithms.association_rules.lattice:Itemsets": _Migration("association_rules.itemsets"),
    "algorithms.association_rules.model:AssociationRules": _Migration(
        "association_rules.model",
        {
            "least_support": "min_support",
            "least_size": "min_itemset_size",
            "most_predictions": "max_prediction_count",
        },
    ),
    "algorithms.association_rules.rules:Rules": _Migration(
        "association_rules.rules", {"left": "antecedent", "right": "consequent", "both": "itemset"}
    ),
    "algorithms.clustering.features:Profile": _Migration("clustering.profile"),
    "algorithms.clustering.model:ClusterModel": _Migration("clustering.model"),
    "algorithms.decision_trees.fitting:Fitted": _Migration("decision_trees.fitted_tree"),
    "algorithms.decision_trees.formulas:Formulas": _Migration(
        "decision_trees.node_regressions", {"used": "is_selected"}
    ),
    "algorithms.decision_trees.model:DecisionTrees": _Migration("decision_trees.model"),
    "algorithms.decision_trees.tree:Tree": _Migration(
        "decision_trees.tree", {"or_missing": "includes_missing"}
    ),
    "algorithms.linear_regression:LinearRegression": _Migration("linear_regression.model"),
    "algorithms.naive_bayes:Dependencies": _Migration("naive_bayes.dependencies"),
    "algorithms.naive_bayes:NaiveBayes": _Migration("naive_bayes.model"),
    "algorithms.neural_network.model:Network": _Migration("neural_network.model"),
    "algorithms.neural_network.subnetwork:Subnetwork": _Migration("neural_network.subnetwork"),
    "algorithms.regression:Formula": _Migration("regression.formula"),
    "algorithms.sequence_clustering.chains:Steps": _Migration("sequence_clustering.transitions"),
    "algorithms.sequence_clustering.model:SequenceModel": _Migration(
        "sequence_clustering.model", {"steps": "transitions"}
    ),
    "algorithms.time_series.arima:Equation": _Migration(
        "time_series.arima_equation", {"parts": "components"}
    ),
    "algorithms.time_series.arima:Part": _Migration("time_series.arima_component"),
    "algorithms.time_series.fitting:Fitted": _Migration("time_series.fitted_series"),
    "algorithms.time_series.model:TimeSeries": _Migration("time_series.model"),
    "algorithms.time_series.panel:Panel": _Migration("time_series.panel"),
    "algorithms.time_series.settings:Settings": _Migration(
        "time_series.settings",
        {
            "hints": "period_hints",
            "detection": "period_sensitivity",
            "lowest": "min_value",
            "highest": "max_value",
        },
    ),
    "algorithms.time_series.timeline:Timeline": _Migration("time_series.timeline", {"writing": "key_format"}),
    "algorithms.time_series.timeline:Unit": _Migration("time_series.step_unit"),
    "algorithms.time_series.timeline:Writing": _Migration("time_series.key_format"),
    "algorithms.time_series.trees:LagTree": _Migration("time_series.lag_tree", {"tested": "split_terms"}),
    "algorithms.time_series.trees:Regression": _Migration("time_series.lag_regression"),
    "cases.codecs:Buckets": _Migration("codec.buckets"),
    "cases.codecs:Numbers": _Migration("codec.numbers"),
    "cases.codecs:States": _Migration("codec.states"),
    "cases.codecs:Table": _Migration("codec.table"),
    "cases.encoder:Encoder": _Migration("cases.encoder", {"kept": "retained_codes"}),
    "cases.marginals:Marginals": _Migration("cases.marginals"),
    "cases.stored:CaseBatch": _Migration("cases.batch"),
    "cases.stored:Holdout": _Migration("cases.holdout", {"cases": "max_cases"}),
    "cases.stored:StoredCases": _Migration(
        "cases.stored_cases", {"size": "case_count", "test_size": "test_count"}
    ),
    "cases.training:Space": _Migration("cases.attribute_space", {"size": "case_count"}),
    "catalog.objects:Binding": _Migration("catalog.binding", {"folder": "base_directory"}),
    "catalog.objects:DataSource": _Migration("catalog.data_source"),
    "catalog.objects:MiningModel": _Migration(
        "catalog.model", {"learned": "trained_model", "settled_parameters": "resolved_parameters"}
    ),
    "catalog.objects:Structure": _Migration("catalog.structure"),
    "columns:BucketMethod": _Migration("column.bucket_method"),
    "columns:Column": _Migration("column.definition"),
    "columns:Content": _Migration("column.content_type"),
    "columns:DataType": _Migration("column.data_type"),
    "columns:Usage": _Migration("column.usage"),
    "sources.locations:Location": _Migration("catalog.location", {"folder": "base_directory"}),
}


def migrate_record(class_path: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the format 2 tag and fields of a format 1 record. An enum has no fields."""
    if class_path not in _MIGRATIONS:
        raise ValueError(f"it names the unknown type {class_path[:60]!r}")
    tag, renamed_keys = _MIGRATIONS[class_path]
    return tag, {renamed_keys.get(key, key): value for key, value in fields.items()}
