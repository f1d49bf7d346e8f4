"""What a store covers, and what is wrong with its data."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sigfactor.data.assembly.price_cache import module_version
from sigfactor.data.assembly.trades import PAYOUT_COLUMNS
from sigfactor.data.checks.faults import ADVICE, find_faults
from sigfactor.data.checks.input_checks import InputChecks
from sigfactor.data.index import Index
from sigfactor.data.market.registry import MARKETS
from sigfactor.data.panel import Panel
from sigfactor.data.storage.confinement import describe_confinement
from sigfactor.data.storage.manifest import digest
from sigfactor.data.store import Folder, Store, as_store
from sigfactor.runtime.array_files import ArrayFile

_DAYS_UNTIL_GONE = 60
"""The days without a trade after which a stock counts as gone. A market with shorter suspensions uses fewer."""
_TRADING_DAYS_A_YEAR = 250
_LEAST_DELISTING_RATE = 0.001
_FEWEST_STOCK_YEARS = 20
_FEWEST_STOCKS = 10
_TABLES = ("coverage", "faults", "fields")


@dataclass(frozen=True)
class CheckReport:
    """The result of `check`.

    Attributes
    ----------
    summary
        A few sentences on what the store holds.
    coverage
        For each year, the stocks and days with trades, and the stocks that first and last traded in it.
    faults
        `kind`, `symbol`, `date`, `detail` and `size` of every fault; within a kind, the largest come first.
    warnings
        What is wrong with the store as a whole, such as signs of survivorship, or an input that has stopped.
    fields, indices
        Each field's `entry` in the catalogue, its `first` and `last` day and its `coverage` of the trades; and a line
        on each index.
    """

    summary: str
    coverage: pd.DataFrame
    faults: pd.DataFrame
    warnings: list[str]
    fields: pd.DataFrame
    indices: list[str]

    def text(self, examples: int = 10) -> str:
        """The report for a terminal, with up to `examples` faults of each kind."""
        lines = [self.summary, "", self.coverage.to_string(index=False), ""]
        for row in self.fields.to_dict("records"):
            span = f" from {row['first']:%F} to {row['last']:%F}" if row["coverage"] else ""
            lines.append(f"Field {row['field']} ({row['entry']}): {row['coverage']:.0%} of trades{span}.")
        lines += self.indices
        lines += [f"Warning: {warning}" for warning in self.warnings]
        for kind, faults in self.faults.groupby("kind", sort=False):
            lines += ["", f"{kind}: {len(faults):,}. {ADVICE[str(kind)]}"]
            shown = faults.head(examples)
            lines += [f"  {row.date:%Y-%m-%d}  {row.symbol:<12} {row.detail}" for row in shown.itertuples()]
            if len(faults) > examples:
                years = faults["date"].dt.year.value_counts().head(3)
                most = ", ".join(f"{year} ({count:,})" for year, count in years.items())
                lines.append(f"  and {len(faults) - examples:,} more; most are in {most}")
        if self.faults.empty:
            lines.append("No faults were found in the bars.")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.text()


def check(store: Folder) -> CheckReport:
    """Report a store's coverage and faults. Every data file is also compared with its checksum.

    A large store keeps the report until its data change.

    Parameters
    ----------
    store
        The store's folder, or an open `Store`.
    """
    store = as_store(store)
    for part in store.manifest.parts:
        part.verified(store.path)
    cache = store.panel_cache
    return cache.part(
        "check", partial(_examine, store), _packed, _unpacked, digest(cache.key, module_version(__name__))
    )


def _packed(report: CheckReport) -> ArrayFile:
    tables = {name: np.frombuffer(getattr(report, name).to_parquet(), np.uint8) for name in _TABLES}
    return ArrayFile(tables, {name: value for name, value in vars(report).items() if name not in _TABLES})


def _unpacked(saved: ArrayFile) -> CheckReport:
    tables: dict[str, Any] = {name: pd.read_parquet(io.BytesIO(saved.arrays[name].tobytes())) for name in _TABLES}
    return CheckReport(**saved.labels, **tables)


def _examine(store: Store) -> CheckReport:
    panel = store.panel
    inputs = InputChecks(store)
    # The other thread has a panel of its own, since two must not be the first to search one pandas index.
    with ThreadPoolExecutor(1) as pool:
        of_bars = pool.submit(_bars_and_then_inputs, copy.copy(store), inputs)
        inputs.work_through(store)
        faults, indices = of_bars.result()
    size = f"{store.bar_minutes}-minute" if store.bar_minutes else "daily"
    market = f"simulated {store.market}" if store.simulated else store.market
    summary = (
        f"{len(panel.symbols):,} {market} symbols with {size} bars, "
        f"{len(panel.dates):,} trading days from {panel.dates[0]:%Y-%m-%d} to {panel.dates[-1]:%Y-%m-%d}. "
        f"Tables: {', '.join(store.tables)}."
    )
    summary = " ".join([summary, *_origins(store)])
    warnings = [*_survivorship(store), *_omissions(store), *inputs.lapses]
    return CheckReport(summary, _coverage(panel), faults, warnings, inputs.table, indices)


def _bars_and_then_inputs(store: Store, inputs: InputChecks) -> tuple[pd.DataFrame, list[str]]:
    """The faults of the bars and the lines on the indices. Once it has those, it helps with the `inputs`."""
    faults = find_faults(store)
    indices = _indices(store.panel)
    inputs.work_through(store)
    return faults, indices


def _origins(store: Store) -> list[str]:
    """Where the adjustment comes from, what is not a stock, and whether the store is an index's."""
    counts = dict.fromkeys(PAYOUT_COLUMNS, 0)
    if not store.columns("daily").isdisjoint(PAYOUT_COLUMNS):
        counts.update(store.sql(f"select count(columns('^({'|'.join(PAYOUT_COLUMNS)})$')) from daily").iloc[0])
    sources = {
        "adjustment factors": "adjustments" in store.tables,
        "the exchange's previous close (pre_close)": counts["pre_close"],
        "percentage changes": counts["pct_change"] and not counts["pre_close"],
        "columns of dividends and splits": counts["dividend"] or counts["split"],
        "the vendor's own adjusted prices": store.manifest.adjusted,
    }
    used = [source for source, is_used in sources.items() if is_used]
    others = [f"{kind} ({count:,})" for kind, count in store.panel.kinds.value_counts().items() if kind != "stock"]
    sentences = []
    if used:
        sentences.append(f"Payouts come from {' and '.join(used)}.")
    if others:
        sentences.append(f"Not stocks, and so not scored by default: {', '.join(others)}.")
    if store.confined_to is not None:
        sentences.append(describe_confinement(store.confined_to))
    return sentences


