"""Strategies side by side, and the files that record them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from sigfactor.backtest.ledger.account import Ledger
from sigfactor.backtest.ledger.layers import Layers, holding_end
from sigfactor.backtest.ledger.policy import Policy
from sigfactor.backtest.measures.comparison import ComparisonTables
from sigfactor.backtest.measures.coverage import period_rows
from sigfactor.backtest.measures.suspects import require_unmoved
from sigfactor.backtest.measures.verdict import Margins
from sigfactor.backtest.report import comparison as comparison_report
from sigfactor.backtest.report.conclusion import findings, with_figures
from sigfactor.backtest.report.opening import Opening
from sigfactor.backtest.report.page import Section, embed, render, write_csv
from sigfactor.backtest.settings import Backtest
from sigfactor.data.market.calendars import period_ends
from sigfactor.data.store import StoreOrPanel
from sigfactor.factors.timing import HORIZONS
from sigfactor.runtime.checkpoints import NO_CHECKPOINTS, Checkpoints
from sigfactor.runtime.errors import InputError

_TITLE = "Strategy comparison"


def compare(
    scores: Mapping[str, pd.DataFrame],
    panel: StoreOrPanel | Ledger,
    backtest: Backtest | None = None,
    *,
    horizon: int = HORIZONS["monthly"],
    baseline: str = "equal",
    warmup: Mapping[str, pd.DatetimeIndex] | None = None,
    seeds: Mapping[str, Sequence[pd.DataFrame]] | None = None,
    baskets: Mapping[str, pd.DataFrame] | None = None,
    policies: Mapping[str, Policy] | None = None,
    trials: int = 1,
    margins: Margins | None = None,
    on_each_date: bool = False,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
) -> "Comparison":
    """Backtest each score, and judge them on common dates.

    Parameters
    ----------
    scores
        By strategy: rebalance dates by symbols, NaN outside the universe. Baskets are formed on each of those dates,
        unless `backtest` sets ``rebalance``: then on each period's end, from the last score of the period.
    panel, backtest
        The market, and how baskets are formed and traded. Given a `Ledger`, it reuses that one's prepared prices and
        its checkpoints, and by default its settings.
    horizon
        Trading days that the RankIC's return spans, from the day of the trade.
    baseline
        The strategy that each other one is tested against, if it is among `scores`.
    warmup
        Dates of a strategy that are traded and flagged, but never judged.
    seeds
        The scores that each member of a strategy's ensemble gives alone.
    baskets
        Signed weights of the strategies that form their own baskets. A row of zeros sells everything. On a date with
        no row, or with only NaN, the previous basket is kept.
    policies
        The `Policy` that trades a strategy's score, in place of quantile baskets.
    trials
        How many strategies have been tried on this data, for the deflated Sharpe ratio.
    margins
        Within which a strategy is called the same as the baseline.
    on_each_date
        Form baskets on each date of the scores, even if `backtest` sets ``rebalance``.
    checkpoints
        Where a rebuild keeps the earlier years' accounts and RankICs. No result depends on it.

    Raises
    ------
    InputError
        A price step that nothing explains would move a headline figure.
    """
    if isinstance(panel, Ledger):
        ledger = panel.under(backtest or panel.backtest)
    else:
        ledger = Ledger(panel, backtest, checkpoints)
    panel = ledger.panel
    warmup = warmup or {}
    seeds = seeds or {}
    baskets = baskets or {}
    policies = policies or {}
    for name in policies:
        if name not in scores or name in baskets:
            raise InputError(f"The policy '{name}' needs a score of that name, and one with no baskets of its own.")
    for name, score in scores.items():
        strays = score.index.difference(panel.dates)
        if len(strays):
            raise InputError(f"{name} has a score on {strays[0]}, which is not a trading day of the store.")
    rows = {name: _rebalance_rows(score, ledger, on_each_date) for name, score in scores.items()}
    rebalances = panel.dates[panel.dates.isin([date for scored_on in rows.values() for date in scored_on.index])]

    def moved(name: str, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.reindex(pd.Index(rows[name])).set_axis(rows[name].index)

    warmup = {name: pd.DatetimeIndex(rows[name].index[rows[name].isin(warmup.get(name, []))]) for name in rows}
    seeds = {name: [moved(name, score) for score in seeds.get(name, ())] for name in rows}
    layers = {}
    for name, score in scores.items():
        end = holding_end(ledger, rebalances, rows[name].index[-1]) if len(rows[name]) else panel.dates[-1]
        weights_or_policy = moved(name, baskets[name]) if name in baskets else policies.get(name)
        layers[name] = Layers(moved(name, score), ledger, end, weights_or_policy)
    if not any(len(strategy.baskets.dates) for strategy in layers.values()):
        fewest = max(ledger.backtest.quantiles, ledger.backtest.min_stocks)
        raise InputError(
            f"No date can be ranked: each is constant or has fewer than {fewest} stocks with a score. "
            "Check the scores, widen the universe or ask for fewer quantiles."
        )
    comparison = Comparison(
        ledger, layers, rebalances, horizon, baseline, warmup, seeds, max(trials, len(scores)), margins or Margins()
    )
    require_unmoved(comparison)
    return comparison


def _rebalance_rows(score: pd.DataFrame, ledger: Ledger, on_each_date: bool) -> pd.Series:
    """By rebalance date, the date of the score that is traded. A period's end that has no values is still one."""
    panel = ledger.panel
    backtest = ledger.backtest
    dates = panel.dates[panel.dates.isin(score.index)].to_series()
    if on_each_date or "rebalance" not in backtest.model_fields_set:
        return dates
    ends = dates[dates.isin(period_ends(panel.dates, backtest.rebalance, panel.market))]
    return period_rows(score, panel, backtest.rebalance).combine_first(ends) if len(score) else ends


