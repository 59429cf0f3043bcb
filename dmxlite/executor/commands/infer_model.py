"""CREATE MINING MODEL m PREDICT target FROM source: chooses the columns from the data, and trains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.base import Algorithm, View
from dmxlite.catalog.definitions import format_column_definition
from dmxlite.common.arrays import is_table, unnest
from dmxlite.common.columns import Column, ContentType, DataType, Usage
from dmxlite.common.conversions import get_data_type
from dmxlite.common.errors import DataError, ProgrammingError, attach_span
from dmxlite.common.identifiers import match_name, quote_name
from dmxlite.executor.commands.catalog_commands import create_model
from dmxlite.executor.commands.column_names import NameHint
from dmxlite.executor.commands.column_profiles import (
    MAX_CLASS_COUNT,
    MAX_DISCRETE_VALUE_COUNT,
    MIN_ROW_COUNT,
    SAMPLE_ROWS,
    ColumnProfile,
    profile_column,
    read_typed_table,
    report_non_numeric_values,
)
from dmxlite.executor.commands.redefinition import rejoin_structure
from dmxlite.executor.commands.train import train_from_structure, train_models
from dmxlite.executor.context import Context
from dmxlite.executor.query import open_source
from dmxlite.io.source import TableSource
from dmxlite.planner.commands import plan as p
from dmxlite.planner.commands.definitions import bind_create_model
from dmxlite.planner.commands.training import bind_insert
from dmxlite.syntax import nodes as n
from dmxlite.syntax import parse
from dmxlite.syntax import statements as s
from dmxlite.syntax.source_text import get_source_text
lazy from dmxlite.executor.commands.baskets import choose_thresholds, define_basket_columns
lazy from dmxlite.executor.commands.task_inference import infer_task
lazy from dmxlite.executor.derived_source import append_derived_columns


def _infer_target_column(profile: ColumnProfile, algorithm: Algorithm) -> Column:
    """Return a target's definition. A continuous target is DOUBLE, since LONG would round estimates."""
    if profile.type is None:
        raise DataError(f"the target {quote_name(profile.name)} holds no values that a model can predict")
    is_class = (
        profile.is_integer
        and profile.distinct_count <= MAX_CLASS_COUNT
        and profile.distinct_count * 2 <= profile.non_null_count
    )
    type: DataType
    if profile.type in (DataType.TEXT, DataType.BOOLEAN):
        type, content = profile.type, ContentType.DISCRETE
    elif (is_class or profile.is_code) and ContentType.DISCRETE in algorithm.targets:
        type, content = DataType.LONG if profile.is_integer else DataType.DOUBLE, ContentType.DISCRETE
    else:
        type = DataType.DATE if profile.type is DataType.DATE else DataType.DOUBLE
        content = (
            ContentType.CONTINUOUS if ContentType.CONTINUOUS in algorithm.targets else ContentType.DISCRETIZED
        )
    return Column(profile.name, type, content, usage=Usage.PREDICT)


def _infer_input_column(profile: ColumnProfile, algorithm: Algorithm, is_regression: bool) -> Column | str:
    """Return an input's definition, or the reason to exclude it."""
    if not profile.non_null_count:
        return "empty"
    if profile.type is None:
        return "not a type that a model reads"
    if profile.is_constant:
        return "constant"
    if profile.is_identifier or profile.is_free_text:
        return "an identifier" if profile.is_identifier else "free text or an identifier"
    if profile.type in (DataType.TEXT, DataType.BOOLEAN):
        is_supported = ContentType.DISCRETE in algorithm.inputs
        return Column(profile.name, profile.type, ContentType.DISCRETE) if is_supported else "not a number"
    if profile.is_code and ContentType.DISCRETE in algorithm.inputs:
        return Column(
            profile.name, DataType.LONG if profile.is_integer else DataType.DOUBLE, ContentType.DISCRETE
        )
    if profile.is_code and not profile.is_binary:
        return "a code, not a quantity"
    if profile.is_binary and ContentType.DISCRETE in algorithm.inputs and not is_regression:
        return Column(profile.name, DataType.LONG, ContentType.DISCRETE)
    # DOUBLE, so that a later 40.5 in a column that held only integers still predicts.
    type = DataType.DATE if profile.type is DataType.DATE else DataType.DOUBLE
    if ContentType.CONTINUOUS in algorithm.inputs:
        return Column(
            profile.name, type, ContentType.CONTINUOUS, regressor=is_regression and type is DataType.DOUBLE
        )
    if profile.distinct_count <= MAX_DISCRETE_VALUE_COUNT:
        return Column(profile.name, profile.type, ContentType.DISCRETE)
    return Column(profile.name, type, ContentType.DISCRETIZED)


