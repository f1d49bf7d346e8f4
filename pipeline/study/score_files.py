"""Scores that were made elsewhere, and that a study reads from a file."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from sigfactor.backtest.factor_values import read_source
from sigfactor.backtest.screening.candidates import gather
from sigfactor.data.storage.manifest import checksum, digest
from sigfactor.data.store import Store
from sigfactor.factors.base import Factor, OfStore
from sigfactor.runtime.errors import InputError

_TABLE = re.compile(
    r".*(\.(csv|tsv|dat|json|jsonl|parquet|pq|feather|arrow|xlsx?|gz|bz2|xz|zst|zip|duckdb|pkl|h5)(:\w+)?|(?<!\*)[/\\])",
    re.IGNORECASE,
)


def holds_scores(entry: str) -> bool:
    """Whether an entry of `[factors]` names a table, or a folder of them. A text file is one if its rows have dates."""
    if entry.lower().endswith(".txt") and Path(entry).is_file():
        return any(not candidate.formulas for candidate in gather(Path(entry)))
    return names_a_table(entry) or (Path(entry).is_absolute() and Path(entry).is_dir())


def names_a_table(entry: str) -> bool:
    """Whether some text ends as the name of a table's file does, or of a folder. A formula may end with ``*/``."""
    return _TABLE.fullmatch(entry) is not None


def file_hashes(factors: Mapping[str, Factor], used: Collection[str]) -> dict[str, str]:
    """A hash of the file behind each `used` one of some factors that has one."""
    return {name: factor.content for name, factor in factors.items() if name in used and isinstance(factor, OfFile)}


class OfFile(OfStore):
    """A file of scores, read in every run as `tearsheet` reads it.

    Parameters
    ----------
    place
        Its path, or ``scores.parquet:NAME`` for one strategy of a rebuild.
    """

    def __init__(self, place: str) -> None:
        super().__init__(self._read)
        self.place = place

    @property
    def name(self) -> str:
        """What makes it the same factor from run to run, while it grows and when its folder moves."""
        return Path(self.place).name

    @property
    def content(self) -> str:
        """A hash of its bytes. In a folder the files' names count too, since they decide which are read."""
        path = Path(self.place).expanduser()
        if not path.exists() and ":" in path.name:
            path = path.parent / path.name.rpartition(":")[0]
        if not path.is_dir():
            return digest([checksum(path)] if path.is_file() else [])
        files = [file for file in path.rglob("*") if file.is_file()]
        return digest({file.relative_to(path).as_posix(): checksum(file) for file in files})

    def check(self, store: Store) -> None:
        """Refuse a file that is not there, or that holds several scores."""
        candidates = gather(Path(self.place))
        if len(candidates) != 1 or candidates[0].formulas:
            raise InputError(
                f"{self.place} holds no single score. Name one strategy of a rebuild as scores.parquet:NAME, and give "
                "formulas in a .txt file."
            )

    def _read(self, store: Store) -> pd.DataFrame:
        (candidate,) = gather(Path(self.place))
        source = candidate.source(store) if callable(candidate.source) else candidate.source
        return read_source(source, store, None)
