"""The procedures behind a decision: CompareModels, CrossValidate and ProfitCurve."""

import math
from statistics import fmean, stdev

import numpy as np
import pyarrow as pa

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import DataError, ProgrammingError
from dmxlite.common.identifiers import format_count, format_names, normalize_name, quote_name, quote_string
from dmxlite.evaluation.classification import compute_ranking
from dmxlite.evaluation.evaluation_data import select_evaluation_batches
from dmxlite.evaluation.folds import assign_folds
from dmxlite.evaluation.summary import choose_positive_state, compute_measures
from dmxlite.executor.cross_validation import MAX_FOLD_COUNT, iter_fold_models
from dmxlite.executor.procedures import Invocation, procedure, targets
from dmxlite.executor.procedures.labeled_cases import select_test_batches

_DEFAULT_FOLD_COUNT = 5


@procedure(
    "CompareModels(model, model...) [FROM source]",
    "A row per model with the measures of Evaluate, on the source or else each model's holdout.",
    1,
    None,
    is_extension=True,
    takes_source=True,
)
def _compare_models(call: Invocation) -> pa.RecordBatch:
    models = [call.resolve_model(index) for index in range(len(call))]
    trained_models = [call.load_predictor(index).model for index in range(len(call))]
    model_targets = [
        targets.resolve_target(call, model, trained_model.space, len(call))
        for model, trained_model in zip(models, trained_models, strict=True)
    ]
    first_target, first_state = model_targets[0], choose_positive_state(trained_models[0], model_targets[0])
    label = None if first_state is None else first_target.labels[first_state]
    rows = []
    for index, (trained_model, target) in enumerate(zip(trained_models, model_targets, strict=True)):
        names = {normalize_name(target.name), normalize_name(target.source)}
        if target.is_continuous != first_target.is_continuous or names.isdisjoint(
            map(normalize_name, (first_target.name, first_target.source))
        ):
            raise ProgrammingError(
                f"{format_names([models[0].name, models[index].name])} do not predict the same target",
                hint="compare models of one column, all discrete or all continuous",
            )
        # Each model's own minority class could differ, so the first model's is used for all.
        state = target.labels.index(label) if label is not None and label in target.labels else None
        measures = compute_measures(trained_model, target, select_test_batches(call, index, target), state)
        rows.append({measure.name: measure.value for measure in measures})
    if label is not None:
        call.context.diagnostics.add_notice(
            f"positive means {quote_name(first_target.name)} = {quote_string(label)}"
        )
    if call.source is None and len({model.structure for model in models}) > 1:
        call.context.diagnostics.add_notice("each model is tested on the holdout of its own structure")
    columns = {"Model": pa.array([model.name for model in models], TEXT)}
    for name in dict.fromkeys(name for row in rows for name in row):
        columns[name] = pa.array([row.get(name) for row in rows], pa.float64())
    return pa.record_batch(columns)


@procedure(
    "CrossValidate(model [, folds [, 'target']])",
    "The mean and standard deviation of Evaluate's measures over 5 folds of the training cases.",
    1,
    3,
    is_extension=True,
)
def _cross_validate(call: Invocation) -> pa.RecordBatch:
    model, trained_model, context = call.resolve_model(), call.load_predictor().model, call.context
    target = targets.resolve_target(call, model, trained_model.space, 2)
    state = choose_positive_state(trained_model, target)
    fold_count = call.evaluate_argument(1, DataType.LONG, _DEFAULT_FOLD_COUNT)
    if not 2 <= fold_count <= MAX_FOLD_COUNT:
        raise call.create_error(f"needs from 2 to {MAX_FOLD_COUNT} folds, got {fold_count}", 1)
    if fold_count > model.case_count:
        raise DataError(
            f"{format_count(model.case_count, 'case')} cannot fill {fold_count} folds",
            hint="ask for fewer folds",
        )
    stored = context.load_cases(context.catalog.get_structure_of(model), call.node.arguments[0].span)
    key_names = [column.source for column in model.columns if column.is_key]
    folds = assign_folds(stored, fold_count, 0, target.source, key_names)
    values: dict[str, list[float]] = {}
    for fold_model, selector in iter_fold_models(model, stored, folds, fold_count, context.diagnostics):
        fold_target = targets.resolve_target(call, model, fold_model.space, 2)
        batches = select_evaluation_batches(stored, fold_model.space, fold_target, selector)
        owner = f"{quote_name(model.name)}, fold {selector.fold + 1}"
        targets.count_evaluated_cases(call, owner, fold_model.space, fold_target, batches)
        for name, value, _ in compute_measures(fold_model, fold_target, batches, state):
            values.setdefault(name, []).extend([] if value is None else [value])
    if state is not None:
        context.diagnostics.add_notice(
            f"positive means {quote_name(target.name)} = {quote_string(target.labels[state])}"
        )
    samples = values.values()
    return pa.record_batch(
        {
            "Measure": pa.array(values.keys(), TEXT),
            "Mean": pa.array([fmean(sample) if sample else None for sample in samples], pa.float64()),
            "Stdev": pa.array([stdev(sample) if sample[1:] else None for sample in samples], pa.float64()),
        }
    )


@procedure(
    "ProfitCurve(model, state, revenue_per_hit, cost_per_case [, fixed_cost]) [FROM source]",
    "Per threshold: the cases whose probability of the state reaches it, their hits, and the profit.",
    4,
    5,
    is_extension=True,
    takes_source=True,
)
def _get_profit_curve(call: Invocation) -> pa.RecordBatch:
    model, trained_model = call.resolve_model(), call.load_predictor().model
    target = targets.resolve_target(call, model, trained_model.space, len(call))
    targets.require_discrete_target(call, target)
    if (state := targets.resolve_state(call, target, 1)) is None:
        raise call.create_error("needs a state, got NULL", 1)
    revenue, case_cost = (call.evaluate_argument(index, DataType.DOUBLE) for index in (2, 3))
    fixed_cost = call.evaluate_argument(4, DataType.DOUBLE, 0.0)
    for index, amount in enumerate((revenue, case_cost, fixed_cost), 2):
        if amount is None or not 0 <= amount < math.inf:
            raise call.create_error(
                f"needs an amount >= 0, got {'NULL' if amount is None else amount}", index
            )
    ranking = compute_ranking(trained_model, target, select_test_batches(call, 0, target), state)
    case_counts, hit_counts = np.cumsum(ranking.case_counts[::-1]), np.cumsum(ranking.positive_counts[::-1])
    return pa.record_batch(
        {
            "Threshold": ranking.probabilities[::-1],
            "Cases": case_counts,
            "Hits": hit_counts,
            "Profit": hit_counts * revenue - case_counts * case_cost - fixed_cost,
        }
    )
