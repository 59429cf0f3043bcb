"""VBA's string functions. Positions are 1-based, and searches are case-sensitive unless `compare` is 1."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.columns import DataType
from dmxlite.common.errors import DataError
from dmxlite.expressions.calls import VBA, Call, register_function
from dmxlite.expressions.functions.vba import (
    evaluate_arguments,
    map_distinct_rows,
    register_arrow_function,
    register_scalar_function,
)

LONG, TEXT = DataType.LONG, DataType.TEXT

register_arrow_function("Len(text)", "The number of characters.", [TEXT])(
    lambda text: pc.utf8_length(text).cast(pa.int64())
)
register_arrow_function("LCase(text)", "In lower case.", [TEXT])(pc.utf8_lower)
register_arrow_function("UCase(text)", "In upper case.", [TEXT])(pc.utf8_upper)
register_arrow_function("Trim(text)", "Without leading and trailing spaces.", [TEXT])(
    lambda text: pc.utf8_trim(text, " ")
)
register_arrow_function("LTrim(text)", "Without leading spaces.", [TEXT])(
    lambda text: pc.utf8_ltrim(text, " ")
)
register_arrow_function("RTrim(text)", "Without trailing spaces.", [TEXT])(
    lambda text: pc.utf8_rtrim(text, " ")
)


def _check_minimum(minimum: int, *numbers: int) -> None:
    if min(numbers) < minimum:
        raise ValueError


def _register_slice_function(
    signature: str, summary: str, get_bounds: Callable[..., tuple[int, int | None]]
) -> None:
    """`get_bounds` maps the function's numeric arguments to the start and stop of a Python slice."""
    name = signature.partition("(")[0]

    @register_arrow_function(signature, summary, [TEXT, *[LONG] * signature.count(",")])
    def slice_text(text: pa.Array, *numbers: pa.Array) -> pa.Array:
        if all(not column.null_count and pc.count_distinct(column).as_py() == 1 for column in numbers):
            try:
                return pc.utf8_slice_codeunits(
                    text, *get_bounds(*(min(column[0].as_py(), 2**31) for column in numbers))
                )
            except ValueError:
                raise DataError(f"{name} needs start >= 1 and length >= 0") from None
        return map_distinct_rows(
            name, lambda value, *row_numbers: value[slice(*get_bounds(*row_numbers))], [text, *numbers], TEXT
        )


def _get_left_bounds(length: int) -> tuple[int, int | None]:
    return _get_mid_bounds(1, length)


def _get_right_bounds(length: int) -> tuple[int, int | None]:
    _check_minimum(0, length)
    return (-length, None) if length else (0, 0)


def _get_mid_bounds(start: int, length: int | None = None) -> tuple[int, int | None]:
    _check_minimum(0, start - 1, length or 0)
    return start - 1, None if length is None else start - 1 + length


_register_slice_function("Left(text, length)", "The first characters.", _get_left_bounds)
_register_slice_function("Right(text, length)", "The last characters.", _get_right_bounds)
_register_slice_function("Mid(text, start [, length])", "The characters from a position on.", _get_mid_bounds)


def _fold_case(compare: int, *texts: str) -> list[str]:
    if compare not in (0, 1):
        raise ValueError
    return [text.lower() if compare else text for text in texts]


def _find_position(start: int, text: str, substring: str, compare: int = 0) -> int:
    _check_minimum(1, start)
    text, substring = _fold_case(compare, text, substring)
    return text.find(substring, start - 1) + 1 if start <= len(text) else 0


@register_function(
    "InStr([start,] text, sought [, compare])",
    "The position of the first occurrence, or 0.",
    2,
    4,
    library=VBA,
)
def _evaluate_in_str(call: Call) -> pa.Array:
    if len(call) == 2:
        return map_distinct_rows(
            "InStr", lambda *texts: _find_position(1, *texts), evaluate_arguments(call, [TEXT, TEXT]), LONG
        )
    return map_distinct_rows(
        "InStr", _find_position, evaluate_arguments(call, [LONG, TEXT, TEXT, LONG]), LONG
    )


@register_scalar_function(
    "InStrRev(text, sought [, start [, compare]])",
    "The position of the last occurrence, or 0.",
    [TEXT, TEXT, LONG, LONG],
    LONG,
)
def _find_last_position(text: str, substring: str, start: int = -1, compare: int = 0) -> int:
    end = len(text) if start == -1 else start
    _check_minimum(0 if start == -1 else 1, end)
    text, substring = _fold_case(compare, text, substring)
    return 0 if end > len(text) else text.rfind(substring, 0, end) + 1 if substring else end


@register_scalar_function(
    "Replace(text, sought, replacement [, start [, count [, compare]]])",
    "The text from `start` on, with the sought text replaced.",
    [TEXT, TEXT, TEXT, LONG, LONG, LONG],
    TEXT,
)
def _replace_text(
    text: str, substring: str, replacement: str, start: int = 1, count: int = -1, compare: int = 0
) -> str:
    _check_minimum(1, start, count + 2)
    _fold_case(compare)
    if not substring or not count:
        return text[start - 1 :]
    flags = re.IGNORECASE if compare else re.NOFLAG
    return re.sub(
        re.escape(substring), lambda _: replacement, text[start - 1 :], count=max(count, 0), flags=flags
    )


@register_scalar_function(
    "StrComp(a, b [, compare])", "-1, 0 or 1 as a sorts before, with or after b.", [TEXT, TEXT, LONG], LONG
)
def _compare_strings(left: str, right: str, compare: int = 0) -> int:
    left, right = _fold_case(compare, left, right)
    return (left > right) - (left < right)


@register_scalar_function(
    "Chr(code)", "The character with this Windows-1252 code, or above 255, this Unicode one.", [LONG], TEXT
)
def _decode_character(code: int) -> str:
    return (bytes([code]).decode("cp1252", "ignore") if code < 256 else "") or chr(code).encode().decode()


@register_scalar_function("Asc(text)", "The code of the first character: the inverse of Chr.", [TEXT], LONG)
def _encode_character(text: str) -> int:
    return next(iter(text[0].encode("cp1252", "ignore")), ord(text[0]))
