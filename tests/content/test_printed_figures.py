"""Figures from Microsoft's query examples, on cases built to have the counts behind them."""

import numpy as np
import pyarrow as pa
import pytest

from support.queries import (
    approx_row,
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)

SEQUENCES = "Id LONG KEY, Lines TABLE PREDICT (Line LONG KEY SEQUENCE, Model TEXT DISCRETE)"


def build_orders(sequences):
    lines = [[{"Line": index, "Model": model} for index, model in enumerate(item)] for item in sequences]
    return {"Id": np.arange(len(lines)), "Lines": pa.array(lines)}


@pytest.mark.parametrize(
    ("algorithm", "counts", "printed"),
    [
        (
            "Decision_Trees",
            [8615, 8869],
            [(0.634849242045644, 0.013562168281562), (0.364984174579377, 0.00661336932550915)],
        ),
        ("Naive_Bayes", [8869, 8615], [(0.581192599, 0.010530981), (0.418750215, 0.008945684)]),
        (
            "Logistic_Regression",
            [52, 48, 20],
            [
                (0.425293458060287, 0.0170168360030293),
                (0.377498667619885, 0.020882020060454),
                (0.185844237956192, 0.0661386571386049),
            ],
        ),
    ],
)
def test_a_probability_is_adjusted_by_the_printed_factor(con, algorithm, counts, printed):
    y = np.repeat(range(len(counts)), counts)
    create_and_train(
        con, "m", "x LONG DISCRETE, y LONG DISCRETE PREDICT", algorithm, {"x": np.arange(len(y)) % 2, "y": y}
    )
    histogram = fetch_value(
        con, "SELECT PredictHistogram(y) FROM m NATURAL PREDICTION JOIN (SELECT 1 AS x) AS t"
    )
    factors = {row["y"]: row["$ADJUSTEDPROBABILITY"] / row["$PROBABILITY"] for row in histogram}
    expected = {state: adjusted / p for state, (p, adjusted) in enumerate(printed)} | {None: 1}
    assert factors == pytest.approx(expected, rel=1e-7 if algorithm == "Naive_Bayes" else 1e-12)


def test_the_missing_row_of_a_naive_bayes_histogram(con):
    frame = {"x": np.arange(17484) % 2, "y": np.repeat([0, 1], [8869, 8615])}
    create_and_train(con, "m", "x LONG DISCRETE, y LONG DISCRETE PREDICT", "Naive_Bayes", frame)
    query = "SELECT PredictSupport(y, NULL) FROM m NATURAL PREDICTION JOIN (SELECT 1 AS x) AS t"
    assert round(fetch_value(con, query), 9) == 0.999828444


def test_the_root_of_a_clustering_model_holds_plain_shares(con):
    create_and_train(
        con, "m", "Gender TEXT DISCRETE", "Clustering", {"Gender": np.repeat(["M", "F"], [6589, 6350])}
    )
    assert fetch_rows(
        con, "SELECT FLATTENED NODE_SUPPORT, NODE_DISTRIBUTION FROM m.CONTENT WHERE NODE_TYPE = 1"
    ) == [
        pytest.approx((12939, "Gender", state, n, n / 12939, 0, type))
        for state, n, type in [("Missing", 0, 1), ("F", 6350, 4), ("M", 6589, 4)]
    ]


def test_soft_clusters_share_a_case_and_hard_ones_do_not(con):
    random = np.random.default_rng(0)
    frame = {"x": random.normal(size=400) + np.repeat([0, 2], 200)}
    query = """SELECT FLATTENED (SELECT SUPPORT FROM NODE_DISTRIBUTION WHERE VALUETYPE = 3)
        FROM m.CONTENT WHERE NODE_TYPE = 5"""
    for method, is_integral in ((1, False), (3, True)):
        algorithm = f"Clustering(CLUSTER_COUNT = 2, CLUSTERING_METHOD = {method})"
        create_and_train(con, "m", "x DOUBLE CONTINUOUS", algorithm, frame)
        supports = fetch_column(con, query)
        assert sum(supports) == pytest.approx(400)
        assert [item == pytest.approx(round(item)) for item in supports] == [is_integral] * 2


def test_best_sellers_have_the_printed_statistics(con):
    supports = {"Sport-100": 4334, "Water Bottle": 2866, "Patch kit": 2113, "Mountain Tire Tube": 1992}
    baskets = [[{"Model": model}] for model, count in supports.items() for _ in range(count)]
    frame = {"Id": np.arange(14879), "Lines": pa.array(baskets + [[]] * (14879 - len(baskets)))}
    create_and_train(
        con,
        "m",
        "Id LONG KEY, Lines TABLE PREDICT (Model TEXT KEY)",
        "Association(MINIMUM_SUPPORT = 14)",
        frame,
    )
    offers = fetch_value(con, "SELECT PredictAssociation(Lines, INCLUDE_STATISTICS, INCLUDE_NODE_ID) FROM m")
    adjusted = [0.252695851192499, 0.175205052318795, 0.132389356196586, 0.125304947722259]
    assert [tuple(row.values()) for row in offers] == [
        approx_row((model, count, count / 14879, printed, ""), 1e-13)
        for (model, count), printed in zip(supports.items(), adjusted, strict=True)
    ]
    (best,) = fetch_records(con, "SELECT TOP 1 * FROM m.CONTENT WHERE NODE_TYPE = 7")
    assert (best["NODE_CAPTION"], round(best["NODE_PROBABILITY"], 15)) == (
        "Sport-100 = Existing",
        0.291283016331743,
    )
    parameters = fetch_value(con, "SELECT MINING_PARAMETERS FROM $SYSTEM.DMSCHEMA_MINING_MODELS")
    assert ",MINIMUM_SUPPORT=9.40923449156529E-04," in parameters


def test_a_transition_is_weighted_by_the_sequences_that_start_in_its_state(con):
    counts = [49, 11, 81, 1, 1, 52, 3, 89, 17, 11, 21, 19]
    ends = np.repeat(["", *"abcdefghijk"], counts)
    frame = build_orders(("z" if index < 351 else "yz") + end for index, end in enumerate(ends))
    create_and_train(con, "m", SEQUENCES, "Sequence_Clustering(CLUSTER_COUNT = 1)", frame)
    query = "SELECT TOP 1 NODE_DISTRIBUTION FROM m.CONTENT WHERE NODE_CAPTION LIKE '% sequence state 13'"
    table = fetch_value(con, query)
    assert (table[0]["ATTRIBUTE_VALUE"], round(table[0]["SUPPORT"], 6)) == ("Missing", 48.447887)
    assert [row["PROBABILITY"] for row in table] == pytest.approx([count / 355 for count in counts])


def test_the_ids_of_the_population_after_fifteen_clusters(con):
    paths = [[f"{3 * group + step:02}" for step in range(3)] for group in range(15)]
    create_and_train(con, "m", SEQUENCES, "Sequence_Clustering(CLUSTER_COUNT = 15)", build_orders(paths * 30))
    query = "SELECT NODE_UNIQUE_NAME FROM m.CONTENT WHERE NODE_TYPE = 13 AND [PARENT_UNIQUE_NAME] = 0"
    assert fetch_value(con, query) == "1081327"
    node = fetch_content(con, "m")["1081365"]
    assert (node["NODE_DESCRIPTION"], node["PARENT_UNIQUE_NAME"]) == (
        "Transition row for sequence state 37",
        "1081327",
    )
