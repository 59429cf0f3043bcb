"""Linear regression against the table that Microsoft prints, and against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

import dmxlite
from support.queries import (
    approx_row,
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_rows,
    fetch_value,
    generate_with_moments,
)

COLUMNS = "Age DOUBLE CONTINUOUS, [Yearly Income] DOUBLE CONTINUOUS PREDICT"
FORMULA = "SELECT FLATTENED NODE_DISTRIBUTION FROM m.CONTENT WHERE NODE_TYPE = 25"


def build_documented_cases(slope=471.687717702463):
    age, income = generate_with_moments(
        17484, 45.4269617936399, 126.969442359327, 57220.8876687257, 1041275619.52776, slope
    )
    return {"Age": age, "Yearly Income": income}


@pytest.fixture(scope="module")
def income():
    with dmxlite.connect() as con:
        create_and_train(con, "m", COLUMNS, "Microsoft_Linear_Regression", build_documented_cases())
        yield con


def train_model(con, frame, targets=("y",), parameters=""):
    columns = ", ".join(f"{name} DOUBLE CONTINUOUS" + " PREDICT_ONLY" * (name in targets) for name in frame)
    return create_and_train(con, "m", columns, f"Linear_Regression({parameters})", frame)


def get_coefficients(con, target="y"):
    actual = fetch_rows(con, f"{FORMULA} AND ATTRIBUTE_NAME = '{target}'")
    return {name: float(text) for name, text, *_, type in actual if type in (7, 11)}


def test_content_matches_the_documentation(income):
    printed = [
        ("Yearly Income", "Missing", 0, 0.000457142857142857, 0, 1),
        ("Yearly Income", 57220.8876687257, 17484, 0.999542857142857, 1041275619.52776, 3),
        ("Age", 471.687717702463, 0, 0, 126.969442359327, 7),
        ("Age", 234.680904692439, 0, 0, 0, 8),
        ("Age", 45.4269617936399, 0, 0, 126.969442359327, 9),
        ("", 35793.5477381267, 0, 0, 1012968919.28372, 11),
    ]
    actual = [
        (name, text if type == 1 else float(text), *rest, type)
        for name, text, *rest, type in fetch_rows(income, FORMULA)
    ]
    assert actual == [approx_row(row, 1e-11) for row in printed]


def test_prediction_matches_the_documentation(income):
    query = "SELECT [Yearly Income], PredictStdev([Yearly Income]), PredictNodeId([Yearly Income]) FROM m"
    (actual,) = fetch_rows(income, f"{query} NATURAL PREDICTION JOIN (SELECT '20' AS Age) AS t")
    assert actual == approx_row((45227.302092176, 31827.1726561396, "000000001"), 1e-12)


def test_every_cell_of_both_nodes(income):
    root, node = fetch_content(income, "m").values()
    cells = [name for name in root if name not in ("MODEL_CATALOG", "NODE_DISTRIBUTION")]
    target = "Yearly Income"
    assert [root[name] for name in cells] == [
        None, "m", "", "0", "0", 1, None, "", 1, None, "", "", "", 0, 0, 0, target, 0, "",
    ]  # fmt: skip
    assert [node[name] for name in cells] == [
        None, "m", target, "000000001", "000000001", 25, None, "All", 0, "0", "All", "", "", 1, 1, 17484,
        target, 1, "All",
    ]  # fmt: skip
    assert root["NODE_DISTRIBUTION"] == []


def test_attribute_value_filters_and_sorts_as_a_number(income):
    query = (
        "SELECT FLATTENED (SELECT VALUETYPE FROM NODE_DISTRIBUTION {}) FROM m.CONTENT WHERE NODE_TYPE = 25"
    )
    assert fetch_column(income, query.format("WHERE ATTRIBUTE_VALUE > 100")) == [3, 7, 8, 11]
    assert fetch_column(income, query.format("WHERE ATTRIBUTE_VALUE > 0.5 ORDER BY ATTRIBUTE_VALUE")) == [
        9,
        8,
        7,
        11,
        3,
    ]


def test_irrelevant_regressor_is_dropped_unless_forced(con):
    result = create_and_train(con, "m", COLUMNS, "Linear_Regression", build_documented_cases(slope=0))
    _, mean, intercept = fetch_rows(con, FORMULA)
    assert intercept[1] == mean[1]
    assert intercept[4] == pytest.approx(1041216662.54387, rel=1e-12)
    assert "1 regressor" in result.notices[0]
    create_and_train(
        con, "m", COLUMNS, "Linear_Regression(FORCE_REGRESSOR = '[age]')", build_documented_cases(slope=0)
    )
    assert [row[5] for row in fetch_rows(con, FORMULA)] == [1, 3, 7, 8, 9, 11]


def test_large_offsets_over_several_blocks_keep_precision(con):
    random = np.random.default_rng(1)
    x = np.round(random.normal(size=(150_000, 3)) * 64) / 64
    y = x @ [2, -3, 0.5] + np.round(random.normal(size=len(x)) * 64) / 64
    train_model(con, {"a": x[:, 0] + 1e9, "b": x[:, 1] - 1e9, "c": x[:, 2], "y": y + 1e9})
    expected = sm.OLS(y, sm.add_constant(x)).fit()
    assert [get_coefficients(con)[name] for name in "abc"] == pytest.approx(expected.params[1:], rel=1e-10)
    predicted = np.array(fetch_column(con, "SELECT TOP 100 y FROM m NATURAL PREDICTION JOIN m_data t"))
    assert predicted - 1e9 == pytest.approx(expected.fittedvalues[:100], abs=2e-6)


def test_constant_and_collinear_inputs_are_dropped_and_a_perfect_fit_stays_finite(con):
    a, b = np.random.default_rng(2).normal(size=(2, 200))
    train_model(con, {"a": a, "flat": np.full(200, 0.1), "b": b, "both": a + b, "y": 3 * a - b + 5})
    assert get_coefficients(con) == pytest.approx({"a": 3, "b": -1, "": 5})
    assert all(0 < float(row[1]) < 1e5 for row in fetch_rows(con, FORMULA) if row[5] == 8)
    assert fetch_value(con, "SELECT PredictStdev(y) FROM m") == 0


def test_null_inputs_are_mean_imputed_and_null_targets_count_as_missing(con):
    random = np.random.default_rng(4)
    a, b, noise = random.normal(size=(3, 500))
    y, z = 2 * a + b + noise, a - noise
    a[random.random(500) < 0.2], y[b > 1] = np.nan, np.nan
    train_model(
        con, {"a": a, "b": b, "y": y, "z": z}, targets=("y", "z"), parameters="FORCE_REGRESSOR = 'a, b'"
    )
    for name, target in (("y", y), ("z", z)):
        has = ~np.isnan(target)
        filled = np.nan_to_num(a[has], nan=np.nanmean(a[has]))
        expected = sm.OLS(target[has], sm.add_constant(np.column_stack([filled, b[has]]))).fit()
        assert [get_coefficients(con, name)[regressor] for regressor in ("", "a", "b")] == pytest.approx(
            expected.params
        )
        predicted = np.array(fetch_column(con, f"SELECT {name} FROM m NATURAL PREDICTION JOIN m_data t"))
        assert predicted[has] == pytest.approx(expected.fittedvalues)
    assert fetch_rows(con, FORMULA)[0][2] == np.isnan(y).sum()


def test_contributions_add_up_to_the_estimate(income):
    query = "SELECT [Yearly Income], PredictExplanation([Yearly Income]) FROM m"
    ((estimate, reasons),) = fetch_rows(income, f"{query} NATURAL PREDICTION JOIN (SELECT 20 AS Age) t")
    assert [(row["ATTRIBUTE_NAME"], row["ATTRIBUTE_VALUE"]) for row in reasons] == [
        ("Age", "20"),
        ("(baseline)", None),
    ]
    assert sum(row["$CONTRIBUTION"] for row in reasons) == pytest.approx(estimate)


@pytest.mark.parametrize("y", [[4.0], [4.0, 4.0, 4.0]])
def test_one_case_or_a_constant_target_predicts_its_value(con, y):
    train_model(con, {"a": [1.0, 2.0, 3.0][: len(y)], "y": y})
    assert fetch_value(con, "SELECT y FROM m NATURAL PREDICTION JOIN (SELECT 9 AS a) t") == 4


def test_a_small_coefficient_prints_as_in_microsofts_tables(con):
    train_model(con, {"a": [0.0, 1.0, 2.0, 4.0], "y": [0.0691694140876526 * a for a in (0, 1, 2, 4)]})
    assert fetch_rows(con, FORMULA)[2][1] == "0.0691694140876526"
