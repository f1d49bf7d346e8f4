"""From formulas and a store to their values."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numba
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.factor_files import read_factor, stored_symbols
from sigfactor.data.market.base import Kind
from sigfactor.data.panel import Panel
from sigfactor.data.store import Store, StoreOrPanel, store_and_panel
from sigfactor.data.universe import Universe
from sigfactor.factors.formula.compiler import Compiler, Formula
from sigfactor.factors.formula.dialects.choice import with_dialect
from sigfactor.factors.formula.engine import run
from sigfactor.factors.formula.inputs import FormulaInputs
from sigfactor.factors.formula.intraday import DayTables
from sigfactor.factors.formula.kernels.across import ACROSS
from sigfactor.factors.formula.sources import Sources
from sigfactor.runtime.errors import InputError

_DAYS_OF_BARS = 250
"""The number of days whose bars are reduced in one pass. It bounds the memory used."""


def evaluate(
    formulas: Mapping[str, str],
    store: StoreOrPanel,
    *,
    dialect: str | None = None,
    dates: Any = None,
    factors: Mapping[str, Any] | None = None,
    industries: str | None = None,
    kinds: Sequence[Kind] = ("stock",),
    currency: str | None = None,
    unscored: Sequence[str] = (),
    threads: int | None = None,
) -> dict[str, pd.DataFrame]:
    """Each formula's values as dates by symbols, for every stock that traded. Formulas may name one another.

    Parameters
    ----------
    formulas
        Each formula's text, by its name.
    store
        A store, its folder, or a panel.
    dialect
        Whose spellings the formulas have, such as ``"qlib"`` or ``"tdx"``. By default each one's words decide.
    dates
        The trading days to give, by default all. Fewer take less time and memory.
    factors
        Your own tables that the formulas name, as anything that `read_factor` reads.
    industries
        The store's scheme of industries to use; by default ``industry``, or else the first that was ingested.
    kinds, currency
        Those of the symbols that cross-sections, such as ``rank(x)``, are taken over, as in `Universe`.
    unscored
        Symbols to leave out of cross-sections, such as a benchmark whose kind the store was never told.
    threads
        By default Numba's number, which ``NUMBA_NUM_THREADS`` sets. The result does not depend on it.

    Examples
    --------
    >>> evaluate({"crowded": "-correlation(rank(vwap), rank(volume), 10)"}, "stores/cn")["crowded"]  # doctest: +SKIP
    """
    if not isinstance(formulas, Mapping):
        raise InputError('Give the formulas by name, as in evaluate({"mine": "rank(close)"}, store).')
    formulas = with_dialect(formulas, dialect)
    opened, panel = store_and_panel(store)
    universe = Universe(kinds=tuple(kinds), currency=currency)
    panel = panel.by_scheme(industries).scoring(universe.kinds, universe.currency)
    if unscored:
        panel = panel.not_scoring(panel.symbols.isin(stored_symbols(unscored, panel)))
    factors = factors or {}
    compiler = Compiler(FormulaInputs(opened, panel, factors), formulas)
    compiled = {name: compiler.compile(text, name) for name, text in formulas.items()}
    for note in dict.fromkeys(note for formula in compiled.values() for note in formula.notes):
        logging.getLogger("sigfactor").warning(note)
    tables = {name: read_factor(source, opened or panel) for name, source in factors.items()}
    return values_of(compiled, opened, panel, dates, tables, threads)


def values_of(
    formulas: Mapping[str, Formula],
    store: Store | None,
    panel: Panel,
    dates: Any = None,
    factors: Mapping[str, pd.DataFrame] | None = None,
    threads: int | None = None,
) -> dict[str, pd.DataFrame]:
    """`evaluate`, for formulas that are compiled already. Each frame's ``attrs["notes"]`` has its formula's.

    Parameters
    ----------
    formulas
        By name.
    store, panel
        What they read. The store is needed only for intraday bars.
    dates, factors, threads
        As in `evaluate`, with each factor as dates by symbols.
    """
    dates = panel.dates if dates is None else pd.DatetimeIndex(dates).unique().sort_values()
    threads = threads or numba.get_num_threads()
    of_bars = {name: formula for name, formula in formulas.items() if formula.named("bar")}
    daily = {name: formula for name, formula in formulas.items() if name not in of_bars}
    daily_frames = Evaluation(list(daily.values()), panel, dates, factors).frames(store, threads)
    frames = dict(zip(daily, daily_frames, strict=True))
    if of_bars:
        frames |= _values_of_bars(of_bars, store, panel, dates, factors, threads)
    for name, formula in formulas.items():
        frames[name].attrs["notes"] = list(formula.notes)
    return {name: frames[name] for name in formulas}


def _values_of_bars(
    formulas: Mapping[str, Formula],
    store: Store | None,
    panel: Panel,
    dates: pd.DatetimeIndex,
    factors: Mapping[str, pd.DataFrame] | None,
    threads: int,
) -> dict[str, pd.DataFrame]:
    """The values of formulas that read bars, worked out for `_DAYS_OF_BARS` of the dates at a time."""
    if dates.empty:
        return {name: panel.close.iloc[:0].copy() for name in formulas}
    listed = list(formulas.values())
    all_rows = panel.dates.get_indexer(dates)
    pieces: dict[str, list[pd.DataFrame]] = {name: [] for name in formulas}
    for start in range(0, len(all_rows), _DAYS_OF_BARS):
        rows = all_rows[start : start + _DAYS_OF_BARS]
        first = first_row(listed, rows[0])
        part = panel.between(panel.dates[first], panel.dates[rows[-1]])
        frames = Evaluation(listed, part, panel.dates[rows], factors, first).frames(store, threads)
        for name, frame in zip(formulas, frames, strict=True):
            pieces[name].append(frame.reindex(columns=panel.symbols))
    return {name: pd.concat(frames) for name, frames in pieces.items()}


def first_row(formulas: Sequence[Formula], row: int) -> int:
    """The first row of a panel that some `formulas` read for their values on `row`."""
    lookbacks = [row if formula.lookback is None else formula.lookback for formula in formulas]
    return max(0, row - max(lookbacks, default=0))


class Evaluation:
    """Formulas on some dates of a panel.

    Whoever reads the bars anyway, as the signatures do, gives each block to `tables`. The rest are read at the end.

    Parameters
    ----------
    formulas, panel, dates
        The compiled formulas, what they read, and the trading days that are wanted.
    factors
        The other factors that they name.
    first_day
        The place of the panel's first day in the store's calendar.
    among
        As the panel's days by its symbols, narrows the peers that cross-sections are taken over.
    """

    def __init__(
        self,
        formulas: Sequence[Formula],
        panel: Panel,
        dates: pd.DatetimeIndex,
        factors: Mapping[str, pd.DataFrame] | None = None,
        first_day: int = 0,
        among: NDArray[np.bool_] | None = None,
    ) -> None:
        self.among = among
        self.formulas = formulas
        self.panel = panel
        self.factors = factors or {}
        self.first_day = first_day
        self.rows = panel.dates.get_indexer(dates).astype(np.int64)
        if (self.rows < 0).any():
            raise InputError(f"{dates[self.rows < 0][0]:%Y-%m-%d} is not a trading day of the store.")
        self.steps = {key: step for formula in formulas for key, step in formula.steps.items()}
        of_bars = [formula for formula in formulas if formula.named("bar")]
        self.needs_all_bars = any(step.op in ACROSS for formula in of_bars for step in formula.steps.values())
        first = first_row(of_bars, self.rows[0] if len(self.rows) else 0)
        self.tables = DayTables(panel, self.steps, [formula.key for formula in of_bars], first)

    def frames(
        self, store: Store | None, threads: int = 1, stocks: Any = True, *, every_stock: bool = False
    ) -> list[pd.DataFrame]:
        """Each formula's values, as dates by symbols.

        Parameters
        ----------
        store
            Where the bars are, if any formula reads them.
        threads
            The most that are used.
        stocks
            True for the stocks whose values are needed. The bars of the others may be left unread.
        every_stock
            Whether a stock keeps its value on a day on which it did not trade.
        """
        tables = self.tables.finish(store, stocks | self.needs_all_bars, self.rows.max(initial=0)) if store else {}
        sources = Sources(self.panel, self.steps, self.factors, tables, self.first_day, self.among)
        results = run(self.formulas, sources, self.rows, threads, every_stock)
        dates = self.panel.dates[self.rows]
        frames = {key: pd.DataFrame(values, dates, self.panel.symbols, copy=False) for key, values in results.items()}
        return [frames[formula.key].copy(deep=False) for formula in self.formulas]
