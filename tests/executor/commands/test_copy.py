"""COPY, read back by other libraries."""

import csv
import gzip
import io
import json
import os
import zipfile
from datetime import datetime
from pathlib import Path

import fastexcel
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import dmxlite
from dmxlite.common.arrays import Rowset
from dmxlite.io.writers import xlsx
from dmxlite.io.writers.formats import write_rows
from support.stored_models import open_shop

ROWS = {
    "Id": [1, 2, None],
    "Share": [0.1 + 0.2, -1e-9, None],
    "Word": ['a,"b"\né', "", None],
    "When": [datetime(2020, 1, 2), datetime(2020, 1, 2, 3, 4, 5), None],
    "Flag": [True, False, None],
    "Items": [[{"Item": "tea", "Count": 2}], [], []],
}
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "\tx", "\r=1", "  =1", "＝1", "-5 - 10"]
NON_FORMULAS = ["-1.5", "+3", "-1E-05", "-", "a=b", "'a", "{=1}", "<r>a</r>", "01234", "http://a.example"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy_to_file(con, frame, name, options=""):
    con.register("rows", frame)
    con.execute(f"COPY (SELECT * FROM rows) TO '{name}' {options}")
    return Path(name).read_bytes()


def parse_cells(data, delimiter=","):
    return list(csv.reader(io.StringIO(data.decode(), newline=""), delimiter=delimiter))


def serialize_table(table, format, **options):
    buffer = io.BytesIO()
    write_rows(Rowset.from_arrow(table), format, buffer, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.TSV", "\t")])
def test_delimited_text(con, name, delimiter):
    assert parse_cells(copy_to_file(con, ROWS, name), delimiter) == [
        list(ROWS),
        ["1", "0.30000000000000004", 'a,"b"\né', "2020-01-02", "true", '[{"Item":"tea","Count":2}]'],
        ["2", "-1e-9", "", "2020-01-02 03:04:05", "false", "[]"],
        ["", "", "", "", "", "[]"],
    ]


def test_json_and_parquet_keep_nested_tables(con):
    expected = pa.table(ROWS | {"When": ["2020-01-02", "2020-01-02 03:04:05", None]}).to_pylist()
    assert json.loads(copy_to_file(con, ROWS, "a.json")) == expected
    assert (
        list(map(json.loads, gzip.decompress(copy_to_file(con, ROWS, "a.jsonl.gz")).splitlines())) == expected
    )
    assert parquet.read_table(io.BytesIO(copy_to_file(con, ROWS, "a.parquet"))).to_pydict() == ROWS


def test_xlsx_has_typed_cells(con):
    actual = pa.table(
        fastexcel.read_excel(copy_to_file(con, ROWS, "a.xlsx")).load_sheet(0).to_arrow()
    ).to_pydict()
    assert actual.pop("Share")[:2] == pytest.approx(ROWS["Share"][:2], rel=1e-15)
    assert actual.pop("Word")[0] == ROWS["Word"][0]
    assert list(map(json.loads, actual.pop("Items"))) == ROWS["Items"]
    assert actual == {name: ROWS[name] for name in ("Id", "When", "Flag")}


def test_xlsx_writes_strings_and_unrepresentable_values_as_text(con):
    texts = [text for text in FORMULAS + NON_FORMULAS if text == text.strip()]
    row_count = len(texts)
    data = copy_to_file(
        con, {"=a": texts, "Key": [2**60] * row_count, "Day": [datetime(1850, 1, 2)] * row_count}, "a.xlsx"
    )
    actual = fastexcel.read_excel(data).load_sheet(0).to_arrow().to_pydict()
    assert actual == {"=a": texts, "Key": [str(2**60)] * row_count, "Day": ["1850-01-02"] * row_count}
    assert b"</f>" not in zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")


def test_xlsx_rejects_data_beyond_sheet_limits(con):
    with pytest.raises(dmxlite.DataError, match="more than the 1,048,575 rows"):
        copy_to_file(con, {"a": pa.repeat(1, xlsx.MAX_SHEET_ROWS)}, "a.xlsx")
    with pytest.raises(dmxlite.DataError, match=r"row 2 of \[a\] is longer"):
        copy_to_file(con, {"a": ["x", "x" * 32_768]}, "a.xlsx")
    with pytest.raises(dmxlite.DataError, match="16,384 columns"):
        serialize_table(pa.table({str(index): pa.nulls(0) for index in range(16_385)}), "xlsx")
    assert not os.listdir()


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_formulas_are_escaped_and_numbers_are_not(con, name, delimiter):
    con.register("rows", {"=h": FORMULAS + NON_FORMULAS})
    (notice,) = con.execute(f"COPY (SELECT * FROM rows) TO '{name}'").notices
    assert f"{len(FORMULAS) + 1} text cells" in notice
    escaped = [f"'{text}" for text in ["=h", *FORMULAS]]
    assert parse_cells(Path(name).read_bytes(), delimiter) == [[text] for text in escaped + NON_FORMULAS]
    raw = copy_to_file(con, {"=h": FORMULAS}, name, "WITH RAW, HEADER = FALSE")
    assert parse_cells(raw, delimiter) == [[text] for text in FORMULAS]


@given(
    st.lists(st.tuples(st.none() | st.text(), st.floats(allow_nan=False, allow_infinity=False)), min_size=1)
)
def test_text_and_numbers_round_trip(rows):
    table = pa.table([pa.array([row[0] for row in rows], pa.string()), [row[1] for row in rows]], ["a", "b"])
    assert json.loads(serialize_table(table, "json"), parse_int=float) == table.to_pylist()
    actual = parse_cells(serialize_table(table.slice(1), "csv", raw=True, header=False))
    assert [(text, float(number)) for text, number in actual] == [(text or "", x) for text, x in rows[1:]]


def test_single_null_is_not_a_blank_line_and_json_has_no_infinity():
    assert serialize_table(pa.table({"a": [None, 1]}), "csv") == b'a\n""\n1\n'
    assert serialize_table(pa.table({"a": [float("inf")]}), "jsonl") == b'{"a":null}\n'


def test_multiple_batches_and_empty_results(con):
    frame = {"a": list(range(140_000))}
    assert [row["a"] for row in json.loads(copy_to_file(con, frame, "a.json"))] == frame["a"]
    assert parquet.read_table(io.BytesIO(copy_to_file(con, frame, "a.parquet"))).to_pydict() == frame
    for name in ("a.csv", "a.json", "a.jsonl", "a.parquet", "a.xlsx"):
        con.execute(f"COPY (SELECT * FROM rows WHERE a < 0) TO '{name}'")
    assert [Path(name).read_text() for name in ("a.csv", "a.json", "a.jsonl")] == ["a\n", "[]\n", ""]
    assert parquet.read_table("a.parquet").to_pydict() == {"a": []}


def test_duplicate_names_are_numbered_and_content_can_be_saved():
    with open_shop() as con:
        query = "SELECT Label, Label, (SELECT $SUPPORT, $SUPPORT FROM PredictHistogram(Label)) AS h FROM m"
        expected = con.execute(query).to_arrow().to_pylist()
        for name in ("a.csv", "a.json", "a.parquet", "a.xlsx"):
            con.execute(f"COPY (SELECT * FROM m.CONTENT) TO 'content-{name}'; COPY ({query}) TO '{name}'")
    assert parse_cells(Path("a.csv").read_bytes())[0] == ["Label", "Label_2", "h"]
    assert json.loads(Path("a.json").read_bytes()) == parquet.read_table("a.parquet").to_pylist() == expected


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
def test_a_failure_after_many_rows_preserves_the_existing_file(con, name):
    Path(name).write_text("old")
    con.execute(
        "CREATE MINING MODEL m (x LONG DISCRETE, y LONG DISCRETE PREDICT) USING Naive_Bayes;"
        "INSERT INTO m (x, y) VALUES (1, 1)"
    )
    con.register("rows", {"x": ["1"] * 400_000 + ["one"]})
    with pytest.raises(dmxlite.DataError, match="'one'"):
        con.execute(f"COPY (SELECT y FROM m NATURAL PREDICTION JOIN rows AS t) TO '{name}'")
    assert (os.listdir(), Path(name).read_text()) == ([name], "old")


def test_a_replaced_file_keeps_its_permissions_and_its_links(con):
    Path("a.csv").touch(0o600)
    Path("link.csv").symlink_to("a.csv")
    copy_to_file(con, {"a": [1]}, "link.csv")
    assert (Path("a.csv").read_text(), Path("a.csv").stat().st_mode & 0o777) == ("a\n1\n", 0o600)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("'data/a.csv'", "'data/../data/a.csv'", "reads"),
        ("'data/a.csv'", "'link.csv'", "reads"),
        ("'data/*.csv'", "'data/a.csv'", "reads"),
        ("(SELECT * FROM 'data/a.csv')", "'data/a.csv'", "reads"),
        ("OPENQUERY(here, 'SELECT * FROM a')", "'data/a.csv'", "reads"),
        ("'data/a.csv'", "'open.dmdb' WITH FORMAT = csv", "open catalog"),
        ("'data/a.csv'", "'data' WITH FORMAT = csv", "not a file"),
        ("'data/a.csv'", "'no/b.csv'", "directory"),
        ("'data/a.csv'", "'b.xls'", "cannot write the format 'xls'"),
        ("'data/a.csv'", "'b'", "gives no format"),
        ("'data/a.csv'", "''", "not the path"),
        ("'data/a.csv'", "'b.parquet.gz'", "compressed already"),
        ("'data/a.csv'", "'b.xlsx' WITH RAW", "option of csv, tsv"),
        ("'data/a.csv'", "'b.csv' WITH RAW = 'no'", "TRUE or FALSE"),
    ],
)
def test_rejected_statement_writes_nothing(source, target, message):
    os.mkdir("data")
    Path("data/a.csv").write_text("a\n1\n")
    Path("link.csv").symlink_to("data/a.csv")
    with dmxlite.connect("open.dmdb") as con:
        con.add_source("here", "data")
        with pytest.raises(dmxlite.Error, match=message):
            con.execute(f"COPY (SELECT 2 AS b FROM {source}) TO {target}")
    assert sorted(os.listdir()) == ["data", "link.csv", "open.dmdb"]
    assert Path("data/a.csv").read_text() == "a\n1\n"


def test_csv_accepts_a_custom_delimiter(con, tmp_path):
    con.execute(
        "COPY (SELECT 'a;b' AS x, 'c,d' AS y, 1.5 AS z) TO @to WITH DELIMITER = ';'",
        {"to": tmp_path / "a.csv"},
    )
    assert (tmp_path / "a.csv").read_text() == 'x;y;z\n"a;b";c,d;1.5\n'


def test_an_interval_is_written_as_text(con, tmp_path):
    con.register("t", {"Wait": pa.array([(1, 2, 1_500_000_000)], pa.month_day_nano_interval())})
    con.execute("COPY (SELECT * FROM t) TO @to", {"to": tmp_path / "a.parquet"})
    assert parquet.read_table(tmp_path / "a.parquet").to_pylist() == [{"Wait": "P1M2DT1.5S"}]
