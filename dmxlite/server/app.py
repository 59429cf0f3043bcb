"""The ASGI application, and the HTTP server that runs it."""

import socket
from collections.abc import Callable
from contextlib import closing

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dmxlite import Error, OperationalError
from dmxlite.server import json_api
from dmxlite.server.authentication import AuthenticationMiddleware
from dmxlite.server.errors import RequestError, create_json_error
from dmxlite.server.jobs import Service
from dmxlite.server.openapi import build_openapi_document
from dmxlite.server.settings import SHUTDOWN_GRACE_SECONDS, Settings
from dmxlite.server.xmla.endpoint import handle_xmla

_TICKS_PER_SESSION_SWEEP = 100  # uvicorn ticks ten times a second


async def _get_health(request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _get_openapi_document(request: Request) -> Response:
    return JSONResponse(build_openapi_document())


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        hint = "/openapi.json lists the endpoints"
        return create_json_error(RequestError(error.detail.lower(), hint, error.status_code), error.headers)
    return create_json_error(error if isinstance(error, Error) else RequestError("the client disconnected"))


ROUTES = [
    Route("/models/{name:path}/predict", json_api.predict_cases, methods=["POST"]),
    Route("/query", json_api.run_query, methods=["POST"]),
    Route("/xmla", handle_xmla, methods=["POST"]),
    Route("/models", json_api.list_models),
    Route("/models/{name:path}/view", json_api.view_model),
    Route("/openapi.json", _get_openapi_document),
    Route("/health", _get_health),
]


def create_app(service: Service) -> Starlette:
    app = Starlette(
        routes=ROUTES,
        middleware=[Middleware(AuthenticationMiddleware, service.settings.password)],
        exception_handlers=dict.fromkeys((Error, HTTPException, ClientDisconnect), _handle_error),
    )
    app.state.service = service
    return app


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._service, self._on_ready = service, on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SESSION_SWEEP == 0:
            self._service.sessions.end_expired_sessions()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.begin_shutdown()
        await super().shutdown(sockets)


def run_server(
    settings: Settings,
    listener: socket.socket,
    tls_certificate: str | None,
    tls_key: str | None,
    on_ready: Callable[[], None],
) -> None:
    """Serve on `listener` until SIGINT or SIGTERM, which is raised again once all statements have ended."""
    with closing(Service(settings)) as service:
        config = uvicorn.Config(
            create_app(service),
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,  # longer than clients keep an idle connection, so that they close first
            timeout_graceful_shutdown=2 * SHUTDOWN_GRACE_SECONDS,
            ssl_certfile=tls_certificate,
            ssl_keyfile=tls_key,
        )
        try:
            config.load()
        except OSError as error:
            raise OperationalError(f"cannot load the TLS certificate and key: {error.strerror}") from None
        _Server(config, service, on_ready).run([listener])
