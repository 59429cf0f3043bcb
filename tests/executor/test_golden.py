"""Behaviour as scripts: each statement is followed by `----` and what it gives.

`pytest --update-golden` rewrites the results; read the diff. These tests only detect change.
"""

from pathlib import Path

import pytest

import dmxlite

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"
SEPARATOR = "\n----\n"


def format_cell(cell):
    if isinstance(cell, list):
        return (
            "["
            + "; ".join(
                ", ".join(f"{name}={format_cell(value)}" for name, value in row.items()) for row in cell
            )
            + "]"
        )
    if isinstance(cell, float):
        return f"{cell:.6g}" + "." * cell.is_integer()
    return "NULL" if cell is None else repr(cell) if isinstance(cell, str) else str(cell)


def run_statement(con, text):
    try:
        result = con.execute(text)
    except dmxlite.Error as error:
        location = f" at <{error.span.text.splitlines()[0][:40] if error.span.text else ''}>"
        return [
            f"{type(error).__name__}{location}: {error.message}",
            *[f"hint: {error.hint}"] * bool(error.hint),
        ]
    table = (
        [" | ".join(result.columns), *(" | ".join(map(format_cell, row)) for row in result)]
        if result.has_rows
        else []
    )
    return table + [f"notice: {notice}" for notice in result.notices]


@pytest.mark.parametrize("path", sorted(GOLDEN_DIRECTORY.glob("*.txt")), ids=lambda path: path.stem)
def test_golden(con, path, request):
    expected = path.read_text(encoding="utf-8")
    texts = [block.partition(SEPARATOR)[0] for block in expected.strip().split("\n\n")]
    actual = (
        "\n\n".join(
            SEPARATOR.join(filter(None, [text, "\n".join(run_statement(con, text))])) for text in texts
        )
        + "\n"
    )
    if request.config.getoption("--update-golden"):
        path.write_text(actual, encoding="utf-8")
    else:
        assert actual == expected
