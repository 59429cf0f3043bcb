"""The SOAP envelopes of results and faults."""

from starlette.responses import Response

from dmxlite import Error, Stream
from dmxlite.common.arrays import rechunk_batches
from dmxlite.content.xml import escape_xml
from dmxlite.server.errors import RequestError
from dmxlite.server.jobs import Chunks, ResponseFormat
from dmxlite.server.xmla.rowsets import ROWSET_START, XMLA_NAMESPACE, format_rows, format_schema

# The zeros decline binary XML and compression.
_HEADERS = {"Content-Type": "text/xml; charset=utf-8", "X-Transport-Caps-Negotiation-Flags": "0,0,0,0,0"}
_ENVELOPE_START = '<soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/">'
_ENVELOPE_END = "</soap:Body></soap:Envelope>"
_EXCEPTION_NAMESPACE = f"{XMLA_NAMESPACE}:exception"
_ERROR_CODE = 0xC10A0004
_ROWS_PER_CHUNK = 8192


def create_response_format(method: str) -> ResponseFormat:
    def format_trailer(error: Error) -> bytes:
        exception = f'<Exception xmlns="{_EXCEPTION_NAMESPACE}"/>'
        return _encode(exception + _format_messages(_format_error(error)) + _format_end(method))

    return ResponseFormat(_HEADERS, create_fault, format_trailer, has_error_trailer=True)


def iter_result_chunks(
    method: str, stream: Stream, new_session_id: str | None, *, has_schema: bool = True, has_rows: bool = True
) -> Chunks:
    """Yield the response to `method`, which is Discover or Execute. Notices become warnings."""
    header = ""
    if new_session_id:
        header = (
            f'<soap:Header><Session xmlns="{XMLA_NAMESPACE}" SessionId="{new_session_id}"/></soap:Header>'
        )
    start = f'{_ENVELOPE_START}{header}<soap:Body><{method}Response xmlns="{XMLA_NAMESPACE}"><return>'
    if stream.rows is None:
        yield _encode(f'{start}<root xmlns="{XMLA_NAMESPACE}:empty">')
    else:
        yield _encode(start + ROWSET_START + (format_schema(stream.rows.schema) if has_schema else ""))
        if has_rows:
            yield from map(format_rows, rechunk_batches(stream.rows.batches, _ROWS_PER_CHUNK))
    warnings = "".join(
        f'<Warning WarningCode="0" Description="{escape_xml(notice)}" Source="dmxlite" HelpFile=""/>'
        for notice in stream.notices
    )
    yield _encode(_format_messages(warnings) + _format_end(method))


def create_fault(error: Error) -> Response:
    """Clients read a fault only with status 200 or 500, except for a body that the server did not read."""
    fault = (
        f"{_ENVELOPE_START}<soap:Body><soap:Fault><faultcode>XMLAnalysisError.{_ERROR_CODE:#x}</faultcode>"
        f"<faultstring>{_format_description(error)}</faultstring><detail>{_format_error(error)}</detail>"
        f"</soap:Fault>{_ENVELOPE_END}"
    )
    is_too_large = isinstance(error, RequestError) and error.status_code == 413
    return Response(_encode(fault), 413 if is_too_large else 500, _HEADERS)


def _format_description(error: Error) -> str:
    text = f"{error.message}; hint: {error.hint}" if error.hint else error.message
    return escape_xml(text).replace(">", "&gt;")


def _format_error(error: Error) -> str:
    location = ""
    if span := error.span:
        start, end = (
            f"<Line>{position.line}</Line><Column>{position.column}</Column>"
            for position in (span, span._replace(start=max(span.start, span.end - 1)))
        )
        location = (
            '<Location xmlns="http://schemas.microsoft.com/analysisservices/2003/engine">'
            f"<Start>{start}</Start><End>{end}</End>"
            f"<LineOffset>0</LineOffset><TextLength>{span.end - span.start}</TextLength></Location>"
        )
    attributes = f'ErrorCode="{_ERROR_CODE}" Description="{_format_description(error)}"'
    # ADOMD.NET rejects an empty element that has an end tag.
    return f'<Error {attributes} Source="dmxlite" HelpFile=""' + (
        f">{location}</Error>" if location else "/>"
    )


def _format_messages(messages: str) -> str:
    return messages and f'<Messages xmlns="{_EXCEPTION_NAMESPACE}">{messages}</Messages>'


def _format_end(method: str) -> str:
    return f"</root></return></{method}Response>{_ENVELOPE_END}"


def _encode(xml: str) -> bytes:
    return xml.encode(errors="replace")
