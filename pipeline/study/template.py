"""A short study file that suits the data in a store."""

import json
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from sigfactor.backtest.settings import Backtest
from sigfactor.data.panel import Panel
from sigfactor.data.store import Folder, Store, as_store
from sigfactor.factors.risk.exposures import Styles
from sigfactor.pipeline.study.recipes import best_models, with_shared_tables
from sigfactor.pipeline.study.settings import COMBINERS, Study
from sigfactor.portfolio.checking import check_mandate
from sigfactor.portfolio.mandate import Mandate
from sigfactor.runtime.errors import InputError, TooLittleHistoryError

Table = dict[str, Any]

_LONG_MONTHS = 96
_SHORT_MONTHS = 15
_STOCKS_A_QUANTILE = 5
_LEAST_COVERAGE = 0.9
"""The share of an index that the store must have bars for, if a portfolio is to follow it unasked."""
_YARDSTICK = ("reversal", "volatility")
_DAILY_FACTORS = ("reversal", "momentum", "volatility")
"""The factors that stand in for the Logsig factors while the intraday bars are too few to learn from."""
_MONTHS_NEEDED = {"ic": 26, "icir": 26, "max_ic": 26, "rrl": 26, "alphastock": 28}
_COMMENTS = {
    "models.trees": "Boosted trees on libraries of formulas.",
    "models.network": "A network on the same formulas.",
    "models.large": "The same network, for large stocks.",
    "models.paths": "A network on the signatures of price and volume.",
    "models.best": "The score to use.",
    "portfolios.fund": "It holds the index, tilted to `best`. docs/mandates.md has the limits that you can set.",
    "combine": "The factors of the yardstick `equal`, which `best` is judged against.",
    "schedule": "When models refit, and on how much history.",
    "preprocess": "Rounded features take under a third of the room in the cache.",
    "label": "What the models learn: the returns of so many days.",
    "model": "The networks' size and training.",
    "universe": "A stock is scored after so many days of trading.",
    "backtest": "There are too few stocks for five quantiles.",
}
_OWN_FACTORS = """\
# To try a formula of your own, name it here, and add that name to `strategies` or to a model's `factors`.
# [factors]
# gap = "mean(open / delay(close, 1) - 1, 20, 15)"
"""
_NO_INDEX = """\
# The store has no index that a portfolio could follow. This one would follow equal weights in all the stocks.
# [portfolios.fund]
# score = "best"
# benchmark = "equal"
"""


@dataclass(frozen=True)
class _Extent:
    """How much data a store has: its months of daily bars and of those that signatures use, and its usual stocks."""

    months: int
    signature_months: int
    stocks: int

    @classmethod
    def from_store(cls, store: Store) -> Self:
        panel = store.panel
        months = _months_from(panel.dates[0], panel)
        if months < _SHORT_MONTHS:
            raise TooLittleHistoryError(
                f"The store has {months} months, and a study needs {_SHORT_MONTHS}: a year to learn from, and some "
                "months to be judged on. Ingest more history."
            )
        first_for_signatures = max(store.intraday_since or panel.dates[0], panel.dates[0])
        stocks = int(panel.traded.sum(axis=1).median())
        return cls(months, _months_from(first_for_signatures, panel), stocks)

    @property
    def has_signatures(self) -> bool:
        return self.signature_months >= _SHORT_MONTHS

    @property
    def learning_months(self) -> int:
        return self.signature_months if self.has_signatures else self.months


def suited_study(store: Folder) -> Study:
    """The best recipe that the data of a `store` support, as the strategy ``best``, beside the published method.

    It looks at how much data there is, and never at a result.
    """
    return Study.parse(tomllib.loads(study_file(as_store(store), published=True)))


