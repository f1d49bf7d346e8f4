"""Whatever is done to a store or to its cache, a panel from the cache is bit for bit one that is built from nothing."""

import shutil

import numpy as np
import pandas as pd
import pytest

from sigfactor.data import InputError, Store, accept, check, ingest, remove, trading_days, undo
from sigfactor.data.assembly import price_cache
from sigfactor.data.assembly.stored_prices import StoredPrices
from sigfactor.data.writers import recent
from sigfactor.runtime.lazy import loaded

STOCKS = {"cn": [f"60000{number}.SH" for number in range(8)], "us": ["AA", "BB", "CC", "DD", "EE", "FF", "GG", "HH"]}
PRICES = ["open", "high", "low", "close"]
TRUSTING = {"trust": "prices", "allow": ["replace", "sparse"], "volume_unit": 1}


@pytest.fixture(autouse=True)
def cache_every_store(monkeypatch):
    monkeypatch.setattr(price_cache, "LEAST_ROWS", 0)
    monkeypatch.setattr(price_cache, "_MANY_FILES", 0)


def messy_bars(market, random):
    """Bars with late listings, long absences, splits, spikes, and suspensions that are filled forward in two ways."""
    days = trading_days(market, pd.Timestamp("2023-01-03"), pd.Timestamp("2023-12-29"))
    stocks = []
    for number, symbol in enumerate(STOCKS[market]):
        splits = np.where(random.random(len(days)) < 0.01, 2.0, 1.0).cumprod()
        spikes = np.where(random.random(len(days)) < 0.01, 1.6, 1.0)
        close = (80 * np.exp(random.normal(0, 0.01, len(days)).cumsum()) * spikes / splits).round(2)
        bars = pd.DataFrame({"open": close, "high": close + 0.1, "low": close - 0.1, "close": close}, days)
        bars["volume"] = 1e4 if number == 1 else random.integers(1, 99, len(days)) * 1e3
        starts_month = np.diff(days.month, prepend=1) != 0
        is_filled = (random.random(len(days)) < 0.1) | (starts_month & (random.random(len(days)) < 0.5))
        bars = bars.mask(pd.Series(is_filled, days), axis=0).ffill()
        if number % 2 == 0:
            bars.loc[is_filled, "volume"] = np.nan
            bars.loc[is_filled, PRICES] = np.tile(bars.loc[is_filled, ["close"]], 4)
        bars = bars.assign(symbol=symbol, date=days, adj_factor=splits, float_shares=1e6 * splits, is_st=close < 40)
        absent = {0: days[:200], 2: days[:215], 3: days[20:205], 4: days[170:210]}.get(number, days[:0])
        stocks.append(bars.drop(absent).dropna(subset="close"))
    return days, pd.concat(stocks, ignore_index=True)


class Desk:
    """A store. Each method whose name starts with ``edit`` makes one random change."""

    def __init__(self, store, market, seed):
        self.store = store
        self.market = market
        self.random = np.random.default_rng(seed)
        self.days, self.bars = messy_bars(market, self.random)
        self.stored_days = 0
        self.add_days(185)
        every = pd.DataFrame({"symbol": STOCKS[market][3:]})
        # Two codes come back as other companies.
        ingest("securities", every[:2].assign(list_date=self.days[[205, 210]]), store)
        ingest("industries", every.assign(date=self.days[0], industry=list("XYZXY")), store)
        ingest("members", every.assign(index="mine", start=self.days[30]), store)
        self.first_changes = len(Store(store).manifest.changes)

    def add_days(self, count):
        days = self.days[self.stored_days : self.stored_days + count]
        ingest("bars", self.bars[self.bars["date"].isin(days)], self.store, market=self.market, **TRUSTING)
        self.stored_days += count

    def day(self):
        return self.days[self.random.integers(1, self.stored_days)]

    def edit_a_day(self):
        self.add_days(1)

    def edit_a_month(self):
        self.add_days(17)

    def edit_a_bar(self):
        bar = self.bars[self.bars["date"] == self.day()].sample(1, random_state=self.random)
        ingest("bars", bar.assign(**dict.fromkeys(PRICES, bar["close"] + 0.03)), self.store, **TRUSTING)

    def edit_by_removal(self):
        remove(self.store, symbols=[self.random.choice(STOCKS[self.market][5:])], table="bars", start=self.day())

    def edit_by_ruling(self):
        accept(self.store, None, None)

    def edit_by_undoing(self):
        if len(Store(self.store).manifest.changes) > self.first_changes:
            undo(self.store)

    def edit_contracts(self):
        if self.market == "cn":
            days = self.days[self.stored_days - 20 : self.stored_days + 9]
            prices = dict.fromkeys(PRICES, 4000.0 + np.arange(len(days)))
            bars = pd.DataFrame({"symbol": "IF2403", "date": days, "volume": 50.0, **prices})
            ingest("bars", bars, self.store, **TRUSTING)

    def edit_the_cache(self):
        for path in (self.store / "cache").iterdir():
            content = bytearray(path.read_bytes())
            place = self.random.integers(len(content))
            content[place] ^= 0x10
            path.write_bytes(content[:place] if self.random.random() < 0.3 else content)


