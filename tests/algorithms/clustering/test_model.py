"""Content, functions and procedures of Microsoft_Clustering."""

import math
import re

import numpy as np
import pyarrow as pa
import pytest

import dmxlite
from support.example_models import ITEMS, generate_example_cases
from support.mixture_oracle import Mixture, find_continuous_row, group_by_attribute, normalize_weights
from support.queries import (
    approx_row,
    create_and_train,
    fetch_column,
    fetch_content,
    fetch_records,
    fetch_rows,
    fetch_value,
)

COLUMNS = """Id LONG KEY, Colour TEXT DISCRETE, Size DOUBLE CONTINUOUS, Rank LONG CONTINUOUS, Wide TEXT DISCRETE,
    Label TEXT DISCRETE PREDICT, Amount DOUBLE CONTINUOUS PREDICT_ONLY,
    Items TABLE PREDICT (Item TEXT KEY, Price DOUBLE CONTINUOUS)"""
JOIN = "FROM m NATURAL PREDICTION JOIN m_data AS t"
CHECKED_CASE_COUNT = 40


def generate_cases():
    cases, random = generate_example_cases(), np.random.default_rng(0)
    cases["Rank"] = np.round(cases.pop("Band")).astype(int)
    cases["Wide"] = [f"w{code}" for code in random.integers(0, 30, 600)]
    cases["Items"] = [
        [{"Item": row["Item"], "Price": random.normal(5)} for row in basket] for basket in cases["Items"]
    ]
    return pa.table(cases)


def get_inputs(record, without=()):
    case = {name: record[name] for name in ("Colour", "Size", "Rank", "Wide", "Label")}
    prices = {row["Item"]: row["Price"] for row in record["Items"]}
    for item in ITEMS:
        case |= {
            f"Items({item})": "Existing" if item in prices else None,
            f"Items({item}).Price": prices.get(item),
        }
    return {name: value for name, value in case.items() if not name.startswith(without)}


def connect_with_model(parameters=""):
    con = dmxlite.connect()
    create_and_train(
        con,
        "m",
        COLUMNS,
        f"Microsoft_Clustering(CLUSTER_COUNT = 4{parameters})",
        generate_cases(),
        "WITH DRILLTHROUGH",
    )
    return con


@pytest.fixture(scope="module")
def em():
    with connect_with_model() as con:
        yield con


def select_first_cases():
    return generate_cases().slice(0, CHECKED_CASE_COUNT).to_pylist()


def test_layout(em):
    root, *clusters = fetch_content(em, "m").values()
    column_names = ("NODE_UNIQUE_NAME", "NODE_TYPE", "NODE_CAPTION", "NODE_DESCRIPTION", "NODE_SUPPORT")
    assert [root[name] for name in column_names] == ["000", 1, "Cluster Model", "(All)", 600]
    assert [
        (cluster["NODE_NAME"], cluster["NODE_CAPTION"], cluster["PARENT_UNIQUE_NAME"]) for cluster in clusters
    ] == [(f"00{number}", f"Cluster {number}", "000") for number in (1, 2, 3, 4)]
    weights = [cluster["NODE_PROBABILITY"] for cluster in clusters]
    assert weights == sorted(weights, reverse=True)
    assert [cluster["NODE_SUPPORT"] for cluster in clusters] == [round(600 * weight) for weight in weights]
    assert list(group_by_attribute(clusters[0])["Label"]) == ["Missing", "high", "low", "middle"]
    totals = np.sum(
        [[row["SUPPORT"] for row in cluster["NODE_DISTRIBUTION"]] for cluster in clusters], axis=0
    )
    assert totals == pytest.approx([row["SUPPORT"] for row in root["NODE_DISTRIBUTION"]], abs=1e-6)


