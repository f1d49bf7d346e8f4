"""Events from a file, a frame or a formula's condition, as one kind of list."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sigfactor.backtest.factor_values import Source, read_source
from sigfactor.backtest.formats import show
from sigfactor.backtest.screening.mined import MinedFormulas, Origin, likeness_notes
from sigfactor.data import Store
from sigfactor.data.checks.inputs import StoredInputs, fields_read, tracking_reads
from sigfactor.data.factor_files import read_events
from sigfactor.data.panel import Panel
from sigfactor.data.store import as_panel
from sigfactor.data.universe import Universe
from sigfactor.factors import evaluate
from sigfactor.factors.formula.inputs import FormulaInputs
from sigfactor.factors.formula.tokens import in_dialect
from sigfactor.runtime.errors import InputError

NEARLY_ALL = 0.9
"""The share of a list's dates at which their pattern is taken for its rule."""
_FEWEST_PERIODS = 5
"""Fewer events than this may all fall on quarters' ends by chance."""
_SPELLINGS_OF_FLAGS = ({0, 1}, {"False", "True"}, {"false", "true"}, {"FALSE", "TRUE"})


def is_formula(source: Source) -> bool:
    """Whether a `source` is a formula. Text that ends like a file's name is not, so a missing file is named as such."""
    if not isinstance(source, str):
        return False
    return not (re.search(r"\.[A-Za-z]\w*$", source) or os.path.exists(source))  # noqa: PTH110 (it may be too long)


def listed_events(source: Source, market: Store | Panel, reading: Mapping[str, Any] | None) -> pd.DataFrame:
    """The events of a file or a frame, as `read_events` gives them.

    Parameters
    ----------
    source
        A list of symbols and dates; or flags by date and symbol, which are True or 1 on each event.
    market
        A store or a panel.
    reading
        Options of `read_events`. With ``dated="known"``, quarters' ends are not refused as report periods.
    """
    if isinstance(source, pd.DataFrame | pd.Series) and _holds_flags(source):
        return _where_true(read_source(source.astype(float), market, reading))
    options = reading or {}
    rows = read_events(source, market, **options)
    if options.get("dated") != "known":
        _refuse_report_periods(rows)
    _refuse_rows_of_no_event(rows)
    return rows


def _refuse_report_periods(rows: pd.DataFrame) -> None:
    if len(rows) >= _FEWEST_PERIODS and rows["date"].dt.is_quarter_end.mean() >= NEARLY_ALL:
        raise InputError(
            "Nearly every date is the last day of a quarter, as report periods are. A report comes out weeks after "
            "its period, so the returns would have seen the future. Date each event by its announcement, with "
            "--column date=NAME if the list has it. If they were known on these days, give --dated known."
        )


def _refuse_rows_of_no_event(rows: pd.DataFrame) -> None:
    """Refuse a row for each stock and day, beside a flag that says which of them are events."""
    further = rows.drop(columns=["symbol", "date"])
    flags = [name for name, column in further.items() if set(column.dropna().unique()) in _SPELLINGS_OF_FLAGS]
    if not flags:
        return
    steps = rows.sort_values("date").groupby("symbol")["date"].diff().dropna()
    if len(steps) and steps.median() == pd.Timedelta(days=1):
        raise InputError(
            f"The list has a row for each stock and day, and its column {flags[0]} seems to say which are events. "
            "Every row would count as one. Keep only the rows on which it holds."
        )


def condition_events(
    formula: str, market: Store | Panel, universe: Universe, dialect: str | None, industries: str | None
) -> pd.DataFrame:
    """An event for each stock and day on which a `formula` holds, as `read_events` would give them.

    Parameters
    ----------
    formula
        A condition, which is 1 where it holds and 0 elsewhere.
    market
        A store or a panel.
    universe, dialect, industries
        The kinds and the currency of the formula's cross-sections, its spellings, and its scheme of industries.
    """
    data = tracking_reads(market) if isinstance(market, Store) else as_panel(market)
    flags = evaluate(
        {formula: formula},
        data,
        dialect=dialect,
        industries=industries,
        kinds=universe.kinds,
        currency=universe.currency,
    )[formula]
    values = flags.to_numpy()
    is_other = (values != 0) & (values != 1) & ~np.isnan(values)
    if is_other.any():
        raise InputError(
            f"The formula is not a condition: it has values such as {values[is_other][0]:.4g}. Compare it with "
            "something, as in `volume > 5 * ts_mean(volume, 20)`, or judge it as a factor with `sigfactor tearsheet`."
        )
    events = _where_true(flags)
    notes = list(flags.attrs.get("notes", []))
    if isinstance(data, Store):
        inputs = StoredInputs(data)
        notes += inputs.lapse_notes(inputs.inputs_for(fields_read(data)))
        mined = MinedFormulas(data)
        readable = FormulaInputs(data, data.panel.by_scheme(industries))
        origin = mined.origin_of_text(in_dialect(formula, dialect), readable)
        events, on_mining = _after_mined_days(events, origin)
        notes = [*on_mining, *mined.notes_on_fields(fields_read(data), events["date"].min()), *notes]
    events.attrs["notes"] = notes
    return events


def _after_mined_days(events: pd.DataFrame, origin: Origin) -> tuple[pd.DataFrame, list[str]]:
    """Those of a condition's `events` that the miner has not seen, and notes on any others."""
    if origin.mined_until is None:
        return events, []
    is_later = events["date"] > origin.mined_until
    cause = f"The condition is made from a formula that was mined up to {show(origin.mined_until)}"
    on_likeness = likeness_notes({"The condition": origin})
    if not is_later.any():
        raise InputError(" ".join([f"{cause}, and it has no later event. Ingest later data.", *on_likeness]))
    note = f"{cause}, so its {(~is_later).sum():,} events until then are left out."
    return events[is_later].reset_index(drop=True), [note, *on_likeness]


def _holds_flags(table: pd.DataFrame | pd.Series) -> bool:
    """Whether a frame of dates by symbols, or a series by date and symbol, has nothing but 0, 1 and gaps."""
    if isinstance(table, pd.Series):
        has_both_axes = table.index.nlevels == 2
    else:
        has_both_axes = isinstance(table.index, pd.DatetimeIndex)
    if not has_both_axes:
        return False
    values = table.to_numpy(na_value=0)
    return bool(((values == 0) | (values == 1)).all())


def _where_true(flags: pd.DataFrame) -> pd.DataFrame:
    rows, columns = np.nonzero(flags.to_numpy() == 1)
    if not len(rows):
        raise InputError("The condition holds for no stock on any day, so there are no events.")
    return pd.DataFrame({"symbol": flags.columns[columns], "date": flags.index[rows]})
