"""What is made from a mined formula is recognised, and ordinary formulas are not. The originals are bred at random."""

import random
from dataclasses import replace

import pytest

from benchmarks.planted import Market
from sigfactor import InputError
from sigfactor.backtest.screening.likeness import Original, Suspect
from sigfactor.factors.formula.compiler import Compiler
from sigfactor.factors.formula.inputs import FormulaInputs
from sigfactor.factors.library import FORMULAS
from sigfactor.pipeline.mining.breeding import Breeder
from sigfactor.pipeline.mining.grammar import OPERATORS, applied
from sigfactor.pipeline.mining.vocabulary import vocabulary

ANY_SIGN = {operator: replace(operator, needs="any") for operator in OPERATORS}
SINGLE = [operator for operator in OPERATORS if operator.size == 1 and ">" not in operator.template]
"""The miner's operators that are not two in one."""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    store = Market(stocks=8, days=30, is_intraday=True).store(tmp_path_factory.mktemp("market") / "store")
    panel = store.panel
    return FormulaInputs(store, replace(panel, extras={**panel.extras, "float_shares": panel.close}))


@pytest.fixture(scope="module")
def trees(inputs):
    """Formulas as the miner writes them, after those that it always tries first."""
    series = [series for series, _ in vocabulary(inputs.store, inputs)]
    breeder = Breeder(series, inputs, 320, seed=0)
    breeder.brood(3 * len(series), [], 1.0)
    return [trial.tree for trial in breeder.brood(150, [], 1.0) if trial.tree.size]


@pytest.fixture(scope="module")
def compiler(inputs):
    return Compiler(inputs)


def is_recognised(compiler, mined, text):
    original = Original(compiler.compile(mined))
    suspect = Suspect(compiler.compile(text))
    return suspect.contains(original) or suspect.resembles(original)


def size(compiler, tree):
    return Original(compiler.compile(tree.text)).shape.size


def parts(tree):
    return [tree.text, *(text for part in tree.inputs for text in parts(part))]


def with_each_part_changed(tree, change):
    """The `tree` with one part at a time replaced by each of those that `change` gives for it."""
    yield from filter(None, change(tree))
    for position, part in enumerate(tree.inputs):
        for changed in with_each_part_changed(part, change):
            inputs = [*tree.inputs[:position], changed, *tree.inputs[position + 1 :]]
            whole = applied(ANY_SIGN[tree.head], inputs, tree.days)
            if whole:
                yield whole


def missed(compiler, trees, change):
    """The changed formulas that are not recognised, with their originals."""
    pairs = [(tree.text, edited.text) for tree in trees for edited in with_each_part_changed(tree, change)]
    assert len(pairs) > 100
    return [(mined, text) for mined, text in pairs if not is_recognised(compiler, f"rank({mined})", text)]


def test_a_formula_is_recognised_in_any_blend_or_finish(compiler, trees):
    for tree, other in zip(trees, reversed(trees), strict=True):
        mined = f"rank(-({tree.text}))"
        texts = [tree.text, f"0.3 * {mined} + 0.7 * rank({other.text})", f"x = {mined}; y = 1 - x; zscore(y)"]
        if size(compiler, tree) > 1:
            texts += [
                f"corr({mined}, {other.text}, 10)",
                f"2 * zscore({tree.text}) - zscore(open / high)",
                f"volume > 0 ? zscore({tree.text}) * rank(open / high) : nan",
                f"decay_linear(group_rank(winsorize({tree.text}, 3), ntile(cap, 5)), 5)",
            ]
        assert [text for text in texts if not is_recognised(compiler, mined, text)] == []


def test_a_formula_is_recognised_with_any_one_window_changed(compiler, trees):
    def near(part):
        choices = part.head.days if part.days else ()
        return [applied(part.head, part.inputs, days) for days in choices if part.days / 3 <= days <= part.days * 3]

    def far(part):
        return [applied(part.head, part.inputs, part.head.days[end]) for end in (0, -1) if part.days]

    assert missed(compiler, [tree for tree in trees if size(compiler, tree) > 1], near) == []
    assert missed(compiler, [tree for tree in trees if size(compiler, tree) > 3], far) == []


def test_a_formula_that_is_not_plain_is_recognised_with_an_operator_added_or_swapped(compiler, trees):
    draw = random.Random(0)

    def drawn(arity):
        return draw.sample([operator for operator in SINGLE if operator.arity == arity], 3)

    def added(part):
        return [applied(operator, [part], 20 if operator.days else 0) for operator in drawn(1)]

    def swapped(part):
        others = drawn(len(part.inputs)) if part.head in SINGLE else []
        return [applied(operator, part.inputs, part.days or 20 if operator.days else 0) for operator in others]

    assert missed(compiler, [tree for tree in trees if size(compiler, tree) > 2], added) == []
    # A swap can make a part that occurs twice cancel itself, as in x + y - y.
    larger = [tree for tree in trees if size(compiler, tree) > 3 and len(set(parts(tree))) == len(parts(tree))]
    assert missed(compiler, larger, swapped) == []


def test_a_very_long_product_is_searched_in_no_time(compiler):
    factors = [f"abs(mean(close, {days}) * std(volume, {days}))" for days in range(2, 80)]
    suspect = Suspect(compiler.compile(" * ".join([*factors, "rank(low)"])))
    original = Original(compiler.compile("rank(rank(mean(low, 5)) * abs(close / open) / std(std(volume, 5), 5))"))
    assert not suspect.resembles(original)


def test_unrelated_formulas_are_hardly_ever_taken_for_mined(compiler, trees):
    originals = [Original(compiler.compile(f"rank({tree.text})")) for tree in trees]
    suspects = []
    for name, text in FORMULAS.items():
        try:
            suspects.append(Suspect(compiler.compile(text, name)))
        except InputError:
            continue
    taken = [suspect.contains(one) or suspect.resembles(one) for suspect in suspects for one in originals]
    assert len(suspects) > 200
    assert sum(taken) < len(taken) / 1000


@pytest.mark.parametrize(
    ("mined", "made_from_it", "ordinary"),
    [
        (
            "rank(-cap)",
            ["-log(cap)", "rank(-cap) + rank(crowding)"],
            ["close * volume / cap", "zscore(-cap) + zscore(crowding)", "corr(rank(-cap), returns, 20)"],
        ),
        (
            "rank(-mean(returns, 20, 10))",
            ["sum(returns, 10)", "[qlib] Mean($close / Ref($close, 1) - 1, 20)", "ema(ret, 30) + crowding"],
            ["mean(returns, 250)", "std(returns, 20)", "mean(returns, 20) / std(returns, 20)", "returns"],
        ),
        (
            "rank(-corr(close, demean(close * volume), 5, 3))",
            ["[brain] ts_corr(zscore(volume * close), close, 10)", "[brain] ts_corr(rank(close * volume), high, 5)"],
            ["corr(close, volume, 5)", "corr(rank(high), rank(volume), 5)"],
        ),
        (
            "rank((close * volume) * delta(sentiment, 20))",
            ["delta(sentiment, 20) * close * volume", "volume * (sentiment - delay(sentiment, 10)) * close"],
            ["delta(sentiment, 20)", "close * volume"],
        ),
    ],
)
def test_known_cases(compiler, mined, made_from_it, ordinary):
    assert [text for text in [*made_from_it, *ordinary] if is_recognised(compiler, mined, text)] == made_from_it
