"""What a submitter says beside the model: its declaration, and when it is to be published."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from consortium.core import times
from consortium.core.lock import global_lock
from consortium.members import roles
from consortium.members.models import Delegate, Organisation
from consortium.runs.models import Hold, Submission
from consortium.runs.submissions import holds
from consortium.spec.errors import Conflict, Forbidden, Refusal
from consortium.spec.hub.model_files import weights_fingerprint
from consortium.spec.job import PinnedModel

State = Submission.State
LONGEST_DELAY = timedelta(days=365)
LONGEST_DECLARATION = 4000
EARLIEST_DATE = datetime(1970, 1, 1, tzinfo=UTC)


class NoTime(Refusal):
    """It might have meant "now", which cannot be undone, and so is never guessed."""

    code = "no_time"

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} Give a time that lies ahead. To publish without waiting, send "
            '"now": true, or --now from the command line.'
        )


@dataclass(frozen=True)
class Timing:
    """When something is to be published: at a time, now, or not until further notice.

    With none of the three, it stays as it is.
    """

    at: datetime | None = None
    now: bool = False
    hold: bool = False

    def __post_init__(self) -> None:
        if bool(self.at) + self.now + self.hold > 1:
            raise Refusal("Ask for only one of a time, now and hold.")

    def __bool__(self) -> bool:
        return bool(self.at or self.now or self.hold)

    @property
    def delays(self) -> bool:
        return self.hold or is_ahead(self.at)

    def applied_to(self, present: datetime | None, sent_at: datetime) -> datetime | None:
        """The new time, where None is never. One that is due stays, so a script can run twice."""
        if self.hold:
            return None
        if self.at and is_ahead(self.at):
            if self.at > sent_at + LONGEST_DELAY:
                days = LONGEST_DELAY.days
                raise Refusal(f"Publication can be at most {days} days after submission.")
            return self.at.astimezone(UTC)
        if not self or is_due(present):
            return present
        if self.at:
            raise NoTime("That time has passed.")
        return timezone.now()


def is_ahead(time: datetime | None) -> bool:
    return time is not None and time > timezone.now()


def is_due(time: datetime | None) -> bool:
    return time is not None and not is_ahead(time)


def why_final(submission: Submission) -> str:
    """Why its terms can no longer change, or nothing."""
    if submission.is_published:
        return "Its result is published, and is signed with the declaration as it was."
    barred = submission.results.exists() and not submission.results.filter(withdrawn_at=None)
    if barred or submission.state in (State.REFUSED, State.CANCELLED):
        return "It has ended, and nothing of it will be published."
    return ""


def awaits_release(submission: Submission) -> bool:
    """Whether it waits for a release that its submitter has neither given nor scheduled."""
    unreleased = Hold.objects.filter(submission=submission, released_at=None)
    return unreleased.exists() and not why_final(submission)


def publication(submission: Submission) -> str:
    """When it will be published, in words for its submitter; nothing once that is settled."""
    if why_final(submission):
        return ""
    hold = Hold.objects.filter(submission=submission).first()
    dates = [submission.publish_after, hold.released_at if hold else None]
    if date := max((each for each in dates if each and is_ahead(each)), default=None):
        when = f"No earlier than {times.in_words(date)}"
    else:
        when = "As soon as the review ends"
    if hold is None:
        return when
    if hold.released_at is None:
        return f"{when}, once you have released it" if date else "Once you have released it"
    return f"{when}, once {hold.public_name.removesuffix('@main') or submission} is public"


def require_own(delegate: Delegate, submission: Submission) -> None:
    if not roles.acts_for(delegate, submission.organisation_id):
        raise Forbidden("Only the organisation that submitted this model can do this.")
    submission.refresh_from_db()


def require_amendable(delegate: Delegate, submission: Submission) -> None:
    require_own(delegate, submission)
    if reason := why_final(submission):
        raise Conflict(f"This submission can no longer be changed. {reason}")


@global_lock()
def amend(
    delegate: Delegate,
    submission: Submission,
    *,
    trained_on_suite: str = "",
    publish_after: datetime | None = None,
    now: bool = False,
) -> None:
    """Move the date, drop it with `now`, or add to the declaration, which never shrinks."""
    require_amendable(delegate, submission)
    addition, timing = trained_on_suite.strip(), Timing(publish_after, now)
    if not (addition or timing):
        raise Refusal("Give a date, or something to add to the declaration.")
    present = submission.publish_after or submission.created_at
    date = timing.applied_to(present, submission.created_at)
    submission.trained_on_suite = extended(submission.trained_on_suite, addition)
    if date != present:
        submission.publish_after = date
    submission.save(update_fields=["trained_on_suite", "publish_after"])
    sealed = {"trained_on_suite": addition, "publish_after": submission.publish_after}
    result = submission.results.filter(withdrawn_at=None).first()
    act, subject = ("result.amended", result.pk) if result else ("submission.amended", "")
    holds.record(delegate, act, submission, subject, **sealed)


def extended(declaration: str, addition: str) -> str:
    longer = _joined(declaration, addition)
    if longer != declaration:
        require_brief(longer)
    return longer


def inherited(declaration: str, organisation: Organisation, model: PinnedModel) -> str:
    """With all else that the organisation has declared of the same weights, on any version."""
    for text in _declared(organisation, model):
        for paragraph in _paragraphs(text):
            declaration = _joined(declaration, paragraph)
    return declaration


def _declared(organisation: Organisation, model: PinnedModel) -> Iterator[str]:
    weights = weights_fingerprint(model.files)
    same = organisation.submissions.filter(model__weights=weights).order_by("created_at")
    yield from same.values_list("trained_on_suite", flat=True)
    for own in organisation.self_runs.exclude(trained_on_suite="").order_by("created_at"):
        claimed = own.model
        if claimed.revision == model.revision or weights_fingerprint(claimed.files) == weights:
            yield own.trained_on_suite


def _joined(declaration: str, addition: str) -> str:
    addition = addition.strip()
    return declaration if says(declaration, addition) else f"{declaration}\n\n{addition}".strip()


def require_brief(declaration: str) -> None:
    if len(declaration) > LONGEST_DECLARATION:
        raise Refusal(f"A declaration holds at most {LONGEST_DECLARATION:,} characters.")


def first_date(date: datetime | None) -> datetime | None:
    """The earliest date of publication for something that is sent in now."""
    if date and date > timezone.now() + LONGEST_DELAY:
        raise Refusal(f"Publication can be put off by at most {LONGEST_DELAY.days} days.")
    # PostgreSQL refuses some time zones, and takes years that Python cannot read back.
    if date and date < EARLIEST_DATE:
        raise Refusal(
            f"The year {date.year} is no date of publication. To publish as soon as the review "
            "ends, give no date."
        )
    return date and date.astimezone(UTC)


def says(declaration: str, text: str) -> bool:
    """In whole paragraphs: “trained on it” is not said by “never trained on it”."""
    whole, part = ("\n\n".join(_paragraphs(each)) for each in (declaration, text))
    return not part or f"\n\n{part}\n\n" in f"\n\n{whole}\n\n"


def _paragraphs(text: str) -> list[str]:
    return [each.strip() for each in text.replace("\r\n", "\n").split("\n\n") if each.strip()]


def restate(
    delegate: Delegate, submission: Submission, declaration: str, date: datetime | None
) -> str:
    """Apply the terms with which a commit is submitted again, and say what came of them.

    The date only ever moves later, so that rerunning an old script cannot publish a result early.
    """
    addition = "" if says(submission.trained_on_suite, declaration) else declaration
    present = max(submission.publish_after or EARLIEST_DATE, timezone.now())
    later = date if date and date > present else None
    if (addition or later) and (reason := why_final(submission)):
        return f"The declaration and date that you gave now were not applied. {reason}"
    if addition or later:
        amend(delegate, submission, trained_on_suite=addition, publish_after=later)
    news = ["What you declared now is added to its declaration."] if addition else []
    if later:
        news.append(f"It will not be published before {times.in_words(later)}.")
    elif date and submission.publish_after == present != date:
        kept = times.in_words(present)
        news.append(f"Its date stays {kept}. To bring that forward, amend the submission.")
    return " ".join(news)
