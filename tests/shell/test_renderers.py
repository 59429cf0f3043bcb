import math
import re
from dataclasses import replace

import numpy as np
import pytest

from dmxlite.algorithms.base import View
from dmxlite.algorithms.registry import find_algorithm
from dmxlite.shell import renderers
from dmxlite.shell.browse import Browser
from dmxlite.shell.commands import run_command
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import align_columns, format_attribute_value, format_percent
from dmxlite.shell.samples import SUGGESTIONS, load_demo
from dmxlite.shell.session import Shell
from dmxlite.shell.settings import Settings
from dmxlite.shell.terminal import measure_width, strip_colors
from support.example_models import ALGORITHM_NAMES
from support.queries import create_and_train, fetch_content, fetch_rows, fetch_value, generate_with_moments

MORE_MODELS = """
CREATE MINING MODEL Logit PREDICT Region FROM customers USING Logistic_Regression;
CREATE MINING MODEL Scores PREDICT BikeBuyer FROM customers USING Additive_Model;
CREATE MINING MODEL Paths (
    OrderId LONG KEY, Items TABLE PREDICT (LineNumber LONG KEY SEQUENCE, Product TEXT DISCRETE PREDICT)
) USING Sequence_Clustering (CLUSTER_COUNT = 2);
INSERT INTO Paths FROM SHAPE {orders} APPEND ({order_lines} RELATE OrderId TO OrderId) AS Items;
CREATE MINING MODEL Nested (Region TEXT KEY, History TABLE (Month DATE KEY TIME, Units DOUBLE CONTINUOUS PREDICT))
USING Time_Series (PERIODICITY_HINT = '{12}');
INSERT INTO Nested FROM SHAPE {SELECT DISTINCT Region FROM monthly_sales}
APPEND ({monthly_sales} RELATE Region TO Region) AS History;
"""


@pytest.fixture(scope="module")
def shell():
    shell = Shell(Settings(), run_command)
    load_demo(shell)
    shell.run([MORE_MODELS])
    return shell


@pytest.fixture
def demo(shell):
    return shell.connection


def render_plain(con, model, width=None):
    return strip_colors(renderers.render_model(con, model, width))


def test_what_the_demo_suggests_runs(shell, capsysbinary):
    for suggestion in SUGGESTIONS:
        if not suggestion.startswith(".browse"):
            shell.run([suggestion])
            assert capsysbinary.readouterr().out.count(b"\n") > 5


@pytest.mark.parametrize("width", [80, 200])
def test_every_algorithm_is_drawn_and_browsed_within_the_screen(demo, width):
    models = demo.models().fetchall()
    assert {row[1] for row in models} >= set(ALGORITHM_NAMES)
    for name, *_ in models:
        lines = render_plain(demo, name, width).splitlines()
        assert 5 < len(lines) < 70
        browser = Browser(ModelContent(demo, name))
        for _ in range(30):
            browser.expand_node()
            browser.move_cursor(1)
            lines += (screen := browser.render_screen(width, 24))
            assert len(screen) == 24
        assert max(map(measure_width, lines)) <= width, name


def test_a_tree_has_a_bar_per_node(demo):
    actual = re.findall(
        r"^[│├└ ]*(.+?)  +([\d,]+)  \S{12} +(\d+)%$", render_plain(demo, "Buyers"), re.MULTILINE
    )
    nodes = fetch_rows(
        demo,
        "SELECT FLATTENED NODE_CAPTION, NODE_SUPPORT, (SELECT PROBABILITY FROM NODE_DISTRIBUTION "
        "WHERE ATTRIBUTE_VALUE = 'Yes') FROM Buyers.CONTENT WHERE NODE_TYPE > 1",
    )
    assert actual == [
        (caption, f"{cases:,.0f}", f"{100 * probability:.0f}") for caption, cases, probability in nodes
    ]


def test_large_tree_is_collapsed_with_omitted_count(con):
    x = np.arange(6000) % 200
    frame = {"a": x // 20, "b": x % 20, "y": np.random.default_rng(0).integers(0, 3, 200)[x]}
    create_and_train(
        con, "m", "a LONG DISCRETE, b LONG DISCRETE, y LONG DISCRETE PREDICT", "Decision_Trees", frame
    )
    text = render_plain(con, "m", 80)
    collapsed_count = sum(map(int, re.findall(r"\[\+(\d+)\]", text)))
    assert f"{collapsed_count} more nodes" in text
    assert (
        text.count("%") + collapsed_count
        == render_plain(con, "m").count("%")
        == len(fetch_content(con, "m")) - 1
    )


def test_the_formula_is_centred_as_in_the_legend_of_ssas(con):
    age, income = generate_with_moments(
        2000, 45.4269617936399, 126.97, 57220.8876687257, 1.04e9, 471.687717702463
    )
    columns = "Age DOUBLE CONTINUOUS, [Yearly Income] DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Linear_Regression", {"Age": age, "Yearly Income": income})
    assert "Yearly Income = 57,220.888 + 471.68772*(Age - 45.426962)" in render_plain(con, "m")


