"""Where a portfolio's excess return came from."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from sigfactor.backtest import Account
from sigfactor.factors.risk.model import RiskModel
from sigfactor.portfolio import attribution
from sigfactor.portfolio.comparators import Comparators
from sigfactor.portfolio.stress import Day
from sigfactor.runtime.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Sources:
    """The attribution of a portfolio, given its `comparators` and its `risk` model."""

    comparators: Comparators
    risk: RiskModel

    @cached_property
    def factor_effects(self) -> pd.DataFrame:
        """Days by (source, factor): what the active exposure to each factor earned."""
        comparators = self.comparators
        held = self._ideal.daily_holdings
        ledger = comparators.ledger
        in_benchmark = comparators.benchmark.weighted.daily_weights(
            ledger, comparators.is_scored, ledger.panel.dates[-1]
        )
        return attribution.factor_effects(held - in_benchmark.reindex(held.index), comparators.targets.index, self.risk)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Days by source. Each day's sum to its excess return."""
        comparators = self.comparators
        ideal = self._ideal.gross
        weighted = comparators.returns_of(comparators.benchmark.weighted)
        account = comparators.account
        frictions = {"blocked trades": account.gross - ideal, "costs": account.net - account.gross}
        effects = attribution.by_source(self.factor_effects, ideal - weighted, frictions)
        if not comparators.benchmark.has_weights:
            effects["universe"] = weighted - comparators.excess.benchmark
        return effects

    def table(self, start: Day, end: Day, against: str) -> pd.DataFrame:
        """`Portfolio.attribution`, from `start` to `end` and `against` one of the comparators."""
        comparators = self.comparators
        if against not in comparators.references:
            raise InputError(f"The portfolio has no {against} to be measured against.")
        reference = comparators.references[against]
        effects = self.effects
        net = comparators.excess.net
        if against == "hedge" and comparators.hedged_fund:
            # The fund is measured against cash, so that the sources sum to its own compounded return.
            net = comparators.hedged_fund.returns
            reference = pd.Series(0.0, net.index)
            effects = effects.loc[net.index].join(comparators.hedged_fund.effects(comparators.excess.difference))
        elif against != "benchmark":
            source = "basis" if against == "hedge" else "dividends"
            effects = effects.assign(**{source: comparators.excess.benchmark - reference}).loc[reference.index]
        effects = effects.loc[start:end]
        columns = {
            "return": attribution.linked(effects, net[effects.index], reference[effects.index]),
            "yearly": effects.mean() * comparators.excess.days_per_year,
            "risk": attribution.risk_parts(effects, comparators.excess.days_per_year),
        }
        return pd.DataFrame(columns).rename_axis("source")

    @cached_property
    def styles(self) -> pd.DataFrame:
        """Each style's mean and latest active exposure at the targets, and what it earned a year."""
        comparators = self.comparators
        rows = []
        for date, decision in comparators.policy.decisions.items():
            forecast = self.risk.forecasts[date]
            stock_exposures, _ = forecast.exposures_and_specific(decision.weights.index)
            active = (decision.weights - decision.benchmark).to_numpy() @ stock_exposures
            rows.append(pd.Series(active, forecast.factors).filter(list(forecast.exposures.names)))
        exposures = pd.DataFrame(rows)
        earned = self.factor_effects.mean().droplevel(0) * comparators.excess.days_per_year
        table = pd.DataFrame({"mean_exposure": exposures.mean(), "latest_exposure": exposures.iloc[-1]})
        return table.assign(annual_return=earned).rename_axis("style")

    @cached_property
    def _ideal(self) -> Account:
        """The account that the targets would give with no friction."""
        return self.comparators.ledger.frictionless.run(self.comparators.targets)
