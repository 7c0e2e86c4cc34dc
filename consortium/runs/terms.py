"""What a submitter says beside the model: its declaration, and the earliest date of publication."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from consortium.members import audit, roles
from consortium.members.models import Delegate, Organisation
from consortium.runs.models import HubModel, Submission
from consortium.spec.errors import Conflict, Forbidden, Refusal
from consortium.spec.model_files import weights_fingerprint

State = Submission.State
LONGEST_DELAY = timedelta(days=365)
LONGEST_DECLARATION = 4000
EARLIEST_DATE = datetime(1970, 1, 1, tzinfo=UTC)


def storable_date(date: datetime) -> datetime:
    """PostgreSQL refuses some time zones, and takes years that Python cannot read back."""
    if date < EARLIEST_DATE:
        raise Refusal(
            f"The year {date.year} is no date of publication. To publish as soon as the review "
            "ends, give no date."
        )
    return date.astimezone(UTC)


def obstacle(submission: Submission) -> str:
    """Why its terms can no longer change, or nothing."""
    if submission.results.exclude(published_at=None).exists():
        return "Its result is published, and is signed with the declaration as it was."
    barred = submission.results.exists() and not submission.results.filter(withdrawn_at=None)
    if barred or submission.state in (State.REFUSED, State.CANCELLED):
        return "It has ended, and nothing of it will be published."
    return ""


def require_amendable(delegate: Delegate, submission: Submission) -> None:
    if not roles.acts_for(delegate, submission.organisation_id):
        raise Forbidden("Only the organisation that submitted this model can do this.")
    submission.refresh_from_db()
    if reason := obstacle(submission):
        raise Conflict(f"This submission can no longer be changed. {reason}")


@audit.one_act_at_a_time()
def amend(
    delegate: Delegate,
    submission: Submission,
    *,
    trained_on_suite: str = "",
    publish_after: datetime | None = None,
) -> None:
    """Move the date, or add to the declaration, which never shrinks. A past date lifts it."""
    require_amendable(delegate, submission)
    addition = trained_on_suite.strip()
    if not addition and not publish_after:
        raise Refusal("Give a date, or something to add to the declaration.")
    if publish_after and publish_after > submission.created_at + LONGEST_DELAY:
        raise Refusal(f"Publication can be at most {LONGEST_DELAY.days} days after submission.")
    declare(submission, addition)
    if publish_after:
        submission.publish_after = max(publish_after, timezone.now()).astimezone(UTC)
        submission.save(update_fields=["publish_after"])
    sealed = {"trained_on_suite": addition, "publish_after": publish_after}
    if result := submission.results.filter(withdrawn_at=None).first():
        audit.record(delegate, "result.amended", result.pk, sealed=sealed)
    else:
        sealed["submission"] = str(submission.pk)
        audit.record(delegate, "submission.amended", submission.suite.slug, sealed=sealed)


def declare(submission: Submission, text: str) -> None:
    """Add to the declaration. The caller holds the lock."""
    if _add(submission, text.strip()):
        require_brief(submission.trained_on_suite)
        submission.save(update_fields=["trained_on_suite"])


def inherit(submission: Submission) -> None:
    """Take over all that its organisation has declared of the same weights, on any version."""
    if submission.organisation and submission.model:
        for text in _declared(submission.organisation, submission.model):
            for paragraph in text.replace("\r\n", "\n").split("\n\n"):
                _add(submission, paragraph.strip())
        submission.save(update_fields=["trained_on_suite"])


def _declared(organisation: Organisation, model: HubModel) -> Iterator[str]:
    same = organisation.submissions.filter(model__weights=model.weights).order_by("created_at")
    yield from same.values_list("trained_on_suite", flat=True)
    for own in organisation.self_runs.exclude(trained_on_suite="").order_by("created_at"):
        claimed = own.model
        if (
            claimed.revision == model.revision
            or weights_fingerprint(claimed.files) == model.weights
        ):
            yield own.trained_on_suite


def _add(submission: Submission, text: str) -> bool:
    if is_new := not declares(submission, text):
        submission.trained_on_suite = f"{submission.trained_on_suite}\n\n{text}".strip()
    return is_new


def require_brief(declaration: str) -> None:
    if len(declaration) > LONGEST_DECLARATION:
        raise Refusal(f"A declaration holds at most {LONGEST_DECLARATION:,} characters.")


def first_date(date: datetime | None) -> datetime | None:
    """The earliest date of publication for something that is sent in now."""
    if date and date > timezone.now() + LONGEST_DELAY:
        raise Refusal(f"Publication can be put off by at most {LONGEST_DELAY.days} days.")
    return date and storable_date(date)


def declares(submission: Submission, text: str) -> bool:
    """In whole paragraphs: “trained on it” is not said by “never trained on it”."""
    whole, part = (each.replace("\r\n", "\n") for each in (submission.trained_on_suite, text))
    return not part or f"\n\n{part}\n\n" in f"\n\n{whole}\n\n"


def restate(
    delegate: Delegate, submission: Submission, declaration: str, date: datetime | None
) -> str:
    """Apply the terms with which a commit is submitted again, and say what came of them.

    The date only ever moves later, so that rerunning an old script cannot publish a result early.
    """
    addition = "" if declares(submission, declaration.strip()) else declaration
    present = max(submission.publish_after or EARLIEST_DATE, timezone.now())
    later = date if date and date > present else None
    if (addition or later) and (reason := obstacle(submission)):
        return f"The declaration and date that you gave now were not applied. {reason}"
    if addition or later:
        amend(delegate, submission, trained_on_suite=addition, publish_after=later)
    news = ["What you declared now is added to its declaration."] if addition else []
    if later:
        news.append(f"It will not be published before {later:%-d %B %Y, %H:%M} UTC.")
    elif date and submission.publish_after == present != date:
        kept = f"{present:%-d %B %Y, %H:%M} UTC"
        news.append(f"Its date stays {kept}. To bring that forward, amend the submission.")
    return " ".join(news)
