"""Naive Bayes against the figures that Microsoft prints, and against plain loops."""

import math
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

import dmxlite
from support.queries import (
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)

CASES = 17484
STATISTICS = "PredictHistogram([Bike Buyer])"
INPUTS = [
    "Commute Distance", "English Education", "English Occupation", "Gender", "House Owner Flag", "Pets",
    "Title", "Suffix", "Marital Status", "Number Children At Home", "Region", "Total Children",
]  # fmt: skip


@pytest.fixture(scope="module")
def mailing():
    """Cases with the counts that Microsoft's page on Naive Bayes content prints."""
    buyer = np.repeat([0, 1, 0, 1], [3783, 4216, 5086, 4399])
    cycle = np.arange(CASES)
    frame = {name: (cycle % 2).astype(str) for name in INPUTS}
    for name in (*INPUTS[:3], *INPUTS[9:11]):
        frame[name] = np.where(cycle % 3, cycle % 2, buyer).astype(str)
    frame["Marital Status"] = np.repeat(["S", "M"], [7999, 9485])
    frame["Total Children"] = np.repeat([0, 3, 1, 2], [4865, 2093, 3406, 7120])
    frame["Bike Buyer"] = buyer
    columns = "[Bike Buyer] LONG DISCRETE PREDICT, " + ", ".join(f"[{name}] TEXT DISCRETE" for name in INPUTS)
    with dmxlite.connect() as con:
        create_and_train(con, "TM_NaiveBayes", columns, "Microsoft_Naive_Bayes", frame)
        yield con


def test_input_nodes_match_the_documentation(mailing):
    assert fetch_rows(
        mailing, "SELECT NODE_NAME, NODE_CAPTION\nFROM TM_NaiveBayes.CONTENT\nWHERE NODE_TYPE = 10"
    ) == [
        ("20000000000000001", "Bike Buyer -> Commute Distance"),
        ("20000000000000002", "Bike Buyer -> English Education"),
        ("20000000000000003", "Bike Buyer -> English Occupation"),
        ("20000000000000009", "Bike Buyer -> Marital Status"),
        ("2000000000000000a", "Bike Buyer -> Number Children At Home"),
        ("2000000000000000b", "Bike Buyer -> Region"),
        ("2000000000000000c", "Bike Buyer -> Total Children"),
    ]


def test_state_nodes_match_the_documentation(mailing):
    actual = fetch_rows(
        mailing,
        """SELECT NODE_NAME, NODE_CAPTION, NODE_PROBABILITY
        FROM TM_NaiveBayes.CONTENT
        WHERE NODE_TYPE = 11
        AND [PARENT_UNIQUE_NAME] = '20000000000000009'""",
    )
    assert [(id, caption, round(probability, 9)) for id, caption, probability in actual] == [
        ("3000000000000000900000000", "Bike Buyer -> Marital Status = Missing", 0),
        ("3000000000000000900000001", "Bike Buyer -> Marital Status = S", 0.457504004),
        ("3000000000000000900000002", "Bike Buyer -> Marital Status = M", 0.542495996),
    ]


def test_state_distribution_matches_the_documentation(mailing):
    result = mailing.execute(
        """SELECT FLATTENED NODE_CAPTION,
        (SELECT ATTRIBUTE_NAME, ATTRIBUTE_VALUE, [SUPPORT], [PROBABILITY], VALUETYPE
        FROM NODE_DISTRIBUTION) as t
        FROM TM_NaiveBayes.content
        WHERE NODE_TYPE = 11
        AND NODE_CAPTION = 'Bike Buyer -> Marital Status = S'"""
    )
    assert result.columns == [
        "NODE_CAPTION", "t.ATTRIBUTE_NAME", "t.ATTRIBUTE_VALUE", "t.SUPPORT", "t.PROBABILITY", "t.VALUETYPE",
    ]  # fmt: skip
    assert [(*row[1:4], round(row[4], 9), row[5]) for row in result] == [
        ("Bike Buyer", "Missing", 0, 0, 1),
        ("Bike Buyer", "0", 3783, 0.472934117, 4),
        ("Bike Buyer", "1", 4216, 0.527065883, 4),
    ]


def test_marginal_statistics_match_the_documentation(mailing):
    actual = fetch_rows(
        mailing, "SELECT FLATTENED NODE_DISTRIBUTION FROM TM_NaiveBayes.CONTENT WHERE NODE_TYPE = 26"
    )
    printed = [
        ("Bike Buyer", "Missing", 0, 0, 0, 1),
        ("Bike Buyer", "0", 8869, 0.507263784, 0, 4),
        ("Bike Buyer", "1", 8615, 0.492736216, 0, 4),
        ("Marital Status", "Missing", 0, 0, 0, 1),
        ("Marital Status", "S", 7999, 0.457504004, 0, 4),
        ("Marital Status", "M", 9485, 0.542495996, 0, 4),
        ("Total Children", "Missing", 0, 0, 0, 1),
        ("Total Children", "0", 4865, 0.278254404, 0, 4),
        ("Total Children", "3", 2093, 0.119709449, 0, 4),
        ("Total Children", "1", 3406, 0.19480668, 0, 4),
    ]
    rounded = [(*row[:3], round(row[3], 9), *row[4:]) for row in actual]
    assert [row for row in rounded if row in printed] == printed
    assert "Gender" in {row[0] for row in actual}


