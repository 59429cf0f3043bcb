"""The pages in headless Chromium, opened as files."""

import re
from dataclasses import replace

import numpy as np
import pytest

from dmxlite.algorithms import registry
from dmxlite.algorithms.base import View
from support.example_models import ALGORITHM_NAMES, build_example_columns, generate_example_cases
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value, generate_with_moments

pytestmark = pytest.mark.xdist_group("browser")

HOLDOUT = "WITH HOLDOUT (30 PERCENT)"
TABS = {
    "Additive_Model": "Terms Accuracy Content",
    "Microsoft_Association_Rules": "Rules Itemsets Dependencies Accuracy Content",
    "Microsoft_Clustering": "Profiles Discrimination Diagram Accuracy Content",
    "Microsoft_Decision_Trees": "Tree Dependencies Accuracy Content",
    "Microsoft_Linear_Regression": "Formula Dependencies Accuracy Content",
    "Microsoft_Logistic_Regression": "Inputs Dependencies Accuracy Content",
    "Microsoft_Naive_Bayes": "Profiles Discrimination Dependencies Accuracy Content",
    "Microsoft_Neural_Network": "Inputs Dependencies Accuracy Content",
    "Microsoft_Sequence_Clustering": "Profiles Transitions Discrimination Diagram Accuracy Content",
    "Microsoft_Time_Series": "Forecast Content",
}
MARKUP = [
    "</script><script>window.ran=1</script>",
    '<img src=x onerror="window.ran=1">',
    "<b>&amp;</b> %{x} $a$ <!--",
    "__proto__",
    "<a href='x'>\u2028😀</a>",
]
MARKUP_NAME = "<i>%{y}</i>&lt;</title>"


def train_example(con, name, cases, rename=lambda columns: columns):
    options = "" if name == "Microsoft_Time_Series" else HOLDOUT
    create_and_train(
        con, "m", rename(build_example_columns(registry.find_algorithm(name))), name, cases, options
    )


def generate_markup_cases():
    """The example cases, with markup for every state, every item and the names of both targets."""
    cases = generate_example_cases(300)
    items = dict(zip(["tea", "jam", "bread", "milk", "soap"], MARKUP, strict=True))
    labels = dict(zip(["low", "middle", "high"], MARKUP, strict=False))
    cases["Items"] = [[row | {"Item": items[row["Item"]]} for row in basket] for basket in cases["Items"]]
    cases[f"Label{MARKUP_NAME}"] = [labels[item] for item in cases.pop("Label")]
    cases[f"Amount{MARKUP_NAME}"] = cases.pop("Amount")
    return cases


@pytest.mark.parametrize("name", ALGORITHM_NAMES)
def test_every_tab_is_accessible_and_shows_markup_as_text(con, reader, name):
    train_example(
        con, name, generate_markup_cases(), lambda text: re.sub("(Label|Amount)", rf"[\1{MARKUP_NAME}]", text)
    )
    con.execute(f"RENAME MINING MODEL m TO [{MARKUP_NAME}]")
    page_text = reader.open(con, MARKUP_NAME).visit_all_tabs()
    assert reader.list_tabs() == ["Summary", *TABS.get(name, "Accuracy Content").split()]
    assert not re.search(r"\b(undefined|NaN|null|Infinity)\b|\[object", page_text)
    assert reader.driver.title == MARKUP_NAME and MARKUP_NAME in page_text
    if name not in ("Microsoft_Time_Series", "Microsoft_Linear_Regression"):
        assert all(text in page_text for text in MARKUP[:3])
    assert reader.run("return [window.ran, document.querySelectorAll('img, a, b > b').length]") == [None, 0]
    # axe is slow, so it checks the tabs that all algorithms share on one of them.
    shared_tabs = ("Summary", "Dependencies", "Accuracy", "Content")
    assert reader.audit_all_tabs(() if name == "Microsoft_Decision_Trees" else shared_tabs) == []


def test_chart_labels_stay_text(con, reader):
    names = MARKUP[2], "<a href='x'>y</a>", "1.50"
    steps = [[{"Step": index, "Page": names[(case + index) % 3]} for index in range(2)] for case in range(60)]
    columns = "Id LONG KEY, Path TABLE PREDICT (Step LONG KEY SEQUENCE, Page TEXT DISCRETE)"
    create_and_train(
        con, "m", columns, "Sequence_Clustering (CLUSTER_COUNT = 1)", {"Id": range(60), "Path": steps}
    )
    reader.open(con).open_tab("Transitions").set("As", "Matrix")
    assert sorted(reader.get_texts("tbody th")) == sorted(["Start", *names])

    sales = {"Shop": np.repeat(names, 20), "Day": np.tile(np.arange(20), 3), MARKUP_NAME: np.arange(60.0) % 7}
    columns = f"Shop TEXT KEY, Day LONG KEY TIME, [{MARKUP_NAME}] DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Time_Series", sales)
    reader.open(con).set("Series", "All together")
    assert sorted(reader.get_texts(".legendtext")) == sorted(names)
    assert reader.get_texts(".ytitle") == [MARKUP_NAME]
    reader.run("Plotly.Fx.hover(document.querySelector('.js-plotly-plot'), {xval: 3})")
    assert all(name in reader.wait_until_idle().get_texts(".hoverlayer")[0] for name in names)


