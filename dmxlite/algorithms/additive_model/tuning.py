"""The constants that affect which additive model is fitted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """The settings of one run of boosting. It stops after `max_stalled_rounds` without improvement."""

    learning_rate: float
    momentum: float
    max_rounds: int
    max_stalled_rounds: int
    term_fraction: float  # of the terms, updated per round


@dataclass(frozen=True)
class Tuning:
    fold_count: int = 5
    # Above this many cases, the folds train on a sample of half as many, and all cases refine their mean.
    max_fold_cases: int = 50_000
    # Limits cases times target states in the same way.
    max_fold_cells: int = 400_000
    refinement_validation_fraction: float = 0.05

    # Bin counts include Missing. The second of each pair applies from `large_model_cases`.
    max_bins: tuple[int, int] = (64, 128)
    max_pair_bins: tuple[int, int] = (12, 24)
    large_model_cases: int = 10_000

    # The prior covariance of an ordered input's scores: a linear trend, a smooth curve and a random walk.
    linear_weight: float = 0.5
    smooth_weight: float = 1.0
    smooth_length: float = 0.3  # as a fraction of the cases
    random_walk_weight: float = 0.5
    # Each update takes the most likely of these, in squared log odds or in residual variances.
    prior_variances: tuple[float, ...] = (1e-3, 1e-2, 1e-1, 1.0)

    main_schedule: Schedule = Schedule(0.2, 0.6, 150, 6, 0.34)
    pair_schedule: Schedule = Schedule(0.3, 0.7, 150, 6, 0.34)
    refinement_schedule: Schedule = Schedule(0.7, 0.5, 10, 2, 0.5)
    hessian_refresh_rounds: int = 6
    # A round that lowers the validation loss by a smaller fraction counts as stalled.
    min_improvement: float = 5e-4

    # Pairs are formed among this many inputs, those with the largest main effects.
    pair_candidate_inputs: int = 20
    pair_prior_variance: float = 0.01
    min_pair_evidence: float = 1.0  # a log Bayes factor, in nats


TUNING = Tuning()
