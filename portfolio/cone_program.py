"""A rebalance as a cone program, which Clarabel solves.

The factor exposures are variables of their own, which keeps it sparse, and all is in per cent, which scales it well.
"""

from dataclasses import dataclass, replace
from typing import Any

import clarabel
import numpy as np

from sigfactor.portfolio.limits.base import Constraint, Variable
from sigfactor.portfolio.problem import Floats, Mask, Problem
from sigfactor.portfolio.sparse_rows import Block, assembled, diagonal, picking, stacked

_PERCENT = 100.0
_LEAST_COST = 1e-7
"""The least cost of a trade or a short part. At no cost, its variable could exceed what the weights imply."""
_SOLVED = ("Solved", "AlmostSolved")
_CERTAIN = ("Solved", "PrimalInfeasible")
_LOOSE_GAP = 1e-6
_LOOSE_RESIDUAL = 1e-7
_HASTY_RESIDUAL = 1e-9
"""The error in a step below which the first attempt does not refine it."""
_CONES = {"equal": clarabel.ZeroConeT, "at_most": clarabel.NonnegativeConeT, "norm": clarabel.SecondOrderConeT}


@dataclass(frozen=True)
class Solution:
    """The optimum over some of the stocks.

    Attributes
    ----------
    weights
        Of all the stocks.
    prices
        Two rows by all the stocks: what buying, and what selling, one that was left out would add to the loss, but
        for the penalty on its own specific risk.
    """

    weights: Floats
    prices: Floats


def solve(problem: Problem, chosen: Mask, elastic: str | None = None) -> Solution | None:
    """The optimum of a rebalance, or None if the solver finds that there is none.

    Parameters
    ----------
    problem
        The rebalance.
    chosen
        True for the stocks that the solver works with. The others are at `Problem.nearest`, and none may be short.
    elastic
        The name of a limit that may be breached. The optimum is then what breaches it least, whatever that earns.
    """
    left_out = [limit for limit in problem.soft_limits if not elastic and limit.is_worth_leaving_out(problem)]
    if left_out:
        easier = problem.with_each_limit(lambda limit: None if limit in left_out else limit)
        solution = _Program(easier, chosen, None).solve()
        if solution is None or not any(limit.reading(problem, solution.weights).excess.any() for limit in left_out):
            return solution
    return _Program(problem, chosen, elastic).solve()


def _settings() -> Any:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.max_threads = 1
    settings.direct_solve_method = "qdldl"
    return settings


def _has_stalled(result: Any) -> bool:
    """Whether the solver lost its way in the last digits, as it can on the impact of a stock that is not traded.

    It has then passed a good solution, at which it stops if its tolerances are a little looser.
    """
    status = str(result.status)
    if status == "AlmostSolved":
        return bool(result.r_prim > _LOOSE_RESIDUAL)
    return status in ("InsufficientProgress", "NumericalError", "MaxIterations")


