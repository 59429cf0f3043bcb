"""Models of odd shapes, each through all its tabs."""

import re
from datetime import datetime, timedelta

import numpy as np
import pytest

from support.queries import create_and_train

pytestmark = pytest.mark.xdist_group("browser")

HOLDOUT = "WITH HOLDOUT (30 PERCENT)"
LINES = "Lines TABLE PREDICT (Item TEXT KEY, Count DOUBLE CONTINUOUS PREDICT)"
EDGE_COLUMNS = "Blank TEXT DISCRETE PREDICT, Void TEXT DISCRETE, Rare DOUBLE DISCRETIZED PREDICT"
NUMBERS = "Day DATE CONTINUOUS PREDICT, Vast DOUBLE CONTINUOUS PREDICT, Gaps DOUBLE CONTINUOUS"
SHAPES = [
    (f"{EDGE_COLUMNS}, {NUMBERS}, {LINES}", "Decision_Trees"),
    (
        f"{EDGE_COLUMNS}, Many TEXT DISCRETE PREDICT, Gaps DOUBLE DISCRETE MODEL_EXISTENCE_ONLY PREDICT",
        "Naive_Bayes",
    ),
    (f"{EDGE_COLUMNS}, {NUMBERS}, Many TEXT DISCRETE PREDICT", "Logistic_Regression"),
    (f"{EDGE_COLUMNS}, {NUMBERS}, {LINES}", "Clustering (CLUSTER_COUNT = 12, MODELLING_CARDINALITY = 1)"),
    ("Blank TEXT DISCRETE, Gaps DOUBLE CONTINUOUS", "Sequence_Clustering (CLUSTER_COUNT = 2)"),
    (f"{EDGE_COLUMNS}, Gaps DOUBLE DISCRETE MODEL_EXISTENCE_ONLY PREDICT", "Association_Rules"),
]


def generate_edge_cases(size=400):
    random = np.random.default_rng(0)
    x = random.normal(size=size)
    return {
        "Id": range(size),
        "Blank": [["", "Missing", None, "a"][int(item > -1) + int(item > 0) + int(item > 1)] for item in x],
        "Void": np.array([None] * size),
        "Rare": np.round(x),
        "Many": [f"state {int(item * 15)}" for item in x],
        "Day": [datetime(2020, 1, 1) + timedelta(days=int(item * 100)) for item in x],
        "Vast": x * 1e100,
        "Gaps": np.where(x > 0.5, np.nan, x),
        "Lines": [[{"Item": "tea" if item > 0 else "jam", "Count": float(item)}] for item in x],
    }


@pytest.mark.parametrize(("columns", "algorithm"), SHAPES, ids=[name.split()[0] for _, name in SHAPES])
def test_dates_blanks_nulls_and_nested_numbers(con, reader, columns, algorithm):
    create_and_train(con, "m", f"Id LONG KEY, {columns}", algorithm, generate_edge_cases(), HOLDOUT)
    page_text = reader.open(con).visit_all_tabs()
    for title in reader.list_tabs():
        for target in reader.open_tab(title).get_texts('[aria-label="Target"] option'):
            page_text += "".join(reader.set("Target", target).get_texts("> *"))
    assert not re.search(r"\b(undefined|NaN|null|Infinity)\b", page_text)
    assert ("Day" in columns) == bool(re.search(r"20(19|20)-\d\d-\d\d", page_text))


@pytest.mark.parametrize(
    ("key", "algorithm", "options", "title"),
    [("KEY", "Decision_Trees", HOLDOUT, "Accuracy"), ("KEY TIME", "Time_Series", "", "Forecast")],
)
def test_a_chart_of_a_date_has_dates_on_its_axis(con, reader, key, algorithm, options, title):
    columns = f"Id LONG {key}, Day DATE CONTINUOUS PREDICT" + ", Rare DOUBLE DISCRETE" * bool(options)
    create_and_train(con, "m", columns, algorithm, generate_edge_cases(), options)
    ticks = reader.open(con).open_tab(title).get_texts(".ytick")
    assert any("2020" in tick for tick in ticks) and not any(tick.endswith("k") for tick in ticks)