@pytest.mark.parametrize("name", ALGORITHM_NAMES)
def test_a_model_that_learned_nothing_has_a_page(con, reader, name):
    cases = {key: [values[0]] * 12 for key, values in generate_example_cases(12).items()} | {"Id": range(12)}
    train_example(con, name, cases)
    assert not re.search(r"\b(undefined|NaN|null|Infinity)\b", reader.open(con).visit_all_tabs())


def test_a_tenth_algorithm_gets_its_content_and_its_accuracy(con, reader, monkeypatch):
    tenth = replace(registry.find_algorithm("Naive_Bayes"), name="Tenth", view=View.OUTLINE)
    train_example(con, "Microsoft_Naive_Bayes", generate_example_cases(200))
    monkeypatch.setattr("dmxlite.planner.context.find_algorithm", lambda name: tenth)
    assert reader.open(con).list_tabs() == ["Summary", "Accuracy", "Content"]
    id = fetch_value(
        con, "SELECT TOP 1 NODE_UNIQUE_NAME FROM m.CONTENT WHERE NODE_TYPE = 11 AND NODE_SUPPORT > 20"
    )
    reader.open_tab("Content").set("Find a caption or a node ID", id)
    expected = fetch_rows(
        con,
        f"SELECT FLATTENED (SELECT ATTRIBUTE_VALUE, [SUPPORT] FROM NODE_DISTRIBUTION) FROM m.CONTENT WHERE NODE_UNIQUE_NAME = '{id}'",
    )
    assert [(row[1], float(row[2])) for row in reader.get_table_rows()] == expected


def test_the_policy_forbids_requests_and_foreign_scripts(con, reader):
    train_example(con, "Microsoft_Linear_Regression", generate_example_cases(100))
    reader.open(con)
    assert reader.run("return performance.getEntriesByType('resource').length") == 0
    fetched = reader.driver.execute_async_script(
        """document.head.append(Object.assign(document.createElement("script"), {text: "window.ran = 1"}));
        fetch("data:,x").then(() => true, () => false).then(arguments[0]);"""
    )
    assert not fetched and reader.run("return window.ran") is None
    console_messages = reader.read_console_messages()
    assert console_messages and all("Content Security Policy" in item for item in console_messages)


def test_the_formula_is_centred_in_a_notebook_frame(con, reader):
    age, income = generate_with_moments(
        500, 45.4269617936399, 126.969442359327, 57220.8876687257, 1041275619.52776, 471.687717702463
    )
    columns = "Age DOUBLE CONTINUOUS, [Yearly Income] DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Linear_Regression", {"Age": age, "Yearly Income": income})
    reader.load(f"<!doctype html><meta charset=utf-8>{con.view('m')._repr_html_()}")
    reader.driver.switch_to.frame(0)
    assert reader.wait_until_idle().open_tab("Formula").get_texts(".formula") == [
        "Yearly Income = 57,220.888 + 471.68772 × (Age − 45.426962)"
    ]
    assert 15 <= len(reader.find(".scatterlayer .point")) <= 20


def test_tree_formula_states_its_bounds(con, reader):
    columns = "x DOUBLE CONTINUOUS REGRESSOR, y DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Decision_Trees", {"x": np.arange(101.0), "y": 2 * np.arange(101.0)})
    (formula,) = reader.open(con).get_texts(".formula")
    assert formula.endswith("clipped to [-50, 250]")


def test_large_tree_collapses_and_renders_only_visible_nodes(con, reader):
    a, b = np.indices((72, 72)).reshape(2, -1).repeat(12, axis=1)
    outcomes = np.random.default_rng(0).random((72, 72)) < np.linspace(0.15, 0.85, 72)[:, None]
    columns = "a LONG DISCRETE, b LONG DISCRETE, y BOOLEAN DISCRETE PREDICT"
    create_and_train(
        con, "m", columns, "Decision_Trees (SPLIT_METHOD = 2)", {"a": a, "b": b, "y": outcomes[a, b]}
    )
    nodes = fetch_value(con, "SELECT COUNT(*) FROM m.CONTENT") - 1
    assert nodes > 5000 and f"{nodes:,} nodes" in reader.open(con).get_texts(".hint")
    reader.set("Levels", 3)
    assert 5 < len(reader.find(".node")) < 100
    reader.run("document.querySelector('.extent').parentNode.scrollTop = 1e9")
    last = fetch_rows(con, "SELECT NODE_CAPTION, NODE_UNIQUE_NAME, NODE_DESCRIPTION FROM m.CONTENT")[-1]
    reader.wait_until_idle().wait_until_idle().find(".face")[-1].click()
    assert reader.get_texts("aside :is(h2, code)") == list(last[:2]) and last[2] in reader.get_texts(
        "aside p"
    )
    assert reader.set("Levels", 1).get_texts(".node b") == ["All"]
    reader.find(".fold")[0].click()
    assert len(reader.find(".node")) > 5


