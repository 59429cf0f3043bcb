"""AST nodes of the statements that are not queries."""

from dataclasses import dataclass, field

from dmxlite.common.columns import Column, Usage
from dmxlite.syntax.nodes import (
    Call,
    Expression,
    Literal,
    Name,
    Node,
    Select,
    Setting,
    Singleton,
    Source,
    Variable,
)

MODEL, STRUCTURE, SOURCE = "MODEL", "STRUCTURE", "SOURCE"
VIEW, TABLE = "VIEW", "TABLE"


@dataclass(frozen=True)
class ColumnDefinition(Node):
    """A declared column. `nested` repeats a table's columns with their spans."""

    column: Column
    nested: tuple[ColumnDefinition, ...] = ()


@dataclass(frozen=True)
class ModelColumn(Node):
    """A structure column in the column list of ADD MINING MODEL."""

    name: Name
    alias: Name | None
    usage: Usage
    existence_only: bool
    regressor: bool
    nested: tuple[ModelColumn, ...] | None
    filter: Expression | None


@dataclass(frozen=True)
class HoldoutClause(Node):
    percent: Expression | None
    cases: Expression | None
    seed: Expression | None


AUTO = "AUTO"  # stands for an algorithm in USING


@dataclass(frozen=True)
class Using(Node):
    """USING algorithm (parameters), with the WITH options around it."""

    algorithm: Name
    parameters: tuple[Setting, ...]
    drillthrough: bool = False
    filter: Expression | None = None
    holdout: HoldoutClause | None = None


@dataclass(frozen=True)
class DerivedColumn(Node):
    """`expression AS name` in TRANSFORM. `span` covers the expression with its parentheses."""

    name: Name
    expression: Expression


@dataclass(frozen=True)
class Create(Node):
    name: Name
    replace: bool
    session: bool
    if_not_exists: bool = field(default=False, kw_only=True)
    transform_columns: tuple[DerivedColumn, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class CreateStructure(Create):
    columns: tuple[ColumnDefinition, ...]
    holdout: HoldoutClause | None


@dataclass(frozen=True)
class CreateModel(Create):
    columns: tuple[ColumnDefinition, ...]
    using: Using


@dataclass(frozen=True)
class InferModel(Create):
    """CREATE MINING MODEL m PREDICT target [PER basket_key] FROM source [USING ...]"""

    targets: tuple[Name, ...]
    source: Source
    source_offset: int  # the script position after FROM
    using: Using
    basket_key: Name | None = None


@dataclass(frozen=True)
class CloneModel(Create):
    original: Name


@dataclass(frozen=True)
class CreateView(Create):
    query: Select | Singleton
    query_offset: int  # the script position after AS

    @property
    def query_text(self) -> str:
        return self.span.script.text[self.query_offset : self.span.end].strip()


@dataclass(frozen=True)
class CreateTable(Create):
    query: Select | Singleton


@dataclass(frozen=True)
class CreateSource(Create):
    location: Literal | Variable
    settings: tuple[Setting, ...]


@dataclass(frozen=True)
class AddModel(Node):
    structure: Name
    name: Name
    session: bool
    columns: tuple[ModelColumn, ...] | None
    using: Using


@dataclass(frozen=True)
class SelectInto(Node):
    name: Name
    using: Using
    original: Name
    replace: bool = False


@dataclass(frozen=True)
class AlterModel(Node):
    name: Name
    parameters: tuple[Setting, ...]


@dataclass(frozen=True)
class Drop(Node):
    object_kind: str
    name: Name
    if_exists: bool


@dataclass(frozen=True)
class Rename(Node):
    object_kind: str
    name: Name
    new_name: Name


@dataclass(frozen=True)
class Export(Node):
    objects: tuple[tuple[str, Name], ...]
    path: Literal | Variable
    settings: tuple[Setting, ...]


@dataclass(frozen=True)
class Import(Node):
    path: Literal | Variable
    settings: tuple[Setting, ...]
    model_name: Name | None = None


@dataclass(frozen=True)
class Use(Node):
    name: Name


@dataclass(frozen=True)
class Binding(Node):
    """A column in INSERT's list; SKIP has no name."""

    name: Name | None
    nested: tuple[Binding, ...] | None = None


@dataclass(frozen=True)
class Insert(Node):
    """INSERT INTO. Columns bind by position, or with `by_name` by name: all columns, or `bindings`."""

    object_kind: str | None
    name: Name
    column_values: bool
    replace: bool
    bindings: tuple[Binding, ...] | None
    source: Source | None
    by_name: bool


@dataclass(frozen=True)
class Delete(Node):
    object_kind: str | None
    name: Name
    cases_only: bool


@dataclass(frozen=True)
class Update(Node):
    model: Name
    caption: Expression
    where: Expression | None


@dataclass(frozen=True)
class Copy(Node):
    query: Select | Singleton | Call
    path: Literal | Variable | Name  # a name is a data source
    settings: tuple[Setting, ...]


@dataclass(frozen=True)
class Unsupported(Node):
    """Valid DMX that raises NotSupportedError when it is executed."""

    reason: str
    hint: str


@dataclass(frozen=True)
class Explain(Node):
    """EXPLAIN [ANALYZE] statement. `statement` is never another Explain."""

    statement: Statement
    analyze: bool


type Statement = (
    CreateStructure | CreateModel | InferModel | CreateSource | AddModel | SelectInto | Drop | Rename
    | Export | Import | Use | Insert | Delete | Update | Select | Singleton | Call | Copy | Unsupported
    | Explain | CloneModel | AlterModel | CreateView | CreateTable
)  # fmt: skip
