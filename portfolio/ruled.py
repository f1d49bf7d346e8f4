"""The portfolios whose targets come from a rule, and from no optimiser: quantile baskets, and a user-defined policy."""

import copy
import inspect
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from sigfactor.backtest import Backtest, Layers, Policy, Rebalance, Target
from sigfactor.backtest.formats import show
from sigfactor.backtest.ledger.accounting import Mask
from sigfactor.backtest.report.caveats import count
from sigfactor.data.panel import Panel
from sigfactor.factors.risk.exposures import Styles
from sigfactor.portfolio.benchmark import benchmark_of
from sigfactor.portfolio.book import Book
from sigfactor.portfolio.kinds import FROM_PYTHON, name_of
from sigfactor.portfolio.mandate import Mandate
from sigfactor.portfolio.mandated import Aim, MandatedPolicy, Means
from sigfactor.portfolio.policy import Decision
from sigfactor.portfolio.problem import RELAXATION
from sigfactor.runtime.errors import InputError, some
from sigfactor.runtime.user_files import UserFiles

_MOST_INVESTED = 1.05
"""The multiple of the equity that a target may invest without a remark. Keeping drifted holdings can exceed 1."""


class Ruled(MandatedPolicy):
    """A mandate whose targets are the answers of a plain `Policy`.

    Parameters
    ----------
    mandate, means
        The portfolio's settings, and what it is built from.
    """

    def __init__(self, mandate: Mandate, means: Means) -> None:
        self.mandate = mandate
        self.means = means
        self.ledger = means.ledger
        self.benchmark = benchmark_of(mandate, means.ledger.panel)
        self.record = means.record(mandate)
        self.decisions = {}

    @classmethod
    def build(cls, mandate: Mandate, means: Means) -> Self:
        """The policy of a `mandate`, from these `means`."""
        return cls(mandate, means)

    @abstractmethod
    def _answer(self, rebalance: Rebalance) -> pd.Series | Target | None:
        """The rule's answer in the backtest, or None if it has none on that date."""

    @abstractmethod
    def _answer_again(self, date: pd.Timestamp, score: pd.Series, holdings: pd.Series) -> pd.Series | Target | None:
        """Its answer on a rebalance date, had the account had other holdings."""

    def __call__(self, rebalance: Rebalance) -> Target:
        """The target of a `rebalance`. Where the rule has no answer, all holdings are kept."""
        # The rule may change the Series that it is shown.
        scored = rebalance.score.index
        holdings = rebalance.holdings.copy()
        decision = self._decision(rebalance.date, self._answer(rebalance), scored, holdings)
        self.decisions[rebalance.date] = decision
        return Target(decision.weights, decision.keep)

    def reconsider(self, score: pd.Series, holdings: pd.Series, equity: float | None, day: pd.Timestamp) -> Decision:
        """The target of the last rebalance, for other holdings."""
        latest = self.means.score.loc[: self.ledger.panel.dates[-1]].index[-1]
        return self._decision(latest, self._answer_again(latest, score, holdings), score.index, holdings)

    def reason(self, symbol: str, date: pd.Timestamp) -> str:
        """What the target of `date` holds of a `symbol`, and what the account held before it."""
        decision = self.decisions[date]
        weight = float(decision.weights.get(symbol, 0.0))
        text = f"holds {weight:.2%} of it" if weight else "holds none of it"
        in_benchmark = float(decision.benchmark.get(symbol, 0.0))
        if in_benchmark and self.benchmark.has_weights:
            text += f", against {in_benchmark:.2%} in its benchmark"
        held = float(decision.held.get(symbol, 0.0))
        if symbol in decision.keep:
            text += ", and leaves that untraded"
        elif held:
            text += f", after {held:.2%} before the trade"
        return f"{text}. {self.description}"

    def compliance(self, dates: int) -> str:
        """Text that says that it has no limits, and on how many `dates` the rule had no answer."""
        if not dates:
            return "It has no limits."
        return f"It has no limits, and kept its holdings for lack of a score on {count(dates, 'date')}."

    def _target(self, date: pd.Timestamp, answer: pd.Series | Target | None, holdings: pd.Series) -> Target:
        """The weights of all the panel's symbols, in which a stock that is kept has its present one."""
        symbols = self.ledger.panel.symbols
        if answer is None:
            answer = Target(holdings, keep=holdings.index)
        wanted, is_kept = self.ledger.read(answer, date)
        held = holdings.reindex(symbols, fill_value=0.0).to_numpy()
        is_kept = is_kept & (held != 0)
        return Target(pd.Series(np.where(is_kept, held, wanted), symbols), list(symbols[is_kept]))

    def _decision(
        self, date: pd.Timestamp, answer: pd.Series | Target | None, scored: pd.Index, holdings: pd.Series
    ) -> Decision:
        symbols = self.ledger.panel.symbols
        weights, keep = self._target(date, answer, holdings)
        held = holdings.reindex(symbols, fill_value=0.0)
        benchmark = pd.Series(self.benchmark_weights(date, symbols.isin(scored)), symbols)
        shown = (weights != 0) | (held != 0) | (benchmark != 0)

        tracking_error = np.nan
        if self.benchmark.has_weights:
            tracking_error = self.forecast(date).volatility((weights - benchmark)[shown])
        rows = []
        if answer is None:
            rows.append(("score", "", np.nan, np.nan, "there is none to trade on, so the holdings were kept"))
        relaxations = pd.DataFrame(rows, columns=list(RELAXATION)).astype(RELAXATION)
        return Decision(weights[shown], held[shown], benchmark[shown], list(keep), tracking_error, relaxations)

    def _without_new_st(self, weights: pd.Series, date: pd.Timestamp, book: Book) -> tuple[pd.Series, list[str]]:
        """A target without the stocks that have become ST since `date`, if the universe excludes those; and a note."""
        is_flagged = book.opening.is_st[weights.index]
        if "is_st" in self.ledger.panel.extras:
            was_flagged = self.ledger.panel.extras["is_st"].loc[[date]].iloc[0].astype(bool)
            is_flagged = is_flagged & ~was_flagged[weights.index]
        flagged = weights.index[is_flagged]
        if flagged.empty or not self.means.exclude_st:
            return weights, []
        note = (
            f"Taken out of the basket, with {weights[flagged].sum():.1%} left in cash, since they have come under "
            f"special treatment (ST): {some(list(flagged))}."
        )
        return weights.drop(flagged), [note]


