"""Fits the regression, ARIMA equation, ARTXP tree and smoothers of each variable of a panel, in batches."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.time_series.arima import ArimaEquation
from dmxlite.algorithms.time_series.artxp import TreeGrower
from dmxlite.algorithms.time_series.auto_arima import fit_equations
from dmxlite.algorithms.time_series.decomposition import estimate_skewness
from dmxlite.algorithms.time_series.ensemble import Ensemble, fit_ensembles, is_intermittent
from dmxlite.algorithms.time_series.lag_trees import LagTree
from dmxlite.algorithms.time_series.panel import Panel, mark_baseline_terms
from dmxlite.algorithms.time_series.regressors import Regression, compute_effects, fit_regressions
from dmxlite.algorithms.time_series.seasonality import SeriesStructure, detect_periods, detect_structure
from dmxlite.algorithms.time_series.settings import Settings
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats
from dmxlite.common.stored_schema import stored
from dmxlite.runtime.blocks import TaskRunner
from dmxlite.runtime.thread_pool import map_in_order

# A batch of this many values amortizes numpy's call overhead, and takes a fraction of a second.
_MAX_BATCH_CELLS = 5_000
_TREE_BATCH_SIZE = 50


@stored("time_series.fitted_series", "periods", "equations", "trees", "ensembles", "regressions", "skewness")
class FittedSeries(NamedTuple):
    """Keyed by variable. An input-only variable has a tree only if another tree reads it.

    For a variable with a regression, the other fields describe what remains after the regressors' effect.
    """

    periods: dict[int, tuple[int, ...]]
    equations: dict[int, ArimaEquation]
    trees: dict[int, LagTree]
    ensembles: dict[int, Ensemble] | None = None
    regressions: dict[int, Regression] | None = None
    skewness: dict[int, float] | None = None

    def collect_periods(self) -> set[int]:
        """Return every period that was detected or that an equation uses."""
        components = (component for equation in self.equations.values() for component in equation.components)
        return {component.period for component in components}.union(*self.periods.values())


def fit_series(
    panel: Panel,
    columns: Sequence[Attribute],
    settings: Settings,
    run_remotely: TaskRunner | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> FittedSeries:
    """Fit every variable of `panel`. `run_remotely` maps a function over batches on a cluster."""
    run_tasks: TaskRunner = run_remotely or map_in_order
    calendar_periods = panel.timeline.calendar_periods
    is_present = ~np.isnan(panel.values[:, -1])
    variables = np.flatnonzero(is_present).tolist()
    targets = [variable for variable in variables if columns[variable % len(columns)].is_predictable]
    regressions = None
    if panel.design is not None:
        regressions = _map_batches(
            partial(_fit_regression_batch, panel, calendar_periods, settings),
            panel.values,
            dict.fromkeys(targets),
            run_tasks,
        )
    values = panel.values - compute_panel_effects(regressions, panel.design, panel.values.shape)
    structures = _map_batches(
        lambda rows, *_: _detect_structures(rows, calendar_periods, settings),
        values,
        dict.fromkeys(variables if settings.uses_artxp else targets),
        run_tasks,
        lambda fraction: progress(0.1 * fraction),
    )
    equations: dict[int, ArimaEquation] = {}
    trees: dict[int, LagTree] = {}
    if settings.uses_arima:
        equations = _map_batches(
            lambda rows, structure, _: _fit_equations(rows, structure, settings),
            values,
            {variable: structures[variable] for variable in targets},
            run_tasks,
            lambda fraction: progress(0.1 + 0.6 * fraction),
        )
    if settings.uses_artxp:
        grower = TreeGrower(values, structures, columns, settings, panel.end_lags)
        # Growing a tree holds the GIL, so only a cluster gains from parallel batches.
        run_trees: TaskRunner = run_remotely or map
        batches = list(batched(targets, _TREE_BATCH_SIZE, strict=False))
        for batch_trees in run_trees(
            lambda batch: {variable: grower.grow(variable) for variable in batch}, batches
        ):
            trees |= batch_trees
            progress(0.7 + 0.3 * len(trees) / len(targets))
        read_variables = {variable for tree in trees.values() for variable in tree.variables}
        for variable in sorted(read_variables - trees.keys()):
            trees[variable] = grower.grow(variable)
    periods = {variable: structures[variable].periods for variable in targets}
    skewness = _map_batches(
        lambda rows, key, _: estimate_skewness(rows, key).tolist(), values, periods, run_tasks
    )
    ensembles = None
    if settings.uses_ensemble:
        batch_keys = {
            variable: _choose_ensemble_kind(values[variable], structures[variable]) for variable in targets
        }
        ensembles = _map_batches(
            lambda rows, key, _: fit_ensembles(rows, *key), values, batch_keys, run_tasks
        )
        ensembles = {
            variable: ensemble.drop_inaccurate_members(equations[variable].variance)
            for variable, ensemble in ensembles.items()
        }
    return FittedSeries(periods, equations, trees, ensembles, regressions, skewness)


def compute_panel_effects(
    regressions: Mapping[int, Regression] | None, design: Floats | None, shape: tuple[int, ...]
) -> Floats:
    """Return the regressors' effect on each variable at each slice of `design`, as an array of `shape`."""
    effects = np.zeros(shape)
    if regressions and design is not None:
        variables = np.array(list(regressions))
        series = variables // (len(effects) // len(design))
        effects[variables] = compute_effects(list(regressions.values()), design[series])
    return effects


