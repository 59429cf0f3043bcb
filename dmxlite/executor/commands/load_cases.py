"""Reads a source into the cases or the declared states of a structure."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from dmxlite.cases.codec_fitting import fit_codecs
from dmxlite.cases.coercion import record_time_zones
from dmxlite.cases.fingerprint import compute_fingerprint
from dmxlite.cases.stored_cases import Holdout, StoredCases, TypedBatch, create_typed_batch, split_holdout
from dmxlite.catalog.objects import Lazy, Structure, get_current_time
from dmxlite.common.arrays import NumberedBatch, create_empty_batch, iter_numbered_batches
from dmxlite.common.columns import Column, flatten_columns
from dmxlite.common.errors import ProgrammingError, Span, attach_span
from dmxlite.common.identifiers import quote_name
from dmxlite.executor.column_mapping import align_to_structure
from dmxlite.executor.context import Context
from dmxlite.executor.query import open_source
from dmxlite.expressions.scope import Variables
from dmxlite.io.readers.frames import is_frame
from dmxlite.io.source import Source
from dmxlite.planner.binder import bind_source
from dmxlite.planner.column_mapping import (
    ColumnMapping,
)
from dmxlite.planner.commands import plan as p
from dmxlite.planner.commands.training import bind_load_cases
from dmxlite.planner.sources import Derive
from dmxlite.runtime.blocks import Blocks, LocalBlocks
from dmxlite.runtime.thread_pool import map_in_order
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse
from dmxlite.syntax import statements as s
lazy from dmxlite.executor.derived_source import TransformedSource
lazy from dmxlite.executor.distribute import distribute


def load_cases(plan: p.LoadCases, context: Context, source: Source | None = None) -> None:
    """Replace the cases of `plan.structure`. `source` holds the rows, if the caller has read them."""
    structure, statement, node = plan.structure, plan.statement, plan.source
    source = source or open_source(node.source if isinstance(node, Derive) else node, context)
    if isinstance(node, Derive):
        source = derived = TransformedSource(source, node.derivations, context.variables)
    zoned_columns, cases = _read_cases(plan, structure.columns, source, structure.holdout, context)
    structure = replace(structure, columns=zoned_columns)
    if isinstance(node, Derive) and (transform := structure.transform):
        input_types = derived.input_types | transform.input_types
        structure = replace(structure, transform=replace(transform, input_types=input_types))
    declared_states = structure.declared_states.get() if structure.declared_states else {}
    with attach_span(statement.name.span):
        cases = replace(cases, codecs=fit_codecs(cases, structure.columns, declared_states))
    is_lost_on_close = context.catalog_path is not None and not isinstance(cases.blocks, LocalBlocks)
    loaded_structure = replace(
        structure,
        processed=get_current_time(),
        binding=plan.binding,
        case_fingerprint=compute_fingerprint(cases) if is_lost_on_close else None,
        cases=Lazy.from_value(cases),
        case_count=cases.case_count,
        test_count=cases.test_count,
        codecs=Lazy.from_value(cases.codecs),
    )
    context.catalog = context.catalog.put(loaded_structure)


def reload_from_binding(structure: Structure, span: Span, context: Context) -> None:
    binding = structure.binding
    if binding is None:
        raise ProgrammingError(
            f"structure {quote_name(structure.name)} has no cases, and no source to load them from",
            span,
            "name a source, as in INSERT INTO m FROM 'file.csv'",
        )
    (statement,) = parse(binding.statement, f"the stored binding of {structure.name}")
    assert isinstance(statement, s.Insert) and statement.source is not None
    binding_context = replace(
        context, base_directory=binding.base_directory, variables=Variables(binding.variables)
    )
    source = bind_source(statement.source, binding_context)
    plan = bind_load_cases(
        statement, structure, binding.columns or structure.columns, source, binding, binding_context
    )
    load_cases(plan, binding_context)
    context.catalog = binding_context.catalog


def declare_states(plan: p.LoadCases, context: Context) -> None:
    """Execute INSERT INTO ... COLUMN_VALUES."""
    structure = plan.structure
    columns = tuple(map(_to_nullable, structure.columns))
    _, values = _read_cases(plan, columns, open_source(plan.source, context), Holdout(), context)
    declared = fit_codecs(
        values, structure.columns, structure.declared_states.get() if structure.declared_states else {}
    )
    structure = replace(
        structure, declared_states=Lazy.from_value(declared), codecs=Lazy.from_value(declared)
    )
    if structure.cases is not None:
        cases = structure.cases.get()
        cases = replace(cases, codecs=fit_codecs(cases, structure.columns, declared))
        structure = replace(structure, cases=Lazy.from_value(cases), codecs=Lazy.from_value(cases.codecs))
    context.catalog = context.catalog.put(structure)


def _to_nullable(column: Column) -> Column:
    return replace(column, not_null=False, columns=tuple(map(_to_nullable, column.columns)))


def _read_cases(
    plan: p.LoadCases, columns: tuple[Column, ...], source: Source, holdout: Holdout, context: Context
) -> tuple[tuple[Column, ...], StoredCases]:
    """Return the structure's columns with the time zones of the source, and the cases."""
    structure, statement = plan.structure, plan.statement
    with attach_span((statement.source or statement).span):
        context.diagnostics.begin_task(f"reading the cases of {structure.name}")
        zoned_columns, typed = _read_typed_blocks(statement, source, plan.mappings, columns, context)
        key_names = [column.name for column in structure.columns if column.is_key]
        return zoned_columns, split_holdout(typed, holdout, key_names, context.diagnostics)


