"""Builds the SQL or PMML text that scores cases with a trained model."""

from collections.abc import Mapping, Sequence

from dmxlite.algorithms.common.export_ir import SupportsClusterExport, SupportsExport, SupportsRuleExport
from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import NotSupportedError, ProgrammingError
from dmxlite.common.identifiers import (
    fold_name,
    format_names,
    normalize_name,
    quote_name,
    quote_string,
    suggest_name,
    unquote_name,
)
from dmxlite.expressions.functions.clusters import CLUSTER, get_cluster_captions
from dmxlite.expressions.predicting import Predictor
from dmxlite.expressions.states import find_state
from dmxlite.interchange.outputs import (
    DerivedInput,
    ExportOutput,
    build_cluster_output,
    build_target_output,
    check_export_size,
    collect_inputs,
    count_exported_values,
)
from dmxlite.interchange.pmml.document import build_rules_document, build_scoring_document
from dmxlite.planner.derived_columns import find_derived_expression
lazy from dmxlite.interchange.sql.query import build_scoring_query
lazy from dmxlite.interchange.sql.registry import DIALECTS


def build_sql(predictor: Predictor, settings: Mapping[str, str], diagnostics: Diagnostics) -> str:
    name = settings.get("DIALECT", "duckdb")
    if fold_name(name) not in DIALECTS:
        raise ProgrammingError(
            f"there is no dialect {quote_string(name)}",
            hint="choose from 'duckdb', 'postgres', 'tsql', 'spark', 'sqlite' and 'mysql'",
        )
    outputs = _build_outputs(predictor, "SQL", settings, diagnostics)
    targets = {output.target.column for output in outputs}
    if input_targets := [
        attribute.column
        for attribute in collect_inputs(*(form for _, form in outputs))
        if attribute.column in targets
    ]:
        diagnostics.add_notice(
            f"the query reads {format_names(input_targets)} as well as predicting it; "
            f"for a table without such a column, add ABSENT = {quote_string(', '.join(input_targets))}"
        )
    table, prefix = settings.get("TABLE", "cases"), settings.get("PREFIX", "")
    state_codes = _find_state_codes(outputs, settings["STATE"]) if "STATE" in settings else {}
    return build_scoring_query(
        outputs,
        DIALECTS[fold_name(name)],
        table,
        prefix,
        diagnostics,
        state_codes,
        _get_derived_inputs(predictor),
    )


def _find_state_codes(outputs: Sequence[ExportOutput], state: str) -> dict[Attribute, int]:
    """Return the code of `state` in each target that has it. At least one must."""
    state_codes, errors = {}, []
    for target in (output.target for output in outputs if not output.target.is_continuous):
        try:
            state_codes[target] = find_state(target, state, None)
        except ProgrammingError as error:
            errors.append(error)
    if not state_codes:
        raise errors[0] if errors else ProgrammingError("STATE needs a discrete or discretized target")
    return state_codes


def build_pmml(predictor: Predictor, settings: Mapping[str, str], diagnostics: Diagnostics) -> str:
    name, algorithm = predictor.name, predictor.algorithm.name
    if derived_names := [
        name for name in _get_derived_inputs(predictor) if predictor.columns[fold_name(name)].is_input
    ]:
        raise NotSupportedError(
            f"the derived column {format_names(derived_names)} cannot be written as PMML",
            hint="export it to a .sql or .dmdb file, or compute the column in the source",
        )
    if not isinstance(predictor.model, SupportsRuleExport):
        return build_scoring_document(
            name, algorithm, _build_outputs(predictor, "PMML", settings, diagnostics)
        )
    if settings:
        raise ProgrammingError(f"association rules are exported whole, so {min(settings)} does not apply")
    return build_rules_document(name, algorithm, predictor.model.export_rules())


