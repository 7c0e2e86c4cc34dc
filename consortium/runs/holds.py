"""Putting a submission on hold, so that only its submitter sees the result until it says so."""

from consortium.members import bylaws
from consortium.runs.models import Hold, HubModel, Submission
from consortium.spec.errors import Conflict


def is_due(asked: bool, model: HubModel | None) -> bool:
    """A private model is held whether or not that was asked for. Refuses what bylaws forbid."""
    private = model is not None and not model.is_public
    if (asked or private) and not bylaws.current().held_results:
        because = f"{model} is private, so its result would be held. " * private
        raise Conflict(f"{because}This consortium's bylaws allow no held results.")
    return asked or private


def place(submission: Submission) -> None:
    """The caller holds the lock. It is harmless to repeat."""
    if Hold.objects.filter(submission=submission).exists():
        return
    if submission.results.exists():
        raise Conflict(
            "Your organisation has already submitted this commit, and the members have seen its "
            "result, so it is too late to hold it. Until it is published, you can put off its "
            "date or withdraw it."
        )
    Hold.objects.create(submission=submission)
