"""Synthetic time series, and helpers that train on them and query forecasts."""

import numpy as np
import pandas as pd

from support.queries import create_and_train, fetch_rows

SINGLE_SERIES_COLUMNS = "t LONG KEY TIME, y DOUBLE CONTINUOUS PREDICT"
SALES_COLUMNS = (
    "Region TEXT KEY, Month DATE KEY TIME, Units LONG CONTINUOUS PREDICT, Revenue DOUBLE CONTINUOUS PREDICT"
)


def make_seasonal_series(length, period=12, seed=0, noise=3.0, is_multiplicative=False):
    """Return a trend with a random walk, a seasonal pattern of `period` and noise."""
    rng, steps = np.random.default_rng(seed), np.arange(length)
    season = rng.normal(size=period)
    season = ((season - season.mean()) / season.std())[steps % period]
    level = 100 + 80 * steps / length + np.cumsum(rng.normal(0, noise / 4, length))
    if is_multiplicative:
        return level * (1 + 0.15 * season + rng.normal(0, noise / 150, length))
    return level + 15 * season + rng.normal(0, noise, length)


def make_sales_frame(months=60):
    return pd.concat(
        pd.DataFrame(
            {
                "Region": region,
                "Month": pd.date_range("2020-01-01", periods=months, freq="MS"),
                "Units": make_seasonal_series(months, seed=seed).round().astype(int),
                "Revenue": 600 * make_seasonal_series(months, seed=seed + 10),
            }
        )
        for seed, region in enumerate(["North", "South"])
    ).reset_index(drop=True)


def train_series(con, values, parameters="", times=None, name="m"):
    """Train model `name` on the single series y, at `times` or else at 1, 2, ..."""
    times = np.arange(1, len(values) + 1) if times is None else times
    frame = pd.DataFrame({"t": times, "y": np.asarray(values, float)})
    time_type = {"M": "DATE", "f": "DOUBLE"}.get(frame["t"].dtype.kind, "LONG")
    columns = SINGLE_SERIES_COLUMNS.replace("LONG", time_type)
    return create_and_train(
        con, name, columns, f"Microsoft_Time_Series({parameters})", frame, "WITH DRILLTHROUGH"
    )


def query_forecast(con, steps, expression="y", name="m", join="", parameters=None):
    """Return `expression` at each step of the single series y, as floats with NaN for NULL."""
    query = f"SELECT FLATTENED (SELECT {expression} FROM PredictTimeSeries(y, {steps})) FROM {name} {join}"
    return np.array(fetch_rows(con, query, parameters), float)[:, 0]


def query_periods(con, name="m"):
    subquery = "(SELECT ATTRIBUTE_VALUE FROM NODE_DISTRIBUTION WHERE VALUETYPE = 12)"
    return [
        int(period)
        for (period,) in fetch_rows(
            con, f"SELECT FLATTENED {subquery} FROM {name}.CONTENT WHERE NODE_TYPE = 27"
        )
    ]
