"""A block of encoded cases: numpy arrays by attribute, without text or NULL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.codecs import get_code_dtype
from dmxlite.common.arrays import Floats, Ints, lengths_to_offsets, offsets_to_parent_indices, take_ragged


class SparseEntries(NamedTuple):
    """The sparse attributes that are not Missing, ordered by case. A value is a code or a number."""

    cases: Ints
    attributes: Ints
    values: Floats


class RaggedArray(NamedTuple):
    """A ragged attribute: (n + 1) offsets, and the codes or numbers of all cases, each run in key order."""

    offsets: Ints
    values: NDArray[Any]


NO_ENTRIES = SparseEntries(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Block:
    """`size` cases, numbered from `first_row` among the model's training cases.

    Arrays are shared: never write to them. Codes use the smallest integer type that holds them.
    In prediction, `absent` names the model columns that the source does not supply; they read as Missing.
    """

    first_row: int
    size: int
    dense: Mapping[int, NDArray[Any]]
    sparse: SparseEntries = NO_ENTRIES
    ragged: Mapping[int, RaggedArray] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()

    def has_attribute(self, attribute: Attribute) -> bool:
        return attribute.column not in self.absent

    def get_column(self, attribute: Attribute) -> NDArray[Any]:
        """Return (size,) codes with 0 for Missing, or floats with NaN. Densifies a sparse attribute."""
        if attribute.layout is StorageLayout.DENSE:
            return self.dense[attribute.index]
        values = create_missing_column(attribute, self.size)
        order, attributes = self._by_attribute
        start, stop = np.searchsorted(attributes, [attribute.index, attribute.index + 1])
        values[self.sparse.cases[order[start:stop]]] = self.sparse.values[order[start:stop]]
        return values

    @cached_property
    def _by_attribute(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.sparse.attributes, kind="stable")
        return order, self.sparse.attributes[order].astype(np.int64)

    def select_entries(self, attributes: Sequence[Attribute]) -> SparseEntries:
        """Return the entries of the sparse `attributes`, renumbered by their position in that list."""
        sparse_attributes = [
            (position, attribute.index)
            for position, attribute in enumerate(attributes)
            if attribute.layout is StorageLayout.SPARSE
        ]
        if not sparse_attributes or not len(self.sparse.cases):
            return NO_ENTRIES
        positions, indices = np.array(sparse_attributes).T
        lookup = np.full(max(indices.max(), self.sparse.attributes.max()) + 1, -1, np.int32)
        lookup[indices] = positions
        renumbered = lookup[self.sparse.attributes]
        is_selected = renumbered >= 0
        return SparseEntries(
            self.sparse.cases[is_selected], renumbered[is_selected], self.sparse.values[is_selected]
        )

    def build_indicator_matrix(self, attributes: Sequence[Attribute]) -> csr_array:
        """Return the (size, all states) one-hot matrix of the discrete `attributes`; Missing stays 0."""
        starts = compute_state_offsets(attributes)
        entries = self.select_entries(attributes)
        cases, slots = [entries.cases], [starts[entries.attributes] + entries.values.astype(np.int64)]
        for start, attribute in zip(starts, attributes, strict=False):
            if attribute.layout is StorageLayout.DENSE:
                codes = self.dense[attribute.index]
                cases.append(np.flatnonzero(codes))
                slots.append(codes[cases[-1]] + start)
        coordinates = (np.concatenate(cases), np.concatenate(slots))
        return csr_array((np.ones(len(coordinates[0])), coordinates), shape=(self.size, starts[-1]))

    def take(self, rows: Ints, first_row: int = 0) -> Block:
        """Return a new block with the cases at `rows`."""
        dense = {index: values.take(rows) for index, values in self.dense.items()}
        sparse = self.sparse
        if len(sparse.cases):
            offsets, positions = take_ragged(np.searchsorted(sparse.cases, np.arange(self.size + 1)), rows)
            sparse = SparseEntries(
                offsets_to_parent_indices(offsets).astype(np.int32),
                sparse.attributes[positions],
                sparse.values[positions],
            )
        ragged = {}
        for index, array in self.ragged.items():
            offsets, positions = take_ragged(array.offsets, rows)
            ragged[index] = RaggedArray(offsets, array.values[positions])
        return Block(first_row, len(rows), dense, sparse, ragged, self.absent)


def create_missing_column(attribute: Attribute, size: int) -> NDArray[Any]:
    return (
        np.full(size, np.nan)
        if attribute.is_continuous
        else np.zeros(size, get_code_dtype(attribute.state_count))
    )


def compute_state_offsets(attributes: Sequence[Attribute]) -> Ints:
    """Return the (attributes + 1,) offsets of each attribute's states in their concatenation."""
    return lengths_to_offsets(np.array([attribute.state_count for attribute in attributes], np.int64))


def concatenate_blocks(blocks: Sequence[Block]) -> Block:
    first = blocks[0]
    if len(blocks) == 1:
        return first
    starts = lengths_to_offsets(np.array([block.size for block in blocks]))
    dense = {index: np.concatenate([block.dense[index] for block in blocks]) for index in first.dense}
    sparse = SparseEntries(
        np.concatenate(
            [block.sparse.cases + int(start) for block, start in zip(blocks, starts, strict=False)]
        ),
        np.concatenate([block.sparse.attributes for block in blocks]),
        np.concatenate([block.sparse.values for block in blocks]),
    )
    ragged = {
        index: RaggedArray(
            lengths_to_offsets(np.concatenate([np.diff(block.ragged[index].offsets) for block in blocks])),
            np.concatenate([block.ragged[index].values for block in blocks]),
        )
        for index in first.ragged
    }
    return Block(first.first_row, int(starts[-1]), dense, sparse, ragged, first.absent)
