"""The apostrophe that keeps a spreadsheet from evaluating a CSV cell: added on write, removed on read."""

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import get_string_buffers
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import try_convert

FORMULA_PREFIXES = "-=+@－＝＋＠"
_FORMULA = rf"(?s)^(?:\s*[{FORMULA_PREFIXES}].|[\t\r]\s*\S)"
# Text that already looks guarded gets a second apostrophe, so that removing one is always the inverse.
_GUARDED = rf"^'+(?:\s*[{FORMULA_PREFIXES}]|[\t\r]\s*\S)"


def add_formula_guard(text: pa.Array) -> tuple[pa.Array, int]:
    """Return `text` with an apostrophe before each formula, and their count. A number is not a formula."""
    is_formula = pc.match_substring_regex(text, f"{_FORMULA}|{_GUARDED}")
    if is_formula.true_count:
        numbers = try_convert(pc.if_else(is_formula, text, None), DataType.DOUBLE)
        is_formula = pc.and_(is_formula, numbers.is_null())
    if not is_formula.true_count:
        return text, 0
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text), is_formula.true_count


def remove_formula_guard(text: pa.Array) -> tuple[pa.Array, int]:
    """Return `text` without the apostrophes of `add_formula_guard`, and their count."""
    data, offsets = get_string_buffers(text)
    if not len(data) or ord("'") not in data.take(offsets[:-1], mode="clip"):
        return text, 0
    is_guarded = pc.match_substring_regex(text, _GUARDED)
    return pc.if_else(is_guarded, pc.utf8_slice_codeunits(text, 1), text), is_guarded.true_count
