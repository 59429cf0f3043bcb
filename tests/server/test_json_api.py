import json
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import IncompleteRead

import pyarrow as pa
import pytest

from dmxlite.server.app import ROUTES
from dmxlite.server.settings import MAX_BODY_BYTES
from support.server import AUTHORIZATION, CUSTOMERS, FAILING_QUERY, LARGE_QUERY, PASSWORD

pytestmark = pytest.mark.xdist_group("server")


def test_every_endpoint_but_health_needs_the_password(server):
    assert server.send_request("/health", headers={}).parse_json() == {"status": "ok"}
    for path in {route.path_format.format(name="Churn") for route in ROUTES} - {"/health"}:
        for authorization in ("", "Bearer", "Bearer wrong", "Basic é", "Basic dXNlcjo=", PASSWORD):
            response = server.send_request(path, headers={"Authorization": authorization})
            assert (response.status, response.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    credentials = b64encode(f"anyone:{PASSWORD}".encode()).decode()
    assert server.send_request("/models", headers={"Authorization": f"Basic {credentials}"}).status == 200


@pytest.mark.parametrize("header", [{"Origin": "https://other.invalid"}, {"Sec-Fetch-Site": "same-site"}])
def test_cross_origin_posts_are_denied(server, header):
    assert server.send_request("/query", {"statement": "SELECT 1 AS a"}, AUTHORIZATION | header).status == 403


def test_query_returns_the_rows_of_the_library(server, library):
    query = "SELECT NODE_CAPTION, NODE_SUPPORT, NODE_DISTRIBUTION FROM Churn.CONTENT WHERE NODE_TYPE = @type"
    expected = library.execute(query, {"type": 4})
    assert server.run_query(query, type=4).parse_json() == {
        "columns": expected.columns,
        "rows": list(map(list, expected)),
        "notices": [],
    }
    headers = AUTHORIZATION | {"Accept": "application/vnd.apache.arrow.stream"}
    response = server.send_request("/query", {"statement": query, "parameters": {"type": 4}}, headers)
    assert pa.ipc.open_stream(response.body).read_all() == expected.to_arrow()


def test_parameters_stay_text(server):
    text = "'; DROP MINING MODEL Churn; \"\\\n\x01é😀"
    assert server.run_query("SELECT @text AS a, NULL AS a", text=text).parse_json()["rows"] == [[text, None]]


def test_large_results_are_streamed(server):
    response = server.run_query(LARGE_QUERY)
    assert response.headers["Transfer-Encoding"] == "chunked"
    assert response.parse_json()["rows"] == [[number] for number in range(400_000)]


def test_a_late_error_aborts_the_response(server):
    with pytest.raises(IncompleteRead) as raised:
        server.run_query(FAILING_QUERY)
    assert "late failure" in json.loads(raised.value.partial.rpartition(b"\n")[2])["message"]


def test_an_error_has_a_hint_and_a_location(server):
    response = server.run_query("SELECT *\nFROM Chrun.CONTENT")
    assert response.status == 400
    expected = {
        "message": "there is no model [Chrun]",
        "hint": "did you mean [Churn]?",
        "line": 2,
        "column": 6,
    }
    assert response.parse_json() == expected


@pytest.mark.parametrize("path", ["/query", "/models/Churn/predict"])
def test_invalid_bodies_are_client_errors(server, path):
    bodies = [b"", b"\xff", b"[" * 200_000, [], {}, {"statement": 1}, {"sql": "x"}, {"cases": [1]}]
    bodies += [
        {"statement": "SELECT @a AS a", "parameters": value} for value in ([1], {"a": [1]}, {"a": "\ud800"})
    ]
    bodies += [
        {"cases": [case]} for case in ({}, {"Other": 1}, {"Age": "old"}, {"Age": {"a": 1}}, {"Age": [[1]]})
    ]
    for body in bodies:
        response = server.send_request(path, body)
        assert (response.status, "message" in response.parse_json()) == (400, True), body


def test_a_body_over_the_limit_is_rejected(server):
    with closing(server.open_connection()) as connection:
        connection.request("POST", "/query", headers=AUTHORIZATION | {"Content-Length": MAX_BODY_BYTES + 1})
        assert connection.getresponse().status == 413
    with closing(server.open_connection()) as connection:
        connection.request("POST", "/query", iter([b" " * MAX_BODY_BYTES, b" "]), AUTHORIZATION)
        assert connection.getresponse().status == 413


def test_predictions_match_the_library(server, library):
    cases = [{"Age": 25, "Plan": "A"}, {"Age": 65}]
    query = "SELECT Churn, PredictProbability(Churn) AS [Churn Probability] FROM Churn NATURAL PREDICTION JOIN @c AS t"
    expected = library.execute(query, {"c": cases}).to_arrow().to_pylist()
    assert [row["Churn"] for row in expected] == ["No", "Yes"]

    def predict(model_name, cases):
        return server.send_request(f"/models/{model_name}/predict", {"cases": cases}).parse_json()[
            "predictions"
        ]

    with ThreadPoolExecutor(8) as clients:
        assert list(clients.map(predict, ["churn"] * 24, [cases] * 24)) == [expected] * 24
    assert predict("Churn", []) == []
    assert list(predict("Segments", [{"Age": 30}])[0]) == ["Cluster", "Cluster Probability"]
    assert list(predict("Carts", [{"Items": ["tea"]}])[0]["Items"][0].values()) == ["jam"]
    assert server.send_request("/models/Missing/predict", {"cases": cases}).status == 404


def test_models_viewers_and_description(server, library):
    assert server.send_request("/models").parse_json() == library.models().to_arrow().to_pylist()
    page = server.send_request("/models/Churn/view")
    assert (page.headers["Content-Type"], page.body.decode()) == (
        "text/html; charset=utf-8",
        library.view("Churn").html,
    )
    assert server.send_request("/models/Missing/view").status == 404
    assert server.send_request("/openapi.json").parse_json()["paths"].keys() == {
        route.path_format for route in ROUTES
    }


def test_the_access_policy_applies(server):
    assert server.run_query("SELECT Age FROM 'leads.csv'").parse_json()["rows"] == [[25], [65]]
    for statement in (
        "DROP MINING MODEL Churn",
        "SELECT * FROM '../shop.dmdb'",
        "SELECT * FROM '${DMXLITE_PASSWORD}'",
    ):
        assert server.run_query(statement).status == 403
    assert PASSWORD not in server.read_log()


def test_session_objects_last_for_one_request(server):
    script = """
        CREATE SESSION MINING MODEL Mine (Id LONG KEY, Age LONG CONTINUOUS, Churn TEXT DISCRETE PREDICT)
            USING Microsoft_Decision_Trees;
        INSERT INTO Mine FROM @rows;
        SELECT Churn FROM Mine NATURAL PREDICTION JOIN (SELECT 65 AS Age) AS t"""
    assert server.run_query(script, rows=CUSTOMERS).parse_json()["rows"] == [["Yes"]]
    assert server.run_query("SELECT * FROM Mine.CONTENT").status == 400
