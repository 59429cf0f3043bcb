"""Keeps a T-SQL query below error 8632, SQL Server's limit on the size of one expression.

SQL Server replaces a reference to a CROSS APPLY column by the column's expression, so sizes multiply from
step to step. The result of an aggregate cannot be inlined, so large values are passed through MAX.
"""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from dmxlite.common.errors import NotSupportedError
from dmxlite.interchange.sql.builders import Sql

_MAX_TERM_COUNT = 65_535
# The first limit leaves nullable inputs inlined, since MAX over a NULL makes SQL Server print a warning.
_INLINING_LIMITS = (32, 1)


def select_aggregated_names(values: Sequence[Sql], results: Sequence[Sql]) -> set[str]:
    """Return the aliases among `values`, which are in dependency order, that must not be inlined."""
    for inlining_limit in _INLINING_LIMITS:
        inlined_counts: dict[str, int] = {}
        largest_count = 0
        for value in values:
            term_count = _count_terms(value.this, inlined_counts)
            largest_count = max(largest_count, term_count)
            if term_count <= inlining_limit:
                inlined_counts[value.alias] = term_count
        largest_count = max(largest_count, *(_count_terms(result, inlined_counts) for result in results))
        if largest_count <= _MAX_TERM_COUNT:
            return {value.alias for value in values} - inlined_counts.keys()
    raise NotSupportedError(
        f"the query needs an expression of {largest_count:,} identifiers and constants, "
        f"and SQL Server allows {_MAX_TERM_COUNT:,}",
        hint="train with a lower MAXIMUM_STATES or MAXIMUM_INPUT_ATTRIBUTES, or export to PMML",
    )


def _count_terms(node: Sql, inlined_counts: Mapping[str, int]) -> int:
    """Count identifiers and constants. A simple CASE and an IN repeat their operand per comparison."""
    if isinstance(node, exp.Column):
        return 1 if node.table else inlined_counts.get(node.name, 1)
    term_count = sum(_count_terms(child, inlined_counts) for child in node.iter_expressions())
    if isinstance(node, exp.Case | exp.In) and node.this is not None:
        comparison_count = len(node.args.get("ifs") or node.expressions)
        term_count += (comparison_count - 1) * _count_terms(node.this, inlined_counts)
    return max(term_count, 1)


def build_aggregate_select(values: Sequence[Sql]) -> exp.Select:
    """Select the MAX of each aliased value over two equal rows; an optimizer may drop an aggregate of one."""
    two_rows = exp.values([(1,), (2,)], alias="copies", columns=["copy_number"])
    maxima = [exp.alias_(exp.Max(this=exp.column(value.alias, "computed")), value.alias) for value in values]
    computed = exp.Select(expressions=list(values)).subquery("computed", copy=False)
    select = exp.Select(expressions=maxima).from_(computed, copy=False)
    select.append("joins", exp.Join(this=two_rows, kind="CROSS"))
    return select
