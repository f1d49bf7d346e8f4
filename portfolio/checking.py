"""What a mandate needs of a store, which is checked before any work is done."""

from sigfactor.backtest import Backtest
from sigfactor.backtest.ledger.benchmark import RebuiltIndex
from sigfactor.data.panel import Panel
from sigfactor.factors.risk.exposures import Styles
from sigfactor.portfolio.benchmark import benchmark_of, future_closes
from sigfactor.portfolio.hedging.contracts import check_hedge
from sigfactor.portfolio.kinds import policy_class
from sigfactor.portfolio.mandate import Mandate
from sigfactor.runtime.errors import InputError


def check_mandate(mandate: Mandate, panel: Panel, backtest: Backtest, styles: Styles) -> list[str]:
    """Refuse a mandate that the store cannot serve, and say what it must do without.

    Parameters
    ----------
    mandate, panel, backtest
        The portfolio's settings, the market, and the study's settings for trading.
    styles
        Those of the risk model.
    """
    benchmark = benchmark_of(mandate, panel)
    last_day = panel.dates[-1]
    if not benchmark.exists_on(panel.dates[-1:]).all():
        raise InputError(f"The index {mandate.benchmark} has no members on {last_day:%Y-%m-%d}. Ingest them.")
    in_contracts = check_hedge(mandate, panel, backtest)
    if not in_contracts and mandate.hedge not in (None, "index"):
        future_closes(mandate, panel)
    notes = policy_class(mandate.kind).check(mandate, panel, backtest, styles)
    benchmark.require_days(backtest.timing().rebalances(panel)[-1:], last_day)
    if isinstance(benchmark, RebuiltIndex) and benchmark.whole_from is not None:
        notes.append(
            f"The store has only a few of the stocks of {mandate.benchmark} before {benchmark.whole_from:%Y-%m-%d}, so "
            "no portfolio is held against it until then."
        )
    return notes
