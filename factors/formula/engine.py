"""Running formulas' steps over a panel.

The days go by in tiles that fit the processor's cache, and every step takes its turn at a tile. A step starts only as
early as its readers need, and one that no window reads is computed on the wanted days alone. Windows of one family over
the same series share a pass. Each thread takes a span of the days.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sigfactor.factors.bars import Floats, Integers
from sigfactor.factors.formula.compiler import Formula, window_days
from sigfactor.factors.formula.kernels.across import ACROSS
from sigfactor.factors.formula.kernels.pointwise import POINTWISE
from sigfactor.factors.formula.kernels.reductions import LANES, Reduce
from sigfactor.factors.formula.kernels.rolling import advance, empty_rings, smooth
from sigfactor.factors.formula.kernels.running import accumulate, empty_state
from sigfactor.factors.formula.schedule import WINDOWS, Schedule
from sigfactor.factors.formula.sources import Sources
from sigfactor.factors.formula.terms import Step
from sigfactor.factors.lanes import WIDTH, aligned, on_huge_pages
from sigfactor.runtime.compiled import compiled

_TILE_CELLS = 64_000
_FEWEST_ROWS = 16
_FEWEST_ROWS_WITH_GAPS = 40
"""The same when some days are not wanted. With every fifth, a tile then has the eight that are ranked at once."""
_WINDOW_BYTES = 256 * 2**20
"""The most bytes that one thread's windows may hold. Formulas that need more are run in batches."""
_SHORTEST_SPAN = 120
"""The fewest days that are worth a thread, which must first fill its windows."""
_BYTES_OF_A_VALUE = 8
_WindowKernel = Callable[[Integers, int], None]
"""Takes in a tile of days, given each day's row in the result or -1, and the number of the first day."""


