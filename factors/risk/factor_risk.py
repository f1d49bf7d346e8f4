"""The covariance of the named factors' returns."""

from functools import lru_cache

import numpy as np

from sigfactor.factors.cross_section import Matrix
from sigfactor.factors.risk.jacobi import principal_axes
from sigfactor.factors.risk.settings import Risk
from sigfactor.factors.risk.weighting import TINY, day_weights, running_variances

_CORRELATION_LAGS = 2
_SIMULATIONS = 100
_LEAST_EIGENVALUE = 1e-8
"""The floor under an eigenvalue, as a share of the largest."""


def factor_covariance(returns: Matrix, settings: Risk) -> Matrix:
    """The daily covariance, as factors by factors.

    A new factor, as after the industries are recoded, is as volatile as the median one and related to none.

    Parameters
    ----------
    returns
        Days by factors, NaN where a factor was absent.
    settings
        The half-lives, the lags and the adjustments.
    """
    alike = np.ones(returns.shape[1])
    running = running_variances(returns, settings.volatility_half_life, alike, settings.regime_half_life)
    is_known = np.isfinite(running.latest)
    variance = _variances(returns, is_known, settings)
    covariance = _correlations(returns, is_known, settings) * np.sqrt(np.outer(variance, variance))

    weights = day_weights(len(returns), settings.correlation_half_life)
    effective_days = weights.sum() ** 2 / (weights @ weights)
    covariance = _eigen_adjusted(covariance, effective_days, settings.eigen_adjustment)
    return covariance * running.regime


def _variances(returns: Matrix, is_known: np.ndarray, settings: Risk) -> Matrix:
    moments = _newey_west(returns, settings.volatility_half_life, settings.lags)
    weight = day_weights(len(returns), settings.volatility_half_life) @ np.isfinite(returns)
    variance = np.diag(moments) / np.maximum(weight, TINY)
    usual = np.median(variance[is_known]) if is_known.any() else 0.0
    return np.where(is_known, variance, usual)


def _correlations(returns: Matrix, is_known: np.ndarray, settings: Risk) -> Matrix:
    of_known = returns * is_known
    moments = _newey_west(of_known, settings.correlation_half_life, min(settings.lags, _CORRELATION_LAGS))
    scale = np.sqrt(np.where(is_known, np.diag(moments), 1.0))
    return np.asarray(moments / np.outer(scale, scale) + np.diag(~is_known))


def _newey_west(returns: Matrix, half_life: float, lags: int) -> Matrix:
    """Weighted second moments, with Bartlett's weights on the lags. A gap counts as no return."""
    scaled = np.nan_to_num(returns) * np.sqrt(day_weights(len(returns), half_life))[:, None]
    moments = scaled.T @ scaled
    for lag in range(1, lags + 1):
        lagged = scaled[lag:].T @ scaled[:-lag]
        moments += (1 - lag / (lags + 1)) * (lagged + lagged.T)
    return moments


def _eigen_adjusted(covariance: Matrix, days: float, strength: float) -> Matrix:
    """The covariance with its eigenvalues corrected for bias.

    An estimate understates the smallest, which an optimiser seeks out.

    Estimates from as many `days` are drawn from it, to measure by how much.
    """
    variances, directions = np.linalg.eigh(covariance)
    if not strength or len(variances) < 2 or variances[-1] <= 0:
        return covariance
    variances = variances.clip(_LEAST_EIGENVALUE * variances[-1])
    days = max(days, 2 * len(variances))
    falling = variances[::-1]
    squares = principal_axes(_roots_of_estimates(len(variances), days) * np.sqrt(falling)[:, None]) ** 2
    drawn_variances = squares.sum(axis=1)
    true_variances = falling @ squares / drawn_variances
    ratios = np.take_along_axis(true_variances / drawn_variances, drawn_variances.argsort(), axis=1)
    bias = np.sqrt(ratios.mean(axis=0))
    adjusted = variances * (1 + strength * (bias - 1)) ** 2
    return np.asarray((directions * adjusted) @ directions.T)


@lru_cache(maxsize=4)
def _roots_of_estimates(factors: int, days: float) -> Matrix:
    """Draws by factors by factors: the Cholesky factors of covariances that are estimated from so many `days`.

    The returns are independent, with a variance of 1. The factors are in reverse, as `principal_axes` likes them.
    """
    from scipy.stats import wishart

    estimates = np.asarray(wishart.rvs(days, np.eye(factors), _SIMULATIONS, np.random.default_rng(0))) / days
    return np.asarray(np.linalg.cholesky(estimates[:, ::-1, ::-1]))
