"""`.show`: renders a model as text, from its content rowset and from DMX queries."""

from collections.abc import Callable, Iterator

from dmxlite import Connection
from dmxlite.algorithms.base import View
from dmxlite.algorithms.registry import find_algorithm
from dmxlite.common.display import sanitize_line
from dmxlite.common.identifiers import format_count
from dmxlite.shell.model_content import ModelContent
from dmxlite.shell.renderers.additive import render_additive_model
from dmxlite.shell.renderers.clusters import render_clusters, render_sequence_clusters
from dmxlite.shell.renderers.forecasts import render_forecasts
from dmxlite.shell.renderers.formulas import render_regressions
from dmxlite.shell.renderers.naive_bayes import render_naive_bayes
from dmxlite.shell.renderers.networks import render_network
from dmxlite.shell.renderers.primitives import Viewport
from dmxlite.shell.renderers.rules import render_rules
from dmxlite.shell.renderers.trees import render_outline, render_trees
from dmxlite.shell.terminal import BOLD, DIM, colorize

type Renderer = Callable[[ModelContent, Viewport], Iterator[str]]

RENDERERS: frozendict[View, Renderer] = frozendict(
    {
        View.OUTLINE: render_outline,
        View.TREES: render_trees,
        View.REGRESSION: render_regressions,
        View.CONDITIONAL_PROBABILITIES: render_naive_bayes,
        View.NETWORK: render_network,
        View.CLUSTERS: render_clusters,
        View.SEQUENCE_CLUSTERS: render_sequence_clusters,
        View.SCORE_TABLES: render_additive_model,
        View.RULES: render_rules,
        View.FORECASTS: render_forecasts,
    }
)


def render_model(connection: Connection, name: str, width: int | None) -> str:
    """Render the model `name` in its algorithm's view. `width` is the terminal's; None omits nothing."""
    content = ModelContent(connection, name, abbreviates_edges=True)
    subtitle = f"{content.algorithm}, {format_count(content.case_count, 'case')}"
    lines = RENDERERS[find_algorithm(content.algorithm).view](content, Viewport(width))
    return "\n".join([f"{colorize(sanitize_line(content.name), BOLD)}  {colorize(subtitle, DIM)}", *lines])
