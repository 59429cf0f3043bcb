"""The endpoints that take and return JSON, and the viewers."""

import io
import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from starlette.requests import Request
from starlette.responses import Response

from dmxlite import Connection, ProgrammingError, Stream
from dmxlite.common.arrays import rechunk_batches
from dmxlite.common.identifiers import quote_name
from dmxlite.io.writers.text import concat_strings, format_json, format_json_rows, get_data_buffer
from dmxlite.server.errors import RequestError, create_json_error, format_json_error
from dmxlite.server.jobs import Chunks, Job, ResponseFormat, read_body
from dmxlite.server.sessions import Session

_ARROW_STREAM = "application/vnd.apache.arrow.stream"
_RECOMMENDATION_COUNT = 10


def _create_format(content_type: str) -> ResponseFormat:
    headers = {"Content-Type": content_type, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return ResponseFormat(headers, create_json_error, lambda error: b"\n" + format_json_error(error))


_JSON_FORMAT = _create_format("application/json")
_ARROW_FORMAT = _create_format(_ARROW_STREAM)
_HTML_FORMAT = _create_format("text/html; charset=utf-8")


def _create_job(
    request: Request, generate: Callable[[Session], Chunks], format: ResponseFormat = _JSON_FORMAT
) -> Job:
    service = request.app.state.service
    session = service.sessions.create_temporary_session()
    return Job(service, session, generate(session), format)


async def run_query(request: Request) -> Response:
    body, accepts_arrow = await read_body(request), _ARROW_STREAM in request.headers.get("accept", "")

    def generate(session: Session) -> Chunks:
        document = _parse_object(body, "statement", "parameters")
        statement, parameters = document.get("statement"), document.get("parameters")
        if not isinstance(statement, str) or not isinstance(parameters, dict | None):
            raise RequestError('"statement" must be a string, and "parameters" an object')
        stream = session.run_script(statement, parameters or {})
        if accepts_arrow:
            yield from _iter_arrow_chunks(stream)
            return
        yield b'{"columns":%b,"rows":' % json.dumps(stream.columns).encode()
        yield from _iter_json_array(stream.batches(), _format_row_arrays)
        yield _format_notices(stream)

    return _create_job(request, generate, _ARROW_FORMAT if accepts_arrow else _JSON_FORMAT)


async def predict_cases(request: Request) -> Response:
    body, model_name = await read_body(request), request.path_params["name"]

    def generate(session: Session) -> Chunks:
        cases = _parse_object(body, "cases").get("cases")
        if not isinstance(cases, list) or not all(isinstance(case, dict) and case for case in cases):
            raise RequestError('"cases" must be an array of objects, each with at least one input')
        query = _build_prediction_query(model_name, _list_model_columns(session.connection, model_name))
        stream = session.run_script(query, {"cases": cases}) if cases else Stream(None, [])
        yield b'{"predictions":'
        yield from _iter_json_array(stream.batches(), format_json_rows)
        yield _format_notices(stream)

    format = _JSON_FORMAT._replace(create_error_response=_create_error_without_location)
    return _create_job(request, generate, format)


async def list_models(request: Request) -> Response:
    def generate(session: Session) -> Chunks:
        yield from _iter_json_array(session.connection.models().stream().batches(), format_json_rows)

    return _create_job(request, generate)


async def view_model(request: Request) -> Response:
    def generate(session: Session) -> Chunks:
        _list_model_columns(session.connection, request.path_params["name"])
        yield session.connection.view(request.path_params["name"]).html.encode()

    return _create_job(request, generate, _HTML_FORMAT)


def _create_error_without_location(error: Any) -> Response:
    """The client did not write the statement, so its line and column would mean nothing."""
    error.span = None
    return create_json_error(error)


def _parse_object(body: bytes, *allowed_keys: str) -> dict[str, Any]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"the request body is not valid JSON: {error}") from None
    if not isinstance(document, dict) or not document.keys() <= set(allowed_keys):
        raise RequestError(f"the request body must be an object with the keys {json.dumps(allowed_keys)}")
    return document


def _list_model_columns(connection: Connection, model_name: str) -> tuple[tuple[Any, ...], ...]:
    try:
        return tuple(connection.columns(model_name))
    except ProgrammingError as error:
        raise RequestError(error.message, error.hint, 404) from None


@lru_cache
def _build_prediction_query(model_name: str, columns: tuple[tuple[Any, ...], ...]) -> str:
    """`columns` are the rows of `Connection.columns`. A model without a target predicts its cluster."""
    items = []
    for name, data_type, content, usage, table in columns:
        if content == "KEY TIME":
            hint = "send a query with PredictTimeSeries to /query"
            raise RequestError(f"model {quote_name(model_name)} forecasts series, not cases", hint)
        if table or "PREDICT" not in (usage or ""):
            continue
        target = quote_name(name)
        if data_type == "TABLE":
            items.append(f"Predict({target}, {_RECOMMENDATION_COUNT}) AS {target}")
            continue
        items.append(f"Predict({target}) AS {target}")
        if content != "CONTINUOUS":
            items.append(f"PredictProbability({target}) AS {quote_name(f'{name} Probability')}")
    select_list = ", ".join(items) or "Cluster() AS [Cluster], ClusterProbability() AS [Cluster Probability]"
    return f"SELECT {select_list} FROM {quote_name(model_name)} NATURAL PREDICTION JOIN @cases AS [$cases]"


def _format_row_arrays(batch: pa.RecordBatch) -> pa.Array:
    return concat_strings("[", pc.binary_join_element_wise(*map(format_json, batch.columns), ","), "]")


def _iter_json_array(
    batches: Iterable[pa.RecordBatch], format_rows: Callable[[pa.RecordBatch], pa.Array]
) -> Chunks:
    yield b"["
    for index, batch in enumerate(rechunk_batches(batches)):
        yield bytes(get_data_buffer(concat_strings(",", format_rows(batch)))[0 if index else 1 :])
    yield b"]"


def _format_notices(stream: Stream) -> bytes:
    return b',"notices":%b}' % json.dumps(stream.notices).encode()


def _iter_arrow_chunks(stream: Stream) -> Chunks:
    buffer = io.BytesIO()
    with pa.ipc.new_stream(buffer, pa.RecordBatchReader.from_stream(stream).schema) as writer:
        for batch in stream.batches():
            writer.write_batch(batch)
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()
