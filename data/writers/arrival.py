"""An ingest of bars from end to end: read, write month by month, join to the stored ones, and cross-check."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.assembly.trades import PAYOUT_COLUMNS
from sigfactor.data.market.clocks import DAY
from sigfactor.data.market.futures import are_contracts
from sigfactor.data.market.instruments import kind_of
from sigfactor.data.market.registry import MARKETS
from sigfactor.data.readers.layouts import EXTRA, REMARK, FileLayout
from sigfactor.data.readers.options import ReadOptions
from sigfactor.data.readers.reader import LINE_BITS, Reader
from sigfactor.data.storage.draft import Draft, IngestReport
from sigfactor.data.storage.manifest import OWN_FACTORS
from sigfactor.data.storage.parts import VALUATIONS, Rows, concat, day_numbers, take, to_dates
from sigfactor.data.writers import damage
from sigfactor.data.writers.bar_dates import foretelling_columns
from sigfactor.data.writers.bars import BarWriter
from sigfactor.data.writers.event_ratios import question_event_ratios
from sigfactor.data.writers.evidence import BarEvidence, check_amounts
from sigfactor.data.writers.feeds import Feed, target_size
from sigfactor.data.writers.fields import FieldWriter
from sigfactor.data.writers.lost_bars import PREVIOUS_CLOSES, bridge_lost_bars
from sigfactor.data.writers.merge import Merger
from sigfactor.data.writers.payout_evidence import check_payouts
from sigfactor.data.writers.recent import days_to_compare
from sigfactor.data.writers.splice import splice_bars
from sigfactor.data.writers.spool import Spool
from sigfactor.data.writers.subtraction import refuse_prices_below_zero, refuse_wild_low_prices
from sigfactor.data.writers.units import refuse_mixed_units
from sigfactor.runtime.errors import InputError, some


class Arrived(NamedTuple):
    """What an ingest has found.

    Attributes
    ----------
    rebased
        The symbols that their vendor has re-based.
    first_month
        If it only added later bars: a month from which the store has the last trade before each of them. Otherwise "".
    """

    rebased: list[str]
    first_month: str = ""


@dataclass
class _Reading:
    """What is kept of an ingest's files, besides the spooled bars.

    Attributes
    ----------
    feeds
        One for each layout.
    feed_of_source
        The position among those of each source's feed, by the source's number.
    extras
        Each batch's other columns, with its feed.
    """

    feeds: list[Feed] = field(default_factory=list)
    feed_of_source: dict[int, int] = field(default_factory=dict)
    extras: list[tuple[Feed, Rows]] = field(default_factory=list)


def _read(reader: Reader, sources: Any, spool: Spool, evidence: BarEvidence) -> _Reading:
    """Read every batch into the spool, and show it to its feed and to the evidence."""
    reading = _Reading()
    feed_of_layout: dict[FileLayout, int] = {}
    for layout, rows in reader.batches(sources):
        first, last = (int(origin) >> LINE_BITS for origin in rows["origin"][[0, -1]])
        if layout not in feed_of_layout:
            feed_of_layout[layout] = len(reading.feeds)
            reading.feeds.append(Feed(layout, reader.sources[first][0]))
        number = feed_of_layout[layout]
        feed = reading.feeds[number]
        batch_sources = [first] if first == last else np.unique(rows["origin"] >> LINE_BITS).tolist()
        reading.feed_of_source |= dict.fromkeys(batch_sources, number)
        others = {name: rows.pop(name) for name in list(rows) if name.startswith((EXTRA, REMARK))}
        if others:
            reading.extras.append((feed, others | {name: rows[name] for name in ("code", "minute", "origin")}))
        in_shares = _in_shares(reader.codes if "amount" in rows else (), reader.market)
        spool.add(number, feed.observe(rows, reader.market, in_shares))
        evidence.observe(rows)
        if reader.options.trust != "prices":
            refuse_prices_below_zero(rows, reader.where)
    return reading


def ingest_bars(reader: Reader, sources: Any, draft: Draft, report: IngestReport) -> Arrived:
    """Merge bars into a store.

    Parameters
    ----------
    reader, sources
        The reader, and the files or frames that it is to read.
    draft
        The store's next version.
    report
        Takes the counts and the notes.
    """
    manifest = draft.manifest
    options = reader.options
    spool = Spool(draft.staging)
    evidence = BarEvidence(reader.where, options.trust == "prices")
    reading = _read(reader, sources, spool, evidence)
    feeds = reading.feeds
    if not feeds:
        raise InputError("The input has no rows of data. Export it again, or check the path.")
    ranks = draft.add_symbols(reader.codes, reader.market)
    assert manifest.market is not None
    arrived = {manifest.symbols[rank] for rank in ranks}
    new_symbols = "daily" not in manifest.tables or arrived.isdisjoint(draft.current.symbols)
    is_contract = are_contracts(manifest.symbols, manifest.market)
    for feed in feeds:
        feed.is_contract = is_contract
        feed.has_only_contracts = bool(is_contract[ranks].all())
    report.notes += [feed.settle(options, manifest, new_symbols) for feed in feeds]
    size = target_size(feeds, options, manifest)
    if size < DAY:
        manifest.bar_minutes = size
    merger = Merger(manifest.symbols, reader.where, report)
    arrivals = BarWriter(draft, spool, feeds, size, manifest.market, ranks, merger).write()
    if "daily" not in manifest.tables:
        raise InputError(f"No bar of {feeds[0].source} has prices above zero. Check its columns.")

    names = [name for name, _ in reader.sources]
    stored, first_month = days_to_compare(draft, arrivals)
    if options.volume_unit is None and len(arrivals["code"]):
        refuse_mixed_units(arrivals, stored, names)
    rewritten = {source for source, feed in reading.feed_of_source.items() if feeds[feed].is_rewritten}
    rebased = splice_bars(draft, arrivals, stored, names, rewritten)
    report.notes += evidence.notes
    if len(arrivals["code"]):
        has_previous_closes = any(feed.size == DAY and feed.columns & {*PREVIOUS_CLOSES} for feed in feeds)
        if has_previous_closes:
            report.notes += bridge_lost_bars(draft, arrivals, reader.lost_bars)
        by_source = [feeds[reading.feed_of_source.get(source, 0)] for source in range(len(names))]
        report.notes += _cross_check(draft, options, by_source, arrivals, stored, rebased)
    reader.unread |= dict.fromkeys(name for feed in feeds for name in feed.unread)
    _write_extras(draft, reader, report, reading.extras, ranks)
    return Arrived(rebased, first_month)


def _in_shares(symbols: Iterable[str], market: str | None) -> NDArray[np.bool_]:
    """True for the symbols whose amount is their volume times their price, as an index's is not."""
    return np.array([kind_of(symbol, market or "") in ("stock", "fund") for symbol in symbols], bool)


