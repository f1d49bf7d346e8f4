"""The risk model and the optimiser as cached nodes: returns by month, forecasts by date, and targets by problem."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from sigfactor.backtest import Comparison
from sigfactor.data.panel import Panel
from sigfactor.factors.risk.exposures import Exposures, Styles
from sigfactor.factors.risk.forecast import FACTOR_DAYS, Forecast, forecast
from sigfactor.factors.risk.model import RiskModel, days_per_year, forecast_dates, view_for
from sigfactor.factors.risk.regression import Returns, split_returns
from sigfactor.factors.risk.settings import Risk
from sigfactor.pipeline.graph.compute import Computed
from sigfactor.pipeline.graph.frames import by_month, pack, unpack
from sigfactor.pipeline.graph.tasks import Runner, Task
from sigfactor.pipeline.keys.code import code_digest
from sigfactor.pipeline.keys.digest import digest
from sigfactor.pipeline.keys.stored import handing_over, read_digests
from sigfactor.pipeline.study.plan import Plan
from sigfactor.portfolio.backtest import Portfolio, policy_of
from sigfactor.portfolio.limits.kinds import pose
from sigfactor.portfolio.mandate import Mandate
from sigfactor.portfolio.mandated import Means
from sigfactor.portfolio.optimiser import optimise
from sigfactor.portfolio.problem import Floats, Problem
from sigfactor.runtime.cache import Cache
from sigfactor.runtime.errors import about
from sigfactor.runtime.lazy import Lazy

_STAGE = "risk model"


class CachedForecasts(Lazy[Forecast]):
    """Forecasts by date, each read when it is asked for.

    Parameters
    ----------
    cache, places
        The cache, and for each date the keys of its forecast and of its exposures.
    """

    def __init__(self, cache: Cache, places: Mapping[pd.Timestamp, tuple[str, str]]) -> None:
        super().__init__({date: partial(_load, cache, *keys) for date, keys in places.items()})
        self.places = places


def cached_risk_model(plan: Plan, runner: Runner) -> RiskModel:
    """What `risk_model` gives for a `plan`, from the `runner`'s cache as far as it goes."""
    panel = plan.panel
    styles = plan.styles
    cache = runner.cache
    calendar = panel.dates
    dates = forecast_dates(panel, plan.study.backtest.rebalance)
    months = by_month(calendar)
    code = digest(code_digest(styles, view_for, _split, _forecast), handing_over())
    daily = read_digests(plan, styles.reads)
    key_of: dict[pd.Period, str] = {}
    days_of: dict[str, pd.DatetimeIndex] = {}
    for month, days in months.items():
        first = plan.first_day(styles.lookback + 1, days)
        key = digest(code, daily.loc[calendar[first] : days[-1]], first, days.intersection(dates))
        key_of[month] = key
        days_of[key] = days
    keys_by_month = pd.Series(key_of, dtype=object)

    def months_before(date: pd.Timestamp) -> list[str]:
        start = calendar[plan.first_day(FACTOR_DAYS, pd.DatetimeIndex([date]))].to_period("M")
        return list(keys_by_month.loc[start : date.to_period("M")])

    def returns_task(keys: list[str]) -> Task:
        days = calendar[calendar.slice_indexer(days_of[keys[0]][0], days_of[keys[-1]][-1])]
        view, first_day = view_for(styles, panel, days)
        return partial(_split, cache, styles, view, first_day, {key: days_of[key] for key in keys}, dates)

    needs = {date: months_before(date) for date in dates}
    keys = {date: digest(months, plan.study.risk, panel.market, date) for date, months in needs.items()}
    exposure_keys = {date: _of_day(needs[date][-1], date) for date in dates}

    def forecasts_task(of_year: list[pd.Timestamp]) -> Task:
        wanted = {date: (keys[date], needs[date]) for date in of_year}
        return partial(_forecast, cache, wanted, plan.study.risk, days_per_year(panel))

    with runner.stage(_STAGE):
        lacking = runner.missing("risk months", [*days_of, *exposure_keys.values()])
        due = [key for key, days in days_of.items() if lacking & {key, *(_of_day(key, day) for day in days)}]
        months_by_year = groupby(due, lambda key: days_of[key][0].year)
        runner.run(_STAGE, [partial(returns_task, list(of_year)) for _, of_year in months_by_year])
        lacking = runner.missing("risk forecasts", list(keys.values()))
        due_dates = [date for date in dates if keys[date] in lacking]
        dates_by_year = groupby(due_dates, lambda date: date.year)
        runner.run(_STAGE, [partial(forecasts_task, list(of_year)) for _, of_year in dates_by_year])
        saved = [unpack(cache.get(key)) for key in days_of]
        factors = pd.concat([month["factors"] for month in saved])
        explained = pd.concat([month["explained"] for month in saved])
        made = [date for date in dates if cache.peek(keys[date], "exists")]
    forecasts = CachedForecasts(cache, {date: (keys[date], exposure_keys[date]) for date in made})
    return RiskModel(factors, explained, forecasts, styles.absent)


