"""Executes CREATE, DROP, RENAME, DELETE and UPDATE."""

from dataclasses import replace

import numpy as np

from dmxlite.cases.fingerprint import compute_fingerprint
from dmxlite.catalog.objects import MiningModel, TemporaryTable
from dmxlite.common.columns import DataType
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.passwords import has_password
from dmxlite.executor.context import Context
from dmxlite.planner.commands import plan as p
lazy from dmxlite.executor.content import load_content
lazy from dmxlite.executor.query import execute_query


def create_structure(plan: p.CreateStructure, context: Context) -> None:
    context.catalog = context.catalog.remove(*plan.replaced).put(plan.structure)


def create_model(plan: p.CreateModel, context: Context) -> None:
    context.catalog = context.catalog.remove(*plan.replaced).put(plan.structure, plan.model)


def clone_model(plan: p.CloneModel, context: Context) -> None:
    structure = plan.structure
    if structure.session:  # the catalog file deletes the original's blobs when the original is replaced
        for blob in (plan.model.trained_model, structure.cases, structure.codecs, structure.declared_states):
            if blob is not None:
                blob.get()
    create_model(plan, context)


def create_temporary_table(plan: p.CreateTable, context: Context) -> None:
    rows = execute_query(plan.query, context).to_table()
    context.catalog = context.catalog.put(TemporaryTable(plan.name, rows))


def create_data_source(plan: p.CreateDataSource, context: Context) -> None:
    if context.catalog_path is not None and has_password(plan.data_source.location.text):
        context.diagnostics.add_notice(
            "the catalog file does not keep the password; write ${VARIABLE} in its place"
        )
    context.catalog = context.catalog.put(plan.data_source)


def drop_objects(plan: p.Drop, context: Context) -> None:
    context.catalog = context.catalog.remove(*plan.objects)


def rename_object(plan: p.Rename, context: Context) -> None:
    target = plan.target
    models = [] if isinstance(target, MiningModel) else context.catalog.get_models_of(target)
    updated_models = [replace(model, structure=plan.new_name) for model in models]
    context.catalog = context.catalog.remove(target).put(replace(target, name=plan.new_name), *updated_models)


def delete_content(plan: p.Delete, context: Context) -> None:
    target = plan.target
    if isinstance(target, MiningModel):
        context.catalog = context.catalog.put(target.to_untrained())
    elif plan.cases_only:
        fingerprint = target.case_fingerprint
        if fingerprint is None and target.cases is not None:
            fingerprint = compute_fingerprint(target.cases.get())
        context.catalog = context.catalog.put(replace(target, cases=None, case_fingerprint=fingerprint))
    else:
        emptied = replace(
            target, processed=None, cases=None, case_count=0, test_count=0, codecs=None, declared_states=None
        )
        context.catalog = context.catalog.put(
            emptied, *(model.to_untrained() for model in context.catalog.get_models_of(target))
        )


def update_captions(plan: p.UpdateCaptions, context: Context) -> None:
    content = load_content(plan.model, plan.model_span, context)
    row_indices = np.arange(len(content))
    if plan.predicate:
        row_indices = np.flatnonzero(plan.predicate.evaluate_mask(content, context.variables))
    node_ids = content["NODE_UNIQUE_NAME"].take(row_indices).to_pylist()
    captions = plan.caption.evaluate_as(content, context.variables, DataType.TEXT, row_indices)
    if captions.null_count:
        raise ProgrammingError("a caption cannot be NULL", plan.caption_span)
    if not node_ids:
        context.diagnostics.add_notice("no node matched, so no caption changed")
    new_captions = dict(zip(node_ids, captions.to_pylist(), strict=True))
    context.catalog = context.catalog.put(replace(plan.model, captions=plan.model.captions | new_captions))
