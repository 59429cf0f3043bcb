"""Driver settings, and SQL Server as far as it can be tested without a server."""

import os
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from unittest.mock import Mock

import pyarrow as pa
import pytest

import dmxlite
from dmxlite.io.databases import mysql, postgresql, sql_server
from dmxlite.io.databases.connection_strings import build_server_url, parse_connection_string
from dmxlite.io.databases.url import parse_url
from support.queries import fetch_rows, skip_unavailable


@pytest.fixture(autouse=True)
def clear_libpq_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("location", "expected_mode"),
    [
        ("db.invalid/d", "verify-full"),
        ("127.0.0.1.invalid/d", "verify-full"),
        ("/d?host=db.invalid", "verify-full"),
        ("localhost/d?hostaddr=192.0.2.1", "verify-full"),
        ("localhost/d", "prefer"),
        ("[::1]:5432/d", "prefer"),
        ("%2Frun%2Fpostgresql/d", "prefer"),
        ("db.invalid/d?sslmode=disable", "disable"),
        ("db.invalid/d?Trust%20Server%20Certificate=true", "require"),
    ],
)
def test_postgres_ssl_mode(location, expected_mode):
    assert postgresql.build_parameters(parse_url(f"postgresql://{location}"))["sslmode"] == expected_mode


def test_mysql_verifies_remote_hosts_by_default():
    context = mysql.build_arguments(parse_url("mysql://u@db.invalid/d"))["ssl"]
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED
    assert mysql.build_arguments(parse_url("mysql://u@localhost/d"))["ssl"] is None


def test_url_components_are_decoded():
    url = parse_url("mssql://corp%5Cann:p@[s]+%2F@host%5CSQL:1444/A%20W?APP=a+b")
    assert (url.user, url.password, url.host, url.port, url.database) == (
        "corp\\ann",
        "p@[s]+/",
        "host\\SQL",
        "1444",
        "A W",
    )
    assert url.options == {"APP": "a+b"}
    with pytest.raises(dmxlite.ProgrammingError, match="port"):
        parse_url("mysql://host:port/d")


@pytest.mark.parametrize(
    ("connection_string", "expected"),
    [
        ("Data Source=db.invalid\\SQLEXPRESS;Initial Catalog=AW;Integrated Security=SSPI;Persist Security Info=False",
         {"Server": "db.invalid\\SQLEXPRESS", "Database": "AW", "Encrypt": "yes", "Trusted_Connection": "yes"}),
        ("Server=tcp:db.invalid,1444;Uid=u;Pwd={a;}}b};Encrypt=Strict;Host Name In Certificate=x",
         {"Server": "db.invalid,1444", "UID": "u", "PWD": "a;}b", "Encrypt": "strict", "HostnameInCertificate": "x"}),
        ("Server=db.invalid;Use Encryption for Data=False", {"Server": "db.invalid", "Encrypt": "no"}),
        ("Server=db.invalid;Trust Server Certificate=True", {"Server": "db.invalid", "Encrypt": "yes", "TrustServerCertificate": "yes"}),
        ("Server=.\\SQL", {"Server": "localhost\\SQL", "Encrypt": "no", "TrustServerCertificate": "yes"}),
        ("Server=(localdb)\\A", {"Server": "(localdb)\\A", "Encrypt": "no", "TrustServerCertificate": "yes"}),
        ("Server=(local);Encrypt=yes", {"Server": "localhost", "Encrypt": "yes"}),
    ],
)  # fmt: skip
def test_sql_server_settings(connection_string, expected):
    url = parse_url(build_server_url("MSOLEDBSQL", parse_connection_string(connection_string)))
    assert sql_server.build_settings(url) == expected


@pytest.mark.parametrize(
    "setting", ["Encrypt=perhaps", "Column Encryption Setting=Enabled", "SslMode=Require"]
)
def test_sql_server_rejects_security_settings_that_it_cannot_apply(setting):
    url = parse_url(build_server_url("MSOLEDBSQL", parse_connection_string(f"Server=db.invalid;{setting}")))
    with pytest.raises(dmxlite.Error, match="connection option"):
        sql_server.build_settings(url)


@pytest.fixture
def sql_server_connection(con, monkeypatch):
    """A mock of mssql-python's connection, behind the data source `db`."""
    connection = Mock()
    monkeypatch.setattr(sql_server, "mssql_python", Mock(connect=Mock(return_value=connection)))
    con.add_source("db", "mssql://u:secret@localhost/d")
    return connection


def test_sql_server_result_is_converted_and_rolled_back(con, sql_server_connection):
    noon = datetime(2025, 3, 4, 12, tzinfo=timezone(timedelta(hours=2)))
    decimal = Decimal("0.123456789012345678")
    table = pa.table(
        {
            "tinyint": pa.array([255], pa.uint8()),
            "real": pa.array([0.1], pa.float32()),
            "decimal": pa.array([decimal], pa.decimal128(38, 18)),
            "datetimeoffset": pa.array([noon], pa.timestamp("us", "+00:00")),
            "xml": pa.array(["<a/>"], pa.large_string()),
        }
    )
    cursor = sql_server_connection.cursor.return_value
    cursor.arrow_reader.return_value = table.to_reader()
    sql = "SELECT [delete], 'it''s an update' FROM t -- drop"
    assert fetch_rows(con, "SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql}) == [
        (255, 0.1, decimal, datetime(2025, 3, 4, 10, tzinfo=UTC), "<a/>")
    ]
    cursor.execute.assert_called_once_with(sql)
    assert [call[0] for call in sql_server_connection.method_calls] == ["cursor", "rollback", "close"]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t",
        "SELECT * INTO copy FROM t",
        "SELECT 1 drop table t",
        "EXEC p; COMMIT",
        "sp_rename 'a', 'b'",
    ],
)
def test_sql_server_writes_are_not_sent(con, sql_server_connection, sql):
    with pytest.raises(dmxlite.ProgrammingError, match="read-only"):
        con.execute("SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql})
    sql_server_connection.cursor.return_value.execute.assert_not_called()


def receive_encryption_option(listener):
    """Accept one client, and return the ENCRYPTION option of its TDS PRELOGIN packet."""
    with listener, listener.accept()[0] as client, client.makefile("rb") as stream:
        (length,) = struct.unpack(">2xH4x", stream.read(8))
        payload = stream.read(length - 8)
    offsets = {token: offset for token, offset, _ in struct.iter_unpack(">BHH", payload[:10])}
    return payload[offsets[1]]


@pytest.mark.parametrize(("encrypt", "expected_option"), [("yes", 1), ("no", 0)])
def test_the_real_sql_server_driver_receives_the_encrypt_option(con, encrypt, expected_option):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(20)
    port = listener.getsockname()[1]
    con.add_source("db", f"mssql://u:se%3B%7Dcret@127.0.0.1:{port}/d?Encrypt={encrypt}&connect_timeout=5")
    with ThreadPoolExecutor(1) as pool:
        option = pool.submit(receive_encryption_option, listener)
        with pytest.raises(dmxlite.Error) as raised:
            con.execute("SELECT * FROM OPENQUERY(db, 'SELECT 1')")
        if "load" in raised.value.message:
            socket.create_connection(("127.0.0.1", port)).close()
            skip_unavailable(raised.value.message)
        assert option.result() == expected_option
    assert "connection failed" in raised.value.message and "cret" not in str(raised.value)