class Comparison(ComparisonTables):
    """The result of `compare`: its tables, their report and their files."""

    @cached_property
    def findings(self) -> Opening:
        """The parts of `conclusion`, as the report lays them out."""
        return findings(self)

    @property
    def conclusion(self) -> str:
        """The findings, in a few short paragraphs."""
        return self.findings.text

    def sections(self) -> list[Section]:
        """The report's sections, ending with the data's limits and the conventions."""
        return comparison_report.sections(self)

    def to_html(
        self,
        extra_sections: Sequence[Section] = (),
        title: str = _TITLE,
        notes: Sequence[str] = (),
        *,
        first_sections: Sequence[Section] = (),
        top: Opening | None = None,
    ) -> str:
        """The report as one self-contained page.

        Parameters
        ----------
        extra_sections, first_sections
            They come before its last section, and before its first.
        title
            The heading.
        notes
            More caveats for the top of the page.
        top
            What the page opens with; by default the figures and the chart of the strategy with the best RankIC.
        """
        *own_sections, last = self.sections()
        sections = [*first_sections, *own_sections, *extra_sections, last]
        top = top or with_figures(self.findings, self)
        top = replace(top, caveats=list(dict.fromkeys([*top.caveats, *notes])))
        return render(title, top, sections, self.ledger.panel.simulated)

    def write(self, folder: str | Path, extra_sections: Sequence[Section] = (), title: str = _TITLE) -> None:
        """Write report.html, with a `title` and any `extra_sections`, and all of `write_tables` to a `folder`."""
        self.write_tables(folder)
        (Path(folder) / "report.html").write_text(self.to_html(extra_sections, title), encoding="utf-8")

    def write_tables(self, folder: str | Path) -> None:
        """Write the summary, baskets, orders and any verdicts as CSV, and the scores and returns, to a `folder`."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in (("summary", self.summary), ("baskets", self.baskets), ("orders", self.orders)):
            write_csv(table, folder / f"{name}.csv")
        if len(self.verdicts):
            write_csv(self.verdicts.reset_index(), folder / "verdicts.csv")
        self.scores.to_parquet(folder / "scores.parquet", index=False)
        self.returns.to_parquet(folder / "returns.parquet", index=False)

    def __repr__(self) -> str:
        return self.conclusion

    def _repr_html_(self) -> str:
        return embed(self.to_html())
