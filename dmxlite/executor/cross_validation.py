"""Cross-validates a model's definition."""

from collections.abc import Iterator

from dmxlite.algorithms.base import Model
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.evaluation.folds import FoldSelector
from dmxlite.executor.auto_selection import select_algorithm
from dmxlite.executor.fold_training import Folds, train_fold_model

MAX_FOLD_COUNT = 256


def iter_fold_models(
    model: MiningModel, stored: StoredCases, folds: Folds, fold_count: int, diagnostics: Diagnostics
) -> Iterator[tuple[Model, FoldSelector]]:
    """Yield each fold's temporary model and the selector of its validation cases."""
    if model.is_auto and model.trained_model is None:
        model = select_algorithm(model, stored, Diagnostics())
    diagnostics.begin_task(f"cross-validating {model.name}")
    for fold in range(fold_count):
        yield train_fold_model(model, stored, folds, fold)
        diagnostics.report_progress((fold + 1) / fold_count)
