"""A real account on a trading day, beside the rebuild that it follows. Orders and the account's risk start from it."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sigfactor.data.store import Store
from sigfactor.pipeline.checks.stoppages import check_trading
from sigfactor.pipeline.orders.day import before, opening, order_day, require_before_the_close, require_raw_closes
from sigfactor.pipeline.orders.soundness import (
    require_not_later,
    require_sound_market,
    require_sound_prices,
    require_stated_cash,
)
from sigfactor.pipeline.orders.standing import Published
from sigfactor.pipeline.orders.target import mandate_named
from sigfactor.pipeline.record.study_file import require_unedited
from sigfactor.pipeline.results.day_file import GivenScores, require_same_scores, scores_of
from sigfactor.pipeline.results.day_scores import DayScores
from sigfactor.pipeline.results.findings import RunFindings
from sigfactor.portfolio.book import Book, Terms
from sigfactor.portfolio.holdings import Holdings, Source, read_holdings, require_file
from sigfactor.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class StatedAccount:
    """What the user says of an account. The attributes are the parameters of `order_list` of the same names."""

    holdings: Source
    cash: float
    account: str | None = None
    date: str | datetime.date | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class OpenAccount:
    """An account whose holdings, prices and score have passed their checks.

    Attributes
    ----------
    store, found
        The store as it is now, and what the rebuild found, on its closes before the day.
    held, book
        The holdings as they were read, and the account that they make.
    alarms
        On the inputs that it takes to trade.
    """

    store: Store
    found: RunFindings
    held: Holdings
    book: Book
    alarms: list[str]

    def require_true_prices(self, symbols: pd.Index, *, raw_closes: bool) -> None:
        """Refuse doubtful closes of some `symbols`, and adjusted ones unless the user vouches for `raw_closes`."""
        require_sound_prices(self.book, symbols)
        if not raw_closes:
            require_raw_closes(self.store, self.found.plan.panel, symbols)


def open_account(
    published: Published,
    portfolio: str,
    statement: StatedAccount,
    *,
    store: str | Path | None = None,
    score: GivenScores | None = None,
    terms: Terms | None = None,
    as_rebuilt: bool = False,
) -> OpenAccount:
    """Read an account against the closes before its day, and refuse whatever is stale or in doubt.

    Parameters
    ----------
    published, portfolio
        The rebuild, and the name of the portfolio or the strategy that the account follows.
    statement, terms
        The account and its day, and what is asked of its orders.
    store, score, as_rebuilt
        As in `order_list`.
    """
    if not as_rebuilt:
        require_unedited(published.details, portfolio)
    if isinstance(statement.holdings, str | Path):
        require_file(Path(statement.holdings).expanduser())
    present = published.store(store)
    day = order_day(present, statement.date, published.details["as_of"])
    found, alarms = _standing_on(day, published, present, portfolio, score)
    plan = found.plan

    morning = opening(present, plan.panel, day)
    require_sound_market(plan.panel, morning, plan.period_ends[-1])
    steps = morning.steps.dropna()
    held = read_holdings(
        statement.holdings, plan.panel, day=day, steps=steps[steps != 1], account=statement.account, **statement.reading
    )
    require_not_later(held, present.panel, day)
    if statement.date is None:
        require_before_the_close(plan.panel, morning, held)
    require_stated_cash(held, statement.cash)
    book = Book(found.ledger, morning, held, statement.cash, plan.study.universe, terms)
    return OpenAccount(present, found, held, book, alarms)


def _standing_on(
    day: pd.Timestamp, published: Published, store: Store, name: str, score: GivenScores | None
) -> tuple[RunFindings, list[str]]:
    """What the rebuild found, on the closes before `day`, once its data and score are fit to trade; and any alarms."""
    plan = published.plan(before(store, day))
    mandate = mandate_named(plan, name)
    if mandate.market_neutral:
        raise InputError(f"{name} is market-neutral, and so sells short. Orders are for long-only portfolios.")
    published.require_current(plan, day)
    if score is None:
        kept = published.kept(plan, mandate.score)
        if kept:
            return kept, kept.trading_alarms()
        alarms = check_trading(plan)
        return published.worked_out(plan, mandate.score).findings, alarms

    plan = replace(plan, scores_last_day=True)
    given = scores_of(score, plan.panel.dates[-1])
    alarms = check_trading(plan)
    result = published.worked_out(plan, mandate.score)
    require_same_scores(given, DayScores(result.computed), mandate.score)
    return result.findings, alarms
