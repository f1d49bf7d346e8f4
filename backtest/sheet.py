"""The tear-sheet of anyone's factor."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from sigfactor.backtest.comparison import Comparison, compare
from sigfactor.backtest.factor_values import Source, read_source
from sigfactor.backtest.formats import MAIN_FIGURES, show
from sigfactor.backtest.ledger.account import Ledger
from sigfactor.backtest.ledger.benchmark import is_benchmark
from sigfactor.backtest.ledger.layers import spacing
from sigfactor.backtest.measures.coverage import FOR_EVENTS, align, marks_events
from sigfactor.backtest.measures.sheet import STRATEGY, TearsheetTables
from sigfactor.backtest.report import sheet as sheet_report
from sigfactor.backtest.report.opening import Opening
from sigfactor.backtest.report.page import Section, embed, render, write_csv
from sigfactor.backtest.screening.candidates import part_of_file
from sigfactor.backtest.screening.mined import ORIGIN, WRITTEN, MinedFormulas, Origin, has_trial, likeness_notes
from sigfactor.backtest.settings import Backtest
from sigfactor.data import Store
from sigfactor.data.checks.inputs import StoredInputs, fields_read, tracking_reads
from sigfactor.data.panel import Panel
from sigfactor.data.records.runs import CELLS_MARK, count_trials, record_notes, record_run, snapshot_notes
from sigfactor.data.storage.catalogue import plain_name
from sigfactor.data.store import StoreOrPanel, store_and_panel
from sigfactor.data.universe import Universe
from sigfactor.factors import evaluate
from sigfactor.factors.formula.inputs import FormulaInputs
from sigfactor.factors.formula.tokens import in_dialect
from sigfactor.factors.risk.model import month_end_styles
from sigfactor.factors.timing import HORIZONS
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.threads import meanwhile, searched_once

_NO_RECORD = (
    "A panel keeps no record, so no other trial is counted, and a mined formula is judged on the dates that chose it "
    "too. Give the store for a fair test."
)
_ABOUT_A_MONTH = range(17, 24)
_ALWAYS_IN_A_TRIAL = (
    *("quantiles", "rebalance", "trade_at", "delay", "weighting", "within_industry", "buffer", "min_stocks"),
    *("benchmark", "frictions", "commission", "slippage", "stamp_duty", "borrow_fee", "shortable", "capital"),
    *("impact", "delisting_return", "delist_after"),
)
"""The settings that are always part of a trial's id.

