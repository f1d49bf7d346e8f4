"""The market as one study sees it: its panel, its dates and its universe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.backtest.ledger.benchmark import is_benchmark
from sigfactor.combine import Combiner
from sigfactor.data.panel import Panel
from sigfactor.data.store import Store
from sigfactor.factors import Factor, WalkForward
from sigfactor.factors.risk.exposures import STYLE, Styles, with_styles
from sigfactor.pipeline.study.settings import Study
from sigfactor.portfolio.benchmark import instruments
from sigfactor.portfolio.checking import check_mandate
from sigfactor.runtime.errors import about
from sigfactor.runtime.user_files import UserFiles

GivenFactor = Callable[[Store], pd.DataFrame | pd.Series] | Factor | str | Mapping[str, str]
"""A user-defined factor: a function from a store to dates by symbols or to long rows, a `Factor`, or formulas."""


@dataclass(frozen=True, eq=False)
class Scope:
    """A study, its user-defined parts, and the store as the study may see it.

    Attributes
    ----------
    study, store
        The settings, and the data.
    given_factors, given_combiners
        The user's factors and learners that were given as Python objects, by name.
    files
        Runs each of the user's files once.
    scores_last_day
        Whether the store's last day is scored as one more rebalance, on which no learner refits for that reason.
    """

    study: Study
    store: Store
    given_factors: Mapping[str, GivenFactor] = field(default_factory=dict)
    given_combiners: Mapping[str, Combiner] = field(default_factory=dict)
    files: UserFiles = field(default_factory=UserFiles)
    scores_last_day: bool = False

    @cached_property
    def own_learners(self) -> dict[str, Combiner]:
        """The learners in the user's files, and those that were given as objects."""
        shared = self.study.shared
        declared = {name: model for name, model in self.study.declarations.items() if model.is_own}
        loaded = {name: model.learner(shared, self.files) for name, model in declared.items()}
        given = {name: learner.in_study(shared) for name, learner in self.given_combiners.items()}
        return loaded | given

    @cached_property
    def _every_learner(self) -> dict[str, Combiner]:
        return self.study.learners | self.own_learners

    @cached_property
    def panel(self) -> Panel:
        """The store's daily data, with the risk model's styles if the scores read them."""
        return with_styles(self._market, self.styles, self.dates) if self.reads_styles else self._market

    @cached_property
    def _market(self) -> Panel:
        universe = self.study.universe
        panel = self.store.panel.by_scheme(self.study.industries).scoring(universe.kinds, universe.currency)
        return panel.not_scoring(self._is_instrument)

    @cached_property
    def _is_instrument(self) -> NDArray[np.bool_]:
        """True for the symbols that are a benchmark or a hedge."""
        panel = self.store.panel
        is_instrument = is_benchmark(panel, self.study.backtest)
        for name, mandate in self.study.portfolios.items():
            with about(f"portfolios.{name}"):
                is_instrument = is_instrument | instruments(mandate, panel)
        return is_instrument

    @cached_property
    def styles(self) -> Styles:
        """The styles of the study's risk model."""
        return Styles(self._market, self.study.risk.styles, self.study.universe)

    @property
    def reads_styles(self) -> bool:
        """Whether its scores may depend on the risk model."""
        reads = (learner.reads(self.study.backtest) for learner in self._every_learner.values())
        return any(STYLE in fields for fields in (self.study.preprocess.fields, *reads))

    @cached_property
    def portfolio_notes(self) -> list[str]:
        """What the mandates must do without. One that the store cannot serve is refused."""
        notes = []
        for name, mandate in self.study.portfolios.items():
            with about(f"portfolios.{name}"):
                notes += check_mandate(mandate, self.panel, self.study.backtest, self.styles)
        return list(dict.fromkeys(notes))

    @cached_property
    def schedule(self) -> WalkForward:
        """The study's schedule, with the horizon that its rebalancing implies unless it sets one."""
        return self.study.resolved().schedule

    @cached_property
    def period_ends(self) -> pd.DatetimeIndex:
        """The last day of each of the study's periods that has finished."""
        return self.study.timing.rebalances(self._market)

    @cached_property
    def rebalances(self) -> pd.DatetimeIndex:
        """The days on which baskets are formed."""
        if self.scores_last_day:
            return self.period_ends.union(self._market.dates[-1:])
        return self.period_ends

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """The days on which factors are computed: those that models train on, and those that baskets are formed on."""
        return self._with_samples(self.rebalances)

    def _with_samples(self, dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
        calendar = self._market.dates
        return calendar[calendar.isin(self.schedule.sample_dates(calendar)) | calendar.isin(dates)]

    def may_refit_on(self, learner: Combiner) -> pd.DatetimeIndex:
        """The days on which a `learner` may refit, which are the same whether or not the last day is scored."""
        return learner.scoring_dates(self._with_samples(self.period_ends), self.period_ends)

    @cached_property
    def universe(self) -> pd.DataFrame:
        """Who may be scored on each of `dates`."""
        return self.daily_universe.loc[self.dates]

    @cached_property
    def daily_universe(self) -> pd.DataFrame:
        """Who may be scored on each day. A benchmark's own symbol never is, nor is a hedge."""
        return self.study.universe.mask(self.panel) & ~self._is_instrument[None, :]

    def since(self, factor: Factor) -> pd.Timestamp:
        """When the data of a `factor` begin. Intraday bars may begin long after daily ones."""
        return (self.store.intraday_since if factor.reads_store else None) or self.panel.dates[0]

    def first_day(self, lookback: int | None, dates: pd.DatetimeIndex) -> int:
        """The position in the calendar of the first day that is read for `dates`, with this `lookback`."""
        return 0 if lookback is None else max(0, int(self.panel.dates.searchsorted(dates[0])) - lookback)
