"""The export IR: a trained model as arithmetic over its attributes, independent of any file format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.errors import NotSupportedError
from dmxlite.common.identifiers import quote_name, quote_string


class ScaledInput(NamedTuple):
    """A continuous input as (value - centre) * gain, clipped to [-limit, limit]; 0 if it is missing."""

    attribute: Attribute
    centre: float
    gain: float = 1.0
    limit: float = math.inf


class LookupTerm(NamedTuple):
    """Adds the row of `amounts`, (n_states, k), for the attribute's state to the k scores.

    Row 0 is Missing. A continuous attribute has two states: Missing and present.
    """

    attribute: Attribute
    amounts: Floats


class LinearTerm(NamedTuple):
    """Adds `weights * number` to the k scores. weights: (k,)."""

    number: ScaledInput
    weights: Floats


class SquaredDistanceTerm(NamedTuple):
    """Adds `weights * (number - centres) ** 2`, shape (k,), to the scores; 0 for a missing input."""

    number: ScaledInput
    weights: Floats
    centres: Floats


class BinnedInput(NamedTuple):
    """An input as a bin index, with 0 for Missing.

    A continuous value's bin is 1 plus the number of `edges` that are <= it. A state's is `state_bins[code]`.
    """

    attribute: Attribute
    edges: tuple[float, ...] = ()
    state_bins: tuple[int, ...] = ()

    @property
    def bin_count(self) -> int:
        return len(self.edges) + 2 if self.attribute.is_continuous else max(self.state_bins) + 1


class TableTerm(NamedTuple):
    """Adds the cell of `amounts`, shape (n_bins of each of `inputs`..., k), that holds the case."""

    inputs: tuple[BinnedInput, ...]
    amounts: Floats


type Term = LookupTerm | TableTerm | LinearTerm | SquaredDistanceTerm


class AdditiveScores(NamedTuple):
    """k linear scores: `biases`, shape (k,), plus each of `terms`, added in order."""

    biases: Floats
    terms: tuple[Term, ...] = ()


@dataclass(frozen=True)
class FeedForwardForm:
    """Scores that are a regression estimate, or the softmax logits of the target's `states`.

    If `output` is set, `sums` is a tanh hidden layer and `output` holds the output layer's weights, shape (1
    + k, n_outputs), biases in row 0. Unless Missing is in `states`, it has the fixed probability `missing`
    and the softmax is scaled by 1 - `missing`.
    """

    sums: AdditiveScores
    states: Ints
    missing: float
    output: Floats | None = None


@dataclass(frozen=True)
class NaiveBayesForm:
    """A naive Bayes classifier over the target state codes `states`.

    `prior`, (n_states,), and each of `tables`, (n_input_states, n_states), hold smoothed counts. `missing` is
    as in FeedForwardForm. A Missing input is ignored, except for an existence attribute.
    """

    prior: Floats
    tables: dict[Attribute, Floats]
    states: Ints
    missing: float

    def to_feed_forward(self) -> FeedForwardForm:
        terms = []
        for attribute, counts in self.tables.items():
            logs = np.log(counts / counts.sum(axis=0))
            logs[0] *= attribute.kind is AttributeKind.EXISTENCE
            terms.append(LookupTerm(attribute, logs))
        return FeedForwardForm(AdditiveScores(np.log(self.prior), tuple(terms)), self.states, self.missing)


class StatePredicate(NamedTuple):
    """Tests whether the state code is in `states`, or not if `negated`.

    For a continuous attribute, the only valid code is 0, Missing.
    """

    attribute: Attribute
    states: tuple[int, ...]
    negated: bool = False


class RangePredicate(NamedTuple):
    """Tests low <= value < high, with infinity for an open bound; `or_missing` also matches Missing."""

    attribute: Attribute
    low: float
    high: float
    or_missing: bool


type Predicate = StatePredicate | RangePredicate


@dataclass(frozen=True, eq=False)
class DecisionNode:
    """A tree node. A case descends to the child whose predicate it satisfies.

    `stops` is true if a case can satisfy none and end here. `probabilities` and `supports` have shape
    (n_target_states,). `estimate` is the single score of a continuous target, clipped to `bounds`, (lower,
    upper), if set.
    """

    id: str
    probabilities: Floats
    supports: Floats
    estimate: AdditiveScores | None = None
    children: tuple[tuple[Predicate, DecisionNode], ...] = ()
    stops: bool = True
    bounds: tuple[float, float] | None = None

    def walk(self) -> Iterator[tuple[tuple[Predicate, ...], DecisionNode]]:
        """Yield (predicates on the path from this node, descendant) in preorder."""
        pending: list[tuple[tuple[Predicate, ...], DecisionNode]] = [((), self)]
        while pending:
            path, node = pending.pop()
            yield path, node
            pending += [((*path, test), child) for test, child in reversed(node.children)]


@dataclass(frozen=True)
class MixtureForm:
    """A mixture of K components, weighted by the softmax of `scores`, or by its argmax if `is_hard`.

    The first component wins a tie. `shares`, (K, n_target_states), holds each component's state
    probabilities. A continuous estimate is the average of `means`, (K,), weighted by component weight times
    the component's probability of a non-missing value.
    """

    scores: AdditiveScores
    is_hard: bool
    shares: Floats
    means: Floats | None = None


class RuleSet(NamedTuple):
    """Association rules over `case_count` cases, best first.

    Item i is an attribute in a state. Itemset j holds `itemset_items[offsets[j]:offsets[j + 1]]`, and the
    first itemsets are the single items. `antecedents` and `consequents` index itemsets. Supports count cases.
    """

    case_count: int
    min_support: int
    items: list[tuple[Attribute, int]]
    offsets: Ints
    itemset_items: Ints
    supports: Ints
    rule_ids: list[str]
    antecedents: Ints
    consequents: Ints
    rule_supports: Ints
    confidences: Floats


type ExportForm = FeedForwardForm | NaiveBayesForm | DecisionNode | MixtureForm


@runtime_checkable
class SupportsExport(Protocol):
    def export_target(self, target: Attribute, absent: frozenset[str]) -> ExportForm:
        """Return the IR of `predict` for a source that lacks the `absent` columns but has an input."""


@runtime_checkable
class SupportsClusterExport(Protocol):
    def export_clusters(self, absent: frozenset[str]) -> MixtureForm:
        """Return cluster membership as a target whose states are Missing, then the clusters."""


@runtime_checkable
class SupportsRuleExport(Protocol):
    def export_rules(self) -> RuleSet: ...


def build_nested_input_error(attribute: Attribute) -> NotSupportedError:
    return NotSupportedError(
        f"the model reads the nested table {quote_name(attribute.column)}, which a flat row cannot hold",
        hint=f"to score without it, EXPORT it WITH ABSENT = {quote_string(attribute.column)}; "
        "to keep it, export to a .dmdb file",
    )


def build_formula_scores(
    mean: float, regressors: list[Attribute], coefficients: Floats, means: Floats, absent: frozenset[str]
) -> AdditiveScores:
    """Return a regression formula as a single score, with mean imputation of missing regressors."""
    terms = zip(regressors, coefficients.tolist(), means.tolist(), strict=True)
    return AdditiveScores(
        np.array([mean]),
        tuple(
            LinearTerm(ScaledInput(regressor, centre), np.array([coefficient]))
            for regressor, coefficient, centre in terms
            if regressor.column not in absent
        ),
    )