def test_score_matches_the_documentation(mailing):
    score = fetch_content(mailing, "TM_NaiveBayes")["20000000000000009"]["MSOLAP_NODE_SCORE"]
    assert round(score, 8) == 23.13297354


def test_every_cell_of_each_node_type(mailing):
    nodes = fetch_content(mailing, "TM_NaiveBayes")
    cells = [
        "ATTRIBUTE_NAME", "NODE_CAPTION", "CHILDREN_CARDINALITY", "PARENT_UNIQUE_NAME", "NODE_PROBABILITY",
        "NODE_SUPPORT", "MSOLAP_NODE_SHORT_CAPTION",
    ]  # fmt: skip
    status, pair = "Marital Status", "20000000000000009"
    expected = {
        "0": ["Bike Buyer", "", 2, None, 0, CASES, ""],
        "400000000": ["", "", 0, "0", 0, 0, ""],
        "100000000": ["Bike Buyer", "Bike Buyer", 7, "0", 1, CASES, "Bike Buyer"],
        pair: [status, f"Bike Buyer -> {status}", 3, "100000000", 1, CASES, status],
        "3000000000000000900000001": [
            status,
            f"Bike Buyer -> {status} = S",
            0,
            pair,
            7999 / CASES,
            7999,
            "S",
        ],
    }
    assert {id: [nodes[id][cell] for cell in cells] for id in expected} == expected
    for node in nodes.values():
        assert len(node) == 21
        assert node["NODE_NAME"] == node["NODE_UNIQUE_NAME"]
        assert node["NODE_DESCRIPTION"] == node["NODE_CAPTION"]
        assert node["MARGINAL_RULE"] == node["NODE_RULE"]
        assert node["MARGINAL_PROBABILITY"] == node["NODE_PROBABILITY"]
        assert node["MSOLAP_MODEL_COLUMN"] == node["ATTRIBUTE_NAME"]
        assert (node["MODEL_NAME"], node["MODEL_SCHEMA"]) == ("TM_NaiveBayes", None)
        assert bool(node["NODE_DISTRIBUTION"]) == (node["NODE_TYPE"] in (11, 26))
        assert bool(node["MSOLAP_NODE_SCORE"]) == (node["NODE_TYPE"] == 10)
        assert bool(len(ElementTree.fromstring(f"<r>{node['NODE_RULE']}</r>"))) == (
            node["NODE_TYPE"] in (9, 10, 11)
        )


def test_empty_case_gets_the_laplace_smoothed_prior(mailing):
    histogram = fetch_records(mailing, f"SELECT FLATTENED {STATISTICS} AS h FROM TM_NaiveBayes")
    probabilities = [8870 / 17487, 8616 / 17487, 1 / 17487]
    assert [row["h.Bike Buyer"] for row in histogram] == [0, 1, None]
    assert [row["h.$PROBABILITY"] for row in histogram] == pytest.approx(probabilities, rel=1e-13)
    assert [row["h.$SUPPORT"] for row in histogram] == pytest.approx([p * CASES for p in probabilities])
    assert histogram[1]["h.$ADJUSTEDPROBABILITY"] == pytest.approx(
        probabilities[1] * (8869 / CASES) ** (17 / 3)
    )


def test_fourteen_cases_give_a_model_that_uses_its_inputs(con):
    frame = {"Sky": list("ssorrrossrsoor"), "Wind": list("nynnnyynnnyyny"), "Play": list("nnyyynynyyyyyn")}
    columns = "Sky TEXT DISCRETE, Wind TEXT DISCRETE, Play TEXT DISCRETE PREDICT"
    create_and_train(con, "m", columns, "Naive_Bayes", frame)
    query = "SELECT Play FROM m NATURAL PREDICTION JOIN (SELECT @sky AS Sky, 'y' AS Wind)"
    assert [fetch_value(con, query, {"sky": sky}) for sky in "os"] == ["y", "n"]
    create_and_train(con, "strict", columns, "Naive_Bayes(MINIMUM_DEPENDENCY_PROBABILITY = 0.99)", frame)
    assert not fetch_rows(con, "SELECT * FROM strict.CONTENT WHERE NODE_TYPE = 10")


def test_weak_evidence_lists_all_inputs_with_a_notice(con):
    frame = {"a": list("xxxxyyyy" * 3), "t": list("pqpq" * 6)}
    result = create_and_train(con, "m", "a TEXT DISCRETE, t TEXT DISCRETE PREDICT", "Naive_Bayes", frame)
    assert "weak" in result.notices[0]
    assert fetch_column(con, "SELECT ATTRIBUTE_NAME FROM m.CONTENT WHERE NODE_TYPE = 10") == ["a"]


