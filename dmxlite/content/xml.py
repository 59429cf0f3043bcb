"""Formats the XML of NODE_RULE and MARGINAL_RULE."""

from collections.abc import Sequence

# XML 1.0 cannot hold most control characters even as references, so they map to Control Pictures.
XML_ESCAPES = (
    {chr(code): chr(0x2400 + code) for code in range(32)}
    | {"\t": "&#9;", "\n": "&#10;", "\r": "&#13;", "\ufffe": "\ufffd", "\uffff": "\ufffd"}
    | {"&": "&amp;", "<": "&lt;", '"': "&quot;"}
)
_TRANSLATION_TABLE = str.maketrans(XML_ESCAPES)


def escape_xml(text: str) -> str:
    """Escape `text` for use as an XML attribute value."""
    return text.translate(_TRANSLATION_TABLE)


def format_attribute_xml(name: str) -> str:
    return f'<simple-attribute name="{escape_xml(name)}" />'


def format_predicate_xml(name: str, operator: str, value: str | None = None) -> str:
    """Format a comparison. `operator` is eq, ne, lt or ge, or else isMissing or isNotMissing."""
    compared = "" if value is None else f' value="{escape_xml(value)}"'
    return f'<predicate op="{operator}"{compared}>{format_attribute_xml(name)}</predicate>'


def format_compound_xml(operator: str, parts: Sequence[str]) -> str:
    """Join the predicates `parts` with `operator`, "and" or "or". A single one is not wrapped."""
    if len(parts) < 2:
        return "".join(parts)
    return f'<compound-predicate op="{operator}">{"".join(parts)}</compound-predicate>'
