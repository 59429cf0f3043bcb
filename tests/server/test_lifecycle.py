"""Start-up, TLS, timeouts, retraining by another process, and shutdown."""

import json
import os
import ssl
from contextlib import closing
from http.client import HTTPSConnection

import psutil
import pytest
import trustme

import dmxlite
from dmxlite.server.errors import log_internal_error
from support.command_line import run_cli
from support.server import AUTHORIZATION, CUSTOMERS, ENDLESS_QUERY, create_catalog, start_server, wait_until

pytestmark = pytest.mark.xdist_group("server")


def start_endless_statement(server, statement):
    """Return the HTTP connection once the server has spent CPU time on `statement`."""
    process, connection = psutil.Process(server.process.pid), server.open_connection()
    server.run_query("SELECT * FROM OPENQUERY(Numbers, 'SELECT 1')")  # imports DuckDB
    start_seconds = process.cpu_times().user
    connection.request("POST", "/query", json.dumps({"statement": statement}), AUTHORIZATION)
    wait_until(lambda: process.cpu_times().user > start_seconds + 0.3)
    return connection


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "server.invalid"], "needs --tls-cert"),
        (["--tls-cert", "cert.pem"], "together"),
        (["--db", "missing.dmdb"], "no catalog file"),
        (["--timeout", "0"], "positive"),
        (["--port", "70000"], "65535"),
        (["--port", "0", "--data-directory", "missing"], "existing directory"),
        (["--port", "0", "--tls-cert", "missing.pem", "--tls-key", "missing.pem"], "cannot load the TLS"),
    ],
)
def test_invalid_arguments_stop_the_start(arguments, message):
    result = run_cli("serve", *arguments)
    assert result.status and message in result.err


def test_demo_over_tls_with_a_generated_password(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    pem_path = tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem_path)
    with (
        start_server("--demo", "--tls-cert", pem_path, "--tls-key", pem_path, password="") as server,
        closing(HTTPSConnection("127.0.0.1", server.port, context=context, timeout=60)) as connection,
    ):
        assert server.url.startswith("https://127.0.0.1:")
        password = server.process.stdout.readline().split()[-1]
        body = json.dumps(
            {"statement": "SELECT BikeBuyer FROM Buyers NATURAL PREDICTION JOIN prospects AS t"}
        )
        connection.request("POST", "/query", body, {"Authorization": f"Bearer {password}"})
        assert len(json.load(connection.getresponse())["rows"]) == 200
        assert password not in server.read_log()


def test_an_abandoned_query_stops(server):
    start_endless_statement(server, ENDLESS_QUERY).close()
    process = psutil.Process(server.process.pid)
    wait_until(lambda: process.cpu_percent(0.3) < 1)


def test_timeout_and_retraining_by_another_process(tmp_path):
    with start_server(*create_catalog(tmp_path), "--timeout", "2") as server:
        response = server.run_query(ENDLESS_QUERY)
        assert (response.status, response.parse_json()["message"]) == (
            408,
            "the statement exceeded its timeout of 2 s",
        )
        for label in ("Stay", "Leave"):
            with dmxlite.connect(tmp_path / "shop.dmdb") as trainer:
                rows = [row | {"Churn": label} for row in CUSTOMERS]
                trainer.execute("INSERT OR REPLACE INTO Churn FROM @rows", {"rows": rows})
            response = server.send_request("/models/Churn/predict", {"cases": [{"Age": 30}]})
            assert response.parse_json()["predictions"][0]["Churn"] == label


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
def test_sigterm_rolls_back_a_running_statement(tmp_path):
    with start_server(*create_catalog(tmp_path), "--allow-write") as server:
        assert server.run_query("DROP MINING MODEL Segments").status == 200
        source = "OPENQUERY(Numbers, 'SELECT 1 AS Id, max(hash(range)) % 9 AS Age, 1 AS Plan, 1 AS Churn FROM range(9000000000000)')"
        with closing(
            start_endless_statement(server, f"INSERT OR REPLACE INTO Churn FROM {source}")
        ) as connection:
            server.process.terminate()
            assert json.load(connection.getresponse())["message"] == "the server is shutting down"
        assert server.process.wait(30) == 0
    with dmxlite.connect(tmp_path / "shop.dmdb") as connection:
        assert [(row[0], row[3]) for row in connection.models()] == [("Churn", 400), ("Carts", 60)]


def test_an_internal_error_logs_no_value(caplog):
    value = "private value"
    with pytest.raises(ValueError) as raised:
        int(value)
    assert value not in log_internal_error(raised.value).message + caplog.text
    assert "ValueError" in caplog.text
