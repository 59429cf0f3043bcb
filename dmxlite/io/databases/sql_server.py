"""SQL Server, through mssql-python."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import pyarrow as pa
lazy import mssql_python

from dmxlite.common.arrays import BATCH_ROWS
from dmxlite.common.conversions import TEXT, is_text
from dmxlite.common.errors import ProgrammingError
from dmxlite.io.databases.driver import CONNECT_TIMEOUT_SECONDS
from dmxlite.io.databases.read_only import check_read_only
from dmxlite.io.databases.url import (
    BOOLEANS,
    DatabaseUrl,
    is_loopback,
    normalize_name,
    parse_choice,
    parse_timeout,
)

_SQL_ATTR_LOGIN_TIMEOUT = 103
_NON_CODE = re.compile(r"""'[^']*+'|"[^"]*+"|\[(?:[^\]]|\]\])*+\]|--[^\n]*+|/\*.*?\*/""", re.DOTALL)
_FIRST_KEYWORDS = frozenset(["SELECT", "WITH", "DECLARE", "SET", "EXEC", "EXECUTE"])
# SQL Server has no read-only transactions. These words are reserved, so none is an unquoted identifier.
_FORBIDDEN_KEYWORDS = frozenset(
    ("INSERT", "UPDATE", "DELETE", "INTO", "TRUNCATE", "WRITETEXT", "UPDATETEXT", "CREATE", "ALTER", "DROP",
     "GRANT", "REVOKE", "DENY", "COMMIT", "ROLLBACK", "BACKUP", "RESTORE", "DBCC", "KILL", "SHUTDOWN",
     "RECONFIGURE")
)  # fmt: skip
_ODBC_KEYWORDS = (
    "Encrypt", "TrustServerCertificate", "HostnameInCertificate", "ServerCertificate", "Trusted_Connection",
    "Authentication", "ServerSPN", "ApplicationIntent", "MultiSubnetFailover", "APP", "PWD",
)  # fmt: skip
_OPTION_ALIASES = frozendict(
    {normalize_name(keyword): keyword for keyword in _ODBC_KEYWORDS},
    useencryptionfordata="Encrypt",
    integratedsecurity="Trusted_Connection",
    driver="Driver",
    appname="APP",
    password="PWD",
    timeout="connect_timeout",
    connecttimeout="connect_timeout",
    connectiontimeout="connect_timeout",
)
_YES_NO = frozendict({word: "yes" if value else "no" for word, value in BOOLEANS.items()})
_OPTION_CHOICES = frozendict(
    Encrypt=frozendict(_YES_NO, mandatory="yes", optional="no", strict="strict"),
    TrustServerCertificate=_YES_NO,
    MultiSubnetFailover=_YES_NO,
    Trusted_Connection=frozendict(_YES_NO, sspi="yes"),
)
_TLS_KEYWORDS = frozenset(["Encrypt", "TrustServerCertificate", "HostnameInCertificate", "ServerCertificate"])


def build_settings(url: DatabaseUrl) -> dict[str, str]:
    """Return the ODBC keywords for `url` with the TLS defaults applied, and `connect_timeout` if given."""
    options = url.resolve_options(_OPTION_ALIASES)
    options.pop("Driver", None)  # SQLAlchemy's URLs name an ODBC driver; mssql-python bundles its own
    for name in options.keys() & _OPTION_CHOICES.keys():
        options[name] = parse_choice(name, options[name], _OPTION_CHOICES[name])
    if "Authentication" in options:  # SqlClient spells its values with spaces
        options["Authentication"] = options["Authentication"].replace(" ", "")
    host = url.host.partition("\\")[0]
    is_local = is_loopback(host) or host.lower() in (".", "(local)", "(localdb)")
    if is_local and _TLS_KEYWORDS.isdisjoint(options):
        tls_defaults = {"Encrypt": "no", "TrustServerCertificate": "yes"}
    else:
        tls_defaults = {"Encrypt": "yes"}
    server = (url.host or "localhost") + (f",{url.port}" if url.port else "")
    settings = {"Server": server, "Database": url.database, "UID": url.user, "PWD": url.password}
    return {name: value for name, value in (settings | tls_defaults | options).items() if value}


def convert_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Convert a batch from mssql-python to the Arrow types that the other drivers return."""
    return pa.record_batch([_convert_column(column) for column in batch.columns], names=batch.schema.names)


def _convert_column(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type):
        return column.cast(pa.int64())
    if pa.types.is_float32(column.type):  # a direct cast turns 0.1 into 0.10000000149
        return column.cast(TEXT).cast(pa.float64())
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return column.cast(pa.timestamp("us", "UTC"), safe=False)
    return column.cast(TEXT) if is_text(column.type) else column


class SqlServerDriver:
    supports_projection = False
    tls_hint = (
        "add ServerCertificate=FILE to trust the server's certificate, TrustServerCertificate=yes to skip"
        " certificate verification, or Encrypt=no to connect without TLS"
    )

    def __init__(self, url: DatabaseUrl) -> None:
        self._url = url
        self._resources = ExitStack()

    def connect(self) -> None:
        settings = build_settings(self._url)
        timeout = parse_timeout(settings.pop("connect_timeout", str(CONNECT_TIMEOUT_SECONDS)))
        connection_string = ";".join(
            name + "={" + value.replace("}", "}}") + "}" for name, value in settings.items()
        )
        self.connection = connection = mssql_python.connect(
            connection_string, autocommit=False, attrs_before={_SQL_ATTR_LOGIN_TIMEOUT: timeout}
        )
        # The connection's own context manager would commit.
        self._resources.callback(connection.close)
        self._resources.callback(connection.rollback)
        self._cursor = connection.cursor()
        self._resources.callback(self._cursor.close)

    def open_query(self, sql: str) -> pa.Schema:
        check_read_only(sql, _NON_CODE, _FIRST_KEYWORDS, _FORBIDDEN_KEYWORDS)
        self._cursor.execute(sql)
        while not self._cursor.description:  # a procedure may report row counts before its result set
            if not self._cursor.nextset():
                raise ProgrammingError("the database query returns no columns")
        self._reader = self._cursor.arrow_reader(BATCH_ROWS)
        self._resources.callback(self._reader.close)
        return convert_batch(pa.RecordBatch.from_pylist([], schema=self._reader.schema)).schema

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[pa.RecordBatch]:
        for batch in self._reader:
            yield convert_batch(batch.select(column_indices))

    def cancel(self) -> None:
        self._cursor.cancel()

    def close(self) -> None:
        self._resources.close()

    def format_error(self, error: Exception) -> str:
        return str(error).replace("[Microsoft]", "")
