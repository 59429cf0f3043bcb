"""Parses T-SQL statements, leaving their functions as they were written.

The compiled build of sqlglot cannot be subclassed, so tokens are adjusted before parsing and trees after it.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from sqlglot import exp
from sqlglot.dialects.tsql import TSQL
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.tsql import TSQLParser
from sqlglot.tokenizer_core import Token, TokenType

from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_string
from dmxlite.io.duckdb_query import READ_ONLY_MESSAGE
from dmxlite.io.tsql.errors import OTHER_DIALECT_HINT

_NO_COUNT = re.compile(r"^\s*set\s+nocount\s+on\b", re.IGNORECASE)
_NATIVE_FUNCTION_PARSERS = {
    "CAST",
    "TRY_CAST",
    "CONVERT",
    "TRY_CONVERT",
    *TSQLParser.NO_PAREN_FUNCTION_PARSERS,
}
# sqlglot rewrites the functions that it knows. With the suffix, it parses them as `exp.Anonymous`.
_REWRITTEN_FUNCTIONS = {*TSQLParser.FUNCTIONS, *TSQLParser.FUNCTION_PARSERS} - _NATIVE_FUNCTION_PARSERS
_FUNCTION_SUFFIX = "\0"
_ASSIGNMENT_TOKENS = (TokenType.DECLARE, TokenType.SET)
_TEXT_TOKENS = (TokenType.STRING, TokenType.NATIONAL_STRING)
_QUERY_TOKENS = (TokenType.SELECT, TokenType.WITH)


def parse_statements(sql: str) -> list[exp.Expr]:
    """Parse queries and DECLARE statements. `SET @name = value` is returned as an `exp.EQ`."""
    dialect, sql = TSQL(), _NO_COUNT.sub("", sql, count=1)
    try:
        statements = _split_statements(list(map(_retag_real_type, dialect.tokenize(sql))))
        return [_parse_statement(dialect, tokens, sql) for tokens in statements if tokens]
    except ParseError as error:
        first_error = error.errors[0] if error.errors else {}
        location = (
            f" at {quote_string(first_error['highlight'])}, line {first_error['line']}"
            if first_error.get("highlight")
            else ""
        )
        raise ProgrammingError(
            f"the SQL cannot be read as T-SQL{location}", hint=f"correct it; {OTHER_DIALECT_HINT}"
        ) from None
    except SqlglotError:
        raise ProgrammingError("the SQL has a quote, a bracket or a comment that is not closed") from None


def _split_statements(tokens: list[Token]) -> Iterator[list[Token]]:
    """Split at semicolons, which are optional after DECLARE and SET."""
    start = depth = 0
    for index, token in enumerate(tokens):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if token.token_type == TokenType.SEMICOLON:
            yield tokens[start:index]
            start = index + 1
        elif (
            not depth
            and tokens[start].token_type in _ASSIGNMENT_TOKENS
            and token.token_type in (*_ASSIGNMENT_TOKENS, *_QUERY_TOKENS)
        ):
            yield tokens[start:index]
            start = index
    yield tokens[start:]


def _parse_statement(dialect: TSQL, tokens: list[Token], sql: str) -> exp.Expr:
    if tokens[0].token_type not in (*_ASSIGNMENT_TOKENS, *_QUERY_TOKENS, TokenType.L_PAREN):
        raise ProgrammingError(READ_ONLY_MESSAGE)
    if tokens[0].token_type == TokenType.SET:
        tokens = tokens[1:]
        if not tokens or tokens[0].token_type != TokenType.PARAMETER:
            raise ProgrammingError(READ_ONLY_MESSAGE)
    for token, following in pairwise(tokens):
        is_call = following.token_type == TokenType.L_PAREN and token.token_type not in _TEXT_TOKENS
        if is_call and token.text.upper() in _REWRITTEN_FUNCTIONS:
            token.text += _FUNCTION_SUFFIX
    (statement,) = dialect.parser().parse(tokens, sql)
    assert statement is not None
    for node in list(statement.walk()):
        if isinstance(node, exp.Anonymous | exp.Identifier | exp.Var) and isinstance(node.this, str):
            node.set("this", node.this.removesuffix(_FUNCTION_SUFFIX))
        elif isinstance(node, exp.BitwiseAnd | exp.BitwiseOr | exp.BitwiseXor):
            _fix_bitwise_precedence(node)
    return statement


def _fix_bitwise_precedence(node: exp.Binary) -> None:
    """Rotate `a | (b + c)`, as sqlglot parses it, to `(a | b) + c`: in T-SQL both have one precedence."""
    right_root = first_operand = node.expression
    while isinstance(first_operand, exp.Add | exp.Sub):
        first_operand = first_operand.this
    if first_operand is not right_root:
        innermost_sum = first_operand.parent
        node.replace(right_root)
        node.set("expression", first_operand)
        innermost_sum.set("this", node)


def _retag_real_type(token: Token) -> Token:
    """Give `real` a token type that T-SQL does not use, since sqlglot conflates it with `float`."""
    if token.token_type == TokenType.FLOAT and token.text.lower() == "real":
        token.token_type = TokenType.UDOUBLE
    return token
