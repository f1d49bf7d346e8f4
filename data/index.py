"""A stock index in a panel: its members, weights and level. `assembly.indices` loads one from a store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.daily_frames import row_of
from sigfactor.runtime.errors import InputError

Part = TypeVar("Part")
STALE_WEIGHTS = 200
"""Calendar days after which an index has been reviewed, so that its members' values replace its last weights."""


@dataclass(frozen=True, eq=False)
class Index:
    """An index on a panel's days, each as known at that day's close.

    Attributes
    ----------
    name
        The store's name of it.
    frames, series
        Its parts by name: those of dates by symbols, and those by date. The properties below read them.
    """

    name: str
    frames: Mapping[str, pd.DataFrame]
    series: Mapping[str, pd.Series]

    @property
    def members(self) -> pd.DataFrame:
        """True where a stock is a member. Without a list of members, where it has a weight."""
        return self._part(self.frames, "members", "members")

    @property
    def weights(self) -> pd.DataFrame:
        """The latest weights, kept up with prices and members. They sum to one over the listed stocks with bars."""
        return self._part(self.frames, "weights", "members")

    def weights_on(self, day: pd.Timestamp) -> NDArray[Any]:
        """The `weights` of one `day`, by symbol."""
        self._require(self.frames, "weights", "members")
        return row_of(self.frames, "weights", day)

    @property
    def by_value(self) -> pd.Series:
        """True on the days with no recent weights, when `weights` are the members' shares of floating value."""
        return self._part(self.series, "by_value", "members")

    @property
    def age(self) -> pd.Series:
        """The calendar days since the published weights that `weights` rest on; NaN where they rest on none."""
        return self._daily("age", 0.0)

    @property
    def covered(self) -> pd.Series:
        """The share of it that has bars: of its published weight or, where that is stale, of its members."""
        return self._daily("covered", 1.0)

    @property
    def assumed(self) -> pd.Series:
        """The share of `weights` in members with no published weight or market value, which count as the median."""
        return self._daily("assumed", 0.0)

    def _daily(self, name: str, if_whole: float) -> pd.Series:
        """An index that is made by hand, from weights for every day, need not say what they rest on."""
        return self.series[name] if name in self.series else pd.Series(if_whole, self.weights.index)

    @property
    def level(self) -> pd.Series:
        """The published close, NaN on days without one."""
        return self._part(self.series, "level", "levels")

    def _part(self, parts: Mapping[str, Part], name: str, table: str) -> Part:
        self._require(parts, name, table)
        return parts[name]

    def _require(self, parts: Mapping[str, object], name: str, table: str) -> None:
        """Refuse a `name` that its `parts` lack, and say which `table` to ingest for it."""
        if name not in parts:
            command = f"sigfactor ingest {table} FILE --index {self.name}"
            raise InputError(f"The index {self.name} has no {table}. Add them with `{command}`.")
