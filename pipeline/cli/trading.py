"""The options that `sigfactor tearsheet` and `sigfactor screen` share: who is held, and how they are traded."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from sigfactor.backtest import Backtest
    from sigfactor.data import Universe

FREQUENCIES = "daily, weekly, monthly, a weekday, 'every 2 weeks' or 'every 10 days'"


def option(help: str, metavar: str | None = None) -> Any:
    """An option whose help says what its default is."""
    return typer.Option(help=help, metavar=metavar, show_default=False)


Quantiles = Annotated[int | None, option("Groups that stocks are cut into; 5 by default.", "N")]
Horizon = Annotated[int | None, option("Trading days of the RankIC; by default the holding period.", "N")]
Weighting = Annotated[str | None, option("equal (the default), cap or score.")]
TradeAt = Annotated[str | None, option("The next day's close (the default), open or vwap.")]
WithinIndustry = Annotated[bool, typer.Option("--within-industry", help="Cut quantiles by industry.")]
Industries = Annotated[
    str | None,
    option("The scheme of industries; by default 'industry', or else the first that was ingested.", "NAME"),
]
Dialect = Annotated[
    str | None,
    option(
        "sigfactor, 101, 191, qlib, brain, alphaagent, alphagen or tdx; by default a formula's words decide.", "NAME"
    ),
]
Buffer = Annotated[float | None, option("Hold a stock until it is this share outside its quantile.")]
Benchmark = Annotated[str | None, option("equal (the default), cap, an index, a symbol, or a file of closes.")]
Commission = Annotated[float | None, option("Fraction of each trade; 0.0003 by default.")]
Slippage = Annotated[float | None, option("Fraction of each trade; 0.0005 by default.")]
Capital = Annotated[float | None, option("The size of each leg; turns on impact, lots and minimum fees.")]
DelistingReturn = Annotated[float | None, option("Change to a delisted stock's last close; 0 by default.")]
Index = Annotated[str | None, option("Hold only the day's members of this index.", "NAME")]
MembersOnly = Annotated[
    bool | None, option("Hold only the day's index members; the default if the store has few other stocks.")
]
Kinds = Annotated[list[str] | None, option("Hold stock (the default), fund, index, bond or future; repeat it.", "KIND")]
AllStocks = Annotated[bool, typer.Option("--all-stocks", help="Keep new, thin, ST and non-member stocks.")]
Paper = Annotated[bool, typer.Option("--paper", help="Trade at the factor's own close, with no friction.")]


@dataclass
class TradingOptions:
    """How the baskets are cut and traded, under the names of `Backtest`."""

    quantiles: Quantiles = None
    weighting: Weighting = None
    trade_at: TradeAt = None
    within_industry: WithinIndustry = False
    buffer: Buffer = None
    benchmark: Benchmark = None
    commission: Commission = None
    slippage: Slippage = None
    capital: Capital = None
    delisting_return: DelistingReturn = None
    paper: Paper = False


@dataclass
class UniverseOptions:
    """Who may be held."""

    index: Index = None
    members_only: MembersOnly = None
    kind: Kinds = None
    all_stocks: AllStocks = False


def settings(options: Mapping[str, Any]) -> tuple["Backtest", "Universe"]:
    """What a command's options, by name, say of the backtest and the universe."""
    from sigfactor.backtest import Backtest
    from sigfactor.backtest.screening.commands import ALL_STOCKS
    from sigfactor.data import Universe

    given = {name: value for name, value in options.items() if value is not None}
    backtest = Backtest.parse({name: given[name] for name in Backtest.model_fields if name in given}, "option")
    chosen = {name: given[name] for name in Universe.model_fields if name in given}
    if options["kind"]:
        chosen["kinds"] = options["kind"]
    if options["all_stocks"]:
        chosen |= ALL_STOCKS | {"members_only": bool(options["members_only"])}
    if options["paper"]:
        backtest = backtest.paper()
    return backtest, Universe.parse(chosen, "option")


def print_conclusion(conclusion: str, simulated: bool) -> None:
    """Print a report's opening paragraphs."""
    paragraphs = conclusion.split("\n\n")
    if simulated:
        paragraphs.insert(0, "The data is simulated.")
    for paragraph in paragraphs:
        typer.echo(textwrap.fill(paragraph, 100) + "\n")
