import datetime
import pydoc
import sqlite3

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dmxlite
from support.command_line import SAMPLES

CREATE = "CREATE MINING MODEL m (x TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes"
THREE = "SELECT 1 AS a UNION ALL SELECT 2 AS a UNION ALL SELECT 3 AS a"
REPEATED = """SELECT 1, 2, NULL AS n, NODE_DISTRIBUTION AS d,
    (SELECT 1, 2, ATTRIBUTE_VALUE FROM NODE_DISTRIBUTION) AS t FROM Buyers.CONTENT WHERE NODE_TYPE = 11"""


@pytest.fixture(scope="module")
def tour():
    with dmxlite.connect() as con:
        con.execute_file(SAMPLES / "tour.dmx")
        yield con


@pytest.mark.parametrize("start", [lambda con: con, lambda con: con.cursor()])
def test_fetching_goes_as_in_sqlite3(con, start):
    def walk(connection):
        rows = start(connection).execute(f"{THREE} UNION ALL SELECT @n AS a", {"n": 4})
        steps = [rows.fetchone(), rows.fetchmany(), next(rows), rows.fetchall(), rows.fetchone(), list(rows)]
        return steps, [(item[0], len(item)) for item in rows.description]

    assert walk(con) == walk(sqlite3.connect(":memory:"))


def test_the_module_has_the_names_and_errors_of_pep_249():
    assert (dmxlite.apilevel, dmxlite.threadsafety, dmxlite.paramstyle) == ("2.0", 2, "named")
    errors = [name for name in dir(sqlite3) if name.endswith(("Error", "Warning"))]
    for name in errors:
        assert getattr(dmxlite, name).__base__.__name__ == getattr(sqlite3, name).__base__.__name__
    assert len(errors) == 10


def test_type_codes(con):
    result = con.execute("SELECT 'a', 1.5, @d, (SELECT 1 AS k) AS t", {"d": dmxlite.Date(2024, 1, 2)})
    codes = [item[1] for item in result.description]
    assert codes == [dmxlite.STRING, dmxlite.NUMBER, dmxlite.DATETIME, "TABLE"]
    assert codes[0] != dmxlite.NUMBER
    assert result.fetchall() == [("a", 1.5, datetime.datetime(2024, 1, 2), [{"k": 1}])]
    assert con.execute(CREATE).description is None


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_and_polars_take_the_connection(con):
    assert pd.read_sql(THREE, con)["a"].tolist() == [1, 2, 3]
    assert pl.read_database(THREE, con)["a"].to_list() == [1, 2, 3]


def test_executemany_trains_once_on_every_set(con):
    con.execute(CREATE)
    con.executemany("INSERT INTO m (x, y) VALUES (@x, UCase(@x))", ({"x": x} for x in "aab" * 9))
    assert con.models().fetchall() == [("m", "Microsoft_Naive_Bayes", "y", 27, "m_Structure")]
    query = "SELECT y, @n FROM m NATURAL PREDICTION JOIN (SELECT @x AS x) AS t"
    sets = [{"x": "b", "n": None}, {"x": "a", "n": 1}, {"x": "a", "n": 0.5}]
    assert con.executemany(query, sets).fetchall() == [("B", None), ("A", 1), ("A", 0.5)]
    assert con.executemany(query, []).fetchall() == []
    with pytest.raises(dmxlite.DataError, match="different types"):
        con.executemany("SELECT @n", [{"n": 1}, {"n": "a"}])


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda con: con.execute("SELECT @a", (1,)), "parameters are named"),
        (lambda con: con.execute("SELECT @a", {1: 1}), "parameters are named"),
        (lambda con: con.execute(SAMPLES / "tour.dmx"), "execute_file"),
        (lambda con: con.execute_file("nowhere.dmx"), "cannot read"),
        (lambda con: con.stream("SELECT 1; SELECT 2"), "exactly one"),
        (lambda con: con.register("t", 5), "not a frame"),
        (lambda con: con.register({"a": [1]}, "t"), "name comes first"),
        (lambda con: con.schema("m"), "there is no model"),
        (lambda con: con.view("m"), "^there is no model"),
        (lambda con: con.rollback(), "no transaction"),
    ],
)
def test_a_wrong_call_says_why(con, call, told):
    with pytest.raises(dmxlite.Error, match=told):
        call(con)


def test_nothing_runs_once_closed(con):
    cursor = con.cursor().execute(THREE)
    with pytest.raises(dmxlite.ParseError):
        cursor.execute("oops")
    assert cursor.fetchall() == []
    cursor.close()
    con.close()
    calls = (
        cursor.fetchone,
        con.commit,
        con.cursor,
        con.models,
        lambda: con.execute(""),
        lambda: con.register("t", {}),
    )
    for call in calls:
        with pytest.raises(dmxlite.InterfaceError, match="closed"):
            call()


