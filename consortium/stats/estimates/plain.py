"""Two estimates from a simple random sample: its mean, and AIPW."""

import numpy as np

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers, Indices
from consortium.stats.estimates.method import Method, Prediction, Subset, rank_in_pool
from consortium.stats.estimates.sampling import sampling_variance

PENALTIES = np.logspace(0.5, 4, 8)


class RandomSample(Method):
    def select(self, count: int, control: int, rng: np.random.Generator) -> Subset:
        size = count - control
        items = rng.choice(len(self.pool.items), size, replace=False)
        return self._with_control(items, np.full(size, 1 / size), control, rng)

    def predict(self, items: Indices, weights: Floats, answers: Answers) -> Prediction:
        expected, squared_errors = self._expect(items, answers.correct)
        score = expected.mean(axis=1) + (answers.correct - expected[:, items]) @ weights
        variance = sampling_variance(squared_errors, weights, len(self.pool.items))
        return Prediction(score, variance, rank_in_pool(score, self.pool.scores))

    def _expect(self, items: Indices, correct: Floats) -> tuple[Floats, Floats]:
        """A guess at every item, and its squared errors on the sample."""
        mean = correct.mean(axis=1, keepdims=True)
        return np.repeat(mean, len(self.pool.items), axis=1), (correct - mean) ** 2


class Aipw(RandomSample):
    """Augmented inverse propensity weighting (Zhang, Dorner and Hardt 2025).

    A ridge regression of the new model's answers on the pool's predicts every item, and the
    sample's residuals correct the total. Leaving one item out picks the penalty and gives the
    errors for the interval, which the fitted residuals would understate.
    """

    smallest_pool = 1

    def _expect(self, items: Indices, correct: Floats) -> tuple[Floats, Floats]:
        from sklearn.linear_model import RidgeCV

        features = self.pool.correct.T
        ridge = RidgeCV(PENALTIES, alpha_per_target=True, store_cv_results=True)
        ridge.fit(features[items], correct.T)
        errors = ridge.cv_results_.reshape(len(items), len(correct), len(PENALTIES))
        best = errors.mean(axis=0).argmin(axis=1)
        expected = ridge.predict(features).reshape(len(features), len(correct))
        return expected.T, errors[:, np.arange(len(correct)), best].T
