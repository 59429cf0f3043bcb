"""The metrics, computed from arrays. None of them calls dmxlite."""

import numpy as np
from scipy.stats import contingency, rankdata

MIN_PROBABILITY = 1e-15


def compute_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability that a positive case scores above a negative one; a tie counts half."""
    positive_count = is_positive.sum()
    wins = rankdata(scores)[is_positive].sum() - positive_count * (positive_count + 1) / 2
    return wins / (positive_count * (len(scores) - positive_count))


def score_classes(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """labels: (case_count,) class indices. probabilities: (case_count, class_count)."""
    label_probabilities = probabilities[np.arange(len(labels)), labels]
    return {
        "AUC": np.mean(
            [compute_auc(labels == label, probabilities[:, label]) for label in np.unique(labels)]
        ),
        "Log loss": -np.log(np.maximum(label_probabilities, MIN_PROBABILITY)).mean(),
        "Accuracy": (probabilities.argmax(axis=1) == labels).mean(),
    }


def score_estimates(actual: np.ndarray, estimates: np.ndarray, training: np.ndarray) -> dict[str, float]:
    """Overshoot is the largest distance of an estimate from the range of `training`, over its width."""
    squared_error = np.mean((estimates - actual) ** 2)
    distance = np.max([0, training.min() - estimates.min(), estimates.max() - training.max()])
    return {
        "RMSE": np.sqrt(squared_error),
        "R2": 1 - squared_error / actual.var(),
        "Overshoot": distance / np.ptp(training),
    }


def compute_adjusted_rand_index(labels: np.ndarray, clusters: np.ndarray) -> float:
    def count_pairs(sizes: np.ndarray) -> float:
        return np.sum(sizes * (sizes - 1) / 2)

    counts = contingency.crosstab(labels, clusters).count
    label_pairs, cluster_pairs = count_pairs(counts.sum(axis=1)), count_pairs(counts.sum(axis=0))
    expected_pairs = label_pairs * cluster_pairs / count_pairs(counts.sum())
    return (count_pairs(counts) - expected_pairs) / ((label_pairs + cluster_pairs) / 2 - expected_pairs)


def compute_hit_rate(hidden_items: np.ndarray, recommendations: np.ndarray) -> float:
    """hidden_items: (case_count,). recommendations: (case_count, k)."""
    return (recommendations == hidden_items[:, None]).any(axis=1).mean()


def score_forecasts(
    histories: list[np.ndarray], period: int, actual: np.ndarray, forecasts: np.ndarray
) -> dict[str, float]:
    """actual: (series_count, horizon). forecasts: (3, series_count, horizon): mean, lower and upper bound."""
    mean, lower, upper = forecasts
    errors = np.abs(mean - actual)
    naive_errors = [np.abs(history[period:] - history[:-period]).mean() for history in histories]
    return {
        "MASE": np.mean(errors.mean(axis=1) / naive_errors),
        "sMAPE": np.mean(200 * errors / (np.abs(mean) + np.abs(actual))),
        "Coverage 95": np.mean((lower <= actual) & (actual <= upper)),
    }
