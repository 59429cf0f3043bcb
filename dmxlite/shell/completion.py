"""Supplies the completion candidates for a cursor context, from the catalog and the registries."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from dmxlite import Error, parse
from dmxlite.algorithms.registry import find_algorithm, list_algorithms
from dmxlite.common.arrays import is_table
from dmxlite.common.identifiers import fold_name, normalize_name, quote_name, quote_string
from dmxlite.content.rowset import CONTENT_SCHEMA
from dmxlite.executor.procedures import list_procedures
from dmxlite.expressions.calls import list_functions
from dmxlite.expressions.windows import WINDOW_FUNCTIONS
from dmxlite.planner.binder_rowsets import ROWSETS, SYSTEM_ROWSETS
from dmxlite.shell.commands import COMMANDS
from dmxlite.shell.completion_context import CompletionContext, CompletionKind, RowSource, analyze_context
from dmxlite.shell.help import list_topics
from dmxlite.shell.session import Shell
from dmxlite.shell.settings import FORMATS
from dmxlite.syntax.grammar import load_grammar
from dmxlite.syntax.nodes import AGGREGATES, Name, Reference, Select
from dmxlite.syntax.statements import CreateView

_KINDS = {
    CompletionKind.MODEL: "model",
    CompletionKind.STRUCTURE: "structure",
    CompletionKind.SOURCE: "source",
    CompletionKind.FRAME: "frame",
    CompletionKind.VIEW: "view",
    CompletionKind.TEMPORARY_TABLE: "temporary table",
}
_STATISTICS = ("$SUPPORT", "$PROBABILITY", "$ADJUSTEDPROBABILITY", "$VARIANCE", "$STDEV")
_WORD_BOUNDARY = re.compile(r"(?<=[_ $])|(?<=[a-z])(?=[A-Z])")
_MAX_TEXT_LENGTH = 20_000
_SMALL_FILE_BYTES = 5_000_000


class Candidate(NamedTuple):
    """`text` replaces the `replaced_length` characters before the cursor."""

    text: str
    description: str
    replaced_length: int = 0


class _Column(NamedTuple):
    name: str
    nested: tuple[_Column, ...] = ()


def quote_if_needed(name: str) -> str:
    """Return `name`, in brackets if it is reserved or not a regular identifier."""
    is_bare = load_grammar().bare_name_pattern.fullmatch(name) and name.upper() not in load_grammar().reserved
    return name if is_bare else quote_name(name)


class CompletionProvider:
    """Caches catalog lookups, so each prompt needs a new instance."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._list_names = cache(shell.list_names)
        self._get_columns = cache(self._query_columns)

    def list_candidates(self, before: str, after: str = "") -> list[Candidate]:
        """Return the candidates, best first, for a cursor between the texts `before` and `after`."""
        if before.lstrip().startswith((".", "\\")):
            return self._complete_command(before.lstrip())
        if len(before) + len(after) > _MAX_TEXT_LENGTH:
            return []
        context = analyze_context(before, after)
        if CompletionKind.PATH in context.kinds:
            return self._complete_path(
                context.prefix[1:], context.prefix[0], is_closed=after.startswith(context.prefix[0])
            )
        candidates = [
            Candidate(quote_if_needed(name), description)
            for name, description in self._iter_catalog_names(context)
        ]
        if context.prefix.startswith("["):
            return _filter_by_prefix(
                context.prefix,
                (candidate._replace(text=_add_brackets(candidate.text)) for candidate in candidates),
            )
        keywords = _filter_by_prefix(
            context.prefix,
            (Candidate(keyword, "") for keyword in sorted(context.keywords)),
            match_inner_words=False,
        )
        matches = (
            _filter_by_prefix(context.prefix, [*candidates, *self._iter_builtin_candidates(context)])
            + keywords
        )
        return sorted(
            matches,
            key=lambda candidate: (
                not normalize_name(candidate.text.lstrip("[")).startswith(normalize_name(context.prefix))
            ),
        )

    def _iter_catalog_names(self, context: CompletionContext) -> Iterator[tuple[str, str]]:
        for completion_kind, kind in _KINDS.items():
            if completion_kind in context.kinds:
                yield from ((name, kind) for name in self._list_names()[kind])
        if CompletionKind.COLUMN in context.kinds:
            yield from (
                (column.name, "table" if column.nested else "column")
                for column in self._list_columns_in_scope(context)
            )

    def _iter_builtin_candidates(self, context: CompletionContext) -> Iterator[Candidate]:
        kinds = context.kinds
        if CompletionKind.SYSTEM in kinds:
            yield Candidate("$SYSTEM", "schema rowsets")
        if CompletionKind.SYSTEM_ROWSET in kinds:
            yield from (Candidate(name, "rowset") for name in SYSTEM_ROWSETS)
        if CompletionKind.ROWSET in kinds:
            yield from (Candidate(name, "rowset") for name in ROWSETS)
        if CompletionKind.VARIABLE in kinds:
            yield from (Candidate(f"@{name}", "parameter") for name in self._shell.parameters)
        if CompletionKind.ALGORITHM in kinds:
            yield from (Candidate(algorithm.name, "algorithm") for algorithm in list_algorithms())
            yield Candidate("AUTO", "algorithm")
        if CompletionKind.PARAMETER in kinds:
            with suppress(Error):
                yield from (
                    Candidate(parameter.name, parameter.range)
                    for parameter in find_algorithm(context.owner).parameters
                )
        if CompletionKind.PROCEDURE in kinds:
            yield from (Candidate(procedure.name, "procedure") for procedure in list_procedures())
        if CompletionKind.FUNCTION in kinds:
            for function in list_functions():
                if fold_name(function.name) == fold_name(context.owner):
                    yield from (
                        Candidate(flag, "option") for flag in re.findall(r"\b[A-Z_]{5,}", function.signature)
                    )
            names = [
                *(function.name for function in list_functions()),
                *map(str.upper, sorted(AGGREGATES | WINDOW_FUNCTIONS.keys())),
            ]
            yield from (Candidate(name, "function") for name in dict.fromkeys(names))

    def _list_columns_in_scope(self, context: CompletionContext) -> list[_Column]:
        """Return columns, inner scopes first. An inner FROM or a qualifier may name an outer nested table."""
        columns: list[_Column] = []
        qualifier = fold_name(context.qualifier) if context.qualifier else None
        qualified = None
        for source in context.sources:
            source_columns = _find_nested_columns(columns, source.path[-1]) if source.path else None
            source_columns = source_columns or self._get_columns(source._replace(alias=None))
            if qualifier and qualifier in map(fold_name, (source.alias or "", *source.path)):
                qualified = source_columns
            columns = [*source_columns, *columns] if not source.alias else [*columns, *source_columns]
        if qualifier is not None:
            return list(qualified or _find_nested_columns(columns, qualifier))
        return [*_find_nested_columns(columns, context.owner), *columns]

    def _query_columns(self, source: RowSource) -> tuple[_Column, ...]:
        """Return the columns of `source`. This blocks typing, so it skips servers and large files."""
        connection, path = self._shell.connection, source.path
        if not path:
            return tuple(map(_Column, _STATISTICS))
        if not source.is_file and path[-1].upper() == "CONTENT" and len(path) == 2:
            return _convert_fields(CONTENT_SCHEMA)
        with suppress(Error, OSError, ValueError):
            if source.is_file and not _is_fast_to_open(self._shell.resolve_path(path[0])):
                return ()
            if not source.is_file and fold_name(path[0]) in map(fold_name, self._list_names()["view"]):
                return self._list_view_columns(path[0])
            if not source.is_file and (len(path) == 1 or path[-1].upper() == "CASES"):
                with suppress(Error):
                    rows = [(row[0], row[-1]) for row in connection.columns(path[0])]
                    return tuple(
                        _Column(
                            name,
                            tuple(_Column(nested_name) for nested_name, parent in rows if parent == name),
                        )
                        for name, table in rows
                        if table is None
                    )
            operand = quote_string(path[0]) if source.is_file else ".".join(map(quote_name, path))
            if rowset := connection.stream(
                f"SELECT * FROM {operand}", folder=self._shell.base_directory
            ).rows:
                return _convert_fields(rowset.schema)
        return ()

    def _list_view_columns(self, name: str) -> tuple[_Column, ...]:
        """Return the aliases and plain columns of the view's select list. Binding it could reach a server."""
        statements = parse(self._shell.connection.schema(name))
        queries = [statement.query for statement in statements if isinstance(statement, CreateView)]
        items = next(
            (node.items for query in queries for node in query.walk() if isinstance(node, Select)), ()
        )
        names = (
            item.alias or (isinstance(item.expression, Reference) and item.expression.path[-1])
            for item in items
        )
        return tuple(_Column(name.text) for name in names if isinstance(name, Name))

    def _complete_command(self, line: str) -> list[Candidate]:
        name, space, prefix = line.partition(" ")
        if not space:
            return _filter_by_prefix(
                name,
                (Candidate(entry.name, entry.help) for entry in COMMANDS.values()),
                match_inner_words=False,
            )
        command, prefix = COMMANDS.find(name), prefix.lstrip()
        argument_syntax = command.argument_syntax.strip("[]") if command else ""
        if argument_syntax.startswith("FILE"):
            return self._complete_path(prefix.lstrip("'\""), "", is_closed=True)
        if argument_syntax in ("MODEL", "NAME"):
            kinds = (
                ("model",)
                if argument_syntax == "MODEL"
                else ("model", "structure", "source", "view", "temporary table")
            )
            return _filter_by_prefix(
                prefix,
                (
                    Candidate(quote_if_needed(name), kind)
                    for kind in kinds
                    for name in self._list_names()[kind]
                ),
            )
        words = {"FORMAT": FORMATS, "on|off": ("on", "off")}.get(argument_syntax, ())
        return _filter_by_prefix(
            prefix,
            (
                Candidate(word, "")
                for word in (list_topics(COMMANDS) if argument_syntax == "TOPIC" else words)
            ),
        )

    def _complete_path(self, prefix: str, quote_char: str, is_closed: bool) -> list[Candidate]:
        directory, name_prefix = os.path.split(prefix)
        candidates = []
        with suppress(OSError, ValueError):
            for entry in os.scandir(self._shell.resolve_path(directory)):
                if entry.name.lower().startswith(name_prefix.lower()) and (
                    name_prefix or not entry.name.startswith(".")
                ):
                    suffix = "/" if entry.is_dir() else "" if is_closed else quote_char
                    candidates.append(
                        Candidate(
                            entry.name.replace(quote_char, quote_char * 2) + suffix, "", len(name_prefix)
                        )
                    )
        return sorted(candidates)


