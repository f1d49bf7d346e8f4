"""One call from a rebuild and a broker's holdings to their risk today, and where they stand against the mandate."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sigfactor.backtest.formats import show
from sigfactor.backtest.report.caveats import count
from sigfactor.factors.risk.exposures import Exposures
from sigfactor.pipeline.orders.account import StatedAccount, open_account
from sigfactor.pipeline.orders.standing import Published
from sigfactor.pipeline.orders.target import aim_of, mandate_named
from sigfactor.pipeline.results.result import Rebuild
from sigfactor.portfolio.book import Book
from sigfactor.portfolio.holdings import Source
from sigfactor.portfolio.limits.counts import MinTrade
from sigfactor.portfolio.limits.kinds import form_of
from sigfactor.portfolio.limits.stocks import NoBet
from sigfactor.portfolio.limits.totals import Turnover
from sigfactor.portfolio.liquidity import PARTICIPATION, Liquidity
from sigfactor.portfolio.pretrade import IDLE_CASH, Limits
from sigfactor.portfolio.problem import TOLERANCE
from sigfactor.portfolio.stress import Stress
from sigfactor.runtime.errors import InputError, some

_ON_TRADING = {Turnover.name, MinTrade.name, NoBet.name}
"""The limits that say how to trade, which no holdings can breach."""
_LIMIT_COLUMNS = {"limit": "str", "item": "str", "value": "float", "low": "float", "high": "float", "breached": "bool"}
_SHOWN = 10
_BREACHES_SHOWN = 5
_STRETCHES_SHOWN = 3


@dataclass(frozen=True, eq=False, repr=False)
class AccountRisk:
    """The result of `account_risk`. Printing it shows the figures, and the first rows of each table.

    Attributes
    ----------
    date, equity
        The day of the closes, and what the cash and the managed holdings are worth at them.
    volatility, tracking_error
        The yearly forecasts, as an order list gives them. The second is NaN if the benchmark has no weights.
    styles, industries, bets
        The ``account``, the ``benchmark`` and the ``active`` difference, from the largest: by style in standard
        deviations, and by industry and by stock as fractions of equity.
    limits
        ``limit, item, value, low, high, breached`` for each item of each limit. Only an optimised portfolio has any.
    stress, liquidity
        History replayed on the holdings, and how long they would take to sell.
    """

    heading: str
    date: pd.Timestamp
    equity: float
    volatility: float
    tracking_error: float
    styles: pd.DataFrame
    industries: pd.DataFrame
    bets: pd.DataFrame
    limits: pd.DataFrame
    stress: Stress
    liquidity: Liquidity
    notes: list[str]

    @property
    def breaches(self) -> pd.DataFrame:
        """The rows of `limits` that the holdings breach."""
        return self.limits[self.limits["breached"]].reset_index(drop=True)

    def __repr__(self) -> str:
        figures = f"The account is worth {self.equity:,.2f}. Its forecast volatility is {self.volatility:.1%} a year"
        figures += "." if np.isnan(self.tracking_error) else f", and its tracking error {self.tracking_error:.2%}."
        against = "" if np.isnan(self.tracking_error) else ", against the benchmark"
        tables = {
            "Limits, each with its breaches or else its nearest item": _limits_shown(self.limits),
            "Styles, in standard deviations": self.styles.map("{:+.2f}".format),
            "Largest bets on industries": self.industries.head(_SHOWN).map("{:.2%}".format),
            "Largest bets on stocks": self.bets.head(_SHOWN).map("{:.2%}".format),
            f"Worst 20 days of history for these holdings{against}": self._stretches_shown(),
            "Weight in the smallest and least traded stocks": self.liquidity.tails.map("{:.1%}".format),
        }
        parts = [self.heading, f"{figures}\n{self._verdict()}"]
        parts += [f"{title}\n{table.to_string(index_names=False)}" for title, table in tables.items() if len(table)]
        if self.liquidity.has_volume:
            selling = self.liquidity.selling([self.equity]).iloc[0]
            parts.append(
                f"At {PARTICIPATION:.0%} of each stock's daily volume, {selling['sold_in_1']:.0%} of the holdings can "
                f"be sold in a day, and {selling['sold_in_5']:.0%} in five."
            )
        return "\n\n".join([*parts, *self.notes])

    def _verdict(self) -> str:
        if self.limits.empty:
            return "The portfolio is not optimised, so it has no limits."
        breached = self.breaches["limit"].value_counts(sort=False)
        if breached.empty:
            return "It is within every limit."
        return "BREACHED: " + ", ".join(f"{limit} ({count(items, 'item')})" for limit, items in breached.items()) + "."

    def _stretches_shown(self) -> pd.DataFrame:
        has_benchmark = not np.isnan(self.tracking_error)
        worst = self.stress.worst("excess" if has_benchmark else "return", count=_STRETCHES_SHOWN)
        worst.index = [f"{show(start)} to {show(end)}" for start, end in zip(worst["start"], worst["end"], strict=True)]
        columns = ["return", "benchmark", "excess", "factor_excess"] if has_benchmark else ["return"]
        return worst[columns].rename(columns={"factor_excess": "from the factors alone"}).map("{:+.1%}".format)


def account_risk(
    run: Rebuild | str | Path,
    portfolio: str,
    holdings: Source,
    cash: float,
    *,
    date: str | datetime.date | None = None,
    store: str | Path | None = None,
    account: str | None = None,
    raw_closes: bool = False,
    as_rebuilt: bool = False,
    **reading: Any,
) -> AccountRisk:
    """An account's risk at the store's last close, and each limit of its portfolio. Nothing is written or recorded.

    The holdings are read, valued and refused exactly as by `order_list`, and held to the limits that its orders are.

    Parameters
    ----------
    run, portfolio, holdings, cash, store, account, raw_closes, as_rebuilt, **reading
        As in `order_list`.
    date
        The trading day at whose opening the account is as the holdings say; by default the next one.
    """
    published = Published.from_run(run)
    statement = StatedAccount(holdings, cash, account, date, reading)
    opened = open_account(published, portfolio, statement, store=store, as_rebuilt=as_rebuilt)
    book = opened.book
    weights = book.weights
    if weights.empty:
        raise InputError("The account holds no stock that the portfolio manages, so it has no risk to show.")
    opened.require_true_prices(weights.index, raw_closes=raw_closes)
    found = opened.found
    panel = found.plan.panel
    aim = aim_of(found, portfolio, book, used=0.0)
    forecast = aim.forecast()

    sides = weights.to_frame("account")
    tracking_error = np.nan
    if aim.benchmark is not None:
        sides = pd.DataFrame({"account": weights, "benchmark": aim.benchmark}).fillna(0.0)
        sides["active"] = sides["account"] - sides["benchmark"]
        tracking_error = forecast.volatility(sides["active"])

    notes = [*opened.alarms, *opened.held.notes]
    notes += [f"Left out, since {reason}: {some(symbols)}." for reason, symbols in book.left_alone.items() if symbols]
    if mandate_named(found.plan, portfolio).hedge:
        notes.append("The figures are those of the stocks, without the portfolio's hedge.")
    heading = f"The risk of these holdings as {portfolio}, at the closes of {show(book.date)}."
    if panel.simulated:
        heading = f"Simulated data. {heading}"
    return AccountRisk(
        heading=heading,
        date=book.date,
        equity=book.equity,
        volatility=forecast.volatility(weights),
        tracking_error=tracking_error,
        styles=_largest_first(_styles(forecast.exposures, sides)),
        industries=_largest_first(_industries(forecast.exposures, sides)),
        bets=_largest_first(sides.rename_axis("symbol")),
        limits=_limits(aim.limits, book),
        stress=Stress(weights, panel, found.risk(), aim.benchmark),
        liquidity=Liquidity(weights, panel, aim.benchmark),
        notes=notes,
    )


def _styles(exposures: Exposures, sides: pd.DataFrame) -> pd.DataFrame:
    """The styles of each column of weights in `sides`. A stock that the risk model does not know has the average."""
    by_stock = pd.DataFrame(exposures.styles, exposures.symbols, pd.Index(exposures.names, name="style"))
    return by_stock.reindex(sides.index).fillna(by_stock.mean()).T @ sides


def _industries(exposures: Exposures, sides: pd.DataFrame) -> pd.DataFrame:
    """The weight of each column of `sides` in each industry. It is empty for a store without industries."""
    if not exposures.labels:
        return sides.iloc[:0]
    # A stock with no industry has the code -1.
    names = np.array([*exposures.labels, "unknown"], dtype=object)
    industry = pd.Series(names[exposures.codes], exposures.symbols).reindex(sides.index, fill_value="unknown")
    return sides.groupby(industry).sum().rename_axis("industry")


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    """A table in the order of the sizes in its last column: the active one or, with no benchmark, the account's."""
    return table.sort_values(table.columns[-1], key=np.abs, ascending=False, kind="stable")


