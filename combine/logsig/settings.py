"""The settings of Logsig-Alpha's network."""

from itertools import pairwise
from typing import Self

from pydantic import Field, model_validator

from sigfactor.factors.cross_section import MIN_STOCKS
from sigfactor.factors.estimator import Estimator, Seed, Units

_MOST_WEIGHTS = 50_000_000
_USUAL_FEATURES = 1000


class NetworkSettings(Estimator):
    """The settings of Logsig-Alpha's network."""

    hidden: tuple[Units, ...] = (64,)
    """Units in each hidden layer. With none, the model is linear."""
    outputs: int = Field(8, ge=1, le=256)
    """Outputs of each network."""
    members: int = Field(1, ge=1, le=256)
    """Networks that start from different random weights, and are averaged."""
    half_life: float = Field(0.5, ge=0.01)
    """A stock's weight in the loss halves with each such share of the stocks above it. 100 weighs all about alike."""
    decorrelation: float = Field(0.05, ge=0)
    """The penalty on the root mean square correlation between a network's outputs."""
    risk_aversion: float = Field(0.0, ge=0)
    """Half of this is the penalty on the variance of the correlation between dates. It trades RankIC for ICIR."""
    learning_rate: float = Field(3e-3, gt=0)
    """Adam's step size."""
    weight_decay: float = Field(1e-5, ge=0)
    """Adam's L2 penalty."""
    batch_dates: int = Field(4, ge=1)
    """Dates in each step."""
    batch_stocks: int = Field(256, ge=MIN_STOCKS)
    """The most stocks that a step draws, at random, from each of its dates."""
    average_steps: int = Field(100, ge=1)
    """The model is a moving average of the weights over about this many steps."""
    epochs: int = Field(30, ge=1)
    """The most passes over the training dates. Fewer than 100 dates are repeated to fill an epoch."""
    patience: int = Field(5, ge=1)
    """Stop after this many epochs without a better fit on the validation dates. With no such dates, all epochs run."""
    bfloat16: bool = False
    """Train with products in bfloat16 on a processor that has instructions for them. It saves about 40% of the time.

    The weights stay in float32. Other processors and GPUs train wholly in float32, so their model differs a little.
    """
    seed: Seed = 0
    """Seeds the first weights and the order of the dates."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.risk_aversion and self.batch_dates < 2:
            raise ValueError("risk_aversion compares the dates of a step, so it needs batch_dates of at least 2")
        layers = pairwise((_USUAL_FEATURES, *self.hidden, self.outputs))
        weights = self.members * sum(inputs * units for inputs, units in layers)
        if weights > _MOST_WEIGHTS:
            raise ValueError(f"the networks would have about {weights:,} weights; lower hidden, outputs or members")
        return self
