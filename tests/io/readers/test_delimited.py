"""Delimited files: dialects, encodings, headers, footers and errors."""

import csv
import gzip
import io
import pickle
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmxlite
from dmxlite.common.columns import DataType
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.io.locations import Location
from dmxlite.io.opening import open_file
from dmxlite.io.readers import chunked_reader
from dmxlite.io.readers.csv_parser import parse_chunk
from dmxlite.io.source import ColumnRequest
from support.files import load_cases, load_structure, preview_file

COLUMNS = "Zip TEXT, Region TEXT, [Net Price] DOUBLE, Sold DATE, Paid BOOLEAN"
CLEAN = "Zip,Region,Net Price,Sold,Paid\n01234,NA,1234.5,2025-03-14,true\n98052,Zoë €,0.25,2025-04-03,false\n"
CASES = [
    ("01234", "NA", 1234.5, datetime(2025, 3, 14), True),
    ("98052", "Zoë €", 0.25, datetime(2025, 4, 3), False),
]
GERMAN = "Zip;Region;Net Price;Sold;Paid\n01234;NA;1.234,5;14.03.2025;1\n98052;Zoë €;0,25;03.04.2025;0\n"

VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "a title over semicolons": "Sales, March\n\n" + GERMAN,
    "a title with a comma, not set apart": "Sales, March\n" + GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"'),
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 LE": ("\ufeff" + CLEAN).encode("utf-16-le"),
    "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "titles": "Sales\nMarch 2025\n\n" + CLEAN,
    "a title with delimiters": "Sales,,,,\n,,,,\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n   \n"),
    "headers in another case": CLEAN.replace("Zip,Region,Net Price", " ZIP , region,net_price "),
    "padded and quoted cells": CLEAN.replace(",", " , ").replace("NA", '"NA"'),
    "a delimiter ends each line": CLEAN.replace("\n", ",\n"),
    "a delimiter ends each row": CLEAN.replace("e\n", "e,\n"),
    "American dates": CLEAN.replace("2025-03-14", "3/14/2025").replace("2025-04-03", "4/3/2025 12:00 AM"),
    "British dates": CLEAN.replace("2025-03-14", "14/03/2025").replace("2025-04-03", "03/04/2025"),
    "named months": CLEAN.replace("2025-03-14", "14-Mar-25").replace("2025-04-03", '"April 3rd, 2025"'),
    "compact dates": CLEAN.replace("2025-03-14", "20250314").replace("2025-04-03", "20250403"),
    "sqlcmd": CLEAN.replace("\n", "\n---,------,---------,----,----\n", 1) + "\n(2 rows affected)\n",
    "Management Studio": (
        CLEAN + "\n(2 row(s) affected)\n\nCompletion time: 2025-04-03T10:00:00.1+02:00\n"
    ).replace("\n", "\r\n"),
    "psql": CLEAN.replace(",", "|") + "(2 rows)\n",
    "two files joined": CLEAN.replace("true\n", "true\nZip,Region,Net Price,Sold,Paid\n"),
    "two files joined by copy": (
        "\ufeff" + CLEAN.replace("true\n", 'true\n\ufeff"Zip",Region,Net Price,Sold,Paid\n') + "\x1a"
    ),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "no"),
}


@pytest.mark.parametrize("form", VARIANTS)
def test_file_variants_load_identical_cases(con, save, form):
    assert load_cases(con, save(VARIANTS[form]), COLUMNS) == CASES


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("a,b\n#1,x\n#2,y\n", "a b", [("#1", "x"), ("#2", "y")]),
        ("a,b\n't Hooft,1\nAnn,2\nJones',3\n", "a b", [("'t Hooft", 1), ("Ann", 2), ("Jones'", 3)]),
        ("Title,,\na,b,c\n1,2,3\n", "a b c", [(1, 2, 3)]),
        ("sep=;\na;b\n1;2\n", "a b", [(1, 2)]),
        ("id,2023,2024\n1,2,3\n", "id 2023 2024", [(1, 2, 3)]),
        ("a,b\n1,2\n  \n3,4\n", "a b", [(1, 2), (3, 4)]),
        ("Title\na;b\n1,5;2,5\n3,5;4,5\n", "a b", [(1.5, 2.5), (3.5, 4.5)]),
        ("a,b\nx;y;z,1\nq;r;s,2\n", "a b", [("x;y;z", 1), ("q;r;s", 2)]),
        (
            'a,b\n5" disk,1\n"two\nlines, ""quoted""",2\n',
            "a b",
            [('5" disk', 1), ('two\nlines, "quoted"', 2)],
        ),
        (",a,A\n0,x,y\n", "Column1 a A_2", [(0, "x", "y")]),
        ("a,b\n", "a b", []),
    ],
)
def test_dialect_detection_loses_no_rows(con, save, text, names, expected):
    result = preview_file(con, save(text))
    assert (result.columns, result.fetchall()) == (names.split(), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3\n4,5\n", "line 3: '3' has 1 cell, where the table has 2"),
        ("a,b\r\n1,2\n3,4,5\r\n", "line 3: '3,4,5' has 3 cells"),
        ("a,b\n1,x\n" + "2,y,z\n" * 50, "line 3: '2,y,z' has 3 cells"),
        ("a,b\n" + "1,2,3,4\n" * 50, "line 2: .* has 4 cells"),
        ('a,b\n1,"x\n2,y\n', "line 2: the quote .* is never closed"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2: the quote .* does not end where its cell ends"),
        ("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n", "column 3, which has no name"),
        ("1,2\n3,4\n", "HEADER = FALSE"),
        ("", "is empty"),
        ("a,b\n1,2\n".encode("utf-16-le"), "ENCODING"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 99)[:-9], "cannot read"),
    ],
    ids=range(11),
)
def test_malformed_file_is_rejected(con, save, text, message):
    with pytest.raises(dmxlite.DataError, match=message):
        preview_file(con, save(text))


