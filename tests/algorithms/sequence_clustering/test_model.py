import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

import dmxlite
from support.mixture_oracle import MIN_PROBABILITY, Mixture, normalize_weights
from support.queries import (
    approx_row,
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)
from support.synthetic_clusters import format_columns, generate_chains

PAGES = "Id LONG KEY, Pages TABLE PREDICT (Step LONG KEY SEQUENCE, Page TEXT DISCRETE)"
JOIN = "FROM m NATURAL PREDICTION JOIN m_data AS t"


def build_visits(paths):
    tables = [[{"Step": index, "Page": page} for index, page in enumerate(path)] for path in paths]
    type = pa.list_(pa.struct([("Step", pa.int64()), ("Page", pa.string())]))
    return pa.table({"Id": np.arange(len(paths)), "Pages": pa.array(tables, type)})


def train_model(con, table, parameters="CLUSTER_COUNT = 1", columns=PAGES):
    return create_and_train(
        con, "m", columns, f"Microsoft_Sequence_Clustering({parameters})", table, "WITH DRILLTHROUGH"
    )


def predict_paths(con, item, *paths):
    return fetch_column(
        con, f"SELECT {item} FROM m NATURAL PREDICTION JOIN @rows AS t", {"rows": build_visits(paths)}
    )


def get_pages(table):
    return [row["Page"] for row in table]


def get_distribution(node):
    return [tuple(row.values()) for row in node["NODE_DISTRIBUTION"]]


def test_layout(con):
    train_model(con, build_visits(["ba"] * 6 + ["bc"] * 2 + ["ab", "c", "", ""]))
    nodes = fetch_content(con, "m")
    column_names = (
        "NODE_TYPE",
        "PARENT_UNIQUE_NAME",
        "NODE_CAPTION",
        "CHILDREN_CARDINALITY",
        "NODE_PROBABILITY",
        "NODE_SUPPORT",
    )
    actual = {id: tuple(node[name] for name in column_names) for id, node in nodes.items()}
    assert len(actual) == 12
    assert actual["0"] == (1, None, "(All)", 2, 0, 12)
    assert actual["1"] == (5, "0", "Cluster 1", 1, 1, 12)
    assert actual["98302"] == (13, "1", "Sequence level for cluster 1", 4, 0, 0)
    assert actual["98305"] == (14, "98302", "Transition row for sequence state 2", 0, 0, 8)
    assert actual["163837"] == (13, "0", "Sequence level for cluster 2", 4, 0, 0)
    starts = [("Missing", 2, 1), ("a", 1, 4), ("b", 8, 4), ("c", 1, 4)]
    for id in ("0", "1", "98302", "163837"):
        assert get_distribution(nodes[id]) == [
            approx_row(("Pages.Page", s, float(n), n / 12, 0, type)) for s, n, type in starts
        ]
    after_b = [("Missing", 1, 1), ("a", 6, 4), ("c", 2, 4)]
    assert get_distribution(nodes["98305"]) == [
        approx_row(("Pages.Page", s, 8 * n / 9, n / 9, 0, type)) for s, n, type in after_b
    ]


def test_transition_supports_match_microsofts_printed_figures(con):
    counts = [311, 11, 82, 41, 117, 39, 81]
    ends = [end for end, count in zip(["", *"abcdef"], counts, strict=True) for _ in range(count)]
    train_model(con, build_visits([("s" if index < 506 else "xs") + end for index, end in enumerate(ends)]))
    node = fetch_content(con, "m")[str(163837 + 1 + 7)]
    printed = [230.7419, 8.16129, 60.83871, 30.41935, 86.80645, 28.93548, 60.09677]
    assert [row[2] for row in get_distribution(node)] == pytest.approx(printed, abs=1e-4)


