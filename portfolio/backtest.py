"""A mandate followed through history by the one ledger, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sigfactor.backtest import Account, Ledger
from sigfactor.backtest.ledger.benchmark import Benchmark
from sigfactor.backtest.measures.excess import Excess, mean_turnover
from sigfactor.backtest.measures.published import AgainstPublished
from sigfactor.backtest.measures.statistics import performance
from sigfactor.backtest.measures.suspects import require_unmoved_return
from sigfactor.data.market.calendars import periods_per_year
from sigfactor.factors.risk.model import RiskModel
from sigfactor.portfolio import attribution, risk_accuracy
from sigfactor.portfolio.benchmark import benchmark_of
from sigfactor.portfolio.comparators import Comparators
from sigfactor.portfolio.hedging.account import HedgedFund
from sigfactor.portfolio.kinds import policy_class
from sigfactor.portfolio.limits.entries import check_entries
from sigfactor.portfolio.liquidity import Liquidity, capacity
from sigfactor.portfolio.mandate import Mandate
from sigfactor.portfolio.mandated import MandatedPolicy, Means
from sigfactor.portfolio.optimiser import optimise
from sigfactor.portfolio.policy import Decision
from sigfactor.portfolio.problem import Floats, Problem
from sigfactor.portfolio.sources import Sources
from sigfactor.portfolio.stress import Day, Stress
from sigfactor.runtime.errors import InputError

_MONTHS_A_YEAR = 12


def follow(
    mandate: Mandate,
    score: pd.DataFrame,
    ledger: Ledger,
    risk: RiskModel,
    solve: Callable[[Problem], Floats] = optimise,
) -> "Portfolio":
    """Trade a score on each of its dates, from the first on which the risk model and the benchmark exist too.

    Parameters
    ----------
    mandate
        The kind of policy, the benchmark and the limits.
    score
        Rebalance dates by symbols.
    ledger
        The market, and the costs of trading it.
    risk
        The risk model, for the forecasts and the attribution.
    solve
        Solves each rebalance of an optimised portfolio.
    """
    styles = {name for forecast in risk.forecasts.values() for name in forecast.exposures.names}
    check_entries(mandate, ledger.panel, sorted({*styles, *risk.absent}))
    return Portfolio.from_policy(policy_of(mandate, Means(score, ledger, lambda: risk, solve=solve)))


def policy_of(mandate: Mandate, means: Means) -> MandatedPolicy:
    """The policy that a `mandate` names, built from these `means`."""
    return policy_class(mandate.kind).build(mandate, means)


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio:
    """A score, a policy and a benchmark, as `follow` traded them. Returns are after costs.

    Attributes
    ----------
    policy
        What made the targets. It keeps each date's decision.
    score
        Rebalance dates by symbols.
    targets, keep
        In the same shape: the signed weights, and which holdings were left untraded.
    ledger
        The market, and the costs of trading it.
    """

    policy: MandatedPolicy
    score: pd.DataFrame
    targets: pd.DataFrame
    keep: pd.DataFrame
    ledger: Ledger

    @classmethod
    def from_policy(cls, policy: MandatedPolicy) -> "Portfolio":
        """The portfolio of a new `policy`. It is refused if price steps that nothing explains would move its excess."""
        score = policy.followed_score()
        targets, keep = policy.ledger.ask(policy, score)
        portfolio = cls(policy, score, targets, keep, policy.ledger)

        def yearly_excess(ledger: Ledger) -> float:
            return replace(portfolio, ledger=ledger).excess.yearly

        require_unmoved_return("the yearly excess return", policy.ledger, yearly_excess)
        return portfolio

    @property
    def mandate(self) -> Mandate:
        """The portfolio's settings."""
        return self.policy.mandate

    @cached_property
    def benchmark(self) -> Benchmark:
        """The benchmark that the portfolio is measured against."""
        return benchmark_of(self.mandate, self.ledger.panel)

    @property
    def risk(self) -> RiskModel:
        """The risk model behind its forecasts and its attribution."""
        return self.policy.means.risk()

    @property
    def latest(self) -> Decision:
        """The decision of the latest rebalance."""
        return self.policy.decisions[self.score.index[-1]]

    @property
    def days_per_year(self) -> float:
        """Trading days in a year."""
        return periods_per_year(self.ledger.panel.dates)

    def decide(self, holdings: pd.Series, equity: float | None = None, day: pd.Timestamp | None = None) -> Decision:
        """Ask the policy again for the latest score, at the store's last close.

        Parameters
        ----------
        holdings
            Fractions of `equity`, by symbol.
        equity
            The account's value; by default the backtest's capital.
        day
            The day of the trades, whose `no_buy` and `no_sell` count; by default today, or that close if it is later.
        """
        strays = holdings.index.difference(self.ledger.panel.symbols)
        if len(strays):
            raise InputError(f"There are no prices for {strays[0]}. Leave it out of the holdings.")
        day = day or max(self.ledger.panel.dates[-1], pd.Timestamp.today().normalize())
        equity = equity or self.ledger.backtest.capital
        return self.policy.reconsider(self.score.iloc[-1].dropna(), holdings, equity, day)

    def tracking_error(self, weights: pd.Series) -> float:
        """The forecast for any `weights` at the store's last close, with the score's specific factor."""
        if not self.benchmark.has_weights:
            return np.nan
        active = weights.sub(self._last_benchmark, fill_value=0.0)
        return self.policy.latest_forecast().volatility(active)

    def stress(self, weights: pd.Series | None = None) -> Stress:
        """History replayed on any `weights`, by default the latest target, against the benchmark's latest weights."""
        weights = self.latest.weights if weights is None else weights
        return Stress(weights, self.ledger.panel, self.risk, self._last_benchmark)

    def liquidity(self, weights: pd.Series | None = None) -> Liquidity:
        """How small and how hard to sell any `weights` are; by default the latest target."""
        weights = self.latest.weights if weights is None else weights
        return Liquidity(weights, self.ledger.panel, self._last_benchmark)

    @cached_property
    def capacity(self) -> pd.DataFrame:
        """By capital: the yearly ``excess``, ``information_ratio`` and ``impact`` of the same targets."""
        return capacity(self.targets, self.ledger, self.excess.benchmark, self.keep)

    @cached_property
    def _last_benchmark(self) -> pd.Series:
        """The weights of the benchmark, or of what stands in for it, at the store's last close."""
        panel = self.ledger.panel
        is_scored = self.score.iloc[-1].reindex(panel.symbols).notna().to_numpy()
        return pd.Series(self.policy.benchmark_weights(panel.dates[-1], is_scored), panel.symbols)

    @cached_property
    def account(self) -> Account:
        """What the ledger really held and earned."""
        return self.ledger.run(self.targets, keep=self.keep)

    @cached_property
    def holdings(self) -> pd.DataFrame:
        """``date, symbol, weight, benchmark_weight, held``: each target, and the weight before it was traded."""
        tables = {}
        for date, decision in self.policy.decisions.items():
            columns = {"weight": decision.weights, "benchmark_weight": decision.benchmark, "held": decision.held}
            tables[date] = pd.DataFrame(columns)
        table = pd.concat(tables, names=["date", "symbol"]).reset_index()
        if self.benchmark.has_weights:
            return table
        is_traded = (table["weight"] != 0) | (table["held"] != 0)
        return table[is_traded].assign(benchmark_weight=np.nan).reset_index(drop=True)

    @property
    def risk_scales(self) -> pd.Series:
        """By rebalance, what the model's volatilities were multiplied by, from the portfolio's own past."""
        return pd.Series({date: decision.risk_scale for date, decision in self.policy.decisions.items()})

    @cached_property
    def relaxations(self) -> pd.DataFrame:
        """``date, limit, item, bound, value, cause`` for each limit that could not be met."""
        tables = {date: decision.relaxations for date, decision in self.policy.decisions.items()}
        return pd.concat(tables, names=["date", "row"]).reset_index().drop(columns="row")

    @property
    def excess(self) -> Excess:
        """The portfolio's returns over the benchmark's."""
        return self._comparators.excess

    @cached_property
    def returns(self) -> pd.DataFrame:
        """By day: ``net``, ``benchmark``, ``excess``, the ``forecast`` tracking error in force, and any ``hedged``."""
        excess = self.excess
        forecasts = pd.Series({date: decision.tracking_error for date, decision in self.policy.decisions.items()})
        in_force = forecasts.reindex(self.ledger.panel.dates).ffill().shift(self.ledger.backtest.delay + 1)
        table = pd.DataFrame({"net": excess.net, "benchmark": excess.benchmark, "excess": excess.difference})
        table["forecast"] = in_force.reindex(table.index)
        if self.mandate.hedge:
            table["hedged"] = excess.net - self._comparators.hedge_returns
        return table

    @property
    def hedged_fund(self) -> HedgedFund | None:
        """The stocks' account together with a futures account, if the hedge is in whole contracts."""
        return self._comparators.hedged_fund

    @property
    def published_returns(self) -> pd.Series:
        """The returns of the index's published level, on the account's days that have one; empty without a level."""
        return self._comparators.published_returns

    def against_published(self, start: Day = None, end: Day = None) -> AgainstPublished | None:
        """Its figures against the index's published level, if the store has that, from `start` to `end`."""
        returns = self.returns.loc[start:end]
        return AgainstPublished.from_returns(
            returns["net"], returns["benchmark"], self.published_returns, self.days_per_year
        )

    def figures(self, start: Day = None, end: Day = None) -> pd.Series:
        """The row of portfolios.csv, from `start` to `end`. Turnover is one way, a rebalance, after the first."""
        returns = self.returns.loc[start:end]
        excess = self.excess.on_days(returns.index)
        traded = self.account.daily["turnover"].loc[start:end]
        figures = {
            "excess": excess.yearly,
            "tracking_error": excess.tracking_error,
            "forecast_tracking_error": np.sqrt((returns["forecast"] ** 2).mean()),
            "information_ratio": excess.information_ratio,
            "turnover": mean_turnover(traded, self.ledger, self.score.index, self.score.index[1:]),
            "max_excess_drawdown": excess.max_drawdown,
            "monthly_tracking_error": returns["excess"].resample("ME").sum().std() * np.sqrt(_MONTHS_A_YEAR),
        }
        if "hedged" in returns:
            hedged = performance(returns["hedged"], self.days_per_year)
            figures["hedged_return"] = hedged["annual_return"]
            figures["hedged_volatility"] = hedged["volatility"]
        published = self.against_published(start, end)
        if published:
            figures["published_tracking_error"] = published.tracking_error
            figures["published_information_ratio"] = published.information_ratio
            figures["published_excess"] = published.skill
        return pd.Series(figures, dtype=float)

    @property
    def factor_effects(self) -> pd.DataFrame:
        """Days by (source, factor): what the active exposure to each factor earned."""
        return self._sources.factor_effects

    @property
    def effects(self) -> pd.DataFrame:
        """Days by source. Each day's sum to its excess return."""
        return self._sources.effects

    @property
    def references(self) -> dict[str, pd.Series]:
        """The daily returns of each thing that `attribution` can be against, by its name."""
        return self._comparators.references

    def attribution(self, start: Day = None, end: Day = None, against: str = "benchmark") -> pd.DataFrame:
        """By source: the linked ``return``, its ``yearly`` mean, and its part of the tracking error, as ``risk``.

        Each column sums to the whole.

        Parameters
        ----------
        start, end
            The first and the last day.
        against
            The ``benchmark``, the published ``price index`` or the ``hedge``. For the last two, the difference from the
            benchmark's total return is a source of its own, on the days that they have prices.
        """
        return self._sources.table(start, end, against)

    @property
    def forecast_parts(self) -> pd.Series:
        """The latest target's forecast tracking error, by source."""
        forecast = self.policy.forecast(self.score.index[-1])
        variance_parts = forecast.contributions(self.latest.weights - self.latest.benchmark)
        parts = variance_parts / (self.latest.tracking_error or np.nan)
        return parts.groupby(lambda factor: attribution.source_of(factor, forecast)).sum(min_count=1)

    @property
    def styles(self) -> pd.DataFrame:
        """Each style's mean and latest active exposure at the targets, and what it earned a year."""
        return self._sources.styles

    @property
    def standardised_returns(self) -> pd.Series:
        """Each holding period's excess return before costs, over the volatility that was forecast for it."""
        return risk_accuracy.standardised_returns(self.returns, self.account.gross, self.days_per_year)

    @property
    def risk_ratios(self) -> pd.Series:
        """Realised over forecast tracking error, in three steps from the report's ratio to the bias statistic.

        ``whole`` divides the one yearly figure by the other. ``by_day`` holds each day against its own forecast, so
        that a calm time counts as much as a wild one. ``by_period`` does so for each holding period, and so also counts
        gains and losses that persist from day to day.
        """
        return risk_accuracy.risk_ratios(self.returns, self.figures(), self.standardised_returns, self.days_per_year)

    @cached_property
    def _comparators(self) -> Comparators:
        return Comparators(self.policy, self.targets, self.ledger, self.benchmark, self.account)

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self._comparators, self.risk)
