"""Taking symbols, fields, indices or dates out of a store."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.assembly.trades import PAYOUT_COLUMNS, traded
from sigfactor.data.edits.trimming import StandingValues, last_traits, last_weights, still_in_use
from sigfactor.data.edits.versions import open_manifest
from sigfactor.data.market.spellings import as_known
from sigfactor.data.storage.catalogue import (
    BUILT_IN,
    INDEX_KINDS,
    FieldEntry,
    index_name,
    index_table,
    indices_in,
    plain_name,
)
from sigfactor.data.storage.draft import Draft, drafting
from sigfactor.data.storage.manifest import Change, Manifest
from sigfactor.data.storage.parts import COLUMNS, TRAITS, Rows, day_number, day_numbers, take, to_dates, values_of
from sigfactor.data.store import DateLike, Folder, Store, to_date
from sigfactor.data.writers.days import settle_days
from sigfactor.data.writers.lost_bars import forget_closes_after
from sigfactor.data.writers.merge import keys
from sigfactor.runtime.errors import InputError

_FACTORS = FieldEntry(valid_days=None)
"""The description of adjustment factors as a field: each holds until the next."""


@dataclass(frozen=True)
class _Selection:
    """What is to be removed.

    Attributes
    ----------
    codes
        The positions of the symbols; all if there are none.
    first, last
        The numbers of the first and the last day, where they are given.
    column
        A built-in field, which is blanked where it is a column beside others.
    keeps_standing
        Whether to keep the last factor, category, ST flag or float, which still holds on later days.
    is_trim
        Whether the store's first days go. Any report or weights that are still in use are then kept too.
    """

    codes: list[int]
    first: int | None
    last: int | None
    column: str | None
    keeps_standing: bool
    is_trim: bool

    @property
    def has_dates(self) -> bool:
        return self.first is not None or self.last is not None

    def matches(self, rows: Rows, is_intraday: bool = False) -> NDArray[np.bool_]:
        """True for the rows of the selected stocks and days."""
        is_match = np.isin(rows["code"], self.codes) if self.codes else np.ones(len(rows["code"]), bool)
        if self.first is not None:
            is_match &= day_numbers(rows, is_intraday) >= self.first
        if self.last is not None:
            is_match &= day_numbers(rows, is_intraday) <= self.last
        return is_match


def remove(
    store: Folder,
    *,
    symbols: Iterable[str] | str = (),
    field: str | None = None,
    index: str | None = None,
    table: str | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
) -> Change:
    """Remove the rows that meet all the conditions given. `undo` brings them back.

    Without a `field`, an `index` or a `table`, rows go from every table; a range of dates leaves the undated ones,
    securities and members. What still holds on the later days is kept: the last factor or category, and after the
    first days are trimmed, every field. A `field` or a `table` with a `start` loses exactly those days' rows.

    Parameters
    ----------
    store
        The store's folder.
    symbols, field, index, table
        What the rows must be of.
    start, end
        The first and the last date of the rows.
    """
    path, _ = open_manifest(store)
    names = [symbols] if isinstance(symbols, str) else list(symbols)
    given = {"": " ".join(names), "field": field, "index": index, "table": table, "from": start, "to": end}
    action = " ".join(f"{word} {value}".strip() for word, value in given.items() if value)
    if not action:
        raise InputError("Say what to remove: a symbol, a field, an index, a table or a range of dates.")
    first = None if start is None else day_number(to_date(start))
    last = None if end is None else day_number(to_date(end))
    with drafting(path, f"remove {action}") as draft:
        manifest = draft.manifest
        codes = _codes(names, manifest)
        tables = _tables(manifest, field, index, table)
        is_exact = first is not None and bool(field or table)
        keeps_standing = _has_days_after(draft, last) and not is_exact
        is_trim = keeps_standing and first is None and not field and "daily" in tables
        column = plain_name(field) if field and plain_name(field) in BUILT_IN else None
        selection = _Selection(codes, first, last, column, keeps_standing, is_trim)

        standing = StandingValues(Store(path), last, codes) if is_trim and last is not None else None
        if "adjustments" in tables and "daily" not in tables:
            _mark_unadjusted(draft, selection, Store(path))
        removed = {name: _remove_from(draft, name, selection) for name in tables}
        if standing and removed["daily"]:
            standing.write(draft)
        if not any(removed.values()):
            raise InputError(f"The store has no rows of {action}. It is unchanged.")
        draft.changed = ", ".join(f"{count:,} rows from {name}" for name, count in removed.items() if count)
        _forget_emptied_tables(manifest)
        settle_days(draft)
        if not (field or index or table or start or end):
            _forget_symbols(manifest, codes)
    return manifest.changes[-1]


def _mark_unadjusted(draft: Draft, selection: _Selection, store: Store) -> None:
    """Record the bars that lose their factors, where a `store` would otherwise take it that each bar brought its own.

    Removing a single day's factors corrects them, and bars that show payouts themselves lose nothing.
    """
    manifest = draft.manifest
    is_one_day = selection.first is not None and selection.first == selection.last
    if is_one_day or not manifest.bars_bring_factors or not store.columns("daily").isdisjoint(PAYOUT_COLUMNS):
        return
    rows = draft.read("adjustments")
    rows = take(rows, selection.matches(rows))
    first_days = pd.Series(to_dates(day_numbers(rows))).groupby(rows["code"]).min()
    last_day = store.last_day if selection.last is None else to_dates(np.array([selection.last]))[0]
    for code, first_day in zip(first_days.index.tolist(), first_days, strict=True):
        manifest.mark_unadjusted(manifest.symbols[code], first_day.date(), last_day.date())


def _has_days_after(draft: Draft, last: int | None) -> bool:
    if last is None or "daily" not in draft.manifest.tables:
        return False
    return bool(day_numbers(draft.read("daily", ["date"])).max() > last)


def _forget_emptied_tables(manifest: Manifest) -> None:
    """Drop the fields that have no rows left, and any confinement to an index that has no members left."""
    manifest.fields = {name: entry for name, entry in manifest.fields.items() if f"fields/{name}" in manifest.tables}
    if manifest.confined_to:
        with_members = set(indices_in(manifest.tables, "members"))
        manifest.confined_to = sorted(with_members.intersection(manifest.confined_to)) or None


def _forget_symbols(manifest: Manifest, codes: list[int]) -> None:
    gone = {manifest.symbols[code] for code in codes}
    manifest.unadjusted = {symbol: days for symbol, days in manifest.unadjusted.items() if symbol not in gone}
    for listed in (manifest.symbols, manifest.rebased, manifest.adjusted):
        listed[:] = [symbol for symbol in listed if symbol not in gone]


def _codes(symbols: list[str], manifest: Manifest) -> list[int]:
    spelt = as_known(symbols, manifest.symbols, manifest.market)
    unknown = set(spelt) - set(manifest.symbols)
    if unknown:
        raise InputError(f"The store has no symbol {unknown.pop()}.")
    return [manifest.symbols.index(symbol) for symbol in spelt]


def _tables(manifest: Manifest, field: str | None, index: str | None, table: str | None) -> list[str]:
    """The store's tables that may hold rows of this field, this index and this table."""
    tables = list(manifest.tables)
    if field:
        of_field = [f"fields/{plain_name(field)}"]
        if plain_name(field) in BUILT_IN:
            of_field += ["bars", "daily", "fundamentals"]
        tables = [name for name in tables if name in of_field]
    if index:
        of_index = [index_table(kind, index_name(index)) for kind in INDEX_KINDS]
        tables = [name for name in tables if name in of_index]
    if not table:
        return tables
    if table not in COLUMNS:
        raise InputError(f"There is no table '{table}'. The tables are {', '.join(COLUMNS)}.")
    kinds = ("bars", "daily") if table in ("bars", "daily") else (table,)
    return [name for name in tables if name.partition("/")[0] in kinds]


