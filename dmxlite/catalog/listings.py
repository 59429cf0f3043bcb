"""Lists a catalog's objects as short tables and as DMX, for the Connection methods of the same names."""

import os
from collections.abc import Iterator, Sequence
from glob import glob
from typing import Any

import pyarrow as pa

from dmxlite.catalog.definitions import (
    format_literal,
    format_model_statement,
    format_structure_statement,
    owns_structure,
)
from dmxlite.catalog.objects import (
    Catalog,
    CatalogObject,
    MiningModel,
    Structure,
    TemporaryTable,
    View,
)
from dmxlite.common.columns import Column
from dmxlite.common.conversions import TEXT
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import fold_name, quote_name, quote_string, suggest_name
from dmxlite.common.passwords import mask_passwords
from dmxlite.io.locations import Location

_COUNT_COLUMNS = ("Cases", "Holdout")


def _build_table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pa.Table:
    types = (pa.int64() if name in _COUNT_COLUMNS else TEXT for name in names)
    return pa.table([pa.array([row[index] for row in rows], type) for index, type in enumerate(types)], names)


def list_models(catalog: Catalog) -> pa.Table:
    rows = [
        (
            model.name,
            "AUTO" if model.is_auto and model.trained_model is None else model.algorithm,
            ", ".join(column.name for column in model.columns if column.is_predictable),
            None if model.trained_model is None else model.case_count,
            model.structure,
        )
        for model in catalog.models.values()
    ]
    return _build_table(["Model", "Algorithm", "Predicts", "Cases", "Structure"], rows)


def list_structures(catalog: Catalog) -> pa.Table:
    rows = [
        (
            structure.name,
            structure.case_count if structure.processed else None,
            structure.test_count if structure.processed else None,
            ", ".join(model.name for model in catalog.get_models_of(structure)),
        )
        for structure in catalog.structures.values()
    ]
    return _build_table(["Structure", "Cases", "Holdout", "Models"], rows)


def list_sources(catalog: Catalog, frames: Sequence[str]) -> pa.Table:
    rows: list[tuple[str, str, str | None]] = [
        (source.name, "connection" if source.session else "catalog", mask_passwords(source.location.text))
        for source in catalog.sources.values()
    ]
    rows += [(table.name, table.noun, None) for table in catalog.tables.values()]
    return _build_table(["Source", "Kind", "Location"], rows + [(name, "frame", None) for name in frames])


def list_columns(catalog: Catalog, name: str) -> pa.Table:
    owner = _find_objects(
        name, [*catalog.models.values(), *catalog.structures.values()], "model or structure"
    )[0]
    assert isinstance(owner, MiningModel | Structure)

    def iter_rows(columns: Sequence[Column], table: str | None) -> Iterator[tuple[str | None, ...]]:
        for column in columns:
            usage = column.usage if isinstance(owner, MiningModel) and not column.is_key else None
            yield column.name, column.type, column.content, usage, table
            yield from iter_rows(column.columns, column.name)

    return _build_table(["Column", "Type", "Content", "Usage", "Table"], list(iter_rows(owner.columns, None)))


def format_definitions(catalog: Catalog, name: str | None) -> str:
    all_objects: list[CatalogObject] = [
        *catalog.sources.values(),
        *catalog.structures.values(),
        *catalog.models.values(),
        *catalog.tables.values(),
    ]
    selected = (
        all_objects
        if name is None
        else _find_objects(name, all_objects, "model, structure, view or data source")
    )
    required = [dependency for item in selected for dependency in _add_dependencies(item, catalog)]
    statements = (_format_statement(item, catalog) for item in dict.fromkeys(required))
    return "\n\n".join(f"{text};" for text in statements if text)


def _find_objects(name: str, objects: Sequence[CatalogObject], object_kind: str) -> list[CatalogObject]:
    if matches := [item for item in objects if fold_name(item.name) == fold_name(name)]:
        return matches
    raise ProgrammingError(
        f"there is no {object_kind} {quote_name(name)}",
        hint=suggest_name(name, [item.name for item in objects]),
    )


def _add_dependencies(item: CatalogObject, catalog: Catalog) -> list[CatalogObject]:
    """Return `item`, preceded by its structure if it is a model, or followed by a structure's models."""
    if isinstance(item, MiningModel):
        return [catalog.get_structure_of(item), item]
    return [item, *catalog.get_models_of(item)] if isinstance(item, Structure) else [item]


def _format_statement(item: CatalogObject, catalog: Catalog) -> str | None:
    if isinstance(item, MiningModel):
        return format_model_statement(item, catalog)
    if isinstance(item, Structure):
        implied = any(owns_structure(model, catalog) for model in catalog.get_models_of(item))
        return None if implied else format_structure_statement(item)
    if isinstance(item, View):
        return mask_passwords(
            f"CREATE {'SESSION ' * item.session}VIEW {quote_name(item.name)} AS {item.query}"
        )
    if isinstance(item, TemporaryTable):  # its query may have read @parameters and rows that no longer exist
        columns = ", ".join(f"NULL AS {quote_name(name)}" for name in item.rows.column_names)
        return f"CREATE TEMP TABLE {quote_name(item.name)} AS SELECT TOP 0 * FROM (SELECT {columns})"
    options = ", ".join(
        f"{option} = {format_literal(value)}" for option, value in item.location.options.items()
    )
    location_text = quote_string(_resolve_location_text(item.location))
    head = f"CREATE DATA SOURCE {quote_name(item.name)} FROM {location_text}"
    return mask_passwords(f"{head} WITH {options}" if options else head)


def _resolve_location_text(location: Location) -> str:
    """Return the location, as an absolute path if it is relative to another directory."""
    full_path = os.path.join(location.base_directory, location.text)
    is_path = os.path.exists(full_path) or glob(location.text, root_dir=location.base_directory)
    return full_path if is_path and location.base_directory != os.getcwd() else location.text
