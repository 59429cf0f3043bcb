"""POST /xmla: session headers, and the dispatch of Discover and Execute."""

import asyncio

import pyarrow as pa
from starlette.requests import Request
from starlette.responses import Response

from dmxlite import Error, Result, Stream, parse
from dmxlite.server.errors import RequestError
from dmxlite.server.jobs import Chunks, Job, Service, read_body
from dmxlite.server.sessions import Session
from dmxlite.server.xmla.discover import discover_rowset
from dmxlite.server.xmla.requests import XmlaRequest, parse_request, read_parameters, read_restrictions
from dmxlite.server.xmla.responses import create_fault, create_response_format, iter_result_chunks


async def handle_xmla(request: Request) -> Response:
    try:
        xmla_request = await asyncio.to_thread(parse_request, await read_body(request))
        return _create_response(xmla_request, request.app.state.service, str(request.url))
    except Error as error:
        return create_fault(error)


def _create_response(request: XmlaRequest, service: Service, url: str) -> Response:
    timeout_text = request.properties.get("timeout", "").strip() or "0"
    if not timeout_text.isdecimal():
        raise RequestError(f"the Timeout property must be a number of seconds, got {timeout_text!r}")
    new_session_id = service.sessions.begin_session() if request.session_header == "BeginSession" else None
    if request.session_header is None:
        session = service.sessions.create_temporary_session()
    else:
        session = service.sessions.get_session(new_session_id or request.session_id)
    format = create_response_format(request.method.tag)
    if (cancel := request.method.find("Command/Cancel")) is not None:
        # This runs on the event loop, since every worker may be busy.
        target_id = cancel.findtext("SessionID")
        (service.sessions.get_session(target_id) if target_id else session).cancel_requests()
        body = b"".join(iter_result_chunks("Execute", Stream(None, []), new_session_id))
        return Response(body, headers=format.headers)
    if request.session_header == "EndSession":
        session.cancel_requests()
        service.sessions.end_session(request.session_id)
    return Job(
        service, session, _iter_chunks(request, session, new_session_id, url), format, float(timeout_text)
    )


def _iter_chunks(request: XmlaRequest, session: Session, new_session_id: str | None, url: str) -> Chunks:
    content = request.properties.get("content", "SchemaData").lower()
    has_rows = content in ("data", "schemadata")
    if request.method.tag == "Discover":
        request_type = request.method.findtext("RequestType", "").strip().upper()
        restrictions, catalog_name = read_restrictions(request.method), request.properties.get("catalog")
        table = discover_rowset(request_type, restrictions, session.connection, catalog_name, url)
        stream = Result(table).stream()
    else:
        stream = _execute_command(request, session, schema_only=not has_rows)
    yield from iter_result_chunks(
        request.method.tag,
        Stream(None, []) if content == "none" else stream,
        new_session_id,
        has_schema=content != "data",
        has_rows=has_rows,
    )


def _execute_command(request: XmlaRequest, session: Session, *, schema_only: bool) -> Stream:
    command = request.method.find("Command/*")
    if command is None or command.tag != "Statement":
        raise RequestError(
            f"the command must be Statement or Cancel, got {'none' if command is None else command.tag}",
            "write the command in DMX",
        )
    text = command.text or ""
    if request.properties.get("executionmode", "").lower() == "prepare":
        parse(text)
        return Stream(None, [])
    stream = session.run_script(text, read_parameters(request.method), schema_only=schema_only)
    if stream.rows is None and text.strip() and request.properties.get("format", "").lower() == "tabular":
        # ExecuteReader raises on a response without a rowset, although the statement has committed.
        return Result(pa.table({}), stream.notices).stream()
    return stream