def test_tree_formula_states_its_bounds(con):
    columns = "x DOUBLE CONTINUOUS REGRESSOR, y DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Decision_Trees", {"x": np.arange(101.0), "y": 2 * np.arange(101.0)})
    assert "clipped to [-50, 250]" in render_plain(con, "m")


def test_naive_bayes_starts_with_its_strongest_input(demo):
    best = fetch_value(demo, "SELECT TOP 1 ATTRIBUTE_NAME FROM Bayes.CONTENT ORDER BY MSOLAP_NODE_SCORE DESC")
    assert render_plain(demo, "Bayes").splitlines()[4].startswith(best)


def test_a_networks_effects_are_those_of_its_predictions(con):
    random = np.random.default_rng(0)
    x, kind = random.normal(50, 10, 2000), random.choice(["a", "b"], 2000)
    frame = {
        "x": x,
        "kind": kind,
        "y": np.where(x + 9 * (kind == "a") + random.normal(0, 10, 2000) > 55, "hi", "lo"),
    }
    create_and_train(
        con, "m", "x DOUBLE CONTINUOUS, kind TEXT DISCRETE, y TEXT DISCRETE PREDICT", "Neural_Network", frame
    )

    def predict_log_odds(case):
        probability = fetch_value(
            con, f"SELECT PredictProbability(y, 'hi') FROM m NATURAL PREDICTION JOIN (SELECT {case}) t"
        )
        return math.log(probability / (1 - probability))

    centre = predict_log_odds(f"{x.mean()} AS x")
    for label, case in (("x high (+1 sd)", f"{x.mean() + x.std()} AS x"), ("kind = a", "'a' AS kind")):
        match = re.search(rf"{re.escape(label)} +hi +([\d.]+)", render_plain(con, "m"))
        assert float(match[1]) == pytest.approx(predict_log_odds(case) - centre, abs=0.02)


def test_network_inputs_are_clipped_to_training_range(con):
    gain = np.where(np.arange(400) % 10, 0.0, 100.0)  # mean 10, standard deviation 30
    frame = {
        "id": np.arange(400),
        "gain": gain,
        "day": np.datetime64("2024-01-01") - gain.astype("timedelta64[D]"),
        "items": [[{"item": "tea (a).b", "cups": cups}] for cups in gain],
        "y": np.where(gain > 0, "hi", "lo"),
    }
    columns = """id LONG KEY, gain DOUBLE CONTINUOUS, [day] DATE CONTINUOUS,
        items TABLE (item TEXT KEY, cups DOUBLE CONTINUOUS), y TEXT DISCRETE PREDICT"""
    create_and_train(con, "m", columns, "Logistic_Regression", frame)
    assert set(re.findall(r"(\w+ \w+) \(([-+.\d]+) sd\)", render_plain(con, "m"))) == {
        *[("gain high", "+1"), ("gain low", "-0.33"), ("cups high", "+1"), ("cups low", "-0.33")],
        *[("day high", "+0.33"), ("day low", "-1")],
    }


def test_clusters_rules_paths_and_forecasts_show_the_patterns_of_the_shop(demo):
    assert re.search(r"Occupation = Retired \(\d+%\),\s+high Age", render_plain(demo, "Segments"))
    assert re.search(r"Road Tire → Road Tube +242 ", render_plain(demo, "Carts"))
    assert "Mountain Tire → Mountain Tube" in render_plain(demo, "Paths")
    step = fetch_rows(demo, "SELECT FLATTENED PredictTimeSeries(Units) FROM Sales WHERE Region = 'Europe'")[
        0
    ][1]
    for model in ("Sales", "Nested"):
        assert re.search(rf"Europe:Units +2025-01-01 +{step:.1f} +[▁-█]{{12}}", render_plain(demo, model))


def test_outline_view_renders_any_content(demo, monkeypatch):
    algorithm = replace(find_algorithm("Linear_Regression"), view=View.OUTLINE)
    monkeypatch.setattr(renderers, "find_algorithm", lambda name: algorithm)
    assert re.search(r"└ All +regression tree +3,000", render_plain(demo, "Wages"))