def test_description_lists_ranges_and_overrepresented_states(em):
    nodes = fetch_content(em, "m")
    terms, cluster_rows, overall = (
        nodes["001"]["NODE_DESCRIPTION"].split(" ,\n"),
        *map(group_by_attribute, (nodes["001"], nodes["000"])),
    )
    favoured = {
        f"Label={state}"
        for state, row in cluster_rows["Label"].items()
        if row["PROBABILITY"] > overall["Label"][state]["PROBABILITY"]
    }
    assert {term for term in terms if term.startswith("Label=")} == favoured
    size, sizes = find_continuous_row(cluster_rows["Size"]), generate_cases()["Size"].drop_null().to_numpy()
    expected = float(size["ATTRIBUTE_VALUE"]) + np.array([-3, 3]) * math.sqrt(size["VARIANCE"])
    bounds = next(re.fullmatch(r"(\S+) <=Size <=(\S+)", term) for term in terms if "<=Size" in term).groups()
    assert list(map(float, bounds)) == pytest.approx(expected.clip(sizes.min(), sizes.max()))
    assert all(re.fullmatch(r"-?\d+\.\d{10}", bound) for bound in bounds)
    assert any(re.fullmatch(r"-?\d+ <=Rank <=-?\d+", term) for term in terms)


def test_memberships_and_likelihoods_follow_from_the_content(em):
    mixture = Mixture(em, "m", integer_names=["Rank"])
    items = """Cluster(), ClusterProbability(), ClusterDistance(), ClusterProbability('Cluster 3'),
        PredictCaseLikelihood(NONNORMALIZED), PredictCaseLikelihood()"""
    for record, row in zip(select_first_cases(), fetch_rows(em, f"SELECT {items} {JOIN}"), strict=False):
        joint, reference = (
            mixture.compute_joint_probabilities(get_inputs(record)),
            mixture.compute_reference_likelihood(get_inputs(record)),
        )
        shares, total = normalize_weights(joint), sum(joint)
        best = f"Cluster {np.argmax(shares) + 1}"
        assert row[:4] == approx_row((best, max(shares), 1 - max(shares), shares[2]), 1e-7)
        assert np.log(row[4:]) == pytest.approx(np.log([total, total / (total + reference)]), abs=1e-7)


def test_predictions_of_any_column_follow_from_the_content(em):
    mixture = Mixture(em, "m", integer_names=["Rank"])
    items = """PredictProbability(Label, 'low'), PredictSupport(Label, 'low'), PredictNodeId(Label),
        PredictProbability(Colour, 'red'), Predict(Size), PredictVariance(Size), Amount, PredictVariance(Amount)"""
    for record, row in zip(select_first_cases(), fetch_rows(em, f"SELECT {items} {JOIN}"), strict=False):
        label, colour, size, amount = (
            normalize_weights(mixture.compute_joint_probabilities(get_inputs(record, name)))
            for name in ("Label", "Colour", "Size", "Amount")
        )
        expected = (
            mixture.predict_state(label, "Label", "low"),
            mixture.predict_state(label, "Label", "low", "SUPPORT"),
            f"00{np.argmax(label) + 1}",
            mixture.predict_state(colour, "Colour", "red"),
            *mixture.estimate_moments(size, "Size"),
            *mixture.estimate_moments(amount, "Amount"),
        )
        assert row == approx_row(expected, 1e-7)


def compute_memberships(mixture, case, method, in_z_scores=True):
    if method < 3:
        return normalize_weights(mixture.compute_joint_probabilities(case))
    return np.eye(len(mixture.clusters))[
        np.argmin([mixture.compute_distance(cluster, case, in_z_scores) for cluster in mixture.clusters])
    ]


@pytest.mark.parametrize("method", [1, 3])
@pytest.mark.parametrize("flag", ["EXCLUSIVE", "INCLUSIVE"])
def test_item_is_not_evidence_for_itself(method, flag):
    con = connect_with_model(f", CLUSTERING_METHOD = {method}")
    mixture = Mixture(con, "m", integer_names=["Rank"])
    tables = fetch_column(con, f"SELECT PredictAssociation(Items, {flag}, INCLUDE_STATISTICS) {JOIN}")
    for record, table in zip(select_first_cases(), tables, strict=False):
        assert len(table) == len(ITEMS) - (flag == "EXCLUSIVE") * len(record["Items"])
        for row in table:
            name = f"Items({row['Item']})"
            shares = compute_memberships(mixture, get_inputs(record, name), method)
            expected = [
                mixture.predict_state(shares, name, "Existing", figure)
                for figure in ("PROBABILITY", "SUPPORT")
            ]
            assert [row["$PROBABILITY"], row["$SUPPORT"]] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("normalization", [0, 1])
