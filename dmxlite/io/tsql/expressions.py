"""Translates scalar expressions and conditions."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from sqlglot import exp

from dmxlite.common.errors import ProgrammingError
from dmxlite.io.readers.duckdb_connection import quote_literal
from dmxlite.io.tsql.aggregates import (
    AGGREGATES,
    WINDOW_FUNCTIONS,
    build_aggregate,
    build_string_aggregate,
    build_window_function,
)
from dmxlite.io.tsql.conversions import build_error_guard, cast, coerce
from dmxlite.io.tsql.date_functions import DATE_PART_FUNCTIONS, resolve_date_part
from dmxlite.io.tsql.errors import build_arity_error, check_supported_args, raise_unsupported
from dmxlite.io.tsql.functions import FUNCTIONS, raise_unsupported_function
from dmxlite.io.tsql.operands import bind_operands
from dmxlite.io.tsql.operators import (
    build_arithmetic,
    build_comparison,
    build_comparison_keys,
    build_equality_key,
    build_sort_key,
    translate_pattern,
    unify_types,
)
from dmxlite.io.tsql.scope import Scope
from dmxlite.io.tsql.types import (
    DATETIME,
    DATETIME2,
    FLOAT,
    INT,
    MAX_PRECISION,
    NULL,
    NULL_VALUE,
    NUMERIC_KINDS,
    TEXT,
    Kind,
    Type,
    Value,
    parse_type,
)

_ARITHMETIC = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
    exp.BitwiseXor: "^",
}
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_CURRENT_TIME_ZONES = {"GETDATE": None, "SYSDATETIME": None, "GETUTCDATE": UTC, "SYSUTCDATETIME": UTC}
_SUPPORTED_COLLATION = re.compile(r"database_default|(sql_)?latin1_general_(cp1_|100_)?ci_as", re.IGNORECASE)
_MAX_SQL_LENGTH = 2_000_000  # conditions repeat an operand, so nesting them multiplies the text


class Query(NamedTuple):
    """A translated query with columns c0, c1, ... `names` are the T-SQL names, empty where there is none."""

    sql: str
    names: list[str]
    types: list[Type]

    def get_column(self, column_index: int, table: str = "") -> Value:
        return Value(f"{table}{'.' * bool(table)}c{column_index}", self.types[column_index])


class ExpressionTranslator(ABC):
    """In the untyped pass, which only resolves names, every value has the type NULL."""

    def __init__(self, now: datetime, is_untyped_pass: bool) -> None:
        self._now = now
        self._is_untyped_pass = is_untyped_pass

    @abstractmethod
    def translate_query(self, node: exp.Expr, outer: Scope | None) -> Query: ...

    def translate_value(self, node: exp.Expr, scope: Scope) -> Value:
        value = scope.resolve_grouped(self._translate_node(node, scope))
        if len(value.sql) > _MAX_SQL_LENGTH:
            raise_unsupported(
                "an expression that is nested this deeply", "compute a part of it in a subquery"
            )
        return self.erase_type_if_untyped(value)

    def erase_type_if_untyped(self, value: Value) -> Value:
        return Value(value.sql, NULL) if self._is_untyped_pass else value

    def _translate_node(self, node: exp.Expr, scope: Scope) -> Value:
        match node:
            case exp.Paren():
                return self.translate_value(node.this, scope)
            case exp.Column() if isinstance(node.this, exp.Identifier):
                owning_scope, relation, column_index = scope.resolve_column(node)
                return owning_scope.resolve_grouped(relation.get_column(column_index, None))
            case exp.Null():
                return NULL_VALUE
            case exp.Literal() | exp.National():
                return _translate_literal(node)
            case exp.Neg():
                value = self.translate_value(node.this, scope)
                if value.kind not in (Kind.NULL, *NUMERIC_KINDS):
                    raise ProgrammingError(f"- does not apply to {value.type}")
                return Value(f"(- {value.sql})", value.type)
            case exp.Binary() if type(node) in _ARITHMETIC:
                _check_unary_minus(node)
                return build_arithmetic(
                    _ARITHMETIC[type(node)],
                    self.translate_value(node.this, scope),
                    self.translate_value(node.expression, scope),
                )
            case exp.Cast():
                check_supported_args(node, "this", "to", "safe")
                return cast(
                    self.translate_value(node.this, scope),
                    parse_type(node.to),
                    is_try_cast=isinstance(node, exp.TryCast),
                )
            case exp.Convert():
                return self._translate_convert(node, scope)
            case exp.Date() | exp.Timestamp() if node.this.is_string:  # ODBC's {d '...'} and {ts '...'}
                return cast(self.translate_value(node.this, scope), DATETIME)
            case exp.Collate() if _SUPPORTED_COLLATION.fullmatch(node.expression.name):
                return self.translate_value(node.this, scope)
            case exp.Case():
                return self._translate_case(node, scope)
            case exp.CurrentTimestamp():
                return self._translate_current_time("GETDATE")
            case exp.Anonymous():
                return self._translate_call(node, scope)
            case exp.Window() if isinstance(node.this, exp.Anonymous):
                return self._translate_call(node.this, scope, self._translate_window(node, scope))
            case exp.WithinGroup() if node.this.name.upper() == "STRING_AGG":
                return self._translate_string_aggregate(
                    node.this.expressions, node.expression.expressions, scope
                )
            case exp.Subquery():
                query = self._translate_single_column_query(node, scope)
                return Value(f"({query.sql})", query.types[0])
            case exp.Boolean():
                raise_unsupported(node, "write 1 or 0")
            case exp.Predicate() | exp.Connector() | exp.Not():
                raise_unsupported(
                    "a condition used as a value", "write CASE WHEN condition THEN 1 ELSE 0 END"
                )
        return raise_unsupported(node)

    def _translate_convert(self, node: exp.Convert, scope: Scope) -> Value:
        check_supported_args(node, "this", "expression", "style", "safe")
        if node.this is None or node.expression is None:
            raise ProgrammingError("CONVERT takes a type, a value and an optional style")
        style = parse_integer(node.args["style"]) if node.args.get("style") else None
        value = self.translate_value(node.expression, scope)
        return cast(value, parse_type(node.this), style, bool(node.args.get("safe")))

    def _translate_single_column_query(self, node: exp.Expr, scope: Scope) -> Query:
        query = self.translate_query(node, scope)
        if len(query.names) != 1:
            raise ProgrammingError(f"the subquery must return 1 column, got {len(query.names)}")
        return query

    def _translate_current_time(self, name: str) -> Value:
        now = self._now.astimezone(_CURRENT_TIME_ZONES[name]).replace(tzinfo=None)
        return Value(f"TIMESTAMP '{now}'", DATETIME if name.startswith("GET") else DATETIME2)

    def _translate_case(self, node: exp.Case, scope: Scope) -> Value:
        branches = node.args["ifs"]
        if node.this is None:
            conditions = [self.translate_condition(branch.this, scope) for branch in branches]
        else:
            subject = self.translate_value(node.this, scope)
            conditions = [
                build_comparison("=", subject, self.translate_value(branch.this, scope))
                for branch in branches
            ]
        results = [*(branch.args["true"] for branch in branches), node.args.get("default") or exp.Null()]
        return self._build_case(conditions, results, scope)

    def _build_case(self, conditions: Sequence[str], results: Sequence[exp.Expr], scope: Scope) -> Value:
        *values, default = unify_types([self.translate_value(result_node, scope) for result_node in results])
        branches = " ".join(
            f"WHEN {condition} THEN {value.sql}" for condition, value in zip(conditions, values, strict=True)
        )
        return Value(f"CASE {branches} ELSE {default.sql} END", default.type)

    def _translate_call(self, node: exp.Anonymous, scope: Scope, over: str = "") -> Value:
        name, arguments = node.name.upper(), node.expressions
        if name in AGGREGATES:
            return self._translate_aggregate(
                name, arguments, scope if over else replace(scope, groups={}), over
            )
        if bool(over) != (name in WINDOW_FUNCTIONS):
            raise_unsupported(f"{name} {'with' if over else 'without'} OVER")
        if name == "STRING_AGG":
            return self._translate_string_aggregate(arguments, [], scope)
        if over:
            return build_window_function(
                name, [self.translate_value(argument, scope) for argument in arguments], over
            )
        if name in _CURRENT_TIME_ZONES and not arguments:
            return self._translate_current_time(name)
        if name == "IIF":
            if len(arguments) != 3:
                raise build_arity_error(name)
            return self._build_case([self.translate_condition(arguments[0], scope)], arguments[1:], scope)
        if name == "PATINDEX" and len(arguments) == 2:
            return bind_operands(
                partial(_translate_patindex, _get_text_literal(arguments[0])),
                self.translate_value(arguments[1], scope),
            )
        return self._translate_scalar_function(name, arguments, scope)

    def _translate_scalar_function(self, name: str, arguments: Sequence[exp.Expr], scope: Scope) -> Value:
        function = FUNCTIONS.get(name) or DATE_PART_FUNCTIONS.get(name)
        if function is None:
            raise_unsupported_function(name)
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise build_arity_error(name) from None
        date_parts = [resolve_date_part(arguments[0].name)] if name in DATE_PART_FUNCTIONS else []
        return bind_operands(
            partial(function, *date_parts),
            *(self.translate_value(argument, scope) for argument in arguments[len(date_parts) :]),
        )

    def _translate_aggregate(
        self, name: str, arguments: Sequence[exp.Expr], scope: Scope, over: str
    ) -> Value:
        is_distinct = len(arguments) == 1 and isinstance(arguments[0], exp.Distinct)
        arguments = arguments[0].expressions if is_distinct else arguments
        if len(arguments) != 1:
            raise build_arity_error(name)
        value = None if isinstance(arguments[0], exp.Star) else self.translate_value(arguments[0], scope)
        return build_aggregate(name, value, is_distinct, over)

    def _translate_string_aggregate(
        self, arguments: Sequence[exp.Expr], ordering: Sequence[exp.Expr], scope: Scope
    ) -> Value:
        if len(arguments) != 2:
            raise build_arity_error("STRING_AGG")
        scope = replace(scope, groups={})
        value, separator = (self.translate_value(argument, scope) for argument in arguments)
        sort_keys = [
            build_order_term(self.translate_value(ordered.this, scope), ordered) for ordered in ordering
        ]
        return build_string_aggregate(value, separator, sort_keys)

    def _translate_window(self, node: exp.Window, scope: Scope) -> str:
        check_supported_args(node, "this", "partition_by", "order", "spec", "over")
        clauses = []
        if operands := node.args.get("partition_by"):
            clauses.append(
                "PARTITION BY "
                + ", ".join(build_equality_key(self.translate_value(operand, scope)) for operand in operands)
            )
        if order := node.args.get("order"):
            keys = (
                build_order_term(self.translate_value(ordered.this, scope), ordered)
                for ordered in order.expressions
            )
            clauses.append("ORDER BY " + ", ".join(keys))
        if frame := node.args.get("spec"):
            check_supported_args(frame, "kind", "start", "start_side", "end", "end_side")
            start, end = (_translate_frame_bound(frame, bound) for bound in ("start", "end"))
            clauses.append(f"{frame.args['kind']} BETWEEN {start} AND {end}")
        return f" OVER ({' '.join(clauses)})"

    def translate_condition(self, node: exp.Expr, scope: Scope) -> str:
        match node:
            case exp.Paren():
                return self.translate_condition(node.this, scope)
            case exp.And() | exp.Or():
                operands = (
                    self.translate_condition(operand, scope) for operand in node.flatten(unnest=False)
                )
                return "(" + f" {node.key.upper()} ".join(operands) + ")"
            case exp.Not():
                return f"(NOT {self.translate_condition(node.this, scope)})"
            case exp.Binary() if type(node) in _COMPARISONS:
                return self._translate_comparison(_COMPARISONS[type(node)], node, scope)
            case exp.Is() if isinstance(node.expression, exp.Null):
                operator = "IS NOT NULL" if node.args.get("negate") else "IS NULL"
                return f"({self.translate_value(node.this, scope).sql} {operator})"
            case exp.Between():
                check_supported_args(node, "this", "low", "high")
                value, low, high = (
                    self.translate_value(node.args[arg_name], scope) for arg_name in ("this", "low", "high")
                )
                return f"({build_comparison('>=', value, low)} AND {build_comparison('<=', value, high)})"
            case exp.In() if node.expressions or node.args.get("query"):
                return self._translate_in(node, scope)
            case exp.Exists():
                return f"EXISTS ({self.translate_query(node.this, scope).sql})"
            case exp.Like():
                return self._translate_like(node, "", scope)
            case exp.Escape() if isinstance(node.this, exp.Like):
                return self._translate_like(node.this, _get_text_literal(node.expression), scope)
            case exp.Column() | exp.Literal():
                raise ProgrammingError(
                    f"{node.sql('tsql')} is not a condition", hint="compare it, as in x = 1"
                )
        return raise_unsupported(node)

    def _translate_comparison(self, operator: str, node: exp.Binary, scope: Scope) -> str:
        left, right = self.translate_value(node.this, scope), node.expression
        if isinstance(right, exp.Any | exp.All):
            return self._translate_quantified_comparison(left, operator, right.key.upper(), right.this, scope)
        return build_comparison(operator, left, self.translate_value(right, scope))

    def _translate_in(self, node: exp.In, scope: Scope) -> str:
        check_supported_args(node, "this", "expressions", "query")
        value = self.translate_value(node.this, scope)
        if not node.expressions:
            return self._translate_quantified_comparison(value, "=", "ANY", node.args["query"], scope)
        candidates = [self.translate_value(candidate, scope) for candidate in node.expressions]
        value_key, *candidate_keys = build_comparison_keys("=", [value, *candidates])
        return f"({value_key} IN ({', '.join(candidate_keys)}))"

    def _translate_quantified_comparison(
        self, value: Value, operator: str, quantifier: str, subquery: exp.Expr, scope: Scope
    ) -> str:
        """Translate `value operator ANY | ALL (subquery)`."""
        query = self._translate_single_column_query(subquery, scope)
        left, right = build_comparison_keys(operator, [value, query.get_column(0)])
        return f"({left} {operator} {quantifier} (SELECT {right} FROM ({query.sql})))"

    def _translate_like(self, node: exp.Like, escape: str, scope: Scope) -> str:
        check_supported_args(node, "this", "expression", "negate")
        text = coerce(self.translate_value(node.this, scope), TEXT).sql
        if escape or _is_text_literal(node.expression):
            regex = f"(?is){translate_pattern(_get_text_literal(node.expression), escape)} *"
            condition = f"regexp_full_match({text}, {quote_literal(regex)})"
        else:
            pattern = coerce(self.translate_value(node.expression, scope), TEXT).sql
            pattern = build_error_guard(
                f"contains({pattern}, '[')", "a computed LIKE pattern cannot contain [", pattern
            )
            condition = f"({text} ILIKE {pattern} OR rtrim({text}, ' ') ILIKE {pattern})"
        return f"(NOT {condition})" if node.args.get("negate") else condition


def build_select_list(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{index}" for index, value in enumerate(values))


def build_order_term(value: Value, ordered: exp.Expr) -> str:
    """Return an ORDER BY term in which NULL sorts as the lowest value."""
    check_supported_args(ordered, "this", "desc", "nulls_first")
    is_descending = bool(ordered.args.get("desc"))
    if bool(ordered.args.get("nulls_first")) == is_descending:
        raise_unsupported("NULLS FIRST and NULLS LAST")
    return f"{build_sort_key(value)} {'DESC NULLS LAST' if is_descending else 'NULLS FIRST'}"


def parse_integer(node: exp.Expr) -> int:
    node = node.unnest()
    if isinstance(node, exp.Cast) and parse_type(node.to).kind is Kind.INT:  # an inlined variable
        return parse_integer(node.this)
    if not isinstance(node, exp.Literal) or node.is_string or not node.name.isdecimal():
        raise_unsupported(node, "use an integer literal")
    return int(node.name)


def _is_text_literal(node: exp.Expr) -> bool:
    return isinstance(node, exp.National) or node.is_string


def _get_text_literal(node: exp.Expr) -> str:
    if not _is_text_literal(node):
        raise_unsupported(node, "use a string literal")
    return node.name


def _translate_literal(node: exp.Expr) -> Value:
    text = node.name
    if _is_text_literal(node):
        return Value(quote_literal(text), Type(Kind.TEXT, max(1, len(text))))
    integer_part, point, fraction = text.partition(".")
    digits = max(1, len(integer_part.lstrip("0")) + len(fraction))
    if "e" in text.lower():
        literal_type = FLOAT
    elif digits > MAX_PRECISION:
        raise_unsupported(f"a number of more than {MAX_PRECISION} digits")
    elif point or int(text) >= 2**31:
        literal_type = Type(Kind.DECIMAL, digits, len(fraction))
    else:
        # In decimal arithmetic, an integer literal's precision is its length.
        literal_type = INT._replace(digits=digits)
    return Value(f"CAST({quote_literal(text)} AS {literal_type.duckdb_type})", literal_type)


def _check_unary_minus(node: exp.Expr) -> None:
    """Reject `a / -b * c`, which T-SQL evaluates as `a / -(b * c)` and sqlglot does not."""
    products, left = (exp.Mul, exp.Div, exp.Mod), node.this
    while isinstance(node, products) and isinstance(left, products):
        if isinstance(left.expression, exp.Neg) and not type(node) is type(left) is exp.Mul:
            raise_unsupported(node, "put the negative operand in parentheses")
        left = left.this


def _translate_frame_bound(frame: exp.Expr, bound: str) -> str:
    distance = frame.args.get(bound) or "CURRENT ROW"
    side = frame.args.get(f"{bound}_side") or ""
    return f"{distance if isinstance(distance, str) else parse_integer(distance)} {side}"


def _translate_patindex(pattern: str, value: Value) -> Value:
    text = coerce(value, TEXT).sql
    prefix_group = "(.*?)" if pattern.startswith("%") else "()"
    regex = quote_literal(f"(?is)^{prefix_group}{translate_pattern(pattern.lstrip('%'))}$")
    is_match = f"regexp_matches({text}, {regex})"
    position = f"length(regexp_extract({text}, {regex}, 1)) + 1"
    return Value(f"CASE WHEN {is_match} THEN {position} WHEN NOT {is_match} THEN 0 END", INT)
