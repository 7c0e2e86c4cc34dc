"""What the pool leads us to expect of a new model on each item, and how its answers revise that.

The model's logits are a Gaussian process around those of the pool's average model. It may be
abler (IRT's discriminations say where that shows), better on every item alike, more or less
swayed by difficulty, and may share any pool model's peculiarities. The posterior is Laplace's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Indices
from consortium.stats.estimates.irt import fit_irt

# Prior standard deviations. They are wide on purpose: the new model need not be of the pool.
ABILITY = 1.5  # in standard deviations of the pool's abilities
SHIFT = 1.0  # in logits
DIFFICULTY = 0.25  # as a share of each item's difficulty
PECULIARITY = 2.0  # logits per unit of residual
NEWTON_STEPS = 8
# A warning of a leak casts doubt on a vendor, and a preview checks every task, so it must be rare.
FALSE_ALARMS = 0.002


@dataclass(frozen=True)
class Posterior:
    """One model's fit to the items that it answered."""

    chances: Floats  # of every item
    held_out: Floats  # of each answered item, had its own answer not been seen
    residuals: Floats
    precision: Floats  # the covariance of the residuals, if the model is as we expect


class Expectations:
    def __init__(self, correct: Floats) -> None:
        count, width = correct.shape
        if count:
            irt = fit_irt(correct, dimensions=1)
            self.pool_logits = irt.logits(irt.ability)
            discrimination = irt.discrimination[:, 0]
            peculiarities = (correct - expit(self.pool_logits)).T / np.sqrt(count)
        else:
            self.pool_logits = np.zeros((1, width))
            discrimination, peculiarities = np.zeros(width), np.zeros((width, 0))
        self._mean = self.pool_logits.mean(axis=0)
        self._features = np.column_stack(
            [
                ABILITY * discrimination,
                np.full(width, SHIFT),
                DIFFICULTY * (self._mean - self._mean.mean()),
                PECULIARITY * peculiarities,
            ]
        )

    def given(self, items: Indices, correct: Floats) -> Posterior:
        features, mean = self._features[items], self._mean[items]
        kernel = features @ features.T
        # Starting at the answers, not the prior, keeps Newton's method steady far from the pool.
        offset = logit((correct + 0.5) / 2) - mean
        for _ in range(NEWTON_STEPS):
            chance = expit(mean + offset)
            noise = 1 / np.maximum(chance * (1 - chance), 1e-3)
            working = offset + (correct - chance) * noise
            covariance = kernel + np.diag(noise)
            residuals = np.linalg.solve(covariance, working)
            offset = kernel @ residuals
        precision = np.linalg.inv(covariance)
        return Posterior(
            chances=expit(self._mean + self._features @ (features.T @ residuals)),
            held_out=expit(mean + working - residuals / precision.diagonal()),
            residuals=residuals,
            precision=precision,
        )

    def looks_leaked(self, items: Indices, control: Indices, correct: Floats) -> bool:
        """A one-sided score test for a bonus on the selected items, given their difficulty."""
        fit = self.given(items, correct)
        selected = (~np.isin(items, control)).astype(np.float64)
        # Answers come whole, hence the correction of a half for continuity.
        excess = (selected @ fit.residuals - 0.5) / np.sqrt(selected @ fit.precision @ selected)
        return bool(ndtr(-excess) < FALSE_ALARMS)
