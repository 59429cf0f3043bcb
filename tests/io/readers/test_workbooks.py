"""Merged ranges, formulas and error cells of a sheet."""

from zipfile import ZipFile

import pytest
import xlsxwriter

import dmxlite
from support.files import load_cases, load_structure, preview_file


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@pytest.fixture
def replace_sheet_xml(path):
    def replace_text(old, new):
        with ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with ZipFile(path, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data.replace(old.encode(), new.encode()))

    return replace_text


@pytest.mark.parametrize("options", ["", "SKIP = 3"])
def test_merged_range_repeats_its_value_except_in_a_title(con, path, options):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B3:E3", "Prices")
        sheet.write_row("B4", ["Shop", "Item", "Low", "High"])
        sheet.merge_range("B5:B6", "North")
        sheet.write_column("C5", ["tea", "jam", "oil"])
        sheet.merge_range("D5:E6", 2.5)
        sheet.write_row("D7", [3, 4])
    assert preview_file(con, path, options).fetchall() == [
        ("North", "tea", 2.5, 2.5),
        ("North", "jam", 2.5, 2.5),
        (None, "oil", 3, 4),
    ]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!"])
def test_dynamic_array_error_affects_only_its_cell(con, path, replace_sheet_xml, error):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["Id", "Rate"])
        sheet.write("A2", 7)
        sheet.write_formula("B2", "=1/0", None, "#DIV/0!")
        workbook.add_worksheet()
    replace_sheet_xml("#DIV/0!", error)
    assert preview_file(con, path).fetchall() == [(7, error)]
    with pytest.raises(dmxlite.DataError, match=error):
        load_structure(con, path, "Rate LONG")


@pytest.mark.parametrize(
    ("value_xml", "expected", "notice"),
    [
        ("", None, "1 formula with no cached value"),
        ("<v/>", None, "1 formula with no cached value"),
        ("<v></v>", None, "1 formula with no cached value"),
        ("<v>0</v>", 0, "1 formula with the placeholder value 0"),
        ("<v>14</v>", 14, ""),
    ],
)
def test_uncalculated_formula_is_reported(con, path, replace_sheet_xml, value_xml, expected, notice):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["Id", "Twice"])
        sheet.write_row("A2", [7, "=A2*2"])
    replace_sheet_xml("</f><v>0</v>", f"</f>{value_xml}")
    result = preview_file(con, path)
    assert result.fetchall() == [(7, expected)]
    assert [notice in actual for actual in result.notices] == [True] * bool(notice)


def test_rows_under_the_header_and_footer_are_skipped(con, path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["Lake", "name", "Como", "Bled", "Source"])
        sheet.write_column("B1", ["Depth", "metres", 425.123456789012, 30.6, "survey"])
    result = preview_file(con, path, "SKIP_AFTER_HEADER = 1, SKIP_FOOTER = 1")
    assert result.fetchall() == [("Como", 425.123456789012), ("Bled", 30.6)]


def write_columns(path, **columns):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for index, (name, values) in enumerate(columns.items()):
            sheet.write_column(0, index, [name, *values])


@pytest.mark.parametrize("text", ["1.500", "1,500"])
@pytest.mark.parametrize("number", [7, 2.5, 1.125])
def test_ambiguous_text_cell_is_not_resolved_by_number_cells(con, path, text, number):
    write_columns(path, Price=[text, number], Rate=[0.5, "NA"])
    for source in (path, path.with_name("*.xlsx")):
        with pytest.raises(dmxlite.DataError, match=f"'{text}' may be 1500 or a fraction"):
            load_cases(con, source, "Price DOUBLE")
    assert "stays text" in preview_file(con, path).notices[0]
    for separator in ".,":
        expected = 1.5 if separator in text else 1500
        assert load_cases(con, path, "Price DOUBLE", f"DECIMAL = '{separator}'") == [(expected,), (number,)]


@pytest.mark.parametrize(("evidence", "expected"), [("0,5", 1500), ("0.5", 1.5)])
def test_ambiguous_text_cell_is_resolved_by_other_text_cells(con, path, evidence, expected):
    write_columns(path, Price=["1.500", 1.125], Rate=[evidence, 2])
    assert load_cases(con, path, "Price DOUBLE") == [(expected,), (1.125,)]
    assert preview_file(con, path).fetchall() == [(expected, 0.5), (1.125, 2)]
    write_columns(path, Price=["1.500", 1.125, evidence])
    assert load_cases(con, path, "Price DOUBLE") == [(expected,), (1.125,), (0.5,)]


@pytest.mark.parametrize("text", ["1.500", "1,500"])
def test_separator_in_a_long_column_groups_thousands(con, path, text):
    write_columns(path, Units=[text, 7])
    assert load_cases(con, path, "Units LONG") == [(1500,), (7,)]
