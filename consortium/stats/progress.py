"""Progress over many suite versions, as a chained index.

A link cannot pass the older version's ceiling. A splice can: as with a price index, each version
is joined to the last by one factor, and the factors are multiplied.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from consortium.stats.linking import student_reach

# Over a shorter time, a yearly rate says more about the calendar than about the models.
MIN_GROWTH_DAYS = 90


@dataclass(frozen=True)
class Factor:
    """A multiplier, and the half-width of its 95% interval on the log scale.

    One that was measured keeps the `ends` of its interval, which need not lie evenly about it.
    """

    value: float
    reach: float = 0.0
    ends: tuple[float, float] | None = None

    @classmethod
    def within(cls, value: float, low: float, high: float) -> "Factor":
        return cls(value, math.log(high / low) / 2, (low, high))

    @property
    def low(self) -> float:
        return self.ends[0] if self.ends else self.value * math.exp(-self.reach)

    @property
    def high(self) -> float:
        return self.ends[1] if self.ends else self.value * math.exp(self.reach)

    def times(self, other: "Factor") -> "Factor":
        return Factor(self.value * other.value, math.hypot(self.reach, other.reach))

    def power(self, exponent: float) -> "Factor":
        return Factor(self.value**exponent, self.reach * abs(exponent))


def splice(old_ratios: Sequence[float], new_ratios: Sequence[float]) -> Factor:
    """What turns a new version's ratio into the old version's unit.

    It is taken at the strongest third of the panel, and at least three models, because that is
    where the next best model will stand. Its interval comes from how far those models disagree.
    """
    pairs = sorted(zip(old_ratios, new_ratios, strict=True), key=math.prod, reverse=True)
    logs = [math.log(old / new) for old, new in pairs[: max(3, len(pairs) // 3)]]
    standard_error = statistics.stdev(logs) / math.sqrt(len(logs))
    return Factor(math.exp(statistics.fmean(logs)), student_reach(len(logs) - 1) * standard_error)


def growth_per_year(gain: Factor, start: date, end: date) -> Factor | None:
    """The yearly factor that compounds to `gain`; None where the dates are too close to tell."""
    days = (end - start).days
    return gain.power(365.25 / days) if days >= MIN_GROWTH_DAYS else None
