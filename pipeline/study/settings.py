"""The study file: everything that decides a rebuild's results."""

import re
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from sigfactor.backtest import Backtest, Margins
from sigfactor.combine import (
    RRL,
    ActiveAlphaStock,
    AlphaStock,
    Boosting,
    Combiner,
    Equal,
    ICIRWeighted,
    ICWeighted,
    Logsig,
    LogsigAlpha,
    MaxIC,
    Ridge,
)
from sigfactor.combine.base import SharedSettings
from sigfactor.combine.device import Device
from sigfactor.data.panel import Panel
from sigfactor.data.universe import Universe
from sigfactor.factors import PRESETS, Label, Timing, WalkForward
from sigfactor.factors.cross_section import neutralize, rank_gauss, winsorize, zscore
from sigfactor.factors.estimator import Seed
from sigfactor.factors.risk.exposures import STYLE, styles_of
from sigfactor.factors.risk.settings import Risk
from sigfactor.pipeline.checks.guards import Guards
from sigfactor.pipeline.study.declaration import Declaration
from sigfactor.pipeline.study.score_files import holds_scores
from sigfactor.portfolio.mandate import Mandate
from sigfactor.runtime.settings import Settings

COMBINERS = ("equal", "ic", "icir", "max_ic", "rrl", "alphastock")
"""The kinds of learner that have a table of their own name, and are in every study."""
LEARNER_KINDS: dict[str, type[Combiner]] = {
    "equal": Equal,
    "ic": ICWeighted,
    "icir": ICIRWeighted,
    "max_ic": MaxIC,
    "rrl": RRL,
    "alphastock": AlphaStock,
    "active_alphastock": ActiveAlphaStock,
    "logsig": Logsig,
    "boosting": Boosting,
    "ridge": Ridge,
}
"""The built-in kinds of learner."""

_NAME = re.compile(r"[A-Za-z0-9_]+")


class Preprocess(Settings):
    """What is done to each factor, date by date and in this order, before it is judged or combined."""

    winsorize: float | None = Field(None, gt=0)
    """The number of median absolute deviations at which values are clipped."""
    neutralize: tuple[Literal["industry", "size", "styles"], ...] = ()
    """Regress these out. `styles` are those of the risk model."""
    standardize: Literal["rank", "zscore"] = "rank"
    """Normal scores of the ranks, or z-scores of the values."""
    feature_step: float | None = Field(None, ge=1 / 32, le=0.5)
    """Round the normal scores of signatures and of libraries of formulas to multiples of this, before all else.

    With 0.125 their cache takes under a third of the room, and a column keeps a correlation of 0.999 with itself. Close
    stocks then tie, so it suits models of many columns. A factor of one column is never rounded.
    """

    @property
    def only_ranks(self) -> bool:
        """Whether it would leave normal scores as they are."""
        return self.winsorize is None and not self.neutralize and self.standardize == "rank"

    @property
    def fields(self) -> tuple[str, ...]:
        """What it reads of the store."""
        read = {"industry": ("industry",), "size": ("float_shares", "market_cap"), "styles": (STYLE,)}
        return tuple(field for name in self.neutralize for field in read[name])

    def check(self, panel: Panel) -> None:
        """Refuse a neutralisation for which the `panel` has no data."""
        if "industry" in self.neutralize:
            panel.require_industries("preprocess.neutralize")
        if "size" in self.neutralize:
            panel.require_size("preprocess.neutralize")

    def apply(self, factor: pd.DataFrame, panel: Panel) -> pd.DataFrame:
        """A `factor` of dates by symbols after these steps. The `panel` holds what is regressed out."""
        standardize = rank_gauss if self.standardize == "rank" else zscore
        if self.winsorize is not None:
            factor = winsorize(factor, self.winsorize)
        if self.neutralize:
            industry = panel.industries if "industry" in self.neutralize else None
            size = panel.size if "size" in self.neutralize else None
            styles = styles_of(panel) if "styles" in self.neutralize else ()
            factor = neutralize(standardize(factor), industry, size, styles)
        return standardize(factor)