def _cross_check(
    draft: Draft, options: ReadOptions, feeds: list[Feed], arrivals: Rows, stored: Rows, rebased: list[str]
) -> list[str]:
    """Hold the days that arrived against themselves and against the store. `feeds` has each source's."""
    manifest = draft.manifest
    symbols = manifest.symbols
    market = manifest.market or ""
    trusted = options.trust == "prices"
    damage.refuse_impossible_days(arrivals, stored, symbols, market, options.allow)
    if not trusted:
        damage.refuse_copied_days(arrivals, stored, symbols, market)
    if "replace" not in options.allow:
        damage.refuse_worse_joins(arrivals, stored, symbols, rebased)
        damage.refuse_replaced_histories(arrivals, stored, symbols, rebased)
    if MARKETS[market].vendors.adjusts_by_subtraction and not trusted:
        refuse_wild_low_prices(arrivals, symbols)
    if "other_close" in arrivals and not trusted:
        damage.refuse_two_bases(arrivals, symbols)
    is_adjusted = np.array([feed.is_adjusted for feed in feeds])[arrivals["source"]]
    adjusted = (symbols[code] for code in pd.unique(arrivals["code"][is_adjusted]))
    manifest.adjusted = sorted({*manifest.adjusted, *adjusted})
    notes = _mark_unadjusted(draft, feeds, arrivals, stored)
    if "amount" in arrivals:
        priced = take(arrivals, ~is_adjusted & _in_shares(symbols, market)[arrivals["code"]])
        notes += check_amounts(priced, symbols, trusted, any(feed.layout.vendor.subtracts for feed in feeds))
    is_linked = "adj_factor" in arrivals or all(feed.is_known_raw or "pre_close" in feed.columns for feed in feeds)
    if not (is_linked or trusted or options.prices == "raw"):
        damage.refuse_shared_gap(arrivals, stored, symbols, market)
    if options.factors is None and "adj_factor" not in arrivals:
        question_event_ratios(draft, arrivals, is_of_bars=True)
    return notes + check_payouts(draft, arrivals, trusted)


