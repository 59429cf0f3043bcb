"""The procedures behind the Naive Bayes viewer of SSAS."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.algorithms.common.capabilities import SupportsConditionalCounts
from dmxlite.algorithms.common.discrimination import GroupCounts, compute_discrimination
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Mask
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, format_value
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name, quote_string
from dmxlite.executor.procedures import Invocation, procedure, targets
from dmxlite.executor.procedures.attributes import get_target_node_ids

_MISSING, _STATE, _OTHER_STATES = 0, 1, 2


class _Target(NamedTuple):
    """The target that a call's second argument names, by its node or by its own name."""

    call: Invocation
    model: SupportsConditionalCounts
    attribute: Attribute
    node: str

    @classmethod
    def from_call(cls, call: Invocation) -> _Target:
        predictor = call.load_predictor()
        model, argument = predictor.model, _get_node_argument(call, 1)
        if not isinstance(model, SupportsConditionalCounts):
            raise ProgrammingError(
                f"{call.definition.name} needs a Microsoft_Naive_Bayes model, "
                f"and {quote_name(predictor.name)} uses {predictor.algorithm.name}",
                hint="CALL GetAttributeImportance works for every model that predicts",
            )
        nodes = get_target_node_ids(predictor.model)
        by_node = (
            attribute for attribute in model.space.targets if nodes[attribute.name] == argument.lower()
        )
        target = next(by_node, None) or targets.find_target(model.space.targets, argument)
        if target is None:
            raise ProgrammingError(
                f"model {quote_name(predictor.name)} has no predictable node {quote_string(argument)}",
                call.node.arguments[1].span,
                f"CALL GetPredictableAttributes({quote_string(predictor.name)}) lists them",
            )
        return cls(call, model, target, nodes[target.name])

    @property
    def inputs(self) -> list[Attribute]:
        return list(self.model.get_conditional_counts(self.attribute).inputs)

    def list_input_states(self) -> tuple[list[str], list[str]]:
        """Return the attribute name and the state label of each row of the conditional counts."""
        inputs = self.inputs
        return [attribute.name for attribute in inputs for _ in attribute.labels], [
            label for attribute in inputs for label in attribute.labels
        ]

    def select_states(self, position: int) -> Mask | None:
        """Return a mask of the target states that a value and its type select; None for all other states."""
        type = self.call.evaluate_argument(position + 1, DataType.LONG, _STATE)
        if type == _OTHER_STATES:
            return None
        code = 0 if type == _MISSING else targets.resolve_state(self.call, self.attribute, position) or 0
        if type not in (_MISSING, _STATE):
            raise self.call.create_error(
                "needs a type: 0 for Missing, 1 for a state, 2 for all others", position + 1
            )
        mask: Mask = np.arange(self.attribute.state_count) == code
        return mask

    def sum_counts(self, states: Mask) -> GroupCounts:
        counts = self.model.get_conditional_counts(self.attribute).counts[:, states].sum(axis=1)
        total = self.model.space.marginals.get_counts(self.attribute)[states].sum()
        return GroupCounts(counts.astype(np.float64), float(total))


def _get_node_argument(call: Invocation, position: int) -> str:
    """Return a name or a node ID, which may be written as a number."""
    return (
        call.get_name(position).text
        if targets.is_identifier_argument(call, position)
        else format_value(call.evaluate_argument(position))
    )


@procedure("GetAttributeValues(model, node)", "Naive Bayes: the states of a target, Missing first.", 2, 2)
def _get_attribute_values(call: Invocation) -> pa.RecordBatch:
    return pa.record_batch({"AttributeValue": pa.array(_Target.from_call(call).attribute.labels, TEXT)})


@procedure(
    "GetAttributeCharacteristics(model, node, value, type, threshold)",
    "Naive Bayes: how often each input state occurs among the cases of a target's state.",
    3,
    5,
)
def _get_attribute_characteristics(call: Invocation) -> pa.RecordBatch:
    target = _Target.from_call(call)
    states = target.select_states(2)
    sum_counts = target.sum_counts(np.ones(target.attribute.state_count, bool) if states is None else states)
    selected_indices = np.flatnonzero(sum_counts.shares > targets.evaluate_threshold(call, 4, 0))
    names, values = (pa.array(attribute, TEXT) for attribute in target.list_input_states())
    rows = {
        "Attributes": names,
        "Values": values,
        "Frequency": sum_counts.shares,
        "Support": sum_counts.counts,
    }
    return pa.record_batch(rows).take(
        selected_indices[np.argsort(-sum_counts.shares[selected_indices], kind="stable")]
    )


@procedure(
    "GetAttributeDiscrimination(model, node, value1, type1, value2, type2, threshold, normalize)",
    "Naive Bayes: the input states that tell two states of a target apart; positive favours the first.",
    6,
    8,
)
def _get_attribute_discrimination(call: Invocation) -> pa.RecordBatch:
    target = _Target.from_call(call)
    first, second = target.select_states(2), target.select_states(4)
    named = second if first is None else first
    if named is None:
        raise call.create_error("needs a state on one side", 5)
    groups = (target.sum_counts(~named if states is None else states) for states in (first, second))
    threshold, normalize = (
        targets.evaluate_threshold(call, 6, 0),
        call.evaluate_argument(7, DataType.BOOLEAN, True),
    )
    return compute_discrimination(
        *target.list_input_states(), next(groups), next(groups), threshold, normalize
    )


@procedure(
    "GetAttributeHistogram(model, node, input)",
    "Naive Bayes: the cases of each pair of an input's state and the target's.",
    3,
    3,
)
def _get_attribute_histogram(call: Invocation) -> pa.RecordBatch:
    target, argument = _Target.from_call(call), _get_node_argument(call, 2)
    rows = call.load_predictor().model.rowset
    rows = rows.filter(pc.equal(rows["PARENT_UNIQUE_NAME"], target.node))
    by_node = dict(zip(rows["NODE_UNIQUE_NAME"].to_pylist(), target.inputs, strict=True))
    input = by_node.get(argument.lower()) or targets.find_target(target.inputs, argument)
    if input is None:
        raise ProgrammingError(
            f"{quote_name(target.attribute.name)} has no input node {quote_string(argument)}",
            call.node.arguments[2].span,
            f"its inputs are the children of node {quote_string(target.node)} in the model's CONTENT",
        )
    row_mask = [name == input.name for name in target.list_input_states()[0]]
    counts = target.model.get_conditional_counts(target.attribute).counts[row_mask].T
    target_codes, states = np.indices(counts.shape).reshape(2, -1)
    return pa.record_batch(
        {
            "PredictableValue": pa.array(target.attribute.labels, TEXT).take(target_codes),
            "AttributeName": pa.array([input.name] * counts.size, TEXT),
            "AttributeValue": pa.array(input.labels, TEXT).take(states),
            "Support": counts.ravel().astype(np.float64),
            "Probability": (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).ravel(),
        }
    )
