"""The one-line CREATE of a recommender: its columns under PER, and its data-dependent thresholds."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from dmxlite.algorithms.base import Algorithm
from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.definitions import format_literal
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.columns import Column, ContentType, DataType, Usage
from dmxlite.common.conversions import get_data_type
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError, ProgrammingError
from dmxlite.evaluation.evaluation_data import select_blocks
from dmxlite.evaluation.model_selection import TUNING
from dmxlite.evaluation.recommendations import count_hits
from dmxlite.executor.auto_selection import assign_selection_folds
from dmxlite.executor.fold_training import Folds, train_fold_model

_RECOMMENDATION_COUNT = 3
_VALIDATION_BASKET_COUNT = 1_000  # no further fold is run once this many baskets have been tested


def define_basket_columns(baskets: pa.Table, item_name: str) -> list[Column]:
    """Return the columns of a model on `baskets`, which holds a key and a table of order lines."""
    key, items = baskets.schema
    item_type = items.type.value_type.field(item_name).type
    key_column, item_column = (
        Column(name, get_data_type(type) or DataType.TEXT, ContentType.KEY)
        for name, type in ((key.name, key.type), (item_name, item_type))
    )
    return [
        key_column,
        Column(items.name, DataType.TABLE, ContentType.TABLE, (item_column,), usage=Usage.PREDICT),
    ]


def choose_thresholds(
    model: MiningModel, algorithm: Algorithm, stored: StoredCases, diagnostics: Diagnostics
) -> MiningModel:
    """Return `model` with each unset threshold at the value that gives the best validated hit rate."""
    case_count = stored.case_count - stored.test_count
    grid = {
        name: values
        for name, values in algorithm.list_basket_thresholds(case_count).items()
        if name not in model.parameters
    }
    if not grid:
        return model
    chosen = {name: values[-1] for name, values in grid.items()}
    if folds := assign_selection_folds(model, stored):
        diagnostics.begin_task(f"choosing thresholds for {model.name}")
        # One pass of coordinate descent. The first, and so the strictest, value wins a tie.
        for index, (name, values) in enumerate(grid.items()):
            hit_counts = [
                _count_validation_hits(
                    replace(model, parameters=model.parameters | chosen | {name: value}),
                    algorithm,
                    stored,
                    folds,
                )
                for value in values
            ]
            if max(hit_counts) > 0:
                chosen[name] = values[hit_counts.index(max(hit_counts))]
            diagnostics.report_progress((index + 1) / len(grid))
    diagnostics.add_notice(
        "thresholds chosen: "
        + ", ".join(f"{name} = {format_literal(value)}" for name, value in chosen.items())
    )
    return replace(model, parameters=model.parameters | chosen)


def _count_validation_hits(
    model: MiningModel, algorithm: Algorithm, stored: StoredCases, folds: Folds
) -> int:
    """Return the hits in the first folds, or -1 if `model` cannot be trained with its parameters."""
    table_name = next(column.name for column in model.columns if column.is_table and column.is_predictable)
    basket_count = hit_count = 0
    try:
        algorithm.validate(model.columns, Parameters(algorithm.parameters, model.parameters))
        for fold in range(TUNING.fold_count):
            trained_model, selector = train_fold_model(model, stored, folds, fold)
            blocks = select_blocks(stored, trained_model.space, selector)
            for counts in blocks.iter_results(
                partial(count_hits, trained_model, table_name, _RECOMMENDATION_COUNT)
            ):
                basket_count, hit_count = basket_count + counts.basket_count, hit_count + counts.hit_count
            if basket_count >= _VALIDATION_BASKET_COUNT:
                break
    except DataError, ProgrammingError:
        return -1
    return hit_count
