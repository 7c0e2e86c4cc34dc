"""The multidimensional two-parameter logistic model of item response theory (IRT).

A model of ability θ gets an item right with probability expit(discrimination · θ - difficulty).
As in tinyBenchmarks, the fit is variational, with Gaussian posteriors and hierarchical priors.
The expected log-likelihood is taken to second order, so each update is a Newton step and a fit
needs tens of rounds where stochastic gradients need thousands.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Indices

MOST_ROUNDS = 20
SETTLED = 2e-3  # the mean change of a fitted logit in one round
LONGEST_STEP = 1.0  # a full Newton step overshoots where the logistic curve is flat


@dataclass(frozen=True)
class ItemResponses:
    ability: Floats  # models by dimensions
    discrimination: Floats  # items by dimensions
    difficulty: Floats  # items

    def logits(self, ability: Floats) -> Floats:
        return ability @ self.discrimination.T - self.difficulty

    def ability_of(self, items: Indices, correct: Floats) -> Floats:
        """The most probable abilities of new models, from their answers to some items."""
        slopes = self.discrimination[items]
        ability = np.zeros((len(correct), slopes.shape[1]))
        for _ in range(MOST_ROUNDS):
            chance = expit(ability @ slopes.T - self.difficulty[items])
            curvature = (chance * (1 - chance))[:, None, :] * slopes.T @ slopes
            gradient = (correct - chance) @ slopes - ability
            precision = curvature + np.eye(slopes.shape[1])
            step = _shortened((np.linalg.inv(precision) @ gradient[..., None])[..., 0])
            ability += step
            if np.abs(step).max() < SETTLED:
                break
        return ability


def fit_irt(correct: Floats, dimensions: int) -> ItemResponses:
    models, items = _first_guess(correct, dimensions)
    # A model is (θ, -1) and an item (discrimination, difficulty), so a logit is their product.
    # Abilities have a standard normal prior, which sets the scale; the items' prior is learned.
    model_prior = np.zeros(dimensions), np.ones(dimensions)
    item_prior = items.mean(axis=0), items.var(axis=0) + 0.25
    model_spread = np.zeros((len(models), dimensions + 1, dimensions + 1))
    logits = models @ items.T
    for _ in range(MOST_ROUNDS):
        items, item_spread = _update(correct.T, items, models, model_spread, *item_prior)
        models, model_spread = _update(correct, models, items, item_spread, *model_prior)
        # Abilities and discriminations can trade scale freely, which Newton steps are slow to
        # settle. Moving straight to the prior's scale changes no logit.
        scale = np.append(np.sqrt(_variance(models, model_spread)[:-1]), 1)
        models, model_spread = models / scale, model_spread / np.outer(scale, scale)
        items, item_spread = items * scale, item_spread * np.outer(scale, scale)
        item_prior = items.mean(axis=0), _variance(items, item_spread)
        before, logits = logits, models @ items.T
        if np.abs(logits - before).mean() < SETTLED:
            break
    return ItemResponses(models[:, :-1], items[:, :-1], items[:, -1])


def _first_guess(correct: Floats, dimensions: int) -> tuple[Floats, Floats]:
    """Principal components of the answers, with the first pointing towards higher scores."""
    from sklearn.utils.extmath import randomized_svd

    count, width = correct.shape
    rank = min(dimensions, count, width)
    left, values, right = randomized_svd(correct - correct.mean(axis=0), rank, random_state=0)
    signs = np.where(right.sum(axis=1) < 0, -1, 1)
    models, items = np.zeros((count, dimensions + 1)), np.zeros((width, dimensions + 1))
    models[:, :rank] = left * signs * np.sqrt(count)
    items[:, :rank] = 4 * right.T * signs * values / np.sqrt(count)  # expit's slope is 1/4
    models[:, -1] = -1
    items[:, -1] = -logit((correct.sum(axis=0) + 0.5) / (count + 1))
    return models, items


def _update(
    correct: Floats,
    rows: Floats,
    columns: Floats,
    column_spread: Floats,
    prior_mean: Floats,
    prior_variance: Floats,
) -> tuple[Floats, Floats]:
    """One Newton step for every row's posterior, given the columns'.

    Only the coordinates that have a prior move. Returns the means and the covariances.
    """
    free, size = len(prior_mean), rows.shape[1]
    chance = expit(rows @ columns.T)
    slope = chance * (1 - chance)

    def summed(matrices: Floats) -> Floats:
        return (slope @ matrices.reshape(len(columns), -1)).reshape(-1, size, size)

    doubt = summed(column_spread)
    curvature = summed(columns[:, :, None] * columns[:, None, :]) + doubt
    gradient = (correct - chance) @ columns - (doubt @ rows[..., None])[..., 0]
    gradient = gradient[:, :free] - (rows[:, :free] - prior_mean) / prior_variance
    covariance = np.linalg.inv(curvature[:, :free, :free] + np.diag(1 / prior_variance))
    moved, spread = rows.copy(), np.zeros_like(curvature)
    moved[:, :free] += _shortened((covariance @ gradient[..., None])[..., 0])
    spread[:, :free, :free] = covariance
    return moved, spread


def _variance(rows: Floats, spread: Floats) -> Floats:
    """Each coordinate's variance: between the rows, and within their posteriors."""
    return rows.var(axis=0) + np.einsum("idd->d", spread) / len(rows)


def _shortened(steps: Floats) -> Floats:
    return steps / np.maximum(1, np.linalg.norm(steps, axis=1, keepdims=True) / LONGEST_STEP)
