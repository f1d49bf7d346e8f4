"""Setting up a screen: its dates, its given set and its record."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import pandas as pd

from sigfactor.backtest.formats import show
from sigfactor.backtest.ledger.benchmark import is_benchmark
from sigfactor.backtest.measures.addition import GivenSet
from sigfactor.backtest.measures.estimates import MIN_PERIODS
from sigfactor.backtest.measures.selection import Split, usual_split
from sigfactor.backtest.measures.testbed import Testbed
from sigfactor.backtest.screening.batch import Batch
from sigfactor.backtest.screening.candidates import Candidate, compile_all, evaluated, gather
from sigfactor.backtest.screening.failures import explained
from sigfactor.backtest.screening.mined import MinedFormulas, has_trial, likeness_notes
from sigfactor.backtest.screening.result import Screen
from sigfactor.backtest.settings import Backtest
from sigfactor.data import InputError, Panel, Store, Universe, period_ends
from sigfactor.data.checks.inputs import StoredInputs
from sigfactor.data.market.calendars import Frequency
from sigfactor.data.records.runs import count_trials, record_notes, record_run, snapshot_notes
from sigfactor.data.store import DateLike, Folder, as_store, to_date
from sigfactor.factors.formula.compiler import notes_on_texts
from sigfactor.runtime.errors import SHOWN, some

_ENOUGH_DATES = 36
_USUAL_INDICES = 3
_LEAST_EARLIER = 0.5
_MOST_EARLIER = 0.8
"""Unless the share of the candidates' dates that are earlier ones lies between these two, the split is made anew."""


def screen(
    candidates: Any,
    store: Folder,
    backtest: Backtest | None = None,
    *,
    dialect: str | None = None,
    given: Any = None,
    split: DateLike | None = None,
    universe: Universe | None = None,
    industries: str | None = None,
    within: Sequence[str] | str | None = None,
    horizon: int | None = None,
    false_discovery_rate: float = 0.05,
    near: float = 0.7,
    progress: Callable[[str, int, int], None] | None = None,
    **settings: Any,
) -> Screen:
    """Judge many factors at once. Signs and winners are chosen on earlier dates, and reported on later ones.

    Each candidate that runs is recorded in the store as a trial. One that cannot is listed with its cause.

    Parameters
    ----------
    candidates
        A formula, a library's name, a file of formulas, a factor file, a rebuild's ``scores.parquet``, a table or a
        function of the store; or a list of those, or a mapping from names to them.
    store
        The store, or its folder.
    backtest, universe, industries, horizon, **settings
        As for `tearsheet`. Unless ``rebalance`` is set, it is the slowest that gives 36 dates.
    dialect
        Whose spellings the formulas have, such as ``"qlib"`` or ``"tdx"``. By default each one's words decide.
    given
        Factors, written like `candidates`, that a winner must add to; ``"out/scores.parquet:best"`` is one strategy.
    split
        The first of the later dates; by default they are the last third, less those that a mined candidate has seen.
    within
        The indices within which the RankIC is also taken; by default the store's first three.
    false_discovery_rate
        The share of winners that may be luck, on average.
    near
        The size of rank correlation from which two candidates are near-copies.
    progress
        Called with a stage, the candidates done, and their number.

    Examples
    --------
    >>> result = screen(["alpha158", "-corr(close, volume, 20)"], store, given="classic")  # doctest: +SKIP
    >>> result.tearsheet(result.winners[0])  # doctest: +SKIP
    """
    if horizon is not None and horizon < 1:
        raise InputError(f"The horizon must be at least one trading day, not {horizon}.")
    if not 0 < false_discovery_rate < 1:
        raise InputError(f"The false discovery rate must lie between 0 and 1, not {false_discovery_rate}.")
    if not 0 < near <= 1:
        raise InputError(f"The correlation of near-copies must be above 0 and at most 1, not {near}.")
    wanted = gather(candidates, dialect)
    if not wanted:
        raise InputError("There is nothing to screen. Give a formula, a file of them, or a library's name.")
    definitions = {candidate.name: candidate.definition for candidate in wanted}
    given_factors = [] if given is None else gather(given, dialect)
    store = as_store(store)
    universe = universe or Universe()
    panel = store.panel.by_scheme(industries).scoring(universe.kinds, universe.currency)
    backtest = (backtest or Backtest()).replace(**settings)
    panel = panel.not_scoring(is_benchmark(panel, backtest))
    if "rebalance" not in backtest.model_fields_set:
        backtest = backtest.replace(rebalance=_usual_rebalance(panel))
    horizon = horizon or backtest.period.horizon
    testbed = Testbed(panel, backtest, universe, horizon, _indices(panel, universe, within))
    if given_factors:
        testbed.given = GivenSet(given_scores(given_factors, store, testbed), testbed.labels)
    ready, failures = compile_all(wanted, store, panel)
    mined = {candidate.name: candidate.mined_until for candidate in ready if candidate.mined_until}
    parts = _split(testbed, testbed.testable, split, mined)
    batch = Batch(ready, store, testbed, parts, progress)
    if not batch.measurements:
        raise _nothing_runs(failures | batch.failures, definitions)
    covered = testbed.testable.intersection(batch.dates)
    if split is None and _is_lopsided(parts, covered):
        again = _split(testbed, covered, None, mined)
        if not (again.earlier.equals(parts.earlier) and again.later.equals(parts.later)):
            parts = again
            batch = Batch(ready, store, testbed, parts, progress)
    failures |= batch.failures
    seen = [name for name, day in mined.items() if day >= parts.later[0]]
    formulas = {candidate.name: candidate.compiled for candidate in ready if candidate.compiled}
    on_mining = [
        *_notes_on_mined(mined, seen),
        *likeness_notes({candidate.name: candidate.origin for candidate in ready if candidate.origin}),
        *_notes_on_unreadable(ready, batch, store, testbed.dates[0]),
    ]
    result = Screen(
        testbed=testbed,
        split=parts,
        measurements=batch.measurements,
        definitions=definitions,
        failures={candidate.name: failures[candidate.name] for candidate in wanted if candidate.name in failures},
        remarks=_remarks(ready, StoredInputs(store, panel)),
        given=[factor.name for factor in given_factors],
        false_discovery_rate=false_discovery_rate,
        near=near,
        trials=count_trials(store, batch.trials),
        notes=[*on_mining, *notes_on_texts(formulas), *record_notes(store), *snapshot_notes(store)],
        candidates={candidate.name: candidate for candidate in ready},
        store=store,
        industries=industries,
        seen=seen,
    )
    record_run(store, "screen", dict.fromkeys(batch.trials), result.record)
    return result


