"""Aligns the training cases of all series on one timeline.

A variable is one column of one series. With C columns, variable v is column v % C of series v // C.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dmxlite.algorithms.common.forecasts import (
    find_series_indices,
    format_series_labels,
    get_column_label,
    get_time_attribute,
    list_regressors,
    list_series_keys,
    shift_slices,
)
from dmxlite.algorithms.time_series.settings import MEAN, NONE, PREVIOUS
from dmxlite.algorithms.time_series.timeline import Timeline, infer_timeline
from dmxlite.cases.attributes import Attribute, AttributeRole, StorageLayout
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace, TrainingCases
from dmxlite.common import limits
from dmxlite.common.arrays import (
    Floats,
    Ints,
    Mask,
    offsets_to_parent_indices,
)
from dmxlite.common.conversions import format_value
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count, format_names, quote_name, quote_string
from dmxlite.common.stored_schema import stored

# Squares of larger values would overflow.
_MAX_MAGNITUDE = 1e140
_MAX_TERM_COUNT = 200
_FILL_HINT = (
    "set MISSING_VALUE_SUBSTITUTION = 0 if a missing row means no sales, "
    "or set it to 'Previous', 'Mean' or another number"
)

# A column of the regressors' design: an attribute index, and a state code or CONTINUOUS_TERM.
type RegressorTerm = tuple[int, int]
CONTINUOUS_TERM = -1


class VariableNames:
    """The columns and labels of the variables, for content and error messages."""

    def __init__(self, space: AttributeSpace, codes: Ints) -> None:
        self.time = get_time_attribute(space)
        self.columns = [
            attribute
            for attribute in space.attributes
            if attribute.role is AttributeRole.VALUE and not attribute.is_regressor
        ]
        self.regressors = list_regressors(space)
        self._space = space
        self._codes = codes

    @cached_property
    def series(self) -> list[str]:
        return format_series_labels(self._space, self._codes)

    def get_column(self, variable: int) -> Attribute:
        return self.columns[variable % len(self.columns)]

    def get_series_label(self, variable: int) -> str:
        return self.series[variable // len(self.columns)]

    def format_attribute_name(self, variable: int) -> str:
        series, column = self.get_series_label(variable), get_column_label(self.get_column(variable))
        return f"{series}:{column}" if series else column

    def format_term(self, term: RegressorTerm) -> str:
        attribute = self._space.attributes[term[0]]
        label = get_column_label(attribute)
        return label if term[1] == CONTINUOUS_TERM else f"{label} = {attribute.labels[term[1]]}"

    def format_time(self, time: float) -> str:
        return format_value(self.time.decode(np.array([time]))[0].as_py())

    def create_duplicate_time_error(self, series: int, time: float) -> DataError:
        name = self.series[series]
        hint = "give each series one row per time, for example by summing in the source"
        return DataError(
            f"the time {self.format_time(time)} is repeated"
            + f" in series {quote_string(name)}" * bool(name),
            hint=hint if name else f"{hint}, or add a KEY column that names the series",
        )


@stored("time_series.panel", "timeline", "codes", "values", "early_ends", "terms", "design")
@dataclass(frozen=True, eq=False)
class Panel:
    """The series, shifted so that each ends in the last column, with NaN before each start.

    codes: (n_series, n_keys) state codes, or (n_series,) in older files.
    values: (n_variables, n_slices).
    early_ends: (n_series,) slices by which each series ends before the timeline; None if none does.
    design: the (n_series, n_terms, n_slices) values of the regressors' `terms`; None without regressors.
    """

    timeline: Timeline
    codes: Ints
    values: Floats
    early_ends: Ints | None = None
    terms: tuple[RegressorTerm, ...] = ()
    design: Floats | None = None

    @property
    def key_codes(self) -> Ints:
        return self.codes[:, None] if self.codes.ndim == 1 else self.codes

    @cached_property
    def end_lags(self) -> Ints:
        return np.zeros(len(self.codes), np.int64) if self.early_ends is None else self.early_ends

    def compute_step_offsets(self, series: Ints, times: Floats) -> Floats:
        """Return how many slices each of `times` lies after step 1 of its series."""
        offsets: Floats = self.timeline.times_to_slices(times) - len(self.timeline) + self.end_lags[series]
        return offsets

    def truncate(self, slice_count: int) -> Panel:
        """Return the panel without the slices from `slice_count` on."""
        timeline = replace(self.timeline, times=self.timeline.times[:slice_count])
        design = None if self.design is None else self.design[..., :slice_count]
        return replace(self, timeline=timeline, values=self.values[:, :slice_count], design=design)


def read_panel(cases: TrainingCases, substitution: str | float) -> Panel:
    """Collect the training cases into a panel, and fill its gaps as `substitution` says."""
    keys, times, values = _collect_rows(cases)
    codes, series = find_series_indices(keys)
    distinct_times, time_indices = _factorize(times)
    names = VariableNames(cases.space, codes)
    time, columns = names.time, names.columns
    if len(distinct_times) < 2:
        raise DataError(
            f"a forecast needs at least 2 times, and {quote_name(time.name)} has {len(distinct_times)}",
            hint="supply a row for each time slice",
        )
    timeline, time_slices = infer_timeline(distinct_times, time.type)
    terms = _list_terms(names.regressors, values)
    check_size(len(codes) * (len(columns) + len(terms)), len(timeline))
    slices = time_slices[time_indices]
    cells = series * len(timeline) + slices
    if (is_duplicate := np.bincount(cells)[cells] > 1).any():
        raise names.create_duplicate_time_error(series[is_duplicate.argmax()], times[is_duplicate.argmax()])
    panel = np.full((len(codes), len(columns), len(timeline)), np.nan)
    panel[series, :, slices] = np.column_stack([values[column.index] for column in columns])
    design = np.full((len(codes), len(terms), len(timeline)), np.nan)
    for position, term_values in expand_terms(terms, values):
        design[series, position, slices] = term_values
    # With a substitution, the slices after a series' last row are gaps like any other.
    end_lags = (~np.isnan(panel)).any(axis=1)[:, ::-1].argmax(axis=1) * (substitution == NONE)
    if early_count := int(np.count_nonzero(end_lags)):
        panel, design = (shift_slices(array, end_lags) for array in (panel, design))
        cases.report.add_notice(
            f"{early_count:,} of {len(codes):,} series end before {names.format_time(timeline.times[-1])}; "
            "each is forecast from its own last value"
        )

    def format_slice(variable: int, index: int) -> str:
        return names.format_time(timeline.times[index - end_lags[variable // len(columns)]])

    _check_regressors(design, ~np.isnan(panel).all(axis=1), terms, substitution, names, format_slice)
    panel = check_magnitudes(panel.reshape(-1, len(timeline)), names)
    if gap_count := fill_gaps(panel, substitution, names, format_slice):
        cases.report.add_notice(f"MISSING_VALUE_SUBSTITUTION filled {format_count(gap_count, 'gap')}")
    if terms and substitution != NONE:
        # A number that suits the target, such as 0 sales, would be an outlier for a price.
        design_substitution = PREVIOUS if substitution == PREVIOUS else MEAN
        if count := fill_gaps(design.reshape(-1, len(timeline)), design_substitution, names, format_slice):
            cases.report.add_notice(
                f"filled {format_count(count, 'gap')} in the regressors with the {design_substitution} value"
            )
    if empty_variables := np.flatnonzero(np.isnan(panel[:, -1])).tolist():
        empty_names = [names.format_attribute_name(variable) for variable in empty_variables]
        cases.report.add_notice(f"no value to learn from in {format_names(empty_names)}")
    return Panel(timeline, codes, panel, end_lags if early_count else None, terms, design if terms else None)


def _list_terms(
    regressors: Sequence[Attribute], values: Mapping[int, np.ndarray]
) -> tuple[RegressorTerm, ...]:
    """Return a term per continuous regressor and per state in use, the most frequent state first."""
    terms = []
    for regressor in regressors:
        if regressor.is_continuous:
            terms.append((regressor.index, CONTINUOUS_TERM))
            continue
        counts = np.bincount(values[regressor.index])
        states = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        terms += [(regressor.index, state) for state in states.tolist()]
    if len(terms) > _MAX_TERM_COUNT:
        raise DataError(
            f"the regressors have {len(terms):,} columns and states; the limit is {_MAX_TERM_COUNT}",
            hint="declare a number CONTINUOUS, or group the rare states",
        )
    return tuple(terms)


def mark_baseline_terms(terms: Sequence[RegressorTerm]) -> Mask:
    """Return which terms are the first state of a discrete regressor. The other states are relative to it."""
    attributes, states = np.array(terms).T
    is_baseline: Mask = (states != CONTINUOUS_TERM) & (np.diff(attributes, prepend=-1) != 0)
    return is_baseline


def expand_terms(
    terms: Sequence[RegressorTerm], values: Mapping[int, np.ndarray]
) -> Iterator[tuple[int, Floats]]:
    """Yield the position and the values of each term that `values` has. A state without a term is NaN."""
    for index in values.keys() & {index for index, _ in terms}:
        states = {position: state for position, (attribute, state) in enumerate(terms) if attribute == index}
        is_known = np.isin(values[index], list(states.values()))
        for position, state in states.items():
            is_continuous = state == CONTINUOUS_TERM
            yield (
                position,
                values[index] if is_continuous else np.where(is_known, values[index] == state, np.nan),
            )


def _check_regressors(
    design: Floats,
    has_value: Mask,
    terms: Sequence[RegressorTerm],
    substitution: str | float,
    names: VariableNames,
    format_slice: Callable[[int, int], str],
) -> None:
    """Reject a huge regressor, and without a `substitution`, a NULL one in a slice of `has_value`."""
    is_null = np.isnan(design) & has_value[:, None] & (substitution == NONE)
    for is_invalid, problem, hint in (
        (is_null, "is NULL", "fill it in, or set MISSING_VALUE_SUBSTITUTION to 'Previous' or 'Mean'"),
        (np.abs(design) > _MAX_MAGNITUDE, f"is beyond {_MAX_MAGNITUDE:g}", "rescale the column"),
    ):
        if is_invalid.any():
            series, position, index = map(int, np.unravel_index(is_invalid.argmax(), design.shape))
            label = names.series[series]
            raise DataError(
                f"the REGRESSOR {quote_name(names.format_term(terms[position]))} {problem} at "
                f"{format_slice(series * len(names.columns), index)}"
                + f" in series {quote_string(label)}"
                * bool(label),
                hint=hint,
            )


def _collect_rows(cases: TrainingCases) -> tuple[Ints, Floats, dict[int, np.ndarray]]:
    """Return each row's (n_rows, n_keys) key codes and its time, and the values by attribute index."""
    keys, time = list_series_keys(cases.space), get_time_attribute(cases.space)
    attributes = cases.space.attributes
    block_arrays = cases.blocks.iter_results(partial(_extract_rows, time, attributes))
    values = dict(enumerate(map(np.concatenate, zip(*block_arrays, strict=True))))
    times = values[time.index]
    for attribute in (*keys, time):
        is_null = np.isnan(times) if attribute is time else values[attribute.index] == 0
        if is_null.any():
            raise DataError(
                f"the key {quote_name(attribute.name)} is NULL in {format_count(int(is_null.sum()), 'row')}",
                hint="fill it in, or leave those rows out",
            )
    codes = np.array([values[key.index] for key in keys], np.int64).reshape(len(keys), len(times))
    return codes.T, times, values