class Quantiles(Ruled):
    """The strategy's long basket, less its short one if the mandate is market-neutral."""

    @property
    def description(self) -> str:
        """Words for the report that say which baskets it holds."""
        if self.mandate.market_neutral:
            return f"It holds the long basket of {self.mandate.score}, less the short one."
        return f"It holds the long basket of {self.mandate.score}."

    def can_start(self, dates: pd.Index) -> Mask:
        """Whether each of some `dates` has a basket and a benchmark."""
        return super().can_start(dates) & dates.isin(self._baskets.index)

    def aim(self, name: str, date: pd.Timestamp, book: Book, used: float) -> Aim:
        """The long basket of `date`, in the weights that were published."""
        strategy = self.mandate.score
        basket = self._baskets.reindex([date]).iloc[0]
        if not (basket > 0).any():
            raise InputError(
                f"{strategy} could form no long basket on {show(date)}, the latest rebalance. Choose another "
                "--portfolio, or ingest the data that it lacks and rebuild."
            )
        words = f"the long basket of {strategy}, formed on {show(date)}"
        if date in self.means.warm_up:
            words += f". {strategy} is still warming up, so this is the basket of its factors in equal weights"
        weights, notes = self._without_new_st(basket[basket > 0], date, book)
        benchmark = self._benchmark_for_orders(date, book)
        forecast = self.latest_forecast
        return Aim(words, weights, benchmark, notes=notes, depends_on_holdings=False, forecast=forecast)

    @cached_property
    def _baskets(self) -> pd.DataFrame:
        """Signed weights, on the dates that have a basket."""
        if self.means.long_basket is not None and not self.mandate.market_neutral:
            return self.means.long_basket
        layers = self.means.layers or Layers(self.tradable_score(), self.ledger, self.ledger.panel.dates[-1])
        if not self.mandate.market_neutral:
            return layers.long
        if layers.long_only:
            raise InputError(f"{self.mandate.score} has no short basket, so it cannot be market-neutral.")
        return layers.targets("long_short")

    def _answer(self, rebalance: Rebalance) -> pd.Series | None:
        return self._answer_again(rebalance.date, rebalance.score, rebalance.holdings)

    def _answer_again(self, date: pd.Timestamp, score: pd.Series, holdings: pd.Series) -> pd.Series | None:
        if date not in self._baskets.index:
            return None
        return self._baskets.loc[[date]].iloc[0]


