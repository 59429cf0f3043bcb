"""PostgreSQL, through ADBC. The query runs as a subquery, which projects and casts its columns."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
lazy import certifi
lazy from adbc_driver_postgresql import dbapi

from dmxlite.common.conversions import DATE, TEXT
from dmxlite.common.errors import ProgrammingError
from dmxlite.io.databases.driver import CONNECT_TIMEOUT_SECONDS, NUMERIC_TEXT
from dmxlite.io.databases.url import BOOLEANS, DatabaseUrl, is_loopback, normalize_name, parse_choice

_TERMINATOR = re.compile(r";[\s;]*+(?:--[^\n']*+\s*+)*+\Z")
_SSL_MODES = frozendict(
    {
        normalize_name(mode): mode
        for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
    }
)
# Npgsql's and psqlODBC's names for libpq parameters. Other names go to libpq, which rejects unknown ones.
_OPTION_ALIASES = frozendict(
    sslmode="sslmode",
    rootcertificate="sslrootcert",
    sslcertificate="sslcert",
    sslkey="sslkey",
    sslpassword="sslpassword",
    sslnegotiation="sslnegotiation",
    channelbinding="channel_binding",
    requireauth="require_auth",
    timeout="connect_timeout",
    connecttimeout="connect_timeout",
    connectiontimeout="connect_timeout",
    searchpath="search_path",
    ssl="ssl",
    trustservercertificate="trust_server_certificate",
)
# The SQL expression and the Arrow type for each PostgreSQL type. Any other type is fetched as text.
_CASTS = frozendict(
    int2=("{}::int8", pa.int64()),
    int4=("{}::int8", pa.int64()),
    int8=("{}::int8", pa.int64()),
    float4=("{}::text::float8", pa.float64()),  # a direct cast turns 0.1 into 0.10000000149
    float8=("{}::float8", pa.float64()),
    money=("{}::numeric::float8", pa.float64()),  # ADBC returns cents
    numeric=("nullif({}, 'NaN')::text", TEXT),
    bool=("{}::bool", pa.bool_()),
    date=("{}::date", pa.date32()),
    timestamp=("{}::timestamp", DATE),
)


def build_parameters(url: DatabaseUrl) -> dict[str, str]:
    """Return libpq's connection parameters for `url`, with the TLS defaults applied."""
    components = {
        "host": url.host,
        "port": url.port,
        "dbname": url.database,
        "user": url.user,
        "password": url.password,
    }
    parameters = {name: value for name, value in components.items() if value}
    parameters |= {
        _OPTION_ALIASES.get(normalize_name(name), name): value for name, value in url.options.items()
    }
    if search_path := parameters.pop("search_path", "").replace(" ", ""):
        parameters["options"] = f"{parameters.get('options', '')} -c search_path={search_path}".strip()
    parameters["sslmode"] = _resolve_ssl_mode(parameters)
    if parameters["sslmode"] == "verify-full" and not _has_root_certificate(parameters):
        parameters["sslrootcert"] = certifi.where()  # the bundled libpq cannot locate the system's store
    if not _get_parameter(parameters, "connect_timeout"):
        parameters["connect_timeout"] = str(CONNECT_TIMEOUT_SECONDS)
    return parameters | {"client_encoding": "UTF8"}


def _get_parameter(parameters: dict[str, str], name: str) -> str:
    return parameters.get(name) or os.environ.get(f"PG{name.upper()}", "")


