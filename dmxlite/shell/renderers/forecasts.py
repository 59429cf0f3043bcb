"""Renders a time series model: a sparkline of each forecast, and the equations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from dmxlite.common.columns import ContentType, DataType, Usage
from dmxlite.common.conversions import format_value
from dmxlite.common.display import sanitize_line
from dmxlite.common.identifiers import quote_name
from dmxlite.connection import suppress_error_spans
from dmxlite.content.nodes import NodeType
from dmxlite.content.time_series import read_equations
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.primitives import (
    Viewport,
    format_attribute_value,
    format_heading,
    format_omitted,
)
from dmxlite.shell.terminal import CYAN, colorize

_HORIZON = 12
_MAX_SERIES = 12
_MAX_EQUATIONS = 4
_SPARKLINE_BLOCKS = "▁▂▃▄▅▆▇█"


def render_forecasts(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    if content.find_nodes(NodeType.REGRESSION_TREE):
        yield from viewport.wrap_text(
            "A forecast needs the regressors' future values, from a PREDICTION JOIN."
        )
        yield from _render_equations(content, viewport)
        return
    forecasts = _query_forecasts(content)
    rows = []
    for name in viewport.limit_items(list(forecasts), _MAX_SERIES):
        times, values = zip(*forecasts[name], strict=True)
        first, low, high = (_format_value(value, values) for value in (values[0], min(values), max(values)))
        rows.append(
            [name, format_value(times[0]), first, colorize(_format_sparkline(values), CYAN), low, high]
        )
    yield from format_heading("Forecasts")
    yield from viewport.format_rows(rows, "<<><>>", ["", "from", "next", f"{_HORIZON} steps", "low", "high"])
    yield from format_omitted(len(rows), len(forecasts), "forecast")
    yield from _render_equations(content, viewport)


def _render_equations(content: ModelContent, viewport: Viewport) -> Iterator[str]:
    equations = read_equations(content)
    names = viewport.limit_items(list(equations), _MAX_SERIES)
    for name in names:
        yield from format_heading(name)
        leaves = equations[name].artxp_leaves
        shown_leaves = viewport.limit_items(leaves, _MAX_EQUATIONS)
        for leaf in shown_leaves:
            yield from viewport.wrap_text(f"ARTXP {leaf.description}")
        yield from format_omitted(len(shown_leaves), len(leaves), "equation")
        for root in equations[name].arima_roots:
            yield from viewport.wrap_text(root.caption)
        for node in equations[name].other_nodes:
            if node.type != NodeType.DISTRIBUTION:
                yield from viewport.wrap_text(f"{node.caption}: {node.description}")
    yield from format_omitted(len(names), len(equations), "model")


def _format_sparkline(values: Sequence[Any]) -> str:
    """Return a block character per value. `values` are all numbers or all dates."""
    low, high = min(values), max(values)
    levels = (round((value - low) / (high - low) * 7) if high > low else 0 for value in values)
    return "".join(_SPARKLINE_BLOCKS[level] for level in levels)


def _format_value(value: float | datetime, values: Sequence[Any]) -> str:
    """Format `value` with enough digits to tell the least of `values` from the greatest."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}"
    return format_attribute_value(value, max(values) - min(values))


def _query_forecasts(content: ModelContent) -> dict[str, list[tuple[object, Any]]]:
    """Return the (time, value) steps of each series and predictable column, by label."""
    columns = content.connection.columns(content.name).fetchall()
    keys = [
        quote_name(name)
        for name, _, content_type, _, table in columns
        if content_type == ContentType.KEY and table is None
    ]
    forecasts = defaultdict(list)
    for name, type, _, usage, table in columns:
        if type != DataType.TABLE and usage in (Usage.PREDICT, Usage.PREDICT_ONLY):
            forecast = f"PredictTimeSeries({quote_name(name)}, {_HORIZON})"
            if table is not None:
                forecast = (
                    f"(SELECT $TIME, {quote_name(name)} FROM PredictTimeSeries({quote_name(table)}, "
                    f"{_HORIZON}))"
                )
            with suppress_error_spans():
                query = f"SELECT FLATTENED {', '.join([*keys, forecast])} FROM {quote_name(content.name)}"
                rows = content.connection.execute(query)
            for *series, time, value in rows:
                if value is not None:
                    forecasts[sanitize_line(":".join([*map(format_value, series), name]))].append(
                        (time, value)
                    )
    return forecasts