class MarkovMixture(Mixture):
    """Recovers transition counts from the start counts and transition probabilities in the content."""

    def __init__(self, con):
        super().__init__(con, "m")
        self.states = list(self.population["Pages.Page"])
        levels = [index for index, node in enumerate(self.nodes) if node["NODE_TYPE"] == 13]
        *self.counts, overall = (
            self.compute_transition_counts(self.nodes[index : index + len(self.states) + 1])
            for index in levels
        )
        overall = overall / overall.sum(axis=1, keepdims=True)
        self.moves = [
            np.maximum((counts + overall) / (counts.sum(axis=1, keepdims=True) + 1), MIN_PROBABILITY)
            for counts in self.counts
        ]

    def compute_transition_counts(self, nodes):
        shares = np.zeros((len(self.states),) * 2)
        for source, node in enumerate(nodes[2:], 1):
            for row in node["NODE_DISTRIBUTION"]:
                shares[source, self.states.index(row["ATTRIBUTE_VALUE"])] = row["PROBABILITY"]
        starts = np.array([row["SUPPORT"] for row in nodes[0]["NODE_DISTRIBUTION"]])
        visits = np.linalg.solve(np.eye(len(starts) - 1) - shares[1:, 1:].T, starts[1:])
        return np.vstack([starts, shares[1:] * visits[:, None]])

    def predict_next_states(self, case, path):
        steps = list(itertools.pairwise([0, *map(self.states.index, path)]))
        return [
            start * np.prod([moves[step] for step in steps])
            for start, moves in zip(self.compute_joint_probabilities(case), self.moves, strict=True)
        ]


@pytest.fixture(scope="module")
def mixed():
    synthetic, random = generate_chains(1_500, 3, states=6), np.random.default_rng(0)
    table = synthetic.table.append_column("Age", pa.array(random.normal(40 + 5 * synthetic.clusters, 8)))
    table = table.append_column(
        "Land", pa.array([f"l{code}" for code in synthetic.clusters + random.integers(0, 3, 1_500)])
    )
    with dmxlite.connect() as con:
        train_model(con, table, "CLUSTER_COUNT = 3", f"{PAGES}, Age DOUBLE CONTINUOUS, Land TEXT DISCRETE")
        yield con, table.to_pylist()


def test_predictions_follow_from_the_content(mixed):
    con, cases = mixed
    chains = MarkovMixture(con)
    items = """ClusterProbability('Cluster 2'), PredictCaseLikelihood(NONNORMALIZED), Predict(Age),
        (SELECT Page, PredictProbability(Page) AS p FROM PredictSequence(Pages, 3))"""
    for record, (share, likelihood, age, steps) in list(
        zip(cases, fetch_rows(con, f"SELECT {items} {JOIN}"), strict=True)
    )[::30]:
        case, path = {"Age": record["Age"], "Land": record["Land"]}, get_pages(record["Pages"])
        joint = chains.predict_next_states(case, [*path, "Missing"])
        assert (share, np.log(likelihood)) == approx_row(
            (normalize_weights(joint)[1], np.log(sum(joint))), 1e-6
        )
        others = normalize_weights(chains.predict_next_states({"Land": record["Land"]}, [*path, "Missing"]))
        assert age == pytest.approx(chains.estimate_moments(others, "Age")[0])
        for step in steps:
            chances = {
                state: sum(chains.predict_next_states(case, [*path, state]))
                / sum(chains.predict_next_states(case, path))
                for state in chains.states[1:]
            }
            assert (step["Page"], step["p"]) == approx_row(
                (max(chances, key=chances.get), max(chances.values())), 1e-6
            )
            path.append(step["Page"])


