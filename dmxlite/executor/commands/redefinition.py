"""Returns a redefined model to its siblings' structure, after it was trained from a source of its own."""

from dataclasses import replace

from dmxlite.cases.fingerprint import compute_fingerprint
from dmxlite.catalog.objects import MiningModel, Structure
from dmxlite.common.identifiers import fold_name, format_names, quote_name
from dmxlite.executor.context import Context


def rejoin_structure(name: str, shared: Structure, context: Context) -> None:
    """Move model `name` back to `shared`, unless that would change the cases that trained its siblings."""
    catalog = context.catalog
    model: MiningModel = catalog.models[fold_name(name)]
    model_structure = catalog.get_structure_of(model)
    trained_names = [sibling.name for sibling in catalog.get_models_of(shared) if sibling.trained_model]
    if trained_names and _get_fingerprint(model_structure) != _get_fingerprint(shared):
        context.diagnostics.add_notice(
            f"the source differs from the cases that trained {format_names(trained_names)}, so "
            f"{quote_name(name)} now has its own structure {quote_name(model_structure.name)}"
        )
        return
    reloaded = replace(model_structure, name=shared.name, implicit=shared.implicit, created=shared.created)
    context.catalog = catalog.remove(model_structure).put(reloaded, replace(model, structure=shared.name))


def _get_fingerprint(structure: Structure) -> str | None:
    return compute_fingerprint(structure.cases.get()) if structure.cases else structure.case_fingerprint
