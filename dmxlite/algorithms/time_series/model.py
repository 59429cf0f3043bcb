"""The trained time series model: its history, its fitted equations and trees, and its forecasts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.forecasts import (
    Forecast,
    History,
    NewCases,
    check_regressors,
    get_column_label,
    list_series_keys,
    match_series,
)
from dmxlite.algorithms.common.predictions import NumberPrediction, broadcast_row_indices
from dmxlite.algorithms.time_series.content import NodeIds, iter_content_nodes
from dmxlite.algorithms.time_series.fitting import FittedSeries, compute_panel_effects, fit_series
from dmxlite.algorithms.time_series.forecasting import (
    ForecastInputs,
    StepForecasts,
    compute_skewness,
    forecast_steps,
)
from dmxlite.algorithms.time_series.lag_trees import Forest
from dmxlite.algorithms.time_series.new_cases import align_new_cases, find_steps, shift_history
from dmxlite.algorithms.time_series.panel import Panel, VariableNames
from dmxlite.algorithms.time_series.settings import Settings
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.common import limits
from dmxlite.common.arrays import Floats, Ints, Mask
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import NotSupportedError, ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode
from dmxlite.runtime.thread_pool import single_threaded_blas


@stored("time_series.model", "space", "panel", "settings", "fitted")
@dataclass(frozen=True, eq=False)
class TimeSeriesModel(Model):
    """Unlike other models, this one stores its cases' values, because forecasts depend on them."""

    panel: Panel
    settings: Settings
    fitted: FittedSeries

    @cached_property
    def _names(self) -> VariableNames:
        return VariableNames(self.space, self.panel.key_codes)

    @cached_property
    def _forest(self) -> Forest:
        return Forest(self.fitted.trees)

    @cached_property
    def _ids(self) -> NodeIds:
        return NodeIds(self.fitted, self._names, len(self.panel.values))

    @cached_property
    def _node_ids(self) -> pa.Array:
        """The IDs of the forest's nodes, followed by each variable's root ID."""
        node_ids = [
            node_id for variable in self.fitted.trees for node_id in self._ids.list_tree_ids(variable)
        ]
        return pa.array([*node_ids, *map(self._ids.get_root_id, range(len(self.panel.values)))], TEXT)

    @cached_property
    def _historic_forecasts(self) -> dict[int, StepForecasts]:
        """A cache of the historic models' forecasts, by model number."""
        return {}

    @cached_property
    def _next_forecasts(self) -> dict[int, Forecast]:
        return self.forecast(1, 1)

    def build_content(self) -> Iterator[ContentNode]:
        return iter_content_nodes(self.fitted, self.panel, self._names, self._ids)

    def predict(self, block: Block, target: Attribute) -> NumberPrediction:
        """Return the next step of the series that each case names; the default is the first series."""
        series, codes = broadcast_row_indices(block.size), self.panel.key_codes
        if keys := list_series_keys(self.space):
            series = match_series(codes, np.column_stack(list(map(block.get_column, keys)))).clip(0)
        forecast = self._next_forecasts[target.index]
        check_regressors(self.space, codes, forecast, series)
        return forecast.get_first_step(series, len(self.panel.timeline))

    def get_series_codes(self) -> Ints:
        return self.panel.key_codes

    def get_history(self, column: Attribute) -> History:
        variables = self._get_variable_slice(column)
        declared_periods = (*self.settings.period_hints, *self.panel.timeline.calendar_periods)
        periods = [
            (*declared_periods, *self.fitted.periods.get(variable, ()), 1)[0]
            for variable in range(len(self.panel.values))[variables]
        ]
        return History(
            self.panel.timeline.times, self.panel.values[variables], self.panel.end_lags, np.array(periods)
        )

    def compute_step_offsets(self, series: Ints, times: Floats) -> Floats:
        return self.panel.compute_step_offsets(series, times)

    def find_steps(self, new: NewCases) -> Ints:
        return find_steps(self.panel, new)

    def compute_lags(self, times: Floats) -> Floats:
        return len(self.panel.timeline) - 1 - self.panel.timeline.times_to_slices(times)

    def _get_variable_slice(self, column: Attribute) -> slice:
        return slice(self._names.columns.index(column), None, len(self._names.columns))

    def forecast(self, first: int, last: int, new: NewCases | None = None) -> dict[int, Forecast]:
        variable_count, slice_count = self.panel.values.shape
        step_count = max(last, 0) - min(first, 0)
        if step_count > limits.MAX_FORECAST_STEPS or step_count * variable_count > limits.MAX_FORECAST_VALUES:
            raise ProgrammingError(
                f"{step_count:,} steps of {variable_count:,} series exceed the limit of "
                f"{limits.MAX_FORECAST_STEPS:,} steps or {limits.MAX_FORECAST_VALUES:,} values",
                hint="ask for fewer steps",
            )
        slices = np.array([slice_count + step - (step > 0) for step in range(first, last + 1) if step])
        inputs, design = self._build_inputs(max(last, 0), new)
        with single_threaded_blas(), np.errstate(all="ignore"):
            segments = [self._forecast_historic(first, min(last, -1))] if first < 0 else []
            if last > 0:
                future = forecast_steps(self.fitted, self._forest, self.settings, inputs)
                segments.append(future.select_steps(slice(max(first, 1) - 1, None)))
        steps = StepForecasts(*(np.concatenate(arrays, axis=1) for arrays in zip(*segments, strict=True)))
        # A step that the join supplies in full needs no regressor.
        is_pending = np.isnan(inputs.supplied).reshape(len(design), len(self._names.columns), -1).any(axis=1)
        return self._split_targets(self.fitted, inputs, steps, slices, np.isnan(design) & is_pending[:, None])

    def backtest(self, omitted_count: int, step_count: int) -> dict[int, Forecast]:
        training_length = len(self.panel.timeline) - omitted_count
        fitted, inputs, steps = self._refit_and_forecast(training_length, step_count)
        is_missing = np.zeros((len(self.panel.codes), len(self.panel.terms), 0), bool)
        return self._split_targets(fitted, inputs, steps, training_length + np.arange(step_count), is_missing)

    def _split_targets(
        self,
        fitted: FittedSeries,
        inputs: ForecastInputs,
        steps: StepForecasts,
        slices: Ints,
        is_missing: Mask,
    ) -> dict[int, Forecast]:
        """Return each target's forecast. `is_missing` marks the (n_series, n_terms, n_steps) NULLs."""
        variable_count, slice_count = self.panel.values.shape
        root_nodes = len(self._node_ids) - variable_count + np.arange(variable_count)
        nodes = np.where(steps.leaves < 0, root_nodes[:, None], steps.leaves)
        # Historic models have no content, so their steps have no node.
        has_no_node = np.isnan(steps.mean) | (slices < slice_count)
        end_lags, lag_indices = np.unique(self.panel.end_lags, return_inverse=True)
        times = self.panel.timeline.slices_to_times(slices - end_lags[:, None])[lag_indices]
        minimums, error_skewness = inputs.compute_minimums(self.settings), np.zeros(variable_count)
        if fitted.skewness:
            error_skewness[list(fitted.skewness)] = list(fitted.skewness.values())
        with np.errstate(all="ignore"):
            skewness = compute_skewness(steps, error_skewness, minimums)
        first_terms = np.unique([index for index, _ in self.panel.terms], return_index=True)[1]
        missing_steps = np.pad(is_missing[:, first_terms], ((0, 0), (0, 0), (1, 0))).argmax(axis=2)
        forecasts = {}
        for target in self.space.targets:
            variables = self._get_variable_slice(target)
            ids = self._node_ids.take(pa.array(nodes[variables].ravel(), mask=has_no_node[variables].ravel()))
            bounds = minimums[variables], self.settings.upper_bound
            forecasts[target.index] = Forecast(
                times,
                steps.mean[variables],
                steps.variance[variables],
                ids,
                skewness[variables],
                bounds,
                missing_steps,
            )
        return forecasts

    def _build_inputs(self, step_count: int, new: NewCases | None) -> tuple[ForecastInputs, Floats]:
        """Return the inputs of a forecast, and the (n_series, n_terms, step_count) future regressors."""
        panel, history = self.panel, self.panel.values
        shifts: Ints
        supplied, shifts = np.full((len(history), step_count), np.nan), np.zeros(len(history), np.int64)
        design = np.full((len(panel.codes), len(panel.terms), step_count), np.nan)
        if new is not None:
            values, counts, new_design = align_new_cases(panel, new, self._names)
            if new.replace and panel.terms:
                raise NotSupportedError(
                    "a model with a REGRESSOR does not support REPLACE_MODEL_CASES",
                    hint="use EXTEND_MODEL_CASES, or train a model on the new cases",
                )
            if new.replace:
                history, shifts = (
                    shift_history(history, values, counts, self.settings.substitution, self._names),
                    counts,
                )
            else:
                self._reject_unused_inputs(values)
                supplied[:, : values.shape[1]] = values[:, :step_count]
                design[..., : values.shape[1]] = new_design[..., :step_count]
        full_design = None if panel.design is None else np.concatenate([panel.design, design], axis=2)
        shape = len(history), history.shape[1] + step_count
        effects = compute_panel_effects(self.fitted.regressions, full_design, shape)
        return ForecastInputs(history, supplied, effects, shifts), design

    def _reject_unused_inputs(self, values: Floats) -> None:
        """Raise if the (n_variables, n_steps) `values` run ahead of the targets in an input no tree reads."""
        columns = self._names.columns
        is_supplied = ~np.isnan(values).reshape(len(self.panel.codes), len(columns), -1)
        has_target = is_supplied[:, [column.is_predictable for column in columns]].any(axis=1, keepdims=True)
        future_variables = set(np.flatnonzero((is_supplied & ~has_target).any(axis=2)).tolist())
        if future_variables and (unused := future_variables - self.fitted.trees.keys()):
            name = quote_name(get_column_label(self._names.get_column(min(unused))))
            raise ProgrammingError(
                f"the model cannot use future values of {name}, which is not a REGRESSOR",
                hint=f"declare {name} CONTINUOUS REGRESSOR and retrain, or leave it out of the join",
            )

    def _forecast_historic(self, first: int, last: int) -> StepForecasts:
        """Forecast negative steps `first` to `last`, each by the latest historic model not trained on it."""
        variable_count, slice_count = self.panel.values.shape
        gap, forecasts = self.settings.historic_gap, StepForecasts.create_empty(variable_count, -first)
        for model_number in range(-(last // gap), min(-(first // gap), self.settings.historic_count) + 1):
            if (training_length := slice_count - model_number * gap) < 2:
                break
            if model_number not in self._historic_forecasts:
                self._historic_forecasts[model_number] = self._refit_and_forecast(training_length, gap)[2]
            start = -first - model_number * gap
            source = self._historic_forecasts[model_number].select_steps(slice(max(-start, 0), None))
            destination = forecasts.select_steps(slice(max(start, 0), start + gap))
            destination.mean[:], destination.variance[:] = source.mean, source.variance
        return forecasts.select_steps(slice(last - first + 1))

    def _refit_and_forecast(
        self, training_length: int, step_count: int
    ) -> tuple[FittedSeries, ForecastInputs, StepForecasts]:
        """Fit a historic model to the first `training_length` slices, and forecast the steps after them."""
        panel, width = self.panel.truncate(training_length), training_length + step_count
        design, variable_count = self.panel.truncate(width).design, len(panel.values)
        with single_threaded_blas(), np.errstate(all="ignore"):
            fitted = fit_series(panel, self._names.columns, self.settings)
            effects = compute_panel_effects(fitted.regressions, design, (variable_count, width))
            supplied = np.full((variable_count, step_count), np.nan)
            inputs = ForecastInputs(panel.values, supplied, effects, np.zeros(variable_count, np.int64))
            steps = forecast_steps(fitted, Forest(fitted.trees), self.settings, inputs)
        return fitted, inputs, steps._replace(leaves=np.full(supplied.shape, -1))
