"""Resolves a procedure's target, state and data set arguments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.cases.training import AttributeSpace, CaseSelector
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.columns import DataType, flatten_columns, has_time_key
from dmxlite.common.errors import DataError, ProgrammingError
from dmxlite.common.identifiers import (
    fold_name,
    format_count,
    normalize_name,
    quote_name,
    quote_string,
    suggest_name,
)
from dmxlite.evaluation.evaluation_data import EvaluationBatch, mark_trained_states
from dmxlite.executor.filters import build_case_selector
from dmxlite.executor.procedures import Invocation
from dmxlite.expressions.states import find_state
from dmxlite.runtime.blocks import Blocks
from dmxlite.syntax.nodes import Reference

TRAINING, TEST, FILTERED = 1, 2, 4


def reject_time_series(model: MiningModel) -> None:
    if has_time_key(model.columns):
        raise ProgrammingError(
            f"{quote_name(model.name)} is a time series model, which has no cases to test one by one",
            hint="compare its historic forecasts with the series: PredictTimeSeries(column, -n, -1)",
        )


def list_testable_targets(space: AttributeSpace) -> list[Attribute]:
    """Return the predictable columns and the keys of predictable tables."""
    return [
        attribute
        for attribute in space.attributes
        if attribute.is_predictable
        and attribute.layout is not StorageLayout.RAGGED
        and attribute.nested_column is None
    ]


def find_target(targets: Sequence[Attribute], name: str) -> Attribute | None:
    """Find a target by its name, or else by the name of its structure column."""
    for normalize in (fold_name, normalize_name):
        named = [attribute for attribute in targets if normalize(attribute.name) == normalize(name)]
        named += [
            attribute
            for attribute in targets
            if attribute.key is None and normalize(attribute.source) == normalize(name)
        ]
        if named:
            return named[0]
    return None


def has_argument(call: Invocation, position: int) -> bool:
    """Return whether the argument is present and not NULL. It may be an unquoted identifier."""
    return position < len(call) and (
        is_identifier_argument(call, position) or call.evaluate_argument(position) is not None
    )


def is_identifier_argument(call: Invocation, position: int) -> bool:

    return isinstance(call.node.arguments[position], Reference)


def resolve_target(call: Invocation, model: MiningModel, space: AttributeSpace, position: int) -> Attribute:
    """Return the target that an argument names, or the model's only target if it is omitted."""
    reject_time_series(model)
    targets, owner = list_testable_targets(space), f"model {quote_name(model.name)}"
    if not targets:
        is_ordered = any(column.is_ordered_table for column in flatten_columns(model.columns))
        hint = "declare a column PREDICT, or rate clusters with SystemGetClusterAccuracyResults"
        raise ProgrammingError(f"{owner} predicts no column", hint=None if is_ordered else hint)
    names = [attribute.name for attribute in targets]
    if not has_argument(call, position):
        scalars = [attribute for attribute in targets if attribute.key is None]
        if len(scalars) == 1:
            return scalars[0]
        raise ProgrammingError(
            f"{owner} has {format_count(len(targets), 'target')}",
            hint=f"name one after the model, such as {quote_string(names[0])}",
        )
    name = call.get_name(position)
    if target := find_target(targets, name.text):
        return target
    if keys := [attribute.name for attribute in targets if fold_name(attribute.column) == name.key]:
        raise ProgrammingError(
            f"{name} is a table", name.span, f"name one key, such as {quote_string(keys[0])}"
        )
    raise ProgrammingError(f"{owner} does not predict {name}", name.span, suggest_name(name.text, names))


def resolve_state(call: Invocation, target: Attribute, position: int) -> int | None:
    """Return the code of the state that an argument names, by value or by content label."""
    value = call.evaluate_argument(position)
    if value is None:
        return None
    if target.is_continuous:
        raise call.create_error(f"takes no state for the continuous {quote_name(target.name)}", position)
    first_code = 0 if target.kind is AttributeKind.EXISTENCE else 1
    return find_state(target, value, call.node.arguments[position].span, first_code)


def evaluate_threshold(call: Invocation, position: int, default: float, minimum: float = 0) -> float:
    threshold: float = call.evaluate_argument(position, DataType.DOUBLE, default)
    if not minimum <= threshold <= 1:
        raise call.create_error("needs a threshold from 0 to 1", position)
    return threshold


def require_discrete_target(call: Invocation, target: Attribute) -> None:
    if target.is_continuous:
        raise ProgrammingError(
            f"{call.definition.name} needs a discrete target, and {quote_name(target.name)} is continuous",
            hint="CALL Evaluate measures estimates",
        )


def evaluate_data_set(call: Invocation, position: int) -> int:
    data_set: int = call.evaluate_argument(position, DataType.LONG, 0)
    if not 0 < data_set < 8 or data_set == FILTERED:
        raise call.create_error(
            "needs a data set: 1 for training, 2 for test, 3 for both, plus 4 to apply the model's filter",
            position,
        )
    return data_set


def build_data_set_selector(model: MiningModel, stored: StoredCases, data_set: int) -> CaseSelector:
    """Return the selector for `data_set`. Nested filters define the model's inputs, so they always apply."""
    if not data_set & TRAINING and not stored.test_count:
        raise ProgrammingError(
            f"structure {quote_name(model.structure)} has no test cases",
            hint="create it WITH HOLDOUT (30 PERCENT), or test on other data: "
            f"CALL Evaluate({quote_name(model.name)}) FROM 'file.csv'",
        )
    effective_model = model if data_set & FILTERED else replace(model, filter=None)
    return build_case_selector(
        effective_model, stored.codecs, bool(data_set & TRAINING), bool(data_set & TEST)
    )


def count_evaluated_cases(
    call: Invocation, owner: str, space: AttributeSpace, target: Attribute, batches: Blocks[EvaluationBatch]
) -> int:
    """Return the case count, or raise if it is 0. Notices count NULL targets and unseen states."""
    unknown = ~mark_trained_states(space, target)

    def count(batch: EvaluationBatch) -> tuple[int, int, int]:
        unseen = 0 if target.is_continuous else int(np.count_nonzero(unknown[batch.actual]))
        return batch.block.size, batch.skipped_count, unseen

    size, skipped, unseen = batches.sum(count)
    name, diagnostics = quote_name(target.name), call.context.diagnostics
    if not size:
        reason = f"{name} is NULL in every case" if skipped else "the source or the filter leaves none"
        raise DataError(f"{owner} has no case to be tested on: {reason}", hint=f"supply cases with {name}")
    if skipped:
        diagnostics.add_notice(f"{owner}: left out {format_count(skipped, 'case')} in which {name} is NULL")
    if unseen:
        diagnostics.add_notice(
            f"{owner}: in {format_count(unseen, 'case')} {name} has a state that training did not see, "
            "which counts as a miss"
        )
    return size