def _indices(panel: Panel) -> list[str]:
    lines = []
    for name, index in panel.indices.items():
        facts = [*_facts_of_members(index), *_facts_of_levels(index)]
        lines.append(f"Index {name}: {', '.join(facts) or 'nothing on the days of the bars'}.")
    return lines


def _facts_of_members(index: Index) -> list[str]:
    if "members" not in index.frames:
        return []
    counts = index.members.sum(axis=1)
    counts = counts[counts > 0]
    if counts.empty:
        return []
    facts = [f"{counts.min():,} to {counts.max():,} members with bars from {counts.index[0]:%F}"]
    days_by_value = index.by_value.sum()
    if days_by_value:
        facts.append(f"weighted by floating value on {days_by_value:,} days")
    return facts


def _facts_of_levels(index: Index) -> list[str]:
    if "level" not in index.series:
        return []
    days = index.level.dropna().index
    return [f"levels from {days[0]:%F} to {days[-1]:%F}"] if len(days) else []


def _coverage(panel: Panel) -> pd.DataFrame:
    """For each year, the days and the stocks with trades, and the stocks that started and stopped trading."""
    trades = panel.traded.to_numpy()
    years = panel.dates.year
    first = panel.first_trades
    days_since_last = trades[::-1].argmax(axis=0)
    last = len(trades) - 1 - days_since_last
    gone = days_since_last > min(MARKETS[panel.market].longest_suspension, _DAYS_UNTIL_GONE)
    coverage = pd.DataFrame(
        {
            "days": years.value_counts(),
            "stocks": {year: trades[years == year].any(axis=0).sum() for year in years.unique()},
            "started": years[first[first > 0]].value_counts(),
            "stopped": years[last[gone]].value_counts(),
        }
    )
    return coverage.fillna(0).astype(int).sort_index().rename_axis("year").reset_index()


def survivorship(panel: Panel) -> str | None:
    """A warning if too few of a `panel`'s stocks stop trading. In a whole market, one in a thousand does each year."""
    coverage = panel.from_closes("coverage", lambda: _coverage(panel))
    stock_years = (coverage["stocks"] * coverage["days"] / _TRADING_DAYS_A_YEAR).cumsum()
    has_too_few = coverage["stopped"].cumsum() < _LEAST_DELISTING_RATE * stock_years
    suspect_years = coverage[has_too_few & (stock_years >= _FEWEST_STOCK_YEARS)]
    if len(panel.symbols) < _FEWEST_STOCKS or suspect_years.empty:
        return None
    year = suspect_years["year"].iloc[-1]
    stopped = coverage.loc[coverage["year"] <= year, "stopped"].sum()
    return (
        f"Signs of survivorship: up to {year}, {stopped or 'none'} of {suspect_years['stocks'].max():,} stocks "
        "stopped trading. Delisted stocks are probably missing, which flatters every backtest."
    )


def _survivorship(store: Store) -> list[str]:
    panel = store.panel
    warning = survivorship(panel)
    warnings = [warning] if warning else []
    members = store.sql(
        'select distinct symbol from members where start <= ? and ("end" is null or "end" >= ?)',
        [panel.dates[-1], panel.dates[0]],
    )["symbol"]
    absent = sorted(members[~members.isin(panel.symbols)])
    if absent:
        warnings.append(
            f"Signs of survivorship: {len(absent):,} of {len(members):,} index members have no bars, "
            f"such as {', '.join(absent[:3])}."
        )
    return warnings


def _omissions(store: Store) -> list[str]:
    """Warnings of what the store lacks, and of the codes that come back as another company."""
    panel = store.panel
    warnings = []
    unadjusted = panel.without_dividends
    if len(unadjusted):
        warnings.append(
            f"Symbols with no adjustment data: {len(unadjusted):,}, such as {unadjusted[0]}. "
            "Their dividends and splits count as losses. Ingest their factors or, if the prices are already adjusted, "
            "ingest the bars again with --prices adjusted."
        )
    if panel.volume.isna().all(axis=None):
        warnings.append("The bars have no volume.")
    count = int((~panel.symbols.isin(panel.securities.index)).sum())
    if "securities" in store.tables and count:
        warnings.append(
            f"{count:,} stocks have no row in securities. They stay in, since they may be later delistings."
        )
    if store.manifest.unfinished_day and not store.cutoff:
        warnings.append(f"The bars of {store.manifest.unfinished_day} stop before the close, so that day is not used.")
    warnings += [
        f"{code} comes back as another company on {day}, and is {code}~{number} from then."
        for code, days in store.relistings.items()
        for number, day in enumerate(days, 2)
    ]
    return warnings
