"""Classification trees: the figures that Microsoft prints, the content, the parameters and edge cases."""

import math
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import dmxlite
from dmxlite.algorithms.decision_trees import grower, histograms, node_partition, out_of_core, partitioning
from support.queries import (
    approx_row,
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)
from support.tree_oracle import TreeReader

Y = "y TEXT DISCRETE PREDICT"
MIXED = f"""Id LONG KEY, Colour TEXT DISCRETE, Cars LONG DISCRETE, Age LONG CONTINUOUS, Size DOUBLE CONTINUOUS,
    Band DOUBLE DISCRETIZED(EQUAL_AREAS, 5), Day DATE CONTINUOUS, {Y}"""


def fit(con, columns, frame, parameters="", options=""):
    create_and_train(con, "m", columns, f"Microsoft_Decision_Trees({parameters})", frame, options)
    return TreeReader(con)


def repeat_cases(*groups):
    """Cases from (count, {column: value}) pairs."""
    return pa.Table.from_pylist([case for count, case in groups for _ in range(count)])


def predict_singleton(con, items, case):
    (actual,) = fetch_rows(con, f"SELECT {items} FROM m NATURAL PREDICTION JOIN (SELECT {case}) AS t")
    return actual


def generate_mixed_cases(size=2500, seed=0):
    random = np.random.default_rng(seed)
    colour, cars, age, day = (random.integers(0, upper_bound, size) for upper_bound in (5, 4, 60, 300))
    amount, band = random.lognormal(size=size), random.normal(size=size)
    no_amount = random.random(size) < 0.15
    signal = 2 * (colour % 2) - (cars == 2) * 2 + np.sin(age / 6) * 2 + band + (day > 200) * 2
    signal += np.where(no_amount, -3, np.log(amount)) + random.normal(size=size) / 2
    return pa.table(
        {
            "Id": np.arange(size),
            "Colour": pa.array(
                np.array(["red", "it's <b>", 'a "&', "Missing", "grey"])[colour], mask=age == 7
            ),
            "Cars": cars,
            "Age": pa.array(age, mask=random.random(size) < 0.01),
            "Size": pa.array(amount, mask=no_amount),
            "Band": pa.array(band, mask=random.random(size) < 0.02),
            "Day": [datetime(2020, 1, 1) + timedelta(days=int(offset)) for offset in day],
            "y": pa.array(np.array(["low", "mid", "high"])[np.digitize(signal, [0, 2])], mask=day == 9),
        }
    )


def test_the_printed_leaf(con):
    # Three halvings of the input space leave a prior mass of 2; 8,615 of all 17,484 cases buy.
    others = [(3000, 100, 1, 1, None), (75, 3300, 1, None, 1), (3000, 4009, None, 1, 1)]
    groups = [(2540, 1460, 1, 1, 1), *others]
    frame = repeat_cases(
        *(
            (count, {"a": a, "b": b, "c": c, "y": y})
            for *n, a, b, c in groups
            for y, count in zip("10", n, strict=True)
        )
    )
    flags = ", ".join(f"{name} LONG DISCRETE MODEL_EXISTENCE_ONLY" for name in "abc")
    leaf = fit(con, f"{flags}, {Y}", frame).find_node({"a": 1, "b": 1, "c": 1})
    printed = [
        ("y", "Missing", 0, 0.000166583374979177, 0, 1),
        ("y", "1", 2540, 0.634849242045644, 0, 4),
        ("y", "0", 1460, 0.364984174579377, 0, 4),
    ]
    assert [tuple(row.values()) for row in leaf["NODE_DISTRIBUTION"]] == [
        approx_row(row, 1e-13) for row in printed
    ]
    items = "y, PredictSupport(y), PredictProbability(y), PredictAdjustedProbability(y), PredictNodeId(y)"
    expected = ("1", 2540.0, 0.634849242045644, 0.013562168281562, leaf["NODE_NAME"])
    assert predict_singleton(con, items, "1 AS a, 1 AS b, 1 AS c") == approx_row(expected, 1e-12)