def test_k_means_picks_the_nearest_cluster(normalization):
    con = connect_with_model(f", CLUSTERING_METHOD = 4, NORMALIZATION = {normalization}")
    mixture = Mixture(con, "m")
    nearest = [
        np.argmax(compute_memberships(mixture, get_inputs(record), 4, normalization))
        for record in generate_cases().to_pylist()
    ]
    actual = fetch_rows(
        con, f"SELECT Cluster(), ClusterProbability(), ClusterDistance(), PredictHistogram(Cluster()) {JOIN}"
    )
    assert [row[:3] for row in actual] == [(f"Cluster {index + 1}", 1, 0) for index in nearest]
    assert actual[0][3] == [{"$CLUSTER": actual[0][0], "$DISTANCE": 0, "$PROBABILITY": 1}]
    assert np.bincount(nearest) / 600 == pytest.approx(mixture.weights)


@pytest.mark.parametrize("method", [1, 3])
def test_no_input_gives_the_marginal_distribution(method):
    con, cases = connect_with_model(f", CLUSTERING_METHOD = {method}"), generate_cases()
    low, amounts = cases["Label"].to_pylist().count("low"), cases["Amount"].to_numpy()
    query = "SELECT PredictProbability(Label, 'low'), PredictSupport(Label, 'low'), Amount, PredictVariance(Amount) FROM m"
    assert fetch_rows(con, query) == [approx_row((low / 600, float(low), amounts.mean(), amounts.var()))]


def test_absent_input_is_not_evidence_but_lowers_the_likelihood(em):
    mixture, case = Mixture(em, "m", integer_names=["Rank"]), {"Size": 1.5, "Label": "low"}
    items = "ClusterProbability('001'), PredictCaseLikelihood(NONNORMALIZED)"
    ((share, likelihood),) = fetch_rows(
        em, f"SELECT {items} FROM m NATURAL PREDICTION JOIN (SELECT 1.5 AS Size, 'low' AS Label) AS t"
    )
    assert share == pytest.approx(normalize_weights(mixture.compute_joint_probabilities(case))[0])
    missing = dict.fromkeys(get_inputs(select_first_cases()[0]))
    assert math.log(likelihood) == pytest.approx(
        math.log(sum(mixture.compute_joint_probabilities(missing | case)))
    )


def test_extreme_outlier_is_assigned_a_cluster(em):
    query = "SELECT ClusterProbability(), PredictCaseLikelihood(NONNORMALIZED), PredictProbability(Label)"
    ((share, likelihood, chance),) = fetch_rows(
        em, f"{query} FROM m NATURAL PREDICTION JOIN (SELECT 1e300 AS Size) AS t"
    )
    assert (share, likelihood) == (1, 0) and 0 < chance <= 1


def test_the_histogram_lists_every_cluster(em):
    result = em.execute(f"SELECT TOP 1 Cluster(), ClusterProbability(), PredictHistogram(Cluster()) {JOIN}")
    ((best, probability, table),) = result.fetchall()
    assert result.columns[0] == "$CLUSTER"
    assert table[0] == {"$CLUSTER": best, "$DISTANCE": 1 - probability, "$PROBABILITY": probability}
    shares = [row["$PROBABILITY"] for row in table]
    assert len(shares) == 4 and shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1)


def test_drillthrough_agrees_with_cluster(em):
    expected = fetch_column(em, f"SELECT t.Id {JOIN} WHERE Cluster() = 'Cluster 2'")
    assert fetch_column(em, "SELECT Id FROM m.CASES WHERE IsInNode('002')") == expected != []
    assert len(fetch_rows(em, "SELECT Id FROM m.CASES WHERE IsInNode('000')")) == 600


