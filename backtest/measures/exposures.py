"""How much of a factor is only size, industry or the risk model's styles."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.backtest.ledger.layers import Layers
from sigfactor.backtest.measures.analysis import describe_ic
from sigfactor.backtest.measures.estimates import estimate_mean
from sigfactor.data.category import Category
from sigfactor.factors.cross_section import neutralize, rank_gauss, rank_ic, residualize, winsorize, zscore


def neutralised_ic(
    score: pd.DataFrame,
    returns: pd.DataFrame,
    size: pd.DataFrame | None,
    industry: Category | None,
    overlap: int,
    styles: Mapping[str, pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """The raw RankIC, beside that of the score's normal ranks with size, industry, both or all styles taken out.

    Parameters
    ----------
    score, returns
        Rebalance dates by symbols.
    size, industry
        The market values on the same dates, and the industries, where they are known.
    overlap
        How many of the dates one return spans.
    styles
        The risk model's, on the same dates.
    """
    normal = rank_gauss(score)
    versions = {"raw": score}
    if size is not None:
        versions["size-neutral"] = neutralize(normal, size=size)
    if industry is not None:
        versions["industry-neutral"] = neutralize(normal, industry)
    if size is not None and industry is not None:
        versions["size- and industry-neutral"] = neutralize(normal, industry, size)
    if styles:
        name = "without styles" if industry is None else "without styles and industries"
        versions[name] = residualize(normal, list(styles.values()), industry)
    rows = {name: describe_ic(rank_ic(version, returns), overlap) for name, version in versions.items()}
    return pd.DataFrame.from_dict(rows, orient="index")[["rank_ic", "icir", "t", "p_value"]].rename_axis("factor")


def size_exposure(score: pd.DataFrame, size: pd.DataFrame | None) -> pd.Series:
    """The rank correlation of a `score` with `size`, by date; empty if the store has no market values."""
    if size is None:
        return pd.Series(dtype=float, name="size_exposure")
    return rank_ic(score, size).rename("size_exposure")


def industry_exposure(layers: Layers) -> pd.DataFrame:
    """Each industry's mean weight in the long basket, the short basket and all scored stocks."""
    industry = layers.ledger.panel.industries
    if industry is None:
        return pd.DataFrame()
    weights = {"long": layers.long, "short": layers.short, "universe": layers.baskets.market()}
    columns = {name: _mean_weights(basket, industry) for name, basket in weights.items()}
    table = pd.DataFrame(columns, industry.names)
    table = table[table["universe"] > 0].assign(net=table["long"] - table["short"])
    return table.sort_values("net", ascending=False).rename_axis("industry")


def _mean_weights(basket: pd.DataFrame, industry: Category) -> NDArray[np.float64]:
    """Each industry's weight in a `basket` of dates by symbols, averaged over the dates."""
    codes = Category.aligned(industry, basket).codes.to_numpy()
    weights = basket.to_numpy()
    is_held = (codes >= 0) & (weights > 0)
    return np.bincount(codes[is_held], weights[is_held], len(industry.names)) / len(basket)


def fama_macbeth(
    score: pd.DataFrame, returns: pd.DataFrame, size: pd.DataFrame | None, industry: Category | None, overlap: int
) -> pd.DataFrame:
    """The mean slope of each date's regression of returns on the factor: alone, then with log size and industries.

    Regressors are standardised, the factor after winsorising, so a slope is the return per standard deviation.

    Parameters
    ----------
    score, returns, size, industry, overlap
        As in `neutralised_ic`.
    """
    factor = zscore(winsorize(score)).where(returns.notna())
    returns = returns.where(factor.notna())
    slopes = {("alone", "factor"): _slope(residualize(factor), returns)}
    if size is not None:
        log_size = zscore(size.where(factor.notna() & (size > 0)).apply(np.log))
        slopes["with controls", "factor"] = _slope(residualize(factor, [log_size], industry), returns)
        slopes["with controls", "log size"] = _slope(residualize(log_size, [factor], industry), returns)
    elif industry is not None:
        slopes["with controls", "factor"] = _slope(residualize(factor, (), industry), returns)
    estimates = [estimate_mean(slope, overlap) for slope in slopes.values()]
    return pd.DataFrame(
        [(estimate.mean, estimate.t, estimate.p_value(), estimate.count) for estimate in estimates],
        pd.MultiIndex.from_tuples(list(slopes), names=["model", "regressor"]),
        ["slope", "t", "p_value", "dates"],
    )


def _slope(residual: pd.DataFrame, returns: pd.DataFrame) -> pd.Series:
    """A regressor's coefficient, from what the other regressors leave of it (Frisch-Waugh-Lovell)."""
    residual = residual.sub(residual.mean(axis=1), axis=0)
    return (residual * returns).sum(axis=1, min_count=3) / (residual**2).sum(axis=1)


def style_exposure(score: pd.DataFrame, styles: Mapping[str, pd.DataFrame], long: pd.DataFrame) -> pd.DataFrame:
    """By style, on average: the score's rank correlation with it, and the long basket's exposure over all stocks'.

    Parameters
    ----------
    score, styles, long
        Rebalance dates by symbols: the score, each style by its name, and the long basket's weights.
    """
    rows = {}
    for name, style in styles.items():
        of_basket = (long * style).sum(axis=1, min_count=1)
        of_universe = style.where(score.notna()).mean(axis=1)
        rows[name] = (rank_ic(score, style).mean(), (of_basket - of_universe).mean())
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="style"), ["rank_correlation", "long_basket"])
