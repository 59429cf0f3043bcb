"""Classification metrics, the confusion matrix and the lift curve."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.predictions import StatePrediction, expand_to_cases
from dmxlite.algorithms.common.scores import x_log_x
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.common.arrays import Floats, Ints, Mask
from dmxlite.evaluation.evaluation_data import EvaluationBatch, mark_trained_states
from dmxlite.evaluation.measures import Measure, build_measures
from dmxlite.evaluation.ranking import MAX_THRESHOLD_COUNT, Ranking
from dmxlite.runtime.blocks import Blocks

_MAX_MULTICLASS_THRESHOLD_COUNT = 4 * MAX_THRESHOLD_COUNT  # shared by all classes, to bound memory
_CONFUSION_NAMES = ("True Positive", "False Positive", "True Negative", "False Negative")
# As in scikit-learn, probabilities are clipped so that one impossible case leaves the log loss finite.
_MIN_PROBABILITY = float(np.finfo(np.float64).eps)


class _BatchPredictions(NamedTuple):
    """The prediction for a batch, with the (n_cases,) actual and predicted state codes."""

    prediction: StatePrediction
    actual: Ints
    predicted: Ints

    def get_state_probabilities(self, state: int) -> Floats:
        """Return each case's probability of `state`."""
        return expand_to_cases(self.prediction, self.prediction.probabilities[:, state])

    def gather_probabilities(self, states: Ints) -> Floats:
        """Return case i's probability of `states[i]`; 0 for an unseen state."""
        probabilities, rows = self.prediction.probabilities, self.prediction.rows
        max_code = probabilities.shape[1] - 1
        values = probabilities[np.arange(len(states)) if rows is None else rows, np.minimum(states, max_code)]
        return np.where(states > max_code, 0.0, values)


def _predict_batch(model: Model, target: Attribute, batch: EvaluationBatch) -> _BatchPredictions:
    prediction = model.predict_distribution(batch.block, target)
    assert isinstance(prediction, StatePrediction)
    most_probable = prediction.find_most_probable(target.kind is AttributeKind.EXISTENCE)
    return _BatchPredictions(prediction, batch.actual, expand_to_cases(prediction, most_probable))


def _sum_log_probabilities(probabilities: Floats) -> float:
    return float(np.log(np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)).sum())


def _count_binary_confusion(is_predicted: Mask, is_positive: Mask) -> Ints:
    """Return the four counts in the order of _CONFUSION_NAMES."""
    return np.bincount(2 * ~is_predicted + (is_predicted != is_positive), minlength=4)


