"""The constants that affect which time series model is fitted, and its forecasts. Lengths are in slices."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Change a value only if the accuracy suite supports the change."""

    # Only the most recent slices are used, which bounds the cost of a long series: to detect seasonality,
    # to fit coefficients, and to reconstruct past ARIMA errors for a forecast.
    seasonality_window: int = 3000
    fit_window: int = 5000
    residual_window: int = 10_000

    # Seasonality: the most periods per series; the longest period; the longest one that is tested without
    # being a hint or a calendar cycle.
    max_period_count: int = 3
    max_period: int = 1000
    max_searched_period: int = 400
    # From this AUTO_DETECT_PERIODICITY on, ARIMA may use a calendar cycle that failed the seasonality test.
    weak_period_min_sensitivity: float = 0.5

    # A season that explains more than this fraction of the detrended variance is differenced.
    seasonal_difference_strength: float = 0.45
    # A multiple of a period always explains slightly more but costs more slices, so it must win by this.
    seasonal_strength_margin: float = 0.05
    # The KPSS critical values at the 5% and 0.1% levels. A second difference extrapolates the latest slope
    # indefinitely, so it needs the stricter level.
    kpss_critical_value: float = 0.463
    kpss_strict_critical_value: float = 1.2

    # ARIMA's candidate (AR, MA) orders, simplest first.
    nonseasonal_orders: tuple[tuple[int, int], ...] = (
        (0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (2, 1), (1, 2), (3, 0), (0, 3), (2, 2),
    )  # fmt: skip
    seasonal_orders: tuple[tuple[int, int], ...] = ((0, 0), (0, 1), (1, 0), (1, 1))
    # A nonseasonal series of this length also tries pure AR models up to `max_ar_order`, which capture
    # cycles without a fixed period, such as the sunspot cycle.
    high_order_min_length: int = 100
    max_ar_order: int = 8
    # The AICc penalty per term. At Akaike's 2, one of so many candidates too often wins by chance.
    term_penalty: float = 3.0
    # Up to this length the best candidates are refitted by exact likelihood; beyond it Whittle's is as good.
    exact_likelihood_max_length: int = 400
    exact_likelihood_candidates: int = 8
    # Fisher scoring: the iterations per likelihood; the bound that keeps roots off the unit circle; the
    # largest change of a reflection coefficient; the expected deviance decrease that counts as converged.
    whittle_iterations: int = 8
    exact_iterations: int = 10
    max_reflection: float = 0.98
    max_reflection_step: float = 0.5
    deviance_tolerance: float = 0.02

    # ARTXP's regressors: recent lags or multiples of a period, and lags of other variables.
    max_lag_count: int = 8
    max_cross_terms: int = 3
    # The search for cross terms is quadratic. With more variables, a tree reads only its own series.
    max_cross_variables: int = 200
    # The quantiles tried as split thresholds, and the size limit of a tree.
    threshold_count: int = 7
    max_tree_nodes: int = 63
    # In a short series, many shrunken lags forecast better than the few that pass a significance test. So
    # own lags get a ridge penalty of this many residual variances, and one stays if removing it would raise
    # the residual sum of squares by the fraction `min_lag_contribution`.
    lag_ridge_penalty: float = 8
    min_lag_contribution: float = 0.02
    # Lags are dropped until an error grows by at most this factor per slice.
    max_error_growth: float = 1.01
    # ARTXP stops once its standard error exceeds this many standard deviations of the series.
    instability_stdevs: float = 3

    # The time constant, in steps, of the decay of ARTXP's weight in the blend.
    blend_decay_steps: float = 5
    # Parameter uncertainty multiplies the variance by 1 + (base + per_step * horizon) / length. Calibrated
    # so that 95% prediction intervals cover 90% to 96% of real and simulated series.
    variance_inflation_base: float = 8
    variance_inflation_per_step: float = 6

    # ENSEMBLE: the weights of its members; the blend of ARTXP and ARIMA has the remainder.
    theta_weight: float = 0.375
    damped_weight: float = 0.275
    demand_weight: float = 0.8
    seasonal_demand_weight: float = 0.2
    # A member with this multiple of ARIMA's error variance would only distort a nearly exact fit.
    max_member_variance_ratio: float = 100
    # A nonnegative series with this share of zeros is intermittent demand.
    min_zero_share: float = 0.3
    # The smoothers read this many recent slices, and a damped trend starts on the line through the first few.
    smoothing_window: int = 2000
    initial_slice_count: int = 10
    # The grids of alpha, beta / alpha and phi, and of both rates of TSB.
    level_rates: tuple[float, ...] = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
    trend_rates: tuple[float, ...] = (0.01, 0.1)
    damping_factors: tuple[float, ...] = (0.85, 0.92, 0.98)
    demand_rates: tuple[float, ...] = (0.02, 0.05, 0.1, 0.2)
    # Theta's drift, as a share of the least-squares slope.
    theta_slope_share: float = 0.55
    # Seasonal indices: the weight that a cycle of at least 12 slices loses per cycle of age is 1 minus the
    # decay; the multiplier of the James-Stein shrinkage.
    seasonal_decay: float = 0.8
    seasonal_shrinkage: float = 1.0
    # Seasonality is multiplicative if the minimum exceeds this share of the mean, and the error is below this
    # multiple of the additive one.
    min_multiplicative_ratio: float = 0.01
    additive_margin: float = 1.1

    # Skewness is measured around the mean of this many earlier slices, and must exceed this z-score.
    skewness_window: int = 6
    skewness_z_score: float = 3
    # Regressors: the candidate autocorrelations of the errors, and the harmonics per seasonal period.
    error_autocorrelations: tuple[float, ...] = (0, 0.2, 0.4, 0.6, 0.8, 0.9, 1)
    max_harmonic_count: int = 6

    # Times that fill a smaller fraction of a regular grid are treated as unevenly spaced.
    min_grid_coverage: float = 0.7


TUNING = Tuning()
