"""A portfolio's realised tracking error against what was forecast."""

import numpy as np
import pandas as pd

from sigfactor.backtest.measures.statistics import ratio


def standardised_returns(returns: pd.DataFrame, gross: pd.Series, days_per_year: float) -> pd.Series:
    """Each holding period's excess return before costs, over the volatility that was forecast for it.

    Parameters
    ----------
    returns, gross, days_per_year
        `Portfolio.returns`, the account's returns before costs, and the trading days in a year.
    """
    returns = returns.assign(gross=gross).dropna(subset="forecast")
    starts_a_period = returns["forecast"].diff() != 0
    periods = returns.groupby(starts_a_period.cumsum())
    excess = (returns["gross"] - returns["benchmark"]).groupby(periods.ngroup()).sum()
    scale = periods["forecast"].first() * np.sqrt(periods.size() / days_per_year)
    return pd.Series(excess.to_numpy() / scale.where(scale > 0).to_numpy(), periods.tail(1).index)


def risk_ratios(returns: pd.DataFrame, figures: pd.Series, by_period: pd.Series, days_per_year: float) -> pd.Series:
    """Realised over forecast tracking error, as `Portfolio.risk_ratios` describes it.

    Parameters
    ----------
    returns, figures, by_period, days_per_year
        The portfolio's `returns`, `figures` and `standardised_returns`, and the trading days in a year.
    """
    by_day = returns["excess"] / returns["forecast"].where(returns["forecast"] > 0)
    ratios = {
        "whole": ratio(figures["tracking_error"], figures["forecast_tracking_error"]),
        "by_day": by_day.std() * np.sqrt(days_per_year),
        "by_period": by_period.std(),
    }
    return pd.Series(ratios, dtype=float)
