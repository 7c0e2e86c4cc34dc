"""The draft of the next suite version, in which passed motions collect until it is released."""

from dataclasses import dataclass
from typing import Self

from consortium.spec.errors import Conflict
from consortium.spec.records import Digest, Record
from consortium.suites import versions
from consortium.suites.models import Protocol, SuiteVersion, Task

DRAFT_SLUG = "next"


class Contents(Record):
    """All that decides a version's scores."""

    tasks: tuple[Digest, ...]
    protocol: Digest
    reference: str
    peak_rates: tuple[float, ...] | None = None

    @classmethod
    def of(cls, suite: SuiteVersion) -> Self:
        return cls(
            tasks=tuple(task.digest for task in suite.ordered_tasks()),
            protocol=suite.protocol.digest,
            reference=f"{suite.reference_id}@{suite.reference_revision}",
            peak_rates=tuple(suite.peak_rates) or None,
        )


@dataclass(frozen=True)
class Changes:
    """How a version differs from the one before it. What is unchanged is empty, or None."""

    added: list[Task]
    retired: list[Task]
    protocol: Protocol | None
    reference: str | None
    peak_rates: bool

    def __bool__(self) -> bool:
        return any((self.added, self.retired, self.protocol, self.reference, self.peak_rates))


def draft() -> SuiteVersion | None:
    return SuiteVersion.objects.filter(slug=DRAFT_SLUG, released_at=None).first()


def so_far() -> SuiteVersion:
    """What the next version would contain today: the draft, or else the current version."""
    if suite := draft() or versions.current():
        return suite
    raise Conflict("There is no suite version yet. The operator must load the first.")


def open_draft() -> SuiteVersion:
    """The draft, begun as a copy of the current version if there is none."""
    current = so_far()
    if current.released_at is None:
        return current
    copied = ("description", "is_demonstration", "protocol", "floor", "peak_rates")
    suite = SuiteVersion.objects.create(
        slug=DRAFT_SLUG,
        title="The next version",
        previous=current,
        reference_id=current.reference_id,
        reference_revision=current.reference_revision,
        **{name: getattr(current, name) for name in copied},
    )
    versions.set_tasks(suite, current.ordered_tasks())
    return suite


def changes(suite: SuiteVersion) -> Changes:
    previous = suite.previous or suite
    before, after = previous.ordered_tasks(), suite.ordered_tasks()
    reference = Contents.of(suite).reference
    return Changes(
        added=[task for task in after if task not in before],
        retired=[task for task in before if task not in after],
        protocol=suite.protocol if suite.protocol != previous.protocol else None,
        reference=reference if reference != Contents.of(previous).reference else None,
        peak_rates=suite.peak_rates != previous.peak_rates,
    )
