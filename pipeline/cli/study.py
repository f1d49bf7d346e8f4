"""The commands that run a study, and those that look back on its runs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sigfactor.pipeline.results.result import Rebuild

app = typer.Typer()
_MOST_LINES_ON_A_TERMINAL = 3

_ALARM_STATUS = 3
"""The exit status for an alarm. Status 1 is a crash or a failed audit, and 2 is bad input or a refusal."""

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")]
StoreFolder = Annotated[Path, typer.Option(metavar="DIR", help="The store.")]
StoreOverride = Annotated[Path | None, typer.Option(metavar="DIR", help="The store; overrides the study file.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Local processes; by default one for each core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="Use nothing after this day: YYYY-MM-DD or today.")]


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the store and the results go.")] = Path(
        "sigfactor-demo"
    ),
    signal: Annotated[bool, typer.Option(help="Plant signals, or simulate a market that nothing predicts.")] = True,
    seed: Annotated[int, typer.Option(min=0, help="The market's seed.")] = 0,
    workers: Workers = None,
) -> None:
    """Run every strategy, a portfolio and its orders on a simulated market."""
    from sigfactor.pipeline.cli.terminal import showing_progress
    from sigfactor.pipeline.jobs.demo import HOLDINGS, ORDERS, demo, demo_orders

    with showing_progress() as progress:
        result = demo(folder, signal=signal, seed=seed, workers=workers, progress=progress)
    _print_result(result)
    typer.echo(f"\n{demo_orders(result, folder)}\n\nSimulated orders, from {folder / HOLDINGS}: {folder / ORDERS}")


@app.command()
def init(
    store: StoreFolder,
    file: Annotated[Path, typer.Argument(metavar="[STUDY.toml]", help="The file to write.")] = Path("study.toml"),
) -> None:
    """Write a short study file that suits a store."""
    from sigfactor.data import InputError, Store
    from sigfactor.pipeline.study.template import study_file
    from sigfactor.runtime.files import write_atomically

    if file.exists():
        raise InputError(f"{file} exists already. Name another file, or delete it.")
    write_atomically(file, study_file(Store(store), file.parent))
    typer.echo(f"Wrote {file}. Run it with: sigfactor rebuild {file}")
    typer.echo("The first rebuild trains every model, which on thousands of stocks takes 10 minutes or so.")


@app.command()
def rebuild(
    study: StudyFile,
    store: StoreOverride = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where results go; overrides the study file.")] = None,
    as_of: AsOf = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Overrides the study's seed.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    fail_on_alarm: Annotated[
        bool, typer.Option("--fail-on-alarm", help="Publish as usual, but exit with status 3 if there is an alarm.")
    ] = False,
) -> None:
    """Bring a study up to date, and write its baskets and report."""
    from sigfactor.data import InputError
    from sigfactor.pipeline.cli.terminal import showing_progress
    from sigfactor.pipeline.jobs.rebuilding import rebuild
    from sigfactor.pipeline.study.settings import Study

    if (out or Study.load(study).out) is None:
        raise InputError("No output folder is named. Pass --out DIR, or set `out` in the study file.")
    with showing_progress() as progress:
        result = rebuild(
            study, store, out, as_of=as_of, seed=seed, workers=workers, scheduler=scheduler, progress=progress
        )
    _print_result(result)
    if fail_on_alarm and result.run["alarms"]:
        # A scheduler often mails only standard error.
        typer.echo("\n".join(result.run["alarms"]), err=True)
        raise typer.Exit(_ALARM_STATUS)


@app.command()
def score(
    study: StudyFile,
    to: Annotated[Path, typer.Option(metavar="FILE", help="The CSV or Parquet file for the scores.")],
    store: StoreOverride = None,
    as_of: AsOf = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Score the store's last day with the models in force, whether or not it is a rebalance."""
    from sigfactor.pipeline.cli.terminal import showing_progress
    from sigfactor.pipeline.jobs.scoring import score

    with showing_progress() as progress:
        result = score(study, store, to, as_of=as_of, workers=workers, scheduler=scheduler, progress=progress)
    typer.echo(f"\n{result}\n\nScores of {result.date:%Y-%m-%d}: {to}")


