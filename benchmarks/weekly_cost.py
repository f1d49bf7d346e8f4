"""The processor time of a weekly study's risk model and two portfolios, from nothing and on one worker.

    python benchmarks/weekly_cost.py STORE [--until DAY] [--save FILE] [--against FILE]

The mandates are those of studies/cn_enhanced.toml, and the score is a cheap formula. The store is left as it is. The
script also runs on the release, where the whole A-share panel took 67 s and 142 s. The target is a third of their sum.
--save keeps the forecasts and the weights, and --against compares them with those that another version kept.
"""

import argparse
import pickle
import shutil
import time
import tomllib
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sigfactor.pipeline import Study, rebuild
from sigfactor.pipeline.graph.tasks import Runner

ENHANCED = Path(__file__).parents[1] / "studies/cn_enhanced.toml"
SCORE = "-rank(close / delay(close, 20)) - rank(ts_mean(volume, 5) / ts_mean(volume, 60))"


def weekly_study():
    portfolios = tomllib.loads(ENHANCED.read_text())["portfolios"]
    return Study(
        strategies=["best"],
        factors={"best": SCORE},
        universe={"exclude_st": False},
        backtest={"rebalance": "weekly"},
        portfolios=portfolios,
    )


def timed_rebuild(store, until):
    """The result, and the processor's seconds by stage."""
    seconds = Counter()
    stage = Runner.stage

    @contextmanager
    def timed_stage(runner, name):
        start = time.process_time()
        with stage(runner, name):
            yield
        seconds[name] += time.process_time() - start

    Runner.stage = timed_stage
    return rebuild(weekly_study(), store, as_of=until, workers=1), seconds


def outcome(result):
    """Each date's forecast volatility of equal weights and its specific variances, and each portfolio's targets."""
    forecasts = {}
    for date, forecast in result.risk.forecasts.items():
        mean_exposure = np.hstack([forecast.exposures.matrix, forecast.statistical]).mean(axis=0)
        forecasts[date] = np.append(forecast.specific, mean_exposure @ forecast.covariance @ mean_exposure)
    return forecasts, {name: portfolio.targets for name, portfolio in result.portfolios.items()}


def compare(ours, theirs):
    (forecasts, targets), (their_forecasts, their_targets) = ours, theirs
    gap = max(np.abs(forecasts[date] / their_forecasts[date] - 1).max() for date in their_forecasts)
    print(f"The forecast variances differ by at most {gap:.1e} of themselves.")
    assert gap < 1e-6
    for name, weights in targets.items():
        apart = (weights - their_targets[name]).abs().sum(axis=1) / 2
        print(f"{name}: the targets differ by {apart.median():.1e} of the equity, and by at most {apart.max():.1e}.")
        assert apart.median() < 1e-3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--until")
    parser.add_argument("--save", type=Path)
    parser.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        copy = shutil.copytree(arguments.store, Path(folder) / "store", ignore=shutil.ignore_patterns("cache", "runs"))
        result, seconds = timed_rebuild(copy, arguments.until)
        found = outcome(result)
        print(f"risk model: {seconds['risk model']:.1f} s for {len(result.risk.forecasts)} forecasts")
        rebalances = sum(len(portfolio.targets) for portfolio in result.portfolios.values())
        print(f"portfolios: {seconds['portfolios']:.1f} s for {rebalances} rebalances")
        for name, portfolio in result.portfolios.items():
            ratio = portfolio.figures()["information_ratio"]
            print(f"{name}: information ratio {ratio:.3f}, {len(portfolio.relaxations)} limits relaxed")
    if arguments.save:
        arguments.save.write_bytes(pickle.dumps(found))
    if arguments.against:
        compare(found, pickle.loads(arguments.against.read_bytes()))
