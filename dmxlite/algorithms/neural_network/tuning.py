"""The constants that affect what a network or a logistic regression learns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of one Adam run.

    l2_penalty: of the first layer, per active feature of a case.
    init_scale: the standard deviation of the hidden pre-activations at initialization.
    output_rate_factor: multiplies the output layer's learning rate and divides the hidden layer's; the
        output penalty is divided by its square. A value above 1 suits a noiseless curved boundary, which
        needs large output weights that nearly cancel.
    reweighting_power: a feature's penalty is proportional to its squared weight norm to the minus this
        power. 0 is plain L2 and 0.5 is the group lasso.
    """

    l2_penalty: float
    init_scale: float
    output_rate_factor: float
    reweighting_power: float


@dataclass(frozen=True)
class Tuning:
    """Change a value only if the accuracy suite supports the change."""

    # Sampling: the search runs on a sample in local memory, and only L-BFGS passes read all cases.
    mlp_sample_size: int = 300_000
    linear_sample_size: int = 30_000
    # Wide cases shrink the sample to this many values, but not below `min_sample_size` cases.
    max_sample_cells: int = 6_000_000
    min_sample_size: int = 2000
    # A smaller holdout cannot distinguish a better fit from noise, and is not used.
    min_holdout_size: int = 10
    # Input states times target states. The hidden layer widens with the inputs, so the weight count grows
    # faster than the state count.
    mlp_state_cell_budget: int = 6_000

    # Adam's base learning rate, and the decay rates of its first and second moments.
    learning_rate: float = 0.03
    beta1: float = 0.9
    beta2: float = 0.99
    # The output layer's L2 penalty, per hidden neuron.
    output_l2_penalty: float = 0.001
    # Reweighting multiplies a feature's penalty by at most this, so that an unused feature can recover.
    max_reweighting_factor: int = 100

    # The first candidate of the hyperparameter search.
    default_candidate: Hyperparameters = Hyperparameters(0.12, 1.2, 0.7, 0.5)
    # For a noiseless boundary that depends on few inputs, and for one that curves gently along all inputs.
    low_noise_candidates: tuple[Hyperparameters, ...] = (
        Hyperparameters(0.3, 0.7, 6, 1),
        Hyperparameters(1.5, 0.5, 10, 0),
    )
    # Those are tried only if the default still improved after this many steps: it is then limited by
    # optimization, not by noise.
    low_noise_min_steps: int = 200
    # A later candidate must win on the holdout by this many standard errors.
    candidate_standard_errors: float = 1
    # From this many cases on the data outweigh the penalty, and one candidate is enough.
    large_sample_size: int = 30_000
    large_sample_candidate: Hyperparameters = Hyperparameters(0.5, 1.2, 2, 0.5)
    # Without a holdout there is no early stopping: one lightly penalized run of at least this many steps.
    no_holdout_candidate: Hyperparameters = Hyperparameters(0.03, 1.2, 0.6, 0)
    no_holdout_steps: int = 500

    # Early stopping, in steps without improvement. A flat validation loss may be a plateau, as before XOR
    # is learned; one above `overfit_loss_ratio` times its minimum indicates overfitting.
    plateau_stopping_steps: int = 400
    overfit_stopping_steps: int = 80
    overfit_loss_ratio: float = 1.05
    # A smaller relative change of the validation loss is ignored.
    min_relative_improvement: float = 1e-3
    max_adam_steps: int = 10_000

    # The L-BFGS passes of a network over all cases share a budget of case visits.
    mlp_pass_case_budget: int = 20_000_000
    mlp_min_passes: int = 4
    mlp_max_passes: int = 10
    # With this many cases per weight the passes cannot overfit, so their count is not validated.
    safe_cases_per_weight: int = 10
    # The cases that the preconditioner of those passes is estimated from.
    preconditioner_sample_size: int = 20_000
    # In cases. Damping bounds the step of a weight whose state is too rare to appear in the sample.
    mlp_damping: float = 30
    linear_damping: float = 0.5

    # The L2 penalty without a hidden layer: scikit-learn's default, and the range of the evidence search.
    linear_l2_penalty: float = 1.0
    linear_l2_penalty_range: tuple[float, float] = (1e-4, 1e4)
    # Another penalty is tried if it moves the fit by this many nats per case, and is accepted if it wins
    # on the holdout by this many standard errors.
    min_penalty_effect: float = 5e-4
    penalty_standard_errors: float = 1.5
    # Bounds on the penalty updates and L-BFGS restarts, and on the passes over all cases.
    linear_max_rounds: int = 10
    linear_max_passes: int = 50
    # Convergence tolerances in nats per weight. A weight that is one standard error off costs 0.5.
    coarse_tolerance: float = 2e-3
    fine_tolerance: float = 1e-6
    # Up to this many weights, steps are accurate and cheap enough for the fine tolerance.
    small_model_weight_count: int = 200


TUNING = Tuning()
