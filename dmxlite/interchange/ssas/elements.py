"""Parses ASSL, the XML in which SSAS defines its objects, into elements without namespaces."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from dmxlite.common import limits
from dmxlite.common.access import check_read_access
from dmxlite.common.errors import DataError, OperationalError
from dmxlite.common.identifiers import quote_string
from dmxlite.io.readers.decoding import decode_text


class _NoDoctypeTreeBuilder(TreeBuilder):
    def doctype(self, *declaration: object) -> None:
        """Reject a DOCTYPE, which rules out entity expansion and external entities."""
        raise ParseError("it has a DOCTYPE, which no SSAS file has")


def read_xml(path: Path) -> Element:
    """Return the root element of `path`, with namespaces stripped from all tags and attributes."""
    check_read_access(path)
    try:
        if path.stat().st_size > limits.MAX_SCRIPT_CHARACTERS:
            raise DataError(
                f"{quote_string(path.name)} is over the limit of {limits.MAX_SCRIPT_CHARACTERS:,} bytes"
            )
        parser = XMLParser(target=_NoDoctypeTreeBuilder())
        parser.feed(decode_text(path.read_bytes()).lstrip())
        root: Element = parser.close()
    except OSError as error:
        raise OperationalError(f"cannot read {quote_string(str(path))}: {error.strerror}") from None
    except ParseError as error:
        raise DataError(f"{quote_string(path.name)} cannot be read as XML: {error}") from None
    for element in root.iter():
        element.tag = _strip_namespace(element.tag)
        element.attrib = {_strip_namespace(name): value for name, value in element.attrib.items()}
    return root


def _strip_namespace(name: str) -> str:
    return name.rpartition("}")[2]


def get_text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def get_name(element: Element) -> str:
    return get_text(element, "Name") or get_text(element, "ID")


def get_id(element: Element) -> str:
    """Return the lower-case ID, which defaults to the name."""
    return (get_text(element, "ID") or get_name(element)).lower()


def get_keyword(element: Element, path: str) -> str:
    """Return a normalized enumeration value: `keytime` for `Key Time`, `KeyTime` or `KEY_TIME`."""
    return "".join(filter(str.isalnum, get_text(element, path))).lower()


def get_boolean(element: Element, path: str) -> bool:
    return get_keyword(element, path) in ("true", "1")
