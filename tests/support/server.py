"""Runs `dmxlite serve` on a free loopback port."""

import json
import os
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from tempfile import TemporaryFile
from typing import NamedTuple

import dmxlite
from support.command_line import PROGRAM

PASSWORD = "correct-horse"
AUTHORIZATION = {"Authorization": f"Bearer {PASSWORD}"}
CUSTOMERS = [
    {
        "Id": index,
        "Age": 20 + index % 50,
        "Plan": "AB"[index % 2],
        "Churn": "Yes" if index % 50 > 30 else "No",
    }
    for index in range(400)
]
# The data source Numbers takes DuckDB's dialect, whose range() gives results of any size.
ENDLESS_QUERY = "SELECT * FROM OPENQUERY(Numbers, 'SELECT max(hash(range)) AS h FROM range(9000000000000)')"
LARGE_QUERY = "SELECT * FROM OPENQUERY(Numbers, 'SELECT range AS n FROM range(400000)')"
FAILING_QUERY = (
    "SELECT * FROM OPENQUERY(Numbers, "
    "'SELECT CASE WHEN range < 1500000 THEN range ELSE error(''late failure'') END AS n FROM range(2000000)')"
)


class HttpResponse(NamedTuple):
    status: int
    headers: object
    body: bytes

    def parse_json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, process, log_file):
        self.process, self._log_file = process, log_file
        first_line = process.stdout.readline()
        assert first_line.startswith("Listening on "), self.read_log()
        self.url = first_line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def open_connection(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send_request(self, path, body=None, headers=AUTHORIZATION):
        """GET `path`, or POST `body`: bytes, or a value to encode as JSON."""
        with closing(self.open_connection()) as connection:
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request("GET" if body is None else "POST", path, data, headers)
            response = connection.getresponse()
            return HttpResponse(response.status, response.headers, response.read())

    def run_query(self, statement, **parameters):
        return self.send_request("/query", {"statement": statement, "parameters": parameters})

    def read_log(self):
        self._log_file.seek(0)
        return self._log_file.read().decode()


def create_catalog(directory):
    """Create shop.dmdb with a tree, a clustering and an association model. Return the server's arguments."""
    (directory / "data").mkdir()
    (directory / "data/leads.csv").write_text("Age,Plan\n25,A\n65,B\n")
    carts = [{"Id": index, "Items": ["tea", "jam"] if index % 3 else ["egg", "ham"]} for index in range(60)]
    with dmxlite.connect(directory / "shop.dmdb") as connection:
        connection.execute(
            """
            CREATE MINING MODEL Churn (Id LONG KEY, Age LONG CONTINUOUS, [Plan] TEXT DISCRETE,
                Churn TEXT DISCRETE PREDICT) USING Microsoft_Decision_Trees;
            INSERT INTO Churn FROM @customers;
            CREATE MINING MODEL Segments (Id LONG KEY, Age LONG CONTINUOUS, Churn TEXT DISCRETE)
                USING Microsoft_Clustering (CLUSTER_COUNT = 2);
            INSERT INTO Segments FROM @customers;
            CREATE MINING MODEL Carts PREDICT Items FROM @carts USING Microsoft_Association_Rules
            """,
            {"customers": CUSTOMERS, "carts": carts},
        )
    source = f"Numbers={directory / 'data'} WITH DIALECT = 'duckdb'"
    return "--db", directory / "shop.dmdb", "--data-directory", directory / "data", "--source", source


@contextmanager
def start_server(*arguments, password=PASSWORD):
    command = [*PROGRAM, "serve", "--port", "0", *map(str, arguments)]
    environment = os.environ | {"DMXLITE_PASSWORD": password}
    with (
        TemporaryFile("a+b") as log_file,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log_file, env=environment, text=True
        ) as process,
    ):
        try:
            yield Server(process, log_file)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met in time"
        time.sleep(0.05)
