"""Fast paths for text columns, which spare most files the regular expressions."""

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import get_string_buffers

PROBE_SIZE = 64  # enough values to show that most text columns are neither numbers nor dates


def cast_or_none(text: pa.Array, type: pa.DataType) -> pa.Array | None:
    """Return `text` as `type`, or None if any value is invalid."""
    try:
        if len(text) > 16 * PROBE_SIZE:  # Arrow formats an error for every invalid value, so fail early
            text.slice(0, PROBE_SIZE).cast(type)
        return text.cast(type)
    except pa.ArrowInvalid:
        return None


def trim_cells(text: pa.Array) -> pa.Array:
    """Strip surrounding whitespace. A cell of only whitespace becomes NULL."""
    data, offsets = get_string_buffers(text)
    if data.min(initial=127) > ord(" "):
        return text
    if min(data.take(indices, mode="clip").min() for indices in (offsets[:-1], offsets[1:] - 1)) > ord(" "):
        return text
    trimmed = pc.utf8_trim_whitespace(text)
    has_text = pc.binary_length(trimmed).cast(pa.bool_())
    if not has_text.false_count:
        return trimmed
    return pc.if_else(has_text, trimmed, pa.nulls(len(trimmed), trimmed.type))
