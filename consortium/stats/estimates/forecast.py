"""Forecasting the official ratio, which follows training, from scores before training.

The ratio is a geometric mean, so everything is in logarithms. The starting point is that training
multiplies every model's mean by the same factor. A ridge regression on the published models adds
what their direct scores say about who gains more.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from consortium.stats import linking
from consortium.stats.arrays import Floats, as_matrix, log_scores
from consortium.stats.estimates.estimator import Estimate
from consortium.stats.estimates.method import SMALL_POOL, rank_in_pool
from consortium.stats.estimates.sampling import Z
from consortium.stats.ratios import DEFAULT_FLOOR, Scores, ceiling

FEWEST_MODELS = 3
PENALTIES = np.logspace(-2, 3, 11)


@dataclass(frozen=True)
class Published:
    """A published model's scores before and after training."""

    direct: Scores
    trained: Scores


@dataclass(frozen=True)
class Forecast(linking.Estimate):
    """A ratio with its 95% interval.

    `held_out_error` is the mean relative error for the `models` that it was learned from, each
    forecast from the others and from its full direct scores.
    """

    models: int
    held_out_error: float


def forecast(
    estimates: Mapping[str, Estimate],
    published: Sequence[Published],
    reference: Scores,
    floor: float = DEFAULT_FLOOR,
) -> Forecast | None:
    """None where too few models are published to leave one out and still see a spread."""
    count, tasks = len(published), list(reference)
    if count < FEWEST_MODELS:
        return None
    direct = log_scores(as_matrix([model.direct for model in published], tasks), floor)
    trained = log_scores(as_matrix([model.trained for model in published], tasks), floor)
    figures = [[each.score, each.low, each.high] for each in map(estimates.__getitem__, tasks)]
    new, low, high = log_scores(np.array(figures).T, floor)
    noise = ((high - low) / (2 * Z)) ** 2

    fits = [_Ridge(direct, trained.mean(axis=1), noise, penalty) for penalty in PENALTIES]
    fit = min(fits, key=lambda each: np.mean(each.held_out**2) + each.slopes**2 @ noise)
    middle, variance = fit.predict(new)
    reach = np.hypot(
        linking.student_reach(count - 2) * np.sqrt(variance), Z * np.sqrt(fit.slopes**2 @ noise)
    )
    scale = log_scores(as_matrix([reference], tasks), floor).mean()
    ratios = np.exp(middle + np.array([0, -reach, reach]) - scale)
    top = ceiling(reference, floor)
    ratio, lowest, highest = np.clip(ratios, top * floor, top).tolist()
    outside = rank_in_pool(new.mean(keepdims=True), direct.mean(axis=1))[0] != 0
    error = float(np.abs(np.expm1(fit.held_out)).mean())
    return Forecast(ratio, lowest, highest, bool(outside) or count < SMALL_POOL, count, error)


class _Ridge:
    """Slopes are drawn towards the plain mean's by `penalty`, and towards 0 by `noise`.

    The second is what fitting on direct scores as noisy as the new model's estimates would do.
    """

    def __init__(self, direct: Floats, outcome: Floats, noise: Floats, penalty: float) -> None:
        count, tasks = direct.shape
        self._centre, self._level = direct.mean(axis=0), outcome.mean()
        centred = direct - self._centre
        self._inverse = np.linalg.inv(centred.T @ centred + np.diag(count * noise + penalty))
        self.slopes = self._inverse @ (centred.T @ (outcome - self._level) + penalty / tasks)
        leverage = 1 / count + ((centred @ self._inverse) * centred).sum(axis=1)
        self.held_out = (self._level + centred @ self.slopes - outcome) / (1 - leverage)

    def predict(self, direct: Floats) -> tuple[float, float]:
        """The outcome, and a variance that grows with distance from the published models."""
        offset = direct - self._centre
        variance = np.mean(self.held_out**2) * (1 + offset @ self._inverse @ offset)
        return float(self._level + offset @ self.slopes), float(variance)
