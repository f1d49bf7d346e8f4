"""Reading a store."""

import copy
import difflib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sigfactor.data.assembly.assemble import complete
from sigfactor.data.assembly.extras import catalogue
from sigfactor.data.assembly.histories import code_of, history_codes, history_names
from sigfactor.data.assembly.price_cache import PanelCache
from sigfactor.data.assembly.stored_prices import StoredPrices
from sigfactor.data.market.registry import MARKETS
from sigfactor.data.panel import PRICES, Panel
from sigfactor.data.storage import views
from sigfactor.data.storage.catalogue import FieldEntry, plain_name
from sigfactor.data.storage.confinement import confinement
from sigfactor.data.storage.manifest import WHOLE, Manifest, StoredPart, digest
from sigfactor.data.storage.parts import (
    COLUMNS,
    HIDDEN_UNTIL_REACHED,
    Rows,
    columns_in,
    concat,
    day_number,
    day_numbers,
    read_each,
    read_files,
    read_symbols,
    read_table,
    run_starts,
    schema,
    symbol_codes,
    symbols_of,
    take,
    to_dates,
)
from sigfactor.runtime.errors import InputError

DateLike = pd.Timestamp | date | str
Folder = str | os.PathLike[str]
"""A store's path, or the `Store` itself."""
StoreOrPanel = Folder | Panel
"""A store, its path, or a panel."""
_LONG_RUN = 200
"""The mean rows of a symbol in one file from which copying slices is quicker than picking single rows."""