def test_every_cell_of_a_small_tree(con):
    groups = [(30, "S", "yes"), (10, "S", "no"), (5, "M", "yes"), (55, "M", "no")]
    fit(con, f"Status TEXT DISCRETE, {Y}", repeat_cases(*((n, {"Status": s, "y": y}) for n, s, y in groups)))

    def score(mass, *counts):
        cells = sum(math.lgamma(mass / 2 + count) - math.lgamma(mass / 2) for count in counts)
        return math.lgamma(mass) - math.lgamma(mass + sum(counts)) + cells

    gain = score(8, 30, 10) + score(8, 5, 55) - score(16, 35, 65)
    single, married = (
        f'<predicate op="eq" value="{s}"><simple-attribute name="Status" /></predicate>' for s in "SM"
    )
    expected = {
        "ATTRIBUTE_NAME": ["", "y", "y", "y"],
        "NODE_UNIQUE_NAME": ["0", "000000001", "00000000100", "00000000101"],
        "NODE_TYPE": [1, 2, 4, 4],
        "NODE_CAPTION": ["", "All", "Status = 'S'", "Status = 'M'"],
        "CHILDREN_CARDINALITY": [1, 2, 0, 0],
        "PARENT_UNIQUE_NAME": [None, "0", "000000001", "000000001"],
        "NODE_RULE": ["", "", single, married],
        "NODE_PROBABILITY": [0, 1, 0.4, 0.6],
        "NODE_SUPPORT": [0, 100, 40, 60],
        "MSOLAP_NODE_SCORE": [0, pytest.approx(gain), 0, 0],
    }
    duplicates = {"NODE_DESCRIPTION": "NODE_CAPTION", "MSOLAP_NODE_SHORT_CAPTION": "NODE_CAPTION"}
    duplicates |= {"MARGINAL_RULE": "NODE_RULE", "MARGINAL_PROBABILITY": "NODE_PROBABILITY"}
    duplicates |= {"MSOLAP_MODEL_COLUMN": "ATTRIBUTE_NAME"}
    actual = con.execute("SELECT * FROM m.CONTENT").to_arrow().to_pydict()
    assert {name: actual[name] for name in expected} == expected
    assert all(actual[name] == expected[twin] for name, twin in duplicates.items())
    assert actual["NODE_DISTRIBUTION"][0] == []
    mass, parent_mass = 16 / 3, 8 * (1 - 40 / 500)
    shares = [
        (count + mass / 3 + parent_mass * (root_count + 16 / 3) / 116) / (40 + mass + parent_mass)
        for count, root_count in ((0, 0), (30, 35), (10, 65))
    ]
    assert [row["PROBABILITY"] for row in actual["NODE_DISTRIBUTION"][2]] == pytest.approx(shares)
    # With no child for it, a missing or unseen state stops at the root.
    for case in ("NULL AS Status", "'widowed' AS Status"):
        assert predict_singleton(con, "PredictNodeId(y), PredictSupport(y)", case) == ("000000001", 65)


def test_the_k2_score_is_the_printed_one_and_entropy_is_the_textbooks(con):
    groups = [(3783, "S", "0"), (4216, "S", "1"), (5086, "M", "0"), (4399, "M", "1")]
    frame = repeat_cases(*((n, {"s": s, "y": y}) for n, s, y in groups))

    def compute_entropy(*counts):
        return -sum(count * math.log(count / sum(counts)) for count in counts)

    for method, gain in (
        (3, 23.13297354),
        (1, compute_entropy(8869, 8615) - compute_entropy(3783, 4216) - compute_entropy(5086, 4399)),
    ):
        tree = fit(con, f"s TEXT DISCRETE, {Y}", frame, f"SCORE_METHOD = {method}")
        assert tree.root["MSOLAP_NODE_SCORE"] == pytest.approx(gain, abs=1e-8)


