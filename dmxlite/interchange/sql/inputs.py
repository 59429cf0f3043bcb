"""Encodes the table's columns as model inputs: state codes with 0 for Missing, and doubles."""

import math
from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from dmxlite.algorithms.common.export_ir import BinnedInput, Predicate, ScaledInput, StatePredicate
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.codecs import BucketCodec, StateCodec
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import DAYS_BEFORE_1970, MICROSECONDS_PER_DAY, normalize_nfc, to_numbers
from dmxlite.interchange.outputs import DerivedInput
from dmxlite.interchange.sql.builders import (
    Sql,
    build_binary,
    build_call,
    build_case,
    build_in,
    build_is_null,
    cast,
    double_literal,
    integer_literal,
    multiply,
    subtract,
)
from dmxlite.interchange.sql.derived_columns import ExpressionTranslator
from dmxlite.interchange.sql.steps import StepBuilder
from dmxlite.interchange.text_folding import (
    find_non_ascii_capitals,
    find_special_capitals,
    index_normalization_forms,
)

_MAX_NESTED_CALLS = 12  # before 3.46, the stack of SQLite's parser has 100 entries


class InputEncoder:
    """Each input is computed once, and each `get_` method returns a new reference to its column."""

    def __init__(self, steps: StepBuilder, derived_inputs: Mapping[str, DerivedInput]) -> None:
        self._derived_inputs = derived_inputs
        self._steps, self._dialect = steps, steps.dialect
        self._columns: dict[Any, Sql] = {}

    def get_number(self, attribute: Attribute) -> Sql:
        """Return the value as a double, or NULL if missing. A date is in days, as in `to_numbers`."""
        if (key := ("number", attribute)) not in self._columns:
            value = self._get_input(attribute.column)
            if attribute.codec.type is DataType.DATE:
                local_time = self._dialect.convert_to_local_time(value, attribute.time_zone)
                elapsed = cast(self._dialect.to_epoch_microseconds(local_time), "DOUBLE")
                value = subtract(
                    build_binary(exp.Div, elapsed, double_literal(MICROSECONDS_PER_DAY)), -DAYS_BEFORE_1970
                )
            elif attribute.codec.type is DataType.DOUBLE:
                value = self._dialect.cast_to_double(self._dialect.widen_real(value))
            else:
                value = self._dialect.cast_to_double(value)
            self._columns[key] = self._steps.define_column("number", value)
        return self._columns[key].copy()

    def get_scaled_number(self, scaled: ScaledInput) -> Sql:
        if scaled not in self._columns:
            attribute, center, gain, limit = scaled
            branches = [(build_is_null(self.get_number(attribute)), double_literal(0))]
            if math.isfinite(clip_distance := limit / gain):
                for operator, sign in ((exp.GT, 1), (exp.LT, -1)):
                    bound = double_literal(center + sign * clip_distance)
                    is_clipped = build_binary(operator, self.get_number(attribute), bound)
                    branches.append((is_clipped, double_literal(sign * limit)))
            value = build_case(branches, multiply(gain, subtract(self.get_number(attribute), center)))
            self._columns[scaled] = self._steps.define_column("scaled", value)
        return self._columns[scaled].copy()

    def get_state_code(self, attribute: Attribute) -> Sql:
        """Return the state code. For a continuous attribute, that is 1 if present and 0 if missing."""
        if (key := ("state", attribute)) not in self._columns:
            self._columns[key] = self._steps.define_column("state", self._encode_state(attribute))
        return self._columns[key].copy()

    def get_bin(self, binned: BinnedInput) -> Sql:
        attribute, edges, state_bins = binned
        if state_bins == tuple(range(attribute.state_count)):
            return self.get_state_code(attribute)
        if binned not in self._columns:
            if attribute.is_continuous:
                value = _build_bin_search(
                    self.get_number(attribute), list(map(double_literal, edges)), len(edges) + 1
                )
            else:
                branches = (
                    (integer_literal(code), integer_literal(index))
                    for code, index in enumerate(state_bins)
                    if index != state_bins[-1]
                )
                value = build_case(branches, integer_literal(state_bins[-1]), self.get_state_code(attribute))
            self._columns[binned] = self._steps.define_column("bin", value)
        return self._columns[binned].copy()

    def build_predicate(self, predicate: Predicate) -> Sql:
        if isinstance(predicate, StatePredicate):
            is_in_states = build_in(self.get_state_code(predicate.attribute), predicate.states)
            return exp.Not(this=exp.Paren(this=is_in_states)) if predicate.negated else is_in_states
        bound_checks = [
            build_binary(operator, self.get_number(predicate.attribute), double_literal(edge))
            for operator, edge in ((exp.GTE, predicate.low), (exp.LT, predicate.high))
            if math.isfinite(edge)
        ]
        is_in_range = (
            exp.and_(*bound_checks, copy=False)
            if bound_checks
            else build_in(self.get_state_code(predicate.attribute), [1])
        )
        return (
            exp.or_(is_in_range, build_is_null(self.get_number(predicate.attribute)), copy=False)
            if predicate.or_missing
            else is_in_range
        )

    def _get_input(self, name: str) -> Sql:
        if name not in self._derived_inputs:
            return self._steps.get_source_column(name)
        if (key := ("derived", name)) not in self._columns:
            translator = ExpressionTranslator(name, self._derived_inputs[name], self._steps, self._fold_texts)
            self._columns[key] = translator.translate_column()
        return self._columns[key].copy()

    def _encode_state(self, attribute: Attribute) -> Sql:
        codec = attribute.codec
        column = self._get_input(attribute.column)
        if attribute.kind in (AttributeKind.EXISTENCE, AttributeKind.CONTINUOUS):
            is_number = attribute.is_continuous or codec.type in (DataType.LONG, DataType.DOUBLE)
            is_missing = build_is_null(self.get_number(attribute) if is_number else column)
            return build_case([(is_missing, integer_literal(0))], integer_literal(1))
        if isinstance(codec, BucketCodec):
            return self._encode_bucket(attribute, codec, column)
        assert isinstance(codec, StateCodec)
        return self._encode_category(attribute, codec, column)

    def _encode_bucket(self, attribute: Attribute, codec: BucketCodec, column: Sql) -> Sql:
        if codec.type is DataType.TEXT:
            value, edges = self._fold_texts(column, normalize_nfc(codec.edges).to_pylist())
        else:
            value, edges = self.get_number(attribute), list(map(double_literal, to_numbers(codec.edges)))
        return _build_bin_search(value, edges, len(codec.values))

    def _encode_category(self, attribute: Attribute, codec: StateCodec, column: Sql) -> Sql:
        dialect = self._dialect
        if codec.type is DataType.TEXT:
            indices_by_text = index_normalization_forms(codec.values.to_pylist())
            value, states = self._fold_texts(column, list(indices_by_text))
            state_indices = list(indices_by_text.values())
        else:
            value, states = column, list(map(dialect.build_literal, codec.values.to_pylist()))
            state_indices = list(range(len(states)))
            if codec.type is DataType.DOUBLE:
                value = self.get_number(attribute)
            elif codec.type is DataType.BOOLEAN:
                value = dialect.cast_to_boolean(column)
            elif codec.type is DataType.DATE:
                value = dialect.convert_to_local_time(column, attribute.time_zone)
        codes = (integer_literal(index + 1) for index in state_indices)
        return build_case(zip(states, codes, strict=True), integer_literal(0), value)

    def _fold_texts(self, column: Sql, states: list[str]) -> tuple[Sql, list[Sql]]:
        """Return `column` and `states` lowercased by the database, so both follow the same case rules."""
        dialect = self._dialect
        capitals = find_special_capitals(states) if dialect.has_contextual_lowercase else {}
        if dialect.has_ascii_lowercase:
            capitals = find_non_ascii_capitals(states)
        text, translation = dialect.trim_trailing_spaces(column), str.maketrans(capitals)
        for count, (capital, lowercase) in enumerate(capitals.items(), 1):
            if count % _MAX_NESTED_CALLS == 0:
                text = self._steps.define_column("text", text)
            text = build_call("REPLACE", text, dialect.build_text(capital), dialect.build_text(lowercase))
        folded_states = [
            build_call("LOWER", dialect.build_text(state.rstrip(" ").translate(translation)))
            for state in states
        ]
        folded_text = dialect.apply_binary_collation(build_call("LOWER", text))
        if dialect.supports_text_steps:
            folded_text = self._steps.define_column("text", folded_text)
        return folded_text, folded_states


def _build_bin_search(value: Sql, edges: list[Sql], last_bin: int) -> Sql:
    """Return 0 for a NULL `value`, else the number, from 1, of the first edge above it, or `last_bin`."""
    branches = [(build_is_null(value), integer_literal(0))]
    for index, edge in enumerate(edges, 1):
        branches.append((build_binary(exp.LT, value.copy(), edge), integer_literal(index)))
    return build_case(branches, integer_literal(last_bin))