Never add to them, or recorded trials lose their ids. Any other setting counts only where it is changed.
"""


def tearsheet(
    factor: Source,
    store: StoreOrPanel,
    backtest: Backtest | None = None,
    *,
    dialect: str | None = None,
    universe: Universe | None = None,
    industries: str | None = None,
    horizon: int | None = None,
    flip: bool = False,
    mined_dates: bool = False,
    name: str = "factor",
    reading: Mapping[str, Any] | None = None,
    **settings: Any,
) -> "Tearsheet":
    """Judge a factor: its information, its baskets' returns under real frictions, and what it is exposed to.

    Each different factor or setting is recorded in the store as a trial, which deflates later Sharpe ratios.

    Parameters
    ----------
    factor
        A file or frame of ``date, symbol, value`` or of dates by symbols, or alphalens' ``(date, asset)`` Series.
        Text that names no file is a field of the store, or a formula, which is rebalanced monthly by default.
        ``FILE:NAME`` is one formula, function or strategy of a file.
        Higher is better, and a value uses nothing after its date's close.
    store
        The market: a store, its folder or a panel.
    backtest, **settings
        A `Backtest`, or just some of its fields, such as ``quantiles=10``. Baskets are formed on each of the factor's
        dates unless ``rebalance`` is set.
    dialect
        Whose spellings a formula has, such as ``"qlib"`` or ``"tdx"``. By default its words decide.
    universe
        Who may be held. By default new listings, thinly traded stocks and ST stocks are left out.
    industries
        The store's scheme of industries to use; by default ``industry``, or else the first that was ingested.
    horizon
        Trading days that the main RankIC looks ahead; by default the holding period, with 20 for a month.
    flip
        Judge minus the factor.
    mined_dates
        Also judge a mined formula on the dates that chose it, which flatter it. By default only later ones count.
    name
        The report's title.
    reading
        Options of `read_factor` for a file that does not explain itself, such as ``{"date_order": "dmy"}``.

    Examples
    --------
    >>> close = store.panel.adjusted_close  # doctest: +SKIP
    >>> sheet = tearsheet(-close.pct_change(20), store, rebalance="monthly")  # doctest: +SKIP
    >>> sheet.write("reversal")  # doctest: +SKIP
    """
    if horizon is not None and horizon < 1:
        raise InputError(f"The horizon must be at least one trading day, not {horizon}.")
    opened, panel = store_and_panel(store)
    # `opened` is None if the user gave a panel. `whole_market` keeps all symbols, while `panel` is narrowed below.
    whole_market = opened or panel
    # The factor reads from this, so that we can tell afterwards which of a store's fields it used.
    factor_data = tracking_reads(opened) if opened else panel
    backtest = (backtest or Backtest()).replace(**settings)
    universe = universe or Universe()
    panel = panel.by_scheme(industries).scoring(universe.kinds, universe.currency)
    panel = panel.not_scoring(is_benchmark(panel, backtest))
    mined = MinedFormulas(opened)
    is_stored_field = isinstance(factor, str) and _is_field(factor, panel)
    part = part_of_file(factor, dialect) if isinstance(factor, str) else None
    ledger = Ledger(panel)
    with ledger.quotes.preparing():
        if part is not None:
            factor = part.on_rebalances(factor_data, industries, universe, backtest.timing(), panel.unscored)
        elif _is_formula(factor, panel):
            backtest = _with_rebalance_set(backtest)
            text = in_dialect(str(factor), dialect)
            factor = _evaluated(str(factor), dialect, factor_data, panel, backtest, universe)
            factor.attrs[ORIGIN] = mined.origin_of_text(text, FormulaInputs(opened, panel))
        attached = factor.attrs if isinstance(factor, pd.DataFrame) else {}
        values = read_source(factor, factor_data, reading)
        notes = [*attached.get("notes", []), *_notes_on_values(values, factor_data)]
        if flip:
            values = -values
            name += ", flipped"
        backtest = _halves_for_few_stocks(backtest, values, panel)
        score, coverage = align(values, panel, universe, backtest)
    if horizon is None:
        held = spacing(ledger.under(backtest), score.index)
        horizon = HORIZONS["monthly"] if held in _ABOUT_A_MONTH else held
    trial = trial_id(score, panel, backtest, horizon)
    origin: Origin | None = attached.get(ORIGIN)
    if origin and origin.mined_until:
        notes = [*_notes_on_mined(origin, are_judged=mined_dates), *notes]
        if not mined_dates:
            _require_later_dates(score, origin)
            score, coverage = align(values[values.index > origin.mined_until], panel, universe, backtest)
    elif origin is None and not is_stored_field:
        notes = [*mined.notes_on_unreadable({"this factor": has_trial(trial)}, score.index[0]), *notes]
    if isinstance(factor_data, Store):
        notes = [*mined.notes_on_fields(fields_read(factor_data), score.index[0]), *notes]
    trials = count_trials(opened, [trial]) if opened else 1
    comparison = compare({STRATEGY: score}, ledger, backtest, horizon=horizon, trials=trials)
    on_record = [*record_notes(opened), *snapshot_notes(opened)] if opened else [_NO_RECORD]
    sheet = Tearsheet(
        name=name,
        comparison=comparison,
        coverage=coverage,
        universe=universe,
        data_version=opened.version if opened else "",
        notes=[*notes, *on_record],
        month_end_styles=partial(month_end_styles, whole_market, universe),
        store=opened,
    )
    if opened:
        record_run(opened, "tearsheet", [trial], sheet.record | {WRITTEN: origin.texts if origin else ()})
    return sheet


def _evaluated(
    text: str, dialect: str | None, factor_data: Store | Panel, panel: Panel, backtest: Backtest, universe: Universe
) -> pd.DataFrame:
    """A formula's values on the rebalance dates. It reads `factor_data`, with the industries and peers of `panel`."""
    values = evaluate(
        {text: text},
        factor_data,
        dialect=dialect,
        dates=backtest.timing().rebalances(panel),
        industries=next(iter(panel.schemes), None),
        kinds=universe.kinds,
        currency=universe.currency,
        unscored=panel.unscored,
    )[text]
    if values.isna().all(axis=None):
        raise InputError("The formula has no value on any rebalance date. The store may be too short for it.")
    return values


