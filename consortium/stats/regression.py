"""Predicting some tasks' scores from other tasks' scores, having seen both for a dozen models.

A task is a straight line in a model's general ability, plus two corrections: one linear in the
model's profile (what it is better or worse at than its ability suggests), and one that follows
the panel models most like it. That is a Gaussian process. No weight in it is tuned: each
correction may be absent, slight or strong, and the possibilities are averaged, for each task, by
how well they explain the panel. A panel that supports no correction leaves the straight line.
"""

from itertools import product

import numpy as np

from consortium.stats.arrays import Floats

# Variances, as multiples of the noise. The line's is large enough to leave it free.
_STRENGTHS = np.array(list(product((0, 1, 3, 10, 30), repeat=2)), dtype=np.float64)
_LINE = 1e6
_TINY = 1e-12


class Regression:
    """Inputs and outputs have a row per model and a column per task.

    In the subscripts below: g is a pair of strengths, p and q are panel models, m is a model to
    predict, and t is a task to predict.
    """

    def __init__(self, inputs: Floats, outputs: Floats) -> None:
        self._centre, self._spread = inputs.mean(axis=0), inputs.std(axis=0)
        # A task that barely separates the panel must not have its noise magnified.
        self._spread = np.maximum(self._spread, max(self._spread.mean() / 4, 0.001))
        self._panel = self._standardised(inputs)
        self._variety = max(self._panel.var(axis=1).mean(), 0.01)
        self._level = outputs.mean(axis=0)

        centred, count = outputs - self._level, len(inputs)
        self._covariance = self._kernel(self._panel[:, None], self._panel) + np.eye(count)
        self._precision = np.linalg.inv(self._covariance)
        self._coefficients = self._precision @ centred
        self._noise = (np.einsum("gpt,pt->gt", self._coefficients, centred) + _TINY) / (count - 2)
        evidence = -np.linalg.slogdet(self._covariance)[1][:, None] - (count - 2) * np.log(
            self._noise
        )
        likelihood = np.exp((evidence - evidence.max(axis=0)) / 2)
        self._weights = likelihood / likelihood.sum(axis=0)

    def predict(self, inputs: Floats) -> Floats:
        similarity = self._kernel(self._standardised(inputs)[:, None], self._panel)
        return self._level + np.einsum(
            "gmp,gpt,gt->mt", similarity, self._coefficients, self._weights
        )

    def uncertainty(self, inputs: Floats) -> Floats:
        """The standard deviation of each prediction, which grows with distance from the panel."""
        models = self._standardised(inputs)
        similarity = self._kernel(models[:, None], self._panel)
        explained = (np.linalg.solve(self._covariance, similarity.mT).mT * similarity).sum(axis=2)
        return self._deviation(self._kernel(models, models) + 1 - explained)

    def panel_uncertainty(self) -> Floats:
        """The same for each panel model, were it predicted from the others."""
        return self._deviation(1 / np.einsum("gpp->gp", self._precision))

    def _deviation(self, variances: Floats) -> Floats:
        return np.sqrt(variances.T @ (self._weights * self._noise))

    def _standardised(self, inputs: Floats) -> Floats:
        return (inputs - self._centre) / self._spread

    def _kernel(self, first: Floats, second: Floats) -> Floats:
        abilities = first.mean(axis=-1) * second.mean(axis=-1)
        profiles = (first * second).mean(axis=-1) - abilities
        likeness = np.exp(-np.sqrt(((first - second) ** 2).mean(axis=-1)) / 2)
        corrections = np.tensordot(_STRENGTHS, np.stack([profiles / self._variety, likeness]), 1)
        return _LINE * (1 + abilities) + corrections
