"""The SystemGet*Results procedures: a structure's models, tested on its cases or cross-validated."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.membership import SupportsClustering
from dmxlite.algorithms.registry import find_algorithm
from dmxlite.cases.training import CaseSelector
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.columns import Column, DataType, has_time_key
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import DataError, ProgrammingError
from dmxlite.common.identifiers import format_count, format_names, normalize_name, quote_name
from dmxlite.evaluation.classification import compute_ssas_measures
from dmxlite.evaluation.evaluation_data import select_blocks, select_evaluation_batches
from dmxlite.evaluation.folds import assign_folds
from dmxlite.evaluation.regression import compute_regression_errors
from dmxlite.executor.cross_validation import MAX_FOLD_COUNT, iter_fold_models
from dmxlite.executor.procedures import Invocation, procedure, targets

_RESULTS = pa.schema(
    [
        *((name, TEXT) for name in ("ModelName", "AttributeName", "AttributeState")),
        *((name, pa.int64()) for name in ("PartitionIndex", "PartitionSize")),
        ("Test", TEXT),
        ("Measure", TEXT),
        ("Value", pa.float64()),
    ]
)

type Row = tuple[Any, ...]
# Maps (definition, trained model, partition index, case selector) to rows of _RESULTS.
type Evaluator = Callable[[MiningModel, Model, int, CaseSelector], list[Row]]


class _Validation:
    """A call's structure and models. `first_number_index` indexes the first argument after them."""

    def __init__(self, call: Invocation) -> None:
        self.call, context, name = call, call.context, call.get_name(0)
        # CREATE MINING MODEL hides its structure, so the model may stand for it.
        is_model_name = name.key not in context.catalog.structures and name.key in context.catalog.models
        self.structure = (
            context.catalog.get_structure_of(call.resolve_model())
            if is_model_name
            else context.resolve_structure(name)
        )
        self.first_number_index = next(
            (index for index in range(1, len(call)) if not self.is_name(index)), len(call)
        )
        if self.first_number_index == len(call):
            raise call.create_error("needs more arguments")
        self._named = [
            call.resolve_model(index) for index in range(1, self.first_number_index) or range(is_model_name)
        ]
        for model in self._named:
            if model.structure != self.structure.name:
                raise ProgrammingError(f"model {quote_name(model.name)} is not on structure {name}")
        self.stored = context.load_cases(self.structure, name.span)

    def is_name(self, position: int) -> bool:
        if targets.is_identifier_argument(self.call, position):
            return True
        value = self.call.evaluate_argument(position)
        return isinstance(value, str) and not value.strip().isdecimal()

    def select_models(
        self, is_eligible: Callable[[MiningModel], bool], requirement: str, trained: bool
    ) -> list[MiningModel]:
        """Return the named models, or else all eligible ones. `requirement` describes `is_eligible`."""
        candidates = self._named or self.call.context.catalog.get_models_of(self.structure)
        eligible = [model for model in candidates if is_eligible(model) and not _is_ordered(model)]
        if not eligible or (self._named and eligible != self._named):
            ineligible = next((model for model in self._named if model not in eligible), None)
            predicted = {
                candidate.name: 0
                for model in candidates
                for candidate in model.columns
                if candidate.is_predictable
            }
            hint = (
                f"predictable: {format_names(predicted)}"
                if predicted and requirement != _CLUSTERING_MODEL
                else None
            )
            if any(map(_is_ordered, candidates)):
                hint = "time series and sequence models cannot be tested this way"
            subject = (
                f"model {quote_name(ineligible.name)} is no"
                if ineligible
                else f"{quote_name(self.structure.name)} has no"
            )
            raise ProgrammingError(f"{subject} {requirement}", hint=hint)
        untrained = [model for model in eligible if model.trained_model is None]
        if not trained or self._named or not untrained or untrained == eligible:
            return eligible
        self.call.context.diagnostics.add_notice(
            f"not trained, so left out: {format_names(m.name for m in untrained)}"
        )
        return [model for model in eligible if model not in untrained]

    def find_predicting_models(self, position: int, trained: bool) -> tuple[list[MiningModel], Column]:
        """Return the models that predict the target at `position`, and the first model's target column."""
        if position >= len(self.call):
            raise self.call.create_error("needs a target")
        if len(self.call) > position + 4:
            raise self.call.create_error("does not take this argument", position + 4)
        name = self.call.get_name(position).text

        def find_target_column(model: MiningModel) -> Column | None:
            for candidate in filter(lambda candidate: candidate.is_predictable, model.columns):
                column_name = name.partition("(")[0] if candidate.is_table else name
                if normalize_name(column_name) in (
                    normalize_name(candidate.name),
                    normalize_name(candidate.source),
                ):
                    return candidate
            return None

        models = self.select_models(
            lambda candidate: bool(find_target_column(candidate)),
            f"model that predicts {quote_name(name)}",
            trained,
        )
        first = find_target_column(models[0])
        assert first is not None
        return models, first

    def build_target_evaluator(self, position: int) -> Evaluator:
        call = self.call
        threshold = targets.evaluate_threshold(call, position + 2, 0, minimum=-1)

        def evaluate(
            model: MiningModel, trained_model: Model, index: int, selector: CaseSelector
        ) -> list[Row]:
            target = targets.resolve_target(call, model, trained_model.space, position)
            state = targets.resolve_state(call, target, position + 1)
            batches = select_evaluation_batches(self.stored, trained_model.space, target, selector)
            owner = quote_name(model.name) + (f", fold {index}" if index else "")
            size = targets.count_evaluated_cases(call, owner, trained_model.space, target, batches)
            measures = (
                compute_regression_errors(trained_model, target, batches).to_ssas_measures()
                if target.is_continuous
                else compute_ssas_measures(trained_model, target, batches, state, threshold)
            )
            label = None if state is None else target.labels[state]
            return [(model.name, target.name, label, index, size, m.test, m.name, m.value) for m in measures]

        return evaluate

    def find_clustering_models(self, trained: bool, number_count: int) -> list[MiningModel]:
        if len(self.call) > self.first_number_index + number_count + 1:
            raise self.call.create_error(
                "does not take this argument", self.first_number_index + number_count + 1
            )
        return self.select_models(_has_clusters, _CLUSTERING_MODEL, trained)

    def evaluate_clusters(
        self, model: MiningModel, trained_model: Model, index: int, selector: CaseSelector
    ) -> list[Row]:
        assert isinstance(trained_model, SupportsClustering)
        blocks = select_blocks(self.stored, trained_model.space, selector)
        size, total = blocks.sum(
            lambda block: (block.size, trained_model.predict_case_likelihood(block, True).sum())
        )
        if not size:
            raise DataError(f"the filter of {quote_name(model.name)} leaves no case to test on")
        return [(model.name, None, None, index, size, "Clustering", "Case Likelihood", total / size)]

    def evaluate_data_set(self, models: list[MiningModel], evaluate: Evaluator) -> Iterator[Row]:
        data_set = targets.evaluate_data_set(self.call, self.first_number_index)
        for model in models:
            trained_model = self.call.context.load_predictor(model, self.call.node.procedure.span).model
            yield from evaluate(
                model, trained_model, 0, targets.build_data_set_selector(model, self.stored, data_set)
            )

    def cross_validate(
        self, models: list[MiningModel], evaluate: Evaluator, max_cases: int, strata: str | None
    ) -> Iterator[Row]:
        call, stored, diagnostics = self.call, self.stored, self.call.context.diagnostics
        count, training = (
            call.evaluate_argument(self.first_number_index, DataType.LONG, 0),
            stored.case_count - stored.test_count,
        )
        if not 2 <= count <= MAX_FOLD_COUNT:
            raise call.create_error(f"needs from 2 to {MAX_FOLD_COUNT} folds", self.first_number_index)
        if max_cases < 0:
            raise call.create_error("needs 0, for all, or more cases", self.first_number_index + 1)
        if count > (used := min(max_cases or training, training)):
            raise DataError(
                f"{format_count(used, 'case')} cannot fill {count} folds", hint="ask for fewer folds"
            )
        key_names = [column.name for column in self.structure.columns if column.is_key]
        folds = assign_folds(stored, count, max_cases, strata, key_names)
        if folds.case_count < training:
            diagnostics.add_notice(
                f"cross-validation uses {folds.case_count:,} of the {training:,} training cases"
            )
        for model in models:
            for fold, (trained_model, selector) in enumerate(
                iter_fold_models(model, stored, folds, count, diagnostics), 1
            ):
                yield from evaluate(model, trained_model, fold, selector)


