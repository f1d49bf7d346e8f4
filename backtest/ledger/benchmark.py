"""What a basket or a portfolio is measured against."""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.backtest.ledger.account import Account, Ledger
from sigfactor.backtest.ledger.accounting import Floats, Mask
from sigfactor.backtest.ledger.baskets import row_sums, weigh
from sigfactor.backtest.settings import Backtest
from sigfactor.data.delistings import is_delisted
from sigfactor.data.factor_files import read_closes, stored_symbols
from sigfactor.data.index import Index
from sigfactor.data.panel import Panel
from sigfactor.data.storage.catalogue import index_name
from sigfactor.runtime.errors import InputError

OF_SCORED_STOCKS = ("equal", "cap")
"""The names of the benchmarks that hold all scored stocks."""
_JUMP = 5
"""An index that comes to have this many times as many stocks in one day was only a fragment of itself before."""
_FEWEST_AFTER_A_JUMP = 20


class Benchmark(ABC):
    """A return that is bought with the first target and, like an index, pays no costs. `benchmark_named` makes one.

    Parameters
    ----------
    name
        What the settings call it.
    panel
        The market.

    Attributes
    ----------
    index
        The store's index, if it is one.
    has_weights
        Whether its stocks are known. One that is only a series of closes has none.
    """

    index: Index | None = None
    has_weights = True

    def __init__(self, name: str, panel: Panel) -> None:
        self.name = name
        self.panel = panel

    @abstractmethod
    def account(self, ledger: Ledger, is_scored: pd.DataFrame, end: pd.Timestamp) -> Account:
        """The benchmark's daily account.

        Parameters
        ----------
        ledger
            Gives the delay and the price of its purchase.
        is_scored
            Rebalance dates by the panel's symbols: which stocks have a score.
        end
            The last day.
        """

    @abstractmethod
    def weights_on(self, date: pd.Timestamp, is_scored: Mask) -> Floats:
        """The weight of each of the panel's stocks at the close of `date`, given which of them `is_scored`."""

    def daily_weights(self, ledger: Ledger, is_scored: pd.DataFrame, end: pd.Timestamp) -> pd.DataFrame:
        """Days by symbols: its weights at each close. The parameters are those of `account`."""
        return self.account(ledger, is_scored, end).daily_holdings

    @property
    def weighted(self) -> "Benchmark":
        """This benchmark if it has weights, or else the one that stands in for it wherever weights are needed."""
        return self

    @property
    def words(self) -> str:
        """The benchmark's name as it appears in a sentence."""
        return self.name

    @property
    def instruments(self) -> Mask:
        """True for the panel's symbol, if any, that is the benchmark itself. It is never scored."""
        return np.zeros(len(self.panel.symbols), bool)

    @property
    def fixed_symbols(self) -> Mask:
        """True for the symbols whose prices move it whether or not they have a score."""
        return self.instruments

    def exists_on(self, dates: pd.Index) -> Mask:
        """Whether it can be bought on each of some `dates`."""
        return np.ones(len(dates), bool)

    def require_days(self, first: pd.DatetimeIndex, last: pd.Timestamp) -> None:  # noqa: B027
        """Refuse a benchmark that does not reach from the `first` date, if there is one, to `last`."""

    def members_on(self, date: pd.Timestamp, columns: NDArray[np.intp]) -> Mask | None:
        """Which of the stocks in some of the panel's `columns` are its members on `date`; None if it has no list."""
        return None

    @property
    def level(self) -> pd.Series | None:
        """The published level of an index that is rebuilt here from its stocks, if the store has that too."""
        return None