def run(
    formulas: Sequence[Formula], sources: Sources, rows: Integers, threads: int, every_stock: bool
) -> dict[str, Floats]:
    """Each formula's values by its key, as the wanted days by the panel's stocks.

    Parameters
    ----------
    formulas, sources
        The formulas, and the panel that they read.
    rows
        The wanted days, as increasing rows of the panel.
    threads
        The most that are used. The result does not depend on it.
    every_stock
        Whether a stock has a value on a day on which it did not trade.
    """
    stocks = sources.traded.shape[1]
    results = {formula.key: on_huge_pages(len(rows), stocks) for formula in formulas}
    if not len(rows):
        return results
    count = max(1, min(threads, (rows[-1] - rows[0]) // _SHORTEST_SPAN))
    traded = np.ascontiguousarray(sources.traded[rows])
    spans = _spans(traded, count)
    is_given = np.ones_like(traded) if every_stock else traded
    is_daily = rows[-1] - rows[0] + 1 == len(rows)

    def run_span(schedule: Schedule, span: slice) -> None:
        own_results = {key: results[key][span] for key in schedule.roots}
        _Stream(schedule, sources, rows[span], is_given[span], own_results).run()

    with ThreadPoolExecutor(count) as pool:
        apply = pool.map if count > 1 else map
        for steps, roots in _batches(formulas, stocks):
            schedule = Schedule(steps, roots, is_daily)
            list(apply(partial(run_span, schedule), spans))
    return results


def _spans(traded: NDArray[np.bool_], count: int) -> list[slice]:
    """The wanted days in `count` spans of equal work. Later days have more stocks, so their spans are shorter."""
    days, stocks = traded.shape
    work = np.cumsum(traded.sum(axis=1) + stocks)
    inner_cuts = np.searchsorted(work, work[-1] * np.arange(1, count) / count)
    cuts = np.unique([0, *inner_cuts, days])
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def _batches(formulas: Sequence[Formula], stocks: int) -> Iterator[tuple[dict[str, Step], set[str]]]:
    """The steps and the keys of as many formulas at a time as fill `_WINDOW_BYTES`."""
    steps: dict[str, Step] = {}
    roots: set[str] = set()
    days = 0
    for formula in formulas:
        days += sum(window_days(step) for key, step in formula.steps.items() if key not in steps)
        steps |= formula.steps
        roots.add(formula.key)
        if _BYTES_OF_A_VALUE * days * stocks > _WINDOW_BYTES:
            yield steps, roots
            steps = {}
            roots = set()
            days = 0
    if roots:
        yield steps, roots


class _Turn(NamedTuple):
    """A step, with its entries in a `Schedule`.

    Attributes
    ----------
    is_packed
        Whether its tile has only the wanted days.
    early, earliest
        How many days before the first wanted one it gives values, and how many before it starts to take in its inputs.
    window
        Its kernel, if it is the first of some windows that are worked out together.
    """

    key: str
    step: Step
    tile: Floats
    is_packed: bool
    early: float
    earliest: float
    window: _WindowKernel | None


class _Stream:
    """One thread's pass over its `rows`, which fills the `results` for the cells that are `is_given`."""

    def __init__(
        self,
        schedule: Schedule,
        sources: Sources,
        rows: Integers,
        is_given: NDArray[np.bool_],
        results: Mapping[str, Floats],
    ) -> None:
        self.schedule = schedule
        self.sources = sources
        self.rows = rows
        self.is_given = is_given
        self.results = results
        self.stocks = sources.traded.shape[1]
        self.width = math.ceil(self.stocks / LANES) * LANES
        fewest_rows = _FEWEST_ROWS if schedule.is_daily else _FEWEST_ROWS_WITH_GAPS
        self.height = max(fewest_rows, WIDTH * round(_TILE_CELLS / self.width / WIDTH))
        self.cells = self.height * self.width
        self.pool = aligned(schedule.size * self.cells)
        self.tiles = self.pool.reshape(-1, self.height, self.width)
        self.turns = [self._turn(key, step) for key, step in schedule.steps.items()]

    def run(self) -> None:
        earliest = max(self.schedule.early.values(), default=0)
        first = int(max(0, self.rows[0] - earliest))
        end = self.rows[-1] + 1
        with np.errstate(all="ignore"):
            for start in range(first, end, self.height):
                self._run_tile(slice(start, min(start + self.height, end)))

    def _run_tile(self, days: slice) -> None:
        result_rows = slice(*np.searchsorted(self.rows, [days.start, days.stop]))
        wanted = self.rows[result_rows]
        all_rows = np.arange(days.stop - days.start)
        wanted_rows = wanted - days.start
        # For each day, its row in a tile of the wanted days alone, or -1.
        packed_rows = np.full(len(all_rows), -1)
        packed_rows[wanted_rows] = np.arange(len(wanted))
        days_to_first_wanted = int(self.rows[0]) - days.stop
        first_day = self.sources.first_day + days.start
        values: dict[str, Floats] = {}
        for key, step, tile, is_packed, early, earliest, window in self.turns:
            if days_to_first_wanted >= earliest or (is_packed and not len(wanted) and not window):
                continue
            out = tile[: len(wanted if is_packed else all_rows)]
            values[key] = out
            if step.op in POINTWISE:
                POINTWISE[step.op](*[values[source] for source in step.inputs], out=out)
            elif window:
                window(packed_rows if is_packed or days_to_first_wanted >= early else all_rows, first_day)
            elif step.op in ACROSS:
                ACROSS[step.op](*[values[source] for source in step.inputs], out)
            elif step.op == "pick":
                np.take(values[step.inputs[0]], wanted_rows, axis=0, out=out, mode="clip")  # "raise" makes a copy.
            elif step.op not in WINDOWS:
                self.sources.read(key, step, wanted if is_packed else days, out)
                # The columns that only fill up the last lanes have no values, and no ex-dates.
                out[:, self.stocks :] = 1.0 if step.op == "scale" else np.nan
            if key in self.results and len(wanted):
                taken = all_rows[: len(wanted)] if is_packed else wanted_rows
                _emit(out, taken, self.is_given[result_rows], self.results[key][result_rows])

    def _turn(self, key: str, step: Step) -> _Turn:
        schedule = self.schedule
        tile = self.tiles[schedule.slots[key]]
        is_packed = key not in schedule.early
        together = schedule.together.get(key)
        if together is None or key != together[0]:
            early = schedule.early.get(key, 0)
            return _Turn(key, step, tile, is_packed, early, early, None)
        early = max(schedule.early.get(member, 0) for member in together)
        earliest = max(schedule.early.get(member, 0) + schedule.steps[member].days for member in together)
        return _Turn(key, step, tile, is_packed, early, earliest, self._window(together))

    def _window(self, together: list[str]) -> _WindowKernel:
        """The kernel of the windows that have these keys, with the state that it keeps from tile to tile."""
        steps = [self.schedule.steps[key] for key in together]
        targets = [self.schedule.slots[key] * self.cells for key in together]
        longest = steps[-1]
        positions, *settings = longest.settings
        starts = [self.schedule.slots[source] * self.cells for source in longest.inputs]
        # A position of -1, for a part that a series lacks, picks the offset -1 at the end.
        inputs = np.array([*starts, -1])[np.array(positions)]
        pool = self.pool
        if longest.op == "smoothed":
            averages = aligned(2, 2, self.width)
            return lambda rows, day: smooth(pool, inputs, targets[0], rows, averages, day, *settings)
        if longest.op == "running":
            so_far = empty_state(self.width)
            return lambda rows, _day: accumulate(pool, inputs, targets[0], rows, so_far, *settings)
        outputs = []
        parameters = []
        for step, target in zip(steps, targets, strict=True):
            _, kind, days, least, parameter = step.settings
            outputs.append((kind, days, least, target))
            parameters.append(parameter)
        rings = empty_rings(Reduce(kind), len(inputs), days, self.width)
        return partial(advance, pool, inputs, np.array(outputs), np.array(parameters), rings)


@compiled(nogil=True, _nrt=False)
def _emit(tile: Floats, taken: Integers, is_given: NDArray[np.bool_], out: Floats) -> None:
    """Copy a tile's `taken` rows to `out`, with NaN where a value is infinite or not `is_given`."""
    for row in range(len(out)):
        values = tile[taken[row]]
        has_value = is_given[row]
        result = out[row]
        for stock in range(len(result)):
            result[stock] = values[stock] if has_value[stock] & np.isfinite(values[stock]) else np.nan
