"""A study that rests on mined formulas is judged only on the dates after the mined ones."""

import shutil

import pandas as pd
import pytest

from benchmarks.planted import Market
from sigfactor import InputError, Store, Study, evaluate, events, ingest, rebuild, screen, tearsheet
from sigfactor.data.records.runs import record_run
from sigfactor.pipeline.record.past_runs import reopen

FORMULA = "rank(mean(sentiment, 5))"
UNTIL = "2011-04-29"
EDITED = "zscore(-decay_linear(sentiment, 10))"
NAMES_IT = f"contains or resembles mined_01 = {FORMULA}"
UNREADABLE = f"only the dates after {UNTIL} are a fair test"
FIRST_LATER = pd.Timestamp("2011-05-06")


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    return Market(stocks=48, days=400).store(tmp_path_factory.mktemp("market") / "store")


@pytest.fixture
def store(market, tmp_path):
    return Store(shutil.copytree(market.path, tmp_path / "store"))


def record_search(store, until=UNTIL):
    record_run(store, "mine", [], {"last_date": until, "formulas": {"mined_01": FORMULA}, "fields": list(store.fields)})


def study(factors, **tables):
    settings = {"factors": factors, "strategies": list(factors), "backtest": {"rebalance": "weekly"}}
    return Study.parse(settings | tables, "the test")


def test_a_file_of_mined_formulas_is_judged_later_through_models_and_portfolios(store, tmp_path):
    file = tmp_path / "formulas.txt"
    file.write_text(f"# Mined up to {UNTIL}, from 600 trials.\nmined_01 = {FORMULA}\n")
    mixed = study(
        {"mined": str(file), "named": "-mined_01", "own": "-mean(crowding, 5)"},
        strategies=["named", "own", "both"],
        models={
            "additions": {"kind": "equal", "factors": ["mined"]},
            "both": {"kind": "equal", "factors": ["own", "additions"]},
        },
        portfolios={"fund": {"score": "both", "kind": "quantiles"}},
    )
    result = rebuild(mixed, store, tmp_path / "out", workers=1)
    first = result.summary["own_first_date"]
    assert first["named"] == first["both"] == FIRST_LATER
    assert first["own"].year == 2010
    assert result.portfolios["fund"].returns.index[0] > FIRST_LATER
    assert f"mined up to {UNTIL} go into named, both, the portfolio fund" in result.to_html()
    assert result.findings.means("fund", mixed.portfolios["fund"]).mined_until == pd.Timestamp(UNTIL)
    assert reopen(tmp_path / "out").portfolios["fund"].score.index[0] == FIRST_LATER


def test_a_pasted_formula_needs_a_later_date(store, tmp_path):
    record_search(store)
    pasted = study({"pasted": FORMULA.replace(" ", "")}, portfolios={"fund": {"score": "pasted", "kind": "quantiles"}})
    with pytest.raises(InputError, match=f"No date is left to judge pasted on.*{UNTIL}"):
        rebuild(pasted, store, as_of=UNTIL, workers=1)
    result = rebuild(pasted, store, tmp_path / "out", as_of=FIRST_LATER, workers=1)
    assert list(result.comparison.cover["pasted"]) == [FIRST_LATER]
    with pytest.raises(InputError, match="--mined-dates"):
        tearsheet(FORMULA, store.as_of(UNTIL))
    assert "too good" in tearsheet(FORMULA, store.as_of(UNTIL), mined_dates=True).conclusion


def test_a_later_search_leaves_a_running_study_alone(store):
    own = study({"own": FORMULA})
    before = rebuild(own, store, workers=1).summary
    record_search(store, "2030-01-01")
    pd.testing.assert_frame_equal(rebuild(own, store, workers=1).summary, before)


@pytest.mark.parametrize(("heading", "counts"), [("2010-12-31", UNTIL), ("2011-05-20", "2011-05-20")])
def test_the_later_of_a_heading_and_the_record_counts(store, tmp_path, heading, counts):
    record_search(store)
    file = tmp_path / "formulas.txt"
    file.write_text(f"# Mined up to {heading}, from 600 trials.\nmined_01 = {FORMULA}\n")
    sheet = tearsheet(f"{file}:mined_01", store, rebalance="weekly")
    assert sheet.ic.index[0] == pd.Timestamp(counts) + pd.Timedelta(days=7)


def test_a_tear_sheet_names_what_an_edited_formula_resembles_and_takes_the_users_word(store, tmp_path):
    record_search(store)
    sheet = tearsheet(EDITED, store, rebalance="weekly")
    assert sheet.ic.index[0] == FIRST_LATER
    assert NAMES_IT in sheet.conclusion
    assert "add /* not mined */" in sheet.conclusion
    assert "resembles" not in tearsheet(FORMULA, store, rebalance="weekly").conclusion
    file = tmp_path / "own.txt"
    file.write_text(f"own = {EDITED} /* not mined */\n")
    for own in (f"{EDITED} /* not mined */", f"{file}:own"):
        assert tearsheet(own, store, rebalance="weekly").ic.index[0].year == 2010


