"""Where estimates from 100 items give out: small pools, leaked items, and the noise that stays."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.estimates import measure, read_tables, split
from consortium.spec.terminal import print_columns
from consortium.stats.estimates.estimator import Estimator
from consortium.stats.estimates.irt import fit_irt

ITEMS = 100


def held_out(tables, trials):
    for place, table in enumerate(tables):
        for trial in range(trials):
            rng = np.random.default_rng([place, trial])
            yield *map(table.of_models, split(table, "inside", rng)), rng


def small_pool(tables, size, trials):
    row = {"pool": str(size)}
    for method in ("auto", "random"):
        rows = []
        for pool, new, rng in held_out(tables, trials):
            estimator = Estimator(pool.of_models(np.arange(size)), method)
            rows.append(measure(estimator.predict(estimator.select(ITEMS, rng), new), new.scores))
        error, _, _, covered, *_ = np.mean(rows, axis=0)
        row |= {f"{method}: error": f"{error:.2f}", f"{method}: covered %": f"{covered:.1f}"}
    return row


def leak(tables, method, trials):
    """The share of models that raise the warning, having learned a share of the selected items."""
    alarms = {share: [] for share in (0, 0.5, 1)}
    for pool, new, rng in held_out(tables, trials):
        estimator = Estimator(pool, method)
        plan = estimator.select(ITEMS, rng, control=ITEMS // 5)
        selected = new.positions([item for item in plan.items if item not in plan.control])
        for share, raised in alarms.items():
            correct = new.correct.copy()
            correct[:, rng.choice(selected, int(share * len(selected)), replace=False)] = 1
            estimates = estimator.predict(plan, replace(new, correct=correct))
            raised.append(np.mean(["leak" in each.cautions for each in estimates]))
    cells = {f"{share:.0%} leaked": f"{np.mean(each):.1%}" for share, each in alarms.items()}
    return {"method": method} | cells


def least_error(pool, new):
    """Godambe and Joshi's bound on any unbiased estimator, in points of mean absolute error.

    It is generous: each model's chance on each item comes from a 15-dimensional IRT that has seen
    all its answers, and each model gets the sample that suits it best.
    """
    irt, total = fit_irt(pool.correct, 15), len(pool.items)
    chance = expit(irt.logits(irt.ability_of(np.arange(total), new.correct)))
    doubt = np.sqrt(chance * (1 - chance))
    variance = (doubt.sum(axis=1) ** 2 / ITEMS - (doubt**2).sum(axis=1)) / total**2
    return 100 * np.sqrt(2 / np.pi * variance).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with items/*.csv")
    parser.add_argument("--trials", type=int, default=12, help="for each table")
    options = parser.parse_args()
    tables, trials = read_tables(options.data).values(), options.trials

    print_columns([small_pool(tables, size, trials) for size in (1, 3, 10, 20)], left=())
    print()
    print_columns([leak(tables, method, trials) for method in ("auto", "disco")], left=("method",))
    bound = np.mean([least_error(pool, new) for pool, new, _ in held_out(tables, trials)])
    print(f"\nThe least error of an unbiased estimate from {ITEMS} items, inside: {bound:.2f}")


if __name__ == "__main__":
    main()
