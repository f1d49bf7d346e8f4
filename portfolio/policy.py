"""The policy that optimises: from a date's score, holdings and risk forecast to its target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from sigfactor.backtest import Ledger, Rebalance, Target
from sigfactor.backtest.ledger.benchmark import Benchmark
from sigfactor.factors.block import positions
from sigfactor.factors.cross_section import gaussian_ranks
from sigfactor.factors.risk.forecast import OWN_PART, Forecast
from sigfactor.factors.risk.model import RiskModel, days_per_year
from sigfactor.portfolio.benchmark import instruments
from sigfactor.portfolio.book import Book
from sigfactor.portfolio.calibration import PRIOR_SCALE, Calibration
from sigfactor.portfolio.decay import cost_share
from sigfactor.portfolio.limits.kinds import pose
from sigfactor.portfolio.limits.own import LinearLimit
from sigfactor.portfolio.limits.situation import Situation
from sigfactor.portfolio.mandate import Mandate
from sigfactor.portfolio.optimiser import optimise
from sigfactor.portfolio.pretrade import Limits
from sigfactor.portfolio.problem import Floats, Mask, Problem
from sigfactor.portfolio.score_record import ScoreRecord
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.one_thread import on_one_thread

_NO_SCORE = {"limit": "score", "item": "", "cause": "there is none, so it traded only what its limits required"}
_RELUCTANCE = 0.1
"""What a trade is taken to cost more on a date with no score at all, so that none is made just to lower the risk."""


@dataclass(frozen=True, eq=False)
class Decision:
    """One rebalance. The Series are by symbol, over the stocks that are held, wanted or in the benchmark.

    Attributes
    ----------
    weights, held, benchmark
        The target, the weights before it is traded, and the benchmark's.
    keep
        The held stocks that are not traded.
    tracking_error
        The forecast for the target.
    relaxations
        ``limit, item, bound, value, cause`` for each limit that could not be met.
    risk_scale
        What the model's volatilities were multiplied by in that forecast, from the portfolio's own past.
    """

    weights: pd.Series
    held: pd.Series
    benchmark: pd.Series
    keep: list[str]
    tracking_error: float
    relaxations: pd.DataFrame
    risk_scale: float = 1.0


def benchmark_weights(
    benchmark: Benchmark, decisions: Mapping[pd.Timestamp, Decision], date: pd.Timestamp, is_scored: Mask
) -> Floats:
    """A benchmark's weight in each of the panel's stocks.

    Parameters
    ----------
    benchmark, decisions
        A portfolio's, with its decisions by date.
    date
        The close.
    is_scored
        Which of the stocks have a score. If none has, those of the last rebalance that still trade stand in.
    """
    earlier = [] if is_scored.any() else [rebalance for rebalance in decisions if rebalance < date]
    if not earlier:
        return benchmark.weights_on(date, is_scored)
    panel = benchmark.panel
    last = decisions[max(earlier)].benchmark
    was_in = panel.symbols.isin(last.index[last > 0])
    return benchmark.weights_on(date, was_in & panel.traded.loc[date].to_numpy())


def _by_symbol(values: pd.Series, symbols: pd.Index) -> Floats:
    """Some `values` in the order of the `symbols`, and NaN for one that they lack."""
    return np.append(values.to_numpy(dtype=float), np.nan)[positions(symbols, values.index)]


@dataclass(frozen=True, eq=False)
class Optimised:
    """A `Policy` that follows a mandate, and keeps its `decisions` by date.

    Attributes
    ----------
    mandate, ledger, risk, benchmark
        The rules, the market with its costs, the forecasts of risk, and what the portfolio is held against.
    record
        What the score has earned and risked so far.
    solve
        Gives the best weights of a rebalance. A rebuild's does so from its cache.
    risk_scales
        The `risk_scale` of each rebalance so far. Orders are given those that the rebuild recorded, which spares them
        the backtest.
    """

    mandate: Mandate
    ledger: Ledger
    risk: RiskModel
    benchmark: Benchmark
    record: ScoreRecord
    solve: Callable[[Problem], Floats] = optimise
    decisions: dict[pd.Timestamp, Decision] = field(default_factory=dict)
    risk_scales: dict[pd.Timestamp, float] = field(default_factory=dict)

    def __call__(self, rebalance: Rebalance) -> Target:
        """The target for a `rebalance` of the backtest."""
        self.risk_scales[rebalance.date] = self._calibration.scale(self.decisions, rebalance.date)
        decision = self.decide(rebalance.date, rebalance.score, rebalance.holdings, self.ledger.backtest.capital)
        self.decisions[rebalance.date] = decision
        return Target(decision.weights, decision.keep)

    def decide(
        self,
        date: pd.Timestamp,
        score: pd.Series,
        holdings: pd.Series,
        equity: float | None,
        day: pd.Timestamp | None = None,
    ) -> Decision:
        """The target, from what is known at the close of `date`.

        Parameters
        ----------
        date
            The close.
        score, holdings
            By symbol. With no score at all, it trades only what the limits require.
        equity
            Sizes the trades against the stocks' volume.
        day
            The day whose `no_buy` and `no_sell` count; by default `date`.
        """
        with on_one_thread():
            symbols, problem = self.problem(date, score, holdings, equity, day)
            try:
                weights = self.solve(problem)
            except InputError as error:
                raise InputError(f"On {date:%Y-%m-%d}: {error}") from None
            relaxations = problem.excesses(weights)
            risk = problem.risk(weights)
        if score.nunique() < 2:
            relaxations = pd.concat([relaxations, pd.DataFrame([_NO_SCORE])], ignore_index=True)
        is_shown = (weights != 0) | (problem.held != 0) | (problem.benchmark != 0)
        is_kept = (weights == problem.held) & (problem.held != 0)
        shown = symbols[is_shown]
        return Decision(
            weights=pd.Series(weights[is_shown], shown),
            held=pd.Series(problem.held[is_shown], shown),
            benchmark=pd.Series(problem.benchmark[is_shown], shown),
            keep=symbols[is_kept].to_numpy().tolist(),
            tracking_error=risk,
            relaxations=relaxations,
            risk_scale=self.risk_scale(date),
        )

    def for_account(self, book: Book, score: pd.Series, used: float = 0.0) -> Limits:
        """The target of a real account on its trading day, with the limits that its orders must keep.

        Parameters
        ----------
        book
            The account.
        score
            By symbol.
        used
            The turnover that the account has already had on this score.
        """
        with on_one_thread():
            symbols, problem = self.problem(book.date, score, book.weights, book.equity, book.opening.day)
            problem = book.confine(symbols, problem).after_turnover(used)
            return Limits(symbols, problem, optimise(problem))

    def problem(
        self,
        date: pd.Timestamp,
        score: pd.Series,
        holdings: pd.Series,
        equity: float | None,
        day: pd.Timestamp | None = None,
    ) -> tuple[pd.Index, Problem]:
        """What `decide` solves with the same arguments, and the stocks that its arrays are of."""
        panel = self.ledger.panel
        scores = _by_symbol(score, panel.symbols)
        held = np.nan_to_num(_by_symbol(holdings, panel.symbols))
        is_scored = np.isfinite(scores)
        benchmark = benchmark_weights(self.benchmark, self.decisions, date, is_scored)
        columns = np.flatnonzero(is_scored | (held != 0) | (benchmark != 0))
        situation = Situation(
            mandate=self.mandate,
            panel=panel,
            backtest=self.ledger.backtest,
            date=date,
            day=day or date,
            columns=columns,
            is_scored=is_scored[columns],
            is_instrument=self._instruments[columns],
            is_member=self.benchmark.members_on(date, columns),
            exposures=self.risk.forecasts[date].exposures,
            has_one_currency=not self.ledger.quotes.has_several_currencies,
            equity=equity,
        )
        unlimited = self._without_limits(situation, scores[columns], held[columns], benchmark[columns])
        return situation.symbols, pose(unlimited, situation, self._own_limits)

    def expected_ic(self, date: pd.Timestamp) -> float:
        """The IC that is counted on at the close of `date`: the mandate's, or else that of the score's record."""
        return self.mandate.expected_ic or self.record.estimate(date).ic

    def risk_scale(self, date: pd.Timestamp) -> float:
        """Realised over modelled tracking error, as estimated at the last rebalance up to `date`."""
        if date in self.risk_scales:
            return self.risk_scales[date]
        rebalances = [rebalance for rebalance in self.risk_scales if rebalance <= date]
        return self.risk_scales[max(rebalances)] if rebalances else PRIOR_SCALE

    def forecast(self, date: pd.Timestamp) -> Forecast:
        """The risk at the close of `date`: the model's, with the score's specific factor, times the `risk_scale`."""
        return self.record.forecast(date).scaled(self.risk_scale(date))

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(self.ledger)

    @cached_property
    def _instruments(self) -> Mask:
        return instruments(self.mandate, self.ledger.panel)

    @cached_property
    def _own_limits(self) -> dict[str, LinearLimit]:
        return self.mandate.own_limits()

    def _without_limits(self, situation: Situation, scores: Floats, held: Floats, benchmark: Floats) -> Problem:
        """The expected returns, the risk and the costs of the situation's stocks."""
        backtest = self.ledger.backtest
        period = backtest.period.usual_days / days_per_year(self.ledger.panel)
        forecast = self.forecast(situation.date)
        exposures, specific = forecast.exposures_and_specific(situation.symbols)

        usual_volatility = 0.0
        reluctance = _RELUCTANCE
        if situation.is_scored.any():
            # The record measures returns in the model's own volatilities.
            usual_variance = np.median(specific[situation.is_scored]) / self.risk_scale(situation.date) ** 2
            usual_volatility = np.sqrt(usual_variance * period)
            reluctance = 0.0
        normal_scores = np.nan_to_num(gaussian_ranks(scores[None])[0])
        spread = usual_volatility * self.expected_ic(situation.date)

        costs = self.ledger.costs(situation.date)
        rates = self.ledger.costs_by_symbol(situation.date)
        impact = costs.impact.to_numpy()[situation.columns]
        if situation.equity and backtest.capital:
            impact = impact * np.sqrt(situation.equity / backtest.capital)
        share = cost_share(spread, self.record.persistence(situation.date), (costs.buy + costs.sell) / 2, period)

        return Problem(
            expected=spread * normal_scores,
            held=held,
            benchmark=benchmark,
            lowest=np.full(len(held), -np.inf),
            highest=np.full(len(held), np.inf),
            exposures=exposures,
            covariance=forecast.covariance,
            specific=specific,
            risk_aversion=self.mandate.risk_aversion * period,
            factor_aversions=self._factor_aversions(forecast) * period,
            buy=share * rates["buy"].to_numpy()[situation.columns] + reluctance,
            sell=share * rates["sell"].to_numpy()[situation.columns] + reluctance,
            borrow=costs.borrow * period,
            impact=share * impact,
            order=self.mandate.order,
        )

    def _factor_aversions(self, forecast: Forecast) -> Floats:
        """By factor. The score's specific part is the bet that is meant, so its risk counts as specific risk does."""
        is_own = np.array(forecast.factors) == OWN_PART
        return np.where(is_own, self.mandate.risk_aversion, self.mandate.aversion_to_factors)
