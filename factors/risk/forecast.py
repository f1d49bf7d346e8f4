"""From past factor and specific returns to one date's forecast. The stocks' covariance is never built."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from sigfactor.factors.block import positions
from sigfactor.factors.cross_section import Matrix
from sigfactor.factors.risk.exposures import Exposures
from sigfactor.factors.risk.factor_risk import factor_covariance
from sigfactor.factors.risk.regression import Returns
from sigfactor.factors.risk.settings import Risk
from sigfactor.factors.risk.specific_risk import principal_components, specific_volatility

FACTOR_DAYS = 756
"""The most days of the factors' returns that a forecast reads."""
SPECIFIC_DAYS = 360
"""The most days of the stocks' specific returns that a forecast reads."""
FEWEST_DAYS = 40
"""The days of returns that a forecast needs."""
STATISTICAL = "statistical "
"""The prefix of a principal component's name, before its number."""
OWN_PART = "the score's own part"
"""The name of the factor that a portfolio's score adds."""
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Forecast:
    """Yearly risk as known at one close.

    Attributes
    ----------
    exposures
        The stocks, and their exposures to the named factors.
    statistical
        Stocks by the principal components that the named factors leave.
    covariance
        Of the named factors and then those.
    specific
        Each stock's specific variance.
    """

    exposures: Exposures
    statistical: Matrix
    covariance: Matrix
    specific: Matrix

    @property
    def factors(self) -> list[str]:
        """The names of all the factors."""
        numbers = range(1, self.statistical.shape[1] + 1)
        return [*self.exposures.factors, *(f"{STATISTICAL}{number}" for number in numbers)]

    def exposures_and_specific(self, symbols: pd.Index) -> tuple[Matrix, Matrix]:
        """The exposures of some `symbols`, as stocks by factors, and their specific variances.

        A stock that the model does not know is an average one.
        """
        matrix = np.hstack([self.exposures.matrix, self.statistical])
        rows = positions(symbols, self.exposures.symbols)
        exposures = matrix.take(rows, axis=0)
        specific = self.specific[rows]
        is_unknown = rows < 0
        if is_unknown.any():
            exposures[is_unknown] = matrix.mean(axis=0)
            specific[is_unknown] = self.specific.mean()
        return exposures, specific

    def scaled(self, scale: float) -> Self:
        """The same forecast, with every volatility times a `scale`."""
        return replace(self, covariance=self.covariance * scale**2, specific=self.specific * scale**2)

    def contributions(self, weights: pd.Series) -> pd.Series:
        """What each factor, and the ``specific`` returns, add to the variance of some `weights` by symbol."""
        matrix, specific = self.exposures_and_specific(weights.index)
        exposure = weights.to_numpy(dtype=float) @ matrix
        of_factors = exposure * (self.covariance @ exposure)
        of_stocks = weights.to_numpy() ** 2 @ specific
        return pd.Series(np.append(of_factors, of_stocks), [*self.factors, "specific"])

    def volatilities(self, weights: pd.DataFrame) -> Matrix:
        """The volatility of each portfolio, given their `weights` as symbols by portfolios."""
        matrix, specific = self.exposures_and_specific(weights.index)
        exposures = weights.to_numpy(dtype=float).T @ matrix
        of_factors = ((exposures @ self.covariance) * exposures).sum(axis=1)
        of_stocks = specific @ weights.to_numpy() ** 2
        return np.asarray(np.sqrt((of_factors + of_stocks).clip(0)))

    def volatility(self, weights: pd.Series) -> float:
        """The volatility of some `weights` by symbol. For differences from a benchmark, it is the tracking error."""
        return float(self.volatilities(weights.to_frame())[0])


