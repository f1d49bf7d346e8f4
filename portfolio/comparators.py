"""What a portfolio is measured against: its benchmark, the published index and its hedge."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sigfactor.backtest import Account, Ledger
from sigfactor.backtest.ledger.benchmark import Benchmark, close_to_close
from sigfactor.backtest.measures.excess import Excess
from sigfactor.data.market.calendars import periods_per_year
from sigfactor.factors.block import positions
from sigfactor.portfolio.benchmark import hedge_returns
from sigfactor.portfolio.hedging.account import HedgedFund
from sigfactor.portfolio.hedging.contracts import check_hedge
from sigfactor.portfolio.mandated import MandatedPolicy


@dataclass(frozen=True, eq=False, repr=False)
class Comparators:
    """Their returns on the days of a portfolio's account.

    Attributes
    ----------
    policy, targets, ledger, benchmark, account
        The portfolio's.
    """

    policy: MandatedPolicy
    targets: pd.DataFrame
    ledger: Ledger
    benchmark: Benchmark
    account: Account

    @cached_property
    def is_scored(self) -> pd.DataFrame:
        """Rebalance dates by symbols: the stocks that the benchmark was formed of."""
        dates = self.targets.index
        symbols = self.ledger.panel.symbols
        is_scored = np.zeros((len(dates), len(symbols)), bool)
        for row, date in enumerate(dates):
            weights = self.policy.decisions[date].benchmark
            is_scored[row, positions(weights.index, symbols)] = weights.to_numpy() > 0
        return pd.DataFrame(is_scored, dates, symbols)

    def returns_of(self, benchmark: Benchmark) -> pd.Series:
        """The daily returns of any `benchmark`."""
        account = benchmark.account(self.ledger, self.is_scored, self.ledger.panel.dates[-1])
        return account.gross.reindex(self.account.net.index)

    @cached_property
    def excess(self) -> Excess:
        """The account's returns over the benchmark's."""
        return Excess(self.account.net, self.returns_of(self.benchmark), periods_per_year(self.ledger.panel.dates))

    @cached_property
    def hedged_fund(self) -> HedgedFund | None:
        """The stocks' account together with a futures account, if the hedge is in whole contracts."""
        hedge = check_hedge(self.policy.mandate, self.ledger.panel, self.ledger.backtest)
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

    @cached_property
    def hedge_returns(self) -> pd.Series:
        """What the future that a hedged portfolio sells earns its buyer."""
        if self.hedged_fund:
            return (self.excess.net - self.hedged_fund.returns).dropna()
        return hedge_returns(self.policy.mandate, self.benchmark, self.excess.benchmark, self.published_returns)

    @cached_property
    def references(self) -> dict[str, pd.Series]:
        """The daily returns of each comparator that the portfolio has, by its name."""
        references = {"benchmark": self.excess.benchmark}
        if len(self.published_returns):
            references["price index"] = self.published_returns
        if self.policy.mandate.hedge and self.hedge_returns.notna().any():
            references["hedge"] = self.hedge_returns
        return references
