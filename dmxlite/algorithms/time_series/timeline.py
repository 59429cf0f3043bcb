"""Infers the calendar grid of a time key, and converts between keys and slice indices."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.columns import DataType
from dmxlite.common.stored_schema import stored

_EPOCH = np.datetime64("1899-12-30")
_FIRST_MONDAY = 2  # days from the epoch
_GRID_TOLERANCE = 1e-3
_SECONDS_PER_DAY = 86_400
_WORKING_DAYS = (0, 1, 2, 3, 4)
# Holidays move the other first or last working days of a month.
_MIN_WORKING_DAY_SHARE = 0.75


@stored("time_series.key_format")
class KeyFormat(StrEnum):
    """How a key value encodes a time."""

    NUMBER = "number"
    DATE = "date"
    YEAR_MONTH = "yyyymm"
    YEAR_MONTH_DAY = "yyyymmdd"


@stored("time_series.step_unit")
class StepUnit(StrEnum):
    NUMBER = "number"  # days, for a date
    MONTH = "month"
    WEEKDAY = "weekday"  # days, skipping the same ones each week
    UNEVEN = "uneven"  # no grid: the times are taken as they come


@stored("time_series.timeline", "times", "key_format", "unit", "step", "day", "weekdays")
@dataclass(frozen=True, eq=False)
class Timeline:
    """`times` holds each slice's key, `step` units apart. Monthly steps fall on `day` of the month.

    With `weekdays`, a monthly step moves to the nearest of those within its month: the first or last weekday.
    """

    times: Floats
    key_format: KeyFormat
    unit: StepUnit
    step: float
    day: int = 1
    weekdays: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.times)

    def slices_to_times(self, slices: Ints) -> Floats:
        """Return the keys of `slices`, extrapolating before the first slice and after the last."""
        nearest = np.clip(slices, 0, len(self) - 1)
        return np.where(slices == nearest, self.times[nearest], self._shift_times(nearest, slices - nearest))

    def times_to_slices(self, times: Floats) -> Floats:
        """Return each time's slice index, which is fractional for a time between two slices."""
        nearest = np.clip(np.searchsorted(self.times, times), 0, len(self) - 1)
        if self.unit is StepUnit.UNEVEN:
            overshoot = times - np.clip(times, self.times[0], self.times[-1])
            return np.asarray(np.interp(times, self.times, np.arange(len(self))) + overshoot / self.step)
        slices = nearest + (self._to_units(times) - self._to_units(self.times[nearest])) / self.step
        return np.where(np.abs(slices - np.round(slices)) < _GRID_TOLERANCE, np.round(slices), slices)

    @property
    def calendar_periods(self) -> tuple[int, ...]:
        """The lengths in slices of the calendar cycles (day, week, year) that suit the step."""
        lengths: tuple[float, ...] = ()
        if self.unit is StepUnit.MONTH:
            lengths = (12 / self.step,)
        elif self.unit is StepUnit.WEEKDAY:
            lengths = (len(self.weekdays),)
        elif self.key_format is not KeyFormat.NUMBER:
            lengths = (364 / self.step,) if self.step >= 7 else (1 / self.step, 7 / self.step)
        return tuple(
            round(length)
            for length in lengths
            if length > 1.5 and abs(length - round(length)) < _GRID_TOLERANCE
        )

    def _to_units(self, times: Floats) -> Floats:
        days = _keys_to_days(times, self.key_format)
        if self.unit is StepUnit.MONTH:
            return _days_to_months(days).astype(np.float64)
        if self.unit is StepUnit.WEEKDAY:
            weeks, weekdays = np.divmod(np.floor(days) - _FIRST_MONDAY, 7)
            return np.asarray(weeks * len(self.weekdays) + np.searchsorted(self.weekdays, weekdays))
        return days

    def _find_month_days(self, months: Ints) -> Floats:
        days = _months_to_days(months, self.day)
        if not self.weekdays:
            return days
        dates = _EPOCH + days.astype(np.int64).astype("timedelta64[D]")
        weekmask = [weekday in self.weekdays for weekday in range(7)]
        rolled = np.busday_offset(dates, 0, "forward" if self.day == 1 else "backward", weekmask)
        return np.asarray((rolled - _EPOCH).astype(np.float64))

    def _shift_times(self, slices: Ints, steps: Ints) -> Floats:
        """Return the keys that lie `steps` after `slices`."""
        if self.unit is StepUnit.UNEVEN and self.key_format is not KeyFormat.DATE:
            return np.asarray(self.times[slices] + steps * self.step)
        days = self._to_units(self.times[slices]) + steps * self.step
        time_of_day = _keys_to_days(self.times[slices], self.key_format) % 1
        if self.unit is StepUnit.MONTH:
            days = self._find_month_days(days.astype(np.int64)) + time_of_day
        elif self.unit is StepUnit.WEEKDAY:
            weeks, positions = np.divmod(days.astype(np.int64), len(self.weekdays))
            days = _FIRST_MONDAY + 7 * weeks + np.array(self.weekdays)[positions] + time_of_day
        return _days_to_keys(days, self.key_format)


