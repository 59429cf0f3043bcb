"""Reads a script file."""

import os
from os import PathLike

from dmxlite.common import limits
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import OperationalError, ParseError
from dmxlite.common.identifiers import quote_string
from dmxlite.io.readers.decoding import TextDecoder

_MAX_BYTES = 4 * limits.MAX_SCRIPT_CHARACTERS


def read_script(
    path: str | PathLike[str],
    diagnostics: Diagnostics,
    encoding: str | None = None,
    option_name: str = "the parameter encoding",
) -> str:
    """Return a script's text. A notice of an assumed encoding names `option_name`, which sets one."""
    decoder = TextDecoder(quote_string(os.path.basename(path)), encoding, option_name, diagnostics)
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise OperationalError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    data = decoder.strip_bom(data)
    is_binary = decoder.encoding is None and b"\0" in data[:4096]
    text = None if is_binary or len(data) > _MAX_BYTES else decoder.decode(data)
    if text is None or "\0" in text[:4096]:
        raise ParseError(
            f"{path} is not a DMX script",
            hint=f"a script is text of up to {limits.MAX_SCRIPT_CHARACTERS:,} characters; "
            "a catalog is opened with --db, .open or connect(path)",
        )
    return text
