"""The arrays that a panel's ledgers share."""

import numpy as np
import pandas as pd

from sigfactor.backtest.ledger.accounting import CAN_BUY
from sigfactor.backtest.ledger.quotes import Quotes, preparing_quotes
from sigfactor.data import Panel


def test_a_panel_with_other_flags_or_volumes_shares_no_quotes():
    days = pd.bdate_range("2023-03-01", periods=30)
    close = pd.DataFrame({"600000.SH": np.tile([10.0, 10.5], 15)}, days)
    plain = Panel(close, close, close, close, close * 100, close / close, "cn")
    with preparing_quotes(plain):
        warned = plain.alike(extras={"is_st": close > 0})
        busier = plain.alike(volume=close * 400)

    # A rise of 5% reaches the limit only under special treatment.
    assert Quotes(plain).status("close", True)[-1, 0] & CAN_BUY
    assert not Quotes(warned).status("close", True)[-1, 0] & CAN_BUY
    np.testing.assert_allclose(Quotes(busier).illiquidity[-1], Quotes(plain).illiquidity[-1] / 2)
    assert Quotes(plain).illiquidity[-1, 0] > 0
    assert Quotes(plain).illiquidity is Quotes(plain).illiquidity
