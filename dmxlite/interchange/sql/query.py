"""Builds the scoring query: the table's columns, then each prediction and its probability."""

from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from dmxlite.cases.attributes import Attribute
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.identifiers import quote_name
from dmxlite.interchange.outputs import DerivedInput, ExportOutput, collect_inputs
from dmxlite.interchange.sql.builders import Sql
from dmxlite.interchange.sql.dialects import Dialect
from dmxlite.interchange.sql.model_writer import ModelWriter
from dmxlite.interchange.sql.steps import StepBuilder

_PROBABILITY_SUFFIX = " Probability"


def build_scoring_query(
    outputs: Sequence[ExportOutput],
    dialect: Dialect,
    table: str,
    prefix: str,
    diagnostics: Diagnostics,
    state_codes: Mapping[Attribute, int] = frozendict(),
    derived_inputs: Mapping[str, DerivedInput] = frozendict(),
) -> str:
    """`state_codes` has the state of a target whose probability is an extra result."""
    source = dialect.parse_table_name(table)
    input_names = [attribute.column for attribute in collect_inputs(*(form for _, form in outputs))]
    input_names += [name for column in derived_inputs.values() for name, _ in column.inputs.values()]
    steps = StepBuilder(dialect, input_names)
    writer, used_names = ModelWriter(steps, derived_inputs), set[str]()
    results: list[Sql] = []
    for output in outputs:
        for value, stem, suffix in _write_results(writer, output, prefix, state_codes.get(output.target)):
            name = _reserve_name(stem, suffix, used_names, dialect)
            if name != stem + suffix:
                diagnostics.add_notice(
                    f"renamed {quote_name(stem + suffix)} to {quote_name(name)} for {dialect.title}"
                )
            results.append(exp.Alias(this=value, alias=dialect.quote_identifier(name)))
    return (
        steps.build_query(source, results).sql(dialect.name, copy=False, pretty=True, comments=False) + "\n"
    )


def _write_results(
    writer: ModelWriter, output: ExportOutput, prefix: str, state_code: int | None
) -> Iterator[tuple[Sql, str, str]]:
    """Yield each result with the stem and the suffix of its name."""
    columns, stem = writer.write_output(output), prefix + output.target.name
    yield columns.prediction, stem, ""
    yield columns.probability, stem, _PROBABILITY_SUFFIX
    if state_code is not None and columns.write_state_probability:
        state_stem = f"{stem} {output.target.labels[state_code]}"
        yield columns.write_state_probability(state_code), state_stem, _PROBABILITY_SUFFIX


def _reserve_name(stem: str, suffix: str, used_names: set[str], dialect: Dialect) -> str:
    """Add a unique name to `used_names` and return it. `stem` is truncated to the dialect's limit."""
    count, numbered_suffix = 1, suffix
    while (
        not dialect.is_valid_length(stem + numbered_suffix) or (stem + numbered_suffix).lower() in used_names
    ):
        if dialect.is_valid_length(stem + numbered_suffix):
            count += 1
            numbered_suffix = f"{suffix}_{count}"
        else:
            stem = stem[: min(len(stem) - 1, 128)]
    used_names.add((stem + numbered_suffix).lower())
    return stem + numbered_suffix
