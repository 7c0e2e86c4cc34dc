"""How well each method estimates a score from few items, on real tables of answers.

"Inside" holds out a random quarter of the models. "Beyond" fits on the weaker half and estimates
the strongest 30%. Exits with 1 if the default misses a target.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from consortium.spec.terminal import print_columns
from consortium.stats.estimates.estimator import METHODS, Estimator
from consortium.stats.estimates.tables import read_answers
from consortium.stats.table_files import open_answers

MOST_ERROR = {"inside": 2.3, "beyond": 2.4}
LEAST_COVERAGE = 92
MEASURES = {
    "error": ".2f",
    "bias": "+.2f",
    "tau": ".2f",
    "covered %": ".1f",
    "width": ".1f",
    "extrapolated %": ".0f",
    "leak alarms %": ".2f",
}


def split(table, kind, rng):
    """The rows of the pool, and of the models to estimate."""
    count = len(table.models)
    if kind == "inside":
        rows = rng.permutation(count)
        return rows[count // 4 :], rows[: count // 4]
    rows = table.scores.argsort(kind="stable")
    return rows[: count // 2], rows[count - round(0.3 * count) :]


def measure(estimates, truth):
    score, low, high = np.array([[each.score, each.low, each.high] for each in estimates]).T
    return [
        100 * np.abs(score - truth).mean(),
        100 * (score - truth).mean(),
        np.nan_to_num(kendalltau(score, truth).statistic),
        100 * ((low <= truth) & (truth <= high)).mean(),
        100 * (high - low).mean(),
        100 * np.mean([each.extrapolated for each in estimates]),
        100 * np.mean(["leak" in each.cautions for each in estimates]),
    ]


def trials(table, kind, method, items, count, seed=0):
    """A row of measures for each trial. Every method meets the same splits."""
    rows, estimator = [], None
    for trial in range(count):
        rng = np.random.default_rng([seed, trial])
        pool, new = map(table.of_models, split(table, kind, rng))
        if estimator is None or kind == "inside":
            estimator = Estimator(pool, method)
        rows.append(measure(estimator.predict(estimator.select(items, rng), new), new.scores))
    return np.array(rows)


def missed_targets(results):
    for kind, most in MOST_ERROR.items():
        tables = results[kind, "auto"]
        means = dict(zip(MEASURES, np.mean(list(tables.values()), axis=(0, 1)), strict=True))
        if means["error"] > most:
            yield f"{kind}: the error is {means['error']:.2f}, over {most}"
        if means["covered %"] < LEAST_COVERAGE:
            yield f"{kind}: {means['covered %']:.1f}% are covered, under {LEAST_COVERAGE}%"
        for name, plain in results.get((kind, "random"), {}).items():
            excess = tables[name][:, 0] - plain[:, 0]
            if excess.mean() > 2 * excess.std() / np.sqrt(len(excess)):
                yield f"{kind}: worse than a random sample on {name}"


def line(kind, method, tables):
    overall = np.mean(list(tables.values()), axis=0)
    noise = np.sqrt(sum(each[:, 0].var() / len(each) for each in tables.values())) / len(tables)
    means = zip(MEASURES.items(), overall.mean(axis=0), strict=True)
    cells = {"split": kind, "method": method} | {name: f"{x:{form}}" for (name, form), x in means}
    cells["error"] += f" ± {noise:.2f}"
    return cells | {name: f"{each[:, 0].mean():.2f}" for name, each in tables.items()}


def read_tables(data):
    if not (paths := sorted((data / "items").glob("*.csv"))):
        sys.exit(f"There are no tables in {data / 'items'}.")
    return {path.stem: read_answers(open_answers(path)) for path in paths}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with items/*.csv")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--items", type=int, default=100)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    results, tables = defaultdict(dict), read_tables(options.data)
    for kind in MOST_ERROR:
        for method in options.methods:
            print(f"{kind}: {method}", file=sys.stderr)
            for place, (name, table) in enumerate(tables.items()):
                seed = options.seed * len(tables) + place
                measures = trials(table, kind, method, options.items, options.trials, seed)
                results[kind, method][name] = measures
    print_columns([line(*key, each) for key, each in results.items()], left=("split", "method"))
    print("\nErrors are mean absolute, in points, ± their standard error; by table on the right.")
    if "auto" not in options.methods or options.items != 100:
        return 0
    missed = list(missed_targets(results))
    print("\n".join(missed) or "The default meets every target.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
