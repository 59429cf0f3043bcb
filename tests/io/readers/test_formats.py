"""Parquet, JSON, workbooks and database files; globs and directories."""

import gzip
import json
import os
import sqlite3
from contextlib import closing
from datetime import date, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import dmxlite
from support.files import load_cases, preview_file
from support.queries import fetch_rows

NAMES = ["Zip", "Price", "Kind"]
ROWS = [("01234", 0.1234567890123, "a"), ("98052", 2.0, "b"), ("00501", None, "a")]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(cells):
                sheet.write_row(index, 0, row)
    return path


def create_sqlite_file(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kinds [1]")
    pq.write_table(pa.Table.from_pylist(RECORDS), directory / "parquet.parquet")
    lines = "".join(json.dumps(record) + "\n" for record in RECORDS)
    (directory / "json.json").write_text(json.dumps(RECORDS, indent=1), encoding="utf-16")
    (directory / "lines.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (directory / "tabs.tsv").write_text("".join(f"{a}\t{b or ''}\t{c}\n" for a, b, c in [NAMES, *ROWS]))
    write_workbook(directory / "book.xlsx", Sheet1=[NAMES, *ROWS])
    script = "CREATE TABLE t (Zip TEXT, Price DOUBLE, Kind TEXT); INSERT INTO t VALUES " + str(ROWS)[1:-1]
    create_sqlite_file(directory / "lite.db", script.replace("None", "NULL"))
    with duckdb.connect(directory / "duck.db") as database:
        database.execute(script.replace("None", "NULL"))
    return directory


@pytest.mark.parametrize(
    "name", ["parquet.parquet", "json.json", "lines.jsonl.gz", "tabs.tsv", "book.xlsx", "lite.db", "duck.db"]
)
def test_every_format_in_every_source_clause(con, directory, name):
    path, table = directory / name, name.partition(".")[0]
    assert preview_file(con, path).fetchall() == ROWS
    assert fetch_rows(con, f"SELECT COUNT(*) FROM '{path}'") == [(3,)]
    con.add_source("file", path)
    con.add_source("directory", directory)
    for source in (
        "OPENQUERY(file, @sql)",
        "OPENQUERY(directory, @sql)",
        f"OPENROWSET('MSDASQL', '{path}', @sql)",
    ):
        assert fetch_rows(con, f"SELECT * FROM {source}", {"sql": f"SELECT * FROM dbo.[{table}]"}) == ROWS
    con.execute(
        "CREATE MINING MODEL m (Zip TEXT DISCRETE, Kind TEXT DISCRETE PREDICT) USING Microsoft_Naive_Bayes;"
        f"INSERT INTO m FROM '{path}'"
    )
    scored = fetch_rows(
        con, f"SELECT t.Zip, t.Price, Predict(Kind) FROM m NATURAL PREDICTION JOIN '{path}' AS t"
    )
    assert scored == ROWS


@pytest.mark.parametrize("suffix", ["parquet", "json", "xlsx", "sqlite", "duckdb"])
def test_content_that_does_not_match_the_suffix_is_rejected(con, save, suffix):
    with pytest.raises(dmxlite.DataError, match=f"cannot read 'data.{suffix}' as"):
        preview_file(con, save("a,b\n" * 100, f"data.{suffix}"))


def test_format_overrides_the_suffix(con, save, directory):
    path = save((directory / "parquet.parquet").read_bytes(), "data.bin")
    with pytest.raises(dmxlite.DataError, match="FORMAT = 'parquet'"):
        preview_file(con, path)
    assert preview_file(con, path, "FORMAT = 'parquet'").fetchall() == ROWS


def test_json_keeps_late_members_mixed_types_and_nested_tables(con, save):
    first = {"id": 1, "v": 1, "at": {"city": "Rome"}, "day": "2025-03-04", "items": [{"sku": "007"}]}
    last = {"id": 2, "v": "01", "late": True, "items": []}
    path = save("\n".join(map(json.dumps, [first] * 25_000 + [last])), "data.jsonl")
    table = preview_file(con, path).to_arrow()
    assert table.column_names == ["id", "v", "at.city", "day", "items", "late"]
    assert [tuple(row.values()) for row in table.slice(24_999).to_pylist()] == [
        (1, "1", "Rome", datetime(2025, 3, 4), [{"sku": "007"}], None),
        (2, "01", None, None, [], True),
    ]


def test_json_that_wraps_its_rows(con, save):
    result = preview_file(con, save(json.dumps({"count": 3, "data": RECORDS}, indent=1), "data.json"))
    assert result.fetchall() == ROWS and "[data]" in result.notices[0]


def test_a_nested_table_passes_through_a_query(con, save):
    con.add_source("db", save(json.dumps([{"id": 1, "items": [{"sku": "a"}]}]), "data.json"))
    assert fetch_rows(con, "SELECT FLATTENED * FROM OPENQUERY(db, 'SELECT * FROM data')") == [(1, "a")]


def test_a_sheet_keeps_late_text_and_every_decimal(con, tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", S=[["v"], *[[0.1234567890123]] * 1_500, [1e-12], ["text"]])
    assert preview_file(con, path).fetchall()[-3:] == [("0.1234567890123",), ("1e-12",), ("text",)]


def test_sheets_titles_and_dates(con, tmp_path):
    sales = [[], [None, "Sales"], [], [None, "Day", "n"], [None, date(2025, 3, 4), 1], [], [None, "NA", 2]]
    path = write_workbook(
        tmp_path / "a.xlsx", Cover=[["Exported today"]], Empty=[], Sales=sales, More=[["x"], [1]]
    )
    result = preview_file(con, path)
    assert result.fetchall() == [(datetime(2025, 3, 4), 1), (None, 2)]
    assert "read sheet [Sales], not [Cover], [More]" in result.notices[0]
    assert (
        preview_file(con, path, "SHEET = 'more'").fetchall()
        == preview_file(con, path, "SHEET = 4").fetchall()
        == [(1,)]
    )
    connection = f'Data Source={path};Extended Properties="Excel 12.0;HDR=NO"'
    query = f"SELECT * FROM OPENROWSET('Microsoft.ACE.OLEDB.12.0', '{connection}', 'SELECT * FROM [More$]')"
    assert fetch_rows(con, query) == [("x",), ("1",)]


def test_an_error_in_a_sheet_is_not_a_missing_value(con, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["v", 1.5])
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")
    with pytest.raises(dmxlite.DataError, match=r"row 2, column \[v\]: '#DIV/0!'"):
        load_cases(con, tmp_path / "a.xlsx", "v DOUBLE")


def test_sqlite_with_mixed_storage_classes_and_several_tables(con, tmp_path):
    path = create_sqlite_file(
        tmp_path / "a.sqlite",
        "CREATE TABLE t (a, b, c); INSERT INTO t VALUES (NULL, 2, ''), (1, 'x', 3), (2.5, 1, 4);"
        "CREATE INDEX i ON t (b); CREATE VIEW v AS SELECT b FROM t WHERE c = 3",
    )
    with pytest.raises(dmxlite.ProgrammingError, match="TABLE = 't'"):
        preview_file(con, path)
    assert preview_file(con, path, "TABLE = 't'").fetchall() == [
        (None, "2", None),
        (1, "x", 3),
        (2.5, "1", 4),
    ]
    assert load_cases(con, path, "b TEXT", "TABLE = 't'") == [("2",), ("x",), ("1",)]
    con.add_source("db", f"sqlite:///{path}")
    assert fetch_rows(con, "SELECT * FROM OPENQUERY(db, 'SELECT c FROM t JOIN v ON t.b = v.b')") == [(3,)]


@pytest.mark.parametrize(("dialect", "default_schema"), [("tsql", "dbo"), ("duckdb", "main")])
def test_schemas_in_a_duckdb_file(con, tmp_path, dialect, default_schema):
    with duckdb.connect(tmp_path / "a.duckdb") as database:
        database.execute("CREATE SCHEMA s; CREATE TABLE t AS SELECT 1 v; CREATE TABLE s.t AS SELECT 2 v")
    con.add_source("db", tmp_path / "a.duckdb", dialect=dialect)
    sql = f"SELECT a.v + 10 * b.v FROM {default_schema}.t a, s.t b"
    assert fetch_rows(con, "SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql}) == [(21,)]


def test_glob_concatenates_files_by_column_name_in_natural_order(con, save, tmp_path):
    save("a,b\n1,x\n", "sales/part-2.csv")
    save("B;A\ny;2,5\n", "sales/part-10.csv")
    expected = [(1, "x"), (2.5, "y")]
    assert preview_file(con, tmp_path / "sales" / "*.csv").fetchall() == expected
    con.add_source("db", tmp_path)
    assert fetch_rows(con, "SELECT * FROM OPENQUERY(db, 'SELECT * FROM sales')") == expected
    save("a,b,c\n1,2,3\n", "sales/part-11.csv")
    with pytest.raises(dmxlite.DataError, match=r"'part-11.csv' has \[c\], and 'part-2.csv' does not"):
        preview_file(con, tmp_path / "sales" / "*.csv")


def test_decimal_separator_is_not_shared_across_different_delimiters(con, save, tmp_path):
    save("a,b\n1.234,x\n", "1.csv")
    save("a;b\n1.234;x\n0,5;x\n", "2.csv")
    with pytest.raises(dmxlite.DataError, match="'1.234' may be 1234 or a fraction"):
        load_cases(con, tmp_path / "*.csv", "a DOUBLE")


def test_brackets_in_a_name_are_not_a_pattern(con, save):
    save("a\n1\n", "k1.csv")
    assert preview_file(con, save("a\n2\n", "k[1].csv")).fetchall() == [(2,)]


def test_missing_and_ambiguous_paths(con, save, tmp_path):
    save("a\n1\n", "sales.csv")
    save('{"a": 2}', "sales.json")
    for path, message in {
        "sale.csv": "did you mean 'sales.csv'",
        "*.tsv": "no file matches",
        "": "is a directory",
    }.items():
        with pytest.raises(dmxlite.Error, match=message):
            preview_file(con, tmp_path / path)
    with pytest.raises(dmxlite.OperationalError, match="no file or directory"):
        con.add_source("db", tmp_path / "nowhere")
    con.add_source("db", tmp_path)
    with pytest.raises(dmxlite.ProgrammingError, match=r"\[sales.csv\], \[sales.json\]"):
        con.execute("SELECT * FROM OPENQUERY(db, 'SELECT * FROM sales')")
    assert fetch_rows(con, "SELECT * FROM OPENQUERY(db, 'SELECT * FROM [sales.json]')") == [(2,)]


def test_variables_and_backslashes_in_a_path(con, save, tmp_path, monkeypatch):
    save("a\n1\n", "in/data.csv")
    with pytest.raises(dmxlite.ProgrammingError, match="SHOP_DIRECTORY is not set"):
        preview_file(con, "${SHOP_DIRECTORY}\\in\\data.csv")
    monkeypatch.setenv("SHOP_DIRECTORY", str(tmp_path))
    assert preview_file(con, "${SHOP_DIRECTORY}\\in\\data.csv").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("text", "options", "expected"), [("1,5", "", 1.5), ("NA", "DECIMAL = ','", None), ("2.5", "", 2.5)]
)
def test_a_number_cell_keeps_its_value_beside_text_cells(con, tmp_path, text, options, expected):
    path = write_workbook(tmp_path / "a.xlsx", Sheet1=[["Id", "Price"], [1, 1.234], [2, text]])
    assert load_cases(con, path, "Price DOUBLE", options) == [(1.234,), (expected,)]


def test_visible_sheet_is_preferred_to_a_hidden_one(con, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for name in ("Old", "New"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["a", "b"])
            sheet.write_row(1, 0, [name, 1])
        sheet.activate()
        book.worksheets()[0].hide()
    assert preview_file(con, tmp_path / "a.xlsx").fetchall() == [("New", 1)]


def test_device_is_rejected(con):
    with pytest.raises(dmxlite.NotSupportedError, match="a pipe or a device"):
        preview_file(con, os.devnull)


def test_column_oriented_json_is_rejected(con, save):
    with pytest.raises(dmxlite.DataError, match="orient='records'"):
        preview_file(con, save('{"a": {"0": 1, "1": 2}, "b": {"0": "x", "1": "y"}}', "a.json"))


def test_table_directory_with_files_and_a_subdirectory_is_rejected(con, tmp_path):
    table = tmp_path / "sales.csv"
    (table / "year=2025").mkdir(parents=True)
    (table / "a.csv").write_text("x\n1\n")
    con.add_source("here", tmp_path)
    sources = (f"'{table}'", "OPENQUERY(here, 'SELECT * FROM sales')")
    assert [fetch_rows(con, f"SELECT * FROM {source}") for source in sources] == [[(1,)]] * 2
    (table / "year=2025" / "b.csv").write_text("x\n2\n")
    for source in sources:
        with pytest.raises(dmxlite.ProgrammingError, match="has the subdirectory 'year=2025'"):
            con.execute(f"SELECT * FROM {source}")
    assert fetch_rows(con, f"SELECT * FROM '{table}/**/*.csv'") == [(1,), (2,)]


@pytest.mark.parametrize("as_file", [True, False])
def test_text_in_a_nested_table_is_parsed(con, save, as_file):
    def load(*visits):
        cases = [
            {"Id": 1, "Visits": []},
            {"Id": 2, "Visits": [{"Day": day, "Paid": paid} for day, paid in visits]},
        ]
        con.execute(
            """CREATE OR REPLACE MINING STRUCTURE s (Id LONG KEY, Visits TABLE (Day DATE KEY, Paid DOUBLE CONTINUOUS));
            INSERT INTO s FROM @cases""",
            {"cases": save(json.dumps(cases), "cases.json") if as_file else cases},
        )
        return fetch_rows(con, "SELECT FLATTENED Visits FROM s.CASES WHERE Id = 2")

    assert load(("01/02/2025", "1,200.5"), ("13/02/2025", "n/a")) == [
        (datetime(2025, 2, 1), 1200.5),
        (datetime(2025, 2, 13), None),
    ]
    with pytest.raises(
        dmxlite.DataError, match=r"table \[Visits\], column \[Day\]: '01/02/2025' does not show"
    ):
        load(("01/02/2025", "1"), ("01/03/2025", "2"))
    with pytest.raises(
        dmxlite.DataError, match=r"row 2, table \[Visits\], column \[Paid\]: 'x' is not a DOUBLE"
    ):
        load(("2025-01-01", "1"), ("2025-01-02", "2"), ("2025-01-03", "x"))
