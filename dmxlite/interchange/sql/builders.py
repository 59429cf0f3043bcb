"""Builders of sqlglot expressions. For speed, none parses text or copies its arguments."""

from collections.abc import Iterable, Sequence
from functools import reduce

from sqlglot import exp

type Sql = exp.Expr

# SQL Server rejects subnormal numbers.
_MIN_NORMAL_DOUBLE = 2.3e-308
_MAX_TERMS_PER_GROUP = 32


def integer_literal(value: int) -> Sql:
    return exp.Literal(this=str(value), is_string=False)


def double_literal(value: float) -> Sql:
    """Return `value` with full precision and an exponent, without which databases read a decimal."""
    digits = repr(float(value)) if abs(value) >= _MIN_NORMAL_DOUBLE else "0.0"
    return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)


def cast(value: Sql, type_name: str) -> Sql:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type[type_name]))


def build_named_type(name: str) -> exp.DataType:
    """Return the dialect's type `name`, which sqlglot does not translate."""
    return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=name)


def build_call(name: str, *arguments: Sql) -> Sql:
    """Call the dialect's function `name`, which sqlglot does not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def build_is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())


def build_binary(operator: type[exp.Binary], left: Sql, right: Sql) -> Sql:
    operands = [
        exp.Paren(this=operand) if isinstance(operand, exp.Binary) else operand for operand in (left, right)
    ]
    if operator is exp.Div:  # or sqlglot would add casts to imitate the division of another dialect
        return exp.Div(this=operands[0], expression=operands[1], typed=True)
    return operator(this=operands[0], expression=operands[1])


def multiply(factor: float, value: Sql) -> Sql:
    return value if factor == 1 else build_binary(exp.Mul, double_literal(factor), value)


def subtract(value: Sql, amount: float) -> Sql:
    return (
        build_binary(exp.Sub if amount > 0 else exp.Add, value, double_literal(abs(amount)))
        if amount
        else value
    )


def build_sum(terms: Sequence[Sql]) -> Sql:
    """Add `terms`, in parenthesized groups if there are many, because parsers limit expression depth."""
    if len(terms) > _MAX_TERMS_PER_GROUP:
        starts = range(0, len(terms), _MAX_TERMS_PER_GROUP)
        return build_sum(
            [exp.Paren(this=build_sum(terms[index : index + _MAX_TERMS_PER_GROUP])) for index in starts]
        )
    return reduce(_add_term, terms)


def _add_term(left: Sql, right: Sql) -> Sql:
    """Add two terms, writing a + -2 * b as a - 2 * b. This can modify `right`."""
    if isinstance(right, exp.Mul) and isinstance(right.this, exp.Literal) and right.this.name.startswith("-"):
        right.this.set("this", right.this.name[1:])
        return exp.Sub(this=left, expression=right)
    return exp.Add(this=left, expression=right)


def build_case(branches: Iterable[tuple[Sql, Sql]], default: Sql, operand: Sql | None = None) -> Sql:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=operand, ifs=ifs, default=default) if ifs else default


def build_in(value: Sql, codes: Sequence[int]) -> Sql:
    if len(codes) == 1:
        return exp.EQ(this=value, expression=integer_literal(codes[0]))
    return exp.In(this=value, expressions=list(map(integer_literal, codes)))