def _is_lopsided(split: Split, covered: pd.DatetimeIndex) -> bool:
    """Whether the dates that the candidates cover fall too much on one side of a split of the store's."""
    if covered.empty:
        return False
    earlier_share = (covered < split.later[0]).mean()
    return not _LEAST_EARLIER <= earlier_share <= _MOST_EARLIER


def _remarks(candidates: Sequence[Candidate], inputs: StoredInputs) -> dict[str, list[str]]:
    """Each formula's own notes, and which of the fields that it reads have stopped."""
    lapse_of = cache(lambda name: inputs.lapse_notes([name]))
    remarks = {}
    for candidate in candidates:
        if candidate.compiled:
            used_inputs = inputs.inputs_for(candidate.compiled.fields)
            lapses = [sentence for name in used_inputs for sentence in lapse_of(name)]
            likeness = likeness_notes({"It": candidate.origin}) if candidate.origin else []
            remarks[candidate.name] = [*candidate.compiled.notes, *lapses, *likeness]
    return remarks


def _notes_on_mined(last_days: Mapping[str, pd.Timestamp], seen: Sequence[str]) -> list[str]:
    """Which dates can test the mined candidates. Those that are `seen` were mined on some of the later ones."""
    if not last_days:
        return []
    last_day = show(max(last_days.values()))
    if not seen:
        return [f"The miner chose {some(list(last_days))} on the dates up to {last_day}, whose figures are too good."]
    return [
        f"The miner chose {some(seen)} on the dates up to {last_day}, which include later dates of this screen. Those "
        "figures are too good, and confirm nothing. Only the dates after that day are a fair test."
    ]


