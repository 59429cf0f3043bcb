"""Finds algorithms by name, importing only the one that is asked for."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from dmxlite import algorithms
from dmxlite.algorithms.base import Algorithm
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import find_closest, fold_name, quote_name


@cache
def _list_module_names() -> frozenset[str]:
    return frozenset(module.name for module in iter_modules(algorithms.__path__))


def _load_algorithm(module: str) -> Algorithm | None:
    return getattr(import_module(f"{algorithms.__name__}.{module}"), "ALGORITHM", None)


def _normalize_name(name: str) -> str:
    return fold_name(name).removeprefix("microsoft_")


def list_algorithms() -> list[Algorithm]:
    declared = map(_load_algorithm, _list_module_names())
    return sorted(filter(None, declared), key=lambda algorithm: algorithm.name)


@cache
def find_algorithm(name: str) -> Algorithm:
    """Return the algorithm called `name`, ignoring case. The prefix `Microsoft_` is optional."""
    if _normalize_name(name) in _list_module_names() and (
        algorithm := _load_algorithm(_normalize_name(name))
    ):
        return algorithm
    by_name = {
        _normalize_name(alias): candidate
        for candidate in list_algorithms()
        for alias in (candidate.name, *candidate.aliases)
    }
    if _normalize_name(name) in by_name:
        return by_name[_normalize_name(name)]
    match = find_closest(_normalize_name(name), by_name)
    names = ", ".join(candidate.name for candidate in list_algorithms())
    hint = f"did you mean {by_name[match].name}?" if match else f"choose from {names}"
    raise ProgrammingError(f"there is no algorithm {quote_name(name)}", hint=hint)