class Combine(Settings):
    """What the combiners share."""

    factors: tuple[str, ...] | None = Field(None, min_length=1)
    """The factors or models to combine, by default every Logsig factor; also `NAME.*` and `NAME.paths`."""
    warm_up: bool = False
    """Give a combiner equal weights until it has enough history. Such dates are flagged, and kept out of verdicts."""


class Study(Settings):
    """A whole study. Every key has a default, so an empty file is the published method.

    Examples
    --------
    >>> Study(strategies=["logsig_v", "logsig_c", "equal"], schedule={"refit_months": 6}).schedule.refit_months
    6
    """

    title: str = "Factor study"
    """The report's heading."""
    store: Path | None = None
    """The store's folder, relative to the study file."""
    out: Path | None = None
    """Where results go, relative to the study file."""
    seed: Seed = 0
    """Seeds every model that has no seed of its own."""
    device: Device = "cpu"
    """Where networks train: `"cpu"` or `"cuda"`. A study stays the same study on either."""
    industries: str | None = None
    """The store's scheme of industries, for neutralising, labels and baskets.

    By default it is ``industry``, or else the first that was ingested.
    """
    strategies: tuple[str, ...] | None = Field(None, min_length=1)
    """The factors and combiners to judge; by default the Logsig factors, your own, the six combiners and `models`."""
    factors: dict[str, str] = Field(default_factory=dict)
    """Your own, by name: a formula, a `.txt` file of them, `"file.txt:name"`, a score file, or `"file.py:name"`."""
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Further models. Each table has a `kind`, such as `"rrl"` or `"file.py:Class"`, and that kind's settings."""
    logsig: dict[str, Logsig] = Field(default_factory=lambda: {name: Logsig() for name in PRESETS})
    """The Logsig-Alpha factors. Any table here replaces the default four."""
    universe: Universe = Field(default_factory=Universe)
    schedule: WalkForward = Field(default_factory=WalkForward)
    model: LogsigAlpha = Field(default_factory=LogsigAlpha)
    label: Label = Field(default_factory=Label)
    preprocess: Preprocess = Field(default_factory=Preprocess)
    combine: Combine = Field(default_factory=Combine)
    equal: Equal = Field(default_factory=Equal)
    ic: ICWeighted = Field(default_factory=ICWeighted)
    icir: ICIRWeighted = Field(default_factory=ICIRWeighted)
    max_ic: MaxIC = Field(default_factory=MaxIC)
    rrl: RRL = Field(default_factory=RRL)
    alphastock: AlphaStock = Field(default_factory=AlphaStock)
    backtest: Backtest = Field(default_factory=Backtest)
    risk: Risk = Field(default_factory=Risk)
    portfolios: dict[str, Mandate] = Field(default_factory=dict)
    """The portfolios that are traded, by name."""
    margins: Margins = Field(default_factory=Margins)
    guards: Guards = Field(default_factory=Guards)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.schedule.horizon < 1:
            raise ValueError("schedule.horizon must be at least 1")
        for name in (*self.logsig, *self.factors, *self.models, *self.portfolios):
            if not _NAME.fullmatch(name):
                raise ValueError(f"the name '{name}' may hold only letters, digits and underscores")
        for name, family in self.logsig.items():
            if not family.paths and not family.factors and not family.last_days.inputs and name not in PRESETS:
                raise ValueError(f"logsig.{name} needs `paths`; only {', '.join(PRESETS)} have theirs by default")
        for name, table in self.models.items():
            kind = table.get("kind")
            if not isinstance(kind, str) or (kind not in LEARNER_KINDS and ".py:" not in kind):
                built_in = ", ".join(LEARNER_KINDS)
                raise ValueError(f'models.{name}.kind should be one of {built_in}, or "file.py:Class"')
            if kind in LEARNER_KINDS:
                self._declared_in_models(name).learner(self.shared)
        return self

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read the study file at `path`, and take the paths in it as relative to its folder."""
        study = cls.from_toml(path)
        folder = Path(path).resolve().parent
        places = {"store": study.store, "out": study.out}
        places = {name: folder / place.expanduser() for name, place in places.items() if place}
        if (folder / study.backtest.benchmark).is_file():
            study = study.replace(backtest=study.backtest.replace(benchmark=str(folder / study.backtest.benchmark)))
        factors = {name: str(folder / where) if names_a_file(where) else where for name, where in study.factors.items()}
        kinds = {name: table["kind"] for name, table in study.models.items() if table["kind"] not in LEARNER_KINDS}
        models = {name: study.models[name] | {"kind": str(folder / kind)} for name, kind in kinds.items()}
        portfolios = {name: mandate.relative_to(folder) for name, mandate in study.portfolios.items()}
        return study.replace(factors=factors, models=study.models | models, portfolios=portfolios, **places)

    @property
    def timing(self) -> Timing:
        """When scores trade, and for how long they are judged."""
        return self.backtest.timing(self.schedule.horizon if "horizon" in self.schedule.model_fields_set else None)

    @property
    def shared(self) -> SharedSettings:
        """The settings that its learners take over where they set none of their own."""
        return SharedSettings(self.schedule, self.label, self.model, self.seed)

    @property
    def declarations(self) -> dict[str, Declaration]:
        """Every model by its name. `[rrl]` and `[logsig.NAME]` are other spellings of a `[models.NAME]` table."""
        return self.standard_models | {name: self._declared_in_models(name) for name in self.models}

    @property
    def standard_models(self) -> dict[str, Declaration]:
        """The Logsig factors and the six combiners, which a study has even if its file is empty."""
        tables = {name: getattr(self, name) for name in COMBINERS}
        combiners = {name: Declaration(name, type(table), table.merged({})) for name, table in tables.items()}
        return self._declared_in_logsig() | combiners

    def _declared_in_logsig(self) -> dict[str, Declaration]:
        declarations = {}
        for name, table in self.logsig.items():
            settings = table.merged({})
            if name in PRESETS and not table.paths:
                settings["paths"] = [PRESETS[name]]
            declarations[f"logsig_{name}"] = Declaration(f"logsig.{name}", type(table), settings)
        return declarations

    def _declared_in_models(self, name: str) -> Declaration:
        settings = dict(self.models[name])
        kind = settings.pop("kind")
        return Declaration(f"models.{name}", LEARNER_KINDS.get(kind, kind), settings)

    @property
    def families(self) -> dict[str, Combiner]:
        """Each Logsig factor by its strategy's name, with the study's defaults filled in."""
        return {name: declared.learner(self.shared) for name, declared in self._declared_in_logsig().items()}

    @property
    def learners(self) -> dict[str, Combiner]:
        """Every model of a built-in kind, with the study's defaults filled in."""
        built_in = {name: declared for name, declared in self.declarations.items() if not declared.is_own}
        return {name: declared.learner(self.shared) for name, declared in built_in.items()}

    def resolved(self) -> Self:
        """The same study with every default written out, so that its `model_dump` reads back as the same study."""
        families = dict(zip(self.logsig, self.families.values(), strict=True))
        declarations = self.standard_models
        combiners = {name: declarations[name].learner(self.shared) for name in COMBINERS}
        return self.replace(logsig=families, schedule={"horizon": self.timing.horizon}, **combiners)


def names_a_file(factor: str) -> bool:
    """Whether a `factor`, as `[factors]` gives it, is a file, and not a formula."""
    is_code = re.search(r"\.py(:|$)", factor, re.IGNORECASE) is not None
    return is_code or in_formulas_file(factor) is not None or holds_scores(factor)


def in_formulas_file(factor: str) -> tuple[str, str | None] | None:
    """The file and any name of a `factor` that is written as ``FILE.txt`` or ``FILE.txt:NAME``; otherwise None."""
    match = re.fullmatch(r"(.*\.txt)(?::([^:/\\]+))?", factor, re.IGNORECASE)
    return (match[1], match[2]) if match else None
