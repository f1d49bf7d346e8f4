"""A panel laid out for the ledger's loop. Ledgers with different settings share one, so each array is made once."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.backtest.ledger.accounting import CAN_BUY, CAN_SELL, PAID_OUT, Floats, Integers, Mask
from sigfactor.backtest.ledger.liquidity import has_volume, illiquidity
from sigfactor.backtest.settings import Backtest
from sigfactor.data.delistings import is_delisted
from sigfactor.data.factor_files import stored_symbols
from sigfactor.data.market.base import Kind
from sigfactor.data.market.currencies import currencies
from sigfactor.data.market.lots import Lots, lots_of
from sigfactor.data.market.registry import MARKETS
from sigfactor.data.market.rules import tradable, trade_taxes, transfer_fees
from sigfactor.data.panel import Panel
from sigfactor.data.returns import TradeAt, latest_close, trade_prices
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.threads import meanwhile, searched_once

Flags = NDArray[np.uint8]

SECURITY_KINDS: tuple[Kind, ...] = get_args(Kind)


class Quotes:
    """Arrays of days by stocks, in which a day's row uses nothing from a later day."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._fills: dict[TradeAt, Floats] = {"close": latest_close(panel)}
        self._flags: dict[tuple[TradeAt, bool, int | None], Flags] = {}

    def fill(self, at: TradeAt) -> Floats:
        """The adjusted price `at` which trades are filled or, without one, the latest earlier close."""
        if at not in self._fills:
            panel = self._panel
            price = np.array(trade_prices(panel, at) * panel.adj_factor, np.float64, order="C")
            if panel.frames[at].isna().all(axis=None):
                lacking = "opening prices" if at == "open" else "VWAP"
                raise InputError(f"The store has no {lacking} up to {panel.dates[-1]:%Y-%m-%d}. Trade at the close.")
            np.copyto(price[1:], self._fills["close"][:-1], where=np.isnan(price[1:]))
            self._fills[at] = price
        return self._fills[at]

    def status(self, at: TradeAt, frictions: bool, delist_after: int | None = None) -> Flags:
        """The flags `CAN_BUY` and `CAN_SELL` `at` a price and, given `frictions` and `delist_after`, `PAID_OUT`."""
        key = at, frictions, delist_after if frictions else None
        if key not in self._flags:
            if not frictions:
                flags = np.isfinite(self.fill(at)) * np.uint8(CAN_BUY | CAN_SELL)
            elif delist_after:
                flags = self.status(at, frictions) | is_delisted(self._panel, delist_after) * np.uint8(PAID_OUT)
            else:
                can_buy, can_sell = (mask.to_numpy(np.uint8) for mask in tradable(self._panel, at))
                flags = can_buy * np.uint8(CAN_BUY) | can_sell * np.uint8(CAN_SELL)
            self._flags[key] = np.ascontiguousarray(flags)
        return self._flags[key]

    @cached_property
    def factor(self) -> Floats:
        """The adjustment factor. An adjusted price divided by it is the raw price."""
        return np.array(self._panel.adj_factor, np.float64, order="C")

    @cached_property
    def lots(self) -> Lots:
        """Each stock's lots."""
        return lots_of(self._panel)

    @cached_property
    def kinds(self) -> Integers:
        """Each stock's position in `SECURITY_KINDS`."""
        return pd.Index(SECURITY_KINDS).get_indexer(pd.Index(self._panel.kinds)).astype(np.int64)

    @cached_property
    def taxes(self) -> Floats:
        """The market's taxes: days by `SECURITY_KINDS` by the two sides, buying first."""
        return np.stack([trade_taxes(self._panel.market, self._panel.dates, kind) for kind in SECURITY_KINDS], axis=1)

    @cached_property
    def transfer_fees(self) -> Floats:
        """The clearing house's fee on either side: days by `SECURITY_KINDS`."""
        return np.stack([transfer_fees(self._panel.market, self._panel.dates, kind) for kind in SECURITY_KINDS], axis=1)

    @cached_property
    def has_several_currencies(self) -> bool:
        """Whether an account could mix currencies."""
        return currencies(self._panel.symbols, self._panel.market).nunique() > 1

    @cached_property
    def illiquidity(self) -> Floats:
        """Daily volatility over the root of the daily value traded, up to the day before; the median where unknown."""
        panel = self._panel
        if not has_volume(panel):
            raise InputError("The impact cost needs volume, and the store has none. Leave `capital` unset.")
        return illiquidity(panel)

    def preparing(self) -> AbstractContextManager[None]:
        """Work out beside a block what most backtests need: the limits at the close, and the price impact."""
        panel = self._panel
        # Neither a field's loader nor an index's first search may run on two threads at once.
        panel.extras.get("is_st")
        for labels in (panel.close.index, panel.symbols, panel.securities.index):
            searched_once(labels)

        def prepare() -> None:
            self.status("close", True, MARKETS[panel.market].longest_suspension)
            if has_volume(panel):
                _ = self.illiquidity

        return meanwhile(prepare)


def can_short(panel: Panel, backtest: Backtest, dates: pd.Index) -> Mask:
    """Which of the `panel`'s stocks a `backtest` may sell short on each of `dates`."""
    shortable = backtest.shortable
    if shortable is None or not backtest.frictions:
        return np.ones((len(dates), len(panel.symbols)), bool)
    if shortable == "members":
        if "member" not in panel.extras:
            raise InputError("shortable = 'members' needs an index. Add one with `sigfactor ingest members FILE`.")
        return panel.extras["member"].loc[dates].to_numpy(bool)
    allowed = panel.symbols.isin(stored_symbols(shortable, panel))
    if shortable and not allowed.any():
        raise InputError(
            f"No shortable symbol, such as {', '.join(shortable[:3])}, is in the store, whose symbols look "
            f"like {', '.join(panel.symbols[:3])}. Spell them as the store does."
        )
    return np.tile(allowed, (len(dates), 1))
