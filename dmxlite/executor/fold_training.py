"""Trains the temporary models of a cross-validation."""

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.registry import find_algorithm
from dmxlite.algorithms.training import train_model
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.evaluation.folds import FoldSelector, GroupedFolds, StratifiedFolds
from dmxlite.executor.filters import build_case_selector

type Folds = StratifiedFolds | GroupedFolds


def train_fold_model(
    model: MiningModel, stored: StoredCases, folds: Folds, fold: int
) -> tuple[Model, FoldSelector]:
    """Return `model` trained without the cases of `fold`, and the selector of those cases."""
    selector = FoldSelector(build_case_selector(model, stored.codecs), folds, fold)
    # A temporary model's notices would repeat those of the real one, once per fold.
    trained_model = train_model(
        find_algorithm(model.algorithm),
        model.parameters,
        model.columns,
        stored,
        selector,
        Diagnostics(),
        has_case_filter=bool(model.filter),
    )
    return trained_model, selector.validation_selector
