"""Translates the export IR to the standard PMML model element that computes it."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from dmxlite.algorithms.common.export_ir import (
    AdditiveScores,
    DecisionNode,
    FeedForwardForm,
    LinearTerm,
    LookupTerm,
    MixtureForm,
    NaiveBayesForm,
    SquaredDistanceTerm,
    TableTerm,
    Term,
)
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats
from dmxlite.interchange.outputs import (
    ExportOutput,
    check_export_size,
    collect_inputs,
    find_most_probable_state,
    get_candidate_states,
)
from dmxlite.interchange.pmml.elements import (
    build_apply,
    build_constant,
    build_element,
    build_field_ref,
    build_lookup,
    combine_predicates,
)
from dmxlite.interchange.pmml.fields import (
    FieldRegistry,
    StateField,
    build_mining_schema,
    get_category_labels,
)
from dmxlite.interchange.pmml.output_fields import OutputBuilder

# XML parsers limit nesting, some to 100 levels. A deeper tree is flattened to one predicate per path.
_MAX_TREE_DEPTH = 60


class ModelWriter:
    """Writes the model element of one output. `target_field` names its target's data field."""

    def __init__(self, fields: FieldRegistry, output: ExportOutput, is_only_target: bool) -> None:
        self._fields, (self._target, self._form) = fields, output
        target, self._states = self._target, _get_output_states(output)
        self._labels = get_category_labels(target)
        self.target_field = fields.add_target_field(target, [self._labels[state] for state in self._states])
        output_builder = OutputBuilder(fields, target, is_only_target)
        missing = self._form.missing if isinstance(self._form, FeedForwardForm | NaiveBayesForm) else 0.0
        self._output = (
            output_builder.build_regression_output()
            if target.is_continuous
            else output_builder.build_classification_output(self._states, missing)
        )

    def write_model(self) -> Element:
        match form := self._form:
            case NaiveBayesForm():
                return self._write_naive_bayes(form)
            case MixtureForm():
                return self._write_mixture(form)
            case FeedForwardForm():
                return (
                    self._write_regression(form.sums)
                    if form.output is None
                    else self._write_network(form, form.output)
                )
        return self._write_tree(form)

    def _build_model(
        self, tag: str, *children: Element, segment_scores: AdditiveScores | None = None, **attributes: Any
    ) -> Element:
        """Return a model element. A segment's schema lists only the inputs of `segment_scores`."""
        function = "regression" if self._target.is_continuous else "classification"
        all_children = (
            build_mining_schema(collect_inputs(segment_scores or self._form), [self.target_field]),
            deepcopy(self._output),
            *children,
        )
        return build_element(tag, *all_children, functionName=function, **attributes)

    def _write_tree(self, root: DecisionNode) -> Element:
        nodes = list(root.walk())
        check_export_size(len(nodes) * len(self._states))
        # Children precede parents, so a case's terminal node is the first whose path predicate is true.
        terminal_paths = (
            (combine_predicates("and", list(map(self._fields.build_predicate, path))), node)
            for path, node in reversed(nodes)
            if node.stops
        )
        if any(node.estimate and node.estimate.terms for _, node in nodes):
            # Few evaluators run a regression within a Node.
            segments = (
                build_element("Segment", path, self._write_regression(node.estimate, node.bounds), id=node.id)
                for path, node in terminal_paths
                if node.estimate
            )
            return self._build_model(
                "MiningModel", build_element("Segmentation", *segments, multipleModelMethod="selectFirst")
            )
        if max(len(path) for path, _ in nodes) > _MAX_TREE_DEPTH:
            children = [self._write_node(node, path) for path, node in terminal_paths if node is not root]
        else:
            children = self._write_children(root)
        return self._build_model(
            "TreeModel",
            self._write_node(root, build_element("True"), *children),
            missingValueStrategy="none",
            noTrueChildStrategy="returnLastPrediction",
        )

    def _write_children(self, node: DecisionNode) -> list[Element]:
        return [
            self._write_node(child, self._fields.build_predicate(predicate), *self._write_children(child))
            for predicate, child in node.children
        ]

    def _write_node(self, node: DecisionNode, predicate: Element, *children: Element) -> Element:
        score: str | float | None = None
        if not self._target.is_continuous:
            score = self._labels[find_most_probable_state(self._target, node)]
        elif node.estimate:
            score = node.estimate.biases[0]
        distribution = (
            build_element(
                "ScoreDistribution",
                value=self._labels[state],
                recordCount=node.supports[state],
                probability=node.probabilities[state],
            )
            for state in self._states
        )
        return build_element(
            "Node",
            predicate,
            *distribution,
            *children,
            id=node.id,
            score=score,
            recordCount=node.supports.sum(),
        )

    def _collect_predictors(
        self, sums: AdditiveScores
    ) -> tuple[Floats, list[tuple[str, str | None, Floats]]]:
        """Return the (k,) biases, and per predictor its field, category or None, and (k,) weights."""
        biases, predictors = sums.biases, list[tuple[str, str | None, Floats]]()
        for term in sums.terms:
            assert not isinstance(term, SquaredDistanceTerm)
            if isinstance(term, LinearTerm):
                predictors.append((self._fields.get_scaled_field(term.number), None, term.weights))
                continue
            name, values, _ = self._get_category_field(term)
            missing, *others = term.amounts.reshape(len(values), -1)
            biases = biases + missing
            predictors += [
                (name, value, amounts - missing) for value, amounts in zip(values[1:], others, strict=True)
            ]
        return biases, predictors

    def _write_regression(self, sums: AdditiveScores, bounds: tuple[float, float] | None = None) -> Element:
        biases, predictors = self._collect_predictors(sums)
        labels = [self._labels[state] for state in self._states]

        def write_table(factors: Floats, label: str | None = None) -> Element:
            """Return the regression table of the scores' linear combination with (k,) `factors`."""
            weighted = [(name, value, weights @ factors) for name, value, weights in predictors]
            return _build_regression_table(float(biases @ factors), weighted, label)

        if self._target.is_continuous:
            targets = []
            if bounds:
                target = build_element("Target", field=self.target_field, min=bounds[0], max=bounds[1])
                targets.append(build_element("Targets", target))
            return self._build_model(
                "RegressionModel", *targets, write_table(np.ones(1)), segment_scores=sums
            )
        if len(labels) == 2:
            tables = [
                write_table(np.array([-1.0, 1.0]), labels[1]),
                _build_regression_table(0.0, [], labels[0]),
            ]
            return self._build_model("RegressionModel", *tables, normalizationMethod="logit")
        if linear_terms := [term for term in sums.terms if isinstance(term, LinearTerm)]:
            # Evaluators overflow on an outlier. Softmax is invariant to subtracting the maximum.
            linear_scores = (
                build_apply("sum", *(self._write_term(linear_term, index) for linear_term in linear_terms))
                for index in range(len(labels))
            )
            largest = self._fields.add_derived_field(
                f"largest({self._target.name})", build_apply("max", *linear_scores)
            )
            predictors.append((largest, None, -np.ones(len(labels))))
        tables = list(map(write_table, np.eye(len(labels)), labels, strict=True))
        return self._build_model("RegressionModel", *tables, normalizationMethod="softmax")

    def _write_network(self, form: FeedForwardForm, output: Floats) -> Element:
        biases, predictors = self._collect_predictors(form.sums)
        inputs = (
            build_element(
                "NeuralInput", _build_network_field(name, value, mapMissingTo=0.0), id=f"input {index}"
            )
            for index, (name, value, _) in enumerate(predictors)
        )
        hidden = np.array([biases, *(weights for *_, weights in predictors)])
        labels: list[str | None] = [self._labels[state] for state in self._states] or [None]
        outputs = (
            build_element(
                "NeuralOutput", _build_network_field(self.target_field, label), outputNeuron=f"output {index}"
            )
            for index, label in enumerate(labels)
        )
        return self._build_model(
            "NeuralNetwork",
            build_element("NeuralInputs", *inputs),
            build_element("NeuralLayer", *_iter_neurons("hidden", "input", hidden)),
            build_element(
                "NeuralLayer",
                *_iter_neurons("output", "hidden", output),
                activationFunction="identity",
                normalizationMethod="none" if self._target.is_continuous else "softmax",
            ),
            build_element("NeuralOutputs", *outputs),
            activationFunction="tanh",
        )

    def _write_naive_bayes(self, form: NaiveBayesForm) -> Element:
        def write_target_counts(row: Floats) -> Element:
            cells = zip(self._states, row.tolist(), strict=True)
            children = (
                build_element("TargetValueCount", value=self._labels[state], count=count)
                for state, count in cells
            )
            return build_element("TargetValueCounts", *children)

        def write_bayes_input(attribute: Attribute, table: Floats) -> Element:
            """Missing is listed even if no value maps to it, since its counts are part of the totals."""
            name, values, _ = self._fields.get_state_field(attribute)
            rows = (
                build_element("PairCounts", write_target_counts(row), value=value)
                for value, row in zip(values, table, strict=True)
            )
            return build_element("BayesInput", *rows, fieldName=name)

        return self._build_model(
            "NaiveBayesModel",
            build_element("BayesInputs", *(write_bayes_input(*entry) for entry in form.tables.items())),
            build_element("BayesOutput", write_target_counts(form.prior), fieldName=self.target_field),
            threshold=0.0,
        )

    def _write_mixture(self, form: MixtureForm) -> Element:
        """Write a regression over derived component weights, as a ClusteringModel has no probabilities."""
        weights = self._derive_component_weights(form)
        if not self._target.is_continuous:
            tables = []
            for state in self._states:
                shares = zip(weights, form.shares[:, state], strict=True)
                predictors = [(name, None, share) for name, share in shares if share]
                tables.append(_build_regression_table(0.0, predictors, self._labels[state]))
            return self._build_model("RegressionModel", *tables, normalizationMethod="simplemax")
        if form.means is None:
            return self._build_model("TreeModel", build_element("Node", build_element("True")))

        def write_dot_product(factors: Floats) -> Element:
            return build_apply(
                "sum",
                *(
                    build_apply("*", build_field_ref(name), factor)
                    for name, factor in zip(weights, factors, strict=True)
                ),
            )

        ratio = build_apply(
            "/", write_dot_product(form.shares[:, 1] * form.means), write_dot_product(form.shares[:, 1])
        )
        estimate = self._fields.add_derived_field(f"average({self._target.name})", ratio)
        return self._build_model("RegressionModel", _build_regression_table(0.0, [(estimate, None, 1.0)]))

    def _derive_component_weights(self, form: MixtureForm) -> list[str]:
        """Return the fields of the unnormalized component weights, the largest of which is 1."""
        add_derived_field, target_name = self._fields.add_derived_field, self._target.name
        scores = [
            add_derived_field(
                f"score({target_name}, {index + 1})",
                build_apply("sum", bias, *(self._write_term(term, index) for term in form.scores.terms)),
            )
            for index, bias in enumerate(form.scores.biases)
        ]
        maximum = add_derived_field(f"best({target_name})", build_apply("max", *map(build_field_ref, scores)))
        weights: list[str] = []
        for index, score in enumerate(scores):
            weight = build_apply("exp", build_apply("-", build_field_ref(score), build_field_ref(maximum)))
            if form.is_hard:
                remaining_weight = (
                    build_apply("-", 1.0, build_apply("sum", *map(build_field_ref, weights)))
                    if weights
                    else build_constant(1.0)
                )
                weight = build_apply(
                    "if",
                    build_apply("greaterOrEqual", build_field_ref(score), build_field_ref(maximum)),
                    remaining_weight,
                    0.0,
                )
            weights.append(add_derived_field(f"weight({target_name}, {index + 1})", weight))
        return weights

    def _get_category_field(self, term: LookupTerm | TableTerm) -> StateField:
        if isinstance(term, TableTerm):
            return self._fields.get_cell_field(term.inputs)
        return self._fields.get_state_field(term.attribute)

    def _write_term(self, term: Term, index: int) -> Element:
        if isinstance(term, LookupTerm | TableTerm):
            name, values, _ = self._get_category_field(term)
            missing, *others = term.amounts[..., index].ravel().tolist()
            return build_lookup(name, zip(values[1:], others, strict=True), "double", missing)
        value = build_field_ref(self._fields.get_scaled_field(term.number))
        if isinstance(term, LinearTerm):
            return build_apply("*", term.weights[index], value)
        square = build_apply(
            "*", term.weights[index], build_apply("pow", build_apply("-", value, term.centres[index]), 2.0)
        )
        return build_apply(
            "if", build_apply("isMissing", build_field_ref(term.number.attribute.column)), 0.0, square
        )