def contents(store):
    panel = store.panel
    index = panel.index("mine")
    frames = {**panel.frames, **panel.index_frames, "industry": panel.industries.labels, "age": index.age.to_frame()}
    lists = {name: getattr(panel, name) for name in ("breaks", "suspects", "securities")}
    return frames | lists | {"without dividends": panel.without_dividends.to_frame()}


def assert_as_from_nothing(open_store, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(price_cache, "LEAST_ROWS", np.inf)
        expected = contents(open_store())
    for _opening in ("saves", "loads"):
        found = contents(open_store())
        assert found.keys() == expected.keys()
        for name, frame in expected.items():
            pd.testing.assert_frame_equal(found[name], frame, check_exact=True, obj=name)


EDITS = [name for name in vars(Desk) if name.startswith("edit")]
SLOW = [pytest.param(market, seed, marks=pytest.mark.slow) for market in STOCKS for seed in range(1, 4)]


@pytest.mark.parametrize(("market", "seed"), [("cn", 0), *SLOW])
def test_any_edits_leave_the_panel_as_one_built_from_nothing(tmp_path, monkeypatch, market, seed):
    desk = Desk(tmp_path, market, seed)
    assert_as_from_nothing(lambda: Store(tmp_path), monkeypatch)
    for edit in desk.random.permutation([*EDITS, "edit_a_month"]).tolist():
        try:
            getattr(desk, edit)()
        except InputError:
            assert edit in ("edit_by_removal", "edit_by_ruling")
        assert_as_from_nothing(lambda: Store(tmp_path), monkeypatch)
        if desk.random.random() < 0.5:
            day = desk.day()
            assert_as_from_nothing(lambda day=day: Store(tmp_path).as_of(day), monkeypatch)
    assert_as_from_nothing(lambda: Store(tmp_path, desk.first_changes), monkeypatch)


def test_a_new_day_reads_its_month_alone_and_replaces_the_old_files(tmp_path, monkeypatch):
    desk = Desk(tmp_path, "cn", 0)
    contents(Store(tmp_path))
    files = len(list((tmp_path / "cache").iterdir()))
    desk.edit_a_day()
    first_months = []
    read = StoredPrices._finished_bars
    monkeypatch.setattr(StoredPrices, "_finished_bars", lambda *given: first_months.append(given[2]) or read(*given))
    for _opening in range(2):
        contents(Store(tmp_path))
    assert first_months == [f"{desk.days[desk.stored_days - 1]:%Y-%m}"]
    assert len(list((tmp_path / "cache").iterdir())) == files


def test_one_days_weights_are_those_of_the_whole_frame_which_stays_unloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(price_cache, "_MOST_CHANGES", 1.0)
    desk = Desk(tmp_path, "cn", 0)
    whole = Store(tmp_path).panel.index("mine").weights
    index = Store(tmp_path).panel.index("mine")
    by_day = [index.weights_on(day) for day in whole.index]
    np.testing.assert_array_equal(by_day, whole)
    assert whole.nunique().max() > 10
    assert loaded(index.frames) == []

    desk.add_days(5)
    longer = Store(tmp_path).panel
    np.testing.assert_array_equal(
        longer.index("mine").weights_on(longer.dates[-1]), longer.index("mine").weights.iloc[-1]
    )


def test_a_store_opens_where_no_cache_can_be_written(tmp_path, monkeypatch):
    Desk(tmp_path, "cn", 0)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    (tmp_path / "cache").touch()  # A file in the way stops even the root user.
    assert_as_from_nothing(lambda: Store(tmp_path), monkeypatch)


def test_a_kept_check_is_the_same_follows_the_data_and_still_finds_a_damaged_file(tmp_path):
    desk = Desk(tmp_path, "cn", 0)
    first = check(tmp_path)
    kept = check(tmp_path)
    assert kept.text(100) == first.text(100)
    pd.testing.assert_frame_equal(kept.faults, first.faults)
    desk.edit_a_day()
    assert check(tmp_path).summary != first.summary
    next((tmp_path / "tables/members").rglob("*.parquet")).write_bytes(b"damaged")
    with pytest.raises(InputError, match="is damaged"):
        check(tmp_path)


def test_later_bars_are_ingested_as_if_the_whole_history_had_been_read(tmp_path, monkeypatch):
    manifests = []
    for months in (recent.RECENT_MONTHS, 1000):
        monkeypatch.setattr(recent, "RECENT_MONTHS", months)
        desk = Desk(tmp_path / str(months), "us", 0)
        for days in (1, 15, 5, 3, 2, 10):
            desk.add_days(days)
        manifests.append(Store(desk.store).manifest.model_dump(exclude={"changes"}))
    assert manifests[0] == manifests[1]
    assert len(manifests[0]["relistings"]) == 2
