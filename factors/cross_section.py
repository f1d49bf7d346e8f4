"""Operators across the stocks of each date.

Frames are dates by symbols. NaN and infinite values count as absent. Sums run over the present values in order, so a
column for a stock that lists later changes no earlier result, not even in the last bit.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from sigfactor.data.assembly.axes import read_only
from sigfactor.data.category import Category, Groups
from sigfactor.factors.rank_keys import write_ranks, write_sort_keys
from sigfactor.factors.sorting import sort_rows
from sigfactor.runtime.compiled import compiled

Matrix = NDArray[np.float64]

_FLAT = 1e-12
"""A spread this small, relative to the values, is rounding noise around a constant."""
_SMALLEST_INDUSTRY = 3
_ROWS = 16
"""The number of dates that are sorted together, so that their order stays in the processor's cache."""

MIN_STOCKS = 5
"""A date with fewer stocks than this is neither learned from nor scored."""


def ranks(values: NDArray[Any], out: Matrix | None = None, *, as_share: bool = False) -> Matrix:
    """Ranks from 1 along each row, with ties averaged.

    Parameters
    ----------
    values
        Dates by stocks. An absent value has no rank.
    out
        An array of the same shape to write the ranks into. By default a new one is made.
    as_share
        Whether to divide each rank by the number of values in its row.

    Examples
    --------
    >>> ranks(np.array([[5.0, np.nan, 1.0, 5.0]]))
    array([[2.5, nan, 1. , 2.5]])
    """
    values = np.require(values, np.float64, ["C", "W"])
    if out is None:
        out = np.empty_like(values)
    keys = np.empty((_ROWS, values.shape[1]), np.int64)
    counts = np.empty(_ROWS, np.int64)
    column_bits = 2 ** values.shape[1].bit_length() - 1
    for first in range(0, len(values), _ROWS):
        rows = values[first : first + _ROWS]
        longest = write_sort_keys(rows, column_bits, keys, counts)
        sort_rows(keys[: len(rows)], longest)
        write_ranks(rows, column_bits, keys, counts, as_share, out[first : first + _ROWS])
    return out


def gaussian_ranks(values: NDArray[Any]) -> Matrix:
    """The ranks along each row of `values`, mapped to quantiles of the standard normal distribution."""
    rank = ranks(values)
    count = np.maximum(np.isfinite(rank).sum(axis=1, keepdims=True), 1)
    result: Matrix = ndtri((rank - 0.5) / count)
    return result


def rank_gauss(frame: pd.DataFrame) -> pd.DataFrame:
    """The `gaussian_ranks` of each date of `frame`. A date on which all stocks tie has no ranking, and becomes NaN."""
    values = gaussian_ranks(_values(frame))
    has_ranking = (np.abs(values) > 0).any(axis=1)
    values[~has_ranking] = np.nan
    return _like(frame, values)