def _get_output_states(output: ExportOutput) -> list[int]:
    """Return the state codes that are the model element's categories; none for a continuous target."""
    target, form = output
    if target.is_continuous:
        return []
    if isinstance(form, FeedForwardForm | NaiveBayesForm):
        return list(form.states.tolist())
    # A regression needs two categories at least.
    if (
        isinstance(form, MixtureForm)
        and not form.shares[:, 0].any()
        and len(get_candidate_states(target)) > 1
    ):
        return list(get_candidate_states(target))
    return list(range(target.state_count))


def _build_regression_table(
    intercept: float, predictors: Sequence[tuple[Any, ...]], category: str | None = None
) -> Element:
    """Each of `predictors` is a field name, a category or None, and a coefficient."""
    numeric_predictors = (
        build_element("NumericPredictor", name=name, coefficient=coefficient)
        for name, value, coefficient in predictors
        if value is None
    )
    categorical_predictors = (
        build_element("CategoricalPredictor", name=name, value=value, coefficient=coefficient)
        for name, value, coefficient in predictors
        if value is not None
    )
    return build_element(
        "RegressionTable",
        *numeric_predictors,
        *categorical_predictors,
        intercept=intercept,
        targetCategory=category,
    )


def _build_network_field(name: str, value: str | None, **attributes: Any) -> Element:
    """Return a network input or output: the field `name`, or the indicator of its category `value`."""
    signal = (
        build_field_ref(name)
        if value is None
        else build_element("NormDiscrete", field=name, value=value, **attributes)
    )
    return build_element("DerivedField", signal, optype="continuous", dataType="double")


def _iter_neurons(layer: str, previous_layer: str, weights: Floats) -> Iterator[Element]:
    """Yield a layer's neurons. `weights` has shape (1 + n_inputs, n_neurons), with the biases first."""
    for index, (bias, *incoming) in enumerate(weights.T.tolist()):
        connections = (
            build_element("Con", **{"from": f"{previous_layer} {source}"}, weight=weight)
            for source, weight in enumerate(incoming)
        )
        yield build_element("Neuron", *connections, id=f"{layer} {index}", bias=bias)
