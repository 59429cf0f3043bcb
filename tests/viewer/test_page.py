"""What a page holds, checked without a browser."""

import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import dmxlite
from support.example_models import ALGORITHM_NAMES, generate_example_cases, train_example
from support.queries import create_and_train, fetch_content, fetch_rows, fetch_value

HOLDOUT = "WITH HOLDOUT (30 PERCENT)"


def test_export_writes_the_same_page_each_time_with_the_library_notice(con, tmp_path):
    train_example(con, "Microsoft_Naive_Bayes")
    con.execute("EXPORT MINING MODEL m TO @path", {"path": str(tmp_path / "m.html")})
    html = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert html == con.view("m").html
    assert all(text in html for text in ("plotly.js v", "Permission is hereby granted", "default-src 'none'"))


def test_failed_export_writes_nothing(con, tmp_path):
    con.execute("CREATE MINING MODEL m (a TEXT DISCRETE, b TEXT DISCRETE PREDICT) USING Naive_Bayes")
    path = {"path": str(tmp_path / "m.html")}
    with pytest.raises(dmxlite.ProgrammingError, match="is not trained"):
        con.execute("EXPORT MINING MODEL m TO @path", path)
    with pytest.raises(dmxlite.ProgrammingError, match="no option DEPENDENCIES"):
        con.execute("EXPORT MINING MODEL m TO @path WITH DEPENDENCIES", path)
    assert not list(tmp_path.iterdir())


