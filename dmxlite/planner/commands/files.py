"""Binds COPY, EXPORT and IMPORT. The file's suffix selects the format."""

import os
import re
from pathlib import Path
from typing import Any

from dmxlite.common.conversions import format_value
from dmxlite.common.errors import NotSupportedError, ProgrammingError, attach_span
from dmxlite.common.identifiers import quote_string
from dmxlite.io.locations import Location, expand_variables
from dmxlite.io.writers.formats import DELIMITERS, OUTPUT_FORMATS
from dmxlite.planner.binder import bind_query
from dmxlite.planner.commands import plan as p
from dmxlite.planner.context import BindContext, check_new_name
from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s
lazy from dmxlite.planner.commands.copy_table import bind_table_copy

_MODEL_FORMATS = {".html": "html", ".htm": "html", ".sql": "sql", ".pmml": "pmml"}
_MODEL_SETTINGS = {
    "html": (),
    "sql": ("DIALECT", "TABLE", "PREFIX", "TARGET", "ABSENT", "STATE"),
    "pmml": ("TARGET", "ABSENT"),
}
_FORMAT_ALIASES = {"ndjson": "jsonl", "tab": "tsv"}
_FORMATS_BY_OPTION = {
    "RAW": (*DELIMITERS,),
    "HEADER": (*DELIMITERS, "xlsx"),
    "DELIMITER": ("csv",),
    "SHEET": ("xlsx",),
}
_DATABASE_LOCATION = re.compile(
    r"(?i)^(postgres|mysql|mariadb|mssql|sqlserver)\S*://|\.(sqlite3?|duckdb|d?db)$"
)
_SHEET_NAME = re.compile(r"(?!')[^\\/?*:\[\]\x00-\x1f]{1,31}(?<!')")
_COMPRESSED_FORMATS = ("parquet", "xlsx")
_PROJECT_SUFFIXES = (".dmm", ".xmla", ".xml", ".asdatabase", ".dsv", ".ds", ".dwproj")
# Suffixes that promise a format which EXPORT does not write: models, data, archives, documents and code.
_UNSUPPORTED_SUFFIXES = frozenset(
    f".{extension}"
    for extensions in (
        "onnx ort pkl pickle joblib skops pt pth ckpt h5 hdf5 keras pb tflite safetensors gguf mlmodel",
        "mlpackage ubj cbm xgb lgb mojo pfa rds rda rdata mat npy npz",
        "txt tab psv ndjson pq xls xlsm xlsb ods arrow feather ipc avro orc duckdb ddb mdb accdb",
        "zip gz zst bz2 xz tar tgz 7z",
        "yaml yml toml pdf doc docx pptx md png jpg jpeg gif svg dot",
        "dmx py ipynb r js java jar c cpp cs",
    )
    for extension in extensions.split()
)


def bind_copy(statement: s.Copy, context: BindContext) -> p.Copy | p.CopyToTable:
    if isinstance(statement.path, n.Name):
        return bind_table_copy(statement, context.resolve_data_source(statement.path).location, context)
    text, setting_names = (
        _evaluate_path(statement.path, context),
        {item.name.key for item in statement.settings},
    )
    if "table" in setting_names or ("format" not in setting_names and _DATABASE_LOCATION.search(text)):
        return bind_table_copy(statement, Location(text, context.base_directory), context)
    path = _resolve_path(statement.path, context)
    settings = context.evaluate_settings(statement.settings, ("FORMAT", *_FORMATS_BY_OPTION))
    with attach_span(statement.path.span):
        is_gzipped = path.suffix.lower() == ".gz"
        suffix = (path.with_suffix("") if is_gzipped else path).suffix
        format = _resolve_copy_format(str(settings.pop("FORMAT", suffix[1:])).lower(), is_gzipped)
        options = {
            name.lower(): _validate_copy_option(name, value, format) for name, value in settings.items()
        }
    query = bind_query(statement.query, context)
    return p.Copy(path, statement.path.span, query, statement.query.span, format, is_gzipped, options)


