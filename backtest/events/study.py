"""The event study of anyone's list or condition."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from sigfactor.backtest.events import page
from sigfactor.backtest.events.controls import control_named
from sigfactor.backtest.events.sample import place, require_enough
from sigfactor.backtest.events.settings import EventSettings
from sigfactor.backtest.events.sources import condition_events, is_formula, listed_events
from sigfactor.backtest.events.tables import EventTables
from sigfactor.backtest.factor_values import Source
from sigfactor.backtest.formats import show
from sigfactor.backtest.ledger.account import Ledger
from sigfactor.backtest.measures.suspects import require_unmoved_return
from sigfactor.backtest.report.opening import Opening
from sigfactor.backtest.report.page import embed, render, write_csv
from sigfactor.backtest.settings import Backtest
from sigfactor.data.store import StoreOrPanel, store_and_panel
from sigfactor.data.universe import Universe
from sigfactor.factors.risk.model import month_end_styles
from sigfactor.runtime.errors import InputError, unknown

_OF_THE_BACKTEST = (
    *("quantiles", "trade_at", "delay", "frictions", "commission", "slippage", "stamp_duty", "borrow_fee"),
    *("shortable", "capital", "impact", "delisting_return", "delist_after"),
)
"""The settings of a `Backtest` that an event study reads."""


def events(
    source: Source,
    store: StoreOrPanel,
    backtest: Backtest | None = None,
    *,
    dialect: str | None = None,
    universe: Universe | None = None,
    industries: str | None = None,
    name: str = "events",
    reading: Mapping[str, Any] | None = None,
    **settings: Any,
) -> "EventStudy":
    """Study what stocks return before and after some events, and what trading on them would earn.

    Day 0 is the first close at which the backtest would trade: that of the first trading day after the event's date.
    The abnormal return on day h is ``price(h) / price(0) - 1``, less the same return of the event's control.

    Parameters
    ----------
    source
        A file or frame of ``symbol, date``, dated when each event became known. Further columns become groups.
        Text that names no file is a formula's condition. Flags by date and symbol may be True on each event.
    store
        The market: a store, its folder or a panel.
    backtest
        The delay and the costs. Its `capital` is the money put into each event.
    dialect
        Whose spellings a formula has, such as ``"tdx"``. By default its words decide.
    universe
        Who may be held. By default new listings, thinly traded stocks and ST stocks are left out.
    industries
        The store's scheme of industries to use; by default ``industry``, or else the first that was ingested.
    name
        The report's title.
    reading
        Options of `read_events` for a file that does not explain itself, such as ``{"timezone": "UTC"}``.
        Dates on quarters' ends are refused as report periods, unless it has ``{"dated": "known"}``.
    **settings
        Fields of `EventSettings`, such as ``after=120`` or ``against="industry"``, or those of `Backtest` on trading.

    Examples
    --------
    >>> import pandas as pd
    >>> from sigfactor.data import Panel
    >>> days = pd.bdate_range("2024-01-02", periods=4)
    >>> close = pd.DataFrame({"A": [10.0, 10.0, 11.0, 12.0], "B": [10.0, 10.0, 10.0, 10.0]}, days)
    >>> panel = Panel(close, close, close, close, close * 1000, close / close, "us")
    >>> news = pd.DataFrame({"symbol": ["A"], "date": ["2024-01-02"]})
    >>> events(news, panel, before=0, after=2).curve["mean"].round(3).tolist()
    [0.0, 0.05, 0.1]
    """
    own_settings, backtest = _split(settings, backtest or Backtest())
    universe = universe or Universe()
    opened, panel = store_and_panel(store)
    market = opened or panel
    panel = panel.by_scheme(industries).scoring(universe.kinds, universe.currency)
    control = control_named(own_settings.against, panel, partial(month_end_styles, market, universe))
    if is_formula(source):
        rows = condition_events(str(source), market, universe, dialect, industries)
    else:
        rows = listed_events(source, market, reading)
    sample = place(rows, panel, universe, backtest.timing())
    require_enough(sample, panel, own_settings.min_kept)
    study = EventStudy(
        name=name,
        sample=sample,
        settings=own_settings,
        ledger=Ledger(panel, backtest),
        control=control,
        notes=rows.attrs.get("notes", []),
        universe=universe,
        data_version=opened.version if opened else "",
    )
    _require_measurable(study)
    return study


def _split(settings: Mapping[str, Any], backtest: Backtest) -> tuple[EventSettings, Backtest]:
    """The study's own `settings`, and the `backtest` with the rest of them."""
    known = [*EventSettings.model_fields, *_OF_THE_BACKTEST]
    for name in settings:
        if name not in known:
            raise InputError(f"settings: {unknown('key', name, known)}")
    own = {name: value for name, value in settings.items() if name in EventSettings.model_fields}
    others = {name: value for name, value in settings.items() if name not in own}
    return EventSettings.parse(own), backtest.replace(**others)


