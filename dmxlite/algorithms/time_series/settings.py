"""The parameters of Microsoft_Time_Series, and their parsed values."""

import math
from typing import NamedTuple

from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.common.stored_schema import stored

PREVIOUS, MEAN, NONE = "previous", "mean", "none"


def _parse_number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _parse_period_hints(text: str) -> tuple[int, ...] | None:
    """Parse a list such as `{12, 3}` to its integer periods above 1; None unless all are positive."""
    periods = [
        _parse_number(item) or 0 for item in text.strip().removeprefix("{").removesuffix("}").split(",")
    ]
    return tuple(sorted({round(item) for item in periods} - {0, 1})) if min(periods) > 0 else None


def _parse_substitution(text: str) -> str | float | None:
    keyword = text.strip().lower()
    return keyword if keyword in (PREVIOUS, MEAN, NONE) else _parse_number(keyword)


def _define_fraction(name: str, default: float, description: str) -> Parameter:
    return Parameter(name, float, default, "0 to 1", lambda value: 0 <= value <= 1, description)


def _define_bound(name: str, side: str) -> Parameter:
    return Parameter(name, float, None, "any number", lambda value: True, f"No forecast lies {side} this.")


def _define_order(name: str, max_order: int, order_name: str) -> Parameter:
    description = f"Forces ARIMA's {order_name} at period 1. -1 lets each series decide."
    return Parameter(
        name, int, -1, f"-1 to {max_order}", lambda value: -1 <= value <= max_order, description, hidden=True
    )


PARAMETERS = (
    _define_fraction("COMPLEXITY_PENALTY", 0.1, "The higher, the fewer splits in an ARTXP tree."),
    Parameter(
        "MINIMUM_SUPPORT",
        int,
        10,
        "1 or more",
        lambda value: value >= 1,
        "The fewest time slices in a leaf of an ARTXP tree.",
    ),
    Parameter(
        "PERIODICITY_HINT",
        str,
        "{1}",
        "a list of positive numbers, such as '{12}' or '{7, 28}'",
        lambda value: _parse_period_hints(value) is not None,
        "Periods, in time slices, that are accepted on slight evidence.",
    ),
    Parameter(
        "MISSING_VALUE_SUBSTITUTION",
        str,
        "None",
        "'None', 'Previous', 'Mean' or a number",
        lambda value: _parse_substitution(value) is not None,
        "What fills a gap: the value before it, the mean before it, or a number. None rejects gaps.",
    ),
    _define_fraction(
        "AUTO_DETECT_PERIODICITY", 0.6, "The higher, the weaker the cycles that count as periods."
    ),
    Parameter(
        "HISTORIC_MODEL_COUNT",
        int,
        1,
        "0 to 100",
        lambda value: 0 <= value <= 100,
        "How many models of shortened history answer the negative steps of PredictTimeSeries.",
    ),
    Parameter(
        "HISTORICAL_MODEL_GAP",
        int,
        10,
        "1 or more",
        lambda value: value >= 1,
        "How many more time slices each historic model leaves out.",
        aliases=("HISTORIC_MODEL_GAP",),
    ),
    _define_bound("MAXIMUM_SERIES_VALUE", "above"),
    _define_bound("MINIMUM_SERIES_VALUE", "below"),
    Parameter(
        "FORECAST_METHOD",
        str,
        "MIXED",
        "'ARTXP', 'ARIMA', 'MIXED' or 'ENSEMBLE'",
        lambda value: value.strip().upper() in ("ARTXP", "ARIMA", "MIXED", "ENSEMBLE"),
        "Whether to train autoregressive trees, ARIMA equations, or both and blend them. "
        "ENSEMBLE, the default of the one-line CREATE, adds Theta and exponential smoothing.",
    ),
    _define_fraction("PREDICTION_SMOOTHING", 0.5, "The blend of MIXED: 0 is ARTXP alone, 1 is ARIMA alone."),
    _define_fraction(
        "INSTABILITY_SENSITIVITY",
        1.0,
        "ARTXP stops once its deviation passes 3 deviations of the series, divided by this. 0 never stops.",
    ),
    _define_order("ARIMA_AR_ORDER", 8, "autoregressive order"),
    _define_order("ARIMA_DIFFERENCE_ORDER", 2, "difference order"),
)


@stored(
    "time_series.settings", "uses_artxp", "uses_arima", "smoothing", "period_hints", "period_sensitivity",
    "substitution", "minimum_support", "historic_count", "historic_gap", "min_value", "max_value",
    "forced_differences", "uses_ensemble",
    complexity_penalty="penalty", instability_sensitivity="instability", forced_ar_order="forced_ar",
)  # fmt: skip
class Settings(NamedTuple):
    """The parsed PARAMETERS. A forced order of -1 means automatic selection."""

    uses_artxp: bool
    uses_arima: bool
    smoothing: float
    period_hints: tuple[int, ...]
    period_sensitivity: float
    substitution: str | float
    complexity_penalty: float
    minimum_support: int
    instability_sensitivity: float
    historic_count: int
    historic_gap: int
    min_value: float | None
    max_value: float | None
    forced_ar_order: int
    forced_differences: int
    uses_ensemble: bool = False

    @property
    def upper_bound(self) -> float:
        return math.inf if self.max_value is None else self.max_value


def read_settings(parameters: Parameters) -> Settings:
    method = parameters["FORECAST_METHOD"].strip().upper()
    substitution = _parse_substitution(parameters["MISSING_VALUE_SUBSTITUTION"])
    assert substitution is not None
    return Settings(
        uses_artxp=method != "ARIMA",
        uses_arima=method != "ARTXP",
        smoothing=parameters["PREDICTION_SMOOTHING"],
        period_hints=_parse_period_hints(parameters["PERIODICITY_HINT"]) or (),
        period_sensitivity=parameters["AUTO_DETECT_PERIODICITY"],
        substitution=substitution,
        complexity_penalty=parameters["COMPLEXITY_PENALTY"],
        minimum_support=parameters["MINIMUM_SUPPORT"],
        instability_sensitivity=parameters["INSTABILITY_SENSITIVITY"],
        historic_count=parameters["HISTORIC_MODEL_COUNT"],
        historic_gap=parameters["HISTORICAL_MODEL_GAP"],
        min_value=parameters["MINIMUM_SERIES_VALUE"],
        max_value=parameters["MAXIMUM_SERIES_VALUE"],
        forced_ar_order=parameters["ARIMA_AR_ORDER"],
        forced_differences=parameters["ARIMA_DIFFERENCE_ORDER"],
        uses_ensemble=method == "ENSEMBLE",
    )
