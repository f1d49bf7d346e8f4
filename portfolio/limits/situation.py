"""What a mandate's rules are made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.backtest import Backtest
from sigfactor.data.panel import Panel
from sigfactor.factors.block import positions
from sigfactor.factors.risk.exposures import Exposures, Styles
from sigfactor.portfolio.problem import Mask

if TYPE_CHECKING:
    from sigfactor.portfolio.mandate import Mandate


@dataclass(frozen=True, eq=False)
class Setup:
    """A `mandate` before any work is done, with the store's `panel`, the `backtest` and the risk model's `styles`."""

    mandate: "Mandate"
    panel: Panel
    backtest: Backtest
    styles: Styles


@dataclass(frozen=True, eq=False)
class Situation:
    """A mandate at one rebalance. The masks are over the stocks that are scored, held or in the benchmark.

    Attributes
    ----------
    mandate, panel, backtest
        The settings and the market.
    date, day
        The close that is known, and the day whose restricted lists count.
    columns
        The positions of those stocks in the panel.
    is_scored, is_instrument
        True for a stock that has a score, and for the hedge and the benchmark's own symbol.
    is_member
        True for a member of the benchmark; None if that is no index.
    exposures
        Those of the risk model at the close.
    has_one_currency
        Whether all the panel's stocks are priced in the same currency.
    equity
        The account's value, if it is known.
    """

    mandate: "Mandate"
    panel: Panel
    backtest: Backtest
    date: pd.Timestamp
    day: pd.Timestamp
    columns: NDArray[np.intp]
    is_scored: Mask
    is_instrument: Mask
    is_member: Mask | None
    exposures: Exposures
    has_one_currency: bool
    equity: float | None

    @cached_property
    def symbols(self) -> pd.Index:
        """The stocks' symbols."""
        return self.panel.symbols[self.columns]

    @cached_property
    def symbol_list(self) -> list[str]:
        """The same, as a list. Pandas is slow to give them one at a time."""
        return list(self.symbols.to_numpy().tolist())

    @cached_property
    def exposure_rows(self) -> NDArray[np.intp]:
        """Each stock's position in `exposures`, or -1 if the risk model does not know it."""
        return positions(self.symbols, self.exposures.symbols)

    @cached_property
    def is_barred_as_st(self) -> Mask:
        """True for a stock under special treatment, unless the mandate may buy those."""
        if self.mandate.buy_st or "is_st" not in self.panel.extras:
            return np.zeros(len(self.columns), bool)
        return self.panel.extras["is_st"].loc[self.date].to_numpy(dtype=bool)[self.columns]
