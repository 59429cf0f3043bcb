"""The public API."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Self
lazy from tempfile import TemporaryDirectory

import pyarrow as pa

from dmxlite.catalog import listings
from dmxlite.catalog.objects import Catalog, DataSource
from dmxlite.common import limits
from dmxlite.common.access import AccessPolicy, Permissions, create_permissions, enforce_permissions
from dmxlite.common.arrays import Rowset
from dmxlite.common.diagnostics import Diagnostics, Progress
from dmxlite.common.display import Page
from dmxlite.common.errors import DataError, Error, InterfaceError, NotSupportedError, OperationalError
from dmxlite.common.identifiers import deduplicate_names, fold_name, quote_name
from dmxlite.common.redaction import VARIABLE_REFERENCE
from dmxlite.dbapi import Cursor
from dmxlite.executor.context import Context
from dmxlite.executor.run import ENTRY_POINTS, changes_catalog, run_statement
from dmxlite.expressions.constants import evaluate_constant
from dmxlite.expressions.scope import Variables
from dmxlite.io.locations import Location
from dmxlite.io.opening import check_location
from dmxlite.io.readers.frames import materialize_frame
from dmxlite.io.readers.scripts import read_script
from dmxlite.planner.cache import MAX_CACHED_PLANS, MAX_CACHED_SCRIPT_LENGTH, PlanCache
from dmxlite.result import Result, Stream
from dmxlite.storage.store import Store, open_store
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse
from dmxlite.syntax.statements import Insert, Statement
lazy from dmxlite.catalog.access import check_catalog_change
lazy from dmxlite.executor.commands.atomic_write import check_output_path, write_atomically
lazy from dmxlite.runtime.dask_backend import DaskCluster

# A repeated text gives the same syntax tree, by whose identity the plan cache finds its plan.
_parse_cached = lru_cache(maxsize=MAX_CACHED_PLANS)(parse)


def connect(
    path: str | PathLike[str] | None = None,
    *,
    progress: Callable[[Progress], None] | None = None,
    cluster: Any = None,
    access: AccessPolicy | None = None,
) -> Connection:
    """Open the catalog in the file `path`, or one in memory. `progress` is called during long work.

    With `cluster`, a Dask client or a scheduler's address, training and batch scoring run on its workers.
    `access` restricts what statements read and change; without it they have the rights of the process.
    """
    if progress is not None and not callable(progress):
        raise InterfaceError(f"progress must be callable, got {type(progress).__name__}")
    permissions = None if access is None else create_permissions(access)
    workers = None if cluster is None else _open_cluster(cluster)
    return Connection(open_store(path), progress, workers, permissions)


def _open_cluster(cluster: Any) -> DaskCluster:
    try:
        return DaskCluster(cluster)
    except ImportError:
        raise InterfaceError("a cluster needs Dask", hint="install dmxlite's `cluster` extra") from None


class Connection:
    """A catalog of structures and models, with the frames and data sources that its statements can read.

    `script_paths` lists the running scripts, which no output may replace.
    """

    in_transaction = False

    def __init__(
        self,
        store: Store,
        progress: Callable[[Progress], None] | None = None,
        cluster: DaskCluster | None = None,
        permissions: Permissions | None = None,
    ) -> None:
        self._permissions = permissions and permissions._replace(catalog_path=store.path)
        self._cluster = cluster
        self.progress = progress
        self._store: Store | None = store
        self._frames: dict[str, Any] = {}
        self._frame_names: dict[str, str] = {}
        self._plan_cache = PlanCache()
        self.script_paths: list[Path] = []

    def execute(self, text: str, parameters: Mapping[str, Any] | None = None) -> Result:
        """Run a statement or a script, and return the last result with the notices of all."""
        statements = _parse_script(text)
        if len(statements) == 1:
            return self.run(statements[0], parameters)
        return self._run_statements(statements, parameters, None)

    def executescript(self, text: str) -> Result:
        """sqlite3's name for `execute` on a script."""
        return self.execute(text)

    def execute_file(
        self,
        path: str | PathLike[str],
        parameters: Mapping[str, Any] | None = None,
        *,
        encoding: str | None = None,
    ) -> Result:
        """Like `execute`, for a script file in `encoding`. Its relative paths start at its directory."""
        _check_type("path", path, str, PathLike)
        diagnostics = Diagnostics()
        statements = parse(read_script(path, diagnostics, encoding), os.fspath(path))
        self.script_paths.append(script_path := Path(path).absolute())
        try:
            result = self._run_statements(statements, parameters, script_path.parent)
        finally:
            self.script_paths.remove(script_path)
        result.notices[:0] = diagnostics.notices
        return result

    def executemany(self, text: str, parameter_sets: Iterable[Mapping[str, Any]]) -> Result:
        """Run one statement with each set of parameters, and return the rows of all.

        A model is trained once, so INSERT INTO ... VALUES gathers every set and then runs a single time.
        """
        statement = _parse_single_statement(text, "executemany")
        _check_type("parameter_sets", parameter_sets, Iterable)
        diagnostics = Diagnostics(self.progress)
        if isinstance(statement, Insert) and isinstance(values := statement.source, n.Values):
            with _translate_errors(statement, diagnostics):
                rows = [
                    row
                    for parameters in parameter_sets
                    for row in _evaluate_value_rows(values, _create_variables(parameters))
                ]
            return self.run(replace(statement, source=replace(values, rows=rows))) if rows else Result()
        with _translate_errors(statement, diagnostics), enforce_permissions(self._permissions):
            rowsets = (
                self._start_statement(statement, parameters, None, diagnostics)
                for parameters in parameter_sets
            )
            tables = [rows.to_table() for rows in rowsets if rows is not None]
            return Result(_concatenate_results(tables) if tables else None, diagnostics.notices)

    def run(
        self,
        statement: Statement,
        parameters: Mapping[str, Any] | None = None,
        folder: str | PathLike[str] | None = None,
    ) -> Result:
        """Run one statement from `dmxlite.parse`. Its relative paths start at `folder`."""
        if isinstance(statement, str):
            raise InterfaceError("run takes a statement from parse", hint="use execute for text")
        _check_statement(statement)
        return self._run_with_permissions(statement, parameters, folder, self._permissions)

    def _run_with_permissions(
        self,
        statement: Statement,
        parameters: Mapping[str, Any] | None,
        folder: str | PathLike[str] | None,
        permissions: Permissions | None,
    ) -> Result:
        diagnostics = Diagnostics(self.progress)
        with _translate_errors(statement, diagnostics), enforce_permissions(permissions):
            rows = self._start_statement(statement, parameters, folder, diagnostics)
            return Result(None if rows is None else rows.to_table(), diagnostics.notices)

    def stream(
        self,
        statement: str | Statement,
        parameters: Mapping[str, Any] | None = None,
        folder: str | PathLike[str] | None = None,
    ) -> Stream:
        """Run one statement, and compute its rows only as they are read, so that memory stays flat."""
        parsed = _parse_single_statement(statement, "stream") if isinstance(statement, str) else statement
        _check_statement(parsed)
        diagnostics, input_paths = Diagnostics(self.progress), set[Path]()
        with _translate_errors(parsed, diagnostics), enforce_permissions(self._permissions):
            rows = self._start_statement(parsed, parameters, folder, diagnostics, input_paths)

        def iter_batches(rows: Rowset) -> Iterator[Any]:
            with _translate_errors(parsed, diagnostics):
                batches = iter(rows.batches)
                while True:
                    with enforce_permissions(self._permissions):  # the caller runs between batches
                        batch = next(batches, None)
                    if batch is None:
                        return
                    yield batch

        return Stream(
            None if rows is None else Rowset(rows.schema, iter_batches(rows)),
            diagnostics.notices,
            input_paths,
        )

    def _run_statements(
        self, statements: list[Statement], parameters: Mapping[str, Any] | None, script_directory: Path | None
    ) -> Result:
        self._get_store()
        result, notices = Result(), []
        for statement in statements:
            result = self.run(statement, parameters, script_directory)
            notices += result.notices
        result.notices = notices
        return result

    def _start_statement(
        self,
        statement: Statement,
        parameters: Mapping[str, Any] | None,
        folder: str | PathLike[str] | None,
        diagnostics: Diagnostics,
        input_paths: set[Path] | None = None,
    ) -> Rowset | None:
        """Bind and start `statement`. The files that it opens are added to `input_paths`."""
        if folder is not None:
            _check_type("folder", folder, str, PathLike)
        store, variables = self._get_store(), _create_variables(parameters)
        permissions = self._permissions
        folder = folder or (permissions.data_directory if permissions else None)
        base_directory = os.path.abspath(folder) if folder else os.getcwd()
        rows: Rowset | None = None

        def create_context(catalog: Catalog) -> Context:
            return self._create_context(catalog, variables, diagnostics, base_directory, input_paths)

        def change_catalog(catalog: Catalog) -> Catalog:
            nonlocal rows
            context = create_context(catalog)
            rows = run_statement(statement, context)
            if permissions is not None:
                check_catalog_change(catalog, context.catalog)
            return context.catalog

        if not changes_catalog(statement):
            return store.read(lambda catalog: run_statement(statement, create_context(catalog)))
        if permissions is None or permissions.can_change_catalog:
            store.change(change_catalog)
        else:  # without the file's write lock, which would block other processes
            store.get_snapshot()
            store.change_session(change_catalog)
        return rows

    def _create_context(
        self,
        catalog: Catalog,
        variables: Variables,
        diagnostics: Diagnostics,
        base_directory: str,
        input_paths: set[Path] | None,
    ) -> Context:
        return Context(
            catalog,
            self._frames,
            variables,
            diagnostics,
            base_directory,
            ENTRY_POINTS,
            catalog_path=self._get_store().path,
            cluster=self._cluster,
            paths_read=set() if input_paths is None else input_paths,
            script_paths=tuple(self.script_paths),
            plan_cache=self._plan_cache,
        )

    def check_output_path(self, path: Path, input_paths: Set[Path] = frozenset()) -> None:
        """Raise if `path` is a catalog, a bound source, a running script or one of `input_paths`."""
        check_output_path(path, self._create_output_context(input_paths))

    def replace_file(self, path: Path) -> AbstractContextManager[Path]:
        """Return a temporary file that atomically replaces `path`, subject to `check_output_path`."""
        return write_atomically(path, self._create_output_context(frozenset()))

    def _create_output_context(self, input_paths: Set[Path]) -> Context:
        catalog = self._get_store().get_snapshot()
        return self._create_context(catalog, Variables({}), Diagnostics(), os.getcwd(), set(input_paths))

    def register(self, name: str, frame: Any) -> None:
        """Let statements read a pandas, Polars or Arrow frame, or a dict of columns, by `name`."""
        self._get_store()
        if not isinstance(name, str):
            raise InterfaceError("a frame's name comes first", hint="write register('name', frame)")
        self._frames = self._frames | {fold_name(name): materialize_frame(frame)}
        self._frame_names = self._frame_names | {fold_name(name): name}

    def unregister(self, name: str) -> None:
        """Forget the frame called `name`, if there is one. Models that it trained stay."""
        _check_type("name", name, str)
        self._frames = {key: frame for key, frame in self._frames.items() if key != fold_name(name)}

    def add_source(self, name: str, location: str | PathLike[str], **options: Any) -> None:
        """Let OPENQUERY(name, ...) read a file, a directory or a database, for this connection only."""
        _check_type("name", name, str)
        _check_type("location", location, str, PathLike)
        source_location = Location(
            os.fspath(location), os.getcwd(), {key.upper(): value for key, value in options.items()}
        )
        try:
            check_location(source_location)
        except Error as error:
            error.redact_variables(VARIABLE_REFERENCE.findall(source_location.text))
            raise
        self._get_store().change_session(
            lambda catalog: catalog.put(DataSource(name, source_location, session=True))
        )
        if permissions := self._permissions:
            self._permissions = permissions._replace(
                granted_locations=(*permissions.granted_locations, source_location),
                variable_names=permissions.variable_names.union(
                    VARIABLE_REFERENCE.findall(source_location.text)
                ),
            )

    def models(self) -> Result:
        """A row per model: Model, Algorithm, Predicts, Cases (NULL until it is trained) and Structure."""
        return Result(listings.list_models(self._get_store().get_snapshot()))

    def structures(self) -> Result:
        """A row per structure: Structure, Cases, Holdout and Models."""
        return Result(listings.list_structures(self._get_store().get_snapshot()))

    def sources(self) -> Result:
        """A row per data source and registered frame: Source, Kind and Location."""
        frames = [self._frame_names.get(key, key) for key in self._frames]
        return Result(listings.list_sources(self._get_store().get_snapshot(), frames))

    def columns(self, name: str) -> Result:
        """A row per column of a model or a structure: Column, Type, Content, Usage and its nested Table."""
        _check_type("name", name, str)
        return Result(listings.list_columns(self._get_store().get_snapshot(), name))

    def schema(self, name: str | None = None) -> str:
        """The DMX that recreates a model, a structure or a data source, untrained; or all of them."""
        if name is not None:
            _check_type("name", name, str)
        return listings.format_definitions(self._get_store().get_snapshot(), name)

    def view(self, model: str, height: int = 640) -> Page:
        """A trained model's viewer. A notebook shows it inline, `height` pixels high; `.html` is the page."""
        _check_type("model", model, str)
        _check_type("height", height, int)
        with TemporaryDirectory() as directory:
            path = Path(directory, "model.html")
            with suppress_error_spans():
                (statement,) = parse(f"EXPORT MINING MODEL {quote_name(model)} TO @path")
                permissions = self._permissions and self._permissions._replace(output_path=path)
                self._run_with_permissions(statement, {"path": str(path)}, None, permissions)
            return Page(path.read_text(encoding="utf-8"), height)

    def cursor(self) -> Cursor:
        """A PEP 249 cursor."""
        self._get_store()
        return Cursor(self)

    def commit(self) -> None:
        """Does nothing on an open connection: each statement commits itself, or changes nothing."""
        self._get_store()

    def rollback(self) -> None:
        """Raises NotSupportedError, so that no caller believes that something was undone."""
        raise NotSupportedError(
            "there is no transaction to roll back", hint="each statement commits itself, or changes nothing"
        )

    def close(self) -> None:
        """Release the catalog. Each statement has been committed already."""
        if self._store is not None:
            self._store.close()
            if self._cluster is not None:
                self._cluster.close()
        self._store, self._frames = None, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _get_store(self) -> Store:
        if self._store is None:
            raise InterfaceError("the connection is closed")
        return self._store


