"""The hard limits: what may not be bought, sold or shorted, and how far a stock can be traded."""

from typing import Self

import numpy as np
import pandas as pd

from sigfactor.backtest.ledger.quotes import can_short
from sigfactor.data.market.currencies import in_other_currency, main_currency
from sigfactor.data.market.registry import MARKETS
from sigfactor.portfolio.limits.base import HardLimit
from sigfactor.portfolio.limits.restrictions import is_listed
from sigfactor.portfolio.limits.situation import Setup, Situation
from sigfactor.portfolio.problem import Mask, Problem
from sigfactor.runtime.errors import InputError

_VOLUME_DAYS = 20


class Unscored(HardLimit):
    """A bet on a stock with no score cannot grow."""

    name = "unscored"
    cause = "it has no score"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """The bounds on stocks with no score. Such a stock may still be bought up to its benchmark weight."""
        floor = np.where(situation.is_scored, -np.inf, problem.held.clip(max=0))
        ceiling = np.where(situation.is_scored, np.inf, np.maximum(problem.held, problem.benchmark))
        return cls(floor, ceiling)


class SpecialTreatment(HardLimit):
    """A stock under special treatment (ST) is not bought."""

    name = "buy_st"
    cause = "it is under special treatment (ST)"

    @classmethod
    def check(cls, setup: Setup) -> list[str]:
        """A note if the market has ST stocks but the store has no ST flags."""
        if MARKETS[setup.panel.market].has_special_treatment and "is_st" not in setup.panel.extras:
            return ["The store has no ST flags, so such stocks may be bought."]
        return []

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """A ceiling at each ST stock's holding. A short position may still be bought back."""
        return cls.capping(situation.is_barred_as_st, problem.held.clip(min=0))


class NoBuy(HardLimit):
    """A stock on the list `no_buy` is not bought."""

    name = "no_buy"
    cause = "it is on the list no_buy"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """A ceiling at the holding of each stock that is on the list that day."""
        return cls.capping(is_listed(cls.name, situation), problem.held)


class NoSell(HardLimit):
    """A stock on the list `no_sell` is not sold."""

    name = "no_sell"
    cause = "it is on the list no_sell"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """A floor at the holding of each stock that is on the list that day."""
        return cls.flooring(is_listed(cls.name, situation), problem.held)


class Instruments(HardLimit):
    """The hedge and the benchmark's own symbol are not bought."""

    name = "instruments"
    cause = "it is the hedge, or the benchmark itself"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """A ceiling at what is already held of the hedge and the benchmark's symbol."""
        return cls.capping(situation.is_instrument, problem.held)


class OneCurrency(HardLimit):
    """A stock in another currency than the portfolio's is not bought."""

    name = "currency"
    cause = "it is priced in another currency"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """A ceiling at the holding of each stock that is not in the main currency of those scored or held."""
        market = situation.panel.market
        if situation.has_one_currency:
            return cls.capping(np.zeros(len(problem.held), bool), problem.held)
        currency = main_currency(situation.symbols[situation.is_scored | (problem.held != 0)], market)
        return cls.capping(in_other_currency(situation.symbols, currency, market), problem.held)


class Shortable(HardLimit):
    """Only a market-neutral portfolio sells short, and only what the backtest can borrow."""

    name = "shortable"
    cause = "it may not be sold short"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """A floor of zero for each stock that may not be short. It is bought back even if it is on `no_buy`."""
        is_allowed = np.zeros(len(problem.held), bool)
        if situation.mandate.market_neutral:
            dates = pd.DatetimeIndex([situation.date])
            is_allowed = can_short(situation.panel, situation.backtest, dates)[0][situation.columns]
        return cls.flooring(~is_allowed, np.zeros(len(problem.held)))


class VolumeShare(HardLimit):
    """No trade is larger than a share of the stock's mean daily value traded."""

    name = "volume_share"
    cause = "the trade is at its volume_share"

    @classmethod
    def check(cls, setup: Setup) -> list[str]:
        """Refuse the limit unless the account's size and the stocks' volumes are known."""
        if setup.mandate.volume_share and not (setup.backtest.capital and setup.panel.volume.notna().any(axis=None)):
            raise InputError("volume_share needs the size of the account, as backtest.capital, and bars with volume.")
        return []

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The bounds around each holding, if the mandate has `volume_share`. A day with no trade has no volume."""
        share = situation.mandate.volume_share
        if not share or not situation.equity:
            return None
        close = situation.panel.close.loc[: situation.date].tail(_VOLUME_DAYS).to_numpy()
        volume = situation.panel.volume.loc[: situation.date].tail(_VOLUME_DAYS).to_numpy()
        value_traded = np.nansum(close * volume, axis=0)[situation.columns]
        largest = share * value_traded / len(close) / situation.equity
        return cls(problem.held - largest, problem.held + largest)


class NotTraded(HardLimit):
    """A stock that did not trade at the last close stays as it is."""

    name = "not_traded"
    cause = "it did not trade"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The limit for one rebalance. It does not apply to a backtest without frictions."""
        if not situation.backtest.frictions:
            return None
        has_traded = situation.panel.traded.loc[situation.date].to_numpy()[situation.columns]
        return cls.freezing(~has_traded, problem)

    @classmethod
    def freezing(cls, is_halted: Mask, problem: Problem) -> Self:
        """The limit that keeps the `problem`'s stocks for which `is_halted` at their present weights."""
        return cls(np.where(is_halted, problem.held, -np.inf), np.where(is_halted, problem.held, np.inf))


class AvailableShares(HardLimit):
    """A real account sells only the shares that its broker shows as available. `Book.confine` adds it."""

    name = "available"
    cause = "no more of its shares are available"


class DailyPurchase(HardLimit):
    """A real account buys no more of a stock than the exchange allows in a day. `Book.confine` adds it."""

    name = "daily_purchase"
    cause = "the exchange allows no larger purchase in a day"
