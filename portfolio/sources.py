"""Where a portfolio's excess return came from."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from sigfactor.backtest import Account
from sigfactor.factors.risk.model import RiskModel
from sigfactor.portfolio import attribution
from sigfactor.portfolio.stress import Day
from sigfactor.portfolio.yardsticks import Yardsticks
from sigfactor.runtime.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Sources:
    """The attribution of a portfolio, given its `yardsticks` and its `risk` model."""

    yardsticks: Yardsticks
    risk: RiskModel

    @cached_property
    def factor_effects(self) -> pd.DataFrame:
        """Days by (source, factor): what the active exposure to each factor earned."""
        yardsticks = self.yardsticks
        held = self._ideal.daily_holdings
        ledger = yardsticks.ledger
        in_benchmark = yardsticks.benchmark.weighted.daily_weights(ledger, yardsticks.is_scored, ledger.panel.dates[-1])
        return attribution.factor_effects(held - in_benchmark.reindex(held.index), yardsticks.targets.index, self.risk)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Days by source. Each day's sum to its excess return."""
        yardsticks = self.yardsticks
        ideal = self._ideal.gross
        weighted = yardsticks.returns_of(yardsticks.benchmark.weighted)
        account = yardsticks.account
        frictions = {"blocked trades": account.gross - ideal, "costs": account.net - account.gross}
        effects = attribution.by_source(self.factor_effects, ideal - weighted, frictions)
        if not yardsticks.benchmark.has_weights:
            effects["universe"] = weighted - yardsticks.excess.benchmark
        return effects

    def table(self, start: Day, end: Day, against: str) -> pd.DataFrame:
        """`Portfolio.attribution`, from `start` to `end` and `against` one of the yardsticks."""
        yardsticks = self.yardsticks
        if against not in yardsticks.references:
            raise InputError(f"The portfolio has no {against} to be measured against.")
        reference = yardsticks.references[against]
        effects = self.effects
        net = yardsticks.excess.net
        if against == "hedge" and yardsticks.hedged_fund:
            # The fund is measured against cash, so that the sources sum to its own compounded return.
            net = yardsticks.hedged_fund.returns
            reference = pd.Series(0.0, net.index)
            effects = effects.loc[net.index].join(yardsticks.hedged_fund.effects(yardsticks.excess.difference))
        elif against != "benchmark":
            source = "basis" if against == "hedge" else "dividends"
            effects = effects.assign(**{source: yardsticks.excess.benchmark - reference}).loc[reference.index]
        effects = effects.loc[start:end]
        columns = {
            "return": attribution.linked(effects, net[effects.index], reference[effects.index]),
            "yearly": effects.mean() * yardsticks.excess.days_per_year,
            "risk": attribution.risk_parts(effects, yardsticks.excess.days_per_year),
        }
        return pd.DataFrame(columns).rename_axis("source")

    @cached_property
    def styles(self) -> pd.DataFrame:
        """Each style's mean and latest active exposure at the targets, and what it earned a year."""
        yardsticks = self.yardsticks
        rows = []
        for date, decision in yardsticks.policy.decisions.items():
            forecast = self.risk.forecasts[date]
            stock_exposures, _ = forecast.exposures_and_specific(decision.weights.index)
            active = (decision.weights - decision.benchmark).to_numpy() @ stock_exposures
            rows.append(pd.Series(active, forecast.factors).filter(list(forecast.exposures.names)))
        exposures = pd.DataFrame(rows)
        earned = self.factor_effects.mean().droplevel(0) * yardsticks.excess.days_per_year
        table = pd.DataFrame({"mean_exposure": exposures.mean(), "latest_exposure": exposures.iloc[-1]})
        return table.assign(annual_return=earned).rename_axis("style")

    @cached_property
    def _ideal(self) -> Account:
        """The account that the targets would give with no friction."""
        return self.yardsticks.ledger.frictionless.run(self.yardsticks.targets)
