"""Where SSAS gives a wrong answer silently, and dmxlite does not. Other modules test the rest."""

import numpy as np
import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value

COLUMNS = "Id LONG KEY, [Yearly Income] TEXT DISCRETE, y TEXT DISCRETE PREDICT"
JOIN = "SELECT y FROM m NATURAL PREDICTION JOIN @rows AS t"


@pytest.fixture
def incomes(con):
    frame = {"ID": [7] * 40, "YearlyIncome": ["low", "high"] * 20, "y": ["no", "yes"] * 20}
    create_and_train(con, "m", COLUMNS, "Naive_Bayes", frame)
    return con


def test_cases_that_share_a_key_all_count(incomes):
    assert fetch_value(incomes, "SELECT NODE_SUPPORT FROM m.CONTENT WHERE NODE_TYPE = 1") == 40


@pytest.mark.parametrize("name", ["yearly income", "YearlyIncome", "YEARLY_INCOME"])
def test_a_natural_join_ignores_case_spaces_and_underscores(incomes, name):
    assert fetch_column(incomes, JOIN, {"rows": {name: ["high", "low"]}}) == ["yes", "no"]


def test_the_exact_name_wins_and_two_normalized_matches_are_rejected(incomes):
    assert fetch_value(incomes, JOIN, {"rows": {"YearlyIncome": ["low"], "Yearly Income": ["high"]}}) == "yes"
    with pytest.raises(dmxlite.Error, match="several source columns"):
        fetch_rows(incomes, JOIN, {"rows": {"YearlyIncome": ["low"], "yearly_income": ["high"]}})


@pytest.mark.parametrize("algorithm", ["Neural_Network(HIDDEN_NODE_RATIO = 1)", "Logistic_Regression"])
def test_a_network_is_not_limited_to_10000_cases(con, algorithm):
    x = np.arange(20_000) % 2
    result = create_and_train(
        con, "m", "x LONG DISCRETE, y LONG DISCRETE PREDICT", algorithm, {"x": x, "y": x}
    )
    query = (
        "SELECT PredictSupport(y) / PredictProbability(y) FROM m NATURAL PREDICTION JOIN (SELECT 1 AS x) AS t"
    )
    assert fetch_value(con, query) == pytest.approx(14_000)
    assert result.notices == []


def test_loading_cases_under_a_trained_model_is_rejected(incomes):
    incomes.execute("DELETE FROM m_Structure.CASES")
    with pytest.raises(dmxlite.Error, match="has trained models"):
        incomes.execute("INSERT INTO m_Structure FROM m_data")
