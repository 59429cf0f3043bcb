"""Parses an XMLA request."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import pyarrow as pa

from dmxlite.server.errors import RequestError
from dmxlite.server.settings import MAX_XML_DEPTH

_XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_SQL_FIELD = "{urn:schemas-microsoft-com:xml-sql}field"
_SESSION_HEADERS = ("BeginSession", "Session", "EndSession")
_INTEGER_TYPES = "byte short int long integer unsignedByte unsignedShort unsignedInt unsignedLong"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# The parser and the Arrow type of each XML Schema type that is not read as text.
_VALUE_TYPES: dict[str, tuple[Callable[[str], Any], pa.DataType | None]] = {
    **dict.fromkeys(_INTEGER_TYPES.split(), (int, pa.int64())),
    **dict.fromkeys(("float", "double"), (float, pa.float64())),
    "decimal": (Decimal, None),
    "boolean": (lambda text: _BOOLEANS[text.lower()], pa.bool_()),
    "dateTime": (datetime.fromisoformat, None),
}


@dataclass(frozen=True)
class XmlaRequest:
    """`method` is the Discover or Execute element. `properties` has lower-case keys.

    `session_header` is BeginSession, Session, EndSession or None.
    """

    method: Element
    properties: dict[str, str]
    session_header: str | None
    session_id: str


class _LimitedTreeBuilder(TreeBuilder):
    """Strips the namespaces of tags, and enforces the limits."""

    _depth = 0

    def start(self, tag: Any, attributes: Any, /) -> Element:
        self._depth += 1
        if self._depth > MAX_XML_DEPTH:
            raise RequestError(f"the XML exceeds the limit of {MAX_XML_DEPTH} levels")
        return super().start(tag.rpartition("}")[2], attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2])

    def doctype(self, *declaration: object) -> None:
        raise RequestError("the XML has a DOCTYPE; entities are not accepted")


def parse_request(body: bytes) -> XmlaRequest:
    parser = XMLParser(target=_LimitedTreeBuilder())
    try:
        parser.feed(body)
        envelope: Element = parser.close()
    except (ParseError, ValueError, LookupError) as error:
        raise RequestError(f"the request is not well-formed XML: {error}") from None
    method = envelope.find("Body/*")
    if envelope.tag != "Envelope" or method is None or method.tag not in ("Discover", "Execute"):
        raise RequestError("the request must be a SOAP envelope that holds Discover or Execute")
    properties = {item.tag.lower(): item.text or "" for item in method.iterfind("Properties/PropertyList/*")}
    for header in envelope.iterfind("Header/*"):
        if header.tag in _SESSION_HEADERS:
            return XmlaRequest(method, properties, header.tag, header.get("SessionId", ""))
    return XmlaRequest(method, properties, None, "")


def read_restrictions(discover: Element) -> dict[str, list[str]]:
    """Return the values of each restriction. Clients repeat the element, or give it Value children."""
    restrictions: dict[str, list[str]] = {}
    for restriction in discover.iterfind("Restrictions/RestrictionList/*"):
        values = [value.text or "" for value in list(restriction) or [restriction]]
        restrictions.setdefault(restriction.tag.upper(), []).extend(values)
    return restrictions


def read_parameters(execute: Element) -> dict[str, Any]:
    """Return each parameter's value by name. A rowset becomes a dict of columns."""
    parameters = {}
    for parameter in execute.iterfind("Parameters/Parameter"):
        name, value = parameter.findtext("Name", ""), parameter.find("Value")
        try:
            is_rowset = value is not None and value.find("schema") is not None
            parameters[name] = _read_rowset(value) if value is not None and is_rowset else _read_value(value)
        except ValueError, LookupError, ArithmeticError:
            raise RequestError(f"parameter {name!r} has a value that does not match its type") from None
    return parameters


def _get_type_name(qualified_name: str) -> str:
    return qualified_name.rpartition(":")[2]


def _read_value(element: Element | None, declared_type: str = "") -> Any:
    if element is None or element.get(f"{_XSI}nil") in ("true", "1"):
        return None
    type_name = _get_type_name(element.get(f"{_XSI}type", declared_type))
    text = element.text or ""
    return _VALUE_TYPES[type_name][0](text.strip()) if type_name in _VALUE_TYPES else text


def _read_rowset(rowset: Element) -> dict[str, Any]:
    rows = [{cell.tag: cell for cell in row} for row in rowset.iterfind("row")]
    columns: dict[str, Any] = {}
    for declaration in rowset.iterfind("schema/complexType[@name='row']/*/element"):
        tag, type_name = declaration.attrib["name"], _get_type_name(declaration.get("type", ""))
        name = declaration.get(_SQL_FIELD) or _decode_name(tag)
        if name in columns or declaration.find("complexType") is not None:
            raise RequestError(
                f"column {name!r} of a rowset parameter is repeated or nested",
                "name each column once, and nest rowsets with SHAPE",
            )
        values = [_read_value(row.get(tag), type_name) for row in rows]
        arrow_type = _VALUE_TYPES[type_name][1] if type_name in _VALUE_TYPES else None
        columns[name] = values if arrow_type is None else pa.array(values, arrow_type)
    return columns


def _decode_name(tag: str) -> str:
    return re.sub("_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), tag)
