"""The contingency tables that a naive Bayes model stores for one target."""

from typing import NamedTuple

import numpy as np

from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints, Mask
from dmxlite.common.stored_schema import stored


@stored("naive_bayes.dependencies", "scores", "counts", "in_content", input_indices="inputs")
class Dependencies(NamedTuple):
    """The inputs of one target, with their dependency scores (log Bayes factors) and counts.

    counts: (n_input_states, n_target_states), the states of all inputs concatenated.
    Predictions use every input. `in_content` marks those that the content lists; None lists all.
    """

    input_indices: Ints
    scores: Floats
    counts: Ints
    in_content: Mask | None = None

    def select_listed(self, space: AttributeSpace) -> Dependencies:
        """Return only the inputs that the content lists."""
        indices, scores, counts, in_content = self
        if in_content is None:
            return self
        state_counts = np.diff(space.marginals.offsets)[indices]
        return Dependencies(indices[in_content], scores[in_content], counts[in_content.repeat(state_counts)])