def test_unregister(con):
    con.register("Leads", {"a": [1]})
    assert con.sources().fetchall() == [("Leads", "frame", None)]
    con.unregister("LEADS")
    with pytest.raises(dmxlite.ProgrammingError):
        con.execute("SELECT * FROM Leads")


def test_a_script_file_is_decoded_and_named_in_errors(con, tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    (tmp_path / "s.dmx").write_text("SELECT a, 'é', @p FROM 't.csv'", encoding="utf-16")
    assert con.execute_file(tmp_path / "s.dmx", {"p": 2}).fetchall() == [(1, "é", 2)]
    with pytest.raises(dmxlite.ProgrammingError, match=r"s\.dmx:1:16"):
        con.execute_file(tmp_path / "s.dmx")


def test_no_password_is_in_an_error_or_a_listing(con):
    with pytest.raises(dmxlite.Error) as raised:
        con.execute("CREATE DATA SOURCE s FROM 'nothing://ann:hunter2@host/db' oops")
    assert "hunter2" not in f"{raised.value} {raised.value!r}"


def test_a_stream_computes_rows_only_as_they_are_read(con):
    con.register("t", pa.table({"a": ["1"] * 1_000_000 + ["x"]}))
    rows = iter(con.stream("SELECT CInt(a) FROM t"))
    assert next(rows) == (1,)
    with pytest.raises(dmxlite.DataError) as raised:
        for _ in con.stream("SELECT CInt(a) FROM t").batches():
            pass
    assert raised.value.span is not None


@pytest.mark.parametrize("method", ["execute", "stream"])
def test_polars_and_duckdb_read_rows_directly(tour, method):
    expected = tour.execute(REPEATED).to_arrow().to_pylist()
    assert list(expected[0]) == ["Expression", "Expression_2", "n", "d", "t"]
    assert expected[0]["t"][0] == {"Expression": 1, "Expression_2": 2, "ATTRIBUTE_VALUE": "Missing"}
    assert pl.DataFrame(getattr(tour, method)(REPEATED)).to_dicts() == expected
    result = getattr(tour, method)(REPEATED)
    assert duckdb.sql("SELECT * FROM result").fetchall() == [tuple(row.values()) for row in expected]
    assert result.columns[:2] == ["Expression", "Expression"]


def test_frames_of_every_content_column_and_of_no_rows(tour):
    for where, size in (("NODE_TYPE = 10", 3), ("NODE_TYPE = 0", 0)):
        result = tour.execute(f"SELECT * FROM Buyers.CONTENT WHERE {where}")
        assert result.to_pandas().shape == result.to_polars().shape == (size, 21)


def test_the_schema_of_a_model_starts_with_its_structure(con):
    con.execute(
        """CREATE MINING STRUCTURE s (k LONG KEY, x TEXT DISCRETE, y TEXT DISCRETE) WITH HOLDOUT (10 PERCENT);
        ALTER MINING STRUCTURE s ADD MINING MODEL a (k, x, y PREDICT) USING Naive_Bayes;
        ALTER MINING STRUCTURE s ADD MINING MODEL b (k, x PREDICT, y) USING Naive_Bayes"""
    )
    with dmxlite.connect() as other:
        other.executescript(con.schema("B"))
        assert other.models().fetchall() == [("b", "Microsoft_Naive_Bayes", "x", None, "s")]


def test_all_that_is_public_has_a_docstring():
    for kind in (dmxlite.Connection, dmxlite.Cursor, dmxlite.Result, dmxlite.Stream):
        members = {
            name: item for name, item in vars(kind).items() if callable(item) or isinstance(item, property)
        }
        assert [name for name, item in members.items() if name[0] != "_" and not pydoc.getdoc(item)] == []


def test_too_much_text_to_sort_is_rejected_with_the_limit(con):
    # Every batch views the same 75 MB, so the rows take little memory until they are gathered.
    batch = pa.record_batch({"s": pa.repeat("x" * 1150, 65_536)})
    con.register("t", pa.Table.from_batches([batch] * 30))
    with pytest.raises(dmxlite.OperationalError, match="2,147,483,647 bytes of text"):
        con.execute("SELECT s FROM t ORDER BY s")


def test_a_long_key_beside_a_null_keeps_its_digits_in_pandas(con):
    frame = con.execute("SELECT 9007199254740993 AS a UNION SELECT NULL AS a").to_pandas()
    assert frame["a"].tolist() == [9007199254740993, pd.NA]


def test_run_points_text_to_execute(con):
    with pytest.raises(dmxlite.InterfaceError, match="use execute"):
        con.run("SELECT 1")
