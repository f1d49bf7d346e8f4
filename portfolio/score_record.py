"""What a score has earned and risked so far, from which a portfolio takes its expected returns and a risk factor.

Each date's score is held on paper until the next, as the portfolio of the least risk that bets on it. That hedges away
what the risk model's factors explain, and so holds the score's specific part. An estimate reads no day after its date.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.backtest import Ledger
from sigfactor.backtest.ledger.benchmark import Benchmark
from sigfactor.data.returns import latest_close
from sigfactor.factors.cross_section import MIN_STOCKS, gaussian_ranks
from sigfactor.factors.risk.forecast import FACTOR_DAYS, Forecast, ScoredForecast, least_risk
from sigfactor.factors.risk.model import RiskModel, days_per_year
from sigfactor.portfolio.estimates import PAPER_DAY, PaperDays, ScoreEstimate, estimate_from
from sigfactor.portfolio.problem import Floats, Mask
from sigfactor.runtime.one_thread import on_one_thread

_BENCHMARK_SHARE = 0.8
"""The share of the record that is about the benchmark's stocks, since most of a portfolio's bets are among them."""
_WILDEST_RETURN = 0.5
"""The cap on a stock's daily return, so that one that resumes trading cannot dominate the record."""
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True, eq=False)
class _Bet:
    """One date's score on paper. The arrays are over its stocks.

    Attributes
    ----------
    columns
        The stocks' positions in the panel.
    own_part
        What the factors leave of the normal scores, with a deviation of 1.
    weights
        The portfolio of the least risk whose exposure to the specific part is 1.
    exposure
        Its exposure to the whole normal score.
    usual_variance
        The median stock's specific variance, a year.
    foreseen
        The variance that the risk model forecasts for the portfolio, over `usual_variance`.
    """

    columns: NDArray[np.intp]
    own_part: Floats
    weights: Floats
    exposure: float
    usual_variance: float
    foreseen: float


