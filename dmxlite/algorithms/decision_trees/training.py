"""Trains a tree for each of a model's targets."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.algorithms.common.regression import parse_forced_regressors
from dmxlite.algorithms.common.scores import ROOT_MASS, ScoreMethod, compute_log_likelihood
from dmxlite.algorithms.decision_trees.binning import MAX_BINS, MAX_NAMED_STATES, BinnedDataset
from dmxlite.algorithms.decision_trees.criteria import ClassificationCriterion, Criterion, RegressionCriterion
from dmxlite.algorithms.decision_trees.fitting import FittedTree, choose_bin_count, select_search_regressors
from dmxlite.algorithms.decision_trees.formulas import fit_formulas
from dmxlite.algorithms.decision_trees.grower import ProgressCallback, TreeGrower
from dmxlite.algorithms.decision_trees.model import DecisionTrees
from dmxlite.algorithms.decision_trees.out_of_core import estimate_capacity, grow_out_of_core, project_block
from dmxlite.algorithms.decision_trees.pruning import (
    TreeNode,
    build_tree,
    list_breadth_first,
    list_unpruned_leaves,
    prune,
)
from dmxlite.algorithms.decision_trees.rebinning import iter_underresolved_leaves
from dmxlite.algorithms.decision_trees.routing import Router
from dmxlite.algorithms.decision_trees.splits import SplitConstraints, SplitMethod
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace, TrainingCases, leaks_target
from dmxlite.common.identifiers import format_count, format_names, quote_name
from dmxlite.runtime.thread_pool import map_in_order

_MIN_THREADED_CASES = 20_000


def train(cases: TrainingCases, parameters: Parameters) -> DecisionTrees:
    space = cases.space
    trainer, trees = _Trainer(cases, parameters), {}
    targets = space.targets
    if len(targets) > 1 and trainer.in_memory_dataset is not None and space.case_count >= _MIN_THREADED_CASES:
        fitted = map_in_order(trainer.fit, targets)
    else:
        fitted = (
            trainer.fit(target, partial(_report_progress, cases, index))
            for index, target in enumerate(targets)
        )
    for index, (target, tree) in enumerate(zip(targets, fitted, strict=True)):
        trees[target.index] = tree
        _report_progress(cases, index, 1.0)
    _report_pooled_states(cases, trainer.constraints)
    _report_unused_regressors(cases, trees)
    return DecisionTrees(space, trees, trainer.constraints.complexity_penalty)


def _report_progress(cases: TrainingCases, finished_count: int, fraction: float) -> None:
    cases.report.report_progress((finished_count + fraction) / len(cases.space.targets))


def _build_constraints(space: AttributeSpace, parameters: Parameters) -> SplitConstraints:
    attribute_count, support = len({*space.inputs, *space.targets}), parameters["MINIMUM_SUPPORT"]
    default_penalty = 0.5 if attribute_count < 10 else 0.9 if attribute_count < 100 else 0.99
    is_large = space.case_count >= TUNING.large_model_cases
    testing_weight = math.log10(space.case_count / TUNING.multiple_testing_cases)
    return SplitConstraints(
        max(math.ceil(round(support * space.case_count if support < 1 else support, 6)), 1),
        parameters["COMPLEXITY_PENALTY"] or default_penalty,
        SplitMethod(parameters["SPLIT_METHOD"]),
        TUNING.large_model_min_subset_states if is_large else TUNING.small_model_min_subset_states,
        min(max(testing_weight, TUNING.min_multiple_testing_weight), 1),
    )


class _Trainer:
    """If all cases fit in memory, they are binned once for all targets, as `in_memory_dataset`."""

    def __init__(self, cases: TrainingCases, parameters: Parameters) -> None:
        space = cases.space
        self.constraints = _build_constraints(space, parameters)
        self._method = ScoreMethod(parameters["SCORE_METHOD"])
        self._forced = parse_forced_regressors(space.encoder.columns, parameters)
        used = sorted({*space.inputs, *space.targets}, key=lambda attribute: attribute.index)
        self._cases, self._capacity = cases, estimate_capacity(space, used)
        self.in_memory_dataset: BinnedDataset | None = None
        if space.case_count <= self._capacity:
            self.in_memory_dataset = self._bin_blocks(
                list(cases.blocks.iter_results(partial(project_block, used))), space.targets, self.constraints
            )
        else:
            self._cases = replace(cases, blocks=cases.blocks.map(partial(project_block, used)))

    def _list_regressors(self, target: Attribute) -> tuple[list[Attribute], list[int]]:
        """Return the candidate regressors of `target`, and the indices of the forced ones among them."""
        continuous_inputs = (
            attribute
            for attribute in self._cases.space.inputs
            if attribute.is_continuous and not leaks_target(attribute, target)
        )
        regressors = [
            attribute
            for attribute in continuous_inputs
            if attribute.is_regressor or attribute.name in self._forced
        ]
        return regressors, [
            index for index, attribute in enumerate(regressors) if attribute.name in self._forced
        ]

    def _bin_blocks(
        self, blocks: list[Block], targets: tuple[Attribute, ...], constraints: SplitConstraints
    ) -> BinnedDataset:
        statistic_counts = (
            RegressionCriterion.count_statistics(len(self._list_regressors(target)[0]))
            if target.is_continuous
            else target.state_count - 1
            for target in targets
        )
        space, case_count = self._cases.space, sum(block.size for block in blocks)
        max_bins = choose_bin_count(
            case_count, max(*statistic_counts, 1), sum(attribute.is_continuous for attribute in space.inputs)
        )
        return BinnedDataset(blocks, space, max_bins, constraints.min_support)

    def fit(self, target: Attribute, report_progress: ProgressCallback = lambda fraction: None) -> FittedTree:
        cases, space = self._cases, self._cases.space
        if self.in_memory_dataset is not None:
            root = self._grow_and_prune(
                target, self.in_memory_dataset, self.constraints, ROOT_MASS, report_progress
            )
        else:
            grow = partial(self._grow_subtree, target)
            root = grow_out_of_core(cases, target, self._capacity, self.constraints, grow, report_progress)
        nodes = list_breadth_first(root)
        tree = build_tree(nodes)
        if target.is_continuous:
            regressors, forced = self._list_regressors(target)
            incomplete = [
                index
                for index, attribute in enumerate(regressors)
                if space.marginals.get_counts(attribute)[0]
            ]
            router = Router(tree, space.attributes)
            return FittedTree(
                tree, *fit_formulas(tree, router, cases.blocks, target, regressors, incomplete, forced)
            )
        counts = np.zeros((len(tree), target.state_count), np.int64)
        counts[:, space.marginals.get_counts(target) > 0] = [node.statistics for node in nodes]
        # Without a mixed leaf there is no evidence of label noise, which is what shrinkage guards against.
        leaf_counts = counts[tree.attribute < 0]
        is_separable = np.count_nonzero(leaf_counts) <= len(leaf_counts)
        return FittedTree(tree, counts, max_parent_mass=0.0 if is_separable else TUNING.max_parent_mass)

    def _grow_subtree(
        self,
        target: Attribute,
        block: Block,
        constraints: SplitConstraints,
        prior_mass: float,
        report_progress: ProgressCallback,
    ) -> TreeNode:
        """Bin `block` separately, and return the pruned tree of its cases."""
        return self._grow_and_prune(
            target,
            self._bin_blocks([block], (target,), constraints),
            constraints,
            prior_mass,
            report_progress,
        )

    def _grow_and_prune(
        self,
        target: Attribute,
        dataset: BinnedDataset,
        constraints: SplitConstraints,
        prior_mass: float,
        report_progress: ProgressCallback,
    ) -> TreeNode:
        values = dataset.get_column(target)
        criterion: Criterion
        if target.is_continuous:
            regressors = select_search_regressors(dataset, target, *self._list_regressors(target))
            criterion = RegressionCriterion(values, regressors, self._method)
        else:
            criterion = ClassificationCriterion(
                values, self._cases.space.marginals.get_counts(target) > 0, self._method
            )
        excluded_features = np.array(
            [leaks_target(feature.attribute, target) for feature in dataset.features], bool
        )
        # No lookahead for a nested key: it has one of hundreds of trees, and pure interactions are rare.
        root = TreeGrower(
            dataset, criterion, constraints, excluded_features, use_lookahead=target.key is None
        ).grow(report_progress, prior_mass)
        is_small = self._cases.space.case_count <= TUNING.max_discounted_cases and not target.is_continuous
        prune(root, constraints.method, _compute_penalty_discount(root) if is_small else 0.0)
        for leaf, block in iter_underresolved_leaves(
            root, dataset, criterion, constraints, self._cases.space
        ):
            leaf.graft(
                self._grow_subtree(target, block, constraints, TUNING.min_prior_mass, lambda fraction: None)
            )
        return root


def _compute_penalty_discount(root: TreeNode) -> float:
    """Return the reduction of each split's penalty, in nats, for a small classification tree.

    Such a tree has too few leaves to rank cases by. Extra splits risk little where the tree explains most
    of its target, and where cases are so few that only the strongest effects pass the full penalty.
    """
    if not root.children:
        return 0.0
    leaves = list_unpruned_leaves(root)
    remaining = compute_log_likelihood(np.array([leaf.statistics for leaf in leaves])).sum()
    unexplained = float(remaining / compute_log_likelihood(root.statistics))
    # The discounts of lookahead splits add up, and would grow a tree on pure noise.
    if len(leaves) == 1 and root.net_gain < -TUNING.max_root_deficit:
        return 0.0
    max_discount, max_cases = TUNING.small_sample_discount if len(leaves) > 1 else TUNING.unsplit_discount
    sample_discount = max_discount * (1 - int(root.statistics.sum()) / max_cases)
    return max(TUNING.max_fit_discount * (1 - 2 * unexplained), sample_discount, 0.0)


def _report_pooled_states(cases: TrainingCases, constraints: SplitConstraints) -> None:
    for attribute in cases.space.inputs:
        if attribute.kind is AttributeKind.DISCRETE and attribute.state_count > MAX_BINS:
            counts = cases.space.marginals.get_counts(attribute)[1:]
            named_count = min(int(np.count_nonzero(counts >= constraints.min_support)), MAX_NAMED_STATES)
            if pooled_count := int(np.count_nonzero(counts)) - named_count:
                cases.report.add_notice(
                    f"splits on {quote_name(attribute.name)} cannot tell its "
                    f"{format_count(pooled_count, 'rarest state')} apart: "
                    f"a state needs MINIMUM_SUPPORT cases "
                    f"and a rank among the {MAX_NAMED_STATES:,} most frequent"
                )


def _report_unused_regressors(cases: TrainingCases, trees: dict[int, FittedTree]) -> None:
    attributes = cases.space.attributes
    for index, fitted in trees.items():
        if fitted.formulas is not None and attributes[index].key is None:
            is_used = fitted.formulas.is_selected[fitted.tree.attribute < 0].any(axis=0)
            if unused := [attributes[regressor].name for regressor in fitted.formulas.regressors[~is_used]]:
                cases.report.add_notice(
                    f"the leaves for {quote_name(attributes[index].name)} leave out "
                    f"{format_count(len(unused), 'regressor')} that would not improve the fit: "
                    f"{format_names(unused)}"
                )
