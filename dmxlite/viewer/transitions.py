"""The Transitions tab of a sequence clustering model: a Markov chain per cluster."""

from collections.abc import Mapping, Sequence

import numpy as np

from dmxlite.common.arrays import Floats
from dmxlite.content.nodes import NodeType
from dmxlite.content.reading import HISTOGRAM_TYPES, ContentTree, NodeRecord, get_state
from dmxlite.viewer.tabs import Tab

MAX_STATES = 64
_STEP_COUNT = 200  # the horizon over which visits are counted

# (source state, target state, probability). State 0 is the start as a source, and the end as a target.
type Transition = tuple[int, int, float]


def build_transition_tab(content: ContentTree, root: NodeRecord, clusters: Sequence[NodeRecord]) -> Tab:
    """Build the tab for the population and `clusters`, restricted to the most visited states."""
    tab, nodes = Tab("transitions", "Transitions"), (root, *clusters)
    (population,) = content.get_children(root, NodeType.SEQUENCE)
    states = [get_state(row) for row in content.get_distribution(population)]
    state_codes = {state: code for code, state in enumerate(states)}
    chains = [_read_transitions(content, node, state_codes) for node in nodes]
    visits = _compute_expected_visits(chains[0], len(states))
    selected_codes = tab.select_largest(
        range(1, len(states)), MAX_STATES, "rarer state", lambda code: visits[code]
    )
    indices = {code: index for index, code in enumerate([0, *selected_codes])}
    tab.data = {
        "states": [states[code] for code in indices],
        "chains": [
            {
                "name": "All cases" if node is root else node.caption,
                "cases": node.support,
                "visits": _compute_expected_visits(chain, len(states))[list(indices)],
                "steps": [
                    (indices[source], indices[target], probability)
                    for source, target, probability in chain
                    if source in indices and target in indices
                ],
            }
            for node, chain in zip(nodes, chains, strict=True)
        ],
    }
    return tab


def _read_transitions(
    content: ContentTree, parent: NodeRecord, state_codes: Mapping[str | None, int]
) -> list[Transition]:
    """Return the transitions of nonzero probability in the chain of `parent`, a cluster or the root."""
    (sequence,) = content.get_children(parent, NodeType.SEQUENCE)
    # The sequence node holds the initial distribution, and replaces the transition node of state 0.
    return [
        (code, state_codes[get_state(row)], row.probability)
        for code, node in enumerate([sequence, *content.get_children(sequence)[1:]])
        for row in content.get_distribution(node, *HISTOGRAM_TYPES)
        if row.probability
    ]


def _compute_expected_visits(transitions: list[Transition], state_count: int) -> Floats:
    """Return the expected number of visits to each state in the first _STEP_COUNT steps."""
    sources, targets, probabilities = np.array(transitions).reshape(-1, 3).T
    sources, targets = sources.astype(np.intp), targets.astype(np.intp)
    occupancy = (np.arange(state_count) == 0).astype(np.float64)
    visits: Floats = occupancy.copy()
    for _ in range(_STEP_COUNT):
        occupancy = np.bincount(targets, occupancy[sources] * probabilities, state_count).astype(np.float64)
        occupancy[0] = 0
        visits += occupancy
    return visits
