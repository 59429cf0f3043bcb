"""The procedures that test a time series model: Backtest, and Evaluate on actual values."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.forecasts import (
    NewCases,
    SupportsForecasting,
    check_regressors,
    get_column_label,
    get_time_attribute,
    list_series_keys,
)
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.training import AttributeSpace
from dmxlite.common import limits
from dmxlite.common.arrays import concat_rowset
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, from_numbers
from dmxlite.common.errors import DataError, ProgrammingError, attach_span
from dmxlite.common.identifiers import fold_name, format_count, format_names, quote_name, suggest_name
from dmxlite.evaluation.forecasts import MEASURE_NAMES, ForecastWindow, score_windows
from dmxlite.executor.derived_source import apply_transform
from dmxlite.executor.operators.forecast import build_new_cases
from dmxlite.executor.procedures import Invocation, procedure, targets
from dmxlite.executor.query import open_source
from dmxlite.planner.column_mapping import map_by_name
from dmxlite.planner.node import SourceNode


@procedure(
    "Backtest(model, horizon [, window_count])",
    "Retrains a time series model without its last slices, and measures each series' forecasts of them.",
    2,
    3,
    is_extension=True,
)
def _backtest(call: Invocation) -> pa.RecordBatch:
    predictor = call.load_predictor()
    model, space = predictor.model, predictor.model.space
    if not isinstance(model, SupportsForecasting):
        raise ProgrammingError(
            f"Backtest needs a time series model, and {quote_name(predictor.name)} is not one",
            hint=f"use CALL Evaluate({quote_name(predictor.name)})",
        )
    horizon, window_count = (
        call.evaluate_argument(1, DataType.LONG, 0),
        call.evaluate_argument(2, DataType.LONG, 1),
    )
    for index, (name, value) in enumerate((("horizon", horizon), ("window_count", window_count)), 1):
        if value < 1:
            raise call.create_error(f"needs a {name} >= 1, got {value}", index)
    histories = {target: model.get_history(target).values for target in space.targets}
    slice_count = histories[space.targets[0]].shape[1]
    if horizon * window_count > slice_count - 2:
        raise DataError(
            f"{format_count(window_count, 'window')} of {format_count(horizon, 'step')} leave fewer than 2 "
            f"of the {slice_count:,} time slices to train on",
            hint="lower horizon or window_count",
        )
    windows: dict[Attribute, list[ForecastWindow]] = {target: [] for target in space.targets}
    call.context.diagnostics.begin_task(f"backtesting {predictor.name}")
    for window_index in range(window_count):
        origin = slice_count - horizon * (window_index + 1)
        forecasts = model.backtest(slice_count - origin, horizon)
        for target, values in histories.items():
            actual = values[:, origin : origin + horizon]
            windows[target].append(ForecastWindow(forecasts[target.index], values[:, :origin], actual))
        call.context.diagnostics.report_progress((window_index + 1) / window_count)
    return _build_result(model, space, windows)


def evaluate_forecasts(call: Invocation) -> pa.RecordBatch:
    """Run Evaluate on a time series model. The source's rows are matched to the steps by their times."""
    predictor = call.load_predictor()
    model, space, name = predictor.model, predictor.model.space, quote_name(predictor.name)
    assert isinstance(model, SupportsForecasting)
    if call.source is None:
        raise ProgrammingError(
            f"{name} is a time series model, which has no cases to test one by one",
            hint=f"write CALL Backtest({name}, 12), or CALL Evaluate({name}) FROM 'later_values.csv'",
        )
    if len(call) > 2:
        raise call.create_error("takes no state for a time series model", 2)
    with attach_span(call.source.span):
        actuals = _read_actuals(call, call.source, model, space)
    steps = model.compute_step_offsets(actuals.series, actuals.times).astype(np.int64)
    step_count, codes = int(steps.max()) + 1, model.get_series_codes()
    regressors = {
        index: values for index, values in actuals.values.items() if space.attributes[index].is_regressor
    }
    forecasts = model.forecast(1, step_count, actuals._replace(values=regressors))
    last_steps = np.zeros(len(codes), np.int64)
    np.maximum.at(last_steps, actuals.series, steps + 1)
    windows = {}
    for target in _select_targets(call, space, actuals):
        forecast, actual = forecasts[target.index], np.full((len(codes), step_count), np.nan)
        actual[actuals.series, steps] = actuals.values[target.index]
        needed = forecast.missing_regressors * (forecast.missing_regressors <= last_steps[:, None])
        check_regressors(space, codes, forecast._replace(missing_regressors=needed), np.arange(len(codes)))
        windows[target] = [ForecastWindow(forecast, model.get_history(target).values, actual)]
    return _build_result(model, space, windows)


