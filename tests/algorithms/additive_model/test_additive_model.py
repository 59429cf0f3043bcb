"""Additive_Model against the functions that generated its data, and against its own content."""

import dataclasses
from datetime import datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

import dmxlite
from dmxlite.algorithms.additive_model import preparation
from dmxlite.algorithms.additive_model.terms import encode_numbers
from dmxlite.algorithms.additive_model.tuning import TUNING
from dmxlite.shell.renderers import render_model
from support.queries import create_and_train, fetch_column, fetch_content, fetch_rows, fetch_value

TERM, BIN, COEFFICIENT, INTERCEPT = 101, 102, 7, 11
INPUTS = """Age LONG CONTINUOUS, Rate DOUBLE CONTINUOUS, City TEXT DISCRETE, Noise DOUBLE CONTINUOUS,
    Joined DATE CONTINUOUS, Band DOUBLE DISCRETIZED(EQUAL_AREAS, 20)"""
TARGETS = {"Amount": "DOUBLE CONTINUOUS", "Churn": "TEXT DISCRETE", "Tier": "TEXT DISCRETE"}


def generate_cases(size, seed):
    """`Mean` has a curve, a step, an effect of Missing and two interactions. `Amount` adds noise of stdev 0.5."""
    random = np.random.default_rng(seed)
    age, city, days = (
        random.integers(18, 80, size),
        random.integers(0, 20, size),
        random.integers(0, 900, size),
    )
    rate, band = random.normal(size=(2, size))
    has_rate = random.random(size) > 0.1
    mean = 2 * np.sin(age / 9) + (days > 300) + np.where(has_rate, rate * np.where(city < 2, 3, 0.5), 1.5)
    mean += band * (age > 50)
    amount = mean + random.normal(0, 0.5, size)
    return {
        "Age": age,
        "Rate": pa.array(rate, mask=~has_rate),
        "City": [f"city {index}" for index in city],
        "Noise": random.normal(size=size),
        "Joined": [datetime(2020, 1, 1) + timedelta(days=int(count)) for count in days],
        "Band": band,
        "Mean": mean,
        "Amount": amount,
        "Churn": np.where(amount > 1.5, "Yes", "No"),
        "Tier": np.array(["low", "middle", "high"])[np.digitize(amount, [0, 2])],
    }


def train(con, target, size=3000, parameters=""):
    columns = f"{INPUTS}, {target} {TARGETS[target]} PREDICT"
    create_and_train(con, "m", columns, f"Additive_Model {parameters}", generate_cases(size, 0))
    return con


@pytest.fixture(scope="module", params=list(TARGETS))
def trained(request):
    with dmxlite.connect() as con:
        yield train(con, request.param), request.param


def predict(con, select_list, cases):
    con.register("scored", cases)
    return fetch_rows(con, f"SELECT {select_list} FROM m NATURAL PREDICTION JOIN scored AS t")


def measure_error(con):
    cases = generate_cases(1000, 1)
    return np.sqrt(np.mean((np.ravel(predict(con, "Amount", cases)) - cases["Mean"]) ** 2))


def fetch_term_scores(con):
    return dict(
        fetch_rows(con, f"SELECT NODE_CAPTION, MSOLAP_NODE_SCORE FROM m.CONTENT WHERE NODE_TYPE = {TERM}")
    )


def matches_rule(rule, case):
    operator = rule.get("op")
    if operator in ("and", "or"):
        return (all if operator == "and" else any)(matches_rule(part, case) for part in rule)
    value, operand = case[rule[0].get("name")], rule.get("value")
    if value is None or operand is None:
        return (value is None) == (operator == "isMissing")
    if isinstance(value, str):
        return value == operand
    bound = datetime.fromisoformat(operand) if isinstance(value, datetime) else float(operand)
    return value >= bound if operator == "ge" else value < bound