EDGE_CASES = {
    "k": list(range(60)),
    "t": ["\x1b[2J\n界", None, "b"] * 20,
    "n": [1.0, None, 3.0] * 20,
    "d": np.datetime64("2024-01-01") + np.arange(60).astype("timedelta64[D]"),
    "one": ["same"] * 60,
}


CATEGORICAL_ALGORITHMS = [
    *("Association_Rules", "Clustering", "Decision_Trees", "Logistic_Regression"),
    *("Naive_Bayes", "Neural_Network", "Sequence_Clustering"),
]
ALGORITHMS_BY_COLUMNS = {
    "n LONG DISCRETE, t TEXT DISCRETE PREDICT": CATEGORICAL_ALGORITHMS,
    "t TEXT DISCRETE, one TEXT DISCRETE PREDICT": CATEGORICAL_ALGORITHMS,
    "one TEXT DISCRETE, t TEXT DISCRETE PREDICT": CATEGORICAL_ALGORITHMS,
    "d DATE DISCRETIZED, t TEXT DISCRETE MODEL_EXISTENCE_ONLY PREDICT": CATEGORICAL_ALGORITHMS,
    "n DOUBLE CONTINUOUS REGRESSOR, d DATE CONTINUOUS PREDICT": ["Decision_Trees"],
    "d DATE CONTINUOUS REGRESSOR, k DOUBLE CONTINUOUS PREDICT, n DOUBLE CONTINUOUS PREDICT": [
        "Decision_Trees",
        "Linear_Regression",
    ],
}


@pytest.mark.parametrize(
    ("columns", "algorithm"),
    [(columns, name) for columns, names in ALGORITHMS_BY_COLUMNS.items() for name in names],
)
def test_edge_case_models_render_without_control_characters(con, columns, algorithm):
    create_and_train(con, "m", columns, algorithm, EDGE_CASES)
    lines = render_plain(con, "m", 80).split("\n")
    assert algorithm in lines[0]
    browser = Browser(ModelContent(con, "m"))
    for _ in range(12):
        browser.expand_node()
        browser.move_cursor(1)
        lines += browser.render_screen(80, 24)
    assert all(strip_colors(line).isprintable() for line in lines)


def test_the_mean_of_a_date_is_drawn_as_a_date(con):
    days = np.datetime64("2020-01-01") + np.repeat([0, 2, 1000, 1002], 20).astype("timedelta64[D]")
    cases = {"Day": days, "Kind": np.repeat(["old", "new"], 40)}
    create_and_train(
        con, "c", "Day DATE CONTINUOUS, Kind TEXT DISCRETE", "Clustering (CLUSTER_COUNT = 2)", cases
    )
    create_and_train(con, "t", "Day DATE CONTINUOUS PREDICT, Kind TEXT DISCRETE", "Decision_Trees", cases)
    for model in ("c", "t"):
        assert re.search("2020-01-0[12]", renderers.render_model(con, model, None))


def test_dates_in_formulas_bars_and_forecasts(con):
    step = np.arange(80)
    ordered = np.datetime64("2020-01-01") + step.astype("timedelta64[D]")
    cases = {
        "Step": step,
        "Ordered": ordered,
        "Kind": step % 2,
        "Due": ordered + np.timedelta64(300, "D") * (step % 2),
    }
    columns = "Ordered DATE CONTINUOUS REGRESSOR, Kind LONG DISCRETE, Due DATE CONTINUOUS PREDICT"
    create_and_train(con, "t", columns, "Decision_Trees", cases)
    tree = strip_colors(renderers.render_model(con, "t", None))
    assert "Due = 2020-02-09 + 1*(Ordered - 2020-02-09)" in tree
    assert "2020-02-09  ············" in tree and "2020-12-06  ████████████" in tree
    create_and_train(con, "s", "Step LONG KEY TIME, Ordered DATE CONTINUOUS PREDICT", "Time_Series", cases)
    assert re.search(r"2020-03-2[01]  ▁\S+█", strip_colors(renderers.render_model(con, "s", None)))


def test_labels_and_figures_keep_their_distinctions():
    assert list(map(format_percent, (710 / 713, 1, 0.001, 0))) == [">99%", "100%", "<1%", "0%"]
    assert (format_attribute_value(2012, 3), format_attribute_value(1000.06, 0.2)) == ("2012", "1000.06")
    lines = align_columns([[f"a very long name of the year {year}"] for year in (2023, 2024)], "<", 15)
    assert lines == ["a very lo… 2023", "a very lo… 2024"]
