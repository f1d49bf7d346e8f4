"""Expected returns, the score's own factor and its decay, on simulated markets whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from sigfactor.backtest import Backtest, Ledger
from sigfactor.factors import rank_gauss
from sigfactor.factors.risk.forecast import OWN_PART
from sigfactor.portfolio import Mandate, follow, report, risk_model
from sigfactor.portfolio.calibration import PRIOR_SCALE
from sigfactor.portfolio.decay import cost_share
from sigfactor.portfolio.estimates import PRIOR_IC
from sigfactor.portfolio.mandated import Means
from tests.factors.risk.markets import ONLY_PLANTED, known_market

WIDE = Mandate(score="s", benchmark="index", stock=0.05, styles=10, industry=1, members=0, tracking_error=1, turnover=1)
USUAL_VOLATILITY = 0.0175
"""The median stock's specific volatility in a known market, a day."""


@pytest.fixture(scope="module")
def market():
    return known_market(stocks=150, days=620).panel


@pytest.fixture(scope="module")
def risk(market):
    return risk_model(market, ONLY_PLANTED.replace(eigen_adjustment=0, statistical_factors=0))


@pytest.fixture(scope="module")
def score(market, risk):
    dates = list(risk.forecasts)[:-1]
    return rank_gauss(market.close.loc[dates] * 0 + np.random.default_rng(5).normal(size=(len(dates), 150)))


def paying(market, score, ic=0.0, own_risk=0.0, days=(2, 99)):
    """The market in which the score has this monthly `ic` and `own_risk`, on those `days` after each of its dates."""
    number = pd.Series(np.arange(len(market.dates)), market.dates)
    age = number - number[score.index].reindex(market.dates).ffill().shift(days[0])
    in_force = score.reindex(market.dates).ffill().shift(days[0]).fillna(0.0).mul(age <= days[1], axis=0)
    payoff = ic / np.sqrt(21) + own_risk * np.random.default_rng(6).normal(size=len(market.dates))
    close = market.close * (1 + in_force.mul(payoff * USUAL_VOLATILITY, axis=0)).cumprod()
    return replace(market, close=close)


def record_of(market, score, risk, backtest=None):
    return Means(score, Ledger(market, backtest), lambda: risk).record(WIDE)


@pytest.mark.parametrize(("ic", "low", "high"), [(0.2, 0.11, 0.2), (0.0, 0.0, 0.04), (-0.15, 0.0, 0.0)])
def test_the_ic_moves_from_the_prior_toward_the_truth_and_is_never_negative(market, risk, score, ic, low, high):
    table = record_of(paying(market, score, ic), score, risk).table
    assert table["days"].iloc[0] == 0
    assert table["ic"].iloc[0] == pytest.approx(PRIOR_IC)
    assert abs(table["ic"].iloc[1] - PRIOR_IC) < 0.3 * abs(ic - PRIOR_IC) + 0.02
    assert low <= table["ic"].iloc[-1] <= high


def test_the_ic_is_learned_only_after_the_mined_days_and_the_risk_from_all(market, risk, score):
    until = score.index[12]
    lucky = paying(market, score.mul(score.index < until, axis=0), ic=0.5)
    unaware = record_of(lucky, score, risk).table
    table = Means(score, Ledger(lucky), lambda: risk, mined_until=until).record(WIDE).table
    assert unaware.loc[until, "ic"] > 0.2
    assert table.loc[until, ["ic", "days"]].tolist() == pytest.approx([PRIOR_IC, 0])
    assert table["days"].iloc[-1] == ((market.dates > until) & (market.dates <= score.index[-1])).sum()
    assert table["ic"].iloc[-1] < 0.06
    pd.testing.assert_series_equal(table["own_risk"], unaware["own_risk"])


def test_what_a_score_earns_before_it_can_be_traded_does_not_count(market, risk, score):
    fleeting = paying(market, score, ic=4.0, days=(1, 1))
    assert record_of(fleeting, score, risk).table["ic"].iloc[-1] < 0.04
    assert record_of(fleeting, score, risk, Backtest(delay=0)).table["ic"].iloc[-1] > 0.06


@pytest.mark.parametrize("days_on", [0, 1, 7])
def test_nothing_later_moves_an_estimate_by_a_bit(market, risk, score, days_on):
    date = score.index[9]
    whole = record_of(market, score, risk)
    last = market.dates[market.dates.get_loc(date) + days_on]
    cut = record_of(market.between(None, last), score.loc[:date], risk)
    pd.testing.assert_frame_equal(cut.table, whole.table.loc[:date], check_exact=True)
    np.testing.assert_array_equal(cut.forecast(date).covariance, whole.forecast(date).covariance)


def test_the_own_factor_is_found_where_it_is_planted_and_nowhere_else(market, risk, score):
    planted = record_of(paying(market, score, own_risk=0.25), score, risk)
    assert planted.table["own_risk"].iloc[-1] == pytest.approx(0.25, rel=0.15)
    assert record_of(market, score, risk).table["own_risk"].iloc[-1] < 0.04


