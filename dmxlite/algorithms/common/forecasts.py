"""The interface of a model of S time series. Times are numbers, as `conversions.to_numbers` returns."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.predictions import NumberPrediction, StatePrediction
from dmxlite.algorithms.common.quantiles import compute_quantiles
from dmxlite.cases.attributes import Attribute, AttributeRole
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_names, quote_string

REGRESSOR_HINT = "an input that is known in advance must be a REGRESSOR column of the model"


class History(NamedTuple):
    """One column's training series, with gaps imputed. Each is right-aligned, and NaN before its start.

    Column t of series s is at `times[t - end_lags[s]]`.
    """

    times: Floats  # (T,)
    values: Floats  # (S, T)
    end_lags: Ints  # (S,)
    periods: Ints  # (S,), the seasonal period of the naive benchmark, or 1


class Forecast(NamedTuple):
    """One column's forecast for S series over h steps. NaN marks a step without a forecast.

    Where a regressor lacks its future value, `mean` assumes the series' average: see `check_regressors`.
    """

    times: Floats  # (S, h)
    mean: Floats  # (S, h)
    variance: Floats  # (S, h)
    node_ids: pa.Array  # (S * h,), series by series
    skewness: Floats  # (S, h)
    bounds: tuple[Floats, float]  # the (S,) minimum values, and the maximum value
    missing_regressors: Ints  # (S, n_regressors): the first step without a value, or 0

    def compute_quantiles(self, probability: float) -> Floats:
        """Return the (S, h) quantiles at `probability`."""
        low, high = self.bounds
        return compute_quantiles(probability, self.mean, self.variance, self.skewness, low[:, None], high)

    def get_first_step(self, series: Ints, cases: int) -> NumberPrediction:
        """Return the one-step forecast for the indices `series`, for scalar Predict* functions."""
        present = ~np.isnan(self.mean[:, 0])
        presence = StatePrediction(
            np.column_stack([~present, present]).astype(np.float64),
            cases,
            node_ids=self.node_ids[:: self.mean.shape[1]],
            rows=series,
        )
        return NumberPrediction(self.mean[series, 0], self.variance[:, 0], presence)


class NewCases(NamedTuple):
    """The n rows of a PREDICTION JOIN. They extend the history, or displace it if `replace` is set."""

    series: Ints  # (n,) positions among the model's series
    times: Floats  # (n,)
    values: Mapping[
        int, Floats
    ]  # (n,) per attribute index, for the columns that the join feeds; states as codes
    has_dates: bool  # whether the times have the type of the time key; otherwise they are a mere order
    replace: bool = False


@runtime_checkable
class SupportsForecasting(Protocol):
    def get_series_codes(self) -> Ints:
        """Return the (S, n_keys) state codes of the series keys; S is 1 without a series key."""

    def get_history(self, column: Attribute) -> History:
        """Return the training history of the input or target `column`."""

    def forecast(self, first: int, last: int, new: NewCases | None = None) -> dict[int, Forecast]:
        """Return steps `first` to `last`, keyed by target attribute index.

        Step 1 is the first after the history, and step -1 is the last historical one.
        """

    def backtest(self, omitted_count: int, step_count: int) -> dict[int, Forecast]:
        """Refit without each series' last `omitted_count` slices, and forecast `step_count` steps."""

    def compute_step_offsets(self, series: Ints, times: Floats) -> Floats:
        """Return how many slices each of `times` lies after step 1 of its series."""

    def find_steps(self, new: NewCases) -> Ints:
        """Return the step index that each row of `new` takes: 0 for step 1, negative if it is not used."""

    def compute_lags(self, times: Floats) -> Floats:
        """Return the lag of each of `times` behind the last time slice, in slices."""


def list_series_keys(space: AttributeSpace) -> list[Attribute]:
    return [attribute for attribute in space.attributes if attribute.role is AttributeRole.SERIES]


def list_regressors(space: AttributeSpace) -> list[Attribute]:
    return [attribute for attribute in space.attributes if attribute.is_regressor]


def get_time_attribute(space: AttributeSpace) -> Attribute:
    return next(attribute for attribute in space.attributes if attribute.role is AttributeRole.TIME)


def find_series_indices(keys: Ints) -> tuple[Ints, Ints]:
    """Return the sorted distinct rows of the (n_rows, n_keys) codes `keys`, and each row's index in them."""
    indices = np.zeros(len(keys), np.int64)
    for codes in keys.T:
        combined = indices * (int(codes.max(initial=0)) + 1) + codes
        indices = np.searchsorted(np.unique(combined), combined)
    distinct = np.zeros((int(indices.max(initial=0)) + 1, keys.shape[1]), np.int64)
    distinct[indices] = keys
    return distinct, indices


def match_series(codes: Ints, keys: Ints) -> Ints:
    """Return the index of each row of `keys` among the distinct rows of `codes`, or -1."""
    distinct, indices = find_series_indices(np.concatenate([codes, keys]).astype(np.int64))
    positions = np.full(len(distinct), -1)
    positions[indices[: len(codes)]] = np.arange(len(codes))
    return np.asarray(positions[indices[len(codes) :]])


def shift_slices(values: Floats, shifts: Ints) -> Floats:
    """Move series s of `values` by `shifts[s]` slices to the right along the last axis, padding with NaN."""
    width = values.shape[-1]
    sources = np.arange(width) - shifts.reshape(-1, *[1] * (values.ndim - 1))
    return np.where(
        (sources >= 0) & (sources < width), np.take_along_axis(values, sources % width, -1), np.nan
    )


def format_series_labels(space: AttributeSpace, codes: Ints) -> list[str]:
    """Return the keys of each row of `codes`, joined by colons; one empty label without a series key."""
    labels = [key.labels for key in list_series_keys(space)]
    return [":".join(key[code] for key, code in zip(labels, row, strict=False)) for row in codes.tolist()]


def check_regressors(space: AttributeSpace, codes: Ints, forecast: Forecast, series: Ints) -> None:
    """Raise an error if the forecast of one of `series` lacks a future value of a regressor."""
    missing_steps = forecast.missing_regressors[series]
    if not missing_steps.any():
        return
    regressors = compress(list_regressors(space), missing_steps.any(axis=0))
    names = format_names(map(get_column_label, regressors))
    row = int(missing_steps.any(axis=1).argmax())
    (label,) = format_series_labels(space, codes[series[[row]]])
    raise DataError(
        f"the forecast needs future values of the REGRESSOR {names}: "
        f"step {missing_steps[row][missing_steps[row] > 0].min():,}"
        + f" of series {quote_string(label)}" * bool(label)
        + " has none",
        hint="supply a row per series and step with a PREDICTION JOIN, or leave the series out with WHERE",
    )


def get_column_label(column: Attribute) -> str:
    """Return the name of `column` without the nested table prefix."""
    return column.nested_column or column.name
