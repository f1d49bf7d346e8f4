"""The part of `check` that goes through a store's fields and other inputs: what each covers, and if it has lapsed."""

from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np
import pandas as pd

from sigfactor.data.checks.inputs import StoredInputs
from sigfactor.data.panel import Panel
from sigfactor.data.storage.catalogue import FieldEntry
from sigfactor.data.store import Store
from sigfactor.runtime.lazy import release


class InputChecks:
    """The checks of each of a `store`'s inputs. Several threads may `work_through` them together."""

    def __init__(self, store: Store) -> None:
        self._fields = store.fields
        self._input_names = list(StoredInputs(store))
        self._waiting: SimpleQueue[str] = SimpleQueue()
        for name in dict.fromkeys([*self._input_names, *self._fields]):
            self._waiting.put(name)
        self._lapses: dict[str, list[str]] = {}
        self._rows: dict[str, tuple[object, ...]] = {}

    def work_through(self, store: Store) -> None:
        """Check the inputs that no other thread has taken, on this thread's own copy of the `store`."""
        panel = store.with_prices(store.panel)
        inputs = StoredInputs(store, panel)
        for name in self._untaken():
            if name in self._input_names:
                self._lapses[name] = inputs.lapse_notes([name])
            if name in self._fields:
                self._rows[name] = _field_row(panel, name, self._fields[name])
            # Each is let go before the next is loaded, so that hundreds of fields need the memory of one.
            release(panel.extras)
            release(panel.categories)

    def _untaken(self) -> Iterator[str]:
        with suppress(Empty):
            while True:
                yield self._waiting.get_nowait()

    @property
    def lapses(self) -> list[str]:
        """A sentence on each input that has stopped or thinned."""
        return [note for name in self._input_names for note in self._lapses[name]]

    @property
    def table(self) -> pd.DataFrame:
        """The table of `CheckReport.fields`."""
        columns = ["field", "entry", "first", "last", "coverage"]
        return pd.DataFrame([self._rows[name] for name in self._fields], columns=columns)


def _field_row(panel: Panel, name: str, field: FieldEntry) -> tuple[object, ...]:
    """A field's entry in the catalogue, its first and last day, and the share of the trades on which it has a value."""
    has_value = panel.categories[name].codes >= 0 if field.is_text else panel.extras[name].notna()
    is_trade = panel.traded.to_numpy()
    is_covered = has_value.to_numpy() & is_trade
    days = panel.dates[is_covered.any(axis=1)]
    return name, str(field), days.min(), days.max(), np.count_nonzero(is_covered) / np.count_nonzero(is_trade)
