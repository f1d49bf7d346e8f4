"""History, undo, removal and the clean-up of old versions."""

import numpy as np
import pandas as pd
import pytest

from sigfactor.data import InputError, Store, free_unused_files, history, ingest, remove, undo
from sigfactor.data.edits.versions import give_up_versions
from sigfactor.data.records.runs import record_run, recorded_runs
from tests.data.bars import daily, intraday, returns, walk
from tests.data.writers.test_fields import table

TRUE = walk(18)
SPLIT = np.where(np.arange(18) < 9, 1, 2)
BARS = pd.concat(
    [daily(TRUE / SPLIT, adj_factor=SPLIT, float_shares=1e6), daily(walk(18, 1), "600001.SH", adj_factor=1)]
)


def test_undo_goes_back_a_change_at_a_time_and_can_itself_be_undone(tmp_path):
    first = ingest("bars", BARS, tmp_path).version
    ingest("bars", BARS, tmp_path)
    second = ingest("fields", table("symbol,date,x 600000,2024-03-04,1"), tmp_path).version
    third = ingest("bars", daily([20.5], start="2024-03-05"), tmp_path).version
    listed = history(tmp_path)
    assert listed["action"].tolist() == ["ingest bars", "ingest fields", "ingest bars"]
    assert listed["changed"][3] == "0 rows added, 1 replaced by corrections, from the frame"
    assert [undo(tmp_path).version for _ in range(2)] == [second, first]
    assert "x" not in Store(tmp_path).fields
    undo(tmp_path)
    with pytest.raises(InputError, match="is empty"):
        Store(tmp_path)
    with pytest.raises(InputError, match="nothing to undo"):
        undo(tmp_path)
    assert undo(tmp_path, to=3).version == third == Store(tmp_path).version
    assert Store(tmp_path, version=1).panel.close.iloc[1, 0] == TRUE[1]


def test_removing_gives_the_store_that_never_had_it_and_is_undone(tmp_path):
    plain = ingest("bars", BARS, tmp_path).version
    additions = [
        ("bars", daily(TRUE, "600002.SH", adj_factor=2), {"symbols": "sh600002"}),
        ("bars", daily([10], start="2024-04-01", adj_factor=2.02), {"start": "2024-03-28"}),
        ("fields", table("symbol,date,x 600000,2024-03-04,1"), {"field": "x"}),
        ("fundamentals", table("symbol,date,pe 600000,2024-03-04,1"), {"field": "pe"}),
        ("levels", table("index,date,close x,2024-03-04,1"), {"index": "x"}),
    ]
    for name, rows, what in additions:
        added = ingest(name, rows, tmp_path).version
        assert remove(tmp_path, **what).version == plain
        assert undo(tmp_path).version == added
        undo(tmp_path)
    with pytest.raises(InputError, match="has no rows of field y"):
        remove(tmp_path, field="y")
    with pytest.raises(InputError, match="Say what to remove"):
        remove(tmp_path)


def test_removing_an_ex_date_keeps_its_factor_for_the_days_after(tmp_path):
    ingest("bars", BARS, tmp_path)
    remove(tmp_path, symbols=["600000"], start="2024-03-14", end="2024-03-15")
    assert Store(tmp_path).panel.traded.sum().tolist() == [16, 18]
    assert returns(tmp_path)[7] == pytest.approx(TRUE[10] / TRUE[7] - 1)


def test_removing_the_intraday_bars_of_a_month(tmp_path):
    bars = intraday()
    march = ingest("bars", bars[bars["time"] < "2024-04"], tmp_path).version
    ingest("bars", bars, tmp_path)
    assert remove(tmp_path, start="2024-04-01").version == march


def test_cleaning_names_the_versions_that_it_gives_up_and_keeps_those_that_runs_saw(tmp_path):
    for close in (20.1, 20.2, 20.3):
        ingest("bars", daily([20, close, 20]), tmp_path)
        if close == 20.2:
            record_run(Store(tmp_path).as_of("2024-03-05"), "rebuild", [], {})
    assert give_up_versions(tmp_path, keep_days=1) == []
    assert [change.number for change in give_up_versions(tmp_path, keep_days=0)] == [1]
    assert free_unused_files(tmp_path, keep_days=0) > 0
    assert recorded_runs(Store(tmp_path))[0].store().panel.close["600000.SH"].tolist() == [20, 20.2]
    undo(tmp_path)
    with pytest.raises(InputError, match=r"Version 1 .* is no longer kept"):
        undo(tmp_path)


def test_bars_whose_own_factors_are_removed_count_as_unadjusted_until_those_come_back(tmp_path):
    ingest("bars", BARS, tmp_path)
    opened = Store(tmp_path)
    ex_date = opened.panel.dates[9]
    remove(tmp_path, table="adjustments", start=opened.panel.dates[5])
    assert opened.is_outdated
    assert not Store(tmp_path).is_outdated
    assert not Store(tmp_path, version=1).is_outdated
    panel = Store(tmp_path).panel
    assert panel.without_dividends.tolist() == ["600000.SH"]
    assert Store(tmp_path).as_of(panel.dates[8]).panel.without_dividends.empty

    ingest("adjustments", pd.DataFrame({"symbol": ["600000.SH"], "date": [ex_date], "adj_factor": [2.0]}), tmp_path)
    assert Store(tmp_path).panel.without_dividends.empty
