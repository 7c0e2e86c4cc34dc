"""tinyBenchmarks (Polo et al. 2024): anchor items, p-IRT, and their blend, gp-IRT."""

import warnings

import numpy as np
from scipy.special import expit

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers, Indices
from consortium.stats.estimates.irt import ItemResponses, fit_irt
from consortium.stats.estimates.method import Method, Prediction, Subset, rank_in_pool
from consortium.stats.estimates.sampling import held_out_variance

DIMENSIONS = (2, 5, 10, 15)
# The paper takes anchors to have a quarter of the variance of a random sample.
ANCHOR_VARIANCE = 1 / 4


class TinyBenchmarks(Method):
    smallest_pool = 5

    def __init__(self, pool: Answers) -> None:
        """Choose the dimension, and measure IRT's bias, on every fifth model of the pool."""
        super().__init__(pool)
        held_out = np.arange(len(pool.models)) % 5 == 0
        self._validation = pool.correct[held_out]
        trials = [fit_irt(pool.correct[~held_out], dimensions) for dimensions in DIMENSIONS]
        biases = [_bias(trial, self._validation) for trial in trials]
        best = int(np.argmin(biases))
        self._trial, self._bias = trials[best], biases[best]
        self._irt = fit_irt(pool.correct, DIMENSIONS[best])

    def select(self, count: int, control: int, rng: np.random.Generator) -> Subset:
        items, weights = anchors(self._irt, count - control, rng)
        return self._with_control(items, weights, control, rng)

    def predict(self, items: Indices, weights: Floats, answers: Answers) -> Prediction:
        score = self._gp_irt(self._irt, items, weights, answers.correct)
        # IRT pulls a model towards the pool, so the anchors alone say where it stands.
        place = rank_in_pool(answers.correct @ weights, self.pool.scores)
        return Prediction(score, np.full(len(score), self._variance(len(items))), place)

    def _variance(self, count: int) -> float:
        """From the errors of the whole method, anchors too, on models that it has not seen."""
        items, weights = anchors(self._trial, count, np.random.default_rng(0))
        scores = self._gp_irt(self._trial, items, weights, self._validation[:, items])
        return held_out_variance(scores - self._validation.mean(axis=1), count)

    def _gp_irt(
        self, irt: ItemResponses, items: Indices, weights: Floats, correct: Floats
    ) -> Floats:
        noise = ANCHOR_VARIANCE * self.pool.correct.var(axis=1).mean() / len(items)
        trust = self._bias**2 / (self._bias**2 + noise) if noise else 1.0
        return trust * (correct @ weights) + (1 - trust) * p_irt(irt, items, correct)


def p_irt(irt: ItemResponses, items: Indices, correct: Floats) -> Floats:
    """The items seen count as answered, and the others as the fitted ability predicts."""
    expected = expit(irt.logits(irt.ability_of(items, correct)))
    expected[:, items] = correct
    return expected.mean(axis=1)


def anchors(irt: ItemResponses, count: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """The item nearest the centre of each k-means cluster, and the cluster's share of items."""
    from scipy.spatial.distance import cdist
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    parameters = np.column_stack([irt.discrimination, irt.difficulty])
    with warnings.catch_warnings():
        # Items that the pool answers alike coincide, so there may be more clusters than points.
        warnings.simplefilter("ignore", ConvergenceWarning)
        clusters = KMeans(count, n_init=1, random_state=rng.integers(2**31)).fit(parameters)
    distances = cdist(clusters.cluster_centers_, parameters)
    items = np.empty(count, dtype=np.intp)
    for cluster in range(count):
        items[cluster] = distances[cluster].argmin()
        distances[:, items[cluster]] = np.inf
    sizes = np.maximum(np.bincount(clusters.labels_, minlength=count), 1)
    return items, sizes / sizes.sum()


def _bias(irt: ItemResponses, correct: Floats) -> float:
    """The mean error of a score on half the items, with ability fitted on the other half."""
    seen = np.arange(0, correct.shape[1], 2)
    expected = expit(irt.logits(irt.ability_of(seen, correct[:, seen])))
    return float(np.abs((expected - correct)[:, 1::2].mean(axis=1)).mean())
