"""The limits on each stock's weight that can be relaxed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sigfactor.portfolio.limits.base import Constraint, SoftLimit, room_for
from sigfactor.portfolio.limits.situation import Situation
from sigfactor.portfolio.problem import CONFLICT, DUST, TOLERANCE, Floats, Mask, Problem, Reading
from sigfactor.portfolio.sparse_rows import picking

STUCK = "it is suspended, or may not be traded that far"
_UNWINDING = "it has no score or is ST, and goes back to its benchmark weight as fast as the other limits allow"
_CAPPED = "max_weight or must_sell holds it below its band"
EXCUSED = (STUCK, _UNWINDING, _CAPPED)
"""The causes of a relaxation that come with ordinary trading, and are no sign that the mandate is too tight."""


@dataclass(frozen=True, eq=False)
class StockBand(SoftLimit):
    """``low <= weights <= high``. The `items` are the stocks' symbols, and a bound may be infinite."""

    items: Sequence[str]
    low: Floats
    high: Floats

    def constraints(self, problem: Problem, chosen: Mask, is_elastic: bool) -> Iterator[Constraint]:
        """A row for each bound that is tighter than the hard limits."""
        low = self.low[chosen]
        high = self.high[chosen]
        lowest = problem.lowest[chosen]
        highest = problem.highest[chosen]
        is_pinned = (low == high) & (lowest < highest) & (not is_elastic)
        is_capped = (high < highest) & ~is_pinned
        is_floored = (low > lowest) & ~is_pinned
        yield Constraint("weight", "equal", low[is_pinned], {"weight": picking(is_pinned)})
        yield Constraint("weight", "at_most", high[is_capped], {"weight": picking(is_capped)})
        yield Constraint("weight", "at_most", -low[is_floored], {"weight": picking(is_floored, -1.0)})

    def reading(self, problem: Problem, weights: Floats) -> Reading:
        """The `weights` themselves, against their bounds."""
        return Reading(self.name, self.items, weights, self.low, self.high)

    def widened(self, problem: Problem, weights: Floats) -> Self:
        """The band with each bound that the `weights` breach moved just beyond them."""
        low = self.low - room_for(self.low - weights)
        high = self.high + room_for(weights - self.high)
        return replace(self, low=low, high=high)


class Stock(StockBand):
    """How far each stock's weight may be from the benchmark's."""

    name = "stock"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """The band of the mandate's `stock` around each benchmark weight."""
        width = situation.mandate.stock
        return cls(situation.symbol_list, problem.benchmark - width, problem.benchmark + width)

    def within_reach(self, problem: Problem) -> Self:
        """The band, widened for each stock that cannot trade into it as far as the nearest weight that it can reach."""
        return replace(self, low=np.minimum(self.low, problem.highest), high=np.maximum(self.high, problem.lowest))

    def cause(self, problem: Problem, item: int) -> str:
        """Why the stock is outside its band: a forced sale, a trade that cannot be made, or else the other limits."""
        for limit in problem.hard_limits:
            if limit.forces_sales and limit.ceiling[item] < self.low[item]:
                return _CAPPED
        if problem.lowest[item] > self.high[item] or problem.highest[item] < self.low[item]:
            return STUCK
        return CONFLICT

    def barrier(self, stock: int, weight: float) -> str | None:
        """A sentence for `explain` if `weight` is at the top of the `stock`'s band, or else None."""
        if weight < self.high[stock] - TOLERANCE:
            return None
        return "That is the most that the limit on each stock allows."


class NoBet(StockBand):
    """Holds a stock with no score, or an ST stock, at its benchmark weight. It is always relaxed first."""

    name = "no_bet"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The band that pins such stocks, to within `min_trade`; None if there are none.

        On a date when no stock has a score, only ST stocks are pinned, and the portfolio keeps its other bets.
        """
        is_pinned = situation.is_barred_as_st
        if situation.is_scored.any():
            is_pinned = is_pinned | ~situation.is_scored
        if not is_pinned.any():
            return None
        nearest = problem.benchmark.clip(problem.lowest, problem.highest)
        mandate = situation.mandate
        low = np.where(is_pinned, nearest - mandate.min_trade, -np.inf)
        high = np.where(is_pinned, nearest + mandate.min_trade, np.inf)
        # A portfolio that holds only a part of its benchmark need not spend a place, or a minimum, on such a stock.
        may_be_left_out = (nearest < mandate.min_weight) | (mandate.max_stocks is not None)
        low = np.where(may_be_left_out, low.clip(max=0.0), low)
        return cls(situation.symbol_list, low, high)

    def widened(self, problem: Problem, weights: Floats) -> Self:
        """The band with only its breached bounds widened. A margin on the others would leave tiny holdings unsold."""
        wider = super().widened(problem, weights)
        is_met = np.abs(weights - weights.clip(self.low, self.high)) <= DUST
        return replace(self, low=np.where(is_met, self.low, wider.low), high=np.where(is_met, self.high, wider.high))

    def in_lots(self, lots: Floats, idle_cash: float) -> Self:
        """The band, widened so that a stock may miss its benchmark weight by one of its `lots`."""
        return replace(self, low=self.low - lots, high=self.high + lots)

    def cause(self, problem: Problem, item: int) -> str:
        """Words that say that the stock is on its way back, since no other limit is relaxed to speed that up."""
        return _UNWINDING
