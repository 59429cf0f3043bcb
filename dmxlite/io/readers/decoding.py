"""Bytes to text, for scripts and data files alike."""

import codecs
import re

lazy from bs4.dammit import EncodingDetector, UnicodeDammit

from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError, ProgrammingError

_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # Latin-1 has the five bytes that Windows-1252 lacks
_NON_ASCII_LINE = re.compile(rb"[\x80-\xff][^\r\n]*")


class TextDecoder:
    """Decodes the consecutive blocks of one file, all in one encoding.

    That is the byte order mark's, else `encoding`, else the one of the first line that is not ASCII; until
    then blocks must end at line boundaries. `label` names the file in messages, and `option_name` the
    option that sets `encoding`.
    """

    def __init__(self, label: str, encoding: str | None, option_name: str, diagnostics: Diagnostics) -> None:
        try:
            "".encode(encoding or "ascii")
        except LookupError, TypeError, ValueError:
            message = f"{option_name} must name an encoding, such as 'windows-1251', got {encoding!r}"
            raise ProgrammingError(message) from None
        self.encoding = encoding
        self._label, self._option_name, self._diagnostics = label, option_name, diagnostics
        self._decoder: codecs.IncrementalDecoder | None = None

    def strip_bom(self, first_block: bytes) -> bytes:
        bom_encoding, bom_length = detect_bom(first_block[:4])
        self.encoding = bom_encoding or self.encoding
        return first_block[bom_length:]

    def detect_encoding(self, block: bytes) -> str | None:
        """Return the file's encoding, or None while it is ASCII up to the end of `block`."""
        if self.encoding is None and not block.isascii() and (line := _NON_ASCII_LINE.search(block)):
            self.encoding = UnicodeDammit(b" " + line[0], user_encodings=_ENCODINGS).original_encoding
            if self.encoding != "utf-8":
                self._diagnostics.add_notice(
                    f"{self._label} is not UTF-8, so it was read as {str(self.encoding).title()}; "
                    f"{self._option_name} names another"
                )
        return self.encoding

    def decode(self, block: bytes, final: bool = True) -> str:
        if (encoding := self.detect_encoding(block)) is None:
            return block.decode()
        self._decoder = self._decoder or codecs.getincrementaldecoder(encoding)()
        try:
            return self._decoder.decode(block, final)
        except UnicodeError as error:
            detail = ""
            if isinstance(error, UnicodeDecodeError):
                excerpt = error.object[max(0, error.start - 24) : error.end + 24].decode(encoding, "replace")
                line = next((line for line in excerpt.splitlines() if "\ufffd" in line), excerpt)
                detail = f": byte 0x{error.object[error.start]:02X} in {line!r}"
            raise DataError(
                f"{self._label} is not valid {encoding}{detail}",
                hint=f"name its encoding with {self._option_name}; if it mixes encodings, save it as UTF-8",
            ) from None


def decode_text(data: bytes) -> str:
    """Decode `data` by its byte order mark, which is removed, or else as UTF-8 or Windows-1252."""
    if data.isascii():  # avoids a slow import
        return data.decode()
    return UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""


def detect_bom(prefix: bytes) -> tuple[str | None, int]:
    """Return the encoding that a byte order mark in `prefix` names, or None, and the mark's length."""
    if prefix.isascii():
        return None, 0
    remainder, encoding = EncodingDetector.strip_byte_order_mark(prefix)
    return encoding, len(prefix) - len(remainder)