def test_skipped_rows_and_missing_markers_are_counted(con, save):
    notices = load_structure(con, save("Sales\na,b,c\n1,,\n,,\n,,x\nNA,,\n"), "a LONG").notices
    assert notices == [
        "'data.csv': skipped 1 line above the header, from 'Sales'",
        "'data.csv': left out 1 blank row",
        "'data.csv', column [a]: 1 value such as NA or NULL read as missing",
    ]
    assert load_cases(con, save("a,b,c\n1,,\n,,\n,,x\n"), "a LONG") == [(1,), (None,)]
    assert preview_file(con, save("a\n1\n\n2\n")).notices == ["'data.csv': left out 1 blank row"]
    assert "HEADER = FALSE" in preview_file(con, save("Ann,30\nBob,41\n")).notices[0]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2\n3,4\n", "HEADER = FALSE", [(1, 2), (3, 4)]),
        ("1,2\n3,4\n", "HEADER = TRUE", [(3, 4)]),
        ("x,y\na,b\n1,2\n", "SKIP = 1", [(1, 2)]),
        ("a:b\n1,5:2\n", "DELIMITER = ':'", [(1.5, 2)]),
        ('a,b\n"x,1\n', "QUOTE = ''", [('"x', 1)]),
        ("a,b\n'x,y',1\n", "QUOTE = ''''", [("x,y", 1)]),
        ("a,b\nЖук,1\n".encode("cp1251"), "ENCODING = 'windows-1251'", [("Жук", 1)]),
        ("a,b\n?,?\nx,1\n", "MISSING = '?'", [(None, None), ("x", 1)]),
    ],
)
def test_options(con, save, text, options, expected):
    assert preview_file(con, save(text), options).fetchall() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("DELIMETER = ';'", r"did you mean \[DELIMITER\]"),
        ("SEP = ';'", "use DELIMITER"),
        ("SHEET = 1", "SHEET does not apply"),
        ("DIALECT = 'duckdb'", "DIALECT does not apply"),
        ("DECIMAL = ';'", "DECIMAL must be"),
        ("ENCODING = 'zip'", "ENCODING must be"),
        ("SKIP = -1", "SKIP must be"),
    ],
)
def test_invalid_options_are_rejected(con, save, options, message):
    with pytest.raises(dmxlite.ProgrammingError, match=message):
        preview_file(con, save("a\n1\n"), options)


def test_windows_1252_is_detected_after_a_long_ascii_prefix(con, save):
    result = preview_file(con, save(("a,b\n" + "x,y\n" * 100_000 + "é,€\n").encode("cp1252")))
    assert result.to_arrow().slice(100_000).to_pylist() == [{"a": "é", "b": "€"}]


CELLS = st.text('ab,;"\n é', max_size=6).map(lambda text: f"<{text}>")


@settings(max_examples=30)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=30),
    st.integers(5, 40),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_rows_do_not_depend_on_chunk_boundaries(
    con, save, monkeypatch, cells, block_size, line_terminator, encoding
):
    monkeypatch.setattr(chunked_reader, "FIRST_BLOCK_BYTES", block_size)
    monkeypatch.setattr(chunked_reader, "BLOCK_BYTES", block_size)
    text = io.StringIO(newline="")
    csv.writer(text, lineterminator=line_terminator).writerows(cells)
    path = save(f'a,b{line_terminator}5" disk,x{line_terminator}{text.getvalue()}'.encode(encoding))
    assert preview_file(con, path, "DELIMITER = ','").fetchall() == [('5" disk', "x"), *cells]


@given(st.lists(st.sampled_from([*'a1,,;"\n\n\r \t./-é', "2025", "NA"]), max_size=25).map("".join))
def test_random_text_gives_rows_or_a_data_error(con, save, text):
    try:
        result = preview_file(con, save(text))
    except dmxlite.DataError as error:
        assert "data.csv" in error.message
    else:
        assert len(result.fetchall()) <= len(text.splitlines())


def test_layout_and_parser_are_picklable(save):
    path = save(GERMAN)
    source = open_file(Location(path.name, str(path.parent)), Diagnostics())
    layout, parser = pickle.loads(
        pickle.dumps((source.raw_table.layout, source.build_parser([ColumnRequest(2, DataType.DOUBLE)])))
    )
    batch, _ = parser.parse_batch(parse_chunk(layout, ["Net Price"], b"1;x;2.500;;\n").batch)
    assert batch.to_pylist() == [{"Net Price": 2500.0}]


@pytest.mark.parametrize("items", ["a", "b", "*", "1 AS one"])
def test_only_complete_header_repeats_are_skipped(con, save, items):
    path = save(",a,b\n0,a,x\n,a,b\n1,x,b\n2,a,b\n,a,b\n")
    result = con.execute(f"SELECT {items} FROM '{path}'")
    assert result.rowcount == 3
    assert result.notices == [f"'{path.name}': left out 2 repeats of the header"]


def test_value_equal_to_the_only_column_name_is_data(con, save):
    assert preview_file(con, save("Yes\nNo\nYes\n")).fetchall() == [("No",), ("Yes",)]


def test_excel_serial_date_gets_a_hint(con, save):
    with pytest.raises(dmxlite.DataError, match="'45730' is not a DATE(?s:.*)format the cells as dates"):
        load_structure(con, save("Sold,Zip\n45730,a\n"), "Sold DATE")