def _mark_unadjusted(draft: Draft, feeds: list[Feed], arrivals: Rows, stored: Rows) -> list[str]:
    """Record the new days that lack the adjustment data which, in this store, come with the bars.

    A stock's earlier factors say nothing of a split on those days.
    """
    manifest = draft.manifest
    symbols = manifest.symbols
    has_payouts = np.array([feed.is_adjusted or bool(feed.columns & {*PAYOUT_COLUMNS}) for feed in feeds])
    is_informed = has_payouts[arrivals["source"]] | (arrivals.get("adj_factor", 0) > 0)
    if manifest.unadjusted:
        for symbol, (first, last) in _spans(arrivals, is_informed, symbols).items():
            marked = manifest.unadjusted.get(symbol)
            if marked and first <= marked[0] and marked[1] <= last:
                del manifest.unadjusted[symbol]
    lapsed = {}
    if OWN_FACTORS in manifest.remembered and not is_informed.all():
        had_bars = pd.Index(symbols).isin(draft.current.adjusted)
        had_bars[stored["code"]] = True
        is_new = ~(arrivals["replaces"] > 0) & ~np.asarray(arrivals.get("other_close", 0) > 0)
        lapsed = _spans(arrivals, ~is_informed & is_new & had_bars[arrivals["code"]], symbols)
    if is_informed.any():
        manifest.remembered[OWN_FACTORS] = {}
    for symbol, span in lapsed.items():
        manifest.mark_unadjusted(symbol, *span)
    note = (
        f"Unlike earlier bars, the new ones of {some(list(lapsed))} have no adjustment data, so a split-like gap in "
        "them is a suspect step. Ingest their factors, or ingest them again with --prices adjusted if they are so."
    )
    return [note] if lapsed else []


def _spans(arrivals: Rows, which: NDArray[np.bool_], symbols: list[str]) -> dict[str, tuple[date, date]]:
    """By symbol, the first and the last date among some of the days that arrived."""
    days = pd.Series(day_numbers(arrivals)[which]).groupby(arrivals["code"][which])
    firsts = to_dates(days.min().to_numpy()).date
    lasts = to_dates(days.max().to_numpy()).date
    return {symbols[code]: (firsts[at], lasts[at]) for at, code in enumerate(days.size().index)}


def _write_extras(
    draft: Draft, reader: Reader, report: IngestReport, batches: list[tuple[Feed, Rows]], ranks: NDArray[np.int32]
) -> None:
    """Store the other columns of daily bars as fields. One that cannot be is named, and does not stop the bars."""
    for feed, batch in batches:
        if feed.size < DAY:
            reader.unread |= dict.fromkeys(name.removeprefix(EXTRA) for name in batch if name.startswith(EXTRA))
    rows = concat(rows | {"minute": feed.days(rows["minute"])} for feed, rows in batches if feed.size == DAY)
    rows["code"] = ranks[rows["code"]]
    merger = Merger(draft.manifest.symbols, reader.where, replace(report, notes=[], corrections=[]))
    valuations = {ours for feed, _ in batches for ours, _ in feed.layout.columns if ours in VALUATIONS}
    foretelling = foretelling_columns(rows, sorted(valuations - reader.unread.keys()), reader.options, merger)
    reader.unread |= dict.fromkeys(foretelling)
    keys: Rows = {name: rows.pop(name) for name in ("code", "minute", "origin") if name in rows}
    stored = []
    for column, values in rows.items():
        name = column.removeprefix(EXTRA).removeprefix(REMARK)
        if name in reader.unread or not pd.notna(values).any():
            reader.unread[name] = None
            continue
        try:
            FieldWriter(draft, reader.options, merger).write(name, keys, values, daily=True)
            stored.append(name)
        except InputError as error:
            report.notes.append(f"The column {name} is not stored. {error}")
    if stored:
        report.notes.append(f"Columns that are stored as fields, each known at its day's close: {', '.join(stored)}.")
