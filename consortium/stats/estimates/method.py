"""What a method of estimation takes and gives."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers, Indices

# With fewer models, one in ten of their own kind would fall outside their range.
SMALL_POOL = 20


@dataclass(frozen=True)
class Subset:
    """Positions of items, and the share of the test split that each stands for."""

    items: Indices
    weights: Floats
    control: Indices = field(default_factory=lambda: np.array([], dtype=np.intp))


@dataclass(frozen=True)
class Prediction:
    """One entry per model. `place` is 1 above every model of the pool, -1 below, else 0."""

    score: Floats
    variance: Floats
    place: Indices


class Method(Protocol):
    smallest_pool: ClassVar[int]

    def __init__(self, pool: Answers) -> None: ...

    def select(self, count: int, control: int, rng: np.random.Generator) -> Subset:
        """`count` items in all. A control item that has no part in the estimate has weight 0."""

    def predict(self, items: Indices, weights: Floats, answers: Answers) -> Prediction: ...


def with_control(
    items: Indices, weights: Floats, total: int, count: int, rng: np.random.Generator
) -> Subset:
    """A method's own items, and beside them a random sample of the others."""
    control = rng.choice(np.setdiff1d(np.arange(total), items), count, replace=False)
    return Subset(np.append(items, control), np.append(weights, np.zeros(count)), control)


def rank_in_pool(values: Floats, pool_values: Floats) -> Indices:
    if not len(pool_values):
        return np.zeros(len(values), dtype=np.intp)
    rounding = 1e-9
    above, below = values > pool_values.max() + rounding, values < pool_values.min() - rounding
    return above.astype(np.intp) - below
