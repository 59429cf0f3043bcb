"""XMLA behaviour that a well-behaved client cannot show."""

import time
from xml.etree import ElementTree

import pytest

import dmxlite
from dmxlite.server.errors import RequestError
from dmxlite.server.sessions import SessionRegistry
from dmxlite.server.settings import MAX_SESSIONS, Settings

pytestmark = pytest.mark.xdist_group("server")


def build_envelope(body, header=""):
    return f"<Envelope><Header>{header}</Header><Body>{body}</Body></Envelope>"


def build_discover(request_type, restrictions=""):
    return build_envelope(
        f"<Discover><RequestType>{request_type}</RequestType>"
        f"<Restrictions><RestrictionList>{restrictions}</RestrictionList></Restrictions></Discover>"
    )


def post_xml(server, xml):
    return ElementTree.fromstring(server.send_request("/xmla", xml.encode()).body)


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        ("<a>" * 33 + "</a>" * 33, "limit of 32 levels"),
        ("<a>", "not well-formed"),
        ('<?xml version="1.0" encoding="unknown"?><a/>', "not well-formed"),
        (build_envelope("<Other/>"), "Discover or Execute"),
        (build_envelope("<Execute/>", '<Session SessionId="1"/>'), "does not exist"),
        (build_envelope("<Execute><Command><Process/></Command></Execute>"), "got Process"),
        (build_discover("DMSCHEMA_MINING_MODEL"), "did you mean [DMSCHEMA_MINING_MODELS]"),
        (build_discover("DMSCHEMA_MINING_MODELS", "<NAME>a</NAME>"), "no restriction NAME"),
    ],
)
def test_invalid_requests_get_a_fault(server, xml, message):
    assert message in post_xml(server, xml).findtext(".//faultstring")


def test_a_restriction_takes_several_values(server):
    for restrictions in (
        "<MODEL_NAME><Value>churn</Value><Value>Carts</Value></MODEL_NAME>",
        "<MODEL_NAME>Churn</MODEL_NAME><MODEL_NAME>Carts</MODEL_NAME>",
    ):
        response = post_xml(server, build_discover("DMSCHEMA_MINING_MODELS", restrictions))
        assert [cell.text for cell in response.iterfind(".//{*}row/{*}MODEL_NAME")] == ["Churn", "Carts"]


def test_tree_operations_match_a_plain_walk(server, library):
    parents = dict(library.execute("SELECT NODE_UNIQUE_NAME, PARENT_UNIQUE_NAME FROM Churn.CONTENT"))

    def list_ancestors(node_id):
        return [parents[node_id], *list_ancestors(parents[node_id])] if parents[node_id] else []

    for node_id in parents:
        expected = {
            1: {other for other in parents if parents[other] == node_id},
            2: {other for other in parents if parents[other] == parents[node_id]} - {node_id},
            4: set(list_ancestors(node_id)[:1]),
            8 | 16: {node_id, *(other for other in parents if node_id in list_ancestors(other))},
            32: set(list_ancestors(node_id)),
        }
        for operation, expected_ids in expected.items():
            restrictions = f"<MODEL_NAME>Churn</MODEL_NAME><NODE_UNIQUE_NAME>{node_id}</NODE_UNIQUE_NAME><TREE_OPERATION>{operation}</TREE_OPERATION>"
            response = post_xml(server, build_discover("DMSCHEMA_MINING_MODEL_CONTENT", restrictions))
            assert {cell.text for cell in response.iterfind(".//{*}row/{*}NODE_UNIQUE_NAME")} == expected_ids


def test_sessions_are_limited_and_expire(monkeypatch):
    registry = SessionRegistry(Settings(dmxlite.connect, "password", session_timeout=100))
    session_ids = [registry.begin_session() for _ in range(MAX_SESSIONS)]
    session = registry.get_session(session_ids[0])
    session.run_script("DROP MINING MODEL IF EXISTS m", {})
    with pytest.raises(RequestError, match="limit of 1,000 sessions"):
        registry.begin_session()
    later = time.monotonic() + 101
    monkeypatch.setattr(time, "monotonic", lambda: later)
    with pytest.raises(RequestError, match="expired"):
        registry.get_session(session_ids[0])
    assert registry.begin_session() not in session_ids
    with pytest.raises(dmxlite.InterfaceError, match="closed"):
        session.connection.models()
