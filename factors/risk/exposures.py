"""Each stock's exposures to the country, its industry and the styles."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from importlib.resources import files
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.panel import FRAMES, Panel
from sigfactor.data.universe import Universe
from sigfactor.factors.cross_section import MIN_STOCKS, Matrix
from sigfactor.factors.formula.compiler import Compiler, Formula
from sigfactor.factors.formula.evaluation import Evaluation
from sigfactor.factors.formula.files import parse_lines, without_parts
from sigfactor.factors.formula.inputs import FormulaInputs
from sigfactor.factors.formula.sources import field_values
from sigfactor.factors.formula.syntax import FormulaError
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.lazy import Lazy

STYLES = parse_lines((files(__package__) / "styles.txt").read_text(encoding="utf-8"), "style", "styles")
COUNTRY = "country"
"""The factor to which every stock has an exposure of 1."""
INDUSTRY = "industry "
"""The prefix of the name of an industry's factor."""
STYLE = "style."
"""The prefix of a style's field in a study's panel."""

_SIZE = "_value"
_DAYS = "_days"
_PARTS = {_SIZE: "either(_cap, 1)", _DAYS: "days_known(close, 250)"}
"""The formulas of a stock's market value, and of the days on which it has traded within a year."""
_STANDARD = "({0} - cs_sum({0} * _value) / cs_sum(paired(_value, {0}))) / group_std({0}, nan)"
"""Gives a style a cap-weighted mean of 0 and a deviation of 1."""
_STOCKS_PER_FACTOR = 2
_SETTLED_DAYS = 40
"""The days of trading before a new listing counts. Its first weeks say little about any factor."""
_FEWEST_KNOWN = 0.3
"""The share of the stocks that must have a style for it to count on a day."""


