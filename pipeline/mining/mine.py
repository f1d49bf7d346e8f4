"""Mining from end to end: the search on a store that is cut off at a day, and the screen on the dates after it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from sigfactor.backtest.measures.estimates import MIN_PERIODS
from sigfactor.backtest.measures.selection import usual_split
from sigfactor.backtest.screening.blend import blend
from sigfactor.backtest.screening.candidates import Candidate, gather
from sigfactor.backtest.screening.mined import FIELDS, MINE, WRITTEN
from sigfactor.backtest.screening.result import Screen
from sigfactor.backtest.screening.screen import screen
from sigfactor.backtest.settings import Backtest
from sigfactor.data import InputError, Store, Universe
from sigfactor.data.records.runs import record_notes, record_run
from sigfactor.data.store import DateLike, Folder, as_store, to_date
from sigfactor.pipeline.graph.tasks import Progress, Runner
from sigfactor.pipeline.keys.digest import digest
from sigfactor.pipeline.mining.dates import days_of_universe, mined_dates
from sigfactor.pipeline.mining.doubts import doubts_of_given, other_searches, refuse_leaking_fields
from sigfactor.pipeline.mining.findings import Findings
from sigfactor.pipeline.mining.market import READING, mined_market
from sigfactor.pipeline.mining.mixing import Standards
from sigfactor.pipeline.mining.result import MIX, Mining, name_of_mix
from sigfactor.pipeline.mining.search import SEARCHING, Search
from sigfactor.runtime.cache import Cache

USUAL_TRIALS = 20_000
_MOST_TRIALS = 1_000_000
_MOST_FORMULAS = 100
_TRIAL_ID_LENGTH = 16


@dataclass(frozen=True)
class Brief:
    """What a search is asked for. The attributes are the arguments of `mine`."""

    universe: Universe
    backtest: Backtest
    horizon: int | None = None
    given: Sequence[Candidate] = ()
    without: Sequence[str] = ()
    trials: int = USUAL_TRIALS
    seed: int = 0
    standards: Standards = Standards()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        if not 1 <= self.trials <= _MOST_TRIALS:
            raise InputError(f"The number of trials must be from 1 to {_MOST_TRIALS:,}, not {self.trials:,}.")
        if not 1 <= self.standards.most <= _MOST_FORMULAS:
            raise InputError(f"The formulas to keep must be from 1 to {_MOST_FORMULAS}, not {self.standards.most}.")
        if self.horizon is not None and self.horizon < 1:
            raise InputError(f"The horizon must be at least one trading day, not {self.horizon}.")
        if self.seed < 0:
            raise InputError(f"The seed must not be negative, and is {self.seed}.")


def mine(
    store: Folder,
    *,
    until: DateLike | None = None,
    index: str | None = None,
    given: Any = None,
    trials: int = USUAL_TRIALS,
    most: int = Standards.most,
    without: Collection[str] | str = (),
    seed: int = 0,
    rebalance: str | None = None,
    horizon: int | None = None,
    universe: Universe | None = None,
    dialect: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Mining:
    """Search for a few short formulas that predict returns together, and judge them on dates that it has not seen.

    Each formula is chosen for what it adds to the RankIC of the equally weighted mean of their ranks. Every one that is
    tried is recorded in the store as a trial. A search that was stopped resumes from the store's cache.

    Parameters
    ----------
    store
        The store, or its folder.
    until
        The last day that the search may see, returns included. By default it is kept from the last third of the days
        on which the universe exists.
    index
        Mine and judge only the day's members of this index.
    given
        Scores that the formulas must add to, written as for `screen`. Only the dates that they cover are mined.
    trials, most
        The most formulas that are tried, and the most that are kept.
    without
        Fields that no formula may read.
    seed
        The same seed gives the same formulas, with any number of workers.
    rebalance, horizon
        How often a score is formed, and the trading days of its return. By default it is monthly if there are five
        years to mine, and otherwise weekly or daily, and the horizon is one such period.
    universe, dialect
        Who may be held, and whose spellings the given formulas have.
    workers, scheduler, progress
        As in `rebuild`.

    Examples
    --------
    >>> result = mine("stores/cn", until="2017-12-31", given="classic")  # doctest: +SKIP
    >>> evaluate(result.formulas, "stores/cn")["mined_01"]  # doctest: +SKIP
    """
    store = as_store(store)
    universe = universe or Universe()
    brief = Brief(
        universe=universe.replace(index=index) if index else universe,
        backtest=Backtest.parse({"rebalance": rebalance} if rebalance else {}, "option"),
        horizon=horizon,
        given=[] if given is None else gather(given, dialect),
        without=sorted([without] if isinstance(without, str) else without),
        trials=trials,
        seed=seed,
        standards=Standards(most=most),
    )
    last_day = _last_mined_day(store, until, brief.universe)
    with Runner(Cache.in_store(store)).working(workers, scheduler, progress) as runner:
        findings, brief = find(store.as_of(last_day), brief, runner)
    result = Mining(findings, None, store, last_day, _settings(brief), record_notes(store))
    given_texts = sorted({text for factor in brief.given for text in factor.formulas.values()})
    details = result.record | {WRITTEN: given_texts, FIELDS: list(store.fields)}
    record_run(store, MINE, _trial_ids(findings, brief), details)
    if not findings.formulas:
        return result
    judged, notes = _judged(findings.formulas, store, last_day, brief, given, dialect, progress)
    notes += other_searches(store, result.record)
    mix = name_of_mix(findings.formulas)
    if judged and judged.given and mix in judged.measurements:
        result = replace(result, blend=blend(judged, mix, brief.given))
    return replace(result, screen=judged, notes=[*notes, *result.notes])


def find(store: Store, brief: Brief, runner: Runner) -> tuple[Findings, Brief]:
    """The findings of a search, and its brief with the rebalance and the horizon settled.

    Parameters
    ----------
    store
        Cut off with `Store.as_of`, which is why the search cannot see a later day.
    brief, runner
        What is asked for, and what runs the tasks.
    """
    with runner.stage(READING):
        panel = store.panel.scoring(brief.universe.kinds, brief.universe.currency)
        mined = mined_dates(store, panel, brief.universe, brief.given, brief.backtest, brief.horizon)
        market = mined_market(store, panel, mined, brief.without, runner)
        refuse_leaking_fields(store, panel, mined, market.panel)
        doubts = list(doubts_of_given(store, panel, mined, brief.given))
    symbols = list(market.panel.symbols)
    data_key = digest(store.version, str(store.cutoff), brief.universe, market.panel.dates, symbols)
    search = Search(market, mined.split(panel), brief.standards, brief.seed, runner, data_key)
    with runner.stage(SEARCHING):
        search.run(brief.trials)
    return Findings.of(search, doubts), replace(brief, backtest=mined.backtest, horizon=mined.horizon)


def _last_mined_day(store: Store, until: DateLike | None, universe: Universe) -> pd.Timestamp:
    if until is not None:
        return min(pd.Timestamp(to_date(until)), pd.Timestamp(store.cutoff or store.last_day))
    days = days_of_universe(store.panel.scoring(universe.kinds, universe.currency), universe)
    if store.intraday_since is not None:
        days = days[days >= min(store.intraday_since, days[-1])]
    return usual_split(days)


def _settings(brief: Brief) -> dict[str, Any]:
    return {
        "universe": brief.universe.model_dump(),
        "rebalance": brief.backtest.rebalance,
        "horizon": brief.horizon,
        "given": [factor.name for factor in brief.given],
        "without": list(brief.without),
        "trials": brief.trials,
        "most": brief.standards.most,
        "seed": brief.seed,
    }


def _trial_ids(findings: Findings, brief: Brief) -> list[str]:
    """A formula that is tried again on the same stocks and horizon is the same trial, whatever the seed or the day."""
    testbed = digest(brief.universe, brief.backtest.rebalance, brief.horizon)
    return [digest(testbed, text)[:_TRIAL_ID_LENGTH] for text in findings.tried.values()]


def _judged(
    formulas: Mapping[str, str],
    store: Store,
    last_day: pd.Timestamp,
    brief: Brief,
    given: Any,
    dialect: str | None,
    progress: Progress | None,
) -> tuple[Screen | None, list[str]]:
    """The screen on the dates after the `last_day`, if it can be made, and what a reader must know about it."""
    timing = brief.backtest.timing(brief.horizon)
    rebalances = timing.rebalances(store.panel)
    later = rebalances[rebalances > last_day]
    if timing.labels(store.panel, dates=later).notna().any(axis=1).sum() < MIN_PERIODS:
        return None, [
            "The store has too few later dates to judge on, so the mined figures are too good. Once it has more, give "
            "formulas.txt to `sigfactor screen`."
        ]
    candidates = dict(formulas)
    if len(formulas) > 1:
        # A missing rank counts as average, as it did in the search.
        candidates[MIX] = f"({' + '.join(f'coalesce({name}, 0.5)' for name in formulas)}) / {len(formulas)}"
    if dialect:
        candidates = {name: f"[sigfactor] {text}" for name, text in candidates.items()}
    screened = partial(
        screen,
        candidates,
        store,
        brief.backtest,
        dialect=dialect,
        split=later[0],
        universe=brief.universe,
        horizon=brief.horizon,
        progress=progress,
    )
    notes: list[str] = []
    if brief.given:
        try:
            return screened(given=given), notes
        except InputError as error:
            notes.append(f"What is added to the given score could not be judged on the later dates. {error}")
    try:
        return screened(), notes
    except InputError as error:
        return None, [f"The later dates could not be judged. {error}"]