@pytest.mark.parametrize(
    ("size", "clusters", "shape"),
    [
        (5_000, 4, {}),
        (80_000, 3, {"model": 1}),
        (20_000, 3, {"states": 10, "sharpness": 3}),
        (20_000, 5, {"states": 25}),
    ],
)
def test_overlapping_sorted_chains_are_recovered(con, size, clusters, shape):
    training, test = (
        generate_chains(n, clusters, seed=seed, **shape) for seed, n in enumerate((size, 10_000))
    )
    train_model(con, training.table, f"CLUSTER_COUNT = {clusters}", format_columns(training.table))
    actual = fetch_column(
        con, "SELECT Cluster() FROM m NATURAL PREDICTION JOIN @rows AS t", {"rows": test.table}
    )
    attainable = adjusted_rand_score(test.clusters, test.bayes_clusters)
    assert attainable < 0.9 and adjusted_rand_score(test.clusters, actual) > attainable - 0.03


def test_the_number_of_chains_can_be_chosen(con):
    train_model(con, generate_chains(4_000, 4).table, "CLUSTER_COUNT = 0")
    assert fetch_value(con, "SELECT COUNT(*) FROM m.CONTENT WHERE NODE_TYPE = 5") == 4


def test_predict_sequence(con):
    train_model(con, build_visits(["abcd"] * 3 + ["ac", "b", "b", "ab"]))
    assert predict_paths(con, "PredictSequence(Pages)", "a") == [
        [{"$Sequence": 1, "Step": None, "Page": "b"}]
    ]
    assert (
        predict_paths(con, "Pages", "a")
        == predict_paths(con, "Predict(Pages, 1)", "a")
        == predict_paths(con, "PredictSequence(Pages)", "a")
    )
    actual = predict_paths(con, "PredictSequence(Pages, 5)", "a", "ab", "", "d", ["b", "unseen", None])
    expected = ["bcdaa", "cdbbb", [*"abcd", None], "ddddd", "cdbbb"]
    assert list(map(get_pages, actual)) == list(map(list, expected))
    (middle,) = predict_paths(con, "PredictSequence(Pages, 2, 4, INCLUDE_STATISTICS)", "a")
    assert [tuple(row.values()) for row in middle] == [
        approx_row(row) for row in [(2, None, "c", 3.0, 0.5), (3, None, "d", 3.0, 0.75), (4, None, "a", 0, 0)]
    ]
    assert get_pages(fetch_value(con, "SELECT PredictSequence(Pages, 2) FROM m")) == ["a", "b"]
    assert predict_paths(con, "PredictSequence(Pages, 2)") == []


def test_the_key_orders_a_sequence(con):
    table = {
        "Id": [1],
        "Pages": [[{"Step": 30, "Page": "c"}, {"Step": 4, "Page": "a"}, {"Step": 20, "Page": "b"}]],
    }
    train_model(con, table, "")
    assert get_pages(fetch_value(con, "SELECT PredictSequence(Pages, 3) FROM m")) == ["a", "b", "c"]


def test_rare_and_null_states_are_skipped_and_counted(con):
    result = train_model(con, build_visits(["axb", "ayb", ["a", None, "b"]]), "MAXIMUM_SEQUENCE_STATES = 2")
    notices = " ".join(result.notices)
    assert (
        "excludes the other 2 states from the sequences, 2 rows in all" in notices and "skip 1 row" in notices
    )
    assert predict_paths(
        con, "(SELECT Page, PredictProbability(Page) AS p FROM PredictSequence(Pages))", "ax"
    ) == [[{"Page": "b", "p": 1}]]


def test_thousands_of_states(con):
    paths = [[f"p{index}", f"p{index + 1}"] for index in range(3_000)]
    train_model(con, build_visits(paths), "CLUSTER_COUNT = 2, MAXIMUM_SEQUENCE_STATES = 0")
    assert list(map(get_pages, predict_paths(con, "PredictSequence(Pages, 2)", ["p7"], ["p5", "p99"]))) == [
        ["p8", "p9"],
        ["p100", "p101"],
    ]


