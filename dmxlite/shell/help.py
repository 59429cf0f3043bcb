"""`.help`: formats the registries of commands, statements, functions, procedures and algorithms."""

import textwrap
from collections.abc import Callable, Iterable, Iterator

from dmxlite import Error, ProgrammingError
from dmxlite.algorithms.base import Algorithm
from dmxlite.algorithms.registry import find_algorithm, list_algorithms
from dmxlite.common.identifiers import find_closest, fold_name
from dmxlite.executor.procedures import Procedure, list_procedures
from dmxlite.expressions.calls import DMX, Function, list_functions
from dmxlite.expressions.registry import SQL
from dmxlite.shell.command_registry import CommandRegistry
from dmxlite.shell.highlight import highlight_dmx
from dmxlite.shell.statement_help import STATEMENTS
from dmxlite.shell.terminal import BOLD, CYAN, DIM, colorize

_MAX_WIDTH = 110
_KEYS = (
    ("Enter", "Run the input if it ends in ; or is a command, or else start a new line"),
    ("Alt-Enter", "Run the input as it is"),
    ("Tab", "Complete"),
    ("Up, Down", "Navigate the history"),
    ("Right", "Accept the grey suggestion from the history"),
    ("Ctrl-R", "Search the history"),
    ("Ctrl-X Ctrl-E", "Open the input in $VISUAL or $EDITOR"),
    ("Ctrl-C", "Discard the input, or cancel the running statement"),
    ("Ctrl-D", "Exit the shell"),
)


def list_topics(commands: CommandRegistry) -> list[str]:
    """Return every topic that `.help` accepts. The first call imports all the registries."""
    entries: list[Function | Procedure | Algorithm] = [
        *list_functions(),
        *list_procedures(),
        *list_algorithms(),
    ]
    return [*_INDEX_PAGES, *STATEMENTS, *(entry.name for entry in entries), *commands]


def format_help(topic: str, commands: CommandRegistry, width: int) -> str:
    """Return the help on `topic`, or the list of `commands` if it is empty, wrapped to `width`."""
    width = min(width - 1, _MAX_WIDTH)
    name = " ".join(fold_name(topic).removesuffix("()").split())
    if not name:
        footer = _wrap_text(f"More: .help {', '.join(_INDEX_PAGES)}, or any one of those by name.", width, "")
        return f"{_format_commands(commands, width)}\n\n{footer}"
    if name in _INDEX_PAGES:
        return _INDEX_PAGES[name](width)
    if pages := list(_iter_pages(name, commands, width)):
        return "\n\n".join(pages)
    match = find_closest(name, list_topics(commands))
    hint = f"did you mean {match}?" if match else f"try {', '.join(_INDEX_PAGES)}"
    raise ProgrammingError(f"there is no help on {topic}", hint=hint)


def _iter_pages(name: str, commands: CommandRegistry, width: int) -> Iterator[str]:
    """Yield a page for each command, statement, function, procedure or algorithm that matches `name`."""
    is_command = name.startswith((".", "\\"))
    if command := commands.find(name) if is_command else commands.get(f".{name}"):
        aliases = f" Also {', '.join(command.aliases)}." if command.aliases else ""
        yield f"{colorize(command.usage, BOLD)}\n{_wrap_text(f'{command.help}.{aliases}', width)}"
    for title, (summary, example) in STATEMENTS.items():
        if f" {name} " in f" {fold_name(title)} ":
            highlighted = textwrap.indent(highlight_dmx(example), "  ")
            yield f"{colorize(title, BOLD)}\n{_wrap_text(summary, width)}\n\n{highlighted}"
    for function in list_functions():
        if name in map(fold_name, (function.name, *function.aliases)):
            yield _format_routine(
                function, "" if function.library in (DMX, SQL) else f"{function.library.upper()}!", width
            )
    yield from (
        _format_routine(procedure, "CALL ", width)
        for procedure in list_procedures()
        if fold_name(procedure.name) == name
    )
    try:
        yield _format_algorithm(find_algorithm(name.replace(" ", "_")), width)
    except Error:
        return


def _wrap_text(text: str, width: int, indent: str = "  ") -> str:
    return textwrap.fill(text, max(width, 20), initial_indent=indent, subsequent_indent=indent)


def _format_definitions(rows: Iterable[tuple[str, str]], width: int) -> str:
    rows = list(rows)
    name_width = min(max((len(name) for name, _ in rows), default=0) + 2, width // 2)

    def format_entry(name: str, text: str) -> str:
        body = _wrap_text(text, width, " " * name_width)
        return colorize(name, CYAN) + (body[len(name) :] if len(name) < name_width else f"\n{body}")

    return "\n".join(format_entry(*row) for row in rows)


def _format_routine(routine: Function | Procedure, prefix: str, width: int) -> str:
    extension_note = " An addition of dmxlite." if routine.is_extension else ""
    signature = textwrap.wrap(prefix + routine.signature, max(width, 20), subsequent_indent="    ")
    return "\n".join(
        [*(colorize(line, BOLD) for line in signature), _wrap_text(routine.summary + extension_note, width)]
    )


def _format_algorithm(algorithm: Algorithm, width: int) -> str:
    lines = [colorize(algorithm.name, BOLD), _wrap_text(algorithm.description, width)]
    for label, kinds in (("Inputs", algorithm.inputs), ("Targets", algorithm.targets)):
        lines.append(_wrap_text(f"{label}: {', '.join(sorted(kinds))}", width))
    for parameter in algorithm.parameters:
        default = "" if parameter.default in (None, "") else f"; default {parameter.default}"
        lines += ["", f"  {colorize(parameter.name, CYAN)}", _wrap_text(parameter.description, width, "    ")]
        lines += (
            colorize(line, DIM) for line in _wrap_text(parameter.range + default, width, "    ").split("\n")
        )
    return "\n".join(lines)


def _format_commands(commands: CommandRegistry, width: int) -> str:
    return _format_definitions(((command.usage, command.help) for command in commands.values()), width)


def _format_functions(width: int) -> str:
    functions = list_functions()
    dmx_functions = _format_definitions(
        ((function.name, function.summary) for function in functions if function.library == DMX), width
    )
    library_sections = (
        f"{colorize(library.upper(), BOLD)}\n"
        + _wrap_text(", ".join(function.name for function in functions if function.library == library), width)
        for library in dict.fromkeys(function.library for function in functions if function.library != DMX)
    )
    return "\n\n".join([dmx_functions, *library_sections])


_INDEX_PAGES: dict[str, Callable[[int], str]] = {
    "statements": lambda width: _format_definitions(
        ((name, summary) for name, (summary, _) in STATEMENTS.items()), width
    ),
    "functions": _format_functions,
    "procedures": lambda width: _format_definitions(
        ((procedure.name, procedure.summary) for procedure in list_procedures()), width
    ),
    "algorithms": lambda width: _format_definitions(
        ((algorithm.name, algorithm.description) for algorithm in list_algorithms()), width
    ),
    "keys": lambda width: _format_definitions(_KEYS, width),
}
