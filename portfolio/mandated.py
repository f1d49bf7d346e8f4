"""What every kind of portfolio answers: its targets in a backtest, its target for a real account, and its reasons."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from sigfactor.backtest import Backtest, Layers, Ledger, Rebalance, Target
from sigfactor.backtest.ledger.accounting import Floats, Mask
from sigfactor.backtest.ledger.benchmark import Benchmark, is_benchmark
from sigfactor.backtest.report.caveats import count
from sigfactor.data.panel import Panel
from sigfactor.factors.risk.exposures import Styles
from sigfactor.factors.risk.forecast import Forecast
from sigfactor.factors.risk.model import RiskModel
from sigfactor.portfolio.benchmark import benchmark_of, instruments
from sigfactor.portfolio.book import Book
from sigfactor.portfolio.estimates import ScoreEstimate
from sigfactor.portfolio.mandate import Mandate
from sigfactor.portfolio.optimiser import optimise
from sigfactor.portfolio.policy import Decision, benchmark_weights
from sigfactor.portfolio.pretrade import Limits
from sigfactor.portfolio.problem import Problem
from sigfactor.portfolio.score_record import ScoreRecord
from sigfactor.runtime.errors import InputError, TooLittleHistoryError
from sigfactor.runtime.user_files import UserFiles


@dataclass(frozen=True, eq=False)
class Means:
    """All that a policy of any kind is built from.

    Attributes
    ----------
    score
        Rebalance dates by symbols.
    ledger
        The market, and the costs of trading it.
    risk
        Gives the risk model. Orders for a basket need none, so it is not estimated until it is asked for.
    layers
        The score's baskets, if they have been formed already.
    long_basket
        The long one of those alone, which is all that orders need.
    solve
        Solves an optimiser's problem, perhaps from a cache.
    warm_up
        The dates on which the baskets are those of the strategy's factors in equal weights.
    exclude_st
        Whether the score's universe leaves out the stocks under special treatment (ST).
    risk_scales
        By date, the `Decision.risk_scale` that a rebuild recorded, for a policy that is not taken through history.
    estimates
        By date, what the score's record said in that rebuild.
    mined_until
        The last day on which formulas of the score were mined, if any were. The portfolio starts after it, and learns
        the score's IC only from later days.
    """

    score: pd.DataFrame
    ledger: Ledger
    risk: Callable[[], RiskModel]
    layers: Layers | None = None
    solve: Callable[[Problem], Floats] = optimise
    warm_up: pd.Index = field(default_factory=lambda: pd.DatetimeIndex([]))
    exclude_st: bool = True
    risk_scales: Mapping[pd.Timestamp, float] = field(default_factory=dict)
    long_basket: pd.DataFrame | None = None
    estimates: Mapping[pd.Timestamp, ScoreEstimate] = field(default_factory=dict)
    mined_until: pd.Timestamp | None = None

    def tradable_score(self, mandate: Mandate) -> pd.DataFrame:
        """The score, without any hedge or benchmark of a `mandate` that is a symbol."""
        panel = self.ledger.panel
        is_instrument = instruments(mandate, panel) | is_benchmark(panel, self.ledger.backtest)
        score = self.score.copy()
        score.loc[:, score.columns.isin(panel.symbols[is_instrument])] = np.nan
        return score

    def record(self, mandate: Mandate) -> ScoreRecord:
        """The score's record, as it bears on a `mandate`."""
        benchmark = benchmark_of(mandate, self.ledger.panel).weighted
        score = self.tradable_score(mandate)
        return ScoreRecord(score, self.ledger, self.risk, benchmark, self.estimates, self.mined_until)


@dataclass(frozen=True, eq=False)
class Aim:
    """What a real account is traded to.

    Attributes
    ----------
    words
        What the heading of the orders calls it.
    weights
        Fractions of equity by symbol.
    benchmark
        The weights of its benchmark, where those are known.
    limits
        Those that the orders must keep to.
    notes
        What a trader should know.
    depends_on_holdings
        Whether other holdings would have given other weights, so that it matters what earlier orders on the same
        score have traded.
    forecast
        Gives the latest forecast of risk, with the score's specific factor. It is not worked out until it is asked for.
    """

    words: str
    weights: pd.Series
    benchmark: pd.Series | None = None
    limits: Limits | None = None
    notes: list[str] = field(default_factory=list)
    depends_on_holdings: bool = True
    forecast: Callable[[], Forecast] = field(kw_only=True)


