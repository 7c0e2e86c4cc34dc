"""The default: a fresh balanced sample, and an estimate that owes the pool nothing beyond it.

Every item has a known chance of being drawn, so however wrong the pool's expectations are, the
sample's weighted errors correct them. The pool decides only how much noise is left.
"""

import numpy as np
from scipy.special import expit

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers, Indices
from consortium.stats.estimates.method import SMALL_POOL, Method, Prediction, Subset, rank_in_pool
from consortium.stats.estimates.sampling import (
    balanced_sample,
    inclusion_chances,
    sampling_variance,
)

EVEN_SHARE = 0.2  # of the sample is spread evenly, in case the pool misleads
STRONGER = 1.0  # the logits by which a coming model may pass the pool's best
MOST_TRAITS = 20


class Auto(Method):
    def select(self, count: int, control: int, rng: np.random.Generator) -> Subset:
        """Neyman's allocation: an item is drawn more often, the less certain its outcome is."""
        logits = self.expectations.pool_logits
        ranked = logits[expit(logits).mean(axis=1).argsort()]
        present, coming = expit(ranked), expit(ranked[len(ranked) * 3 // 4 :] + STRONGER)
        doubt = np.sqrt(sum((each * (1 - each)).mean(axis=0) for each in (present, coming)))
        even = max(EVEN_SHARE, control / count)
        chances = inclusion_chances(even + (1 - even) * doubt / doubt.mean(), count)
        levels = np.column_stack([np.ones(len(doubt)), present.mean(axis=0), coming.mean(axis=0)])
        items = balanced_sample(chances, np.hstack([levels, self._patterns(count // 5)]), rng)
        weights = 1 / (chances[items] * len(chances))
        if not control:
            return Subset(items, weights)
        # Thinning in proportion to weight leaves every item of the task an equal chance.
        thinned = balanced_sample(inclusion_chances(weights, control), weights[:, None], rng)
        return Subset(items, weights, items[thinned])

    def predict(self, items: Indices, weights: Floats, answers: Answers) -> Prediction:
        total = len(self.pool.items)
        fits = [self.expectations.given(items, correct) for correct in answers.correct]
        chances = np.array([fit.chances for fit in fits])
        chances[:, items] = answers.correct
        errors = answers.correct - np.array([fit.held_out for fit in fits])
        learned = chances.mean(axis=1)
        unbiased = learned + errors @ (weights - 1 / total)
        place = rank_in_pool(unbiased, self.pool.scores)
        inside = (place == 0) & (len(self.pool.models) >= SMALL_POOL)
        score = np.where(inside, (learned + unbiased) / 2, unbiased)
        return Prediction(score, sampling_variance(errors**2, weights, total), place)

    def _patterns(self, most: int) -> Floats:
        """The main ways in which items differ in who gets them right."""
        from sklearn.utils.extmath import randomized_svd

        count = min(most, MOST_TRAITS, *self.pool.correct.shape)
        if not count:
            return np.zeros((len(self.pool.items), 0))
        return randomized_svd(self.pool.correct.T - self.pool.scores, count, random_state=0)[0]
