"""The accuracy suite: its metrics against independent computations, and its command line."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

from benchmarks.accuracy import baskets, forecasts, metrics, tables
from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.report import compute_mean, format_cell, format_task, index_records
from benchmarks.accuracy.runner import PeerCache, Record, run_task
from benchmarks.accuracy.task import Peer


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("class_count", [2, 4])
def test_class_metrics_match_scikit_learn(rng, class_count):
    labels = rng.integers(0, class_count, 200)
    # Counts that sum to a power of two give exact probabilities with many ties.
    probabilities = (rng.multinomial(16 - class_count, [1 / class_count] * class_count, 200) + 1) / 16
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    assert metrics.score_classes(labels, probabilities) == pytest.approx(
        {
            "AUC": reference.roc_auc_score(labels, scores, multi_class="ovr"),
            "Log loss": reference.log_loss(labels, probabilities),
            "Accuracy": reference.accuracy_score(labels, probabilities.argmax(axis=1)),
        }
    )


@pytest.mark.parametrize(("extreme", "overshoot"), [(15, 0), (25, 0.5), (-10, 2)])
def test_regression_metrics_match_scikit_learn(rng, extreme, overshoot):
    actual, estimates = rng.uniform(10, 20, (2, 50))
    estimates[0] = extreme
    assert metrics.score_estimates(actual, estimates, np.array([10, 12, 20])) == pytest.approx(
        {
            "RMSE": reference.root_mean_squared_error(actual, estimates),
            "R2": reference.r2_score(actual, estimates),
            "Overshoot": overshoot,
        }
    )


def test_adjusted_rand_index_matches_scikit_learn(rng):
    labels = rng.integers(0, 3, 100)
    clusters = labels + rng.integers(0, 2, 100)
    expected = reference.adjusted_rand_score(labels, clusters)
    assert metrics.compute_adjusted_rand_index(labels, clusters) == pytest.approx(expected)


def test_hit_rate_counts_cases_whose_hidden_item_is_recommended():
    recommendations = np.array([[1, 2, 3], [4, 5, -1], [7, 8, 9], [0, 1, 2]])
    assert metrics.compute_hit_rate(np.array([3, 6, 7, 0]), recommendations) == 0.75


def test_forecast_metrics_match_a_loop(rng):
    histories = [rng.uniform(5, 9, length) for length in (9, 14)]
    actual, mean = rng.uniform(5, 9, (2, 2, 3))
    terms = []
    for history, values, predictions in zip(histories, actual, mean, strict=True):
        scale = np.mean([abs(history[index] - history[index - 4]) for index in range(4, len(history))])
        for value, prediction in zip(values, predictions, strict=True):
            error = abs(value - prediction)
            terms.append((error / scale, 100 * error / ((value + prediction) / 2), error <= 1))
    scores = metrics.score_forecasts(histories, 4, actual, np.stack([mean, mean - 1, mean + 1]))
    assert [scores["MASE"], scores["sMAPE"], scores["Coverage 95"]] == pytest.approx(np.mean(terms, axis=0))


def test_forecasts_come_back_in_series_order():
    histories = [100.0 * index + 2 * np.arange(20 + index) for index in range(12)]
    actual = np.array([history[-1] + [2, 4, 6] for history in histories])
    mean, _, _ = forecasts.predict_series("Time_Series", forecasts.SeriesSplit(histories, actual, 4))
    assert mean == pytest.approx(actual, abs=0.5)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_basket_split_hides_the_item_to_predict(is_ordered):
    split = baskets.split_baskets(lambda: [[0, 1, 2, 3]] * 40, 1, is_ordered=is_ordered)
    assert (len(split.train), len(split.test)) == (28, 12)
    for visible, hidden in zip(split.test, split.hidden_items, strict=True):
        assert visible == [item for item in range(hidden if is_ordered else 4) if item != hidden]


def test_itemset_score_detects_a_wrong_support():
    split = baskets.BasketSplit([[0, 1], [0, 1], [0, 2]], [], np.array([]), 3)
    itemsets = np.array([[3, 0, -1, -1], [2, 0, 1, -1], [2, 0, 2, -1], [0, 0, 1, 2]])
    assert baskets.score_itemsets(split, itemsets) == {"Itemset count": 4, "Exact supports": 0.5}


def test_means_average_splits_and_then_weight_data_sets():
    records = [
        Record("task", dataset, split, "method", weight, {"AUC": value, "RMSE": value})
        for dataset, split, weight, value in [("a", 1, 3, 0.5), ("a", 2, 3, 1.5), ("b", 1, 1, 16.0)]
    ]
    assert compute_mean(records, "AUC") == pytest.approx((3 * 1 + 16) / 4)
    assert compute_mean(records, "RMSE") == pytest.approx(2)


def test_comparison_uses_only_the_splits_of_both_runs():
    records = [Record("task", "a", split, "method", 1, {"AUC": auc}) for split, auc in [(1, 0.8), (2, 0.6)]]
    baseline = index_records([records[0]._replace(metrics={"AUC": 0.75})])
    assert format_cell(records, "AUC", baseline) == "0.700 (+0.050)"
    assert format_cell(records, "AUC", index_records(records)) == "0.700"


def test_peer_cache_is_keyed_by_split_and_version(tmp_path):
    def get_value(value, version="1", seed=1, refresh=False):
        peer = Peer("peer", lambda split: np.array([value]), lambda: version)
        return PeerCache(tmp_path, refresh).get_predictions(peer, None, ("task", "a", seed))[0]

    values = [get_value(1), get_value(2), get_value(3, "2"), get_value(4, seed=2), get_value(5, refresh=True)]
    assert values == [1, 1, 3, 4, 5]


def test_failed_method_is_reported_and_the_others_run(tmp_path, capsys):
    task = tables.TASKS[1]
    algorithms = {"Unknown_Algorithm": (), "Linear_Regression": ()}
    task = replace(task, datasets={"concrete": task.datasets["concrete"]}, algorithms=algorithms)
    records = list(run_task(task, 1, PeerCache(tmp_path)))
    assert [bool(record.metrics) for record in records] == [False, True]
    assert "failed" in format_task(records, list(algorithms), {})
    assert "Unknown_Algorithm failed" in capsys.readouterr().err


def test_command_saves_and_compares_a_filtered_run(tmp_path, capsys):
    path = tmp_path / "run.json"
    arguments = ["--dataset", "concrete", "--algorithm", "linear", "--cache-directory", str(tmp_path)]
    assert main([*arguments, "--splits", "2", "--json", str(path)]) == 0
    saved = json.loads(path.read_text())
    methods = ("Linear_Regression", "LinearRegression")
    assert [(record["split"], record["method"]) for record in saved] == [
        (n, m) for n in (1, 2) for m in methods
    ]
    assert saved[0]["metrics"]["RMSE"] == pytest.approx(saved[1]["metrics"]["RMSE"], rel=0.02)
    saved[0]["metrics"]["RMSE"] *= 2
    path.write_text(json.dumps(saved))
    capsys.readouterr()
    assert main([*arguments, "--no-peers", "--compare", str(path)]) == 0
    output = capsys.readouterr().out
    assert "(-50.0%)" in output and "LinearRegression" not in output
