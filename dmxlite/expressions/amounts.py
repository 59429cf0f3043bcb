"""Parses source text, such as $1,200.50 or 19%, for comparison with a number."""

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import try_convert
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_string
from dmxlite.io.inference.numbers import NumberFormatDetector, parse_numbers, parse_plain_numbers
from dmxlite.io.inference.type_inference import nullify_missing_markers


def parse_amounts(text: pa.Array, type: DataType) -> pa.Array:
    """Return `text` as `type`, as a file's numeric column would read it; as a LONG, a fraction is NULL.

    Raises DataError for a value that is neither a number nor a missing-value marker.
    """
    if (numbers := parse_plain_numbers(text, type)) is not None:
        return numbers
    encoded = text.dictionary_encode()
    distinct = nullify_missing_markers(encoded.dictionary)
    detector = NumberFormatDetector()
    detector.observe(distinct)
    decimal_separator = "," if detector.decimal_separators == {","} else "."
    if not detector.decimal_separators:
        # Euro amounts are commonly written with either decimal separator.
        euros = distinct.filter(pc.match_substring_regex(distinct, "€|EUR"))
        interpretations = (parse_numbers(euros, DataType.DOUBLE, separator) for separator in ".,")
        if len(ambiguous := euros.filter(pc.not_equal(*interpretations))):
            raise DataError(
                f"{quote_string(ambiguous[0].as_py())} has an ambiguous decimal separator",
                hint="remove the currency sign and the thousands separator with Replace",
            )
    numbers = parse_numbers(distinct, DataType.DOUBLE, decimal_separator)
    if decimal_separator == ".":
        numbers = pc.coalesce(numbers, try_convert(distinct, DataType.DOUBLE))
    if len(invalid := distinct.filter(pc.and_(numbers.is_null(), distinct.is_valid()))):
        raise DataError(
            f"cannot compare the text {quote_string(invalid[0].as_py()[:60])} with a number",
            hint="quote the number to compare as text, or test IsNumeric(...) first",
        )
    if type is DataType.LONG:
        numbers = parse_numbers(distinct, type, decimal_separator)
    return numbers.take(encoded.indices)