@app.command()
def sweep(
    study: StudyFile,
    settings: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUES...", help="What to try, such as backtest.quantiles=5,10.")
    ],
    store: StoreOverride = None,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table to this new CSV file.")] = None,
    as_of: AsOf = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a study over a grid of settings, and give one table."""
    from sigfactor.backtest.report.page import write_csv
    from sigfactor.data import InputError
    from sigfactor.pipeline.cli.terminal import print_table, showing_progress
    from sigfactor.pipeline.jobs.rebuilding import open_study
    from sigfactor.pipeline.jobs.sweeping import read_grid, sweep

    if to and to.exists():
        raise InputError(f"{to} exists already. Name another file, or delete it.")
    grid = read_grid(settings)
    loaded, opened = open_study(study, store)
    with showing_progress() as progress:
        table = sweep(loaded, grid, opened, as_of=as_of, workers=workers, scheduler=scheduler, progress=progress)
    typer.echo("Simulated data, after costs:" if opened.simulated else "After costs:")
    print_table(table.drop(columns=["trials", "run"]).set_index(table["run"].str[-6:]))
    typer.echo(
        f"\nThe store now has {table['trials'].iloc[0]:,} trials. Deflated is the probability that a row is better "
        "than the luckiest of them. Check the one that you choose on later dates."
    )
    if to:
        to.parent.mkdir(parents=True, exist_ok=True)
        write_csv(table, to)


@app.command()
def audit(
    study: StudyFile,
    store: StoreOverride = None,
    cut: Annotated[
        list[str] | None, typer.Option(metavar="DATE", help="A cut date; repeat it. By default three are chosen.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Scramble the future, rerun a study, and fail if the past moved."""
    from sigfactor.pipeline.cli.terminal import showing_progress
    from sigfactor.pipeline.jobs.auditing import audit

    with showing_progress() as progress:
        result = audit(study, store, cuts=cut, workers=workers, scheduler=scheduler, progress=progress)
    typer.echo(result)
    raise typer.Exit(0 if result.passed else 1)


@app.command()
def explain(
    symbol: Annotated[str, typer.Argument(help="The stock's symbol or name.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Explain the rebuild in this folder.  [default: out]")
    ] = None,
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="Explain this store's latest rebuild.")] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="A strategy or a portfolio; by default the one that is traded.")
    ] = None,
    date: Annotated[str | None, typer.Option("--date", metavar="DATE", help="By default the latest basket's.")] = None,
    score: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Explain the last day's scores, which `score` wrote here.")
    ] = None,
) -> None:
    """Show why a stock is or is not held."""
    from sigfactor.data import InputError
    from sigfactor.pipeline.record.past_runs import reopen_day
    from sigfactor.pipeline.record.reopening import explain_published

    if score and date:
        raise InputError("--score explains the day of its scores. Leave out --date or --score.")
    if score:
        typer.echo(reopen_day(score, out, store).explain(symbol, strategy))
    else:
        typer.echo(explain_published(symbol, strategy, date, out, store))


@app.command()
def runs(
    store: StoreFolder,
    compare: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN...]", help="Runs to compare, by the ends of their ids.")
    ] = None,
) -> None:
    """List a store's recorded runs with their results, or compare some."""
    from sigfactor.pipeline.cli.terminal import print_table
    from sigfactor.pipeline.record.past_runs import compare_runs, list_runs

    tables = compare_runs(store, *compare) if compare else {"Runs": list_runs(store)}
    for title, table in tables.items():
        typer.echo(f"{title}: none" if table.empty else title)
        if not table.empty:
            print_table(table)


@app.command()
def clean(
    store: StoreFolder,
    days: Annotated[float, typer.Option(min=0, help="Keep what was used or replaced within this many days.")] = 45,
    cache_gb: Annotated[
        float | None,
        typer.Option(min=0, help="Keep the store's cache within this size from now on. It is 10 until it is set."),
    ] = None,
) -> None:
    """Free old caches, and the store's old versions, except those that a recorded run saw.

    Every rebuild also keeps the cache within its size, by deleting what has gone unused for longest. It spares what it
    needs itself, and what any other running job needs.
    """
    from sigfactor.data import Store
    from sigfactor.data.edits.versions import free_unused_files, give_up_versions
    from sigfactor.runtime.cache import Cache
    from sigfactor.runtime.eviction import GB, limit_gb, set_limit_gb, size

    cache = Cache.in_store(Store(store))
    if cache_gb is not None:
        set_limit_gb(cache.folder, cache_gb)
    files, freed = cache.clean(days)
    for change in give_up_versions(store, keep_days=days):
        typer.echo(
            f"Gave up version {change.number} of {change.time:%Y-%m-%d} ({change.action}): undo cannot reach it."
        )
    replaced = free_unused_files(store, keep_days=days)
    typer.echo(f"Freed {freed / 1e6:,.1f} MB in {files:,} cache files, and {replaced / 1e6:,.1f} MB of replaced data.")
    typer.echo(f"The cache holds {size(cache.folder) / GB:,.2f} GB, and its limit is {limit_gb(cache.folder):g} GB.")


def _print_result(result: "Rebuild") -> None:
    briefing = result.run["briefing"]
    out = Path(result.run["out"])
    typer.echo(f"\n{briefing['text']}\n\nLatest baskets, of {result.run['latest_basket']}: {out / 'baskets.csv'}")
    typer.echo(f"Report: {out / 'report.html'}")
    relaxations = briefing["log"]
    if sys.stderr.isatty() and len(relaxations) > _MOST_LINES_ON_A_TERMINAL:
        # Years of them would push the findings off the screen. The briefing has those of the latest targets.
        relaxations = [f"Limits were relaxed at {len(relaxations):,} rebalances: {out / 'relaxations.csv'}"]
    for line in relaxations:
        typer.echo(line, err=True)
