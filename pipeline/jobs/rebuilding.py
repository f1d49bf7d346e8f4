"""One call from a study and a store to judged strategies and published baskets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import pandas as pd

from sigfactor.backtest import Ledger
from sigfactor.backtest.measures.suspects import require_unmoved_benchmark
from sigfactor.backtest.report.page import write_csv
from sigfactor.combine import Combiner
from sigfactor.data.records.runs import count_trials, record_run, recorded_runs
from sigfactor.data.store import Folder, Store
from sigfactor.factors.risk.model import RiskModel
from sigfactor.pipeline.checks.own_factors import OwnFactor, require_no_look_ahead
from sigfactor.pipeline.checks.preflight import check_plan, require_universe
from sigfactor.pipeline.checks.stoppages import Stoppages
from sigfactor.pipeline.factsheets.facts import write_facts
from sigfactor.pipeline.graph.compute import Computed, compute, read_store
from sigfactor.pipeline.graph.risk import cached_risk_model
from sigfactor.pipeline.graph.tasks import Progress, Runner
from sigfactor.pipeline.record.details import portfolio_details, run_details
from sigfactor.pipeline.record.identity import earlier_runs, portfolio_trial, study_id
from sigfactor.pipeline.record.mined_days import MINED_UNTIL, mined_days, require_later_dates
from sigfactor.pipeline.record.published import TARGETS, targets_of
from sigfactor.pipeline.record.repeats import MARK, find_repeat, inputs_digest, is_settled, mark, publish_again
from sigfactor.pipeline.record.study_file import STUDY_FILE, study_file_details
from sigfactor.pipeline.results.keeping import KEPT, keep
from sigfactor.pipeline.results.result import Rebuild, Work, parse_day
from sigfactor.pipeline.study.plan import Plan
from sigfactor.pipeline.study.scope import GivenFactor
from sigfactor.pipeline.study.settings import Study
from sigfactor.portfolio import report as portfolio_report
from sigfactor.runtime.cache import Cache
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.publish import RUN, publish, require_ours
from sigfactor.runtime.threads import meanwhile

_FILES = (
    *(f"{name}.csv" for name in ("summary", "baskets", "orders", "verdicts")),
    *(f"{name}.parquet" for name in ("scores", "weights", "returns")),
    "report.html",
    RUN,
)
"""The files that every rebuild writes, which are checked before any work. `publish` checks the others at the end."""


def rebuild(
    study: Study | str | Path,
    store: Folder | None = None,
    out: str | Path | None = None,
    *,
    as_of: str | pd.Timestamp | None = None,
    seed: int | None = None,
    factors: Mapping[str, GivenFactor] | None = None,
    combiners: Mapping[str, Combiner] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    kind: Literal["rebuild", "sweep"] = "rebuild",
) -> Rebuild:
    """Run a study, computing only what the store's cache lacks, and add the run to the store's record.

    If nothing has changed since a run that published its files, those files are published again, and the result's
    tables are loaded when they are first used. A study that has Python of your own is always run.

    Parameters
    ----------
    study
        A `Study`, or the path of a study file.
    store, out
        These override the study's. With no output folder from either, no files are published.
    as_of
        Give what would have been produced after that day's close.
    seed
        Overrides the study's.
    factors, combiners
        Your own, by name. They are judged with the study's strategies, and a combiner may name the factors as inputs.
        A factor is a formula or code. Code is also called on the store cut at up to four earlier dates, and refused if
        its past values differ.
    workers
        Local processes; by default one for each core, up to eight. With 1, all runs in this process.
    scheduler
        The address of a Dask scheduler whose workers see the store under the same path.
    progress
        Is told of each stage as it goes.
    kind
        What the record calls it. The baskets of a sweep do not count as published.
    """
    given = study
    study, store = open_study(given, store)
    study_file = None if isinstance(given, Study) else study_file_details(given)
    if seed is not None:
        study = study.replace(seed=seed)
    out = out or study.out
    if out:
        portfolio_files = portfolio_report.FILES if study.portfolios else ()
        require_ours(out, (*_FILES, *portfolio_files))
    day = None if as_of is None else parse_day(as_of)
    plan = Plan(study, store if day is None else store.as_of(day), factors or {}, combiners or {})
    runner = Runner(Cache.in_store(store))
    may_repeat = bool(out) and kind == "rebuild" and not factors and not combiners
    with runner.stage("reading"):
        inputs = inputs_digest(study, store, day) if may_repeat else None
        repeat = find_repeat(study, plan.store, day, inputs) if inputs else None
    if out and repeat:
        return publish_again(repeat, plan, runner, Path(out), study_file)

    with runner.stage("reading"):
        stoppages = _checked_inputs(plan, day)
        mined = mined_days(plan)
        require_later_dates(plan, mined)
    with runner.working(workers, scheduler, progress):
        computed = compute_checked(plan, runner, stoppages)
        risk = cached_risk_model(plan, runner) if study.portfolios else None
    computed.mined_until.update(mined.until)
    result = _judged(computed, risk, runner, stoppages, day, mined.notes)
    result.run[STUDY_FILE] = study_file
    runner.cache.trim()
    if not out:
        _record(result, kind, None)
        return result
    with publish(out, result.run) as folder:
        _write(result, folder, runner)
        # A file that was edited while the run read it may have gone into the results either way.
        if inputs and inputs == inputs_digest(study, store, day):
            _keep(result, inputs, runner)
        _record(result, kind, Path(out))
    return result


def _checked_inputs(plan: Plan, as_of: pd.Timestamp | None) -> Stoppages:
    """Refuse, before any work, a study that its store cannot serve; and give what was found of its inputs."""
    study = plan.study
    read_store(plan)
    check_plan(plan)
    study.guards.require_fresh(plan.panel, study.backtest.rebalance, as_of, recorded_runs(plan.store))
    stoppages = Stoppages(plan, plan.rebalances[-1])
    stoppages.check_before_work()
    require_universe(plan)
    require_unmoved_benchmark(plan.universe.loc[plan.scored_rebalances], Ledger(plan.panel, study.backtest))
    return stoppages


def _judged(
    computed: Computed,
    risk: RiskModel | None,
    runner: Runner,
    stoppages: Stoppages,
    as_of: pd.Timestamp | None,
    on_mining: list[str],
) -> Rebuild:
    """Backtest what was computed, and give the result with the details of its record."""
    plan = computed.plan
    with runner.stage("backtest"):
        earlier = earlier_runs(plan)
        identity = study_id(plan, earlier)
        trials = [f"{identity} {name}" for name in plan.strategies]
        portfolio_trials = {name: portfolio_trial(plan, name) for name in plan.study.portfolios}
        trials += [f"{identity} {trial}" for trial in portfolio_trials.values()]
        comparison = computed.compare(count_trials(plan.store, trials))
        details = run_details(plan, identity, comparison, as_of)
    details |= {"input_alarms": stoppages.alarms, "input_notes": [*on_mining, *stoppages.notes]}
    details[MINED_UNTIL] = {name: f"{day:%Y-%m-%d}" for name, day in computed.mined_until.items()}
    work = Work(computed, comparison, runner, risk)
    result = Rebuild(details, lambda: work, earlier, trials)
    details["main"] = result.main
    if result.portfolios:
        details["portfolio_trials"] = portfolio_trials
        details |= portfolio_details(result.portfolios, plan.panel)
    details["alarms"] = result.changes.alarms
    details |= {"computed": runner.computed, "timings": runner.timings, "peak_memory_mb": runner.peak_memory_mb}
    return result


def open_study(study: Study | str | Path, store: Folder | None) -> tuple[Study, Store]:
    """A study and its store, opened.

    Parameters
    ----------
    study
        A `Study`, or the path of a study file.
    store
        A `Store` or its folder; by default the study's.
    """
    if not isinstance(study, Study):
        study = Study.load(study)
    store = store or study.store
    if store is None:
        raise InputError("No store is named. Pass --store DIR, or set `store` in the study file.")
    if not isinstance(store, Store):
        store = Store(Path(store).resolve())
    return study, store


def compute_checked(plan: Plan, runner: Runner, stoppages: Stoppages) -> Computed:
    """Compute a study. The user's factors are checked before anything learns from them, and the others at the end.

    Parameters
    ----------
    plan, runner
        As in `compute`.
    stoppages
        Judges the factors, and collects what it finds.
    """

    def check_own(plan: Plan, factors: Mapping[str, OwnFactor], inputs: Mapping[str, pd.DataFrame]) -> None:
        require_no_look_ahead(plan, factors, inputs)
        stoppages.check_own(factors)

    computed = compute(plan, runner, check_own)
    stoppages.check_computed(computed)
    return computed


def _write(result: Rebuild, folder: Path, runner: Runner) -> None:
    """Write a run's files. Reading a cached property into `_` computes it, so that two threads share the work."""

    def backtests() -> None:
        result.comparison.write_tables(folder)
        _ = result.comparison.conclusion, result.comparison.lead_waterfalls

    with runner.stage("report"):
        with meanwhile(backtests):
            _ = result.sections, result.revisions
        result.weights.to_parquet(folder / "weights.parquet", index=False)
        if result.portfolios:
            portfolio_report.write_tables(result.portfolios, folder)
            write_facts(result.portfolios, result.computed.plan.study.title, folder)
            (folder / "risk.html").write_text(result.risk_html(), encoding="utf-8")
        if len(result.revisions):
            write_csv(result.revisions, folder / "revisions.csv")
        (folder / "report.html").write_text(result.to_html(), encoding="utf-8")
        result.run["briefing"] = {"text": result.briefing, "log": list(portfolio_report.log(result.portfolios))}


def _keep(result: Rebuild, inputs: str, runner: Runner) -> None:
    """Keep what a run found, and mark it as one that may be repeated while its `inputs` stay the same."""
    with runner.stage("report"):
        result.run[KEPT] = keep(result.findings, runner.cache)
    if is_settled(result):
        result.run[MARK] = mark(inputs, result.timing_notes, result.earlier, result.run["trials"])


def _record(result: Rebuild, kind: str, out: Path | None) -> None:
    """Add a run to its store's record, with its latest baskets, scores and targets."""
    scores = result.comparison.scores
    latest = scores[(scores["date"] == result.computed.plan.rebalances[-1]) & ~scores["warmup"]]
    result.run.update(out=str(out.resolve()) if out else None, notes=result.notes)
    tables = {"baskets": result.baskets, "scores": latest}
    if result.portfolios:
        tables[TARGETS] = targets_of(result.portfolios)
    result.run["tables"] = list(tables)
    result.run["id"] = record_run(result.computed.plan.store, kind, result.trials, result.run, tables)
