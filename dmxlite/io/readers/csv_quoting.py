"""Strict CSV quoting. Arrow lets a stray quote consume the next rows, so chunks are validated here first."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import get_string_buffers
from dmxlite.common.conversions import TEXT


class CsvGrammar:
    """Regular expressions for the cells of one dialect. A padded cell has spaces before its opening quote."""

    def __init__(self, delimiter: str, quote_char: str) -> None:
        self._delimiter, self._quote_char = delimiter, quote_char
        self._delimiter_pattern = _escape(delimiter)
        self._quote_pattern = _escape(quote_char)
        self._terminator = rf"[{self._delimiter_pattern}\r\n]"

    def has_quotes(self, chunk: bytes) -> bool:
        return bool(self._quote_char) and self._quote_char.encode() in chunk

    def is_valid(self, chunk: bytes, allow_padding: bool) -> bool:
        """Return whether every quoted cell of `chunk` closes at its end. RE2 checks that in linear time."""
        cell = self._build_cell_pattern(allow_padding)
        offsets = pa.py_buffer(b"".join(offset.to_bytes(4, "little") for offset in (0, len(chunk))))
        zero_copy = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(chunk)])
        return bool(pc.match_substring_regex(zero_copy, f"^(?:{cell}{self._terminator})*{cell}$").true_count)

    def find_invalid_cell(self, chunk: bytes) -> int:
        """Return the offset of the first cell with invalid quoting."""
        cell = self._build_cell_pattern(allow_padding=True)
        valid_prefix = re.match(f"(?:{cell}{self._terminator})*+".encode(), chunk)
        return valid_prefix.end() if valid_prefix else 0

    def remove_padding(self, chunk: bytes) -> bytes:
        """Remove the spaces before cells. Arrow would take the quotes of `a, "b"` as part of the value."""
        cell = self._build_cell_pattern(allow_padding=False)
        return b"".join(re.findall(rf" *({cell}(?:{self._terminator}|\Z))".encode(), chunk))

    def pad_short_rows(self, chunk: bytes, cell_count: int) -> bytes:
        """Append delimiters to each non-empty row of `chunk` that has fewer than `cell_count` cells."""
        if self.has_quotes(chunk):
            delimiter, quote = self._delimiter_pattern, self._quote_pattern
            cell = self._build_cell_pattern(allow_padding=False)
            row_pattern = rf"((?:{cell}{delimiter})*+{cell})(?:\r\n?|\n|\Z)"
            rows = pa.array(re.findall(row_pattern.encode(), chunk)[:-1], pa.binary()).cast(TEXT)
            quoted_cell = f"(^|{delimiter})(?:{quote}[^{quote}]*{quote})+"
            unquoted = pc.replace_substring_regex(rows, quoted_cell, r"\1")
        else:
            rows = unquoted = pa.array(chunk.splitlines(), pa.binary()).cast(TEXT)
        missing_counts = pc.subtract(cell_count - 1, pc.count_substring(unquoted, self._delimiter))
        padding_lengths = pc.if_else(pc.equal(rows, ""), 0, pc.max_element_wise(missing_counts, 0))
        padding = pc.binary_repeat(self._delimiter, padding_lengths)
        return bytes(get_string_buffers(pc.binary_join_element_wise(rows, padding, "\n", ""))[0])

    def _build_cell_pattern(self, allow_padding: bool) -> str:
        delimiter, quote = self._delimiter_pattern, self._quote_pattern
        space, spaces = ("", "") if self._delimiter == " " else (" ", " *")
        quoted = f"{quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*{quote}"
        unquoted = rf"{spaces}(?:[^{delimiter}{quote}{space}\r\n][^{delimiter}\r\n]*)?"
        return f"(?:{spaces if allow_padding else ''}{quoted}{spaces}|{unquoted})"


def _escape(character: str) -> str:
    """Return a hexadecimal escape, which Python's engine and RE2 both accept inside a character class."""
    return character and rf"\x{ord(character):02x}"
