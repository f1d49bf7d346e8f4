"""The record of every run on a store: what was tried, and what was published. Records are never changed."""

import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from sigfactor.data.store import Store
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.files import is_read_only, replacing, write_atomically

CELLS_MARK = " cells:"
"""In the id of a score's trial, it comes before the digest of the score's dates and symbols."""


@dataclass(frozen=True)
class Run:
    """One recorded run.

    Attributes
    ----------
    kind
        ``rebuild``, ``sweep``, ``tearsheet``, ``screen`` or ``agent``.
    trials
        An id for each strategy that it tried. The same strategy on newer data has the same id.
    version, cutoff
        The store's version, and the date that it was opened as of.
    """

    path: Path
    time: str
    kind: str
    trials: list[str]
    details: dict[str, Any]
    version: str
    cutoff: str | None = None

    @property
    def id(self) -> str:
        """The run's name, which sorts by time."""
        return self.path.stem

    def store(self) -> Store:
        """The data that it saw, whatever has been ingested, corrected or removed since."""
        store = Store(self.path.parent.parent, self.version)
        return store.as_of(self.cutoff) if self.cutoff else store

    def table(self, name: str) -> pd.DataFrame:
        """The table of this `name` that was recorded with it."""
        path = self.path.with_suffix(f".{name}.parquet")
        try:
            return pd.read_parquet(path)
        except (OSError, ValueError):
            raise _damaged(path, self.path) from None


def record_run(
    store: Store,
    kind: str,
    trials: Iterable[str],
    details: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame] | None = None,
) -> str | None:
    """Add a run to the store's record, and return its id. A read-only store records nothing, and gives None.

    Parameters
    ----------
    store
        The snapshot that the run saw.
    kind, trials
        As in `Run`.
    details
        Its settings and results, which are saved as JSON.
    tables
        Larger results by name, which `Run.table` reads back.
    """
    if is_read_only(store.path / "runs"):
        return None
    now = datetime.now(UTC)
    # The microseconds keep the runs of one second in order, and the random digits keep two processes apart.
    run_id = f"{now:%Y%m%d-%H%M%S}-{now.microsecond:05x}{uuid.uuid4().hex[:3]}"
    path = store.path / "runs" / f"{run_id}.json"
    for name, table in (tables or {}).items():
        with replacing(path.with_suffix(f".{name}.parquet")) as temporary:
            table.to_parquet(temporary, index=False, compression="zstd")
    record = {
        "time": now.isoformat(timespec="seconds"),
        "kind": kind,
        "trials": list(trials),
        "details": details,
        "version": store.version,
        "cutoff": store.cutoff,
    }
    write_atomically(path, json.dumps(record, default=str))
    return run_id


def record_notes(store: Store) -> list[str]:
    """What a reader must know if a run on this `store` goes unrecorded."""
    if not is_read_only(store.path / "runs"):
        return []
    return [
        f"The store {store.path} is read-only, so this run is not recorded: later runs will not count it as a trial, "
        "nor compare their results with it."
    ]


def snapshot_notes(store: Store) -> list[str]:
    """What a reader must know if a `store` was opened before its latest change."""
    if not store.is_outdated:
        return []
    return ["The store has changed since it was opened, and these figures are of its earlier data. Open it again."]


def recorded_runs(store: Store) -> list[Run]:
    """The runs of a `store`, oldest first."""
    return _runs_in(store.path)


def versions_in_use(store: Path) -> set[str]:
    """The versions of the `store` that its recorded runs saw."""
    return {run.version for run in _runs_in(store)}


def _runs_in(store: Path) -> list[Run]:
    runs = []
    for path in sorted((store / "runs").glob("[0-9]*.json")):
        try:
            record = json.loads(path.read_bytes())
            if "version" not in record:  # Format 1 had these among the details.
                record |= {"version": record["details"].get("data_version"), "cutoff": record["details"].get("as_of")}
            runs.append(Run(path, **record))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise _damaged(path, path) from None
    return runs


def count_trials(store: Store, also: Iterable[str] = ()) -> int:
    """How many different strategies have been tried on a `store`, counting those in `also`."""
    trials = set(also)
    for run in recorded_runs(store):
        trials.update(run.trials)
    # Older records have a score's id only up to the mark. Such a trial is not counted again when it is rerun.
    older_ids = {trial.partition(CELLS_MARK)[0] for trial in trials if CELLS_MARK in trial}
    return max(1, len(trials - older_ids))


def _damaged(path: Path, record: Path) -> InputError:
    return InputError(f"The run record {path} is damaged. Restore it, or delete {record} to forget that run.")