@pytest.mark.parametrize(
    "parameters", ["", "SPLIT_METHOD = 1, SCORE_METHOD = 1", "SPLIT_METHOD = 2, SCORE_METHOD = 3"]
)
def test_predictions_follow_from_the_content(con, parameters):
    tree = fit(con, MIXED, generate_mixed_cases(), parameters)
    cases_by_node = tree.check_supports(generate_mixed_cases().to_pylist())
    assert len(tree.leaves) > 25
    for node in tree.nodes:
        labels = [case["y"] or "Missing" for case in cases_by_node[node["NODE_NAME"]]]
        assert all(
            row["SUPPORT"] == labels.count(row["ATTRIBUTE_VALUE"]) for row in node["NODE_DISTRIBUTION"]
        )
    if "SPLIT_METHOD = 1" in parameters:
        assert {node["CHILDREN_CARDINALITY"] for node in tree.nodes} == {0, 2}
    query = "SELECT PredictNodeId(y), y, PredictProbability(y) FROM m NATURAL PREDICTION JOIN @rows AS t"
    test_cases = generate_mixed_cases(800, seed=1)
    actual = fetch_rows(con, query, {"rows": test_cases})
    for case, answer in zip(test_cases.to_pylist(), actual, strict=True):
        node = tree.find_node(case)
        best = max(node["NODE_DISTRIBUTION"][1:], key=lambda row: row["PROBABILITY"])
        assert answer == (node["NODE_NAME"], best["ATTRIBUTE_VALUE"], best["PROBABILITY"])
    assert [fetch_rows(con, query, {"rows": test_cases.slice(index, 1)})[0] for index in range(60)] == actual[
        :60
    ]
    assert fetch_rows(con, query, {"rows": test_cases.slice(0, 0)}) == []
    assert fetch_value(con, "SELECT PredictNodeId(y) FROM m") == tree.root["NODE_NAME"]


def test_split_methods(con):
    frame = repeat_cases(*((40, {"Cars": cars, "y": y}) for cars, y in ((0, "a"), (3, "b"), (1, "c"))))
    columns = f"Cars LONG DISCRETE, {Y}"
    for method in (2, 3):
        assert fit(con, columns, frame, f"SPLIT_METHOD = {method}").get_captions() == [
            "Cars = 0",
            "Cars = 3",
            "Cars = 1",
        ]
    tree = fit(con, columns, frame, "SPLIT_METHOD = 1")
    assert tree.get_captions() == ["Cars = 0", "Cars not = 0"]
    assert [node["NODE_DESCRIPTION"] for node in tree.leaves] == [
        "Cars = 0",
        "Cars = 3",
        "Cars not = 0 and Cars not = 3",
    ]
    assert predict_singleton(con, "y", "NULL AS Cars") == predict_singleton(con, "y", "9 AS Cars") == ("c",)
    one_distinct_state = repeat_cases(*((40, {"Cars": cars, "y": "ab"[cars == 3]}) for cars in range(6)))
    assert fit(con, columns, one_distinct_state).get_captions() == ["Cars = 3", "Cars not = 3"]
    assert len(fit(con, columns, one_distinct_state, "SPLIT_METHOD = 2").get_captions()) == 6


def test_a_very_rare_state_does_not_block_a_complete_split(con):
    frame = repeat_cases(*((n, {"s": s, "y": s}) for n, s in ((50, "a"), (30, "b"), (40, "c"), (2, "d"))))
    tree = fit(con, f"s TEXT DISCRETE, {Y}", frame, "SPLIT_METHOD = 2")
    assert tree.get_captions() == ["s = 'a'", "s = 'c'", "s not = 'a' and not = 'c'"]


def test_ranges_and_their_share_of_the_prior(con):
    groups = [(10, {"Age": age, "y": "abc"[(age >= 32) + (age >= 53)]}) for age in range(20, 71)]
    frame, columns = repeat_cases(*groups, (40, {"Age": None, "y": "d"})), f"Age LONG CONTINUOUS, {Y}"
    tree = fit(con, columns, frame)
    assert tree.get_captions() == ["Age = Missing", "Age < 32", "Age >= 32 and < 53", "Age >= 53"]
    for leaf, mass in zip(tree.leaves, (8, 8 * 12 / 50, 8 * 21 / 50, 8 * 17 / 50), strict=True):
        # Every leaf is pure, so none is shrunk towards its parent.
        assert leaf["NODE_DISTRIBUTION"][0]["PROBABILITY"] == pytest.approx(
            mass / 5 / (leaf["NODE_SUPPORT"] + mass)
        )
    binary = fit(con, columns, frame, "SPLIT_METHOD = 1")
    assert {"Age = Missing", "Age >= 32 and < 53"} <= {node["NODE_DESCRIPTION"] for node in binary.leaves}
    few = repeat_cases(*groups[:30], (3, {"Age": None, "y": "b"}))
    assert fit(con, columns, few).get_captions() == ["Age < 32", "Age >= 32 or = Missing"]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-30, 0), (1e100, 0), (1e-3, 1e6), (-1, 0)])
