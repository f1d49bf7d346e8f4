"""Frames of dates by symbols, of which one day can be read without loading the others."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.runtime.lazy import Lazy, loaded

ReadDay = Callable[[str, pd.Timestamp], NDArray[Any] | None]
"""Gives one day's row of the frame that has a name, or None if it has no quicker way than to load the frame."""


class DailyFrames(Lazy[pd.DataFrame]):
    """Some `frames`, each loaded when it is first used, and the function that can `read_day` of one."""

    def __init__(self, frames: Mapping[str, pd.DataFrame], read_day: ReadDay) -> None:
        super().__init__({name: partial(frames.__getitem__, name) for name in frames}, [frames])
        self.read_day = read_day


def row_of(frames: Mapping[str, pd.DataFrame], name: str, day: pd.Timestamp) -> NDArray[Any]:
    """The values on one `day` of that of some `frames` which has this `name`."""
    if isinstance(frames, DailyFrames) and name not in loaded(frames):
        row = frames.read_day(name, day)
        if row is not None:
            return row
    return np.asarray(frames[name].loc[day])
