"""A quick guess at which stocks a rebalance will trade. It only saves the solver time, and never decides a weight.

Given a price for each factor's exposure and for each band, every stock's best trade follows from its own numbers. A few
steps of Newton's method find the prices at which those trades fit together. A trade switches on abruptly as its gain
turns positive, so the steps start with a blurred switch and then sharpen it. Impact and the caps on totals are ignored.
"""

import numpy as np

from sigfactor.portfolio.limits.bands import Band
from sigfactor.portfolio.problem import Floats, Problem

_STEPS = 6
_FIRST_BLUR = 0.5
"""The gain over which a trade switches on at first, in standard deviations of the stocks' returns."""
_SHARPENING = 0.5
_LONGEST_STEP = 2.0
"""The most that a step moves the gain of the typical stock on a switch, as a multiple of the blur."""
_STIFFNESS = 1.0
"""The price of a band for each unit by which it is breached."""
_ATTEMPTS = 5
"""The most guesses, in one step, at which of the bands bind."""
_SIDES = np.array([[1.0], [-1.0]])
"""Arrays of two rows are for buying and for selling."""


def likely_gains(problem: Problem) -> Floats:
    """Roughly what a first unit of each stock gains at the optimum, if bought and, in a second row, if sold.

    Parameters
    ----------
    problem
        A rebalance of an account that holds something. Its `lowest` and `highest` include each stock's own band.
    """
    start = problem.nearest
    room = np.array([problem.highest - start, start - problem.lowest]).clip(0, 1)
    curvature = problem.risk_aversion * problem.specific
    returns = problem.expected + curvature * (problem.benchmark - start)
    costs = np.array([np.broadcast_to(cost, start.shape) for cost in (problem.buy, problem.sell)])

    prices = _Prices(problem)
    blur = _FIRST_BLUR * returns.std()
    returns = returns - np.average(returns, weights=np.abs(problem.held))
    for _ in range(_STEPS if blur else 0):
        gains = _SIDES * returns - costs
        width = curvature * room + 2 * blur
        share = (gains + blur) / width
        trades = (_SIDES * room * share.clip(0, 1)).sum(axis=0)
        slopes = np.where((share > 0) & (share < 1), room / width, 0.0).sum(axis=0)
        if not slopes.any():
            break
        rise, is_whole = prices.step(start + trades, slopes, _LONGEST_STEP * blur)
        returns = returns - rise
        if is_whole:
            blur *= _SHARPENING
    return np.asarray(_SIDES * returns - costs)


class _Prices:
    """The prices of the factors' exposures and of the bands' items in a `problem`."""

    def __init__(self, problem: Problem) -> None:
        bands = [limit for limit in problem.soft_limits if isinstance(limit, Band)]
        neutral = problem.benchmark @ problem.exposures
        self._rows = np.vstack([problem.exposures.T, *(band.rows for band in bands)])
        self._low = np.concatenate([neutral, *(band.low for band in bands)])
        self._high = np.concatenate([neutral, *(band.high for band in bands)])
        self._prices = np.zeros(len(self._rows))
        self._penalty = _STIFFNESS * np.eye(len(self._rows))
        self._penalty[: len(neutral), : len(neutral)] = problem.factor_penalty

    def step(self, weights: Floats, slopes: Floats, longest: float) -> tuple[Floats, bool]:
        """Move the prices. It gives the rise in what each stock is charged, and whether the whole step was taken.

        Parameters
        ----------
        weights, slopes
            The best weights at the present prices, and how fast each falls as its stock is charged more.
        longest
            The most by which the typical charge may move.
        """
        moving = np.flatnonzero(slopes)
        scaled = self._rows.take(moving, axis=1)
        scaled *= np.sqrt(slopes[moving])
        responses = scaled @ scaled.T
        change = self._balancing(self._rows @ weights + responses @ self._prices, responses) - self._prices
        length = np.linalg.norm(change @ scaled) / np.sqrt(slopes.sum())
        change /= max(length / longest, 1.0)
        self._prices += change
        return change @ self._rows, bool(length <= longest)

    def _balancing(self, unpriced: Floats, responses: Floats) -> Floats:
        """The prices that are right if the rows' values are ``unpriced - responses @ prices``."""
        is_exact = self._low == self._high
        systems = np.eye(len(unpriced)) + self._penalty @ responses
        sides = np.sign(self._prices)  # 1 for a row at its upper bound, -1 at its lower one, and 0 between them
        for _ in range(_ATTEMPTS):
            binds = np.flatnonzero(is_exact | (sides != 0))
            excess = np.zeros(len(sides))
            excess[binds] = (unpriced - np.where(sides > 0, self._high, self._low))[binds]
            system = systems.take(binds, axis=0).take(binds, axis=1)
            prices = np.zeros(len(sides))
            prices[binds] = np.linalg.solve(system, (self._penalty @ excess)[binds])

            values = unpriced - responses @ prices
            breached = np.sign(values - values.clip(self._low, self._high))
            is_pressed = prices * sides > 0
            new_sides = np.where(sides == 0, breached, sides * is_pressed)
            if (is_exact | (new_sides == sides)).all():
                break
            sides = new_sides
        return np.where(is_exact | is_pressed, prices, 0.0)
