"""Where a result stands, and why. Every page, route and command that names a result says this."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel, Field

from consortium.results import issuing
from consortium.results.models import Objection, Result, Standing
from consortium.results.review import period


class Status(BaseModel, frozen=True):
    standing: Standing
    label: str = Field(description="A word or two for people.")
    reason: str = Field(description="Why, or what it waits for. Empty for a ranked result.")
    since: datetime
    stands: bool = Field(description="False once its ratio is no longer to be relied on or cited.")
    see: str | None = Field(None, description="The result that takes its place on the board.")

    @property
    def is_ranked(self) -> bool:
        return self.standing == Standing.RANKED

    def __str__(self) -> str:
        return f"{self.label}. {self.reason}".strip()


def ranked(published_at: datetime) -> Status:
    return _status(Standing.RANKED, "", published_at)


def of(result: Result) -> Status:
    """The caller has made sure that the viewer may see the result."""
    standing, published_at = result.standing, result.published_at
    if result.withdrawn_at:
        barred = result.objections.filter(state=Objection.State.UPHELD).exists()
        reason = f"{result.withdrawn_because} It was never published."
        return _status(standing, reason, result.withdrawn_at, label="Barred by vote" * barred)
    if published_at is None:
        reason = " ".join(period.blockers(result)) or "It is about to be published."
        return _status(standing, reason, result.created_at, label=_label_of_launch(result))
    if standing == Standing.SUPERSEDED:
        correction = result.correction
        reason = f"Result {correction} corrects it: {correction.corrected_because}"
        return _status(standing, reason, correction.created_at, see=correction.pk)
    if standing == Standing.NON_COMPLIANT:
        return _status(standing, result.mark.reason, result.mark.created_at)
    if standing == Standing.DISPROVED:
        reason = f"{result.rerun.reason} It stays off the board until new runs correct it."
        return _status(standing, reason, result.unranked_at or published_at)
    if standing == Standing.REPEAT:
        first = str(issuing.first_of_commit(result))
        reason = f"A commit has one place on the board, and result {first} was published first."
        return _status(standing, reason, published_at, label="Repeat", see=first)
    return ranked(published_at)


def _label_of_launch(result: Result) -> str:
    """For a released result that is not in its review: neither standing says what it waits for."""
    hold = getattr(result.submission, "hold", None)
    waits = hold and hold.released_at and (result.is_held or not period.review_blockers(result))
    return "Awaiting its launch" if waits else ""


def of_each(result_ids: Iterable[str]) -> dict[str, Status]:
    results = Result.objects.select_related("correction", "mark", "rerun", "submission")
    return {pk: of(result) for pk, result in results.in_bulk(result_ids).items()}


def _status(
    standing: Standing, reason: str, since: datetime, *, label: str = "", see: str | None = None
) -> Status:
    return Status(
        standing=standing,
        label=label or standing.label,
        reason=reason,
        since=since,
        stands=standing in (*period.PENDING, Standing.RANKED, Standing.REPEAT),
        see=see,
    )