def _fit_regression_batch(
    panel: Panel,
    calendar_periods: Sequence[int],
    settings: Settings,
    rows: Floats,
    _: None,
    variables: list[int],
) -> list[Regression]:
    """Fit without seasons, detect the periods of the remainder, and fit again given those."""
    assert panel.design is not None
    series = np.array(variables) // (len(panel.values) // len(panel.design))
    design = panel.design[series, :, -rows.shape[1] :]
    design[:, mark_baseline_terms(panel.terms)] = 0
    regressions = fit_regressions(rows, design, ())
    structures = _detect_structures(rows - compute_effects(regressions, design), calendar_periods, settings)
    for periods in {structure.periods for structure in structures} - {()}:
        indices = [index for index, structure in enumerate(structures) if structure.periods == periods]
        for index, regression in zip(
            indices, fit_regressions(rows[indices], design[indices], periods), strict=True
        ):
            regressions[index] = regression
    return regressions


def _choose_ensemble_kind(values: Floats, structure: SeriesStructure) -> tuple[tuple[int, ...], bool]:
    """Return the periods to adjust for, and whether `values` is intermittent demand."""
    if is_intermittent(values):
        return structure.periods, True
    return structure.periods or (structure.weak_period,) * bool(structure.weak_period), False


def _map_batches[K: Hashable, R](
    function: Callable[[Floats, K, list[int]], list[R]],
    values: Floats,
    batch_keys: Mapping[int, K],
    run_tasks: TaskRunner,
    progress: Callable[[float], None] = lambda fraction: None,
) -> dict[int, R]:
    """Call `function(rows, key, variables)` in parallel on batches of equal length and batch key.

    Returns the result for each variable of `batch_keys`, in ascending order.
    """
    lengths = (~np.isnan(values)).sum(axis=1).tolist()

    def run_batch(batch: list[int]) -> list[R]:
        return function(values[batch, -lengths[batch[0]] :], batch_keys[batch[0]], batch)

    batches = list(_iter_batches(lengths, batch_keys))
    results: dict[int, R] = {}
    for batch, batch_results in zip(batches, run_tasks(run_batch, batches), strict=True):
        results.update(zip(batch, batch_results, strict=True))
        progress(len(results) / len(batch_keys))
    return dict(sorted(results.items()))


def _iter_batches(lengths: Sequence[int], batch_keys: Mapping[int, Hashable]) -> Iterator[list[int]]:
    groups: dict[tuple[int, Hashable], list[int]] = {}
    for variable, key in batch_keys.items():
        groups.setdefault((lengths[variable], key), []).append(variable)
    for (length, _), variables in groups.items():
        batch_size = max(1, _MAX_BATCH_CELLS // max(length, 64))
        yield from (variables[start : start + batch_size] for start in range(0, len(variables), batch_size))


def _detect_structures(
    rows: Floats, calendar_periods: Sequence[int], settings: Settings
) -> list[SeriesStructure]:
    """Return the periods and differences of each of the (n_series, n_slices) `rows`."""
    stdevs = rows.std(axis=1, keepdims=True)
    is_varying = stdevs > 1e-12 * np.abs(rows).max(axis=1, keepdims=True)
    standardized = (rows - rows.mean(axis=1, keepdims=True)) / np.where(is_varying, stdevs, np.inf)
    period_hints = [period for period in settings.period_hints if period <= TUNING.max_period]
    calendar_periods = [period for period in calendar_periods if period <= TUNING.max_period]
    periods = detect_periods(standardized, period_hints, calendar_periods, settings.period_sensitivity)
    weak_period = 0
    if settings.period_sensitivity >= TUNING.weak_period_min_sensitivity:
        weak_period = min((period for period in calendar_periods if 3 * period <= rows.shape[1]), default=0)
    return [
        structure if structure.periods else structure._replace(weak_period=weak_period)
        for structure in map(detect_structure, standardized, periods, strict=True)
    ]


def _fit_equations(rows: Floats, structure: SeriesStructure, settings: Settings) -> list[ArimaEquation]:
    """Call `fit_equations` with the orders that `settings` force."""
    if settings.forced_differences >= 0:
        max_differences = rows.shape[1] - structure.seasonal_lag - 1
        structure = structure._replace(differences=min(settings.forced_differences, max_differences))
    return fit_equations(rows, structure, settings.forced_ar_order)
