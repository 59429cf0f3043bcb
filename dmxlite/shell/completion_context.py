"""Determines from the grammar and the tokens what is valid at the cursor. It does not read the catalog."""

from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import dropwhile
from typing import NamedTuple

from dmxlite.common.errors import Error, Script
from dmxlite.common.identifiers import unquote_name
from dmxlite.syntax.grammar import load_grammar
from dmxlite.syntax.lexer import COMMENT, NAME, SEPARATOR, UNCLOSED, Lexer
from dmxlite.syntax.parser import StatementReader
from dmxlite.syntax.tokens import Token, parse_string_literal

_NAMES = (NAME, "DELIMITED")
_BEFORE_PATH = ("FROM", "JOIN", "TO", "{", "SUMMARIZE")
_CAST_TYPES = ("LONG", "DOUBLE", "TEXT", "BOOLEAN", "DATE", "DATETIME")


class CompletionKind(Enum):
    """A kind of name that may be valid at the cursor."""

    MODEL = auto()
    STRUCTURE = auto()
    SOURCE = auto()
    FRAME = auto()
    VIEW = auto()
    TEMPORARY_TABLE = auto()
    SYSTEM = auto()
    SYSTEM_ROWSET = auto()
    ROWSET = auto()
    COLUMN = auto()
    FUNCTION = auto()
    PROCEDURE = auto()
    ALGORITHM = auto()
    PARAMETER = auto()
    VARIABLE = auto()
    PATH = auto()


_TABLE_KINDS = frozenset({CompletionKind.FRAME, CompletionKind.VIEW, CompletionKind.TEMPORARY_TABLE})


class RowSource(NamedTuple):
    """The operand of a FROM, JOIN or INTO: a dotted name or a file. `path` is empty for a table function."""

    path: tuple[str, ...]
    alias: str | None = None
    is_file: bool = False


@dataclass
class CompletionContext:
    """`prefix` is the partial word at the cursor. `sources` supply the columns in scope, outermost first.

    `qualifier` is the name before a dot. `owner` is the algorithm, function or nested table before the
    innermost open parenthesis.
    """

    prefix: str = ""
    kinds: set[CompletionKind] = field(default_factory=set)
    keywords: list[str] = field(default_factory=list)
    sources: list[RowSource] = field(default_factory=list)
    qualifier: str | None = None
    owner: str = ""


def analyze_context(before: str, after: str = "") -> CompletionContext:
    """Return the context at a cursor between the texts `before` and `after`."""
    tokens = list(Lexer(Script(before)))
    context = CompletionContext()
    if before.endswith(("@", "$")) or (
        tokens and tokens[-1].end == len(before) and _is_extensible(tokens[-1])
    ):
        context.prefix = tokens.pop().value
    if context.prefix.startswith(("--", "/")) or context.prefix[:1].isdigit():
        return CompletionContext()
    reader, words = StatementReader(), list[Token]()
    try:
        for token in tokens:
            reader.feed(token)
            if token.type == SEPARATOR or reader.statements:
                reader.statements.clear()
                words.clear()
            if token.type not in (SEPARATOR, COMMENT):
                words.append(token)
    except Error:
        return CompletionContext()
    expected, grammar = reader.get_expected_terminals(), load_grammar()
    if context.prefix.startswith(("'", '"')):
        is_path = "STRING" in expected and _classify_token(words[-1]) in _BEFORE_PATH
        context.kinds = {CompletionKind.PATH} if is_path else set()
    elif context.prefix.startswith("@"):
        context.kinds = {CompletionKind.VARIABLE} if "VARIABLE" in expected else set()
    else:
        context.keywords = [text for text, name in grammar.keywords.items() if name in expected]
        if NAME in expected:
            words = list(dropwhile(lambda token: token.type in ("EXPLAIN", "ANALYZE"), words))
            context.sources = _find_sources(words, _tokenize_remainder(after))
            _infer_name_kinds(context, words, expected)
    return context


def _is_extensible(token: Token) -> bool:
    """Return whether characters typed directly after `token` would become part of it."""
    is_line_comment = token.type == COMMENT and not token.value.startswith("/*")
    return is_line_comment or token.type in (NAME, UNCLOSED, "VARIABLE", "NUMBER")


def _classify_token(token: Token) -> str:
    """Return "name" for an identifier, and otherwise the token's text in upper case."""
    return "name" if token.type in _NAMES else str(token.value).upper()


def _get_name(token: Token) -> str:
    return str(unquote_name(token.value) if token.type == "DELIMITED" else token.value)


def _tokenize_remainder(after: str) -> list[Token]:
    """Tokenize the statement after the cursor, which the parser cannot reach, marking its keywords."""
    tokens = []
    for token in Lexer(Script(after)):
        if token.type == SEPARATOR:
            break
        if token.type == NAME and token.value.upper() in {
            *load_grammar().reserved,
            "NATURAL",
            "PREDICTION",
            "GROUP",
        }:
            token.type = token.value.upper()
        tokens += [token] * (token.type != COMMENT)
    return tokens


def _find_open_parentheses(words: list[str]) -> list[int]:
    """Return the indices of the unclosed parentheses in `words`, outermost first."""
    open_indices = []
    for index, word in enumerate(words):
        if word == "(":
            open_indices.append(index)
        elif word == ")" and open_indices:
            open_indices.pop()
    return open_indices