def test_a_renamed_cluster_keeps_its_name_until_training():
    con = connect_with_model()
    before = fetch_rows(con, f"SELECT Cluster(), ClusterProbability('Cluster 1') {JOIN}")
    con.execute("UPDATE m.CONTENT SET NODE_CAPTION = 'Regulars' WHERE NODE_UNIQUE_NAME = '001'")
    renamed = [(name.replace("Cluster 1", "Regulars"), share) for name, share in before]
    assert fetch_rows(con, f"SELECT Cluster(), ClusterProbability('regulars') {JOIN}") == renamed
    with pytest.raises(dmxlite.Error, match="no cluster 'Cluster 1'"):
        fetch_rows(con, f"SELECT ClusterProbability('Cluster 1') {JOIN}")
    con.execute("UPDATE m.CONTENT SET NODE_CAPTION = 'Regulars' WHERE NODE_UNIQUE_NAME = '002'")
    with pytest.raises(dmxlite.Error, match="several clusters named 'Regulars'"):
        fetch_rows(con, f"SELECT ClusterProbability('Regulars') {JOIN}")
    con.execute("DELETE FROM m.CONTENT; INSERT INTO m FROM m_data")
    assert fetch_rows(con, f"SELECT Cluster(), ClusterProbability('Cluster 1') {JOIN}") == before


def test_the_cluster_may_differ_by_row(em):
    query = f"SELECT ClusterProbability(Cluster()), ClusterProbability(), ClusterDistance(NULL) {JOIN}"
    assert all(named == best and nothing is None for named, best, nothing in fetch_rows(em, query))


def test_characteristics_restate_the_content(em):
    actual, cluster_rows = (
        fetch_records(em, "CALL GetClusterCharacteristics('m', '002', 0.05)"),
        Mixture(em, "m").clusters[1],
    )
    frequencies = [row["Frequency"] for row in actual]
    assert frequencies == sorted(frequencies, reverse=True) and min(frequencies) > 0.05
    assert {
        row["Values"]: (row["Frequency"], row["Support"]) for row in actual if row["Attributes"] == "Label"
    } == {
        state: approx_row((row["PROBABILITY"], round(row["SUPPORT"])))
        for state, row in cluster_rows["Label"].items()
        if row["PROBABILITY"] > 0.05
    }
    everyone = fetch_records(em, "CALL System.GetClusterCharacteristics('m', '', 0)")
    assert sum(row["Frequency"] for row in everyone if row["Attributes"] == "Size") == pytest.approx(1)
    low = next(row for row in everyone if row["Values"] == "low")
    assert low["Support"] == generate_cases()["Label"].to_pylist().count("low")


def test_discrimination_is_half_the_g_statistic(em):
    from scipy.stats import chi2_contingency

    first, *others = (cluster["Label"] for cluster in Mixture(em, "m").clusters)
    for name, rivals in (("002", others[:1]), ("", others)):
        table = [
            [
                sum(
                    row["SUPPORT"]
                    for distribution in group
                    for state, row in distribution.items()
                    if (state == "low") == side
                )
                for side in (True, False)
            ]
            for group in ([first], rivals)
        ]
        sign = np.sign(table[0][0] / sum(table[0]) - table[1][0] / sum(table[1]))
        statistic = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
        scores = {
            row[:2]: row[2]
            for row in fetch_rows(em, f"CALL GetClusterDiscrimination(m, '001', '{name}', 0, false)")
        }
        assert scores["Label", "low"] == pytest.approx(sign * statistic / 2)
    assert abs(fetch_rows(em, "CALL GetClusterDiscrimination('m', '001', '002', 0.0005, true)")[0][2]) == 100


