"""The interface of a mandate's rules, through which the optimiser, the pre-trade check and `explain` know them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np

from sigfactor.portfolio.problem import CONFLICT, TOLERANCE, Floats, Mask, Problem, Reading
from sigfactor.portfolio.sparse_rows import Block

if TYPE_CHECKING:
    from sigfactor.portfolio.limits.situation import Setup, Situation

MARGIN = 2e-7
"""The extra room that a relaxed limit gets, so that the solver's feasible set has an interior."""
_SPARE = 1.001
"""The multiple of the needed amount by which a limit is relaxed, for the same reason as `MARGIN`."""

Variable = Literal["weight", "trade", "short", "exposure"]
"""Each stock's weight, the size of its trade and its short part, and the active exposure to each risk factor."""
Relation = Literal["equal", "at_most", "norm"]


@dataclass(frozen=True, eq=False)
class Constraint:
    """Some rows of the solver's program. They are about ``slack = bound - sum of (matrix @ variable)``.

    Attributes
    ----------
    on
        The variable that is limited. The rows follow those that define it.
    relation
        ``equal`` if the slack is zero, ``at_most`` if it is not negative, and ``norm`` if its first entry is at least
        the length of the rest.
    bound
        One number for each row.
    matrices
        By variable, the rows by that variable's entries. Only the stocks that the solver has chosen have entries.
    per_purchase, per_sale
        The rows by all the stocks: what a first unit that is bought or sold adds to them. From these the solver learns
        whether a stock that it left out is worth adding. By default a sale adds the opposite of a purchase. They may
        be given for the last rows alone, if the others do not change.
    """

    on: Variable
    relation: Relation
    bound: Floats
    matrices: Mapping[str, Block]
    per_purchase: Floats | None = None
    per_sale: Floats | None = None


class Limit(ABC):
    """One rule of a mandate, as it stands at one rebalance. Its arrays are over the stocks of that `Problem`."""

    name: str
    """What `relax` and the table of relaxations call it. Limits of one name are relaxed together."""
    form: ClassVar[str] = ".3%"
    """The format in which its values are shown."""

    @classmethod
    def check(cls, setup: "Setup") -> list[str]:
        """Refuse a `setup` whose store cannot serve the rule, or give notes on what the rule must do without."""
        return []

    @classmethod
    def at_rebalance(cls, situation: "Situation", problem: Problem) -> Self | None:
        """The rule at one rebalance, or None if it does not apply there.

        Parameters
        ----------
        situation
            The mandate, and what is known at the close.
        problem
            The rebalance, under the limits that come before this one.
        """
        return None

    @abstractmethod
    def added_to(self, problem: Problem) -> Problem:
        """The `problem` under this limit too."""

    def barrier(self, stock: int, weight: float) -> str | None:
        """A sentence for `explain`, if the rule alone lets the `stock` at that position have no more than `weight`."""
        return None


@dataclass(frozen=True, eq=False)
class HardLimit(Limit):
    """A rule that is never relaxed: each stock's weight stays between its `floor` and its `ceiling`.

    Where two of them cannot both hold, the one that was added later does.
    """

    floor: Floats
    ceiling: Floats

    cause: ClassVar[str]
    """Why a stock cannot be traded further, as a clause about "it"."""
    forces_sales: ClassVar[bool] = False
    """Whether its bounds come from the mandate, and not from what the market allows."""

    @classmethod
    def capping(cls, is_capped: Mask, ceiling: Floats) -> Self:
        """The limit that keeps the stocks for which `is_capped` at or below their `ceiling`."""
        return cls(np.full(len(ceiling), -np.inf), np.where(is_capped, ceiling, np.inf))

    @classmethod
    def flooring(cls, is_floored: Mask, floor: Floats) -> Self:
        """The limit that keeps the stocks for which `is_floored` at or above their `floor`."""
        return cls(np.where(is_floored, floor, -np.inf), np.full(len(floor), np.inf))

    def added_to(self, problem: Problem) -> Problem:
        """The `problem` with no weight in reach that this rule forbids."""
        return replace(
            problem,
            lowest=problem.lowest.clip(self.floor, self.ceiling),
            highest=problem.highest.clip(self.floor, self.ceiling),
            hard_limits=(*problem.hard_limits, self),
        )

    def forbids(self, weights: Floats) -> Mask:
        """True for each of the `weights` that the rule does not allow."""
        return (weights < self.floor - TOLERANCE) | (weights > self.ceiling + TOLERANCE)

    def barrier(self, stock: int, weight: float) -> str | None:
        """The rule's cause, if `weight` is at the ceiling of the `stock` at that position."""
        if weight < self.ceiling[stock] - TOLERANCE:
            return None
        return f"No more can be bought: {self.cause}."


class SoftLimit(Limit):
    """A rule that is relaxed, in the order of `relax`, when the limits cannot all be met."""

    subject: str = ""
    """What follows "the limit on" in `explain`. A limit without one is never lifted to see what it keeps out."""

    def is_worth_leaving_out(self, problem: Problem) -> bool:
        """Whether it is costly and unlikely to bind in a `problem`, so that the solver first tries without it."""
        return False

    @abstractmethod
    def constraints(self, problem: Problem, chosen: Mask, is_elastic: bool) -> Iterator[Constraint]:
        """What the solver must keep to.

        Parameters
        ----------
        problem
            The rebalance.
        chosen
            True for the stocks that the solver works with. The others are at `Problem.nearest`, and none is short.
        is_elastic
            Whether the solver seeks the least by which this limit must be relaxed. No constraint is then ``equal``.
        """

    @abstractmethod
    def reading(self, problem: Problem, weights: Floats) -> Reading:
        """Where any `weights` of the `problem`'s stocks stand against the rule."""

    @abstractmethod
    def widened(self, problem: Problem, weights: Floats) -> Self:
        """The limit, relaxed just enough to allow these `weights` of the `problem`'s stocks."""

    def added_to(self, problem: Problem) -> Problem:
        """The `problem` with this among its soft limits."""
        return replace(problem, soft_limits=(*problem.soft_limits, self))

    def within_reach(self, problem: Problem) -> Self:
        """The limit, with each bound that the `problem`'s hard limits make impossible moved to the nearest they allow.

        For example, a suspended stock that is outside its band cannot get back, whichever other limit is relaxed. Its
        band is widened before the solver runs. Most limits are returned unchanged.
        """
        return self

    def in_lots(self, lots: Floats, idle_cash: float) -> Self:
        """The limit as it holds for orders in whole lots.

        Parameters
        ----------
        lots
            The weight of each stock's smallest order.
        idle_cash
            The share of the equity that lots and fees may leave uninvested.
        """
        return self

    def after_turnover(self, used: float) -> Self:
        """The limit for the rest of a period in which earlier orders have `used` some turnover."""
        return self

    @property
    def cash_kept(self) -> float:
        """The share of the equity that orders must leave in cash, after their fees."""
        return 0.0

    def cause(self, problem: Problem, item: int) -> str:
        """Why the optimum of a `problem` may breach the limit on the `item` at that position of its reading."""
        return CONFLICT

    def lifted(self, stock: int) -> Iterator[tuple[str, Self | None]]:
        """Each part that may keep out the `stock` at that position: its subject, and the limit's rest if it has one."""
        if self.subject:
            yield self.subject, None


def room_for(excess: Floats | float) -> Floats:
    """How far a bound moves, so that a value that breaches it by `excess` is inside it."""
    return np.where(excess > MARGIN, excess * _SPARE, 0) + MARGIN
