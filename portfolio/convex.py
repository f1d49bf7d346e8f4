"""The best weights under convex limits, and how those are relaxed when they cannot all be met.

Most stocks, held or not, are traded only as far as their own limits force. So the search starts with those that are
likely to go further, and adds any that the dual prices show to be worth trading until there is none. That gives the
solution of the whole problem.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigfactor.portfolio.cone_program import Solution, solve
from sigfactor.portfolio.likely_trades import likely_gains
from sigfactor.portfolio.problem import DUST, TOLERANCE, Floats, Mask, Problem
from sigfactor.portfolio.ranges import own_ranges
from sigfactor.runtime.errors import InputError

_FEW_CANDIDATES = 40
"""The number of stocks that a round of the search tries beside those that seem worth trading."""
_MANY_CANDIDATES = 300
"""The number of stocks to buy, and again of stocks to short, for a search that starts again for want of stocks."""
_LEAST_GAIN = 1e-9


def convex_optimum(problem: Problem) -> Floats:
    """The best weights of a `problem`. Limits that cannot all be met are relaxed in their order, each by the least."""
    weights = optimum_within_limits(problem)
    if weights is None:
        return relaxed(problem, np.ones(len(problem.held), bool))
    return weights


def optimum_within_limits(problem: Problem) -> Floats | None:
    """The best weights of a `problem`, or None if its limits cannot all be met."""
    low, high = own_ranges(problem)
    if (low > high + DUST).any():
        return None
    low = np.minimum(low, high)
    problem = replace(problem, lowest=low, highest=high)
    can_trade = np.array([high > problem.nearest, low < problem.nearest])  # Two rows are for buying and for selling.
    is_needed = (problem.held < 0) | (problem.nearest < 0)
    for chosen in _starts(problem, is_needed, can_trade):
        solution = solve(problem, chosen)
        while solution is not None:
            gains = np.where(can_trade & ~chosen, _gains(problem, solution), -np.inf)
            if gains.max() < _LEAST_GAIN:
                return solution.weights
            chosen = chosen | _promising(problem, gains)
            solution = solve(problem, chosen)
    return None


def _starts(problem: Problem, is_needed: Mask, can_trade: Mask) -> Iterator[Mask]:
    """Ever more stocks to start a search with, since the limits may need one that was left out. The last are all."""
    if problem.held.any():
        yield is_needed | _promising(problem, np.where(can_trade & ~is_needed, likely_gains(problem), -np.inf))
    many = is_needed | (problem.nearest != 0) | (problem.benchmark != 0)
    many |= _best(np.where(can_trade & ~many, [problem.expected, -problem.expected], -np.inf), _MANY_CANDIDATES)
    yield many
    if (can_trade & ~many).any():
        yield many | can_trade.any(axis=0)


def _promising(problem: Problem, gains: Floats) -> Mask:
    """The stocks that gain in either row. The prices will move a little, so the next best often spare another round."""
    best = gains.max(axis=0)
    most = max(_MANY_CANDIDATES, int(np.count_nonzero(problem.held)))  # Poor prices may favour half of the market.
    return _best(best[None], min(int(np.count_nonzero(best > 0)), most) + _FEW_CANDIDATES)


def _best(merits: Floats, count: int) -> Mask:
    """The `count` stocks of the highest `merits` in each row, but for any whose merit is minus infinity."""
    is_best = np.zeros(merits.shape, bool)
    np.put_along_axis(is_best, (-merits).argsort(kind="stable")[:, :count], True, axis=1)
    return np.asarray((is_best & (merits > -np.inf)).any(axis=0))


def _gains(problem: Problem, solution: Solution) -> Floats:
    """What a first unit of each stock that was left out would gain, bought and, in a second row, sold."""
    # A trade toward the benchmark's weight also lowers the specific risk.
    relief = problem.risk_aversion * problem.specific * (problem.benchmark - problem.nearest)
    return np.asarray(np.array([relief, -relief]) - solution.prices)


def relaxed(problem: Problem, chosen: Mask) -> Floats:
    """The best weights of the `chosen` stocks, in a `problem` whose limits cannot all be met.

    It finds the first limit whose relaxation is enough once those before it are gone, and then brings those back.
    """
    present = {limit.name for limit in problem.soft_limits}
    order = [name for name in problem.order if name in present]
    weights = None
    first = -1
    while weights is None and first + 1 < len(order):
        first += 1
        weights = _passing_least(problem, chosen, order[first], dropped=order[:first])

    solution = None
    if weights is not None:
        solution = _with_one_widened(problem, chosen, order[first], weights) if first else None
        solution = solution or _with_earlier_widened(_widened(problem, order[first], weights), chosen, order[:first])
    if solution is None:
        raise InputError(
            "The solver found no portfolio, even with the limits relaxed. Check for extreme limits or costs."
        )
    return solution.weights


def _with_one_widened(problem: Problem, chosen: Mask, name: str, least: Floats) -> Solution | None:
    """The optimum if only the limit `name` is relaxed, provided that it is breached no more than by `least`.

    Many weights may breach a limit equally little, and only some of them keep all the others.
    """
    weights = _passing_least(problem, chosen, name, dropped=[])
    if weights is None or _excess(problem, name, weights) > _excess(problem, name, least) + TOLERANCE:
        return None
    return solve(_widened(problem, name, weights), chosen)


def _with_earlier_widened(problem: Problem, chosen: Mask, earlier: list[str]) -> Solution | None:
    """The optimum once each of the `earlier` limits, from the last, is as little wider as it must be."""
    for position in reversed(range(len(earlier))):
        weights = _passing_least(problem, chosen, earlier[position], dropped=earlier[:position])
        if weights is None:
            return None
        problem = _widened(problem, earlier[position], weights)
    return solve(problem, chosen)


def _passing_least(problem: Problem, chosen: Mask, name: str, dropped: list[str]) -> Floats | None:
    """The weights that breach one limit least, without the `dropped` ones; None if the rest cannot be met."""
    without_dropped = problem.with_each_limit(lambda limit: None if limit.name in dropped else limit)
    solution = solve(without_dropped, chosen, elastic=name)
    return None if solution is None else solution.weights


def _excess(problem: Problem, name: str, weights: Floats) -> float:
    return float(sum(reading.excess.sum() for reading in problem.readings(weights) if reading.limit == name))


def _widened(problem: Problem, name: str, weights: Floats) -> Problem:
    return problem.with_each_limit(lambda limit: limit.widened(problem, weights) if limit.name == name else limit)
