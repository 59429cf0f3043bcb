"""Tuning constants of clustering and sequence clustering."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Constants that affect which clusters are found. Variance ratios are relative to the population's."""

    # Estimation
    min_probability: float = 1e-6
    """Floor of a state probability, so that one unseen state cannot rule a cluster out."""
    min_variance_ratio: float = 1e-12
    """Variance floor in double precision, which keeps densities finite."""
    float32_min_variance_ratio: float = 1e-4
    """Variance floor in single precision; below it, rounding errors dominate."""
    min_pooled_variance_ratio: float = 1e-6
    """Variance floor relative to the pooled within-cluster variance."""
    outlier_iqr_ratio: float = 0.1
    """An interquartile range below this many standard deviations indicates outliers, and selects float64."""

    # Convergence
    max_iterations: int = 200
    """Iteration limit on the sample, and on all cases for the non-scalable methods."""
    max_search_iterations: int = 50
    """Iteration limit of each trial fit in the local search."""
    max_scalable_passes: int = 5
    """Limit on passes over all cases for the scalable methods, which start from a converged sample."""
    scalable_em_tolerance_factor: int = 100
    """Multiplies STOPPING_TOLERANCE in those passes."""
    scalable_k_means_tolerance_factor: int = 1000
    """The same for k-means, whose distances are larger than log likelihoods."""
    tolerance_case_count: int = 50_000
    """Above this many cases the tolerance grows in proportion, as the estimation noise does."""
    tolerance_statistic_count: int = 400
    """The same for the number of sufficient statistics."""

    # Initialization
    sample_size: int = 50_000
    """Default sample size of the search."""
    seed_trial_count: int = 3
    """Candidates drawn per seed by greedy k-means++."""
    seed_sharpness: float = 4.0
    """Inverse temperature of the first soft assignment to the seeds."""
    finalist_count: int = 3
    """How many restarts get a second round of iterations."""
    restart_iterations: int = 4
    """Iterations per round, enough to rank the restarts."""

    # Local search
    search_cell_budget: int = 2_000_000
    """Limit on cases times (clusters + dense features), which bounds the cost of a search step."""
    count_selection_sample_size: int = 20_000
    """Cases on which the BIC chooses the cluster count."""
    min_auto_cluster_count: int = 2
    """Smallest cluster count for CLUSTER_COUNT = 0."""
    max_auto_cluster_count: int = 20
    """Largest cluster count for CLUSTER_COUNT = 0."""
    max_swaps: int = 20
    """Limit on add-then-remove moves."""
    max_split_deficit: int = 20
    """How far a split may score below chance and still be tried: the other clusters have not adapted yet."""
    split_iterations: int = 5
    """Iterations that fit a split or birth proposal."""
    min_membership: float = 0.05
    """When a cluster is split, cases with a smaller membership are subsampled and reweighted."""
    birth_trial_count: int = 10
    """Poorly fitted cases around which a new cluster is tried."""
    min_birth_case_count: int = 2_000
    """Smaller samples skip birth moves: a cluster that splits overlook has too few cases there."""
    removal_trial_count: int = 3
    """Cheapest removals that are refitted."""
    merge_trial_count: int = 6
    """Most overlapping cluster pairs that are scored as merges."""
    max_loss_ratio: int = 2
    """A removal with up to this multiple of the smallest loss may still be the best after refitting."""
    redundancy_loss_per_case: float = 1.5
    """A cluster whose removal loses fewer nats per case is redundant, and triggers a larger search."""

    # State budgets
    state_cell_budget: int = 250_000
    """Limit on states times clusters when MAXIMUM_STATES is not set."""
    min_budgeted_cluster_count: int = 10
    """The budget assumes at least this many clusters, because the search holds several candidates."""
    transitions_per_state: int = 4
    """Sequence transitions allowed per budgeted state; they cost the same but are far more numerous."""

    # Anomaly scores. The largest clusters that cover this share of the cases define what is normal, as does
    # any cluster with at least this fraction of the mean size.
    large_cluster_coverage: float = 0.85
    small_cluster_size_ratio: float = 0.75
    # The weight of the pooled distribution in each cluster's, so that a tight cluster is not too strict.
    anomaly_pool_weight: float = 0.4
    # Of the Student's t distribution that rates a continuous value.
    anomaly_degrees_of_freedom: float = 10.0


TUNING = Tuning()