class ScoredStocks(Benchmark):
    """All the stocks that have a score: in ``equal`` weights, or as ``cap`` by market value."""

    def account(self, ledger: Ledger, is_scored: pd.DataFrame, end: pd.Timestamp) -> Account:
        """The account of the scored stocks, rebalanced on each date of `is_scored`."""
        weights = self._weights(is_scored.index, is_scored.to_numpy())
        return ledger.frictionless.run(pd.DataFrame(weights, is_scored.index, is_scored.columns, copy=False), end)

    def weights_on(self, date: pd.Timestamp, is_scored: Mask) -> Floats:
        """The weights at the close of `date`.

        A stock delisted by then is left out, since orders come after the score.
        """
        members = is_scored
        if not self.panel.traded.loc[date].to_numpy()[is_scored].all():
            members = is_scored & ~self._is_delisted[self.panel.dates.get_loc(date)]
        if not members.any():
            raise InputError(f"The benchmark {self.name} has no stocks on {date:%Y-%m-%d}.")
        return np.asarray(self._weights(pd.DatetimeIndex([date]), members[None])[0])

    @property
    def words(self) -> str:
        """The benchmark's name as it appears in a sentence."""
        return "the cap-weighted market" if self.name == "cap" else "equal weights"

    def _weights(self, dates: pd.Index, members: Mask) -> Floats:
        return weigh(self.panel, dates, members, members, by_cap=self.name == "cap")

    @cached_property
    def _is_delisted(self) -> Mask:
        return is_delisted(self.panel)


class Cash(Benchmark):
    """What a market-neutral portfolio is measured against. It earns nothing."""

    def account(self, ledger: Ledger, is_scored: pd.DataFrame, end: pd.Timestamp) -> Account:
        """An account that never buys."""
        return ledger.frictionless.run(pd.DataFrame(0.0, is_scored.index, is_scored.columns), end)

    def weights_on(self, date: pd.Timestamp, is_scored: Mask) -> Floats:
        """A weight of zero for every stock."""
        return np.zeros(len(is_scored))


class Closes(Benchmark):
    """A benchmark that is bought once, and then follows a series of closes."""

    has_weights = False

    @abstractmethod
    def _known_closes(self) -> pd.Series:
        """The closes by date, without missing values."""

    def require_days(self, first: pd.DatetimeIndex, last: pd.Timestamp) -> None:
        """Refuse closes that do not reach from the `first` date, if there is one, to `last`."""
        known = self._known
        if len(first) and (known.empty or known.index[0] > first[0] or known.index[-1] < last):
            raise InputError(
                f"The benchmark {self.name} must have prices from {first[0]:%Y-%m-%d} to {last:%Y-%m-%d}, the days of "
                "the backtest. Extend it, or use benchmark = 'equal'."
            )

    def account(self, ledger: Ledger, is_scored: pd.DataFrame, end: pd.Timestamp) -> Account:
        """The account of holding the series like one stock, which opens at its previous close."""
        first = pd.DatetimeIndex(is_scored.index[:1])
        self.require_days(first, min(end, self.panel.dates[-1]))
        close = self._known.reindex(self.panel.dates, method="ffill").to_frame(self.name)
        no_volume = close * 0
        no_adjustment = no_volume + 1
        market = Panel(close.shift(), close, close, close, no_volume, no_adjustment, self.panel.market, {"vwap": close})
        return Ledger(market, ledger.frictionless.backtest).run(pd.DataFrame(1.0, first, [self.name]), end)

    def weights_on(self, date: pd.Timestamp, is_scored: Mask) -> Floats:
        """Raise an error: only the benchmark's closes are known, and not its weights."""
        raise InputError(f"The store has no members or weights of the benchmark {self.name}. Ingest them.")

    @cached_property
    def weighted(self) -> Benchmark:
        """The benchmark that stands in where weights are needed: all scored stocks, in equal weights."""
        return ScoredStocks("equal", self.panel)

    @cached_property
    def _known(self) -> pd.Series:
        return self._known_closes()


