"""What is worked out once for a panel or a ledger never outlives an edit of the data."""

import numpy as np
import pandas as pd
import pytest

from sigfactor.backtest import Backtest, Ledger
from sigfactor.data import Panel

DAYS = pd.bdate_range("2023-03-01", periods=40)
TARGETS = pd.DataFrame({"600000.SH": [0.5, 0.2], "600001.SH": [0.5, 0.8]}, DAYS[[10, 20]])


def market():
    steps = np.random.default_rng(0).normal(0, 0.01, (len(DAYS), 2))
    close = pd.DataFrame(10 * np.exp(steps.cumsum(axis=0)), DAYS, TARGETS.columns).round(2)
    return Panel(close.copy(), close.copy(), close.copy(), close, close * 1e4, close / close, "cn")


def net_returns(panel):
    ledger = Ledger(panel, Backtest(capital=1e6))
    with ledger.quotes.preparing():
        targets = TARGETS.copy()
    return ledger.run(targets).net


def scale_later_rows(frame):
    frame.iloc[15:] *= 1.05


def scale_a_column(frame):
    frame["600001.SH"] = frame["600001.SH"] * np.linspace(1, 1.1, len(DAYS))


@pytest.mark.parametrize("edit", [scale_later_rows, scale_a_column])
@pytest.mark.parametrize("name", ["close", "adj_factor", "volume"])
def test_a_panel_that_is_edited_in_place_gives_what_a_new_one_does(name, edit):
    used = market()
    for edits in (1, 2):
        before = net_returns(used)
        edit(getattr(used, name))
        new = market()
        for _ in range(edits):
            edit(getattr(new, name))
        pd.testing.assert_series_equal(net_returns(used), net_returns(new))
        assert not net_returns(used).equals(before)
