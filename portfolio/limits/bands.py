"""The limits on sums of weights: all the stocks, each style, each industry and the benchmark's members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sigfactor.portfolio.limits.base import Constraint, Relation, SoftLimit, room_for
from sigfactor.portfolio.limits.situation import Setup, Situation
from sigfactor.portfolio.problem import Floats, Mask, Problem, Reading
from sigfactor.portfolio.sparse_rows import Entries
from sigfactor.runtime.errors import InputError

Width = float | tuple[float, float]
"""How far a value may be from the benchmark's either way, or the least and the most by which it may exceed that."""


@dataclass(frozen=True, eq=False)
class Band(SoftLimit):
    """``low <= rows @ weights <= high``. The `rows` are the `items` by the stocks, and a bound may be infinite."""

    items: Sequence[str]
    rows: Floats
    low: Floats
    high: Floats

    @classmethod
    def around(cls, benchmark: Floats, items: Sequence[str], rows: Floats, widths: Width | list[Width]) -> Self:
        """The band that keeps each of the `items`, with its `rows`, within its `widths` of the `benchmark`'s value."""
        by_item = widths if isinstance(widths, list) else [widths] * len(items)
        below, above = np.array([both_sides(width) for width in by_item]).T
        centre = rows @ benchmark
        return cls(items, rows, centre + below, centre + above)

    def constraints(self, problem: Problem, chosen: Mask, is_elastic: bool) -> Iterator[Constraint]:
        """An equation for each item whose bounds are the same, then the upper bounds, and then the lower ones."""
        is_exact = (self.low == self.high) & (not is_elastic)
        if is_exact.any():
            yield self._on_items(problem, chosen, is_exact, "equal", 1, self.low)
        for sign, bound in ((1, self.high), (-1, self.low)):
            binds = np.isfinite(bound) & ~is_exact
            if binds.any():
                yield self._on_items(problem, chosen, binds, "at_most", sign, bound)

    def _on_items(
        self, problem: Problem, chosen: Mask, is_limited: Mask, relation: Relation, sign: int, bound: Floats
    ) -> Constraint:
        """The rows that hold some items' values to their `bound`, with both sides times a `sign`."""
        rows = self.rows[is_limited]
        rows *= sign
        room = sign * bound[is_limited] - rows @ problem.left_out(chosen)
        return Constraint("weight", relation, room, {"weight": rows.compress(chosen, axis=1)}, rows)

    def reading(self, problem: Problem, weights: Floats) -> Reading:
        """Each item's sum of the `weights`, against its bounds."""
        return Reading(self.name, self.items, self.rows @ weights, self.low, self.high)

    def widened(self, problem: Problem, weights: Floats) -> Self:
        """The band with each bound that the `weights` breach moved just beyond them."""
        values = self.rows @ weights
        return replace(self, low=self.low - room_for(self.low - values), high=self.high + room_for(values - self.high))


class BandByItem(Band):
    """A band whose items `explain` lifts one at a time. Its `subject` has a place for the item's name."""

    def lifted(self, stock: int) -> Iterator[tuple[str, Self | None]]:
        """The band without each item that the `stock` counts in."""
        for item in np.flatnonzero(self.rows[:, stock]):
            low = self.low.copy()
            high = self.high.copy()
            low[item] = -np.inf
            high[item] = np.inf
            yield self.subject.format(self.items[int(item)]), replace(self, low=low, high=high)


@dataclass(frozen=True, eq=False)
class Invested(Band):
    """The sum of all the weights, which leaves a `buffer` of cash."""

    buffer: float = 0.0

    name = "invested"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self:
        """The limit on the sum of the weights: one less the cash buffer, or zero in a market-neutral portfolio."""
        mandate = situation.mandate
        total = np.array([0.0 if mandate.market_neutral else 1.0 - mandate.cash])
        return cls(["all stocks"], np.ones((1, len(problem.held))), total, total, mandate.cash)

    @property
    def cash_kept(self) -> float:
        """The cash buffer, as a share of the equity."""
        return self.buffer

    def in_lots(self, lots: Floats, idle_cash: float) -> Self:
        """The limit with a lower floor, so that an account with up to `idle_cash` counts as fully invested."""
        return replace(self, low=self.low - idle_cash)


