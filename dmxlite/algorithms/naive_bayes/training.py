"""Trains naive Bayes in one pass: a contingency table and a dependency score per input and target."""

import numpy as np

from dmxlite.algorithms.common.counting import count_state_pairs
from dmxlite.algorithms.common.feature_selection import compute_dependence_scores
from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.algorithms.common.scores import ScoreMethod
from dmxlite.algorithms.naive_bayes.dependencies import Dependencies
from dmxlite.algorithms.naive_bayes.model import NaiveBayes
from dmxlite.cases.block import compute_state_offsets
from dmxlite.cases.training import TrainingCases, leaks_target
from dmxlite.common.arrays import take_ragged
from dmxlite.common.identifiers import format_count, format_names

DEPENDENCY_THRESHOLD = "MINIMUM_DEPENDENCY_PROBABILITY"


def train(cases: TrainingCases, parameters: Parameters) -> NaiveBayes:
    space = cases.space
    counts = count_state_pairs(cases.blocks, space.inputs, space.targets)
    input_offsets, target_offsets = compute_state_offsets(space.inputs), compute_state_offsets(space.targets)
    min_score = _compute_log_odds(parameters[DEPENDENCY_THRESHOLD])
    is_default_threshold = DEPENDENCY_THRESHOLD not in parameters.explicit_values
    dependencies, weak_target_names, omitted_input_names = {}, [], []
    for target, start, stop in zip(space.targets, target_offsets, target_offsets[1:], strict=False):
        scores = compute_dependence_scores(counts[:, start:stop], input_offsets, ScoreMethod.K2)
        is_usable = np.array([not leaks_target(attribute, target) for attribute in space.inputs], bool)
        in_content = is_usable & (scores >= min_score)
        # On very few cases no input passes the default threshold, and the content would be empty.
        if is_default_threshold and target.key is None and is_usable.any() and not in_content.any():
            in_content = is_usable
            weak_target_names.append(target.name)
        omitted_input_names += [space.inputs[index].name for index in np.flatnonzero(is_usable & ~in_content)]
        _, rows = take_ragged(input_offsets, np.flatnonzero(is_usable))
        dependencies[target.index] = Dependencies(
            space.input_indices[is_usable], scores[is_usable], counts[rows, start:stop], in_content[is_usable]
        )
    if weak_target_names:
        cases.report.add_notice(
            f"the evidence is weak: no input of {format_names(weak_target_names)} reaches "
            f"{DEPENDENCY_THRESHOLD}, so the content lists all"
        )
    if omitted_input_names:
        cases.report.add_notice(_describe_omitted_inputs(omitted_input_names, len(space.targets)))
    return NaiveBayes(space, dependencies)


def _describe_omitted_inputs(input_names: list[str], target_count: int) -> str:
    if target_count == 1:
        return (
            f"{DEPENDENCY_THRESHOLD} omits {format_count(len(input_names), 'input')} from the content, "
            f"but not from predictions: {format_names(input_names)}"
        )
    return (
        f"{DEPENDENCY_THRESHOLD} omits {format_count(len(input_names), 'pair')} of input and target "
        "from the content, but not from predictions"
    )


def _compute_log_odds(probability: float) -> float:
    """Return the logit of `probability`: -inf for 0 and +inf for 1."""
    with np.errstate(divide="ignore"):
        return float(np.log(probability) - np.log1p(-probability))
