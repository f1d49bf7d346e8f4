from dataclasses import replace

import clarabel
import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from sigfactor.portfolio import convex
from sigfactor.portfolio.cone_program import solve
from sigfactor.portfolio.limits.bands import IndustryBand, Invested, Members, StyleBand
from sigfactor.portfolio.limits.stocks import NoBet, Stock
from sigfactor.portfolio.limits.totals import Cap, ShortSide, TrackingError, Turnover
from sigfactor.portfolio.mandate import LIMITS
from sigfactor.portfolio.optimiser import optimise
from sigfactor.portfolio.problem import Problem


def problem_of(seed, stocks=24, neutral=False, impact=0.0):
    random = np.random.default_rng(seed)
    members, industry = np.arange(stocks) < stocks // 3, np.eye(3)[np.arange(stocks) % 3].T
    benchmark = random.dirichlet(np.full(stocks, 8.0)) * members
    benchmark = benchmark / benchmark.sum() * (not neutral)
    held = benchmark * random.uniform(0.8, 1.2, stocks)
    held = random.normal(0, 0.02, stocks) if neutral else held / held.sum()
    exposures, root = np.column_stack([industry.T, random.normal(size=(stocks, 2))]), random.normal(0, 0.04, (5, 5))

    limits = [
        Turnover(0.2),
        TrackingError(0.045),
        ShortSide(0.3 * neutral),
        Stock([str(stock) for stock in range(stocks)], benchmark - 0.06, benchmark + 0.06),
        IndustryBand.around(benchmark, ["0", "1", "2"], industry, 0.03),
        StyleBand.around(benchmark, ["0", "1"], exposures[:, 3:].T, 0.15),
        Invested(["all"], np.ones((1, stocks)), *np.full((2, 1), float(not neutral))),
    ]
    if not neutral:
        limits.append(Members(["index"], members[None] * 1.0, np.array([0.8]), np.array([np.inf])))
    lowest, highest = np.full(stocks, -np.inf if neutral else 0.0), np.full(stocks, np.inf)
    lowest[:2], highest[1:3] = held[:2], held[1:3]
    return Problem(
        *(random.normal(0, 0.01, stocks), held, benchmark, lowest, highest, exposures, root @ root.T),
        *(random.uniform(0.05, 0.2, stocks), 0.5, 0.001, 0.002, 0.003, random.uniform(0, impact, stocks), LIMITS),
    ).under(*limits)


def with_caps(problem, **caps):
    return problem.with_each_limit(lambda limit: type(limit)(caps[limit.name]) if limit.name in caps else limit)


def bands_of(problem):
    """Each band's rows, low and high, by its name."""
    bands = [limit for limit in problem.soft_limits if not isinstance(limit, Cap)]
    return {band.name: (getattr(band, "rows", np.eye(len(problem.held))), band.low, band.high) for band in bands}


def utility(problem, weights):
    trade, active = weights - problem.held, weights - problem.benchmark
    covariance = problem.exposures @ problem.covariance @ problem.exposures.T + np.diag(problem.specific)
    costs = (
        problem.buy * trade.clip(0).sum() - problem.sell * trade.clip(max=0).sum() + problem.impact @ abs(trade) ** 1.5
    )
    risk = problem.risk_aversion / 2 * active @ covariance @ active
    return problem.expected @ weights - costs + problem.borrow * weights.clip(max=0).sum() - risk


def dense_optimum(problem):
    """SLSQP on purchases, sales and short parts, with the whole covariance."""
    p, count = problem, len(problem.held)
    covariance = p.exposures @ p.covariance @ p.exposures.T + np.diag(p.specific)

    turnover, tracking_error, most_short = (cap.most for cap in p.soft_limits[:3])
    bands = bands_of(p)
    _, total, _ = bands.pop("invested")

    def loss(x):
        bought, sold, short = x.reshape(3, -1)
        active = p.held + bought - sold - p.benchmark
        costs = p.buy * bought.sum() + p.sell * sold.sum() + p.borrow * short.sum() + p.impact @ (bought + sold) ** 1.5
        return 100 * (costs + p.risk_aversion / 2 * active @ covariance @ active - p.expected @ active)

    def room(x):
        bought, sold, short = x.reshape(3, -1)
        weights = p.held + bought - sold
        active = weights - p.benchmark
        parts = [weights - p.lowest, p.highest - weights, short + weights, [most_short + 1e-12 - short.sum()]]
        parts += [[turnover - (bought + sold).sum() / 2, 10 * (tracking_error**2 - active @ covariance @ active)]]
        for rows, low, high in bands.values():
            parts += [rows @ weights - low, high - rows @ weights]
        return np.concatenate(parts).clip(max=1)

    def budget(x):
        return (p.held + x[:count] - x[count : 2 * count]).sum() - total

    limits = [{"type": "ineq", "fun": room}, {"type": "eq", "fun": budget}]
    found = minimize(
        loss,
        np.full(3 * count, 1e-3),
        method="SLSQP",
        bounds=[(0, 1)] * 3 * count,
        constraints=limits,
        tol=1e-12,
        options={"maxiter": 500},
    )
    assert room(found.x).min() > -1e-7
    return p.held + found.x[:count] - found.x[count : 2 * count]


