"""One rebalance as plain arrays, in fractions of equity, with the limits that it is under."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    from sigfactor.portfolio.limits.base import HardLimit, Limit, SoftLimit

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

TOLERANCE = 1e-6
"""The amount by which a limit may be exceeded and still count as met."""
DUST = 1e-8
"""The distance from a bound within which a weight counts as on it. An interior-point method never lands exactly."""
CONFLICT = "the limits conflict"
"""The usual cause of a relaxation."""
RELAXATION = {"limit": "str", "item": "str", "bound": "float", "value": "float", "cause": "str"}
"""The columns of a table of the limits that are breached, with their types."""
_NO_EXCESSES = pd.DataFrame(columns=list(RELAXATION)).astype(RELAXATION)


class Reading(NamedTuple):
    """Where some weights stand against one limit.

    Attributes
    ----------
    limit, items
        The limit's name, and those of the things that it limits, such as the industries.
    values, low, high
        Each item's value and bounds.
    units
        What these are multiplied by when they are shown.
    """

    limit: str
    items: Sequence[str]
    values: Floats
    low: Floats
    high: Floats
    units: Floats | float = 1.0

    @property
    def excess(self) -> Floats:
        """How far each value lies outside its bounds."""
        return np.asarray(np.abs(self.values - self.values.clip(self.low, self.high)))


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise the expected return, less costs and half of each part of the active variance times its aversion.

    Attributes
    ----------
    expected, buy, sell, borrow, impact
        Over one holding period; the costs are as in `Costs`.
    held, benchmark
        The weights of the account and of its benchmark.
    lowest, highest
        The weights that can be reached at all, under the `hard_limits`.
    exposures, covariance, specific
        The yearly risk model: stocks by factors, factors by factors, and each stock's specific variance.
    order
        The names of the `soft_limits`, in the order in which they are relaxed.
    factor_aversions
        What takes the place of `risk_aversion` for each factor's risk, if that differs from that for specific risk.
    """

    expected: Floats
    held: Floats
    benchmark: Floats
    lowest: Floats
    highest: Floats
    exposures: Floats
    covariance: Floats
    specific: Floats
    risk_aversion: float
    buy: Floats | float
    sell: Floats | float
    borrow: float
    impact: Floats
    order: Sequence[str]
    soft_limits: tuple["SoftLimit", ...] = ()
    hard_limits: tuple["HardLimit", ...] = ()
    factor_aversions: Floats | None = None

    @property
    def factor_penalty(self) -> Floats:
        """The factors' `covariance` times their aversions. Active exposures x cost ``x @ factor_penalty @ x / 2``."""
        if self.factor_aversions is None:
            return self.risk_aversion * self.covariance
        roots = np.sqrt(self.factor_aversions)
        return np.asarray(self.covariance * np.outer(roots, roots))

    def under(self, *limits: "Limit | None") -> "Problem":
        """The same rebalance under more `limits`. None stands for one that does not apply."""
        problem = self
        for limit in limits:
            if limit is not None:
                problem = limit.added_to(problem)
        return problem

    def with_each_limit(self, change: Callable[["SoftLimit"], "SoftLimit | None"]) -> "Problem":
        """The same rebalance with each soft limit as `change` gives it, and without those for which it gives None."""
        changed = [change(limit) for limit in self.soft_limits]
        return replace(self, soft_limits=tuple(limit for limit in changed if limit is not None))

    def after_turnover(self, used: float) -> "Problem":
        """The rebalance for the rest of a period in which earlier orders have `used` some turnover."""
        return self.with_each_limit(lambda limit: limit.after_turnover(used))

    def numbers(self) -> dict[str, Any]:
        """All that the solution depends on, beside the code, as a cache's key takes it."""
        limits = [[type(limit).__name__, limit.name, vars(limit) | {"items": None}] for limit in self.soft_limits]
        attributes = {field.name: getattr(self, field.name) for field in fields(self)}
        return attributes | {"soft_limits": limits, "hard_limits": None}

    @cached_property
    def nearest(self) -> Floats:
        """The weights after only the trades that `lowest` and `highest` force."""
        return self.held.clip(self.lowest, self.highest)

    def left_out(self, chosen: Mask) -> Floats:
        """The `nearest` weights of the stocks that are not `chosen` for the solver, and 0 for the others."""
        return np.where(chosen, 0.0, self.nearest)

    def risk(self, weights: Floats) -> float:
        """The forecast tracking error of any `weights`."""
        active = weights - self.benchmark
        exposure = active @ self.exposures
        variance = exposure @ self.covariance @ exposure + active**2 @ self.specific
        return float(np.sqrt(abs(variance)))

    def objective(self, weights: Floats) -> float:
        """What is maximised, for any `weights`."""
        trades = weights - self.held
        costs = np.where(trades > 0, self.buy, self.sell) * np.abs(trades) + self.impact * np.abs(trades) ** 1.5
        borrow_fee = -self.borrow * weights.clip(max=0).sum()
        active = weights - self.benchmark
        exposure = active @ self.exposures
        penalty = exposure @ self.factor_penalty @ exposure + self.risk_aversion * active**2 @ self.specific
        return float(self.expected @ weights - costs.sum() - borrow_fee - penalty / 2)

    def readings(self, weights: Floats) -> list[Reading]:
        """Where any `weights` stand against each soft limit."""
        return [limit.reading(self, weights) for limit in self.soft_limits]

    def excesses(self, weights: Floats) -> pd.DataFrame:
        """``limit, item, bound, value, cause`` for each soft limit that these `weights` breach."""
        rows = []
        for limit in self.soft_limits:
            reading = limit.reading(self, weights)
            is_passed = reading.excess > TOLERANCE
            if not is_passed.any():
                continue
            nearest = reading.values.clip(reading.low, reading.high)
            bounds = nearest * reading.units
            values = reading.values * reading.units
            for item in np.flatnonzero(is_passed).tolist():
                rows.append((limit.name, reading.items[item], bounds[item], values[item], limit.cause(self, item)))
        if not rows:
            return _NO_EXCESSES.copy(deep=False)
        return pd.DataFrame(rows, columns=list(RELAXATION)).astype(RELAXATION)
