"""The trading day that orders are for, what the store knows of it, and whether its prices can size them."""

from datetime import date

import numpy as np
import pandas as pd

from sigfactor.data.assembly.histories import code_of
from sigfactor.data.market import rules
from sigfactor.data.market.calendars import known_span, today, trading_days
from sigfactor.data.market.registry import MARKETS
from sigfactor.data.panel import Panel
from sigfactor.data.storage.manifest import WHOLE
from sigfactor.data.storage.parts import Rows, day_number, day_numbers, read_files, symbols_of, values_of
from sigfactor.data.store import Store
from sigfactor.pipeline.checks.guards import days_lacking
from sigfactor.pipeline.results.result import parse_day
from sigfactor.portfolio.book import DayOpening
from sigfactor.portfolio.exports.quotes import is_same_price
from sigfactor.portfolio.holdings import Holdings
from sigfactor.runtime.errors import InputError, some

_DAY = pd.Timedelta(days=1)
_LONGEST_CLOSURE = pd.Timedelta(days=60)
_RECENT_DAYS = 70
_SAME_FACTOR = 1e-6


def order_day(store: Store, wanted: str | date | None, as_of: str | None = None) -> pd.Timestamp:
    """The trading day that orders are for. One whose previous close the store lacks is refused.

    Parameters
    ----------
    store
        The store as it is now.
    wanted
        The day that the user names. By default it is the next one: that after the store's last close.
    as_of
        The day at which the rebuild was cut, if it was. A simulated store has no present, and goes by this.
    """
    panel = store.panel
    if wanted is not None:
        day = parse_day(wanted if isinstance(wanted, str) else pd.Timestamp(wanted))
        _require_previous_close(panel, day)
        return day
    if panel.simulated:
        return next_day(panel, min(panel.dates[-1], parse_day(as_of or panel.dates[-1])))
    day = next_day(panel, panel.dates[-1])
    present = _today(panel.market)
    if day < present:
        known = known_span(panel.market)[1]
        holidays = ""
        if day > known:
            holidays = (
                f" The exchange's calendar ended on {known:%Y-%m-%d}, so if the days since were holidays, give "
                f"--date {next_day(panel, present - _DAY):%Y-%m-%d}."
            )
        raise InputError(
            f"The prices are stale: the store ends on {panel.dates[-1]:%Y-%m-%d}, and lacks the close of "
            f"{day:%Y-%m-%d}. Ingest the newer bars and rebuild or, for the orders of that past day, give --date "
            f"{day:%Y-%m-%d}.{holidays}"
        )
    return day


def before(store: Store, day: pd.Timestamp) -> Store:
    """The store without any bar of `day` or later."""
    return store if store.panel.dates[-1] < day else store.as_of(day - _DAY)


def opening(store: Store, panel: Panel, day: pd.Timestamp) -> DayOpening:
    """The ex-dates, ST flags and delistings of a day.

    Parameters
    ----------
    store
        The store as it is now. Nothing in it that is dated after `day` is read.
    panel
        Its market up to the close before `day`.
    day
        The trading day.
    """
    known = store.as_of(day)
    last = panel.dates[-1]
    factors = _by_company(_new_factors(known, last), store, panel)
    steps = (factors["after"] / factors["before"]).reindex(panel.symbols, fill_value=1.0)
    # A stock's first factor is either a payout or the level at which its table starts. Only a factor of 1 is neither.
    steps[factors.index[factors["before"].isna() & (factors["after"] == 1)]] = 1.0
    if day in store.panel.dates:
        steps.update(_steps_in_bars(store.panel, day))
    steps = steps.mask((steps - 1).abs() < _SAME_FACTOR, 1.0)

    is_st = pd.Series(False, panel.symbols)
    if "is_st" in panel.extras:
        flags = _by_company(_new_flags(store, last, day), store, panel)["is_st"]
        is_st = panel.extras["is_st"].iloc[-1].astype(bool)
        is_st[flags.index] = flags == 1
    delisted = _by_company(_delistings(known, last), store, panel).index
    return DayOpening(day, steps, is_st, pd.Series(panel.symbols.isin(delisted), panel.symbols))


