"""PredictExplanation: how much each input moved a prediction."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.algorithms.base import SupportsExplanation
from dmxlite.algorithms.common.predictions import Explanation, expand_to_cases
from dmxlite.cases.attributes import MISSING, Attribute
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Ints, lengths_to_offsets, nest
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import TEXT, VARIANT, convert, from_numbers
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import (
    CallSite,
    FunctionCall,
    register_binder,
)
from dmxlite.expressions.evaluate import (
    compute_constant,
    compute_integer,
)
from dmxlite.expressions.functions.predict import bind_target, encode_states
from dmxlite.expressions.predicting import (
    resolve_prediction_namespace,
)
from dmxlite.expressions.schema import create_schema
from dmxlite.expressions.scope import Scope, create_constant_scope

BASELINE = "(baseline)"
_COLUMN_NAMES = ("ATTRIBUTE_NAME", "ATTRIBUTE_VALUE", "$CONTRIBUTION")
EXPLANATION_SCHEMA = create_schema(*_COLUMN_NAMES)


@register_binder(
    "PredictExplanation(column [, n [, state]])",
    "The n inputs that moved the prediction most. Without n: all that did, then the baseline.",
    1,
    3,
    returns_table=True,
    optional=True,
    is_extension=True,
)
def _bind_explanation(site: CallSite) -> BoundExpression:
    bound_target, usage = bind_target(site, 3), site.usage
    target, model = bound_target.attribute, resolve_prediction_namespace(site)[0].predictor.model
    if not isinstance(model, SupportsExplanation) or target not in model.space.targets:
        raise ProgrammingError(f"{quote_name(target.name)} was not modelled, so no input explains it")
    constants = site.bind_constants(1)

    def compute(scope: Scope) -> pa.Array:
        result, count = bound_target.predict(scope), None
        if constants and compute_constant(constants[0], scope.variables) is not None:
            count = compute_integer(constants[0], scope.variables, "the number of inputs")
        states = None if target.is_continuous else expand_to_cases(result.states, result.find_best_states())
        if len(constants) > 1:
            constant_scope = create_constant_scope(scope.variables)
            if states is None or (code := encode_states(constants[1], target, constant_scope)[0]) < 0:
                raise usage.create_error(f"needs a state of {quote_name(target.name)} here", constants[1])
            states = np.full_like(states, code)
        block = result.batch.block
        return result.scope.align(build_explanation_table(model.explain(block, target, states), block, count))

    return FunctionCall(site.node, compute, reads_model=True, schema=EXPLANATION_SCHEMA)


def build_explanation_table(explanation: Explanation, block: Block, count: int | None) -> pa.Array:
    """Return each case's `count` largest contributions, or all non-zero ones and the baseline."""
    attributes, contributions, baseline = explanation
    order = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, :count]
    amounts = np.take_along_axis(contributions, order, axis=1)
    is_listed = amounts != 0
    if count is None:
        order = np.column_stack([order, np.full(block.size, len(attributes))])
        amounts, is_listed = (
            np.column_stack([amounts, baseline]),
            np.column_stack([is_listed, np.ones(block.size, bool)]),
        )
    cases, inputs = np.nonzero(is_listed)[0], order[is_listed]
    names = pa.array([*(attribute.name for attribute in attributes), BASELINE], TEXT).take(inputs)
    columns = [names, _format_input_values(block, attributes, cases, inputs), pa.array(amounts[is_listed])]
    return nest(
        lengths_to_offsets(is_listed.sum(axis=1)),
        columns,
        _COLUMN_NAMES,
    )


def _format_input_values(
    block: Block, attributes: tuple[Attribute, ...], cases: Ints, inputs: Ints
) -> pa.Array:
    """Return the value of attribute `inputs[i]` in case `cases[i]`, as text; NULL for the baseline."""
    order = np.argsort(inputs, kind="stable")
    groups = np.split(order, np.searchsorted(inputs[order], np.arange(1, len(attributes) + 1)))
    chunks = []
    for attribute, rows in zip(attributes, groups, strict=False):
        if not len(rows):
            continue
        values = block.get_column(attribute)[cases[rows]]
        if attribute.is_continuous:
            typed = from_numbers(values, attribute.type)
            text = typed.cast(TEXT) if attribute.type is DataType.DOUBLE else convert(typed, DataType.TEXT)
            chunks.append(pc.fill_null(text, MISSING))
        else:
            chunks.append(pa.array(attribute.labels, TEXT).take(values))
    chunks.append(pa.nulls(len(groups[-1]), TEXT))
    inverse_order = np.empty_like(order)
    inverse_order[order] = np.arange(len(order))
    return pa.concat_arrays(chunks).take(inverse_order).cast(VARIANT)
