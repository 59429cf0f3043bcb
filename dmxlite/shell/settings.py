"""The shell settings that options and dot commands change."""

from dataclasses import dataclass

FORMATS = ("table", "line", "csv", "tsv", "json", "jsonl", "markdown")
TEXT_FORMATS = ("table", "line", "markdown")  # formatted by the shell; the others go to `io.writers`


@dataclass
class Settings:
    """`max_rows` applies only to a table on a terminal, and 0 disables it."""

    format: str = "table"
    headers: bool = True
    null: str = "NULL"
    max_rows: int = 100
    raw: bool = False
    pager: bool = True
    echo: bool = False
    timer: bool = False
    bail: bool = True
