"""The locations that a structure's binding reads, resolved without opening a file or a server."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dmxlite.catalog.objects import Binding, Catalog, View
from dmxlite.common.errors import Error
from dmxlite.common.identifiers import fold_name
from dmxlite.common.redaction import VARIABLE_REFERENCE
from dmxlite.io.locations import Location, resolve_rowset_location
from dmxlite.io.opening import find_location_paths
from dmxlite.storage.redaction import get_binding_text, parse_binding_nodes
from dmxlite.syntax import nodes as n


def find_bound_variables(binding: Binding, catalog: Catalog) -> set[str]:
    """Return the names of the environment variables that running `binding` would read."""
    bindings = _expand_views(binding, catalog)
    texts = [location.text for item in bindings for location in _iter_locations(item, catalog)]
    texts += [
        get_binding_text(item, node.connection)
        for item in bindings
        for node in parse_binding_nodes(item)
        if isinstance(node, n.OpenRowset)
    ]
    return {name for text in texts for name in VARIABLE_REFERENCE.findall(text)}


def iter_bound_files(binding: Binding, catalog: Catalog) -> Iterator[Path]:
    """Yield the existing files that running `binding` would read."""
    for item in _expand_views(binding, catalog):
        yield from _iter_named_files(item, catalog)


def _expand_views(binding: Binding, catalog: Catalog) -> list[Binding]:
    """Return `binding`, followed by the query of each view that it reads, directly or not."""
    bindings, unread = [binding], dict(catalog.tables)
    for item in bindings:
        for node in parse_binding_nodes(item) if unread else ():
            name = (
                node.name
                if isinstance(node, n.Frame)
                else node.path[0]
                if isinstance(node, n.NamedTable)
                else None
            )
            if name and isinstance(view := unread.pop(name.key, None), View):
                bindings.append(Binding(view.query, view.base_directory))
    return bindings


def _iter_named_files(binding: Binding, catalog: Catalog) -> Iterator[Path]:
    text = " ".join([binding.statement, *map(str, binding.variables.values())])
    for location in _iter_locations(binding, catalog):
        with suppress(Error, OSError):  # a location that cannot be resolved has no file to protect
            for path in find_location_paths(location):
                yield from _iter_table_files(path, f"{text} {location.options}") if path.is_dir() else [path]


def _iter_table_files(directory: Path, text: str) -> Iterator[Path]:
    """Yield the files of the tables of `directory` that `text` names. `x.parquet/` is a single table."""
    for entry in directory.iterdir():
        table_name = Path(entry.name.removesuffix(".gz").removesuffix(".zst")).stem
        is_named = re.search(rf"(?<!\w){re.escape(table_name)}(?!\w)", text, re.IGNORECASE)
        if is_named or directory.suffix:
            yield from entry.rglob("*") if entry.is_dir() else [entry]


def _iter_locations(binding: Binding, catalog: Catalog) -> Iterator[Location]:
    locations = {key: source.location for key, source in catalog.sources.items()}
    for node in parse_binding_nodes(binding):
        match node:
            case n.File():
                yield Location(get_binding_text(binding, node.path), binding.base_directory)
            case n.OpenQuery() if (
                key := fold_name(get_binding_text(binding, node.data_source))
            ) in locations:
                yield locations[key]
            case n.OpenRowset():
                provider, connection = (
                    get_binding_text(binding, argument) for argument in (node.provider, node.connection)
                )
                with suppress(Error):
                    yield resolve_rowset_location(provider, connection, binding.base_directory, locations)
