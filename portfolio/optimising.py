"""The optimised kind of portfolio."""

from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from sigfactor.backtest import Backtest, Ledger
from sigfactor.backtest.formats import show
from sigfactor.data.panel import Panel
from sigfactor.factors.risk.exposures import Styles
from sigfactor.portfolio.benchmark import benchmark_of
from sigfactor.portfolio.book import Book
from sigfactor.portfolio.limits.kinds import check_limits
from sigfactor.portfolio.limits.restrictions import notes_on_lists
from sigfactor.portfolio.limits.situation import Setup
from sigfactor.portfolio.mandate import Mandate
from sigfactor.portfolio.mandated import Aim, MandatedPolicy, Means
from sigfactor.portfolio.policy import Decision, Optimised
from sigfactor.portfolio.reasons import reason
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.lazy import Lazy


@dataclass(frozen=True, eq=False)
class Optimising(Optimised, MandatedPolicy):
    """The optimiser's policy, with its orders, its reasons and what it needs of a store."""

    means: Means = field(kw_only=True)

    @classmethod
    def build(cls, mandate: Mandate, means: Means) -> Self:
        """The policy of a `mandate`, from these `means`."""
        benchmark = benchmark_of(mandate, means.ledger.panel)
        record = means.record(mandate)
        scales = dict(means.risk_scales)
        return cls(mandate, means.ledger, means.risk(), benchmark, record, means.solve, risk_scales=scales, means=means)

    @classmethod
    def check(cls, mandate: Mandate, panel: Panel, backtest: Backtest, styles: Styles) -> list[str]:
        """Refuse limits that the store cannot serve, and say which of the default ones cannot apply."""
        if not benchmark_of(mandate, panel).has_weights:
            raise InputError(
                f"An optimised portfolio needs the weights of its benchmark, and {mandate.benchmark} has no members in "
                "the store. Ingest them, or use equal or cap."
            )
        return check_limits(Setup(mandate, panel, backtest, styles), mandate.own_limits())

    @property
    def description(self) -> str:
        """Words for the report that name the score on which it is optimised."""
        return f"It is optimised on the score {self.mandate.score}, from what the account really held on each date."

    def reconsider(self, score: pd.Series, holdings: pd.Series, equity: float | None, day: pd.Timestamp) -> Decision:
        """The optimum at the store's last close, for any score and holdings."""
        return self.decide(self.ledger.panel.dates[-1], score, holdings, equity, day)

    def reason(self, symbol: str, date: pd.Timestamp) -> str:
        """What the target of `date` holds of a `symbol`, and which limit kept it from holding more."""
        score = self.tradable_score().loc[[date]].iloc[0]
        text = reason(self, score, symbol, date)
        if self.expected_ic(date):
            return text
        return f"{text} The score's record showed no skill on that date, so no stock was expected to beat another."

    def remarks(self, name: str) -> list[str]:
        """A warning if the record of the score that the portfolio of this `name` trades now shows no skill."""
        if self.expected_ic(max(self.risk.forecasts)):
            return []
        return [
            f"The record of {self.mandate.score} shows no skill beyond the risk model's factors, so {name} makes no "
            "new bets and moves toward its benchmark. Set expected_ic to bet on it all the same."
        ]

    def aim(self, name: str, date: pd.Timestamp, book: Book, used: float) -> Aim:
        """The score of `date`, optimised from what an account holds and can trade on the day."""
        score = self._score_for_orders(name, date, book)
        if book.date not in self.risk.forecasts:
            raise InputError(f"The risk model has no forecast for {show(book.date)}. Ingest more history before it.")
        policy = replace(self, ledger=_with_the_days_flags(book))
        limits = policy.for_account(book, score, used)
        notes = []
        notes += notes_on_lists(self.mandate, self.ledger.panel)
        if used:
            notes.append(
                f"These holdings show the fills of earlier orders on this score, so {used:.2%} of this period's "
                f"turnover of {self.mandate.turnover:.2%} is already used."
            )
        return Aim(
            words=f"the portfolio {name}, optimised from these holdings on the score of {show(date)}",
            weights=pd.Series(limits.optimum, limits.symbols),
            benchmark=self._benchmark_for_orders(date, book),
            limits=limits,
            notes=notes,
            forecast=self.latest_forecast,
        )


def _with_the_days_flags(book: Book) -> Ledger:
    """The account's ledger, with the ST flags of the orders' day at its last close."""
    panel = book.ledger.panel
    if "is_st" not in panel.extras or (panel.extras["is_st"].iloc[-1] == book.opening.is_st).all():
        return book.ledger
    flags = panel.extras["is_st"].copy()
    flags.iloc[-1] = book.opening.is_st
    extras = Lazy[pd.DataFrame]({}) | panel.extras | {"is_st": flags}
    return Ledger(panel.alike(extras=extras), book.ledger.backtest)
