"""A market's daily history in memory."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigfactor.data.category import Category
from sigfactor.data.index import Index
from sigfactor.data.market.currencies import currencies, main_currency
from sigfactor.data.market.instruments import kind_named, kind_of
from sigfactor.data.reports import Reports
from sigfactor.data.sizes import floating_values
from sigfactor.data.storage.catalogue import ShareUnit, index_name
from sigfactor.runtime.errors import InputError
from sigfactor.runtime.lazy import Lazy, mapped, only
from sigfactor.runtime.threads import searched_once

Part = TypeVar("Part")
PRICES = ("open", "high", "low", "close")
FRAMES = (*PRICES, "volume", "adj_factor")
_OPTIONAL_FRAMES = ("open", "high", "low", "volume")
"""The frames that are blank for a reader which does not ask for them."""
Cut = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass
class _Memo:
    """What has been worked out from a panel's closes. Panels that have the same closes share the `results`.

    The `sources` are shallow copies of the closes and their factors, which pandas keeps as they were through any edit.
    """

    results: dict[str, Any] = field(default_factory=dict)
    sources: list[pd.DataFrame] = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Daily data as frames of dates by symbols. Every row holds only what was known at that day's close.

    Attributes
    ----------
    open, high, low, close, volume
        Raw prices, and volume in shares. All are NaN on a day when the stock did not trade.
    adj_factor
        What raw prices are multiplied by to compare them across splits and dividends.
    market
        ``cn``, ``us``, ``in``, ``24x7`` or an exchange's code, such as ``XHKG``.
    extras
        Every field of numbers in the store's catalogue, such as ``vwap``, ``float_shares`` and ``pe``, and the Boolean
        ``is_st`` and ``member``. Each is loaded when it is first used.
    categories, schemes
        The fields of labels, and the names of those that are industries, with the one in use first.
    indices
        Each `Index` by name.
    securities
        ``name``, ``industry``, ``list_date``, ``delist_date`` and ``kind`` by symbol. Any may be missing, and a gap may
        reveal a later delisting, so it must never select or group stocks.
    breaks
        ``date``, ``symbol`` and ``jump`` of each return that the market's rules make impossible, and whether it was
        ``removed`` from the adjusted prices.
    suspects
        ``date``, ``symbol``, ``step`` and ``cause`` of each price step that nothing explains, and that the user has
        not accepted. The adjusted price jumps by ``step``.
    without_dividends
        The symbols whose returns lack dividends, since the store has no adjustment data for them.
    chosen_by_index
        Whether nearly all the stocks are in the index at some time. Being in the store then foretells joining it.
    derived
        Frames that follow from the data and are no fields, such as ``splits.ratio``.
    reports
        For each field that is dated by period, as ``NAME.reports``: what was known of its earlier periods too.
    units
        By field, whether it is a number of ``shares``, an amount ``per-share`` or ``neither``, where that is known.
    scored_kinds, scored_currency
        The kinds of symbol that are scored, and their currency if it is not the usual one. These are the `peers`.
    unscored
        Symbols that are no peers whatever their kind, such as a hedge whose kind the store was never told.
    """

    open: pd.DataFrame
    high: pd.DataFrame
    low: pd.DataFrame
    close: pd.DataFrame
    volume: pd.DataFrame
    adj_factor: pd.DataFrame
    market: str
    extras: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    securities: pd.DataFrame = field(default_factory=pd.DataFrame)
    breaks: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["date", "symbol", "jump", "removed"]))
    simulated: bool = False
    chosen_by_index: bool = False
    suspects: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["date", "symbol", "step", "cause"]))
    without_dividends: pd.Index = field(default_factory=lambda: pd.Index([], dtype="str"))
    categories: Mapping[str, Category] = field(default_factory=dict)
    schemes: tuple[str, ...] = ()
    indices: Mapping[str, Index] = field(default_factory=dict)
    derived: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    units: Mapping[str, ShareUnit] = field(default_factory=dict)
    scored_kinds: tuple[str, ...] = ("stock",)
    scored_currency: str = ""
    unscored: tuple[str, ...] = ()
    reports: Mapping[str, Reports] = field(default_factory=dict)

    def __repr__(self) -> str:
        kind = "simulated " if self.simulated else ""
        return f"<Panel: {len(self.symbols)} {kind}{self.market} symbols, {len(self.dates)} days>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is sent neither blank prices, which pickle would write out in full, nor what can be worked out."""
        attributes = {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}
        for name in _OPTIONAL_FRAMES:
            if _is_blank(attributes[name]):
                del attributes[name]
        return _unpickled, (attributes,)

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """The trading days."""
        return searched_once(pd.DatetimeIndex(self.close.index))

    @property
    def symbols(self) -> pd.Index:
        """The symbols, sorted."""
        return self.close.columns

    @property
    def frames(self) -> Mapping[str, pd.DataFrame]:
        """Every frame of numbers, dates by symbols, by name."""
        return only({name: getattr(self, name) for name in FRAMES}, FRAMES) | self.extras

    @property
    def index_frames(self) -> Lazy[pd.DataFrame]:
        """Each index's ``NAME.members``, ``NAME.weights`` and ``NAME.level``, and `derived`, as dates by symbols."""

        def load(index: Index, part: str) -> pd.DataFrame:
            values = getattr(index, part).to_numpy().reshape(len(self.dates), -1)
            return pd.DataFrame(np.broadcast_to(values, self.close.shape), self.dates, self.symbols, copy=False)

        loaders = {}
        for index in self.indices.values():
            for part in (*index.frames, *index.series):
                loaders[f"{index.name}.{part}"] = partial(load, index, part)
        return Lazy(loaders) | self.derived

    def index(self, name: str) -> Index:
        """The index of this `name`, or an error that lists those that there are."""
        if index_name(name) not in self.indices:
            known = f"It has {', '.join(self.indices)}" if self.indices else "Add one with `sigfactor ingest members`"
            raise InputError(f"The store has no index '{name}'. {known}.")
        return self.indices[index_name(name)]

    @cached_property
    def _from_closes(self) -> _Memo:
        return _Memo()

    def from_closes(self, name: str, work_out: Callable[[], Part]) -> Part:
        """Something that follows from the closes and their factors, worked out once for all panels that are `alike`.

        Parameters
        ----------
        name
            What it is kept under.
        work_out
            Called if nothing is kept under that name yet.
        """
        memo = self._from_closes
        if not memo.sources:
            memo.sources[:] = [self.close.copy(deep=False), self.adj_factor.copy(deep=False)]
        if name not in memo.results:
            memo.results[name] = work_out()
        return cast("Part", memo.results[name])

    def forget_if_edited(self) -> None:
        """Forget what was worked out from the closes and their factors, if either has since been changed in place."""
        memo = self._from_closes
        if not all(map(_is_unchanged, (self.close, self.adj_factor), memo.sources)):
            memo.results.clear()
            memo.sources.clear()
            vars(self).pop("size", None)

    def alike(self, **changes: Any) -> Self:
        """The panel with these `changes` to its attributes, but the same `close` and `adj_factor`."""
        panel = replace(self, close=self.close, adj_factor=self.adj_factor, **changes)
        panel._from_closes.results = self._from_closes.results
        panel._from_closes.sources = self._from_closes.sources
        return panel

    @property
    def traded(self) -> pd.DataFrame:
        """True where the stock traded."""
        return self.from_closes("traded", self.close.notna)

    @property
    def first_trades(self) -> NDArray[np.intp]:
        """Each symbol's first row with a trade; 0 if it has none."""
        return self.from_closes("first trades", lambda: _first_rows(self.traded.to_numpy()))

    @cached_property
    def kinds(self) -> pd.Series:
        """``stock``, ``fund``, ``index``, ``bond`` or ``future`` by symbol: as `securities` says, or else its code."""
        words = self.securities["kind"].dropna().to_dict() if "kind" in self.securities else {}
        kinds = [kind_named(words.get(symbol)) or kind_of(str(symbol), self.market) for symbol in self.symbols.tolist()]
        return pd.Series(kinds, self.symbols, "str")

    @cached_property
    def peers(self) -> NDArray[np.bool_]:
        """True for the symbols that cross-sections are taken over.

        They are those of `scored_kinds`, or all but indices if there is none, that are priced in one currency.
        """
        is_scored = self.kinds.isin(self.scored_kinds)
        if not is_scored.any():
            is_scored = self.kinds != "index"
        currency = self.scored_currency or main_currency(self.symbols[is_scored], self.market)
        known = currencies(self.symbols, self.market)
        is_in_currency = known.isna() | known.isin([currency])
        return is_scored.to_numpy() & is_in_currency.to_numpy() & ~self.symbols.isin(self.unscored)

    def not_scoring(self, is_left_out: NDArray[np.bool_]) -> Self:
        """The same panel, with the symbols for which `is_left_out` is True taken out of its cross-sections."""
        symbols = self.symbols[is_left_out & self.peers]
        if symbols.empty:
            return self
        return self.alike(unscored=(*self.unscored, *symbols))

    def scoring(self, kinds: Collection[str], currency: str | None = None) -> Self:
        """The same panel, with its cross-sections taken over other symbols.

        Parameters
        ----------
        kinds
            Some of ``stock``, ``fund``, ``index``, ``bond`` and ``future``.
        currency
            The currency that they are priced in; by default the market's own.
        """
        if set(kinds) == set(self.scored_kinds) and (currency or "") == self.scored_currency:
            return self
        return self.alike(scored_kinds=tuple(sorted(kinds)), scored_currency=currency or "")

    @property
    def adjusted_close(self) -> pd.DataFrame:
        """The adjusted close, NaN where the stock did not trade."""
        return self.from_closes("adjusted", lambda: self.close * self.adj_factor)

    def adjusted(self, price: str) -> pd.DataFrame:
        """An adjusted `price`: ``open``, ``high``, ``low`` or ``close``."""
        return self.adjusted_close if price == "close" else self.frames[price] * self.adj_factor

    @cached_property
    def size(self) -> pd.DataFrame | None:
        """Market value: the whole company's where known, else that of the floating shares, else None."""
        whole = self.extras.get("market_cap")
        if "float_shares" not in self.extras:
            return whole
        shares = self.extras["float_shares"].reindex_like(self.close)
        values = floating_values(self.close.to_numpy(np.float64), shares.to_numpy(np.float64))
        if whole is not None:
            # Which stocks a vendor's fundamentals cover can reveal later delistings, so a gap is filled, not left.
            given = whole.reindex_like(self.close).to_numpy(np.float64)
            np.copyto(values, given, where=~np.isnan(given))
        return pd.DataFrame(values, self.close.index, self.symbols, copy=False)

    @cached_property
    def industries(self) -> Category | None:
        """Each stock's industry on each day: by the first of `schemes`, or without one as `securities` gives it."""
        if self.schemes:
            return self.categories[self.schemes[0]]
        if "industry" not in self.securities:
            return None
        snapshot = Category.aligned(self.securities["industry"], self.close)
        return snapshot if len(snapshot.names) else None

    def require_size(self, user: str) -> pd.DataFrame:
        """`size`, or an error that names the `user` that needs it, such as a setting."""
        if self.size is None:
            raise InputError(f"{user} needs market values. Ingest float_shares, or fundamentals.")
        return self.size

    def require_industries(self, user: str) -> Category:
        """`industries`, or an error that names the `user` that needs them, such as a setting."""
        if self.industries is None:
            raise InputError(f"{user} needs industries. Add them with `sigfactor ingest industries FILE`.")
        return self.industries

    def by_scheme(self, scheme: str | None) -> Self:
        """The same panel with this `scheme` of industries in use. None leaves it as it is."""
        if scheme is None:
            return self
        if scheme not in self.schemes:
            known = "Add them with `sigfactor ingest industries`"
            if self.schemes:
                known = f"It has {', '.join(self.schemes)}"
            raise InputError(f"The store has no industries named '{scheme}'. {known}.")
        others = [other for other in self.schemes if other != scheme]
        return self.alike(schemes=(scheme, *others))

    def between(self, start: pd.Timestamp | str | None, end: pd.Timestamp | str | None) -> Self:
        """The panel over a span of days, with only the symbols that traded in it. A later delisting is not yet known.

        Parameters
        ----------
        start, end
            The first and last day, both included. None leaves that end as it is.
        """
        rows = self.dates.slice_indexer(start, end)
        columns = np.flatnonzero(self.traded.to_numpy()[rows].any(axis=0))
        dates = self.dates[rows]
        symbols = self.symbols[columns]
        return self._select(lambda frame: pd.DataFrame(frame.to_numpy()[rows, columns], dates, symbols, copy=False))

    def of_symbols(self, columns: NDArray[np.intp]) -> Self:
        """The panel with only the symbols in these `columns`."""
        symbols = self.symbols[columns]

        def cut(frame: pd.DataFrame) -> pd.DataFrame:
            return pd.DataFrame(frame.to_numpy().take(columns, axis=1), frame.index, symbols, copy=False)

        return self._select(cut)

    def spelt_out(self, names: Collection[str]) -> set[str]:
        """`names`, where one that ends in a dot stands for all the `extras` that start with it."""
        prefixes = tuple(name for name in names if name.endswith("."))
        with_prefix = {name for name in self.extras if name.startswith(prefixes)}
        return (set(names) | with_prefix) - set(prefixes)

    def reading(self, names: Collection[str]) -> Self:
        """The panel as code that declares what it reads is shown it: the adjusted close, and only what is named.

        Other prices are NaN, and other fields are absent.

        Parameters
        ----------
        names
            Frames, categories and `reports`. ``industry`` stands for `industries`, and ``delist_date`` for that of
            `securities`. Those of `index_frames` that are named join `extras`.
        """
        names = self.spelt_out(names)
        unread: dict[str, Any] = dict.fromkeys({*_OPTIONAL_FRAMES} - {*names}, _blank(self.close))
        schemes = self.schemes[:1] if "industry" in names else ()
        return self.alike(
            **unread,
            extras=only(self.index_frames | self.extras, names),
            categories=only(self.categories, {*names, *schemes}),
            schemes=schemes,
            securities=self.securities.drop(columns=list({"industry", "delist_date"} - {*names}), errors="ignore"),
            indices={},
            derived={},
            reports=only(self.reports, names),
        )

    def _select(self, cut: Cut) -> Self:
        """The panel with `cut` applied to each frame, and its lists kept to the days and symbols that are left."""
        frames = [getattr(self, name) for name in FRAMES]
        # Several prices may be one and the same frame, which is then cut only once.
        distinct = {id(frame): frame for frame in frames if frame is self.close or not _is_blank(frame)}
        cut_frames = {identity: cut(frame) for identity, frame in distinct.items()}
        blank = _blank(cut_frames[id(self.close)])
        open_, high, low, close, volume, adj_factor = (cut_frames.get(id(frame), blank) for frame in frames)
        first = close.index.min()
        last = close.index.max()
        securities = self.securities[close.columns.get_indexer(self.securities.index) >= 0]
        if "delist_date" in securities and last < self.close.index[-1]:
            securities["delist_date"] = securities["delist_date"].mask(securities["delist_date"] > last)
        return replace(
            self,
            open=open_,
            high=high,
            low=low,
            close=close,
            volume=volume,
            adj_factor=adj_factor,
            extras=mapped(self.extras, cut),
            derived=mapped(self.derived, cut),
            reports=mapped(self.reports, lambda reports: reports.like(close)),
            categories=mapped(self.categories, lambda category: Category(cut(category.codes), category.names)),
            indices={
                name: Index(name, mapped(index.frames, cut), mapped(index.series, lambda days: days[close.index]))
                for name, index in self.indices.items()
            },
            securities=securities,
            breaks=self.breaks[self.breaks["date"].between(first, last)],
            suspects=self.suspects[self.suspects["date"].between(first, last, "right")],
            without_dividends=self.without_dividends.intersection(close.columns),
        )


def _is_unchanged(frame: pd.DataFrame, shallow_copy: pd.DataFrame) -> bool:
    values = frame.to_numpy()
    copied_values = shallow_copy.to_numpy()
    is_same_memory = values.__array_interface__ == copied_values.__array_interface__
    return is_same_memory or frame.equals(shallow_copy)


def _first_rows(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """`flags.argmax(axis=0)`, without walking down each column."""
    first = np.zeros(flags.shape[1], np.intp)
    for row in reversed(range(len(flags))):
        np.copyto(first, row, where=flags[row])
    return first


def _blank(like: pd.DataFrame) -> pd.DataFrame:
    """A frame of NaN that takes no memory."""
    return pd.DataFrame(np.broadcast_to(np.nan, like.shape), like.index, like.columns, copy=False)


def _is_blank(frame: pd.DataFrame) -> bool:
    values = frame.to_numpy()
    return values.strides == (0, 0) and bool(np.isnan(values[:1, :1]).all())


def _unpickled(attributes: dict[str, Any]) -> Panel:
    blanks: dict[str, Any] = dict.fromkeys(_OPTIONAL_FRAMES, _blank(attributes["close"]))
    return Panel(**(blanks | attributes))