def _check_type(parameter_name: str, value: object, *expected_types: type) -> None:
    if not isinstance(value, expected_types):
        type_names = " or ".join(expected_type.__name__ for expected_type in expected_types)
        raise InterfaceError(f"{parameter_name} must be of type {type_names}, got {type(value).__name__}")


def _check_statement(statement: object) -> None:
    if not isinstance(statement, n.Node):
        raise InterfaceError(
            f"statement must be one of the statements that parse returns, got {type(statement).__name__}"
        )


def _parse_script(text: str) -> list[Statement]:
    if not isinstance(text, str):
        raise InterfaceError(
            f"DMX is text, not a {type(text).__name__}",
            hint="execute_file takes a path, and run takes a statement from parse",
        )
    return _parse_cached(text) if len(text) <= MAX_CACHED_SCRIPT_LENGTH else parse(text)


def _create_variables(parameters: Mapping[str, Any] | None) -> Variables:
    if isinstance(parameters, Mapping):
        try:
            return Variables(parameters)
        except AttributeError:  # a key that is not text
            pass
    elif parameters is None or (isinstance(parameters, tuple | list) and not parameters):
        return Variables({})
    raise InterfaceError("parameters are named", hint="write @name in the text, and pass {'name': value}")


def _evaluate_value_rows(values: n.Values, variables: Variables) -> Iterator[tuple[Any, ...]]:
    for row in values.rows:
        yield tuple(
            evaluate_constant(cell, variables) if isinstance(cell, n.Expression) else cell for cell in row
        )


