"""Formats rows as an XMLA rowset, a column at a time."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import is_table, unnest
from dmxlite.common.conversions import TEXT
from dmxlite.common.identifiers import deduplicate_names
from dmxlite.content.xml import XML_ESCAPES, escape_xml
from dmxlite.io.writers.text import concat_strings, find_characters, get_data_buffer, to_lossless_text

XMLA_NAMESPACE = "urn:schemas-microsoft-com:xml-analysis"
ROWSET_START = (
    f'<root xmlns="{XMLA_NAMESPACE}:rowset" xmlns:xsd="http://www.w3.org/2001/XMLSchema" '
    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">'
)
UUID_METADATA = {b"xsd_type": b"uuid"}

_XSD_TYPES = {
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.uint8(): "unsignedByte",
    pa.uint16(): "unsignedShort",
    pa.uint32(): "unsignedInt",
    pa.uint64(): "unsignedLong",
    pa.float32(): "float",
    pa.float64(): "double",
}
# The ampersand comes first, since the other replacements contain one.
_TEXT_ESCAPES = {"&": "&amp;", ">": "&gt;"} | {
    character: escaped for character, escaped in XML_ESCAPES.items() if character not in '"\t\n'
}


def format_schema(schema: pa.Schema) -> str:
    return (
        f'<xsd:schema targetNamespace="{XMLA_NAMESPACE}:rowset" elementFormDefault="qualified" '
        'xmlns:sql="urn:schemas-microsoft-com:xml-sql">'
        '<xsd:element name="root"><xsd:complexType><xsd:sequence minOccurs="0" maxOccurs="unbounded">'
        '<xsd:element name="row" type="row"/></xsd:sequence></xsd:complexType></xsd:element>'
        '<xsd:simpleType name="uuid"><xsd:restriction base="xsd:string"/></xsd:simpleType>'
        f'<xsd:complexType name="row">{_format_declarations(list(schema))}</xsd:complexType></xsd:schema>'
    )


def format_rows(batch: pa.RecordBatch) -> bytes:
    return bytes(get_data_buffer(_format_elements("row", batch)))


def _encode_names(names: Sequence[str]) -> list[str]:
    """Return unique XML element names. Clients take a column's real name from `sql:field`."""
    pattern = "^[^A-Za-z_]|[^A-Za-z0-9_]|_(?=x)"
    return [
        re.sub(pattern, lambda match: f"_x{ord(match[0]):0{4 if match[0] <= '\uffff' else 8}X}_", name)
        for name in deduplicate_names([name or "Column" for name in names])
    ]


def _format_declarations(fields: Sequence[pa.Field]) -> str:
    declarations = []
    for field, tag in zip(fields, _encode_names([field.name for field in fields]), strict=True):
        start = f'<xsd:element name="{tag}" sql:field="{escape_xml(field.name)}" minOccurs="0"'
        if is_table(field.type):
            nested = _format_declarations(list(field.type.value_type))
            declarations.append(
                f'{start} maxOccurs="unbounded"><xsd:complexType>{nested}</xsd:complexType></xsd:element>'
            )
        else:
            declarations.append(f'{start} type="{_get_xsd_type(field)}"/>')
    return f"<xsd:sequence>{''.join(declarations)}</xsd:sequence>"


def _get_xsd_type(field: pa.Field) -> str:
    type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if field.metadata == UUID_METADATA:
        return "uuid"
    if pa.types.is_timestamp(type) or pa.types.is_date(type):
        return "xsd:dateTime"
    return "xsd:decimal" if pa.types.is_decimal(type) else f"xsd:{_XSD_TYPES.get(type, 'string')}"


def _format_elements(tag: str, rows: pa.RecordBatch) -> pa.Array:
    """Return a `tag` element per row. A NULL cell is omitted, and a nested table repeats its element."""
    cells = []
    for column, cell_tag in zip(rows.columns, _encode_names(rows.schema.names), strict=True):
        if is_table(column.type):
            offsets, nested_rows = unnest(column)
            elements = pa.LargeListArray.from_arrays(offsets, _format_elements(cell_tag, nested_rows))
            cells.append(pc.binary_join(elements, ""))
        else:
            cell = concat_strings(f"<{cell_tag}>", _format_values(column), f"</{cell_tag}>")
            cells.append(cell.fill_null(""))
    return concat_strings(f"<{tag}>", *cells, f"</{tag}>")


def _format_values(column: pa.Array) -> pa.Array:
    type = column.type
    if pa.types.is_dictionary(type):
        return _format_values(column.dictionary).take(column.indices)
    if pa.types.is_timestamp(type) or pa.types.is_date(type):
        if getattr(type, "tz", None):
            return pc.strftime(column, "%Y-%m-%dT%H:%M:%S%Ez")
        return pc.replace_substring(column.cast(pa.timestamp("us"), safe=False).cast(TEXT), " ", "T")
    text = to_lossless_text(column)
    if pa.types.is_floating(type):
        return pc.replace_substring(pc.replace_substring(text, "inf", "INF"), "nan", "NaN")
    if type not in _XSD_TYPES:
        for character in find_characters(text, "".join(_TEXT_ESCAPES)):
            text = pc.replace_substring(text, character, _TEXT_ESCAPES[character])
    return text