def infer_timeline(times: Floats, data_type: DataType) -> tuple[Timeline, Ints]:
    """Return the timeline through two or more sorted, distinct `times`, and the slice index of each."""
    key_format = _infer_key_format(times, data_type)
    for grid in _list_candidate_grids(times, key_format):
        units = grid._to_units(times)
        positions = (units - units[0]) / grid.step
        slices = np.round(positions).astype(np.int64)
        if np.abs(positions - slices).max() < _GRID_TOLERANCE and len(times) >= TUNING.min_grid_coverage * (
            slices[-1] + 1
        ):
            all_slices = np.arange(slices[-1] + 1)
            keys = grid._shift_times(np.zeros_like(all_slices), all_slices)
            keys[slices] = times
            return replace(grid, times=keys), slices
    key_format = KeyFormat.DATE if data_type is DataType.DATE else KeyFormat.NUMBER
    return Timeline(times, key_format, StepUnit.UNEVEN, _compute_lower_median(np.diff(times))), np.arange(
        len(times)
    )


def _list_candidate_grids(times: Floats, key_format: KeyFormat) -> list[Timeline]:
    """Return the regular grids that `times` might follow, most likely first."""
    days = _keys_to_days(times, key_format)
    step = float(np.diff(days).min())
    if key_format is KeyFormat.NUMBER:
        span = float(days[-1] - days[0])
        return [Timeline(times, key_format, StepUnit.NUMBER, span / round(span / step, 0))]
    step = max(round(step * _SECONDS_PER_DAY, 3), 1e-3) / _SECONDS_PER_DAY
    grids = [Timeline(times, key_format, StepUnit.NUMBER, step)]
    weekdays = np.unique((np.floor(days).astype(np.int64) - _FIRST_MONDAY) % 7)
    if step == 1 and len(weekdays) < 7 and days[-1] - days[0] >= 13:
        grids.insert(0, Timeline(times, key_format, StepUnit.WEEKDAY, 1, weekdays=tuple(weekdays.tolist())))
    months = _days_to_months(days)
    if step >= 20 and (month_step := int(np.diff(months).min())):
        days_of_month = (np.floor(days) - _months_to_days(months, 1) + 1).astype(np.int64)
        keeps_day = (_months_to_days(months, int(days_of_month.max())) == np.floor(days)).all()
        day = int(days_of_month.max() if keeps_day else _compute_lower_median(days_of_month))
        monthly = Timeline(times, key_format, StepUnit.MONTH, month_step, day)
        for edge_day in () if keeps_day else (1, 31):
            rolled = replace(monthly, day=edge_day, weekdays=_WORKING_DAYS)
            if (rolled._find_month_days(months) == np.floor(days)).mean() >= _MIN_WORKING_DAY_SHARE:
                monthly = rolled
        grids.insert(0 if keeps_day or monthly.weekdays else 1, monthly)
    return grids


def _compute_lower_median(values: NDArray[Any]) -> float:
    return float(np.quantile(values, 0.5, method="lower"))


def _infer_key_format(times: Floats, data_type: DataType) -> KeyFormat:
    """Treat integers as dates if all of them are valid ones, such as 200812 or 20090131."""
    if data_type is DataType.DATE:
        return KeyFormat.DATE
    for key_format, scale in ((KeyFormat.YEAR_MONTH, 100), (KeyFormat.YEAR_MONTH_DAY, 10_000)):
        in_range = times[0] >= 1800 * scale and times[-1] < 2300 * scale
        if in_range and (_days_to_keys(_keys_to_days(times, key_format), key_format) == times).all():
            return key_format
    return KeyFormat.NUMBER


def _days_to_months(days: Floats) -> Ints:
    """Convert days since the epoch to months since January 1970."""
    dates = _EPOCH + np.floor(days).astype(np.int64).astype("timedelta64[D]")
    return np.asarray(dates.astype("datetime64[M]").astype(np.int64))


def _months_to_days(months: Ints, day: Ints | int) -> Floats:
    """Return `day` of each month, or its last day if it is shorter, in days since the epoch."""
    month_starts, next_month_starts = (
        (month_indices.astype("datetime64[M]").astype("datetime64[D]") - _EPOCH).astype(np.float64)
        for month_indices in (months, months + 1)
    )
    return np.asarray(np.minimum(month_starts + day, next_month_starts) - 1)


def _keys_to_days(keys: Floats, key_format: KeyFormat) -> Floats:
    if key_format in (KeyFormat.NUMBER, KeyFormat.DATE):
        return keys
    integer_keys = keys.astype(np.int64)
    months, day = (integer_keys, 1) if key_format is KeyFormat.YEAR_MONTH else np.divmod(integer_keys, 100)
    return _months_to_days((months // 100 - 1970) * 12 + months % 100 - 1, day)


def _days_to_keys(days: Floats, key_format: KeyFormat) -> Floats:
    if key_format in (KeyFormat.NUMBER, KeyFormat.DATE):
        return days
    months = _days_to_months(days)
    keys = (months // 12 + 1970) * 100.0 + months % 12 + 1
    return np.asarray(
        keys if key_format is KeyFormat.YEAR_MONTH else keys * 100 + days - _months_to_days(months, 1) + 1
    )
