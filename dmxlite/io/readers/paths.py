"""Resolves a path or a glob to files, lists directories, and detects a file's format."""

import glob
import os
import re
from pathlib import Path

from dmxlite.common.access import check_read_access, get_permissions
from dmxlite.common.errors import OperationalError, ProgrammingError
from dmxlite.common.identifiers import find_closest, quote_string
from dmxlite.io.options import FORMATS, Options
from dmxlite.io.readers.file_access import quote_file_name, translate_read_errors
from dmxlite.io.readers.partitions import is_partition, reject_transactional_tables

FORMATS_BY_SUFFIX = {
    **{f".{format}": format for format in FORMATS},
    **dict.fromkeys((".txt", ".psv"), "csv"),
    ".tab": "tsv",
    ".pq": "parquet",
    **dict.fromkeys((".arrows", ".feather", ".ipc"), "arrow"),
    ".ndjson": "jsonl",
    ".ddb": "duckdb",
    **dict.fromkeys((".xlsm", ".xls", ".xlsb", ".ods"), "xlsx"),
    **dict.fromkeys((".sqlite3", ".db"), "sqlite"),
}


def find_paths(text: str, base_directory: str) -> list[Path]:
    """Return the file or directory that `text` names, or else the files that it matches as a glob."""
    if not text.strip() or "\0" in text:
        raise ProgrammingError(
            "the location is not a path", hint="name a file, a directory or a database URL"
        )
    # Scripts from Windows separate directories with backslashes.
    variants = [os.path.expanduser(variant) for variant in dict.fromkeys([text, text.replace("\\", "/")])]
    for variant in variants:
        _check_pattern_access(variant, base_directory)
    for variant in variants:
        if os.path.exists(path := Path(base_directory, variant)):
            if path.name in ("", ".."):
                return [path.resolve()]
            return [Path(os.path.realpath(path.parent), path.name)]
    for pattern in variants if glob.has_magic(text) else ():
        if files := _match_glob(pattern, base_directory):
            return files
    path = Path(base_directory, variants[-1])
    if "*" in text or "?" in text:
        raise OperationalError(f"no file matches {quote_string(str(path))}")
    raise OperationalError(
        f"there is no file or directory {quote_string(str(path))}", hint=_suggest_path(path)
    )


def detect_format(path: Path, options: Options) -> str:
    """Return the FORMAT option, else the suffix's format, else csv. A .db file may be SQLite or DuckDB."""
    format = options.format or FORMATS_BY_SUFFIX.get(_strip_compression_suffix(path).suffix.lower(), "csv")
    return "duckdb" if format == "sqlite" and not options.format and is_duckdb_file(path) else format


def is_duckdb_file(path: Path) -> bool:
    with translate_read_errors(path), path.open("rb") as file:
        return file.read(12).endswith(b"DUCK")


def get_table_name(path: Path) -> str:
    return _strip_compression_suffix(path).stem


def list_data_files(directory: Path) -> list[Path]:
    check_read_access(directory)
    with translate_read_errors(directory):
        paths = sorted(directory.iterdir(), key=_get_natural_sort_key)
    return [
        path
        for path in paths
        if _strip_compression_suffix(path).suffix.lower() in FORMATS_BY_SUFFIX
        and not _is_hidden(path)
        and path.is_file()
    ]


def list_subdirectories(directory: Path) -> list[Path]:
    check_read_access(directory)
    with translate_read_errors(directory):
        return [path for path in sorted(directory.iterdir()) if path.is_dir() and not _is_hidden(path)]


def list_table_files(directory: Path) -> list[Path]:
    """Return the data files of `directory` and its partitions. Another subdirectory may hold old copies."""
    paths = list_data_files(directory)
    is_partitioned = not paths
    for child in list_subdirectories(directory):
        if is_partitioned and is_partition(child):
            paths += list_table_files(child)
        elif not child.name.startswith("_") and (list_data_files(child) or list_subdirectories(child)):
            example = quote_string(f"{directory.name}/**/*.parquet")
            raise ProgrammingError(
                f"the directory {quote_file_name(directory)} has the subdirectory {quote_file_name(child)}, "
                "with more files",
                hint=f"choose the files with a glob, such as {example}",
            )
    return sorted(paths, key=_get_natural_sort_key)


def _check_pattern_access(pattern: str, base_directory: str) -> None:
    """Check a path or a glob before any lookup, which would reveal what exists. `**` may match nothing."""
    if (permissions := get_permissions()) and not permissions.is_in_granted_source:
        check_read_access(Path(base_directory, *(part for part in Path(pattern).parts if part != "**")))


def _match_glob(pattern: str, base_directory: str) -> list[Path]:
    matches = [
        Path(base_directory, match)
        for match in glob.glob(pattern, root_dir=base_directory, recursive=True)
        if "_temporary" in pattern or "_temporary" not in Path(match).parts  # Spark's uncommitted output
    ]
    files = [path for path in matches if path.is_file() and not _is_hidden(path)]
    for path in files:
        check_read_access(path)
    reject_transactional_tables(path.parent for path in files)
    return sorted(files, key=_get_natural_sort_key)


def _suggest_path(path: Path) -> str:
    with translate_read_errors(path.parent):
        if os.path.isdir(path.parent) and (match := find_closest(path.name, os.listdir(path.parent))):
            return f"did you mean {quote_string(match)}?"
    return "a relative path starts at the script's directory, or else at the working directory"


def _get_natural_sort_key(path: Path) -> list[tuple[int, str]]:
    """Return a key that sorts part-2 before part-10."""
    tokens = re.split(r"(\d+)", path.as_posix())
    return [(int(token) if token.isdecimal() else -1, token) for token in tokens]


def _is_hidden(path: Path) -> bool:
    """Return whether `path` is a dotfile, an Excel lock file or a Spark marker file."""
    return path.name.startswith((".", "~$", "_SUCCESS", "_metadata", "_common_metadata"))


def _strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".zst") else path
