"""The limits on one figure of the whole portfolio: its turnover, its tracking error and its short side."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from sigfactor.portfolio.limits.base import Constraint, SoftLimit, room_for
from sigfactor.portfolio.limits.situation import Situation
from sigfactor.portfolio.problem import Floats, Mask, Problem, Reading
from sigfactor.portfolio.sparse_rows import Block, diagonal

_ROOMY = 0.8
"""The share of its cap on tracking error below which an account seldom reaches the cap in one rebalance."""


@dataclass(frozen=True, eq=False)
class Cap(SoftLimit):
    """An upper bound, `most`, on one total of the portfolio, such as its turnover."""

    most: float

    item: ClassVar[str] = ""
    """What tells it from another limit of the same name."""

    @abstractmethod
    def value(self, problem: Problem, weights: Floats) -> float:
        """The figure, for any `weights` of the `problem`'s stocks."""

    def reading(self, problem: Problem, weights: Floats) -> Reading:
        """The figure of these `weights` in the `problem`, against the cap."""
        values = np.array([self.value(problem, weights)])
        return Reading(self.name, [self.item], values, np.array([-np.inf]), np.array([self.most]))

    def widened(self, problem: Problem, weights: Floats) -> Self:
        """A cap just above the figure of these `weights` in the `problem`."""
        excess = self.value(problem, weights) - self.most
        return replace(self, most=self.most + float(room_for(excess)))


class Turnover(Cap):
    """The most that a rebalance trades, one way."""

    name = "turnover"
    subject = "turnover"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The limit for one rebalance. It does not apply to an account that holds only cash."""
        if not problem.held.any():
            return None
        return cls(situation.mandate.turnover)

    def value(self, problem: Problem, weights: Floats) -> float:
        """The one-way turnover: half of the purchases and sales together."""
        return float(np.abs(weights - problem.held).sum() / 2)

    def constraints(self, problem: Problem, chosen: Mask, is_elastic: bool) -> Iterator[Constraint]:
        """One row, by which the sizes of the trades sum to at most twice the cap."""
        every_stock = np.ones((1, len(chosen)))
        matrices = {"trade": every_stock[:, chosen]}
        forced = np.abs(problem.nearest - problem.held) @ ~chosen
        bound = np.array([2 * self.most - forced])
        yield Constraint("trade", "at_most", bound, matrices, per_purchase=every_stock, per_sale=every_stock)

    def after_turnover(self, used: float) -> Self:
        """The cap less what was `used`, since it is for the whole period."""
        return replace(self, most=max(self.most - used, 0.0))


class TrackingError(Cap):
    """The most tracking error that is forecast."""

    name = "tracking_error"
    subject = "tracking error"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """The cap of the mandate's `tracking_error`."""
        return cls(situation.mandate.tracking_error)

    def value(self, problem: Problem, weights: Floats) -> float:
        """The tracking error that the risk model forecasts."""
        return problem.risk(weights)

    def is_worth_leaving_out(self, problem: Problem) -> bool:
        """Whether the holdings are well within the cap. Its cone takes a third of the solver's time."""
        return problem.risk(problem.held) < _ROOMY * self.most

    def constraints(self, problem: Problem, chosen: Mask, is_elastic: bool) -> Iterator[Constraint]:
        """A cone, by which the cap is at least the length of a vector of independent risks.

        The slack, ``bound - matrices @ variables``, has these entries in turn:

        - the cap;
        - ``-root @ exposure``, the factor risks;
        - ``specific * (benchmark - weight)`` for each `chosen` stock;
        - the specific risk of the stocks that are not `chosen`.

        The middle two are the negatives of the active risks, which does not change the vector's length.
        """
        factors = len(problem.covariance)
        specific = np.sqrt(problem.specific[chosen])
        variances, directions = np.linalg.eigh(problem.covariance)
        root = (directions * np.sqrt(variances.clip(0))).T
        matrices: dict[str, Block] = {
            "weight": diagonal(specific, first_row=1 + factors),
            "exposure": np.vstack([np.zeros(factors), root]),
        }
        active = np.where(chosen, 0.0, problem.nearest - problem.benchmark)
        left_out = np.sqrt(problem.specific @ active**2)
        bound = np.concatenate([[self.most], np.zeros(factors), specific * problem.benchmark[chosen], [left_out]])
        # A first unit of an underweight stock that is left out shortens the last entry.
        shortening = -problem.specific * active / (left_out or 1.0)
        yield Constraint("exposure", "norm", bound, matrices, shortening[None])


class ShortSide(Cap):
    """The most that is short. It is relaxed together with the sum of the weights."""

    name = "invested"  # It shares the name of `Invested`, and so its place in `relax`.
    item = "short side"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """A cap of the whole equity for a market-neutral portfolio, and of zero for any other."""
        return cls(1.0 if situation.mandate.market_neutral else 0.0)

    def value(self, problem: Problem, weights: Floats) -> float:
        """The size of the negative weights."""
        return float(-weights.clip(max=0).sum())

    def constraints(self, problem: Problem, chosen: Mask, is_elastic: bool) -> Iterator[Constraint]:
        """One row, by which the short parts sum to at most the cap; none if no stock may be short."""
        shortable = int((problem.lowest[chosen] < 0).sum())
        if shortable:
            matrices = {"short": np.ones((1, shortable))}
            per_sale = np.where(problem.left_out(chosen) > 0, 0.0, 1.0)[None]
            yield Constraint("short", "at_most", np.array([self.most]), matrices, np.zeros_like(per_sale), per_sale)
