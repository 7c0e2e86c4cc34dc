"""What a method of estimation takes and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers, Indices
from consortium.stats.estimates.expectations import Expectations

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


class Method(ABC):
    smallest_pool: ClassVar[int] = 0

    def __init__(self, pool: Answers) -> None:
        self.pool = pool

    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(self.pool.correct)

    @abstractmethod
    def select(self, count: int, control: int, rng: np.random.Generator) -> Subset:
        """`count` items in all. A control item that has no part in the estimate has weight 0."""

    @abstractmethod
    def predict(self, items: Indices, weights: Floats, answers: Answers) -> Prediction: ...

    def _with_control(
        self, items: Indices, weights: Floats, count: int, rng: np.random.Generator
    ) -> Subset:
        """A method's own items, and beside them a random sample of the others."""
        others = np.setdiff1d(np.arange(len(self.pool.items)), items)
        control = rng.choice(others, count, replace=False)
        return Subset(np.append(items, control), np.append(weights, np.zeros(count)), control)


def rank_in_pool(values: Floats, pool_values: Floats) -> Indices:
    if not len(pool_values):
        return np.zeros(len(values), dtype=np.intp)
    rounding = 1e-9
    above, below = values > pool_values.max() + rounding, values < pool_values.min() - rounding
    return above.astype(np.intp) - below
