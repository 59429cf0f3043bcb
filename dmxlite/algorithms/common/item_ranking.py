"""Ranks the keys of a predictable nested table, for PredictAssociation."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.predictions import (
    Prediction,
    StatePrediction,
    compute_adjustment_factors,
    expand_to_cases,
)
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints, lengths_to_offsets
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import DataError

_CHUNK_CELLS = 2_000_000
_MAX_ROWS = 50_000_000


class Inclusion(StrEnum):
    """Whether a ranking excludes, includes or is restricted to the items in the input case."""

    EXCLUSIVE = "EXCLUSIVE"
    INCLUSIVE = "INCLUSIVE"
    INPUT_ONLY = "INPUT_ONLY"


class Statistic(StrEnum):
    SUPPORT = "$SUPPORT"
    PROBABILITY = "$PROBABILITY"
    ADJUSTED = "$ADJUSTEDPROBABILITY"


class ItemRequest(NamedTuple):
    """A ranking request. `items` holds a nested table's existence attributes in key order.

    `rank` is the statistic to sort by, or None if the query specifies none.
    """

    items: tuple[Attribute, ...]
    limit: int | None
    inclusion: Inclusion
    rank: Statistic | None


class RankedItems(NamedTuple):
    """Each case's items in rank order, delimited by `offsets`, (n + 1,).

    `items` holds indices into `ItemRequest.items`.
    """

    offsets: Ints
    items: Ints
    support: Floats
    probability: Floats
    adjusted: Floats
    node_ids: pa.Array


class Predictor(Protocol):
    """The subset of the Model interface that `rank_items` requires."""

    @property
    def space(self) -> AttributeSpace: ...

    def predict(self, block: Block, target: Attribute) -> Prediction: ...


@runtime_checkable
class RanksItems(Protocol):
    """A model with its own ranking method, used instead of one prediction per item."""

    @property
    def max_prediction_count(self) -> int:
        """The maximum item count per case, which caps `ItemRequest.limit`; 0 is no limit."""

    def rank_items(self, block: Block, request: ItemRequest) -> RankedItems: ...


@runtime_checkable
class ScoresItems(Protocol):
    """A model that scores all items in one call; `rank_items` sorts the scores."""

    def score_items(self, block: Block, request: ItemRequest) -> tuple[Floats, Floats, pa.Array, Ints]:
        """Return (supports, probabilities, node IDs, indices into the node IDs).

        All but the node IDs have shape (n_cases, n_items).
        """


def rank_items(model: Predictor, block: Block, request: ItemRequest) -> RankedItems:
    items_per_case = len(request.items) if request.limit is None else min(request.limit, len(request.items))
    if isinstance(model, RanksItems) and 0 < model.max_prediction_count < items_per_case:
        return rank_items(model, block, request._replace(limit=model.max_prediction_count))
    if request.inclusion is not Inclusion.INPUT_ONLY and items_per_case * block.size > _MAX_ROWS:
        raise DataError(
            f"{items_per_case:,} items for each of {block.size:,} cases is more than the limit of "
            f"{_MAX_ROWS:,} predictions at once",
            hint="give the number of items that you need, as in PredictAssociation(table, 5)",
        )
    if isinstance(model, RanksItems):
        return model.rank_items(block, request)
    step = max(1, _CHUNK_CELLS // max(len(request.items), 1))
    parts = [
        _rank_by_prediction(model, block.take(np.arange(first, min(first + step, block.size))), request)
        for first in range(0, max(block.size, 1), step)
    ]
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    numbers: Iterator[Any] = (
        np.concatenate([part[field_index] for part in parts]) for field_index in range(1, 5)
    )
    items, support, probability, adjusted = numbers
    node_ids = pa.concat_arrays([part.node_ids for part in parts])
    return RankedItems(lengths_to_offsets(lengths), items, support, probability, adjusted, node_ids)


def _rank_by_prediction(model: Predictor, block: Block, request: ItemRequest) -> RankedItems:
    space, item_count = model.space, len(request.items)
    indices = np.array([item.index for item in request.items], np.int64)
    counts = space.marginals.state_counts[space.marginals.offsets[indices] + 1]
    if isinstance(model, ScoresItems):
        support, probability, ids, id_indices = model.score_items(block, request)
    else:
        support, probability, ids, id_indices = _score_items_separately(
            model, block, request, indices, counts
        )
    adjusted = probability * compute_adjustment_factors(counts, space.case_count)
    in_input = np.zeros((block.size, item_count), bool)
    in_input[block.select_entries(request.items)[:2]] = True
    allowed = {Inclusion.EXCLUSIVE: ~in_input, Inclusion.INPUT_ONLY: in_input}.get(
        request.inclusion, in_input | True
    )
    ranking = {Statistic.SUPPORT: support, Statistic.ADJUSTED: adjusted}.get(
        request.rank or Statistic.PROBABILITY, probability
    )
    order = _argsort_top(np.where(allowed, -ranking, np.inf), request.limit)
    cases, ranks = np.nonzero(np.take_along_axis(allowed, order, axis=1))
    cells = cases, order[cases, ranks]
    offsets = lengths_to_offsets(np.bincount(cases, minlength=block.size))
    return RankedItems(
        offsets, cells[1], support[cells], probability[cells], adjusted[cells], ids.take(id_indices[cells])
    )


def _score_items_separately(
    model: Predictor, block: Block, request: ItemRequest, indices: Ints, counts: Ints
) -> tuple[Floats, Floats, pa.Array, Ints]:
    space, item_count = model.space, len(request.items)
    # Items that feature selection dropped keep their overall share; the others are filled in below.
    support = np.tile(counts.astype(np.float64), (block.size, 1))
    probability = (support + 1) / (space.case_count + 2)
    ids, id_indices = [pa.array([""], TEXT)], np.zeros((block.size, item_count), np.int32)
    id_count = 1
    for position in np.flatnonzero(np.isin(indices, space.target_indices)):
        prediction = model.predict(block, request.items[position])
        assert isinstance(prediction, StatePrediction)
        probability[:, position] = expand_to_cases(prediction, prediction.probabilities[:, 1])
        supports = prediction.supports
        support[:, position] = (
            probability[:, position] * prediction.cases
            if supports is None
            else expand_to_cases(prediction, supports[:, 1])
        )
        if isinstance(prediction.node_ids, str):
            ids.append(pa.array([prediction.node_ids], TEXT))
            id_indices[:, position] = id_count
        elif prediction.node_ids is not None:
            ids.append(prediction.node_ids)
            id_indices[:, position] = id_count + expand_to_cases(prediction, np.arange(len(ids[-1])))
        id_count += len(ids[-1]) * (prediction.node_ids is not None)
    return support, probability, pa.concat_arrays(ids), id_indices


def _argsort_top(costs: Floats, count: int | None) -> Ints:
    """Return per row the column indices of the `count` lowest costs, stably sorted. Overwrites `costs`."""
    if count is None or count > min(16, costs.shape[1]):
        return np.argsort(costs, axis=1, kind="stable")[:, :count]
    rows, order = np.arange(len(costs)), np.empty((len(costs), count), np.intp)
    np.minimum(costs, np.finfo(float).max, out=costs)  # so that a column is never picked twice
    for rank in range(count):
        order[:, rank] = costs.argmin(axis=1)
        costs[rows, order[:, rank]] = np.inf
    return order
