"""The state of a shell session, and the loop that runs its statements and dot commands."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dmxlite import Connection, Error, ProgrammingError, connect, parse
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.display import sanitize_text
from dmxlite.common.identifiers import fold_name, format_count, quote_name, quote_string
from dmxlite.common.passwords import mask_passwords
from dmxlite.connection import suppress_error_spans
from dmxlite.io.readers.scripts import read_script
from dmxlite.shell.arguments import split_source_options
from dmxlite.shell.output import Output
from dmxlite.shell.progress import ProgressBar
from dmxlite.shell.settings import Settings
from dmxlite.shell.splitting import Segment, Splitter
from dmxlite.shell.terminal import DIM, RED, print_colorized, print_message, print_notices, print_wrapped
from dmxlite.syntax.statements import AddModel, InferModel, Insert, Statement
lazy from dmxlite.shell.highlight import highlight_dmx


class QuitRequest(BaseException):
    """Raised by `.quit` to end the program from any depth of nested scripts."""


TABLE_KINDS = ("frame", "view", "temporary table")


class Shell:
    """A connection with its settings, parameters and output. `run_command` executes a dot command line.

    With `bail` off, a script continues after an error, and `has_failed` records it for the exit status.
    """

    def __init__(
        self,
        settings: Settings,
        run_command: Callable[[Shell, str], None],
        catalog: str | None = None,
        sources: Mapping[str, str] = {},
        cluster: str | None = None,
        script_encoding: str | None = None,
    ) -> None:
        self.settings = settings
        self._run_command = run_command
        self.parameters: dict[str, Any] = {}
        self.has_failed = False
        self.is_interactive = False
        self.is_editor_requested = False
        self.base_directory = Path()
        self._progress_bar = ProgressBar()
        self.output = Output(settings, self._progress_bar.stop, lambda: self.connection)
        self.script_encoding = script_encoding
        self._sources = {name: split_source_options(text) for name, text in sources.items()}
        self._cluster = cluster
        self._script_stack: list[Path] = []
        self.script_paths: list[Path] = []
        self.connection = self._connect(catalog)
        self.catalog = catalog and Path(catalog)

    def open_catalog(self, catalog: Path | None) -> None:
        """Switch to `catalog`, or to memory for None. If that fails, the current catalog stays open."""
        connection = self._connect(catalog)
        self.connection.close()
        self.connection, self.catalog = connection, catalog

    def _connect(self, catalog: str | Path | None) -> Connection:
        is_new_file = catalog not in (None, "", ":memory:") and not os.path.exists(
            os.path.expanduser(str(catalog))
        )
        connection = connect(catalog, progress=self._progress_bar.update, cluster=self._cluster)
        connection.script_paths = self.script_paths
        if is_new_file:
            print_notices([f"created the new, empty catalog file {quote_string(str(catalog))}"])
        for name, (location, options) in self._sources.items():
            connection.add_source(name, location, **options)
        return connection

    def list_names(self) -> dict[str, list[str]]:
        """Return the names of all objects by kind: model, structure, source, and each of TABLE_KINDS."""
        sources = self.connection.sources().fetchall()
        return {
            "model": [row[0] for row in self.connection.models()],
            "structure": [row[0] for row in self.connection.structures()],
            "source": [name for name, kind, _ in sources if kind not in TABLE_KINDS],
            **{
                table_kind: [name for name, kind, _ in sources if kind == table_kind]
                for table_kind in TABLE_KINDS
            },
        }

    def set_parameter(self, name: str, value: object) -> None:
        self.parameters[fold_name(name).removeprefix("@")] = value

    def load_frame(self, name: str, path: Path) -> None:
        with self.show_progress(), suppress_error_spans():
            rows = self.connection.execute("SELECT * FROM @path", {"path": str(path)})
        self.connection.register(name, rows.to_arrow())
        print_notices(rows.notices)

    def resolve_path(self, text: str) -> Path:
        """Resolve a command's path argument against the directory of the running script."""
        return self.base_directory / os.path.expanduser(text)

    def run_file(self, path: Path, encoding: str | None = None) -> None:
        diagnostics = Diagnostics()
        text = read_script(path, diagnostics, encoding or self.script_encoding, "--encoding")
        print_notices(diagnostics.notices)
        if path.resolve() in self._script_stack:
            raise ProgrammingError(f"{path} reads itself")
        previous_directory, self.base_directory = (
            self.base_directory,
            path.parent if path.is_file() else self.base_directory,
        )
        self._script_stack.append(path.resolve())
        self.script_paths.append(path.resolve())
        try:
            self.run([text], str(path))
        finally:
            self._script_stack.pop()
            self.script_paths.pop()
            self.base_directory = previous_directory

    def run(self, blocks: Iterable[str], name: str | None = None) -> None:
        """Run `blocks` of complete lines. `name` identifies the input in error messages."""
        splitter = Splitter()
        for block in blocks:
            for segment in splitter.feed(block):
                self._run_segment(segment, name)
        for segment in splitter.finish():
            self._run_segment(segment, name)

    def _run_segment(self, segment: Segment, name: str | None) -> None:
        text = segment.text
        if self.settings.echo:
            comments = segment.block[segment.comment_start : segment.start].lstrip("\r\n; ")
            print_colorized(
                "\n" * comments.startswith("--")
                + highlight_dmx(sanitize_text(mask_passwords(comments + text.rstrip())))
            )
        try:
            if segment.is_command:
                self._run_command(self, text)
            else:
                for statement in parse(text):
                    self.run_statement(statement)
        except Error as error:
            if error.span is None and name is not None:
                error.span = segment.locate_span(None, name)
            elif error.span is not None and error.span.script.text is text:
                error.span = segment.locate_span(error.span, name)
            if self.settings.bail:
                raise
            self.has_failed = True
            print_error(error)

    def run_statement(self, statement: Statement) -> None:
        start_time = time.perf_counter()
        with self.show_progress():
            stream = self.connection.stream(statement, self.parameters, self.base_directory)
            if stream.rows is not None:
                self.output.write_rows(stream.rows, stream.input_paths)
        print_notices(stream.notices)
        if self.is_interactive and stream.rows is None and not self._script_stack:
            print_message(self._describe_completion(statement), DIM)
        if self.settings.timer:
            print_message(f"time: {time.perf_counter() - start_time:.3f} s", DIM)

    def _describe_completion(self, statement: Statement) -> str:
        if isinstance(statement, Insert | InferModel | AddModel):
            trained = [
                f"trained {quote_name(model)} on {format_count(case_count, 'case')}"
                for model, _, _, case_count, structure in self.connection.models()
                if case_count is not None and statement.name.key in (fold_name(model), fold_name(structure))
            ]
            return "\n".join(trained) or "done"
        return "done"

    @contextmanager
    def show_progress(self) -> Iterator[None]:
        self._progress_bar.start()
        try:
            yield
        finally:
            self._progress_bar.stop()


def print_error(error: Error) -> None:
    first_line, *other_lines = mask_passwords(str(error)).split("\n")
    print_wrapped(first_line if error.span and error.span.script.name else f"error: {first_line}", RED)
    for line in other_lines:
        (print_wrapped if line.startswith("hint: ") else print_message)(line)
