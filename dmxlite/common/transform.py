"""The derived columns of a structure, as TRANSFORM defines them."""

from dataclasses import dataclass

from dmxlite.common.columns import DataType
from dmxlite.common.stored_schema import stored


@stored("column.transform", "expressions", "input_types")
@dataclass(frozen=True)
class Transform:
    """`expressions` holds DMX text by column name, in order. Each may read the columns before it.

    `input_types` is keyed by normalized name. It holds the declared type of each source column that is read,
    or else its type in training, so that every source gives an expression the same types.
    """

    expressions: dict[str, str]
    input_types: dict[str, DataType]