def _is_fast_to_open(path: Path) -> bool:
    return path.is_file() and (path.suffix == ".parquet" or path.stat().st_size < _SMALL_FILE_BYTES)


def _add_brackets(name: str) -> str:
    return name if name.startswith("[") else quote_name(name)


def _convert_fields(fields: Iterable[pa.Field]) -> tuple[_Column, ...]:
    return tuple(
        _Column(field.name, _convert_fields(field.type.value_type) if is_table(field.type) else ())
        for field in fields
    )


def _find_nested_columns(columns: list[_Column], name: str) -> tuple[_Column, ...]:
    return next((column.nested for column in columns if fold_name(column.name) == fold_name(name)), ())


def _filter_by_prefix(
    prefix: str, candidates: Iterable[Candidate], match_inner_words: bool = True
) -> list[Candidate]:
    """Return the candidates that start with `prefix`, then those with an inner word that does."""
    normalized_prefix = normalize_name(prefix.lstrip("["))
    unique: dict[str, Candidate] = {}
    for candidate in candidates:
        unique.setdefault(candidate.text, candidate._replace(replaced_length=len(prefix)))
    prefix_matches = [
        candidate
        for text, candidate in unique.items()
        if normalize_name(text.lstrip("[")).startswith(normalized_prefix)
    ]
    word_matches = [
        candidate
        for text, candidate in unique.items()
        if match_inner_words and len(normalized_prefix) > 1 and candidate not in prefix_matches
        if any(
            normalize_name(text[word.start() :]).startswith(normalized_prefix)
            for word in _WORD_BOUNDARY.finditer(text)
        )
    ]
    return prefix_matches + word_matches