@dataclass(frozen=True, eq=False)
class ScoredForecast(Forecast):
    """A forecast whose last factor is `OWN_PART`.

    An optimiser loads on whatever part of its score the other factors leave, and takes that for independent bets on
    many stocks. But those stocks gain and lose together, as the score works or fails.

    Attributes
    ----------
    own_part
        The exposures to that factor, by symbol. Any other stock has none.
    """

    own_part: pd.Series

    @classmethod
    def adding(cls, forecast: Forecast, own_part: pd.Series, variance: float) -> Self:
        """A `forecast` with one more factor, given the exposures to this `own_part` and its yearly `variance`."""
        covariance = block_diag(forecast.covariance, np.array([[variance]]))
        return cls(forecast.exposures, forecast.statistical, covariance, forecast.specific, own_part)

    @property
    def factors(self) -> list[str]:
        """The names of all the factors."""
        return [*super().factors, OWN_PART]

    def exposures_and_specific(self, symbols: pd.Index) -> tuple[Matrix, Matrix]:
        """The exposures of some `symbols`, as stocks by factors, and their specific variances."""
        matrix, specific = super().exposures_and_specific(symbols)
        # Any other symbol gets the position -1, and so the last entry.
        own_part = np.append(self.own_part.to_numpy(), 0.0)[positions(symbols, self.own_part.index)]
        return np.column_stack([matrix, own_part]), specific


def least_risk(exposures: Matrix, covariance: Matrix, specific: Matrix, targets: Matrix) -> Matrix:
    """The inverse of the stocks' covariance times each target, by Woodbury's identity.

    Each column of the result is the portfolio of the least risk for its sum of weights times that target.

    Parameters
    ----------
    exposures, covariance, specific
        The risk model: stocks by factors, factors by factors, and each stock's specific variance.
    targets
        Stocks by targets, such as expected returns.
    """
    volatility = np.sqrt(specific.clip(_LEAST_VARIANCE))[:, None]
    scaled_exposures = exposures * (1 / volatility)
    scaled_targets = targets / volatility
    inner = np.eye(len(covariance)) + covariance @ (scaled_exposures.T @ scaled_exposures)
    correction = scaled_exposures @ np.linalg.solve(inner, covariance @ (scaled_exposures.T @ scaled_targets))
    return np.asarray((scaled_targets - correction) / volatility)


def forecast(exposures: Exposures, past: Returns, settings: Risk, days_per_year: float) -> Forecast | None:
    """The risk as known at one close, or None if there are too few returns before it.

    Parameters
    ----------
    exposures
        Those at that close.
    past
        The returns up to it.
    settings
        The half-lives and the adjustments.
    days_per_year
        Turns daily variances into yearly ones.
    """
    factor_returns = _days_with_returns(past.factors.tail(FACTOR_DAYS), pd.Index(exposures.factors))
    if len(factor_returns) < FEWEST_DAYS or exposures.symbols.empty:
        return None
    specific_returns = _days_with_returns(past.specific.tail(SPECIFIC_DAYS), exposures.symbols)

    of_named = factor_covariance(factor_returns, settings) * days_per_year
    volatility = specific_volatility(specific_returns, exposures, settings) * np.sqrt(days_per_year)
    loadings = principal_components(specific_returns, exposures.is_estimated, settings)
    in_common = (loadings**2).sum(axis=1)
    return Forecast(
        exposures=exposures,
        statistical=loadings * volatility[:, None],
        covariance=block_diag(of_named, np.eye(loadings.shape[1])),
        specific=volatility**2 * (1 - in_common),
    )


def _days_with_returns(returns: pd.DataFrame, columns: pd.Index) -> Matrix:
    """Days by these `columns` of some `returns`, without the days on which all of them are NaN."""
    places = positions(columns, returns.columns)
    if returns.columns.empty:
        return np.empty((0, len(columns)))
    table = returns.to_numpy().take(places, axis=1)
    table[:, places < 0] = np.nan
    is_empty = np.isnan(table).all(axis=1)
    return np.ascontiguousarray(table[~is_empty] if is_empty.any() else table)