@pytest.mark.parametrize("paths", [["ab"], ["ab", "cd", "e"], ["", ""], ["ab"] * 200])
def test_fewer_distinct_cases_than_clusters(con, paths):
    result = train_model(con, build_visits(paths), "")
    assert any("found 1 cluster where CLUSTER_COUNT is 10" in notice for notice in result.notices)
    assert predict_paths(con, "Cluster()", "a", "") == ["Cluster 1"] * 2
    assert len(predict_paths(con, "PredictSequence(Pages, 2)", "a")[0]) == 2
    assert {
        "".join(get_pages(steps_table))
        for steps_table in fetch_column(con, "SELECT Pages FROM m.SAMPLE_CASES")
    } == set(paths)


def test_without_a_sequence_it_only_clusters(con):
    train_model(con, {"x": [0.0, 1.0, 50.0, 51.0] * 20}, "CLUSTER_COUNT = 2", "x DOUBLE CONTINUOUS")
    assert fetch_rows(con, "SELECT NODE_NAME, NODE_SUPPORT FROM m.CONTENT") == [
        ("0", 80),
        ("1", 40),
        ("2", 40),
    ]


def test_drillthrough_to_a_cluster_and_a_state(mixed):
    con, cases = mixed
    inside = fetch_column(con, f"SELECT t.Id {JOIN} WHERE Cluster() = 'Cluster 1'")
    for node in ("1", "98302"):
        assert fetch_column(con, f"SELECT Id FROM m.CASES WHERE IsInNode('{node}')") == inside
    through = [id for id in inside if "page 02" in get_pages(cases[id]["Pages"])]
    assert fetch_column(con, "SELECT Id FROM m.CASES WHERE IsInNode('98306')") == through


def test_sample_cases_resemble_the_training_cases(mixed):
    con, cases = mixed
    sample_cases = fetch_records(con, "SELECT * FROM m.SAMPLE_CASES")
    assert sample_cases == fetch_records(con, "SELECT * FROM m.SAMPLE_CASES")

    def compute_transition_frequencies(sequence_cases):
        steps = Counter(
            step
            for case in sequence_cases
            for step in itertools.pairwise(["", *get_pages(case["Pages"]), ""])
        )
        return {step: count / steps.total() for step, count in steps.items()}

    ours, real = compute_transition_frequencies(sample_cases), compute_transition_frequencies(cases)
    assert ours.keys() <= real.keys() and max(abs(real[step] - ours.get(step, 0)) for step in real) < 0.015
    assert np.mean([case["Age"] for case in sample_cases]) == pytest.approx(
        np.mean([case["Age"] for case in cases]), abs=1
    )
    query = "SELECT t.Id FROM m NATURAL PREDICTION JOIN (SELECT * FROM m.SAMPLE_CASES) AS t WHERE Cluster() = 'Cluster 3'"
    assert (
        fetch_column(con, "SELECT Id FROM m.SAMPLE_CASES WHERE IsInNode('3')")
        == fetch_column(con, query)
        != []
    )


def test_sample_cases_fill_a_plain_nested_table_too(con):
    baskets = [
        [{"Item": "tea", "Cups": 2.0}],
        [{"Item": "jam", "Cups": None}, {"Item": "tea", "Cups": 2.0}],
    ] * 20
    table = build_visits(["ab", "cd"] * 20).append_column("Items", pa.array(baskets))
    columns = PAGES.replace("Id LONG", "Id TEXT") + ", Items TABLE (Cups DOUBLE CONTINUOUS, Item TEXT KEY)"
    train_model(con, table, "CLUSTER_COUNT = 2", columns)
    sample_cases = fetch_rows(con, "SELECT Pages, Items FROM m.SAMPLE_CASES")
    actual = Counter(
        ("".join(get_pages(path)), frozenset(tuple(row.values()) for row in items))
        for path, items in sample_cases
    )
    assert actual["ab", frozenset({(2, "tea")})] > 490
    assert actual["cd", frozenset({(2, "tea"), (None, "jam")})] > 490


