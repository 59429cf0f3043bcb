"""The behaviour of decision trees that Microsoft documents."""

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

Y = "y LONG DISCRETE PREDICT"


def list_selected_inputs(con):
    attributes = fetch_records(con, "CALL GetModelAttributes('m')")
    return [
        attribute["ATTRIBUTE_NAME"]
        for attribute in attributes
        if attribute["IS_INPUT"] and not attribute["IS_PREDICTABLE"]
    ]


@pytest.mark.parametrize("method", [1, 3, 4])
def test_the_input_that_separates_best_splits_first_and_each_part_splits_again(con, method):
    random = np.random.default_rng(0)
    weak, strong, noise = random.integers(0, 2, (3, 4000))
    frame = {"weak": weak, "strong": strong, "noise": noise}
    frame["y"] = (random.random(4000) < 0.1 + 0.6 * strong + 0.2 * weak).astype(int)
    columns = f"weak LONG DISCRETE, strong LONG DISCRETE, noise LONG DISCRETE, {Y}"
    create_and_train(
        con, "m", columns, f"Decision_Trees(SCORE_METHOD = {method}, COMPLEXITY_PENALTY = 0.99)", frame
    )
    actual = fetch_column(con, "SELECT NODE_CAPTION FROM m.CONTENT WHERE NODE_TYPE > 2")
    assert [caption.split()[0] for caption in actual] == ["strong", "weak", "weak"] * 2


def test_the_default_score_is_the_same_whichever_of_two_attributes_is_the_target(con):
    counts = [300, 40, 90, 170]
    frame = {"x": np.repeat([0, 0, 1, 1], counts), "y": np.repeat([0, 1, 0, 1], counts)}
    create_and_train(con, "m", f"x LONG DISCRETE PREDICT, {Y}", "Decision_Trees", frame)
    first, second = fetch_column(con, "SELECT MSOLAP_NODE_SCORE FROM m.CONTENT WHERE NODE_TYPE = 2")
    assert first == pytest.approx(second) and first > 0


def test_a_model_has_a_tree_of_the_right_type_for_each_target(models):
    query = """SELECT NODE_TYPE, ATTRIBUTE_NAME, MSOLAP_MODEL_COLUMN FROM Microsoft_Decision_Trees.CONTENT
        WHERE [PARENT_UNIQUE_NAME] = '0'"""
    label, amount, *items = fetch_rows(models, query)
    assert (label, amount) == ((2, "Label", "Label"), (25, "Amount", "Amount"))
    assert sorted(items) == [(2, f"Items({key})", "Items") for key in ("bread", "jam", "milk", "soap", "tea")]


def test_an_id_is_the_parents_and_two_hex_digits_and_only_leaves_have_type_4(models):
    nodes, sibling_indices = fetch_content(models, "Microsoft_Decision_Trees"), {}
    for id, node in nodes.items():
        if node["NODE_TYPE"] in (3, 4):
            parent = node["PARENT_UNIQUE_NAME"]
            sibling_indices[parent] = sibling_indices.get(parent, -1) + 1
            assert id == f"{parent}{sibling_indices[parent]:02x}"
            assert (node["NODE_TYPE"] == 4) == (node["CHILDREN_CARDINALITY"] == 0)
            assert node["NODE_TYPE"] == 3 or node["MSOLAP_NODE_SCORE"] == 0
    assert max(map(len, nodes)) >= 13


@pytest.mark.parametrize(
    ("kind", "edges"),
    [
        ("CONTINUOUS", [130]),
        ("DISCRETIZED(EQUAL_AREAS, 2)", [200]),
        ("DISCRETIZED(EQUAL_AREAS, 4)", [100, 200]),
    ],
)
def test_a_number_gets_the_best_threshold_unless_its_buckets_are_declared(con, kind, edges):
    x = np.arange(400)
    create_and_train(
        con, "m", f"x LONG {kind}, {Y}", "Decision_Trees(SPLIT_METHOD = 1)", {"x": x, "y": x >= 130}
    )
    captions = fetch_column(con, "SELECT NODE_CAPTION FROM m.CONTENT WHERE NODE_TYPE = 4")
    assert sorted({int(caption.split()[-1]) for caption in captions}) == edges


def test_a_discretized_target_has_buckets_in_its_histogram_and_predicts_their_midpoints(con):
    frame = {"x": [0, 1] * 20, "y": [10.0, 50.0] * 20}
    create_and_train(
        con, "m", "x LONG DISCRETE, y DOUBLE DISCRETIZED(EQUAL_AREAS, 2) PREDICT", "Decision_Trees", frame
    )
    query = "SELECT FLATTENED (SELECT ATTRIBUTE_VALUE, VALUETYPE FROM NODE_DISTRIBUTION) FROM m.CONTENT"
    assert fetch_rows(con, f"{query} WHERE NODE_TYPE = 2") == [("Missing", 1), ("< 30", 5), (">= 30", 5)]
    assert fetch_value(con, "SELECT y FROM m NATURAL PREDICTION JOIN (SELECT 1 AS x) AS t") == 40


@pytest.mark.parametrize(
    ("method", "extra", "expected_input"),
    [(4, "DISCRETE", "real"), (3, "DISCRETE", "real"), (1, "DISCRETE", "many"), (1, "CONTINUOUS", "real")],
)
def test_feature_selection_uses_the_score_method_unless_a_column_is_continuous(
    con, method, extra, expected_input
):
    # Entropy is biased towards an uninformative input with many states.
    random = np.random.default_rng(1)
    real = random.integers(0, 2, 600)
    frame = {"many": random.integers(0, 150, 600), "real": real, "extra": random.integers(0, 4, 600)}
    frame["y"] = np.where(random.random(600) < 0.68, real, 1 - real)
    columns = f"many LONG DISCRETE, real LONG DISCRETE, extra LONG {extra}, {Y}_ONLY"
    create_and_train(
        con, "m", columns, f"Decision_Trees(SCORE_METHOD = {method}, MAXIMUM_INPUT_ATTRIBUTES = 1)", frame
    )
    assert list_selected_inputs(con) == [expected_input]


@pytest.mark.parametrize("algorithm", ["Decision_Trees", "Linear_Regression"])
@pytest.mark.parametrize(("limit", "trees"), [(1, 1), (2, 2), (0, 3)])
def test_continuous_targets_are_selected_too(con, algorithm, limit, trees):
    frame = dict(zip("xabc", np.random.default_rng(2).normal(size=(4, 100)), strict=True))
    columns = "x DOUBLE CONTINUOUS, " + ", ".join(f"{name} DOUBLE CONTINUOUS PREDICT_ONLY" for name in "abc")
    create_and_train(con, "m", columns, f"{algorithm}(MAXIMUM_OUTPUT_ATTRIBUTES = {limit})", frame)
    assert len(fetch_rows(con, "SELECT * FROM m.CONTENT WHERE NODE_TYPE = 25")) == trees


@pytest.mark.parametrize("name", ["MAXIMUM_OUTPUT", "FORCED_REGRESSOR", "MINIMUM_LEAF_CASES"])
def test_other_spellings_in_microsofts_pages_are_not_parameters(con, name):
    with pytest.raises(dmxlite.Error, match=f"no parameter {name}"):
        con.execute(f"CREATE MINING MODEL m (x LONG DISCRETE, {Y}) USING Decision_Trees({name} = 1)")