def test_a_threshold_is_exact_and_prints_as_applied(con, scale, shift):
    x = np.random.default_rng(0).lognormal(size=10_000)
    frame = {"x": x * scale + shift, "y": np.where(x > 1.2345678, "a", "b")}
    tree = fit(con, f"x DOUBLE CONTINUOUS, {Y}", frame)
    assert sorted(node["NODE_SUPPORT"] for node in tree.leaves) == sorted(np.bincount(x > 1.2345678))
    edge = float(tree.get_captions()[0].removeprefix("x < "))
    query = "SELECT PredictNodeId(y) FROM m NATURAL PREDICTION JOIN @rows AS t"
    assert fetch_column(con, query, {"rows": {"x": [np.nextafter(edge, -np.inf), edge] * 9}})[:2] == [
        node["NODE_NAME"] for node in tree.leaves
    ]


@pytest.mark.parametrize("data_type", ["LONG", "DOUBLE"])
@pytest.mark.parametrize("offset", [10**14, -(9 * 10**14)])
@pytest.mark.parametrize("threshold", [776, 777])
def test_threshold_in_the_last_printed_digit(con, data_type, offset, threshold):
    x = np.arange(1500)
    tree = fit(
        con, f"x {data_type} CONTINUOUS, {Y}", {"x": offset + x, "y": np.where(x < threshold, "a", "b")}
    )
    assert tree.get_captions() == [f"x < {offset + threshold}", f"x >= {offset + threshold}"]


