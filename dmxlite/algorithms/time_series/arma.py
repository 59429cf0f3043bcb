"""Fits a batch of stationary ARMA models by maximum likelihood, in the frequency domain.

A model is a product of polynomial factors, each parameterized by reflection coefficients (partial
autocorrelations). Exactly the stationary, invertible models have them in (-1, 1), so the constraint is a box.
Array shapes use B for models, K for coefficients, F for frequencies and n for slices.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints, Mask


class Factor(NamedTuple):
    """A polynomial in B^period. `columns` selects its reflection coefficients."""

    period: int
    is_moving_average: bool
    columns: slice


class Likelihood(NamedTuple):
    """Per model: -2 ln L up to a constant, its (B, F) gradient by the log spectrum, and two estimates."""

    deviance: Floats
    gradient: Floats
    mean: Floats
    variance: Floats


class ArmaFits(NamedTuple):
    reflections: Floats  # (B, K)
    deviance: Floats
    mean: Floats
    variance: Floats


def reflections_to_polynomial(reflections: Floats) -> Floats:
    """Convert (..., p) reflection coefficients to the (..., p + 1) ones of 1 + c1 x + ... + cp x^p."""
    order = reflections.shape[-1]
    coefficients = np.zeros((*reflections.shape[:-1], order + 1))
    coefficients[..., 0] = 1
    for k in range(1, order + 1):
        coefficients[..., 1 : k + 1] += reflections[..., k - 1 : k] * coefficients[..., k - 1 :: -1]
    return coefficients


class Spectra:
    """Evaluates the spectra of models with `factors`, at the frequencies of a real FFT of even `fft_size`."""

    def __init__(self, factors: Sequence[Factor], fft_size: int) -> None:
        self.fft_size = fft_size
        self.weights = np.full(fft_size // 2 + 1, 2 / fft_size)
        self.weights[[0, -1]] /= 2
        frequencies = np.arange(fft_size // 2 + 1) * (2 * np.pi / fft_size)
        self._factors = []
        for factor in factors:
            if order := factor.columns.stop - factor.columns.start:
                cosines = 2 * np.cos(np.outer(np.arange(order + 1) * factor.period, frequencies))
                cosines[0] = 1
                perturbations = np.concatenate([np.zeros((1, order)), np.eye(order), -np.eye(order)])
                self._factors.append((factor, order, cosines, perturbations))

    def __call__(self, reflections: Floats) -> tuple[Floats, Floats]:
        """Return the (B, F) spectra for unit noise variance, and the (B, K, F) derivatives of their logs."""
        spectrum = np.ones((len(reflections), len(self.weights)))
        log_derivatives = np.empty((*reflections.shape, len(self.weights)))
        for factor, order, cosines, perturbations in self._factors:
            # A polynomial's power is quadratic in each reflection, so a central difference is exact.
            coefficients = reflections_to_polynomial(reflections[:, None, factor.columns] + perturbations)
            autocorrelations = np.stack(
                [
                    np.einsum("bkj,bkj->bk", coefficients[..., lag:], coefficients[..., : order + 1 - lag])
                    for lag in range(order + 1)
                ],
                axis=-1,
            )
            power = np.maximum(autocorrelations[:, 0] @ cosines, 1e-12)
            power_differences = (
                autocorrelations[:, 1 : order + 1] - autocorrelations[:, order + 1 :]
            ) @ cosines
            signed_half = 0.5 if factor.is_moving_average else -0.5
            np.multiply(
                power_differences, (signed_half / power)[:, None], out=log_derivatives[:, factor.columns]
            )
            spectrum *= power if factor.is_moving_average else 1 / power
        return spectrum, log_derivatives


# Takes the (B, F) spectra of some models, and their (B,) model indices.
type LikelihoodFunction = Callable[[Floats, Ints], Likelihood]


def create_whittle_likelihood(
    series: Floats, series_indices: Ints, spectra: Spectra, mean_penalty: float
) -> LikelihoodFunction:
    """Return Whittle's approximate likelihood, O(n) per model. Model i fits `series[series_indices[i]]`.

    A mean is included if it lowers the deviance by more than `mean_penalty`, which is then added.
    """
    length = series.shape[1]
    means = series.mean(axis=1) * np.isfinite(mean_penalty)
    periodograms = np.abs(rfft(series - means[:, None], spectra.fft_size)) ** 2 * (spectra.weights / length)

    def evaluate(spectrum: Floats, models: Ints) -> Likelihood:
        ratios, mean = periodograms[series_indices[models]] / spectrum, means[series_indices[models]]
        variance = ratios.sum(axis=1)
        gain = length * np.log1p(mean**2 / (variance * spectrum[:, 0]))
        deviance = length * np.log(variance) + np.minimum(gain, mean_penalty)
        return Likelihood(
            deviance, ratios * (-length / variance)[:, None], mean * (gain >= mean_penalty), variance
        )

    return evaluate


def create_exact_likelihood(
    series: Floats, series_indices: Ints, spectra: Spectra, mean_penalty: float
) -> LikelihoodFunction:
    """Return the exact Gaussian likelihood, O(n^2) per model. See `create_whittle_likelihood`."""
    length = series.shape[1]
    lags, padded_size = np.arange(length), next_fft_size(2 * length)

    def evaluate(spectrum: Floats, models: Ints) -> Likelihood:
        predictor, error_variance, log_determinant = _levinson_durbin(
            irfft(spectrum, spectra.fft_size)[:, :length]
        )
        values = series[series_indices[models]]
        solved_values, solved_ones = _solve_toeplitz(
            predictor, error_variance, np.stack([values, np.ones_like(values)]), padded_size
        )
        sum_of_squares, total = np.einsum("bt,bt->b", solved_values, values), solved_values.sum(axis=1)
        mean = total / solved_ones.sum(axis=1)
        centered_sum = np.maximum(sum_of_squares - mean * total, 1e-12 * np.abs(sum_of_squares))
        has_mean = length * np.log(sum_of_squares / centered_sum) >= mean_penalty
        mean, sum_of_squares = mean * has_mean, np.where(has_mean, centered_sum, sum_of_squares)
        # The sums along the diagonals of the inverse covariance matrix.
        predictor_fft, weighted_fft = rfft(predictor, padded_size), rfft(predictor * lags, padded_size)
        products = irfft(
            np.stack([predictor_fft.conj() * predictor_fft, weighted_fft.conj() * predictor_fft]), padded_size
        )[..., :length]
        diagonals = ((length - lags) * products[0] - 2 * products[1]) / error_variance[:, None]
        determinant_gradient = 2 * rfft(diagonals, spectra.fft_size).real - diagonals[:, :1]
        squares_gradient = (
            np.abs(rfft(solved_values - mean[:, None] * solved_ones, spectra.fft_size)) ** 2
            * (length / sum_of_squares)[:, None]
        )
        deviance = (
            length * np.log(sum_of_squares / length) + log_determinant + np.where(has_mean, mean_penalty, 0)
        )
        gradient = (determinant_gradient - squares_gradient) * spectrum * spectra.weights
        return Likelihood(deviance, gradient, mean, sum_of_squares / length)

    return evaluate


def next_fft_size(min_size: int) -> int:
    """Return an even size of at least `min_size` for which the FFT is fast."""
    return min(
        odd_factor << max(1, (-(-min_size // odd_factor) - 1).bit_length()) for odd_factor in (1, 3, 5)
    )


def _levinson_durbin(covariances: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the last prediction-error filter, its variance and the log determinant of (B, n) covariances."""
    lagged = np.ascontiguousarray(covariances.T)
    predictor, error_variances = np.zeros_like(lagged), np.empty_like(lagged)
    predictor[0], error_variances[0] = 1, lagged[0]
    for k in range(1, len(lagged)):
        product = np.einsum("tb,tb->b", predictor[:k], lagged[k:0:-1])
        reflection = product / error_variances[k - 1]
        predictor[1 : k + 1] -= reflection * predictor[k - 1 :: -1]
        error_variances[k] = error_variances[k - 1] - reflection * product
    return np.ascontiguousarray(predictor.T), error_variances[-1], np.log(error_variances).sum(axis=0)