def _infer_nested_table(name: str, column: pa.ChunkedArray, usage: Usage) -> Column | str:
    """Return a table keyed by its only text or integer column, ignoring the foreign key; or a reason."""
    offsets, rows = unnest(column.slice(0, SAMPLE_ROWS).combine_chunks())
    first_row_indices = offsets[:-1][np.diff(offsets) > 0]
    candidates = [
        field
        for field, values in zip(rows.schema, rows.columns, strict=True)
        if get_data_type(field.type) in (DataType.TEXT, DataType.LONG)
        and (
            rows.num_columns == 1
            or not values.take(np.repeat(first_row_indices, np.diff(offsets)[np.diff(offsets) > 0])).equals(
                values
            )
        )
    ]
    keys = [field for field in candidates if get_data_type(field.type) is DataType.TEXT] or candidates
    if len(keys) != 1:
        return "no one column names its rows"
    key = Column(keys[0].name or "Item", get_data_type(keys[0].type) or DataType.TEXT, ContentType.KEY)
    return Column(name, DataType.TABLE, ContentType.TABLE, (key,), usage=usage)


def _find_key(
    source: n.Source, table: pa.Table, profiles: Sequence[ColumnProfile], targets: Sequence[int]
) -> int | None:
    """Return the index of the first unique identifier. A model with a nested table needs some key."""
    candidates = [
        index
        for index, profile in enumerate(profiles)
        if index not in targets
        and profile.is_unique
        and (profile.is_integer or profile.type is DataType.TEXT)
    ]
    keys = [index for index in candidates if profiles[index].is_identifier]
    if any(map(is_table, table.schema.types)):
        appends = source.appends if isinstance(source, n.Shape) else ()
        related = {match_name(append.parent_column.text, table.column_names) for append in appends}
        keys += [
            index for index in candidates if index in related or NameHint.BASKET in profiles[index].hints
        ]
        keys += [index for index in candidates if profiles[index].type is DataType.TEXT]
        # Too few rows for `is_row_number`, but they are numbered from 0 or 1.
        keys += [
            index for index in candidates if profiles[index].starts_at_origin and len(table) < MIN_ROW_COUNT
        ]
    return next(iter(keys), None)


def _infer_columns(
    table: pa.Table,
    profiles: Sequence[ColumnProfile],
    targets: Sequence[int],
    key_index: int | None,
    algorithm: Algorithm,
) -> tuple[list[Column], dict[str, str]]:
    """Return the model's columns in source order, and the reason for each excluded column."""
    tables = {index for index, field in enumerate(table.schema) if is_table(field.type)}
    target_columns = {
        index: _infer_target_column(profiles[index], algorithm) for index in targets if index not in tables
    }
    is_regression = algorithm.supports_regressors and any(
        column.content is ContentType.CONTINUOUS for column in target_columns.values()
    )
    columns, excluded = [], {}
    for index, profile in enumerate(profiles):
        column: Column | str
        if index in tables:
            column = _infer_nested_table(
                profile.name, table.column(index), Usage.PREDICT if index in targets else Usage.INPUT
            )
        elif index == key_index:
            column = Column(
                profile.name, DataType.LONG if profile.is_integer else DataType.TEXT, ContentType.KEY
            )
        else:
            column = target_columns.get(index) or _infer_input_column(profile, algorithm, is_regression)
        if isinstance(column, Column):
            columns.append(column)
        elif index in targets:
            raise DataError(
                f"cannot predict {quote_name(profile.name)}: {column}", hint="declare the model's columns"
            )
        else:
            excluded[profile.name] = column
    return columns, excluded


