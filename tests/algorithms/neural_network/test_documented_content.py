"""Network content as Microsoft documents it. test_content.py checks the individual cells."""

import numpy as np
import pytest

import dmxlite
from support.queries import create_and_train, fetch_column, fetch_content, fetch_rows

LOW, HIGH = 64.7094100096, 77.4002099712


@pytest.fixture(scope="module")
def call_center_con():
    """A call centre with eleven input nodes and three targets. Time is cut at the edges that SSAS prints."""
    index = np.arange(126)
    frame = {
        "Time": np.array([2 * LOW - (LOW + HIGH) / 2, (LOW + HIGH) / 2, 2 * HIGH - (LOW + HIGH) / 2])[
            index % 3
        ],
        "Day": np.array(["Fri.", "Sat.", "Sun.", "Mon.", "Tue.", "Wed.", "Thu."])[index % 7],
        "Operators": index % 5,
        "Orders": index * 3.0,
        "Grade": index % 6,
        "Shift": np.array(["AM", "PM"])[index % 2],
    }
    columns = """Time DOUBLE DISCRETIZED(EQUAL_AREAS, 3), Day TEXT DISCRETE, Operators LONG CONTINUOUS,
        Orders DOUBLE CONTINUOUS PREDICT_ONLY, Grade LONG DISCRETIZED(EQUAL_AREAS, 2) PREDICT_ONLY,
        Shift TEXT DISCRETE PREDICT_ONLY"""
    with dmxlite.connect() as con:
        create_and_train(con, "m", columns, "Neural_Network(HIDDEN_NODE_RATIO = 1)", frame)
        yield con


def test_three_targets_give_the_root_five_children(call_center_con):
    query = (
        "SELECT NODE_NAME, NODE_TYPE, [CHILDREN_CARDINALITY] FROM m.CONTENT WHERE [PARENT_UNIQUE_NAME] = @id"
    )
    assert fetch_rows(call_center_con, query, {"id": "00000000000000000"}) == [
        ("10000000000000000", 24, 0),
        ("30000000000000000", 18, 11),
        ("20000000000000000", 17, 2),
        ("20000000100000000", 17, 2),
        ("20000000200000000", 17, 2),
    ]
    assert fetch_rows(call_center_con, query, {"id": "20000000200000000"}) == [
        ("40000000200000000", 19, 4),
        ("50000000200000000", 20, 2),
    ]


def test_the_root_equals_the_number_zero_but_not_the_text(call_center_con):
    query = "SELECT NODE_NAME FROM m.CONTENT WHERE [PARENT_UNIQUE_NAME] = "
    assert [len(fetch_rows(call_center_con, query + zero)) for zero in ("0", "'0'")] == [5, 0]


def test_an_input_node_holds_one_state_one_bucket_or_the_mean(call_center_con):
    query = """SELECT FLATTENED NODE_DESCRIPTION, (SELECT ATTRIBUTE_VALUE, VALUETYPE FROM NODE_DISTRIBUTION)
        FROM m.CONTENT WHERE NODE_TYPE = 21"""
    actual = fetch_rows(call_center_con, query)
    (low, high) = map(float, actual[1][1].split(" - "))
    assert (low, high) == pytest.approx((LOW, HIGH), abs=(HIGH - LOW) / 2)
    assert actual[:5] == [
        *(("Time", label, 5) for label in (f"< {low:.15g}", f"{low:.15g} - {high:.15g}", f">= {high:.15g}")),
        ("Day", "Fri.", 4),
        ("Day", "Sat.", 4),
    ]
    assert actual[10:] == [("Operators", f"{250 / 126:.15g}", 3)]


def test_hidden_node_lists_a_weight_per_input_then_its_bias(call_center_con):
    table = fetch_content(call_center_con, "m")["70000000200000000"]["NODE_DISTRIBUTION"]
    assert [row["ATTRIBUTE_NAME"] for row in table[-3:]] == ["60000000000000009", "6000000000000000a", ""]
    assert [row["VALUETYPE"] for row in table] == [7] * 12


def test_an_output_names_its_target_and_any_state(call_center_con):
    assert fetch_column(call_center_con, "SELECT NODE_DESCRIPTION FROM m.CONTENT WHERE NODE_TYPE = 23") == [
        *("Orders", "Grade=< 3", "Grade=>= 3", "Shift=AM", "Shift=PM")
    ]
    node = fetch_content(call_center_con, "m")["80000000200000001"]
    assert node["NODE_RULE"] == '<NormDiscrete field="Shift" value="PM" />'
    *weights, bias, state = ((row["ATTRIBUTE_NAME"], row["VALUETYPE"]) for row in node["NODE_DISTRIBUTION"])
    assert weights == [(f"700000002{index:08x}", 7) for index in range(4)]
    assert (bias, state, node["NODE_DISTRIBUTION"][-1]["ATTRIBUTE_VALUE"]) == (("", 7), ("Shift", 4), "PM")


def test_logistic_regression_gives_each_target_a_subnetwork_with_an_empty_hidden_layer(models):
    query = "SELECT [CHILDREN_CARDINALITY] FROM Microsoft_Logistic_Regression.CONTENT WHERE NODE_TYPE = 19"
    assert fetch_column(models, query) == [0, 0]