@dataclass(frozen=True, eq=False)
class StyleBand(BandByItem):
    """How far each style may be from the benchmark's, in standard deviations.

    If all the styles are factors of the risk model, `factors` has their columns in the problem's exposures.
    """

    factors: NDArray[np.intp] | None = None

    name = "styles"
    subject = "the style {}"
    form = ".3f"

    @classmethod
    def check(cls, setup: Setup) -> list[str]:
        """Refuse a style that the mandate names but that has no data. Return a note if size cannot be limited."""
        styles = setup.styles
        widths = setup.mandate.styles
        named = sorted(widths.keys() - {"others"}) if isinstance(widths, dict) else []
        for name in named:
            if name in styles.absent and "styles" in setup.mandate.model_fields_set:
                raise _no_data(f"the style {name}")
        if "size" in styles.absent:
            return ["The store has no market values, so size has no limit."]
        return []

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The band on the limited styles, if any. A stock that the risk model lacks has the average of each style."""
        exposures = situation.exposures
        given = {name: situation.mandate.style_limit(name) for name in exposures.names}
        widths = {name: width for name, width in given.items() if width is not None}
        limited = list(widths)
        if not limited:
            return None
        with_average = np.vstack([exposures.styles, exposures.styles.mean(axis=0)])
        by_style = with_average.T[[exposures.names.index(name) for name in limited]]
        rows = by_style.take(situation.exposure_rows, axis=1)
        band = cls.around(problem.benchmark, limited, rows, list(widths.values()))
        factors = exposures.factors
        if not set(limited) <= set(factors):
            return band
        return replace(band, factors=np.array([factors.index(name) for name in limited]))

    def _on_items(
        self, problem: Problem, chosen: Mask, is_limited: Mask, relation: Relation, sign: int, bound: Floats
    ) -> Constraint:
        """Rows on the factors' variables. The solver's time grows with the square of the rows that a stock is in."""
        if self.factors is None:
            return super()._on_items(problem, chosen, is_limited, relation, sign, bound)
        room = sign * (bound - self.rows @ problem.benchmark)[is_limited]
        entries = Entries(np.arange(len(room)), self.factors[is_limited], np.full(len(room), float(sign)))
        return Constraint("exposure", relation, room, {"exposure": entries})


class IndustryBand(BandByItem):
    """How far each industry's weight may be from the benchmark's."""

    name = "industry"
    subject = "its industry, {}"

    @classmethod
    def check(cls, setup: Setup) -> list[str]:
        """Refuse a limit that the user set on a store without industries. The default limit only gets a note.

        So does a named industry that no stock is in any more, as after the vendor has renamed it.
        """
        industries = setup.panel.industries
        if industries is not None:
            widths = setup.mandate.industry
            named = widths if isinstance(widths, dict) else {}
            in_use = set(industries.codes.iloc[-1][setup.panel.traded.iloc[-1]])
            empty = [name for code, name in enumerate(map(str, industries.names)) if code not in in_use]
            return [f"No stock is in the industry {name} now, so it limits nothing." for name in empty if name in named]
        if "industry" in setup.mandate.model_fields_set:
            raise _no_data("industries")
        return ["The store has no industries, so they have no limit."]

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The band on each industry, if there are any. The stocks whose industry is unknown count as one more."""
        labels = situation.exposures.labels
        if not labels:
            return None
        codes = np.append(situation.exposures.codes, -1)[situation.exposure_rows]
        is_inside = codes == np.arange(-1, len(labels))[:, None]
        items = ["unknown", *labels]
        widths = [situation.mandate.industry_limit(name) for name in items]
        return cls.around(problem.benchmark, items, is_inside.astype(float), widths)


class Members(Band):
    """The least that is held in the members of the benchmark."""

    name = "members"
    subject = "the share held in members"

    @classmethod
    def at_rebalance(cls, situation: Situation, problem: Problem) -> Self | None:
        """The limit for one rebalance, if the benchmark is an index."""
        mandate = situation.mandate
        if situation.is_member is None or not mandate.members:
            return None
        rows = situation.is_member[None].astype(float)
        return cls([mandate.benchmark], rows, np.array([mandate.members]), np.array([np.inf]))


def both_sides(width: Width) -> tuple[float, float]:
    """The least and the most active value that a `width` allows."""
    return width if isinstance(width, tuple) else (-width, width)


def _no_data(subject: str) -> InputError:
    return InputError(f"It limits {subject}, for which the store has no data. Ingest that, or remove the limit.")
