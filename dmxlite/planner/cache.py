"""Reuses the plan of a repeated query for as long as everything that it was bound to is unchanged."""

import threading
from collections import OrderedDict
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dmxlite.catalog.objects import Catalog
from dmxlite.planner.binder import bind_query
from dmxlite.planner.context import BindContext
from dmxlite.planner.external import open_external_source
from dmxlite.planner.node import PlanNode, ProcedureCall
from dmxlite.planner.sources import ExternalSource
from dmxlite.syntax import nodes as n

MAX_CACHED_PLANS = 256
MAX_CACHED_SCRIPT_LENGTH = 20_000  # a plan retains the text and the literals of its script


class _Entry(NamedTuple):
    query: n.Node  # retained so that no other object can take its id
    plan: PlanNode
    frame_names: frozenset[str]
    external_sources: tuple[ExternalSource, ...]


class PlanCache:
    """A thread-safe LRU cache of query plans, keyed by the identities of the catalog and the syntax tree.

    Catalogs are immutable and held weakly, so the plans of a replaced one are released with it. Plans hold
    no frame and no parameter value.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: WeakKeyDictionary[Catalog, OrderedDict[int, _Entry]] = WeakKeyDictionary()

    def get_plan(self, query: n.Select | n.Singleton | n.Call, context: BindContext) -> PlanNode:
        """Return the cached plan of `query` if it is still valid, and otherwise bind it."""
        with self._lock:
            entries = self._entries.setdefault(context.catalog, OrderedDict())
            if entry := entries.get(id(query)):
                entries.move_to_end(id(query))
        if entry and _is_valid(entry, context):
            return entry.plan
        plan = bind_query(query, context)
        nodes = list(plan.walk())
        if (
            len(query.span.script.text) <= MAX_CACHED_SCRIPT_LENGTH
            and not context.variables.affects_plan
            and not any(isinstance(node, ProcedureCall) for node in nodes)
        ):
            sources = tuple(node for node in nodes if isinstance(node, ExternalSource))
            with self._lock:
                entries[id(query)] = _Entry(query, plan, frozenset(context.frames), sources)
                if len(entries) > MAX_CACHED_PLANS:
                    entries.popitem(last=False)
        return plan


def _is_valid(entry: _Entry, context: BindContext) -> bool:
    """Opening the sources costs nothing extra: execution, or the next binding, reuses them."""
    return context.frames.keys() == entry.frame_names and all(
        open_external_source(source.syntax, context).columns == source.columns
        for source in entry.external_sources
    )
