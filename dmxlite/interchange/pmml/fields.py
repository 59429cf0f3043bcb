"""The data fields that a caller supplies, and the derived fields that encode them as model inputs."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import product
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.export_ir import BinnedInput, Predicate, ScaledInput, StatePredicate
from dmxlite.cases.attributes import EXISTING, MISSING, Attribute, AttributeKind
from dmxlite.cases.codecs import BucketCodec, StateCodec
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import DAYS_BEFORE_1970, MICROSECONDS_PER_DAY, TEXT, fold_text, from_numbers
from dmxlite.common.errors import NotSupportedError
from dmxlite.common.identifiers import deduplicate_names, quote_name
from dmxlite.interchange.pmml.elements import (
    build_apply,
    build_element,
    build_field_ref,
    build_lookup,
    combine_predicates,
)
from dmxlite.interchange.text_folding import find_special_capitals, index_normalization_forms

# Evaluators disagree on PMML's own date types, so a date is a count of seconds since 1970.
PMML_TYPES = {
    DataType.LONG: "integer",
    DataType.DOUBLE: "double",
    DataType.TEXT: "string",
    DataType.DATE: "double",
    DataType.BOOLEAN: "boolean",
}


class StateField(NamedTuple):
    """A field with a value per state code. Without `has_missing_label`, code 0 is a missing value."""

    name: str
    values: list[str]
    has_missing_label: bool = False


def to_pmml_value(value: Any) -> Any:
    return (value - datetime(1970, 1, 1)).total_seconds() if isinstance(value, datetime) else value


def describe_date_encoding(attribute: Attribute) -> str:
    """Return the display name of a date field. PMML has no time zones, so zoned dates are local times."""
    if attribute.time_zone is None:
        return f"{attribute.column}, in seconds since 1970-01-01"
    return (
        f"{attribute.column}, as local time in {attribute.time_zone}, "
        "in seconds since 1970-01-01: Unix time plus the UTC offset"
    )


def get_category_labels(attribute: Attribute) -> list[str]:
    """Return a unique label per state code, Missing first."""
    *labels, missing = deduplicate_names([*attribute.labels[1:], MISSING])
    return [missing, *labels]


class FieldRegistry:
    """Collects a document's data and derived fields. Each derived input is defined once."""

    def __init__(self, inputs: Sequence[Attribute]) -> None:
        self._inputs = {attribute.column for attribute in inputs}
        self.data_fields = [_build_data_field(attribute) for attribute in inputs]
        self.derived_fields: list[Element] = []
        self._used_names = set(self._inputs)
        self._names: dict[Attribute | ScaledInput, str] = {}
        self._states: dict[Attribute, StateField] = {}
        self._cells: dict[tuple[BinnedInput, ...], StateField] = {}

    def reserve_name(self, preferred_name: str) -> str:
        """Return `preferred_name`, with a numeric suffix if it is already used."""
        name, count = preferred_name, 1
        while name in self._used_names:
            count += 1
            name = f"{preferred_name}_{count}"
        self._used_names.add(name)
        return name

    def add_derived_field(
        self, name: str, expression: Element, data_type: str = "double", values: Iterable[str] = ()
    ) -> str:
        name = self.reserve_name(name)
        optype = "continuous" if data_type == "double" else "categorical"
        children = (build_element("Value", value=value) for value in values)
        self.derived_fields.append(
            build_element("DerivedField", expression, *children, name=name, optype=optype, dataType=data_type)
        )
        return name

    def add_target_field(self, attribute: Attribute, values: Sequence[str]) -> str:
        """Add a target, renamed if it is also an input. `values` is empty for a continuous target."""
        name = self.reserve_name(attribute.name + " (target)" * (attribute.name in self._inputs))
        optype, data_type = ("categorical", "string") if values else ("continuous", "double")
        children = (build_element("Value", value=value) for value in values)
        self.data_fields.append(
            build_element("DataField", *children, name=name, optype=optype, dataType=data_type)
        )
        return name

    def _get_number_field(self, attribute: Attribute) -> str:
        """Return the name of the numeric field. A date is converted to days, as in `to_numbers`."""
        if attribute.type is not DataType.DATE:
            return attribute.column
        if attribute not in self._names:
            days = build_apply("/", build_field_ref(attribute.column), MICROSECONDS_PER_DAY / 1e6)
            self._names[attribute] = self.add_derived_field(
                f"days({attribute.name})", build_apply("+", days, float(DAYS_BEFORE_1970))
            )
        return self._names[attribute]

    def get_scaled_field(self, scaled: ScaledInput) -> str:
        if scaled not in self._names:
            attribute, center, gain, limit = scaled
            name = self._get_number_field(attribute)
            value = build_apply("-", build_field_ref(name), center)
            if gain != 1:
                value = build_apply("*", value, gain)
            if math.isfinite(limit):
                value = build_apply("max", build_apply("min", value, limit), -limit)
            value = build_apply("if", build_apply("isMissing", build_field_ref(name)), 0.0, value)
            self._names[scaled] = self.add_derived_field(f"scaled({attribute.name})", value)
        return self._names[scaled]

    def get_state_field(self, attribute: Attribute) -> StateField:
        if attribute not in self._states:
            codec, values = attribute.codec, get_category_labels(attribute)
            has_missing_label = attribute.kind in (AttributeKind.EXISTENCE, AttributeKind.CONTINUOUS)
            if has_missing_label:
                expression = build_apply(
                    "if", build_apply("isMissing", build_field_ref(attribute.column)), MISSING, EXISTING
                )
            elif isinstance(codec, BucketCodec):
                expression = self._build_discretize(attribute, codec, values[1:])
            elif isinstance(codec, StateCodec) and codec.type is DataType.TEXT:
                expression, values = self._build_text_lookup(attribute, codec, values)
            else:
                states = map(to_pmml_value, attribute.values.to_pylist()[1:])
                expression = build_lookup(attribute.column, zip(states, values[1:], strict=True), "string")
            name = self.add_derived_field(f"state({attribute.name})", expression, "string", values)
            self._states[attribute] = StateField(name, values, has_missing_label)
        return self._states[attribute]

    def _build_discretize(self, attribute: Attribute, codec: BucketCodec, labels: list[str]) -> Element:
        if codec.type is DataType.TEXT:
            raise NotSupportedError(
                f"PMML cannot put the text of {quote_name(attribute.name)} into buckets",
                hint="declare the column DISCRETE, or export SQL",
            )
        return _build_intervals(attribute.column, list(map(to_pmml_value, codec.edges.to_pylist())), labels)

    def get_cell_field(self, inputs: tuple[BinnedInput, ...]) -> StateField:
        """Return a field with a value per cell, in row-major order, of the table over `inputs`."""
        if inputs not in self._cells:
            indices = product(*(range(binned.bin_count) for binned in inputs))
            values = ["_".join(map(str, cell)) for cell in indices]
            attribute, edges, state_bins = inputs[0]
            if len(inputs) > 1:
                first, others = (self.get_cell_field(part).name for part in (inputs[:1], inputs[1:]))
                expression = build_apply("concat", build_field_ref(first), "_", build_field_ref(others))
            elif attribute.is_continuous:
                thresholds = [_convert_threshold(attribute, edge) for edge in edges]
                expression = _build_intervals(attribute.column, thresholds, values[1:], values[0])
            else:
                source, states, _ = self.get_state_field(attribute)
                entries = zip(states[1:], state_bins[1:], strict=True)
                expression = build_lookup(source, entries, "string", values[0])
            name = f"bin({', '.join(binned.attribute.name for binned in inputs)})"
            self._cells[inputs] = StateField(
                self.add_derived_field(name, expression, "string", values), values, True
            )
        return self._cells[inputs]

    def _build_text_lookup(
        self, attribute: Attribute, codec: StateCodec, labels: list[str]
    ) -> tuple[Element, list[str]]:
        """Return the lookup from case-folded text to labels, and the labels as they appear in it."""
        indices_by_text = index_normalization_forms(codec.values.to_pylist())
        states: list[str] = fold_text(pa.array(list(indices_by_text), TEXT)).to_pylist()
        text = build_apply("replace", build_field_ref(attribute.column), r"(\A|[^ ]) +\z", "$1")
        for capital, lowercase in find_special_capitals(indices_by_text).items():
            text = build_apply("replace", text, capital, lowercase)
        text = build_apply("lowercase", text)
        # An evaluator may trim a cell, or treat an empty one as missing.
        if any(not label or label != label.strip() for label in labels):
            text = build_apply("concat", "'", text, "'")
            states, labels = ([f"'{item}'" for item in texts] for texts in (states, labels))
        present = build_apply("if", build_apply("isNotMissing", build_field_ref(attribute.column)), text)
        folded = self.add_derived_field(f"folded({attribute.name})", present, "string")
        state_labels = (labels[index + 1] for index in indices_by_text.values())
        return build_lookup(folded, zip(states, state_labels, strict=True), "string"), labels

    def build_predicate(self, predicate: Predicate) -> Element:
        if not isinstance(predicate, StatePredicate):
            name, bounds = (
                predicate.attribute.column,
                (("greaterOrEqual", predicate.low), ("lessThan", predicate.high)),
            )
            bound_checks = [
                _build_simple_predicate(name, operator, _convert_threshold(predicate.attribute, edge))
                for operator, edge in bounds
                if math.isfinite(edge)
            ]
            is_in_range = combine_predicates(
                "and", bound_checks or [_build_simple_predicate(name, "isNotMissing")]
            )
            return (
                combine_predicates("or", [_build_simple_predicate(name, "isMissing"), is_in_range])
                if predicate.or_missing
                else is_in_range
            )
        if predicate.attribute.is_continuous:
            return _build_simple_predicate(
                predicate.attribute.column, "isNotMissing" if predicate.negated else "isMissing"
            )
        name, values, has_missing_label = self.get_state_field(predicate.attribute)
        children = [
            _build_simple_predicate(name, "notEqual" if predicate.negated else "equal", values[state])
            if state or has_missing_label
            else _build_simple_predicate(name, "isNotMissing" if predicate.negated else "isMissing")
            for state in predicate.states
        ]
        if not predicate.negated:
            return combine_predicates("or", children)
        if has_missing_label or 0 in predicate.states:
            return combine_predicates("and", children)
        return combine_predicates(
            "or", [_build_simple_predicate(name, "isMissing"), combine_predicates("and", children)]
        )


