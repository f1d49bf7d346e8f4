"""Formulas beside qweave: the first call in a process on one thread, two threads, agreement in rank, and scaling.

    python -m benchmarks.formulas                                      # Alpha158 on 1,000 simulated stocks
    python -m benchmarks.formulas --store DIR alpha101.txt alpha191.txt  # your copies of those lists, in their order

Each call that is timed is the first in a new process, which has imported both engines and holds the rows in memory.
So our time includes parsing and loading compiled kernels from Numba's cache, and both include first touching the memory
of every value. The engines take turns, and each one's median is given. One thread is timed in processor time. Threads
are compared by the wall clock, which needs two idle cores.

The system's time is shown apart, because nearly all of it is the price of new memory. A virtual machine that has handed
its free memory back to its host pays up to twenty times as much, at random. So before each call, of either engine, a
block of memory is used and freed, which takes it back from the host. The process still gets new pages for every value.
--host-memory leaves that step out.
"""

import os

os.environ |= {"POLARS_MAX_THREADS": "1", "RAYON_NUM_THREADS": "1"}

import argparse
import contextlib
import io
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import qweave
from rich.console import Console
from rich.table import Table

from sigfactor.data import Store, simulate
from sigfactor.factors import FormulaError, rank_ic, read_formulas
from sigfactor.factors.formula.compiler import Compiler
from sigfactor.factors.formula.evaluation import values_of
from sigfactor.factors.formula.inputs import FormulaInputs

PEER = {158: qweave.qlib_alpha158, 101: qweave.worldquant_alpha101, 191: qweave.gtja_alpha191}
USED_BYTES = 6 * 2**30


class Cost(NamedTuple):
    """The seconds that a call took: the processor's in the program and in the system, and the wall clock's."""

    own: float
    system: float
    wall: float


def ours(texts, store, panel, threads=1):
    """The values of some formulas from our engine, parsing included."""
    compiler = Compiler(FormulaInputs(store, panel), texts)
    formulas = {name: compiler.compile(text, name) for name, text in texts.items()}
    return values_of(formulas, store, panel, threads=threads)


def runnable(texts, store, panel):
    """Those that the store has inputs for, and that need no index, which the peer takes in another form."""
    compiler = Compiler(FormulaInputs(store, panel), texts)
    found = {}
    for name, text in texts.items():
        with contextlib.suppress(FormulaError):
            if not any("." in field for field in compiler.compile(text, name).fields):
                found[name] = text
    return found


def without_ex_dates(panel):
    """The adjusted prices as if they were raw. The peer cannot restate a window, so only these compare exactly."""
    factor = panel.adj_factor
    prices = {name: panel.adjusted(name) for name in ("open", "high", "low", "close")}
    extras = {"vwap": panel.extras["vwap"] * factor, "amount": panel.extras["amount"], "market_cap": panel.size}
    return replace(panel, **prices, volume=panel.volume / factor, adj_factor=factor * 0 + 1, extras=extras)


def long_table(panel):
    """A row for each stock from its first trade to its last, in the order that the peer wants."""
    traded = panel.traded.to_numpy()
    has_begun = np.maximum.accumulate(traded)
    will_trade = np.maximum.accumulate(traded[::-1])[::-1]
    stocks, days = np.nonzero((has_begun & will_trade).T)
    frames = {name: panel.frames[name] for name in ("open", "high", "low", "close", "volume", "vwap", "amount")}
    columns = {name: frame.to_numpy()[days, stocks] for name, frame in (frames | {"cap": panel.size}).items()}
    industry = panel.industries.codes.to_numpy()[days, stocks]
    groups = dict.fromkeys(("sector", "industry", "subindustry"), industry)
    return pl.DataFrame({"symbol": stocks.astype(np.int32), "day": days.astype(np.int32), **columns, **groups})


def theirs(texts, names, table):
    """The peer's values of the formulas with these `names`, and its own name for each."""
    with contextlib.redirect_stdout(io.StringIO()):
        expressions = PEER[len(texts)]({})
    by_name = {expression.output_name(): expression for expression in expressions}
    by_position = dict(zip(texts, sorted(by_name, key=last_number), strict=True))
    spelt = {name: name if name in by_name else by_position[name] for name in names}
    wanted = [by_name[name] for name in spelt.values()]
    return qweave.compute_alphas(table, "symbol", "day", wanted), spelt


def last_number(name):
    """The last number in a formula's name, or 0 if it has none."""
    numbers = re.findall(r"\d+", name)
    return int(numbers[-1]) if numbers else 0


def cost_of(function, *arguments):
    """What one call takes. Freeing its result does not count."""
    before = resource.getrusage(resource.RUSAGE_SELF)
    start = time.perf_counter()
    result = function(*arguments)
    wall = time.perf_counter() - start
    after = resource.getrusage(resource.RUSAGE_SELF)
    del result
    return Cost(after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime, wall)


