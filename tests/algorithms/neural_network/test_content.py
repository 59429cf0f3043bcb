"""The content of neural networks and logistic regressions, and the predictions that it describes."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest

import dmxlite
from support.example_models import generate_example_cases
from support.network_oracle import NetworkReader
from support.queries import (
    approx_row,
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)

for_both_algorithms = pytest.mark.parametrize("algorithm", ["Neural_Network", "Logistic_Regression"])
COLUMNS = """Id LONG KEY, Colour TEXT DISCRETE PREDICT, Size DOUBLE CONTINUOUS, Band DOUBLE DISCRETIZED,
    Label TEXT DISCRETE PREDICT, Amount DOUBLE CONTINUOUS PREDICT, Side TEXT DISCRETE PREDICT_ONLY,
    Note TEXT DISCRETE MODEL_EXISTENCE_ONLY PREDICT,
    Items TABLE (Item TEXT KEY, Step DOUBLE CONTINUOUS, Pack TEXT DISCRETE)"""


def make_mixed_cases(size):
    cases = generate_example_cases(size)
    for basket in cases["Items"]:
        for line in basket:
            line["Pack"] = [None, "bag", "box"][(line["Step"] + len(basket)) % 3]
    sides = ["left" if band < 2 else "right" for band in cases["Band"]]
    return cases | {"Side": sides, "Note": ["call" if amount > 5 else None for amount in cases["Amount"]]}


def make_edge_cases():
    """New cases, with NULLs where training had none, an unseen state and an empty basket."""
    cases = {name: list(values) for name, values in make_mixed_cases(40).items()}
    for index, name in enumerate(["Band", "Label", "Amount", "Size", "Colour"]):
        cases[name][index] = None
    cases["Label"][6], cases["Colour"][7], cases["Items"][8] = "new", "new", []
    return cases


def flatten_case(case):
    lines = {f"Items({line['Item']})": line for line in case["Items"]}
    return (
        case
        | lines
        | {f"{key}.{name}": line[name] for key, line in lines.items() for name in ("Step", "Pack")}
    )


@pytest.fixture(scope="module", params=["Neural_Network", "Logistic_Regression"])
def mixed_con(request):
    with dmxlite.connect() as con:
        create_and_train(con, "m", COLUMNS, request.param, make_mixed_cases(300))
        con.register("edge_cases", make_edge_cases())
        yield con


@pytest.mark.parametrize("target", ["Colour", "Label", "Amount", "Side", "Note"])
@pytest.mark.parametrize("count", [1, 40])
def test_predictions_match_those_recomputed_from_content(mixed_con, target, count):
    reader = NetworkReader(mixed_con, "m", 210)
    cases = {name: values[5:6] if count == 1 else values for name, values in make_edge_cases().items()}
    query = f"SELECT PredictHistogram({target}) FROM m NATURAL PREDICTION JOIN @cases AS t"
    histograms = fetch_column(mixed_con, query, {"cases": cases})
    assert len(histograms) == count
    for index, histogram in enumerate(histograms):
        expected = reader.predict(
            target, flatten_case({name: values[index] for name, values in cases.items()})
        )
        actual = (
            histogram[0][target]
            if target == "Amount"
            else {row[target]: row["$PROBABILITY"] for row in histogram}
        )
        assert actual == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("target", ["Colour", "Label", "Amount", "Side", "Note"])
@pytest.mark.parametrize("join", ["NATURAL PREDICTION JOIN edge_cases AS t", ""])
def test_contributions_add_up_to_the_prediction(mixed_con, target, join):
    query = f"SELECT {target}, PredictHistogram({target}), PredictExplanation({target}) FROM m {join}"
    for predicted, histogram, contributions in fetch_rows(mixed_con, query):
        if target != "Amount":
            log_probabilities = {
                row[target]: math.log(row["$PROBABILITY"])
                for row in histogram
                if row[target] or target == "Note"
            }
            predicted = log_probabilities.pop(predicted) - np.mean(list(log_probabilities.values()))
        assert sum(contribution["$CONTRIBUTION"] for contribution in contributions) == pytest.approx(
            predicted, abs=1e-9
        )
        assert target not in [contribution["ATTRIBUTE_NAME"] for contribution in contributions]


def test_query_without_inputs_returns_the_marginal_distribution(mixed_con):
    cases = make_mixed_cases(300)
    probability = cases["Label"].count("low") / 300 * (1 - 1 / 214)
    actual = fetch_rows(
        mixed_con, "SELECT PredictProbability(Label, 'low'), Amount, PredictVariance(Amount) FROM m"
    )
    assert actual == [
        approx_row((probability, float(np.mean(cases["Amount"])), float(np.var(cases["Amount"]))))
    ]


def test_a_subnetwork_never_reads_its_own_target(mixed_con):
    nodes = fetch_content(mixed_con, "m")
    assert nodes["0" * 17]["CHILDREN_CARDINALITY"] == 5 + 2
    for subnetwork_index, target in enumerate(["Colour", "Label", "Amount", "Side", "Note"]):
        first_node = (
            nodes.get(f"7{subnetwork_index:08x}00000000") or nodes[f"8{subnetwork_index:08x}00000000"]
        )
        sources = [
            row["ATTRIBUTE_NAME"] for row in first_node["NODE_DISTRIBUTION"] if row["ATTRIBUTE_NAME"] in nodes
        ]
        inputs = [
            node_id
            for node_id, node in nodes.items()
            if node_id[0] == "6" and node["ATTRIBUTE_NAME"] != target
        ]
        assert sources == inputs


def test_rules_are_well_formed_and_nested_inputs_name_their_table(mixed_con):
    neurons = fetch_records(mixed_con, "SELECT * FROM m.CONTENT WHERE NODE_TYPE IN (21, 23)")
    rules = [ElementTree.fromstring(node["NODE_RULE"]) for node in neurons]
    assert [rule.get("field") for rule in rules] == [node["ATTRIBUTE_NAME"] for node in neurons]
    assert "it's <blue>" in [rule.get("value") for rule in rules]
    tea = [node for node in neurons if node["ATTRIBUTE_NAME"] == "Items(tea)"]
    assert [(node["MSOLAP_MODEL_COLUMN"], node["NODE_DISTRIBUTION"][0]["VALUETYPE"]) for node in tea] == [
        ("Items", 1),
        ("Items", 2),
    ]


def make_shift_cases():
    """120 cases, whose Level has the mean and deviation that SSAS prints for the call centre's operators."""
    rng = np.random.default_rng(3)
    raw = rng.normal(size=120)
    low, high = 2.83967303681711, 3.75291955577548
    level = (raw - raw.mean()) / raw.std() * (high - low) / 2 + (low + high) / 2
    grade = level + rng.normal(size=120)
    return {"Shift": ["PM", "AM", None] * 40, "Level": level, "Grade": grade, "Band": grade}


