"""Behavior that PostgreSQL and MariaDB share: streaming, cancellation, logins and TLS."""

import _thread
import gc
import secrets
import threading
from urllib.parse import urlsplit

import pytest
import trustme

import dmxlite
from dmxlite.io.databases import result
from dmxlite.io.databases.mysql import MySqlDriver
from dmxlite.io.databases.postgresql import PostgresDriver
from support.database_servers import wait_until
from support.queries import fetch_rows, fetch_value

pytestmark = pytest.mark.xdist_group("databases")

SERIES = {"postgres": "SELECT generate_series(1, {}) AS n", "mysql": "SELECT seq AS n FROM seq_1_to_{}"}
ACTIVE_QUERIES = {
    "postgres": "SELECT query FROM pg_stat_activity",
    "mysql": "SELECT info FROM information_schema.processlist",
}
CIPHER = {
    "postgres": "SELECT cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    "mysql": "SHOW SESSION STATUS LIKE 'Ssl_cipher'",
}


@pytest.fixture(params=["postgres", "mysql"])
def dialect(request):
    return request.param


@pytest.fixture
def server(request, dialect):
    return request.getfixturevalue(f"{dialect}_server")


def run_query(url, sql):
    with dmxlite.connect() as con:
        con.add_source("db", url)
        return fetch_rows(con, "SELECT * FROM OPENQUERY(db, @sql)", {"sql": sql})


def is_running(server, dialect, marker):
    return marker in str(run_query(server.url, ACTIVE_QUERIES[dialect]))


def test_top_stops_an_unbounded_query_and_disconnects(con, server, dialect):
    marker = secrets.token_hex(6)
    sql = f"{SERIES[dialect].format(10**14)} /* {marker} */"
    con.add_source("db", server.url)
    gc.disable()  # the disconnect must not depend on a collection
    try:
        top_rows = con.execute("SELECT TOP 2 n FROM OPENQUERY(db, @sql)", {"sql": sql})
        wait_until(lambda: not is_running(server, dialect, marker), timeout=15)
    finally:
        gc.enable()
    assert top_rows.fetchall() == [(1,), (2,)]


def test_a_failed_statement_disconnects_while_its_exception_is_retained(con, server, dialect):
    marker = secrets.token_hex(6)
    sql = f"SELECT n, 'abc' AS x FROM ({SERIES[dialect].format(10**14)}) AS s /* {marker} */"
    con.add_source("db", server.url)
    con.execute("CREATE MINING STRUCTURE s (n LONG KEY, x BOOLEAN DISCRETE)")
    with pytest.raises(dmxlite.DataError) as raised:
        con.execute("INSERT INTO s FROM OPENQUERY(db, @sql)", {"sql": sql})
    wait_until(lambda: not is_running(server, dialect, marker), timeout=15)
    assert "abc" in raised.value.message


def test_an_interrupt_cancels_the_query_on_the_server(server, dialect):
    marker = secrets.token_hex(6)
    function = {"postgres": "pg_sleep", "mysql": "sleep"}[dialect]
    sleeping = {"postgres": " WHERE wait_event = 'PgSleep'", "mysql": ""}[dialect]

    def interrupt():
        wait_until(lambda: marker in str(run_query(server.url, ACTIVE_QUERIES[dialect] + sleeping)))
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_query(server.url, f"SELECT {function}(600) /* {marker} */")
    wait_until(lambda: not is_running(server, dialect, marker), timeout=30)


def test_several_passes_execute_the_query_once(con, server, dialect, monkeypatch):
    driver = {"postgres": PostgresDriver, "mysql": MySqlDriver}[dialect]
    iter_batches, executions = driver.iter_batches, []
    monkeypatch.setattr(driver, "iter_batches", lambda *args: executions.append(1) or iter_batches(*args))
    monkeypatch.setattr(result, "_SPOOL_MEMORY_BYTES", 1000)
    con.add_source("db", server.url)
    sql = f"SELECT n AS id, n % 7 * 0.5 AS x, n % 7 + 0.25 AS y FROM ({SERIES[dialect].format(70_000)}) AS s"
    con.execute(f"CREATE MINING MODEL m PREDICT y FROM OPENQUERY(db, '{sql}') USING Microsoft_Decision_Trees")
    assert len(executions) == 1
    assert fetch_value(con, f"SELECT SUM(x) FROM OPENQUERY(db, '{sql}')") == 105_000
    assert len(executions) == 2


def test_a_wrong_password_is_reported_and_masked(server):
    url = server.url.replace(urlsplit(server.url).password, "wr%C3%B6ng%E2%82%AC")
    with pytest.raises(dmxlite.OperationalError, match="authentication failed|Access denied") as raised:
        run_query(url, "SELECT 1")
    assert "wr" not in f"{raised.value} {raised.value.__cause__} {raised.value.__context__}"


@pytest.mark.parametrize(
    ("options", "is_encrypted"),
    [
        ("sslmode=disable", False),
        ("sslmode=require", True),
        ("sslmode=verify-full&{ca}", True),
        ("{ca}", True),
    ],
)
def test_tls_modes(server, dialect, options, is_encrypted):
    ca = f"{'sslrootcert' if dialect == 'postgres' else 'ssl_ca'}={server.ca_file}"
    (row,) = run_query(f"{server.url}?{options.format(ca=ca)}", CIPHER[dialect])
    assert bool(row[-1]) == is_encrypted


def test_certificates_are_verified(server, dialect, tmp_path):
    ca_option = "sslrootcert" if dialect == "postgres" else "ssl_ca"
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    other_name_url = server.url.replace("127.0.0.1", "localhost")
    assert run_query(f"{other_name_url}?sslmode=verify-ca&{ca_option}={server.ca_file}", "SELECT 1") == [(1,)]
    for url in (
        f"{server.url}?sslmode=verify-full",
        f"{server.url}?sslmode=verify-ca&{ca_option}={tmp_path}/other.pem",
        f"{other_name_url}?sslmode=verify-full&{ca_option}={server.ca_file}",
    ):
        with pytest.raises(dmxlite.OperationalError, match="certificate") as raised:
            run_query(url, "SELECT 1")
        assert ca_option in raised.value.hint


def test_a_connection_string_carries_its_tls_settings(server, dialect):
    url = urlsplit(server.url)
    driver, ca_setting = {"postgres": ("Npgsql", "Root Certificate"), "mysql": ("MySQL", "SslCa")}[dialect]
    text = f"Driver={driver};Server={url.hostname};Port={url.port};Database={url.path[1:]};Uid={url.username};Pwd={url.password};SslMode=VerifyFull"
    assert run_query(f"{text};{ca_setting}={server.ca_file}", CIPHER[dialect])[0][-1]
    with pytest.raises(dmxlite.OperationalError, match="certificate"):
        run_query(text, "SELECT 1")


@pytest.mark.parametrize(("options", "message"), [("sslmod=require", "sslmod"), ("sslmode=maybe", "maybe")])
def test_unknown_options_are_errors(server, options, message):
    with pytest.raises(dmxlite.Error, match=message):
        run_query(f"{server.url}?{options}", "SELECT 1")
