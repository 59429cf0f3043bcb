"""Translates the export IR to SQL expressions for a prediction and its probability."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from dmxlite.algorithms.common.export_ir import (
    AdditiveScores,
    BinnedInput,
    DecisionNode,
    FeedForwardForm,
    LinearTerm,
    LookupTerm,
    MixtureForm,
    NaiveBayesForm,
    TableTerm,
    Term,
)
from dmxlite.algorithms.common.predictions import TIE_RATIO
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import DAYS_BEFORE_1970, MICROSECONDS_PER_DAY
from dmxlite.interchange.outputs import (
    DerivedInput,
    ExportOutput,
    find_most_probable_state,
    get_candidate_states,
)
from dmxlite.interchange.sql.builders import (
    Sql,
    build_binary,
    build_call,
    build_case,
    build_in,
    build_sum,
    cast,
    double_literal,
    integer_literal,
    multiply,
    subtract,
)
from dmxlite.interchange.sql.inputs import InputEncoder
from dmxlite.interchange.sql.steps import StepBuilder

# PostgreSQL fails where EXP or a product underflows. This bound leaves a margin for later products.
_MIN_EXPONENT = -400
# SQL Server nests CASE 10 deep at most.
_TREE_LEVELS_PER_STEP = 8


class PredictionColumns(NamedTuple):
    """`write_state_probability` takes a state code. It is None for a continuous target."""

    prediction: Sql
    probability: Sql
    write_state_probability: Callable[[int], Sql] | None = None


class ModelWriter:
    """Writes outputs into `steps`. Encoded inputs are shared between outputs."""

    def __init__(self, steps: StepBuilder, derived_inputs: Mapping[str, DerivedInput]) -> None:
        self._define_column, self._dialect, self._inputs = (
            steps.define_column,
            steps.dialect,
            InputEncoder(steps, derived_inputs),
        )

    def write_output(self, output: ExportOutput) -> PredictionColumns:
        target, form = output
        match form:
            case DecisionNode():
                return self._write_tree(target, form)
            case MixtureForm():
                return self._write_mixture(target, form)
        return self._write_feed_forward(
            target, form.to_feed_forward() if isinstance(form, NaiveBayesForm) else form
        )

    def _write_feed_forward(self, target: Attribute, form: FeedForwardForm) -> PredictionColumns:
        sums = [self._define_column("sum", score) for score in self._write_scores(form.sums)]
        if form.output is not None:
            hidden = [self._define_column("hidden", self._dialect.build_tanh(score)) for score in sums]
            sums = [
                self._define_column("sum", self._write_dot_product(row[1:], hidden, row[0]))
                for row in form.output.T
            ]
        if target.is_continuous:
            return PredictionColumns(
                self._cast_estimate(target, sums[0]), self._dialect.build_double(1 - form.missing)
            )
        weights = self._write_softmax_numerators(sums)
        weights_by_state = dict(zip(form.states.tolist(), weights, strict=True))
        prediction, maximum = self._write_argmax(target, weights_by_state)

        def to_probability(weight: Sql) -> Sql:
            return multiply(1 - form.missing, _normalize_weight(weight, weights))

        def write_state_probability(state: int) -> Sql:
            if state in weights_by_state:
                return to_probability(weights_by_state[state])
            return self._dialect.build_double(0 if state else form.missing)

        return PredictionColumns(prediction, to_probability(maximum), write_state_probability)

    def _write_mixture(self, target: Attribute, form: MixtureForm) -> PredictionColumns:
        scores = [self._define_column("score", score) for score in self._write_scores(form.scores)]
        weights = self._write_hard_weights(scores) if form.is_hard else self._write_softmax_numerators(scores)
        masses = {
            state: self._define_column("mass", self._write_dot_product(form.shares[:, state], weights))
            for state in get_candidate_states(target)
        }
        if not target.is_continuous:
            prediction, maximum = self._write_argmax(target, masses)
            return PredictionColumns(
                prediction,
                _normalize_weight(maximum, weights),
                lambda state: _normalize_weight(
                    self._write_dot_product(form.shares[:, state], weights), weights
                ),
            )
        estimate: Sql = exp.Null()
        if form.means is not None:
            weighted_sum = self._write_dot_product(form.shares[:, 1] * form.means, weights)
            estimate = build_binary(exp.Div, weighted_sum, masses[1].copy())
        return PredictionColumns(self._cast_estimate(target, estimate), _normalize_weight(masses[1], weights))

    def _write_hard_weights(self, scores: Sequence[Sql]) -> list[Sql]:
        """Return 1 for the first component with the highest score, and 0 for the others."""
        branches = ((score.copy(), integer_literal(index)) for index, score in enumerate(scores[:-1]))
        argmax = build_case(branches, integer_literal(len(scores) - 1), self._write_maximum(scores))
        nearest = self._define_column("nearest", argmax)
        weights = []
        for index in range(len(scores)):
            is_nearest = build_in(nearest.copy(), [index])
            indicator = build_case([(is_nearest, double_literal(1))], self._dialect.build_double(0))
            weights.append(self._define_column("weight", indicator))
        return weights

    def _write_tree(self, target: Attribute, root: DecisionNode) -> PredictionColumns:
        node_indices = {node: index for index, (_, node) in enumerate(root.walk())}
        terminal_nodes = {node: index for node, index in node_indices.items() if node.stops}
        table = _NodeTable(self._write_node_index(root, node_indices), terminal_nodes)
        probability = table.build_lookup(
            lambda node: node.probabilities[find_most_probable_state(target, node)],
            self._dialect.build_double,
        )
        if not target.is_continuous:
            values = target.values.to_pylist()
            prediction = table.build_lookup(
                lambda node: values[find_most_probable_state(target, node)], self._dialect.build_literal
            )
            return PredictionColumns(
                prediction,
                probability,
                lambda state: table.build_lookup(
                    lambda node: node.probabilities[state], self._dialect.build_double
                ),
            )
        estimate = table.build_lookup(
            lambda node: node,
            lambda node: self._write_scores(node.estimate)[0] if node.estimate else exp.Null(),
        )
        if any(node.bounds for node in terminal_nodes):
            estimate = self._clip_estimate(estimate, table)
        return PredictionColumns(self._cast_estimate(target, estimate), probability)

    def _clip_estimate(self, estimate: Sql, table: _NodeTable) -> Sql:
        """Clip `estimate` to its node's bounds. A comparison with a NULL bound leaves it unchanged."""

        def write_bounds(side: int) -> Sql:
            return table.build_lookup(
                lambda node: float(node.bounds[side]) if node.bounds else None, self._dialect.build_literal
            )

        lower = self._define_column("lower", write_bounds(0))
        upper = self._define_column("upper", write_bounds(1))
        unclipped = self._define_column("unclipped", estimate)
        branches = [
            (build_binary(operator, unclipped.copy(), bound.copy()), bound)
            for operator, bound in ((exp.LT, lower), (exp.GT, upper))
        ]
        return build_case(branches, unclipped)

    def _write_node_index(self, root: DecisionNode, node_indices: dict[DecisionNode, int]) -> Sql:
        """Return the index of each case's terminal node, descending a few levels per step."""

        def write_subtree(node: DecisionNode, levels: int) -> Sql:
            if not levels and node.children:
                pending.append(node)
                return integer_literal(node_indices[node])
            child_branches = [
                (condition, write_subtree(child, levels - 1)) for condition, child in node.children
            ]
            default = integer_literal(node_indices[node]) if node.stops else child_branches.pop()[1]
            return build_case(
                ((self._inputs.build_predicate(condition), result) for condition, result in child_branches),
                default,
            )

        pending: list[DecisionNode] = []
        node_index = self._define_column("node", write_subtree(root, _TREE_LEVELS_PER_STEP))
        while pending:
            subtree_roots, pending = pending, []
            branches = [
                (
                    integer_literal(node_indices[subtree_root]),
                    write_subtree(subtree_root, _TREE_LEVELS_PER_STEP),
                )
                for subtree_root in subtree_roots
            ]
            node_index = self._define_column("node", build_case(branches, node_index.copy(), node_index))
        return node_index

    def _write_scores(self, sums: AdditiveScores) -> list[Sql]:
        return [
            build_sum(
                [
                    self._dialect.build_double(bias),
                    *filter(None, (self._write_term(term, index) for term in sums.terms)),
                ]
            )
            for index, bias in enumerate(sums.biases)
        ]

    def _write_term(self, term: Term, index: int) -> Sql | None:
        if isinstance(term, LookupTerm):
            missing, *others = term.amounts[:, index].tolist()
            branches = [
                (integer_literal(code + 1), double_literal(amount))
                for code, amount in enumerate(others)
                if amount != missing
            ]
            return build_case(
                branches, self._dialect.build_double(missing), self._inputs.get_state_code(term.attribute)
            )
        if isinstance(term, TableTerm):
            return self._write_table_lookup(term.inputs, term.amounts[..., index])
        if not term.weights[index]:
            return None
        if isinstance(term, LinearTerm):
            return multiply(term.weights[index], self._inputs.get_scaled_number(term.number))
        distance = subtract(self._inputs.get_scaled_number(term.number), term.centres[index])
        square = multiply(term.weights[index], build_binary(exp.Mul, distance, distance.copy()))
        return build_case(
            [(build_in(self._inputs.get_state_code(term.number.attribute), [0]), double_literal(0))], square
        )

    def _write_table_lookup(self, inputs: Sequence[BinnedInput], amounts: Floats) -> Sql:
        """Return a CASE per input, nested, that selects the case's cell of `amounts`."""
        if not inputs:
            return self._dialect.build_double(float(amounts))
        branches = [
            (integer_literal(index), self._write_table_lookup(inputs[1:], row))
            for index, row in enumerate(amounts)
            if (row != amounts[0]).any()
        ]
        missing = self._write_table_lookup(inputs[1:], amounts[0])
        return build_case(branches, missing, self._inputs.get_bin(inputs[0]))

    def _write_dot_product(self, weights: Floats, columns: Sequence[Sql], bias: float = 0.0) -> Sql:
        terms = [
            multiply(weight, column.copy()) for weight, column in zip(weights, columns, strict=True) if weight
        ]
        return build_sum([self._dialect.build_double(bias), *terms] if bias or not terms else terms)

    def _write_maximum(self, columns: Sequence[Sql]) -> Sql:
        if len(columns) == 1:
            return columns[0].copy()
        return self._define_column(
            "best", self._dialect.build_greatest([column.copy() for column in columns])
        )

    def _write_softmax_numerators(self, sums: Sequence[Sql]) -> list[Sql]:
        """Return exp(score - maximum) for each of `sums`."""
        maximum, weights = self._write_maximum(sums), []
        for score in sums:
            shifted_score = build_binary(exp.Sub, score.copy(), maximum.copy())
            is_negligible = build_binary(exp.LT, shifted_score.copy(), double_literal(_MIN_EXPONENT))
            exponent = build_case([(is_negligible, double_literal(_MIN_EXPONENT))], shifted_score)
            weights.append(self._define_column("weight", build_call("EXP", exponent)))
        return weights

    def _write_argmax(self, target: Attribute, weights: dict[int, Sql]) -> tuple[Sql, Sql]:
        """Return the value and the weight of the state with the largest weight; the first wins a tie."""
        values, states = (
            target.values.to_pylist(),
            [state_code for state_code in weights if state_code in get_candidate_states(target)],
        )
        keys = [multiply(TIE_RATIO ** (state - states[0]), weights[state].copy()) for state in states]
        branches = [
            (key, self._dialect.build_literal(values[index])) for key, index in zip(keys, states, strict=True)
        ]
        prediction = build_case(branches[:-1], branches[-1][1], self._write_maximum(keys))
        return prediction, self._write_maximum([weights[state] for state in states])

    def _cast_estimate(self, target: Attribute, value: Sql) -> Sql:
        """Convert `value` to the target's type, rounding as `from_numbers` does."""
        if target.type is DataType.DOUBLE:
            return cast(value, "DOUBLE")
        if target.type is DataType.DATE:
            value = multiply(MICROSECONDS_PER_DAY / 1e3, subtract(value, DAYS_BEFORE_1970))
        value = self._define_column("estimate", cast(value, "DOUBLE"))
        magnitude = build_call("FLOOR", subtract(build_call("ABS", value), -0.5))
        rounded = build_binary(exp.Mul, build_call("SIGN", value.copy()), magnitude)
        if target.type is DataType.DATE:
            return self._dialect.from_epoch_milliseconds(self._define_column("milliseconds", rounded))
        return cast(rounded, "BIGINT")


def _normalize_weight(weight: Sql, weights: Sequence[Sql]) -> Sql:
    return build_binary(exp.Div, weight.copy(), build_sum([term.copy() for term in weights]))


class _NodeTable(NamedTuple):
    """The column with each case's terminal node index, and those nodes with their indices."""

    column: Sql
    node_indices: dict[DecisionNode, int]

    def build_lookup[Key: Hashable](
        self, get_key: Callable[[DecisionNode], Key], write_key: Callable[[Key], Sql]
    ) -> Sql:
        """Return a CASE that gives `write_key(get_key(node))`. Nodes with equal keys share one branch."""
        indices_by_key: dict[Key, list[int]] = {}
        for node, index in self.node_indices.items():
            indices_by_key.setdefault(get_key(node), []).append(index)
        *branches, (_, default) = (
            (build_in(self.column.copy(), indices), write_key(key)) for key, indices in indices_by_key.items()
        )
        return build_case(branches, default)
