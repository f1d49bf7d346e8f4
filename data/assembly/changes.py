"""A grid that seldom changes from one day to the next, such as a flag or a quarterly figure, kept as its changes."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigfactor.data.assembly.axes import cells_of


def as_changes(grid: NDArray[Any], most_share: float = 1.0) -> dict[str, NDArray[Any]] | None:
    """A `grid`'s first row, and each cell whose bits differ from those above it.

    Parameters
    ----------
    grid
        Days by companies, of numbers or flags.
    most_share
        The result is None if more than this share of the cells change.

    Examples
    --------
    >>> from_changes(as_changes(np.array([[1.0, np.nan], [1.0, 2.0], [3.0, 2.0]]))).tolist()
    [[1.0, nan], [1.0, 2.0], [3.0, 2.0]]
    """
    bits = grid.view(f"u{grid.itemsize}")
    differs = bits[1:] != bits[:-1]
    if np.count_nonzero(differs) > most_share * grid.size:
        return None
    rows_above, columns = cells_of(differs)
    return {
        "first": grid[0],
        "starts": np.searchsorted(rows_above, np.arange(len(grid))),
        "columns": columns.astype(np.min_scalar_type(grid.shape[1])),
        "values": grid[rows_above + 1, columns],
    }


def row_from_changes(changes: Mapping[str, NDArray[Any]], row: int) -> NDArray[Any]:
    """One `row` of `from_changes`, without the memory and the time that the others take."""
    stop = changes["starts"][row]
    latest_changes = np.full(len(changes["first"]), -1)
    np.maximum.at(latest_changes, changes["columns"][:stop], np.arange(stop))
    has_changed = latest_changes >= 0
    values = changes["first"].copy()
    values[has_changed] = changes["values"][latest_changes[has_changed]]
    return values


def from_changes(changes: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """The grid of which `as_changes` gave these `changes`."""
    columns = changes["columns"].astype(np.intp)
    values = changes["values"]
    latest = changes["first"].copy()
    grid = np.empty((len(changes["starts"]), len(latest)), latest.dtype)
    grid[0] = latest
    for row, (start, stop) in enumerate(pairwise(changes["starts"].tolist()), 1):
        latest[columns[start:stop]] = values[start:stop]
        grid[row] = latest
    return grid
