"""The manifest: the one small file that says which immutable Parquet files make up a store."""

import hashlib
import json
from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import xxhash
from pydantic import BaseModel

from sigfactor.data.storage.catalogue import FieldEntry
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.files import write_atomically

FORMAT = 2
MANIFEST = "manifest.json"
WHOLE = "all"
"""The name of the only part of a table that is not split by month."""
OWN_FACTORS = "bars with adjustment data"
"""A key that `Manifest.remembered` has for as long as the store's adjustments come with its bars."""


class StoredPart(BaseModel, frozen=True):
    """One Parquet file of a table.

    Attributes
    ----------
    file
        Its path inside the store.
    rows
        How many rows it has.
    content, checksum
        A hash of its values, and one of its bytes.
    """

    file: str
    rows: int
    content: str
    checksum: str

    def verified(self, store: Path) -> Path:
        """The file's path in the folder `store`. A file that is missing, or not as it was written, is refused."""
        path = store / self.file
        try:
            status = path.stat()
        except FileNotFoundError:
            raise InputError(
                f"The data file {path} is missing. If the store was opened long ago and cleaned since, open it again; "
                "otherwise restore the file from a backup, or ingest into a new store."
            ) from None
        if _checksum_once(path, status.st_size, status.st_mtime_ns) != self.checksum:
            raise InputError(f"The data file {path} is damaged. Restore it from a backup, or ingest into a new store.")
        return path


class Change(BaseModel, frozen=True):
    """One line of a store's history.

    Attributes
    ----------
    number, time
        Its place in the history, counted from 1, and when it was made.
    action, changed
        What was done, and to which tables.
    version
        The `Manifest.version` that it led to.
    before
        The number of the change that undoing it returns to: 0 for the empty store, and None if it cannot be undone.
    kept
        False once `sigfactor clean` has given up the state that it made.
    """

    number: int
    time: datetime
    action: str
    changed: str
    version: str
    before: int | None
    kept: bool = True

    def __str__(self) -> str:
        return f"{self.action}: {self.changed}. The store is now at version {self.version}."


