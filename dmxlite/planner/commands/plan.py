"""The plan nodes of commands. Names are resolved and parameters are evaluated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dmxlite.algorithms.base import Algorithm
from dmxlite.catalog.objects import (
    Binding,
    CatalogObject,
    DataSource,
    MiningModel,
    Structure,
    TemporaryTable,
    View,
)
from dmxlite.common.errors import Span
from dmxlite.common.identifiers import quote_name
from dmxlite.planner.column_mapping import ColumnMapping
from dmxlite.planner.node import PlanNode, SourceNode, format_span
from dmxlite.planner.sources import Derivation
from dmxlite.syntax import statements as s
from dmxlite.syntax.nodes import Name
lazy from dmxlite.expressions.batch_expressions import BatchExpression
lazy from dmxlite.io.writers.tables.target import TableTarget

# An alias defers the import, which @dataclass would trigger by evaluating the annotation.
type _TableTarget = TableTarget
type _BoundExpression = BatchExpression
type _OptionalBoundExpression = BatchExpression | None


def _format_objects(*objects: CatalogObject) -> str:
    kinds = {
        MiningModel: "model",
        Structure: "structure",
        DataSource: "data source",
        View: View.noun,
        TemporaryTable: TemporaryTable.noun,
    }
    return ", ".join(f"{kinds[type(item)]} {quote_name(item.name)}" for item in objects)


def _format_model(model: MiningModel) -> str:
    return f"{quote_name(model.name)} using {s.AUTO if model.is_auto else model.algorithm}"


def _format_replaced(objects: tuple[CatalogObject, ...]) -> str:
    return f", replacing {_format_objects(*objects)}" if objects else ""


def _format_mappings(mappings: tuple[ColumnMapping, ...]) -> str:
    return ", ".join(
        quote_name(mapping.column.name) + (f" ({_format_mappings(mapping.nested)})" if mapping.nested else "")
        for mapping in mappings
    )


@dataclass(frozen=True, eq=False)
class NoOperation(PlanNode):
    """USE, or a statement whose IF EXISTS or IF NOT EXISTS does not hold."""

    def describe(self) -> str:
        return "NoOperation"


@dataclass(frozen=True, eq=False)
class CreateStructure(PlanNode):
    structure: Structure
    replaced: tuple[CatalogObject, ...]

    def describe(self) -> str:
        return f"CreateStructure {quote_name(self.structure.name)}{_format_replaced(self.replaced)}"


@dataclass(frozen=True, eq=False)
class CreateModel(PlanNode):
    """Create a model and its implicit structure, or redefine a model in the `structure` that it shares."""

    model: MiningModel
    structure: Structure
    replaced: tuple[CatalogObject, ...]

    def describe(self) -> str:
        return f"CreateModel {_format_model(self.model)}{_format_replaced(self.replaced)}"


@dataclass(frozen=True, eq=False)
class CloneModel(CreateModel):
    original: MiningModel

    def describe(self) -> str:
        names = f"{quote_name(self.original.name)} as {quote_name(self.model.name)}"
        return f"CloneModel {names}{_format_replaced(self.replaced)}"


@dataclass(frozen=True, eq=False)
class AddModel(PlanNode):
    """Add a model to an existing structure. SELECT INTO from a trained model also has `training`."""

    model: MiningModel
    training: Train | None = None
    replaced: tuple[CatalogObject, ...] = ()

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.training,) if self.training else ()

    def describe(self) -> str:
        structure = quote_name(self.model.structure)
        return (
            f"AddModel {_format_model(self.model)} to structure {structure}{_format_replaced(self.replaced)}"
        )


class AlterModel(AddModel):
    """Replace a model by one with other parameters."""

    def describe(self) -> str:
        return f"AlterModel {_format_model(self.model)}"


@dataclass(frozen=True, eq=False)
class CreateView(PlanNode):
    view: View
    source: SourceNode

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.source,)

    def describe(self) -> str:
        return f"CreateView {quote_name(self.view.name)}"


@dataclass(frozen=True, eq=False)
class CreateTable(PlanNode):
    name: str
    query: PlanNode

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.query,)

    def describe(self) -> str:
        return f"CreateTemporaryTable {quote_name(self.name)}"


@dataclass(frozen=True, eq=False)
class InferModel(PlanNode):
    """The columns depend on the data, so the executor binds `statement` as a CreateModel after profiling."""

    statement: s.InferModel
    algorithm: Algorithm | None  # None for AUTO
    source: SourceNode
    target_indices: tuple[int, ...]
    derivations: tuple[Derivation, ...] = field(default=(), kw_only=True)
    item_name: str | None = None  # under PER, the item column of the source's nested table

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.source,)

    def describe(self) -> str:
        return f"InferModel {self.statement.name} using {self.algorithm.name if self.algorithm else s.AUTO}"


@dataclass(frozen=True, eq=False)
class CreateDataSource(PlanNode):
    data_source: DataSource

    def describe(self) -> str:
        return f"CreateDataSource {quote_name(self.data_source.name)}"


@dataclass(frozen=True, eq=False)
class Drop(PlanNode):
    objects: tuple[CatalogObject, ...]

    def describe(self) -> str:
        return f"Drop {_format_objects(*self.objects)}"


@dataclass(frozen=True, eq=False)
class Rename(PlanNode):
    target: MiningModel | Structure
    new_name: str

    def describe(self) -> str:
        return f"Rename {_format_objects(self.target)} to {quote_name(self.new_name)}"


@dataclass(frozen=True, eq=False)
class Delete(PlanNode):
    target: MiningModel | Structure
    cases_only: bool

    def describe(self) -> str:
        return f"Delete {'cases' if self.cases_only else 'content'} of {_format_objects(self.target)}"


@dataclass(frozen=True, eq=False)
class UpdateCaptions(PlanNode):
    model: MiningModel
    caption: _BoundExpression
    predicate: _OptionalBoundExpression
    model_span: Span
    caption_span: Span

    def describe(self) -> str:
        return f"UpdateCaptions {quote_name(self.model.name)}"


@dataclass(frozen=True, eq=False)
class LoadCases(PlanNode):
    """Read the mapped columns of `source` into `structure`; for COLUMN_VALUES, only as declared states."""

    statement: s.Insert
    structure: Structure
    source: SourceNode
    mappings: tuple[ColumnMapping, ...]
    binding: Binding | None

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.source,)

    def describe(self) -> str:
        operation = "DeclareStates" if self.statement.column_values else "LoadCases"
        return f"{operation} {quote_name(self.structure.name)} columns: {_format_mappings(self.mappings)}"


@dataclass(frozen=True, eq=False)
class Train(PlanNode):
    """Train `models` after `loading`, or after running the stored binding, or on the stored cases.

    With a `shared_structure`, `structure` is a new copy of it, into which a redefined model loads its source.
    """

    structure: Structure
    models: tuple[MiningModel, ...]
    span: Span
    loading: LoadCases | None = None
    reloads_cases: bool = False
    shared_structure: Structure | None = None

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.loading,) if self.loading else ()

    def describe(self) -> str:
        models = ", ".join(map(_format_model, self.models))
        origin = (
            "the stored binding" if self.reloads_cases or not self.structure.cases else "the stored cases"
        )
        return f"Train {models or 'no models'}" + ("" if self.loading else f" from {origin}")


@dataclass(frozen=True, eq=False)
class FileCommand(PlanNode):
    """`span` locates the path in the statement. EXPLAIN prints it with ${VARIABLE} unexpanded."""

    path: Path
    span: Span


@dataclass(frozen=True, eq=False)
class Copy(FileCommand):
    query: PlanNode
    query_span: Span
    format: str
    is_gzipped: bool
    options: Mapping[str, Any]

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.query,)

    def describe(self) -> str:
        return f"Copy to {format_span(self.span)} as {self.format}"


class DatabaseFile(NamedTuple):
    """`format` is sqlite or duckdb, and applies if the file is new."""

    path: Path
    format: str


@dataclass(frozen=True, eq=False)
class CopyToTable(PlanNode):
    """`destination` is a file, or a server's URL, which may hold a password."""

    destination: DatabaseFile | str = field(repr=False)
    span: Span
    query: PlanNode
    query_span: Span
    target: _TableTarget

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.query,)

    def describe(self) -> str:
        return (
            f"Copy to {format_span(self.span)}; table: {self.target.format_name()}; mode: {self.target.mode}"
        )


@dataclass(frozen=True, eq=False)
class ExportModel(FileCommand):
    """`format` is html, sql or pmml."""

    model: MiningModel
    model_span: Span
    format: str
    settings: Mapping[str, str]

    def describe(self) -> str:
        return f"ExportModel {quote_name(self.model.name)} to {format_span(self.span)} as {self.format}"


@dataclass(frozen=True, eq=False)
class ExportCatalog(FileCommand):
    structures: tuple[Structure, ...]
    models: tuple[MiningModel, ...]
    includes_dependencies: bool

    def describe(self) -> str:
        return f"ExportCatalog {_format_objects(*self.structures, *self.models)} to {format_span(self.span)}"


@dataclass(frozen=True, eq=False)
class Import(FileCommand):
    is_project: bool
    model_name: Name | None = None

    def describe(self) -> str:
        return f"Import {'project' if self.is_project else 'catalog'} {format_span(self.span)}"