class OwnPolicy(Ruled):
    """A user's function of a `Rebalance`, or a class or object with ``__call__``.

    It may remember things from one date to the next, so every pass through history starts from a new one.
    """

    @classmethod
    def users_code(cls, mandate: Mandate, files: UserFiles) -> Any:
        """The function, class or object that a `mandate`'s kind names, loaded through these `files`."""
        if callable(mandate.kind):
            return mandate.kind
        if mandate.kind.startswith(FROM_PYTHON):
            raise InputError(
                f"The policy {name_of(mandate.kind)} was given as a Python object, which a run's record cannot keep. "
                'Use the result of that rebuild, or name the policy as "file.py:name" and rebuild.'
            )
        return files.load("kind", mandate.kind)

    @classmethod
    def check(cls, mandate: Mandate, panel: Panel, backtest: Backtest, styles: Styles) -> list[str]:
        """Refuse a kind that names no policy."""
        cls._new_policy(mandate)
        return []

    @property
    def description(self) -> str:
        """Words for the report that name the user-defined policy."""
        return (
            f"Its targets are those of your policy {name_of(self.mandate.kind)}, which is shown the score "
            f"{self.mandate.score} and what the account really held on each date."
        )

    def aim(self, name: str, date: pd.Timestamp, book: Book, used: float) -> Aim:
        """The policy's answer for `date`, when it is shown an account's real holdings."""
        score = self._score_for_orders(name, date, book)
        weights = self._target(date, self._answer_again(date, score, book.weights), book.weights).weights
        weights, notes = self._without_new_st(weights[weights != 0], date, book)
        if used:
            notes.append(
                f"These holdings show the fills of earlier orders on this score, a turnover of {used:.2%}. The policy "
                "was asked again from them, so it may trade further than it does in one rebalance of the backtest."
            )
        words = f"the portfolio {name}, as its policy sets it from these holdings on the score of {show(date)}"
        benchmark = self._benchmark_for_orders(date, book)
        return Aim(words, weights, benchmark, notes=notes, forecast=self.latest_forecast)

    def remarks(self, name: str) -> list[str]:
        """A warning if the policy invests more than the equity, since the ledger charges no interest."""
        invested = max(decision.weights.sum() for decision in self.decisions.values())
        if invested <= _MOST_INVESTED:
            return []
        return [
            f"The policy of {name} invests up to {invested:.0%} of the equity. No interest is charged on what it "
            "borrows, which flatters its return, and orders spend only the account's cash."
        ]

    @classmethod
    def _new_policy(cls, mandate: Mandate) -> Policy:
        # The file is run anew, so that nothing is left in it from an earlier pass.
        code = cls.users_code(mandate, UserFiles())
        try:
            policy = cast("Policy", code() if inspect.isclass(code) else copy.deepcopy(code))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"Making a new {name_of(mandate.kind)} raised {cause}") from error
        if not callable(policy):
            raise InputError(f"{name_of(mandate.kind)} should be a function of a Rebalance, or a class with __call__.")
        return policy

    @cached_property
    def _policy(self) -> Policy:
        return self._new_policy(self.mandate)

    def _answer(self, rebalance: Rebalance) -> pd.Series | Target | None:
        if rebalance.score.empty:
            return None
        about = f"The policy {name_of(self.mandate.kind)}"
        try:
            answer: pd.Series | Target | None = self._policy(rebalance)
        except Exception as error:
            raise InputError(f"{about} raised {type(error).__name__} on {show(rebalance.date)}: {error}") from error
        if answer is None:
            raise InputError(f"{about} returned nothing on {show(rebalance.date)}. Return a Series or a Target.")
        return answer

    def _answer_again(self, date: pd.Timestamp, score: pd.Series, holdings: pd.Series) -> pd.Series | Target | None:
        """A new policy is first taken through the earlier dates, so that it remembers what the backtest's did."""
        again = self.build(self.mandate, self.means)
        followed = self.followed_score()
        self.ledger.ask(again, followed[followed.index < date])
        return again._answer(Rebalance(date, score.copy(), holdings.copy(), self.ledger.backtest, self.ledger.panel))
