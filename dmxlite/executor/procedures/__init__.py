"""CALL, and the registry of procedures. Each module of this package registers its procedures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dmxlite.catalog.objects import MiningModel
from dmxlite.common.arrays import Rowset
from dmxlite.common.columns import DataType
from dmxlite.common.errors import ProgrammingError, attach_span
from dmxlite.common.identifiers import find_closest, fold_name, unquote_name
from dmxlite.executor.context import Context
from dmxlite.expressions.constants import evaluate_constant
from dmxlite.expressions.predicting import Predictor
from dmxlite.expressions.registry import Registry, Routine
from dmxlite.planner.node import ProcedureCall, SourceNode
from dmxlite.syntax import nodes as n

type Implementation = Callable[[Invocation], pa.Table | pa.RecordBatch]


type Procedure = Routine[Implementation]

_REGISTRY: Registry[Implementation] = Registry(__name__)
procedure = _REGISTRY.register


def list_procedures() -> list[Procedure]:
    return _REGISTRY.list_routines()


@dataclass(frozen=True)
class Invocation:
    """A call's arguments. A name may be bare or quoted."""

    definition: Procedure
    node: n.Call
    context: Context
    source: SourceNode | None = None

    def __len__(self) -> int:
        return len(self.node.arguments)

    def get_name(self, index: int) -> n.Name:
        argument = self.node.arguments[index]
        if isinstance(argument, n.Reference):
            return argument.path[-1]
        text = unquote_name(self.context.evaluate_string(argument))
        return n.Name(argument.span, text, fold_name(text))

    def resolve_model(self, index: int = 0) -> MiningModel:
        return self.context.resolve_model(self.get_name(index))

    def load_predictor(self, index: int = 0) -> Predictor:
        return self.context.load_predictor(self.resolve_model(index), self.node.arguments[index].span)

    def evaluate_argument(self, index: int, type: DataType | None = None, default: Any = None) -> Any:
        """Return the argument's value, or `default` if it is omitted or NULL."""
        value = (
            evaluate_constant(self.node.arguments[index], self.context.variables, type)
            if index < len(self)
            else None
        )
        return default if value is None else value

    def create_error(self, message: str, index: int | None = None) -> ProgrammingError:
        node = self.node.procedure if index is None else self.node.arguments[index]
        return ProgrammingError(
            f"{self.definition.name} {message}", node.span, f"write CALL {self.definition.signature}"
        )


def find_procedure(name: n.Name) -> Procedure:
    definition = _REGISTRY.find(name.key)
    if definition is None:
        names = [routine.name for routine in list_procedures()]
        match = find_closest(name.text, names)
        hint = f"did you mean {match}?" if match else f"choose from {', '.join(names)}"
        raise ProgrammingError(f"there is no procedure {name.text}", name.span, hint)
    return definition


def call_procedure(plan: ProcedureCall, context: Context) -> Rowset:
    with attach_span(plan.call.procedure.span):
        return Rowset.from_arrow(
            plan.definition.run(Invocation(plan.definition, plan.call, context, plan.source))
        )
