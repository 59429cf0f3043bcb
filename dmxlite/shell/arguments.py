"""Parses the command-line arguments."""

import re
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from pathlib import Path
from typing import NoReturn

from dmxlite import ProgrammingError, parse
from dmxlite.common.display import sanitize_text
from dmxlite.common.passwords import mask_passwords
from dmxlite.shell.settings import FORMATS
from dmxlite.syntax import nodes as n
from dmxlite.syntax.tokens import parse_number_literal, parse_string_literal
from dmxlite.version import VERSION

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
_KEYWORD_LITERALS = {"NULL": None, "TRUE": True, "FALSE": False}
_EPILOG = """\
examples:
  dmxlite --demo
  dmxlite --db shop.dmdb train.dmx
  dmxlite --db shop.dmdb --csv -c "SELECT * FROM Buyers.CONTENT" > content.csv
  dmxlite serve --db shop.dmdb     (see dmxlite serve --help)

Rowsets go to standard output, messages to standard error.
Exit status: 0; 1 at the first failed statement; 2 for a usage error."""


def parse_parameter_value(text: str) -> str | int | float | bool | None:
    """Return the value of a DMX literal, or else `text` itself, so that `007` and paths need no quotes."""
    if _NUMBER.fullmatch(text):
        return parse_number_literal(text)
    if re.fullmatch(r"'(?:[^']|'')*'", text):
        return parse_string_literal(text)
    return _KEYWORD_LITERALS.get(text, text)


def split_source_options(text: str) -> tuple[str, dict[str, object]]:
    """Split the `LOCATION [WITH option = value, ...]` of --source into the location and its options."""
    match = re.search(r"\sWITH\s+\w+\s*=", text, re.IGNORECASE)
    if match is None:
        return text, {}
    statement, *extra_statements = parse(f"CREATE DATA SOURCE source FROM 'location'{text[match.start() :]}")
    settings = [node for node in statement.walk() if isinstance(node, n.Setting)]
    options: dict[str, object] = {}
    for setting in settings:
        nodes = [setting.value] if setting.value else setting.items
        values = tuple(node.value for node in nodes if isinstance(node, n.Literal))
        if extra_statements or len(values) != len(nodes) or setting.name.key in options:
            raise ProgrammingError("--source takes each option once, with a literal value, and no statement")
        options[setting.name.key] = values[0] if setting.value else values or True
    return text[: match.start()].rstrip(), options


class UsageErrorParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = f"{self.prog} --help lists the options"
        self.exit(2, f"dmxlite: {sanitize_text(mask_passwords(message))}\nhint: {hint}\n")


def parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name.strip() or not equals:
        raise ArgumentTypeError("expected NAME=VALUE")
    return name.strip(), value


def _check_script_path(text: str) -> str:
    if text != "-" and (Path(text).is_dir() or not Path(text).exists()):
        raise ArgumentTypeError(f"there is no file {text}")
    return text


def build_argument_parser() -> ArgumentParser:
    parser = UsageErrorParser(
        prog="dmxlite",
        usage="%(prog)s [OPTION ...] [SCRIPT ...]",
        description="Run DMX scripts in order. With none, read piped input or open the shell.",
        epilog=_EPILOG,
        formatter_class=lambda prog: RawDescriptionHelpFormatter(prog, max_help_position=28),
    )

    def add_repeatable(*flags: str, **options: object) -> None:
        parser.add_argument(*flags, action="append", default=[], **options)  # type: ignore[arg-type]

    def add_flag(*flags: str, help: str) -> None:
        parser.add_argument(*flags, action="store_true", help=help)

    add_argument = parser.add_argument
    add_argument(
        "scripts",
        nargs="*",
        type=_check_script_path,
        metavar="SCRIPT",
        help="a script to run; - is standard input",
    )
    add_repeatable(
        "-f", "--file", type=_check_script_path, metavar="FILE", help="a script to run; repeatable"
    )
    add_repeatable("-c", "--command", metavar="DMX", help="run this after any scripts; repeatable")
    add_flag("-i", "--interactive", help="then stay in the shell")
    add_argument("--db", metavar="FILE", help="keep the catalog in FILE, not in memory")
    add_argument("--cluster", metavar="ADDRESS", help="train and score on the Dask scheduler at ADDRESS")
    add_repeatable(
        "--source",
        type=parse_assignment,
        metavar="NAME=LOCATION",
        help="what OPENQUERY(NAME, ...) reads; may end in WITH options",
    )
    add_repeatable("--param", type=parse_assignment, metavar="NAME=VALUE", help="a value for @NAME")
    add_argument("--format", choices=FORMATS, default="table", metavar="FORMAT", help=", ".join(FORMATS))
    for format in ("csv", "json"):
        add_argument(
            f"--{format}", dest="format", action="store_const", const=format, help=f"--format {format}"
        )
    add_flag("--no-header", help="omit the column names")
    add_flag("--raw", help="write csv and tsv without escaping spreadsheet formulas")
    add_flag("--echo", help="print each statement before it runs")
    add_argument("--init", type=_check_script_path, metavar="FILE", help="run FILE first")
    add_argument("--encoding", metavar="NAME", help="the encoding of scripts, such as windows-1251")
    add_argument("--history", metavar="FILE", help="keep the shell's history in FILE")
    add_sample_option = parser.add_mutually_exclusive_group().add_argument
    add_sample_option("--demo", action="store_true", help="load the bundled sample data and models first")
    add_sample_option("--tour", action="store_true", help="run the bundled tour, showing each statement")
    add_argument("--version", action="version", version=f"dmxlite {VERSION}")
    return parser