def require_raw_closes(store: Store, panel: Panel, symbols: pd.Index) -> None:
    """Refuse last closes of `symbols` that their vendor has adjusted, since they give wrong numbers of shares."""
    close = panel.close.iloc[-1]
    relistings = store.relistings
    codes = pd.Index([code_of(symbol, relistings) for symbol in panel.symbols.tolist()])
    is_said = codes.isin(store.manifest.adjusted)
    # A price that was saved in single precision is on its tick only to seven digits.
    is_on_tick = np.isclose(close, rules.to_tick(close.to_numpy(), rules.tick_of(panel)), rtol=2e-7, atol=0)
    is_off_tick = rules.priced_in_ticks(panel) & close.notna() & ~is_on_tick
    for words, applies in {"were ingested as adjusted": is_said, "are not in whole fen": is_off_tick}.items():
        adjusted = panel.symbols[applies].intersection(symbols)
        if len(adjusted):
            raise InputError(
                f"Orders need the exchange's raw prices, and the closes of {some(list(adjusted))} {words}. Ingest raw "
                "prices with their factors or, if the vendor adjusted only earlier days, so that the closes of "
                f"{panel.dates[-1]:%Y-%m-%d} are the exchange's, give --raw-closes."
            )


def require_before_the_close(panel: Panel, morning: DayOpening, holdings: Holdings) -> None:
    """Once a day's trading is over, refuse holdings that show newer prices than the store has.

    Parameters
    ----------
    panel, morning
        The market up to the close before the day, and that day's ex-dates.
    holdings
        They pass if they were exported before the day's close, have the store's last closes, or have no prices.
    """
    day = morning.day
    close = _close_of(day, panel.market)
    is_of_the_session = holdings.exported is not None and holdings.exported < close
    if panel.simulated or _now(panel.market) < close or is_of_the_session:
        return
    prices = holdings.known["price"].dropna()
    last_closes = panel.close.iloc[-1].reindex(prices.index)
    references = last_closes / morning.steps.reindex(prices.index)
    is_unchanged = is_same_price(prices, last_closes) | is_same_price(prices, references) | last_closes.isna()
    if 2 * is_unchanged.sum() < len(prices):
        raise InputError(
            f"Trading on {day:%Y-%m-%d} is over, and the holdings show newer prices than the store's, which are stale. "
            f"Ingest that close for the next day's orders or, for those of that past day, give --date {day:%Y-%m-%d}."
        )


def timing_notes(panel: Panel, day: pd.Timestamp) -> list[str]:
    """What to say of a day that is over, or that follows weekdays which were taken for holidays."""
    if panel.simulated:
        return []
    notes = []
    if _now(panel.market) >= _close_of(day, panel.market):
        notes.append(f"TRADING ON {day:%Y-%m-%d} IS OVER. For a later day's orders, ingest the closes before it.")
    skipped = next_day(panel, panel.dates[-1])
    if skipped < day:
        notes.append(f"The exchange's calendar has ended, and the days from {skipped:%Y-%m-%d} are taken for holidays.")
    return notes


def _now(market: str) -> pd.Timestamp:
    return pd.Timestamp.now(MARKETS[market].clock.timezone).tz_localize(None)


def _close_of(day: pd.Timestamp, market: str) -> pd.Timestamp:
    return day + pd.Timedelta(minutes=MARKETS[market].clock.close)


def _today(market: str) -> pd.Timestamp:
    """A day has passed once it has both here and at the exchange."""
    return min(parse_day("today"), pd.Timestamp(today(market)))