def _extract_rows(time: Attribute, attributes: Sequence[Attribute], block: Block) -> list[np.ndarray]:
    """Return the values of `attributes` in each case, or in each nested row if `time` is nested."""
    if time.layout is StorageLayout.DENSE:
        return list(map(block.get_column, attributes))
    case_indices = offsets_to_parent_indices(block.ragged[time.index].offsets)
    return [
        block.get_column(attribute)[case_indices]
        if attribute.layout is StorageLayout.DENSE
        else block.ragged[attribute.index].values
        for attribute in attributes
    ]


def _factorize(values: np.ndarray) -> tuple[np.ndarray, Ints]:
    """Return the sorted distinct values, and each value's index among them."""
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)


def check_size(variable_count: int, slice_count: int) -> None:
    if variable_count * slice_count > limits.MAX_COUNT_CELLS:
        raise DataError(
            f"{variable_count:,} series of {slice_count:,} slices exceed the limit of "
            f"{limits.MAX_COUNT_CELLS:,} values",
            hint="the KEY should name the series, not the row, and all series should share their times",
        )


def check_magnitudes(values: Floats, names: VariableNames) -> Floats:
    if (is_too_large := (np.abs(values) > _MAX_MAGNITUDE).any(axis=1)).any():
        name = quote_name(names.format_attribute_name(int(is_too_large.argmax())))
        raise DataError(f"{name} has a value beyond {_MAX_MAGNITUDE:g}", hint="rescale the column")
    return values


