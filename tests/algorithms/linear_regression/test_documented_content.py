"""Linear regression content against Microsoft's documentation; test_model.py covers its printed table."""

import numpy as np
import pytest

import dmxlite
from support.queries import create_and_train, fetch_content, fetch_rows, fetch_value

COLUMNS = """Age DOUBLE CONTINUOUS {0}, Income DOUBLE CONTINUOUS PREDICT_ONLY, Noise DOUBLE CONTINUOUS {0},
    Cars DOUBLE CONTINUOUS {0}, Spend DOUBLE CONTINUOUS PREDICT_ONLY"""


@pytest.fixture(scope="module")
def frame():
    age, noise, cars, *errors = (
        np.random.default_rng(0).normal([45, 0, 2, 0, 0], [11, 1, 1, 1, 1], (2000, 5)).T
    )
    income, spend = age + 2 * cars + errors[0], 3 * cars + errors[1]
    return {"Age": age, "Income": income, "Noise": noise, "Cars": cars, "Spend": spend}


@pytest.fixture(scope="module")
def fitted(frame):
    with dmxlite.connect() as con:
        create_and_train(con, "m", COLUMNS.format(""), "Linear_Regression", frame)
        yield con


def get_cells(con, type, name="ATTRIBUTE_VALUE"):
    """One cell from each row of this value type in the formula of Income, by attribute."""
    table = fetch_content(con, "m")["000000001"]["NODE_DISTRIBUTION"]
    return {row["ATTRIBUTE_NAME"]: float(row[name]) for row in table if row["VALUETYPE"] == type}


def test_each_target_has_one_childless_node(fitted):
    column_list = (
        "NODE_NAME, NODE_TYPE, ATTRIBUTE_NAME, MSOLAP_MODEL_COLUMN, [CHILDREN_CARDINALITY], NODE_SUPPORT"
    )
    assert fetch_rows(fitted, f"SELECT {column_list} FROM m.CONTENT") == [
        ("0", 1, "", "Income", 2, 0),
        ("000000001", 25, "Income", "Income", 0, 2000),
        ("000000004", 25, "Spend", "Spend", 0, 2000),
    ]


def test_each_regressor_that_fits_has_three_rows_between_the_target_and_the_intercept(fitted):
    def build_expected_rows(target, *regressors):
        return [(target, 1), (target, 3), *((x, type) for x in regressors for type in (7, 8, 9)), ("", 11)]

    query = "SELECT FLATTENED (SELECT ATTRIBUTE_NAME, VALUETYPE FROM NODE_DISTRIBUTION) FROM m.CONTENT"
    assert fetch_rows(fitted, query) == [
        (None, None),
        *build_expected_rows("Income", "Age", "Cars"),
        *build_expected_rows("Spend", "Cars"),
    ]


def test_statistics_are_means_and_mean_squared_deviations(fitted, frame):
    means, variances = ({name: f(frame[name]) for name in ("Age", "Cars")} for f in (np.mean, np.var))
    assert get_cells(fitted, 9) == pytest.approx(means)
    assert get_cells(fitted, 9, "VARIANCE") == get_cells(fitted, 7, "VARIANCE") == pytest.approx(variances)
    assert get_cells(fitted, 3, "VARIANCE") == pytest.approx({"Income": np.var(frame["Income"])})


def test_the_more_useful_regressor_has_the_greater_gain(fitted):
    coefficients, gains = get_cells(fitted, 7), get_cells(fitted, 8)
    assert coefficients["Age"] < coefficients["Cars"]
    assert gains["Age"] > gains["Cars"] > 0


def test_the_intercept_is_the_estimate_at_zero_and_the_mean_is_that_at_the_means(fitted):
    query = "SELECT Income FROM m NATURAL PREDICTION JOIN (SELECT @Age AS Age, @Cars AS Cars) AS t"
    assert fetch_value(fitted, query, {"Age": 0, "Cars": 0}) == pytest.approx(get_cells(fitted, 11)[""])
    assert fetch_value(fitted, query, get_cells(fitted, 9)) == pytest.approx(get_cells(fitted, 3)["Income"])


def test_a_tree_that_cannot_split_holds_the_same_formulas(fitted, con, frame):
    create_and_train(con, "m", COLUMNS.format("REGRESSOR"), "Decision_Trees(MINIMUM_SUPPORT = 2000)", frame)
    # Only a tree has the rows 101 and 102, which bound its estimate.
    query = """SELECT FLATTENED NODE_NAME, (SELECT ATTRIBUTE_NAME, ATTRIBUTE_VALUE * 1, SUPPORT, PROBABILITY,
        VARIANCE FROM NODE_DISTRIBUTION WHERE VALUETYPE > 1 AND VALUETYPE < 101)
        FROM m.CONTENT WHERE NODE_TYPE = 25"""
    assert fetch_rows(con, query) == [pytest.approx(row) for row in fetch_rows(fitted, query)]


def test_a_step_that_a_tree_would_split_on_stays_in_one_node(con):
    frame = {"x": np.arange(200.0), "y": np.repeat([0.0, 9.0], 100)}
    create_and_train(con, "m", "x DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS PREDICT", "Linear_Regression", frame)
    assert fetch_rows(con, "SELECT NODE_TYPE FROM m.CONTENT") == [(1,), (25,)]


@pytest.mark.parametrize("kind", ["DISCRETE", "DISCRETIZED", "ORDERED", "CYCLICAL"])
def test_inputs_are_continuous(con, kind):
    with pytest.raises(dmxlite.Error, match=f"cannot use the {kind} column"):
        create_and_train(
            con, "m", f"x LONG {kind}, y DOUBLE CONTINUOUS PREDICT", "Linear_Regression", {"x": [1], "y": [1]}
        )


def test_inputs_are_selected_by_interestingness_and_not_by_their_slope(con):
    curved, weak = np.random.default_rng(1).uniform(-1, 1, (2, 2000))
    frame = {"weak": weak, "curved": curved, "y": 4 * curved**2 + weak / 3}
    columns = "weak DOUBLE CONTINUOUS, curved DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS PREDICT_ONLY"
    create_and_train(con, "m", columns, "Linear_Regression(MAXIMUM_INPUT_ATTRIBUTES = 1)", frame)
    query = "SELECT ATTRIBUTE_NAME FROM (CALL GetModelAttributes(m)) AS a WHERE IS_INPUT"
    assert fetch_rows(con, query) == [("curved",)]
