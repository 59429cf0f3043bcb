"""Requires the password, and rejects requests that another site makes a browser send."""

from base64 import b64decode
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from dmxlite.server.errors import RequestError, create_json_error

# ADOMD.NET sends its credentials only after this challenge.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="dmxlite", charset="UTF-8"'}


class AuthenticationMiddleware:
    def __init__(self, app: ASGIApp, password: str) -> None:
        self._app = app
        self._password = password.encode(errors="surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and scope["path"] != "/health":
            headers = Headers(scope=scope)
            if not compare_digest(_parse_password(headers.get("authorization", "")), self._password):
                hint = "send it by HTTP Basic authentication or as a Bearer token"
                app = create_json_error(
                    RequestError("the password is missing or wrong", hint, 401), _CHALLENGE
                )
            elif scope["method"] not in ("GET", "HEAD") and _is_cross_origin(headers):
                app = create_json_error(RequestError("cross-origin requests are denied", status_code=403))
        await app(scope, receive, send)


def _parse_password(authorization: str) -> bytes:
    """Return the password of an Authorization header, or b"" if it has none."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.encode("latin-1").strip()  # the header's original bytes
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _is_cross_origin(headers: Headers) -> bool:
    """A browser that has shown a viewer attaches the password to any site's requests to this server."""
    if fetch_site := headers.get("sec-fetch-site"):
        return fetch_site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