def get_distribution_rows(node):
    return [tuple(row.values()) for row in node["NODE_DISTRIBUTION"]]


def test_every_cell_of_a_network(con):
    columns = """Shift TEXT DISCRETE, Level DOUBLE CONTINUOUS, Grade DOUBLE CONTINUOUS PREDICT_ONLY,
        Band DOUBLE DISCRETIZED(EQUAL_AREAS, 3) PREDICT_ONLY"""
    create_and_train(con, "m", columns, "Neural_Network(HIDDEN_NODE_RATIO = 1)", cases := make_shift_cases())
    nodes = fetch_content(con, "m")

    def format_node_id(type_digit, subnetwork=0, position=0):
        return f"{type_digit}{subnetwork:08x}{position:08x}"

    tree = [
        (format_node_id(0), 1, None, 4),
        (format_node_id(1), 24, format_node_id(0), 0),
        (format_node_id(3), 18, format_node_id(0), 4),
    ]
    tree += [(format_node_id(6, 0, index), 21, format_node_id(3), 0) for index in range(4)]
    for subnetwork_index, (hidden, outputs) in enumerate([(2, 1), (3, 3)]):
        tree += [
            (format_node_id(2, subnetwork_index), 17, format_node_id(0), 2),
            (format_node_id(4, subnetwork_index), 19, format_node_id(2, subnetwork_index), hidden),
        ]
        tree += [
            (format_node_id(7, subnetwork_index, index), 22, format_node_id(4, subnetwork_index), 0)
            for index in range(hidden)
        ]
        tree += [(format_node_id(5, subnetwork_index), 20, format_node_id(2, subnetwork_index), outputs)]
        tree += [
            (format_node_id(8, subnetwork_index, index), 23, format_node_id(5, subnetwork_index), 0)
            for index in range(outputs)
        ]
    assert (
        fetch_rows(
            con, "SELECT NODE_NAME, NODE_TYPE, PARENT_UNIQUE_NAME, CHILDREN_CARDINALITY FROM m.CONTENT"
        )
        == tree
    )
    constant = """NODE_CAPTION, MSOLAP_NODE_SHORT_CAPTION, MARGINAL_RULE, NODE_PROBABILITY, MARGINAL_PROBABILITY,
        NODE_SUPPORT, MSOLAP_NODE_SCORE"""
    assert set(fetch_rows(con, f"SELECT {constant} FROM m.CONTENT")) == {("", "", "", 0, 0, 0, 0)}

    def get_text_columns(key):
        names = "ATTRIBUTE_NAME", "MSOLAP_MODEL_COLUMN", "NODE_DESCRIPTION", "NODE_RULE"
        return tuple(nodes[key][name] for name in names)

    assert {get_text_columns(key) for key in nodes if key < "6"} == {("", "", "", "")}
    assert [key for key in nodes if key < "6" and get_distribution_rows(nodes[key])] == [format_node_id(1)]
    assert get_text_columns(format_node_id(6, 0, 1)) == (
        "Shift",
        "Shift",
        "Shift",
        '<NormDiscrete field="Shift" value="PM" />',
    )
    assert get_text_columns(format_node_id(6, 0, 3))[3] == (
        '<NormContinuous field="Level"><LinearNorm orig="2.83967303681711" norm="-1" />'
        '<LinearNorm orig="3.75291955577548" norm="1" /></NormContinuous>'
    )
    assert [get_distribution_rows(nodes[format_node_id(6, 0, index)]) for index in range(3)] == [
        [("Shift", label, 0, 0, 0, value_type)]
        for label, value_type in [("Missing", 1), ("PM", 4), ("AM", 4)]
    ]
    ((name, mean, *rest),) = get_distribution_rows(nodes[format_node_id(6, 0, 3)])
    assert (name, float(mean), *rest) == approx_row(
        ("Level", cases["Level"].mean(), 0, 0, cases["Level"].var(), 3)
    )
    marginals = get_distribution_rows(nodes[format_node_id(1)])
    assert [row[0] for row in marginals] == ["Shift"] * 3 + ["Level"] * 2 + ["Grade"] * 2 + ["Band"] * 4
    assert marginals[:2] == [("Shift", "Missing", 40, 1 / 3, 0, 1), ("Shift", "PM", 40, 1 / 3, 0, 4)]

    assert get_text_columns(format_node_id(7, 1, 2)) == ("", "", "2", "2")
    weights = [(row[0], *row[2:]) for row in get_distribution_rows(nodes[format_node_id(7, 1, 2)])]
    assert weights == [
        (name, 0, 0, 0, 7) for name in [*(format_node_id(6, 0, index) for index in range(4)), ""]
    ]
    *weights, state = get_distribution_rows(nodes[format_node_id(8, 1)])
    assert [(row[0], *row[2:]) for row in weights] == [
        (name, 0, 0, 0, 7) for name in [*(format_node_id(7, 1, index) for index in range(3)), ""]
    ]
    assert state == ("Band", marginals[-3][1], 0, 0, 0, 5)
    assert get_text_columns(format_node_id(8, 1))[:3] == ("Band", "Band", f"Band={state[1]}")
    *weights, moments, bias = get_distribution_rows(nodes[format_node_id(8)])
    assert [row[0] for row in weights] == [format_node_id(7), format_node_id(7, 0, 1)]
    assert get_text_columns(format_node_id(8))[:3] == ("Grade",) * 3
    assert moments == ("Grade", marginals[6][1], 0, 0, marginals[6][4], 3)
    variance = fetch_value(
        con, "SELECT PredictVariance(Grade) FROM m NATURAL PREDICTION JOIN (SELECT 3 AS Level) AS t"
    )
    assert (bias[0], *bias[2:]) == ("", 0, 0, variance, 7)
    assert 0.5 < variance < 2


