"""Each day's factor returns, by regressing the stocks' returns on the exposures of the day before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sigfactor.data.panel import Panel
from sigfactor.factors.cross_section import MIN_STOCKS, Matrix
from sigfactor.factors.risk.exposures import INDUSTRY, Exposures, Styles

_OUTLIER = 15
"""In the regression, a return counts as at most this many median absolute deviations from the day's median."""
_STOCKS_PER_FACTOR = 1.5
"""The fewest stocks for each factor that a day needs to get factor returns."""
_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Returns:
    """Daily returns, split by the factors.

    Attributes
    ----------
    factors, specific
        Days by factors and by symbols, NaN where a factor or a stock was absent.
    explained
        The share of the stocks' weighted squared returns that the factors explain, by day.
    """

    factors: pd.DataFrame
    specific: pd.DataFrame
    explained: pd.Series

    def until(self, date: pd.Timestamp) -> Self:
        """The days up to `date`."""
        return type(self)(self.factors.loc[:date], self.specific.loc[:date], self.explained.loc[:date])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The `parts`, which are of consecutive periods, as one."""
        specific = pd.concat([part.specific for part in parts])
        # A forecast reads the last days, which are then next to each other in memory.
        by_day = np.ascontiguousarray(specific.to_numpy(dtype=float))
        return cls(
            pd.concat([part.factors for part in parts]),
            pd.DataFrame(by_day, specific.index, specific.columns, copy=False),
            pd.concat([part.explained for part in parts]),
        )


def split_returns(
    styles: Styles, panel: Panel, days: pd.DatetimeIndex, kept: pd.DatetimeIndex, first_day: int = 0
) -> tuple[Returns, dict[pd.Timestamp, Exposures]]:
    """The returns of some days, split by the factors, and the exposures at some of their closes.

    Parameters
    ----------
    styles
        Gives the exposures.
    panel
        The market, from the styles' look-back before the `days`.
    days
        Consecutive trading days.
    kept
        The dates whose exposures are wanted.
    first_day
        The position of the panel's first day in the store's calendar.
    """
    dates = panel.dates
    first, last = dates.get_indexer(days[[0, -1]]).tolist()
    rows = range(max(first - 1, 0), last + 1)
    close = panel.adjusted_close.to_numpy()
    factors = {}
    explained = {}
    kept_exposures = {}
    specific = np.full((len(days), len(panel.symbols)), np.nan)
    for row, (columns, exposures) in zip(rows, styles.exposures_by_date(panel, dates[rows], first_day), strict=True):
        if dates[row] in kept:
            kept_exposures[dates[row]] = exposures
        if row == last:
            break
        next_day = dates[row + 1]
        returns = close[row + 1, columns] / close[row, columns] - 1
        is_used = exposures.is_estimated & np.isfinite(returns)
        names = exposures.factors
        if is_used.sum() < max(MIN_STOCKS, _STOCKS_PER_FACTOR * len(names)):
            continue
        returns = returns[is_used]
        matrix = exposures.matrix.compress(is_used, axis=0)
        size = exposures.size[is_used]
        slopes = _regress(returns, matrix, size, np.array([name.startswith(INDUSTRY) for name in names]))
        residuals = returns - matrix @ slopes
        factors[next_day] = dict(zip(names, slopes, strict=True))
        specific[row + 1 - first, columns[is_used]] = residuals
        explained[next_day] = _explained(returns, residuals, size)
    split = Returns(
        factors=pd.DataFrame([factors.get(day, {}) for day in days], days, dtype=float),
        specific=pd.DataFrame(specific, days, panel.symbols, copy=False),
        explained=pd.Series(explained, dtype=float).reindex(days),
    )
    return split, kept_exposures


def _regress(returns: Matrix, exposures: Matrix, size: Matrix, is_industry: np.ndarray) -> Matrix:
    """Least squares weighted by the root of market value, in which the industries' cap-weighted returns sum to zero."""
    weighted = exposures.T * (np.sqrt(size) / np.sqrt(size).sum())
    industry_shares = (size @ exposures / size.sum()) * is_industry
    # The last row and column are the constraint and its Lagrange multiplier.
    system = np.block([[weighted @ exposures, industry_shares[:, None]], [industry_shares, 0]])
    right_side = np.append(weighted @ _without_outliers(returns), 0)
    solution = np.linalg.lstsq(system, right_side, _RANK_TOLERANCE)[0]
    return np.asarray(solution[:-1])


def _without_outliers(returns: Matrix) -> Matrix:
    median = np.median(returns)
    reach = _OUTLIER * np.median(np.abs(returns - median))
    if not reach:
        return returns
    return np.asarray(returns.clip(median - reach, median + reach))


def _explained(returns: Matrix, residuals: Matrix, size: Matrix) -> float:
    """The regression's weighted R-squared. It is NaN on a day when no stock moved."""
    weights = np.sqrt(size)
    with np.errstate(invalid="ignore"):
        return float(1 - (weights @ residuals**2) / (weights @ returns**2))
