"""What a screen is asked to judge: formulas, factor files, tables and functions, each with a name."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from sigfactor.backtest.factor_values import read_source
from sigfactor.backtest.screening.mined import ORIGIN, MinedFormulas, Origin
from sigfactor.data import InputError, Panel, Store, Universe
from sigfactor.data.store import store_and_panel
from sigfactor.factors.formula.compiler import Compiler, Formula
from sigfactor.factors.formula.dialects.choice import with_dialect
from sigfactor.factors.formula.evaluation import values_of
from sigfactor.factors.formula.files import without_parts
from sigfactor.factors.formula.inputs import FormulaInputs
from sigfactor.factors.library import LIBRARY, read_formulas
from sigfactor.factors.timing import Timing
from sigfactor.runtime.errors import failing_as, unknown
from sigfactor.runtime.user_files import UserFiles

_BATCH_BYTES = 2**29
"""The most bytes of values that one batch of formulas may produce."""
_FILE_NAME = re.compile(r"[^()]*\.(txt|csv|tsv|parquet|pq|feather|arrow|xlsx?|gz|zip|duckdb|py)(:[^:]*)?", re.I)
_DATED_ROW = re.compile(
    rb"(?m)(^|[,;|\t ])\"?(\d{4}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d{8})\"?[,;|\t ]"
)
_CALL = re.compile(rb"[a-zA-Z]\(")
_SNIFFED_BYTES = 2**20
_SNIFFED_ROWS = 5
_SCORES = "scores.parquet"


@dataclass(frozen=True, eq=False)
class Candidate:
    """One thing to judge.

    Attributes
    ----------
    source
        A formula's name in `formulas`; or a file, a table, or a function of the store.
    argument
        What stands for it on the command line, if anything does.
    formulas
        The formulas that it came with, and which it may name.
    compiled
        Its formula, after `compile_all`.
    dialect
        The one that the user has named for all the formulas.
    file
        The file of formulas that it came from, if it did.
    origin
        After `compile_all`, whether its formula was mined.
    """

    name: str
    source: Any
    argument: str | None = None
    formulas: Mapping[str, str] = field(default_factory=dict)
    compiled: Formula | None = None
    dialect: str | None = None
    file: Path | None = None
    origin: Origin | None = None

    @property
    def mined_until(self) -> pd.Timestamp | None:
        """After `compile_all`, the last day that the search saw, if the miner chose it."""
        return self.origin.mined_until if self.origin else None

    @property
    def definition(self) -> str:
        """The candidate's formula, or where it came from."""
        if self.formulas:
            return self.formulas[self.source]
        return self.argument or ("a function" if callable(self.source) else "a table")

    def values(self, store: Store | None, panel: Panel, dates: pd.DatetimeIndex) -> pd.DataFrame:
        """Dates by symbols. A formula is computed only on `dates`."""
        if self.compiled:
            values = values_of({self.name: self.compiled}, store, panel, dates)[self.name]
            values.attrs[ORIGIN] = self.origin
            return values
        given = self.source
        if callable(given):
            with failing_as(self.name):
                given = given(store or panel)
        if not isinstance(given, pd.DataFrame | pd.Series | Path):
            raise InputError(f"A DataFrame or a Series is needed, not {type(given).__name__}.")
        return read_source(given, store or panel, None)

    def on_rebalances(
        self,
        market: Store | Panel,
        industries: str | None,
        universe: Universe,
        timing: Timing,
        unscored: Sequence[str] = (),
    ) -> pd.DataFrame:
        """The candidate's `values` on the rebalance dates. A mistake in a formula is raised.

        Parameters
        ----------
        market
            The store, or its panel.
        industries
            The store's scheme of industries.
        universe, unscored
            A formula's cross-sections are over the kinds of symbol that the first scores, less the second.
        timing
            Gives the rebalance dates.
        """
        store, panel = store_and_panel(market)
        panel = panel.by_scheme(industries).scoring(universe.kinds, universe.currency)
        panel = panel.not_scoring(panel.symbols.isin(unscored))
        ready, failures = compile_all([self], store, panel)
        if failures:
            raise InputError(*failures.values())
        return ready[0].values(store, panel, timing.rebalances(panel))


def gather(sources: Any, dialect: str | None = None) -> list[Candidate]:
    """The candidates that a user has named. Those of one name are numbered.

    Parameters
    ----------
    sources
        One source, a list of sources, or a mapping from names to single candidates; see `screen`.
    dialect
        Whose spellings the formulas have. By default each one's words decide.
    """
    is_single = isinstance(sources, str | Mapping | pd.DataFrame | pd.Series) or not isinstance(sources, Iterable)
    if is_single:
        sources = [sources]
    candidates: dict[str, Candidate] = {}
    files = UserFiles()
    for source in sources:
        for candidate in _candidates(source, files):
            name = candidate.name
            number = 1
            while name in candidates:
                number += 1
                name = f"{candidate.name} ({number})"
            candidates[name] = replace(candidate, name=name)
    return _in_dialect(list(candidates.values()), dialect)


