"""The entry point of the `dmxlite` command."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dmxlite import Error, __version__
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.io.readers.decoding import TextDecoder
from dmxlite.shell.arguments import build_argument_parser, parse_parameter_value
from dmxlite.shell.commands import run_command
from dmxlite.shell.session import QuitRequest, Shell, print_error
from dmxlite.shell.settings import Settings
from dmxlite.shell.terminal import BOLD, DIM, colorize, print_colorized, print_message, print_notices
lazy from dmxlite.shell.highlight import highlight_dmx
lazy from dmxlite.shell.prompt import run_prompt_loop
lazy from dmxlite.shell.samples import SUGGESTIONS, load_demo, run_tour
lazy from dmxlite.shell.serve import run_serve_command

EXIT_FAILURE, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 1, 130, 141
_PIPE_BYTES = 1 << 16


class _PandasImportBlocker:
    """pyarrow imports pandas if it is installed, which would double the start-up time."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not import pandas", name=name)


def _prepare_process(uses_cluster: bool) -> None:
    if not uses_cluster:  # Dask compares the client's libraries with its workers'
        sys.meta_path.insert(0, _PandasImportBlocker())
    gc.freeze()  # exclude imported objects from every collection, including the one at exit
    if sys.platform == "win32" and sys.stderr.isatty():
        os.system("")  # enables ANSI escape sequences in the legacy console


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the program and return its exit status. Without `arguments`, use sys.argv and tune the process."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    if words[:1] == ["serve"]:
        if arguments is None:
            _prepare_process(uses_cluster=False)
        return _serve(words[1:])
    options = build_argument_parser().parse_intermixed_args(arguments)
    if arguments is None:
        _prepare_process(bool(options.cluster))
    settings = Settings(options.format, not options.no_header, raw=options.raw, echo=options.echo)
    try:
        shell = Shell(
            settings, run_command, options.db, dict(options.source), options.cluster, options.encoding
        )
        try:
            with suppress(QuitRequest):
                _run_session(shell, options)
        finally:
            shell.connection.close()
    except Error as error:
        print_error(error)
        return EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    finally:
        _drop_unwritable_output()
    return EXIT_FAILURE if shell.has_failed and not shell.is_interactive else 0


def _serve(arguments: Sequence[str]) -> int:
    try:
        run_serve_command(arguments)
    except Error as error:
        print_error(error)
        return EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return 0


def _drop_unwritable_output() -> None:
    """Redirect a stream that cannot be flushed, so that Python does not report the error again at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run_session(shell: Shell, options: Namespace) -> None:
    reads_stdin = options.interactive or not (
        options.scripts or options.file or options.command or options.tour
    )
    is_interactive = reads_stdin and sys.stdin.isatty()
    # Protect scripts that have not run yet, and a file redirected to standard input, from being overwritten.
    scripts = filter(None, (options.init, *options.scripts, *options.file, "/dev/stdin"))
    shell.script_paths += [Path(script).absolute() for script in scripts]
    try:
        _run_arguments(shell, options)
    except Error as error:
        if not is_interactive:
            raise
        print_error(error)
    if is_interactive:
        _print_banner(shell, options.demo)
        shell.output.is_paging_allowed = True
        run_prompt_loop(shell, options.history)
    elif reads_stdin:
        _run_script(shell, "-")


def _run_arguments(shell: Shell, options: Namespace) -> None:
    for name, value in options.param:
        shell.set_parameter(name, parse_parameter_value(value))
    if options.init:
        _run_script(shell, options.init)
    if options.demo or options.tour:
        (load_demo if options.demo else run_tour)(shell)
    for script in (*options.scripts, *options.file):
        _run_script(shell, script)
    for text in options.command:
        shell.run([text])


def _run_script(shell: Shell, script: str) -> None:
    if script == "-":
        shell.run(_decode_blocks(_read_stdin_blocks(), shell.script_encoding), "<stdin>")
    else:
        shell.run_file(Path(script))


def _print_banner(shell: Shell, is_demo: bool) -> None:
    print_colorized(
        f"{colorize(f'dmxlite {__version__}', BOLD)}  End a statement with ;  Type .help for help."
    )
    if is_demo:
        print_message("The models of a synthetic bike shop are trained. Try:", DIM)
        print_colorized("".join(f"  {highlight_dmx(suggestion)}\n" for suggestion in SUGGESTIONS))
    elif not shell.catalog:
        print_message("The catalog is in memory; --db FILE keeps one on disk.", DIM)


def _decode_blocks(blocks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
    diagnostics = Diagnostics()
    decoder = TextDecoder("standard input", encoding, "--encoding", diagnostics)
    for index, block in enumerate(blocks):
        # Only the last block can end inside a line.
        text = decoder.decode(block if index else decoder.strip_bom(block), final=not block.endswith(b"\n"))
        print_notices(diagnostics.notices)
        diagnostics.notices.clear()
        yield text


def _read_stdin_blocks() -> Iterator[bytes]:
    """Yield a block whenever the writer pauses at a line end, since it may be waiting for a result."""
    buffer = bytearray()
    while data := sys.stdin.buffer.read1(_PIPE_BYTES):  # type: ignore[union-attr]
        buffer += data
        if len(data) < _PIPE_BYTES and data.endswith(b"\n"):
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer)
