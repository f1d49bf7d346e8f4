"""Which formulas the miner chose, and up to what day. The dates until then cannot test them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from sigfactor.backtest.formats import show
from sigfactor.data import InputError, Store
from sigfactor.data.records.runs import Run, recorded_runs
from sigfactor.data.storage.catalogue import BUILT_IN
from sigfactor.factors.formula.compiler import Compiler, Formula
from sigfactor.factors.formula.inputs import FormulaInputs
from sigfactor.factors.library import FORMULAS
from sigfactor.runtime.errors import SHOWN, some

if TYPE_CHECKING:
    from sigfactor.backtest.screening.likeness import Original

MINE = "mine"
"""The kind of a search's record."""
MINED_UP_TO = "Mined up to"
"""With a day, these words head the miner's file of formulas."""
ORIGIN = "sigfactor.origin"
"""The key in the ``attrs`` of a formula's values that has its `Origin`."""
FIELDS = "fields"
"""The entry of a search's details that lists the fields which the store had then."""
WRITTEN = "written"
"""The entry of a run's details that lists the texts of the formulas that the user gave it."""
NOT_MINED = "/* not mined */"
"""The comment with which a user says that a formula owes nothing to any search."""
_OUR_DIALECT = "[sigfactor] "
_HEADING = re.compile(rf"^# {MINED_UP_TO} ([12]\d{{3}}-[01]\d-[0-3]\d)".encode(), re.MULTILINE)


class Kept(NamedTuple):
    """A formula that a search kept, and the last `day` that the search saw."""

    name: str
    text: str
    day: pd.Timestamp


class Origin(NamedTuple):
    """Where a formula comes from.

    Attributes
    ----------
    texts
        Its own text, and those of the formulas that it names.
    mined_until
        The last day that a search for it or for a part of it saw, or None if it was not mined.
    resembles
        The mined formulas that it seems to be made from, though it neither is nor names them.
    """

    texts: tuple[str, ...]
    mined_until: pd.Timestamp | None
    resembles: tuple[Kept, ...]


def searches(record: Store | Sequence[Run]) -> list[Run]:
    """The searches in a `record`, oldest first. That is a store, or some of its runs."""
    runs = recorded_runs(record) if isinstance(record, Store) else record
    return [run for run in runs if run.kind == MINE]


def has_trial(trial: str) -> Callable[[Run], bool]:
    """Tells whether a run judged the same values in the same way as the `trial` of this id."""
    return lambda run: trial in run.trials


def _had_field(name: str, run: Run) -> bool:
    return run.kind == MINE and name in run.details.get(FIELDS, ())


def _no_run(_: Run) -> bool:
    return False


