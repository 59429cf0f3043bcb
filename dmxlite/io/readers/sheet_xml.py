"""What fastexcel does not expose of an xlsx sheet: merged ranges, uncalculated formulas and newer errors."""

import io
import posixpath
import re
from typing import NamedTuple
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

XML_ERRORS = (BadZipFile, ParseError, KeyError)

_WORKBOOK = "xl/workbook.xml"
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):([A-Z]+)(\d+)""")
_ERROR_TYPE = re.compile(rb"""t=["']e["'](?=[^<>]*>\s*<(?:\w+:)?[fv][\s>/])""")
_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[\s>/]")
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c\b([^>]*)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</[^>]*>)\s*(<(?:\w+:)?(?:v|is)\b[^>]*>)?([^<]*)"
)


class MergedRange(NamedTuple):
    """Zero-based indices on the sheet."""

    rows: range
    columns: range


class SheetXml:
    """The XML of the sheet `name` in `workbook`. It is empty for the other formats: xls, xlsb and ods."""

    def __init__(self, workbook: bytes, name: str) -> None:
        self._workbook = workbook
        self._member, self._xml, self._recalculates_on_load = "", b"", False
        if not workbook.startswith(b"PK"):
            return
        with ZipFile(io.BytesIO(workbook)) as archive:
            if _WORKBOOK in archive.namelist():
                self._member = _find_member(archive, name)
                self._xml = archive.read(self._member)
                self._recalculates_on_load = b'fullCalcOnLoad="1"' in archive.read(_WORKBOOK)

    def convert_errors_to_text(self) -> bytes:
        """Return the workbook with this sheet's error cells as text: fastexcel rejects #SPILL! and #CALC!."""
        if b'"e"' not in self._xml and b"'e'" not in self._xml:
            return self._workbook
        output = io.BytesIO()
        with ZipFile(io.BytesIO(self._workbook)) as source, ZipFile(output, "w") as target:
            target.writestr(self._member, _ERROR_TYPE.sub(b't="str"', self._xml))
            for member in source.namelist():
                if member != self._member:
                    target.writestr(member, source.read(member))
        return output.getvalue()

    def find_merged_ranges(self) -> list[MergedRange]:
        return [
            MergedRange(
                range(int(top) - 1, int(bottom)), range(_parse_column(left) - 1, _parse_column(right))
            )
            for left, top, right, bottom in _MERGED_RANGE.findall(self._xml)
        ]

    def count_uncalculated_formulas(self) -> tuple[int, int]:
        """Return the count of formulas with no cached value, and of those with XlsxWriter's placeholder 0."""
        cells = _FORMULA_CELL.findall(self._xml) if _FORMULA_TAG.search(self._xml) else []
        empty_count = sum(
            not value.strip() and not (value_tag and re.search(rb"[sS]tr[\"']", attributes))
            for attributes, value_tag, value in cells
        )
        has_placeholders = self._recalculates_on_load and all(value == b"0" for _, _, value in cells)
        return empty_count, len(cells) if has_placeholders else 0


def _find_member(archive: ZipFile, sheet_name: str) -> str:
    sheets = {
        element.get("name"): element
        for element in fromstring(archive.read(_WORKBOOK)).iterfind(".//{*}sheet")
    }
    attributes = {key.rpartition("}")[2]: value for key, value in sheets[sheet_name].items()}
    relationships = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    member = posixpath.normpath(posixpath.join("/xl", targets[attributes["id"]])).lstrip("/")
    return {name.lower(): name for name in archive.namelist()}[member.lower()]


def _parse_column(letters: bytes) -> int:
    """Return the one-based number of a column such as b"AB"."""
    return int(sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))))
