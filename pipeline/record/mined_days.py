"""Which strategies of a study rest on mined formulas, and up to what day. Only later dates can judge them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from sigfactor.backtest.formats import show
from sigfactor.backtest.screening.mined import MinedFormulas, day_in_heading, likeness_notes
from sigfactor.data.records.runs import Run
from sigfactor.factors.builtin import OfFormula, OfFormulas, Signature
from sigfactor.factors.formula.compiler import Formula
from sigfactor.factors.signatures.paths import PATH_SETS
from sigfactor.pipeline.record.identity import earlier_runs, own_digests
from sigfactor.pipeline.study.plan import Plan
from sigfactor.runtime.errors import InputError, some

MINED_UNTIL = "mined_until"
"""The entry of a run's details that has the last mined day of each strategy that has one."""


class MinedDays(NamedTuple):
    """What the searches mean for a study.

    Attributes
    ----------
    until
        By strategy or learned factor, the last day that a search for any of its formulas saw.
    notes
        Which factors count as mined by their likeness, and which could not be checked.
    """

    until: dict[str, pd.Timestamp]
    notes: list[str]


def mined_days(plan: Plan) -> MinedDays:
    """What of a `plan` rests on mined formulas."""
    formulas = _users_formulas(plan)
    of_factors = _days_by_heading(plan, formulas)
    notes = []
    mined = MinedFormulas(plan.store)
    if mined:
        used = _uses(plan)
        origins = {}
        for name, columns in formulas.items():
            for label, formula in columns.items():
                origin = mined.origin(formula, plan.compiler, used_it=partial(used, name))
                origins[label] = origin
                if origin.mined_until:
                    of_factors.append((name, origin.mined_until))
        unreadable = {name: partial(used, name) for name in plan.nodes if name in plan.own_factors.keys() - formulas}
        fields = [field for name in plan.nodes if name in plan.factors for field in plan.factors[name].reads]
        notes = [
            *likeness_notes(origins),
            *mined.notes_on_unreadable(unreadable, plan.rebalances[0]),
            *mined.notes_on_fields(fields, plan.rebalances[0]),
        ]
    return MinedDays(_inherited(plan, of_factors), notes)


def recorded_mined_days(details: Mapping[str, Any]) -> dict[str, pd.Timestamp]:
    """The `MinedDays.until` of the rebuild with these `details`, whatever has been mined since."""
    return {strategy: pd.Timestamp(day) for strategy, day in details.get(MINED_UNTIL, {}).items()}


def require_later_dates(plan: Plan, mined: MinedDays) -> None:
    """Refuse a `plan` that has no rebalance after the last day on which a strategy was `mined`."""
    unjudged = {strategy: day for strategy, day in mined.until.items() if day >= plan.rebalances[-1]}
    if unjudged:
        cause = (
            f"No date is left to judge {some(list(unjudged))} on: its formulas were mined up to "
            f"{show(max(unjudged.values()))}, and the last rebalance is on {show(plan.rebalances[-1])}. Rebuild once "
            "there is a later rebalance, or mine again with an earlier --until."
        )
        raise InputError(" ".join([cause, *mined.notes]))


def mined_notes(days: Mapping[str, pd.Timestamp], portfolios: Mapping[str, str]) -> list[str]:
    """A sentence for each last mined day, on what starts after it.

    Parameters
    ----------
    days
        As `MinedDays.until`.
    portfolios
        By portfolio, the strategy that it trades.
    """
    notes = []
    for last_day in sorted(set(days.values())):
        strategies = [name for name, day in days.items() if day == last_day]
        held = [f"the portfolio {name}" for name, strategy in portfolios.items() if strategy in strategies]
        notes.append(
            f"Formulas that were mined up to {show(last_day)} go into {', '.join([*strategies, *held])}. The figures "
            "of each start after that day, since the mined dates would flatter them."
        )
    return notes


def _inherited(plan: Plan, of_factors: Sequence[tuple[str, pd.Timestamp]]) -> dict[str, pd.Timestamp]:
    """By strategy or learned factor, the latest of the days of the factors that it is made from."""
    if not of_factors:
        return {}
    days = {}
    for strategy in dict.fromkeys([*plan.strategies, *plan.learned_factors]):
        ancestry = plan.ancestry(strategy)
        inherited = [day for factor, day in of_factors if factor in ancestry]
        if inherited:
            days[strategy] = max(inherited)
    return days


def _days_by_heading(plan: Plan, formulas: Mapping[str, Mapping[str, Formula]]) -> list[tuple[str, pd.Timestamp]]:
    """Each factor that is, or names, a formula in a file of the miner's, with that file's last mined day."""
    days = []
    for file, filed in plan.formula_files.items():
        day = day_in_heading(file)
        if day is None:
            continue
        mined_texts = set(filed.values())
        for name, columns in formulas.items():
            if any(mined_texts.intersection(formula.texts) for formula in columns.values()):
                days.append((name, day))
    return days


def _uses(plan: Plan) -> Callable[[str, Run], bool]:
    """Tells whether a run had the factor of a name, or was of the same study, which a search then never changes."""
    digests = own_digests(plan)
    earlier_ids = {run.id for run in earlier_runs(plan)}
    return lambda name, run: run.id in earlier_ids or digests.get(name) in run.details.get("own", {}).values()


def _users_formulas(plan: Plan) -> dict[str, dict[str, Formula]]:
    """By node, the formulas that the user may have written into it, each under the name that a note gives it."""
    built_in_paths = {path.name for paths in PATH_SETS.values() for path in paths}
    formulas = {}
    for name in plan.nodes:
        factor = plan.factors.get(name)
        if isinstance(factor, Signature) and name not in built_in_paths:
            formulas[name] = {f"The channel {channel.texts[0]}": channel for channel in factor.channel_formulas}
        elif isinstance(factor, OfFormula) and name in plan.own_factors:
            formulas[name] = {name: factor.formulas[""]}
        elif isinstance(factor, OfFormulas) and name in plan.own_factors:
            formulas[name] = {f"{name}.{column}": formula for column, formula in factor.formulas.items()}
    return formulas