def _resolve_ssl_mode(parameters: dict[str, str]) -> str:
    """Return the sslmode, and remove from `parameters` the options that it replaces."""
    flags = {
        name: parse_choice(name, parameters.pop(name), BOOLEANS)
        for name in ("ssl", "trust_server_certificate")
        if name in parameters
    }
    if explicit_mode := _get_parameter(parameters, "sslmode"):
        mode = parse_choice("sslmode", explicit_mode, _SSL_MODES)
        # In Npgsql, Require validates the certificate when Trust Server Certificate is false.
        return "verify-full" if mode == "require" and flags.get("trust_server_certificate") is False else mode
    if flags.get("ssl") is False:
        return "disable"
    if flags.get("trust_server_certificate"):
        return "require"
    hosts = [host for name in ("host", "hostaddr") for host in _get_parameter(parameters, name).split(",")]
    is_local = all(map(is_loopback, hosts)) and not _get_parameter(parameters, "service")
    return "prefer" if is_local and not flags and "sslrootcert" not in parameters else "verify-full"


def _has_root_certificate(parameters: dict[str, str]) -> bool:
    directory = Path(os.environ["APPDATA"], "postgresql") if os.name == "nt" else Path.home() / ".postgresql"
    return bool(_get_parameter(parameters, "sslrootcert")) or (directory / "root.crt").exists()


class PostgresDriver:
    supports_projection = True
    tls_hint = (
        "add sslrootcert=FILE to trust the server's CA, sslmode=require to skip certificate verification,"
        " or sslmode=disable to connect without TLS"
    )

    def __init__(self, url: DatabaseUrl) -> None:
        self._url = url
        self._resources = ExitStack()
        self._is_streaming = False

    def connect(self) -> None:
        uri = f"postgresql://?{urlencode(build_parameters(self._url), quote_via=quote)}"
        self.connection = self._resources.enter_context(dbapi.connect(uri, autocommit=True))
        self._cursor = self._resources.enter_context(self.connection.cursor())

    def open_query(self, sql: str) -> pa.Schema:
        self._cursor.execute("BEGIN READ ONLY")
        subquery = f"(\n{_TERMINATOR.sub('', sql.strip())}\n)"
        described = self._cursor.adbc_execute_schema(f"SELECT * FROM {subquery} AS q")
        if not described.names:
            raise ProgrammingError("the database query returns no columns")
        type_names = [(field.metadata or {}).get(b"POSTGRESQL:type", b"").decode() for field in described]
        casts = dict(_CASTS)
        if "timestamptz" in type_names:
            casts["timestamptz"] = ("{}::timestamptz", pa.timestamp("us", self._fetch_time_zone()))
        aliases = [f"c{index}" for index in range(len(described))]
        self._from_clause = f"{subquery} AS q({', '.join(aliases)})"
        self._expressions = []
        fields = []
        for name, alias, type_name in zip(described.names, aliases, type_names, strict=True):
            template, arrow_type = casts.get(type_name, ("{}::text", TEXT))
            self._expressions.append(f"{template.format(alias)} AS {alias}")
            metadata = dict(NUMERIC_TEXT) if type_name == "numeric" else None
            fields.append(pa.field(name, arrow_type, metadata=metadata))
        return pa.schema(fields)

    def _fetch_time_zone(self) -> str:
        """Return the session's time zone, or UTC if that is a POSIX rule, which Arrow cannot represent."""
        self._cursor.execute("SELECT current_setting('TimeZone')")
        try:
            return ZoneInfo(self._cursor.fetchall()[0][0]).key
        except ZoneInfoNotFoundError, ValueError:
            return "UTC"

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        select_list = ", ".join(self._expressions[index] for index in column_indices)
        self._is_streaming = True
        self._cursor.execute(f"SELECT {select_list} FROM {self._from_clause}")
        yield from self._cursor.fetch_record_batch()
        self._is_streaming = False

    def cancel(self) -> None:
        self.connection.adbc_cancel()

    def close(self) -> None:
        with self._resources:
            if self._is_streaming:
                self._is_streaming = False
                self.cancel()

    def format_error(self, error: Exception) -> str:
        # The rest quotes the wrapping query, whose line numbers are not the user's.
        message = re.split(r"\nLINE \d+:|\s*Query was:|\. SQLSTATE:", str(error))[0]
        message = re.sub(r"(?s)\A.*?(?:ERROR: +|Failed to connect: )", "", message)
        return " ".join(message.split())