_CLUSTERING_MODEL = "clustering model"


def _is_ordered(model: MiningModel) -> bool:
    return has_time_key(model.columns) or any(column.is_ordered_table for column in model.columns)


def _has_clusters(model: MiningModel) -> bool:
    return "PredictCaseLikelihood" in find_algorithm(model.algorithm).functions


def _build_results(rows: Iterator[Row]) -> pa.RecordBatch:
    return pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=_RESULTS)


@procedure(
    "SystemGetAccuracyResults(structure [, model...], set, 'target' [, state [, threshold]])",
    "Tests a structure's models on its training cases (set 1), its test cases (2) or both; 4 adds filters.",
    3,
    None,
)
def _get_accuracy_results(call: Invocation) -> pa.RecordBatch:
    validation = _Validation(call)
    position = validation.first_number_index + 1
    models, _ = validation.find_predicting_models(position, trained=True)
    return _build_results(validation.evaluate_data_set(models, validation.build_target_evaluator(position)))


@procedure(
    "SystemGetCrossValidationResults(structure [, model...], folds, cases, 'target' [, state [, threshold]])",
    "The same measures per fold of at most that many training cases (0 is all), from temporary models.",
    3,
    None,
)
def _get_cross_validation_results(call: Invocation) -> pa.RecordBatch:
    validation = _Validation(call)
    position, max_cases = validation.first_number_index + 1, 0
    if position < len(call) and not validation.is_name(position):
        position, max_cases = position + 1, call.evaluate_argument(position, DataType.LONG, 0)
    models, column = validation.find_predicting_models(position, trained=False)
    evaluate = validation.build_target_evaluator(position)
    return _build_results(validation.cross_validate(models, evaluate, max_cases, column.source))


@procedure(
    "SystemGetClusterAccuracyResults(structure [, model...], set)",
    "The mean normalized case likelihood of a structure's clustering models on a set of its cases.",
    2,
    None,
)
def _get_cluster_accuracy_results(call: Invocation) -> pa.RecordBatch:
    validation = _Validation(call)
    return _build_results(
        validation.evaluate_data_set(validation.find_clustering_models(True, 1), validation.evaluate_clusters)
    )


@procedure(
    "SystemGetClusterCrossValidationResults(structure [, model...], folds, cases)",
    "The same per fold of at most that many training cases (0 is all), from temporary models.",
    2,
    None,
)
def _get_cluster_cross_validation_results(call: Invocation) -> pa.RecordBatch:
    validation = _Validation(call)
    max_cases = call.evaluate_argument(validation.first_number_index + 1, DataType.LONG, 0)
    models = validation.find_clustering_models(False, 2)
    return _build_results(validation.cross_validate(models, validation.evaluate_clusters, max_cases, None))