def first_call(from_host, function, *arguments):
    """What a call takes in a process that has its arguments. Its memory comes `from_host`, or else has been in use."""
    if not from_host:
        np.ones(USED_BYTES, np.uint8)
    return cost_of(function, *arguments)


def first_calls(jobs, repeats, from_host):
    """For each of the `jobs`, a function and its arguments, the median cost as the first call of a new process."""
    costs = [[] for _ in jobs]
    for _ in range(repeats):
        for job, found in zip(jobs, costs, strict=True):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                found.append(process.submit(first_call, from_host, *job).result())
    return [Cost(*np.median(found, axis=0)) for found in costs]


def speed_table(title, one, two, peer):
    """The costs of our call on `one` thread and on `two`, and of the `peer`'s."""
    table = Table("seconds", "sigfactor", "qweave", "ratio", title=title)
    rows = {
        "first call": (one.own + one.system, peer.own + peer.system),
        "without the system's time": (one.own, peer.own),
    }
    for name, (our_seconds, their_seconds) in rows.items():
        table.add_row(name, f"{our_seconds:.2f}", f"{their_seconds:.2f}", f"{their_seconds / our_seconds:.1f}")
    table.add_row("two threads against one", f"{two.wall:.2f}", "", f"{one.wall / two.wall:.2f}")
    table.caption = "The targets for Alpha158 are 5 and 1.6."
    return table


def agreement(frames, peer, spelt, panel):
    """The mean over every fifth day of the rank correlation, and how many stocks each engine scores."""
    rows = {}
    for name, frame in frames.items():
        values = np.full(frame.shape, np.nan)
        values[peer["day"].to_numpy(), peer["symbol"].to_numpy()] = peer[spelt[name]].to_numpy()
        other = pd.DataFrame(values, frame.index, frame.columns).where(panel.traded & np.isfinite(values))
        late_days = slice(len(frame) * 2 // 3, None, 5)
        own = frame.iloc[late_days]
        other = other.iloc[late_days]
        trades = panel.traded.iloc[late_days].sum().sum()
        rows[name] = [rank_ic(own, other).mean(), own.count().sum() / trades, other.count().sum() / trades]
    return pd.DataFrame(rows, ["rank correlation", "our coverage", "theirs"]).T


def compare(store, sources, days, repeats, with_agreement, from_host):
    """Print both engines' speed on the store's last `days`, for each library or file in `sources`."""
    panel = store.panel.between(store.panel.dates[-days:][0], None)
    if "vwap" not in panel.extras:
        typical = (panel.high + panel.low + panel.close) / 3
        panel = replace(panel, extras={**panel.extras, "vwap": typical, "amount": typical * panel.volume})
    panel = replace(panel, extras=dict(panel.extras))  # Fields would otherwise load on first use.
    plain = without_ex_dates(panel)
    table = long_table(plain)
    stocks = "simulated stocks" if store.simulated else "stocks"
    print(f"{len(panel.symbols):,} {stocks}, {len(panel.dates)} days, {len(table):,} rows")
    for source in sources:
        texts = read_formulas(source)
        used = runnable(texts, store, panel)
        ours(used, store, panel.between(panel.dates[-5], None))  # Fills Numba's cache on disk.
        jobs = [(ours, used, None, panel, 1), (ours, used, None, panel, 2), (theirs, texts, used, table)]
        Console().print(
            speed_table(f"{Path(source).stem}: {len(used)} formulas", *first_calls(jobs, repeats, from_host))
        )
        if with_agreement:
            peer, spelt = theirs(texts, used, table)
            found = agreement(ours(used, store, plain), peer, spelt, panel)
            apart = found[~(found["rank correlation"] >= 0.99)]
            print(f"{len(found) - len(apart)} agree at 0.99 or more.")
            if len(apart):
                print(apart.round(3).to_string())


def scaling(folder):
    """Print how Alpha158's time grows with ten times the stocks, and with ten times the days."""
    texts = read_formulas("alpha158")
    seconds = {}
    for stocks, months in ((200, 12), (2000, 12), (200, 120)):
        simulate(folder / f"{stocks}-{months}", stocks=stocks, months=months, bar_minutes=None)
        store = Store(folder / f"{stocks}-{months}")
        used = runnable(texts, store, store.panel)
        seconds[stocks, months] = min(cost_of(ours, used, store, store.panel).own for _ in range(3))
        ratio = seconds[stocks, months] / seconds[200, 12]
        print(
            f"{stocks} simulated stocks, {months} months: {seconds[stocks, months]:.2f} s, {ratio:.1f} times the first"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--store", help="a store with VWAP, market values and industries")
    parser.add_argument("--days", type=int, default=1200)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--agreement", action="store_true")
    parser.add_argument("--host-memory", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = arguments.store or Path(scratch) / "market"
        if not arguments.store:
            scaling(Path(scratch))
            simulate(path, stocks=1000, months=60, bar_minutes=None)
        sources = ["alpha158", *arguments.files]
        compare(Store(path), sources, arguments.days, arguments.repeats, arguments.agreement, arguments.host_memory)