def _read_typed_blocks(
    statement: s.Insert,
    source: Source,
    mappings: Sequence[ColumnMapping],
    columns: tuple[Column, ...],
    context: Context,
) -> tuple[tuple[Column, ...], Blocks[TypedBatch]]:
    def get_zoned_columns(schema: pa.Schema) -> tuple[Column, ...]:
        if statement.column_values and any(column.time_zone for column in flatten_columns(columns)):
            return columns
        return record_time_zones(
            columns, align_to_structure(create_empty_batch(schema), mappings, columns).schema.types
        )

    def convert_batch(columns: Sequence[Column], numbered_batch: NumberedBatch) -> TypedBatch:
        return create_typed_batch(
            columns, align_to_structure(numbered_batch.batch, mappings, columns), numbered_batch.first_row
        )

    assert statement.source is not None
    requests = [mapping.request.infer_time_zones() for mapping in mappings]
    # A catalog file stores only the binding of distributed cases, so rows that cannot be reread stay local.
    if (
        context.cluster is not None
        and not isinstance(statement.source, n.Values | n.Singleton)
        and (context.catalog_path is None or _is_rereadable(statement.source, context))
    ):
        schema, partitions = distribute(source, requests, context.cluster, context.diagnostics)
        zoned_columns = get_zoned_columns(schema)
        return zoned_columns, partitions.map(partial(convert_batch, zoned_columns))
    # Each batch is typed on arrival, so the source's text is never fully in memory.
    rows, blocks = source.read(requests), []
    zoned_columns = get_zoned_columns(rows.schema)
    for block in map_in_order(partial(convert_batch, zoned_columns), iter_numbered_batches(rows.batches)):
        blocks.append(block)
        context.diagnostics.report_progress(None)
    return zoned_columns, LocalBlocks(blocks)


def _is_rereadable(source: n.Source, context: Context) -> bool:
    if isinstance(source, n.Shape):
        return all(
            _is_rereadable(child_source, context)
            for child_source in (source.parent, *(append.source for append in source.appends))
        )
    if isinstance(source, n.File):
        return isinstance(source.path, n.Literal) or not is_frame(context.variables.get(source.path))
    return isinstance(source, n.OpenQuery | n.OpenRowset)