def sum_content_scores(con, cases):
    """Return per case the sum of the intercept and of the scores of the bins whose rule it satisfies."""
    totals = [{} for _ in cases]
    for node in fetch_content(con, "m").values():
        rule = ElementTree.fromstring(node["NODE_RULE"]) if node["NODE_RULE"] else None
        rows = [row for row in node["NODE_DISTRIBUTION"] if row["VALUETYPE"] in (COEFFICIENT, INTERCEPT)]
        for total, case in zip(totals, cases, strict=True):
            for row in rows if rule is None or matches_rule(rule, case) else ():
                name = row["ATTRIBUTE_NAME"]
                total[name] = total.get(name, 0) + float(row["ATTRIBUTE_VALUE"])
    return totals


def test_predictions_follow_from_the_content_alone(trained):
    con, target = trained
    cases = pa.table(generate_cases(40, 2)).to_pylist()
    cases.append(dict.fromkeys(cases[0]))
    totals, table = sum_content_scores(con, cases), pa.Table.from_pylist(cases)
    if target == "Amount":
        expected = [total["Amount"] for total in totals]
        assert np.ravel(predict(con, "Amount", table)) == pytest.approx(expected, abs=1e-10)
        return
    states = ["Yes", "No"] if target == "Churn" else ["low", "middle", "high"]
    weights = np.exp([[total.get(state, 0) for state in states] for total in totals])
    actual = predict(con, ", ".join(f"PredictProbability({target}, '{state}')" for state in states), table)
    assert np.array(actual) == pytest.approx(weights / weights.sum(axis=1, keepdims=True), abs=1e-10)


def test_an_explanation_adds_up_to_the_prediction(trained):
    con, target = trained
    for value, histogram, explanation in predict(
        con, f"{target}, PredictHistogram({target}), PredictExplanation({target})", generate_cases(50, 2)
    ):
        expected = value
        if target != "Amount":
            logs = {row[target]: np.log(row["$PROBABILITY"]) for row in histogram if row[target]}
            expected = logs.pop(value) - np.mean(list(logs.values()))
        assert sum(row["$CONTRIBUTION"] for row in explanation) == pytest.approx(expected)


def test_each_term_counts_every_case_and_its_scores_vary_over_folds(trained):
    con, _ = trained
    nodes = fetch_content(con, "m")
    for term_id in (id for id, node in nodes.items() if node["NODE_TYPE"] == TERM):
        bins = [node for node in nodes.values() if node["PARENT_UNIQUE_NAME"] == term_id]
        assert sum(node["NODE_SUPPORT"] for node in bins) == 3000
        assert max(node["NODE_DISTRIBUTION"][-1]["VARIANCE"] for node in bins) > 0


def test_interactions_are_found_and_noise_is_ignored(con):
    scores, error = fetch_term_scores(train(con, "Amount")), measure_error(con)
    assert set([name for name in scores if " x " in name][:2]) == {"Rate x City", "Age x Band"}
    assert scores.get("Noise", 0) < 0.03 < 1 < scores["Age"]
    assert error < 0.35
    assert fetch_value(con, "SELECT PredictStdev(Amount) FROM m") == pytest.approx(
        np.hypot(error, 0.5), rel=0.1
    )
    for count in (0, 1):
        train(con, "Amount", parameters=f"(MAXIMUM_INTERACTIONS = {count})")
        assert sum(" x " in name for name in fetch_term_scores(con)) == count
        assert measure_error(con) > 1.3 * error


def test_cases_beyond_the_sample_refine_the_model(con, monkeypatch):
    sample_error = measure_error(train(con, "Amount", 1000))
    monkeypatch.setattr(preparation, "TUNING", dataclasses.replace(TUNING, max_fold_cases=2000))
    assert measure_error(train(con, "Amount", 20_000)) < 0.8 * sample_error
    assert set(fetch_column(con, f"SELECT NODE_SUPPORT FROM m.CONTENT WHERE NODE_TYPE = {TERM}")) == {20_000}


