"""Translates the expressions of TRANSFORM to SQL. A construct whose result could differ is rejected."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from sqlglot import exp

from dmxlite.common.columns import DataType
from dmxlite.common.errors import NotSupportedError
from dmxlite.common.identifiers import normalize_name, quote_name
from dmxlite.interchange.outputs import DerivedInput
from dmxlite.interchange.sql.builders import Sql, build_binary, build_case, build_is_null, integer_literal
from dmxlite.interchange.sql.steps import StepBuilder
from dmxlite.interchange.text_folding import index_normalization_forms
from dmxlite.syntax import nodes as n

LONG, DOUBLE, TEXT, BOOLEAN = DataType.LONG, DataType.DOUBLE, DataType.TEXT, DataType.BOOLEAN

type TextFolder = Callable[[Sql, list[str]], tuple[Sql, list[Sql]]]

_ARITHMETIC: dict[str, type[exp.Binary]] = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": exp.Div}
_COMPARISONS: dict[str, type[exp.Binary]] = {
    "=": exp.EQ, "<>": exp.NEQ, "<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE,
}  # fmt: skip
# Functions of one number, and the type of the result; None is the argument's type.
_NUMERIC_FUNCTIONS: dict[str, tuple[type[exp.Func], DataType | None]] = {
    "abs": (exp.Abs, None),
    "sqr": (exp.Sqrt, DOUBLE),
    "sqrt": (exp.Sqrt, DOUBLE),
    "exp": (exp.Exp, DOUBLE),
    "log": (exp.Ln, DOUBLE),
    "ln": (exp.Ln, DOUBLE),
    "int": (exp.Floor, LONG),
    "floor": (exp.Floor, LONG),
    "ceiling": (exp.Ceil, LONG),
}
_WIDENING_CONVERSIONS = ((BOOLEAN, LONG), (BOOLEAN, DOUBLE), (LONG, DOUBLE))
_HINT = (
    "exported SQL has + - * / on numbers, comparisons, CASE, IIf, ISNULL, COALESCE, NULLIF, Abs, Sqr, "
    "Exp, Log, FLOOR and CEILING; compute anything else in the source, or score with PREDICTION JOIN"
)


class _Value(NamedTuple):
    """A number is a double, even a LONG. A BOOLEAN is 1, 0 or NULL. `type` is None for the literal NULL."""

    sql: Sql
    type: DataType | None


class ExpressionTranslator:
    """Translates one derived column. `fold_texts` makes a value and literals compare as DMX text does."""

    def __init__(self, name: str, column: DerivedInput, steps: StepBuilder, fold_texts: TextFolder) -> None:
        self._name, self._column, self._steps = name, column, steps
        self._dialect, self._fold_texts = steps.dialect, fold_texts

    def translate_column(self) -> Sql:
        value, declared_type = self._translate(self._column.syntax), self._column.type
        if value.type != declared_type and (value.type, declared_type) not in _WIDENING_CONVERSIONS:
            raise self._create_error(
                f"it is declared {declared_type}, and its expression gives {value.type or 'NULL'}"
            )
        if value.type is TEXT and not self._dialect.supports_text_steps:
            return value.sql
        return self._steps.define_column("derived", value.sql)

    def _translate(self, node: n.Expression) -> _Value:
        match node:
            case n.Literal(value=None):
                return _Value(exp.Null(), None)
            case n.Literal(value=bool() as flag):
                return _Value(integer_literal(int(flag)), BOOLEAN)
            case n.Literal(value=str() as text):
                return _Value(self._dialect.build_text(text), TEXT)
            case n.Literal(value=int() | float() as number):
                return _Value(self._dialect.build_double(number), LONG if isinstance(number, int) else DOUBLE)
            case n.Reference(path=(name,)):
                return self._translate_input(name)
            case n.Arithmetic(operators=operators) if set(operators) <= _ARITHMETIC.keys():
                result, *operands = map(self._translate_number, node.operands)
                for operator, operand in zip(operators, operands, strict=True):
                    result = self._apply_operator(operator, result, operand)
                return result
            case n.Operation():
                return self._convert_condition(self._translate_condition(node))
            case n.Case():
                return self._translate_case(node.branches, node.else_result)
            case n.Function(library=None):
                return self._translate_function(node)
        raise self._create_node_error(node)

    def _translate_input(self, name: n.Name) -> _Value:
        column_name, data_type = self._column.inputs[normalize_name(name.text)]
        column, dialect = self._steps.get_source_column(column_name), self._dialect
        if data_type in (LONG, DOUBLE):
            return _Value(
                dialect.cast_to_double(dialect.widen_real(column) if data_type is DOUBLE else column),
                data_type,
            )
        if data_type is BOOLEAN:
            is_true = build_binary(exp.EQ, dialect.cast_to_boolean(column), dialect.build_boolean(True))
            return self._convert_condition(is_true)
        if data_type is TEXT:
            return _Value(column, TEXT)
        raise self._create_error(f"it reads {name}, of type {data_type or 'unknown'}")

    def _translate_number(self, node: n.Expression) -> _Value:
        value = self._translate(node)
        if value.type is TEXT:
            raise self._create_error(f"it computes with the text {node.span.text}")
        return (
            value if value.type in (LONG, DOUBLE) else _Value(self._dialect.cast_to_double(value.sql), LONG)
        )

    def _apply_operator(self, operator: str, left: _Value, right: _Value) -> _Value:
        divisor = exp.Nullif(this=right.sql, expression=integer_literal(0)) if operator == "/" else right.sql
        is_integer = operator != "/" and left.type is LONG and right.type is LONG
        return _Value(build_binary(_ARITHMETIC[operator], left.sql, divisor), LONG if is_integer else DOUBLE)

    def _translate_case(
        self, branches: Sequence[tuple[n.Expression, n.Expression]], else_result: n.Expression | None
    ) -> _Value:
        results = [self._translate(result) for _, result in branches]
        default = self._translate(else_result) if else_result else _Value(exp.Null(), None)
        conditions = [self._translate_condition(condition) for condition, _ in branches]
        sql = build_case(zip(conditions, (result.sql for result in results), strict=True), default.sql)
        return _Value(sql, self._unify_types([*results, default]))

    def _translate_function(self, node: n.Function) -> _Value:
        match node.name.key, node.arguments:
            case "iif", (condition, result, else_result):
                return self._translate_case([(condition, result)], else_result)
            case "isnull", (argument,):
                return self._convert_condition(build_is_null(self._translate(argument).sql))
            case "isnull" | "coalesce", arguments:
                first, *others = values = list(map(self._translate, arguments))
                sql = exp.Coalesce(this=first.sql, expressions=[value.sql for value in others])
                return _Value(sql, self._unify_types(values))
            case "nullif", (argument, excluded):
                value = self._translate_number(argument)
                return value._replace(
                    sql=exp.Nullif(this=value.sql, expression=self._translate_number(excluded).sql)
                )
            case name, (argument,) if name in _NUMERIC_FUNCTIONS:
                (function, result_type), value = _NUMERIC_FUNCTIONS[name], self._translate_number(argument)
                return _Value(function(this=value.sql), result_type or value.type)
        raise self._create_node_error(node)

    def _translate_condition(self, node: n.Expression) -> Sql:
        match node:
            case n.Operation(_, "AND" | "OR" as operator, operands):
                connective = exp.And if operator == "AND" else exp.Or
                return _connect(connective, list(map(self._translate_condition, operands)))
            case n.Operation(_, "NOT", (operand,)):
                return _negate(self._translate_condition(operand))
            case n.Operation(_, "IS NULL", (operand,)):
                return build_is_null(exp.Paren(this=self._translate(operand).sql))
            case n.Operation(_, "IN", (value, *choices)):
                return _connect(exp.Or, [self._compare(node, "=", value, choice) for choice in choices])
            case n.Operation(_, "BETWEEN", (value, low, high)):
                return _connect(
                    exp.And, [self._compare(node, ">=", value, low), self._compare(node, "<=", value, high)]
                )
            case n.Operation(_, operator, (left, right)) if operator in _COMPARISONS:
                return self._compare(node, operator, left, right)
            case n.Operation():
                raise self._create_node_error(node)
        return build_binary(exp.NEQ, self._translate_number(node).sql, integer_literal(0))

    def _compare(self, node: n.Operation, operator: str, left: n.Expression, right: n.Expression) -> Sql:
        """Text is compared only for equality with a literal, since ordering depends on the collation."""
        if isinstance(left, n.Literal) and isinstance(left.value, str) and operator in ("=", "<>"):
            left, right = right, left
        if isinstance(right, n.Literal) and isinstance(right.value, str):
            value = self._translate(left)
            if value.type is not TEXT or operator not in ("=", "<>"):
                raise self._create_node_error(node)
            folded, forms = self._fold_texts(value.sql, list(index_normalization_forms([right.value])))
            is_equal = exp.In(this=folded, expressions=forms)
            return is_equal if operator == "=" else _negate(is_equal)
        return build_binary(
            _COMPARISONS[operator], self._translate_number(left).sql, self._translate_number(right).sql
        )

    def _convert_condition(self, condition: Sql) -> _Value:
        """SQL Server has no Boolean expressions as values."""
        branches = [(condition, integer_literal(1)), (_negate(condition.copy()), integer_literal(0))]
        return _Value(self._steps.define_column("condition", build_case(branches, exp.Null())), BOOLEAN)

    def _unify_types(self, values: Sequence[_Value]) -> DataType | None:
        types = {value.type for value in values} - {None}
        if len(types) <= 1:
            return next(iter(types), None)
        if TEXT in types:
            raise self._create_error("it mixes text and numbers")
        return DOUBLE if DOUBLE in types else LONG

    def _create_node_error(self, node: n.Node) -> NotSupportedError:
        return self._create_error(f"{' '.join(node.span.text.split())} has no exact equivalent")

    def _create_error(self, reason: str) -> NotSupportedError:
        message = f"the derived column {quote_name(self._name)} cannot be written as SQL: {reason}"
        return NotSupportedError(message, hint=_HINT)


def _negate(condition: Sql) -> Sql:
    return exp.Not(this=exp.Paren(this=condition))


def _connect(connective: type[exp.Binary], conditions: Sequence[Sql]) -> Sql:
    operands: list[Sql] = [exp.Paren(this=condition) for condition in conditions]
    return reduce(lambda left, right: connective(this=left, expression=right), operands)
