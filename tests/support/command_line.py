"""Runs the `dmxlite` command."""

import io
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from dmxlite.shell.main import main

SAMPLES = Path(str(files("dmxlite.samples").joinpath("tour.dmx"))).parent
PROGRAM = [sys.executable, "-m", "dmxlite"]


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


def run_cli(*arguments, input=b""):
    """Run the command in this process, and return its exit status and both output streams."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    piped = io.TextIOWrapper(io.BytesIO(input.encode() if isinstance(input, str) else input))
    with mock.patch.object(sys, "stdin", piped), redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
    out.flush()
    return CommandResult(status, out.buffer.getvalue().decode().replace("\r\n", "\n"), err.getvalue())


def run_successfully(*arguments, input=b""):
    """Run the command, assert that it succeeds, and return its standard output."""
    result = run_cli(*arguments, input=input)
    assert result.status == 0, result.err
    return result.out


def start_process(*arguments, **options):
    """Start the command in a subprocess, with all three standard streams piped."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], **pipes, **options)