def _limits(limits: Limits | None, book: Book) -> pd.DataFrame:
    """`AccountRisk.limits`, with the allowance for whole lots that the pre-trade check makes."""
    tables = [pd.DataFrame(columns=list(_LIMIT_COLUMNS)).astype(_LIMIT_COLUMNS)]
    readings = [] if limits is None else limits.in_lots(book, IDLE_CASH).readings(limits.problem.held)
    for reading in readings:
        if reading.limit in _ON_TRADING:
            continue
        columns = {
            "limit": reading.limit,
            "item": list(reading.items),
            "value": reading.values * reading.units,
            "low": reading.low * reading.units,
            "high": reading.high * reading.units,
            "breached": reading.excess > TOLERANCE,
        }
        is_bounded = np.isfinite(reading.low) | np.isfinite(reading.high)
        tables.append(pd.DataFrame(columns)[is_bounded].astype(_LIMIT_COLUMNS))
    return pd.concat(tables, ignore_index=True)


def _limits_shown(limits: pd.DataFrame) -> pd.DataFrame:
    """For each limit, its worst breaches, or else the item that has the least room left."""
    rows = {}
    for name, items in limits.groupby("limit", sort=False):
        room = (items["value"] - items["low"]).clip(upper=items["high"] - items["value"])
        is_forbidden_and_absent = (items["high"] == 0) & (items["value"] == 0)
        room = room.mask(is_forbidden_and_absent, np.inf)
        tightest_first = items.loc[room.sort_values(kind="stable").index]
        shown = min(max(items["breached"].sum(), 1), _BREACHES_SHOWN)
        form = form_of(str(name))
        for item in tightest_first.head(shown).to_dict("records"):
            numbers = {key: f"{item[key]:{form}}" if np.isfinite(item[key]) else "" for key in ("value", "low", "high")}
            rows[f"{name} {item['item']}".strip()] = numbers | {"": "BREACHED" if item["breached"] else ""}
    return pd.DataFrame.from_dict(rows, orient="index")
