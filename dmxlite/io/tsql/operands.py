"""Evaluates an operand once where a translation rule repeats it, so nested calls grow linearly."""

import re
from collections.abc import Callable

from dmxlite.io.tsql.types import Value

_MAX_REPEATED_LENGTH = 200
# A DuckDB lambda cannot contain a subquery, an aggregate or a window function.
_CALL_OR_SUBQUERY = re.compile(r"\b(?!CAST\()\w+\(|SELECT")


def bind_operands(rule: Callable[..., Value], *operands: Value) -> Value:
    """Return `rule(*operands)`, as a lambda over the operands if its SQL would repeat a long one."""
    result = rule(*operands)
    long_operands = [operand.sql for operand in operands if len(operand.sql) > _MAX_REPEATED_LENGTH]
    if all(result.sql.count(sql) <= long_operands.count(sql) for sql in long_operands):
        return result
    fields, parameters = [], list(operands)
    for index, operand in enumerate(operands):
        # Constants stay inline, because DuckDB requires some arguments to be constant.
        if operand.sql in long_operands or _CALL_OR_SUBQUERY.search(operand.sql):
            fields.append(f"'{index}': {operand.sql}")
            parameters[index] = Value(f"_operands['{index}']", operand.type)
    body = rule(*parameters)
    return Value(f"list_transform([{{{', '.join(fields)}}}], lambda _operands: {body.sql})[1]", body.type)
