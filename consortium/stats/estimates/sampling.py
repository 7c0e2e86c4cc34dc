"""Random samples, and how far to trust what is estimated from them."""

import numpy as np
from scipy.special import ndtri, stdtrit

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Indices

Z = float(ndtri(0.975))
DECIDED = 1e-9


def inclusion_chances(sizes: Floats, count: int) -> Floats:
    """Chances in proportion to `sizes` that add up to `count`, with none above 1."""
    chances = sizes * count / sizes.sum()
    while (chances > 1).any():
        free = chances < 1
        chances[~free] = 1
        if free.any():
            chances[free] *= (count - (~free).sum()) / chances[free].sum()
    return chances


def balanced_sample(chances: Floats, traits: Floats, rng: np.random.Generator) -> Indices:
    """Draw each item with its chance, so that the weighted sample has the population's traits.

    This is the cube method of Deville and Tillé (2004). The chances take a fair random walk, in
    directions that keep every trait's total, until each is 0 or 1. When too few items are left
    to keep them all, traits are given up from the last. The sample's size never is.
    """
    kept = np.column_stack([chances, traits]) / chances[:, None]
    state = chances.copy()
    waiting = [item for item in rng.permutation(len(state)) if state[item] < 1 - DECIDED]
    walking: list[int] = []
    while waiting or len(walking) > 1:
        while waiting and len(walking) <= kept.shape[1]:
            walking.append(waiting.pop())
        if len(walking) == 1:
            break
        direction = np.linalg.qr(kept[walking, : len(walking) - 1], mode="complete").Q[:, -1]
        here = state[walking]
        forward, back = _room(here, direction), _room(here, -direction)
        state[walking] += direction * (forward if rng.random() * (forward + back) < back else -back)
        walking = [item for item in walking if DECIDED < state[item] < 1 - DECIDED]
    return np.flatnonzero(state > 0.5)


def _room(chances: Floats, direction: Floats) -> float:
    """How far the chances can move before one of them reaches 0 or 1."""
    with np.errstate(divide="ignore"):
        return float((np.where(direction > 0, 1 - chances, chances) / np.abs(direction)).min())


def sampling_variance(squared_errors: Floats, weights: Floats, total: int) -> Floats:
    """The variance of a weighted sum of errors over a sample of `total` items, by model.

    Half an error is added, since a sample without a surprise does not prove that there is none.
    """
    leverage = np.maximum(weights * (weights - 1 / total), 0)
    return squared_errors @ leverage + leverage.mean() / 2


def held_out_variance(errors: Floats, sampled: int) -> float:
    """A variance from a few models' errors, enlarged as Student's t is, with half an error too."""
    enlarged = np.mean(errors**2) * (stdtrit(len(errors), 0.975) / Z) ** 2
    return float(enlarged + 0.5 / sampled**2)


def score_interval(score: float, variance: float, sampled: int) -> tuple[float, float]:
    """Wilson's 95% interval, for the size of plain sample that would have this variance."""
    smoothed = (score * sampled + 0.5) / (sampled + 1)
    pull = Z**2 * variance / (smoothed * (1 - smoothed))
    centre = (score + pull / 2) / (1 + pull)
    reach = (pull * score * (1 - score) + pull**2 / 4) ** 0.5 / (1 + pull)
    return min(centre - reach, score), max(centre + reach, score)