def test_dependency_threshold_limits_only_the_content(con):
    frame = {"a": list("ppppqqqq" * 20), "b": list("uuuvuvvv" * 3 + "uv" * 68), "t": list("xxxxyyyy" * 20)}
    columns = "a TEXT DISCRETE, b TEXT DISCRETE, t TEXT DISCRETE PREDICT"
    result = create_and_train(con, "m", columns, "Naive_Bayes", frame)
    assert "from the content" in result.notices[0]
    assert fetch_column(con, "SELECT ATTRIBUTE_NAME FROM m.CONTENT WHERE NODE_TYPE = 10") == ["a"]
    assert {row[0] for row in fetch_rows(con, "CALL GetAttributeCharacteristics('m', 't', 'x', 1, 0)")} == {
        "a"
    }
    join = "FROM m NATURAL PREDICTION JOIN (SELECT 'u' AS b) AS s"
    x, y = fetch_rows(con, f"SELECT PredictProbability(t, 'x'), PredictProbability(t, 'y') {join}")[0]
    counts = Counter(zip(frame["b"], frame["t"], strict=True))
    assert x / y == pytest.approx((counts["u", "x"] + 1) / (counts["u", "y"] + 1))
    assert x > y
    explanation = fetch_rows(con, f"SELECT FLATTENED PredictExplanation(t) {join}")
    assert any(row[0] == "b" and pytest.approx(math.log(x / y)) in row for row in explanation)


def generate_cases(size):
    random = np.random.default_rng(3)
    hidden = random.integers(0, 3, size)

    def add_noise(letters):
        picked = np.where(
            random.random(size) < 0.6, hidden % len(letters), random.integers(0, len(letters), size)
        )
        return [
            None if is_null else letters[index]
            for index, is_null in zip(picked, random.random(size) < 0.1, strict=True)
        ]

    return {"a": add_noise("pqrs"), "b": add_noise("uv"), "t": add_noise("xyz"), "u": add_noise("mn")}


TWO_TARGETS = "a TEXT DISCRETE, b TEXT DISCRETE, t TEXT DISCRETE PREDICT, u TEXT DISCRETE PREDICT_ONLY"


def test_counts_over_several_blocks_and_targets_equal_a_plain_loop(con):
    frame = generate_cases(140_000)
    create_and_train(con, "m", TWO_TARGETS, "Naive_Bayes", frame)
    states = [node for node in fetch_content(con, "m").values() if node["NODE_TYPE"] == 11]
    pairs = {(node["NODE_DISTRIBUTION"][0]["ATTRIBUTE_NAME"], node["ATTRIBUTE_NAME"]) for node in states}
    assert pairs == {("t", "a"), ("t", "b"), ("u", "a"), ("u", "b"), ("u", "t")}
    counts = {(t, i): Counter(zip(frame[t], frame[i], strict=True)) for t, i in pairs}
    for node in states:
        for row in node["NODE_DISTRIBUTION"]:
            labels = (row["ATTRIBUTE_VALUE"], node["MSOLAP_NODE_SHORT_CAPTION"])
            key = tuple(None if label == "Missing" else label for label in labels)
            assert row["SUPPORT"] == counts[row["ATTRIBUTE_NAME"], node["ATTRIBUTE_NAME"]][key]


def test_predictions_follow_from_the_content_alone(con):
    create_and_train(con, "m", TWO_TARGETS, "Naive_Bayes", generate_cases(400))
    nodes = fetch_content(con, "m")
    totals = {
        r["ATTRIBUTE_VALUE"]: r["SUPPORT"]
        for r in nodes["400000000"]["NODE_DISTRIBUTION"]
        if r["ATTRIBUTE_NAME"] == "t"
    }
    missing = (totals.pop("Missing") + 1) / (400 + 4)
    query = "SELECT c.a, c.b, PredictProbability(t, 'y'), PredictExplanation(t), PredictHistogram(t) FROM m"
    for a, b, probability, reasons, histogram in fetch_rows(con, f"{query} NATURAL PREDICTION JOIN m_data c"):
        weights = {state: count + 1 for state, count in totals.items()}
        for node in nodes.values():
            if node["NODE_CAPTION"] in (f"t -> a = {a}", f"t -> b = {b}"):
                states = nodes[node["PARENT_UNIQUE_NAME"]]["CHILDREN_CARDINALITY"]
                for row in node["NODE_DISTRIBUTION"][1:]:
                    weights[row["ATTRIBUTE_VALUE"]] *= (row["SUPPORT"] + 1) / (
                        totals[row["ATTRIBUTE_VALUE"]] + states
                    )
        assert probability == pytest.approx(weights["y"] / sum(weights.values()) * (1 - missing), rel=1e-12)
        best, *others = (math.log(row["$PROBABILITY"]) for row in histogram if row["t"] is not None)
        assert sum(row["$CONTRIBUTION"] for row in reasons) == pytest.approx(best - np.mean(others))
