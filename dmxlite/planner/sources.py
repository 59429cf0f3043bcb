"""The plan nodes that a scan reads: external sources, subqueries, and the rowsets of the catalog."""

from dataclasses import dataclass
from typing import NamedTuple

from dmxlite.cases.attributes import Attribute
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.objects import MiningModel, Structure, TemporaryTable
from dmxlite.common.columns import Column, DataType
from dmxlite.common.errors import Span
from dmxlite.common.identifiers import format_count, quote_name
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.predicting import Predictor
from dmxlite.planner.node import PlanNode, ProcedureCall, SourceNode
from dmxlite.syntax import nodes as n
lazy from dmxlite.expressions.formatting import format_expression

type ExternalSyntax = n.File | n.Frame | n.OpenQuery | n.OpenRowset | n.Values


@dataclass(frozen=True, eq=False, repr=False)
class ExternalSource(SourceNode):
    """Rows from outside the catalog. It holds no data: each execution opens `syntax` again."""

    syntax: ExternalSyntax

    def describe(self) -> str:
        """Connection strings, options and SQL are omitted, since any of them may hold a secret."""
        match self.syntax:
            case n.File(path=n.Variable(name=name)):
                return f"Parameter @{name}"
            case n.File(path=path):
                return f"File {format_expression(path)}"
            case n.Frame(name=frame_name):
                return f"Frame {frame_name}"
            case n.OpenQuery(data_source=source):
                return f"OpenQuery {source if isinstance(source, n.Name) else format_expression(source)}"
            case n.OpenRowset(provider=provider):
                return f"OpenRowset {format_expression(provider)}"
            case n.Values(rows=rows):
                return f"Values {format_count(len(rows), 'row')}"


class DerivedSource(SourceNode):
    """Rows that a query computes, which already have the types that expressions expect."""


@dataclass(frozen=True, eq=False, repr=False)
class Subquery(DerivedSource):
    query: PlanNode

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.query,)

    def describe(self) -> str:
        return "Subquery"


@dataclass(frozen=True, eq=False, repr=False)
class ProcedureResult(Subquery):
    """A procedure declares no columns, so the binder runs it and execution reuses that result."""

    query: ProcedureCall


@dataclass(frozen=True, eq=False, repr=False)
class TemporaryRows(SourceNode):
    table: TemporaryTable

    def describe(self) -> str:
        return f"TemporaryTable {quote_name(self.table.name)}"


class Derivation(NamedTuple):
    """A derived column. `expression` reads a batch of the source columns at `input_positions`.

    `input_keys` are their normalized names, and `input_types` their types, where those are known.
    """

    name: str
    expression: BoundExpression
    input_positions: tuple[int, ...]
    input_keys: tuple[str, ...]
    input_types: tuple[DataType | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Derive(SourceNode):
    """The columns of `source`, followed by those that TRANSFORM derives from them."""

    source: SourceNode
    derivations: tuple[Derivation, ...]

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return (self.source,)

    def describe(self) -> str:
        return "Derive " + ", ".join(
            f"{format_expression(derivation.expression.syntax)} AS {quote_name(derivation.name)}"
            for derivation in self.derivations
        )


@dataclass(frozen=True, eq=False, repr=False)
class Shape(SourceNode):
    """SHAPE. `relations` holds each nested table's name, parent column index and child column index."""

    parent: SourceNode
    tables: tuple[SourceNode, ...]
    relations: tuple[tuple[str, int, int], ...]

    @property
    def children(self) -> tuple[PlanNode, ...]:
        return self.parent, *self.tables

    def describe(self) -> str:
        return "Shape " + ", ".join(
            f"{quote_name(name)} on {quote_name(self.parent.columns[parent_index].name)} = "
            f"{quote_name(table.columns[child_index].name)}"
            for table, (name, parent_index, child_index) in zip(self.tables, self.relations, strict=True)
        )


@dataclass(frozen=True, eq=False, repr=False)
class CatalogRowset(PlanNode):
    """Rows derived from the catalog. `name` is how a query spells the rowset."""

    name: str
    span: Span

    def describe(self) -> str:
        return f"Rowset {self.name}"


@dataclass(frozen=True, eq=False, repr=False)
class ModelRowset(CatalogRowset):
    model: MiningModel
    predictor: Predictor


class Content(ModelRowset):
    """m.CONTENT"""


class DimensionContent(ModelRowset):
    """m.DIMENSION_CONTENT"""


class Pmml(ModelRowset):
    """m.PMML"""


class SampleCases(ModelRowset):
    """m.SAMPLE_CASES"""


@dataclass(frozen=True, eq=False, repr=False)
class Cases(CatalogRowset):
    """s.CASES or, with a `model`, m.CASES. The columns are the model's, the structure's, then $IS_TEST."""

    structure: Structure
    cases: StoredCases
    model: MiningModel | None = None
    predictor: Predictor | None = None


class SystemRowset(CatalogRowset):
    """$SYSTEM.name"""


@dataclass(frozen=True, eq=False, repr=False)
class States(CatalogRowset):
    """The states of one column. A numeric one has `bounds`, and three more columns for each state's range."""

    attribute: Attribute
    time_zone: str | None
    bounds: tuple[float, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class RelatedStates(CatalogRowset):
    """The values of RELATED TO `columns` in every case, after a row of NULLs for Missing."""

    cases: StoredCases
    table: Column | None
    columns: tuple[Column, ...]
