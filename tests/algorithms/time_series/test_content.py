"""The content of Microsoft_Time_Series: its layout, and forecasts recomputed from it with plain loops."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from support.queries import create_and_train, fetch_column, fetch_content, fetch_rows
from support.series import SALES_COLUMNS, make_sales_frame, make_seasonal_series, query_forecast, train_series

ALGORITHM = "Microsoft_Time_Series"
STEPS = 15


def make_threshold_series(length=400):
    rng, values = np.random.default_rng(2), [0.0]
    for _ in range(length):
        values.append(
            (1 + 0.6 * values[-1] if values[-1] < 1.5 else 2.5 - 0.8 * values[-1]) + rng.normal(0, 0.4)
        )
    return np.array(values)


def make_regime_shift_series():
    values = [0.0]
    for index, innovation in enumerate(np.random.default_rng(4).normal(size=239)):
        values.append((0.7 if index < 120 else -0.7) * values[-1] + innovation)
    return np.array(values)


def get_distribution_values(node, value_type):
    return [
        float(row["ATTRIBUTE_VALUE"]) for row in node["NODE_DISTRIBUTION"] if row["VALUETYPE"] == value_type
    ]


def get_children(nodes, parent):
    return [node for node in nodes.values() if node["PARENT_UNIQUE_NAME"] == parent["NODE_UNIQUE_NAME"]]


def expand_polynomial(coefficients, period):
    expanded = np.zeros((len(coefficients) - 1) * period + 1)
    expanded[::period] = coefficients
    return expanded


def compute_arima_forecast(nodes, root, history, steps):
    """Return the means and variances, using the minimum-norm past errors that reproduce `history`."""
    ar, ma, differences = np.ones(1), np.ones(1), np.ones(1)
    for component in get_children(nodes, root):
        period, (phi, theta) = (
            int(get_distribution_values(component, 12)[0]),
            (get_distribution_values(child, 7) for child in get_children(nodes, component)),
        )
        ar = np.convolve(ar, expand_polynomial([1, *-np.array(phi[1:])], period))
        ma = np.convolve(ma, expand_polynomial(theta, period))
        for _ in range(int(get_distribution_values(component, 15)[0])):
            differences = np.convolve(differences, expand_polynomial([1, -1], period))
    ar_filter, constant = np.convolve(ar, differences), get_distribution_values(root, 11)[0] * ar.sum()
    sums = np.convolve(history, ar_filter, "valid") - constant
    ma_matrix = np.array(
        [np.r_[np.zeros(index), ma[::-1], np.zeros(len(sums) - 1 - index)] for index in range(len(sums))]
    )
    errors, values, response = list(np.linalg.lstsq(ma_matrix, sums)[0]), list(history), []
    for step in range(steps):
        errors.append(0.0)
        values.append(
            constant
            + sum(weight * errors[-1 - lag] for lag, weight in enumerate(ma))
            - sum(weight * values[-lag] for lag, weight in enumerate(ar_filter) if lag)
        )
        ar_sum = sum(weight * response[-lag] for lag, weight in enumerate(ar_filter[: step + 1]) if lag)
        response.append((ma[step] if step < len(ma) else 0) - ar_sum)
    return np.array(values[-steps:]), root["NODE_DISTRIBUTION"][0]["VARIANCE"] * np.cumsum(
        np.square(response)
    )


def inflate_variances(variances, history):
    changes = np.diff(history) - np.diff(history).mean()
    volatility_ratio = max(1, np.mean(changes[-math.ceil(len(changes) / 3) :] ** 2) / np.mean(changes**2))
    return [
        variance * volatility_ratio * (1 + (8 + 6 * min(step, variance / variances[0])) / len(history))
        for step, variance in enumerate(variances, 1)
    ]


def evaluate_split_rule(node, histories, time):
    predicate = ElementTree.fromstring(node["MARGINAL_RULE"])
    lagged = re.fullmatch(r"(?:(.*) )?(\w+)-(\d+)", predicate[0].get("name"))
    split_value = histories[":".join(filter(None, lagged.groups()[:2]))][-int(lagged[3])] if lagged else time
    return (split_value < float(predicate.get("value"))) == (predicate.get("op") == "lt")


def compute_artxp_forecasts(nodes, histories, steps):
    """Return the means and the leaf IDs per attribute. Times are 1, 2, ..."""
    roots = {node["ATTRIBUTE_NAME"]: node for node in nodes.values() if node["NODE_TYPE"] == 16}
    histories, leaves = {name: list(histories[name]) for name in roots}, {name: [] for name in roots}
    for _ in range(steps):
        estimates = {}
        for name, node in roots.items():
            while child_nodes := get_children(nodes, node):
                (node,) = (
                    child
                    for child in child_nodes
                    if evaluate_split_rule(child, histories, len(histories[name]) + 1)
                )
            leaves[name].append(node["NODE_UNIQUE_NAME"])
            estimates[name] = get_distribution_values(node, 11)[0]
            for row in node["NODE_DISTRIBUTION"][1::2]:
                variable, series, lag = re.fullmatch(
                    r"(\w+)\((?:(.*),)?-(\d+)\)", row["ATTRIBUTE_NAME"]
                ).groups()
                past = histories[f"{series}:{variable}" if series else variable]
                estimates[name] += float(row["ATTRIBUTE_VALUE"]) * past[-int(lag)]
        for name, estimate in estimates.items():
            histories[name].append(estimate)
    return {name: (np.array(histories[name][-steps:]), leaves[name]) for name in roots}


@pytest.mark.parametrize("smoothing", [0, 0.2, 0.5, 1])
@pytest.mark.parametrize(
    "values",
    [
        make_seasonal_series(90, is_multiplicative=True),
        make_seasonal_series(200, 7) + make_seasonal_series(200, 4, 1),
        make_threshold_series(),
        make_regime_shift_series(),
    ],
    ids=["season", "two seasons", "threshold", "shift"],
)
def test_forecasts_follow_from_content_and_history(con, values, smoothing):
    train_series(con, values, f"PREDICTION_SMOOTHING = {smoothing}, INSTABILITY_SENSITIVITY = 0")
    nodes = fetch_content(con, "m")
    weight = (1 - smoothing) * np.exp(-smoothing * np.arange(STEPS) / 5)
    new = {"new": {"y": values[5:8]}}
    for history, options in (
        (values, {"steps": STEPS}),
        (np.r_[values, values[5:8]], {"steps": f"4, {STEPS + 3}, EXTEND_MODEL_CASES"}),
        (np.r_[values[3:], values[5:8]], {"steps": f"{STEPS}, REPLACE_MODEL_CASES"}),
    ):
        options |= (
            {"join": "NATURAL PREDICTION JOIN @new AS n", "parameters": new} if history is not values else {}
        )
        arima, variance = compute_arima_forecast(nodes, nodes["TA00000000"], history, STEPS)
        artxp, _ = compute_artxp_forecasts(nodes, {"y": history}, STEPS)["y"]
        assert query_forecast(con, **options) == pytest.approx(
            weight * artxp + (1 - weight) * arima, abs=1e-7
        )
        if smoothing == 1:
            expected = inflate_variances(variance, history[: len(values)])
            assert query_forecast(con, expression="PredictVariance(y)", **options) == pytest.approx(expected)


def test_tree_recovers_a_threshold_and_reports_leaf_ids(con):
    values = make_threshold_series()
    train_series(con, values, "FORECAST_METHOD = 'ARTXP'")
    nodes = fetch_content(con, "m")
    root, below, above = nodes["TS00000000"], nodes["TS0000000000"], nodes["TS0000000001"]
    assert float(below["NODE_CAPTION"].removeprefix("y-1 < ")) == pytest.approx(1.5, abs=0.2)
    assert above["NODE_CAPTION"] == below["NODE_CAPTION"].replace("<", ">=")
    assert (root["NODE_CAPTION"], root["NODE_PROBABILITY"]) == ("(All)", 1) and root["MSOLAP_NODE_SCORE"] > 0
    assert (
        sum(fetch_column(con, "SELECT NODE_SUPPORT FROM m.CONTENT WHERE NODE_TYPE = 15"))
        == root["NODE_SUPPORT"]
    )
    assert re.match(r"y-1 < [\d.]+: y = \d\.\d{3} \+ 0\.\d{3} \* y\(-1\)", below["NODE_DESCRIPTION"])
    leaf_ids = fetch_column(
        con, "SELECT FLATTENED (SELECT PredictNodeId(y) FROM PredictTimeSeries(y, 9)) FROM m"
    )
    assert leaf_ids == compute_artxp_forecasts(nodes, {"y": values}, 9)["y"][1]
    noise = nodes[leaf_ids[0]]["NODE_DISTRIBUTION"][0]["VARIANCE"]
    assert query_forecast(con, 1, "PredictVariance(y)") == pytest.approx(inflate_variances([noise], values))


def test_a_leaf_is_the_ridge_regression_of_its_slices(con):
    from sklearn.linear_model import Ridge

    values = make_threshold_series()
    train_series(con, values, "FORECAST_METHOD = 'ARTXP'")
    nodes = fetch_content(con, "m")
    leaf, count = nodes["TS0000000000"], int(nodes["TS00000000"]["NODE_SUPPORT"])
    intercept_row, *terms = leaf["NODE_DISTRIBUTION"]
    lags = [int(row["ATTRIBUTE_NAME"][3:-1]) for row in terms[::2]]
    regressors, targets = np.column_stack([values[-count - lag : -lag] for lag in lags]), values[-count:]
    is_in_leaf = regressors[:, 0] < float(leaf["NODE_CAPTION"].split()[-1])
    assert is_in_leaf.sum() == leaf["NODE_SUPPORT"]
    peer = Ridge(8 * intercept_row["VARIANCE"]).fit(regressors[is_in_leaf], targets[is_in_leaf])
    assert get_distribution_values(leaf, 7) + get_distribution_values(leaf, 11) == pytest.approx(
        [*peer.coef_, peer.intercept_], abs=1e-3
    )
    assert get_distribution_values(leaf, 9) == pytest.approx(regressors[is_in_leaf].mean(axis=0))


def test_a_tree_splits_on_time(con):
    train_series(con, make_regime_shift_series(), times=pd.date_range("2024-01-01", periods=240))
    assert re.fullmatch(r"t >= 2024-0[45]-\d\d", fetch_content(con, "m")["TS0000000001"]["NODE_CAPTION"])


@pytest.mark.parametrize("parameters", ["COMPLEXITY_PENALTY = 1", "MINIMUM_SUPPORT = 200"])
def test_penalty_and_minimum_support_prevent_splits(con, parameters):
    train_series(con, make_threshold_series(), parameters)
    assert fetch_content(con, "m")["TS00000000"]["CHILDREN_CARDINALITY"] == 0


def test_a_leading_series_helps_to_forecast_another(con):
    rng = np.random.default_rng(5)
    lead = rng.normal(50, 10, 101)
    follow = 2 * np.roll(lead, 1) + rng.normal(0, 1, 101)
    frame = {"k": ["Ads"] * 100 + ["Shop"] * 100, "t": [*range(1, 101)] * 2, "y": np.r_[lead[1:], follow[1:]]}
    create_and_train(
        con,
        "m",
        "k TEXT KEY, t LONG KEY TIME, y DOUBLE CONTINUOUS PREDICT",
        f"{ALGORITHM}(FORECAST_METHOD = 'ARTXP')",
        frame,
    )
    actual = fetch_rows(
        con, "SELECT FLATTENED (SELECT y, PredictStdev(y) FROM Predict(y, 3)) FROM m WHERE k = 'Shop'"
    )
    means, stdevs = np.array(actual).T
    assert means[0] == pytest.approx(2 * lead[-1], abs=1)
    assert stdevs == pytest.approx([1, 20, 20], rel=0.2)
    histories = {"Ads:y": lead[1:], "Shop:y": follow[1:]}
    assert means == pytest.approx(compute_artxp_forecasts(fetch_content(con, "m"), histories, 3)["Shop:y"][0])


@pytest.mark.parametrize(("usage", "is_read"), [("", True), ("PREDICT", True), ("PREDICT_ONLY", False)])
def test_an_input_is_read_and_forecast_unless_it_is_predict_only(con, usage, is_read):
    x = np.random.default_rng(6).normal(size=82).cumsum()
    frame = {"t": np.arange(1, 81), "x": x[2:], "y": 3 * x[:-2] + np.random.default_rng(7).normal(0, 0.1, 80)}
    columns = f"t LONG KEY TIME, x DOUBLE CONTINUOUS {usage}, y DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, f"{ALGORITHM}(FORECAST_METHOD = 'ARTXP')", frame)
    assert query_forecast(con, 6) == pytest.approx(
        compute_artxp_forecasts(fetch_content(con, "m"), frame, 6)["y"][0]
    )
    assert (query_forecast(con, 2) == pytest.approx(3 * x[-2:], abs=0.3)) == is_read


def test_content_node_layout(con):
    create_and_train(con, "m", SALES_COLUMNS, ALGORITHM, make_sales_frame())
    nodes = fetch_content(con, "m")
    names = ["North:Units", "North:Revenue", "South:Units", "South:Revenue"]
    roots = [
        (node["NODE_NAME"], node["NODE_TYPE"], node["ATTRIBUTE_NAME"])
        for node in get_children(nodes, nodes["TS"])
    ]
    assert roots == [
        (f"{prefix}{index:08x}", node_type, name)
        for prefix, node_type in (("TS", 16), ("TA", 27))
        for index, name in enumerate(names)
    ]
    assert [
        (node_id[10:], node["NODE_TYPE"])
        for node_id, node in nodes.items()
        if node_id.startswith("TA00000001")
    ] == [
        ("", 27),
        *(
            (f"{period:08x}{side}", node_type)
            for period in (0, 1)
            for side, node_type in (("", 28), (0, 29), (1, 30))
        ),
    ]
    root, season = nodes["TA00000001"], nodes["TA0000000100000001"]
    assert re.fullmatch(r"ARIMA \(\d,\d,\d\) X \(\d,1,\d\)\(12\)", root["NODE_CAPTION"])
    assert re.fullmatch(
        r"ARIMA \(\{1.*\},\d,\{1.*\}\) X \(.*\)\(12\) Intercept:\S+", root["NODE_DESCRIPTION"]
    )
    assert [(row["ATTRIBUTE_NAME"], row["VALUETYPE"]) for row in root["NODE_DISTRIBUTION"]] == [
        ("North:Revenue(Intercept)", 11),
        *[("North:Revenue(Periodicity)", 12)] * 2,
    ]
    assert [row["VALUETYPE"] for row in season["NODE_DISTRIBUTION"]] == [12, 13, 15, 14]
    assert [child.get("length") for child in ElementTree.fromstring(root["NODE_RULE"])] == ["1", "12"]
    assert nodes["TS00000001"]["NODE_DISTRIBUTION"][0]["ATTRIBUTE_NAME"] == "Revenue(North,y-intercept)"


@pytest.mark.parametrize(("method", "types"), [("ARIMA", {1, 27, 28, 29, 30}), ("artxp", {1, 16})])
def test_only_the_chosen_method_is_trained(con, method, types):
    train_series(con, make_seasonal_series(40), f"FORECAST_METHOD = '{method}'")
    assert set(fetch_column(con, "SELECT NODE_TYPE FROM m.CONTENT")) == types


def test_orders_can_be_forced(con):
    train_series(con, make_seasonal_series(90), "ARIMA_AR_ORDER = 5, ARIMA_DIFFERENCE_ORDER = 2")
    assert fetch_content(con, "m")["TA00000000"]["NODE_CAPTION"].startswith("ARIMA (5,2,")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("length", [150, 1500])
def test_arima_fit_matches_statsmodels(con, length):
    from statsmodels.tsa.arima.model import ARIMA
    from statsmodels.tsa.arima_process import arma_generate_sample

    values = 20 + arma_generate_sample(
        [1, -0.6], [1, 0.5], length, distrvs=np.random.default_rng(8).standard_normal
    )
    train_series(con, values, "FORECAST_METHOD = 'ARIMA', ARIMA_AR_ORDER = 1, ARIMA_DIFFERENCE_ORDER = 0")
    nodes = fetch_content(con, "m")
    root, ar, ma = (nodes[f"TA00000000{suffix}"] for suffix in ("", "000000000", "000000001"))
    peer = ARIMA(values, order=(1, 0, len(get_distribution_values(ma, 7)) - 1)).fit()
    assert get_distribution_values(root, 11) + get_distribution_values(ar, 7)[1:] + get_distribution_values(
        ma, 7
    )[1:] == pytest.approx(peer.params[:-1], abs=0.02)
    assert root["MSOLAP_NODE_SCORE"] == pytest.approx(peer.bic, rel=2e-3)
    assert query_forecast(con, 5) == pytest.approx(peer.forecast(5), abs=0.05)
    expected = inflate_variances(peer.get_forecast(5).var_pred_mean, values)
    assert query_forecast(con, 5, "PredictVariance(y)") == pytest.approx(expected, rel=0.06)


def test_tree_variance_follows_its_impulse_response(con):
    train_series(con, make_seasonal_series(90), "FORECAST_METHOD = 'ARTXP', COMPLEXITY_PENALTY = 1")
    intercept_row, *terms = fetch_content(con, "m")["TS00000000"]["NODE_DISTRIBUTION"]
    weights = {int(row["ATTRIBUTE_NAME"][3:-1]): float(row["ATTRIBUTE_VALUE"]) for row in terms[::2]}
    response = [1.0]
    for step in range(1, 60):
        response.append(sum(weight * response[-lag] for lag, weight in weights.items() if lag <= step))
    assert query_forecast(con, 60, "PredictVariance(y)") == pytest.approx(
        inflate_variances(
            intercept_row["VARIANCE"] * np.cumsum(np.square(response)), make_seasonal_series(90)
        )
    )


def test_leaf_forecasts_are_not_explosive(con):
    values = np.r_[np.linspace(10, 12, 12), 12 * 1.4 ** np.arange(1, 8)]
    train_series(con, values, "FORECAST_METHOD = 'ARTXP', INSTABILITY_SENSITIVITY = 0")
    assert np.diff(query_forecast(con, 30)).max() <= np.diff(values).max()
