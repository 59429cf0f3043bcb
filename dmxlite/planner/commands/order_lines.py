"""Rewrites PREDICT item PER basket as a SHAPE that groups order lines into baskets."""

from dataclasses import replace

from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, quote_name
from dmxlite.planner.column_mapping import resolve_source_index
from dmxlite.planner.node import SourceNode
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse
from dmxlite.syntax import statements as s
from dmxlite.syntax.source_text import get_source_text

_TABLE_NAME = "Items"


def group_order_lines(statement: s.InferModel, lines: SourceNode) -> tuple[s.InferModel, str]:
    """Return `statement` with baskets as its source, and the name of the item column in `lines`."""
    assert statement.basket_key is not None
    if len(statement.targets) > 1:
        raise ProgrammingError(
            "PREDICT ... PER takes one item column",
            statement.targets[1].span,
            "for several, write the SHAPE and declare the model's columns",
        )
    key_name, item_name = (
        lines.columns[resolve_source_index(name, lines.columns)].name
        for name in (statement.basket_key, statement.targets[0])
    )
    if key_name == item_name:
        raise ProgrammingError(
            f"{quote_name(key_name)} cannot be both the item and the basket key", statement.basket_key.span
        )
    key, item, text = quote_name(key_name), quote_name(item_name), get_source_text(statement)
    (shaped,) = parse(
        f"CREATE MINING MODEL m FROM SHAPE {{SELECT DISTINCT {key} FROM {text} WHERE {key} IS NOT NULL}} "
        f"APPEND ({{SELECT {key}, {item} FROM {text}}} RELATE {key} TO {key}) AS {_TABLE_NAME}"
    )
    assert isinstance(shaped, s.InferModel)
    target = n.Name(statement.targets[0].span, _TABLE_NAME, fold_name(_TABLE_NAME))
    return replace(
        statement, targets=(target,), source=shaped.source, source_offset=shaped.source_offset
    ), item_name
