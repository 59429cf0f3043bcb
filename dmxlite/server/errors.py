"""Maps errors to HTTP responses."""

import json
import logging
from collections.abc import Mapping
from traceback import format_tb

from starlette.responses import Response

from dmxlite import AccessDeniedError, Error

_logger = logging.getLogger("dmxlite.server")


class RequestError(Error):
    """The request is invalid, or exceeds a limit. `status_code` is its HTTP status."""

    def __init__(self, message: str, hint: str | None = None, status_code: int = 400) -> None:
        super().__init__(message, hint=hint)
        self.status_code = status_code


def log_internal_error(error: BaseException) -> Error:
    """Log the type and the traceback of a bug, but not its message, which may hold a parameter's value."""
    _logger.error("%s in\n%s", type(error).__name__, "".join(format_tb(error.__traceback__)))
    return RequestError(f"internal error ({type(error).__name__}); see the server's log", status_code=500)


def format_json_error(error: Error) -> bytes:
    location = {} if error.span is None else {"line": error.span.line, "column": error.span.column}
    return json.dumps({"message": error.message, "hint": error.hint, **location}).encode()


def create_json_error(error: Error, headers: Mapping[str, str] | None = None) -> Response:
    status_code = 403 if isinstance(error, AccessDeniedError) else 400
    if isinstance(error, RequestError):
        status_code = error.status_code
    return Response(format_json_error(error), status_code, headers, "application/json")
