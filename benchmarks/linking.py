"""How well links estimate old-scale ratios: `python -m benchmarks.linking DATA`.

Each trial draws an old suite of 9 of the table's 24 tasks, and each later version swaps 3 of them.
A panel, evenly spread by old ratio, has every score. The other models have only the last
version's. "Beyond" takes the panel from the weakest 70% and estimates the strongest 30%.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from consortium.stats import linking
from consortium.stats.arrays import Floats, as_matrix
from consortium.stats.ratios import DEFAULT_FLOOR, Scores
from consortium.stats.table_files import open_scores
from consortium.stats.tables import ScoreTable, read_scores

REFERENCE = "openai-community/gpt2"
TASKS, SWAPPED = 9, 3


@dataclass(frozen=True)
class Trial:
    """`scales` run from the newest version to the oldest."""

    scales: list[linking.Scale]
    panel: list[Scores]
    others: list[Scores]


@dataclass(frozen=True)
class Outcome:
    error: float
    baseline_error: float
    coverage: float
    half_width: float


def draw_trials(
    table: ScoreTable, count: int, seed: int, beyond: bool, panel: int = 12, versions: int = 2
) -> Iterator[Trial]:
    random = np.random.default_rng(seed)
    rows, reference = list(table.scores.values()), table.scores[REFERENCE]
    for _ in range(count):
        unused = random.permutation(table.tasks).tolist()
        suites = [[unused.pop() for _ in range(TASKS)]]
        while len(suites) < versions:
            kept = random.permutation(suites[0])[SWAPPED:].tolist()
            suites.insert(0, kept + [unused.pop() for _ in range(SWAPPED)])
        scales = [linking.Scale({task: reference[task] for task in suite}) for suite in suites]

        ratios = scales[-1].log_ratios(scales[-1].matrix(rows))
        rising = np.argsort(ratios)
        pool = rising[: int(0.7 * len(rows))] if beyond else rising
        chosen = pool[linking.spread_over_range(ratios[pool].tolist(), panel)]
        others = np.setdiff1d(rising, pool if beyond else chosen)
        yield Trial(scales, [rows[i] for i in chosen], [rows[i] for i in others])


def baseline(trial: Trial) -> Floats:
    """Keep shared tasks; predict each retired task's logit from the new suite's mean logit."""

    def logits(scores: Floats) -> Floats:
        return logit(np.clip(scores, DEFAULT_FLOOR, 1 - DEFAULT_FLOOR))

    scores = trial.scales[0].matrix(trial.others)
    for new, old in pairwise(trial.scales):
        ability = logits(new.matrix(trial.panel)).mean(axis=1)
        slopes, intercepts = np.polyfit(ability, logits(old.matrix(trial.panel)), 1)
        predicted = expit(np.outer(logits(scores).mean(axis=1), slopes) + intercepts)
        known = [dict(zip(new.tasks, row, strict=True)) for row in scores]
        guessed = [dict(zip(old.tasks, row, strict=True)) for row in predicted]
        scores = as_matrix(map(dict.__or__, guessed, known), old.tasks)
    return np.exp(trial.scales[-1].log_ratios(scores))


def measure(trials: Iterator[Trial]) -> Outcome:
    figures = []
    for trial in trials:
        bridges = [
            linking.Bridge(new, old, trial.panel, trial.panel, set(new.tasks) & set(old.tasks))
            for new, old in pairwise(trial.scales)
        ]
        truths = np.exp(trial.scales[-1].log_ratios(trial.scales[-1].matrix(trial.others)))
        for scores, truth, simple in zip(trial.others, truths, baseline(trial), strict=True):
            found = linking.estimate(
                {task: scores[task] for task in trial.scales[0].tasks}, bridges
            )
            errors = abs(found.ratio / truth - 1), abs(simple / truth - 1)
            half_width = np.log(found.high / found.low) / 2
            figures.append((*errors, found.low <= truth <= found.high, half_width))
    return Outcome(*np.mean(figures, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds scores/")
    parser.add_argument("--table", default="harmony_trained")
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    table = read_scores(open_scores(arguments.data / "scores" / f"{arguments.table}.csv"))

    print("| Versions | Panel | Models | Error | Baseline | Coverage | Half-width |")
    print("|---|---|---|---|---|---|---|")
    for versions, panel in [(2, 12), (2, 5), (4, 12)]:
        for beyond in (False, True):
            found = measure(
                draw_trials(table, arguments.trials, arguments.seed, beyond, panel, versions)
            )
            print(
                f"| {versions} | {panel} | {'beyond' if beyond else 'inside'} | {found.error:.2%} "
                f"| {found.baseline_error:.2%} | {found.coverage:.1%} | {found.half_width:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