def _select_targets(call: Invocation, space: AttributeSpace, actuals: NewCases) -> list[Attribute]:
    """Return the target that the call names, or else every target that the source has."""
    selected, labels = list(space.targets), list(map(get_column_label, space.targets))
    if targets.has_argument(call, 1):
        name = call.get_name(1)
        selected = [target for target in selected if fold_name(get_column_label(target)) == name.key]
        if not selected:
            raise ProgrammingError(
                f"the model does not predict {name}", name.span, suggest_name(name.text, labels)
            )
    if not (supplied := [target for target in selected if target.index in actuals.values]):
        raise ProgrammingError(
            f"the source has no column for {format_names(map(get_column_label, selected))}"
        )
    return supplied


def _read_actuals(
    call: Invocation, node: SourceNode, model: SupportsForecasting, space: AttributeSpace
) -> NewCases:
    """Return the rows of the source that lie after the training data, each on a time slice."""
    source, time_name = open_source(node, call.context), quote_name(get_time_attribute(space).name)
    mappings = map_by_name(space.encoder.columns, source.columns, required=False)
    transform = call.load_predictor().transform
    source, mappings = apply_transform(
        transform, space.encoder.columns, mappings, source, node.span, call.context
    )
    batch = concat_rowset(source.read([mapping.request for mapping in mappings]))
    actuals, _ = build_new_cases(space, model.get_series_codes(), mappings, batch)
    if not actuals.has_dates:
        raise ProgrammingError(f"the source has no column for the time key {time_name}")
    offsets = model.compute_step_offsets(actuals.series, actuals.times)
    is_future = offsets >= 0
    if not is_future.any():
        raise DataError(
            f"the source has no {time_name} after the training data",
            hint="CALL Backtest tests a model on its own history",
        )
    if (offsets[is_future] % 1).any() or offsets.max() >= limits.MAX_FORECAST_STEPS:
        raise DataError(f"a {time_name} of the source is not one of the model's next time slices")
    if unused_count := int(np.count_nonzero(~is_future)):
        call.context.diagnostics.add_notice(
            f"left out {format_count(unused_count, 'row')} dated within the training data"
        )
    values = {index: column[is_future] for index, column in actuals.values.items()}
    return NewCases(actuals.series[is_future], actuals.times[is_future], values, True)


def _build_result(
    model: SupportsForecasting, space: AttributeSpace, windows: Mapping[Attribute, Sequence[ForecastWindow]]
) -> pa.RecordBatch:
    """Return a row per series and target, with the keys, the measures and the number of tested points."""
    scores = [
        score_windows(target_windows, model.get_history(target).periods, target.type is DataType.LONG)
        for target, target_windows in windows.items()
    ]
    measures, counts = (np.stack(arrays, axis=-1) for arrays in zip(*scores, strict=True))
    keys, codes = list_series_keys(space), model.get_series_codes().repeat(len(windows), axis=0)
    columns = [key.values.take(codes[:, position]) for position, key in enumerate(keys)]
    columns.append(pa.array(list(map(get_column_label, windows)) * len(counts), TEXT))
    columns += [from_numbers(values.ravel(), DataType.DOUBLE) for values in measures]
    names = [*(key.name for key in keys), "Target", *MEASURE_NAMES, "Points"]
    return pa.record_batch([*columns, pa.array(counts.ravel())], names)
