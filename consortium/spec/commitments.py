"""What a bundle holds in place of a sealed task's items and a model's outputs on them."""

from collections.abc import Iterator, Sequence
from typing import Self

from consortium.spec import peak
from consortium.spec.grading import GRADER_VERSION, Grades, Output, Scoring, grade
from consortium.spec.items import Item
from consortium.spec.records import Digest, Record, digest_of
from consortium.spec.report import Report


class SealedPass(Record):
    """`marks` are as `Grades.spelt` gives them."""

    marks: str
    outputs: tuple[Digest, ...]

    @classmethod
    def of(
        cls, scoring: Scoring, items: Sequence[Item], outputs: Sequence[Output], grader: int
    ) -> Self:
        marks = grade(scoring, items, outputs, grader).spelt()
        pairs = zip(items, outputs, strict=True)
        return cls(
            marks=marks,
            outputs=tuple(digest_of(item.to_bytes() + each.to_bytes()) for item, each in pairs),
        )

    @property
    def grades(self) -> Grades:
        return Grades.from_spelt(self.marks)


class Commitments(Record):
    """Every digest covers an item, and so the task's salt: none confirms a guess."""

    items: tuple[Digest, ...]
    direct: SealedPass
    trained: SealedPass
    validation_score: float | None = None

    @classmethod
    def of(
        cls, scoring: Scoring, items: Sequence[Item], report: Report, grader: int = GRADER_VERSION
    ) -> Self:
        return cls(
            items=tuple(item.digest() for item in items),
            direct=SealedPass.of(scoring, items, report.direct, grader),
            trained=SealedPass.of(scoring, items, report.trained or report.direct, grader),
            validation_score=peak.validation_score(report),
        )

    def breaches(self, opened: Self) -> Iterator[str]:
        """Where what has been opened is not what was committed to. Items count from 0."""
        if changed := _first_changed(self.items, opened.items):
            yield f"test item {changed} is not the one that was committed to."
            return
        for name in ("direct", "trained"):
            ours, theirs = getattr(self, name), getattr(opened, name)
            if changed := _first_changed(ours.outputs, theirs.outputs):
                yield f"the {name} output on item {changed} is not the one that was committed to."
            elif changed := _first_changed(ours.grades.each(), theirs.grades.each()):
                yield f"the {name} mark of item {changed} is not what its output earns."
        if self.validation_score != opened.validation_score:
            yield "its validation score is not the report's."


def _first_changed(one: Sequence[object], other: Sequence[object]) -> str:
    places = [
        at for at in range(max(len(one), len(other))) if one[at : at + 1] != other[at : at + 1]
    ]
    more = f" (and {len(places) - 1:,} more)" * (len(places) > 1)
    return f"{places[0]}{more}" if places else ""
