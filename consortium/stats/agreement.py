"""What a whole board says about its tasks, and the figures that move when a model is added.

Each function takes one row per model and one column per task, and gives None for "not enough
data". A task on which all models score alike orders nothing, and is left out.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from consortium.stats.arrays import Floats, log_scores
from consortium.stats.ratios import DEFAULT_FLOOR

# Two unrelated tasks put three models in the same order one time in six; four, one time in 24.
MIN_MODELS = 4
COMPONENTS = 5


@dataclass(frozen=True)
class Agreement:
    """Kendall's tau-b for each pair of tasks, and the leading components' shares of variance."""

    taus: list[list[float | None]]
    mean_tau: float
    explained: list[float]


def agreement(scores: Floats) -> Agreement | None:
    varying = _varying_tasks(scores)
    if len(scores) < MIN_MODELS or len(varying) < 2:
        return None
    pairs = {(a, b): kendall_tau(scores[:, a], scores[:, b]) for a, b in combinations(varying, 2)}
    table = pairs | {(b, a): tau for (a, b), tau in pairs.items()} | {(a, a): 1.0 for a in varying}
    tasks = range(scores.shape[1])
    variances = np.linalg.svd(_standardised(scores), compute_uv=False) ** 2
    return Agreement(
        taus=[[table.get((a, b)) for b in tasks] for a in tasks],
        mean_tau=float(np.mean([tau for tau in pairs.values() if tau is not None])),
        explained=(variances / variances.sum())[:COMPONENTS].tolist(),
    )


def kendall_tau(first: Floats, second: Floats) -> float | None:
    """How alike two lists of scores order the same models, from -1 to 1 (tau-b)."""
    if len(first) < MIN_MODELS or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    from scipy.stats import kendalltau  # takes a second to import, and few processes need it

    return float(kendalltau(first, second).statistic)


def first_component(scores: Floats) -> list[float] | None:
    """PC1: each model's place on the main axis of the standardised table.

    The axis has no direction of its own, so it is turned to rise with the ratio.
    """
    if len(scores) < 3 or not _varying_tasks(scores):
        return None
    table = _standardised(scores)
    axis = np.linalg.svd(table, full_matrices=False)[2][0]
    places = (table * axis).sum(axis=1)
    return (
        places if places @ log_scores(scores, DEFAULT_FLOOR).sum(axis=1) >= 0 else -places
    ).tolist()


def normalised_average(scores: Floats) -> list[float] | None:
    """Each model's mean score, with every task stretched from its worst (0) to its best (1)."""
    if not (varying := _varying_tasks(scores)):
        return None
    table = scores[:, varying]
    return ((table - table.min(axis=0)) / np.ptp(table, axis=0)).mean(axis=1).tolist()


def spread_shares(scores: Floats, floor: float = DEFAULT_FLOOR) -> list[float] | None:
    """Each task's share of the variance of the log ratio: its covariance with the whole.

    The shares add up to 1. A task that runs against the others has a negative one.
    """
    if len(scores) < MIN_MODELS:
        return None
    logs = log_scores(scores, floor)
    logs -= logs.mean(axis=0)
    total = logs.sum(axis=1)
    if np.allclose(total, 0):
        return None
    return (total @ logs / (total @ total)).tolist()


def _varying_tasks(scores: Floats) -> list[int]:
    return np.flatnonzero(np.ptp(scores, axis=0)).tolist() if len(scores) else []


def _standardised(scores: Floats) -> Floats:
    table = scores[:, _varying_tasks(scores)]
    return (table - table.mean(axis=0)) / table.std(axis=0)