def test_a_study_says_what_it_takes_for_mined_and_what_it_cannot_check(store, tmp_path):
    record_search(store)
    factors = {
        "smooth": "mean(sentiment, 10)",
        "blend": "0.7 * rank(smooth) + 0.3 * rank(crowding)",
        "own": f"{EDITED} /* not mined */",
        "of_own": "own + rank(crowding)",
    }
    coded = {"coded": lambda data: data.panel.close}
    result = rebuild(study(factors), store, tmp_path / "out", factors=coded, workers=1)
    first = result.summary["own_first_date"]
    assert first["smooth"] == first["blend"] == FIRST_LATER
    assert first["own"].year == first["of_own"].year == first["coded"].year == 2010
    notes = " ".join(result.notes)
    assert f"blend counts as mined, since it {NAMES_IT}" in notes
    assert f"went into coded, {UNREADABLE}" in notes


def test_values_that_are_no_formula_get_a_warning_unless_they_came_first(store):
    values = evaluate({"old": "crowding", "new": FORMULA}, store, dates=store.panel.dates[::20])
    assert UNREADABLE not in tearsheet(values["old"], store).conclusion
    record_search(store)
    assert UNREADABLE not in tearsheet(values["old"], store).conclusion
    assert UNREADABLE in tearsheet(values["new"], store).conclusion
    result = screen({"table": evaluate({"new": FORMULA}, store)["new"], "edited": EDITED, "other": "crowding"}, store)
    assert f"went into table, {UNREADABLE}" in result.conclusion
    assert f"edited counts as mined, since it {NAMES_IT}" in result.conclusion
    assert result.candidates["other"].mined_until is None
    assert UNREADABLE not in result.tearsheet("other").conclusion


def test_a_formula_that_was_used_before_the_search_or_given_to_it_is_not_mined(store):
    tearsheet(EDITED, store)
    screen("mean(sentiment, 3)", store)
    record_run(store, "mine", [], {"last_date": UNTIL, "formulas": {"a": FORMULA}, "written": ["sum(sentiment, 5)"]})
    result = screen([EDITED, "mean(sentiment, 3)", "sum(sentiment, 5)", "mean(sentiment, 4)"], store)
    assert [name for name, candidate in result.candidates.items() if candidate.mined_until] == ["mean(sentiment, 4)"]


def test_a_mined_formula_keeps_its_own_day_when_another_search_finds_a_similar_one(store):
    record_search(store)
    record_run(store, "mine", [], {"last_date": "2011-06-30", "formulas": {"mined_01": "rank(mean(sentiment, 10))"}})
    candidates = screen({"pasted": FORMULA, "edited": EDITED}, store).candidates
    assert candidates["pasted"].mined_until == pd.Timestamp(UNTIL)
    assert candidates["edited"].mined_until == pd.Timestamp("2011-06-30")


def test_a_field_that_was_ingested_after_a_search_gets_the_warning_wherever_it_is_judged(store):
    record_search(store)
    values = evaluate({"alpha": FORMULA}, store)["alpha"].stack().dropna().rename("alpha")
    ingest("fields", values.rename_axis(["date", "symbol"]).reset_index(), store)
    store = Store(store)
    warning = f"went into the field alpha, {UNREADABLE}"
    assert warning in tearsheet("alpha", store, rebalance="weekly").conclusion
    assert warning in tearsheet("rank(alpha) + rank(crowding)", store).conclusion
    assert warning in screen(["mean(alpha, 2)", "crowding"], store).conclusion
    assert warning in events("alpha > 0.9", store).conclusion
    assert warning in " ".join(rebuild(study({}, strategies=["alpha"]), store, workers=1).notes)
    assert UNREADABLE not in tearsheet("crowding", store, rebalance="weekly").conclusion
    assert "a mined formula is judged on the dates that chose it" in tearsheet(FORMULA, store.panel).conclusion


def test_a_condition_on_a_mined_formula_has_only_later_events(store):
    condition = f"{FORMULA} > 0.9"
    dates = events(condition, store, after=5, hold=5).rows["date"]
    record_search(store)
    later = events(condition, store, after=5, hold=5)
    assert later.rows["date"].tolist() == dates[dates > UNTIL].tolist()
    assert f"its {(dates <= UNTIL).sum():,} events until then are left out" in later.conclusion
    with pytest.raises(InputError, match="no later event"):
        events(condition, store.as_of(UNTIL))


def test_a_searchs_own_formulas_are_not_called_edits_of_one_another(store):
    formulas = {"mined_01": FORMULA, "mined_02": "rank(mean(sentiment, 10))"}
    record_run(store, "mine", [], {"last_date": UNTIL, "formulas": formulas})
    result = screen(formulas, store)
    assert result.candidates["mined_01"].mined_until == pd.Timestamp(UNTIL)
    assert "resembles" not in result.conclusion
