"""DISCO (Rubinstein et al. 2026): the items that divide the pool most, and a random forest."""

import numpy as np

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers, Indices
from consortium.stats.estimates.method import Method, Prediction, Subset, rank_in_pool
from consortium.stats.estimates.sampling import held_out_variance

MOST_COMPONENTS = 256


class Disco(Method):
    smallest_pool = 5

    def select(self, count: int, control: int, rng: np.random.Generator) -> Subset:
        size = count - control
        items = np.argsort(-disagreement(self.pool), kind="stable")[:size]
        return self._with_control(items, np.full(size, 1 / size), control, rng)

    def predict(self, items: Indices, weights: Floats, answers: Answers) -> Prediction:
        from sklearn.decomposition import PCA
        from sklearn.ensemble import RandomForestRegressor

        pool = self.pool.on_items(answers.items)
        known, new = _signatures(pool, answers)
        with np.errstate(invalid="ignore"):  # a pool of one mind has no variance to explain
            components = PCA(min(MOST_COMPONENTS, *known.shape), svd_solver="full").fit(known)
        forest = RandomForestRegressor(oob_score=True, random_state=0)
        forest.fit(components.transform(known), self.pool.scores)
        score = forest.predict(components.transform(new))
        variance = held_out_variance(forest.oob_prediction_ - self.pool.scores, len(items))
        # A forest never predicts outside the pool, so the raw answers say where a model stands.
        place = rank_in_pool(answers.scores, pool.scores)
        return Prediction(score, np.full(len(score), variance), place)


def disagreement(pool: Answers) -> Floats:
    """The predictive diversity score of each item, or without probabilities its variance."""
    if pool.probabilities is None:
        return pool.correct.var(axis=0).round(12)  # so that equal variances tie exactly
    return pool.probabilities.max(axis=0).mean(axis=1)


def _signatures(pool: Answers, answers: Answers) -> tuple[Floats, Floats]:
    if pool.probabilities is None or answers.probabilities is None:
        return pool.correct, answers.correct
    choices = min(pool.probabilities.shape[2], answers.probabilities.shape[2])
    return (
        pool.probabilities[:, :, :choices].reshape(len(pool.models), -1),
        answers.probabilities[:, :, :choices].reshape(len(answers.models), -1),
    )
