"""The context in which a statement is bound, with its catalog lookups."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dmxlite.algorithms.registry import find_algorithm
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.objects import Catalog, CatalogObject, DataSource, MiningModel, Structure
from dmxlite.common import limits
from dmxlite.common.arrays import Rowset
from dmxlite.common.columns import DataType
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import ProgrammingError, Span
from dmxlite.common.identifiers import quote_name, suggest_name
from dmxlite.expressions.constants import evaluate_constant
from dmxlite.expressions.predicting import Predictor
from dmxlite.expressions.registry import Routine
from dmxlite.expressions.scope import Variables
from dmxlite.io.source import Source
from dmxlite.planner.node import ProcedureCall, SourceNode
from dmxlite.syntax import nodes as n
from dmxlite.syntax.statements import MODEL, STRUCTURE, Statement


class EntryPoints(NamedTuple):
    """The executor's recursive entry points, injected because statements nest in both directions.

    A procedure can read a query, and a query can read a procedure's result. `Any` is the context.
    """

    find_procedure: Callable[[n.Name], Routine[Any]]
    call_procedure: Callable[[ProcedureCall, Any], Rowset]
    run_statement: Callable[[Statement, Any], Rowset | None]


@dataclass
class BindContext:
    """What a statement can reference. Relative paths start at `base_directory`.

    Binders modify only `opened_sources`, where they leave the sources that they opened for execution.
    """

    catalog: Catalog
    frames: Mapping[str, Any]
    variables: Variables
    diagnostics: Diagnostics
    base_directory: str
    entry_points: EntryPoints
    opened_sources: dict[Span, Source] = field(default_factory=dict)
    view_stack: tuple[str, ...] = ()  # the views being expanded, outermost first
    is_in_subquery: bool = field(default=False, kw_only=True)
    common_tables: Mapping[str, SourceNode] = field(default=frozendict(), kw_only=True)

    def resolve_model(self, name: n.Name) -> MiningModel:
        if name.key not in self.catalog.models and name.key in self.catalog.structures:
            models = [model.name for model in self.catalog.get_models_of(self.catalog.structures[name.key])]
            hint = suggest_name("", models) or "add a model with ALTER MINING STRUCTURE ... ADD MINING MODEL"
            raise ProgrammingError(f"{name} is a structure, where a model is needed", name.span, hint)
        return _resolve_object(self.catalog.models, name, "model", "create it with CREATE MINING MODEL")

    def resolve_structure(self, name: n.Name) -> Structure:
        return _resolve_object(
            self.catalog.structures, name, "structure", "create it with CREATE MINING STRUCTURE"
        )

    def resolve_data_source(self, name: n.Name) -> DataSource:
        remedy = f'define it with --source "{name.text}=LOCATION", add_source or CREATE DATA SOURCE'
        return _resolve_object(self.catalog.sources, name, "data source", remedy)

    def resolve_model_or_structure(self, name: n.Name, kind: str | None) -> MiningModel | Structure:
        if kind is not None:
            return self.resolve_model(name) if kind == MODEL else self.resolve_structure(name)
        if name.key in self.catalog.models and name.key in self.catalog.structures:
            hint = f"write MINING {MODEL} or MINING {STRUCTURE} before it"
            raise ProgrammingError(f"{name} is both a model and a structure", name.span, hint)
        if resolved := self.catalog.models.get(name.key) or self.catalog.structures.get(name.key):
            return resolved
        objects: dict[str, MiningModel | Structure] = {**self.catalog.structures, **self.catalog.models}
        return _resolve_object(objects, name, "model or structure", "create it with CREATE MINING MODEL")

    def load_predictor(self, model: MiningModel, span: Span) -> Predictor:
        if model.trained_model is None:
            name = quote_name(model.name)
            source = "" if self.catalog.get_structure_of(model).cases else " FROM 'file.csv'"
            raise ProgrammingError(
                f"model {name} is not trained", span, f"train it with INSERT INTO {name}{source}"
            )
        return Predictor(
            model.name,
            find_algorithm(model.algorithm),
            model.trained_model.get(),
            model.captions,
            self.catalog.get_structure_of(model).transform,
        )

    def load_cases(self, structure: Structure, span: Span) -> StoredCases:
        if structure.cases is None:
            name = quote_name(structure.name)
            raise ProgrammingError(
                f"structure {name} holds no cases",
                span,
                f"load them with INSERT INTO MINING STRUCTURE {name}",
            )
        return structure.cases.get()

    def evaluate_string(self, expression: n.Expression) -> str:
        value = evaluate_constant(expression, self.variables)
        if not isinstance(value, str):
            raise ProgrammingError("text is needed here", expression.span)
        return value

    def evaluate_number(self, expression: n.Expression) -> float | None:
        value: float | None = evaluate_constant(expression, self.variables, DataType.DOUBLE)
        return value

    def evaluate_settings(
        self, settings: Sequence[n.Setting], allowed: Collection[str] | None = None
    ) -> dict[str, Any]:
        """Return the options by upper-case name. One given without a value is True.

        Only a source's options, which are checked later and have no `allowed`, may be lists.
        """
        values: dict[str, Any] = {}
        for setting in settings:
            name = setting.name.key.upper()
            if name in values:
                raise ProgrammingError(f"{name} is given twice", setting.span)
            if allowed is not None and name not in allowed:
                raise ProgrammingError(
                    f"there is no option {name} here", setting.name.span, suggest_name(name, allowed)
                )
            if not setting.items:
                values[name] = (
                    True if setting.value is None else evaluate_constant(setting.value, self.variables)
                )
            elif allowed is None:
                values[name] = tuple(evaluate_constant(item, self.variables) for item in setting.items)
            else:
                raise ProgrammingError(f"{name} takes one value, not a list", setting.span)
        return values


def _resolve_object[T: CatalogObject](objects: Mapping[str, T], name: n.Name, noun: str, remedy: str) -> T:
    if name.key in objects:
        return objects[name.key]
    hint = suggest_name(name.text, [candidate.name for candidate in objects.values()])
    hint = hint if hint and hint.endswith("?") else f"{remedy}, or {hint}" if hint else remedy
    raise ProgrammingError(f"there is no {noun} {name}", name.span, hint)


def check_new_name(name: str, span: Span) -> None:
    if len(name) > limits.MAX_NAME_CHARACTERS:
        raise ProgrammingError(f"a name has at most {limits.MAX_NAME_CHARACTERS} characters", span)
