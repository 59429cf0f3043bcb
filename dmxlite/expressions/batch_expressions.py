"""Expressions over a single record batch, outside any query: model filters and UPDATE."""

from typing import NamedTuple

import pyarrow as pa

from dmxlite.common.arrays import Ints, Mask
from dmxlite.common.columns import DataType
from dmxlite.expressions.binder import create_bind_scope
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.evaluate import evaluate_as, evaluate_predicate
from dmxlite.expressions.model_rowsets import ContentNamespace, MaterializedBatch
from dmxlite.expressions.namespaces import TableNamespace
from dmxlite.expressions.schema import from_arrow_schema
from dmxlite.expressions.scope import Scope, Variables
from dmxlite.syntax import nodes as n


class BatchExpression(NamedTuple):
    """An expression bound to the schema of the batches that it is evaluated on."""

    expression: BoundExpression
    description: str

    def evaluate_mask(self, batch: pa.RecordBatch, variables: Variables) -> Mask:
        """Return where the expression is true, shape (n_rows,)."""
        return evaluate_predicate(
            self.expression, Scope(MaterializedBatch(batch, self.description), variables)
        )

    def evaluate_as(
        self, batch: pa.RecordBatch, variables: Variables, type: DataType, row_indices: Ints | None = None
    ) -> pa.Array:
        """Return the values as `type` for `row_indices`, or by default for all rows."""
        scope = Scope(MaterializedBatch(batch, self.description), variables, row_indices)
        return evaluate_as(self.expression, scope, type)


def bind_batch_expression(
    expression: n.Expression, schema: pa.Schema, description: str, is_content: bool = False
) -> BatchExpression:
    """Bind `expression` to the columns of `schema`, which errors call `description`."""
    namespace = (ContentNamespace if is_content else TableNamespace)(from_arrow_schema(schema), description)
    return BatchExpression(
        create_bind_scope(Variables({}), namespace, is_content).bind(expression), description
    )
