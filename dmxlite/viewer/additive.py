"""The tab of an additive model: each term's table of scores."""

from dmxlite.content.additive import read_bins, read_intercepts
from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import HISTOGRAM_TYPES, ContentTree, NodeRecord
from dmxlite.viewer.tabs import MAX_TARGETS, Json, Tab

MAX_TERMS, MAX_BINS = 100, 1000


def build_additive_tab(content: ContentTree) -> Tab:
    tab = Tab("additive", "Terms", {"targets": []})
    for target in tab.select_first(content.find_nodes(NodeType.PREDICTABLE_ATTRIBUTE), MAX_TARGETS, "target"):
        terms = tab.select_first(content.get_children(target), MAX_TERMS, "weaker term")
        tab.data["targets"].append(
            {
                "name": target.attribute,
                "intercepts": list(read_intercepts(content, target).items()),
                "terms": [_serialize_term(content, term, tab) for term in terms],
            }
        )
    return tab


def _serialize_term(content: ContentTree, term: NodeRecord, tab: Tab) -> Json:
    bins = tab.select_largest(read_bins(content, term), MAX_BINS, "rarer bin", lambda bin: bin.support)
    first_bin = content.get_children(term)[0]
    return {
        "name": term.caption,
        "importance": term.score,
        "inputs": [row.name for row in content.get_distribution(first_bin, *HISTOGRAM_TYPES)],
        "bins": [bin._asdict() for bin in bins],
    }