def zscore(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each date of `frame` a mean of 0 and a population standard deviation of 1. A constant date becomes NaN."""
    values = _values(frame)
    for row in values:
        _standardise(row)
    return _like(frame, values)


def winsorize(frame: pd.DataFrame, deviations: float = 5.0) -> pd.DataFrame:
    """Clip each date of `frame` to its median, plus or minus `deviations` times its median absolute deviation.

    A date on which most stocks tie has no such deviation, and is left as it is.
    """
    values = _values(frame)
    median = medians(values)
    reach = deviations * medians(np.abs(values - median))
    reach[~(reach > 0)] = np.inf
    return _like(frame, np.clip(values, median - reach, median + reach, out=values))


def residualize(frame: pd.DataFrame, others: Sequence[pd.DataFrame] = (), groups: Groups | None = None) -> pd.DataFrame:
    """What is left of each date after least squares on other frames and on the means of groups.

    No stock is dropped. A date that is explained in full becomes NaN.

    Parameters
    ----------
    frame
        The values to explain.
    others
        The regressors. A missing value counts as average.
    groups
        Each stock's group, such as its industry. A stock with no group, or in one of fewer than three, is measured
        against the whole market.
    """
    values = _values(frame)
    regressors = [other.reindex_like(frame).to_numpy(np.float64) for other in others]
    codes = np.broadcast_to(-1, frame.shape) if groups is None else Category.aligned(groups, frame).codes.to_numpy()
    residuals = np.full(frame.shape, np.nan)
    for row, present in enumerate(np.isfinite(values)):
        if not present.any():
            continue
        series = np.array([values[row], *(regressor[row] for regressor in regressors)])
        centred = _centred(series, np.flatnonzero(present), codes[row].astype(np.intp))
        residual = centred[0]
        if regressors:
            design = centred[1:].T
            slopes = np.linalg.lstsq(design, residual)[0]
            residual = residual - design @ slopes
        if np.abs(residual).max() > _FLAT * np.abs(values[row, present]).max():
            residuals[row, present] = residual
    return _like(frame, residuals)


def neutralize(
    frame: pd.DataFrame,
    industry: Groups | None = None,
    size: pd.DataFrame | None = None,
    others: Sequence[pd.DataFrame] = (),
) -> pd.DataFrame:
    """Remove industry means, and the exposures to size and to other factors, as `residualize` does.

    Parameters
    ----------
    frame
        The values to neutralise.
    industry
        Each stock's industry.
    size
        Market values, of which the logarithm is the regressor.
    others
        Further regressors.
    """
    regressors = list(others)
    if size is not None:
        size = size.reindex(frame.index)
        regressors.insert(0, size.where(size > 0).apply(np.log))
    return residualize(frame, regressors, industry)


def row_correlation(left: NDArray[Any], right: NDArray[Any], min_stocks: int = 3) -> Matrix:
    """Pearson's correlation of each row of `left` with that of `right`, over the stocks that are present in both.

    It is NaN for a constant row, and for one with fewer than `min_stocks` such stocks.
    """
    left, right = np.broadcast_arrays(left, right)
    result: Matrix = _correlate(_copy_finite(left), _copy_finite(right), min_stocks)
    return result


def rank_ic(score: pd.DataFrame, returns: pd.DataFrame, min_stocks: int = 3) -> pd.Series:
    """Spearman's correlation of `score` with `returns` on each of the score's dates, over the stocks that have both.

    It is NaN on a date with fewer than `min_stocks` such stocks.
    """
    left = read_only(score.to_numpy(np.float64))
    right = read_only(returns.reindex(index=score.index, columns=score.columns).to_numpy(np.float64))
    correlations = np.empty(len(left))
    pairs = np.empty((2, _ROWS, left.shape[1]))
    for first in range(0, len(left), _ROWS):
        dates = slice(first, first + _ROWS)
        count = len(left[dates])
        longest = _write_pairs(left[dates], right[dates], pairs)
        left_ranks, right_ranks = (ranks(side[:count, : max(longest, 1)]) for side in pairs)
        correlations[dates] = _correlate(left_ranks, right_ranks, min_stocks)
    return pd.Series(correlations, index=score.index, name="rank_ic")


def _values(frame: pd.DataFrame) -> Matrix:
    return _copy_finite(frame.to_numpy(dtype=np.float64))


def _copy_finite(values: NDArray[Any]) -> Matrix:
    copy = np.array(values, dtype=np.float64, order="C")
    np.copyto(copy, np.nan, where=~np.isfinite(copy))
    return copy


def medians(values: Matrix) -> Matrix:
    """(rows, 1): the median of each row of `values`, in which an absent value must be NaN."""
    if not values.size:
        return np.full((len(values), 1), np.nan)
    count = np.isfinite(values).sum(axis=1, keepdims=True)
    middle_places = np.hstack([count - 1, count]) // 2  # One place twice, if the count is odd.
    middle = np.take_along_axis(np.sort(values, axis=1), middle_places, axis=1)
    result: Matrix = middle.mean(axis=1, keepdims=True)
    return result


def _like(frame: pd.DataFrame, values: Matrix) -> pd.DataFrame:
    return pd.DataFrame(values, index=frame.index, columns=frame.columns, copy=False)


@compiled(nogil=True, error_model="numpy")
def _centred(series: Matrix, stocks: NDArray[np.intp], codes: NDArray[np.intp]) -> Matrix:
    """(series, stocks): one date's values of some `stocks` less the means of their groups, and 0 where one is absent.

    `series` is (series, all stocks), and `codes` has each of all stocks' group, or -1 for none.
    """
    groups = codes[stocks] + 1
    centred = np.empty((len(series), len(stocks)))
    for number in range(len(series)):
        values = series[number][stocks]
        totals = np.zeros(groups.max() + 1)
        counts = np.zeros(len(totals))
        for place, value in enumerate(values):
            if np.isfinite(value):
                totals[groups[place]] += value
                counts[groups[place]] += 1
        market_mean = totals.sum() / counts.sum()
        means = np.where(counts >= _SMALLEST_INDUSTRY, totals / counts, market_mean)
        means[0] = market_mean  # These stocks have no group.
        for place, value in enumerate(values):
            centred[number, place] = value - means[groups[place]] if np.isfinite(value) else 0.0
    return centred


@compiled(nogil=True)
def _write_pairs(left: Matrix, right: Matrix, pairs: Matrix) -> int:
    """Write each row's pairs of present values to the front of `pairs`, NaN after them. Return their largest number.

    `left` and `right` are (rows, stocks), and `pairs` is (2, at least as many rows, stocks).
    """
    longest = 0
    for row in range(len(left)):
        count = numba.uint64(0)
        for column in range(left.shape[1]):
            pairs[0, row, count] = left[row, column]
            pairs[1, row, count] = right[row, column]
            count += numba.uint64(np.isfinite(left[row, column]) & np.isfinite(right[row, column]))
        pairs[:, row, count:] = np.nan
        longest = max(longest, int(numba.int64(count)))
    return longest


@compiled(nogil=True, error_model="numpy")
def _standardise(row: Matrix) -> None:
    """Turn `row` into z-scores in place, or into NaN if it is constant."""
    total = squares = 0.0
    count = 0
    for value in row:
        total += 0.0 if np.isnan(value) else value
        count += not np.isnan(value)
    mean = total / max(count, 1)
    for value in row:
        squares += 0.0 if np.isnan(value) else (value - mean) ** 2
    spread = np.sqrt(squares / max(count, 1))
    spread = spread if spread > _FLAT * abs(mean) else np.nan
    for at in range(len(row)):
        row[at] = (row[at] - mean) / spread


@compiled(nogil=True, error_model="numpy")
def _correlate(left: Matrix, right: Matrix, min_stocks: int) -> Matrix:
    """The correlation of each pair of rows. It overwrites both arrays."""
    result = np.full(len(left), np.nan)
    for row in range(len(left)):
        x = left[row]
        y = right[row]
        # Move the complete pairs to the front. With no branch, the loop is as quick whatever is missing.
        count = 0
        for at in range(len(x)):
            x_value = x[at]
            y_value = y[at]
            x[count] = x_value
            y[count] = y_value
            count += not (np.isnan(x_value) | np.isnan(y_value))
        if count >= min_stocks:
            _standardise(x[:count])
            _standardise(y[:count])
            total = 0.0
            for at in range(count):
                total += x[at] * y[at]
            result[row] = total / count
    return result