@pytest.mark.parametrize(
    ("seed", "neutral", "impact"), [(0, False, 0), (1, False, 0), (2, False, 0.05), (3, True, 0), (4, True, 0.05)]
)
def test_it_equals_a_dense_formulation(seed, neutral, impact, monkeypatch):
    monkeypatch.setattr(convex, "_FEW_CANDIDATES", 1)
    monkeypatch.setattr(convex, "_MANY_CANDIDATES", 2)
    problem = problem_of(seed, neutral=neutral, impact=impact)
    weights, expected = optimise(problem), dense_optimum(problem)
    assert problem.excesses(weights).empty
    assert abs(weights - problem.held).sum() > 0.1
    assert utility(problem, weights) == pytest.approx(utility(problem, expected), abs=2e-8)
    np.testing.assert_allclose(weights, expected, atol=2e-4)
    assert weights[1] == problem.held[1]


def test_adding_stocks_by_their_prices_finds_the_whole_problems_optimum(monkeypatch):
    problem = problem_of(0, stocks=600)
    monkeypatch.setattr(convex, "_FEW_CANDIDATES", 600)
    monkeypatch.setattr(convex, "_MANY_CANDIDATES", 600)
    whole = optimise(problem)
    monkeypatch.setattr(convex, "_FEW_CANDIDATES", 2)
    monkeypatch.setattr(convex, "_MANY_CANDIDATES", 2)
    np.testing.assert_allclose(optimise(problem), whole, atol=2e-5)


@pytest.mark.parametrize("tracking_error", [1.0, 0.02])
def test_members_that_are_left_out_at_first_are_bought_for_the_risk_that_they_save(tracking_error, monkeypatch):
    problem = problem_of(1, stocks=300)
    held = np.where(np.arange(300) % 3 == 0, problem.benchmark, 0.0)
    unbounded = {"lowest": np.zeros(300), "highest": np.full(300, np.inf)}
    problem = replace(problem, held=held / held.sum(), expected=problem.expected / 10, risk_aversion=2.0, **unbounded)
    problem = with_caps(problem, tracking_error=tracking_error, turnover=1.0)
    whole = solve(problem, np.ones(300, bool)).weights
    monkeypatch.setattr(convex, "_FEW_CANDIDATES", 2)
    np.testing.assert_allclose(optimise(problem), whole, atol=2e-5)
    assert (whole[held == 0] > 1e-4).sum() > 10


@pytest.mark.parametrize("neutral", [False, True])
@pytest.mark.parametrize("impact", [0.0, 0.02])
@pytest.mark.parametrize("tracking_error", [1.0, 0.025])
def test_the_optimum_does_not_depend_on_the_guess_at_what_is_traded(neutral, impact, tracking_error, monkeypatch):
    problem = problem_of(2, stocks=200, neutral=neutral, impact=impact)
    held = problem.held / 8 if neutral else problem.held
    lowest, highest = np.full(200, -np.inf if neutral else 0.0), np.full(200, np.inf)
    problem = replace(problem, held=held, lowest=lowest, highest=highest, expected=problem.expected / 6)
    problem = with_caps(problem, tracking_error=tracking_error)
    problem = problem.with_each_limit(
        lambda limit: replace(limit, factors=np.array([3, 4])) if limit.name == "styles" else limit
    )
    pinned = np.where(np.arange(200) % 10 == 0, problem.benchmark, np.nan)
    problem = problem.under(NoBet(range(200), np.nan_to_num(pinned, nan=-1.0), np.nan_to_num(pinned, nan=1.0)))
    problem = replace(problem, order=("no_bet", *problem.order))
    whole = solve(problem, np.ones(200, bool)).weights
    guessed = optimise(problem)
    monkeypatch.setattr(convex, "likely_gains", lambda _: np.random.default_rng(0).normal(-1, 1, (2, 200)))
    monkeypatch.setattr(convex, "_FEW_CANDIDATES", 2)
    for weights in guessed, optimise(problem):
        assert utility(problem, weights) == pytest.approx(utility(problem, whole), abs=1e-8)
        np.testing.assert_allclose(weights, whole, atol=5e-5)
        assert problem.excesses(weights).empty
        assert (weights[held > 0] == held[held > 0]).sum() > 5


