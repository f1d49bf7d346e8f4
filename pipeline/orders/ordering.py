"""One call from a rebuild and a broker's holdings to one trading day's orders."""

import datetime
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sigfactor.backtest.formats import show
from sigfactor.backtest.report.caveats import count
from sigfactor.pipeline.orders.account import StatedAccount, open_account
from sigfactor.pipeline.orders.day import timing_notes
from sigfactor.pipeline.orders.file import renewing, write_basket, write_orders
from sigfactor.pipeline.orders.soundness import require_unwarned
from sigfactor.pipeline.orders.standing import Published
from sigfactor.pipeline.orders.target import aim_of, mandate_named
from sigfactor.pipeline.orders.turnover import TurnoverPeriod
from sigfactor.pipeline.results.day_file import GivenScores
from sigfactor.pipeline.results.result import Rebuild
from sigfactor.portfolio.book import Book, Terms
from sigfactor.portfolio.hedging.orders import hedge_orders
from sigfactor.portfolio.holdings import Source
from sigfactor.portfolio.layouts import Layout, basket_of
from sigfactor.portfolio.mandated import Aim
from sigfactor.portfolio.orders import Trades, trade_to
from sigfactor.portfolio.report import relaxation_lines
from sigfactor.runtime.errors import InputError

_MEASURES = {
    "stocks": ("Stocks held", ",d"),
    "cash": ("Cash", ",.2f"),
    "off_target": ("Off target", ".1%"),
    "volatility": ("Forecast volatility", ".1%"),
    "tracking_error": ("Forecast tracking error", ".2%"),
}


@dataclass(frozen=True, eq=False, repr=False)
class OrderList:
    """The result of `order_list`. Printing it shows all that a trader should read, but for the orders themselves.

    Attributes
    ----------
    orders
        ``symbol, side, shares, price`` and more, sales first.
    trading_day
        The day that they are for.
    date, equity
        The day of the closes, and what the cash and the managed holdings are worth at the orders' prices, less
        any withdrawal.
    measures
        ``before``, at the ``target`` and ``after``: the ``stocks`` held, the ``cash``, how far the weights are
        ``off_target`` one way, and the yearly forecasts of ``volatility`` and of ``tracking_error``.
    relaxations
        ``limit, item, bound, value, cause`` for each limit of a portfolio that the filled orders breach.
    basket
        The rows of the broker's file, if a layout was asked for.
    futures
        The orders of a hedge in whole contracts, under the columns of `orders`. In the file they follow those.
    """

    heading: str
    orders: pd.DataFrame
    trading_day: pd.Timestamp
    date: pd.Timestamp
    equity: float
    measures: pd.DataFrame
    relaxations: pd.DataFrame
    notes: list[str]
    basket: pd.DataFrame | None = None
    futures: pd.DataFrame | None = None

    def __repr__(self) -> str:
        totals = []
        for side in ("sell", "buy"):
            orders = self.orders[self.orders["side"] == side]
            if len(orders):
                totals.append(
                    f"{side.capitalize()} {count(len(orders), 'stock')} for {orders['value'].sum():,.2f}, with fees of "
                    f"{orders['fees'].sum():,.2f}."
                )
        shown = {
            words: [show(value, form) for value in self.measures.loc[name]]
            for name, (words, form) in _MEASURES.items()
            if name in self.measures.index
        }
        parts = [
            self.heading,
            "\n".join([f"The account is worth {self.equity:,.2f}.", *(totals or ["There is nothing to trade."])]),
            pd.DataFrame(shown, self.measures.columns).T.to_string(),
        ]
        if len(self.relaxations):
            lines = relaxation_lines(self.relaxations)
            parts.append("\n  ".join(["From these holdings not all limits can be met. These were relaxed:", *lines]))
        return "\n\n".join([*parts, *self.notes])


