"""Arguments of the wrong type, ambiguous frame names, lazy frames and streams that are read twice."""

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import dmxlite

FRAME = {"a": [1, 2, 3]}


@pytest.mark.parametrize(
    ("method_name", "arguments", "parameter_name"),
    [
        ("execute_file", [None], "path"),
        ("execute_file", [0], "path"),
        ("executemany", ["SELECT @a", 5], "parameter_sets"),
        ("run", [dmxlite.parse("SELECT 1")], "statement"),
        ("run", [dmxlite.parse("SELECT 1")[0], None, 5], "folder"),
        ("stream", [None], "statement"),
        ("unregister", [5], "name"),
        ("add_source", [5, "."], "name"),
        ("add_source", ["d", FRAME], "location"),
        ("columns", [None], "name"),
        ("schema", [5], "name"),
        ("view", [None], "model"),
        ("view", ["m", "tall"], "height"),
    ],
)
def test_a_wrong_type_names_the_parameter(con, method_name, arguments, parameter_name):
    with pytest.raises(dmxlite.InterfaceError, match=f"{parameter_name} must be"):
        getattr(con, method_name)(*arguments)


def test_wrong_types_outside_the_connection(con):
    with pytest.raises(dmxlite.InterfaceError, match="progress must be callable"):
        dmxlite.connect(progress=True)
    with pytest.raises(dmxlite.InterfaceError, match="size must be an integer"):
        con.execute("SELECT 1").fetchmany("2")


def test_a_name_of_both_a_frame_and_a_model_is_ambiguous(con):
    con.register("sales", {"a": ["p", "q"], "y": ["u", "v"]})
    con.execute(
        "CREATE MINING MODEL Sales (a TEXT DISCRETE, y TEXT DISCRETE PREDICT) USING Naive_Bayes;"
        "INSERT INTO Sales FROM sales"
    )
    with pytest.raises(dmxlite.ProgrammingError, match="both a model and a frame"):
        con.execute("SELECT y FROM sales")


@pytest.mark.parametrize("read_again", [list, pa.table, lambda stream: list(stream.batches())])
def test_a_stream_cannot_be_read_twice(con, read_again):
    stream = con.stream("SELECT * FROM @frame", {"frame": FRAME})
    assert list(stream) == [(1,), (2,), (3,)]
    with pytest.raises(dmxlite.InterfaceError, match="already been read"):
        read_again(stream)


def test_duckdb_reads_a_stream(con):
    stream = con.stream("SELECT * FROM @frame", {"frame": FRAME})
    assert duckdb.from_arrow(stream).sum("a").fetchall() == [(6,)]


def test_a_reader_parameter_cannot_be_read_twice(con):
    parameters = {"reader": pa.table(FRAME).to_reader()}
    assert con.execute("SELECT * FROM @reader", parameters).rowcount == 3
    with pytest.raises(dmxlite.InterfaceError, match="already been read"):
        con.execute("SELECT * FROM @reader", parameters)


def test_a_lazy_frame_is_a_source(con):
    lazy_frame = pl.LazyFrame(FRAME).filter(pl.col("a") > 1)
    con.register("registered", lazy_frame)
    for source in ("registered", "@frame"):
        assert con.execute(f"SELECT a FROM {source}", {"frame": lazy_frame}).fetchall() == [(2,), (3,)]