def test_nested_keys_and_values_are_inputs(con):
    counts = np.random.default_rng(0).integers(0, 4, (600, 2)).tolist()
    baskets = [
        [{"Item": item, "Units": units} for item, units in zip(("tea", "jam"), row, strict=True) if units]
        for row in counts
    ]
    frame = {"Id": np.arange(600), "Items": baskets, "y": [3.0 * tea + 5 * (jam > 0) for tea, jam in counts]}
    columns = "Id LONG KEY, Items TABLE (Item TEXT KEY, Units LONG CONTINUOUS), y DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Additive_Model", frame)
    assert np.ravel(predict(con, "y", frame)) == pytest.approx(frame["y"], abs=0.05)


def test_cases_without_a_target_value_are_not_fitted(con):
    frame = {"x": ["a", "b", "a"] * 100, "y": [1.0, 5.0, None] * 100}
    create_and_train(con, "m", "x TEXT DISCRETE, y DOUBLE CONTINUOUS PREDICT", "Additive_Model", frame)
    assert np.ravel(predict(con, "y", {"x": ["a", "b", "new"]})) == pytest.approx([1, 5, 3], abs=0.01)


def test_repeated_keys_do_not_make_noise_look_predictable(con):
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    frame = {"Id": np.arange(100).repeat(10), "x": x.repeat(10), "y": y.repeat(10)}
    columns = "Id LONG KEY, x DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Additive_Model", frame)
    assert fetch_value(con, "SELECT PredictStdev(y) FROM m") > 0.95 * y.std()


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([1, 2, 3, 8, 9], ["a", "a", "a", "b", "b"], ["a", "b"]),
        ([1, 2, 3, 8, 9], ["a"] * 5, ["a", "a"]),
        ([4] * 30, ["a", "b", "b"] * 10, ["b", "b"]),
        ([1], ["a"], ["a", "a"]),
    ],
    ids=["five rows", "one class", "constant input", "one row"],
)
def test_degenerate_data_gives_a_sensible_model(con, x, y, expected):
    create_and_train(
        con, "m", "x LONG CONTINUOUS, y TEXT DISCRETE PREDICT", "Additive_Model", {"x": x, "y": y}
    )
    assert np.ravel(predict(con, "y", {"x": [1, 9]})).tolist() == expected


def test_50000_input_states_train(con):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, 50_000)
    frame = {"Code": np.arange(50_000), "x": x, "y": x + random.normal(size=50_000)}
    columns = "Code LONG DISCRETE, x LONG DISCRETE, y DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Additive_Model (MAXIMUM_STATES = 0)", frame)
    assert np.ravel(predict(con, "y", {"Code": [5, 6], "x": [0, 1]})) == pytest.approx([0, 1], abs=0.1)


def test_too_many_target_states_are_rejected(con):
    frame = {"x": np.arange(101), "y": np.arange(101)}
    with pytest.raises(dmxlite.DataError, match=r"\[y\] has 101 states; the limit of Additive_Model is 100"):
        create_and_train(con, "m", "x LONG CONTINUOUS, y LONG DISCRETE PREDICT", "Additive_Model", frame)


@pytest.mark.parametrize("repeats", [1, 1000])
def test_a_value_on_an_edge_is_in_the_upper_bin(repeats):
    values = np.array([np.nan, -np.inf, 0.5, 1.0, 1.5, 2.0, np.inf] * repeats)
    assert encode_numbers(values, np.array([1.0, 2.0])).tolist() == [0, 1, 1, 2, 2, 3, 3] * repeats


def test_show_names_each_terms_extreme_bins(con):
    frame = {"x": ["a", "b"] * 100, "y": [1.0, 5.0] * 100}
    create_and_train(con, "m", "x TEXT DISCRETE, y DOUBLE CONTINUOUS PREDICT", "Additive_Model", frame)
    assert " ".join(render_model(con, "m", None).splitlines()[-1].split()) == "x 2 -2 for a 2 for b"
