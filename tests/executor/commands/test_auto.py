"""USING AUTO, and the one-line CREATE without USING."""

from dataclasses import replace

import numpy as np
import pytest

import dmxlite
from dmxlite.algorithms.registry import list_algorithms
from dmxlite.evaluation.model_selection import RELATIVE_LOSS
from tests.support.queries import fetch_records, fetch_rows, fetch_value

CREATE = "CREATE MINING MODEL m PREDICT y FROM @cases"
LEADERBOARD = "CALL GetLeaderboard(m)"
PREDICT = "SELECT Predict(y) FROM {} NATURAL PREDICTION JOIN @cases AS t"


@pytest.fixture
def fast_candidates(monkeypatch):
    """Leave only the tree and linear regression in the race."""
    algorithms = [
        algorithm if algorithm.readability >= 4 else replace(algorithm, auto_settings=())
        for algorithm in list_algorithms()
    ]
    monkeypatch.setattr("dmxlite.planner.commands.auto_candidates.list_algorithms", lambda: algorithms)


def generate_cases(function, size=300):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, size)
    return {"cases": {"x": x, "y": function(x) + rng.normal(size=size)}}


def get_algorithm(con):
    return next(iter(con.models()))[1]


def test_the_most_readable_model_wins_a_near_tie(con):
    con.execute(CREATE, generate_cases(lambda x: 2 * x))
    winner, *others = fetch_records(con, LEADERBOARD)
    assert (winner["Algorithm"], winner["Status"]) == ("Microsoft_Linear_Regression", "selected")
    assert get_algorithm(con) == winner["Algorithm"]
    assert winner["RMSE"] == pytest.approx(1, abs=0.1)
    assert winner[RELATIVE_LOSS] == pytest.approx(1 / 13, rel=0.2)  # noise variance 1, signal variance 12
    assert {"Microsoft_Neural_Network", "Microsoft_Decision_Trees"} <= {row["Algorithm"] for row in others}


def test_a_clear_loser_is_dropped_and_the_winner_is_an_ordinary_model(con, fast_candidates):
    cases = generate_cases(lambda x: 5 * np.abs(x))
    con.execute(f"{CREATE} USING auto", cases)
    winner, *_, last = fetch_records(con, LEADERBOARD)
    assert (last["Algorithm"], last["Status"], last["Folds"]) == ("Microsoft_Linear_Regression", "dropped", 1)
    con.execute(f"SELECT INTO n USING {winner['Algorithm']} ({winner['Parameters']}) FROM m")
    assert fetch_rows(con, PREDICT.format("m"), cases) == fetch_rows(con, PREDICT.format("n"), cases)


def test_the_holdout_does_not_affect_the_leaderboard(con, fast_candidates):
    cases = {"Id": np.arange(300), **generate_cases(np.abs)["cases"]}
    create = "CREATE OR REPLACE MINING MODEL m PREDICT y FROM @cases WITH HOLDOUT (30 PERCENT)"
    con.execute(create, {"cases": cases})
    expected = fetch_rows(con, LEADERBOARD)
    test_ids = [row[0] for row in fetch_rows(con, "SELECT Id FROM m_Structure.CASES WHERE IsTestCase()")]
    cases["y"] = np.where(np.isin(cases["Id"], test_ids), -cases["y"], cases["y"])
    con.execute(create, {"cases": cases})
    assert len(test_ids) == 90
    assert fetch_rows(con, LEADERBOARD) == expected


def test_a_stored_model_keeps_its_leaderboard_and_selects_again_when_retrained(tmp_path, fast_candidates):
    with dmxlite.connect(tmp_path / "a.dmdb") as con:
        con.execute("CREATE MINING MODEL m (x DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS PREDICT) USING AUTO")
        assert get_algorithm(con) == "AUTO"
        con.execute("INSERT INTO m FROM @cases", generate_cases(lambda x: 2 * x))
        expected = fetch_rows(con, LEADERBOARD)
    with dmxlite.connect(tmp_path / "a.dmdb") as con:
        assert fetch_rows(con, LEADERBOARD) == expected
        assert get_algorithm(con) == "Microsoft_Linear_Regression"
        con.execute("INSERT OR REPLACE INTO m FROM @cases", generate_cases(lambda x: 5 * np.abs(x)))
        assert get_algorithm(con) == "Microsoft_Decision_Trees"
        statement = fetch_value(con, "SELECT CREATION_STATEMENT FROM $SYSTEM.DMSCHEMA_MINING_MODELS")
        assert statement.endswith("USING AUTO")


MONTHS = [f"{2000 + index // 12}-{index % 12 + 1:02}" for index in range(24)]


@pytest.mark.parametrize(
    ("clause", "cases", "algorithm"),
    [
        ("", {"a": [0.5, 9.5] * 20, "b": ["u", "v"] * 20}, "Clustering"),
        ("PREDICT y", {"Month": MONTHS, "y": np.arange(24.5, 48)}, "Time_Series"),
        (
            "PREDICT y",
            {"Month": MONTHS * 2, "Shop": sorted("uv" * 24), "y": np.arange(0.5, 48)},
            "Time_Series",
        ),
        ("PREDICT y", {"Id": range(30), "y": [["tea", "jam"], ["tea"]] * 15}, "Association_Rules"),
        ("PREDICT y", {"x": list("uuvvu"), "y": list("aabba")}, "Decision_Trees"),
        ("PREDICT y", {"x": list("uv") * 20, "y": ["a"] * 40}, "Decision_Trees"),
    ],
    ids=["no target", "one series", "two series", "baskets", "five rows", "one class"],
)
def test_the_source_decides_the_kind_of_model(con, clause, cases, algorithm):
    cases = {name: list(values) for name, values in cases.items()}
    con.execute(f"CREATE MINING MODEL m {clause} FROM @cases", {"cases": cases})
    assert get_algorithm(con) == f"Microsoft_{algorithm}"


def test_invalid_uses_are_rejected(con):
    cases = generate_cases(np.abs)
    with pytest.raises(dmxlite.ProgrammingError, match="AUTO chooses the parameters"):
        con.execute(f"{CREATE} USING AUTO (MINIMUM_SUPPORT = 5)", cases)
    con.execute(f"{CREATE} USING Linear_Regression", cases)
    with pytest.raises(dmxlite.ProgrammingError, match="no leaderboard"):
        con.execute(LEADERBOARD)


def test_altering_a_winner_without_regressors_ends_the_selection(con, monkeypatch):
    algorithms = [algorithm for algorithm in list_algorithms() if algorithm.readability in (0, 2)]
    monkeypatch.setattr("dmxlite.planner.commands.auto_candidates.list_algorithms", lambda: algorithms)
    con.execute(
        "CREATE MINING MODEL m (x DOUBLE CONTINUOUS REGRESSOR, y DOUBLE CONTINUOUS PREDICT) USING AUTO"
    )
    con.execute("INSERT INTO m FROM @cases", generate_cases(np.abs, size=15))
    con.execute("ALTER MINING MODEL m SET (HOLDOUT_SEED = 1)")
    statement = fetch_value(con, "SELECT CREATION_STATEMENT FROM $SYSTEM.DMSCHEMA_MINING_MODELS")
    assert statement.endswith("USING Microsoft_Logistic_Regression (HOLDOUT_SEED = 1)")