def _infer_series_columns(
    table: pa.Table, profiles: Sequence[ColumnProfile], targets: Sequence[int], algorithm: Algorithm
) -> tuple[list[Column], dict[str, str]]:
    """The only date column, or else integer column, is KEY TIME. Text or code columns are series keys."""
    non_targets = [profile for index, profile in enumerate(profiles) if index not in targets]
    times = (
        [profile for profile in non_targets if profile.type is DataType.DATE]
        or [profile for profile in non_targets if profile.is_consecutive]
        or [profile for profile in non_targets if profile.type is DataType.LONG and not profile.is_code]
        or [profile for profile in non_targets if profile.type is DataType.LONG]
    )
    names = [profile for profile in non_targets if profile.type is DataType.TEXT]
    if not names and len(times) == 1 and not times[0].is_unique:
        names = [
            profile
            for profile in non_targets
            if profile.is_code and not profile.is_unique and profile not in times
        ]
    if len(times) != 1:
        raise ProgrammingError(
            "to infer a time series, the source needs one date column",
            hint="select only it, the series keys and the targets, or declare the model's columns",
        )
    # Of several candidates, one that tells no rows apart, such as a promotion flag, is not a key.
    for candidate in names[::-1]:
        others = [profile for profile in names if profile is not candidate]
        key_names = [profile.name for profile in (*times, *others)]
        if others and len(table.select(key_names).group_by(key_names).aggregate([])) == len(table):
            names = others
    columns = [Column(times[0].name, times[0].type or DataType.DATE, ContentType.KEY_TIME)]
    columns += [
        Column(profile.name, DataType.LONG if profile.is_integer else DataType.TEXT, ContentType.KEY)
        for profile in names
    ]
    columns += [_infer_target_column(profiles[index], algorithm) for index in targets]
    return columns, {
        profile.name: "not predicted" for profile in non_targets if profile not in (*times, *names)
    }


def _reject_order_lines(profiles: Sequence[ColumnProfile], columns: Sequence[Column]) -> None:
    """Raise if the source has one row per order line, since no two items would share a case."""
    targets = [column for column in columns if column.is_predictable]
    if (
        len(targets) != 1
        or targets[0].content is not ContentType.DISCRETE
        or any(column.is_table for column in columns)
    ):
        return
    repeated = [
        profile
        for profile in profiles
        if 1 < profile.distinct_count < profile.non_null_count
        and (profile.is_integer or profile.type is DataType.TEXT)
        and profile.name != targets[0].name
    ]
    # A column named just Order or Transaction with few values is a category, such as the kind of payment.
    baskets = [
        profile
        for profile in repeated
        if NameHint.BASKET in profile.hints
        and (profile.hints != NameHint.BASKET or profile.distinct_count > MAX_DISCRETE_VALUE_COUNT)
    ]
    if not any(column.is_key for column in columns):
        baskets += [
            profile
            for profile in repeated
            if profile.is_identifier or (NameHint.SERIAL in profile.hints and profile.has_high_cardinality)
        ]
    if baskets:
        key, item = quote_name(baskets[0].name), quote_name(targets[0].name)
        raise ProgrammingError(
            f"the source has several rows for each {key}, and association rules need a case per basket",
            hint=f"write PREDICT {item} PER {key}; "
            f"for rules among a row's own columns, select them without {key}",
        )


def _require_input(columns: Sequence[Column], reasons: str) -> None:
    """Raise an error unless some column can be an input. Several targets are inputs for each other."""
    attributes = [column for column in columns if not column.is_key]
    if len(attributes) > 1 or any(column.is_table or not column.is_predictable for column in attributes):
        return
    causes = [f"{quote_name(column.name)} is the key" for column in columns if column.is_key]
    causes += [f"left out were {reasons}"] * bool(reasons)
    raise ProgrammingError(
        "; ".join(["the model has no input column", *causes]),
        hint="add an input column to the source, or declare the model's columns",
    )


def _add_default_settings(using: s.Using, algorithm: Algorithm) -> s.Using:
    """Return `using` with each of the algorithm's `inferred_parameters` that it does not set."""
    span, names = using.span, {setting.name.key for setting in using.parameters}
    defaults = (
        n.Setting(span, n.Name(span, name, name.lower()), n.Literal(span, value))
        for name, value in algorithm.inferred_parameters.items()
        if name.lower() not in names
    )
    return replace(using, parameters=(*using.parameters, *defaults))


