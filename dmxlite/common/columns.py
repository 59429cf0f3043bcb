"""Column definitions, shared by structures, models and sources."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from dmxlite.common.identifiers import fold_name
from dmxlite.common.stored_schema import stored


@stored("column.data_type")
class DataType(StrEnum):
    LONG = "LONG"
    DOUBLE = "DOUBLE"
    TEXT = "TEXT"
    DATE = "DATE"
    BOOLEAN = "BOOLEAN"
    TABLE = "TABLE"


@stored("column.content_type")
class ContentType(StrEnum):
    DISCRETE = "DISCRETE"
    ORDERED = "ORDERED"
    CYCLICAL = "CYCLICAL"
    CONTINUOUS = "CONTINUOUS"
    DISCRETIZED = "DISCRETIZED"
    KEY = "KEY"
    KEY_TIME = "KEY TIME"
    KEY_SEQUENCE = "KEY SEQUENCE"
    TABLE = "TABLE"


@stored("column.usage")
class Usage(StrEnum):
    INPUT = "INPUT"
    PREDICT = "PREDICT"
    PREDICT_ONLY = "PREDICT_ONLY"


@stored("column.bucket_method")
class BucketMethod(StrEnum):
    AUTOMATIC = "AUTOMATIC"
    EQUAL_AREAS = "EQUAL_AREAS"
    CLUSTERS = "CLUSTERS"


KEYS = frozenset({ContentType.KEY, ContentType.KEY_TIME, ContentType.KEY_SEQUENCE})
DEFAULT_BUCKETS = 5


@stored(
    "column.definition", "name", "type", "content", "columns", "bucket_method", "bucket_count",
    "distribution", "not_null", "related_to", "source", "usage", "existence_only", "regressor", "time_zone",
)  # fmt: skip
@dataclass(frozen=True, slots=True)
class Column:
    """A column of a structure or of a model. `columns` are the columns of a nested table."""

    name: str
    type: DataType
    content: ContentType
    columns: tuple[Column, ...] = ()
    bucket_method: BucketMethod = BucketMethod.AUTOMATIC
    bucket_count: int = DEFAULT_BUCKETS
    distribution: str | None = None
    not_null: bool = False
    related_to: str | None = None
    # The rest belongs to models. `source` names the structure column, which `name` may alias.
    source: str = ""
    usage: Usage = Usage.INPUT
    existence_only: bool = False
    regressor: bool = False
    # Of a DATE column in a structure or a model: the time zone of its training cases, if they had one.
    time_zone: str | None = None

    @property
    def is_key(self) -> bool:
        return self.content in KEYS

    @property
    def is_table(self) -> bool:
        return self.type is DataType.TABLE

    @property
    def is_input(self) -> bool:
        return self.usage is not Usage.PREDICT_ONLY

    @property
    def is_predictable(self) -> bool:
        return self.usage is not Usage.INPUT or any(column.is_predictable for column in self.columns)

    @property
    def key(self) -> Column:
        """A nested table's key."""
        return next(column for column in self.columns if column.is_key)

    @property
    def is_ordered_table(self) -> bool:
        """Whether this is a nested table whose key orders its rows instead of naming attributes."""
        return self.is_table and self.key.content is not ContentType.KEY


def find_column(columns: Iterable[Column], name: str) -> Column | None:
    folded_name = fold_name(name)
    return next((column for column in columns if fold_name(column.name) == folded_name), None)


def flatten_columns(columns: Iterable[Column]) -> list[Column]:
    """Return `columns`, each nested table followed by its nested columns."""
    return [member for column in columns for member in (column, *column.columns)]


def clear_regressor_flags(column: Column) -> Column:
    return replace(column, regressor=False, columns=tuple(map(clear_regressor_flags, column.columns)))


def has_time_key(columns: Iterable[Column]) -> bool:
    return any(column.content is ContentType.KEY_TIME for column in flatten_columns(columns))