def test_with_the_own_factor_the_tracking_error_is_what_was_forecast(market, risk, score):
    portfolio = follow(WIDE.replace(expected_ic=0.1), score, Ledger(paying(market, score, own_risk=0.25)), risk)
    found = portfolio.figures(score.index[6])
    before_scaling = found["forecast_tracking_error"] / portfolio.risk_scales.iloc[6:].mean()
    assert found["tracking_error"] == pytest.approx(before_scaling, rel=0.1)
    active = portfolio.latest.weights - portfolio.latest.benchmark
    assert risk.forecasts[score.index[-1]].volatility(active) < 0.7 * portfolio.latest.tracking_error
    assert portfolio.policy.latest_forecast().contributions(active).idxmax() == OWN_PART
    assert portfolio.forecast_parts.sum() == pytest.approx(portfolio.latest.tracking_error)


@pytest.mark.parametrize("error", [1.0, 1.6])
def test_a_model_that_understates_every_risk_is_corrected_by_the_portfolios_own_past(market, risk, score, error):
    too_low = {date: forecast.scaled(1 / error) for date, forecast in risk.forecasts.items()}
    portfolio = follow(WIDE.replace(expected_ic=0.05), score, Ledger(market), replace(risk, forecasts=too_low))
    found = portfolio.figures(score.index[12])
    assert portfolio.risk_scales.iloc[0] == PRIOR_SCALE
    assert found["tracking_error"] == pytest.approx(found["forecast_tracking_error"], rel=0.12)
    assert portfolio.tracking_error(portfolio.latest.weights) == pytest.approx(portfolio.latest.tracking_error, rel=0.1)


def test_a_purchase_that_is_blocked_for_a_day_does_not_inflate_later_forecasts(market, risk, score):
    close = market.close.copy()
    close.iloc[market.dates.get_indexer(score.index) + 1, ::2] = np.nan
    mandate = WIDE.replace(expected_ic=0.05)
    blocked = follow(mandate, score.iloc[:3], Ledger(replace(market, close=close)), risk)
    assert blocked.account.daily["waiting"].max() > 0
    assert blocked.risk_scales.max() < 1.3


def test_a_score_that_loses_is_dropped_and_not_reversed_and_the_notes_say_so(market, risk, score):
    ledger = Ledger(paying(market, score, ic=-0.5))
    portfolio = follow(WIDE, score.iloc[:9], ledger, risk)
    forecasts = [decision.tracking_error for decision in portfolio.policy.decisions.values()]
    assert forecasts[-1] < 0.5 * forecasts[0]
    assert portfolio.relaxations.empty
    assert "showed no skill" in portfolio.policy.reason("S001", score.index[8])

    assert any("shows no skill" in note for note in report.notes({"fund": portfolio}))
    insisting = follow(WIDE.replace(expected_ic=0.05), score.iloc[:9], ledger, risk)
    assert insisting.latest.tracking_error > 0.8 * forecasts[0]
    assert insisting.policy.remarks("fund") == []


@pytest.mark.parametrize("values", [np.nan, 1.0])
def test_a_score_with_no_ranking_has_an_empty_record(market, risk, score, values):
    record = record_of(market, score * 0 + values, risk)
    assert record.table.iloc[-1][["ic", "days", "persistence"]].tolist() == pytest.approx([PRIOR_IC, 0, 0])
    assert record.forecast(market.dates[-1]) is risk.latest


def test_factor_risk_has_an_aversion_of_its_own(market, risk, score):
    tilted = score.iloc[:1] + market.extras["trait"].iloc[0]

    def bet(**changes):
        return follow(WIDE.replace(**changes), tilted, Ledger(market), risk).styles.loc["planted", "latest_exposure"]

    assert bet(factor_risk_aversion=WIDE.risk_aversion) > 2 * bet() > 0
    assert bet(factor_risk_aversion=1e5) == pytest.approx(0, abs=0.005)


def gain_of_a_threshold(threshold, spread, persistence, cost):
    """What it earns a period to hold +1 or -1, and to switch when a simulated expected return passes the threshold."""
    from scipy.signal import lfilter

    news = np.random.default_rng(0).permutation(ndtri((np.arange(100_000) + 0.5) / 100_000))
    expected = lfilter([spread * np.sqrt(1 - persistence**2)], [1, -persistence], news)
    position = pd.Series(np.sign(expected)).where(np.abs(expected) > threshold).ffill().fillna(0.0)
    return (position * expected - cost * position.diff().abs()).mean()


@pytest.mark.parametrize(("spread", "persistence"), [(3, 0.5), (1, 0.0), (1, 0.8), (0.5, 0.9), (0.3, 0.97)])
def test_the_share_of_the_cost_is_near_the_best_that_a_search_finds(spread, persistence):
    share = cost_share(spread, persistence, cost=1.0, period=1 / 252)
    gains = [gain_of_a_threshold(threshold, spread, persistence, 1.0) for threshold in np.linspace(0.05, 1.2, 12)]
    assert gain_of_a_threshold(share, spread, persistence, 1.0) > 0.93 * max(gains)


def test_only_a_slow_score_may_pay_more_than_a_period_earns(market, risk, score):
    slow = score * 0.1 + score.iloc[0]
    ledger = Ledger(market, Backtest(commission=0.01))
    full = ledger.costs(score.index[1]).buy

    def cost(scores):
        policy = follow(WIDE, scores.iloc[:2], ledger, risk).policy
        return policy.problem(score.index[1], scores.iloc[1], pd.Series(dtype=float), None)[1].buy.mean()

    assert cost(score) > 0.85 * full
    assert cost(slow) < 0.4 * full