def test_the_plotly_package_is_not_imported():
    script = """
import sys, dmxlite
con = dmxlite.connect()
con.register("t", {"a": ["x", "y"], "b": ["u", "v"]})
con.execute("CREATE MINING MODEL m (a TEXT DISCRETE, b TEXT DISCRETE PREDICT) USING Naive_Bayes; INSERT INTO m FROM t")
assert con.view("m").html and "plotly" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ALGORITHM_NAMES)
def test_a_page_needs_no_cases(con, page_data, name):
    train_example(con, name, size=150)
    con.execute("DELETE FROM MINING STRUCTURE m_Structure.CASES")
    ids = page_data(con)[1]["Content"]["columns"]["NODE_UNIQUE_NAME"]
    assert ids == list(fetch_content(con, "m"))


@pytest.mark.parametrize("name", ["Linear_Regression", "Decision_Trees", "Neural_Network", "Clustering"])
def test_a_page_holds_no_case(con, page_data, name):
    random = np.random.default_rng(0)
    x = random.normal(size=300) + 1000
    y = 3 * x + random.normal(size=300)
    cases = {"Id": [f"person-{index}" for index in range(300)], "x": x, "y": y}
    name += " (CLUSTER_COUNT = 2)" * (name == "Clustering")
    create_and_train(
        con, "m", "Id TEXT KEY, x DOUBLE CONTINUOUS, y DOUBLE CONTINUOUS PREDICT", name, cases, HOLDOUT
    )
    text, tabs = page_data(con)
    assert "person-" not in text and not [
        item for item in y if y.min() < item < y.max() and str(item)[:12] in text
    ]
    (tested,) = tabs["Accuracy"]["targets"]
    assert min(tested["fit"]["cases"]) >= 10 and sum(tested["fit"]["cases"]) == 90


def test_the_fit_is_the_means_of_runs_of_sorted_estimates(con, page_data):
    train_example(con, "Microsoft_Linear_Regression")
    fit = page_data(con)[1]["Formula"]["targets"][0]["fit"]
    query = "SELECT Predict(Amount) AS e, t.Amount FROM m NATURAL PREDICTION JOIN example AS t ORDER BY e"
    runs = np.split(np.array(fetch_rows(con, query)), np.cumsum(fit["cases"], dtype=int)[:-1])
    assert len(runs) > 10
    assert fit["estimate"] == pytest.approx([run[:, 0].mean() for run in runs])
    assert fit["actual"] == pytest.approx([run[:, 1].mean() for run in runs])
    assert fit["deviation"] == pytest.approx([run[:, 1].std() for run in runs])


def test_a_holdout_with_no_case_to_test_is_explained(con, page_data):
    con.register("t", {"Id": range(40), "a": ["x", "y"] * 20, "b": ["u", "v"] * 20})
    con.execute(
        f"CREATE MINING STRUCTURE s (Id LONG KEY, a TEXT DISCRETE, b TEXT DISCRETE) {HOLDOUT}; INSERT INTO s FROM t"
    )
    training_id = fetch_value(con, "SELECT TOP 1 Id FROM s.CASES WHERE IsTrainingCase()")
    con.execute(
        f"ALTER MINING STRUCTURE s ADD MINING MODEL m (Id, a, b PREDICT) USING Naive_Bayes WITH FILTER (Id = {training_id}); INSERT INTO m"
    )
    assert "no case to be tested on" in page_data(con)[1]["Accuracy"]["targets"][0]["problem"]


@pytest.mark.parametrize("name", ["Logistic_Regression", "Neural_Network"])
def test_a_network_bar_is_the_change_in_the_predicted_log_odds(con, page_data, name):
    """In training no input is NULL, so one that a query leaves out stays at its mean."""
    cases = generate_example_cases()
    cases["Colour"] = [item or "grey" for item in cases["Colour"]]
    create_and_train(
        con, "m", "Colour TEXT DISCRETE, Band DOUBLE CONTINUOUS, Label TEXT DISCRETE PREDICT", name, cases
    )
    (target,) = page_data(con)[1]["Inputs"]["targets"]
    first, second = target["outcomes"][:2]

    def log_odds(column, input_value):
        chances = f"PredictProbability(Label, '{first}'), PredictProbability(Label, '{second}')"
        ((p, q),) = fetch_rows(
            con,
            f"SELECT {chances} FROM m NATURAL PREDICTION JOIN (SELECT @x AS {column}) AS t",
            {"x": input_value},
        )
        return np.log(p / q)

    base = log_odds("Band", float(cases["Band"].mean()))
    assert len(target["settings"]) == 6
    for (column, input_value, _), changes in zip(target["settings"], target["changes"], strict=True):
        assert changes[0] - changes[1] == pytest.approx(log_odds(column, input_value) - base, abs=1e-3)


def test_a_network_bar_stays_within_the_training_range(con, page_data):
    gain = np.where(np.arange(400) % 10, 0.0, 100.0)  # mean 10, standard deviation 30
    cases = {"gain": gain, "y": np.where(gain > 0, "hi", "lo")}
    create_and_train(
        con, "m", "gain DOUBLE CONTINUOUS, y TEXT DISCRETE PREDICT", "Logistic_Regression", cases
    )
    (target,) = page_data(con)[1]["Inputs"]["targets"]
    assert [value for _, value, _ in target["settings"]] == pytest.approx([40, 0])


def test_link_strength_is_entropy_reduction(con, page_data):
    cases = {'a "<&': ["x", "y"] * 100, "b": ["u", "v", "u", "w"] * 50}
    create_and_train(con, "m", '[a "<&] TEXT DISCRETE, b TEXT DISCRETE PREDICT', "Decision_Trees", cases)
    assert page_data(con)[1]["Dependencies"]["links"] == [['a "<&', "b", pytest.approx(1 / 1.5)]]


def test_missing_targets_do_not_add_link_strength(con, page_data):
    cases = {"a": list("xxyyyy") * 50, "b": [-1.0, 3.0, 5.0, 5.0, None, None] * 50}
    create_and_train(con, "m", "a TEXT DISCRETE, b DOUBLE CONTINUOUS PREDICT", "Decision_Trees", cases)
    assert page_data(con)[1]["Dependencies"]["links"] == [["a", "b", pytest.approx(4 / 6)]]


def test_profiles_are_the_shares_among_each_outcome(con, page_data):
    cases = generate_example_cases()
    create_and_train(con, "m", "Colour TEXT DISCRETE, Label TEXT DISCRETE PREDICT", "Naive_Bayes", cases)
    (target,) = page_data(con)[1]["Profiles"]["targets"]
    (colour,), pairs = target["attributes"], Counter(zip(cases["Label"], cases["Colour"], strict=True))
    for group, shares in zip(target["groups"], colour["shares"][1:], strict=True):
        expected = [
            pairs[group["name"], state] / cases["Label"].count(group["name"]) for state in colour["states"]
        ]
        assert shares == pytest.approx(expected, abs=1e-6)


def test_renamed_clusters_and_their_transitions(con, page_data):
    train_example(con, "Microsoft_Sequence_Clustering")
    con.execute("UPDATE m.CONTENT SET NODE_CAPTION = 'Regulars' WHERE NODE_UNIQUE_NAME = '1'")
    tabs = page_data(con)[1]
    assert tabs["Profiles"]["targets"][0]["groups"][0]["name"] == "Regulars"
    states, (everyone, *_) = tabs["Transitions"]["states"], tabs["Transitions"]["chains"]
    paths = [[None, *(row["Item"] for row in basket), None] for basket in generate_example_cases()["Items"]]
    steps = Counter(step for path in paths for step in pairwise(path))
    visits = Counter(source for source, _ in steps.elements())
    actual = {(states[a], states[b]): probability for a, b, probability in everyone["steps"]}
    assert actual == pytest.approx({step: count / visits[step[0]] for step, count in steps.items()})
    assert everyone["visits"] == pytest.approx([visits[state] / len(paths) for state in states])


@pytest.mark.parametrize("min_size", [1, 2, 3])
def test_rule_items_survive_ambiguous_captions(con, page_data, min_size):
    cases = {
        "Id": range(40),
        "Kind": ["Existing"] * 40,
        "Items": [[{"Item": "a, b -> c"}, {"Item": "d"}]] * 40,
    }
    columns = "Id LONG KEY, Kind TEXT DISCRETE, Items TABLE PREDICT (Item TEXT KEY)"
    create_and_train(con, "m", columns, f"Association_Rules (MINIMUM_ITEMSET_SIZE = {min_size})", cases)
    data = page_data(con)[1]["Rules"]

    def caption(item):
        text = data["items"][item]
        return text if text.endswith(" = Existing") else f"{text} = Existing"

    sets = [", ".join(map(caption, data["members"][start:end])) for start, end in pairwise(data["offsets"])]
    actual = [
        f"{sets[left]} -> {caption(right)}" for left, right in zip(data["left"], data["right"], strict=True)
    ]
    assert actual and actual == [
        node["NODE_CAPTION"] for node in fetch_content(con, "m").values() if node["NODE_TYPE"] == 8
    ]
    assert {"Kind = Existing", "a, b -> c", "d"} <= set(data["items"])


def test_omissions_are_counted(con, page_data, monkeypatch, tmp_path):
    monkeypatch.setattr("dmxlite.viewer.outline.MAX_NODES", 12)
    monkeypatch.setattr("dmxlite.viewer.outline.MAX_ROWS", 20)
    monkeypatch.setattr("dmxlite.viewer.trees.MAX_NODES", 10)
    train_example(con, "Microsoft_Decision_Trees")
    nodes, tabs = fetch_content(con, "m"), page_data(con)[1]
    outline = tabs["Content"]
    assert outline["parents"].count(-1) == 1 and outline["offsets"][-1] <= 20
    cut = sum(outline["lengths"]) - outline["offsets"][-1]
    assert outline["omissions"] == f"{len(nodes) - 12} nodes, {cut} distribution rows"
    drawn = [node for tree in tabs["Tree"]["targets"] for node in tree["nodes"]]
    assert all((node["parent"] < 0) == (node["caption"] == "All") for node in drawn)
    assert tabs["Tree"]["omissions"] == f"{len(nodes) - 1 - len(drawn)} small nodes"
    notices = con.execute("EXPORT MINING MODEL m TO @path", {"path": str(tmp_path / "m.html")}).notices
    assert f"the page's Content tab leaves out {outline['omissions']}" in notices


def test_the_adventureworks_rule(con, page_data, data):
    orders, lines = (
        str(data / "adventureworks" / f"vAssocSeq{name}.parquet") for name in ("Orders", "LineItems")
    )
    con.execute(
        "CREATE MINING MODEL m (OrderNumber TEXT KEY, Lines TABLE PREDICT (Model TEXT KEY)) USING Association_Rules;"
        f"INSERT INTO m FROM SHAPE {{'{orders}'}} APPEND ({{'{lines}'}} RELATE OrderNumber TO OrderNumber) AS Lines"
    )
    links = {
        (source, target): strength for source, target, strength in page_data(con)[1]["Dependencies"]["links"]
    }
    assert links["Touring Tire", "Touring Tire Tube"] == pytest.approx(1.4372, abs=1e-4)
    assert links["Touring Tire Tube", "Touring Tire"] == pytest.approx(1.9390, abs=1e-4)
