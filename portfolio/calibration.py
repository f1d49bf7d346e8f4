"""By how much an optimised portfolio's risk has run above the model's forecast, which later forecasts allow for.

An optimiser finds the model's errors, and the stocks' exposures drift from those that it hedged. No model of one day's
covariance sees that, but the portfolio's own past does.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sigfactor.backtest import Ledger
from sigfactor.data.returns import latest_close
from sigfactor.factors.block import positions
from sigfactor.factors.risk.forecast import FACTOR_DAYS
from sigfactor.factors.risk.model import days_per_year
from sigfactor.portfolio.problem import Floats

if TYPE_CHECKING:
    from sigfactor.portfolio.policy import Decision

PRIOR_SCALE = 1.1
"""What the model's forecasts of volatility are multiplied by for a portfolio with no past."""
_PRIOR_DAYS = 60
"""The weight of `PRIOR_SCALE`, as a number of days of returns."""
_HALF_LIFE = 252
_SCALES = (1.0, 2.0)
"""The lowest and the highest scale that is applied to a forecast."""
_WILDEST = 5.0
"""A day counts as at most this many times its forecast volatility, so that one crash does not rule for years."""
_LEAST_RISK = 0.002
"""The forecast risk below which a target is the benchmark itself, and says nothing about the model."""


class Calibration:
    """Sets a portfolio's earlier targets, held on paper in the market of a `ledger`, against their forecasts."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._days = {date: day for day, date in enumerate(ledger.panel.dates)}
        self._periods: dict[tuple[Decision, int], Floats] = {}

    def scale(self, decisions: Mapping[pd.Timestamp, "Decision"], date: pd.Timestamp) -> float:
        """Realised over modelled tracking error for the `decisions` before a `date`, shrunk toward `PRIOR_SCALE`."""
        today = self._days[date]
        periods = [np.empty((2, 0))]
        last = today
        for decided_on, decision in reversed(list(decisions.items())):
            first = self._days[decided_on] + self._ledger.backtest.delay
            if first < today - FACTOR_DAYS:
                break
            if first < last:
                periods.append(self._period(decision, first, last))
                last = first
        days, standardised = np.hstack(periods[::-1])
        ages = today - days
        if len(ages) < 2:
            return PRIOR_SCALE

        weights = 0.5 ** (ages / _HALF_LIFE)
        standardised = standardised.clip(-_WILDEST, _WILDEST)
        deviations = standardised - np.average(standardised, weights=weights)
        variance = np.average(deviations**2, weights=weights)
        shrunk = np.average([variance, PRIOR_SCALE**2], weights=[weights.sum(), _PRIOR_DAYS])
        return float(np.clip(np.sqrt(shrunk), *_SCALES))

    def _period(self, decision: "Decision", first: int, last: int) -> Floats:
        """Two rows for a `decision` that is held from the `first` close to the `last`.

        They are the days, and each day's return over the benchmark's, in units of the modelled volatility.
        """
        modelled = decision.tracking_error / decision.risk_scale
        if not modelled > _LEAST_RISK:
            return np.empty((2, 0))
        if (decision, last) not in self._periods:
            panel = self._ledger.panel
            closes = latest_close(panel)[first : last + 1, positions(decision.weights.index, panel.symbols)]
            gains = np.nan_to_num(closes / closes[0] - 1)
            excess = _returns(decision.weights.to_numpy(), gains) - _returns(decision.benchmark.to_numpy(), gains)
            daily_volatility = modelled / np.sqrt(days_per_year(panel))
            self._periods[decision, last] = np.array([np.arange(first + 1, last + 1), excess / daily_volatility])
        return self._periods[decision, last]


def _returns(weights: Floats, gains: Floats) -> Floats:
    """The daily returns of `weights` that are left to drift, given the stocks' `gains` so far as days by stocks."""
    wealth = 1 + np.array([(weights * of_day).sum() for of_day in gains])
    return np.asarray(wealth[1:] / wealth[:-1] - 1)