def _remove_from(draft: Draft, table: str, selection: _Selection) -> int:
    """Rewrite a table without the selected rows, or with their selected column blank, and count them."""
    kind = table.partition("/")[0]
    if selection.codes and kind == "levels":
        return 0
    if selection.has_dates and "date" not in COLUMNS[kind]:
        return 0
    column = None if "/" in table else selection.column
    kept = _standing_keys(draft, table, selection)
    count = 0
    removed_trades = []
    for part in list(draft.manifest.tables[table]):
        rows = draft.read_part(table, part)
        is_removed = selection.matches(rows, is_intraday=kind == "bars")
        if kept:
            is_removed &= ~np.isin(keys(rows), list(kept))
        if column:
            is_removed &= ~np.isnan(values_of(rows, column))
        if not is_removed.any():
            continue
        draft.write(table, part, _remainder(rows, is_removed, kind, column))
        count += int(is_removed.sum())
        if kind == "daily" and not column:
            removed_trades.append(keys(rows)[is_removed & traded(rows)])
    # A day that all stocks lack is known to be lost, so only named stocks' next previous close could mislead.
    if removed_trades and selection.codes and selection.first is not None:
        forget_closes_after(draft, np.concatenate(removed_trades))
    return count


def _standing_keys(draft: Draft, table: str, selection: _Selection) -> set[int]:
    """The keys of the selected rows that stay, because later days take their values from them."""
    if not selection.keeps_standing or selection.last is None:
        return set()

    def selected_rows() -> Rows:
        rows = draft.read(table)
        return take(rows, selection.matches(rows))

    kind, _, name = table.partition("/")
    if kind in ("adjustments", "fields"):
        entry = draft.manifest.fields.get(name, _FACTORS)
        if entry.valid_days is None or selection.is_trim:
            return still_in_use(selected_rows(), entry, selection.last)
    if kind == "weights" and selection.is_trim:
        return last_weights(selected_rows())
    if kind == "fundamentals" and not (selection.is_trim or selection.column):
        return last_traits(selected_rows())
    return set()


def _remainder(rows: Rows, is_removed: NDArray[np.bool_], kind: str, column: str | None) -> Rows:
    """What is left of some rows. A row of fundamentals goes with the last of its values."""
    left = rows | {column: np.where(is_removed, np.nan, rows[column])} if column else take(rows, ~is_removed)
    if kind != "fundamentals":
        return left
    has_values = np.logical_or.reduce([~np.isnan(left[name]) for name in left.keys() & TRAITS])
    return take(left, has_values)
