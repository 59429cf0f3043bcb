"""Builds a model's Output element, which derives Predict and PredictProbability from its raw result."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

from dmxlite.algorithms.common.predictions import TIE_RATIO
from dmxlite.cases.attributes import Attribute
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import DAYS_BEFORE_1970, MICROSECONDS_PER_DAY
from dmxlite.interchange.outputs import get_candidate_states
from dmxlite.interchange.pmml.elements import (
    build_apply,
    build_constant,
    build_element,
    build_field_ref,
    build_lookup,
)
from dmxlite.interchange.pmml.fields import (
    PMML_TYPES,
    FieldRegistry,
    describe_date_encoding,
    get_category_labels,
    to_pmml_value,
)


class OutputBuilder:
    """With `is_only_target`, the probability fields omit the target's name."""

    def __init__(self, fields: FieldRegistry, target: Attribute, is_only_target: bool) -> None:
        self._fields, self._target = fields, target
        self._probability_name = "probability" if is_only_target else f"probability_{target.name}"
        self._predicted_name = fields.reserve_name(f"predicted_{target.name}")
        self._display_name = describe_date_encoding(target) if target.type is DataType.DATE else None

    def build_regression_output(self) -> Element:
        """Return the estimate in the target's type, rounded as in `from_numbers`."""
        data_type = self._target.type
        if data_type is DataType.DOUBLE:
            return build_element("Output", _build_feature_field(self._predicted_name, "predictedValue"))
        unrounded_name = self._fields.reserve_name(f"estimate_{self._target.name}")
        scaled = build_field_ref(unrounded_name)
        if data_type is DataType.DATE:
            scaled = build_apply(
                "*", build_apply("-", scaled, float(DAYS_BEFORE_1970)), MICROSECONDS_PER_DAY / 1e3
            )
        # PMML's round function rounds a negative half towards zero, and JPMML's floor is 32-bit.
        sign = build_apply("if", build_apply("lessThan", scaled, 0.0), -1.0, 1.0)
        shifted = build_apply("+", build_apply("abs", scaled), 0.5)
        rounded = build_apply("*", sign, build_apply("-", shifted, build_apply("modulo", shifted, 1.0)))
        return build_element(
            "Output",
            _build_feature_field(unrounded_name, "predictedValue", isFinalResult=False),
            _build_transformed_field(
                self._predicted_name,
                rounded if data_type is DataType.LONG else build_apply("/", rounded, 1e3),
                PMML_TYPES[data_type],
                displayName=self._display_name,
            ),
        )

    def build_classification_output(self, states: Sequence[int], missing_probability: float = 0.0) -> Element:
        """Return the prediction, and the probabilities of `states` scaled by 1 - `missing_probability`."""
        labels, reserve_name = get_category_labels(self._target), self._fields.reserve_name
        outputs, names = [], {}
        for state in (code for code in states if code in get_candidate_states(self._target)):
            names[state] = name = reserve_name(f"{self._probability_name}_{labels[state]}")
            if missing_probability:
                conditional_name = reserve_name(f"{name}, if present")
                outputs.append(
                    _build_feature_field(
                        conditional_name, "probability", value=labels[state], isFinalResult=False
                    )
                )
                outputs.append(
                    _build_transformed_field(
                        name, build_apply("*", build_field_ref(conditional_name), 1 - missing_probability)
                    )
                )
            else:
                outputs.append(_build_feature_field(name, "probability", value=labels[state]))
        values, data_type = self._target.values.to_pylist(), PMML_TYPES[self._target.type]
        argmax_name = reserve_name(f"most_probable({self._target.name})")
        outputs.append(
            _build_transformed_field(
                argmax_name, _build_argmax(names), "integer", "categorical", isFinalResult=False
            )
        )
        predicted_value = build_lookup(
            argmax_name, ((state, to_pmml_value(values[state])) for state in names if state), data_type
        )
        return build_element(
            "Output",
            *outputs,
            _build_transformed_field(
                self._predicted_name,
                predicted_value,
                data_type,
                "categorical",
                displayName=self._display_name,
            ),
            _build_transformed_field(
                reserve_name(self._probability_name),
                _build_maximum(list(map(build_field_ref, names.values()))),
            ),
        )


def _build_feature_field(name: str, feature: str, **attributes: Any) -> Element:
    return build_element(
        "OutputField", name=name, optype="continuous", dataType="double", feature=feature, **attributes
    )


def _build_transformed_field(
    name: str, expression: Element, data_type: str = "double", optype: str = "continuous", **attributes: Any
) -> Element:
    return build_element(
        "OutputField",
        expression,
        name=name,
        optype=optype,
        dataType=data_type,
        feature="transformedValue",
        **attributes,
    )


def _build_maximum(values: Sequence[Element]) -> Element:
    return build_apply("max", *values) if len(values) > 1 else values[0]


def _build_argmax(names: dict[int, str]) -> Element:
    """Return the state whose field is largest; the first wins a tie, on which evaluators disagree."""
    pairs = list(names.items())
    if len(pairs) == 1:
        return build_constant(pairs[0][0])
    halves = dict(pairs[: len(pairs) // 2]), dict(pairs[len(pairs) // 2 :])
    maxima = (
        _build_maximum(
            [build_apply("*", build_field_ref(name), TIE_RATIO**state) for state, name in half.items()]
        )
        for half in halves
    )
    return build_apply("if", build_apply("greaterOrEqual", *maxima), *map(_build_argmax, halves))