@pytest.mark.parametrize("algorithm", ["Logistic_Regression", "Neural_Network(HIDDEN_NODE_RATIO = 0)"])
def test_without_hidden_nodes_the_layer_is_empty_and_outputs_point_at_inputs(con, algorithm):
    create_and_train(
        con, "m", "Shift TEXT DISCRETE, Grade DOUBLE CONTINUOUS PREDICT", algorithm, make_shift_cases()
    )
    nodes = fetch_content(con, "m")
    assert [node["NODE_TYPE"] for node in nodes.values()] == [1, 24, 18, 21, 21, 21, 17, 19, 20, 23]
    assert [row[0] for row in get_distribution_rows(nodes["8" + "0" * 16])] == [
        *(f"6{index:016x}" for index in range(3)),
        "Grade",
        "",
    ]


@for_both_algorithms
@pytest.mark.parametrize(("kind", "total"), [("DISCRETIZED(EQUAL_AREAS, 3)", 88), ("CONTINUOUS", 86)])
def test_missing_probability_matches_ssas(con, algorithm, kind, total):
    create_and_train(
        con, "m", f"Level DOUBLE CONTINUOUS, Grade DOUBLE {kind} PREDICT", algorithm, make_shift_cases()
    )
    histogram = fetch_value(
        con, "SELECT PredictHistogram(Grade) FROM m NATURAL PREDICTION JOIN (SELECT 3 AS Level) AS t"
    )
    (missing,) = (row for row in histogram if row["Grade"] is None)
    assert missing["$PROBABILITY"] == missing["$ADJUSTEDPROBABILITY"] == pytest.approx(1 / total, rel=1e-14)
    assert sum(row["$PROBABILITY"] for row in histogram) == pytest.approx(1)
    for row in histogram:
        assert row["$SUPPORT"] == pytest.approx(84 * row["$PROBABILITY"])
        if row is not missing:
            factor = 0 if kind == "CONTINUOUS" else (2 / 3) ** (17 / 3)
            assert row["$ADJUSTEDPROBABILITY"] == pytest.approx(factor * row["$PROBABILITY"])


