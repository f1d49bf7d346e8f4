"""What a portfolio is measured against, and what its report says of that."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sigfactor.backtest import Backtest, Layers, Ledger, compare
from sigfactor.data import InputError
from sigfactor.factors.risk.bias import bias_statistics
from sigfactor.factors.risk.exposures import Styles
from sigfactor.portfolio import Mandate, follow, report, risk_model, risk_report
from sigfactor.portfolio.checking import check_mandate
from tests.factors.risk.markets import ONLY_PLANTED, known_market

MANDATE = Mandate(score="s", benchmark="index", stock=0.03)
HEDGED = MANDATE.replace(hedge="index", basis_cost=0)


@pytest.fixture(scope="module")
def market():
    """The index's level lacks dividends of 2% a year."""
    return known_market(stocks=30, days=330).panel


@pytest.fixture(scope="module")
def risk(market):
    return risk_model(market, ONLY_PLANTED.replace(eigen_adjustment=0))


@pytest.fixture(scope="module")
def score(market, risk):
    close = market.close.loc[list(risk.forecasts)[-8:-1]]
    return close * 0 + np.random.default_rng(0).normal(size=close.shape)


def with_series(market, **series):
    index = market.index("index")
    return replace(market, indices={"index": replace(index, series={**index.series, **series})})


def test_the_figures_against_the_published_level_lead_and_count_no_dividends(market, risk, score):
    error = pd.Series(np.random.default_rng(1).normal(0, 0.003, len(market.dates)), market.dates)
    error[: score.index[0] + pd.Timedelta(days=5)] = error.iloc[-1] = 0
    level = market.index("index").level * np.exp(error)
    portfolio = follow(MANDATE, score, Ledger(with_series(market, level=level)), risk)
    found, year = portfolio.figures(), portfolio.days_per_year
    ahead = (portfolio.returns["net"] - level.pct_change()).dropna().iloc[1:]
    assert found["published_tracking_error"] == pytest.approx(ahead.std() * np.sqrt(year), rel=0.01)
    assert found["published_tracking_error"] > 1.3 * found["tracking_error"]
    assert found["published_excess"] == pytest.approx(found["excess"])
    assert found["published_excess"] < ahead.mean() * year - 0.005
    first_figure = re.search(r"\d+\.\d%", report.conclusions({"fund": portfolio})[0]).group()
    assert first_figure == f"{found['published_tracking_error']:.1%}"


def test_the_risk_page_says_which_forecasts_were_too_low(market, risk, monkeypatch):
    thrice = pd.DataFrame(3 * np.resize([1.0, -1.0], 100), pd.bdate_range("2020-01-01", periods=100))
    monkeypatch.setattr(risk_report, "standardised_returns", lambda *_: {"wild": thrice})
    assert re.search(r"too little risk.* 3\.0\d times the forecast for \S+wild", risk_report.page(risk, market))


def test_a_rebuilt_index_that_trails_the_published_one_does_not_flatter(market, risk, score):
    level = market.index("index").level * np.exp(0.1 * np.arange(len(market.dates)) / 252)
    found = follow(MANDATE, score, Ledger(with_series(market, level=level)), risk).figures()
    assert found["published_excess"] == pytest.approx(found["excess"] - 0.08, abs=0.003)


def test_a_basket_is_set_against_the_published_level_too(market, score):
    foresight = score + 99 * market.close.pct_change(20).shift(-21).loc[score.index].fillna(0)
    conclusion = compare({"s": foresight}, market, Backtest(benchmark="index"), horizon=20).conclusion
    assert "Against the published level of index" in conclusion
    assert "own stocks beat its published level by 2.0% a year" in conclusion


@pytest.mark.parametrize(
    ("missing", "without_return", "words"),
    [(slice(-21, None), slice(-21, None), "ends on"), (slice(-60, -40), slice(-60, -39), "no return on 21 of")],
)
@pytest.mark.parametrize("hedge", ["index", "S029"])
def test_hedged_returns_leave_out_the_days_without_a_price_and_say_so(
    market, risk, score, hedge, missing, without_return, words
):
    level, close = market.index("index").level.copy(), market.close.copy()
    level.iloc[missing] = close.iloc[missing, -1] = np.nan
    panel = with_series(market, level=level) if hedge == "index" else replace(market, close=close)
    portfolios = {"fund": follow(HEDGED.replace(hedge=hedge), score, Ledger(panel), risk)}
    hedged = portfolios["fund"].returns["hedged"].iloc[1:]
    assert hedged.index[hedged.isna()].tolist() == market.dates[without_return].tolist()
    assert words in report.notes(portfolios)[0]


def test_a_level_that_ended_before_the_portfolio_began_hedges_nothing(market, risk, score):
    level = market.index("index").level.where(market.dates < market.dates[50])
    portfolios = {"fund": follow(HEDGED, score, Ledger(with_series(market, level=level)), risk)}
    assert portfolios["fund"].returns["hedged"].isna().all()
    assert "Hedged" not in report.conclusions(portfolios)[0]
    assert "ends on" in report.notes(portfolios)[0]
    assert len(report.sections(portfolios)) == 2


