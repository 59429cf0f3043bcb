"""Trains the models of a structure."""

from dataclasses import replace

from dmxlite.algorithms.registry import find_algorithm
from dmxlite.algorithms.training import collect_resolved_parameters, train_model
from dmxlite.cases.coercion import copy_time_zones
from dmxlite.cases.fingerprint import compute_fingerprint
from dmxlite.catalog.objects import Lazy, MiningModel, get_current_time
from dmxlite.common.access import check_catalog_access
from dmxlite.common.errors import DataError, Span, attach_span
from dmxlite.common.identifiers import format_names, quote_name
from dmxlite.executor.commands.load_cases import load_cases, reload_from_binding
from dmxlite.executor.commands.redefinition import rejoin_structure
from dmxlite.executor.context import Context
from dmxlite.executor.filters import build_case_selector
from dmxlite.io.source import Source
from dmxlite.planner.commands import plan as p
from dmxlite.planner.commands.training import list_trained_siblings
lazy from dmxlite.executor.auto_selection import select_algorithm


def _reload_cases(model: MiningModel, span: Span, context: Context) -> None:
    """Run the binding again. It must return the cases that trained the other models of the structure."""
    previous = context.catalog.get_structure_of(model)
    reload_from_binding(previous, span, context)
    if not (sibling_names := list_trained_siblings(model, context)):
        return
    reloaded = context.catalog.get_structure_of(model)
    is_unchanged = reloaded.case_count == previous.case_count
    if is_unchanged and previous.case_fingerprint is not None:
        fingerprint = reloaded.case_fingerprint or compute_fingerprint(context.load_cases(reloaded, span))
        is_unchanged = fingerprint == previous.case_fingerprint
    if not is_unchanged:
        structure_name = quote_name(previous.name)
        raise DataError(
            f"the source of structure {structure_name} has changed since {format_names(sibling_names)} "
            "read it",
            span,
            f"retrain all its models with INSERT INTO MINING STRUCTURE {structure_name}",
        )


def train_from_structure(model: MiningModel, span: Span, context: Context) -> None:
    """Train on the structure's cases, loading them from its stored binding if it has none."""
    if not context.catalog.get_structure_of(model).session:  # a filtered SESSION model would expose a case
        check_catalog_access("training on a structure that is not a SESSION structure", span)
    if context.catalog.get_structure_of(model).cases is None:
        _reload_cases(model, span, context)
    stored = context.load_cases(context.catalog.get_structure_of(model), span)
    model = replace(
        model, columns=copy_time_zones(model.columns, context.catalog.get_structure_of(model).columns)
    )
    diagnostics, notice_count = context.diagnostics, len(context.diagnostics.notices)
    with attach_span(span):
        if model.is_auto:
            model = select_algorithm(model, stored, diagnostics)
        diagnostics.begin_task(f"training {model.name}")
        algorithm = find_algorithm(model.algorithm)
        trained_model = train_model(
            algorithm,
            model.parameters,
            model.columns,
            stored,
            build_case_selector(model, stored.codecs),
            diagnostics,
            has_case_filter=bool(model.filter),
        )
    diagnostics.notices[notice_count:] = [
        f"{quote_name(model.name)}: {notice}" for notice in diagnostics.notices[notice_count:]
    ]
    trained = replace(
        model.to_untrained(),
        trained_model=Lazy.from_value(trained_model),
        processed=get_current_time(),
        is_redefined=False,
        case_count=trained_model.space.case_count,
        leaderboard=model.leaderboard,
        resolved_parameters=collect_resolved_parameters(algorithm, model.parameters, trained_model),
    )
    context.catalog = context.catalog.put(trained)


def train_models(plan: p.Train, context: Context, source: Source | None = None) -> None:
    """`source` replaces that of `plan.loading` if the caller has already read its rows."""
    if plan.loading:
        load_cases(plan.loading, context, source)
    elif plan.reloads_cases:
        reload_from_binding(plan.structure, plan.span, context)
    for model in plan.models:
        train_from_structure(model, plan.span, context)
    if plan.shared_structure:
        rejoin_structure(plan.models[0].name, plan.shared_structure, context)


def add_model(plan: p.AddModel, context: Context) -> None:
    context.catalog = context.catalog.remove(*plan.replaced).put(plan.model)
    if plan.training:
        train_models(plan.training, context)