def _solve_toeplitz(predictor: Floats, error_variance: Floats, vectors: Floats, padded_size: int) -> Floats:
    """Multiply (m, B, n) `vectors` by the inverse covariance matrices, by the Gohberg-Semencul formula."""
    length = predictor.shape[1]
    mirrored = np.zeros_like(predictor)
    mirrored[:, 1:] = predictor[:, :0:-1]
    filters = rfft(np.stack([predictor, mirrored]), padded_size)[:, None]
    halves = filters * rfft(
        irfft(filters.conj() * rfft(vectors, padded_size), padded_size)[..., :length], padded_size
    )
    return np.asarray(irfft(halves[0] - halves[1], padded_size)[..., :length] / error_variance[:, None])


def maximize_likelihood(
    evaluate: LikelihoodFunction,
    spectra: Spectra,
    initial_reflections: Floats,
    free_mask: Mask,
    length: int,
    max_iterations: int,
) -> ArmaFits:
    """Run projected Fisher scoring on the (B, K) reflection coefficients that `free_mask` selects."""
    model_count, bound = len(initial_reflections), TUNING.max_reflection
    best = ArmaFits(
        initial_reflections.copy(), np.full(model_count, np.inf), np.zeros(model_count), np.ones(model_count)
    )
    steps, active_models = np.zeros(initial_reflections.shape), np.arange(model_count)
    for _ in range(max_iterations):
        trial = np.clip(best.reflections[active_models] + steps[active_models], -bound, bound)
        spectrum, log_derivatives = spectra(trial)
        with np.errstate(all="ignore"):  # a nearly singular trial gives NaN, and is rejected
            likelihood = evaluate(spectrum, active_models)
        is_accepted = likelihood.deviance < best.deviance[active_models]
        steps[active_models[~is_accepted]] *= 0.3

        accepted_models = active_models[is_accepted]
        log_derivatives, trial = log_derivatives[is_accepted], trial[is_accepted]
        best.reflections[accepted_models] = trial
        best.deviance[accepted_models] = likelihood.deviance[is_accepted]
        best.mean[accepted_models] = likelihood.mean[is_accepted]
        best.variance[accepted_models] = likelihood.variance[is_accepted]

        gradient = (log_derivatives @ likelihood.gradient[is_accepted, :, None])[..., 0]
        can_move = free_mask[accepted_models] & ~((np.abs(trial) >= bound) & (gradient * trial < 0))
        step = _compute_scoring_step(log_derivatives, spectra.weights, gradient, can_move, length)
        step_norm = np.abs(step).max(axis=1, initial=TUNING.max_reflection_step, keepdims=True)
        steps[accepted_models] = step * (TUNING.max_reflection_step / step_norm)
        is_active = ~is_accepted
        is_active[is_accepted] = -np.einsum("bk,bk->b", step, gradient) > TUNING.deviance_tolerance
        if not len(active_models := active_models[is_active]):
            break
    return best


def _compute_scoring_step(
    log_derivatives: Floats, weights: Floats, gradient: Floats, can_move: Mask, length: int
) -> Floats:
    """Return the (B, K) Fisher scoring step, which is 0 outside `can_move`."""
    information = (
        (log_derivatives * weights) @ log_derivatives.mT * (can_move[:, :, None] & can_move[:, None, :])
    )
    # The ridge keeps the step finite where an AR and an MA factor cancel.
    regularized = length * (information + 0.02 * np.eye(gradient.shape[1]))
    step: Floats = -np.linalg.solve(regularized, (gradient * can_move)[..., None])[..., 0]
    return step