def _require_measurable(study: "EventStudy") -> None:
    """Refuse a study in which no event reaches the headline's day, or price steps that nothing explains move it."""
    hold = study.settings.held_days
    if not study.drift.count:
        days_left = len(study.panel.dates) - 1 - study.sample.days.min()
        raise InputError(
            f"The store ends on {show(study.panel.dates[-1])}, on day {days_left} of the first event, so none reaches "
            f"day {hold}. Ingest later bars, or give a shorter --hold."
        )
    window = study.settings.replace(before=0, after=hold)

    def drift_on(ledger: Ledger) -> float:
        return EventTables(study.name, study.sample, window, ledger, study.control, notes=()).drift.mean

    require_unmoved_return(f"the abnormal return on day {hold}", study.ledger, drift_on)


@dataclass(frozen=True, eq=False, repr=False)
class EventStudy(EventTables):
    """The result of `events`. It displays in a notebook. `curve`, `groups`, `coverage` and `rows` are its tables."""

    universe: Universe
    data_version: str

    @property
    def record(self) -> dict[str, Any]:
        """The data, settings and results, as run.json keeps them."""
        trading = self.ledger.resolved_settings()
        summary = {"events": self.drift.count, "mean": self.drift.mean, "earned": self.trades.net.mean}
        return {
            "title": self.name,
            "data_version": self.data_version,
            "simulated": self.panel.simulated,
            "last_date": show(self.panel.dates[-1]),
            "settings": {
                "events": self.settings.model_dump() | {"hold": self.settings.held_days},
                "backtest": {name: trading[name] for name in _OF_THE_BACKTEST},
                "universe": self.universe.model_dump(),
                "industries": next(iter(self.panel.schemes), None),
            },
            "summary": summary,
        }

    @cached_property
    def findings(self) -> Opening:
        """The parts of `conclusion`, as the report lays them out."""
        return page.opening(self)

    @property
    def conclusion(self) -> str:
        """The findings, in a few short paragraphs."""
        return self.findings.text

    def to_html(self) -> str:
        """The report as one self-contained page."""
        return render(f"Event study: {self.name}", self.findings, page.sections(self), self.panel.simulated)

    def write(self, folder: str | Path) -> None:
        """Write report.html, events.csv, groups.csv, trades.csv, coverage.csv and rows.csv to a `folder`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_csv(self.curve, folder / "events.csv")
        write_csv(self.groups, folder / "groups.csv")
        write_csv(self.trades.daily.reset_index(names="date"), folder / "trades.csv")
        write_csv(self.coverage.reset_index(), folder / "coverage.csv")
        write_csv(self.rows, folder / "rows.csv")
        (folder / "report.html").write_text(self.to_html(), encoding="utf-8")

    def __repr__(self) -> str:
        return self.conclusion

    def _repr_html_(self) -> str:
        return embed(self.to_html())