@for_both_algorithms
def test_sparse_inputs_are_learned_and_match_the_content(con, algorithm):
    rng = np.random.default_rng(0)
    baskets = [rng.choice(300, 4, replace=False).tolist() for _ in range(1500)]
    cases = {
        "Id": range(1500),
        "Town": [f"t{code}" for code in rng.integers(0, 400, 1500)],
        "Label": [f"c{min(basket) // 40 if min(basket) < 80 else 2}" for basket in baskets],
        "Items": [[{"Item": item} for item in basket] for basket in baskets],
    }
    columns = "Id LONG KEY, Town TEXT DISCRETE, Label TEXT DISCRETE PREDICT, Items TABLE (Item LONG KEY)"
    ratio = ", HIDDEN_NODE_RATIO = 0.2" * (algorithm == "Neural_Network")
    create_and_train(
        con, "m", columns, f"{algorithm}(MAXIMUM_INPUT_ATTRIBUTES = 0, MAXIMUM_STATES = 0{ratio})", cases
    )
    actual = fetch_column(
        con, "SELECT PredictProbability(Label, t.Label) FROM m NATURAL PREDICTION JOIN m_data AS t"
    )
    assert np.mean(actual) > 0.8
    reader = NetworkReader(con, "m", 1050)
    for index in range(2):
        case = {"Town": cases["Town"][index]} | {f"Items({item})": True for item in baskets[index]}
        assert actual[index] == pytest.approx(reader.predict("Label", case)[cases["Label"][index]], rel=1e-9)
