"""A trained clustering model, which predicts any attribute from the cluster memberships of a case."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.clustering.anomalies import (
    AttributeSurprisal,
    compute_anomaly_contributions,
    mark_large_clusters,
)
from dmxlite.algorithms.clustering.attribute_profiles import iter_value_profiles
from dmxlite.algorithms.clustering.content import iter_cluster_nodes
from dmxlite.algorithms.clustering.export import export_cluster_scores
from dmxlite.algorithms.clustering.features import ClusterParameters, EventEncoder, FeatureLayout
from dmxlite.algorithms.clustering.objectives import (
    DistanceObjective,
    LikelihoodObjective,
    Objective,
    ScoreTerms,
)
from dmxlite.algorithms.clustering.scoring import ClusterScorer, break_ties
from dmxlite.algorithms.common.capabilities import AttributeProfile, ClusterDistribution
from dmxlite.algorithms.common.export_ir import AdditiveScores, MixtureForm, build_nested_input_error
from dmxlite.algorithms.common.item_ranking import Inclusion, ItemRequest
from dmxlite.algorithms.common.predictions import Explanation, NumberPrediction, Prediction, StatePrediction
from dmxlite.cases.attributes import Attribute, AttributeKind, StorageLayout
from dmxlite.cases.block import Block
from dmxlite.cases.training import leaks_target
from dmxlite.common.arrays import Floats, Ints, Mask
from dmxlite.common.conversions import TEXT
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import ContentNode

_MAX_CACHED_SCORER_CELLS = 4_000_000
# Negligible next to any real probability, yet far above where EXP underflows in exported SQL.
_MIN_PROBABILITY = 1e-50
# In double precision, the logistic function rounds to 0 below -745 and to 1 above 37.
_EXACT_LOG_ODDS_RANGE = -600.0, 16.0


@stored("clustering.model", "space", "supports", "inputs", "outputs", "is_hard", "normalized", bic="score")
@dataclass(frozen=True, eq=False)
class ClusterModel(Model):
    """Clusters in order of descending support.

    `inputs` determine the memberships; `outputs` are the PREDICT_ONLY attributes. `is_hard` means k-means,
    and `normalized` that its distances are in z-scores.
    """

    supports: Floats
    inputs: ClusterParameters
    outputs: ClusterParameters
    bic: float
    is_hard: bool
    normalized: bool

    @cached_property
    def cluster_ids(self) -> tuple[str, ...]:
        return tuple(f"{index + 1:03}" for index in range(len(self.supports)))

    @property
    def events(self) -> EventEncoder | None:
        return None

    @cached_property
    def profiled_attributes(self) -> tuple[Attribute, ...]:
        """The attributes that have a distribution in each cluster."""
        indices = np.union1d(self.inputs.attribute_indices, self.outputs.attribute_indices)
        return tuple(self.space.attributes[index] for index in indices)

    def get_cluster_distribution(self, attribute: Attribute) -> ClusterDistribution:
        """Return the distributions of `attribute`; the population's if feature selection dropped it."""
        zeros = np.zeros(len(self.supports))
        for features, parameters in ((self.features, self.inputs), (self._output_features, self.outputs)):
            if (position := features.positions[attribute.index]) >= 0:
                counts = parameters.counts[:, features.get_state_slice(position)]
                if (index := features.continuous_indices[position]) < 0:
                    return ClusterDistribution(counts, zeros, zeros)
                return ClusterDistribution(counts, parameters.means[:, index], parameters.variances[:, index])
        marginals, index = self.space.marginals, attribute.index
        counts = np.outer(self.supports / self.space.case_count, marginals.get_counts(attribute))
        return ClusterDistribution(counts, zeros + marginals.mean[index], zeros + marginals.variance[index])

    def build_content(self) -> Iterable[ContentNode]:
        return iter_cluster_nodes(self, self.bic)

    def iter_attribute_profiles(self) -> Iterator[AttributeProfile]:
        for attribute in self.profiled_attributes:
            yield from iter_value_profiles(self, attribute)

    @cached_property
    def features(self) -> FeatureLayout:
        return FeatureLayout(
            self.space, [self.space.attributes[index] for index in self.inputs.attribute_indices], self.events
        )

    @cached_property
    def _output_features(self) -> FeatureLayout:
        return FeatureLayout(
            self.space, [self.space.attributes[index] for index in self.outputs.attribute_indices]
        )

    @cached_property
    def statistics(self) -> Floats:
        return self.features.to_statistics(self.inputs, self.supports)

    @cached_property
    def objective(self) -> Objective:
        return (DistanceObjective if self.is_hard else LikelihoodObjective)(self.features, self.normalized)

    @cached_property
    def _terms(self) -> ScoreTerms:
        terms = self.objective.compute_terms(self.statistics)
        return break_ties(terms) if self.is_hard else terms

    @cached_property
    def _scorer_cache(self) -> dict[tuple[frozenset[str], Attribute | None], ClusterScorer | None]:
        return {}

    @cached_property
    def _input_attributes(self) -> tuple[Attribute, ...]:
        return (*self.features.attributes, *([self.events.attribute] if self.events else []))

    def _select_terms(self, absent: frozenset[str], target: Attribute | None) -> ScoreTerms | None:
        """Return the terms without `absent` columns and inputs that leak `target`; None if none remain."""
        is_evidence = [
            attribute.column not in absent and not (target and leaks_target(attribute, target))
            for attribute in self._input_attributes
        ]
        if not any(is_evidence):
            return None
        features, (linear, centers, weights) = self.features, self._terms
        is_used = np.ones(len(features.attributes) + 2, bool)  # the attributes, the events and the constant
        is_used[: len(is_evidence)] = is_evidence
        linear = linear * is_used[features.attribute_positions]
        return ScoreTerms(linear, centers, weights * is_used[features.continuous_positions])

    def _get_scorer(self, absent: frozenset[str], target: Attribute | None) -> ClusterScorer | None:
        """Return the cached scorer for `_select_terms`, or None if no input is usable."""
        try:
            return self._scorer_cache[absent, target]
        except KeyError:
            terms = self._select_terms(absent, target)
        scorer = None if terms is None else ClusterScorer(self.features, terms, self.is_hard)
        if len(self._scorer_cache) * self._terms.linear.size < _MAX_CACHED_SCORER_CELLS:
            self._scorer_cache[absent, target] = scorer
        return scorer

    def _compute_scores(self, block: Block, scorer: ClusterScorer | None, is_complete: bool = True) -> Floats:
        """Return (n_clusters, n_cases) scores. Without a `scorer`, they are the log supports."""
        if scorer is None:
            return np.repeat(np.log(self.supports)[:, None], block.size, axis=1)
        return scorer.compute_scores(block, is_complete)

    def _compute_memberships(self, scores: Floats) -> Floats:
        """Return (n_cases, n_clusters) memberships, overwriting the (n_clusters, n_cases) `scores`."""
        return (self.objective.assign_cases(scores)[0] if self.is_hard else _apply_softmax(scores)[0]).T

    def predict_memberships(self, block: Block, is_complete: bool = True) -> Floats:
        return self._compute_memberships(
            self._compute_scores(block, self._get_scorer(block.absent, None), is_complete)
        )

    @cached_property
    def _likelihood_scorer(self) -> ClusterScorer:
        """The scorer of each cluster's log likelihood."""
        return ClusterScorer(
            self.features, LikelihoodObjective(self.features).compute_terms(self.statistics), is_hard=False
        )

    @cached_property
    def _reference_log_likelihood(self) -> float:
        """The mean log likelihood of the training cases under the population's distribution."""
        population = self.features.population_statistics[None]
        log_likelihood = LikelihoodObjective(self.features).compute_complete_data_score(population)
        return float(log_likelihood) / self.space.case_count

    def predict_case_likelihood(self, block: Block, normalized: bool) -> Floats:
        logs = _apply_softmax(self._compute_scores(block, self._likelihood_scorer))[1]
        if normalized:
            logs = -np.logaddexp(0, -_compress_tails(logs - self._reference_log_likelihood))
        return np.asarray(np.exp(np.minimum(logs, np.log(np.finfo(float).max))))

    @cached_property
    def _is_large_cluster(self) -> Mask:
        return mark_large_clusters(self.supports)

    @cached_property
    def _surprisals(self) -> list[AttributeSurprisal]:
        variances = self.space.marginals.variance
        return [
            AttributeSurprisal(
                attribute,
                self.get_cluster_distribution(attribute),
                self._is_large_cluster,
                variances[attribute.index],
            )
            for attribute in self.features.attributes
        ]

    def explain_anomalies(self, block: Block) -> Explanation:
        supplied = [surprisal for surprisal in self._surprisals if block.has_attribute(surprisal.attribute)]
        contributions = compute_anomaly_contributions(supplied, int(self._is_large_cluster.sum()), block)
        return Explanation(
            tuple(surprisal.attribute for surprisal in supplied), contributions, np.zeros(block.size)
        )

    def is_in_node(self, block: Block, node_id: str) -> Mask:
        if node_id not in self.cluster_ids:
            return np.ones(block.size, bool)
        return np.asarray(self.predict_memberships(block).argmax(axis=1) == self.cluster_ids.index(node_id))

    @cached_property
    def _cluster_id_array(self) -> pa.Array:
        return pa.array(self.cluster_ids, TEXT)

    def predict(self, block: Block, target: Attribute) -> Prediction:
        counts, means, variances = self.get_cluster_distribution(target)
        scorer = self._get_scorer(block.absent, target)
        if scorer is None:
            memberships = np.tile(self.supports / self.space.case_count, (block.size, 1))
            supports = np.tile(counts.sum(axis=0), (block.size, 1))
        else:
            memberships = self._compute_memberships(self._compute_scores(block, scorer))
            supports = memberships @ counts
        state_probabilities = self._compute_state_probabilities(target, counts)
        best_clusters = memberships.argmax(axis=1)
        node_ids = (
            self.cluster_ids[best_clusters[0]]
            if len(best_clusters) == 1
            else self._cluster_id_array.take(best_clusters)
        )
        states = StatePrediction(memberships @ state_probabilities, supports=supports, node_ids=node_ids)
        if not target.is_continuous:
            return states
        if not counts[:, 1].any():
            return NumberPrediction(np.full(block.size, np.nan), np.zeros(block.size), states)
        # A cluster with no value already has the population's mean; give it the variance too.
        variances = np.where(counts[:, 1] > 0, variances, self.space.marginals.variance[target.index])
        memberships = memberships * state_probabilities[:, 1]
        memberships /= memberships.sum(axis=1, keepdims=True)
        mean = memberships @ means
        variance = (memberships * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
        return NumberPrediction(mean, variance, states)

    def _compute_state_probabilities(self, target: Attribute, counts: Floats) -> Floats:
        """Return (n_clusters, n_states) probabilities.

        A cluster in which `target` is always Missing gets the marginal distribution at negligible weight.
        """
        state_probabilities: Floats = counts / self.supports[:, None]
        if target.kind is not AttributeKind.EXISTENCE:
            state_probabilities[~counts[:, 1:].any(axis=1), 1:] = (
                _MIN_PROBABILITY * counts[:, 1:].sum(axis=0) / self.space.case_count
            )
        return state_probabilities

    def export_target(self, target: Attribute, absent: frozenset[str]) -> MixtureForm:
        counts, means, _ = self.get_cluster_distribution(target)
        scores = self._export_scores(absent, target)
        return MixtureForm(
            scores or AdditiveScores(np.log(self.supports)),
            bool(scores) and self.is_hard,
            self._compute_state_probabilities(target, counts),
            means if target.is_continuous and counts[:, 1].any() else None,
        )

    def export_clusters(self, absent: frozenset[str]) -> MixtureForm:
        scores = self._export_scores(absent, None) or AdditiveScores(np.log(self.supports))
        return MixtureForm(scores, self.is_hard, np.eye(len(self.supports) + 1)[1:])

    def _export_scores(self, absent: frozenset[str], target: Attribute | None) -> AdditiveScores | None:
        if self.events and self.events.attribute.column not in absent:
            raise build_nested_input_error(self.events.attribute)
        terms = self._select_terms(absent, target)
        return None if terms is None else export_cluster_scores(self.features, terms)

    def score_items(self, block: Block, request: ItemRequest) -> tuple[Floats, Floats, pa.Array, Ints]:
        """Return what `predict` gives for each item: support, probability, cluster IDs and best cluster.

        An item is not evidence for itself. Excluding an item shifts the scores of all cases that lack it
        equally, so only the cases that contain it are scored again.
        """
        items = request.items
        counts, absence_scores = self._get_item_terms(items)
        state_probabilities, scorer = counts / self.supports[:, None], self._get_scorer(block.absent, None)
        if scorer is None:
            support = np.tile(counts.sum(axis=0), (block.size, 1))
            return (
                support,
                support / self.space.case_count,
                self._cluster_id_array,
                np.zeros(support.shape, np.intp),
            )
        absence_scores = absence_scores * bool(items and block.has_attribute(items[0]))
        scores = self._compute_scores(block, scorer)
        best_clusters = np.broadcast_to(scores.argmax(axis=0)[:, None], (block.size, len(items)))
        if self.is_hard:
            nearest_clusters, columns = best_clusters.copy(), np.arange(len(items))
            for index in np.flatnonzero(absence_scores.any(axis=0)):
                nearest_clusters[:, index] = (scores - absence_scores[:, index, None]).argmax(axis=0)
            support = counts[nearest_clusters, columns]
            probability = state_probabilities[nearest_clusters, columns]
        else:
            memberships = self._compute_memberships(scores)
            factors = np.exp(absence_scores.min(axis=0) - absence_scores)
            total = memberships @ factors
            support = memberships @ (factors * counts) / total
            probability = memberships @ (factors * state_probabilities) / total
        if request.inclusion is not Inclusion.EXCLUSIVE:
            cases, item_indices, _ = block.select_entries(items)
            for index in np.intersect1d(item_indices, np.flatnonzero(absence_scores.any(axis=0))):
                rows, item_scorer = cases[item_indices == index], self._get_scorer(block.absent, items[index])
                memberships = self._compute_memberships(self._compute_scores(block.take(rows), item_scorer))
                support[rows, index] = memberships @ counts[:, index]
                probability[rows, index] = memberships @ state_probabilities[:, index]
        return support, probability, self._cluster_id_array, best_clusters

    @cached_property
    def _item_term_cache(self) -> dict[str, tuple[Floats, Floats]]:
        return {}

    def _get_item_terms(self, items: Sequence[Attribute]) -> tuple[Floats, Floats]:
        """Return each item's support and the score of its absence, both (n_clusters, n_items)."""
        table = items[0].column if items else ""
        if table not in self._item_term_cache:
            counts, absence_scores = np.zeros((2, len(self.supports), len(items)))
            for index, item in enumerate(items):
                counts[:, index] = self.get_cluster_distribution(item).counts[:, 1]
            item_indices = {(item.source, item.key): index for index, item in enumerate(items)}
            for attribute, missing_features in zip(
                self.features.attributes, self.features.missing_features, strict=True
            ):
                if (
                    attribute.layout is StorageLayout.SPARSE
                    and (attribute.source, attribute.key) in item_indices
                ):
                    absence_scores[:, item_indices[attribute.source, attribute.key]] += self._terms.linear[
                        :, missing_features
                    ]
            self._item_term_cache[table] = counts, absence_scores
        return self._item_term_cache[table]


def _compress_tails(log_odds: Floats) -> Floats:
    """Grow logarithmically outside _EXACT_LOG_ODDS_RANGE, so that extreme cases keep their order."""
    clipped = log_odds.clip(*_EXACT_LOG_ODDS_RANGE)
    excess = log_odds - clipped
    return np.asarray(clipped + np.sign(excess) * np.log1p(np.abs(excess)))


def _apply_softmax(logs: Floats) -> tuple[Floats, Floats]:
    """Overwrite (n_clusters, n_cases) `logs` with their softmax; return it and the log-sum-exp."""
    max_logs = logs.max(axis=0)
    logs -= max_logs
    total = np.exp(logs, out=logs).sum(axis=0)
    logs /= total
    return logs, max_logs + np.log(total)
