"""How text becomes numbers and dates, with a declared type and without."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dmxlite
from support.files import load_cases, preview_file


def write_column_file(save, values, delimiter=","):
    return save("".join(f'"{value}"{delimiter}k\n' for value in ["v", *values]))


@pytest.mark.parametrize(
    ("type", "delimiter", "values", "expected"),
    [
        ("DOUBLE", ",", ["1.234", "2"], [1.234, 2]),
        ("DOUBLE", ",", ["1,234", "1,5"], [1.234, 1.5]),
        ("DOUBLE", ",", ["1,234", "1,234,567"], [1234, 1234567]),
        ("DOUBLE", ";", ["1.234", "0.125"], [1.234, 0.125]),
        ("DOUBLE", ";", ["1.234", "1 234,5", "12 %", "1,5E3"], [1234, 1234.5, 0.12, 1500]),
        ("DOUBLE", ",", ["(1,200.50)", "−3", "4-", "-$5", "6 €", "1'000.5", "1,23,456.5"], [-1200.5, -3, -4, -5, 6, 1000.5, 123456.5]),
        ("DOUBLE", ",", ["NA", "NULL", "nan", " 1 "], [None, None, None, 1]),
        ("LONG", ",", ["1,234", "1.0", "1e3", "9007199254740993"], [1234, 1, 1000, 9007199254740993]),
        ("LONG", ";", ["1.234", "5"], [1234, 5]),
        ("DATE", ",", ["2025/3/4", "2025-03", "Mar 2025"], [datetime(2025, 3, 4), datetime(2025, 3, 1), datetime(2025, 3, 1)]),
        ("DATE", ",", ["12/31/49", "1/2/50 1:05:06.5 PM"], [datetime(2049, 12, 31), datetime(1950, 1, 2, 13, 5, 6, 500000)]),
        ("DATE", ",", ["Tue, 4 Mar 2025 10:00 +0100", "2025-03-04T10:00:00Z"], [datetime(2025, 3, 4, hour, tzinfo=UTC) for hour in (9, 10)]),
        ("DATE", ",", ["01/01/2025"], [datetime(2025, 1, 1)]),
    ],
)  # fmt: skip
def test_declared_values(con, save, type, delimiter, values, expected):
    assert [
        cell for (cell,) in load_cases(con, write_column_file(save, values, delimiter), f"v {type}")
    ] == expected


@pytest.mark.parametrize(
    ("type", "delimiter", "value", "expected_by_option"),
    [
        ("DOUBLE", ",", "1,234", {"DECIMAL = '.'": 1234, "DECIMAL = ','": 1.234}),
        ("DOUBLE", ";", "1.234", {"DECIMAL = '.'": 1.234, "DECIMAL = ','": 1234}),
        ("LONG", ";", "5.000", {"DECIMAL = '.'": 5, "DECIMAL = ','": 5000}),
        ("DATE", ",", "03/04/2025", {"DATE_ORDER = 'dmy'": datetime(2025, 4, 3), "DATE_ORDER = 'mdy'": datetime(2025, 3, 4)}),
        ("DATE", ",", "03/04/25", {"DATE_ORDER = 'dmy'": datetime(2025, 4, 3), "DATE_ORDER = 'ymd'": datetime(2003, 4, 25)}),
    ],
)  # fmt: skip
def test_an_ambiguous_value_names_the_column_and_the_option(
    con, save, type, delimiter, value, expected_by_option
):
    path = write_column_file(save, [value], delimiter)
    with pytest.raises(dmxlite.DataError, match=rf"column \[v\]: '{value}'") as raised:
        load_cases(con, path, f"v {type}")
    for option, expected in expected_by_option.items():
        assert option in raised.value.hint
        assert load_cases(con, path, f"v {type}", option) == [(expected,)]
    undeclared = preview_file(con, path)
    assert undeclared.fetchall() == [(value, "k")] and "stays text" in undeclared.notices[0]


def test_ambiguous_value_is_rejected_through_a_query(con, save):
    con.add_source("db", write_column_file(save, ["03/04/2025"]))
    con.execute("CREATE MINING STRUCTURE s (v DATE DISCRETE)")
    with pytest.raises(dmxlite.DataError, match="DATE_ORDER"):
        con.execute("INSERT INTO MINING STRUCTURE s (v) OPENQUERY(db, 'SELECT v FROM data WHERE k = ''k''')")


def test_other_columns_and_later_rows_resolve_an_ambiguity(con, save):
    path = save("a;b;c;d\n1.234;0,5;03/04/2025;13/04/2025\n")
    assert load_cases(con, path, "a DOUBLE, c DATE") == [(1234, datetime(2025, 4, 3))]
    path = save("c,k\n" + "01/01/2025,x\n" * 30_000 + "02/01/2025,x\n13/01/2025,x\n")
    assert load_cases(con, path, "c DATE")[-2] == (datetime(2025, 1, 2),)
    path = save("a;c\n" + "1.234;03/04/2025\n" * 20_000 + "0,5;13/04/2025\n")
    assert load_cases(con, path, "a DOUBLE, c DATE")[0] == (1234, datetime(2025, 4, 3))


@pytest.mark.parametrize(
    ("type", "values", "message"),
    [
        ("LONG", ["1"] * 50_000 + ["1.5"], r"(?s)row 50,001, column \[v\]: '1.5' is not a LONG.*DOUBLE"),
        ("DOUBLE", ["1.5", "1,5"], "(?s)row 2.*'1,5' is not a DOUBLE.*DECIMAL = ','"),
        ("DOUBLE", ["1"] * 100 + ["1,234"], "'1,234' may be 1234 or a fraction"),
        ("DOUBLE", ["1"] * 50_000 + ["1,234"], "(?s)row 50,001.*DECIMAL = '.' if"),
        ("DOUBLE", ["1", "?"], r"MISSING = '\?'"),
        ("DOUBLE", ["inf"], "not a DOUBLE"),
        ("LONG", ["0x10"], "not a LONG"),
        ("DATE", ["2025-02-30"], "not a DATE"),
        ("DATE", ["13/01/2025", "01/13/2025", "02/03/2025"], "row 3"),
        ("BOOLEAN", ["maybe"], "not a BOOLEAN"),
    ],
    ids=range(10),
)
def test_invalid_value_is_rejected(con, save, type, values, message):
    with pytest.raises(dmxlite.DataError, match=message):
        load_cases(con, write_column_file(save, values), f"v {type}")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "NA", "-2"], [1, None, -2]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1.250", "2.000"], [1.25, 2.0]),
        (["1e-3", "2"], [0.001, 2.0]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["9007199254740993"], [9007199254740993]),
        (["TRUE", "false"], [True, False]),
        (["2025-03-04", "2025-03-04 10:00"], [datetime(2025, 3, 4), datetime(2025, 3, 4, 10)]),
        *(
            (values, values)
            for values in (
                ["01234", "5"],
                ["5", "-007"],
                ["0.5", "00"],
                ["+4930123", "5"],
                ["12E3", "5"],
                ["$5", "€5"],
                ["99999999999999999999"],
                ["9007199254740993", "0.5"],
                ["NA", "EU"],
                ["NA"],
                ["Yes", "No"],
                ["1.2.3"],
                ["2025-03-04T10:00:00+02:00"],
            )
        ),
    ],
)
def test_type_inference_is_lossless(con, save, values, expected):
    actual = [row[0] for row in preview_file(con, write_column_file(save, values)).fetchall()]
    assert list(map(repr, actual)) == list(map(repr, expected))


def test_an_inferred_type_holds_to_the_last_row(con, save):
    table = preview_file(con, save("a,b\n" + "100,200\n" * 50_000 + "1.5,01234\n")).to_arrow()
    assert table.slice(49_999).to_pylist() == [{"a": 100.0, "b": "200"}, {"a": 1.5, "b": "01234"}]


@pytest.mark.parametrize("option", ["(-999, -99.9)", "('?', -99.90, -999.0)"])
@pytest.mark.parametrize("separator", ".,")
def test_unquoted_missing_numbers_match_by_value(con, save, option, separator):
    values = [value.replace(".", separator) for value in ("-999", "-999.00", "-99.90", "999", "-9.5")]
    result = preview_file(con, write_column_file(save, values, ";"), f"MISSING = {option}")
    assert [row[0] for row in result.fetchall()] == [None, None, None, 999, -9.5]


def test_unquoted_missing_number_applies_to_typed_columns(con, tmp_path):
    table = pa.table({"a": [-999, 1], "b": pa.array([2.5, -999], pa.float32())})
    pq.write_table(table, path := tmp_path / "data.parquet")
    assert preview_file(con, path, "MISSING = -999").fetchall() == [(None, 2.5), (1, None)]
