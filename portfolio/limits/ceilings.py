"""The hard limits that can force a sale, and what is listed when that sale cannot be made."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigfactor.portfolio.limits.base import HardLimit
from sigfactor.portfolio.limits.restrictions import is_listed
from sigfactor.portfolio.limits.situation import Situation
from sigfactor.portfolio.limits.stocks import STUCK, StockBand
from sigfactor.portfolio.problem import Problem


@dataclass(frozen=True, eq=False)
class Overruled(StockBand):
    """The bounds of a `ForcedSale`, so that a stock which stays outside them is listed. It constrains nothing more."""

    name: str

    def cause(self, problem: Problem, item: int) -> str:
        """The text `STUCK`, since only a later hard limit can keep a stock outside these bounds."""
        return STUCK


@dataclass(frozen=True, eq=False)
class ForcedSale(HardLimit):
    """A rule that no soft limit overrules. It is breached only where a stock cannot be sold, and is then listed."""

    symbols: list[str]

    forces_sales = True

    def added_to(self, problem: Problem) -> Problem:
        """The `problem` within this rule's bounds, with a reading of them for the table of relaxations."""
        return super().added_to(problem).under(Overruled(self.symbols, self.floor, self.ceiling, self.name))


class MaxWeight(ForcedSale):
    """No position is larger than `max_weight`, whatever its weight in the benchmark."""

    name = "max_weight"
    cause = "it is at max_weight"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The limit for one rebalance. It bounds short positions too."""
        most = situation.mandate.max_weight
        if most is None:
            return None
        ceiling = np.full(len(problem.held), most)
        return cls(-ceiling, ceiling, situation.symbol_list)


class MustSell(ForcedSale):
    """A stock on the list `must_sell` is sold out, and is not bought while it stays there."""

    name = "must_sell"
    cause = "it is on the list must_sell"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """A weight of zero, long or short, for the stocks on that day's list; None if there are none."""
        is_banned = is_listed(cls.name, situation)
        if not is_banned.any():
            return None
        return cls(np.where(is_banned, 0.0, -np.inf), np.where(is_banned, 0.0, np.inf), situation.symbol_list)
