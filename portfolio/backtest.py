"""A mandate followed through history by the one ledger, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sigfactor.backtest import Account, Backtest, Ledger
from sigfactor.backtest.ledger.benchmark import Benchmark, RebuiltIndex, close_to_close
from sigfactor.backtest.measures.excess import Excess, mean_turnover
from sigfactor.backtest.measures.published import AgainstPublished
from sigfactor.backtest.measures.statistics import performance, ratio
from sigfactor.backtest.measures.suspects import require_unmoved_return
from sigfactor.data.market.calendars import periods_per_year
from sigfactor.data.panel import Panel
from sigfactor.factors.block import positions
from sigfactor.factors.risk.exposures import Styles
from sigfactor.factors.risk.model import RiskModel
from sigfactor.portfolio import attribution
from sigfactor.portfolio.benchmark import benchmark_of, future_closes, hedge_returns
from sigfactor.portfolio.hedging.account import HedgedFund
from sigfactor.portfolio.hedging.contracts import check_hedge
from sigfactor.portfolio.kinds import policy_class
from sigfactor.portfolio.limits.entries import check_entries
from sigfactor.portfolio.liquidity import Liquidity, capacity
from sigfactor.portfolio.mandate import Mandate
from sigfactor.portfolio.mandated import MandatedPolicy, Means
from sigfactor.portfolio.optimiser import optimise
from sigfactor.portfolio.policy import Decision
from sigfactor.portfolio.problem import Floats, Problem
from sigfactor.portfolio.stress import Day, Stress
from sigfactor.runtime.errors import InputError

_MONTHS_A_YEAR = 12


def check_mandate(mandate: Mandate, panel: Panel, backtest: Backtest, styles: Styles) -> list[str]:
    """Refuse a mandate that the store cannot serve, and say what it must do without.

    Parameters
    ----------
    mandate, panel, backtest
        The portfolio's settings, the market, and the study's settings for trading.
    styles
        Those of the risk model.
    """
    benchmark = benchmark_of(mandate, panel)
    last_day = panel.dates[-1]
    if not benchmark.exists_on(panel.dates[-1:]).all():
        raise InputError(f"The index {mandate.benchmark} has no members on {last_day:%Y-%m-%d}. Ingest them.")
    in_contracts = check_hedge(mandate, panel, backtest)
    if not in_contracts and mandate.hedge not in (None, "index"):
        future_closes(mandate, panel)
    notes = policy_class(mandate.kind).check(mandate, panel, backtest, styles)
    benchmark.require_days(backtest.timing().rebalances(panel)[-1:], last_day)
    if isinstance(benchmark, RebuiltIndex) and benchmark.whole_from is not None:
        notes.append(
            f"The store has only a few of the stocks of {mandate.benchmark} before {benchmark.whole_from:%Y-%m-%d}, so "
            "no portfolio is held against it until then."
        )
    return notes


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

    @cached_property
    def excess(self) -> Excess:
        """The portfolio's returns over the benchmark's."""
        return Excess(self.account.net, self._returns_of(self.benchmark), self.days_per_year)

    @cached_property
    def returns(self) -> pd.DataFrame:
        """By day: ``net``, ``benchmark``, ``excess``, the ``forecast`` tracking error in force, and any ``hedged``."""
        excess = self.excess
        forecasts = pd.Series({date: decision.tracking_error for date, decision in self.policy.decisions.items()})
        in_force = forecasts.reindex(self.ledger.panel.dates).ffill().shift(self.ledger.backtest.delay + 1)
        table = pd.DataFrame({"net": excess.net, "benchmark": excess.benchmark, "excess": excess.difference})
        table["forecast"] = in_force.reindex(table.index)
        if self.mandate.hedge:
            table["hedged"] = excess.net - self._hedge_returns
        return table

    @cached_property
    def hedged_fund(self) -> HedgedFund | None:
        """The stocks' account together with a futures account, if the hedge is in whole contracts."""
        hedge = check_hedge(self.mandate, self.ledger.panel, self.ledger.backtest)
        if hedge is None:
            return None
        returns = pd.DataFrame({"net": self.excess.net, "benchmark": self.excess.benchmark})
        return HedgedFund.from_hedge(hedge, self.ledger, returns, self.targets.sum(axis=1))

    @cached_property
    def published_returns(self) -> pd.Series:
        """The returns of the index's published level, on the account's days that have one; empty without a level."""
        none = self.account.net.iloc[:0]
        if self.benchmark.level is None:
            return none
        returns = close_to_close(self.benchmark.level).reindex(self.account.net.index)
        if returns.iloc[1:].isna().all():
            return none
        if self.ledger.backtest.trade_at != "open":
            # Like the benchmark, the level is then bought at the close of the account's first day.
            returns.iloc[:1] *= 0
        return returns.dropna()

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

    @cached_property
    def factor_effects(self) -> pd.DataFrame:
        """Days by (source, factor): what the active exposure to each factor earned."""
        held = self._ideal.daily_holdings
        in_benchmark = self.benchmark.weighted.daily_weights(self.ledger, self._is_scored, self.ledger.panel.dates[-1])
        return attribution.factor_effects(held - in_benchmark.reindex(held.index), self.score.index, self.risk)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Days by source. Each day's sum to its excess return."""
        ideal = self._ideal.gross
        weighted = self._returns_of(self.benchmark.weighted)
        frictions = {"blocked trades": self.account.gross - ideal, "costs": self.account.net - self.account.gross}
        effects = attribution.by_source(self.factor_effects, ideal - weighted, frictions)
        if not self.benchmark.has_weights:
            effects["universe"] = weighted - self.excess.benchmark
        return effects

    @cached_property
    def references(self) -> dict[str, pd.Series]:
        """The daily returns of each thing that `attribution` can be against, by its name."""
        references = {"benchmark": self.excess.benchmark}
        if len(self.published_returns):
            references["price index"] = self.published_returns
        if self.mandate.hedge and self._hedge_returns.notna().any():
            references["hedge"] = self._hedge_returns
        return references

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
        if against not in self.references:
            raise InputError(f"The portfolio has no {against} to be measured against.")
        reference = self.references[against]
        effects = self.effects
        net = self.excess.net
        if against == "hedge" and self.hedged_fund:
            # The fund is measured against cash, so that the sources sum to its own compounded return.
            net = self.hedged_fund.returns
            reference = pd.Series(0.0, net.index)
            effects = effects.loc[net.index].join(self.hedged_fund.effects(self.excess.difference))
        elif against != "benchmark":
            source = "basis" if against == "hedge" else "dividends"
            effects = effects.assign(**{source: self.excess.benchmark - reference}).loc[reference.index]
        effects = effects.loc[start:end]
        columns = {
            "return": attribution.linked(effects, net[effects.index], reference[effects.index]),
            "yearly": effects.mean() * self.days_per_year,
            "risk": attribution.risk_parts(effects, self.days_per_year),
        }
        return pd.DataFrame(columns).rename_axis("source")

    @property
    def forecast_parts(self) -> pd.Series:
        """The latest target's forecast tracking error, by source."""
        forecast = self.policy.forecast(self.score.index[-1])
        variance_parts = forecast.contributions(self.latest.weights - self.latest.benchmark)
        parts = variance_parts / (self.latest.tracking_error or np.nan)
        return parts.groupby(lambda factor: attribution.source_of(factor, forecast)).sum(min_count=1)

    @cached_property
    def styles(self) -> pd.DataFrame:
        """Each style's mean and latest active exposure at the targets, and what it earned a year."""
        rows = []
        for date, decision in self.policy.decisions.items():
            forecast = self.risk.forecasts[date]
            stock_exposures, _ = forecast.exposures_and_specific(decision.weights.index)
            active = (decision.weights - decision.benchmark).to_numpy() @ stock_exposures
            rows.append(pd.Series(active, forecast.factors).filter(list(forecast.exposures.names)))
        exposures = pd.DataFrame(rows)
        earned = self.factor_effects.mean().droplevel(0) * self.days_per_year
        table = pd.DataFrame({"mean_exposure": exposures.mean(), "latest_exposure": exposures.iloc[-1]})
        return table.assign(annual_return=earned).rename_axis("style")

    @property
    def standardised_returns(self) -> pd.Series:
        """Each holding period's excess return before costs, over the volatility that was forecast for it."""
        returns = self.returns.assign(gross=self.account.gross).dropna(subset="forecast")
        starts_a_period = returns["forecast"].diff() != 0
        periods = returns.groupby(starts_a_period.cumsum())
        excess = (returns["gross"] - returns["benchmark"]).groupby(periods.ngroup()).sum()
        scale = periods["forecast"].first() * np.sqrt(periods.size() / self.days_per_year)
        return pd.Series(excess.to_numpy() / scale.where(scale > 0).to_numpy(), periods.tail(1).index)

    @property
    def risk_ratios(self) -> pd.Series:
        """Realised over forecast tracking error, in three steps from the report's ratio to the bias statistic.

        ``whole`` divides the one yearly figure by the other. ``by_day`` holds each day against its own forecast, so
        that a calm time counts as much as a wild one. ``by_period`` does so for each holding period, and so also counts
        gains and losses that persist from day to day.
        """
        metrics = self.figures()
        standardised_days = self.returns["excess"] / self.returns["forecast"].where(self.returns["forecast"] > 0)
        ratios = {
            "whole": ratio(metrics["tracking_error"], metrics["forecast_tracking_error"]),
            "by_day": standardised_days.std() * np.sqrt(self.days_per_year),
            "by_period": self.standardised_returns.std(),
        }
        return pd.Series(ratios, dtype=float)

    @cached_property
    def _ideal(self) -> Account:
        """The account that the targets would give with no friction."""
        return self.ledger.frictionless.run(self.targets)

    @cached_property
    def _is_scored(self) -> pd.DataFrame:
        """Rebalance dates by symbols: the stocks that the benchmark was formed of."""
        symbols = self.ledger.panel.symbols
        is_scored = np.zeros((len(self.score), len(symbols)), bool)
        for row, date in enumerate(self.score.index):
            weights = self.policy.decisions[date].benchmark
            is_scored[row, positions(weights.index, symbols)] = weights.to_numpy() > 0
        return pd.DataFrame(is_scored, self.score.index, symbols)

    def _returns_of(self, benchmark: Benchmark) -> pd.Series:
        account = benchmark.account(self.ledger, self._is_scored, self.ledger.panel.dates[-1])
        return account.gross.reindex(self.account.net.index)

    @cached_property
    def _hedge_returns(self) -> pd.Series:
        if self.hedged_fund:
            return (self.excess.net - self.hedged_fund.returns).dropna()
        return hedge_returns(self.mandate, self.benchmark, self.excess.benchmark, self.published_returns)