def _exclude_target_inputs(
    plan: p.InferModel, columns: Sequence[Column]
) -> tuple[list[Column], dict[str, str]]:
    """Return `columns` without the inputs of a derived target, which leak it, and the reason for each."""
    reasons = {
        plan.source.columns[position].name: f"the target {quote_name(derivation.name)} is derived from it"
        for index, derivation in enumerate(plan.derivations, len(plan.source.columns))
        if index in plan.target_indices
        for position in derivation.input_positions
    }
    excluded = {
        column.name: reasons[column.name]
        for column in columns
        if column.name in reasons and not column.is_key and not column.is_predictable
    }
    return [column for column in columns if column.name not in excluded], excluded


def infer_model(plan: p.InferModel, context: Context) -> None:
    statement, algorithm, targets = plan.statement, plan.algorithm, plan.target_indices
    source = open_source(plan.source, context)
    with attach_span(statement.source.span):
        context.diagnostics.begin_task("reading the source")
        table = read_typed_table(source, algorithm is not None and ContentType.KEY_TIME in algorithm.inputs)
        if plan.derivations:
            table = append_derived_columns(table, plan.derivations, context.variables)
        if algorithm is None:
            algorithm, table = infer_task(source, table, targets)
        is_series = ContentType.KEY_TIME in algorithm.inputs
        report_non_numeric_values(table, context.diagnostics)
        profiles = list(map(profile_column, table.column_names, table.columns, strict=True))
        if plan.item_name:
            columns, excluded = define_basket_columns(table, plan.item_name), dict[str, str]()
        elif is_series:
            columns, excluded = _infer_series_columns(table, profiles, targets, algorithm)
        else:
            key_index = _find_key(statement.source, table, profiles, targets)
            columns, excluded = _infer_columns(table, profiles, targets, key_index, algorithm)
        if plan.derivations:
            columns, leaked = _exclude_target_inputs(plan, columns)
            excluded |= leaked
        if algorithm.view is View.RULES:
            _reject_order_lines(profiles, columns)
        reasons = ", ".join(f"{quote_name(name)} ({reason})" for name, reason in excluded.items())
        if not is_series:
            _require_input(columns, reasons)
    span = statement.name.span
    definitions = tuple(
        s.ColumnDefinition(span, column, tuple(s.ColumnDefinition(span, child) for child in column.columns))
        for column in columns
    )
    try:
        declaration = s.CreateModel(
            span,
            statement.name,
            statement.replace,
            statement.session,
            definitions,
            _add_default_settings(statement.using, algorithm),
            transform_columns=statement.transform_columns,
        )
        create_model(bind_create_model(declaration, context, is_inferred=True), context)
    except ProgrammingError as error:
        error.message += f"; left out were {reasons}" * bool(reasons)
        raise
    context.diagnostics.add_notice(
        "columns chosen: "
        + ", ".join(" ".join(format_column_definition(column).split()) for column in columns)
    )
    if reasons:
        context.diagnostics.add_notice(f"columns left out: {reasons}")
    # The stored binding rereads the source; this first run reuses the rows in memory.
    text = f"INSERT INTO MINING MODEL {statement.name} FROM {get_source_text(statement)}"
    (loading,) = parse(text)
    assert isinstance(loading, s.Insert)
    table_source = TableSource(table)
    source_node = replace(plan.source, columns=table_source.columns)
    training = bind_insert(replace(loading, name=statement.name), context, source_node)
    assert isinstance(training, p.Train)
    if algorithm.view is View.RULES and (plan.item_name or plan.algorithm is None):
        train_models(replace(training, models=(), shared_structure=None), context, table_source)
        (model,) = training.models
        stored = context.load_cases(context.catalog.get_structure_of(model), span)
        train_from_structure(choose_thresholds(model, algorithm, stored, context.diagnostics), span, context)
        if training.shared_structure:
            rejoin_structure(model.name, training.shared_structure, context)
    else:
        train_models(training, context, table_source)