def fill_gaps(
    values: Floats, substitution: str | float, names: VariableNames, format_slice: Callable[[int, int], str]
) -> int:
    """Fill, in place, each NaN after the first value of its row. Return the number of filled gaps.

    `format_slice` takes a variable and a slice index.
    """
    is_present = ~np.isnan(values)
    is_gap = np.logical_or.accumulate(is_present, axis=1) & ~is_present
    if not (gap_count := int(np.count_nonzero(is_gap))):
        return 0
    if substitution == NONE:
        variable, slice_index = divmod(int(is_gap.argmax()), values.shape[1])
        total_text = f", and there are {gap_count:,} gaps in all" * (gap_count > 1)
        name = quote_name(names.format_attribute_name(variable))
        raise DataError(
            f"{name} has no value at {format_slice(variable, slice_index)}{total_text}",
            hint=f"{_FILL_HINT}; a holdout also makes gaps",
        )
    if substitution == PREVIOUS:
        last_present = np.maximum.accumulate(is_present * np.arange(values.shape[1]), axis=1)
        values[is_gap] = np.take_along_axis(values, last_present, axis=1)[is_gap]
    elif substitution == MEAN:
        values[is_gap] = np.nancumsum(values, axis=1)[is_gap] / np.cumsum(is_present, axis=1)[is_gap]
    else:
        values[is_gap] = substitution
    return gap_count