def _concatenate_results(tables: list[pa.Table]) -> pa.Table:
    """A parameter's type can differ from run to run: NULL, then an integer, then a float."""
    names = tables[0].schema.names
    try:
        unique = [table.rename_columns(deduplicate_names(names)) for table in tables]
        return pa.concat_tables(unique, promote_options="permissive").rename_columns(names)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        raise DataError("the sets of parameters give rows of different types") from None


def _parse_single_statement(text: str, method: str) -> Statement:
    statements = _parse_script(text)
    if len(statements) != 1:
        raise InterfaceError(f"{method} takes exactly one statement", hint="use execute for a script")
    return statements[0]


@contextmanager
def suppress_error_spans() -> Iterator[None]:
    """Remove the span of errors raised inside, since the user never wrote that statement."""
    try:
        yield
    except Error as error:
        error.span = None
        raise


@contextmanager
def _translate_errors(statement: Statement, diagnostics: Diagnostics) -> Iterator[None]:
    """Raise every failure that `statement` can cause as an Error with a span."""
    try:
        try:
            yield
        except BaseException:
            for callback in diagnostics.failure_callbacks:
                callback()
            raise
    except Error as error:
        error.span = error.span or statement.span
        error.redact_variables(diagnostics.variable_names)
        raise
    except MemoryError:
        raise OperationalError("the statement ran out of memory", statement.span) from None
    except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
        if "overflow" not in str(error):
            raise
        raise OperationalError(
            f"one column gathers more than the limit of {limits.MAX_COLUMN_TEXT_BYTES:,} bytes of text",
            statement.span,
            "leave out the long column, or filter the rows first",
        ) from None