@pytest.mark.parametrize("target", [Y, "y DOUBLE CONTINUOUS PREDICT"])
def test_more_thresholds_than_bins_are_all_found(con, target):
    x = np.arange(1800).repeat(2)
    frame = pa.table({"x": x, "y": x // 6})
    tree = fit(con, f"x LONG CONTINUOUS, {target}", frame, "MINIMUM_SUPPORT = 1")
    assert [leaf["NODE_SUPPORT"] for leaf in tree.leaves] == [12] * 300


@pytest.mark.parametrize(("majority_count", "leaf_count"), [(15, 1), (18, 2)])
def test_tiny_sample_splits_only_on_a_nearly_significant_input(con, majority_count, leaf_count):
    counts = {
        "aa": majority_count,
        "ab": 30 - majority_count,
        "ba": 30 - majority_count,
        "bb": majority_count,
    }
    frame = repeat_cases(*((count, {"s": s, "y": y}) for (s, y), count in counts.items()))
    assert len(fit(con, f"s TEXT DISCRETE, {Y}", frame).leaves) == leaf_count


def test_pure_leaf_predicts_its_own_state_despite_shrinkage(con):
    frame = repeat_cases(
        (300, {"s": "common", "y": "a"}), (2, {"s": "common", "y": "b"}), (3, {"s": "rare", "y": "b"})
    )
    fit(con, f"s TEXT DISCRETE, {Y}", frame, "MINIMUM_SUPPORT = 1, SCORE_METHOD = 1")
    assert predict_singleton(con, "y", "'rare' AS s") == ("b",)


def test_a_flag_too_rare_for_a_sample_is_split_on(con):
    flags = {f"x{index}": np.arange(100_000) // 10 == 1000 * index for index in range(3)}
    frame = flags | {"y": np.where(sum(flags.values()), "a", "b")}
    tree = fit(con, ", ".join([*(f"{name} LONG CONTINUOUS" for name in flags), Y]), frame)
    assert sorted(node["NODE_SUPPORT"] for node in tree.leaves) == [10, 10, 10, 99_970]


def test_close_values_far_from_the_others_are_separated(con):
    x = np.tile([*range(20), 100_000, 100_001], 300)
    tree = fit(con, f"x LONG CONTINUOUS, {Y}", {"x": x, "y": np.digitize(x, [20, 100_001]).astype(str)})
    assert [node["NODE_SUPPORT"] for node in tree.leaves] == [6000, 300, 300]


def test_dates_and_buckets_print_as_themselves(con):
    days = [datetime(2024, 1, 1) + timedelta(days=day) for day in range(60)]
    frame = {"d": days, "y": ["ab"[day.month - 1] for day in days]}
    assert fit(con, f"d DATE CONTINUOUS, {Y}", frame).get_captions() == ["d < 2024-02-01", "d >= 2024-02-01"]
    frame = {"n": list(range(90)), "y": list("a" * 30 + "b" * 30 + "c" * 30)}
    for method in (2, 3):
        tree = fit(con, f"n LONG DISCRETIZED(EQUAL_AREAS, 3), {Y}", frame, f"SPLIT_METHOD = {method}")
        assert tree.get_captions() == ["n < 30", "n >= 30 and < 60", "n >= 60"]


def test_penalty_and_support_limit_the_tree(con):
    frame = generate_mixed_cases()
    sizes = [len(fit(con, MIXED, frame, f"COMPLEXITY_PENALTY = {p}").leaves) for p in (0.01, 0.9, 0.999999)]
    assert sizes[0] > sizes[1] > sizes[2] > 1
    by_count, by_share = (
        fit(con, MIXED, frame, f"MINIMUM_SUPPORT = {min_support}").leaves for min_support in (175, 0.07)
    )
    assert [node["NODE_RULE"] for node in by_count] == [node["NODE_RULE"] for node in by_share]
    assert len(by_count) > 3 and min(node["NODE_SUPPORT"] for node in by_count) >= 175


@pytest.mark.parametrize(("inputs", "penalty"), [(8, 0.5), (9, 0.9), (99, 0.99)])
def test_the_default_penalty_follows_the_attributes(con, inputs, penalty):
    frame = {f"x{index}": [1, 2] for index in range(inputs)}
    fit(con, ", ".join([*(f"{name} LONG DISCRETE" for name in frame), Y]), frame | {"y": ["a", "b"]})
    assert fetch_value(con, "SELECT MINING_PARAMETERS FROM $SYSTEM.DMSCHEMA_MINING_MODELS") == (
        f"COMPLEXITY_PENALTY={penalty},MAXIMUM_INPUT_ATTRIBUTES=255,MAXIMUM_OUTPUT_ATTRIBUTES=255,"
        "MINIMUM_SUPPORT=10,SCORE_METHOD=4,SPLIT_METHOD=3,FORCE_REGRESSOR="
    )


@pytest.mark.parametrize(
    "parameter",
    [
        "COMPLEXITY_PENALTY = 1",
        "MINIMUM_SUPPORT = 0",
        "SCORE_METHOD = 2",
        "SPLIT_METHOD = 4",
        "FORCE_REGRESSOR = 'Size'",
    ],
)
def test_invalid_parameters_are_rejected(con, parameter):
    with pytest.raises(dmxlite.Error, match=parameter.split()[0]):
        con.execute(f"CREATE MINING MODEL m ({MIXED}) USING Decision_Trees({parameter})")


def test_feature_selection_limits_inputs_and_trees(con):
    columns = MIXED.replace("Cars LONG DISCRETE", "Cars LONG DISCRETE PREDICT")
    create_and_train(
        con,
        "m",
        columns,
        "Decision_Trees(MAXIMUM_INPUT_ATTRIBUTES = 2, MAXIMUM_OUTPUT_ATTRIBUTES = 1)",
        generate_mixed_cases(),
    )
    nodes = fetch_content(con, "m").values()
    assert [node["NODE_TYPE"] for node in nodes].count(2) == 1
    assert len({node["NODE_CAPTION"].split()[0] for node in nodes if node["NODE_TYPE"] > 2}) <= 2


def test_xor_is_found_although_the_first_split_has_no_gain(con):
    frame = repeat_cases(*((50, {"a": a, "b": b, "y": str(a ^ b)}) for a in (0, 1) for b in (0, 1)))
    fit(con, f"a LONG DISCRETE, b LONG CONTINUOUS, {Y}", frame)
    assert all(fetch_column(con, "SELECT y = t.y FROM m NATURAL PREDICTION JOIN m_data AS t"))


def test_xor_is_found_among_many_noise_inputs(con):
    x = np.random.default_rng(1).normal(size=(20, 3000))
    frame = {f"x{index}": values for index, values in enumerate(x)}
    columns = ", ".join(f"{name} DOUBLE CONTINUOUS" for name in frame)
    fit(con, f"{columns}, {Y}", frame | {"y": np.where(x[0] * x[1] > 0, "a", "b")})
    assert np.mean(fetch_column(con, "SELECT y = t.y FROM m NATURAL PREDICTION JOIN m_data AS t")) > 0.9


# With seed 4, the root needs the deeper initial lookahead; without it the accuracy is 0.5.
@pytest.mark.parametrize(("seed", "min_accuracy"), [(0, 0.9), (4, 0.8)])
def test_a_chequerboard_is_found_although_two_levels_have_no_gain(con, seed, min_accuracy):
    x = np.random.default_rng(seed).random((3, 8000))
    frame = {"a": x[0], "b": x[1], "c": x[2], "y": ((x[:2] * 4).astype(int).sum(axis=0) % 2).astype(str)}
    fit(con, ", ".join([*(f"{name} DOUBLE CONTINUOUS" for name in "abc"), Y]), frame)
    assert (
        np.mean(fetch_column(con, "SELECT y = t.y FROM m NATURAL PREDICTION JOIN m_data AS t")) > min_accuracy
    )


def test_a_small_model_makes_subset_splits_only_with_many_states(con):
    for states, children in ((15, 15), (16, 2)):
        s = np.arange(states).repeat(40)
        tree = fit(con, f"s LONG DISCRETE, {Y}", {"s": s, "y": (s % 2).astype(str)})
        assert len(tree.get_captions()) == children


def test_many_buckets_become_a_few_ranges(con):
    x = np.arange(3000)
    tree = fit(con, f"x LONG DISCRETIZED(EQUAL_AREAS, 100), {Y}", {"x": x, "y": (x // 600 == 2).astype(str)})
    assert tree.get_captions() == ["x < 1200", "x >= 1200 and < 1800", "x >= 1800"]


def test_timestamps_too_close_to_print_do_not_stop_the_tree(con):
    timestamps = [
        datetime(2024, 1, 1) + timedelta(seconds=index // 2, microseconds=100 + index % 2 * 200)
        for index in range(200)
    ]
    tree = fit(con, f"d DATE CONTINUOUS, {Y}", {"d": timestamps, "y": ["a"] * 101 + ["b"] * 99})
    assert tree.get_captions()[0] in ("d < 2024-01-01 00:00:50", "d < 2024-01-01 00:00:51")


def test_high_cardinality_noise_is_not_preferred(con):
    random = np.random.default_rng(0)
    x = random.random(20_000)
    y = np.where((x > 0.5) ^ (random.random(len(x)) < 0.2), "a", "b")
    frame = {"x": x, "Name": random.integers(0, 5000, len(x)), "Zip": random.integers(0, 600, len(x)), "y": y}
    result = create_and_train(
        con, "m", f"x DOUBLE CONTINUOUS, Name TEXT DISCRETE, Zip TEXT DISCRETE, {Y}", "Decision_Trees", frame
    )
    tree = TreeReader(con)
    assert tree.get_captions()[0].startswith("x <") and len(tree.leaves) < 8
    assert any("[Name]" in notice and "rarest states" in notice for notice in result.notices)


def test_hundreds_of_informative_states_are_all_learned(con):
    zips = np.arange(600).repeat(30)
    fit(con, f"Zip LONG DISCRETE, {Y}", {"Zip": zips, "y": (zips % 3).astype(str)})
    assert all(fetch_column(con, "SELECT y = t.y FROM m NATURAL PREDICTION JOIN m_data AS t"))
    assert max(fetch_column(con, "SELECT CHILDREN_CARDINALITY FROM m.CONTENT")) <= 256


@pytest.mark.parametrize(
    "frame",
    [
        {"s": ["a"], "x": [1.0], "y": ["k"]},
        {"s": ["a", "b"] * 30, "x": [1.0, 2.0] * 30, "y": ["k"] * 60},
        {"s": [None] * 60, "x": [None] * 60, "y": ["k", "k", "j"] * 20},
        {"s": ["a"] * 60, "x": [0.3, 0.3, 0.1 + 0.2] * 20, "y": ["k", "k", None] * 20},
    ],
    ids=["one case", "one class", "NULL inputs", "inputs that print alike"],
)
def test_nothing_to_learn_gives_an_unsplit_tree(con, frame):
    tree = fit(con, f"s TEXT DISCRETE, x DOUBLE CONTINUOUS, {Y}", frame)
    assert [node["NODE_TYPE"] for node in tree.nodes] == [2]
    assert predict_singleton(con, "y", "'a' AS s, 1 AS x") == ("k",)


def test_drillthrough_and_explanations(con):
    tree = fit(con, MIXED, generate_mixed_cases(), options="WITH DRILLTHROUGH")
    cases_by_node = tree.check_supports(generate_mixed_cases().to_pylist())
    for node in tree.nodes[::15]:
        actual = fetch_column(con, f"SELECT Id FROM m.CASES WHERE IsInNode('{node['NODE_NAME']}')")
        assert actual == [case["Id"] for case in cases_by_node[node["NODE_NAME"]]]
    items = "y, PredictProbability(y) AS p, PredictNodeId(y) AS id, PredictExplanation(y) AS why"
    prior = {row["ATTRIBUTE_VALUE"]: row["PROBABILITY"] for row in tree.root["NODE_DISTRIBUTION"]}
    nodes = fetch_content(con, "m")
    for row in fetch_records(con, f"SELECT TOP 200 {items} FROM m NATURAL PREDICTION JOIN m_data AS t"):
        parts = {part["ATTRIBUTE_NAME"]: part["$CONTRIBUTION"] for part in row["why"]}
        assert sum(parts.values()) == pytest.approx(row["p"])
        assert parts.pop("(baseline)") == prior[row["y"]]
        assert all(name in nodes[row["id"]]["NODE_DESCRIPTION"] for name in parts)


def test_a_large_model_makes_subset_splits_with_any_thread_count(con, monkeypatch):
    random, size = np.random.default_rng(0), 160_000
    state, x = random.integers(0, 10, size), random.normal(size=size)
    y = np.where((state % 3 == 0) * 3 + x + random.logistic(size=size) > 1, "a", "b")
    frame, trees = pa.table({"s": state, "x": x, "y": y}), []
    for threads in ("1", "3"):
        monkeypatch.setenv("DMXLITE_THREADS", threads)
        trees.append(fit(con, f"s LONG DISCRETE, x DOUBLE CONTINUOUS, {Y}", frame))
    assert (
        len({tuple((node["NODE_RULE"], node["NODE_SUPPORT"]) for node in tree.nodes) for tree in trees}) == 1
    )
    assert sorted(trees[0].get_captions()[0].removeprefix("s = ").split(" or = ")) == list("0369")
    actual = fetch_column(con, "SELECT PredictNodeId(y) FROM m NATURAL PREDICTION JOIN m_data AS t")
    assert actual[-300:] == [trees[0].find_node(case)["NODE_NAME"] for case in frame[-300:].to_pylist()]
    assert all(actual.count(leaf["NODE_NAME"]) == leaf["NODE_SUPPORT"] for leaf in trees[0].leaves)


@pytest.mark.parametrize("columns", [MIXED, MIXED.replace("Cars LONG DISCRETE,", "")], ids=["even", "odd"])
def test_tree_is_independent_of_the_histogram_strategy(con, monkeypatch, columns):
    def grow_with_patches(*settings):
        for setting in settings:
            monkeypatch.setattr(*setting)
        return [
            (node["NODE_RULE"], node["NODE_SUPPORT"])
            for node in fit(con, columns, generate_mixed_cases()).nodes
        ]

    expected = grow_with_patches((histograms, "_MAX_PAIR_CELLS", 0), (grower, "_MAX_CACHED_CELLS", 0))
    monkeypatch.undo()
    assert (
        grow_with_patches((histograms.HistogramBuilder, "_should_pair_features", lambda *sizes: True))
        == expected
    )
    in_parts = [(module, "PARTITION_CHUNK_ROWS", 100) for module in (node_partition, partitioning)]
    assert (
        grow_with_patches(*in_parts, (histograms, "_CHUNK_CELLS", 0), (grower, "_BATCH_CELLS", 5000))
        == expected
    )


@pytest.mark.parametrize("parameters", ["", "SPLIT_METHOD = 2"])
def test_out_of_core_training_counts_every_case(con, monkeypatch, parameters):
    frame, test_cases = generate_mixed_cases(5000), generate_mixed_cases(3000, seed=1)
    query = "SELECT y = t.y FROM m NATURAL PREDICTION JOIN @rows AS t WHERE t.y IS NOT NULL"
    fit(con, MIXED, frame, parameters)
    in_memory_accuracy = np.mean(fetch_column(con, query, {"rows": test_cases}))
    monkeypatch.setattr(out_of_core, "WORKING_BYTES", 100_000)
    fit(con, MIXED, frame, parameters).check_supports(frame.to_pylist())
    assert np.mean(fetch_column(con, query, {"rows": test_cases})) > in_memory_accuracy - 0.03


def test_out_of_core_training_routes_states_absent_from_the_sample(con, monkeypatch):
    groups = [(3000, {"s": s, "x": float(x), "y": f"{s}{x}"}) for s in "abc" for x in (0, 1)]
    frame = repeat_cases(
        *groups, (1, {"s": "odd", "x": 0.0, "y": "a0"}), (1, {"s": "a", "x": None, "y": "a0"})
    )
    monkeypatch.setattr(out_of_core, "WORKING_BYTES", 50_000)
    fit(con, f"s TEXT DISCRETE, x DOUBLE CONTINUOUS, {Y}", frame).check_supports(frame.to_pylist())


def test_nested_tables_as_inputs_and_targets(con):
    random, cases, flat = np.random.default_rng(0), [], []
    for _ in range(1500):
        litres = {
            item: float(random.integers(1, 9 if item == "jam" else 2))
            for item in ("tea", "jam", "soap")
            if random.random() < 0.4
        }
        if random.random() < (0.9 if "tea" in litres else 0.05):
            litres["milk"] = 1.0
        y = "big" if litres.get("jam", 0) >= 5 else "small"
        cases.append({"y": y, "Items": [{"Item": item, "Litres": n} for item, n in litres.items()]})
        flat.append(
            {f"Items({item})": 1 for item in litres}
            | {f"Items({item}).Litres": n for item, n in litres.items()}
            | {"y": y}
        )
    columns = f"Id LONG KEY, {Y}, Items TABLE PREDICT (Item TEXT KEY, Litres DOUBLE CONTINUOUS)"
    frame = pa.Table.from_pylist(cases).append_column("Id", [range(1500)])
    tree = fit(con, columns, frame)
    tree.check_supports(flat)
    assert tree.get_captions()[-1] == "jam.Litres >= 4.5"
    trees = {item: TreeReader(con, f"Items({item})") for item in ("tea", "jam", "soap", "milk")}
    assert trees["milk"].get_captions() == ["tea = Missing", "tea = Existing"]
    assert trees["milk"].root["MSOLAP_MODEL_COLUMN"] == "Items"
    query = "SELECT PredictAssociation(Items, INCLUSIVE, INCLUDE_STATISTICS) FROM m NATURAL PREDICTION JOIN m_data AS t"
    for item, item_tree in trees.items():
        item_tree.check_supports(flat)
        assert not any(item in node["NODE_CAPTION"] for node in item_tree.nodes)
    for case, ranked in zip(flat[:100], fetch_column(con, query), strict=False):
        probabilities = {
            item: item_tree.find_node(case)["NODE_DISTRIBUTION"][1]["PROBABILITY"]
            for item, item_tree in trees.items()
        }
        assert {row["Item"]: row["$PROBABILITY"] for row in ranked} == probabilities
    assert (
        predict_singleton(con, "Predict(Items, 1)", "(SELECT 'tea' AS Item) AS Items")[0][0]["Item"] == "milk"
    )
