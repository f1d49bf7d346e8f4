"""The one ledger: targets in, daily returns and holdings out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.backtest.ledger.accounting import (
    CAN_BUY,
    CAN_SELL,
    COLUMNS,
    PAID_OUT,
    Floats,
    Integers,
    Mask,
    Prices,
    Rounding,
)
from sigfactor.backtest.ledger.bookkeeper import Bookkeeper
from sigfactor.backtest.ledger.carrying import Carrier
from sigfactor.backtest.ledger.policy import Policy, Rebalance, Target
from sigfactor.backtest.ledger.quotes import SECURITY_KINDS, Flags, Quotes, can_short
from sigfactor.backtest.settings import Backtest
from sigfactor.data.market.currencies import require_one_currency
from sigfactor.data.market.registry import MARKETS
from sigfactor.data.store import StoreOrPanel, as_panel
from sigfactor.runtime.checkpoints import NO_CHECKPOINTS, Checkpoints
from sigfactor.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Account:
    """One portfolio's record.

    Attributes
    ----------
    daily
        By day from the first trade, as fractions of the previous close's equity: the ``gross`` and ``net`` return;
        the ``costs``, ``impact`` and ``borrow`` between them; one-way ``turnover``; orders still ``waiting``; and the
        holdings paid out as ``delisted``. In whole lots there is also ``unspent``: the long side's money that
        the latest trades left in cash, other than for blocked purchases.
    holdings
        Signed weights at the last close, by symbol.
    """

    daily: pd.DataFrame
    holdings: pd.Series
    _replay: Callable[[], Floats] = field(repr=False)
    _symbols: pd.Index = field(repr=False)

    @cached_property
    def daily_holdings(self) -> pd.DataFrame:
        """Signed weights at every close, days by symbols. They are as large as a panel, so they are made on demand."""
        return pd.DataFrame(self._replay(), self.daily.index, self._symbols, copy=False)

    @property
    def gross(self) -> pd.Series:
        """Daily returns before costs."""
        return self.daily["gross"]

    @property
    def net(self) -> pd.Series:
        """Daily returns after costs, impact and borrow fees."""
        return self.daily["net"]


class Costs(NamedTuple):
    """Fractions of what is bought, sold, or short for a year. Trading x of equity also costs impact * x ** 1.5.

    `buy` and `sell` include the commission's rate. A trade too small for `Ledger.min_commission` pays that instead.
    They are a stock's. `Ledger.costs_by_symbol` has those of funds and bonds too, whose taxes differ.
    """

    buy: float
    sell: float
    borrow: float
    impact: pd.Series


class Ledger:
    """Trades one market under its rules. Build it once, then `run` any weights or `follow` any policy.

    Between rebalances it holds shares, so weights drift. An order that is blocked waits until it can be filled or the
    next rebalance replaces it, and money stuck in one position is not spent on another. Cash earns nothing. Costs
    are billed on the day and leave the positions as they are, so the gross return does not depend on them.

    With `capital`, each day's impact, lots and minimum commissions are those of an account that was worth exactly
    that at the previous close.

    Parameters
    ----------
    panel
        The market: a store, its folder or a panel.
    backtest
        The delay, the prices and the costs of trading.
    checkpoints
        Where a rebuild keeps each account as it stood at the end of last year. No result depends on it.

    Examples
    --------
    >>> from sigfactor.data import Panel
    >>> close = pd.DataFrame({"A": [10.0, 10.0, 9.0]}, pd.bdate_range("2024-01-02", periods=3))
    >>> panel = Panel(close, close, close, close, close * 1000, close / close, "us")
    >>> half_short = pd.DataFrame({"A": [-0.5]}, close.index[:1])
    >>> Ledger(panel).run(half_short).gross.round(6).tolist()
    [0.0, 0.05]
    """

    def __init__(
        self, panel: StoreOrPanel, backtest: Backtest | None = None, checkpoints: Checkpoints = NO_CHECKPOINTS
    ) -> None:
        self.panel = as_panel(panel)
        self.backtest = Backtest() if backtest is None else backtest
        self.checkpoints = checkpoints
        self._quotes = Quotes(self.panel)
        self._carrier = Carrier(checkpoints)

    def run(
        self,
        targets: pd.DataFrame,
        end: pd.Timestamp | None = None,
        *,
        keep: pd.DataFrame | None = None,
        delistings: bool = True,
    ) -> Account:
        """Trade each row of `targets`, `delay` days after its date, and keep the account until `end`.

        Parameters
        ----------
        targets
            Signed fractions of equity, dates by symbols. A missing weight is zero.
        end
            The last day; by default the panel's.
        keep
            True where a position is left as it is, whatever its target.
        delistings
            False leaves delisted stocks in the account as if they were suspended, to show what payouts change.
        """
        dates = self.panel.dates
        symbols = self.panel.symbols
        prices = self._prices(delistings)
        last_day = len(dates) - 1 if end is None else int(dates.searchsorted(end, side="right")) - 1
        trade_days = self._days(targets.index) + self.backtest.delay
        self._require_known(targets.columns)
        weights = np.array(targets.reindex(columns=symbols), np.float64, order="C")
        weights[np.isnan(weights)] = 0.0
        if np.isinf(weights).any():
            raise InputError("A target weight is infinite. Give fractions of equity.")
        if self._quotes.has_several_currencies:
            require_one_currency(symbols[np.flatnonzero(weights.any(axis=0))], self.panel.market)
        if keep is not None:
            weights[keep.reindex(index=targets.index, columns=symbols, fill_value=False).to_numpy(bool)] = np.nan
        book = Bookkeeper(weights, trade_days, last_day, prices, self._rounding)
        self._carrier.bring_forward(book, dates[: last_day + 1])
        held = book.close(last_day)
        daily = self._charge(book.days, slice(last_day + 1 - len(book.days), last_day + 1))
        if self.backtest.in_lots:
            rebalanced = daily.index.isin(dates[trade_days[trade_days <= last_day]])
            daily["unspent"] = daily["unspent"].where(rebalanced | (daily["turnover"] > 0)).ffill()
        cells = np.flatnonzero(weights != 0)
        replay = partial(_every_close, cells, weights.flat[cells], trade_days, last_day, prices, self._rounding)
        return Account(daily, pd.Series(held, symbols, name="weight")[held != 0], replay, symbols)

    def follow(self, policy: Policy, score: pd.DataFrame, end: pd.Timestamp | None = None) -> Account:
        """The account of a policy that is asked for a target at the close of each of the score's dates.

        Parameters
        ----------
        policy
            A function of a `Rebalance`.
        score
            Rebalance dates by symbols.
        end
            The last day; by default the panel's.
        """
        targets, keep = self.ask(policy, score.loc[:end])
        return self.run(targets, end, keep=keep)

    def ask(self, policy: Policy, score: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The `targets` and `keep` that `run` takes, from asking a `policy` on each date of a `score` in turn.

        The earlier targets are traded meanwhile, so that it is shown what is really held.
        """
        panel = self.panel
        delay = self.backtest.delay
        days = self._days(score.index)
        self._require_known(score.columns)
        shortable = can_short(panel, self.backtest, score.index)
        targets = np.zeros((len(days), len(panel.symbols)))
        book = Bookkeeper(targets.copy(), days + delay, len(panel.dates) - 1, self._prices(), self._rounding)
        for row, day in enumerate(days):
            date = panel.dates[day]
            scores = score.iloc[row].astype(float)
            held = book.close(day) if delay else book.before_trades(day)
            holdings = pd.Series(held, panel.symbols, name="weight")[held != 0]
            answer = policy(Rebalance(date, scores[np.isfinite(scores)], holdings, self.backtest, panel))
            wanted, keep = self.read(answer, date)
            keep &= held != 0
            refused = panel.symbols[(wanted < 0) & ~shortable[row] & ~keep]
            if len(refused):
                raise InputError(f"The policy shorts {refused[0]} on {date:%Y-%m-%d}, which is not in `shortable`.")
            targets[row] = np.where(keep, held, wanted)
            book.targets[row] = np.where(keep, np.nan, wanted)
        frame = partial(pd.DataFrame, index=score.index, columns=panel.symbols)
        return frame(targets), frame(np.isnan(book.targets))

    def read(self, answer: pd.Series | Target, date: pd.Timestamp) -> tuple[Floats, Mask]:
        """A policy's `answer` for a `date`, checked: each of the panel's symbols' weight, and whether it is kept."""
        weights, keep = answer if isinstance(answer, Target) else Target(answer)
        if not isinstance(weights, pd.Series) or weights.index.has_duplicates or np.isinf(weights.astype(float)).any():
            raise InputError(
                f"The policy's target on {date:%Y-%m-%d} is not a Series of finite weights with each symbol once."
            )
        wanted = np.zeros(len(self.panel.symbols))
        wanted[self._columns(weights.index)] = np.nan_to_num(weights.astype(float).to_numpy())
        is_kept = np.zeros(len(wanted), bool)
        is_kept[self._columns(pd.Index(list(keep)))] = True
        return wanted, is_kept

    def _columns(self, symbols: pd.Index) -> NDArray[np.intp]:
        """The places of some `symbols` among the panel's, which must have them all."""
        columns = self.panel.symbols.get_indexer(symbols)
        if (columns < 0).any():
            self._require_known(symbols)
        return columns

    def _days(self, dates: pd.Index) -> Integers:
        days = self.panel.dates.get_indexer(dates)
        if (days < 0).any() or (np.diff(days) <= 0).any():
            raise InputError("The dates of target weights must be trading days, in order, each given once.")
        return days.astype(np.int64)

    def _require_known(self, symbols: pd.Index) -> None:
        if symbols.equals(self.panel.symbols):
            return
        unknown = symbols.difference(self.panel.symbols)
        if len(unknown):
            raise InputError(f"There are no prices for {', '.join(map(str, unknown[:3]))}. Remove their weights.")

    def _charge(self, rows: Floats, days: slice) -> pd.DataFrame:
        record = dict(zip(COLUMNS, rows.T, strict=True))
        costs = (record["bought"] + record["sold"]) * self._trading_rate + record["taxes"] + record["top_up"]
        impact = record["impact"] * self.backtest.impact * np.sqrt(self.backtest.capital or 0.0)
        borrow = record["short"] * self._borrow_rates[days]
        columns = {
            "gross": record["gross"],
            "net": np.maximum(record["gross"] - costs - impact - borrow, -1.0),
            "costs": costs,
            "impact": impact,
            "borrow": borrow,
            "turnover": (record["bought"] + record["sold"]) / 2,
            "waiting": record["waiting"],
            "delisted": record["delisted"],
        }
        if self.backtest.in_lots:
            columns["unspent"] = record["unspent"]
        return pd.DataFrame(columns, self.panel.dates[days])

    def costs(self, date: pd.Timestamp) -> Costs:
        """What trading costs, as far as is known at the close of `date`."""
        day = int(self._days(pd.Index([date]))[0])
        backtest = self.backtest
        illiquidity = self._illiquidity
        impact = illiquidity[day] * backtest.impact * np.sqrt(backtest.capital or 0.0) if len(illiquidity) else 0.0
        buy, sell = self._trading_rate + self._taxes[day, SECURITY_KINDS.index("stock")]
        borrow = self.borrow_fee if backtest.frictions else 0.0
        return Costs(buy, sell, borrow, pd.Series(impact, self.panel.symbols))

    def costs_by_symbol(self, date: pd.Timestamp) -> pd.DataFrame:
        """The ``buy`` and ``sell`` of `costs` on `date` for each symbol, with the taxes of its kind."""
        day = self._days(pd.Index([date]))[0]
        rates = self._trading_rate + self._taxes[day, self._quotes.kinds]
        return pd.DataFrame(rates, self.panel.symbols, ["buy", "sell"])

    def status(self, date: pd.Timestamp) -> pd.DataFrame:
        """By symbol, under the market's rules at the close of `date`: ``can_buy``, ``can_sell`` and ``delisted``."""
        flags = self._flags(date)
        columns = {"can_buy": CAN_BUY, "can_sell": CAN_SELL, "delisted": PAID_OUT}
        return pd.DataFrame({name: flags & flag > 0 for name, flag in columns.items()}, self.panel.symbols)

    def can_trade(self, date: pd.Timestamp) -> Mask:
        """For each symbol, whether its `status` on `date` lets it be both bought and sold."""
        both = CAN_BUY | CAN_SELL
        return np.asarray(self._flags(date) & both == both)

    def _flags(self, date: pd.Timestamp) -> Flags:
        day = self._days(pd.Index([date]))[0]
        return np.asarray(self._quotes.status("close", True, self.delist_after)[day])

    def under(self, backtest: Backtest) -> "Ledger":
        """A ledger for the same market under another `backtest`, which reuses the prices that this one has prepared."""
        ledger = Ledger(self.panel, backtest, self.checkpoints)
        ledger._quotes = self._quotes
        ledger._carrier = self._carrier
        return ledger

    @cached_property
    def frictionless(self) -> "Ledger":
        """The same market and delay, with no blocked trade, delisting or cost."""
        return self.under(self.backtest.replace(frictions=False))

    @cached_property
    def paper(self) -> "Ledger":
        """The same market with no friction and no delay."""
        return self.under(self.backtest.paper())

    @property
    def quotes(self) -> Quotes:
        """The prices and the flags by which it trades."""
        return self._quotes

    @property
    def borrow_fee(self) -> float:
        """The yearly fee on short positions: the one that was set, or else the market's."""
        fee = self.backtest.borrow_fee
        return MARKETS[self.panel.market].shorting.fee if fee is None else fee

    @property
    def min_commission(self) -> float:
        """The least commission on a trade in whole lots, in the prices' currency: as set, or else the market's."""
        least = self.backtest.min_commission
        return MARKETS[self.panel.market].min_commission if least is None else least

    @property
    def delist_after(self) -> int:
        """Days without a trade before a payout: as set, or else the market's."""
        return self.backtest.delist_after or MARKETS[self.panel.market].longest_suspension

    def resolved_settings(self) -> dict[str, Any]:
        """The settings, with the market's values for those that were left to it."""
        by_market = ("borrow_fee", "min_commission", "delist_after")
        return self.backtest.model_dump() | {name: getattr(self, name) for name in by_market}

    @property
    def _trading_rate(self) -> float:
        """What any trade costs before taxes."""
        return self.backtest.commission + self.backtest.slippage if self.backtest.frictions else 0.0

    @cached_property
    def _taxes(self) -> Floats:
        """The taxes that the settings charge, laid out as `Quotes.taxes`."""
        if not (self.backtest.frictions and self.backtest.stamp_duty):
            return np.zeros((len(self.panel.dates), len(SECURITY_KINDS), 2))
        taxes = np.ascontiguousarray(self._quotes.taxes)
        return taxes + self._quotes.transfer_fees[:, :, None] if self.backtest.in_lots else taxes

    @cached_property
    def _borrow_rates(self) -> Floats:
        """The cost of having been short since the previous close, by day."""
        nights = self.panel.dates.to_series().diff().dt.days.fillna(0).to_numpy()
        fee = self.borrow_fee if self.backtest.frictions else 0.0
        return np.asarray(nights * fee / 365)

    @cached_property
    def _rounding(self) -> Rounding | None:
        backtest = self.backtest
        quotes = self._quotes
        if not (backtest.in_lots and backtest.capital):
            return None
        least, step, _ = quotes.lots
        return Rounding(quotes.factor, least, step, backtest.capital, backtest.commission, self.min_commission)

    @property
    def _illiquidity(self) -> Floats:
        """`Quotes.illiquidity`, or no rows if the settings charge no impact."""
        return self._quotes.illiquidity if self.backtest.frictions and self.backtest.capital else np.empty((0, 0))

    def _prices(self, delistings: bool = True) -> Prices:
        quotes = self._quotes
        backtest = self.backtest
        at = backtest.trade_at
        fill = quotes.fill(at)
        status = quotes.status(at, backtest.frictions, self.delist_after if delistings else None)
        illiquidity = self._illiquidity
        payout = 1 + backtest.delisting_return
        return Prices(fill, quotes.fill("close"), status, illiquidity, payout, at != "close", self._taxes, quotes.kinds)


def _every_close(
    cells: Integers, values: Floats, trade_days: Integers, last_day: int, prices: Prices, rounding: Rounding | None
) -> Floats:
    """Each day's weights, from the targets that are not zero."""
    book = Bookkeeper(
        np.zeros((len(trade_days), prices.close.shape[1])), trade_days, last_day, prices, rounding, every_close=True
    )
    book.targets.flat[cells] = values
    book.close(last_day)
    return book.closes