def _notes_on_unreadable(ready: Sequence[Candidate], batch: Batch, store: Store, first: pd.Timestamp) -> list[str]:
    """Whether stored fields, or the candidates that are no formulas, may hide mined ones from the `first` date."""
    trials = dict(zip(batch.measurements, batch.trials, strict=True))
    names = [candidate.name for candidate in ready if not candidate.compiled and candidate.name in trials]
    fields = [field for candidate in ready if candidate.compiled for field in candidate.compiled.fields]
    mined = MinedFormulas(store)
    of_candidates = mined.notes_on_unreadable({name: has_trial(trials[name]) for name in names}, first)
    return [*of_candidates, *mined.notes_on_fields(fields, first)]


def _nothing_runs(failures: Mapping[str, str], definitions: Mapping[str, str]) -> InputError:
    causes = [textwrap.indent(message, "  ") for message in explained(failures, definitions)]
    lines = ["No candidate can run.", *causes[:SHOWN]]
    if len(causes) > SHOWN:
        lines.append(f"  and {len(causes) - SHOWN:,} more")
    return InputError("\n".join(lines))


def _usual_rebalance(panel: Panel) -> Frequency:
    for frequency in ("monthly", "weekly"):
        if len(period_ends(panel.dates, frequency, panel.market)) >= _ENOUGH_DATES:
            return frequency
    return "daily"


def _indices(panel: Panel, universe: Universe, within: Sequence[str] | str | None) -> list[str]:
    """The indices within which the RankIC is also taken. By default, one that is the universe itself is left out."""
    if isinstance(within, str):
        within = [within]
    if within is not None:
        return [panel.index(name).name for name in within]
    if universe.index:
        return []
    names = [name for name, index in panel.indices.items() if "members" in index.frames]
    if len(names) == 1:
        members_only = panel.chosen_by_index if universe.members_only is None else universe.members_only
        if members_only:
            return []
    return names[:_USUAL_INDICES]


def given_scores(given_factors: Sequence[Candidate], store: Store, testbed: Testbed) -> Iterator[pd.DataFrame]:
    """The scores of the `given_factors` in a `store`, in their order, as a `testbed` aligns them.

    Leaving one out would flatter every candidate, so one that fails stops the screen.
    """
    ready, failures = compile_all(given_factors, store, testbed.panel)
    for name, cause in failures.items():
        raise InputError(f"The given factor '{name}' cannot be used. {cause}")
    for factor, values in evaluated(ready, store, testbed.panel, testbed.rebalances):
        try:
            if isinstance(values, InputError):
                raise values
            yield testbed.align(values)
        except InputError as error:
            raise InputError(f"The given factor '{factor.name}' cannot be used. {error}") from error


def _split(
    testbed: Testbed, dates: pd.DatetimeIndex, first_later: DateLike | None, mined: Mapping[str, pd.Timestamp]
) -> Split:
    """Split at a date, or else at the `_fair_split` of `dates`. The earlier dates start with the first."""
    if dates.empty:
        cause = "has"
        remedy = "Shorten the horizon"
        if testbed.given:
            cause = "has every given factor and"
            remedy += ", give factors that share their dates"
        raise InputError(
            f"No rebalance date {cause} a known return over {testbed.timing.horizon} days. {remedy}, "
            "or ingest more bars."
        )
    date = _fair_split(dates, mined) if first_later is None else pd.Timestamp(to_date(first_later))
    if first_later is not None and not dates[0] < date <= dates[-1]:
        raise InputError(
            f"The split {show(date)} leaves no {'earlier' if date <= dates[0] else 'later'} date. Those that can be "
            f"judged run from {show(dates[0])} to {show(dates[-1])}."
        )
    return Split.at(date, testbed.dates[testbed.dates >= dates[0]], testbed.panel.dates, testbed.timing)


def _fair_split(dates: pd.DatetimeIndex, mined: Mapping[str, pd.Timestamp]) -> pd.Timestamp:
    """Two thirds of the way through `dates`, or after the last day that was `mined` if that leaves enough of them."""
    usual = usual_split(dates)
    unseen = dates[dates > max(mined.values(), default=dates[0])]
    if len(unseen) < MIN_PERIODS:
        return usual
    return max(usual, unseen[0])
