"""What COPY writes to a delimited file reads back unchanged, and no cell of it is a formula."""

import csv

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


def copy_and_read(con, path, frame, read_options=""):
    statement = f"COPY (SELECT * FROM @frame) TO '{path}'; SELECT * FROM '{path}' {read_options}"
    return con.execute(statement, {"frame": frame})


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
@pytest.mark.parametrize(
    "frame",
    [
        {"Dose": [None, 0.5, None]},
        {"Dose": [1, None, 2, None], "Unit": ["mg", None, None, None]},
        {"=Sum": ["=1+1", "'=1+1", "''@a", "-", "'-", "'-5", "'t Hooft", "\tx", "  =1", "＝1"]},
        {"Tags": ["a;b", "c;d", "e|f"]},
    ],
)
def test_rows_and_names_survive(con, tmp_path, name, frame):
    assert copy_and_read(con, tmp_path / name, frame).to_arrow().to_pydict() == frame


@settings(max_examples=25)
@given(st.lists(st.none() | st.text("'=-@ \t\",;", max_size=4).map(lambda text: f"{text}x"), min_size=1))
def test_guard_is_reversible_and_leaves_no_formula(con, tmp_path, values):
    values = [value and value.lstrip() for value in values]
    path = tmp_path / "out.csv"
    result = copy_and_read(con, path, pa.table({"Text": pa.array(values, pa.string())}))
    assert [value for (value,) in result.fetchall()] == values
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(cell.startswith(("=", "-", "@")) for (cell,) in csv.reader(file))


def test_removed_guards_are_counted_and_raw_keeps_them(con, tmp_path):
    frame = {"Grade": ["-B", "A"]}
    assert "apostrophe from 1 cell; RAW" in copy_and_read(con, tmp_path / "out.csv", frame).notices[-1]
    assert copy_and_read(con, tmp_path / "out.csv", frame, "(RAW)").fetchall() == [("'-B",), ("A",)]


def test_fully_quoted_blank_row_is_still_blank(con, tmp_path):
    (tmp_path / "in.csv").write_text('"a","b"\n"1","2"\n"",""\n,\n')
    assert con.execute(f"SELECT * FROM '{tmp_path / 'in.csv'}'").fetchall() == [(1, 2)]
