"""The constants that affect which tree is grown and what it predicts. Gains and penalties are in nats."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Chunk sizes and other constants that only affect speed are in the modules that use them."""

    # Deep nodes have almost no prior mass, and a score with less than this stops the tree far too early.
    min_prior_mass: float = 3.0

    # A categorical feature needs this many states to be split into two subsets. SSAS makes no such split, so
    # a model with fewer than `large_model_cases` makes one only where a multiway split would fragment it.
    small_model_min_subset_states: int = 16
    large_model_min_subset_states: int = 4
    large_model_cases: int = 50_000

    # The multiple-testing correction for the number of features grows with log10(cases / this value),
    # because a larger tree has more nodes at which to find a false positive.
    multiple_testing_cases: int = 10_000
    min_multiple_testing_weight: float = 0.25
    # A one-versus-rest split pays no multiple-testing correction for up to this many states.
    uncorrected_state_count: int = 8

    # The number of consecutive splits without net gain that a large node may make, as XOR requires.
    lookahead_depth: int = 3
    # Multiplies that depth until the first split with net gain, since the alternative is an unsplit tree.
    initial_lookahead_factor: int = 4
    # The gain by which the best pair of features must exceed the maximum expected by chance.
    interaction_margin: float = 3.0
    max_interaction_features: int = 500
    # The share of a node's cases that each child of a split on an interacting feature must have.
    min_interaction_child_share: float = 0.3

    # A classification tree with at most this many cases has too few leaves to rank cases by, so its split
    # penalty is discounted: by up to `max_fit_discount` if it explains most of the target's entropy.
    max_discounted_cases: int = 2_000
    max_fit_discount: float = 7.0
    # Each pair is (the discount at 0 cases, the case count at which it reaches 0). The second applies to a
    # tree without any significant split, whose target may be pure noise.
    small_sample_discount: tuple[float, int] = (4.0, 1_000)
    unsplit_discount: tuple[float, int] = (2.5, 250)
    # How far the root split of such a tree may fall short of its penalty.
    max_root_deficit: float = 1.0

    # A leaf is rebinned if it spans at most this many bins of a feature, and so had too few candidate
    # thresholds, and if its best threshold gains this much more than ln(cases).
    max_rebinned_span: int = 3
    min_rebinning_excess_gain: float = 3.0

    # The weight, in cases, of a parent's probabilities in a child's, against overconfident small leaves.
    max_parent_mass: float = 8.0
    # A node with this many cases is not shrunk towards its parent, and has the probabilities of SSAS.
    unshrunk_support: int = 500

    # The split search's cost is cubic in its regressors. Up to `small_search_cases` it takes twice as many.
    max_search_regressors: int = 10
    small_search_cases: int = 20_000
    # Limits the size of a node's formula, against overfitting.
    min_cases_per_regressor: int = 5
    # The weight of the parent's moments in a child's fit, in cases, at equal residual variances.
    parent_prior_cases: int = 30
    # That weight falls linearly to 0 at this many cases per candidate regressor, leaving plain least squares.
    unshrunk_cases_per_regressor: int = 100
    # The root has no ridge penalty from this many cases per candidate regressor.
    unpenalized_cases_per_regressor: int = 30
    # With fewer degrees of freedom, a node's residual variance is too noisy to weaken its prior.
    min_degrees_of_freedom: int = 5
    # How far an estimate may lie outside a node's target range, as a fraction of that range's width.
    extrapolation_margin: float = 0.25


TUNING = Tuning()