@dataclass(frozen=True, eq=False)
class Exposures:
    """On one day, for each stock that has traded within a year.

    Attributes
    ----------
    symbols
        The stocks.
    names, styles
        The styles, and their values as stocks by styles: a cap-weighted mean of 0 and a deviation of 1. A stock that
        lacks one has the average.
    labels, codes
        The day's industries in order, and each stock's position among them, or -1.
    size
        Market value, or 1 in a store without it.
    is_estimated
        True for those from which the factors' returns are estimated.
    """

    symbols: pd.Index
    names: Sequence[str]
    styles: Matrix
    labels: Sequence[str]
    codes: NDArray[np.int64]
    size: Matrix
    is_estimated: NDArray[np.bool_]

    @cached_property
    def _used_styles(self) -> int:
        """How many of the styles are factors. Few stocks do without the later ones."""
        return max(0, int(self.is_estimated.sum()) // _STOCKS_PER_FACTOR - 1)

    @cached_property
    def _used_industries(self) -> NDArray[np.intp]:
        """The codes of the industries that are factors. A small one is not, and few stocks do without them all."""
        codes = self.codes[self.is_estimated]
        large = np.flatnonzero(np.bincount(codes[codes >= 0]) >= MIN_STOCKS)
        has_enough_stocks = len(codes) >= _STOCKS_PER_FACTOR * (len(large) + len(self.names))
        if len(large) > 1 and has_enough_stocks:
            return large
        return np.array([], np.intp)

    @property
    def factors(self) -> list[str]:
        """The names of the columns of `matrix`."""
        industries = [INDUSTRY + self.labels[code] for code in self._used_industries.tolist()]
        return [COUNTRY, *self.names[: self._used_styles], *industries]

    @property
    def matrix(self) -> Matrix:
        """The exposures, as stocks by factors."""
        country = np.ones((len(self.size), 1))
        is_in_industry = self.codes[:, None] == self._used_industries
        return np.hstack([country, self.styles[:, : self._used_styles], is_in_industry])

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Arrays of numbers and text, which can be saved without pickle."""
        texts = {name: np.asarray(getattr(self, name)).astype(str) for name in ("symbols", "names", "labels")}
        return {field.name: getattr(self, field.name) for field in fields(self)} | texts

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """The exposures whose `to_arrays` gave these `arrays`."""
        texts = {
            "symbols": pd.Index(arrays["symbols"]),
            "names": arrays["names"].tolist(),
            "labels": arrays["labels"].tolist(),
        }
        return cls(**{field.name: arrays[field.name] for field in fields(cls)} | texts)


class Styles:
    """The built-in styles that a panel has data for, and the user-defined ones.

    In a store that is confined to an index they are of the day's members alone, since any other stock is there only
    because it joined later, or had been a member.

    Parameters
    ----------
    panel
        The market.
    own
        Formulas by name, as in `Risk.styles`.
    universe
        Who is scored. Its `members_only` can lift that confinement, and the members of its `index` count too.

    Attributes
    ----------
    formulas
        Each style's standardised formula, by name.
    absent
        The built-in styles that the panel has no data for.
    lookback
        The most trading days that any of them reads before a date.
    """

    def __init__(self, panel: Panel, own: Mapping[str, str] | None = None, universe: Universe | None = None) -> None:
        self._memberships = _memberships(panel, universe or Universe())
        self.formulas: dict[str, Formula] = {}
        self.absent: list[str] = []
        own = dict(own or {})
        texts = {name: text for name, text in (STYLES | own).items() if text.strip()} | _PARTS
        names = list(without_parts(texts))
        texts |= {f"_{name}_raw": texts[name] for name in names}
        texts |= {f"_{name}_cut": f"winsorize(_{name}_raw, 10)" for name in names}
        compiler = Compiler(FormulaInputs(None, panel), texts)
        for name in names:
            try:
                # It is first compiled as it was written, so that an error quotes that text.
                compiler.compile(texts[name], name)
                self.formulas[name] = compiler.compile(_STANDARD.format(f"_{name}_cut"))
            except FormulaError as error:
                if name in own or not error.is_for_want_of_data:
                    raise
                self.absent.append(name)
        self._parts = [compiler.compile(_SIZE), compiler.compile(_DAYS)]
        lookbacks = [formula.lookback for formula in self._all]
        if None in lookbacks:
            raise InputError("A style must read a limited number of days. Give fill() its second argument.")
        self.lookback = max(lookback or 0 for lookback in lookbacks)

    @property
    def _all(self) -> list[Formula]:
        return [*self._parts, *self.formulas.values()]

    @property
    def reads(self) -> list[str]:
        """All that they need of a panel."""
        of_formulas = {name for formula in self._all for name in formula.fields}
        return [*FRAMES, "industry", *self._memberships, *sorted(of_formulas)]

    def exposures_by_date(
        self, panel: Panel, dates: pd.DatetimeIndex, first_day: int = 0, threads: int = 1
    ) -> Iterator[tuple[NDArray[np.intp], Exposures]]:
        """For each date, the listed stocks' columns in the panel, and their exposures at its close.

        Parameters
        ----------
        panel
            The market, from the look-back before the `dates`.
        dates
            Some of its days.
        first_day
            The position of the panel's first day in the store's calendar.
        threads
            How many may work out the formulas.
        """
        is_member = None
        if self._memberships:
            is_member = np.any([field_values(panel, name) for name in self._memberships], axis=0)
        evaluation = Evaluation(self._all, panel, dates, first_day=first_day, among=is_member)
        size, days_known, *styles = [frame.to_numpy() for frame in evaluation.frames(None, threads, every_stock=True)]
        if is_member is not None:
            days_known = np.where(is_member[evaluation.rows], days_known, 0)
        has_traded = panel.traded.to_numpy()[evaluation.rows] & panel.peers
        labels, codes = _industries(panel, evaluation.rows)

        for row in range(len(dates)):
            listed = np.flatnonzero(days_known[row] > 0)
            traded = has_traded[row, listed]
            known = {}
            for name, values in zip(self.formulas, styles, strict=True):
                filled = _filled(values[row][listed], traded)
                if filled is not None:
                    known[name] = filled
            labels_in_use, codes_in_use = _in_use(labels, codes[row, listed])
            is_settled = days_known[row, listed] >= min(_SETTLED_DAYS, days_known[row].max())
            exposures = Exposures(
                symbols=panel.symbols[listed],
                names=list(known),
                styles=np.column_stack([np.empty((len(listed), 0)), *known.values()]),
                labels=labels_in_use,
                codes=codes_in_use,
                size=_sizes(size[row, listed], traded),
                is_estimated=traded & is_settled,
            )
            yield listed, exposures

    def frames(self, panel: Panel, dates: pd.DatetimeIndex, threads: int = 1) -> dict[str, pd.DataFrame]:
        """Each style by name, as the `dates` by the symbols of the `panel`, computed on up to `threads` threads."""
        tables = {name: np.full((len(dates), len(panel.symbols)), np.nan) for name in self.formulas}
        for row, (columns, exposures) in enumerate(self.exposures_by_date(panel, dates, threads=threads)):
            for name, values in zip(exposures.names, exposures.styles.T, strict=True):
                tables[name][row, columns] = values
        return {name: pd.DataFrame(table, dates, panel.symbols, copy=False) for name, table in tables.items()}


def with_styles(panel: Panel, styles: Styles, dates: pd.DatetimeIndex) -> Panel:
    """The `panel` with each of the `styles` as a field, which has values on `dates` and is worked out when used."""
    frames = cache(lambda: styles.frames(panel, dates))

    def load(name: str) -> pd.DataFrame:
        return frames()[name].astype(np.float32).reindex(panel.dates)

    style_fields = Lazy({STYLE + name: partial(load, name) for name in styles.formulas})
    return replace(panel, extras=style_fields | panel.extras)


def styles_of(panel: Panel) -> list[pd.DataFrame]:
    """The fields that `with_styles` has added to a `panel`."""
    return [panel.extras[name] for name in sorted(panel.spelt_out([STYLE]))]


def _memberships(panel: Panel, universe: Universe) -> list[str]:
    """The fields of which one must be true for a stock to count on a day; none if every stock does."""
    if not panel.chosen_by_index or universe.members_only is False:
        return []
    if universe.index:
        return ["member", f"{panel.index(universe.index).name}.members"]
    return ["member"]


def _industries(panel: Panel, rows: Any) -> tuple[NDArray[np.str_], NDArray[np.int64]]:
    """The industries' labels in order, and on some rows of the panel each stock's position among them, or -1."""
    if panel.industries is None:
        return np.array([], dtype=str), np.full(panel.traded.to_numpy()[rows].shape, -1)
    labels = np.array(list(panel.industries.names), dtype=str)
    alphabetical_order = labels.argsort()
    positions = alphabetical_order.argsort()  # each label's position in that order
    positions = np.append(positions, -1)  # The code -1 takes this last entry, and so stays as it is.
    return np.sort(labels), positions[panel.industries.codes.to_numpy()[rows]]


def _in_use(labels: NDArray[np.str_], codes: NDArray[np.int64]) -> tuple[list[str], NDArray[np.int64]]:
    """The labels that some stock has, and the stocks' codes as positions among those."""
    is_used = np.bincount(codes[codes >= 0], minlength=len(labels)) > 0
    positions = np.append(is_used.cumsum() - 1, -1)  # The code -1 takes this last entry.
    return labels[is_used].tolist(), positions[codes]


def _sizes(values: Matrix, traded: NDArray[np.bool_]) -> Matrix:
    """Market values with the median in their gaps, or all 1 if too few are known."""
    filled = _filled(np.where(values > 0, values, np.nan), traded, np.median)
    return np.ones(len(values)) if filled is None else filled


def _filled(values: Matrix, traded: NDArray[np.bool_], average: Callable[..., Any] = np.mean) -> Matrix | None:
    """The values with the average of the stocks that traded in their gaps, or None if too few of those have one."""
    is_known = np.isfinite(values)
    known = values[traded & is_known]
    if len(known) < max(_FEWEST_KNOWN * np.count_nonzero(traded), 2):
        return None
    return values if is_known.all() else np.where(is_known, values, average(known))
