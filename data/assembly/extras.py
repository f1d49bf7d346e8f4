"""All that a panel holds beside its prices, each part loaded from the store when it is first used."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise, product
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.assembly import fields
from sigfactor.data.assembly.axes import DAYS_AT_ONCE, Axes, Grid, ffill
from sigfactor.data.assembly.splits import Splits, find_splits, is_earnings_per_share
from sigfactor.data.assembly.versions import versions_of
from sigfactor.data.category import Category
from sigfactor.data.panel import Panel
from sigfactor.data.reports import REPORTS, Basis, Reports
from sigfactor.data.returns import latest_close
from sigfactor.data.storage.catalogue import BUILT_IN, SHARE_POWERS, SPLIT_RATIO, STALE_DAYS, FieldEntry, with_unit
from sigfactor.data.storage.parts import VALUATIONS, Rows, concat, day_numbers, run_starts, take, values_of
from sigfactor.runtime.lazy import Lazy

Read = Callable[[str, Sequence[str] | None], Rows]
"""A function that reads some columns of a table, or all."""
Scan = Callable[[str, Sequence[str] | None], Iterable[Rows]]
"""A `Read` that gives one file after another."""
_STANDING = {"is_st": np.float32, "float_shares": np.float64}
"""The built-in fields that hold until they change, and the types that are wide enough for them."""
VWAP_SLACK = 1.02
"""The largest ratio by which a VWAP may lie outside its day's range before it counts as a fault of the data."""


def catalogue(stored: Mapping[str, FieldEntry], columns: Collection[str]) -> dict[str, FieldEntry]:
    """Every field of a store: the stored ones, their ``_q`` and ``_ttm``, and the built-in ones that it has.

    Parameters
    ----------
    stored
        The fields in its manifest.
    columns
        The columns of its daily bars and its fundamentals.
    """
    stored = {name: with_unit(name, field) for name, field in stored.items()}
    present = {*columns, *stored}
    if present & {"amount", "vwap"}:
        # Either follows from the other and the volume.
        present |= {"amount", "vwap"}
    built_in = {name: field for name, field in BUILT_IN.items() if name in present}
    from_year_to_date = {}
    for name, field in stored.items():
        if field.year_end:
            for suffix in fields.SUFFIXES:
                from_year_to_date[name + suffix] = field.model_copy(update={"year_end": None})
    return built_in | from_year_to_date | dict(stored)


