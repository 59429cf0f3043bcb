"""Regression trees, against the table that Microsoft prints and against least squares in each node."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import dmxlite
from support.queries import (
    approx_row,
    create_and_train,
    fetch_column,
    fetch_records,
    fetch_rows,
    generate_with_moments,
)
from support.tree_oracle import TreeReader

Y = "y DOUBLE CONTINUOUS PREDICT"


def fit(con, columns, frame, parameters=""):
    create_and_train(con, "m", f"{columns}, {Y}", f"Microsoft_Decision_Trees({parameters})", frame)
    return TreeReader(con)


def get_distribution_values(node, type):
    return {
        r["ATTRIBUTE_NAME"]: float(r["ATTRIBUTE_VALUE"])
        for r in node["NODE_DISTRIBUTION"]
        if r["VALUETYPE"] == type
    }


def get_residual_variance(node):
    return next(row["VARIANCE"] for row in node["NODE_DISTRIBUTION"] if row["VALUETYPE"] == 11)


def test_the_printed_table_and_prediction(con):
    age, income = generate_with_moments(
        17484, 45.4269617936399, 126.969442359327, 57220.8876687257, 1041275619.52776, 471.687717702463
    )
    frame = {"Age": age, "y": income}
    (root,) = fit(con, "Age DOUBLE CONTINUOUS REGRESSOR", frame).nodes
    printed = [
        ("y", 57220.8876687257, 17484, 0.999542857142857, 1041275619.52776, 3),
        ("Age", 471.687717702463, 0, 0, 126.969442359327, 7),
        ("Age", 234.680904692439, 0, 0, 0, 8),
        ("Age", 45.4269617936399, 0, 0, 126.969442359327, 9),
        ("", 35793.5477381267, 0, 0, 1012968919.28372, 11),
    ]
    missing, *others, lower, upper = (tuple(row.values()) for row in root["NODE_DISTRIBUTION"])
    assert (root["NODE_TYPE"], missing) == (
        25,
        approx_row(("y", "Missing", 0, 0.000457142857142857, 0, 1), 1e-13),
    )
    assert [(name, float(text), *rest) for name, text, *rest in others] == [
        approx_row(row, 1e-11) for row in printed
    ]
    margin = np.ptp(income) / 4
    assert (lower[-1], float(lower[1])) == (101, pytest.approx(income.min() - margin))
    assert (upper[-1], float(upper[1])) == (102, pytest.approx(income.max() + margin))
    query = "SELECT y, PredictStdev(y) FROM m NATURAL PREDICTION JOIN (SELECT 20 AS Age) AS t"
    assert fetch_rows(con, query) == [approx_row((45227.302092176, 31827.1726561396), 1e-12)]
    *_, intercept = table = fit(con, "Age DOUBLE CONTINUOUS", frame).root["NODE_DISTRIBUTION"]
    assert [row["VALUETYPE"] for row in table] == [1, 3, 11]
    assert intercept["VARIANCE"] == pytest.approx(1041216662.54387, rel=1e-12)


@pytest.mark.parametrize(("noise", "jump", "others"), [(0.3, 0, 1), (0.3, 20, 1), (0, 20, 1), (0.3, 0, 14)])
def test_a_synthetic_piecewise_linear_target(con, noise, jump, others):
    random = np.random.default_rng(1)
    x = random.uniform(0, 10, 3000)
    frame = {f"z{index}": random.normal(size=3000) for index in range(others)} | {"x": x}
    y = (
        np.where(x < 3.7, 2 * (x - 3.7), jump - 3 * (x - 3.7))
        + sum(frame.values())
        - x
        + noise * random.normal(size=3000)
    )
    tree = fit(con, ", ".join(f"{name} DOUBLE CONTINUOUS REGRESSOR" for name in frame), frame | {"y": y})
    assert float(tree.get_captions()[0].removeprefix("x < ")) == pytest.approx(3.7, abs=0.15)
    assert [get_distribution_values(leaf, 7)["x"] for leaf in tree.leaves] == pytest.approx([2, -3], abs=0.03)


@pytest.mark.parametrize("flag", ["", "REGRESSOR"])
def test_each_node_is_least_squares_on_its_cases_and_predicts_from_the_content(con, flag):
    random, size = np.random.default_rng(2), 2000
    x, z, group = random.normal(size=size) + 1000, random.normal(size=size), random.integers(0, 3, size)
    y = (group - 1) * 3 * (x - 1000) + 4 * abs(z) + 5 * group + random.normal(size=size)
    missing_masks = [random.random(size) < 0.05 for _ in range(2)]
    frame = pa.table(
        {"x": pa.array(x, mask=missing_masks[0]), "z": z, "g": group, "y": pa.array(y, mask=missing_masks[1])}
    )
    tree = fit(con, f"x DOUBLE CONTINUOUS {flag}, z DOUBLE CONTINUOUS {flag}, g LONG DISCRETE", frame)
    cases = frame.to_pylist()
    cases_by_node = tree.check_supports(cases)
    assert len(tree.leaves) >= 6
    for node in tree.nodes:
        slopes = get_distribution_values(node, 7)
        present = [case for case in cases_by_node[node["NODE_NAME"]] if case["y"] is not None]
        values = np.array([[case[name] for name in (*slopes, "y")] for case in present], float)
        values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
        design = np.column_stack([values[:, :-1], np.ones(len(present))])
        solution = np.linalg.lstsq(design, values[:, -1])[0]
        assert [*slopes.values(), get_distribution_values(node, 11)[""]] == pytest.approx(solution, rel=1e-6)
        residual = np.var(values[:, -1] - design @ solution) * (len(present) + 0.01) / (len(present) + 1)
        assert get_residual_variance(node) == pytest.approx(residual, rel=1e-6)
        assert node["NODE_DISTRIBUTION"][1]["SUPPORT"] == len(present) >= 10
        assert flag or not slopes
    query = "SELECT y, PredictVariance(y) AS v, PredictExplanation(y) AS why FROM m NATURAL PREDICTION JOIN m_data AS t"
    for case, row in zip(cases[:400], fetch_records(con, query), strict=False):
        assert row["y"] == pytest.approx(tree.estimate(case), abs=1e-8)
        assert row["v"] == get_residual_variance(tree.find_node(case))
        assert sum(part["$CONTRIBUTION"] for part in row["why"]) == pytest.approx(row["y"])


def test_more_regressors_than_the_search_takes(con):
    random = np.random.default_rng(5)
    frame = {f"z{index}": random.normal(size=2000) for index in range(30)} | {
        "g": random.integers(0, 2, 2000)
    }
    frame["y"] = sum(frame.values()) + 8 * frame["g"] * frame["z29"] + random.normal(size=2000) / 10
    columns = ", ".join(f"z{index} DOUBLE CONTINUOUS REGRESSOR" for index in range(30))
    tree = fit(con, f"{columns}, g LONG DISCRETE", frame)
    assert sorted(tree.get_captions()) == ["g = 0", "g = 1"]
    actual = fetch_column(con, "SELECT y FROM m NATURAL PREDICTION JOIN m_data AS t")
    assert np.std(actual - frame["y"]) < 0.11


def test_two_exact_lines_give_one_threshold(con):
    x = np.arange(200.0)
    tree = fit(con, "x DOUBLE CONTINUOUS REGRESSOR", {"x": x, "y": np.where(x < 120, x, 500 - 2 * x)})
    assert tree.get_captions() == ["x < 119.5", "x >= 119.5"]
    assert [get_distribution_values(node, 11)[""] for node in tree.nodes[1:]] == pytest.approx(
        [0, 500], abs=1e-9
    )


def test_a_forced_regressor_stays_and_an_unused_one_is_reported(con):
    random = np.random.default_rng(3)
    frame = {"x": random.normal(size=500), "z": random.normal(size=500), "g": random.integers(0, 2, 500)}
    frame["y"] = 10 * frame["g"] + random.normal(size=500)
    columns = f"x DOUBLE CONTINUOUS, z DOUBLE CONTINUOUS REGRESSOR, g LONG DISCRETE, {Y}"
    result = create_and_train(con, "m", columns, "Decision_Trees(FORCE_REGRESSOR = '[x]')", frame)
    assert [list(get_distribution_values(node, 7)) for node in TreeReader(con).nodes] == [["x"]] * 3
    assert any("1 regressor" in notice and "[z]" in notice for notice in result.notices)


def test_the_score_method_matters_for_numbers_too(con):
    x = np.random.default_rng(4).normal(size=(2, 3000))
    frame = {"x": x[0], "y": x[0] + x[1]}
    assert (
        len({len(fit(con, "x DOUBLE CONTINUOUS", frame, f"SCORE_METHOD = {m}").nodes) for m in (1, 3, 4)})
        == 3
    )


@pytest.mark.parametrize("flag", ["", "REGRESSOR"])
@pytest.mark.parametrize("y", [[7.1], [0.1] * 100, [1e9 + 0.1] * 50 + [1e9 + 0.3] * 50, [None] * 99 + [2.0]])
def test_constant_parts_are_exact(con, flag, y):
    tree = fit(con, f"x LONG CONTINUOUS {flag}", {"x": list(range(len(y))), "y": y})
    assert len(tree.leaves) == len(set(y) - {None})
    assert {leaf["NODE_DISTRIBUTION"][-1]["VARIANCE"] for leaf in tree.leaves} == {0}
    assert set(fetch_column(con, "SELECT y FROM m NATURAL PREDICTION JOIN m_data AS t")) == set(y) - {None}


def test_outlier_does_not_mask_a_split(con):
    x = np.arange(1000.0)
    fit(con, "x DOUBLE CONTINUOUS", {"x": x, "y": np.where(x == 999, 1e9, x > 400)})
    assert fetch_column(con, "SELECT y FROM m NATURAL PREDICTION JOIN m_data AS t")[400:402] == [0, 1]


def test_large_offset_regressor_with_missing_values_keeps_precision(con):
    random, size = np.random.default_rng(6), 900
    x, group = 1.7e9 + 60 * random.random(size), np.arange(size) % 3
    y = np.array([1, -1, 0])[group] * (x - 1.7e9) + 100 * group + random.normal(size=size)
    is_missing = (random.random(size) < 0.2) | (group == 2)
    frame = {"x": pa.array(x, mask=is_missing), "g": group, "y": np.where(is_missing, 100 * group, y)}
    tree = fit(con, "x DOUBLE CONTINUOUS REGRESSOR, g LONG DISCRETE", frame)
    cases_by_node = tree.check_supports(pa.table(frame).to_pylist())
    with_x = [node for node in tree.nodes if get_distribution_values(node, 7)]
    assert sorted(round(get_distribution_values(node, 7)["x"]) for node in with_x if node in tree.leaves) == [
        -1,
        1,
    ]
    for node in with_x:
        present = np.array(
            [(case["x"] - 1.7e9, case["y"]) for case in cases_by_node[node["NODE_NAME"]] if case["x"]]
        )
        assert get_distribution_values(node, 7)["x"] == pytest.approx(np.polyfit(*present.T, 1)[0], rel=1e-6)
        assert node["NODE_DISTRIBUTION"][4]["VARIANCE"] == pytest.approx(present[:, 0].var(), rel=1e-6)


def test_small_node_is_shrunk_towards_its_parent(con):
    random = np.random.default_rng(7)
    x, group = random.normal(size=60), np.arange(60) % 2
    y = (2 + 2 * group) * x + 5 * group + random.normal(size=60)
    tree = fit(con, "x DOUBLE CONTINUOUS REGRESSOR, g LONG DISCRETE", {"x": x, "g": group, "y": y})

    def compute_noise_variance(rows):
        return np.polyfit(x[rows], y[rows], 1, full=True)[1][0] / (len(x[rows]) - 2)

    assert tree.get_captions() == ["g = 0", "g = 1"]
    for value, leaf in enumerate(tree.leaves):
        rows = group == value
        prior_cases = 30 * (1 - 30 / 100) * compute_noise_variance(rows) / compute_noise_variance(slice(None))
        scatter = 30 * np.cov(x[rows], y[rows], ddof=0) + prior_cases * np.cov(x, y, ddof=0)
        slope = scatter[0, 1] / scatter[0, 0]
        assert get_distribution_values(leaf, 7)["x"] == pytest.approx(slope)
        assert get_residual_variance(leaf) == pytest.approx(np.var(y[rows] - slope * x[rows]) * 30.01 / 31)


@pytest.mark.parametrize("case_count", [30, 300])
def test_node_has_five_cases_per_regressor(con, case_count):
    random = np.random.default_rng(8)
    frame = {f"x{index}": random.lognormal(size=case_count) for index in range(40)}
    columns = ", ".join(f"{name} DOUBLE CONTINUOUS REGRESSOR" for name in frame)
    tree = fit(con, columns, frame | {"y": sum(frame.values()) + 5 * frame["x0"] ** 2})
    assert get_distribution_values(tree.root, 7)
    assert all(5 * len(get_distribution_values(node, 7)) <= node["NODE_SUPPORT"] for node in tree.nodes)


def test_estimate_is_clipped_in_predictions_content_and_explanations(con):
    x, z = np.random.default_rng(9).uniform(0, 10, (2, 400))
    y = np.where(x < 5, x, 100 - 3 * x) + z
    tree = fit(con, "x DOUBLE CONTINUOUS REGRESSOR, z DOUBLE CONTINUOUS REGRESSOR", {"x": x, "z": z, "y": y})
    cases = [{"x": -1e6, "z": 3.0}, {"x": 1.0, "z": 1e12}, {"x": 1e6, "z": None}, {"x": 2.0, "z": 11.0}]
    query = "SELECT y, PredictExplanation(y) AS parts FROM m NATURAL PREDICTION JOIN @cases AS t"
    results = fetch_records(con, query, {"cases": cases})
    left, right = y[x < 5], y[x >= 5]
    expected = [
        left.min() - np.ptp(left) / 4,
        left.max() + np.ptp(left) / 4,
        right.min() - np.ptp(right) / 4,
        13,
    ]
    assert [row["y"] for row in results] == pytest.approx(expected)
    assert [tree.estimate(case) for case in cases] == pytest.approx(expected)
    assert [sum(part["$CONTRIBUTION"] for part in row["parts"]) for row in results] == pytest.approx(expected)


def test_format_1_tree_gets_bounds_from_its_moments(tmp_path):
    fixture = Path(__file__).parents[2] / "storage" / "fixtures" / "format-1-features.dmdb"
    with dmxlite.connect(shutil.copy(fixture, tmp_path)) as con:
        query = "SELECT DISTINCT RangeMin(Spend), RangeMax(Spend) FROM RegressionTree"
        ((low, high),) = (row for row in fetch_rows(con, query) if None not in row)
        nodes = fetch_records(con, "SELECT * FROM RegressionTree.CONTENT WHERE NODE_TYPE > 1")
        regressors = {name for node in nodes for name in get_distribution_values(node, 7)}
        cases = {name: [-1e9, 1e9] for name in regressors}
        estimates = fetch_column(
            con, "SELECT Spend FROM RegressionTree NATURAL PREDICTION JOIN @cases AS t", {"cases": cases}
        )
    bounds = [
        bound
        for node in nodes
        for type in (101, 102)
        for bound in get_distribution_values(node, type).values()
    ]
    margin = (high - low) / 4 + 1e-9
    assert all(low - margin <= bound <= high + margin for bound in bounds)
    assert all(pytest.approx(estimate) in bounds for estimate in estimates)