def test_profiles_accept_a_count_above_the_cluster_count(em):
    query = "CALL GetClusterProfiles('m', '{}', 0.0005)"
    assert fetch_rows(em, query.format("30")) == fetch_rows(em, query.format(""))
    assert fetch_rows(em, query.format("3")) == fetch_rows(em, query.format("003"))
    with pytest.raises(dmxlite.ProgrammingError, match="no cluster '030'"):
        em.execute(query.format("030"))


def test_node_id_may_omit_leading_zeros(em):
    query = "SELECT Id FROM m.CASES WHERE IsInNode('{}')"
    assert fetch_rows(em, query.format("3")) == fetch_rows(em, query.format("003")) != []
    with pytest.raises(dmxlite.ProgrammingError, match="no node '30'"):
        fetch_rows(em, query.format("30"))


def test_description_keeps_the_digits_of_tiny_bounds(con):
    create_and_train(
        con, "m", "x DOUBLE CONTINUOUS", "Clustering(CLUSTER_COUNT = 1)", {"x": [1e-12, 3e-12] * 5}
    )
    low, _, high = fetch_content(con, "m")["001"]["NODE_DESCRIPTION"].split(" <=")
    assert (float(low), float(high)) == (1e-12, 3e-12)


def test_profiles_have_a_column_per_cluster(em):
    actual, mixture = fetch_records(em, "CALL GetClusterProfiles('m', 2147483647, 0)"), Mixture(em, "m")
    assert list(actual[0])[4:] == ["Marginal", "001", "002", "003", "004"]
    low = next(row for row in actual if row["AttributeValue"] == "low")
    mean = next(row for row in actual if (row["AttributeName"], row["ValueTag"]) == ("Size", "Mean"))
    nodes = [mixture.population, *mixture.clusters]
    assert list(low.values())[4:] == pytest.approx([node["Label"]["low"]["PROBABILITY"] for node in nodes])
    assert list(mean.values())[4:] == pytest.approx(
        [float(find_continuous_row(node["Size"])["ATTRIBUTE_VALUE"]) for node in nodes]
    )
    assert list(em.execute("CALL GetClusterProfiles('m', '003', 0.0005)").columns[4:]) == ["Marginal", "003"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("SELECT Cluster() FROM nb", "Naive_Bayes models have no Cluster"),
        ("SELECT PredictHistogram(Cluster()) FROM nb", "Naive_Bayes models have no Cluster"),
        ("SELECT PredictCaseLikelihood(RAW) FROM m", "does not take this argument"),
        ("SELECT PredictSequence(Items) FROM m", "Clustering models have no PredictSequence"),
        ("SELECT * FROM m.SAMPLE_CASES", "have no SAMPLE_CASES"),
        ("CALL GetClusterProfiles('nb', '', 0)", "needs a clustering model"),
        ("CALL GetClusterCharacteristics('m', '009', 0)", "no cluster '009'"),
        ("CALL GetClusterCharacteristics('m', '001', 2)", "threshold from 0 to 1"),
        ("CALL GetClusterDiscrimination('m', '', '', 0, true)", "needs a cluster to compare"),
    ],
)
def test_invalid_statements_raise(em, statement, message):
    create_and_train(
        em, "nb", "Colour TEXT DISCRETE, Label TEXT DISCRETE PREDICT", "Naive_Bayes", generate_cases()
    )
    with pytest.raises(dmxlite.Error, match=message):
        fetch_rows(em, statement)


def test_the_root_scores_the_bic(con):
    numbers = np.random.default_rng(0).normal(size=(2, 400)) + [0, 5] * 200
    create_and_train(
        con,
        "m",
        "x DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS",
        "Clustering(CLUSTER_COUNT = 2)",
        dict(zip("xy", numbers, strict=True)),
    )
    likelihood = np.log(fetch_column(con, f"SELECT PredictCaseLikelihood(NONNORMALIZED) {JOIN}")).sum()
    score = fetch_value(con, "SELECT MSOLAP_NODE_SCORE FROM m.CONTENT WHERE NODE_TYPE = 1")
    assert score == pytest.approx(likelihood - 9 / 2 * math.log(400), abs=0.1)