def compile_all(
    candidates: Sequence[Candidate], store: Store | None, panel: Panel
) -> tuple[list[Candidate], dict[str, str]]:
    """The candidates that are ready to run, and by name what is wrong with the others' formulas.

    Parameters
    ----------
    candidates
        What `gather` gave.
    store, panel
        The data that the formulas may read. Without a store, there are no intraday bars.
    """
    inputs = FormulaInputs(store, panel, {})
    compilers = {
        id(candidate.formulas): Compiler(inputs, candidate.formulas) for candidate in candidates if candidate.formulas
    }
    mined = MinedFormulas(store)
    ready = []
    failures = {}
    for candidate in candidates:
        if not candidate.formulas:
            ready.append(candidate)
            continue
        compiler = compilers[id(candidate.formulas)]
        try:
            formula = compiler.compile(candidate.definition, candidate.source)
        except InputError as error:
            failures[candidate.name] = str(error)
            libraries = difflib.get_close_matches(candidate.definition, LIBRARY, n=1, cutoff=0.75)
            if libraries:
                failures[candidate.name] += f"\nDid you mean the library '{libraries[0]}'?"
        else:
            origin = mined.origin(formula, compiler, candidate.file)
            argument = _argument(candidate, formula)
            ready.append(replace(candidate, compiled=formula, argument=argument, origin=origin))
    return ready, failures


def _argument(candidate: Candidate, formula: Formula) -> str | None:
    """What stands for a formula on the command line: its own text, unless it names other formulas."""
    if len(formula.texts) != 1:
        return candidate.argument
    if re.fullmatch(r"[\w.]+", candidate.definition):
        # Brackets keep a single word from being taken for a file or a stored field.
        return f"({candidate.definition})"
    return candidate.definition


