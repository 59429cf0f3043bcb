"""Renders regression formulas."""

from collections.abc import Iterator

from dmxlite.content.formulas import read_formula, round_formula
from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import NodeRecord
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import (
    Viewport,
    format_colored_bar,
    format_heading,
    format_number,
)


def render_regressions(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    """Yield each target's formula and its effects per standard deviation of each regressor."""
    for node in content.find_nodes(NodeType.REGRESSION_TREE):
        _, terms, _, variance, residual_variance, _ = read_formula(content, node)
        fit = f"R² {1 - residual_variance / variance:.3f}, " if variance else ""
        yield from format_heading(
            node.attribute, f"{fit}typical error {format_number(residual_variance**0.5)}"
        )
        yield from format_formula(content, node, viewport)
        effects = {term.name: term.coefficient * term.variance**0.5 for term in terms}
        max_effect = max(map(abs, effects.values()), default=0) or 1
        rows = [
            [
                f"  {name}",
                ("+" if effect > 0 else "") + format_number(effect),
                format_colored_bar(abs(effect) / max_effect),
            ]
            for name, effect in sorted(effects.items(), key=lambda item: -abs(item[1]))
        ]
        yield from [""] * bool(rows) + viewport.format_rows(
            rows, "<><", ["  one standard deviation more of", "adds", ""]
        )


def format_formula(content: ModelContent, node: NodeRecord, viewport: Viewport) -> list[str]:
    """Format the formula of `node` mean-centred, as SSAS does, on a line per term if it is too wide."""
    centre, terms, *_, bounds = round_formula(read_formula(content, node))

    def format_target(value: float) -> str:
        return content.format_date(node.attribute, value, includes_time=True) or _format_coefficient(value)

    parts = [f"  {node.attribute} = {format_target(centre)}"]
    for name, coefficient, mean, _ in terms:
        date = content.format_date(name, mean, includes_time=True)
        parts.append(
            f"{_format_signed(coefficient)}*({name} {f'- {date}' if date else _format_signed(-mean)})"
        )
    line = " ".join(parts)
    fits_one_line = len(line) <= (viewport.width or len(line))
    lines = [line] if fits_one_line else [parts[0], *(f"      {part}" for part in parts[1:])]
    if bounds:
        lower, upper = map(format_target, bounds)
        lines.append(f"      clipped to [{lower}, {upper}]")
    return lines


def _format_coefficient(value: float) -> str:
    """Format all the digits of a rounded `value`. Four digits take no separator, since they may be a year."""
    return f"{value:,.15g}" if abs(value) >= 10_000 else f"{value + 0.0:.15g}"


def _format_signed(value: float) -> str:
    return f"{'-' if value < 0 else '+'} {_format_coefficient(abs(value))}"