def build_mining_schema(inputs: Iterable[Attribute], targets: Iterable[str]) -> Element:
    return build_element(
        "MiningSchema",
        *(
            build_element("MiningField", name=input.column, invalidValueTreatment="asMissing")
            for input in inputs
        ),
        *(build_element("MiningField", name=name, usageType="target") for name in targets),
    )


def _build_intervals(
    name: str, edges: Sequence[float], labels: list[str], missing: str | None = None
) -> Element:
    """Return a Discretize of the field `name` into `labels`, one more than `edges`."""
    margins = [None, *map(float, edges), None]
    # An interval needs a margin, so a single one is split in two.
    if len(labels) == 1:
        margins, labels = [None, 0.0, None], labels * 2
    bins = (
        build_element(
            "DiscretizeBin",
            build_element("Interval", closure="closedOpen", leftMargin=low, rightMargin=high),
            binValue=label,
        )
        for low, high, label in zip(margins, margins[1:], labels, strict=False)
    )
    return build_element("Discretize", *bins, field=name, dataType="string", mapMissingTo=missing)


def _convert_threshold(attribute: Attribute, edge: float) -> Any:
    """Return `edge` in the input's unit. Dates compare in seconds, as days could round across `edge`."""
    if attribute.type is not DataType.DATE:
        return edge
    return to_pmml_value(from_numbers(np.array([edge]), DataType.DATE)[0].as_py())


def _build_simple_predicate(name: str, operator: str, value: Any = None) -> Element:
    return build_element("SimplePredicate", field=name, operator=operator, value=value)


def _build_data_field(attribute: Attribute) -> Element:
    data_type = attribute.codec.type
    is_number = (
        data_type not in (DataType.TEXT, DataType.BOOLEAN) and attribute.kind is not AttributeKind.DISCRETE
    )
    return build_element(
        "DataField",
        name=attribute.column,
        displayName=describe_date_encoding(attribute) if data_type is DataType.DATE else None,
        optype="continuous" if is_number else "categorical",
        dataType="double" if is_number else PMML_TYPES[data_type],
    )