class MinedFormulas:
    """Recognises mined formulas by their file's heading, or by their likeness to those on record in a `store`.

    A search that came after a factor's first use did not choose it. One instance serves the formulas of one panel.
    """

    def __init__(self, store: Store | None) -> None:
        runs = recorded_runs(store) if store else []
        places = [place for place, run in enumerate(runs) if run.kind == MINE and run.details["formulas"]]
        self._runs = runs[: places[-1] + 1] if places else []
        self._written = {run.id: _written_in(run) for run in self._runs}
        self._originals: dict[str, Original | None] = {}
        stored = store.manifest.fields if store else {}
        self._own_fields = {name for name, entry in stored.items() if not entry.is_text and name not in BUILT_IN}
        self._day_in_heading = cache(day_in_heading)

    def __bool__(self) -> bool:
        """Whether any search on record has kept a formula."""
        return bool(self._runs)

    def origin(
        self, formula: Formula, compiler: Compiler, file: Path | None = None, used_it: Callable[[Run], bool] = _no_run
    ) -> Origin:
        """Whether a formula was mined. If its file's heading and the record differ, the later day counts.

        Parameters
        ----------
        formula, compiler
            The formula, and what compiles those that it names.
        file
            The file that it came from.
        used_it
            Whether a run used it, for runs whose record does not have its text.
        """
        kept = self._kept_before(lambda run: used_it(run) or self._written[run.id].issuperset(formula.texts))
        own_text = formula.texts[0]
        is_in_doubt = bool(kept) and NOT_MINED not in own_text and own_text not in FORMULAS.values()
        sources = self._sources(formula, compiler, kept) if is_in_doubt else []
        days = [source.day for source in sources]
        in_heading = self._day_in_heading(file) if file else None
        if in_heading:
            days.append(in_heading)
        named = {text.removeprefix(_OUR_DIALECT) for text in formula.texts}
        # Likeness is worth a remark only if the formula does not plainly come from the same search.
        settled_days = {in_heading, *(source.day for source in sources if source.text in named)}
        unnamed = [source for source in sources if source.day not in settled_days]
        return Origin(formula.texts, max(days, default=None), tuple(unnamed))

    def notes_on_unreadable(self, used: Mapping[str, Callable[[Run], bool]], first_judged: pd.Timestamp) -> list[str]:
        """A sentence on factors that are no formulas, such as code or files, if they may hide mined ones.

        Parameters
        ----------
        used
            By each one's name, whether a run used it.
        first_judged
            The first date on which they are judged.
        """
        days = {name: max((kept.day for kept in self._kept_before(used[name])), default=None) for name in used}
        in_doubt = {name: day for name, day in days.items() if day and day >= first_judged}
        if not in_doubt:
            return []
        return [
            f"Mined formulas cannot be recognised in code or in a table of scores, so if any of this store's went into "
            f"{some(list(in_doubt))}, only the dates after {show(max(in_doubt.values()))} are a fair test."
        ]

    def notes_on_fields(self, fields: Iterable[str], first_judged: pd.Timestamp) -> list[str]:
        """As `notes_on_unreadable` from `first_judged`, for those of some `fields` that came after a search."""
        own = sorted(self._own_fields.intersection(fields))
        return self.notes_on_unreadable({f"the field {name}": partial(_had_field, name) for name in own}, first_judged)

    def origin_of_text(self, text: str, inputs: FormulaInputs) -> Origin:
        """The `origin` of a formula that stands alone, from its `text` and the `inputs` that it may read."""
        if not self:
            return Origin((text,), None, ())
        compiler = Compiler(inputs)
        return self.origin(compiler.compile(text), compiler)

    def _kept_before(self, is_use: Callable[[Run], bool]) -> list[Kept]:
        """What was kept before the first run that `is_use`. A formula that was kept twice has the earlier day."""
        by_text: dict[str, Kept] = {}
        for search in searches(list(takewhile(lambda run: not is_use(run), self._runs))):
            day = pd.Timestamp(search.details["last_date"])
            for name, text in search.details["formulas"].items():
                if text not in by_text or day < by_text[text].day:
                    by_text[text] = Kept(name, text, day)
        return list(by_text.values())

    def _sources(self, formula: Formula, compiler: Compiler, kept: Iterable[Kept]) -> list[Kept]:
        """Those of the `kept` formulas that a `formula` contains, and then those that the rest of it resembles."""
        from sigfactor.backtest.screening.likeness import Original, Suspect

        originals = {}
        for one in kept:
            if one.text not in self._originals:
                self._originals[one.text] = None
                # What reads data that the store lacks cannot be a part of a formula that runs.
                with suppress(InputError):
                    self._originals[one.text] = Original(Compiler(compiler.inputs).compile(_OUR_DIALECT + one.text))
            original = self._originals[one.text]
            if original:
                originals[one] = original

        settled = set()
        for text in formula.texts:
            if NOT_MINED in text:
                with suppress(InputError):
                    settled.add(compiler.compile(text).key)
        suspect = Suspect(formula, settled)
        contained = [one for one, original in originals.items() if suspect.contains(original)]
        if contained:
            # A formula that one search found is not an edit of a similar one that another search found.
            settled |= {originals[one].key for one in contained if not originals[one].is_one_series}
            suspect = Suspect(formula, settled)
        edited = [one for one, original in originals.items() if suspect.resembles(original)]
        return list(dict.fromkeys([*contained, *edited]))


def likeness_notes(origins: Mapping[str, Origin]) -> list[str]:
    """A sentence on each formula that is taken for mined by its likeness, given the `origins` by name."""
    names = [name for name, origin in origins.items() if origin.resembles]
    notes = []
    for name in names[:SHOWN]:
        latest, *others = sorted(origins[name].resembles, key=lambda kept: kept.day, reverse=True)
        also = f", and also {some([kept.name for kept in others])}" if others else ""
        notes.append(f"{name} counts as mined, since it contains or resembles {latest.name} = {latest.text}{also}.")
    if names[SHOWN:]:
        notes.append(f"Others that resemble mined formulas are {some(names[SHOWN:])}.")
    if names:
        notes.append(f"If you wrote such a formula without the miner's help, add {NOT_MINED} to its text.")
    return [" ".join(notes)] if notes else []


def day_in_heading(file: Path) -> pd.Timestamp | None:
    """The last mined day that heads a `file` of formulas, or the latest if several files were joined."""
    written = [day.decode() for day in _HEADING.findall(file.read_bytes())]
    return max(pd.to_datetime(written, format="%Y-%m-%d", errors="coerce").dropna(), default=None)


def _written_in(run: Run) -> set[str]:
    """The texts that the user gave to a `run`. The command gives a tear-sheet its formula as a title."""
    details = run.details
    texts = {*details.get(WRITTEN, ()), details.get("title", "")}
    if run.kind == "screen":
        texts.update(details.get("candidates", {}).values())
    if run.kind == "rebuild":
        texts.update(details.get("settings", {}).get("factors", {}).values())
    return texts
