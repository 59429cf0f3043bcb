"""The Dependencies tab: a directed graph from input attributes to the targets that they predict."""

from collections.abc import Iterable
from typing import NamedTuple

from dmxlite.viewer.tabs import Tab

MAX_LINKS = 150


class Link(NamedTuple):
    source: str
    target: str
    strength: float


def build_dependency_tab(links: Iterable[Link], strength_label: str, omitted_count: int = 0) -> Tab:
    """Build the tab from the strongest `links`.

    `strength_label` says what a link's strength measures. `omitted_count` is the number of weaker links that
    the caller has already dropped.
    """
    tab = Tab("dependencies", "Dependencies")
    ranked = sorted((link for link in links if link.strength > 0), key=lambda link: -link.strength)
    tab.data = {"links": tab.select_first(ranked, MAX_LINKS, "weaker link"), "meaning": strength_label}
    tab.record_omission(omitted_count, "weaker link")
    return tab
