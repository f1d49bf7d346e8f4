"""A large store's panel, saved in parts, so that the next process need not build it from the tables.

The raw prices are one file, which is mapped into memory. After an ingest, the months that are still the same are taken
from it and only the others are read. Every other part is kept for the store as it stands, and for one earlier state.
A missing, damaged or read-only cache costs only time.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property, partial
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.assembly.axes import Axes
from sigfactor.data.assembly.changes import as_changes, from_changes, row_from_changes
from sigfactor.data.assembly.trade_grids import TradeGrids
from sigfactor.data.category import Category
from sigfactor.data.daily_frames import DailyFrames
from sigfactor.data.market.futures import are_contracts
from sigfactor.data.panel import Panel
from sigfactor.data.storage.manifest import Manifest, StoredPart, digest
from sigfactor.data.storage.parts import OHLCV, Rows, columns_in, day_number, to_dates
from sigfactor.runtime.array_files import ArrayFile
from sigfactor.runtime.lazy import Lazy
from sigfactor.runtime.source_code import dependencies, source_file, sources_digest

Part = TypeVar("Part")

LEAST_ROWS = 1_000_000
"""The fewest daily bars for which a panel is cached. A smaller store is assembled in a moment."""
_MOST_CHANGES = 0.15
"""The largest share of its cells that a field may change in, and be saved. It then takes a fifth of its full size."""
_PRICE_TABLES = ("daily", "adjustments", "securities", "accepted")
"""The tables that the adjusted prices are assembled from."""
_NOT_RULINGS = {"format", "symbols", "confined_to", "remembered", "fields", "tables", "changes"}
"""The parts of a manifest that do not bear on the prices, or that are covered through `_PRICE_TABLES`."""
_ASSEMBLED_BY = "sigfactor.data.store"
"""The module whose source, with that of all its imports, is part of every key."""
_LIST_TYPES = {
    "breaks": {"date": "M8[us]", "symbol": "str", "jump": "float", "removed": "bool"},
    "suspects": {"date": "M8[us]", "symbol": "str", "step": "float", "cause": "str"},
}
_MANY_FILES = 24
"""The fewest files of a table from which its columns are saved."""
_MOST_DATES = 1000
"""The most dates of a frame that is saved whole: twenty years of weeks."""
_MOST_ROWS = 1_000_000
"""The most rows of a table that is saved whole."""
_RAW_PRICES = "prices-"
_LEFT_OUT = "left out "


@dataclass(frozen=True)
class PanelCache:
    """The saved parts of one state of a store.

    Parameters
    ----------
    store, manifest, cutoff
        The store's folder, its state, and the last day that is seen, if not all are.
    is_latest
        Whether that is the store as it stands, and no earlier version or day.
    """

    store: Path
    manifest: Manifest
    cutoff: date | None
    is_latest: bool

    @cached_property
    def is_used(self) -> bool:
        """Whether the store is large enough for anything to be saved."""
        return sum(part.rows for part in self.manifest.tables["daily"].values()) >= LEAST_ROWS

    def part(
        self,
        name: str,
        work_out: Callable[[], Part],
        pack: Callable[[Part], ArrayFile | None],
        unpack: Callable[[ArrayFile], Part],
        key: str | None = None,
    ) -> Part:
        """Anything that follows from this state of the store: as it was saved, or else worked out and saved.

        Parameters
        ----------
        name
            What it is. Saving it deletes what had that name before.
        work_out
            Gives it.
        pack, unpack
            Turn it into a file, or into None if it is not worth saving, and back.
        key
            A digest of all that it depends on; by default `key`.
        """
        if not self.is_used:
            return work_out()
        key = key or self.key
        saved = self._saved(name, key)
        if saved:
            return unpack(saved)
        part = work_out()
        packed = pack(part)
        if packed:
            prefix = _prefix(name, self.is_latest)
            _replace(prefix, self._path(prefix, key), packed)
        return part

    def _saved(self, name: str, key: str) -> ArrayFile | None:
        """What was saved for the store as it stood serves that version after an ingest too, until it is replaced."""
        own = self._path(_prefix(name, self.is_latest), key)
        other = self._path(_prefix(name, not self.is_latest), key)
        return _read(own) or _read(other)

    @cached_property
    def key(self) -> str:
        """A digest of the store's whole state, and of the code that assembles it."""
        return digest(self.manifest.model_dump_json(exclude={"changes"}), self.cutoff, module_version(_ASSEMBLED_BY))

    def columns(self, table: str, parts: list[StoredPart]) -> frozenset[str]:
        """The columns that any of some `parts` of a `table` has. Asking each of hundreds of files takes a while."""

        def read() -> frozenset[str]:
            return frozenset().union(*(columns_in(part.verified(self.store)) for part in parts))

        if len(parts) < _MANY_FILES:
            return read()
        return self.part(
            f"columns of {table}",
            read,
            lambda columns: ArrayFile({}, sorted(columns)),
            lambda saved: frozenset(saved.labels),
            digest([part.checksum for part in parts]),
        )

    def rows(self, table: str, parts: list[StoredPart], read: Callable[[], Rows]) -> Rows:
        """A whole `table` of numbers, which `read` takes from these `parts`. A long one is not saved."""
        if not parts or sum(part.rows for part in parts) > _MOST_ROWS:
            return read()
        checksums = [part.checksum for part in parts]
        key = digest(checksums, self.manifest.symbols, self.cutoff, module_version(_ASSEMBLED_BY))
        return self.part(f"rows of {table}", read, ArrayFile, lambda saved: dict(saved.arrays), key)

    def frames(self, kind: str, frames: Mapping[str, pd.DataFrame], axes: Axes) -> DailyFrames:
        """Some `frames` of one `kind` on the panel's `axes`, each saved when it is loaded, if it seldom changes."""
        whole = self._each(kind, frames, _pack_frame, lambda saved: axes.frame(from_changes(saved.arrays)))
        return DailyFrames(whole, partial(self._saved_day, kind, axes))

    def _saved_day(self, kind: str, axes: Axes, name: str, day: pd.Timestamp) -> NDArray[Any] | None:
        """One `day`'s row of the frame of this `kind` and `name` that `frames` gives, or None if that is not saved."""
        saved = self._saved(f"{kind} {name}", self.key) if self.is_used else None
        rows = np.flatnonzero(axes.days == day_number(day))
        return row_from_changes(saved.arrays, rows[0]) if saved and len(rows) else None

    def on_dates(
        self, name: str, dates: pd.Index, symbols: pd.Index, work_out: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        """A `part` of this `name` that `work_out` gives as some `dates` by the panel's `symbols`, if those are few."""
        if len(dates) > _MOST_DATES:
            return work_out()
        return self.part(
            name,
            work_out,
            lambda frame: ArrayFile({"values": frame.to_numpy()}),
            lambda saved: pd.DataFrame(saved.arrays["values"], dates, symbols, copy=False),
            digest(self.key, dates.to_numpy("M8[D]").tolist()),
        )

    def series(self, kind: str, series: Mapping[str, pd.Series], axes: Axes) -> Lazy[pd.Series]:
        """As `frames`, for `series` of one `kind` by the days of the `axes`."""
        return self._each(
            kind,
            series,
            lambda days: ArrayFile({"values": days.to_numpy()}, days.name),
            lambda saved: pd.Series(saved.arrays["values"], to_dates(axes.days), name=saved.labels),
        )

    def categories(self, categories: Mapping[str, Category], axes: Axes) -> Lazy[Category]:
        """As `frames`, for the `categories` on the `axes`."""
        return self._each(
            "category",
            categories,
            lambda category: _pack_frame(category.codes, category.names.tolist()),
            lambda saved: Category(axes.frame(from_changes(saved.arrays)), pd.Index(saved.labels, dtype="str")),
        )

    def _each(
        self,
        kind: str,
        parts: Mapping[str, Part],
        pack: Callable[[Part], ArrayFile | None],
        unpack: Callable[[ArrayFile], Part],
    ) -> Lazy[Part]:
        loaders = {
            name: partial(self.part, f"{kind} {name}", partial(parts.__getitem__, name), pack, unpack) for name in parts
        }
        return Lazy(loaders, [parts])

    def adjusted(self, raw: Panel, adjust: Callable[[], Panel]) -> Panel:
        """The panel of `raw` prices with its factors and its lists of doubtful steps, which `adjust` works out."""
        if not self.is_used:
            return adjust()
        manifest = self.manifest
        contents = {
            table: [part.content for _, part in sorted(manifest.tables.get(table, {}).items())]
            for table in _PRICE_TABLES
        }
        rulings = manifest.model_dump(exclude=_NOT_RULINGS) | {"own factors": manifest.bars_bring_factors}
        key = digest(contents, rulings, self.cutoff, module_version(_ASSEMBLED_BY))
        return self.part("adjustment", adjust, _pack_adjustment, partial(_unpack_adjustment, raw), key)

    def trade_grids(
        self, months: dict[str, str], lay_out: Callable[[TradeGrids | None, str], TradeGrids]
    ) -> TradeGrids:
        """The raw prices. Those of the saved months are taken as they are, up to the first that has changed.

        Parameters
        ----------
        months
            For each month of daily bars, in order, a digest of all that its rows of the grids depend on.
        lay_out
            Gives the grids, from those of the earlier months, if any, and the name of the first month to read.
        """
        if not self.is_used or not months:
            return lay_out(None, "")
        market = self.manifest.market or ""
        code = digest(market, module_version(_ASSEMBLED_BY))
        paths = sorted(self._folder.glob(f"{_RAW_PRICES}{code}*"))
        saved = _read(paths[0]) if paths else None
        saved_months = list(saved.labels["months"].items()) if saved else []
        if saved and saved_months == list(months.items()):
            return _unpack_grids(saved)

        same = list(takewhile(lambda pair: pair[0] == pair[1], zip(saved_months, months.items(), strict=False)))
        earlier = None
        first_month = ""
        if saved and same:
            after_same = str(np.datetime64(list(months)[len(same) - 1]) + 1)
            kept = _unpack_grids(saved).before(day_number(after_same))
            # Whether a day of futures alone counts depends on whether any stock ever trades.
            if len(kept.days) and not are_contracts(kept.names.tolist(), market).all():
                earlier = kept
                first_month = after_same
        grids = lay_out(earlier, first_month)
        if self.is_latest or saved is None or grids.days[-1] > saved.arrays["days"][-1]:
            _replace(_RAW_PRICES, self._path(_RAW_PRICES, code + digest(months)), _pack_grids(grids, months))
        return grids

    @property
    def _folder(self) -> Path:
        return self.store / "cache"

    def _path(self, prefix: str, key: str) -> Path:
        return self._folder / f"{prefix}{key}.arrays"


@cache
def module_version(module: str) -> str:
    """A digest of the source of our `module` with all that it imports, and of the calendars' version."""
    assert source_file(module), module
    return digest(sources_digest(dependencies([module])), version("exchange-calendars"))


def _prefix(name: str, is_latest: bool) -> str:
    return f"panel-{digest(name, is_latest)}"


def _read(path: Path) -> ArrayFile | None:
    """The file at `path`, which then counts as used."""
    saved = ArrayFile.read(path)
    if saved:
        with suppress(OSError):
            os.utime(path)
    return saved


def _replace(prefix: str, path: Path, content: ArrayFile) -> None:
    """Write a file, in place of all whose names have the same `prefix`."""
    for outdated in set(path.parent.glob(f"{prefix}*")) - {path}:
        with suppress(OSError):
            outdated.unlink()
    with suppress(OSError):
        content.write(path)


def _pack_frame(frame: pd.DataFrame, labels: Any = None) -> ArrayFile | None:
    changes = as_changes(frame.to_numpy(), _MOST_CHANGES)
    return ArrayFile(changes, labels) if changes else None


def _pack_grids(grids: TradeGrids, months: dict[str, str]) -> ArrayFile:
    left_out = {_LEFT_OUT + name: values for name, values in grids.left_out.items()}
    labels = {"months": months, "names": grids.names.tolist(), "codes": grids.codes}
    return ArrayFile({"days": grids.days, **grids.prices, **left_out}, labels)


def _unpack_grids(saved: ArrayFile) -> TradeGrids:
    arrays = saved.arrays
    return TradeGrids(
        days=arrays["days"],
        names=pd.Index(saved.labels["names"], name="symbol"),
        prices={name: arrays[name] for name in OHLCV},
        left_out={name.removeprefix(_LEFT_OUT): arrays[name] for name in arrays if name.startswith(_LEFT_OUT)},
        codes=saved.labels["codes"],
    )


def _pack_adjustment(panel: Panel) -> ArrayFile:
    labels = {name: getattr(panel, name).astype({"date": str}).to_dict("list") for name in _LIST_TYPES}
    labels["without_dividends"] = panel.without_dividends.tolist()
    return ArrayFile(as_changes(panel.adj_factor.to_numpy()) or {}, labels)


def _unpack_adjustment(raw: Panel, saved: ArrayFile) -> Panel:
    lists: dict[str, Any] = {
        name: pd.DataFrame(saved.labels[name]).astype(types) for name, types in _LIST_TYPES.items()
    }
    return replace(
        raw,
        adj_factor=pd.DataFrame(from_changes(saved.arrays), raw.close.index, raw.symbols, copy=False),
        without_dividends=raw.symbols[raw.symbols.isin(saved.labels["without_dividends"])],
        **lists,
    )