def _infer_name_kinds(context: CompletionContext, tokens: list[Token], expected: list[str]) -> None:
    """Set the `kinds`, `owner` and `qualifier` of `context` from the `tokens` before the cursor."""
    words = list(map(_classify_token, tokens))
    if words[-2:] == ["IF", "EXISTS"]:
        del words[-2:]
    first, last, open_indices = words[0], words[-1], _find_open_parentheses(words)
    call_words = words[max(open_indices[-1] - 2, 0) : open_indices[-1]] if open_indices else []
    if call_words[-1:] == ["name"]:
        context.owner = _get_name(tokens[open_indices[-1] - 1])
    object_kinds = {CompletionKind.MODEL, CompletionKind.STRUCTURE}
    kinds_by_keyword = {
        "MODEL": CompletionKind.MODEL,
        "STRUCTURE": CompletionKind.STRUCTURE,
        "SOURCE": CompletionKind.SOURCE,
    }
    if last in kinds_by_keyword or (first == "EXPORT" and last == "," and "TO" not in words):
        is_new = first == "CREATE" or "ADD" in words
        context.kinds = (
            set()
            if is_new
            else {next(kinds_by_keyword[word] for word in reversed(words) if word in kinds_by_keyword)}
        )
    elif first == "DROP" and last in ("VIEW", "TABLE"):
        context.kinds = {CompletionKind.VIEW if last == "VIEW" else CompletionKind.TEMPORARY_TABLE}
    elif last == "CLONE":
        context.kinds = {CompletionKind.MODEL}
    elif last == ".":
        context.qualifier = _get_name(tokens[-2])
        if context.qualifier.upper() == "$SYSTEM":
            context.kinds = {CompletionKind.SYSTEM_ROWSET}
        elif words[-3] in ("FROM", "INTO", "MODEL", "STRUCTURE"):
            context.kinds = {CompletionKind.ROWSET} if first != "INSERT" or open_indices else set()
        else:
            context.kinds = {CompletionKind.PROCEDURE if words[-3] == "CALL" else CompletionKind.COLUMN}
    elif last == "USING":
        context.kinds = {CompletionKind.ALGORITHM}
    elif call_words == ["USING", "name"]:
        context.kinds = {CompletionKind.PARAMETER} if last in ("(", ",") else set()
    elif last == "CALL":
        context.kinds = {CompletionKind.PROCEDURE}
    elif last == "AS" and context.owner.upper() == "CAST":
        context.keywords = list(_CAST_TYPES)
    elif words[-2:] == ["OPENQUERY", "("] or (first, last) == ("COPY", "TO"):
        context.kinds = {CompletionKind.SOURCE}
    elif last == "FROM" and words[:2] != ["SELECT", "INTO"] and "MINING" in expected and first != "DELETE":
        if _is_nested(words, open_indices):
            context.kinds = {CompletionKind.COLUMN, CompletionKind.FUNCTION}
        else:
            context.kinds = {*object_kinds, *_TABLE_KINDS, CompletionKind.SYSTEM}
    elif "OPENQUERY" in expected:
        context.kinds = set(_TABLE_KINDS)
    elif last in ("FROM", "UPDATE") or (last == "INTO" and first == "INSERT"):
        context.kinds = object_kinds if first in ("INSERT", "DELETE") else {CompletionKind.MODEL}
    elif "CASE" in expected:
        is_argument = (
            call_words[-1:] == ["name"] and "CALL" in words and "SELECT" not in words[words.index("CALL") :]
        )
        context.kinds = object_kinds if is_argument else {CompletionKind.COLUMN, CompletionKind.FUNCTION}
    elif last in ("(", ",", "PREDICT", "SET") and (first != "CREATE" or not open_indices):
        context.kinds = {CompletionKind.COLUMN}


def _is_nested(words: list[str], open_indices: list[int]) -> bool:
    """Return whether the innermost SELECT is an expression in another one, and so reads a nested table."""
    return (
        bool(open_indices)
        and "SELECT" in words[: open_indices[-1]]
        and words[open_indices[-1] - 1] not in ("FROM", "JOIN")
    )


def _find_sources(before: list[Token], after: list[Token]) -> list[RowSource]:
    """Return the row sources of the statement and of each parenthesis that encloses the cursor."""
    tokens = [*before, *after]
    words = [*map(_classify_token, tokens), "", "", ""]
    cursor_open_indices = _find_open_parentheses(words[: len(before)])
    sources_by_depth: list[tuple[int, RowSource]] = []
    open_indices: list[int] = []
    for index, word in enumerate(words):
        if word == "(":
            open_indices.append(index)
        elif word == ")":
            open_indices = open_indices[:-1]
        elif (
            word in ("FROM", "JOIN", "INTO", "UPDATE", "STRUCTURE", "MODEL")
            and open_indices == cursor_open_indices[: len(open_indices)]
        ):
            is_new = word == "MODEL" and words[0] in ("CREATE", "ALTER")
            if (
                not is_new
                and index + 1 != len(before)
                and (source := _parse_source(tokens, words, index + 1))
            ):
                sources_by_depth.append((len(open_indices), source))
    return [source for _, source in sorted(sources_by_depth, key=lambda entry: entry[0])]


def _parse_source(tokens: list[Token], words: list[str], index: int) -> RowSource | None:
    """Return the row source, with its alias, that starts at token `index`, if there is one."""
    is_file = index < len(tokens) and tokens[index].type == "STRING"
    if not is_file and words[index] != "name":
        return None
    if not is_file and words[index - 1 : index + 2] == ["FROM", "name", "("]:
        return RowSource(())
    path = [parse_string_literal(tokens[index].value) if is_file else _get_name(tokens[index])]
    while words[index + 1 : index + 3] == [".", "name"]:
        index += 2
        path.append(_get_name(tokens[index]))
    index += 2 if words[index + 1] == "AS" else 1
    return RowSource(tuple(path), _get_name(tokens[index]) if words[index] == "name" else None, is_file)
