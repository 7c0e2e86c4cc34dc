"""Scores that suggest that a model has seen a task's items.

Such a model does well on that task untrained. Over the other models, the logit of each task's
direct score is fitted to a line in general ability: the mean logit of the trained scores on the
remaining tasks, which a leak of this one cannot have raised. And it does worse on a sealed task
than the same kind of line predicts from its public ones.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, stdtrit

from consortium.stats.arrays import Floats, as_matrix
from consortium.stats.ratios import DEFAULT_FLOOR, Scores

FEWEST_MODELS = 8
# How often a task would be flagged by chance, were the residuals normal.
CHANCE = 0.001
# Models that agree very closely must not make a trifling excess look large.
LEAST_EXCESS = 0.05


@dataclass(frozen=True)
class Surprise:
    task: str
    direct_score: float
    predicted: float


@dataclass(frozen=True)
class Shortfall:
    task: str
    score: float
    predicted: float


def sealed_shortfalls(
    scores: Scores, others: Sequence[Scores], sealed: Collection[str]
) -> list[Shortfall] | None:
    """From trained scores. None where there is nothing to predict, or too little to do it from."""
    public = sorted(scores.keys() - set(sealed))
    if len(others) < FEWEST_MODELS or not public or not sealed:
        return None
    ability = _logits([scores, *others], public).mean(axis=1)
    if np.ptp(ability[1:]) == 0:
        return None
    found = []
    for task in sorted(sealed):
        # Turned over, so that the upper end of the prediction is the lower one.
        turned = _predict(ability[1:], -_logits(others, [task])[:, 0], ability[0])
        predicted, lowest = expit(np.negative(turned))
        if scores[task] < min(lowest, predicted - LEAST_EXCESS):
            found.append(Shortfall(task, scores[task], float(predicted)))
    return found


def surprises(
    trained: Scores, direct: Scores, others: Sequence[tuple[Scores, Scores]]
) -> list[Surprise] | None:
    """`others` are other models' trained and direct scores. None where they cannot predict."""
    tasks = sorted(trained)
    if len(others) < FEWEST_MODELS or len(tasks) < 2:
        return None
    after = _logits([trained, *(scores for scores, _ in others)], tasks)
    before = _logits([scores for _, scores in others], tasks)
    found = []
    for index, task in enumerate(tasks):
        ability = np.delete(after, index, axis=1).mean(axis=1)
        if np.ptp(ability[1:]) == 0:
            return None
        predicted, highest = expit(_predict(ability[1:], before[:, index], ability[0]))
        if direct[task] > max(highest, predicted + LEAST_EXCESS):
            found.append(Surprise(task, direct[task], float(predicted)))
    return found


def _logits(rows: Sequence[Scores], tasks: Sequence[str]) -> Floats:
    return logit(np.clip(as_matrix(rows, tasks), DEFAULT_FLOOR, 1 - DEFAULT_FLOOR))


def _predict(x: Floats, y: Floats, at: float) -> tuple[float, float]:
    """The least-squares line's value, and the upper end of its prediction interval."""
    count, centred = len(x), x - x.mean()
    spread = centred @ centred
    slope = centred @ y / spread
    residuals = y - y.mean() - slope * centred
    variance = residuals @ residuals / (count - 2)
    error = np.sqrt(variance * (1 + 1 / count + (at - x.mean()) ** 2 / spread))
    value = y.mean() + slope * (at - x.mean())
    return value, value + stdtrit(count - 2, 1 - CHANCE) * error
