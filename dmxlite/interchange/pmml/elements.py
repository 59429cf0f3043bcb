"""Builders of XML elements and PMML expressions."""

import re
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, indent, tostring

import numpy as np

from dmxlite.common.errors import NotSupportedError

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CONSTANT_ELEMENT = re.compile(r"(<Constant [^>]*>)([^<]{2,})")


def format_value(value: Any) -> str:
    """Return `value` as XML text, with full precision for a float."""
    if isinstance(value, str):
        if match := _INVALID_XML_CHARACTER.search(value):
            raise NotSupportedError(
                f"{value[:60]!r} contains the character {match[0]!r}, which XML does not allow",
                hint="remove it from the model's names and training data, or export SQL",
            )
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return repr(float(value)) if isinstance(value, float | np.floating) else str(value)


def build_element(tag: str, /, *children: Element | None, **attributes: Any) -> Element:
    """Return an element. Children and attributes that are None are omitted."""
    element = Element(
        tag, {name: format_value(value) for name, value in attributes.items() if value is not None}
    )
    element.extend([child for child in children if child is not None])
    return element


def build_text_element(tag: str, value: Any, **attributes: Any) -> Element:
    element = build_element(tag, **attributes)
    element.text = format_value(value)
    return element


def build_constant(value: str | float) -> Element:
    """Return a Constant. `value` must not be user text, as `serialize_document` wraps it in CDATA."""
    types = {str: "string", int: "integer"}
    return build_text_element("Constant", value, dataType=types.get(type(value), "double"))


def build_field_ref(name: str) -> Element:
    return build_element("FieldRef", field=name)


def build_apply(function: str, *arguments: Element | str | float, **attributes: Any) -> Element:
    """Return an Apply of `function`. Arguments that are not elements become constants."""
    children = (
        argument if isinstance(argument, Element) else build_constant(argument) for argument in arguments
    )
    return build_element("Apply", *children, function=function, **attributes)


def build_lookup(
    source: str, entries: Iterable[tuple[Any, Any]], data_type: str, default: Any = None
) -> Element:
    """Return a MapValues of the field `source`. A missing or unlisted value maps to `default`."""
    rows = (
        build_element("row", build_text_element("given", key), build_text_element("result", value))
        for key, value in entries
    )
    return build_element(
        "MapValues",
        build_element("FieldColumnPair", field=source, column="given"),
        build_element("InlineTable", *rows),
        outputColumn="result",
        dataType=data_type,
        mapMissingTo=default,
        defaultValue=default,
    )


def combine_predicates(operator: str, predicates: list[Element]) -> Element:
    if len(predicates) < 2:
        return predicates[0] if predicates else build_element("True" if operator == "and" else "False")
    return build_element("CompoundPredicate", *predicates, booleanOperator=operator)


def serialize_document(root: Element) -> str:
    indent(root)
    # A parser would read a bare carriage return in an element's text as a line feed.
    body = tostring(root, "unicode").replace("\r", "&#13;")
    # PMML4S truncates a constant that crosses a buffer boundary, unless it is CDATA.
    body = _CONSTANT_ELEMENT.sub(r"\1<![CDATA[\2]]>", body)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
