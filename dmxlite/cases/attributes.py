"""Attributes: the input features and targets of a model."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import pyarrow as pa

from dmxlite.cases.codecs import BucketCodec, NumberCodec, ScalarCodec, StateCodec
from dmxlite.common.arrays import Floats
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import format_value
from dmxlite.common.time_zones import localize

MISSING, EXISTING = "Missing", "Existing"


class AttributeKind(StrEnum):
    DISCRETE = "discrete"
    DISCRETIZED = "discretized"
    CONTINUOUS = "continuous"
    # Two states, Missing and Existing. Missing is a valid target state: the case lacks the item.
    EXISTENCE = "existence"


class StorageLayout(StrEnum):
    DENSE = "dense"  # a value per case
    SPARSE = "sparse"  # from a nested table with a plain KEY: a value for few cases
    RAGGED = "ragged"  # from a nested table with KEY SEQUENCE or KEY TIME: a sequence of values per case


class AttributeRole(StrEnum):
    VALUE = "value"
    TIME = "time"  # a KEY TIME
    SERIES = "series"  # the KEY beside it


@dataclass(frozen=True, eq=False)
class Attribute:
    """`name` is `Age`, `Items(tea)`, `Items(tea).Quantity` or `Pages.Url`.

    `column` is the model's column, which for a nested attribute is the table; `source` is the structure's
    column behind it. `key` is the nested key's text and `nested_column` the column within the table.
    """

    index: int
    name: str
    column: str
    source: str
    kind: AttributeKind
    codec: ScalarCodec
    is_input: bool
    is_predictable: bool
    is_regressor: bool = False
    layout: StorageLayout = StorageLayout.DENSE
    role: AttributeRole = AttributeRole.VALUE
    key: str | None = None
    nested_column: str | None = None
    time_zone: str | None = None

    def copy_for_key(self, key: str, index: int) -> Attribute:
        """Return the attribute of this nested column for the nested key `key`."""
        suffix = f".{self.nested_column}" if self.nested_column else ""
        # There may be a million keys, and `dataclasses.replace` takes several times as long.
        copy = object.__new__(Attribute)
        vars(copy).update(vars(self))
        vars(copy).update(index=index, name=f"{self.column}({key}){suffix}", key=key, labels=self.labels)
        return copy

    def decode(self, numbers: Floats) -> pa.Array:
        """Return the values of a continuous attribute that `numbers` encode, in its time zone."""
        assert isinstance(self.codec, NumberCodec)
        values = self.codec.decode(numbers)
        if self.codec.is_utc:
            return values.cast(pa.timestamp("us", self.time_zone))
        return localize(values, self.time_zone)

    @property
    def caption(self) -> str:
        """The name that captions use: `tea` for `Items(tea)`."""
        if self.key is None:
            return self.name
        return self.key if self.nested_column is None else f"{self.key}.{self.nested_column}"

    @property
    def type(self) -> DataType:
        return DataType.TEXT if self.kind is AttributeKind.EXISTENCE else self.codec.type

    @property
    def is_continuous(self) -> bool:
        return self.kind is AttributeKind.CONTINUOUS

    @property
    def state_count(self) -> int:
        """The number of states, including Missing; 2 (Missing, present) if continuous."""
        if self.kind is AttributeKind.EXISTENCE or not isinstance(self.codec, StateCodec | BucketCodec):
            return 2
        return len(self.codec.values) + 1

    @cached_property
    def values(self) -> pa.Array:
        """The predicted value by state code: NULL, then each value or bucket midpoint."""
        if self.kind is AttributeKind.EXISTENCE or not isinstance(self.codec, StateCodec | BucketCodec):
            return pa.array([None, EXISTING])
        return pa.concat_arrays([pa.nulls(1, self.codec.values.type), self.codec.values])

    @cached_property
    def labels(self) -> list[str]:
        """The content label by state code: `Missing`, then each value or bucket range."""
        if self.kind is AttributeKind.EXISTENCE or not isinstance(self.codec, StateCodec | BucketCodec):
            return [MISSING, EXISTING]
        if isinstance(self.codec, BucketCodec):
            return [MISSING, *self.codec.labels]
        return [MISSING, *map(format_value, self.codec.values.to_pylist())]
