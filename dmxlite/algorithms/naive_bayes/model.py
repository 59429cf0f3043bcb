"""A trained naive Bayes model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.capabilities import ConditionalCounts
from dmxlite.algorithms.common.export_ir import NaiveBayesForm
from dmxlite.algorithms.common.predictions import Explanation, StatePrediction
from dmxlite.algorithms.naive_bayes.content import format_target_node_id, iter_content_nodes
from dmxlite.algorithms.naive_bayes.dependencies import Dependencies
from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.block import Block, compute_state_offsets
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode


class _LogProbabilities(NamedTuple):
    """The tables that score one target. `classes` selects the target states that are predicted.

    log_priors: (n_classes,), unnormalized. log_likelihoods: (n_classes, n_input_states), where the states of
    `inputs[i]` start at `state_offsets[i]`.
    """

    inputs: tuple[Attribute, ...]
    state_offsets: Ints
    classes: slice
    log_priors: Floats
    log_likelihoods: Floats


@stored("naive_bayes.model", "space", "dependencies")
@dataclass(frozen=True, eq=False)
class NaiveBayes(Model):
    """`dependencies` is keyed by the target's attribute index."""

    dependencies: dict[int, Dependencies]

    def predict(self, block: Block, target: Attribute) -> StatePrediction:
        tables = self._get_log_probabilities(target)
        probabilities = np.zeros((target.state_count, block.size))
        scores = probabilities[tables.classes]  # a view, which is normalized in place
        _add_joint_log_likelihoods(scores, tables, block)
        missing_probability = self._compute_missing_probability(target)
        scores -= scores.max(axis=0, initial=-np.inf)
        np.exp(scores, out=scores)
        scores *= (1 - missing_probability) / np.maximum(scores.sum(axis=0), 1)
        probabilities[: tables.classes.start] = missing_probability
        return StatePrediction(probabilities.T, self.space.case_count, node_ids=format_target_node_id(target))

    def explain(self, block: Block, target: Attribute, states: Ints | None) -> Explanation:
        """Contributions are to ln P(state) - mean ln P(other state), which for two states is the log odds."""
        assert states is not None
        inputs, state_offsets, classes, log_priors, log_likelihoods = self._get_log_probabilities(target)
        class_indices, weights = states - classes.start, _subtract_mean_of_others(log_likelihoods)
        contributions = np.zeros((block.size, len(inputs)))
        for index, attribute in enumerate(inputs):
            if block.has_attribute(attribute):
                contributions[:, index] = weights[
                    class_indices, block.get_column(attribute) + state_offsets[index]
                ]
        return Explanation(inputs, contributions, _subtract_mean_of_others(log_priors)[class_indices])

    def export_target(self, target: Attribute, absent: frozenset[str]) -> NaiveBayesForm:
        inputs, state_offsets, classes, _, _ = self._get_log_probabilities(target)
        counts = self.dependencies[target.index].counts[:, classes] + 1.0
        tables = zip(inputs, np.split(counts, state_offsets[1:-1]), strict=False)
        return NaiveBayesForm(
            self.space.marginals.get_counts(target)[classes].astype(np.float64) + 1,
            {attribute: table for attribute, table in tables if attribute.column not in absent},
            np.arange(target.state_count)[classes],
            self._compute_missing_probability(target),
        )

    def get_conditional_counts(self, target: Attribute) -> ConditionalCounts:
        indices, _, counts, _ = self.dependencies[target.index].select_listed(self.space)
        return ConditionalCounts(tuple(self.space.attributes[index] for index in indices), counts)

    def build_content(self) -> Iterator[ContentNode]:
        return iter_content_nodes(self.space, self.dependencies)

    def _compute_missing_probability(self, target: Attribute) -> float:
        """Return the smoothed marginal probability of Missing, or 0 where Missing is a class (absence)."""
        if target.kind is AttributeKind.EXISTENCE:
            return 0.0
        counts = self.space.marginals.get_counts(target)
        return float((counts[0] + 1) / (self.space.case_count + len(counts)))

    @cached_property
    def _log_probability_cache(self) -> dict[int, _LogProbabilities]:
        return {}

    def _get_log_probabilities(self, target: Attribute) -> _LogProbabilities:
        if target.index not in self._log_probability_cache:
            self._log_probability_cache[target.index] = self._compute_log_probabilities(target)
        return self._log_probability_cache[target.index]

    def _compute_log_probabilities(self, target: Attribute) -> _LogProbabilities:
        indices, _, counts, _ = self.dependencies[target.index]
        inputs = tuple(self.space.attributes[index] for index in indices)
        state_offsets = compute_state_offsets(inputs)
        classes = slice(0 if target.kind is AttributeKind.EXISTENCE else 1, None)
        class_counts = self.space.marginals.get_counts(target)[classes]
        state_counts = np.repeat(np.diff(state_offsets), np.diff(state_offsets))
        log_likelihoods = np.log((counts[:, classes].T + 1) / (class_counts[:, None] + state_counts))
        # A missing value is not evidence, but the absence of a nested key is.
        ignores_missing = [attribute.kind is not AttributeKind.EXISTENCE for attribute in inputs]
        log_likelihoods[:, state_offsets[:-1][ignores_missing]] = 0
        log_priors = np.log(class_counts + 1.0)
        return _LogProbabilities(
            inputs, state_offsets, classes, log_priors, np.ascontiguousarray(log_likelihoods)
        )


def _add_joint_log_likelihoods(scores: Floats, tables: _LogProbabilities, block: Block) -> None:
    """Add ln P(class) + the sum of ln P(input | class) to the (n_classes, n_cases) `scores`."""
    inputs, offsets, _, baseline, log_likelihoods = tables
    sparse_indices = [
        index
        for index, attribute in enumerate(inputs)
        if attribute.layout is StorageLayout.SPARSE and block.has_attribute(attribute)
    ]
    # Score every case as if it had no nested rows, then correct for the rows that it has.
    if sparse_indices:
        baseline = baseline + log_likelihoods[:, offsets[sparse_indices]].sum(axis=1)
    scores += baseline[:, None]
    for attribute, start, stop in zip(inputs, offsets.tolist(), offsets[1:].tolist(), strict=False):
        if attribute.layout is StorageLayout.DENSE and block.has_attribute(attribute):
            scores += log_likelihoods[:, start:stop].take(block.get_column(attribute), axis=1)
    if sparse_indices:
        cases, indices, codes = block.select_entries(inputs)
        starts = offsets[indices]
        corrections = log_likelihoods[:, starts + codes.astype(np.intp)] - log_likelihoods[:, starts]
        for class_scores, class_corrections in zip(scores, corrections, strict=True):
            class_scores += np.bincount(cases, class_corrections, block.size)


def _subtract_mean_of_others(logs: Floats) -> Floats:
    """Return each row of `logs` minus the mean of the other rows; zeros if there is only one."""
    other_means = (logs.sum(axis=0) - logs) / max(len(logs) - 1, 1)
    differences: Floats = logs - other_means if len(logs) > 1 else 0 * logs
    return differences