def order_list(
    run: Rebuild | str | Path,
    portfolio: str,
    holdings: Source,
    cash: float,
    to: str | Path | None = None,
    *,
    date: str | datetime.date | None = None,
    score: GivenScores | None = None,
    store: str | Path | None = None,
    account: str | None = None,
    withdraw: float = 0.0,
    layout: str | Path | None = None,
    futures: Mapping[str, float] | None = None,
    raw_closes: bool = False,
    as_rebuilt: bool = False,
    **reading: Any,
) -> OrderList:
    """The orders of one trading day that take an account to a portfolio, in whole lots and within its cash.

    They are made from the store as it is now. Stale, adjusted or thin prices are refused, and so is a rebuild whose
    score is out of date on that day, or has been changed by a correction.

    Parameters
    ----------
    run
        A rebuild, or the folder in which one was published.
    portfolio
        A portfolio, whose policy is asked again with the holdings, or a strategy, for its long basket.
    holdings
        A broker's file, a frame of ``symbol, shares``, or a Series of shares by symbol.
    cash
        The money that may be spent, beside what the sales bring in.
    to
        A CSV file for the orders. It may replace an earlier order list, and nothing else. If no orders can be made,
        that list is renamed, so that it cannot pass for theirs.
    date
        The trading day that they are for; by default the next one.
    score
        The result of `score`, or its file, to trade on in place of the last rebalance's score. It must be of the close
        before the day, and be what the rebuild's study gives for that close.
    store
        Where the rebuild's store is now, if it has moved.
    account
        The account's id, where the holdings list several.
    withdraw
        Money that must be left once the orders are filled and their fees paid, as for a redemption.
    layout
        A broker's name, or a TOML file of a `Layout`. `to` is then that broker's basket file, and the order list is
        written beside it, as ``NAME.orders.csv``.
    futures
        For a hedge in whole contracts, those that are held, as in ``{"IC2409": -10}``; empty if there are none.
    raw_closes
        Say that the last closes are the exchange's, though the store's prices are adjusted.
    as_rebuilt
        Keep the rebuild's settings, though its study file has been edited since.
    **reading
        ``new_account=True`` for a file that lists nothing, ``has_new_shares=True`` for one that cannot show that it
        includes a bonus issue, and the fields of `ReadOptions`, such as `columns`.
    """
    holdings_file = Path(holdings).expanduser() if isinstance(holdings, str | Path) else None
    orders_file = None if to is None else Path(to).expanduser()
    with renewing(orders_file, holdings_file) if orders_file else nullcontext():
        brokers_layout = None if layout is None else Layout.named(layout)
        terms = Terms(withdraw, brokers_layout.limit_offset if brokers_layout else 0.0)
        published = Published.from_run(run)
        statement = StatedAccount(holdings, cash, account, date, reading)
        opened = open_account(
            published, portfolio, statement, store=store, score=score, terms=terms, as_rebuilt=as_rebuilt
        )
        plan = opened.found.plan
        book = opened.book

        # Orders between rebalances share the turnover of their period, whichever score they follow.
        period = TurnoverPeriod(opened.store.path, portfolio, plan.period_ends[-1], plan.rebalances[-1], account)
        period.require_holdings_after_fills(book)
        period.require_new_cash(book)
        period.require_no_older_score(book)
        used = period.used(book)
        aim = aim_of(opened.found, portfolio, book, used)
        at_stake = book.weights.index.union(aim.weights.index[aim.weights > 0])
        opened.require_true_prices(at_stake, raw_closes=raw_closes)
        trades = trade_to(book, aim.weights, aim.limits)
        if plan.study.universe.exclude_st:
            require_unwarned(opened.held, book, trades.change)

        measures, lacking = _measures(book, aim, trades)
        notes = [*opened.alarms, *opened.held.notes, *aim.notes, *trades.notes, *lacking]
        if plan.rebalances[-1] != plan.period_ends[-1]:
            notes.append(
                f"The score of {show(book.date)} is between rebalances, where the backtest never trades, so its "
                "figures do not include the cost of these orders. They count toward the turnover of the period since "
                f"{show(plan.period_ends[-1])}."
            )
        table = trades.table
        hedging = hedge_orders(mandate_named(plan, portfolio), book, trades, futures, period.has_traded_today(book))
        notes += hedging.notes
        if hedging.table is not None and len(hedging.table):
            table = pd.concat([table, hedging.table], ignore_index=True) if len(table) else hedging.table
        basket = basket_of(table, book, brokers_layout, account) if brokers_layout else None
        if basket:
            notes += basket.notes
        is_recorded = period.record(book, trades.change, used)
        if aim.depends_on_holdings and not is_recorded:
            notes.append(
                "The store is read-only, so order lists are not recorded, and this one does not know how much of the "
                "period's turnover earlier ones have already used."
            )
        notes += [f"From the rebuild: {note}" for note in published.details["notes"]]
        if account is not None:
            table = table.assign(account=str(account))
        if orders_file and basket:
            notes.append(f"The order list is in {write_basket(basket.content, table, orders_file)}.")
        elif orders_file:
            write_orders(table, orders_file)
    rows = basket.rows if basket else None
    heading = _heading(book, aim)
    day = book.opening.day
    return OrderList(
        heading, trades.table, day, book.date, book.equity, measures, trades.breaches, notes, rows, hedging.table
    )


def _measures(book: Book, aim: Aim, trades: Trades) -> tuple[pd.DataFrame, list[str]]:
    """`OrderList.measures`, and a note on those that cannot be given."""
    # Until it is paid out, a withdrawal is part of the account. Without it, the holdings would seem to be on credit.
    before = book.weights * book.equity / (book.equity + book.withdraw)
    states = {"before": before, "target": aim.weights, "after": trades.weights}
    measures = {
        "stocks": [(weights > 0).sum() for weights in states.values()],
        "cash": [book.cash_given, max(1 - aim.weights.sum(), 0.0) * book.equity, trades.cash],
        "off_target": [_distance(weights, aim.weights) for weights in states.values()],
    }
    notes = []
    try:
        forecast = aim.forecast()
        measures["volatility"] = [forecast.volatility(weights) for weights in states.values()]
        if aim.benchmark is not None:
            bets = [weights.sub(aim.benchmark, fill_value=0.0) for weights in states.values()]
            measures["tracking_error"] = [forecast.volatility(active) for active in bets]
    except InputError as error:
        notes.append(f"There is no forecast of risk. {error}")
    return pd.DataFrame(measures, list(states)).T, notes


def _distance(weights: pd.Series, target: pd.Series) -> float:
    """The share of equity, cash included, that would have to move."""
    gap = weights.sub(target, fill_value=0.0)
    return float(gap.abs().sum() + abs(gap.sum())) / 2


def _heading(book: Book, aim: Aim) -> str:
    panel = book.ledger.panel
    day = book.opening.day
    lines = [
        f"Orders for {aim.words}.",
        f"They are for {show(day)}, and prices are the closes of {show(book.date)}.",
        *timing_notes(panel, day),
    ]
    if book.withdraw:
        lines.append(f"They raise {book.withdraw:,.2f} for a withdrawal. Only the column 'before' includes that money.")
    if panel.simulated:
        lines.insert(0, "Simulated data: these orders are not to be traded.")
    return "\n".join(lines)
