"""The risk model over a history."""

from collections.abc import Mapping
from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd

from sigfactor.data.assembly.price_cache import module_version
from sigfactor.data.market.calendars import Frequency, period_ends
from sigfactor.data.market.registry import MARKETS
from sigfactor.data.panel import Panel
from sigfactor.data.storage.manifest import digest
from sigfactor.data.store import StoreOrPanel, as_panel, store_and_panel
from sigfactor.data.universe import Universe
from sigfactor.factors.risk.exposures import Styles
from sigfactor.factors.risk.forecast import FACTOR_DAYS, FEWEST_DAYS, Forecast, forecast
from sigfactor.factors.risk.regression import Returns, split_returns
from sigfactor.factors.risk.settings import Risk
from sigfactor.runtime.cache import Cache
from sigfactor.runtime.errors import TooLittleHistoryError

_SHORTEST_YEAR = 200
"""The fewest trading days in a whole calendar year."""
_YEARS_READ = FACTOR_DAYS // _SHORTEST_YEAR + 2
"""The calendar years that a forecast's returns may lie in, counting the two that it reads in part."""


@dataclass(frozen=True, eq=False, repr=False)
class RiskModel:
    """Factor returns and forecasts, each from what was known at the time.

    Attributes
    ----------
    factor_returns, explained
        By day; see `Returns`.
    forecasts
        By date: the rebalance dates that have enough history, and the last day.
    absent
        The built-in styles that the store has no data for.
    """

    factor_returns: pd.DataFrame
    explained: pd.Series
    forecasts: Mapping[pd.Timestamp, Forecast]
    absent: list[str]

    def __post_init__(self) -> None:
        if not self.forecasts:
            raise TooLittleHistoryError(
                f"The risk model needs {FEWEST_DAYS} days of returns of five stocks or more. Ingest more of them."
            )

    @property
    def latest(self) -> Forecast:
        """The last forecast."""
        return self.forecasts[max(self.forecasts)]


def days_per_year(panel: Panel) -> float:
    """The usual trading days of the `panel`'s market. A count of its own would let later days change a forecast."""
    return MARKETS[panel.market].days_per_year


def forecast_dates(panel: Panel, rebalance: Frequency) -> pd.DatetimeIndex:
    """The days of a `panel` that get a forecast: the end of each period of `rebalance`, and the last day."""
    dates = panel.dates
    ends_a_period = dates.isin(period_ends(dates, rebalance, panel.market))
    return dates[ends_a_period | (dates == dates[-1])]


def risk_model(store: StoreOrPanel, settings: Risk | None = None, rebalance: Frequency = "monthly") -> RiskModel:
    """Estimate the risk model of a market. A rebuild gives the same, and caches it.

    Parameters
    ----------
    store
        A store, its folder, or a panel.
    settings
        As in a study's `[risk]` table.
    rebalance
        There is a forecast at the end of each such period, and on the last day.

    Examples
    --------
    >>> risk_model("stores/cn").latest.volatility(pd.Series({"600519.SH": 0.5, "000001.SZ": 0.5}))  # doctest: +SKIP
    """
    panel = as_panel(store)
    settings = settings or Risk()
    styles = Styles(panel, settings.styles)
    dates = forecast_dates(panel, rebalance)
    years: list[Returns] = []
    forecasts: dict[pd.Timestamp, Forecast] = {}
    for year in panel.dates.year.unique():
        days = panel.dates[panel.dates.year == year]
        view, first_day = view_for(styles, panel, days)
        returns, exposures_by_date = split_returns(styles, view, days, dates, first_day)
        years.append(returns)
        past = Returns.joined(years[-_YEARS_READ:])
        for date, exposures in exposures_by_date.items():
            made = forecast(exposures, past.until(date), settings, days_per_year(panel))
            if made is not None:
                forecasts[date] = made
    factor_returns = pd.concat([returns.factors for returns in years])
    explained = pd.concat([returns.explained for returns in years])
    return RiskModel(factor_returns, explained, forecasts, styles.absent)


def view_for(styles: Styles, panel: Panel, days: pd.DatetimeIndex) -> tuple[Panel, int]:
    """The part of a panel that the returns of some days depend on, and its first day's place in the calendar.

    Parameters
    ----------
    styles
        They say which fields are read, and how far back.
    panel
        The whole market.
    days
        Consecutive trading days. The first one's return needs the exposures of the day before.
    """
    day_before = int(panel.dates.searchsorted(days[0])) - 1
    first = max(0, day_before - styles.lookback)
    return panel.reading(styles.reads).between(panel.dates[first], days[-1]), first


def month_end_styles(market: StoreOrPanel, universe: Universe | None = None) -> dict[str, pd.DataFrame]:
    """The built-in styles at each month's end. Every tear-sheet wants them, so they are cached where possible.

    Parameters
    ----------
    market
        A store or a panel.
    universe
        They are standardised over its kinds and its currency.
    """
    store, panel = store_and_panel(market)
    universe = universe or Universe()
    panel = panel.scoring(universe.kinds, universe.currency)
    dates = forecast_dates(panel, "monthly")

    def work_out() -> dict[str, pd.DataFrame]:
        # A tear-sheet may be of any stock, and it estimates no factor's return.
        return Styles(panel, universe=Universe(members_only=False)).frames(panel, dates, numba.get_num_threads())

    if store is None:
        return work_out()
    cache = Cache.in_store(store)
    key = digest(store.version, store.cutoff, panel.scored_kinds, panel.scored_currency, module_version(__name__))
    arrays = cache.find(key)
    if arrays is None:
        arrays = {name: frame.to_numpy(np.float32) for name, frame in work_out().items()}
        cache.offer(key, arrays)
    return {name: pd.DataFrame(values, dates, panel.symbols, dtype=float) for name, values in arrays.items()}
