"""Validates a TRANSFORM clause, and converts it to the form that the catalog stores."""

from collections.abc import Sequence

from dmxlite.common import limits
from dmxlite.common.columns import Column
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import format_names, match_name, normalize_name, suggest_name
from dmxlite.common.transform import Transform
from dmxlite.planner.context import check_new_name
from dmxlite.planner.derived_columns import bind_derivation, bind_derived_expression, parse_transform
from dmxlite.planner.node import SourceNode
from dmxlite.planner.sources import Derivation
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s
from dmxlite.syntax.source_text import get_expression_text


def bind_transform(
    definitions: Sequence[s.DerivedColumn], columns: Sequence[Column], is_inferred: bool = False
) -> Transform | None:
    """`columns` are the structure's. Unless they are inferred, every derived column must be used."""
    if not definitions:
        return None
    declared = {normalize_name(column.name): column for column in columns}
    read_keys: set[str] = set()
    sizes: dict[str, int] = {}
    for definition in definitions:
        name, key = definition.name, normalize_name(definition.name.text)
        check_new_name(name.text, name.span)
        inputs = _check_expression(definition.expression)
        read_keys |= set(map(normalize_name, inputs))
        if key in sizes:
            raise ProgrammingError(f"TRANSFORM defines {name} twice", name.span)
        if key in read_keys:
            hint = "give the derived column a new name, and define it before the expressions that read it"
            raise ProgrammingError(f"TRANSFORM reads {name} before it defines it", name.span, hint)
        if key in declared and declared[key].is_table:
            raise ProgrammingError(f"the nested table {name} cannot be derived", name.span)
        sizes[key] = len(list(definition.expression.walk())) + sum(
            sizes.get(normalize_name(input_name), 0) for input_name in inputs
        )
        if sizes[key] > limits.MAX_DERIVED_EXPRESSION_NODES:
            raise ProgrammingError(
                f"with the derived columns that it reads, {name} exceeds the limit of "
                f"{limits.MAX_DERIVED_EXPRESSION_NODES} operators and operands",
                name.span,
            )
    for name in (definition.name for definition in definitions):
        if not is_inferred and normalize_name(name.text) not in declared.keys() | read_keys:
            hint = f"add it to the column list, as in {name} DOUBLE CONTINUOUS"
            raise ProgrammingError(f"the derived column {name} is not declared", name.span, hint)
    return Transform(
        {definition.name.text: get_expression_text(definition) for definition in definitions},
        {key: column.type for key, column in declared.items() if key in read_keys - sizes.keys()},
    )


def bind_source_transform(definitions: Sequence[s.DerivedColumn], source: SourceNode) -> list[Derivation]:
    """Return every derivation over `source`, for a model whose columns are still to be inferred."""
    transform = bind_transform(definitions, (), is_inferred=True)
    if transform is None:
        return []
    names, derivations = [column.name for column in source.columns], []
    for definition, expression in zip(definitions, parse_transform(transform).values(), strict=True):
        if match_name(expression.name, names) is not None:
            message = f"the source already has a column {definition.name}"
            raise ProgrammingError(message, definition.name.span, "give the derived column a new name")
        positions = {name: match_name(name, names) for name in expression.inputs}
        if absent := [name for name, position in positions.items() if position is None]:
            message = f"the source has no column {format_names(absent)}"
            raise ProgrammingError(message, definition.expression.span, suggest_name(absent[0], names))
        present = [position for position in positions.values() if position is not None]
        derivations.append(bind_derivation(expression, present, transform, source))
    return derivations


def _check_expression(expression: n.Expression) -> list[str]:
    """Return the column name of each reference. Raise unless one source row determines the value."""
    names = []
    for node in expression.walk():
        if isinstance(node, n.Variable):
            raise ProgrammingError(
                "TRANSFORM is stored, so it takes no @parameter", node.span, "write the value"
            )
        if isinstance(node, n.Select | n.Singleton | n.Exists) or n.is_aggregate(node):
            raise ProgrammingError("TRANSFORM computes each value from one row of the source", node.span)
        if isinstance(node, n.Reference):
            if len(node.path) > 1:
                raise ProgrammingError("TRANSFORM names columns without a qualifier", node.span)
            names.append(node.path[0].text)
    bind_derived_expression(expression, list({normalize_name(name): name for name in names}.values()))
    return names