class Store:
    """A snapshot of a store, which later ingests do not change.

    Parameters
    ----------
    path
        A folder that `ingest` has put bars into.
    version
        The number or the hash of an earlier version, as `history` lists them.

    Examples
    --------
    >>> store = Store("stores/csi300")  # doctest: +SKIP
    >>> store.as_of("2024-06-28").panel.adjusted_close  # doctest: +SKIP
    >>> store.sql("select symbol, avg(volume) from daily group by 1")  # doctest: +SKIP
    """

    def __init__(self, path: Folder, version: int | str | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        manifest = Manifest.read(self.path)
        latest = manifest
        if manifest and version is not None:
            manifest = manifest.at(manifest.change(str(version), self.path), self.path)
        if manifest is None or manifest.market is None or "daily" not in manifest.tables:
            raise InputError(
                f"The store {path} is empty: it has no bars. Add them with `sigfactor ingest bars FILE --store {path}`."
            )
        self.manifest = manifest
        self.market: str = manifest.market
        self.bar_minutes = manifest.bar_minutes
        self.simulated = manifest.simulated
        self.cutoff: date | None = None
        self._is_latest = manifest is latest

    def __repr__(self) -> str:
        size = f"{self.bar_minutes}-minute" if self.bar_minutes else "daily"
        as_of = f", as of {self.cutoff}" if self.cutoff else ""
        return f"<Store {self.path}: {size} {self.market} bars{as_of}>"

    def __fspath__(self) -> str:
        return str(self.path)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "panel"}

    @property
    def version(self) -> str:
        """A hash of all the data in the snapshot."""
        return self.manifest.version

    @property
    def is_outdated(self) -> bool:
        """Whether it was opened as the store then stood, and the store's data have changed since."""
        present = Manifest.read(self.path) if self._is_latest else None
        return present is not None and present.version != self.version

    @property
    def symbols(self) -> list[str]:
        """Every code in any table of the snapshot, sorted. `panel.symbols` has those that traded."""
        return self.manifest.symbols

    @property
    def tables(self) -> tuple[str, ...]:
        """The tables that hold rows. `bars` is among them whatever the bar size."""
        kinds = {table.partition("/")[0] for table in self.manifest.tables}
        return tuple(table for table in COLUMNS if table == "bars" or table in kinds)

    @property
    def last_day(self) -> pd.Timestamp:
        """The date of the latest bar, whatever the cutoff."""
        months = self.manifest.tables["daily"]
        rows = read_files([months[max(months)].verified(self.path)], pa.array(self.symbols), ["date"])
        return to_dates(day_numbers(rows)).max()

    @property
    def intraday_since(self) -> pd.Timestamp | None:
        """The start of the first month with intraday bars, whatever the cutoff. Daily bars may begin earlier."""
        months = self.manifest.tables.get("bars")
        return pd.Timestamp(min(months)) if months else None

    def as_of(self, date: DateLike) -> Self:
        """The store as it would have been after the close of `date`: nothing dated later is seen."""
        earlier = copy.copy(self)
        earlier.cutoff = min(to_date(date), self.cutoff or pd.Timestamp.max.date())
        return earlier

    @cached_property
    def panel(self) -> Panel:
        """The daily history in memory. A last day whose bars stop before the close is left out."""
        return self.with_prices(self.stored_prices.panel())

    @property
    def panel_cache(self) -> PanelCache:
        """Where things that follow from this snapshot alone are saved for later processes."""
        return PanelCache(self.path, self.manifest, self.cutoff, self._is_latest and self.cutoff is None)

    def with_prices(self, prices: Panel) -> Panel:
        """A panel of the store's own `prices`, with none of its fields and indices loaded yet."""
        # A copy has no panel, so the panel's loaders do not keep it alive.
        reader = copy.copy(self)
        return complete(prices, reader.scan, self.panel_cache, self.relistings, self.fields, self.confined_to or [])

    @property
    def stored_prices(self) -> StoredPrices:
        """What builds the snapshot's prices."""
        return StoredPrices(self.panel_cache, self._parts("daily"), self.scan, self.relistings)

    def columns(self, table: str) -> frozenset[str]:
        """The columns that any file of a `table` has."""
        return self.panel_cache.columns(table, list(self._parts(table).values()))

    @property
    def fields(self) -> dict[str, FieldEntry]:
        """The catalogue: each field's type, how it is dated, and how long a value stays valid."""
        return catalogue(self.manifest.fields, self.columns("daily") | self.columns("fundamentals"))

    @property
    def bar_fields(self) -> set[str]:
        """The names of the columns of numbers that `bars` gives."""
        if "amount" in self.columns("bars" if self.bar_minutes else "daily"):
            return {*PRICES, "volume", "amount", "vwap"}
        return {*PRICES, "volume"}

    def field(self, name: str) -> pd.DataFrame:
        """The field or raw price of this `name`, as dates by symbols. Each day has what was known at its close."""
        panel = self.panel
        key = plain_name(name)
        if key in panel.categories:
            return panel.categories[key].labels
        if key not in panel.frames:
            nearest = difflib.get_close_matches(key, [*panel.frames, *panel.categories], n=8, cutoff=0)
            raise InputError(f"The store has no field '{name}'. The nearest are {', '.join(nearest)}.")
        return panel.frames[key]

    @property
    def confined_to(self) -> list[str] | None:
        """The indices whose stocks the store was filled with, whatever the cutoff; None if it has no members."""
        return confinement(self.manifest, partial(read_table, self.path, self.manifest))

    @property
    def relistings(self) -> dict[str, list[date]]:
        """The days on which a code began to trade as another company."""
        last = self.cutoff or date.max
        known = {}
        for code, days in self.manifest.relistings.items():
            reached = [day for day in days if day <= last]
            if reached:
                known[code] = reached
        return known

    def _parts(self, table: str, start: date | None = None, end: date | None = None) -> dict[str, StoredPart]:
        """A table's parts in the months from `start` to `end`, and to the cutoff. A part is named after its month."""
        first = _month_of(start or date.min)
        last = _month_of(min(end or date.max, self.cutoff or date.max))
        parts = self.manifest.tables.get(table, {})
        return {name: parts[name] for name in sorted(parts) if name == WHOLE or first <= name <= last}

    def _files(self, table: str) -> list[Path]:
        return [part.verified(self.path) for part in self._parts(table).values()]

    def rows(self, table: str, columns: Sequence[str] | None = None) -> Rows:
        """A whole table other than `bars`, as arrays whose `code` is a position in the manifest's symbols.

        Files that have none of the values among `columns` are not read.
        """
        return concat(self.scan(table, columns))

    def scan(self, table: str, columns: Sequence[str] | None = None, first_month: str = "") -> Iterator[Rows]:
        """The `rows` of a `table` with these `columns`, one file at a time, from a `first_month` such as 2024-01."""
        if table == "fundamentals" and columns is None and not first_month:
            # Several fields come from these few rows, which lie in a file for each month.
            parts = list(self._parts(table).values())
            yield self.panel_cache.rows(table, parts, lambda: concat(self._scan(table, None, "")))
        else:
            yield from self._scan(table, columns, first_month)

    def _scan(self, table: str, columns: Sequence[str] | None, first_month: str) -> Iterator[Rows]:
        values = set(columns or ()) - {"date"}
        if values and values.isdisjoint(self.columns(table)):
            return
        files = (part.verified(self.path) for name, part in self._parts(table).items() if name >= first_month)
        files = (path for path in files if not values or values & columns_in(path))
        for rows in read_each(files, symbols_of(table, self.manifest.symbols), columns):
            yield self._known_by(self.cutoff, table, rows) if self.cutoff and len(rows["code"]) else rows

    def _known_by(self, cutoff: date, table: str, rows: Rows) -> Rows:
        """A table's rows without those that begin after the cutoff, and with any later end left blank."""
        last = day_number(cutoff)
        kind = table.partition("/")[0]
        if kind not in HIDDEN_UNTIL_REACHED:
            is_known = day_numbers(rows) <= last
            return rows if is_known.all() else take(rows, is_known)
        start, end = HIDDEN_UNTIL_REACHED[kind]
        if end in rows:
            rows[end] = np.where(rows[end] <= last, rows[end], np.nan)
        if start not in rows:
            return rows
        is_later = rows[start] > last
        if table == "securities":
            # A listing date later than a stock's first bars is only wrong, unless it is a later company's.
            rows[start] = np.where(is_later, np.nan, rows[start])
            is_later &= pd.Index(self.symbols).isin(self.manifest.relistings)[rows["code"]]
        return take(rows, ~is_later)

    def bars(self, start: DateLike, end: DateLike, symbols: Iterable[str] | None = None) -> pa.Table:
        """The raw bars of the trading days from `start` to `end`, sorted by symbol and then by time.

        The columns are `symbol`, `date`, `time` (the bar's end, on the exchange's clock), the four prices and `volume`
        in shares; and where the vendor gave them, `amount` and `vwap`. Bars with a price of zero or less are left out.
        Only the row groups that hold `symbols` are read.
        """
        first = to_date(start)
        last = min(to_date(end), self.cutoff or date.max)
        relistings = self.relistings
        wanted = None if symbols is None else set(symbols)
        codes = self.manifest.symbols if wanted is None else sorted({code_of(name, relistings) for name in wanted})
        parts = self._parts("bars" if self.bar_minutes else "daily", first, last).values()
        if not codes or not parts:
            return schema("bars").empty_table().drop_columns("amount")
        pieces = (read_symbols(part.verified(self.path), codes[0], codes[-1], COLUMNS["bars"]) for part in parts)
        table = pa.concat_tables(pieces, promote_options="default")
        code = symbol_codes(table["symbol"], pa.array(codes))
        days = table["date"].cast(pa.int32()).to_numpy()
        keep = (code >= 0) & (days >= day_number(first)) & (days <= day_number(last))
        for name in PRICES:
            keep &= pc.greater(table[name], 0).fill_null(False).to_numpy()
        names = history_names(codes, relistings)
        code = history_codes(code, days, codes, relistings)
        if wanted is not None and len(names) != len(wanted):
            keep &= np.array([name in wanted for name in names])[code]
        table = _sorted_by_symbol(table.drop_columns("symbol"), np.where(keep, code, -1), names)
        return self._with_time_and_vwap(table)

    def _with_time_and_vwap(self, table: pa.Table) -> pa.Table:
        if not self.bar_minutes:
            close = pa.scalar(np.timedelta64(MARKETS[self.market].clock.close * 60, "s"))
            table = table.add_column(2, "time", pc.add(table["date"].cast(pa.timestamp("us")), close))
        if "amount" in table.schema.names:
            volume = pc.if_else(pc.greater(table["volume"], 0), table["volume"], None)
            table = table.append_column("vwap", pc.divide(table["amount"], volume))
        return table

    def fingerprint(self, start: DateLike, end: DateLike) -> str:
        """A hash of the bars in the months from `start` to `end`. It is taken from the manifest, so no bar is read."""
        first = to_date(start)
        last = to_date(end)
        parts = self._parts("bars" if self.bar_minutes else "daily", first, last)
        relistings = sorted((code, day) for code, days in self.relistings.items() for day in days if day <= last)
        cutoff = self.cutoff if self.cutoff and self.cutoff < last else None
        return digest(self.bar_minutes, [part.content for part in parts.values()], relistings, cutoff)

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Run a DuckDB query on the store's tables, and on a view of each ingested field under the field's name.

        The views hold the rows as they were ingested, faults included, under the vendor's codes.

        Parameters
        ----------
        query
            The text of the query.
        params
            The values of its placeholders: a list for ``?``, or a dict for ``$name``.
        """
        return views.query(query, params, self.manifest, self._files, self.cutoff)


def _month_of(day: date) -> str:
    return day.isoformat()[: len("2024-01")]


def _sorted_by_symbol(table: pa.Table, codes: NDArray[Any], names: list[str]) -> pa.Table:
    """The rows whose code is not -1, under their names. Each month's file holds a symbol's rows in one run."""
    starts = run_starts(codes)
    lengths = np.diff(starts, append=len(codes))
    order = np.argsort(codes[starts], kind="stable")
    order = order[codes[starts[order]] >= 0]
    starts = starts[order]
    lengths = lengths[order]
    if len(order) and lengths.mean() > _LONG_RUN:
        table = pa.concat_tables(map(table.slice, starts, lengths)).combine_chunks()
    else:
        new_starts = lengths.cumsum() - lengths
        shifts = np.repeat(starts - new_starts, lengths)
        table = table.take(np.arange(lengths.sum()) + shifts)
    return table.add_column(0, "symbol", pa.array(names).take(np.repeat(codes[starts], lengths)))


def as_store(store: Folder) -> Store:
    """The `store` itself, or the one at that path."""
    if not isinstance(store, str | os.PathLike):
        raise InputError(
            f"This needs a Store or its folder, not a {type(store).__name__}: it reads or keeps files there."
        )
    return store if isinstance(store, Store) else Store(store)


def as_panel(source: StoreOrPanel) -> Panel:
    """The panel of `source`, which is a store, its path or already a panel."""
    return store_and_panel(source)[1]


def store_and_panel(source: StoreOrPanel) -> tuple[Store | None, Panel]:
    """The store and the panel of `source`. For a bare panel the store is None: it has no intraday bars or record."""
    if isinstance(source, Panel):
        store = None
        panel = source
    else:
        store = as_store(source)
        panel = store.panel
    panel.forget_if_edited()
    return store, panel


def to_date(value: DateLike) -> date:
    """The day that a `value` names, or an error that shows how to write one."""
    try:
        stamp = pd.Timestamp(value)
    except ValueError:
        stamp = None
    if stamp is None or pd.isna(stamp):
        raise InputError(f"'{value}' is not a date. Write it like 2024-01-31.")
    return stamp.date()
