"""Why a portfolio holds as much of a stock as it does. Each limit is lifted in turn, and the rebalance solved again."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from threadpoolctl import threadpool_limits

from sigfactor.portfolio.optimiser import optimise
from sigfactor.portfolio.policy import Optimised
from sigfactor.portfolio.problem import Problem
from sigfactor.runtime.threads import side_by_side

_NOTABLE = 1e-4
"""The least gain of weight that is worth a remark."""
_NAMED = 3
"""The most limits that a reason names."""


def reason(policy: Optimised, score: pd.Series, symbol: str, date: pd.Timestamp) -> str:
    """What a target holds of a stock, and what kept it from holding more.

    Parameters
    ----------
    policy
        It has decided the target.
    score
        That of the date, by symbol.
    symbol, date
        The stock and the rebalance.
    """
    decision = policy.decisions[date]
    score = score.dropna()
    weight = float(decision.weights.get(symbol, 0.0))
    holding = _holding(weight, float(decision.benchmark.get(symbol, 0.0)))
    if score.empty:
        return f"{holding} No stock has a score on that date, so it traded only what its limits required."
    if symbol not in score.index:
        return f"{holding} A stock with no score gets no bet."
    with threadpool_limits(1):
        symbols, problem = policy.problem(date, score, decision.held, policy.ledger.backtest.capital)
        return f"{holding} {_what_keeps_out(problem, list(symbols).index(symbol), weight)}"


def _holding(weight: float, benchmark: float) -> str:
    text = f"holds {weight:.2%} of it" if weight else "holds none of it"
    if benchmark:
        text += f", against {benchmark:.2%} in its benchmark"
    return f"{text}."


def _what_keeps_out(problem: Problem, stock: int, weight: float) -> str:
    # Of the hard limits, the last has the final say.
    for limit in (*reversed(problem.hard_limits), *problem.soft_limits):
        barrier = limit.barrier(stock, weight)
        if barrier:
            return barrier

    lifted = dict(_lifted(problem, stock))
    optima = side_by_side(optimise, lifted.values())
    freed = pd.Series([weights[stock] for weights in optima], list(lifted), dtype=float)
    largest = freed[freed > weight + _NOTABLE].nlargest(_NAMED)
    if len(largest):
        parts = [f"{more:.2%} without the limit on {subject}" for subject, more in largest.items()]
        return f"It would hold {', and '.join(parts)}."

    all_lifted = problem.with_each_limit(lambda limit: None if limit.subject else limit)
    free = optimise(all_lifted)[stock]
    if free > weight + _NOTABLE:
        return f"No one limit keeps it out, but without all of them together it would hold {free:.2%}."
    return "No limit keeps it out: after risk and costs, other stocks are expected to earn more."


def _lifted(problem: Problem, stock: int) -> Iterator[tuple[str, Problem]]:
    """The subject of each limit, or part of one, that may keep a stock out, and the problem without it."""
    limits = problem.soft_limits
    for position, limit in enumerate(limits):
        for subject, rest in limit.lifted(stock):
            earlier = replace(problem, soft_limits=limits[:position])
            yield subject, earlier.under(rest, *limits[position + 1 :])