def test_procedures_list_transitions(con):
    train_model(con, build_visits(["ab"] * 30 + ["cb"] * 20), "CLUSTER_COUNT = 2")
    actual = fetch_rows(con, "CALL GetClusterCharacteristics('m', '', 0.19)")
    expected = {"b -> [End]": 50, "[Start] -> a": 30, "a -> b": 30}
    assert {row[1]: row[2:] for row in actual} == {
        step: approx_row((n / 150, n)) for step, n in expected.items()
    }
    scores = {
        row[1]: row[2]
        for row in fetch_rows(con, "CALL GetClusterDiscrimination('m', '1', '2', 0.0005, true)")
    }
    assert scores["a -> b"] > 0 > scores["c -> b"] and abs(scores["b -> [End]"]) < 1e-6


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("SELECT PredictSequence(Age) FROM m", "needs a nested table with a KEY SEQUENCE"),
        ("SELECT PredictSequence(Pages, 3, 2) FROM m", "counts steps upwards from 1"),
        ("SELECT PredictSequence(Pages, 0, 2) FROM m", "counts steps upwards from 1"),
        ("SELECT PredictSequence(Pages, 1000000000) FROM m", "at most 1,000 steps"),
        ("SELECT PredictAssociation(Pages) FROM m", "needs a nested table with a plain KEY"),
    ],
)
def test_invalid_queries_raise(mixed, statement, message):
    with pytest.raises(dmxlite.Error, match=message):
        fetch_rows(mixed[0], statement)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("A TABLE (S LONG KEY SEQUENCE)", "exactly one discrete column"),
        ("A TABLE (S LONG KEY SEQUENCE, P DOUBLE CONTINUOUS)", "exactly one discrete column"),
        ("A TABLE (S LONG KEY SEQUENCE, P TEXT DISCRETE, Q TEXT DISCRETE)", "exactly one discrete column"),
        ("A TABLE (S LONG KEY SEQUENCE, P TEXT DISCRETE PREDICT_ONLY)", "cannot be PREDICT_ONLY"),
        (
            ", ".join(f"{name} TABLE (S LONG KEY SEQUENCE, P TEXT DISCRETE)" for name in "AB"),
            "only one sequence",
        ),
    ],
)
def test_invalid_models_raise(con, tables, message):
    with pytest.raises(dmxlite.Error, match=message):
        con.execute(f"CREATE MINING MODEL m (Id LONG KEY, {tables}) USING Sequence_Clustering")


def test_sample_cases_need_drillthrough(con):
    create_and_train(con, "m", PAGES, "Sequence_Clustering", build_visits(["ab"]))
    with pytest.raises(dmxlite.Error, match="does not allow drillthrough"):
        fetch_rows(con, "SELECT * FROM m.SAMPLE_CASES")


def test_adventure_works_orders(con, data):
    data_directory = (data / "adventureworks").as_posix()
    con.execute(
        f"""CREATE MINING MODEL m (OrderNumber TEXT KEY, Region TEXT DISCRETE,
            Lines TABLE (LineNumber LONG KEY SEQUENCE, Model TEXT DISCRETE PREDICT)) USING Sequence_Clustering;
        INSERT INTO m FROM SHAPE {{'{data_directory}/vAssocSeqOrders.parquet'}}
        APPEND ({{'{data_directory}/vAssocSeqLineItems.parquet'}} RELATE OrderNumber TO OrderNumber) AS Lines"""
    )
    assert fetch_value(con, "SELECT COUNT(*) FROM m.CONTENT WHERE NODE_TYPE = 14") == 11 * 38
    basket = "(SELECT (SELECT 1 AS LineNumber, 'Touring Tire' AS Model) AS Lines) AS t"
    (following,) = fetch_value(con, f"SELECT PredictSequence(Lines) FROM m NATURAL PREDICTION JOIN {basket}")
    assert following["Model"] == "Touring Tire Tube"
