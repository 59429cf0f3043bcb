"""LONG values keep every digit. Python's integers give the expected results."""

from decimal import Decimal

import pyarrow as pa
import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value

LARGE_INTEGERS = [2**60 + 1, -(2**60) - 7, 2**53 + 1, 2**62 + 250, -15]


@pytest.mark.parametrize(
    ("expression", "compute_expected"),
    [
        ("x + 1", lambda x: x + 1),
        ("Mod(x, 10)", lambda x: x % 10),
        ("Mod(x, -7)", lambda x: x % -7),
        ("Abs(x)", abs),
        ("Round(x)", int),
        ("Round(x, 2)", int),
        ("Round(x, -1)", lambda x: round(x, -1)),
        ("RoundDown(x, -2)", lambda x: abs(x) // 100 * 100 * (1 if x > 0 else -1)),
        ("Excel!Max(x, 0)", lambda x: max(x, 0)),
        ("CLng(CStr(x))", int),
        ("Format(x, '0')", str),
        ("Format(x, '#,##0.00')", lambda x: f"{x:,}.00"),
        ("FormatNumber(x, 0)", lambda x: f"{x:,}"),
        ("Str(x)", lambda x: f"{x: }"),
        ("x = CDbl(x)", lambda x: x == float(x)),
        ("CStr(x) = x - 1", lambda x: False),
    ],
)
def test_expression_is_exact(con, expression, compute_expected):
    actual = fetch_column(con, f"SELECT {expression} FROM @t", {"t": {"x": [*LARGE_INTEGERS, None]}})
    assert actual == [*map(compute_expected, LARGE_INTEGERS), None]


def test_aggregates_are_exact_up_to_the_limit(con):
    query = "SELECT SUM(x), MIN(x), MAX(x) FROM @t"
    assert fetch_rows(con, query, {"t": {"x": [2**62, 2**62 - 1]}}) == [(2**63 - 1, 2**62 - 1, 2**62)]
    with pytest.raises(dmxlite.DataError, match="too large for a LONG"):
        fetch_rows(con, query, {"t": {"x": [2**62, 2**62]}})


@pytest.mark.parametrize("expression", ["x * 2", "x + x", "x - 1", "Abs(x)", "Round(x, -1)", "CLng(x * 2.0)"])
def test_overflow_names_the_source_row(con, expression):
    numbers = pa.array([0] * 70_000 + [1, -(2**63)])
    with pytest.raises(dmxlite.DataError, match="row 70,002 of the source.*too large for a LONG"):
        fetch_rows(con, f"SELECT {expression} FROM @t WHERE x <> 0", {"t": {"x": numbers}})


def test_zero_divisor_of_mod_is_an_error(con):
    with pytest.raises(dmxlite.DataError, match=r"Mod\(5, 0\)"):
        fetch_value(con, "SELECT Mod(5, 0)")


@pytest.mark.parametrize(
    ("parent_keys", "child_keys", "expected_counts"),
    [
        ([2**60, 2**60 + 1, 3], [float(2**60), 3.0, 3.5], [1, 0, 1]),
        ([2**60, 2**60 + 1], [Decimal(2**60 + 1)], [0, 1]),
        ([Decimal(2**70), Decimal(2**70 + 1)], [Decimal(2**70 + 1)], [0, 1]),
        (pa.array([2**63 - 1, 2**63 - 2], pa.uint64()), [str(2**63 - 1)], [1, 0]),
        (["Straße", "b  ", "c"], ["STRAßE", "B", "b"], [1, 2, 0]),
        ([0.0, 0.5], [-0.0, 0.5, 0.5], [1, 2]),
    ],
)
def test_shape_matches_equal_keys(con, parent_keys, child_keys, expected_counts):
    query = "SELECT T FROM SHAPE {@parents} APPEND ({@children} RELATE K TO K) AS T"
    tables = fetch_column(con, query, {"parents": {"K": parent_keys}, "children": {"K": child_keys}})
    assert list(map(len, tables)) == expected_counts


@pytest.mark.parametrize("step", [1, 86_400 * 10**9])
def test_large_time_key_is_exact(con, step):
    times = [2**60 + 1 + step * index for index in range(203)]
    cases = {"T": times[:200], "y": [index % 5 for index in range(200)]}
    create_and_train(
        con, "m", "T LONG KEY TIME, y DOUBLE CONTINUOUS PREDICT", "Time_Series", cases, "WITH DRILLTHROUGH"
    )
    assert fetch_column(con, "SELECT FLATTENED PredictTimeSeries(y, 3) FROM m") == times[200:]
    assert fetch_column(con, "SELECT T FROM m.CASES WHERE Lag() = 1") == [times[198]]
