"""Where states are equally likely, the first is predicted, whatever the rounding."""

import duckdb
import numpy as np
import pytest

from dmxlite.algorithms.common.predictions import argmax_with_ties
from support.queries import create_and_train, fetch_rows


@pytest.mark.parametrize(("cases", "states"), [(1, 3), (300, 3), (300, 20)])
def test_the_last_bit_does_not_decide(cases, states):
    probabilities = np.full((cases, states), 0.3)
    probabilities[:, 0], probabilities[:, 2] = 0.1, 0.1 + 0.2
    assert set(argmax_with_ties(probabilities)) == {1}
    probabilities[:, 2] = 0.3 + 1e-9
    assert set(argmax_with_ties(probabilities)) == {2}


def test_one_case_a_block_a_histogram_and_sql_agree(con, tmp_path):
    # Each state has the same counts on other inputs, so the factors differ only in their order.
    counts = [1, 4, 7, 11, 16]
    frame = {
        f"x{index}": np.concatenate([np.arange(20) < count for count in np.roll(counts, index)])
        for index in range(5)
    }
    columns = ", ".join(f"{name} BOOLEAN DISCRETE" for name in frame) + ", y TEXT DISCRETE PREDICT"
    algorithm = "Naive_Bayes (MINIMUM_DEPENDENCY_PROBABILITY = 0)"
    create_and_train(con, "m", columns, algorithm, frame | {"y": np.repeat(list("abcde"), 20)})
    for size in (2, 400):
        cases = {name: [True, False] * (size // 2) for name in frame}
        query = "SELECT y, PredictHistogram(y) FROM m NATURAL PREDICTION JOIN @cases AS t"
        for state, histogram in fetch_rows(con, query, {"cases": cases}):
            assert (state, [row["y"] for row in histogram]) == ("a", [*"abcde", None])
    con.execute("EXPORT MINING MODEL m TO @path", {"path": str(tmp_path / "m.sql")})
    with duckdb.connect() as database:
        database.execute(
            f"CREATE TABLE cases AS SELECT {', '.join(f'x AS {name}' for name in frame)}"
            " FROM (VALUES (true), (false)) t(x)"
        )
        assert [row[-2] for row in database.execute((tmp_path / "m.sql").read_text()).fetchall()] == [
            "a",
            "a",
        ]