class Symbol(Closes):
    """One of the store's symbols, at its adjusted close."""

    @cached_property
    def instruments(self) -> Mask:
        """True for the benchmark's symbol, and False for all others."""
        return self.panel.symbols.isin(stored_symbols([self.name], self.panel))

    def _known_closes(self) -> pd.Series:
        (symbol,) = self.panel.symbols[self.instruments]
        closes: pd.Series = self.panel.adjusted_close[symbol]
        return closes.dropna()


class File(Closes):
    """A file of dates and closes."""

    def _known_closes(self) -> pd.Series:
        if not Path(self.name).is_file():
            message = (
                f"The benchmark '{self.name}' is not 'equal', 'cap', an index or a symbol in the store, or a file."
            )
            if self.panel.indices:
                message += f" The store's indices are {', '.join(self.panel.indices)}."
            raise InputError(message)
        try:
            return read_closes(self.name, self.panel.market)
        except InputError as error:
            # The reader's advice names options, and a benchmark takes none.
            sentences = re.split(r"(?<=\.) (?=[A-Z])", str(error))
            cause = " ".join(sentence for sentence in sentences if " --" not in sentence)
            raise InputError(
                f"The benchmark {self.name} cannot be read. {cause} Save it as a UTF-8 CSV file with the header "
                "date,close and rows such as 2024-01-31,3215.35."
            ) from None


class PublishedLevel(Closes):
    """An index of which the store has only the level, which usually lacks dividends."""

    index: Index

    def __init__(self, name: str, panel: Panel) -> None:
        super().__init__(name, panel)
        self.index = panel.index(name)

    def _known_closes(self) -> pd.Series:
        return self.index.level.dropna()


class RebuiltIndex(Closes):
    """An index whose weights at each close earn the next day's adjusted returns, and so the stocks' dividends."""

    index: Index
    has_weights = True

    def __init__(self, name: str, panel: Panel) -> None:
        super().__init__(name, panel)
        self.index = panel.index(name)

    def require_days(self, first: pd.DatetimeIndex, last: pd.Timestamp) -> None:
        """Refuse an index that lacks weights on a day from the `first` date, if there is one, to `last`."""
        if len(first) and self.whole_from is not None and first[0] < self.whole_from:
            raise InputError(
                f"The benchmark {self.index.name} has only a few of its stocks before {self.whole_from:%Y-%m-%d}, and "
                f"the backtest starts on {first[0]:%Y-%m-%d}. Ingest the rest, start later, or use benchmark = 'equal'."
            )
        if len(first):
            returns = self._returns.loc[first[0] : last].iloc[1:]
            lacking = returns.index[returns.isna()]
            if len(lacking):
                raise InputError(
                    f"The benchmark {self.index.name} has no weighted members on {len(lacking):,} days from "
                    f"{first[0]:%Y-%m-%d} to {last:%Y-%m-%d}, the days of the backtest; the last is "
                    f"{lacking[-1]:%Y-%m-%d}. Ingest its weights, or its members and their float_shares, for those "
                    "days, or use benchmark = 'equal'."
                )

    def weights_on(self, date: pd.Timestamp, is_scored: Mask) -> Floats:
        """The index's weights, scaled to sum to one."""
        weights = self.index.weights_on(date)
        if not weights.any():
            raise InputError(f"The benchmark {self.name} has no stocks on {date:%Y-%m-%d}.")
        return np.asarray(weights / weights[weights != 0].sum())

    def daily_weights(self, ledger: Ledger, is_scored: pd.DataFrame, end: pd.Timestamp) -> pd.DataFrame:
        """The index's weights, on all of the panel's days."""
        return self.index.weights

    @property
    def weighted(self) -> Benchmark:
        """This benchmark, since it has weights."""
        return self

    @cached_property
    def instruments(self) -> Mask:
        """True for a symbol of the index's name, unless that is a member, as DOW was."""
        is_namesake = self.panel.symbols.isin(stored_symbols([self.name], self.panel))
        if not is_namesake.any():
            return is_namesake
        return np.asarray(is_namesake & ~self.index.members.to_numpy().any(axis=0))

    @property
    def fixed_symbols(self) -> Mask:
        """True for the stocks that ever had a weight."""
        return _ever_held(self.index)

    def exists_on(self, dates: pd.Index) -> Mask:
        """Whether it has weights on each of some `dates`, and is more than a fragment."""
        has_weights = self._stocks_by_day.loc[dates].to_numpy() > 0
        if self.whole_from is None:
            return has_weights
        return np.asarray(has_weights & (dates >= self.whole_from))

    @cached_property
    def _stocks_by_day(self) -> pd.Series:
        return (self.index.weights > 0).sum(axis=1)

    @cached_property
    def whole_from(self) -> pd.Timestamp | None:
        """The day on which the index jumped to its full size, if it began as a fragment, as vendors' lists may."""
        counts = self._stocks_by_day
        most_before = counts.cummax().shift(fill_value=0)
        has_jumped = (most_before > 0) & (counts >= _JUMP * most_before) & (counts >= _FEWEST_AFTER_A_JUMP)
        return pd.Timestamp(counts.index[has_jumped][-1]) if has_jumped.any() else None

    def members_on(self, date: pd.Timestamp, columns: NDArray[np.intp]) -> Mask:
        """Which of the stocks in some `columns` are members on `date`, by its list or by weights that are newer."""
        is_member = self.index.members.loc[date] | (self.index.weights.loc[date] > 0)
        return is_member.to_numpy()[columns]

    @property
    def level(self) -> pd.Series | None:
        """The index's published level, if the store has it."""
        return self.index.level if "level" in self.index.series else None

    @cached_property
    def _returns(self) -> pd.Series:
        return rebuilt_returns(self.index, self.panel)

    def _known_closes(self) -> pd.Series:
        return (1 + self._returns.fillna(0.0)).cumprod()


