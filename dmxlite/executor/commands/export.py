"""Executes EXPORT."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.algorithms.base import Model
from dmxlite.cases.attributes import AttributeKind
from dmxlite.cases.codecs import StateCodec
from dmxlite.cases.encoder import Encoder
from dmxlite.cases.redaction import redact_unused_states
from dmxlite.cases.training import select_codecs
from dmxlite.catalog.objects import CatalogObject, DataSource, Lazy, MiningModel, Structure
from dmxlite.common.arrays import unnest
from dmxlite.common.errors import attach_span
from dmxlite.common.identifiers import fold_name, quote_name, quote_string
from dmxlite.executor.commands.atomic_write import write_atomically
from dmxlite.executor.commands.exported_cases import attach_model_cases, reads_all_cases
from dmxlite.executor.context import Context
from dmxlite.planner.commands import plan as p
from dmxlite.storage.entries import write_export
from dmxlite.storage.redaction import (
    can_persist_cases,
    get_binding_text,
    parse_binding_nodes,
)
from dmxlite.syntax import nodes as n
lazy from dmxlite.executor.commands.html_export import build_model_page
lazy from dmxlite.executor.scoring_export import build_pmml, build_sql


def export_model(plan: p.ExportModel, context: Context) -> None:
    with attach_span(plan.span):
        if plan.format == "html":
            text = build_model_page(plan.model, plan.model_span, context)
        else:
            predictor = context.load_predictor(plan.model, plan.model_span)
            build_text = build_sql if plan.format == "sql" else build_pmml
            text = build_text(predictor, plan.settings, context.diagnostics)
        with write_atomically(plan.path, context) as temporary_path:
            temporary_path.write_bytes(text.encode())


def export_catalog(plan: p.ExportCatalog, context: Context) -> None:
    with attach_span(plan.span):
        objects = _collect_objects(plan, context)
        context.diagnostics.begin_task(f"writing {plan.path.name}")
        with write_atomically(plan.path, context, is_catalog_export=True) as temporary_path:
            write_export(temporary_path, objects, plan.path)
    if plan.path.suffix.lower() == ".abf":
        context.diagnostics.add_notice(
            f"{quote_string(plan.path.name)} is a dmxlite catalog file: IMPORT reads it, "
            "but SSAS cannot restore it"
        )


def _collect_objects(plan: p.ExportCatalog, context: Context) -> list[CatalogObject]:
    """Return the objects to write. A SESSION object that the statement names becomes persistent."""
    catalog, full_structures, selected_models = context.catalog, plan.structures, list(plan.models)
    for structure in full_structures:
        for model in catalog.get_models_of(structure):
            if structure.session or not model.session:
                selected_models.append(model)
            elif model not in selected_models:
                context.diagnostics.add_notice(
                    f"left out the SESSION model {quote_name(model.name)}; name it to export it"
                )
    structures, redacted_models = [], dict[MiningModel, MiningModel]()
    for structure in catalog.structures.values():
        models = [model for model in catalog.get_models_of(structure) if model in selected_models]
        drillthrough_models = [model for model in models if model.drillthrough]
        stored = (
            structure.cases.get()
            if structure.cases and (structure in full_structures or drillthrough_models)
            else None
        )
        if stored is not None and not can_persist_cases(stored):
            context.diagnostics.add_notice(
                f"left out the cases of {quote_name(structure.name)}, which are on a cluster"
            )
            stored = None
        if structure in full_structures or any(
            reads_all_cases(model, structure) for model in drillthrough_models
        ):
            structures.append(structure)
        elif models:
            redacted_models |= {model: _redact_model(model) for model in models}
            reduced = _redact_structure(structure, [redacted_models[model] for model in models])
            structures.append(attach_model_cases(reduced, stored, drillthrough_models) if stored else reduced)
    sources = _find_data_sources(structures, context) if plan.includes_dependencies else []
    objects: list[CatalogObject] = [
        *sources,
        *structures,
        *(redacted_models.get(model, model) for model in catalog.models.values() if model in selected_models),
    ]
    return [replace(catalog_object, session=False) for catalog_object in objects]


def _redact_structure(structure: Structure, models: Sequence[MiningModel]) -> Structure:
    """Return `structure` without cases, and with only the states that `models` expose."""
    columns = [column for model in models for column in model.columns]
    declared = structure.declared_states and Lazy.from_value(
        select_codecs(columns, structure.declared_states.get())
    )
    codecs = dict(declared.get() if declared else {})
    for trained_model in filter(None, (model.trained_model for model in models)):
        codecs |= trained_model.get().space.encoder.codecs
    return replace(
        structure, cases=None, codecs=Lazy.from_value(codecs) if codecs else None, declared_states=declared
    )


def _redact_model(model: MiningModel) -> MiningModel:
    if model.trained_model is None:
        return model
    trained_model = model.trained_model.get()
    space = replace(
        trained_model.space, encoder=redact_unused_states(_redact_singleton_states(trained_model))
    )
    return replace(model, trained_model=Lazy.from_value(replace(trained_model, space=space)))


def _redact_singleton_states(trained_model: Model) -> Encoder:
    """Replace with NULL the states that only one case has, in columns that the content never uses."""
    space, nodes = trained_model.space, trained_model.rowset
    distribution_names = unnest(nodes["NODE_DISTRIBUTION"])[1]["ATTRIBUTE_NAME"]
    content_names = {*distribution_names.unique().to_pylist(), *nodes["ATTRIBUTE_NAME"].unique().to_pylist()}
    sources, codecs = [attribute.source for attribute in space.encoder.columns], dict(space.encoder.codecs)
    for attribute in space.attributes:
        codec = codecs.get(attribute.source)
        if (
            isinstance(codec, StateCodec)
            and attribute.codec is codec
            and attribute.kind is AttributeKind.DISCRETE
            and not attribute.is_predictable
            and sources.count(attribute.source) == 1
            and attribute.name not in content_names
            and not pc.match_substring(nodes["NODE_CAPTION"], f"{attribute.name} ").true_count
        ):
            counts = space.marginals.get_counts(attribute)[1:]
            retained_indices = pa.array(
                np.arange(len(counts)), mask=counts < 2
            )  # a mask alone would leave the bytes
            codecs[attribute.source] = replace(codec, values=codec.values.take(retained_indices))
    return replace(space.encoder, codecs=codecs)


def _find_data_sources(structures: Sequence[Structure], context: Context) -> list[DataSource]:
    names = {
        fold_name(name): name
        for binding in filter(None, (structure.binding for structure in structures))
        for node in parse_binding_nodes(binding)
        if isinstance(node, n.OpenQuery)
        for name in [get_binding_text(binding, node.data_source)]
    }
    sources = []
    for key, name in names.items():
        source = context.catalog.sources.get(key)
        if source is not None and not source.session:
            sources.append(source)
        else:
            context.diagnostics.add_notice(
                f"left out the data source {quote_name(name)}: only one made by CREATE DATA SOURCE is "
                "exported"
            )
    return sources
