"""How often the ratio's 95% interval holds a known truth: `python -m benchmarks.coverage`.

A simulated model has a true score on each of the founding suite's nine tasks. Each trial draws
fresh test items, as many as the real task has, and with several seeds also shifts each seed's
score by a normal draw. The truth is the ratio of the true scores.
"""

import argparse
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from consortium.stats import bootstrap
from consortium.stats.ratios import ratio, task_score

# In the order MedMCQA, NQ-Open, Winogrande, HellaSwag, Social-IQA, PIQA, CommonsenseQA, GSM8K, ARC.
ITEMS = (4183, 3610, 1267, 10000, 1954, 1838, 1221, 1319, 1172)
MODELS = {
    "strong": (0.60, 0.30, 0.83, 0.84, 0.60, 0.83, 0.86, 0.80, 0.65),
    "like GPT-2": (0.32, 0.026, 0.52, 0.31, 0.42, 0.63, 0.22, 0.024, 0.23),
    "near the floor": (0.30, 0.008, 0.50, 0.27, 0.38, 0.59, 0.20, 0.013, 0.22),
}
# On the probit scale: about one point at a score of one half.
SEED_SPREAD = 0.025
# How much of an item's difficulty is the same under every seed.
SHARED = 0.95


def simulate_marks(random: np.random.Generator, score: float, items: int, seeds: int) -> np.ndarray:
    shifts = random.normal(0, SEED_SPREAD if seeds > 1 else 0, size=(seeds, 1))
    difficulty = SHARED**0.5 * random.normal(size=items)
    luck = (1 - SHARED) ** 0.5 * random.normal(size=(seeds, items))
    return difficulty + luck < NormalDist().inv_cdf(score) + shifts


def coverage(scores: Sequence[float], items: Sequence[int], seeds: int, trials: int) -> float:
    random = np.random.default_rng(0)
    truth = {str(task): score for task, score in enumerate(scores)}
    held = 0
    for trial in range(trials):
        marks = {
            task: simulate_marks(random, score, count, seeds)
            for (task, score), count in zip(truth.items(), items, strict=True)
        }
        measured = {task: task_score(rows.mean(axis=1).tolist()) for task, rows in marks.items()}
        digests = {task: f"{trial}/{task}" for task in truth}
        replicates = bootstrap.replicates_from_items(marks, digests, truth)
        interval = bootstrap.interval(replicates, ratio(measured, truth))
        held += interval.low <= 1 <= interval.high
    return held / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print("| Model | Seeds | Coverage |\n|---|---|---|")
    for name, seeds in [*((name, 1) for name in MODELS), ("strong", 3)]:
        print(
            f"| {name} | {seeds} | {coverage(MODELS[name], ITEMS, seeds, trials):.1%} |", flush=True
        )


if __name__ == "__main__":
    main()