def _of_day(month: str, date: pd.Timestamp) -> str:
    """The key of a day's exposures."""
    return digest(month, date)


def _split(
    cache: Cache,
    styles: Styles,
    view: Panel,
    first_day: int,
    months: Mapping[str, pd.DatetimeIndex],
    dates: pd.DatetimeIndex,
) -> None:
    """A task: save some months' factor returns and specific returns, and the exposures on the forecast `dates`."""
    first, *_ = months.values()
    returns, exposures = split_returns(styles, view, view.dates[view.dates >= first[0]], dates, first_day)
    for key, days in months.items():
        for date in days.intersection(dates):
            cache.put(_of_day(key, date), exposures[date].to_arrays())
        tables = {name: table.loc[days] for name, table in vars(returns).items()}
        for name, table in tables.items():
            if table.ndim > 1:
                tables[name] = table.dropna(how="all", axis=1)
        cache.put(key, pack(tables))


def _forecast(
    cache: Cache, wanted: Mapping[pd.Timestamp, tuple[str, Sequence[str]]], settings: Risk, days: float
) -> None:
    months = dict.fromkeys(month for _, needed in wanted.values() for month in needed)
    past = Returns.joined([Returns(**unpack(cache.get(month))) for month in months])
    for date, (key, needed_months) in wanted.items():
        estimate = forecast(
            Exposures.from_arrays(cache.get(_of_day(needed_months[-1], date))), past.until(date), settings, days
        )
        arrays = {name: array for name, array in vars(estimate).items() if name != "exposures"} if estimate else {}
        cache.put(key, arrays | {"exists": np.array([estimate is not None])})


def _load(cache: Cache, key: str, exposures: str) -> Forecast:
    arrays = cache.get(key)
    del arrays["exists"]
    return Forecast(Exposures.from_arrays(cache.get(exposures)), **arrays)


def follow_mandates(
    computed: Computed, comparison: Comparison, risk: RiskModel, runner: Runner
) -> dict[str, Portfolio]:
    """Each of a study's portfolios. A rebalance that poses the same problem as before is not solved again.

    Parameters
    ----------
    computed, comparison
        The study's scores, and their baskets.
    risk
        Its risk model.
    runner
        Has the cache.
    """
    code = code_digest(optimise, pose)

    def solve(problem: Problem) -> Floats:
        key = digest(code, problem.numbers())
        if runner.missing("rebalances", [key]):
            runner.cache.put(key, {"weights": optimise(problem)})
        return runner.cache.get(key)["weights"]

    portfolios = {}
    for name, mandate in computed.plan.study.portfolios.items():
        means = replace(means_of(mandate, computed, comparison, lambda: risk), solve=solve)
        with runner.stage("portfolios"), about(f"portfolios.{name}"):
            portfolios[name] = Portfolio.from_policy(policy_of(mandate, means))
    return portfolios


def means_of(mandate: Mandate, computed: Computed, comparison: Comparison, risk: Callable[[], RiskModel]) -> Means:
    """What a study gives the policy of a mandate.

    Parameters
    ----------
    mandate
        Names the strategy.
    computed, comparison
        The study's scores, and their baskets.
    risk
        Gives its risk model.
    """
    return Means(
        score=computed.scores[mandate.score],
        ledger=comparison.ledger,
        risk=risk,
        layers=comparison.layers[mandate.score],
        warm_up=computed.warm_up.get(mandate.score, pd.DataFrame()).index,
        exclude_st=computed.plan.study.universe.exclude_st,
        mined_until=computed.mined_until.get(mandate.score),
    )
