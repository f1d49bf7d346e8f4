"""The sparse blocks of the solver's program. SciPy takes longer to check such a small matrix than it takes to build."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sigfactor.portfolio.problem import Floats, Mask


class Entries(NamedTuple):
    """A sparse matrix, as the `rows`, the `columns` and the `values` of its entries."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    values: Floats


Block = Entries | Floats
"""A sparse or a dense matrix."""


def diagonal(values: Floats, first_row: int = 0) -> Entries:
    """The matrix with these `values` on the diagonal that starts in the first column, at `first_row`."""
    columns = np.arange(len(values))
    return Entries(first_row + columns, columns, values)


def picking(is_picked: Mask, coefficient: float = 1.0) -> Entries:
    """A row for each variable that `is_picked`, which has this `coefficient` for that variable alone."""
    columns = np.flatnonzero(is_picked)
    return Entries(np.arange(len(columns)), columns, np.full(len(columns), coefficient))


def stacked(is_picked: Mask, coefficients: Floats) -> Entries:
    """As `picking`, but each variable that `is_picked` gets a row for each of the `coefficients`."""
    columns = np.flatnonzero(is_picked).repeat(len(coefficients))
    values = np.tile(coefficients, is_picked.sum())
    rows = np.flatnonzero(values)
    return Entries(rows, columns[rows], values[rows])


def assembled(blocks: list[tuple[int, int, Block]], shape: tuple[int, int]) -> sparse.csc_array:
    """One matrix of this `shape`, from the first row, the first column and the matrix of each of the `blocks`."""
    parts = [diagonal(np.empty(0))]
    for first_row, first_column, block in blocks:
        entries = _entries(block)
        parts.append(Entries(entries.rows + first_row, entries.columns + first_column, entries.values))
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csc_array((values, (rows, columns)), shape)


def _entries(block: Block) -> Entries:
    if isinstance(block, Entries):
        return block
    places = np.flatnonzero(block != 0)
    rows, columns = np.divmod(places, block.shape[1])
    return Entries(rows, columns, block.ravel()[places])
