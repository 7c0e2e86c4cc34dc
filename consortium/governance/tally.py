"""Counting a vote. Integers only, so that exactly two thirds is two thirds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

SIMPLE_MAJORITY = Fraction(1, 2)


@dataclass(frozen=True)
class Tally:
    """`seats` is the number of blocs that could vote, those that recused themselves included."""

    seats: int
    yes: int = 0
    no: int = 0
    abstain: int = 0
    recuse: int = 0

    @property
    def electorate(self) -> int:
        return self.seats - self.recuse

    @property
    def turnout(self) -> int:
        return self.yes + self.no + self.abstain

    def outcome(
        self, quorum: Fraction, majority: Fraction
    ) -> Literal["passed", "rejected", "no_quorum"]:
        """Turnout must exceed the quorum; yes must reach the majority, and outnumber no."""
        if self.turnout <= quorum * self.electorate:
            return "no_quorum"
        if self.yes > self.no and self.yes >= majority * (self.yes + self.no):
            return "passed"
        return "rejected"


def count(seats: int, ballots: Iterable[tuple[int, str]]) -> Tally:
    """Ballots are pairs of bloc and choice, oldest first. Each bloc's last one counts."""
    return Tally(seats, **Counter(dict(ballots).values()))
