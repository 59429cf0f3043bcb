"""Routes cases from the root of a tree to the nodes at which they stop."""

from collections.abc import Sequence

import numpy as np

from dmxlite.algorithms.decision_trees.tree import Branch, Tree
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.cases.codecs import get_code_dtype
from dmxlite.common.arrays import Ints, iter_slices

_MAX_SCALAR_CASES = 8
_CHUNK_CASES = 32_768
_MISSING_OFFSET = 2
_MAX_UNMAPPED_STATES = 32
_COMPACTION_THRESHOLD = 0.7


class Router:
    """A tree compiled to a transition table, so that all cases of a block advance together.

    A step reads one attribute and continues at `table[step + code + (value >= threshold)]`. A discrete
    attribute has only a code; a continuous one has the code 0 unless it is missing. A step below the node
    count is terminal: it is the node at which the case stops, reads a column of zeros and leads to itself.
    """

    def __init__(self, tree: Tree, attributes: Sequence[Attribute]) -> None:
        used = (attributes[index] for index in np.unique(tree.attribute[tree.attribute >= 0]).tolist())
        self.inputs = tuple(sorted(used, key=lambda attribute: not attribute.is_continuous))
        self._node_count = len(tree)
        self._continuous_count = sum(attribute.is_continuous for attribute in self.inputs)
        self._state_codes = [_compress_states(tree, attribute) for attribute in self.inputs]
        self._steps: dict[int, tuple[int, float]] = {}  # the column and the threshold
        self._table, self._entry = list(range(len(tree))), list(range(len(tree)))
        self._compile(tree)
        self._table_array = np.array(self._table, np.intp)
        self._columns = np.full(len(self._table), len(self.inputs))
        self._thresholds = np.full(len(self._table), np.inf)
        if self._steps:
            steps = list(self._steps)
            self._columns[steps], self._thresholds[steps] = zip(*self._steps.values(), strict=True)

    def _compile(self, tree: Tree) -> None:
        """Add the steps of every split, children first. `_entry` maps each node to its first step."""
        column_by_attribute = {attribute.index: column for column, attribute in enumerate(self.inputs)}
        arrays = (
            tree.branch,
            tree.first_state,
            tree.states,
            tree.low,
            tree.high,
            tree.or_missing,
            tree.attribute,
        )
        branch, first_state, states, low, high, or_missing, attribute = (array.tolist() for array in arrays)
        codes = [array.tolist() for array in self._state_codes]
        widths = [max(state_codes) + 1 for state_codes in codes]
        for node in np.flatnonzero(tree.attribute >= 0)[::-1].tolist():
            column, children, entry = (
                column_by_attribute[attribute[node]],
                tree.get_children(node),
                self._entry,
            )
            default_step = entry[children[-1]] if branch[children[-1]] == Branch.REST else node
            transitions, ranges = [default_step] * widths[column], []
            for child in children:
                if branch[child] == Branch.RANGE:
                    ranges.append((low[child], high[child], entry[child]))
                for state in (
                    [0] if or_missing[child] else states[first_state[child] : first_state[child + 1]]
                ):
                    transitions[codes[column][state]] = entry[child]
            if not self.inputs[column].is_continuous:
                for start, end, next_step in ranges:
                    first, last = int(max(start, 1)), int(min(end, len(transitions)))
                    transitions[first:last] = [next_step] * (last - first)
                entry[node] = self._add_step(column, np.inf, transitions)
            elif ranges:
                entry[node] = self._add_range_steps(column, ranges, transitions[0])
            else:
                entry[node] = self._add_step(column, np.inf, [default_step, default_step, transitions[0]])

    def _add_range_steps(self, column: int, ranges: list[tuple[float, float, int]], missing_step: int) -> int:
        """Add a binary search over the (low, high, next step) `ranges`, and return its first step."""
        if not (half := len(ranges) // 2):
            return ranges[0][2]
        sides = [self._add_range_steps(column, part, missing_step) for part in (ranges[:half], ranges[half:])]
        return self._add_step(column, ranges[half][0], [*sides, missing_step])

    def _add_step(self, column: int, threshold: float, transitions: list[int]) -> int:
        step = len(self._table)
        self._steps[step] = column, threshold
        self._table += transitions
        return step

    def route(self, block: Block) -> Ints:
        """Return the (n,) index of the node at which each case stops."""
        if not self.inputs:
            return np.zeros(block.size, np.intp)
        if block.size <= _MAX_SCALAR_CASES:
            return np.array([self._route_case(block, row) for row in range(block.size)], np.intp)
        columns = [block.get_column(attribute) for attribute in self.inputs]
        parts = (
            self._route_chunk([column[chunk] for column in columns])
            for chunk in iter_slices(block.size, _CHUNK_CASES)
        )
        return np.concatenate(list(parts))

    def _route_case(self, block: Block, row: int) -> int:
        step = self._entry[0]
        while step >= self._node_count:
            column, threshold = self._steps[step]
            value = block.get_column(self.inputs[column]).item(row)
            if isinstance(value, float):
                step = self._table[step + (value >= threshold if value == value else _MISSING_OFFSET)]
            else:
                step = self._table[step + self._state_codes[column].item(value)]
        return step

    def _route_chunk(self, columns: list[np.ndarray]) -> Ints:
        size = len(columns[0])
        numbers = np.array(columns[: self._continuous_count])
        codes = np.zeros((len(columns) + 1, size), np.result_type(*self._state_codes))
        if self._continuous_count:
            np.multiply(
                np.isnan(numbers).view(np.uint8), _MISSING_OFFSET, out=codes[: self._continuous_count]
            )
        for index in range(self._continuous_count, len(columns)):
            codes[index] = (
                columns[index]
                if len(self._state_codes[index]) <= _MAX_UNMAPPED_STATES
                else self._state_codes[index].take(columns[index])
            )
        offsets, stop_nodes, rows = self._columns * size, np.empty(size, np.intp), np.arange(size)
        column, threshold = self._steps[self._entry[0]]
        branches = (
            codes[column] + (numbers[column] >= threshold)
            if column < self._continuous_count
            else codes[column]
        )
        steps = self._table_array[self._entry[0] :].take(branches)
        # No index is out of range; "wrap" is numpy's fastest mode.
        while active_count := np.count_nonzero(is_active := steps >= self._node_count):
            if active_count < _COMPACTION_THRESHOLD * len(rows):
                stop_nodes[rows] = steps
                active = is_active.nonzero()[0]
                rows, steps = rows.take(active, mode="wrap"), steps.take(active, mode="wrap")
            cells = offsets.take(steps, mode="wrap")
            cells += rows
            branches = codes.take(cells, mode="wrap")
            if self._continuous_count:
                # A discrete step reads an arbitrary value, which never reaches its infinite threshold.
                values = numbers.take(np.minimum(cells, numbers.size - 1, out=cells), mode="wrap")
                branches += (values >= self._thresholds.take(steps, mode="wrap")).view(np.uint8)
            steps += branches
            steps = self._table_array.take(steps, mode="wrap")
        stop_nodes[rows] = steps
        return stop_nodes


def _compress_states(tree: Tree, attribute: Attribute) -> Ints:
    """Return a code per state. Of many states, those that no node names share one, to shorten the table."""
    if attribute.state_count <= _MAX_UNMAPPED_STATES:
        return np.arange(attribute.state_count, dtype=np.uint8)
    tests_attribute = np.append(False, tree.attribute[tree.parent[1:]] == attribute.index)
    is_named = np.full(attribute.state_count, (tree.branch[tests_attribute] == Branch.RANGE).any())
    is_named[0] = is_named[tree.states[np.repeat(tests_attribute, np.diff(tree.first_state))]] = True
    count = int(is_named.sum())
    return np.where(is_named, is_named.cumsum() - 1, count).astype(get_code_dtype(count))
