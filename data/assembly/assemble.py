"""The store's tables as a `Panel`, in which each row holds only what was known at that day's close."""

from collections.abc import Mapping
from functools import partial, reduce
from operator import or_

import pandas as pd

from sigfactor.data.assembly.extras import Extras, Scan
from sigfactor.data.assembly.histories import Relistings
from sigfactor.data.assembly.indices import IndexLoader
from sigfactor.data.assembly.limits import limit_frames
from sigfactor.data.assembly.price_cache import PanelCache
from sigfactor.data.assembly.prices import adjusted_by_vendor, axes_of, securities_of
from sigfactor.data.index import Index
from sigfactor.data.panel import Panel
from sigfactor.data.storage.catalogue import INDEX_KINDS, UNNAMED_INDEX, FieldEntry, indices_in
from sigfactor.runtime.lazy import Lazy


def complete(
    prices: Panel,
    scan: Scan,
    cache: PanelCache,
    relistings: Relistings,
    fields: Mapping[str, FieldEntry],
    confined_to: list[str],
) -> Panel:
    """The panel with its securities, and with its fields and indices, which load when they are first used.

    Parameters
    ----------
    prices
        What `prices.adjusted_prices` gave.
    scan
        Gives the store's tables.
    cache
        The store's state, and where the parts that have been loaded before are.
    relistings
        The days on which a code began to trade as another company.
    fields
        The store's whole catalogue.
    confined_to
        The indices that the store is confined to, if any.
    """
    manifest = cache.manifest
    axes = axes_of(prices, manifest, relistings)
    loader = Extras(axes, scan, prices, manifest.fields, adjusted_by_vendor(prices, manifest))
    extras: Lazy[pd.DataFrame] = cache.frames("field", loader.numbers(fields), axes)
    prices = prices.alike(securities=securities_of(axes, loader.read("securities", None)))
    indices = {}
    for name in indices_in(manifest.tables, *INDEX_KINDS):
        index = IndexLoader(name, axes, loader.read, manifest.tables, prices, extras).index()
        kind = f"index {name}"
        indices[name] = Index(name, cache.frames(kind, index.frames, axes), cache.series(kind, index.series, axes))
    own_indices = confined_to or _default_indices(indices)
    if own_indices:
        extras = extras | Lazy({"member": partial(_in_any, [indices[name] for name in own_indices])})
    schemes = [name for name, field in fields.items() if field.type == "industry"]
    # The scheme in use comes first: the one named `industry`, or else the first that was ingested.
    schemes.sort(key=lambda name: (name != "industry", not fields[name].is_first, name))
    return prices.alike(
        extras=extras,
        categories=cache.categories(loader.categories(), axes),
        schemes=tuple(schemes),
        indices=indices,
        chosen_by_index=bool(confined_to),
        derived=cache.frames("derived", loader.derived(), axes) | limit_frames(prices.alike(extras=extras)),
        reports=loader.reports(),
        units={name: field.unit for name, field in fields.items() if field.unit},
    )


def _default_indices(indices: Mapping[str, Index]) -> list[str]:
    """The index that ``member`` means in a store that is not confined: its only one, or else the unnamed one."""
    with_members = [name for name, index in indices.items() if "members" in index.frames]
    if len(with_members) == 1:
        return with_members
    return [name for name in with_members if name == UNNAMED_INDEX]


def _in_any(indices: list[Index]) -> pd.DataFrame:
    """True where a stock is a member of one of the `indices`."""
    return reduce(or_, (index.members for index in indices))