def study_file(store: Store, folder: Path | None = None, *, published: bool = False) -> str:
    """What `sigfactor init` writes: the best recipe, a plain yardstick, and a portfolio if the store has an index.

    Parameters
    ----------
    store
        The data.
    folder
        Where the file will be. With it, the file names the store and a folder for the results.
    published
        Set the published method beside the recipe, in place of the yardstick and the portfolio.
    """
    extent = _Extent.from_store(store)
    keys: Table = {}
    if store.simulated:
        keys["title"] = "Factor study of a simulated market"
    if folder is not None:
        keys["store"] = _path_from(folder, store.path).as_posix()
        keys["out"] = "out"
    models = best_models(store, extent.months, extent.signature_months, extent.stocks)
    shared: dict[str, Table] = {}
    if not published:  # The published method keeps the defaults of the shared tables.
        models, shared = with_shared_tables(models)
    tables = {f"models.{name}": model for name, model in models.items()}
    tables |= _for_little_data(extent)
    for name, table in shared.items():
        tables[name] = tables.get(name, {}) | table
    hints = [_OWN_FACTORS]

    if published:
        strategies, their_tables = _published_method(store.panel, extent)
        keys["strategies"] = ["best", *strategies]
        tables |= their_tables
    else:
        keys["strategies"] = ["best", "equal"]
        tables["combine"] = {"factors": _YARDSTICK}
        index = _index_to_follow(store.panel)
        if index:
            tables["portfolios.fund"] = {"score": "best", "benchmark": index}
        else:
            hints.insert(0, _NO_INDEX)

    paragraphs = [_heading(store) + _lines(keys)]
    for name, table in tables.items():
        comment = f"# {_COMMENTS[name]}\n" if name in _COMMENTS else ""
        paragraphs.append(f"{comment}[{name}]\n{_lines(table)}")
    return "\n".join([*paragraphs, *hints])


def _for_little_data(extent: _Extent) -> dict[str, Table]:
    """The tables in which a short or a narrow store needs other settings than the defaults."""
    tables: dict[str, Table] = {}
    if extent.learning_months < _LONG_MONTHS:
        tables["schedule"] = {"min_history_months": 12, "validation_months": 3, "refit_months": 6}
        tables["universe"] = {"min_listed_days": 20}
    if extent.stocks < Backtest().quantiles * _STOCKS_A_QUANTILE:
        tables["backtest"] = {"quantiles": max(2, extent.stocks // _STOCKS_A_QUANTILE)}
    return tables


def _published_method(panel: Panel, extent: _Extent) -> tuple[list[str], dict[str, Table]]:
    """Those of its strategies that the data support, and the tables that they need."""
    factors = list(Study().families)
    tables: dict[str, Table] = {}
    if not extent.has_signatures:
        factors = list(_DAILY_FACTORS)
        tables["combine"] = {"factors": factors}
    elif not panel.volume.notna().any(axis=None):
        factors.remove("logsig_v")
        tables["combine"] = {"factors": factors}
    if extent.learning_months < _LONG_MONTHS:
        tables["rrl"] = {"min_history_months": 12}
    combiners = [name for name in COMBINERS if extent.learning_months >= _MONTHS_NEEDED.get(name, 0)]
    return [*factors, *combiners], tables


def _index_to_follow(panel: Panel) -> str | None:
    """Of the indices that a portfolio can follow today, the best covered. One with published weights comes first."""
    styles = Styles(panel)
    merits = {}
    for name, index in panel.indices.items():
        try:
            check_mandate(Mandate(score="best", benchmark=name), panel, Backtest(), styles)
        except InputError:
            continue
        coverage = index.covered.iloc[-1]
        if coverage >= _LEAST_COVERAGE:
            merits[name] = (not index.by_value.iloc[-1], coverage)
    return max(merits, key=merits.__getitem__, default=None)


def _heading(store: Store) -> str:
    panel = store.panel
    bars = "daily bars" if store.bar_minutes is None else f"{store.bar_minutes}-minute bars"
    since = store.intraday_since
    if since and since > panel.dates[0]:
        bars += f" from {since:%Y-%m} and on daily bars"
    stocks = "simulated stocks" if store.simulated else "stocks"
    return (
        f"# For {len(panel.symbols)} {stocks} on {bars}, {panel.dates[0]:%Y-%m} to {panel.dates[-1]:%Y-%m}.\n"
        "# Every other key has its default. The manual's reference lists them all.\n"
    )


def _path_from(folder: Path, path: Path) -> Path:
    try:
        return Path(os.path.relpath(path, folder))
    except ValueError:  # On Windows no relative path leads to another drive.
        return path


def _months_from(start: pd.Timestamp, panel: Panel) -> int:
    """The months from that of `start` to the panel's last, both included."""
    return (panel.dates[-1].to_period("M") - start.to_period("M")).n + 1


def _lines(table: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