def _notes_on_values(values: pd.DataFrame, factor_data: Store | Panel) -> list[str]:
    """Whether a factor's `values` look like events, and whether what it read of its `factor_data` has lapsed."""
    notes = [FOR_EVENTS] if marks_events(values) else []
    if isinstance(factor_data, Store):
        inputs = StoredInputs(factor_data)
        notes += inputs.lapse_notes(inputs.inputs_for(fields_read(factor_data)))
    return notes


def _notes_on_mined(origin: Origin, *, are_judged: bool) -> list[str]:
    """What became of a formula's mined dates, which `are_judged` or not."""
    outcome = "whose figures are too good" if are_judged else "so only later ones are judged"
    chosen = "what it is made from" if origin.resembles else "it"
    on_dates = f"The miner chose {chosen} on the dates up to {show(origin.mined_until)}, {outcome}."
    return [on_dates, *likeness_notes({"The formula": origin})]


def _require_later_dates(score: pd.DataFrame, origin: Origin) -> None:
    if score.index[-1] <= origin.mined_until:
        cause = (
            f"No date is left to judge the formula on: it was mined up to {show(origin.mined_until)}, and its last "
            f"rebalance is on {show(score.index[-1])}. Ingest later data, or give --mined-dates to see figures that "
            "are too good."
        )
        raise InputError(" ".join([cause, *likeness_notes({"The formula": origin})]))


def _with_rebalance_set(backtest: Backtest) -> Backtest:
    """The same values, with ``rebalance`` marked as set by the user.

    Where it is not set, baskets are formed on the factor's own dates. A formula has none, and follows the default.
    """
    return backtest.replace(rebalance=backtest.rebalance)


def _halves_for_few_stocks(backtest: Backtest, values: pd.DataFrame, panel: Panel) -> Backtest:
    """The `backtest` with two quantiles, if the user set none and the factor has too few stocks for the default."""
    stocks = (values.notna() & values.columns.isin(panel.symbols)).sum(axis=1)
    usual_stocks = stocks[stocks > 0].median()
    has_too_few = usual_stocks < backtest.quantiles
    if "quantiles" in backtest.model_fields_set or not has_too_few:
        return backtest
    if backtest.buffer:
        raise InputError(
            f"The factor has too few stocks for {backtest.quantiles} quantiles, so they are cut in two halves, which "
            "leave no room for a buffer. Leave out `buffer`, or set `quantiles`."
        )
    return backtest.replace(quantiles=2)


def _is_formula(factor: Source, panel: Panel) -> bool:
    """Whether text is a formula.

    Text that ends like a file's name is not, so that a missing file is reported as such.
    """
    if not isinstance(factor, str) or re.search(r"\.[A-Za-z]\w*$", factor) or os.path.exists(factor):  # noqa: PTH110
        return False
    return not _is_field(factor, panel)


def _is_field(text: str, panel: Panel) -> bool:
    return bool(re.fullmatch(r"[\w ]+", text)) and plain_name(text) in [*panel.extras, *panel.categories]