def _open_days(panel: Panel, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
    """The store's own days, and the exchange's. A market with no calendar opens on the days of the week that it has."""
    days = trading_days(panel.market, first, last)
    if MARKETS[panel.market].never_closes:
        days = days[days.day_of_week.isin(panel.dates[-_RECENT_DAYS:].day_of_week)]
    return days.union(panel.dates[(panel.dates >= first) & (panel.dates <= last)])


def next_day(panel: Panel, after: pd.Timestamp) -> pd.Timestamp:
    """The first day `after` a given one on which the `panel`'s market is open."""
    return _open_days(panel, after + _DAY, after + _LONGEST_CLOSURE)[0]


def _require_previous_close(panel: Panel, day: pd.Timestamp) -> None:
    earlier = panel.dates[panel.dates < day]
    if earlier.empty:
        raise InputError(f"The store has no close before {day:%Y-%m-%d}. Give a later --date.")
    last = earlier[-1]
    lacking = days_lacking(panel.market, last, min(day - _DAY, last + _LONGEST_CLOSURE))
    if _open_days(panel, last, last + _LONGEST_CLOSURE).isin(lacking).any():
        raise InputError(
            f"The prices are stale for {day:%Y-%m-%d}: the store's last close before it is of {last:%Y-%m-%d}. Ingest "
            f"the closes since and rebuild, or give --date {next_day(panel, last):%Y-%m-%d}."
        )
    next_open = next_day(panel, day - _DAY)
    if next_open != day:
        raise InputError(f"{day:%Y-%m-%d} is not a trading day. The next one is {next_open:%Y-%m-%d}.")


def _table(store: Store, rows: Rows, column: str) -> pd.DataFrame:
    """The ``symbol``, the ``day`` as a number and one `column`, for those `rows` of a store that have a value in it."""
    days = day_numbers(rows) if "minute" in rows else 0
    symbols = np.array(store.symbols, dtype=object)[rows["code"]]
    table = pd.DataFrame({"symbol": symbols, "day": days, column: values_of(rows, column)})
    return table.dropna().sort_values("day", kind="stable")


def _new_factors(known: Store, last: pd.Timestamp) -> pd.DataFrame:
    """For each ``symbol`` with an adjustment factor after the `last` close: those ``before`` and ``after`` it."""
    factors = _table(known, known.rows("adjustments"), "adj_factor")
    is_new = factors["day"] > day_number(last)
    after = factors[is_new].groupby("symbol")["adj_factor"].last()
    earlier = factors[~is_new].groupby("symbol")["adj_factor"].last()
    return pd.DataFrame({"before": earlier.reindex(after.index), "after": after}).reset_index()


def _new_flags(store: Store, last: pd.Timestamp, day: pd.Timestamp) -> pd.DataFrame:
    """The latest ``is_st`` of each ``symbol`` that has one after the `last` close, up to a `day`."""
    files = []
    for table in ("daily", "fundamentals"):
        for month, part in store.manifest.tables.get(table, {}).items():
            if month == WHOLE or f"{last:%Y-%m}" <= month <= f"{day:%Y-%m}":
                files.append(part.verified(store.path))
    flags = _table(store, read_files(files, symbols_of("daily", store.symbols), ["date", "is_st"]), "is_st")
    is_new = flags["day"].between(day_number(last), day_number(day), inclusive="right")
    return flags[is_new].groupby("symbol", as_index=False)[["is_st"]].last()


def _delistings(known: Store, last: pd.Timestamp) -> pd.DataFrame:
    """Each ``symbol`` that is known to be delisted on the day of the `last` close, or since."""
    delistings = _table(known, known.rows("securities"), "delist_date")
    return delistings.loc[delistings["delist_date"] >= day_number(last), ["symbol"]].drop_duplicates()


def _by_company(rows: pd.DataFrame, store: Store, panel: Panel) -> pd.DataFrame:
    """Rows under the vendor's codes, by the panel's latest company of each code."""
    relistings = store.relistings
    latest = {code_of(symbol, relistings): symbol for symbol in panel.symbols.tolist()}
    rows = rows[rows["symbol"].isin(list(latest))]
    return rows.drop(columns="symbol").set_axis(pd.Index(rows["symbol"].map(latest), dtype=panel.symbols.dtype))


def _steps_in_bars(panel: Panel, day: pd.Timestamp) -> pd.Series:
    """The payouts of a `day`, which its bars' previous closes may reveal, without those guessed from its trades."""
    factors = panel.adj_factor.loc[:day]
    steps = factors.iloc[-1] / factors.iloc[-2]
    guessed = panel.breaks["symbol"][(panel.breaks["date"] == day) & panel.breaks["removed"]]
    return steps.drop(guessed)