def bind_export(statement: s.Export, context: BindContext) -> p.ExportModel | p.ExportCatalog:
    path, span = _resolve_unencrypted_path(statement, context), statement.path.span
    suffix = path.suffix.lower()
    with attach_span(span):
        if format := _MODEL_FORMATS.get(suffix):
            (kind, name), *other_objects = statement.objects
            if other_objects or kind != s.MODEL:
                hint = "write EXPORT MINING MODEL m for each model"
                raise ProgrammingError(f"a {path.suffix} file holds one model", name.span, hint)
            model = context.resolve_model(name)
            settings = _evaluate_string_settings(statement, _MODEL_SETTINGS[format], context)
            return p.ExportModel(path, span, model, name.span, format, settings)
        if suffix in _PROJECT_SUFFIXES or suffix in _UNSUPPORTED_SUFFIXES or suffix[1:] in OUTPUT_FORMATS:
            raise ProgrammingError(
                f"EXPORT does not write {suffix} files",
                hint=f"end the name with .dmdb, {', '.join(_MODEL_FORMATS)}; to save rows, use COPY",
            )
        dependencies = context.evaluate_settings(statement.settings, ["DEPENDENCIES"]).get(
            "DEPENDENCIES", False
        )
        if dependencies not in (True, False):
            raise ProgrammingError("DEPENDENCIES takes no value")
        structures = tuple(
            context.resolve_structure(name) for kind, name in statement.objects if kind == s.STRUCTURE
        )
        models = tuple(context.resolve_model(name) for kind, name in statement.objects if kind == s.MODEL)
    return p.ExportCatalog(path, span, structures, models, bool(dependencies))


def bind_import(statement: s.Import, context: BindContext) -> p.Import:
    path, span = _resolve_unencrypted_path(statement, context), statement.path.span
    context.evaluate_settings(statement.settings, ())
    if (suffix := path.suffix.lower()) in _MODEL_FORMATS:
        raise NotSupportedError(
            f"a {suffix} file cannot be imported", span, "to move a model, EXPORT it to a .dmdb file"
        )
    if name := statement.model_name:
        check_new_name(name.text, name.span)
        if suffix in _PROJECT_SUFFIXES:
            raise ProgrammingError("AS applies to a catalog file, not to a project", name.span, "use RENAME")
    return p.Import(path, span, suffix in _PROJECT_SUFFIXES, name)


def _evaluate_path(node: n.Literal | n.Variable, context: BindContext) -> str:
    value = context.variables.get(node) if isinstance(node, n.Variable) else None
    return str(os.fspath(value)) if isinstance(value, os.PathLike) else context.evaluate_string(node)


def _resolve_path(node: n.Literal | n.Variable, context: BindContext) -> Path:
    text = _evaluate_path(node, context)
    if not text.strip() or "\0" in text or "://" in text:
        raise ProgrammingError(f"{quote_string(text)} is not the path of a file", node.span)
    context.diagnostics.track_variables(text)
    # Scripts from Windows use backslashes as path separators.
    return Path(context.base_directory, os.path.expanduser(expand_variables(text).replace("\\", "/")))


def _resolve_unencrypted_path(statement: s.Export | s.Import, context: BindContext) -> Path:
    path = _resolve_path(statement.path, context)
    if any(setting.name.key == "password" for setting in statement.settings):
        raise NotSupportedError(
            "dmxlite does not encrypt files, so it takes no PASSWORD",
            statement.path.span,
            "leave it out, and protect the file by other means",
        )
    return path


def _evaluate_string_settings(
    statement: s.Export, allowed: tuple[str, ...], context: BindContext
) -> dict[str, str]:
    settings: dict[str, Any] = context.evaluate_settings(statement.settings, allowed)
    for setting in statement.settings:
        name = setting.name.key.upper()
        if name == "STATE" and setting.value is not None and settings[name] is not None:
            settings[name] = format_value(settings[name])
        if not isinstance(settings[name], str):
            raise ProgrammingError(f"{name} takes text", setting.span, f"write {name} = '...'")
    return settings


def _resolve_copy_format(name: str, is_gzipped: bool) -> str:
    format = _FORMAT_ALIASES.get(name, name)
    if format not in OUTPUT_FORMATS:
        raise ProgrammingError(
            f"COPY cannot write the format {quote_string(name)}"
            if name
            else "the file's name gives no format",
            hint=f"end the name with .{', .'.join(OUTPUT_FORMATS)}, or add WITH FORMAT = 'csv'",
        )
    if is_gzipped and format in _COMPRESSED_FORMATS:
        raise ProgrammingError(f"{format} is compressed already", hint="leave out .gz")
    return format


def _validate_copy_option(name: str, value: Any, format: str) -> Any:
    if format not in _FORMATS_BY_OPTION[name]:
        raise ProgrammingError(
            f"{name} is an option of {', '.join(_FORMATS_BY_OPTION[name])}, not of {format}"
        )
    if name == "DELIMITER":
        if value not in (",", ";", "|"):
            raise ProgrammingError("DELIMITER is ',', ';' or '|'", hint="for tabs, write a .tsv file")
        return value
    if name == "SHEET":
        if not isinstance(value, str) or not _SHEET_NAME.fullmatch(value):
            raise ProgrammingError(
                f"SHEET must be text of 1 to 31 characters, got {value!r}",
                hint="Excel allows none of \\ / ? * : [ ] in a sheet name, and no apostrophe at either end",
            )
        return value
    if value not in (True, False):
        raise ProgrammingError(f"{name} is TRUE or FALSE")
    return bool(value)
