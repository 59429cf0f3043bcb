"""A repeated statement reuses its plan, which never goes stale and retains no data."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dmxlite
from dmxlite.planner import cache
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value

COLUMNS = "x TEXT DISCRETE, y TEXT DISCRETE PREDICT"
SINGLETON = "SELECT y FROM m NATURAL PREDICTION JOIN (SELECT @x AS x) AS t"


def train_model(con, targets=("no", "yes")):
    create_and_train(con, "m", COLUMNS, "Naive_Bayes", {"x": ["a", "b"] * 20, "y": list(targets) * 20})


@pytest.fixture
def bound_queries(monkeypatch):
    """The queries that the cache had to bind."""
    queries, bind_query = [], cache.bind_query

    def record_query(query, context):
        queries.append(query)
        return bind_query(query, context)

    monkeypatch.setattr(cache, "bind_query", record_query)
    return queries


def test_a_repeated_statement_is_bound_once_per_catalog(con, bound_queries):
    train_model(con)
    assert [fetch_value(con, SINGLETON, {"x": x}) for x in "aba"] == ["no", "yes", "no"]
    assert len(bound_queries) == 1
    train_model(con, ("yes", "no"))
    assert fetch_value(con, SINGLETON, {"x": "a"}) == "yes"
    assert len(bound_queries) == 2


def test_a_change_by_another_connection_invalidates_plans(tmp_path):
    with (
        dmxlite.connect(tmp_path / "shared.dmxdb") as reader,
        dmxlite.connect(tmp_path / "shared.dmxdb") as writer,
    ):
        train_model(writer)
        assert fetch_value(reader, SINGLETON, {"x": "a"}) == "no"
        train_model(writer, ("yes", "no"))
        assert fetch_value(reader, SINGLETON, {"x": "a"}) == "yes"


def test_parameters_may_change_type_and_value(con):
    assert [fetch_value(con, "SELECT @a + @a", {"a": a}) for a in (2, 0.25, "x", None)] == [
        4,
        0.5,
        "xx",
        None,
    ]
    con.register("numbers", {"n": [3, 1, 2]})
    query = "SELECT TOP @count n FROM numbers ORDER BY n"
    assert [fetch_column(con, query, {"count": count}) for count in (1, 2)] == [[1], [1, 2]]


def test_a_parameter_that_names_a_column_is_not_cached(con):
    create_and_train(
        con, "m", COLUMNS, "Decision_Trees", {"x": ["a", "b"], "y": ["no", "yes"]}, "WITH DRILLTHROUGH"
    )
    query = "SELECT TOP 1 StructureColumn(@name) FROM m.CASES"
    assert [fetch_value(con, query, {"name": name}) for name in "xy"] == ["a", "no"]


def test_a_file_may_change_its_columns(con, tmp_path):
    path = tmp_path / "rows.csv"
    for text, expected in [("a,b\n1,2\n", 1), ("b,a\n1,2\n", 2), ("b,a\n1,x\n", "x")]:
        path.write_text(text)
        assert fetch_value(con, "SELECT a FROM @path", {"path": path}) == expected
    path.write_text("b,c\n1,2\n")
    with pytest.raises(dmxlite.ProgrammingError, match=r"no column \[a\]"):
        fetch_rows(con, "SELECT a FROM @path", {"path": path})


def test_frames_may_be_registered_again_or_shadow_a_model(con):
    for frame in ({"a": [1], "b": [2]}, {"b": [3], "a": [4]}):
        con.register("f", frame)
        assert fetch_value(con, "SELECT a FROM f") == frame["a"][0]
    train_model(con)
    assert fetch_value(con, "SELECT y FROM m") == "no"
    con.register("m", {"y": [1]})
    with pytest.raises(dmxlite.ProgrammingError, match="both a model and a frame"):
        fetch_rows(con, "SELECT y FROM m")


def test_volatile_functions_and_notices_are_not_frozen(con):
    assert fetch_value(con, "SELECT Rnd()") != fetch_value(con, "SELECT Rnd()")
    train_model(con)
    query = "SELECT y FROM m NATURAL PREDICTION JOIN (SELECT @x AS x, 1 AS extra) AS t"
    assert [len(con.execute(query, {"x": x}).notices) for x in ("a", "unseen", "a")] == [1, 2, 1]


def test_plans_retain_no_model_frame_or_parameter(con):
    train_model(con)
    values = np.array(["a", "b"])
    fetch_rows(
        con,
        "SELECT PredictHistogram(y), Len(t.x) FROM m NATURAL PREDICTION JOIN @f AS t",
        {"f": {"x": values}},
    )
    values_reference = weakref.ref(values)
    del values
    gc.collect()
    assert values_reference() is None
    model_reference = weakref.ref(con._get_store().get_snapshot().models["m"].trained_model.get())
    con.execute("DROP MINING MODEL m")
    gc.collect()
    assert model_reference() is None


def test_the_least_recently_used_plan_is_evicted(con, bound_queries, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHED_PLANS", 2)
    for number in (1, 2, 1, 3, 1, 2):
        assert fetch_value(con, f"SELECT {number}") == number
    assert [query.span.text for query in bound_queries] == ["SELECT 1", "SELECT 2", "SELECT 3", "SELECT 2"]


def test_threads_share_a_plan(con):
    train_model(con)
    with ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(lambda x: fetch_value(con, SINGLETON, {"x": x}), "ab" * 20))
    assert predictions == ["no", "yes"] * 20