class _Program:
    """The variables are the weights, the sizes of the trades, the short parts, the impacts, the factor exposures and
    an elastic limit's excesses. Each has its entry in `_costs`, and each constraint has its cones.
    """

    def __init__(self, problem: Problem, chosen: Mask, elastic: str | None) -> None:
        self._problem = problem
        self._chosen = chosen
        self._elastic = elastic
        self._held = problem.held[chosen]
        self._lowest = problem.lowest[chosen]
        self._highest = problem.highest[chosen]
        self._ones = np.ones(len(self._held))
        self._costs: dict[str, Floats] = {}
        self._excesses: list[str] = []
        self._constraints: list[Constraint] = []
        self._cones: list[Any] = []
        self._of_limits = [
            (limit.name, constraint)
            for limit in problem.soft_limits
            for constraint in limit.constraints(problem, chosen, limit.name == elastic)
        ]

        self._add_reach()
        self._add_trades()
        self._add_limits("trade")
        self._add_shorts()
        self._add_limits("short")
        self._add_impact()
        self._add_exposures()
        self._add_limits("exposure")
        self._add_limits("weight")

    def solve(self) -> Solution | None:
        bounds = np.concatenate([constraint.bound for constraint in self._constraints]) * _PERCENT
        program = (self._curvature(), self._slope(), self._matrix(), bounds, self._cones)
        # Refining each step takes half the time. Only a limit's cone often needs it, and only in the last steps.
        # A solution is checked alike without it.
        hasty = _settings()
        hasty.iterative_refinement_enable = any(constraint.relation == "norm" for _, constraint in self._of_limits)
        hasty.iterative_refinement_reltol = hasty.iterative_refinement_abstol = _HASTY_RESIDUAL
        hasty.equilibrate_max_iter = 1  # The program is well scaled already.
        result = clarabel.DefaultSolver(*program, hasty).solve()
        settings = _settings()
        if str(result.status) not in _CERTAIN:
            result = clarabel.DefaultSolver(*program, settings).solve()
        if _has_stalled(result):
            settings.tol_gap_abs = settings.tol_gap_rel = _LOOSE_GAP
            settings.tol_feas = _LOOSE_RESIDUAL
            again = clarabel.DefaultSolver(*program, settings).solve()
            result = again if str(again.status) in _SOLVED else result
        if str(result.status) not in _SOLVED:
            return None
        weights = self._problem.left_out(self._chosen)
        weights[self._chosen] = np.array(result.x)[: len(self._held)] / _PERCENT
        return Solution(weights, self._prices(np.array(result.z)))

    def _add(self, constraint: Constraint) -> None:
        if len(constraint.bound):
            self._constraints.append(constraint)
            self._cones.append(_CONES[constraint.relation](len(constraint.bound)))

    def _add_limits(self, variable: Variable) -> None:
        for name, constraint in self._of_limits:
            if constraint.on == variable and len(constraint.bound):
                self._add(self._with_excess(constraint) if name == self._elastic else constraint)

    def _with_excess(self, constraint: Constraint) -> Constraint:
        """The constraint with a new variable, which is not negative, by which its bounds may be breached."""
        count = 1 if constraint.relation == "norm" else len(constraint.bound)
        excess = f"excess {len(self._excesses)}"
        self._excesses.append(excess)
        self._costs[excess] = np.ones(count)
        matrices = {excess: diagonal(-np.ones(count))}
        self._add(Constraint(constraint.on, "at_most", np.zeros(count), matrices))
        return replace(constraint, matrices={**constraint.matrices, **matrices})

    def _add_reach(self) -> None:
        is_fixed = self._lowest == self._highest
        self._add(Constraint("weight", "equal", self._lowest[is_fixed], {"weight": picking(is_fixed)}))
        for sign, bound in ((1, self._highest), (-1, self._lowest)):
            binds = np.isfinite(bound) & ~is_fixed
            self._add(Constraint("weight", "at_most", sign * bound[binds], {"weight": picking(binds, sign)}))

    def _add_trades(self) -> None:
        """trade >= |weight - held|. It pays the mean of the two rates, and the weight pays half their difference."""
        problem = self._problem
        buy = np.broadcast_to(problem.buy, self._chosen.shape)[self._chosen]
        sell = np.broadcast_to(problem.sell, self._chosen.shape)[self._chosen]
        self._costs["weight"] = _PERCENT * ((buy - sell) / 2 - problem.expected[self._chosen])
        self._costs["trade"] = _PERCENT * np.maximum((buy + sell) / 2, _LEAST_COST)
        matrices = {"weight": diagonal(self._ones), "trade": diagonal(-self._ones)}
        self._add(Constraint("trade", "at_most", self._held, matrices))
        may_sell = self._lowest < self._held
        sellers = picking(may_sell, -1.0)
        self._add(Constraint("trade", "at_most", -self._held[may_sell], {"weight": sellers, "trade": sellers}))

    def _add_shorts(self) -> None:
        """short >= max(-weight, 0), for each stock that may be short."""
        may_short = self._lowest < 0
        count = int(may_short.sum())
        if not count:
            return
        shorts = diagonal(-np.ones(count))
        zeros = np.zeros(count)
        self._costs["short"] = _PERCENT * np.full(count, max(self._problem.borrow, _LEAST_COST))
        self._add(Constraint("short", "at_most", zeros, {"short": shorts}))
        self._add(Constraint("short", "at_most", zeros, {"weight": picking(may_short, -1.0), "short": shorts}))

    def _add_impact(self) -> None:
        """impact >= trade ** 1.5, as trade ** 2 <= impact * root and root ** 2 <= trade.

        Those are two cones of three rows for each stock. On a power cone the solver stalls when a few large holdings
        must be sold.
        """
        impact = self._problem.impact[self._chosen]
        is_costly = (impact > 0) & (self._lowest != self._highest)
        count = int(is_costly.sum())
        if not count or self._elastic:
            return
        self._costs["impact"] = np.sqrt(_PERCENT) * impact[is_costly]
        self._costs["root"] = np.zeros(count)
        each = np.ones(count, bool)
        matrices = {
            "impact": stacked(each, -np.array([1.0, 1, 0, 0, 0, 0])),
            "root": stacked(each, -np.array([1.0, -1, 0, 0, 0, 2])),
            "trade": stacked(is_costly, -np.array([0.0, 0, 2, 1, 1, 0])),
        }
        bound = np.tile([0, 0, 0, 1, -1, 0], count) / _PERCENT
        self._constraints.append(Constraint("trade", "norm", bound, matrices))
        self._cones += [clarabel.SecondOrderConeT(3)] * (2 * count)

    def _add_exposures(self) -> None:
        """exposure = exposures' @ (weight - benchmark). The benchmark also gives specific risk a linear part."""
        problem = self._problem
        factors = len(problem.covariance)
        rows = problem.exposures.T
        self._costs["exposure"] = np.zeros(factors)
        matrices: dict[str, Block] = {"weight": rows[:, self._chosen], "exposure": diagonal(-np.ones(factors))}
        bound = rows @ (problem.benchmark - problem.left_out(self._chosen))
        self._add(Constraint("exposure", "equal", bound, matrices, rows))
        volatility = np.sqrt(problem.specific[self._chosen])
        self._costs["weight"] -= _PERCENT * problem.risk_aversion * volatility**2 * problem.benchmark[self._chosen]

    def _slope(self) -> Floats:
        """The linear part of the loss. With an elastic limit, only the excesses cost anything."""
        parts = []
        for variable, cost in self._costs.items():
            counts = not self._elastic or variable in self._excesses
            parts.append(cost if counts else np.zeros(len(cost)))
        return np.concatenate(parts)

    def _first_columns(self) -> tuple[dict[str, int], int]:
        """Where each variable's entries start, and the number of all the entries."""
        *starts, total = np.cumsum([0, *map(len, self._costs.values())]).tolist()
        return dict(zip(self._costs, starts, strict=True)), total

    def _curvature(self) -> Any:
        """The quadratic part of the loss, as its upper triangle."""
        problem = self._problem
        first, total = self._first_columns()
        blocks: dict[str, Block] = {}
        if not self._elastic:
            blocks["weight"] = diagonal(problem.risk_aversion * problem.specific[self._chosen])
            blocks["exposure"] = np.triu(problem.factor_penalty)
        return assembled([(first[name], first[name], block) for name, block in blocks.items()], (total, total))

    def _matrix(self) -> Any:
        """All the constraints' rows by all the variables."""
        first, total = self._first_columns()
        blocks = []
        rows = 0
        for constraint in self._constraints:
            blocks += [(rows, first[name], matrix) for name, matrix in constraint.matrices.items()]
            rows += len(constraint.bound)
        return assembled(blocks, (rows, total))

    def _prices(self, duals: Floats) -> Floats:
        """`Solution.prices`: a first trade's costs less its return, and what it uses of each constraint."""
        problem = self._problem
        borrow = np.where(problem.left_out(self._chosen) > 0, 0.0, problem.borrow)
        prices = np.array([problem.buy - problem.expected, problem.sell + borrow + problem.expected])
        end = 0
        for constraint in self._constraints:
            end += len(constraint.bound)
            if constraint.per_purchase is None:
                continue
            dual = duals[end - len(constraint.per_purchase) : end] / _PERCENT
            bought = dual @ constraint.per_purchase
            prices[0] += bought
            prices[1] += -bought if constraint.per_sale is None else dual @ constraint.per_sale
        return prices
