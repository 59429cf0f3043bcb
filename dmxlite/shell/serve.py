"""The `dmxlite serve` command."""

import os
import secrets
import signal
import socket
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from dmxlite import AccessPolicy, Connection, InterfaceError, OperationalError, connect
from dmxlite.server import settings as server_settings
from dmxlite.shell.arguments import UsageErrorParser, parse_assignment, split_source_options
from dmxlite.shell.samples import get_sample_path
lazy from dmxlite.server.app import run_server


def _parse_seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise ArgumentTypeError(f"expected a positive number of seconds, got {text!r}")
    return float(text)


def _parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65_535:
        raise ArgumentTypeError(f"expected a port from 0 to 65535, got {text!r}")
    return int(text)


def _build_argument_parser() -> ArgumentParser:
    parser = UsageErrorParser(
        prog="dmxlite serve",
        description="Serve a catalog over XMLA and JSON.",
        epilog="The password is DMXLITE_PASSWORD, or else a random one that is printed at start.",
    )
    add_argument, add_catalog_option = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add_catalog_option("--db", metavar="FILE", help="the catalog file; without it, a temporary one")
    add_catalog_option("--demo", action="store_true", help="serve the bundled sample models and tables")
    add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add_argument("--port", type=_parse_port, default=8765, help="0 picks a free one (default: %(default)s)")
    add_argument("--allow-write", action="store_true", help="let statements change stored objects")
    add_argument("--data-directory", metavar="DIR", help="the only files that statements may read")
    add_argument(
        "--source",
        action="append",
        default=[],
        type=parse_assignment,
        metavar="NAME=LOCATION",
        help="what OPENQUERY(NAME, ...) reads; may end in WITH options",
    )
    add_argument("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate chain")
    add_argument("--tls-key", metavar="FILE", help="the certificate's private key")
    add_argument("--behind-proxy", action="store_true", help="allow any --host: a proxy provides TLS")
    for flag, default, description in (
        ("--timeout", server_settings.DEFAULT_STATEMENT_TIMEOUT_SECONDS, "the time limit of a request"),
        ("--session-timeout", server_settings.DEFAULT_SESSION_TIMEOUT_SECONDS, "when an idle session ends"),
    ):
        help = f"{description} (default: %(default)s)"
        add_argument(flag, type=_parse_seconds, default=default, metavar="SECONDS", help=help)
    return parser


def _parse_arguments(arguments: Sequence[str]) -> Namespace:
    parser = _build_argument_parser()
    options = parser.parse_args(arguments)
    if bool(options.tls_cert) != bool(options.tls_key):
        parser.error("--tls-cert and --tls-key must be given together")
    if not (_is_loopback(options.host) or options.tls_cert or options.behind_proxy):
        parser.error(f"--host {options.host} needs --tls-cert and --tls-key, or --behind-proxy")
    if options.db and not options.allow_write and not os.path.exists(os.path.expanduser(options.db)):
        parser.error(f"there is no catalog file {options.db}; --allow-write would create it")
    if options.db == ":memory:":
        parser.error("--db must name a file; omit it for a temporary catalog")
    return options


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def run_serve_command(arguments: Sequence[str]) -> None:
    options = _parse_arguments(arguments)
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise InterfaceError(
            "the server needs Starlette and uvicorn", hint="install dmxlite's `server` extra"
        )
    configured_password = os.environ.get("DMXLITE_PASSWORD")
    password = configured_password or secrets.token_hex(16)
    with ExitStack() as resources:
        # Exit through the context managers, which delete a temporary catalog.
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        resources.callback(signal.signal, signal.SIGTERM, previous_handler)
        listener = resources.enter_context(_open_listener(options.host, options.port))
        catalog_path = options.db
        if not catalog_path:  # sessions share a catalog through its file
            directory = resources.enter_context(TemporaryDirectory(prefix="dmxlite-"))
            catalog_path = Path(directory, "demo.dmdb" if options.demo else "temporary.dmdb")
        frames = _create_demo(catalog_path) if options.demo else {}

        def print_address() -> None:
            host = f"[{options.host}]" if ":" in options.host else options.host
            url = f"{'https' if options.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"
            print(
                f"Listening on {url}" + ("" if configured_password else f"\nPassword: {password}"), flush=True
            )

        open_connection = partial(_open_connection, catalog_path, options, frames)
        settings = server_settings.Settings(
            open_connection, password, options.timeout, options.session_timeout
        )
        run_server(settings, listener, options.tls_cert, options.tls_key, print_address)


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise OperationalError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
    return listener


def _create_demo(catalog_path: Path) -> dict[str, pa.Table]:
    """Train the sample models in `catalog_path`, and return the sample tables by name."""
    script = get_sample_path("demo.dmx")
    with connect(catalog_path) as connection:
        connection.execute_file(script)
        return {
            path.stem: connection.execute("SELECT * FROM @path", {"path": path}).to_arrow()
            for path in script.parent.glob("data/*.csv")
        }


def _open_connection(catalog_path: Path | str, options: Namespace, frames: dict[str, pa.Table]) -> Connection:
    with ExitStack() as on_failure:
        policy = AccessPolicy(options.data_directory, options.allow_write)
        connection = on_failure.enter_context(connect(catalog_path, access=policy))
        for name, text in options.source:
            location, source_options = split_source_options(text)
            connection.add_source(name, location, **source_options)
        for name, frame in frames.items():
            connection.register(name, frame)
        on_failure.pop_all()
    return connection
