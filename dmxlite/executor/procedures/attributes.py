"""The procedures that list a model's attributes and their permutation importance."""

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.membership import SupportsClustering
from dmxlite.cases.attributes import Attribute
from dmxlite.common.conversions import TEXT
from dmxlite.common.identifiers import fold_name, quote_name
from dmxlite.content.nodes import NodeType
from dmxlite.evaluation.evaluation_data import select_blocks
from dmxlite.evaluation.importance import compute_permutation_importances, sample_cases, synthesize_cases
from dmxlite.executor.filters import build_case_selector, find_readable_cases
from dmxlite.executor.procedures import Invocation, procedure, targets
from dmxlite.expressions.functions.clusters import CLUSTER

_TARGET_NODES = (
    NodeType.TREE,
    NodeType.REGRESSION_TREE,
    NodeType.PREDICTABLE_ATTRIBUTE,
    NodeType.TS_TREE,
    NodeType.SUBNETWORK,
)
_MAX_NESTED_KEYS = 20


def get_target_node_ids(model: Model) -> dict[str, str]:
    """Map each target's name to the ID of the root of its content subtree."""
    rows = model.rowset
    rows = rows.filter(np.isin(rows["NODE_TYPE"], _TARGET_NODES))[::-1]
    return dict(zip(rows["ATTRIBUTE_NAME"].to_pylist(), rows["NODE_UNIQUE_NAME"].to_pylist(), strict=True))


@procedure(
    "GetPredictableAttributes(model)", "Each target, and the node of the content that models it.", 1, 1
)
def _get_predictable_attributes(call: Invocation) -> pa.RecordBatch:
    model = call.load_predictor().model
    names, nodes = [item.name for item in model.space.targets], get_target_node_ids(model)
    return pa.record_batch(
        {"ATTRIBUTE_NAME": pa.array(names, TEXT), "NODE_UNIQUE_NAME": pa.array(map(nodes.get, names), TEXT)}
    )


@procedure("GetModelAttributes(model)", "The inputs and targets that feature selection kept.", 1, 1)
def _get_model_attributes(call: Invocation) -> pa.RecordBatch:
    space = call.load_predictor().model.space
    selected_indices = np.union1d(space.input_indices, space.target_indices)
    attributes = [space.attributes[index] for index in selected_indices]
    is_input = np.isin(selected_indices, space.input_indices)
    is_predictable = np.isin(selected_indices, space.target_indices)
    key_names = {column.name: column.key.name for column in space.encoder.columns if column.is_table}
    value_names = [item.nested_column or ("" if item.key else item.column) for item in attributes]
    # ADOMD.NET reads these columns by position.
    return pa.record_batch(
        {
            "ATTRIBUTE_ID": pa.array(selected_indices, pa.int32()),
            "ATTRIBUTE_NAME": pa.array([item.name for item in attributes], TEXT),
            "SHORT_NAME": pa.array([item.caption for item in attributes], TEXT),
            "IS_INPUT": is_input,
            "IS_PREDICTABLE": is_predictable,
            "FEATURE_SELECTION": pa.array(4 * is_input + 8 * is_predictable, pa.int32()),
            "KEY_COLUMN": pa.array([key_names.get(item.column, "") for item in attributes], TEXT),
            "VALUE_COLUMN": pa.array(value_names, TEXT),
        }
    )


@procedure(
    "GetAttributeImportance(model [, 'target'])",
    "Per input, how far predictions move when it alone changes, and its share of all such movement.",
    1,
    2,
    is_extension=True,
)
def _get_attribute_importance(call: Invocation) -> pa.RecordBatch:
    model, trained_model = call.resolve_model(), call.load_predictor().model
    targets.reject_time_series(model)
    target_groups = _group_targets(call, trained_model)
    stored = find_readable_cases(model, call.context.catalog.get_structure_of(model))
    if stored is None:
        call.context.diagnostics.add_notice(
            f"the cases of {quote_name(model.name)} are gone, so each input was drawn from its own "
            "distribution"
        )
        cases = synthesize_cases(trained_model.space)
    else:
        cases = sample_cases(
            trained_model.space,
            select_blocks(stored, trained_model.space, build_case_selector(model, stored.codecs)),
        )
    inputs: list[str] = []
    shares: list[float] = []
    changes: list[float] = []
    names: list[str] = []
    for name, attributes in target_groups.items():
        importances = compute_permutation_importances(trained_model, attributes, cases)
        total = sum(importances.values()) or 1
        inputs += importances
        shares += [change / total for change in importances.values()]
        changes += importances.values()
        names += [name] * len(importances)
    return pa.record_batch(
        {
            "ATTRIBUTE_NAME": pa.array(inputs, TEXT),
            "IMPORTANCE": pa.array(shares, pa.float64()),
            "MEAN_CHANGE": pa.array(changes, pa.float64()),
            "TARGET_NAME": pa.array(names, TEXT),
        }
    )


def _group_targets(call: Invocation, trained_model: Model) -> dict[str, list[Attribute]]:
    """Return the targets by column name. A table has its most frequent keys; $CLUSTER has none."""
    space, target_groups = trained_model.space, dict[str, list[Attribute]]()
    for target in targets.list_testable_targets(space):
        target_groups.setdefault(target.column, []).append(target)
    if isinstance(trained_model, SupportsClustering) and (not target_groups or targets.has_argument(call, 1)):
        target_groups[CLUSTER] = []
    if targets.has_argument(call, 1):
        target_groups = {
            name: item for name, item in target_groups.items() if fold_name(name) == call.get_name(1).key
        }
    if not target_groups:
        target = targets.resolve_target(call, call.resolve_model(), space, 1)
        return {target.name: [target]}
    for name, keys in target_groups.items():
        if len(keys) > _MAX_NESTED_KEYS:
            call.context.diagnostics.add_notice(
                f"{quote_name(name)} is rated by the {_MAX_NESTED_KEYS} most frequent of its "
                f"{len(keys):,} keys"
            )
            target_groups[name] = sorted(keys, key=lambda key: space.marginals.get_counts(key)[0])[
                :_MAX_NESTED_KEYS
            ]
    return target_groups
