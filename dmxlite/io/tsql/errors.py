"""The errors for T-SQL that has no translation."""

from typing import NoReturn

from sqlglot import ErrorLevel, exp

from dmxlite.common.errors import NotSupportedError, ProgrammingError

OTHER_DIALECT_HINT = "for DuckDB's own SQL, define the data source WITH DIALECT = 'duckdb'"


def raise_unsupported(construct: str | exp.Expr, hint: str = OTHER_DIALECT_HINT) -> NoReturn:
    """Raise NotSupportedError for `construct`, which is a description or a syntax node."""
    if not isinstance(construct, str):
        sql = construct.sql("tsql", unsupported_level=ErrorLevel.IGNORE)
        construct = sql.strip()[:60] or construct.key.upper()
    raise NotSupportedError(f"T-SQL over files does not support {construct}", hint=hint)


def check_supported_args(node: exp.Expr, *supported_names: str) -> None:
    """Reject `node` if it has a sqlglot arg outside `supported_names`, which the caller would ignore."""
    for name, arg in node.args.items():
        if arg and name not in supported_names:
            first = arg[0] if isinstance(arg, list) else arg
            raise_unsupported(first if isinstance(first, exp.Expr) else node)


def build_arity_error(function_name: str) -> ProgrammingError:
    return ProgrammingError(f"{function_name} has the wrong number of arguments")
