"""What would this model have scored on another suite version?

A bridge leads one way between two versions, and is fitted on a panel of models that ran both. It
keeps the tasks that they share as measured and predicts the others. It carries every task's score,
not just their mean, so a task that survives a whole chain of versions is never estimated.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from consortium.spec.errors import Refusal
from consortium.stats.arrays import Floats, as_matrix, log_scores
from consortium.stats.ratios import DEFAULT_FLOOR, Scores
from consortium.stats.regression import Regression

# Frozen links name their method. Whatever would change an estimate needs a new name, and the old
# method kept beside it.
METHOD = "task-regression-1"

MIN_PANEL = 5
# Checking a link takes the fourth power of its panel's size, which makes this about a second.
MAX_PANEL = 100
MAX_ERROR = 0.10
# A line takes two models and its error a third; one more is left out to check them.
SMALLEST_PANEL = 4


class NoLink(Refusal):
    """The panel cannot link the two versions."""

    code = "no_link"


@dataclass(frozen=True)
class Scale:
    """What makes a version's ratio of its scores."""

    reference: Scores
    floor: float = DEFAULT_FLOOR

    @cached_property
    def tasks(self) -> list[str]:
        return sorted(self.reference)

    def matrix(self, rows: Sequence[Scores]) -> Floats:
        return as_matrix(rows, self.tasks)

    def log_ratios(self, scores: Floats) -> Floats:
        unit = log_scores(self.matrix([self.reference]), self.floor)
        return (log_scores(scores, self.floor) - unit).mean(axis=1)

    def angles(self, scores: Floats) -> Floats:
        """Scores under the arcsine transform, where sampling noise is the same at every level."""
        return np.arcsin(np.sqrt(np.clip(scores, self.floor, 1)))


@dataclass(frozen=True)
class Estimate:
    """A ratio that was not measured, with its 95% interval."""

    ratio: float
    low: float
    high: float
    extrapolated: bool


class Bridge:
    """`shared` names the tasks that are the same on both sides, under the same protocol."""

    def __init__(
        self,
        source: Scale,
        target: Scale,
        source_panel: Sequence[Scores],
        target_panel: Sequence[Scores],
        shared: Collection[str],
    ) -> None:
        check_size(len(source_panel), SMALLEST_PANEL)
        self.source, self.target = source, target
        self._inputs, self._outputs = source.matrix(source_panel), target.matrix(target_panel)
        if np.ptp(source.log_ratios(self._inputs)) == 0:
            raise NoLink("The panel has no spread: all of its models have the same ratio.")
        self._kept = np.array([task in shared for task in target.tasks])
        self._kept_from = [source.tasks.index(task) for task in target.tasks if task in shared]
        self._regression = self._fit(np.arange(self.panel_size))

    @property
    def panel_size(self) -> int:
        return len(self._inputs)

    def carry(self, scores: Floats) -> Floats:
        """Rows of scores on the source's tasks, as scores on the target's."""
        return self._carry(self._regression, scores)

    def alternatives(self, scores: Floats) -> Floats:
        """How one row might have come out: once with each panel model's miss, and once against it.

        A miss is what the bridge got wrong with that model left out, rescaled by how much less
        sure the bridge is of this row. Whole misses keep the way that tasks err together.
        """
        inputs = self.source.angles(scores)
        misses = self._standard_misses * self._regression.uncertainty(inputs)
        angles = self._regression.predict(inputs) + np.concatenate([misses, -misses])
        return self._assemble(scores, angles)

    def covers(self, scores: Floats) -> bool:
        """Whether one row's ratio lies within the panel's range."""
        ratios = self.source.log_ratios(np.concatenate([scores, self._inputs]))
        return bool(ratios[1:].min() <= ratios[0] <= ratios[1:].max())

    @cached_property
    def left_out_ratios(self) -> list[float]:
        """Each panel model's ratio on the target's scale, as estimated from the other models."""
        return np.exp(self.target.log_ratios(self._left_out)).tolist()

    @cached_property
    def error(self) -> float:
        """The mean absolute relative error of those estimates."""
        misses = self.target.log_ratios(self._left_out) - self.target.log_ratios(self._outputs)
        return float(np.abs(np.expm1(misses)).mean())

    @cached_property
    def _left_out(self) -> Floats:
        models = np.arange(self.panel_size)
        return np.concatenate(
            [self._carry(self._fit(np.delete(models, i)), self._inputs[[i]]) for i in models]
        )

    @cached_property
    def _standard_misses(self) -> Floats:
        misses = self.target.angles(self._outputs) - self.target.angles(self._left_out)
        return misses[:, ~self._kept] / self._regression.panel_uncertainty()

    def _fit(self, models: NDArray[np.int64]) -> Regression:
        outputs = self._outputs[models][:, ~self._kept]
        return Regression(self.source.angles(self._inputs[models]), self.target.angles(outputs))

    def _carry(self, regression: Regression, scores: Floats) -> Floats:
        return self._assemble(scores, regression.predict(self.source.angles(scores)))

    def _assemble(self, scores: Floats, angles: Floats) -> Floats:
        carried = np.empty((len(angles), len(self._kept)))
        carried[:, self._kept] = scores[:, self._kept_from]
        carried[:, ~self._kept] = np.sin(np.clip(angles, 0, np.pi / 2)) ** 2
        return carried


def estimate(scores: Scores, bridges: Sequence[Bridge]) -> Estimate:
    """A model's ratio at the far end of one bridge or a chain of them.

    Each bridge's alternatives are carried over all the later bridges. The half-widths that they
    give at the end add in quadrature, as different links err independently.
    """
    row = bridges[0].source.matrix([scores])
    alternatives: list[Floats] = []
    extrapolated = False
    for bridge in bridges:
        extrapolated |= not bridge.covers(row)
        alternatives = [*map(bridge.carry, alternatives), bridge.alternatives(row)]
        row = bridge.carry(row)

    scale = bridges[-1].target
    centre = scale.log_ratios(row)[0]
    half_widths = [
        student_reach(bridge.panel_size - 2)
        * np.sqrt(np.mean((scale.log_ratios(rows) - centre) ** 2))
        for bridge, rows in zip(bridges, alternatives, strict=True)
    ]
    reach = np.linalg.norm(half_widths)
    bottom, top = scale.log_ratios(np.outer([0, 1], np.ones(len(scale.tasks))))
    ratio, low, high = np.exp(
        np.clip([centre, centre - reach, centre + reach], bottom, top)
    ).tolist()
    return Estimate(ratio, low, high, extrapolated)


def student_reach(freedom: int) -> float:
    """How many standard errors make a 95% interval, where they are themselves estimated."""
    from scipy.special import stdtrit  # slow to import, and few processes need it

    return float(stdtrit(freedom, 0.975))


def check_size(models: int, least: int) -> None:
    if models < (needed := max(least, SMALLEST_PANEL)):
        raise NoLink(
            f"The panel is too small: a link needs {needed} models with scores on every task of "
            f"both versions, and it has {models}."
        )


def check_error(error: float, most: float) -> None:
    if error > most:
        raise NoLink(
            f"The fit is too poor: leaving out one panel model at a time gives an error of "
            f"{error:.1%}, and the limit is {most:.1%}. A larger panel may do better."
        )


def spread_over_range(ratios: Sequence[float], count: int) -> list[int]:
    """The positions of `count` models, evenly spaced by rank from the weakest to the strongest."""
    rising = np.argsort(ratios, kind="stable")
    places = np.linspace(len(rising) - 1, 0, min(count, len(rising))).round().astype(int)
    return rising[places[::-1]].tolist()