def benchmark_named(name: str, panel: Panel) -> Benchmark:
    """The benchmark that a `name` stands for on a `panel`: the scored stocks, or else a symbol, an index or a file."""
    if name in OF_SCORED_STOCKS:
        return ScoredStocks(name, panel)
    if stored_symbols([name], panel)[0] in panel.symbols:
        return Symbol(name, panel)
    index = panel.indices.get(index_name(name))
    if index is None:
        return File(name, panel)
    if is_rebuilt(index):
        return RebuiltIndex(name, panel)
    return PublishedLevel(name, panel)


def is_benchmark(panel: Panel, backtest: Backtest) -> Mask:
    """True for the `panel`'s symbol, if any, that a `backtest` names as its benchmark. It is never scored."""
    return benchmark_named(backtest.benchmark, panel).instruments


def benchmark_index(name: str, panel: Panel) -> Index | None:
    """The index of a `panel` that the benchmark of this `name` is, if it is one."""
    return benchmark_named(name, panel).index


def is_rebuilt(index: Index) -> bool:
    """Whether the return of an `index` comes from its stocks, and so has their dividends."""
    return "weights" in index.frames


def rebuilt_returns(index: Index, panel: Panel) -> pd.Series:
    """What an `index`'s weights of each close earn by the next, on a `panel`; NaN after a day without weights."""
    returns = np.full(len(panel.dates), np.nan)
    held = _ever_held(index)
    if held.any():
        weights = index.weights.to_numpy()[:-1, held]
        price = panel.adjusted_close.loc[:, held].ffill().to_numpy()
        earned = row_sums(weights * np.nan_to_num(price[1:] / price[:-1] - 1))[:, 0]
        returns[1:] = np.where(weights.any(axis=1), earned, np.nan)
    return pd.Series(returns, panel.dates)


def close_to_close(closes: pd.Series) -> pd.Series:
    """Daily returns, which are NaN unless both `closes` are there, so that a gap is never taken for one day's move."""
    return closes / closes.shift() - 1


def _ever_held(index: Index) -> Mask:
    return np.asarray(index.weights.to_numpy().any(axis=0))
