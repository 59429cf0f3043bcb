"""Naive Bayes content against Microsoft's documentation; test_model.py covers its printed tables."""

import numpy as np
import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_content, fetch_records, fetch_rows

ALL_INPUTS = "Naive_Bayes(MINIMUM_DEPENDENCY_PROBABILITY = 0)"


@pytest.fixture(scope="module")
def wide():
    """Twelve attributes, of which the second and the twelfth are targets."""
    codes = np.random.default_rng(0).integers(0, 2, (12, 200))
    frame = {f"c{index}": values for index, values in enumerate(codes)} | {"Id": np.arange(200)}
    column_list = ", ".join(
        f"c{index} LONG DISCRETE" + " PREDICT" * (index in (1, 11)) for index in range(12)
    )
    with dmxlite.connect() as con:
        create_and_train(con, "m", f"Id LONG KEY, {column_list}", ALL_INPUTS, frame)
        yield con


def test_the_root_holds_the_statistics_and_a_tree_per_target(wide):
    root = fetch_content(wide, "m")["0"]
    assert (root["ATTRIBUTE_NAME"], root["CHILDREN_CARDINALITY"]) == ("c1", 3)
    query = (
        "SELECT NODE_NAME, NODE_TYPE, [CHILDREN_CARDINALITY] FROM m.CONTENT WHERE [PARENT_UNIQUE_NAME] = '0'"
    )
    assert fetch_rows(wide, query) == [("400000000", 26, 0), ("100000001", 9, 11), ("10000000b", 9, 11)]


def test_ids_encode_target_input_and_state_in_hex(wide):
    nodes = fetch_content(wide, "m")
    assert nodes["20000000b00000000"]["NODE_CAPTION"] == "c11 -> c0"
    assert nodes["2000000010000000b"]["NODE_CAPTION"] == "c1 -> c11"
    assert nodes["30000000b0000000200000000"]["NODE_CAPTION"] == "c11 -> c2 = Missing"
    for id, node in nodes.items():
        if node["NODE_TYPE"] in (10, 11):
            assert node["PARENT_UNIQUE_NAME"] == f"{int(id[0]) - 1}{id[1:-8]}"


def test_input_states_partition_the_cases(wide):
    query = """SELECT SUM(NODE_PROBABILITY), SUM(NODE_SUPPORT), COUNT(*) FROM m.CONTENT WHERE NODE_TYPE = 11
        GROUP BY PARENT_UNIQUE_NAME"""
    assert fetch_rows(wide, query) == [(pytest.approx(1), 200, 3)] * 22


def test_buckets_are_states_and_the_word_missing_is_not_a_missing_value(con):
    frame = {"Age": [20, 30, 40, 50], "Note": ["Missing", "Missing", None, "ok"], "y": list("aabb")}
    columns = "Age LONG DISCRETIZED(EQUAL_AREAS, 2) PREDICT, Note TEXT DISCRETE, y TEXT DISCRETE PREDICT_ONLY"
    create_and_train(con, "m", columns, ALL_INPUTS, frame)
    states = fetch_records(con, "SELECT * FROM m.CONTENT WHERE NODE_TYPE = 11")
    actual = [
        (node["NODE_CAPTION"], node["MSOLAP_NODE_SHORT_CAPTION"], node["NODE_SUPPORT"]) for node in states
    ]
    assert actual[:6] == [
        ("Age -> Note = Missing", "Missing", 1),
        ("Age -> Note = Missing", "Missing", 2),
        ("Age -> Note = ok", "ok", 1),
        ("y -> Age = Missing", "Missing", 0),
        ("y -> Age = < 40", "< 40", 2),
        ("y -> Age = >= 40", ">= 40", 2),
    ]
    assert [tuple(row.values())[1:] for row in states[1]["NODE_DISTRIBUTION"]] == [
        ("Missing", 0, 0, 0, 1),
        ("< 40", 2, 1, 0, 5),
        (">= 40", 0, 0, 0, 5),
    ]
    assert [row["PROBABILITY"] for row in states[3]["NODE_DISTRIBUTION"]] == [0, 0, 0]
    assert [node["NODE_RULE"] for node in states[:2]] == [
        f'<simple-attribute name="Age" /><predicate {test}><simple-attribute name="Note" /></predicate>'
        for test in ('op="isMissing"', 'op="eq" value="Missing"')
    ]
    query = """SELECT FLATTENED (SELECT VALUETYPE FROM NODE_DISTRIBUTION WHERE ATTRIBUTE_NAME = 'Note')
        FROM m.CONTENT WHERE NODE_TYPE = 26"""
    assert fetch_column(con, query) == [1, 4, 4]


@pytest.mark.parametrize(("a", "y"), [("CONTINUOUS", "DISCRETE"), ("DISCRETE", "CONTINUOUS")])
def test_no_attribute_is_continuous(con, a, y):
    with pytest.raises(dmxlite.Error, match="CONTINUOUS column"):
        con.execute(f"CREATE MINING MODEL m (a LONG {a}, y LONG {y} PREDICT) USING Microsoft_Naive_Bayes")
