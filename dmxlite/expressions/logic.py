"""Three-valued logic and CASE. Both short-circuit per row, so an earlier test can guard a conversion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import to_mask
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.evaluate import (
    evaluate,
    evaluate_condition,
    evaluate_predicate,
    evaluate_scalar,
    unify_types,
)
from dmxlite.expressions.scope import Scope
from dmxlite.syntax import nodes as n


@dataclass(frozen=True, eq=False, repr=False)
class Connective(BoundExpression):
    """AND or OR. Each operand is evaluated only on the rows that the earlier ones left undecided."""

    operator: str

    def compute(self, scope: Scope) -> pa.Array:
        deciding_value = self.operator == "OR"
        undecided, has_null = np.arange(scope.size), np.zeros(scope.size, bool)
        for operand in self.operands:
            operand_scope = scope if len(undecided) == scope.size else scope.take(undecided)
            values = evaluate_condition(operand, operand_scope)
            if values.null_count:
                has_null[undecided[to_mask(values.is_null())]] = True
            undecided = undecided[~to_mask(values if deciding_value else pc.invert(values))]
        result, is_null = np.full(scope.size, deciding_value), np.zeros(scope.size, bool)
        result[undecided], is_null[undecided] = not deciding_value, has_null[undecided]
        return pa.array(result, mask=is_null if is_null.any() else None)


class Not(BoundExpression):
    def compute(self, scope: Scope) -> pa.Array:
        return pc.invert(evaluate_condition(self.operands[0], scope))


class IsNull(BoundExpression):
    def compute(self, scope: Scope) -> pa.Array:
        return evaluate(self.operands[0], scope).is_null()


class Case(BoundExpression):
    """The operands alternate conditions and results, and end with the ELSE result."""

    def compute(self, scope: Scope) -> pa.Array:
        *branches, otherwise = self.operands
        remaining = np.arange(scope.size)
        branch_rows, branch_values = [], []
        for condition, result in zip(branches[::2], branches[1::2], strict=True):
            matches = evaluate_predicate(condition, scope.take(remaining))
            branch_rows.append(remaining[matches])
            branch_values.append(evaluate_scalar(result, scope.take(branch_rows[-1])))
            remaining = remaining[~matches]
        branch_rows.append(remaining)
        branch_values.append(evaluate_scalar(otherwise, scope.take(remaining)))
        order = np.empty(scope.size, np.intp)
        order[np.concatenate(branch_rows)] = np.arange(scope.size)
        return pa.concat_arrays(unify_types(branch_values)).take(order)


def get_conjuncts(predicate: BoundExpression) -> list[BoundExpression]:
    if isinstance(predicate, Connective) and predicate.operator == "AND":
        return [conjunct for operand in predicate.operands for conjunct in get_conjuncts(operand)]
    return [predicate]


def conjoin_conditions(conjuncts: Sequence[BoundExpression]) -> BoundExpression | None:
    if len(conjuncts) < 2:
        return conjuncts[0] if conjuncts else None
    span = conjuncts[0].span.extend_to(conjuncts[-1].span)
    syntax = n.Operation(span, "AND", tuple(conjunct.syntax for conjunct in conjuncts))
    return Connective(syntax, "AND", operands=tuple(conjuncts))
