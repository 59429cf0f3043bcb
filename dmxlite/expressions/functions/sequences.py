"""PredictSequence: the most probable next states of a sequence."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.capabilities import SupportsSequencePrediction
from dmxlite.cases.coercion import get_arrow_type
from dmxlite.common import limits
from dmxlite.common.arrays import nest
from dmxlite.common.time_zones import localize
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import (
    CallSite,
    FunctionCall,
    register_binder,
)
from dmxlite.expressions.evaluate import (
    compute_integer,
)
from dmxlite.expressions.functions.predict import PROBABILITY, SUPPORT
from dmxlite.expressions.predicting import (
    get_prediction_batch,
    resolve_prediction_namespace,
)
from dmxlite.expressions.schema import create_schema, to_arrow_fields
from dmxlite.expressions.scope import Scope

SEQUENCE = "$Sequence"


@register_binder(
    "PredictSequence(table [, n | , from, to] [, INCLUDE_STATISTICS])",
    "The most probable next n states of a sequence, or those from one step to another.",
    1,
    4,
    returns_table=True,
    optional=True,
)
def _bind_sequence(site: CallSite) -> BoundExpression:
    namespace, depth = resolve_prediction_namespace(site)
    table, model, usage = namespace.resolve_target(site), namespace.predictor.model, site.usage
    if not table.is_ordered_table or not isinstance(model, SupportsSequencePrediction):
        raise usage.create_error("needs a nested table with a KEY SEQUENCE", site.arguments[0])
    hides_statistics = not site.pop_flag(["INCLUDE_STATISTICS"])
    site.check_argument_count(3)
    arguments, (states,) = site.bind_constants(1), namespace.predictor.get_attributes(table)
    schema = create_schema(SEQUENCE, table.key.name, states.nested_column or states.name)
    schema += create_schema(SUPPORT, PROBABILITY, is_hidden=hides_statistics)
    fields = to_arrow_fields(schema)

    def compute(scope: Scope) -> pa.Array:
        batch, ancestor = get_prediction_batch(scope, depth)
        bounds = [compute_integer(argument, scope.variables, "a step") for argument in arguments]
        first, last = [1, 1, *bounds][-2:]
        if first < 1 or (len(bounds) == 2 and last < first):
            raise usage.create_error("counts steps upwards from 1", arguments[0])
        if last > limits.MAX_SEQUENCE_STEPS:
            raise usage.create_error(
                f"looks at most {limits.MAX_SEQUENCE_STEPS:,} steps ahead", arguments[-1]
            )
        prediction = batch.memoize((SEQUENCE, last), partial(model.predict_sequence, batch.block, last))
        codes, probabilities, supports = (matrix[:, first - 1 :].ravel() for matrix in prediction)
        steps = np.arange(first, last + 1)
        columns = [
            pa.array(np.tile(steps, batch.size)),
            pa.nulls(len(codes), get_arrow_type(table.key)),
            localize(states.values, states.time_zone).take(codes),
            pa.array(supports),
            pa.array(probabilities),
        ]
        return ancestor.align(nest(np.arange(batch.size + 1) * len(steps), columns, fields))

    return FunctionCall(site.node, compute, reads_model=True, schema=schema)
