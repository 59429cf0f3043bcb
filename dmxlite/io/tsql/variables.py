"""Scalar variables. Each reference is replaced by the variable's expression, cast to its declared type."""

from collections.abc import Sequence

from sqlglot import exp

from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, suggest_name
from dmxlite.io.duckdb_query import READ_ONLY_MESSAGE
from dmxlite.io.tsql.errors import check_supported_args, raise_unsupported
from dmxlite.io.tsql.parse import parse_statements

_MAX_NODE_COUNT = 10_000
_TEXT_TYPES = ("char", "nchar", "varchar", "nvarchar")


def parse_query(sql: str) -> exp.Expr:
    """Parse one query, preceded by any DECLARE and SET statements, and inline its variables."""
    *assignments, query = parse_statements(sql) or [exp.Null()]
    if not isinstance(query, exp.Query) or query.find(exp.Into):
        raise ProgrammingError(READ_ONLY_MESSAGE)
    variables = _Variables()
    for statement in assignments:
        match statement:
            case exp.Declare():
                variables.declare_all(statement.expressions)
            case exp.EQ(this=exp.Parameter() as variable):
                variables.assign_value(variable, statement.expression)
            case _:
                raise ProgrammingError(READ_ONLY_MESSAGE)
    return variables.inline_references(query)


class _Variables:
    def __init__(self) -> None:
        self._values: dict[str, exp.Cast] = {}

    def declare_all(self, items: Sequence[exp.Expr]) -> None:
        for item in items:
            check_supported_args(item, "this", "kind", "default")
            variable, data_type = item.this[0], item.args.get("kind")
            is_scalar = isinstance(variable, exp.Parameter) and isinstance(data_type, exp.DataType)
            if not is_scalar or len(item.this) != 1:
                raise_unsupported(
                    f"DECLARE {item.sql('tsql')[:60]}", "declare a scalar, as in DECLARE @limit int = 10"
                )
            assert isinstance(data_type, exp.DataType)
            if fold_name(variable.name) in self._values:
                raise ProgrammingError(f"the variable @{variable.name} is declared twice")
            if data_type.is_type(*_TEXT_TYPES) and not data_type.expressions:
                # The default length is 1 in DECLARE, and 30 in CAST.
                data_type.set("expressions", [exp.DataTypeParam(this=exp.Literal.number(1))])
            self._values[fold_name(variable.name)] = exp.Cast(this=exp.Null(), to=data_type)
            if initial_value := item.args.get("default"):
                self.assign_value(variable, initial_value)

    def assign_value(self, variable: exp.Expr, value: exp.Expr) -> None:
        result = self.inline_references(exp.Cast(this=value, to=self._get_value(variable).to.copy()))
        for node_count, node in enumerate(result.walk()):
            if isinstance(node, exp.Anonymous) and node.name.upper() == "NEWID":
                raise_unsupported(f"NEWID() in the value of @{variable.name}", "call NEWID() in the query")
            if node_count > _MAX_NODE_COUNT:
                raise_unsupported(f"more than {_MAX_NODE_COUNT:,} terms in the value of @{variable.name}")
            # With a schema, a common table expression of the query cannot shadow the table.
            if isinstance(node, exp.Table) and not node.db:
                node.set("db", exp.to_identifier("dbo"))
        self._values[fold_name(variable.name)] = result

    def inline_references[Node: exp.Expr](self, root: Node) -> Node:
        for reference in list(root.find_all(exp.Parameter)):
            reference.replace(self._get_value(reference).copy())
        return root

    def _get_value(self, variable: exp.Expr) -> exp.Cast:
        if fold_name(variable.name) not in self._values:
            raise ProgrammingError(
                f"the SQL's variable {variable.sql('tsql')} is not declared",
                hint=suggest_name(variable.name, self._values) or "add a DECLARE before the query",
            )
        return self._values[fold_name(variable.name)]