def test_rules_sort_filter_and_page_as_the_content_does(con, reader):
    bought = np.random.default_rng(0).random((400, 12)) < 0.5
    baskets = [[{"Item": f"item {chr(97 + index)}"} for index in np.flatnonzero(item)] for item in bought]
    columns = "Id LONG KEY, Items TABLE PREDICT (Item TEXT KEY)"
    create_and_train(con, "m", columns, "Association_Rules", {"Id": range(400), "Items": baskets})
    rules = "FROM m.CONTENT WHERE NODE_TYPE = 8"

    def get_visible_rules():
        script = "[...item.querySelectorAll('.chip')].map(chip => chip.textContent + ' = Existing')"
        return [
            f"{', '.join(items[:-1])} -> {items[-1]}" for items in reader.map_elements("tbody tr", script)
        ]

    importance = dict(fetch_rows(con, f"SELECT NODE_CAPTION, MSOLAP_NODE_SCORE {rules}"))
    reader.open(con)
    first = get_visible_rules()
    reader.find(".pager button")[1].click()
    best = sorted(importance.values(), reverse=True)[:200]
    assert [importance[item] for item in first + get_visible_rules()] == pytest.approx(best, abs=1e-6)

    for order in ("DESC", "ASC"):
        reader.find("th button")[5].click()
        supports = fetch_column(con, f"SELECT TOP 100 NODE_SUPPORT {rules} ORDER BY NODE_SUPPORT {order}")
        assert [float(row[5]) for row in reader.get_table_rows()] == supports
    reader.find("th button")[0].click()
    assert get_visible_rules()[0].startswith("item a = Existing ->")

    reader.set("Items, between commas", "ITEM a, item c").set("in", "If").set("Probability % ≥", 50)
    likely = fetch_column(con, f"SELECT NODE_CAPTION {rules} AND NODE_PROBABILITY >= 0.5")
    expected = {item for item in likely if {"a", "c"} <= set(re.findall(r"item (\w)", item.split("->")[0]))}
    assert expected and set(get_visible_rules()) == expected


def test_discrimination_matches_the_procedure(con, reader):
    train_example(con, "Microsoft_Naive_Bayes", generate_example_cases())
    reader.open(con)
    reader.open_tab("Discrimination").set("Target", "Label")
    for first, second in (("low", "high"), ("high", "low")):
        reader.set("Compare", first).set("against", second)
        expected = fetch_rows(
            con, f"CALL GetAttributeDiscrimination(m, 'Label', '{first}', 1, '{second}', 1)"
        )
        actual = [
            (
                name,
                state.replace("(missing)", "Missing").removeprefix("'"),
                float(score) * (1 if side == first else -1),
            )
            for name, state, side, score in reader.download_csv()[1:]
        ]
        assert actual == [(name, state, pytest.approx(score)) for name, state, score in expected]


def test_the_forecast_and_its_band_are_the_predictions(con, reader):
    train_example(con, "Microsoft_Time_Series", generate_example_cases(80))
    reader.open(con).set("Steps ahead", 5)
    (traces,) = reader.map_elements(".js-plotly-plot", "item.data.map(({name, x, y}) => [name, [x, y]])")
    query = "SELECT FLATTENED (SELECT $TIME, Amount, PredictStdev(Amount) FROM PredictTimeSeries(Amount, 5)) FROM m"
    times, mean, deviation = np.array(fetch_rows(con, query)).T
    assert np.array(dict(traces)["Forecast"]) == pytest.approx(np.array([times, mean]))
    assert dict(traces)["95% band"][1][1:] == pytest.approx(
        [*mean + 1.96 * deviation, *(mean - 1.96 * deviation)[::-1]]
    )


def test_click_highlights_links_of_dependency_node(con, reader):
    columns = "Colour TEXT DISCRETE, Band DOUBLE DISCRETIZED, Label TEXT DISCRETE PREDICT"
    create_and_train(con, "m", columns, "Naive_Bayes", generate_example_cases())
    names = reader.open(con).open_tab("Dependencies").wait_until_idle().get_texts(".pill text")
    reader.find(".pill")[names.index("Colour")].click()
    assert sorted(reader.get_texts(".pill:not(.faded) text")) == ["Colour", "Label"]
    strongest = fetch_value(con, "SELECT TOP 1 ATTRIBUTE_NAME FROM m.CONTENT ORDER BY MSOLAP_NODE_SCORE DESC")
    assert reader.set("Strongest links", 1).get_texts(".pill text") == [strongest, "Label"]
