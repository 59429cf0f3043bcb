"""The namespaces and batches of a model's CONTENT and CASES, which some functions require."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import pyarrow as pa

from dmxlite.cases.block import Block
from dmxlite.common.identifiers import quote_name
from dmxlite.expressions.namespaces import TableNamespace
from dmxlite.expressions.predicting import Predictor
from dmxlite.expressions.schema import Schema
from dmxlite.expressions.scope import RowBatch

# Hidden columns of CASES: the holdout flag, and the prefix of each structure column.
IS_TEST, STRUCTURE_PREFIX = "$IS_TEST", "$STRUCTURE:"


class ContentNamespace(TableNamespace):
    """The columns of one model's nodes. At run time they are a `WholeBatch`."""


class MaterializedBatch(RowBatch):
    """A rowset held in one record batch, so that a function can relate its rows to each other."""

    def __init__(self, record_batch: pa.RecordBatch, description: str) -> None:
        super().__init__((), record_batch.num_rows, description)
        self.record_batch = record_batch

    def get_column(self, index: int) -> pa.Array:
        return self.record_batch.column(index)


class CasesNamespace(TableNamespace):
    """The columns of a model's cases. At run time they are a `CasesBatch`."""

    def __init__(self, schema: Schema, qualifiers: Sequence[str], predictor: Predictor) -> None:
        super().__init__(schema, f"{quote_name(predictor.name)}.CASES", qualifiers)
        self.predictor = predictor


class CasesBatch(RowBatch):
    """A model's cases. `get_block` encodes them when a function first needs that."""

    def __init__(
        self,
        columns: Sequence[pa.Array] | Mapping[int, pa.Array],
        size: int,
        description: str,
        encode: Callable[[], Block],
    ) -> None:
        super().__init__(columns, size, description)
        self.get_block = cache(encode)
