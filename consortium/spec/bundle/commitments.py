"""What a bundle holds in place of a sealed task's items and a model's outputs on them."""

from collections.abc import Iterator, Sequence
from typing import Self

from pydantic import NonNegativeFloat

from consortium.spec import peak
from consortium.spec.grading import GRADER_VERSION, Grades, Output, Scoring, grade
from consortium.spec.items import Item
from consortium.spec.records import Digest, Record, digest_of
from consortium.spec.report import Report


class SealedPass(Record):
    """`marks` are as `Grades.encode` gives them.

    Texts have only their `bits_per_byte`, since a size would pick a text out of any collection that
    holds it. In a bundle of format 2 they have marks.
    """

    marks: str | None = None
    bits_per_byte: NonNegativeFloat | None = None
    outputs: tuple[Digest, ...]

    @classmethod
    def of(
        cls, scoring: Scoring, items: Sequence[Item], outputs: Sequence[Output], grader: int
    ) -> Self:
        pairs = zip(items, outputs, strict=True)
        digests = tuple(digest_of(item.to_bytes() + each.to_bytes()) for item, each in pairs)
        return cls(marks=grade(scoring, items, outputs, grader).encode(), outputs=digests)

    def without_sizes(self) -> Self:
        if (rate := self.grades.metrics.get("bits_per_byte")) is None:
            return self
        return type(self)(bits_per_byte=rate, outputs=self.outputs)

    @property
    def grades(self) -> Grades:
        if self.marks is None and self.bits_per_byte is not None:
            metrics = {"bits_per_byte": self.bits_per_byte}
            return Grades(correct=(), metrics=metrics, bits=(), sizes=())
        return Grades.decode(self.marks or "")

    @property
    def items(self) -> int:
        return len(self.outputs if self.marks is None else self.grades.each())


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

    def without_sizes(self) -> Self:
        """As a bundle holds them."""
        passes = {"direct": self.direct.without_sizes(), "trained": self.trained.without_sizes()}
        return self.model_copy(update=passes)

    def breaches(self, opened: Self) -> Iterator[str]:
        """Where what has been opened is not what was committed to. Items count from 0."""
        if changed := _first_changed(self.items, opened.items):
            yield f"test item {changed} is not the one that was committed to."
            return
        for name in ("direct", "trained"):
            ours, theirs = getattr(self, name), getattr(opened, name)
            if changed := _first_changed(ours.outputs, theirs.outputs):
                yield f"the {name} output on item {changed} is not the one that was committed to."
            elif ours.marks is None:
                if ours != theirs.without_sizes():
                    yield f"its {name} bits per byte are not what its outputs earn."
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
