"""The catalog as an immutable value. A statement builds a new one, so a failure changes nothing."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, ClassVar

import pyarrow as pa

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.parameters import ParameterValue
from dmxlite.cases.codecs import Codec
from dmxlite.cases.stored_cases import Holdout, StoredCases
from dmxlite.catalog.leaderboard import LeaderboardEntry
from dmxlite.common.columns import Column
from dmxlite.common.identifiers import fold_name
from dmxlite.common.stored_schema import stored
from dmxlite.common.transform import Transform
from dmxlite.io.locations import Location


class Lazy[T]:
    """A large value that a catalog file loads on first use. Thread-safe."""

    def __init__(self, load: Callable[[], T]) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._loaded: list[T] = []

    @classmethod
    def from_value(cls, value: T) -> Lazy[T]:
        lazy = cls(lambda: value)
        lazy.get()
        return lazy

    @property
    def is_loaded(self) -> bool:
        return bool(self._loaded)

    def get(self) -> T:
        with self._lock:
            if not self._loaded:
                self._loaded.append(self._load())
        return self._loaded[0]


def get_current_time() -> datetime:
    return datetime.now().replace(microsecond=0)


@stored("catalog.binding", "statement", "base_directory", "variables", "columns")
@dataclass(frozen=True)
class Binding:
    """A structure's last INSERT INTO statement, with its base directory and @parameter values.

    If the statement named a model, `columns` are that model's; otherwise it binds the structure's columns.
    """

    statement: str
    base_directory: str
    variables: dict[str, Any] = field(default_factory=dict)
    columns: tuple[Column, ...] | None = None


@stored(
    "catalog.structure", "name", "columns", "holdout", "session", "implicit", "created", "processed",
    "binding", "cases", "case_count", "test_count", "codecs", "declared_states", "case_fingerprint",
    "transform",
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class Structure:
    """`codecs` are the states and buckets that were found; they outlive the cases.

    `declared_states` come from INSERT INTO ... COLUMN_VALUES. An `implicit` structure was made by CREATE
    MINING MODEL. `case_fingerprint` identifies cases that were deleted or that a file does not store.
    """

    name: str
    columns: tuple[Column, ...]
    holdout: Holdout = field(default_factory=Holdout)
    session: bool = False
    implicit: bool = False
    created: datetime = field(default_factory=get_current_time)
    processed: datetime | None = None
    binding: Binding | None = None
    cases: Lazy[StoredCases] | None = None
    case_count: int = 0
    test_count: int = 0
    codecs: Lazy[dict[str, Codec]] | None = None
    declared_states: Lazy[dict[str, Codec]] | None = None
    case_fingerprint: str | None = None
    transform: Transform | None = None


@stored(
    "catalog.model", "name", "structure", "columns", "algorithm", "parameters", "drillthrough", "filter",
    "nested_filters", "session", "created", "processed", "trained_model", "case_count", "resolved_parameters",
    "captions", "is_redefined", "is_auto", "leaderboard",
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class MiningModel:
    """Filters are DMX text over the structure's columns; nested ones are keyed by the model's table."""

    name: str
    structure: str
    columns: tuple[Column, ...]
    algorithm: str
    parameters: dict[str, ParameterValue]
    drillthrough: bool = False
    filter: str | None = None
    nested_filters: dict[str, str] = field(default_factory=dict)
    session: bool = False
    created: datetime = field(default_factory=get_current_time)
    processed: datetime | None = None
    trained_model: Lazy[Model] | None = None
    case_count: int = 0
    resolved_parameters: dict[str, ParameterValue] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)
    # CREATE OR REPLACE kept it beside its siblings, and it has not been trained since.
    is_redefined: bool = False
    # USING AUTO has several candidates: each training sets `algorithm`, `parameters` and `leaderboard`.
    is_auto: bool = False
    leaderboard: tuple[LeaderboardEntry, ...] = ()

    def to_untrained(self) -> MiningModel:
        return replace(
            self,
            processed=None,
            trained_model=None,
            case_count=0,
            resolved_parameters={},
            captions={},
            leaderboard=(),
        )


@stored("catalog.data_source", "name", "location", "session")
@dataclass(frozen=True, eq=False)
class DataSource:
    """A `session` source comes from --source or add_source, and is never stored."""

    name: str
    location: Location
    session: bool = False


@stored("catalog.view", "name", "query", "base_directory", "session", "created")
@dataclass(frozen=True, eq=False)
class View:
    """`query` is DMX text, whose relative paths start at `base_directory`."""

    noun: ClassVar[str] = "view"

    name: str
    query: str
    base_directory: str
    session: bool = False
    created: datetime = field(default_factory=get_current_time)


@dataclass(frozen=True, eq=False)
class TemporaryTable:
    """The rows of a query, held in memory by one connection."""

    noun: ClassVar[str] = "temporary table"

    name: str
    rows: pa.Table
    session: bool = True
    created: datetime = field(default_factory=get_current_time)


CatalogObject = Structure | MiningModel | DataSource | View | TemporaryTable
_FIELD_BY_TYPE: dict[type, str] = {
    Structure: "structures",
    MiningModel: "models",
    DataSource: "sources",
    View: "tables",
    TemporaryTable: "tables",
}


@dataclass(frozen=True, eq=False)
class Catalog:
    """Each mapping is keyed by folded name, in order of creation."""

    name: str = "memory"
    structures: Mapping[str, Structure] = field(default_factory=dict)
    models: Mapping[str, MiningModel] = field(default_factory=dict)
    sources: Mapping[str, DataSource] = field(default_factory=dict)
    tables: Mapping[str, View | TemporaryTable] = field(default_factory=dict)

    def put(self, *objects: CatalogObject) -> Catalog:
        """Return a catalog with `objects` added, replacing any of the same kind and name."""
        mappings = self._copy_mappings(objects)
        for item in objects:
            mappings[_FIELD_BY_TYPE[type(item)]][fold_name(item.name)] = item
        return replace(self, **mappings)

    def remove(self, *objects: CatalogObject) -> Catalog:
        mappings = self._copy_mappings(objects)
        for item in objects:
            del mappings[_FIELD_BY_TYPE[type(item)]][fold_name(item.name)]
        return replace(self, **mappings)

    def _copy_mappings(self, objects: tuple[CatalogObject, ...]) -> dict[str, Any]:
        return {
            field_name: dict(getattr(self, field_name))
            for field_name in {_FIELD_BY_TYPE[type(item)] for item in objects}
        }

    def get_structure_of(self, model: MiningModel) -> Structure:
        return self.structures[fold_name(model.structure)]

    def get_models_of(self, structure: Structure) -> list[MiningModel]:
        return [model for model in self.models.values() if model.structure == structure.name]
