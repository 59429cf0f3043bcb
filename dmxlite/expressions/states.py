"""Resolves a constant argument of a function or procedure to a state of an attribute."""

from typing import Any

import pyarrow as pa

from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.codecs import NumberCodec, StateCodec
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, ConversionError, build_array, format_value
from dmxlite.common.errors import ProgrammingError, Span
from dmxlite.common.identifiers import find_closest, quote_name, quote_string
from dmxlite.common.time_zones import convert_in_zone

_MAX_LISTED_STATES = 20


def find_state(target: Attribute, value: Any, span: Span | None, first_code: int = 0) -> int:
    """Return the code of the state that `value` names, by content label or by value.

    A `first_code` of 1 excludes Missing. Raises ProgrammingError if there is no such state.
    """
    code = _match_value(target, value)
    # A bucket's label is text that would fall into some other bucket of a TEXT column.
    if isinstance(value, str) and (code is None or target.kind is not AttributeKind.DISCRETE):
        labels = StateCodec(DataType.TEXT, pa.array(target.labels[first_code:], TEXT))
        if (label_code := int(labels.encode(build_array([value]))[0])) != labels.unseen_code:
            code = label_code - 1 + first_code
    if code is not None:
        return code
    text, states = format_value(value), target.labels[1:]
    hint = f"its states are {', '.join(map(quote_string, states[:_MAX_LISTED_STATES]))}"
    if len(states) > _MAX_LISTED_STATES:
        hint += f" and {len(states) - _MAX_LISTED_STATES:,} more"
    if match := find_closest(text, states):
        hint = f"did you mean {quote_string(match)}? {hint}"
    raise ProgrammingError(f"{quote_name(target.name)} has no state {quote_string(text)}", span, hint)


def _match_value(target: Attribute, value: Any) -> int | None:
    """Any value of a MODEL_EXISTENCE_ONLY or continuous column stands for Existing."""
    if target.kind is AttributeKind.EXISTENCE and target.key is not None:
        return None
    try:
        values = convert_in_zone(build_array([value]), target.codec.type, target.time_zone)
    except ConversionError:
        return None
    if isinstance(target.codec, NumberCodec):
        return 1
    code = int(target.codec.encode(values)[0])
    if code > len(target.codec.values):
        return None
    return 1 if target.kind is AttributeKind.EXISTENCE else code