def evaluated(
    candidates: Sequence[Candidate], store: Store, panel: Panel, dates: pd.DatetimeIndex
) -> Iterator[tuple[Candidate, pd.DataFrame | InputError]]:
    """Each compiled candidate's values, or why it has none. Formulas go in batches, which share their steps.

    Parameters
    ----------
    candidates
        Those that `compile_all` found ready.
    store, panel, dates
        The data, and the dates on which formulas are computed.
    """
    bytes_per_formula = 8 * len(dates) * len(panel.symbols)
    formulas_per_batch = max(_BATCH_BYTES // bytes_per_formula, 1)
    for are_formulas, group in groupby(candidates, lambda candidate: candidate.compiled is not None):
        together = list(group)
        size = formulas_per_batch if are_formulas else 1
        for first in range(0, len(together), size):
            yield from _batch(together[first : first + size], store, panel, dates)


def _batch(
    batch: Sequence[Candidate], store: Store, panel: Panel, dates: pd.DatetimeIndex
) -> Iterator[tuple[Candidate, pd.DataFrame | InputError]]:
    """The values of some formulas, or of one other candidate. A batch that fails is halved, to find the culprit."""
    formulas = {candidate.name: candidate.compiled for candidate in batch if candidate.compiled}
    try:
        if formulas:
            values = values_of(formulas, store, panel, dates)
            frames = [values[candidate.name] for candidate in batch]
        else:
            frames = [candidate.values(store, panel, dates) for candidate in batch]
    except InputError as error:
        if len(batch) == 1:
            yield batch[0], error
        else:
            yield from _batch(batch[: len(batch) // 2], store, panel, dates)
            yield from _batch(batch[len(batch) // 2 :], store, panel, dates)
    else:
        yield from zip(batch, frames, strict=True)


def part_of_file(text: str, dialect: str | None = None) -> Candidate | None:
    """The formula, function or strategy that ``FILE:NAME`` stands for; None for any other text."""
    if _exists(text):
        return None
    candidates = _in_files(text, UserFiles())
    if candidates is None and ":" in text and _FILE_NAME.fullmatch(text):
        raise InputError(f"There is no file for '{text}'.")
    return _in_dialect(candidates, dialect)[0] if candidates else None


def _in_dialect(candidates: Sequence[Candidate], dialect: str | None) -> list[Candidate]:
    """Candidates that came together still share one mapping of formulas, and so one compiler."""
    groups = {id(candidate.formulas): candidate.formulas for candidate in candidates}
    named = {key: with_dialect(formulas, dialect) for key, formulas in groups.items()}
    return [replace(candidate, formulas=named[id(candidate.formulas)], dialect=dialect) for candidate in candidates]


def _candidates(source: Any, files: UserFiles) -> list[Candidate]:
    if isinstance(source, Mapping):
        return _named({str(name): member for name, member in source.items()}, files)
    if not isinstance(source, str | Path):
        name = getattr(source, "__name__", None) if callable(source) else None
        return [Candidate((name or "factor").strip("<>"), source)]
    text = str(source.expanduser().absolute() if isinstance(source, Path) else source)
    candidates = _in_files(text, files)
    if candidates is not None:
        return candidates
    if isinstance(source, Path) or _FILE_NAME.fullmatch(source):
        raise InputError(f"There is no file for '{source}'.")
    if source in LIBRARY:
        return _formulas(LIBRARY[source], LIBRARY[source])
    name = " ".join(source.split())
    return _formulas({name: source}, [name])


def _named(sources: Mapping[str, Any], files: UserFiles) -> list[Candidate]:
    """The candidates of a mapping. A source that has several gives them names such as ``NAME.momentum``."""
    texts = {name: source for name, source in sources.items() if _is_formula(source)}
    candidates = _formulas(texts, without_parts(texts))
    for name, source in sources.items():
        if name in texts:
            continue
        of_source = _candidates(source, files)
        if len(of_source) == 1:
            candidates.append(replace(of_source[0], name=name))
        else:
            candidates += [replace(candidate, name=f"{name}.{candidate.name}") for candidate in of_source]
    return candidates


def _is_formula(source: Any) -> bool:
    """Whether text is a formula, which it is unless it names a file."""
    if not isinstance(source, str) or _FILE_NAME.fullmatch(source):
        return False
    return not (Path(source).suffix and _exists(source))


def _formulas(texts: Mapping[str, str], names: Iterable[str], file: Path | None = None) -> list[Candidate]:
    """The formulas of these `names`, which may name any of the `texts`."""
    return [Candidate(name, name, f"{file}:{name}" if file else None, texts, file=file) for name in names]


def _in_files(text: str, files: UserFiles) -> list[Candidate] | None:
    """The candidates in the file that `text` names, as ``FILE``, or ``FILE:NAME`` for one of them."""
    place = text
    part = ""
    if not _exists(text):
        place, _, part = text.rpartition(":")
    if not _exists(place):
        return None
    path = Path(place).expanduser().resolve()
    if path.is_dir() and not (part or re.search(r"[/\\]", text)):
        return None  # A plain word is a library or a field, even if some output folder has its name.
    if path.is_dir():
        if (path / _SCORES).is_file():
            return _strategies(path / _SCORES, part)
    elif _holds_strategies(path):
        return _strategies(path, part)
    if path.suffix == ".py":
        if not part:
            raise InputError(f"Name a function of {place}, as in {place}:FUNCTION.")
        return [Candidate(part, files.load("A factor", f"{path}:{part}"), f"{path}:{part}")]
    if path.is_file() and _holds_formulas(path):
        texts = read_formulas(path)
        if part and part not in texts:
            raise InputError(f"{place}: {unknown('formula', part, texts)}")
        return _formulas(texts, [part] if part else without_parts(texts), path)
    if part:
        raise InputError(f"{place} holds no formulas, functions or strategies, so it has no '{part}'.")
    return [Candidate(path.stem, path, str(path))]


def _exists(text: str) -> bool:
    try:
        return bool(text) and Path(text).expanduser().exists()
    except (OSError, RuntimeError):  # A formula may be too long for a file's name, or start with a tilde.
        return False


def _holds_formulas(path: Path) -> bool:
    """Whether a file holds formulas: a text file unless its rows have dates, a CSV file if each row has a call."""
    suffix = path.suffix.lower()
    is_other_table = suffix not in (".txt", ".csv") and _FILE_NAME.fullmatch("name" + suffix)
    if is_other_table:
        return False
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES).replace(b"\0", b"")  # Without its zero bytes, UTF-16 reads as ASCII.
    after_header = start.splitlines()[1 : 1 + _SNIFFED_ROWS]
    rows = [row for row in after_header if not row.startswith(b"#")]
    has_date = [_DATED_ROW.search(row) is not None for row in rows]
    has_call = [_CALL.search(row) is not None for row in rows]
    if suffix == ".csv":
        return bool(rows) and not any(has_date) and all(has_call)
    return not rows or not all(has_date) or any(has_call)


def _holds_strategies(path: Path) -> bool:
    from pyarrow import ArrowException, parquet

    try:
        return path.suffix == ".parquet" and {"strategy", "score", "warmup"} <= {*parquet.read_schema(path).names}
    except ArrowException:
        return False


def _strategies(path: Path, wanted: str) -> list[Candidate]:
    """The strategies in a rebuild's scores, or only the `wanted` one. Each is read when it is judged."""

    def reader(name: str) -> Callable[[Store], pd.DataFrame]:
        rows = [("strategy", "==", name), ("warmup", "==", False)]
        columns = {"date": "date", "symbol": "symbol", "score": "value"}
        return lambda _: pd.read_parquet(path, columns=list(columns), filters=rows).rename(columns=columns)

    names = list(pd.read_parquet(path, columns=["strategy"])["strategy"].unique())
    if wanted and wanted not in names:
        raise InputError(f"{path}: {unknown('score', wanted, names)}")
    return [Candidate(name, reader(name), f"{path}:{name}") for name in ([wanted] if wanted else names)]
