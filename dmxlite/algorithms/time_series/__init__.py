"""Microsoft_Time_Series: per series, a blend of ARTXP, seasonal ARIMA and smoothers, with regressors."""

from collections.abc import Sequence

import numpy as np

from dmxlite.algorithms.base import Algorithm, View
from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.algorithms.time_series.fitting import FittedSeries, fit_series
from dmxlite.algorithms.time_series.model import TimeSeriesModel
from dmxlite.algorithms.time_series.panel import Panel, VariableNames, read_panel
from dmxlite.algorithms.time_series.settings import PARAMETERS, read_settings
from dmxlite.algorithms.time_series.timeline import StepUnit
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.cases.training import TrainingCases
from dmxlite.common.columns import Column, ContentType, flatten_columns, has_time_key
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name

_NAME = "Microsoft_Time_Series"


def train(cases: TrainingCases, parameters: Parameters) -> TimeSeriesModel:
    settings, report = read_settings(parameters), cases.report
    panel = read_panel(cases, settings.substitution)
    names = VariableNames(cases.space, panel.key_codes)
    fitted = fit_series(
        panel, names.columns, settings, cases.blocks.get_remote_runner(), report.report_progress
    )
    _report_unestimated_terms(fitted, panel, names, report)
    if panel.timeline.unit is StepUnit.UNEVEN:
        report.add_notice(
            f"{quote_name(names.time.name)} is not evenly spaced; each of its values counts as one slice"
        )
    if unused_hints := sorted(set(settings.period_hints) - fitted.collect_periods()):
        report.add_notice(
            f"PERIODICITY_HINT {{{', '.join(map(str, unused_hints))}}} is not used: no series shows that "
            "period over two cycles, beyond what its other periods explain"
        )
    variable_count = len(panel.values)
    if settings.uses_artxp and len(panel.codes) > 1 and variable_count > TUNING.max_cross_variables:
        report.add_notice(
            f"with {variable_count:,} series and columns, more than {TUNING.max_cross_variables}, "
            "ARTXP reads only the columns of the series that it forecasts"
        )
    return TimeSeriesModel(cases.space, panel, settings, fitted)


def _report_unestimated_terms(
    fitted: FittedSeries, panel: Panel, names: VariableNames, report: Diagnostics
) -> None:
    """Add a notice for each regressor that has no effect on some series because it could not be estimated."""
    if not fitted.regressions:
        return
    is_estimated = np.array([regression.coefficients for regression in fitted.regressions.values()]) != 0
    attribute_indices = np.array(panel.terms)[:, 0]
    for regressor in names.regressors:
        if count := int((~is_estimated[:, attribute_indices == regressor.index].any(axis=1)).sum()):
            report.add_notice(
                f"the REGRESSOR {quote_name(regressor.name)} has no effect on {count:,} "
                "series, where it or the target never varies, or the history is too short"
            )


def _validate_model(columns: Sequence[Column], parameters: Parameters) -> None:
    if not has_time_key(columns):
        raise ProgrammingError(
            f"{_NAME} needs a KEY TIME column", hint="mark the date or the slice number KEY TIME"
        )
    for column in flatten_columns(columns):
        if column.regressor and column.is_predictable:
            raise ProgrammingError(
                f"{quote_name(column.name)} cannot be both predicted and a REGRESSOR",
                hint="remove PREDICT or REGRESSOR",
            )
    is_nested = not any(column.content is ContentType.KEY_TIME for column in columns)
    for column in columns:
        if column.is_table and column.key.content is not ContentType.KEY_TIME:
            raise ProgrammingError(
                f"{_NAME} cannot use the table {quote_name(column.name)}, whose key is not KEY TIME",
                hint="give a row per series and time, with the series as a KEY beside the KEY TIME",
            )
        if is_nested and not column.is_table and not column.is_key:
            raise ProgrammingError(
                f"{quote_name(column.name)} has no time, since the KEY TIME is in a nested table",
                hint="move it into that table, or leave it out of the model",
            )
        if column.is_table and all(nested.is_key or nested.regressor for nested in column.columns):
            raise ProgrammingError(
                f"the table {quote_name(column.name)} has nothing to forecast",
                hint="add a CONTINUOUS column to it",
            )
    settings = read_settings(parameters)
    low, high = settings.min_value, settings.max_value
    if low is not None and high is not None and low > high:
        raise ProgrammingError(
            f"MINIMUM_SERIES_VALUE = {low:g} exceeds MAXIMUM_SERIES_VALUE = {high:g}", hint="swap them"
        )


ALGORITHM = Algorithm(
    name=_NAME,
    description="Forecasts series of numbers by blending autoregressive trees with seasonal ARIMA.",
    service_type=8,
    parameters=PARAMETERS,
    inputs=frozenset({ContentType.CONTINUOUS, ContentType.KEY_TIME, ContentType.TABLE}),
    targets=frozenset({ContentType.CONTINUOUS, ContentType.TABLE}),
    train=train,
    functions=frozenset({"Lag", "PredictNodeId", "PredictTimeSeries"}),
    validate=_validate_model,
    needs_input=False,
    supports_known_inputs=True,
    inferred_parameters=frozendict(FORECAST_METHOD="ENSEMBLE"),
    view=View.FORECASTS,
)
