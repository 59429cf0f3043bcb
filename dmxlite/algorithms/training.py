"""The training pipeline that all algorithms share: encoding, target validation and feature selection."""

from collections.abc import Mapping
from functools import partial

from dmxlite.algorithms.base import Algorithm, Model
from dmxlite.algorithms.common.feature_selection import select_features
from dmxlite.algorithms.common.parameters import Parameters, ParameterValue
from dmxlite.algorithms.common.regression import parse_forced_regressors
from dmxlite.algorithms.common.scores import ScoreMethod
from dmxlite.cases.attributes import AttributeKind, StorageLayout
from dmxlite.cases.state_selection import StateLimit
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.cases.training import AttributeSpace, CaseSelector, prepare_cases
from dmxlite.common import limits
from dmxlite.common.columns import Column
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.runtime.thread_pool import single_threaded_blas


def train_model(
    algorithm: Algorithm,
    explicit_values: Mapping[str, ParameterValue],
    columns: tuple[Column, ...],
    stored: StoredCases,
    select_cases: CaseSelector,
    report: Diagnostics,
    has_case_filter: bool = False,
) -> Model:
    """Return a model trained on the cases of `stored` that `select_cases` selects."""
    parameters = Parameters(algorithm.parameters, explicit_values)
    state_limit = StateLimit(
        parameters.get("MAXIMUM_STATES", 0),
        None if "MAXIMUM_STATES" in explicit_values else partial(algorithm.get_state_budget, parameters),
    )
    with single_threaded_blas():
        cases = prepare_cases(stored, columns, select_cases, state_limit, report, has_case_filter)
        _validate_targets(algorithm, cases.space)
        cases = select_features(
            cases,
            parameters.get("MAXIMUM_INPUT_ATTRIBUTES", 0),
            parameters.get("MAXIMUM_OUTPUT_ATTRIBUTES", 0),
            ScoreMethod(parameters.get("SCORE_METHOD", ScoreMethod.BDE)) if algorithm.needs_target else None,
            parse_forced_regressors(columns, parameters),
        )
        return algorithm.train(cases, parameters)


def collect_resolved_parameters(
    algorithm: Algorithm, explicit_values: Mapping[str, ParameterValue], model: Model
) -> dict[str, ParameterValue]:
    """Return the data-dependent parameter values, including state limits above their defaults."""
    unset = {
        parameter.name: parameter.default
        for parameter in algorithm.parameters
        if parameter.name not in explicit_values
    }
    state_counts = {
        name: count
        for name, count in model.count_input_states().items()
        if isinstance(default := unset.get(name), int) and count > default
    }
    return {**state_counts, **model.get_resolved_parameters()}


def _validate_targets(algorithm: Algorithm, space: AttributeSpace) -> None:
    if not space.attributes or (algorithm.needs_target and not space.targets):
        raise DataError(
            "the nested table has no rows in the training cases",
            hint="check the RELATE columns of the SHAPE, and the table's filter",
        )
    for target in space.targets:
        if target.layout is not StorageLayout.DENSE or target.kind is AttributeKind.EXISTENCE:
            continue
        if space.marginals.get_counts(target)[0] == space.case_count:
            raise DataError(
                f"the target {quote_name(target.name)} is NULL in every training case",
                hint="bind it to a source column that has values",
            )
        if target.state_count - 1 > limits.MAX_TARGET_STATES:
            raise DataError(
                f"the target {quote_name(target.name)} has {target.state_count - 1:,} states; "
                f"the limit is {limits.MAX_TARGET_STATES:,}",
                hint="declare a number CONTINUOUS or DISCRETIZED, or group the rare states",
            )
