"""The TOTALS option, in delimited files and sheets."""

import pytest
import xlsxwriter

import dmxlite
from support.files import load_cases, load_structure

COLUMNS = "Units LONG"


def write_sales_file(directory, suffix, labels):
    path, table = directory / f"sales.{suffix}", [("Region", "Units"), *zip(labels, (1, 2, 3), strict=True)]
    if suffix == "csv":
        path.write_text("".join(f"{label},{units}\r\n" for label, units in table) + ",\r\n", newline="")
        return path
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(table):
            sheet.write_row(index, 0, row)
    return path


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_totals_row_requires_the_totals_option(con, tmp_path, suffix):
    path = write_sales_file(tmp_path, suffix, ["North", "South", "Grand Total"])
    with pytest.raises(dmxlite.DataError, match="TOTALS = TRUE"):
        load_cases(con, path, COLUMNS)
    assert any(
        "holds totals" in notice for notice in load_structure(con, path, COLUMNS, "TOTALS = TRUE").notices
    )
    assert load_cases(con, path, COLUMNS, "TOTALS = TRUE") == [(1,), (2,)]
    assert load_cases(con, path, COLUMNS, "TOTALS = FALSE") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "labels", [["Total", "Partial", "Total"], ["North", "Total", "South"], ["a", "b", "Totally"]]
)
def test_total_as_an_ordinary_state_is_data(con, tmp_path, suffix, labels):
    assert load_cases(con, write_sales_file(tmp_path, suffix, labels), COLUMNS) == [(1,), (2,), (3,)]