def _compute_precision_recall_f1(
    true_positives: Floats, predicted_counts: Floats, actual_counts: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each is 0 where its denominator is 0."""
    precision = true_positives / np.maximum(predicted_counts, 1)
    recall = true_positives / np.maximum(actual_counts, 1)
    return precision, recall, 2 * (true_positives / np.maximum(predicted_counts + actual_counts, 1))


def compute_ssas_measures(
    model: Model, target: Attribute, batches: Blocks[EvaluationBatch], state: int | None, threshold: float
) -> list[Measure]:
    """Return the Classification and Likelihood rows of SystemGetAccuracyResults."""

    def summarize_batch(batch: EvaluationBatch) -> tuple[Ints, Ints, Floats]:
        predictions = _predict_batch(model, target, batch)
        _, actual, predicted = predictions
        confidence = predictions.gather_probabilities(predicted)
        is_predicted = (predicted == (actual if state is None else state)) & (confidence > threshold)
        log_likelihood = _sum_log_probabilities(predictions.gather_probabilities(actual))
        return (
            _count_binary_confusion(is_predicted, actual == state),
            np.bincount(actual, minlength=target.state_count + 1),
            np.array([log_likelihood, ((1 - confidence) ** 2).sum()]),
        )

    confusion, class_counts, sums = batches.sum(summarize_batch)
    case_count = class_counts.sum()
    log_score, mean_squared_error = sums / case_count
    pass_fail = [("Pass", float(confusion[:2].sum())), ("Fail", float(confusion[2:].sum()))]
    classification = pass_fail if state is None else zip(_CONFUSION_NAMES, confusion, strict=True)
    likelihood = [
        ("Log Score", log_score),
        ("Lift", log_score - x_log_x(class_counts / case_count).sum()),
        ("Root Mean Square Error", np.sqrt(mean_squared_error)),
    ]
    return build_measures(classification, "Classification") + build_measures(likelihood, "Likelihood")


def compute_binary_measures(
    model: Model, target: Attribute, batches: Blocks[EvaluationBatch], state: int, threshold: float
) -> list[Measure]:
    """Return one-vs-rest metrics for `state`, which is predicted when its probability >= `threshold`."""
    is_trained_state = mark_trained_states(model.space, target)

    def summarize_batch(batch: EvaluationBatch) -> tuple[Ranking, Floats]:
        probabilities = _predict_batch(model, target, batch).get_state_probabilities(state)
        is_positive, is_predicted = batch.actual == state, probabilities >= threshold
        is_known = is_trained_state[batch.actual] | is_positive  # an unseen state is never correct
        correct_count = np.count_nonzero((is_predicted == is_positive) & is_known)
        loss = -_sum_log_probabilities(np.where(is_positive, probabilities, 1 - probabilities) * is_known)
        squared_error = ((probabilities - is_positive) ** 2).sum()
        sums = np.array(
            [correct_count, loss, squared_error, *_count_binary_confusion(is_predicted, is_positive)]
        )
        return Ranking.from_probabilities(probabilities, is_positive), sums

    ranking, sums = batches.reduce(
        summarize_batch, lambda left, right: (left[0].merge(right[0]), left[1] + right[1])
    )
    confusion, case_count = sums[3:], sums[3:].sum()
    accuracy, log_loss, brier_score = sums[:3] / case_count
    true_positives, false_positives, _, false_negatives = confusion
    precision, recall, f1 = _compute_precision_recall_f1(
        true_positives, true_positives + false_positives, true_positives + false_negatives
    )
    values = {
        "Cases": case_count,
        "Accuracy": accuracy,
        "AUC": ranking.compute_auc(),
        "Log Loss": log_loss,
        "Precision": precision,
        "Recall": recall,
        "F1": f1,
        "Average Precision": ranking.compute_average_precision(),
        "Brier Score": brier_score,
    }
    return build_measures([*values.items(), *zip(_CONFUSION_NAMES, confusion, strict=True)])


class _MulticlassSummary(NamedTuple):
    """A one-vs-rest ranking per class, (3, n_codes) correct, predicted and actual counts, and total loss."""

    rankings: list[Ranking]
    counts: Ints
    loss: float

    def merge(self, other: _MulticlassSummary) -> _MulticlassSummary:
        rankings = list(map(Ranking.merge, self.rankings, other.rankings, strict=True))
        return _MulticlassSummary(rankings, self.counts + other.counts, self.loss + other.loss)


def compute_multiclass_measures(
    model: Model, target: Attribute, batches: Blocks[EvaluationBatch]
) -> list[Measure]:
    """Return accuracy, log loss, and the macro averages of one-vs-rest AUC, precision, recall and F1."""
    code_count = target.state_count + 1
    states = np.flatnonzero(batches.sum(lambda batch: np.bincount(batch.actual, minlength=code_count))[:-1])
    threshold_count = min(MAX_THRESHOLD_COUNT, _MAX_MULTICLASS_THRESHOLD_COUNT // max(len(states), 1))

    def summarize_batch(batch: EvaluationBatch) -> _MulticlassSummary:
        predictions = _predict_batch(model, target, batch)
        _, actual, predicted = predictions
        rankings = [
            Ranking.from_probabilities(
                predictions.get_state_probabilities(state), actual == state, threshold_count
            )
            for state in states.tolist()
        ]
        correct = predicted[predicted == actual]
        counts = [np.bincount(codes, minlength=code_count) for codes in (correct, predicted, actual)]
        loss = -_sum_log_probabilities(predictions.gather_probabilities(actual))
        return _MulticlassSummary(rankings, np.array(counts), loss)

    rankings, counts, loss = batches.reduce(summarize_batch, _MulticlassSummary.merge)
    correct_counts, predicted_counts, actual_counts = counts[:, counts.any(axis=0)]
    case_count = actual_counts.sum()
    aucs = [auc for auc in map(Ranking.compute_auc, rankings) if auc is not None]
    precision, recall, f1 = _compute_precision_recall_f1(correct_counts, predicted_counts, actual_counts)
    values = {
        "Cases": case_count,
        "Accuracy": correct_counts.sum() / case_count,
        "AUC": sum(aucs) / len(aucs) if aucs else None,
        "Log Loss": loss / case_count,
        "Precision": precision.mean(),
        "Recall": recall.mean(),
        "F1": f1.mean(),
    }
    return build_measures(values.items())


def compute_confusion_matrix(model: Model, target: Attribute, batches: Blocks[EvaluationBatch]) -> Ints:
    """Return case counts by (predicted code, actual code). The last column holds the unseen states."""
    return batches.sum(partial(_count_confusion, model, target))


def _count_confusion(model: Model, target: Attribute, batch: EvaluationBatch) -> Ints:
    _, actual, predicted = _predict_batch(model, target, batch)
    row_count, column_count = target.state_count, target.state_count + 1
    return np.bincount(predicted * column_count + actual, minlength=row_count * column_count).reshape(
        row_count, -1
    )


class Lift(NamedTuple):
    """A cumulative gains curve. Per percentile 0 to 100: the percentage of positives, and the cutoff."""

    gain_percentages: Floats
    cutoffs: Floats
    case_count: int
    positive_count: int


def compute_lift(
    model: Model, target: Attribute, batches: Blocks[EvaluationBatch], state: int | None
) -> Lift:
    """Rank cases by the probability of `state`.

    Without a `state`, rank them by confidence, and count correct predictions as a percentage of all cases.
    """
    ranking = compute_ranking(model, target, batches, state)
    gains, cutoffs = ranking.compute_cumulative_gains(np.arange(101) / 100)
    case_count = int(ranking.case_counts.sum())
    positive_count = case_count if state is None else int(ranking.positive_counts.sum())
    return Lift(100 * gains / max(positive_count, 1), cutoffs, case_count, positive_count)


def compute_ranking(
    model: Model, target: Attribute, batches: Blocks[EvaluationBatch], state: int | None
) -> Ranking:
    """Rank cases by the probability of `state`, or by confidence with correct predictions as positives."""

    def rank_batch(batch: EvaluationBatch) -> Ranking:
        predictions = _predict_batch(model, target, batch)
        _, actual, predicted = predictions
        if state is None:
            return Ranking.from_probabilities(
                predictions.gather_probabilities(predicted), predicted == actual
            )
        return Ranking.from_probabilities(predictions.get_state_probabilities(state), actual == state)

    return batches.reduce(rank_batch, Ranking.merge)
