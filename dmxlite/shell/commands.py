"""The dot commands, and their dispatch."""

import re
from pathlib import Path
lazy import webbrowser
lazy from tempfile import NamedTemporaryFile

import pyarrow as pa

from dmxlite import ProgrammingError, Result
from dmxlite.common.display import sanitize_text
from dmxlite.common.identifiers import find_closest, fold_name, quote_name
from dmxlite.common.passwords import mask_passwords
from dmxlite.shell.arguments import parse_parameter_value
from dmxlite.shell.command_registry import CommandRegistry
from dmxlite.shell.session import TABLE_KINDS, QuitRequest, Shell
from dmxlite.shell.settings import FORMATS
from dmxlite.shell.terminal import DIM, print_message
lazy from dmxlite.catalog.definitions import format_literal
lazy from dmxlite.shell.browse import run_browser
lazy from dmxlite.shell.help import format_help
lazy from dmxlite.shell.highlight import highlight_dmx
lazy from dmxlite.shell.renderers import render_model

_LINE = re.compile(r"(\S+?)(?:\s+(.*?))?[\s;]*", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\[(?:[^\]]|\]\])*\]""")
_BOOLEANS = {"on": True, "off": False}


COMMANDS = CommandRegistry()


def run_command(shell: Shell, line: str) -> None:
    """Parse and run the dot command `line`."""
    parts = _LINE.fullmatch(line)
    assert parts is not None
    name, argument = parts[1], parts[2] or ""
    command = COMMANDS.find(name)
    if command is None:
        match = find_closest(name, COMMANDS)
        raise ProgrammingError(
            f"there is no command {name}", hint=f"did you mean {match}?" if match else ".help lists them"
        )
    if (argument and not command.argument_syntax) or (
        not argument and command.argument_syntax[:1] not in ("", "[")
    ):
        problem = "takes no argument" if argument else "needs an argument"
        raise ProgrammingError(f"{command.name} {problem}", hint=f"write {command.usage}")
    if (result := command.action(shell, _unquote(argument))) is not None:
        shell.output.write_result(result)


def _unquote(text: str) -> str:
    """Remove quotes or brackets around `text`. A backslash is literal, as in a Windows path."""
    return text[1:-1].replace(text[-1] * 2, text[-1]) if _QUOTED.fullmatch(text) else text


@COMMANDS.register(".help [TOPIC]", "List the commands, or explain a topic", "\\?", "\\h")
def _show_help(shell: Shell, topic: str) -> None:
    shell.output.write_text(format_help(topic, COMMANDS, shell.output.width or 100))


@COMMANDS.register(".quit", "Exit the shell", "\\q", ".exit")
def _quit(shell: Shell, _: str) -> None:
    raise QuitRequest


@COMMANDS.register(".models", "List the mining models")
def _list_models(shell: Shell, _: str) -> Result:
    return shell.connection.models()


@COMMANDS.register(".structures", "List the mining structures")
def _list_structures(shell: Shell, _: str) -> Result:
    return shell.connection.structures()


@COMMANDS.register(".sources", "List the data sources, imported frames, views and temporary tables")
def _list_sources(shell: Shell, _: str) -> Result:
    return shell.connection.sources()


@COMMANDS.register(".tables", "List all of those, by name and kind", "\\dt")
def _list_objects(shell: Shell, _: str) -> Result:
    names_by_kind = shell.list_names()
    names = pa.array([name for group in names_by_kind.values() for name in group], pa.string())
    kinds = pa.array([kind for kind, group in names_by_kind.items() for _ in group], pa.string())
    return Result(pa.table({"Name": names, "Kind": kinds}))


@COMMANDS.register(".describe [NAME]", "List the columns of a model, a structure, a frame or a view", "\\d")
def _describe_object(shell: Shell, name: str) -> Result | None:
    if not name:
        return _list_objects(shell, name)
    kinds = [kind for kind, names in shell.list_names().items() if fold_name(name) in map(fold_name, names)]
    if len(kinds) != 1 or kinds[0] not in TABLE_KINDS:
        return shell.connection.columns(name)
    columns = shell.connection.execute(f"SELECT TOP 0 * FROM {quote_name(name)}").description or ()
    return Result(
        pa.table({"Column": [column[0] for column in columns], "Type": [column[1] for column in columns]})
    )


@COMMANDS.register(".schema [NAME]", "Print the DMX that recreates an object, or all")
def _show_schema(shell: Shell, name: str) -> None:
    if text := shell.connection.schema(name or None):
        shell.output.write_verbatim(text, highlight_dmx)


@COMMANDS.register(".show MODEL", "Draw what a model learned")
def _show_model(shell: Shell, model: str) -> None:
    with shell.show_progress():
        shell.output.write_text(render_model(shell.connection, model, shell.output.width))


@COMMANDS.register(".browse MODEL", "Browse a model's content with the arrow keys")
def _browse_model(shell: Shell, model: str) -> None:
    run_browser(shell.connection, model)


@COMMANDS.register(".view MODEL", "Open a model's viewer in the web browser")
def _open_viewer(shell: Shell, model: str) -> None:
    with shell.show_progress():
        page = shell.connection.view(model)
    with NamedTemporaryFile("wb", prefix="dmxlite-", suffix=".html", delete=False) as file:
        file.write(page.html.encode())
    is_opened = webbrowser.open(Path(file.name).as_uri())
    print_message(
        f"opened {file.name}" if is_opened else f"found no web browser; the page is in {file.name}", DIM
    )


@COMMANDS.register(".read FILE", "Run a script; --encoding NAME may follow FILE", "\\i")
def _run_script(shell: Shell, argument: str) -> None:
    match = re.fullmatch(r"(.+?)\s+--encoding[\s=]+(\S+)", argument)
    path, encoding = map(_unquote, match.groups()) if match else (argument, None)
    shell.run_file(shell.resolve_path(path), encoding)


@COMMANDS.register(".import FILE NAME", "Load a data file as a frame called NAME")
def _import_frame(shell: Shell, text: str) -> None:
    parts = re.fullmatch(rf"(.+?)\s+({_QUOTED.pattern}|\w+)", text)
    if parts is None:
        raise ProgrammingError(".import needs a file and a name", hint="write .import FILE NAME")
    shell.load_frame(_unquote(parts[2]), shell.resolve_path(_unquote(parts[1])))


@COMMANDS.register(".open [FILE]", "Change to the catalog in FILE, or an empty one", "\\c")
def _open_catalog(shell: Shell, path: str) -> None:
    shell.open_catalog(shell.resolve_path(path) if path not in ("", ":memory:") else None)


@COMMANDS.register(".param [NAME=VALUE]", "Set @NAME, or list the values")
def _set_parameter(shell: Shell, text: str) -> None:
    if not text:
        if lines := [f"@{name} = {format_literal(value)}" for name, value in shell.parameters.items()]:
            shell.output.write_text(sanitize_text(mask_passwords("\n".join(lines))))
        return
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise ProgrammingError(".param needs a name and a value", hint="write .param NAME=VALUE")
    shell.set_parameter(name, parse_parameter_value(value.strip()))


@COMMANDS.register(".mode [FORMAT]", f"Write rows as {', '.join(FORMATS)}")
def _set_format(shell: Shell, format: str) -> None:
    format = {"jsonlines": "jsonl", "box": "table", "tabs": "tsv"}.get(format.lower(), format.lower())
    if not format:
        print_message(f"the format is {shell.settings.format}")
    elif format in FORMATS:
        shell.settings.format = format
    else:
        raise ProgrammingError(f"there is no format {format}", hint=f"choose from {', '.join(FORMATS)}")


@COMMANDS.register(".expanded", "Switch between the formats table and line", "\\x")
def _toggle_expanded(shell: Shell, _: str) -> None:
    shell.settings.format = "table" if shell.settings.format == "line" else "line"
    _set_format(shell, "")


@COMMANDS.register(".maxrows [COUNT]", "Limit the rows of a table on screen; 0 is all")
def _set_max_rows(shell: Shell, count: str) -> None:
    if not count:
        print_message(f"the limit is {shell.settings.max_rows}")
    elif count.isdecimal() and len(count) < 19:
        shell.settings.max_rows = int(count)
    else:
        raise ProgrammingError(
            f"COUNT must be an integer >= 0, got {count}", hint="write .maxrows 100, or 0 for all"
        )


@COMMANDS.register(".nullvalue [TEXT]", "Show NULL as TEXT in table, line and markdown")
def _set_null_text(shell: Shell, text: str) -> None:
    shell.settings.null = text


@COMMANDS.register(".output [FILE]", "Send results to FILE, or back to the screen", "\\o")
def _redirect_output(shell: Shell, path: str) -> None:
    shell.output.redirect(shell.resolve_path(path) if path not in ("", "stdout") else None)


@COMMANDS.register(".once FILE", "Send the next result to FILE")
def _redirect_once(shell: Shell, path: str) -> None:
    shell.output.redirect(shell.resolve_path(path), is_once=True)


@COMMANDS.register(".edit", "Open the last statement in $VISUAL or $EDITOR", "\\e")
def _request_editor(shell: Shell, _: str) -> None:
    if not shell.is_interactive:
        raise ProgrammingError(".edit works only at the prompt")
    shell.is_editor_requested = True


def _register_boolean_setting(name: str, help: str, *aliases: str) -> None:
    @COMMANDS.register(f".{name} [on|off]", help, *aliases)
    def set_value(shell: Shell, word: str) -> None:
        if not word:
            print_message(f"{name} is {'on' if getattr(shell.settings, name) else 'off'}")
        elif word.lower() in _BOOLEANS:
            setattr(shell.settings, name, _BOOLEANS[word.lower()])
        else:
            raise ProgrammingError(f".{name} takes on or off, got {word}")


_register_boolean_setting("headers", "Write the column names")
_register_boolean_setting("raw", "Write csv and tsv without escaping spreadsheet formulas")
_register_boolean_setting("pager", "Page what overflows the screen")
_register_boolean_setting("timer", "Print how long each statement took", "\\timing")
_register_boolean_setting("echo", "Print each statement before it runs")
_register_boolean_setting("bail", "Stop a script at its first error")
