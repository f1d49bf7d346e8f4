"""A factor against forward returns, on paper: the measures of alphalens' returns, information and turnover sheets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sigfactor.backtest.ledger.accounting import Floats
from sigfactor.backtest.ledger.baskets import cut_ranks, quantize
from sigfactor.backtest.measures.estimates import estimate_mean
from sigfactor.backtest.measures.statistics import icir, ratio
from sigfactor.data.assembly.axes import read_only
from sigfactor.data.category import Category, Groups
from sigfactor.factors.cross_section import rank_ic, ranks, residualize, row_correlation
from sigfactor.runtime.compiled import compiled

_SMALLEST_GROUP = 5


@dataclass(frozen=True, eq=False, repr=False)
class FactorAnalysis:
    """Information, quantile returns and turnover of a factor, with no ledger and no costs.

    Attributes
    ----------
    factor
        Dates by symbols, NaN where absent.
    returns
        Forward returns on the same dates and symbols, by horizon in trading days.
    quantiles, within_groups
        How many the stocks are cut into, and whether that is done within each of the `groups`.
    days_per_year
        The market's trading days in a year.
    groups
        Each stock's industry, by day or for all days. A stock without one is in every table but those by group.
    spacing
        Trading days between the factor's dates, which tells how far the returns overlap.
    """

    factor: pd.DataFrame
    returns: Mapping[int, pd.DataFrame]
    quantiles: int = 5
    groups: Groups | None = None
    within_groups: bool = False
    spacing: int = 1
    days_per_year: float = 252

    @cached_property
    def _ranks(self) -> Floats:
        return ranks(self.factor.to_numpy())

    @cached_property
    def _quantile(self) -> Floats:
        if self.within_groups:
            return np.ascontiguousarray(quantize(self.factor, self.quantiles, self.groups))
        return cut_ranks(self._ranks, self.quantiles)

    @property
    def quantile(self) -> pd.DataFrame:
        """Each stock's quantile."""
        return pd.DataFrame(self._quantile, self.factor.index, self.factor.columns)

    def overlap(self, horizon: int) -> int:
        """The factor's dates that one return over `horizon` spans."""
        return max(round(horizon / self.spacing), 1)

    @cached_property
    def ic(self) -> pd.DataFrame:
        """RankIC, dates by horizons."""
        ics = {horizon: rank_ic(self.factor, returns) for horizon, returns in self.returns.items()}
        return pd.DataFrame(ics).rename_axis(columns="horizon")

    @cached_property
    def information(self) -> pd.DataFrame:
        """The RankIC's distribution and significance, by horizon."""
        rows = {horizon: describe_ic(self.ic[horizon], self.overlap(horizon)) for horizon in self.returns}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("horizon")

    def returns_by_date(self, horizon: int, *, demeaned: bool = False) -> pd.DataFrame:
        """Each quantile's mean forward return, dates by quantiles; `demeaned` takes off that of all stocks."""
        return self._by_quantile(_quantile_means(self._quantile, self._returns(horizon), self.quantiles, demeaned))

    def quantile_returns(self, horizon: int) -> pd.DataFrame:
        """By quantile: the mean over dates of its demeaned return, with its standard error."""
        by_date = self.returns_by_date(horizon, demeaned=True)
        estimates = [estimate_mean(column, self.overlap(horizon)) for _, column in by_date.items()]
        columns = {
            "mean": [estimate.mean for estimate in estimates],
            "error": [estimate.error for estimate in estimates],
        }
        return pd.DataFrame(columns, by_date.columns)

    def spread(self, horizon: int) -> pd.Series:
        """The top quantile's return less the bottom one's, by date."""
        by_date = self.returns_by_date(horizon)
        return (by_date[self.quantiles] - by_date[1]).rename("spread")

    def factor_returns(self, horizon: int) -> pd.Series:
        """The return of weights in proportion to the demeaned factor, whose sizes sum to one."""
        return self._portfolio_returns(horizon)["factor_return"]

    def _portfolio_returns(self, horizon: int) -> pd.DataFrame:
        """By date, the ``factor_return`` and the mean return of the ``market`` of the stocks that have a value."""
        returns = _weighted_returns(read_only(self.factor), read_only(self._returns(horizon)))
        return pd.DataFrame(returns, self.factor.index, ["factor_return", "market"])

    @cached_property
    def spreads(self) -> pd.DataFrame:
        """By horizon: the spread between the outer quantiles, monotonicity, and the factor portfolio's alpha and beta.

        Monotonicity is the rank correlation between the quantiles and their mean returns. Alpha is per horizon.
        """
        rows = {}
        for horizon in self.returns:
            means = self.quantile_returns(horizon)["mean"]
            spread = estimate_mean(self.spread(horizon), self.overlap(horizon))
            portfolios = self._portfolio_returns(horizon).dropna()
            earned = portfolios["factor_return"]
            market = portfolios["market"]
            beta = ratio(earned.cov(market), market.var()) if len(earned) > 2 else np.nan
            alpha = earned.mean() - beta * market.mean()
            quantile_numbers = means.index.to_numpy(np.float64)
            order = row_correlation(ranks(means.to_numpy()[None]), quantile_numbers[None], min_stocks=2)
            rows[horizon] = {
                "top": means.iloc[-1],
                "bottom": means.iloc[0],
                "spread": spread.mean,
                "t": spread.t,
                "monotonicity": order[0],
                "alpha": alpha,
                "annual_alpha": alpha * self.days_per_year / horizon,
                "beta": beta,
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("horizon")

    def turnover(self, lag: int = 1) -> pd.DataFrame:
        """The share of each quantile's stocks that were not in it `lag` dates earlier, dates by quantiles."""
        return self._by_quantile(_newcomers(self._quantile, self.quantiles, lag))

    def autocorrelation(self, lag: int = 1) -> pd.Series:
        """The correlation of the factor's ranks with those `lag` dates earlier."""
        values = np.full(len(self.factor), np.nan)
        values[lag:] = row_correlation(self._ranks[lag:], self._ranks[:-lag])
        return pd.Series(values, self.factor.index, name="autocorrelation")

    @cached_property
    def quantile_statistics(self) -> pd.DataFrame:
        """The factor's values in each quantile."""
        values = self.factor.to_numpy()
        rows = {
            quantile: pd.Series(values[self._quantile == quantile]).agg(["min", "max", "mean", "std", "count"])
            for quantile in range(1, self.quantiles + 1)
        }
        table = pd.DataFrame(rows).T.astype({"count": int}).rename_axis("quantile")
        return table.assign(share=table["count"] / table["count"].sum())

    def by_group(self, horizon: int) -> pd.DataFrame:
        """By group: its usual number of stocks, the RankIC within it, and each quantile's return less the market's."""
        if self.groups is None:
            return pd.DataFrame()
        returns = self.returns[horizon].where(self.factor.notna())
        excess = returns.sub(returns.mean(axis=1), axis=0).to_numpy()
        rows = {}
        for name, columns, inside in Category.aligned(self.groups, self.factor).members():
            factor = self.factor.iloc[:, columns].where(inside)
            stocks = factor.count(axis=1).mean()
            if not stocks:
                continue
            ic = describe_ic(rank_ic(factor, returns.iloc[:, columns], _SMALLEST_GROUP), self.overlap(horizon))
            quantile = np.ascontiguousarray(np.where(inside, self._quantile[:, columns], np.nan))
            earned = np.ascontiguousarray(np.where(inside, excess[:, columns], np.nan))
            means = self._by_quantile(_quantile_means(quantile, earned, self.quantiles, False)).mean()
            rows[name] = {"stocks": stocks} | {key: ic[key] for key in ("rank_ic", "icir", "t")}
            rows[name] |= {f"q{quantile}": mean for quantile, mean in means.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("group")

    def group_neutral(self) -> Self:
        """The same analysis with each return less its group's mean; the market's, for a stock with no group."""
        returns = {
            horizon: residualize(forward.where(self.factor.notna()), groups=self.groups)
            for horizon, forward in self.returns.items()
        }
        return replace(self, returns=returns)

    def to_alphalens(self) -> pd.DataFrame:
        """The frame that `alphalens.tears.create_full_tear_sheet` takes, less the rows that lack a forward return.

        The quantiles and returns are ours, so alphalens filters no outlier by hindsight. It counts its turnover
        periods in the factor's dates, so for a monthly factor ``1D`` gives the turnover of one month.
        """
        columns = {f"{horizon}D": self._returns(horizon) for horizon in self.returns}
        columns |= {"factor": self.factor.to_numpy(), "factor_quantile": self._quantile}
        present = np.logical_and.reduce([np.isfinite(values) for values in columns.values()])
        row, column = np.nonzero(present)
        index = pd.MultiIndex.from_arrays(
            [self.factor.index[row], self.factor.columns[column]], names=["date", "asset"]
        )
        table = pd.DataFrame({name: values[present] for name, values in columns.items()}, index)
        if self.groups is not None:
            table["group"] = pd.Categorical(Category.aligned(self.groups, self.factor).labels.to_numpy()[row, column])
        return table.astype({"factor_quantile": np.int64})

    def _returns(self, horizon: int) -> Floats:
        return np.ascontiguousarray(self.returns[horizon], np.float64)

    def _by_quantile(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self.factor.index, pd.RangeIndex(1, self.quantiles + 1, name="quantile"))


def describe_ic(ic: pd.Series, overlap: int) -> dict[str, float]:
    """The mean of an IC series, its spread, its shape and its significance.

    Parameters
    ----------
    ic
        By date.
    overlap
        How many of those dates one return spans.
    """
    ic = ic.dropna()
    estimate = estimate_mean(ic, overlap)
    return {
        "rank_ic": estimate.mean,
        "rank_ic_std": ic.std(),
        "icir": icir(ic),
        "t": estimate.t,
        "p_value": estimate.p_value(),
        "positive": (ic > 0).mean(),
        "skew": float(np.asarray(ic.skew())),
        "kurtosis": float(np.asarray(ic.kurt())),
        "dates": len(ic),
    }


@compiled(nogil=True)
def _quantile_means(quantile: Floats, values: Floats, quantiles: int, demeaned: bool) -> Floats:
    """Dates by quantiles: the mean of the `values` in each, less that of all stocks if `demeaned`."""
    means = np.full((len(quantile), quantiles), np.nan)
    for row in range(len(quantile)):
        total = np.zeros(quantiles)
        count = np.zeros(quantiles)
        for column, group in enumerate(quantile[row]):
            if not np.isnan(group + values[row, column]):  # The sum is NaN if either is.
                total[int(group) - 1] += values[row, column]
                count[int(group) - 1] += 1
        for group in np.flatnonzero(count):
            means[row, group] = total[group] / count[group]
            if demeaned:
                means[row, group] -= total.sum() / count.sum()
    return means


@compiled(nogil=True, error_model="numpy")
def _weighted_returns(factor: Floats, returns: Floats) -> Floats:
    """(dates, 2): the `returns` of weights in proportion to the demeaned `factor`, and those of equal weights."""
    result = np.full((len(factor), 2), np.nan)
    for row in range(len(factor)):
        has_both = ~(np.isnan(factor[row]) | np.isnan(returns[row]))
        values = factor[row][has_both]
        earned = returns[row][has_both]
        if len(values) and values.min() < values.max():
            weights = values - values.mean()
            result[row, 0] = (weights * earned).sum() / np.abs(weights).sum()
            result[row, 1] = earned.mean()
    return result


@compiled(nogil=True)
def _newcomers(quantile: Floats, quantiles: int, lag: int) -> Floats:
    """Dates by quantiles: the share of each one's stocks that were not in it `lag` dates earlier."""
    shares = np.full((len(quantile), quantiles), np.nan)
    for row in range(lag, len(quantile)):
        new = np.zeros(quantiles)
        count = np.zeros(quantiles)
        for column, group in enumerate(quantile[row]):
            if not np.isnan(group):
                new[int(group) - 1] += group != quantile[row - lag, column]
                count[int(group) - 1] += 1
        for group in np.flatnonzero(count):
            shares[row, group] = new[group] / count[group]
    return shares
