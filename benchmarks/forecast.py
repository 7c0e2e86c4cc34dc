"""How well direct scores forecast the official ratio, leaving one model out at a time.

The table has no answers to items, so a preview is simulated as a plain random sample of each task,
which is noisier than the default's.
"""

import argparse
from pathlib import Path

import numpy as np

from consortium.spec.terminal import print_columns
from consortium.stats.estimates.estimator import Estimate
from consortium.stats.estimates.forecast import Published, forecast
from consortium.stats.estimates.sampling import score_interval
from consortium.stats.ratios import ratio
from consortium.stats.table_files import open_scores
from consortium.stats.tables import read_scores
from consortium.taskdata.fixtures import load_suite


def read_models(data):
    """The published models on the founding suite's tasks, weakest first, and its reference."""
    suite = load_suite("1.0")
    direct, trained = (
        read_scores(open_scores(data / "scores" / f"harmony_{name}.csv"), suite.tasks).scores
        for name in ("direct", "trained")
    )
    reference = trained[suite.reference_model]
    models = [Published(direct[model], trained[model]) for model in direct]
    return sorted(models, key=lambda model: ratio(model.trained, reference)), reference


def previewed(score, items, rng):
    if items is None:
        return Estimate("", score, score, score, ())
    seen = rng.binomial(items, score) / items
    variance = (items * seen * (1 - seen) + 0.5) / items**2
    return Estimate("", seen, *score_interval(seen, variance, items), ())


def check(cases, reference, items, repeats):
    """Mean relative error, coverage and relative width over pairs of a model and its pool."""
    rng, rows = np.random.default_rng(0), []
    for model, pool in cases * repeats:
        estimates = {task: previewed(score, items, rng) for task, score in model.direct.items()}
        made, truth = forecast(estimates, pool, reference), ratio(model.trained, reference)
        width = (made.high - made.low) / truth
        rows.append([abs(made.ratio / truth - 1), made.low <= truth <= made.high, width])
    return np.mean(rows, axis=0)


def left_out(models, size=None):
    rng, cases = np.random.default_rng(0), []
    for model in models:
        others = [other for other in models if other is not model]
        cases.append((model, [others[at] for at in rng.permutation(len(others))[:size]]))
    return cases


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with scores/harmony_*.csv")
    models, reference = read_models(parser.parse_args().data)
    strongest = models[-round(0.3 * len(models)) :]
    pools = {
        "all the others": left_out(models),
        **{f"{size} others": left_out(models, size) for size in (20, 10, 5, 3)},
        "beyond": [(model, models[: len(models) // 2]) for model in strongest],
    }
    rows = []
    for name, cases in pools.items():
        for items, repeats in ((None, 1), (100, 10)):
            figures = (f"{figure:.1%}" for figure in check(cases, reference, items, repeats))
            row = {"learned from": name, "items": str(items or "all")}
            rows.append(row | dict(zip(("error", "covered", "width"), figures, strict=True)))
    print_columns(rows, left=("learned from",))


if __name__ == "__main__":
    main()
