"""From a score's daily payoffs on paper to shrunk estimates of what it will earn, and of how much that varies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sigfactor.portfolio.problem import Floats

PAPER_DAY = np.dtype([("day", int), ("payoff", float), ("foreseen", float), ("exposure", float)])
"""One day of a record: its place in the calendar; the return of the bet on the score's specific part, over the median
stock's specific volatility; the variance that the risk model forecast for that; and the bet's exposure to the score."""
PaperDays = NDArray[np.void]

PRIOR_IC = 0.05
"""The monthly IC that is expected of a score with no record."""
_IC_DEVIATION = 0.05
"""The standard deviation of the true IC around `PRIOR_IC`."""
_MONTH = 21
"""The trading days in a month. The half-lives are in trading days too."""
_IC_HALF_LIFE = 252
_RUNS = 1.5
"""Good and bad days come in runs, so the variance of their mean is this many times that of independent days."""
_PRIOR_OWN_RISK = 0.04
"""The `ScoreEstimate.own_risk` of a score with no record."""
_PRIOR_RISK_DAYS = 20
"""The weight of `_PRIOR_OWN_RISK`, as a number of days of the record."""
_RISK_HALF_LIFE = 126


@dataclass(frozen=True)
class ScoreEstimate:
    """What a score's record says at one close.

    Attributes
    ----------
    ic
        The correlation that is expected of the score with the specific returns of one holding period. It is shrunk
        toward `PRIOR_IC`, and is never negative.
    own_risk
        The volatility of the score's specific factor, over the median stock's specific volatility.
    days
        The days of returns that the IC rests on.
    """

    ic: float
    own_risk: float
    days: int


def estimate_from(days: PaperDays, today: int, period_days: int, first_unmined: int = 0) -> ScoreEstimate:
    """What a record says.

    Parameters
    ----------
    days
        The record up to today, which may be empty.
    today
        Its position in the calendar.
    period_days
        The trading days from one rebalance to the next.
    first_unmined
        The position of the first day that no search for the score's formulas saw. Earlier days would flatter the IC,
        so they count only for the risk.
    """
    ages = today - days["day"]
    own_variance = _own_variance(days["payoff"], days["foreseen"], 0.5 ** (ages / _RISK_HALF_LIFE))

    # The IC of a period is that of a day times the root of its days.
    monthly_ics = np.sqrt(_MONTH) * days["payoff"] / days["exposure"]
    noise = _RUNS * _MONTH * (days["foreseen"] + own_variance) / days["exposure"] ** 2
    precisions = 0.5 ** (ages / _IC_HALF_LIFE) / noise
    is_fair = days["day"] >= first_unmined
    monthly_ic = _shrunk_ic(monthly_ics[is_fair], precisions[is_fair])
    ic = max(monthly_ic, 0.0) * np.sqrt(period_days / _MONTH)
    return ScoreEstimate(float(ic), float(np.sqrt(own_variance)), int(is_fair.sum()))


def _own_variance(payoffs: Floats, foreseen: Floats, weights: Floats) -> float:
    """How far the daily `payoffs`' variance has exceeded what was `foreseen`, under these `weights` and the prior."""
    if len(payoffs):
        # A bet on only a few stocks, as when an index has just begun, is too noisy to say much.
        weights = weights * np.minimum(np.median(foreseen) / foreseen, 1) ** 2
    total_weight = weights.sum() + _PRIOR_RISK_DAYS
    mean = (weights * payoffs).sum() / total_weight
    surprises = (payoffs - mean) ** 2 - foreseen
    total = (weights * surprises).sum() + _PRIOR_RISK_DAYS * _PRIOR_OWN_RISK**2
    return max(float(total / total_weight), 0.0)


def _shrunk_ic(ics: Floats, precisions: Floats) -> float:
    """The Bayesian mean of the prior and each day's reading of the monthly `ics`, given their `precisions`."""
    prior_precision = 1 / _IC_DEVIATION**2
    return float(((precisions * ics).sum() + prior_precision * PRIOR_IC) / (precisions.sum() + prior_precision))
