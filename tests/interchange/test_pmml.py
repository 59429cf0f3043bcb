"""Exported PMML, run by PMML4S, against dmxlite's own predictions."""

import json
import shutil
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

from support.example_models import generate_example_cases
from support.exports import (
    ADULT_MODELS,
    BAYES,
    EDGE_CASES,
    MIXED_TYPE_MODELS,
    assert_columns_match,
    train_adult,
    train_export_example,
    train_mixed_types,
)
from support.queries import create_and_train, fetch_records, skip_unavailable

pytestmark = pytest.mark.xdist_group("pmml")


@pytest.fixture(scope="module")
def load_model():
    """Return the evaluator's document loader. All models share one Java process."""
    if not shutil.which("java"):
        skip_unavailable("the PMML evaluator needs Java")
    from pypmml import Model, PMMLContext

    PMMLContext.getOrCreate(java_opts=["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
    return Model.fromString


def to_epoch_seconds(value):
    return (value - datetime(1970, 1, 1)).total_seconds() if isinstance(value, datetime) else value


def score_cases(model, cases):
    """Return the outputs by name. Uses JSON: PMML4S truncates a frame's digits and reads null as false."""
    rows = [
        {name: to_epoch_seconds(cell) for name, cell in row.items() if cell is not None and cell == cell}
        for row in cases.to_pylist()
    ]
    results = json.loads(model.predict(json.dumps(rows)))
    return {name: [row[name] for row in results] for name in results[0]}


def is_continuous(example, target):
    query = "SELECT COLUMN_NAME FROM $SYSTEM.DMSCHEMA_MINING_COLUMNS WHERE CONTENT_TYPE = 'CONTINUOUS'"
    return (target,) in example.con.execute(query).fetchall()


def assert_agrees(example, model):
    outputs = score_cases(model, example.cases)
    for target in example.targets:
        predictions, probabilities = example.predict_expected(target)
        assert_columns_match(outputs[f"predicted_{target}"], list(map(to_epoch_seconds, predictions)))
        if not is_continuous(example, target):
            assert_columns_match(
                outputs["probability" + f"_{target}" * (len(example.targets) > 1)], probabilities
            )


@pytest.mark.parametrize("model_name", ADULT_MODELS)
def test_adult_with_nulls_and_unseen_states(load_model, data, model_name, tmp_path):
    example = train_adult(data, model_name)
    assert_agrees(example, load_model(example.export(tmp_path / "m.pmml")))


@pytest.mark.parametrize("model_name", MIXED_TYPE_MODELS)
def test_every_input_and_target_type_with_special_characters(load_model, model_name, tmp_path):
    assert_agrees(
        train_mixed_types(model_name), load_model(train_mixed_types(model_name).export(tmp_path / "m.pmml"))
    )


@pytest.mark.parametrize("model_name", EDGE_CASES)
def test_edge_case(load_model, model_name, tmp_path):
    example = EDGE_CASES[model_name]()
    assert_agrees(example, load_model(example.export(tmp_path / "m.pmml")))


def test_zoned_dates_are_local_times_and_their_fields_name_the_zone(load_model, tmp_path):
    hours = np.arange(240) % 12
    instants = pa.array(np.datetime64("2025-03-01", "us") + hours.astype("timedelta64[h]"))
    zoned = instants.cast(pa.timestamp("us", "Asia/Kathmandu"))
    cases = pa.table({"x": zoned, "y": zoned})
    example = train_export_example(
        "x DATE DISCRETE, y DATE DISCRETE PREDICT_ONLY", BAYES, cases, cases, ["y"]
    )
    document = example.export(tmp_path / "m.pmml")
    fields = ElementTree.fromstring(document).findall(".//*[@displayName]")
    assert [field.get("name") for field in fields] == ["x", "predicted_y"]
    assert all("local time in Asia/Kathmandu" in field.get("displayName") for field in fields)
    local_seconds = [
        instant.timestamp() + instant.utcoffset().total_seconds() for instant in zoned.to_pylist()
    ]
    assert score_cases(load_model(document), pa.table({"x": local_seconds}))["predicted_y"] == local_seconds


def test_every_state_has_its_probability(load_model, data, tmp_path):
    example = train_adult(data, "naive bayes")
    outputs = score_cases(load_model(example.export(tmp_path / "m.pmml")), example.cases)
    example.con.register("scored", example.cases)
    query = "SELECT PredictProbability(income, '>50K') FROM m NATURAL PREDICTION JOIN scored AS t"
    assert_columns_match(
        outputs["probability_>50K"], [probability for (probability,) in example.con.execute(query)]
    )


@pytest.mark.parametrize(
    ("model_name", "tag"),
    [
        ("tree", "TreeModel"),
        ("regression tree", "MiningModel"),
        ("naive bayes", "NaiveBayesModel"),
        ("linear", "RegressionModel"),
        ("logistic", "RegressionModel"),
        ("network", "NeuralNetwork"),
    ],
)
def test_the_model_is_the_standard_element(data, model_name, tag, tmp_path):
    root = ElementTree.fromstring(train_adult(data, model_name).export(tmp_path / "m.pmml"))
    assert (root[-1].tag, root.get("version")) == ("{http://www.dmg.org/PMML-4_4}" + tag, "4.4")


def test_a_deep_tree_is_flat_for_parsers_that_limit_nesting(tmp_path):
    root = ElementTree.fromstring(EDGE_CASES["deep tree"]().export(tmp_path / "m.pmml"))
    assert len(root.findall("{*}TreeModel/{*}Node/{*}Node")) == 70
    assert not root.findall("{*}TreeModel/{*}Node/{*}Node/{*}Node")


@pytest.fixture
def rules(con):
    create_and_train(
        con,
        "m",
        "Id LONG KEY, Items TABLE PREDICT (Item TEXT KEY)",
        "Microsoft_Association_Rules (MINIMUM_PROBABILITY = 0.1)",
        generate_example_cases(),
    )
    return con.execute("SELECT MODEL_PMML FROM m.PMML").fetchone()[0]


def test_rule_statistics_match_basket_counts(con, rules):
    model = ElementTree.fromstring(rules)[-1]
    items = {element.get("id"): element.get("value") for element in model.findall("{*}Item")}
    itemsets = {
        element.get("id"): {items[item.get("itemRef")] for item in element}
        for element in model.findall("{*}Itemset")
    }
    baskets = [{row["Item"] for row in basket} for basket in generate_example_cases()["Items"]]

    def compute_support(itemset):
        return sum(itemset <= basket for basket in baskets) / len(baskets)

    rule_elements = model.findall("{*}AssociationRule")
    nodes = fetch_records(con, "SELECT NODE_UNIQUE_NAME FROM m.CONTENT WHERE NODE_TYPE = 8")
    assert (
        {rule_element.get("id") for rule_element in rule_elements}
        == {node["NODE_UNIQUE_NAME"] for node in nodes}
        != set()
    )
    for rule in rule_elements:
        antecedent, consequent = itemsets[rule.get("antecedent")], itemsets[rule.get("consequent")]
        rule_support = compute_support(antecedent | consequent)
        actual = [float(rule.get(name)) for name in ("support", "confidence", "lift")]
        assert actual == pytest.approx(
            [
                rule_support,
                rule_support / compute_support(antecedent),
                rule_support / compute_support(antecedent) / compute_support(consequent),
            ],
            rel=1e-12,
        )


@pytest.mark.parametrize("basket", [["tea"], ["bread"], ["jam", "bread"]])
def test_the_top_recommendation_matches_predict_association(con, load_model, rules, basket):
    # PMML4S 1.5 sorts in reverse, and accumulates a basket over calls.
    model = load_model(rules.replace('"descending"', '"ascending"'))
    *_, actual = (model.predict({"basket": "1", "item": item}) for item in basket)
    items = " UNION ".join(f"SELECT '{item}' AS Item" for item in basket)
    query = f"SELECT FLATTENED PredictAssociation(Items, INCLUDE_STATISTICS, 1) FROM m NATURAL PREDICTION JOIN (SELECT ({items}) AS Items) AS t"
    item, _, probability, _ = con.execute(query).fetchone()
    assert (actual["consequent_1"], actual["confidence_1"]) == (item, pytest.approx(probability, rel=1e-12))