class Manifest(BaseModel):
    """A store's state, as ``manifest.json`` holds it.

    Attributes
    ----------
    format
        The number of the layout on disk.
    market, simulated
        The market's name, and whether the data are simulated.
    bar_minutes
        The length of the intraday bars; None if there are only daily ones.
    symbols
        All symbols, sorted. A row's `code` is a position among them.
    unfinished_day
        The last day of intraday bars, if they stop before its close.
    relistings
        By symbol, the days on which it began to trade as another company.
    rebased
        Symbols whose prices the vendor has re-based, and which are therefore known to be adjusted.
    adjusted
        Symbols whose vendor is known, or said, to adjust its prices.
    unadjusted
        The first and last day of a symbol's bars that came without the adjustment data that its others had.
    trust
        ``factors`` or ``previous-close``: the user's ruling on which to believe where the two differ.
    confined_to
        The indices whose stocks the store was filled with; empty if it is a whole market, and None until settled.
    remembered
        The stamp and volume unit last given for each layout of file, which the next ingest need not repeat.
    fields
        The catalogue: each stored field's entry, by name.
    tables
        Each table's parts, named by month (``2024-01``), by year for a field, or `WHOLE`.
    changes
        The store's history, oldest first.
    """

    format: int = FORMAT
    market: str | None = None
    bar_minutes: int | None = None
    simulated: bool = False
    symbols: list[str] = []
    unfinished_day: date | None = None
    relistings: dict[str, list[date]] = {}
    rebased: list[str] = []
    adjusted: list[str] = []
    unadjusted: dict[str, tuple[date, date]] = {}
    trust: str | None = None
    confined_to: list[str] | None = None
    remembered: dict[str, dict[str, str | float]] = {}
    fields: dict[str, FieldEntry] = {}
    tables: dict[str, dict[str, StoredPart]] = {}
    changes: list[Change] = []

    @classmethod
    def read(cls, store: Path, path: Path | None = None) -> Self | None:
        """A store's manifest, or None if it has none. An older format is converted in memory, and not on disk.

        Parameters
        ----------
        store
            The store's folder.
        path
            The file of an earlier version, to read in place of the current one.
        """
        path = path or store / MANIFEST
        try:
            values = json.loads(path.read_bytes())
            if values["format"] > FORMAT:
                raise InputError(
                    f"The store {store} has format {values['format']}, which is newer than this version of sigfactor "
                    f"reads ({FORMAT}). Upgrade sigfactor."
                )
            if values["format"] == 1:
                return cls._from_format_1(values, path)
            return cls.model_validate(values)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged, or is not sigfactor's. Restore it from a backup, or ingest into a new store."
            ) from None

    @classmethod
    def _from_format_1(cls, values: dict[str, Any], path: Path) -> Self:
        """Format 1 had no history. Its data files are read as they are, so only the manifest changes."""
        manifest = cls.model_validate(values | {"format": FORMAT, "remembered": values.get("habits", {})})
        first_change = Change(
            number=1,
            time=datetime.fromtimestamp(int(path.stat().st_mtime), UTC),
            action="earlier ingests",
            changed=", ".join(manifest.tables),
            version=manifest.version,
            before=None,
        )
        manifest.changes = [first_change]
        return manifest

    def write(self, store: Path) -> None:
        """Make this the current state of the folder `store`, in one step."""
        write_atomically(store / MANIFEST, json.dumps(self.model_dump(mode="json"), indent=1, sort_keys=True))

    def keep(self, store: Path) -> None:
        """Save this state in `store` as an earlier version, under the number of its latest change."""
        write_atomically(version_file(store, self.changes[-1].number), self.model_dump_json(exclude={"changes"}))

    def change(self, name: str, store: Path) -> Change:
        """The change that a user names. Of several that led to one version, the latest that is kept.

        Parameters
        ----------
        name
            A change's number, or a version's hash.
        store
            The store's folder, for the error.
        """
        matches = [change for change in self.changes if name in (str(change.number), change.version)]
        if not matches:
            raise InputError(f"{store} has no version {name}. `sigfactor history --store {store}` lists them.")
        return max(matches, key=lambda change: (change.kept, change.number))

    def at(self, change: Change, store: Path) -> Self:
        """The state that a change made. One that is no longer kept is refused.

        Parameters
        ----------
        change
            One of `changes`.
        store
            The store's folder.
        """
        if change == self.changes[-1]:
            return self
        state = self.read(store, version_file(store, change.number)) if change.kept else None
        if state is None:
            raise InputError(f"Version {change.number} of {store} is no longer kept: `sigfactor clean` gave it up.")
        return state

    def files(self, store: Path, table: str) -> list[Path]:
        """The paths of a `table` in the folder `store`, in order of time, each checked against its checksum."""
        return [part.verified(store) for _, part in sorted(self.tables.get(table, {}).items())]

    @property
    def bars_bring_factors(self) -> bool:
        """Whether adjustment data come with the bars. They then cover every bar but those in `unadjusted`."""
        return OWN_FACTORS in self.remembered

    def mark_unadjusted(self, symbol: str, first: date, last: date) -> None:
        """Widen a `symbol`'s span in `unadjusted`, so that it has the days from `first` to `last`."""
        ends = (first, last, *self.unadjusted.get(symbol, ()))
        self.unadjusted[symbol] = (min(ends), max(ends))

    @property
    def parts(self) -> list[StoredPart]:
        """The parts of every table."""
        return [part for parts in self.tables.values() for part in parts.values()]

    @property
    def version(self) -> str:
        """A hash of the data, which does not depend on the order in which they were ingested."""
        contents = {table: {name: part.content for name, part in parts.items()} for table, parts in self.tables.items()}
        others = self.model_dump(include={"trust", "adjusted", "unadjusted", "fields"}, exclude_defaults=True)
        values: list[object] = [self.market, self.bar_minutes, self.simulated, contents]
        # These count only where they are set, so that a store from before they existed keeps its version.
        if others:
            values.append(others)
        return digest(*values)


def digest(*values: object) -> str:
    """A short hash of `values`, which are anything that JSON or `str` can write."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, default=str, sort_keys=True).encode())


def checksum(path: Path) -> str:
    """A hash of the bytes of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


@lru_cache(maxsize=4096)
def _checksum_once(path: Path, size: int, modified: int) -> str:
    """The `size` and the time `modified` are only keys of the cache: a file is read again when either changes."""
    return checksum(path)


def version_file(store: Path, number: int) -> Path:
    """The file in `store` that keeps the state which the change of this `number` made."""
    return store / "versions" / f"{number}.json"
