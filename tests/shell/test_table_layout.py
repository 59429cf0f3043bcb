import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dmxlite
from dmxlite.common.arrays import Rowset
from dmxlite.shell.settings import Settings
from dmxlite.shell.table_layout import format_fitted_table
from dmxlite.shell.terminal import measure_width, strip_colors
from support.command_line import SAMPLES


@pytest.fixture(scope="module")
def tour():
    with dmxlite.connect() as con:
        con.execute_file(SAMPLES / "tour.dmx")
        yield con


def fit_table(rows, width, **settings):
    table, footer = format_fitted_table(rows, Settings(**settings), width)
    return strip_colors(table), footer


@pytest.mark.parametrize("width", [40, 60, 80, 120, 200])
@pytest.mark.parametrize("flattened", ["", "FLATTENED"])
def test_content_fits_and_retains_priority_columns(tour, width, flattened):
    table, footer = fit_table(tour.stream(f"SELECT {flattened} * FROM Buyers.CONTENT").rows, width)
    (table_width,) = set(map(measure_width, table.splitlines()))
    assert width * 0.7 < table_width <= width
    assert "BikeBuyer -> Commute = 0-2 km" in table
    assert "435" in table or width < 80
    assert f"of {26 if flattened else 21} columns" in footer


def test_a_table_that_fits_loses_nothing():
    table, footer = fit_table(Rowset.from_arrow(pa.table({"p": [1 / 3, 12.5, None]})), 80)
    assert table.splitlines()[3:6] == [
        "│    0.333333333333333 │",
        "│   12.5               │",
        "│ NULL                 │",
    ]
    assert footer == "3 rows"


def test_omitted_rows_are_counted():
    rows = pa.Table.from_batches(pa.table({"a": range(1000), "t": [[{"k": 1}] * 20] * 1000}).to_batches(2))
    table, footer = fit_table(Rowset.from_arrow(rows), 80, max_rows=3)
    assert table.count("… 8 more") == 3
    assert footer == "3 of 1,000 rows, nested rows left out (.maxrows 0 for all)"
    assert fit_table(Rowset.from_arrow(rows.slice(0, 5)), 80, max_rows=0)[1] == "5 rows"


def test_rounding_is_reported_only_if_visible():
    rows = {"t": ["x" * 30] * 3, "p": [1 / 3, 1 / 7, 1 / 9]}
    assert fit_table(Rowset.from_arrow(pa.table(rows)), 48)[1].startswith("3 rows, numbers rounded")
    assert "rounded" not in fit_table(Rowset.from_arrow(pa.table(rows | {"p": [0.5] * 3})), 30)[1]


def test_one_wide_row_gets_a_line_per_value():
    table, footer = fit_table(
        Rowset.from_arrow(pa.table({f"c{index:02}": [1 / 3] for index in range(30)})), 80
    )
    assert table.splitlines() == [f"c{index:02} = 0.333333333333333" for index in range(30)]
    assert footer == "1 row"


TEXTS = st.text("a 界é_.\n\x1b", max_size=50)
CELLS = st.sampled_from(
    [
        st.none() | TEXTS,
        st.none() | st.floats(),
        st.none() | st.lists(st.fixed_dictionaries({"k": TEXTS, "p": st.floats(0, 1)}), max_size=2),
    ]
)
COLUMNS = st.dictionaries(
    TEXTS, CELLS.flatmap(lambda cell: st.lists(cell, min_size=3, max_size=3)), min_size=1
)


@given(COLUMNS, st.integers(30, 120), st.booleans())
def test_any_table_is_a_rectangle_within_the_screen(columns, width, headers):
    table, footer = fit_table(Rowset.from_arrow(pa.table(columns)), width, headers=headers)
    (table_width,) = set(map(measure_width, table.split("\n")))
    assert table_width <= width
    assert "\x1b" not in table
    assert "…" not in table or ".mode line" in footer


@pytest.mark.parametrize("width", [30, 200])
def test_plan_indentation_is_preserved(width):
    plan = ["Limit 5", "  Filter " + "x" * 50, "    Scan [m]"]
    table, _ = fit_table(Rowset.from_arrow(pa.table({"PLAN": plan})), width)
    assert [line[:8] for line in table.splitlines()[3:6]] == ["│ Limit ", "│   Filt", "│     Sc"]