class ScoreRecord:
    """The record of a score, as it was known on each date.

    Parameters
    ----------
    score
        Rebalance dates by symbols.
    ledger
        The market, and the delay from a score to its trade.
    risk
        Gives the risk model, when that is first needed. A date that it has no forecast for is not in the record.
    benchmark
        One that has weights. Its stocks count most.
    known
        The estimates that have been made already, by rebalance date.
    mined_until
        The last day on which formulas of the score were mined, if any were. The IC is learned only from later days.
    """

    def __init__(
        self,
        score: pd.DataFrame,
        ledger: Ledger,
        risk: Callable[[], RiskModel],
        benchmark: Benchmark,
        known: Mapping[pd.Timestamp, ScoreEstimate] | None = None,
        mined_until: pd.Timestamp | None = None,
    ) -> None:
        self._score = score.reindex(columns=ledger.panel.symbols)
        self._ledger = ledger
        self._risk = risk
        self._benchmark = benchmark
        self._days = ledger.panel.dates.get_indexer(score.index)
        self._bets: dict[int, _Bet | None] = {}
        self._periods: dict[int, PaperDays] = {}
        self._estimates = dict(known or {})
        self._first_unmined = int(ledger.panel.dates.searchsorted(mined_until, side="right")) if mined_until else 0

    def estimate(self, date: pd.Timestamp) -> ScoreEstimate:
        """What the record said at the last rebalance up to `date`, so that orders count on what the backtest did."""
        rebalances = self._score.index[self._score.index <= date]
        rebalance = rebalances[-1] if len(rebalances) else date
        if rebalance not in self._estimates:
            self._estimates[rebalance] = self._estimate(rebalance)
        return self._estimates[rebalance]

    def forecast(self, date: pd.Timestamp) -> Forecast:
        """The risk model's forecast at the close of `date`, with the latest score's specific part as a factor."""
        forecast = self._risk().forecasts[date]
        bet = self._latest_bet(date)
        if bet is None:
            return forecast
        own_part = pd.Series(bet.own_part, self._score.columns[bet.columns])
        usual_variance = np.median(forecast.exposures_and_specific(own_part.index)[1])
        return ScoredForecast.adding(forecast, own_part, self.estimate(date).own_risk ** 2 * usual_variance)

    def persistence(self, date: pd.Timestamp) -> float:
        """The correlation of the latest normal scores at the close of `date` with those before, or 0 without two."""
        latest = int(self._score.index.searchsorted(date, side="right"))
        pair = self._score.iloc[max(latest - 2, 0) : latest].to_numpy(dtype=float)
        pair = pair[:, ~np.isnan(pair).any(axis=0)]
        if len(pair) < 2 or pair.shape[1] < MIN_STOCKS:
            return 0.0
        before, after = gaussian_ranks(pair)
        scale = np.sqrt((before**2).sum() * (after**2).sum())
        return float((before * after).sum() / scale) if scale else 0.0

    @cached_property
    def table(self) -> pd.DataFrame:
        """By the score's dates: the attributes of each `ScoreEstimate`, and the ``persistence``."""
        dates = self._score.index
        table = pd.DataFrame([vars(self.estimate(date)) for date in dates], dates)
        return table.assign(persistence=[self.persistence(date) for date in dates])

    def _estimate(self, date: pd.Timestamp) -> ScoreEstimate:
        today = int(self._ledger.panel.dates.searchsorted(date))
        rows = np.flatnonzero((self._days < today) & (self._days >= today - FACTOR_DAYS))
        periods = [self._period(row) for row in rows.tolist()]
        days = np.concatenate([np.empty(0, PAPER_DAY), *periods], dtype=PAPER_DAY)
        period_days = self._ledger.backtest.period.usual_days
        return estimate_from(days[days["day"] <= today], today, period_days, self._first_unmined)

    def _period(self, row: int) -> PaperDays:
        if row not in self._periods:
            self._periods[row] = self._held_on_paper(row)
        return self._periods[row]

    def _held_on_paper(self, row: int) -> PaperDays:
        """The days from the close at which the score of this `row` is traded to that at which the next one is."""
        panel = self._ledger.panel
        delay = self._ledger.backtest.delay
        first = self._days[row] + delay
        last = len(panel.dates) - 1
        if row + 1 < len(self._days):
            last = min(last, self._days[row + 1] + delay)
        bet = self._bet_of(row)
        if bet is None or last <= first:
            return np.empty(0, PAPER_DAY)
        is_open = self._ledger.can_trade(panel.dates[first])[bet.columns]
        if not is_open.any():
            return np.empty(0, PAPER_DAY)

        closes = latest_close(panel)[first : last + 1, bet.columns]
        returns = np.nan_to_num(closes[1:] / closes[:-1] - 1).clip(-_WILDEST_RETURN, _WILDEST_RETURN)
        # A stock that could not be traded is no credit to the score, so it is taken to earn what the others do.
        # Each day is summed alone, so that later days cannot change its last bit.
        earned = [bet.weights @ np.where(is_open, of_day, of_day[is_open].mean()) for of_day in returns]

        days = np.empty(last - first, PAPER_DAY)
        days["day"] = np.arange(first + 1, last + 1)
        days["payoff"] = np.array(earned) / np.sqrt(bet.usual_variance / days_per_year(panel))
        days["foreseen"] = bet.foreseen
        days["exposure"] = bet.exposure
        return days

    def _latest_bet(self, date: pd.Timestamp) -> _Bet | None:
        """On a date with no score, a portfolio still has the bets of the one before."""
        for row in reversed(range(self._score.index.searchsorted(date, side="right"))):
            bet = self._bet_of(row)
            if bet is not None:
                return bet
        return None

    def _bet_of(self, row: int) -> _Bet | None:
        if row not in self._bets:
            with on_one_thread():
                self._bets[row] = self._new_bet(row)
        return self._bets[row]

    def _new_bet(self, row: int) -> _Bet | None:
        date = self._score.index[row]
        scores = self._score.iloc[row].to_numpy(dtype=float)
        is_scored = np.isfinite(scores)
        columns = np.flatnonzero(is_scored)
        if len(columns) < MIN_STOCKS or np.ptp(scores[columns]) == 0 or date not in self._risk().forecasts:
            return None
        forecast = self._risk().forecasts[date]
        exposures, specific = forecast.exposures_and_specific(self._score.columns[columns])
        specific = specific.clip(_LEAST_VARIANCE)
        normal_scores = gaussian_ranks(scores[None, columns])[0]

        # A stock that matters less is treated as a riskier one, and so gets less of the bet.
        relevance = self._relevance(date, is_scored)
        deterrent = specific / relevance
        weights = least_risk(exposures, forecast.covariance, deterrent, normal_scores[:, None])[:, 0]
        own_part = deterrent * weights
        own_part /= np.sqrt(np.average(own_part**2, weights=relevance))
        weights = weights / (weights @ own_part)

        in_factors = weights @ exposures
        variance = float(in_factors @ forecast.covariance @ in_factors + weights**2 @ specific)
        usual_variance = float(np.median(specific))
        return _Bet(columns, own_part, weights, weights @ normal_scores, usual_variance, variance / usual_variance)

    def _relevance(self, date: pd.Timestamp, is_scored: Mask) -> Floats:
        """How much each scored stock counts. It is 1 for all if the benchmark weighs them alike, or has none."""
        shares = np.full(is_scored.sum(), 1 / is_scored.sum())
        if self._benchmark.exists_on(pd.DatetimeIndex([date])).all():
            roots = np.sqrt(self._benchmark.weights_on(date, is_scored)[is_scored])
            if roots.any():
                shares = _BENCHMARK_SHARE * roots / roots.sum() + (1 - _BENCHMARK_SHARE) * shares
        return np.asarray(shares / (shares @ shares))