def trial_id(score: pd.DataFrame, panel: Panel, backtest: Backtest, horizon: int) -> str:
    """The name of a score under these settings in the store's record of trials.

    Parameters
    ----------
    score
        Rebalance dates by symbols, inside the universe.
    panel, backtest, horizon
        The market, how the score is traded, and the days that its RankIC looks ahead.
    """
    scheme = panel.schemes[:1] if backtest.within_industry else ()
    settings = backtest.model_dump_json(include={*_ALWAYS_IN_A_TRIAL, *backtest.model_dump(exclude_defaults=True)})
    digest = hashlib.sha256(" ".join([settings, str(horizon), *scheme]).encode())
    score = score.dropna(axis=1, how="all")
    digest.update(score.fillna(0.0).to_numpy().tobytes())
    return f"{STRATEGY}-{digest.hexdigest()[:16]}{CELLS_MARK}{_cells_digest(score)}"


def _cells_digest(score: pd.DataFrame) -> str:
    """A digest of the dates and symbols on which a `score` has values."""
    digest = hashlib.sha256(score.index.to_numpy("M8[D]").tobytes())
    digest.update(" ".join(score.columns.tolist()).encode())
    digest.update(score.notna().to_numpy().tobytes())
    return digest.hexdigest()[:8]


@dataclass(frozen=True, eq=False, repr=False)
class Tearsheet(TearsheetTables):
    """The result of `tearsheet`. It displays in a notebook, and `tables` has every table of its report."""

    comparison: Comparison

    @property
    def record(self) -> dict[str, Any]:
        """The data, settings and results, as the store's record of runs and run.json keep them."""
        ledger = self.comparison.ledger
        backtest = ledger.resolved_settings()
        if "rebalance" not in ledger.backtest.model_fields_set:
            backtest["rebalance"] = "the factor's dates"
        summary = self.summary.set_index("strategy")[MAIN_FIGURES]
        return {
            "title": self.name,
            "data_version": self.data_version,
            "simulated": self.panel.simulated,
            "last_date": show(self.panel.dates[-1]),
            "settings": {
                "backtest": backtest,
                "universe": self.universe.model_dump(),
                "industries": next(iter(self.panel.schemes), None),
                "horizon": self.comparison.horizon,
            },
            "trials": self.comparison.trials,
            "summary": json.loads(summary.to_json(orient="index")),
        }

    @cached_property
    def findings(self) -> Opening:
        """The parts of `conclusion`, as the report lays them out."""
        return sheet_report.findings(self)

    @property
    def conclusion(self) -> str:
        """The findings, in a few short paragraphs."""
        return self.findings.text

    @cached_property
    def sections(self) -> list[Section]:
        """The report's sections."""
        return [*self._traded_sections, *self._paper_sections, *sheet_report.closing_sections(self)]

    @cached_property
    def _traded_sections(self) -> list[Section]:
        return sheet_report.traded_sections(self)

    @cached_property
    def _paper_sections(self) -> list[Section]:
        return sheet_report.paper_sections(self)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the report, by its caption."""
        return {name: table for section in self.sections for name, table in section.tables.items() if not table.empty}

    def to_html(self) -> str:
        """The report as one self-contained page."""
        top = sheet_report.with_figures(self.findings, self)
        return render(f"Tear-sheet: {self.name}", top, self.sections, self.panel.simulated)

    def write(self, folder: str | Path) -> None:
        """Write report.html, coverage.csv and the tables of `Comparison.write_tables`."""
        for frame in (self.panel.close, self.layers.baskets.score):
            searched_once(frame.index)
            searched_once(frame.columns)
        # The measures on paper share little with the accounts, and take about as long.
        with meanwhile(lambda: self._paper_sections):
            self.comparison.write_tables(folder)
            _ = self.findings, self._traded_sections
        write_csv(self.coverage.reset_index(), Path(folder) / "coverage.csv")
        (Path(folder) / "report.html").write_text(self.to_html(), encoding="utf-8")

    def __repr__(self) -> str:
        return self.conclusion

    def _repr_html_(self) -> str:
        return embed(self.to_html())
