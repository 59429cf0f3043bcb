"""MySQL and MariaDB, through PyMySQL. Values arrive as text, and Arrow parses them by column."""

import re
import ssl
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
lazy import pymysql
lazy from pymysql.constants import FIELD_TYPE, FLAG

from dmxlite.common.conversions import DATE, TEXT
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError, ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.io.databases.driver import CONNECT_TIMEOUT_SECONDS
from dmxlite.io.databases.read_only import check_read_only
from dmxlite.io.databases.url import BOOLEANS, DatabaseUrl, is_loopback, parse_choice, parse_timeout

_FETCH_ROWS = 16_384  # rows are Python objects until they are converted
_BINARY_CHARSET = 63
_NON_CODE = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*+`|(?:--\s|\#)[^\n]*+|/\*(?!M?!).*?\*/""", re.DOTALL
)
_FIRST_KEYWORDS = frozenset(["SELECT", "WITH", "TABLE", "VALUES", "SHOW", "DESCRIBE", "DESC", "CALL"])
_FORBIDDEN_KEYWORDS = frozenset(["INTO"])  # a read-only transaction permits INTO OUTFILE
_OPTION_ALIASES = frozendict(
    sslmode="ssl_mode",
    requiressl="require_ssl",
    ssl="require_ssl",
    encrypt="require_ssl",
    sslverify="ssl_verify",
    sslverifyidentity="ssl_verify",
    sslca="ssl_ca",
    cacertificatefile="ssl_ca",
    sslcert="ssl_cert",
    sslkey="ssl_key",
    socket="socket",
    unixsocket="socket",
    password="password",
    connecttimeout="connect_timeout",
    connectiontimeout="connect_timeout",
)
_SSL_MODES = frozendict(
    disabled="disabled",
    disable="disabled",
    none="disabled",
    preferred="preferred",
    prefer="preferred",
    required="required",
    require="required",
    verifyca="verify_ca",
    verifyidentity="verify_identity",
    verifyfull="verify_identity",
)


def build_arguments(url: DatabaseUrl) -> dict[str, Any]:
    """Return the arguments of `pymysql.connect` for `url`, with the TLS defaults applied."""
    options = url.resolve_options(_OPTION_ALIASES)
    mode = _resolve_ssl_mode(options, is_local=is_loopback(url.host) or "socket" in options)
    timeout = parse_timeout(options.get("connect_timeout", str(CONNECT_TIMEOUT_SECONDS)))
    return {
        "host": url.host or "localhost",
        "port": int(url.port or 3306),
        "unix_socket": options.get("socket"),
        "user": url.user,
        "password": options.get("password", url.password).encode(),  # PyMySQL would encode it as Latin-1
        "database": url.database or None,
        "connect_timeout": timeout or None,
        "ssl_disabled": mode == "disabled",
        "ssl": None if mode in ("disabled", "preferred") else _create_ssl_context(mode, options),
    }


def _resolve_ssl_mode(options: dict[str, str], is_local: bool) -> str:
    flags = {
        name: parse_choice(name, options[name], BOOLEANS)
        for name in ("require_ssl", "ssl_verify")
        if name in options
    }
    has_certificates = "ssl_ca" in options or "ssl_cert" in options
    if "ssl_mode" in options:
        mode = parse_choice("ssl_mode", options["ssl_mode"], _SSL_MODES)
    elif flags.get("require_ssl") is False:
        mode = "preferred"
    elif flags.get("ssl_verify") is False:
        mode = "required"
    else:
        mode = "preferred" if is_local and not flags and not has_certificates else "verify_identity"
    # Where options disagree, the stricter one applies.
    if flags.get("ssl_verify"):
        return "verify_identity"
    if flags.get("require_ssl") and mode in ("disabled", "preferred"):
        mode = "required"
    if has_certificates and mode in ("preferred", "required"):
        return "verify_ca" if "ssl_ca" in options else "required"
    return mode


def _create_ssl_context(mode: str, options: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca"))
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"), password="")
    except OSError as error:
        files = ", ".join(
            f"{name}={options[name]!r}" for name in ("ssl_ca", "ssl_cert", "ssl_key") if name in options
        )
        raise ProgrammingError(f"cannot load the TLS files {files}: {error.strerror}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's generated certificates fail the strict checks
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    return context


def _get_arrow_type(column: Any) -> pa.DataType:
    """Return the Arrow type for `column`, a PyMySQL field descriptor."""
    match column.type_code:
        case FIELD_TYPE.TINY | FIELD_TYPE.SHORT | FIELD_TYPE.INT24 | FIELD_TYPE.LONG | FIELD_TYPE.YEAR:
            return pa.int64()
        case FIELD_TYPE.LONGLONG:
            return pa.uint64() if column.flags & FLAG.UNSIGNED else pa.int64()
        case FIELD_TYPE.BIT:
            return pa.uint64() if column.length >= 64 else pa.int64()
        case FIELD_TYPE.FLOAT | FIELD_TYPE.DOUBLE:
            return pa.float64()
        case FIELD_TYPE.DECIMAL | FIELD_TYPE.NEWDECIMAL:
            return pa.decimal128(38, column.scale) if column.length <= 38 else pa.decimal256(76, column.scale)
        case FIELD_TYPE.DATE | FIELD_TYPE.NEWDATE:
            return pa.date32()
        case FIELD_TYPE.DATETIME | FIELD_TYPE.TIMESTAMP:
            return DATE
        case FIELD_TYPE.TIME | FIELD_TYPE.JSON | FIELD_TYPE.NULL:
            return TEXT
        case _:
            return pa.binary() if column.charsetnr == _BINARY_CHARSET else TEXT


class MySqlDriver:
    supports_projection = False
    tls_hint = (
        "add ssl_ca=FILE to trust the server's CA, ssl_mode=required to skip certificate verification,"
        " or ssl_mode=disabled to connect without TLS"
    )

    def __init__(self, url: DatabaseUrl, diagnostics: Diagnostics) -> None:
        self._url = url
        self._diagnostics = diagnostics
        self._zero_date_counts: Counter[str] = Counter()
        self.connection: Any = None
        self._result: Any = None

    def connect(self) -> None:
        converters: dict[Any, Any] = {**pymysql.converters.encoders, FIELD_TYPE.BIT: int.from_bytes}
        self.connection = pymysql.connect(**build_arguments(self._url), conv=converters)

    def open_query(self, sql: str) -> pa.Schema:
        check_read_only(sql, _NON_CODE, _FIRST_KEYWORDS, _FORBIDDEN_KEYWORDS)
        self._cursor = self.connection.cursor(pymysql.cursors.SSCursor)
        self._cursor.execute("SET SESSION TRANSACTION READ ONLY")
        # By default the server disconnects a client that spends 60 seconds between two fetches.
        self._cursor.execute("SET SESSION net_write_timeout = 86400")
        self._cursor.execute(sql)
        if not self._cursor.description:
            raise ProgrammingError("the database query returns no columns")
        self._result = self._cursor._result  # `description` omits signedness and the character set
        self._schema = pa.schema([(column.name, _get_arrow_type(column)) for column in self._result.fields])
        return self._schema

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        type_codes = [column.type_code for column in self._result.fields]
        while rows := self._cursor.fetchmany(_FETCH_ROWS):
            columns = list(
                map(self._convert_column, zip(*rows, strict=True), self._schema, type_codes, strict=True)
            )
            yield pa.record_batch(columns, schema=self._schema).select(column_indices)
        for name, count in self._zero_date_counts.items():
            self._diagnostics.add_counted_notice(
                f"the query's result, column {quote_name(name)}: ", count, "zero date", " read as NULL"
            )

    def _convert_column(self, values: Sequence[Any], field: pa.Field, type_code: int) -> pa.Array:
        if type_code == FIELD_TYPE.BIT or pa.types.is_binary(field.type):
            return pa.array(values, field.type)
        text = pa.array(values, TEXT)
        if not pa.types.is_temporal(field.type):
            return text.cast(field.type)
        is_zero = pc.starts_with(text, "0000-00-00")
        self._zero_date_counts[field.name] += is_zero.true_count
        try:
            return pc.if_else(is_zero, None, text).cast(field.type)
        except pa.ArrowInvalid as error:
            raise DataError(
                f"the query's result, column {quote_name(field.name)}: invalid date: {error}",
                hint="correct the value, or select the column with CAST(... AS CHAR)",
            ) from None

    def cancel(self) -> None:
        with pymysql.connect(**build_arguments(self._url)) as connection:
            connection.query(f"KILL QUERY {self.connection.thread_id()}")

    def close(self) -> None:
        if self._result is not None:
            # PyMySQL's finalizers would otherwise read every remaining row and result set.
            self._result.unbuffered_active = self._result.has_next = False
        if self.connection is not None and self.connection.open:
            self.connection.close()

    def format_error(self, error: Exception) -> str:
        return str(error.args[-1] if isinstance(error, pymysql.Error) and error.args else error)