def test_only_the_first_limit_gives_way_and_by_the_least_that_it_can():
    problem = replace(problem_of(0), held=np.full(24, 1 / 24), lowest=np.zeros(24), highest=np.full(24, np.inf))
    problem = with_caps(problem, tracking_error=1.0)
    (row,) = problem.excesses(optimise(problem)).to_dict("records")
    rows, low, high = (np.concatenate(parts) for parts in zip(*bands_of(problem).values(), strict=True))
    one = np.eye(24)
    limits = np.block([[rows, 0 * rows], [-rows, 0 * rows], [one, -one], [-one, -one]])
    least = linprog(
        [0] * 24 + [0.5] * 24, limits, np.concatenate([high.clip(max=9), -low, problem.held, -problem.held])
    ).fun
    assert (row["limit"], row["bound"]) == ("turnover", 0.2)
    assert row["value"] == pytest.approx(least, abs=1e-3)
    last = replace(problem, order=(*LIMITS[1:], "turnover"))
    relaxed = {*last.excesses(optimise(last))["limit"]}
    assert "members" in relaxed
    assert not relaxed & {"turnover", "invested"}


def test_what_cannot_trade_is_never_moved_and_its_limit_is_reported():
    problem = problem_of(1)
    held = 0.85 * problem.held + 0.15 * np.eye(24)[20]
    lowest, highest = np.where(np.eye(24)[20], held, 0), np.where(np.eye(24)[20], held, np.inf)
    problem = with_caps(replace(problem, held=held, lowest=lowest, highest=highest), turnover=1.0, tracking_error=1e-3)
    weights = optimise(problem)
    found = problem.excesses(weights).set_index("limit")
    assert weights[20] == 0.15
    assert found.loc["stock"].tolist() == ["20", 0.06, 0.15, "it is suspended, or may not be traded that far"]
    assert found.loc["tracking_error", "value"] == pytest.approx(problem.risk(weights))
    assert weights.sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_any_limits_give_a_portfolio_within_its_reach(seed):
    random = np.random.default_rng(seed)
    problem = problem_of(seed, neutral=seed % 4 == 0, impact=0.05 * (seed % 3 == 0))
    step = random.choice([0, 0.002, 0.05, np.inf], 24)
    held = problem.held * random.choice([0, 0.5, 1])
    reach = (each.clip(held - step, held + step) for each in (problem.lowest, problem.highest))
    limits = {"turnover": random.choice([0, 0.01, 1]), "tracking_error": random.choice([1e-4, 0.02, 1])}
    problem = replace(
        with_caps(problem, **limits),
        held=held,
        **dict(zip(("lowest", "highest"), reach, strict=True)),
        order=random.permutation(LIMITS).tolist(),
    )
    weights = optimise(problem)
    assert (abs(weights - held) <= step + 1e-12).all()
    assert np.isfinite(weights).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_few_large_holdings_can_be_sold_at_an_impact(seed):
    held = np.bincount(np.random.default_rng(seed).choice(600, 4), minlength=600) / 4
    problem = replace(problem_of(seed, 600, impact=0.05), held=held, lowest=0 * held, highest=held + np.inf)
    assert problem.excesses(optimise(problem))["limit"].tolist() == ["turnover"]


def test_a_solver_that_stalls_in_the_last_digits_is_not_taken_for_a_conflict_of_limits(monkeypatch):
    """Which problems stall depends on rounding, so the solver is asked for more digits than there are."""
    problem = problem_of(0, impact=0.01)
    expected = optimise(problem)
    usual_settings = clarabel.DefaultSettings

    def unattainable_settings():
        settings = usual_settings()
        for tolerance in ("tol_gap_abs", "tol_gap_rel", "tol_feas"):
            setattr(settings, tolerance, 1e-30)
            setattr(settings, f"reduced_{tolerance}", 1e-30)
        return settings

    monkeypatch.setattr(clarabel, "DefaultSettings", unattainable_settings)
    weights = optimise(problem)
    assert problem.excesses(weights).empty
    assert utility(problem, weights) == pytest.approx(utility(problem, expected), abs=1e-7)
