"""An optimized plan gives the rows and the errors of the unoptimized one."""

import numpy as np
import pytest

import dmxlite
from dmxlite.common.arrays import BATCH_ROWS
from dmxlite.planner import binder
from support.queries import create_and_train, fetch_column, fetch_rows

JOIN = "FROM m NATURAL PREDICTION JOIN source AS t"
ROW_COUNT = BATCH_ROWS + 50


@pytest.fixture(scope="module")
def con():
    ids = np.arange(ROW_COUNT)
    codes = np.where(ids == ROW_COUNT - 7, "bad", "1").tolist()
    source = {"id": ids, "x": ids % 5, "code": codes, "flag": [True, None, False] * (ROW_COUNT // 3)}
    with dmxlite.connect() as connection:
        cases = {"x": ids[:100] % 5, "y": np.where(ids[:100] % 5 > 2, "yes", "no")}
        create_and_train(connection, "m", "x LONG DISCRETE, y TEXT DISCRETE PREDICT", "Naive_Bayes", cases)
        connection.register("source", source)
        yield connection


def get_outcome(con, query):
    try:
        return con.execute(query).to_arrow()
    except dmxlite.Error as error:
        return error.message


@pytest.mark.parametrize(
    ("query", "is_pushed"),
    [
        (f"SELECT t.id, y {JOIN} WHERE t.id > 65500", True),
        (f"SELECT t.id, y {JOIN} WHERE t.id > 3 AND y = 'yes'", True),
        (f"SELECT t.id {JOIN} WHERE PredictProbability(y) > 0.5 AND t.x > 2", True),
        (f"SELECT y, t.id * 9223372036854775807 {JOIN} WHERE t.id > 65540", True),
        (f"SELECT y, COUNT(*) {JOIN} WHERE t.flag AND y <> 'no' GROUP BY y", True),
        (f"SELECT DISTINCT TOP 3 t.x, y {JOIN} WHERE t.id > 1 ORDER BY t.x DESC", True),
        (f"SELECT t.id {JOIN} WHERE y = 'none' AND t.code > 0", False),
        (f"SELECT t.id {JOIN} WHERE t.flag AND PredictProbability(y) < CDbl(t.code)", False),
        (f"SELECT t.id {JOIN} WHERE t.id < 5 OR y = 'yes'", False),
    ],
)
def test_pushdown_changes_no_result_or_error(con, monkeypatch, query, is_pushed):
    assert any("filter:" in line for line in fetch_column(con, f"EXPLAIN {query}")) == is_pushed
    actual = get_outcome(con, query)
    monkeypatch.setattr(binder, "optimize_plan", lambda plan: plan)
    assert actual == get_outcome(con, f"{query} -- a new text is bound again")


def test_an_error_after_a_pushed_filter_cites_the_source_row(con):
    with pytest.raises(dmxlite.DataError, match="row 65,542 of model"):
        fetch_rows(con, f"SELECT y, t.id * 9223372036854775807 {JOIN} WHERE t.id > 65540")