@dataclass
class Extras:
    """Loads a panel's fields, each when it is first used.

    Parameters
    ----------
    axes, prices
        The panel's axes, and the panel without fields.
    scan
        Gives the store's tables.
    stored
        The fields in the store's manifest, each of which has a table of its own.
    adjusted
        True for the symbols whose prices the vendor has adjusted.
    """

    axes: Axes
    scan: Scan
    prices: Panel
    stored: Mapping[str, FieldEntry]
    adjusted: NDArray[np.bool_]

    def __post_init__(self) -> None:
        # Working out the traits overwrites the floats that the splits are found from. `Lazy` has each worked out once,
        # whichever threads ask.
        self._shared: Lazy[Any] = Lazy({"splits": self._find_splits, "traits": self._carry_traits})

    def read(self, table: str, columns: Sequence[str] | None) -> Rows:
        """Some `columns` of a whole `table`, or all."""
        return concat(self.scan(table, columns))

    def numbers(self, catalogue: Mapping[str, FieldEntry]) -> Lazy[pd.DataFrame]:
        """The fields of numbers and flags in the `catalogue`."""
        return Lazy({name: partial(self._frame, name) for name, field in catalogue.items() if not field.is_text})

    def derived(self) -> Lazy[pd.DataFrame]:
        """The frames that are no fields: the shares that one share became on each day."""
        return Lazy({SPLIT_RATIO: lambda: self.axes.frame(self._splits.grid())})

    @property
    def _splits(self) -> Splits:
        return cast("Splits", self._shared["splits"])

    def _find_splits(self) -> Splits:
        payouts = self.read("daily", ["date", "dividend", "split"])
        return find_splits(self.axes, self.prices, payouts, self._given_traits.get("float_shares"))

    def categories(self) -> Lazy[Category]:
        """The fields of labels."""
        return Lazy({name: partial(self._category, name) for name, field in self.stored.items() if field.is_text})

    def _category(self, name: str) -> Category:
        return fields.category(self.axes, self.read(f"fields/{name}", None), self.stored[name])

    def _frame(self, name: str) -> pd.DataFrame:
        """Load a field of numbers or flags: a built-in one, a stored one, or the ``_q`` or ``_ttm`` of a stored one."""
        if name == "amount":
            grid = self._amount()
        elif name == "vwap":
            grid = self._vwap(self._given_amount())
        elif name in VALUATIONS:
            grid = self._valuation(name)
        elif name in _STANDING:
            grid = self._shared["traits"][name]
        elif name in self.stored:
            grid = self._stored(name)
        else:
            reported, _, suffix = name.rpartition("_")
            grid = self._stored(reported, fields.SUFFIXES[f"_{suffix}"])
        return self.axes.frame(grid)

    def _stored(self, name: str, basis: Basis = "reported") -> Grid:
        """Read a field that has a table of its own. Values per share or in shares are restated for later splits."""
        field = with_unit(name, self.stored[name])
        if field.valid_days == 0 and field.dated != "period":
            grid = fields.on_own_days(self.axes, self.scan(f"fields/{name}", None), "value")
            return self.axes.blank() if grid is None else grid
        splits = self._splits_restating(field)
        rows = self.read(f"fields/{name}", None)
        return fields.numbers(self.axes, rows, field, basis, splits, is_at_period_end=not is_earnings_per_share(name))

    def _splits_restating(self, field: FieldEntry) -> Splits | None:
        return self._splits if SHARE_POWERS[field.unit] and field.valid_days != 0 else None

    def reports(self) -> Lazy[Reports]:
        """The reports of each field of numbers that is dated by period, and of its ``_q`` and ``_ttm``."""
        by_period = [name for name, field in self.stored.items() if field.dated == "period" and not field.is_text]
        stored = Lazy({name: partial(self._stored_reports, name) for name in by_period if name not in BUILT_IN})

        def on_basis(name: str, basis: Basis) -> Reports:
            return replace(stored[name], basis=basis)

        loaders = {name + REPORTS: partial(on_basis, name, "reported") for name in stored}
        for name, (suffix, basis) in product(stored, fields.SUFFIXES.items()):
            if self.stored[name].year_end and name + suffix not in self.stored:
                loaders[name + suffix + REPORTS] = partial(on_basis, name, basis)
        return Lazy(loaders)

    def _stored_reports(self, name: str) -> Reports:
        axes = self.axes
        field = with_unit(name, self.stored[name])
        splits = self._splits_restating(field)
        rows = self.read(f"fields/{name}", None)
        versions = versions_of(axes, rows, field, splits, is_at_period_end=not is_earnings_per_share(name))
        return Reports(self.prices.dates, axes.names, versions, field, "reported", int(axes.days[0]))

    def _given_amount(self) -> Grid | None:
        """The money traded, if the vendor gives it: in a field named ``amount``, or else beside the bars."""
        amount = fields.on_own_days(self.axes, self.scan("daily", ["date", "amount"]), "amount")
        if "amount" in self.stored:
            amount = _filled(self._stored("amount"), amount)
        if amount is not None:
            np.copyto(amount, np.nan, where=~self.prices.traded.to_numpy())
        return amount

    def _vwap(self, amount: Grid | None) -> Grid:
        """The vendor's average price, or else the amount over the volume; NaN where it is outside the day's range."""
        vwap = self._stored("vwap") if "vwap" in self.stored else self.axes.blank()
        low = self.prices.low.to_numpy()
        high = self.prices.high.to_numpy()
        volume = self.prices.volume.to_numpy()
        for first in range(0, len(vwap), DAYS_AT_ONCE):
            days = slice(first, first + DAYS_AT_ONCE)
            if amount is not None:
                # That ratio is a raw price, and so of no use beside prices that the vendor has adjusted.
                _filled(vwap[days], np.where(self.adjusted, np.nan, amount[days] / volume[days]))
            fits = (vwap[days] * VWAP_SLACK >= low[days]) & (vwap[days] <= high[days] * VWAP_SLACK)
            np.copyto(vwap[days], np.nan, where=~fits)
        return vwap

    def _amount(self) -> Grid:
        """The money traded: the vendor's, or else its average price times the volume."""
        amount = self._given_amount()
        if "vwap" not in self.stored:
            return self.axes.blank() if amount is None else amount
        from_vwap = self._vwap(amount)
        from_vwap *= self.prices.volume.to_numpy()
        return from_vwap if amount is None else _filled(amount, from_vwap)

    def _reports(self, names: Sequence[str]) -> list[Rows]:
        """The rows of the bars, and then of the fundamentals, that give one of these columns."""
        tables = (self.read("daily", ["date", *names]), self._fundamentals)
        with_fields = [self._giving(rows, names) for rows in tables if rows.keys() & names]
        return [fields.without_older_periods(rows) for rows in with_fields]

    def _giving(self, rows: Rows, names: Sequence[str]) -> Rows:
        """The rows that give one of these columns, placed on the axes."""
        rows = {name: rows[name] for name in ("code", "minute", "period", *names) if name in rows}
        given = np.logical_or.reduce([~np.isnan(rows[name]) for name in rows.keys() & names])
        if not given.all():
            rows = take(rows, given)
        return self.axes.place(rows)

    @cached_property
    def _fundamentals(self) -> Rows:
        return self.read("fundamentals", None)

    @cached_property
    def _given_traits(self) -> dict[str, Grid]:
        """The ST flag and the floating shares on the days that have a row. One pass over the bars reads both."""
        grids = {name: self.axes.blank(_STANDING[name]) for name in _STANDING if name in self._fundamentals}
        for bars in self.scan("daily", ["date", *_STANDING]):
            bars = self.axes.place(bars)
            for name in _STANDING:
                if name in bars and name not in grids:
                    grids[name] = self.axes.blank(_STANDING[name])
                if name in grids:
                    self.axes.put(grids[name], bars, values_of(bars, name))
        for name in _STANDING:
            if name in self._fundamentals:
                rows = fields.without_older_periods(self._giving(self._fundamentals, [name]))
                grids[name][rows["row"], rows["column"]] = rows[name]
        return grids

    def _carry_traits(self) -> dict[str, NDArray[Any]]:
        """The ST flag and the floating shares, which hold until they change."""
        # The splits are found from the given floats, before those are filled in place.
        splits = self._splits
        given = self._given_traits
        del self._given_traits
        grids: dict[str, NDArray[Any]] = {"is_st": np.zeros(self.prices.close.shape, bool)}
        if "is_st" in given:
            grids["is_st"] = ffill(given["is_st"]) == 1
        if "float_shares" not in given:
            return grids
        if self._fundamentals.keys() >= {"float_shares", "period"}:
            rows = fields.without_older_periods(self._giving(self._fundamentals, ["float_shares"]))
            rows["value"] = rows["float_shares"]
            rows = splits.as_announced(rows, SHARE_POWERS["shares"], is_at_period_end=True)
            given["float_shares"][rows["row"], rows["column"]] = rows["value"]
        grids["float_shares"] = splits.carry(given["float_shares"], SHARE_POWERS["shares"])
        return grids

    def _valuation(self, name: str) -> Grid:
        """A reported ratio, moved with the adjusted price since its date, for up to `STALE_DAYS`."""
        axes = self.axes
        price = latest_close(self.prices)
        # Vendors leave out the PE of a loss, so a report of other ratios without a PE ends the one before.
        telling = VALUATIONS if name == "pe" else [name]
        reports = [rows for rows in self._reports(telling) if name in rows]
        grid = np.full(price.shape, np.nan)
        if not reports:
            return grid
        rows = concat(reports)
        rows = take(rows, np.argsort(rows["row"], kind="stable"))
        row = rows["row"]
        column = rows["column"]
        days = day_numbers(rows)

        # A report of a day without trading rests on the close before it, and one from before the listing on the first.
        price_row = np.where(days < axes.days[row], row - 1, row)
        price_then = price[np.maximum(price_row, self.prices.first_trades[column]), column]
        # A yield falls as the price rises, and the other ratios rise with it.
        is_yield = name == "dividend_yield"
        without_price = rows[name] * price_then if is_yield else rows[name] / price_then
        without_price = np.nan_to_num(without_price, nan=np.nan)
        with_price = np.divide if is_yield else np.multiply

        # Go through the days that have reports, and fill the grid from each up to the next.
        latest_day = np.zeros(price.shape[1], days.dtype)
        latest_value = np.full(price.shape[1], np.nan)
        starts = run_starts(row)
        report_spans = pairwise([*starts, len(row)])
        grid_spans = pairwise([*row[starts], len(grid)])
        for (start, stop), (first_row, stop_row) in zip(report_spans, grid_spans, strict=True):
            latest_day[column[start:stop]] = days[start:stop]
            latest_value[column[start:stop]] = without_price[start:stop]
            held = slice(first_row, stop_row)
            is_fresh = axes.days[held, None] - latest_day <= STALE_DAYS
            with_price(latest_value, price[held], out=grid[held], where=is_fresh)
        return grid


def _filled(grid: Grid, others: Grid | None) -> Grid:
    """Fill the gaps of a `grid` from some `others`, in place, and return it."""
    if others is not None:
        np.copyto(grid, others, where=np.isnan(grid))
    return grid
