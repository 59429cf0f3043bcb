"""Reads and writes the objects of a catalog file. Each object revision and each blob has a random ID."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dmxlite.catalog.objects import Catalog, CatalogObject, Lazy
from dmxlite.common.errors import OperationalError
from dmxlite.common.identifiers import fold_name, quote_name, quote_string
from dmxlite.storage.database import Database
from dmxlite.storage.redaction import redact_for_storage
from dmxlite.storage.serialization import deserialize, serialize


class Entry(NamedTuple):
    """A stored object. One that this connection created is unredacted, unlike its copy in the file."""

    revision: str
    position: int
    object: CatalogObject
    blobs: dict[str, Lazy[Any]]


class BlobMissingError(OperationalError):
    """Another statement replaced an object before this one had loaded its blobs."""


def list_objects(catalog: Catalog) -> list[CatalogObject]:
    return [
        *catalog.sources.values(),
        *catalog.structures.values(),
        *catalog.models.values(),
        *catalog.tables.values(),
    ]


def read_entries(
    database: Database, cached_entries: Sequence[Entry], load: Callable[[str], Any] | None = None
) -> list[Entry]:
    """Return the file's entries, inside a transaction, reusing `cached_entries`. Blobs `load` lazily."""
    entries = {entry.revision: entry for entry in cached_entries}
    blobs = {name: blob for entry in cached_entries for name, blob in entry.blobs.items()}
    load = load or partial(_load_blob, database.path)

    def read(revision: str, position: int) -> Entry:
        object_blobs: dict[str, Lazy[Any]] = {}

        def resolve_blob(name: str) -> Lazy[Any]:
            return object_blobs.setdefault(name, blobs.get(name) or Lazy(partial(load, name)))

        catalog_object = _deserialize_document(database, database.read_object(position), None, resolve_blob)
        if not isinstance(catalog_object, CatalogObject):
            raise database.build_corruption_error("it holds an object of no known kind")
        return Entry(revision, position, catalog_object, object_blobs)

    current_entries = [
        entries.get(revision) or read(revision, position) for revision, position in database.list_revisions()
    ]
    catalog = Catalog().put(*(entry.object for entry in current_entries))
    for model in catalog.models.values():
        if fold_name(model.structure) not in catalog.structures:
            raise database.build_corruption_error(f"model {quote_name(model.name)} has no structure")
    return current_entries


def write_entries(
    database: Database, old_entries: Sequence[Entry], objects: Iterable[CatalogObject]
) -> list[Entry]:
    """Replace `old_entries` with `objects`, writing only what differs. The caller commits."""
    unchanged = {id(entry.object): entry for entry in old_entries}
    positions = {(type(entry.object), fold_name(entry.object.name)): entry.position for entry in old_entries}
    old_blob_names = {id(blob): name for entry in old_entries for name, blob in entry.blobs.items()}
    entries: list[Entry] = []
    texts: dict[str, bytes] = {}
    last_positions: dict[type, int] = {}
    max_position = max(positions.values(), default=0)
    for catalog_object in objects:
        position = positions.get((type(catalog_object), fold_name(catalog_object.name)), 0)
        if position <= last_positions.get(
            type(catalog_object), 0
        ):  # positions keep each kind in its order of creation
            position = max_position = max_position + 1
        last_positions[type(catalog_object)] = position
        if (entry := unchanged.get(id(catalog_object))) is None or entry.position != position:
            entry = Entry(_generate_id(), position, catalog_object, {})
            texts[entry.revision] = serialize(
                redact_for_storage(catalog_object), partial(_name_blob, old_blob_names, entry)
            ).text
        entries.append(entry)

    stored_names = set(old_blob_names.values())
    required_blobs = {name: blob for entry in entries for name, blob in entry.blobs.items()}
    revisions = {entry.revision for entry in entries}
    for entry in old_entries:
        if entry.revision not in revisions:
            database.delete_object(entry.position)
    for name in stored_names - required_blobs.keys():  # first, so that new blobs reuse their pages
        database.delete_blob(name)
    for name, blob in required_blobs.items():
        if name not in stored_names:
            database.write_blob(name, serialize(blob.get()))
    for entry in entries:
        if entry.revision in texts:
            database.write_object(entry.revision, entry.position, texts[entry.revision])
    return entries


def read_export(path: Path) -> Catalog:
    """Return the catalog in `path` with every blob loaded, so that the file is not needed again."""
    with Database(path) as database, database.read_transaction():
        entries = read_entries(database, [], partial(_read_blob, database))
        for entry in entries:
            for blob in entry.blobs.values():
                blob.get()
    return Catalog().put(*(entry.object for entry in entries))


def write_export(path: Path, objects: Iterable[CatalogObject], display_path: Path) -> None:
    """Write `objects` to the empty file `path`. Error messages name `display_path`."""
    with Database(path, display_path=display_path) as database, database.translate_errors():
        database.initialize()
        database.begin_write()
        write_entries(database, [], objects)
        database.commit(is_export=True)


def detect_last_writer(path: Path) -> Literal["export", "statements"] | None:
    """Return what last wrote the catalog file `path`, or None if it is damaged or no catalog."""
    try:
        with Database(path) as database, database.read_transaction():
            return "export" if database.is_export() or not database.list_revisions() else "statements"
    except OperationalError:
        return None


def _name_blob(existing_names: dict[int, str], entry: Entry, blob: Lazy[Any]) -> str:
    name = existing_names.get(id(blob))
    if name is None:
        blob.get()  # now, because once writing has begun, a blob that is still in the file cannot be read
        name = _generate_id()
    entry.blobs[name] = blob
    return name


def _generate_id() -> str:
    return os.urandom(12).hex()


def _load_blob(path: Path, name: str) -> Any:
    with Database(path) as database, database.read_transaction():
        return _read_blob(database, name)


def _read_blob(database: Database, name: str) -> Any:
    document = database.read_blob(name)
    if document is None:
        raise BlobMissingError(
            f"the catalog file {quote_string(str(database.path))} lacks a blob of an object"
        )
    return _deserialize_document(database, *document)


def _deserialize_document(database: Database, *document: Any) -> Any:
    try:
        return deserialize(*document)
    except ValueError as error:
        raise database.build_decode_error(str(error)) from None