class MandatedPolicy(ABC):
    """A `Policy` that trades the score of a mandate, and keeps its `decisions` by date.

    Each kind of portfolio is a subclass, with a row in the table of kinds. The account, the figures, the report and the
    orders know a kind only through these methods.
    """

    mandate: Mandate
    ledger: Ledger
    benchmark: Benchmark
    decisions: dict[pd.Timestamp, Decision]
    means: Means
    record: ScoreRecord

    @classmethod
    @abstractmethod
    def build(cls, mandate: Mandate, means: Means) -> Self:
        """The policy of a `mandate`, from these `means`, with nothing decided yet."""

    @classmethod
    def check(cls, mandate: Mandate, panel: Panel, backtest: Backtest, styles: Styles) -> list[str]:
        """Refuse, before any work, what this kind cannot do on a store; and say what it must do without.

        Parameters
        ----------
        mandate, panel, backtest
            The portfolio's settings, the market, and the study's settings for trading.
        styles
            Those of the risk model.
        """
        return []

    @classmethod
    def users_code(cls, mandate: Mandate, files: UserFiles) -> Any:
        """The user's code that trades a `mandate`, loaded through these `files`; None for a built-in kind."""
        return None

    @property
    @abstractmethod
    def description(self) -> str:
        """The sentence in which the report says how the targets are made."""

    @abstractmethod
    def __call__(self, rebalance: Rebalance) -> Target:
        """The target of a `rebalance`, which is also kept in `decisions`."""

    @abstractmethod
    def reconsider(self, score: pd.Series, holdings: pd.Series, equity: float | None, day: pd.Timestamp) -> Decision:
        """A target at the store's last close, which is not kept.

        Parameters
        ----------
        score, holdings
            By symbol.
        equity, day
            The account's value, and the day of its trades.
        """

    @abstractmethod
    def aim(self, name: str, date: pd.Timestamp, book: Book, used: float) -> Aim:
        """The target of a real account.

        Parameters
        ----------
        name
            The portfolio's, for the messages.
        date
            The latest rebalance.
        book
            The account.
        used
            The turnover that it has already had on the score of that date.
        """

    @abstractmethod
    def reason(self, symbol: str, date: pd.Timestamp) -> str:
        """What the target of `date` holds of a `symbol`, and why, as the rest of a sentence."""

    def forecast(self, date: pd.Timestamp) -> Forecast:
        """The risk at the close of `date`, with the score's specific factor. All its risk figures come from this."""
        return self.record.forecast(date)

    def latest_forecast(self) -> Forecast:
        """The `forecast` at the store's last close."""
        return self.forecast(max(self.means.risk().forecasts))

    def remarks(self, name: str) -> list[str]:
        """What a reader must know of the targets that the portfolio of this `name` has been given."""
        return []

    def compliance(self, dates: int) -> str:
        """The report's sentence on how it kept to its mandate, given the number of `dates` that have a relaxation."""
        if not dates:
            return "No limit was relaxed."
        return f"A limit was relaxed on {dates} of {count(len(self.decisions), 'date')}."

    def can_start(self, dates: pd.Index) -> Mask:
        """Whether the first target could be made on each of some `dates` that have a score."""
        return self.benchmark.exists_on(dates)

    def tradable_score(self) -> pd.DataFrame:
        """The score, without any hedge or benchmark that is a symbol."""
        return self.means.tradable_score(self.mandate)

    def followed_score(self) -> pd.DataFrame:
        """`tradable_score`, from the first date that was not mined and has a risk model and a benchmark too."""
        score = self.tradable_score()
        if self.means.mined_until:
            score = score[score.index > self.means.mined_until]
        forecast_dates = pd.DatetimeIndex(list(self.means.risk().forecasts))
        is_ready = score.notna().any(axis=1) & score.index.isin(forecast_dates) & self.can_start(score.index)
        score = score[is_ready.cummax()]
        if score.empty:
            raise TooLittleHistoryError("No date has a score, a risk forecast and a benchmark. Ingest more history.")
        lacking = score.index.difference(forecast_dates)
        if len(lacking):
            raise InputError(f"The risk model has no forecast for {lacking[0]:%Y-%m-%d}, on which the score is traded.")
        return score

    def benchmark_weights(self, date: pd.Timestamp, is_scored: Mask) -> Floats:
        """By the panel's symbols, the weights on a `date` of the benchmark or its stand-in, given what `is_scored`."""
        return benchmark_weights(self.benchmark.weighted, self.decisions, date, is_scored)

    def _score_for_orders(self, name: str, date: pd.Timestamp, book: Book) -> pd.Series:
        """The score of `date` for the stocks that an account still manages. Without any there are no orders."""
        score = self._managed_score(date, book)
        if score.empty:
            raise InputError(
                f"{self.mandate.score} has no score on {date:%Y-%m-%d}, the latest rebalance, so {name} has nothing to "
                "trade on. Ingest the data that it lacks, and rebuild."
            )
        return score

    def _managed_score(self, date: pd.Timestamp, book: Book) -> pd.Series:
        score = self.tradable_score().reindex([date]).iloc[0].dropna()
        return score[score.index.isin(book.stocks.index)]

    def _benchmark_for_orders(self, date: pd.Timestamp, book: Book) -> pd.Series | None:
        """The benchmark's weights at an account's last close, if they are known."""
        symbols = self.ledger.panel.symbols
        is_scored = symbols.isin(self._managed_score(date, book).index)
        if not self.benchmark.has_weights or not is_scored.any():
            return None
        weights = pd.Series(self.benchmark_weights(book.date, is_scored), symbols)
        return weights[weights != 0]
