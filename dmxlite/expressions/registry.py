"""The registry type that holds built-in functions and procedures."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

DMX, VBA, EXCEL, SQL = "dmx", "vba", "excel", "sql"
LIBRARIES = (DMX, VBA, EXCEL, SQL)  # in order of precedence


@dataclass(frozen=True)
class Routine[Implementation]:
    """A function or a procedure. A `max_arguments` of None is unlimited.

    An `optional` function exists only for the algorithms that declare it. `is_extension` marks an addition to
    DMX. `column_name` is a function's default output name. `takes_source` allows FROM after a CALL.
    """

    signature: str
    summary: str
    run: Implementation
    min_arguments: int
    max_arguments: int | None
    library: str = DMX
    returns_table: bool = False
    optional: bool = False
    is_extension: bool = False
    column_name: str = "Expression"
    aliases: tuple[str, ...] = ()
    takes_source: bool = False

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]


class Registry[Implementation]:
    """The routines that the modules of a package register. The first lookup imports those modules."""

    def __init__(self, package_name: str) -> None:
        self._package_name = package_name
        self._routines: dict[tuple[str, str], Routine[Implementation]] = {}
        self._is_loaded = False

    def register(
        self, signature: str, summary: str, min_arguments: int, max_arguments: int | None, **details: Any
    ) -> Callable[[Implementation], Implementation]:
        """Return a decorator that registers an implementation. `details` are fields of `Routine`."""

        def add_routine(run: Implementation) -> Implementation:
            routine = Routine(signature, summary, run, min_arguments, max_arguments, **details)
            for name in (routine.name, *routine.aliases):
                self._routines[routine.library, name.lower()] = routine
            return run

        return add_routine

    def find(self, name: str, library: str | None = None) -> Routine[Implementation] | None:
        """Return the routine called `name` in `library`, or by default in the first library that has one."""
        self._load_modules()
        for candidate in (library,) if library else LIBRARIES:
            if routine := self._routines.get((candidate, name.lower())):
                return routine
        return None

    def list_routines(self) -> list[Routine[Implementation]]:
        """Return every routine once, ordered by library and name."""
        self._load_modules()
        routines = set(self._routines.values())
        return sorted(routines, key=lambda routine: (LIBRARIES.index(routine.library), routine.name))

    def _load_modules(self) -> None:
        if not self._is_loaded:
            for module in iter_modules(import_module(self._package_name).__path__):
                import_module(f"{self._package_name}.{module.name}")
            self._is_loaded = True