def test_baskets_and_portfolios_say_alike_how_much_of_the_index_is_lacking(market, risk, score):
    covered = pd.Series(1.0, market.dates)
    covered.iloc[-10:] = 0.6
    panel = with_series(market, covered=covered)
    said = f"Only 60% of the weight of index is in stocks that have bars in the store on {market.dates[-10]:%F}"
    assert said in report.notes({"fund": follow(MANDATE, score, Ledger(panel), risk)})[0]
    assert said in compare({"s": score}, panel, Backtest(benchmark="index"), horizon=20).conclusion


def test_baskets_and_portfolios_weigh_a_stock_without_a_size_alike(market, risk, score):
    panel = replace(market, extras={**market.extras, "float_shares": market.extras["float_shares"].assign(S003=np.nan)})
    holdings = follow(MANDATE.replace(benchmark="cap"), score, Ledger(panel), risk).holdings
    weights = holdings.pivot_table("benchmark_weight", "date", "symbol")
    np.testing.assert_allclose(weights, Layers(score, Ledger(panel), panel.dates[-1]).baskets.market(by_cap=True))
    np.testing.assert_allclose(weights["S003"], weights.drop(columns="S003").median(axis=1))


def test_a_stock_delisted_since_its_score_is_not_in_the_benchmark_of_todays_orders(market, risk, score):
    close = market.close.copy()
    close.iloc[-3:, 0] = np.nan
    panel = replace(market, close=close, securities=pd.DataFrame({"delist_date": market.dates[-2]}, ["S000"]))
    decision = follow(MANDATE.replace(benchmark="equal"), score, Ledger(panel), risk).decide(pd.Series(dtype=float))
    assert "S000" not in decision.benchmark
    assert decision.benchmark.tolist() == pytest.approx([1 / 29] * 29)


def test_a_years_excess_is_one_figure_in_every_table(market, risk, score):
    portfolio = follow(MANDATE, score, Ledger(market), risk)
    performance, attribution = report.sections({"fund": portfolio})
    growth = (1 + portfolio.returns[["net", "benchmark"]]).resample("YE").prod()
    expected = (growth["net"] - growth["benchmark"]).tolist()
    assert len(expected) == 2
    assert performance.tables["By year"]["excess_return"].tolist() == pytest.approx(expected)
    assert attribution.tables["By year"]["total"].tolist() == pytest.approx(expected)


def test_the_report_gives_the_bias_of_the_risk_page_where_the_yearly_figures_hide_it(market, risk, score):
    """Every other forecast is far too low and the rest are too high, so that the yearly figures about agree."""
    scales = {date: [0.1, 1.9][number % 2] for number, date in enumerate(risk.forecasts)}
    forecasts = {
        date: replace(
            forecast, covariance=forecast.covariance * scales[date], specific=forecast.specific * scales[date]
        )
        for date, forecast in risk.forecasts.items()
    }
    # A fixed basket on a score with no ranking gets the model's forecasts as they are.
    mandate = Mandate(score="s", benchmark="index", kind=lambda _: pd.Series(0.2, market.symbols[-5:]))
    portfolios = {"fund": follow(mandate, score * 0, Ledger(market), replace(risk, forecasts=forecasts))}
    ratios = portfolios["fund"].risk_ratios
    assert ratios["whole"] == pytest.approx(1, abs=0.2)
    assert ratios["by_day"] == pytest.approx(np.sqrt((1 / 0.1 + 1 / 1.9) / 2), rel=0.2)
    bias = bias_statistics({"fund": portfolios["fund"].standardised_returns.to_frame()}).loc["fund", "bias"]
    assert f"{bias:.2f} times the forecast" in report.conclusions(portfolios)[0]
    assert "each day over its forecast" in risk_report.page(risk, market, portfolios).lower()


def test_an_index_that_begins_as_one_stock_counts_only_once_it_is_whole(market, risk, score):
    whole_from = score.index[2] - pd.offsets.BDay(3)
    members = market.close.notna()
    members.loc[members.index < whole_from, market.symbols[1:]] = False
    frames = {"members": members, "weights": members.div(members.sum(axis=1), axis=0)}
    panel = replace(market, indices={"index": replace(market.index("index"), frames=frames)})
    portfolio = follow(MANDATE, score.iloc[:4], Ledger(panel), risk)
    assert portfolio.score.index[0] == score.index[2]
    assert f"before {whole_from:%F}" in check_mandate(MANDATE, panel, Backtest(), Styles(panel))[-1]
    with pytest.raises(InputError, match="only a few of its stocks"):
        portfolio.benchmark.require_days(score.index[:1], score.index[-1])
