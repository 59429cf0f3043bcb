"""The printed and downloaded figures, against the content, the procedures and predictions."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest

from support.example_models import generate_example_cases
from support.queries import create_and_train, fetch_column, fetch_rows, fetch_value

pytestmark = pytest.mark.xdist_group("browser")

HOLDOUT = "WITH HOLDOUT (30 PERCENT)"


def evaluate_formula(text, cases):
    """Evaluate a printed formula on the columns `cases`. A difference of dates is in days."""
    estimate = float(re.search(r"= (\S+)", text)[1].replace(",", ""))
    for sign, coefficient, name, mean_sign, mean in re.findall(
        r"([+−]) (\S+) × \((\w+) ([+−]) (.+?)\)", text
    ):
        if isinstance(cases[name][0], datetime):
            offset = np.array([(day - datetime.fromisoformat(mean)) / timedelta(1) for day in cases[name]])
        else:
            offset = cases[name] + float((mean_sign + mean).replace("−", "-").replace(",", ""))
        estimate += float((sign + coefficient).replace("−", "-").replace(",", "")) * offset
    return estimate


@pytest.mark.parametrize("name", ["Linear_Regression", "Decision_Trees"])
def test_printed_formula_reproduces_predictions(con, reader, name):
    a, b, days, noise = np.random.default_rng(0).random((4, 300))
    cases = {
        "a": a / 700,
        "b": b - 119.5,
        "Day": [datetime(2020, 1, 1) + timedelta(seconds=int(day * 3e5)) for day in days],
        "y": 2e5 + 7e7 * a / 700 - 43e3 * b + 9e4 * days + 100 * noise,
    }
    columns = "a DOUBLE CONTINUOUS REGRESSOR, b DOUBLE CONTINUOUS REGRESSOR, Day DATE CONTINUOUS REGRESSOR"
    create_and_train(con, "m", f"{columns}, y DOUBLE CONTINUOUS PREDICT", name, cases)
    con.register("inputs", cases)
    expected = fetch_column(con, "SELECT Predict(y) FROM m NATURAL PREDICTION JOIN inputs AS t")
    (formula,) = reader.open(con).get_texts(".formula")
    assert evaluate_formula(formula, cases) == pytest.approx(expected, rel=5e-7)
    if name == "Linear_Regression":
        content = "SELECT FLATTENED (SELECT ATTRIBUTE_NAME, ATTRIBUTE_VALUE FROM NODE_DISTRIBUTION WHERE VALUETYPE = 7) FROM m.CONTENT WHERE NODE_TYPE = 25"
        coefficients = {row[0]: float(row[1]) for row in reader.download_csv()[1:]}
        assert coefficients == pytest.approx({name: float(value) for name, value in fetch_rows(con, content)})


def test_leaves_and_accuracy_match_content_and_procedures(con, reader):
    columns = "Id LONG KEY, Colour TEXT DISCRETE, Band DOUBLE DISCRETIZED, Label TEXT DISCRETE PREDICT"
    create_and_train(con, "m", columns, "Decision_Trees", generate_example_cases(), HOLDOUT)
    leaves = reader.open(con).click("Table").download_csv()[1:]
    expected = "SELECT NODE_DESCRIPTION, NODE_SUPPORT, NODE_UNIQUE_NAME FROM m.CONTENT WHERE CHILDREN_CARDINALITY = 0"
    assert sorted((row[0], float(row[1]), row[-1]) for row in leaves) == sorted(fetch_rows(con, expected))
    for _, cases, state, share, probability, id in leaves:
        query = f"SELECT FLATTENED (SELECT TOP 1 ATTRIBUTE_VALUE, [SUPPORT], [PROBABILITY] FROM NODE_DISTRIBUTION ORDER BY [PROBABILITY] DESC) FROM m.CONTENT WHERE NODE_UNIQUE_NAME = '{id}'"
        assert fetch_rows(con, query) == [
            (state, pytest.approx(float(share) * float(cases)), float(probability))
        ]
    long_number = r"\d\.\d{7}"
    assert re.search(long_number, str([row[0] for row in leaves]))
    assert not re.search(long_number, str(reader.get_texts(".rule")))

    reader.find(".rule")[1].click()
    assert reader.get_texts("aside code") == [leaves[1][-1]]
    assert reader.run("return document.activeElement.matches('.chosen .face')")
    reader.driver.refresh()
    assert reader.wait_until_idle().get_texts("aside code") == [leaves[1][-1]]
    reader.set("Find a condition or an ID", "COLOUR = 'RED")
    assert reader.get_texts("aside h2") == ["Colour = 'red'"]

    measures = dict(fetch_rows(con, "SELECT Measure, [Value] FROM (CALL Evaluate(m))"))
    summary = "".join(reader.open_tab("Summary").get_texts("p"))
    assert f"predicts Label correctly for {measures['Accuracy']:.1%}" in summary
    assert f"has {len(leaves)} leaves" in summary

    lift = reader.open_tab("Accuracy").set("State", "high").click("Table").download_csv()[1:]
    expected = fetch_rows(con, "CALL SystemGetLiftTable(m, 2, 'Label', 'high')")
    assert [(float(row[0]), float(row[1])) for row in lift] == [row[:2] for row in expected]
    reader.click("Chart").find(".switcher button")[-1].click()
    cells = {(row[0], row[1], int(row[2])) for row in reader.download_csv()[1:]}
    assert cells == set(fetch_rows(con, "CALL SystemGetClassificationMatrix(m, 2, 'Label')"))

    header, *nodes = reader.open_tab("Content").click("Table").download_csv()
    columns = [header.index(name) for name in ("NODE_UNIQUE_NAME", "NODE_CAPTION", "NODE_RULE")]
    expected = fetch_rows(con, "SELECT NODE_UNIQUE_NAME, NODE_CAPTION, NODE_RULE FROM m.CONTENT")
    assert [tuple(node[index] for index in columns) for node in nodes] == expected


def test_rule_table_filters_and_guards_its_exports(con, reader):
    items = ["=1+1", "salt, sea", "cafe\u0301", "Tea"]
    bought = np.random.default_rng(0).random((200, 4)) < 0.6
    baskets = [[{"Item": items[index]} for index in np.flatnonzero(row)] for row in bought]
    cases = {"Id": range(200), "Items": baskets, "Gifts": [[{"Item": "Tea"}] * int(row[3]) for row in bought]}
    columns = "Id LONG KEY, Items TABLE PREDICT (Item TEXT KEY), Gifts TABLE (Item TEXT KEY)"
    create_and_train(con, "m", columns, "Association_Rules", cases)
    rules = reader.open(con).download_csv()[1:]
    query = "SELECT NODE_SUPPORT, NODE_PROBABILITY, MSOLAP_NODE_SCORE FROM m.CONTENT WHERE NODE_TYPE = 8"
    actual = sorted((float(row[5]), float(row[2]), float(row[3])) for row in rules)
    assert np.array(actual) == pytest.approx(np.array(sorted(fetch_rows(con, query))), abs=1e-8)
    lifts = {(row[0], row[1]): float(row[4]) for row in rules}
    assert lifts["Gifts(Tea)", "Items(Tea)"] == pytest.approx(1 / bought[:, 3].mean())
    assert lifts["'=1+1", "salt, sea"] == pytest.approx(bought[bought[:, 0], 1].mean() / bought[:, 1].mean())
    assert len(reader.set("Cases ≥", 60).download_csv()[1:]) == sum(row[0] >= 60 for row in actual)

    reader.open_tab("Itemsets").set("Items, between commas", "salt, sea, CAF\u00c9").set("Size ≥", 2)
    assert float(reader.download_csv()[1][2]) == (bought[:, 1] & bought[:, 2]).sum()
    reader.run(
        "addEventListener('copy', (event) => window.copied = event.clipboardData.getData('text/plain'))"
    )
    reader.find(".exports button")[0].click()
    assert reader.run("return window.copied").startswith("Itemset\tSize\tCases\tShare of cases\r\n")
    assert reader.set("Items, between commas", "soap").get_texts(".empty") == ["No itemset matches “soap”."]


def test_profiles_keep_each_group_mode_and_distinguish_null(con, reader):
    towns = ["Missing", None, "", *(f"town {index}" for index in range(11))]
    cases = {"Town": towns * 20, "Shop": [f"shop {index}" for index in range(14)] * 20}
    create_and_train(con, "m", "Town TEXT DISCRETE, Shop TEXT DISCRETE PREDICT", "Naive_Bayes", cases)
    reader.open(con).set("Filter attributes and states", "TOWN 7")
    labels = ["Missing", "(missing)", "(blank)", *towns[3:]]
    assert sorted(reader.get_texts(".profiles td small")[1:]) == sorted(f"{label}: 100%" for label in labels)
    header, *rows = reader.click("Table").download_csv()
    assert {row[1]: header[row.index("1")] for row in rows} == dict(zip(labels, cases["Shop"], strict=False))
    links = reader.open_tab("Dependencies").click("Table").download_csv()[1:]
    assert links[0][:2] == ["Town", "Shop"]
    assert float(links[0][2]) == fetch_value(con, "SELECT MAX(MSOLAP_NODE_SCORE) FROM m.CONTENT")


def test_forecast_of_yyyymm_keys_keeps_its_series_and_follows_the_theme(con, reader):
    months = [year * 100 + month for year in (2020, 2021, 2022) for month in range(1, 13)]
    values = 1000 + np.arange(72) / 100 + np.random.default_rng(0).random(72) / 50
    cases = {"Shop": np.repeat(["a", "b"], 36), "Month": months * 2, "x": -values, "y": values}
    columns = "Shop TEXT KEY, Month LONG KEY TIME, x DOUBLE CONTINUOUS PREDICT, y DOUBLE CONTINUOUS PREDICT"
    create_and_train(con, "m", columns, "Time_Series", cases)
    reader.open(con).set("Series", "b").set("Target", "y")
    assert reader.get_texts("h2") == ["y: b"]
    assert all(re.fullmatch(r"202\d(0[1-9]|1[012])", tick) for tick in reader.get_texts(".xtick"))
    colors = [
        reader.emulate(1280, theme).map_elements(".js-plotly-plot", "item.layout.shapes[0].line.color")
        for theme in ("light", "dark")
    ]
    assert colors[0] != colors[1]
    query = "SELECT FLATTENED (SELECT $TIME, y, PredictStdev(y) FROM PredictTimeSeries(y, 12)) FROM m WHERE Shop = 'b'"
    forecast = [row[1:4] for row in reader.click("Table").download_csv()[1:13]]
    assert np.array(forecast, float) == pytest.approx(np.array(fetch_rows(con, query)), rel=1e-12)
    assert float(reader.get_table_rows()[0][2]) == pytest.approx(float(forecast[0][1]), abs=0.005)


def test_tab_key_visits_every_tree_node_in_preorder(con, reader):
    a, b = np.indices((20, 20)).reshape(2, -1).repeat(12, axis=1)
    outcomes = np.random.default_rng(0).random((20, 20)) < np.linspace(0.15, 0.85, 20)[:, None]
    columns = "[age < 30 score] LONG DISCRETE, b LONG DISCRETE, y BOOLEAN DISCRETE PREDICT"
    cases = {"age < 30 score": a, "b": b, "y": outcomes[a, b]}
    create_and_train(con, "m", columns, "Decision_Trees (SPLIT_METHOD = 2)", cases)
    reader.open(con).set("Levels", 3)
    assert set(reader.get_texts(".node small")) == {"age < 30 score", "b"}
    visited = reader.run(
        """const captions = [];
        for (let box = document.querySelector(".node"); box; box = box.nextElementSibling) {
          box.firstChild.focus();
          captions.push(box.firstChild.title);
        }
        return captions;"""
    )
    nodes = fetch_rows(con, "SELECT NODE_UNIQUE_NAME, NODE_CAPTION FROM m.CONTENT WHERE NODE_TYPE > 1")
    assert len(visited) > 300 and visited == [caption for _, caption in sorted(nodes)]


def test_formatter_keeps_significant_distinctions(con, reader):
    create_and_train(
        con, "m", "a TEXT DISCRETE, b TEXT DISCRETE PREDICT", "Naive_Bayes", {"a": ["x"], "b": ["y"]}
    )
    expected = {
        "formatPercent(710 / 713, 0)": "99.6%",
        "formatPercent(1 / 3000)": "0.03%",
        "formatPercent(1, 0)": "100%",
        "formatValue('Year', 2012)": "2012",
        "formatValue('x', 1000.06, 0.2)": "1000.06",
        "formatNumber(1234567.8)": "1,234,568",
        "truncateText('a long name of the year 2024', 11)": "a lon… 2024",
        "truncateDistinct(['aaa1aaa', 'aaa2aaa', 'bbbbbbb'], 5).join()": "aaa1aaa,aaa2aaa,bb…bb",
        "['-1.5', '-x', '@a', `'=a`, '-', 'a,b'].map(formatField).join(' ')": "-1.5 '-x '@a ''=a - \"a,b\"",
    }
    reader.open(con)
    assert {code: reader.run(f"return {code}") for code in expected} == expected


def test_audit_reports_injected_faults(con, reader):
    cases = {"a": ["x"], "b": ["y"]}
    create_and_train(con, "m", "a TEXT DISCRETE, b TEXT DISCRETE PREDICT", "Naive_Bayes", cases)
    reader.open(con).run(
        """const style = { width: "9px", overflow: "hidden", "white-space": "nowrap" };
        document.querySelector("header").append(createElement("button", { tabindex: -1 }), createElement("p", { style }, "clipped"));"""
    )
    faults = "".join(reader.audit_all_tabs(reader.list_tabs()[1:]))
    assert all(fault in faults for fault in ("button-name", "not in tab order", "no scroll cue"))