def _get_derived_inputs(predictor: Predictor) -> dict[str, DerivedInput]:
    """Return the derived columns by name. An input has the model's name for it, as in a NATURAL join."""
    columns, transform = predictor.columns.values(), predictor.transform
    model_names = {normalize_name(column.source): column.name for column in columns}
    derived_inputs = {}
    for column in columns:
        if transform and (expression := find_derived_expression(transform, column)):
            names = {normalize_name(name): name for name in expression.inputs}
            inputs = {
                key: (model_names.get(key, name), transform.input_types.get(key))
                for key, name in names.items()
            }
            derived_inputs[column.name] = DerivedInput(column.type, expression.syntax, inputs)
    return derived_inputs


def _build_outputs(
    predictor: Predictor, format: str, settings: Mapping[str, str], diagnostics: Diagnostics
) -> list[ExportOutput]:
    model = predictor.model
    if not isinstance(model, SupportsExport):
        others = ".pmml or .dmdb" if isinstance(model, SupportsRuleExport) else ".dmdb"
        raise NotSupportedError(
            f"a {predictor.algorithm.name} model cannot be written as {format}",
            hint=f"export it to a {others} file, or save its predictions with COPY",
        )
    absent = _parse_absent_columns(predictor, settings["ABSENT"]) if "ABSENT" in settings else frozenset()
    absent |= {
        name
        for name, column in _get_derived_inputs(predictor).items()
        if any(input_name in absent for input_name, _ in column.inputs.values())
    }
    targets = _select_targets(predictor, settings.get("TARGET"), diagnostics)
    diagnostics.begin_task(f"writing {quote_name(predictor.name)} as {format}")
    outputs, size = [], 0
    for target in targets:
        if target is None:
            assert isinstance(model, SupportsClusterExport)
            outputs.append(build_cluster_output(model, get_cluster_captions(predictor), absent))
        else:
            outputs.append(build_target_output(model, target, absent))
        check_export_size(size := size + count_exported_values(outputs[-1].form))
    return outputs


def _select_targets(
    predictor: Predictor, target_name: str | None, diagnostics: Diagnostics
) -> list[Attribute | None]:
    """Return the targets to export. None is the cluster, the default only for a model without targets."""
    predictable = [attribute for attribute in predictor.model.space.attributes if attribute.is_predictable]
    scalar_targets: dict[str, Attribute | None] = {
        attribute.name: attribute for attribute in predictable if attribute.layout is StorageLayout.DENSE
    }
    tables = list(
        dict.fromkeys(
            attribute.column for attribute in predictable if attribute.layout is not StorageLayout.DENSE
        )
    )
    cluster = {CLUSTER: None} if isinstance(predictor.model, SupportsClusterExport) else {}
    if target_name is not None:
        target_name = unquote_name(target_name)
        for name, target in (candidates := scalar_targets | cluster).items():
            if fold_name(name) == fold_name(target_name):
                return [target]
        raise ProgrammingError(
            f"{quote_name(target_name)} is not a case-level target of model {quote_name(predictor.name)}",
            hint=suggest_name(target_name, candidates),
        )
    if not scalar_targets and not cluster:
        raise NotSupportedError(
            f"the model predicts only the nested table {format_names(tables)}, which a flat row cannot hold",
            hint="export it to a .dmdb file, or save its predictions with COPY",
        )
    if tables:
        diagnostics.add_notice(
            f"left out the predictions for {format_names(tables)}: a flat row cannot hold a nested table"
        )
    return list((scalar_targets or cluster).values())


def _parse_absent_columns(predictor: Predictor, text: str) -> frozenset[str]:
    """Parse a comma-separated list of column names by longest match, since a name may contain commas."""
    segments, column_names = text.split(","), set()
    while segments:
        names = [unquote_name(",".join(segments[:end])) for end in range(1, len(segments) + 1)]
        end = max(
            (end for end, name in enumerate(names, 1) if fold_name(name) in predictor.columns), default=0
        )
        if not end:
            raise ProgrammingError(
                f"model {quote_name(predictor.name)} has no column {quote_name(names[0])}",
                hint=suggest_name(names[0], [column.name for column in predictor.columns.values()]),
            )
        column_names.add(predictor.columns[fold_name(names[end - 1])].name)
        del segments[:end]
    return frozenset(column_names)
