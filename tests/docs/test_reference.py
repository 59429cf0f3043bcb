"""docs/reference.md is generated from the registries; `pytest --update-golden` rewrites it."""

from pathlib import Path

from dmxlite.algorithms.registry import list_algorithms
from dmxlite.common.conversions import format_value
from dmxlite.common.limits import LIMITS
from dmxlite.executor.procedures import list_procedures
from dmxlite.expressions.calls import DMX, EXCEL, VBA, list_functions
from dmxlite.expressions.registry import SQL
from dmxlite.expressions.windows import WINDOW_FUNCTIONS
from dmxlite.planner.binder_rowsets import SYSTEM_ROWSETS

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


def format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def format_code(text):
    return f"`{text}`" if text else ""


def get_short_name(algorithm):
    return algorithm.name.removeprefix("Microsoft_").replace("_", " ")


def format_summary(entry):
    return entry.summary + " *Ours.*" * entry.is_extension


def format_algorithm_sections():
    for algorithm in list_algorithms():
        kinds = (", ".join(sorted(entry)) for entry in (algorithm.inputs, algorithm.targets))
        yield f"### {algorithm.name}"
        yield "{}\n\nInputs: {}. Targets: {}.".format(algorithm.description, *kinds)
        yield format_table(
            ["Parameter", "Default", "Range", "Effect"],
            [
                [
                    format_code(entry.name),
                    "" if entry.default is None else format_code(format_value(entry.default)),
                    entry.range,
                    entry.description,
                ]
                for entry in algorithm.parameters
            ],
        )


def format_supporting_algorithms(function):
    return (
        ", ".join(get_short_name(entry) for entry in list_algorithms() if function.name in entry.functions)
        if function.optional
        else ""
    )


def build_reference():
    libraries = {
        name: [entry for entry in list_functions() if entry.library == name]
        for name in (DMX, VBA, EXCEL, SQL)
    }
    sections = [
        "# Reference",
        "Generated from the registries by `pytest --update-golden`. *Ours* marks an addition to DMX.",
        "## Algorithms",
        *format_algorithm_sections(),
        "## Mining functions",
        format_table(
            ["Function", "Result", "Only for"],
            [
                [format_code(entry.signature), format_summary(entry), format_supporting_algorithms(entry)]
                for entry in libraries[DMX]
            ],
        ),
        "## VBA functions",
        "Call them as `Len(x)` or `VBA!Len(x)`. A NULL argument gives NULL, except in `IsNull`, `IIf` and `Coalesce`.",
        format_table(
            ["Function", "Result"],
            [[format_code(entry.signature), format_summary(entry)] for entry in libraries[VBA]],
        ),
        "## Excel functions",
        "Where VBA has the same name, write `Excel!Log(x)`.",
        format_table(
            ["Function", "Result"],
            [[format_code(entry.signature), entry.summary] for entry in libraries[EXCEL]],
        ),
        "## SQL functions",
        "All are *ours*, as are the aggregates `COUNT`, `SUM`, `AVG`, `MIN` and `MAX`. Aggregates skip NULLs and take `DISTINCT`.",
        format_table(
            ["Function", "Result"],
            [[format_code(entry.signature), entry.summary] for entry in libraries[SQL]],
        ),
        "## Window functions",
        "All are *ours*, and need [`OVER (...)`](queries.md#window-functions).",
        format_table(
            ["Function", "Result"],
            [
                [format_code(f"{name.upper()}({entry.parameters})"), entry.summary]
                for name, entry in WINDOW_FUNCTIONS.items()
            ],
        ),
        "## Procedures",
        format_table(
            ["CALL", "Result"],
            [[format_code(entry.signature), format_summary(entry)] for entry in list_procedures()],
        ),
        "## Schema rowsets",
        "\n".join(f"- `$SYSTEM.{name}`" for name in SYSTEM_ROWSETS),
        "## Limits",
        "A statement that passes one of these is refused at once.",
        format_table(
            ["Limit", "At most"], [[description, f"{size:,}"] for description, size in LIMITS.items()]
        ),
    ]
    return "\n\n".join(sections) + "\n"


def test_the_reference_is_current(request):
    if request.config.getoption("--update-golden"):
        PAGE.write_text(build_reference(), encoding="utf-8")
    assert PAGE.read_text(encoding="utf-8") == build_reference()


def test_an_algorithm_lists_only_functions_that_exist():
    optional = {entry.name for entry in list_functions() if entry.optional}
    assert {name for algorithm in list_algorithms() for name in algorithm.functions} == optional
