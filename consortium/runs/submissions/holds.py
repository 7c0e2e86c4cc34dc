"""Putting a submission on hold, so that nobody but its submitter knows of it until it says so.

The callers hold the lock.
"""

from django.db.models import Q, QuerySet

from consortium.members import audit_log, bylaws, roles
from consortium.members.models import Delegate
from consortium.runs.hub import namespaces
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import Hold, HubModel, Run, Submission
from consortium.spec.errors import Conflict


def is_needed(asked: bool, model: HubModel | None) -> bool:
    """A private model is held whether or not that was asked for. Refuses what bylaws forbid."""
    private = model is not None and not model.is_public
    if (asked or private) and not bylaws.current().held_results:
        because = f"{model} is private, so its result would be held. " * private
        raise Conflict(f"{because}This consortium's bylaws allow no held results.")
    return asked or private


def place(submission: Submission) -> None:
    """It is harmless to repeat. The runs that nobody else has asked for become secret."""
    if Hold.objects.filter(submission=submission).exists():
        return
    if submission.results.exists():
        raise Conflict(
            "Your organisation has already submitted this commit, and the members have seen its "
            "result, so it is too late to hold it. Until it is published, you can put off its "
            "date or withdraw it."
        )
    Hold.objects.create(submission=submission)
    others = Submission.objects.exclude(pk=submission.pk).exclude(
        organisation=submission.organisation, state=Submission.State.CANCELLED
    )
    alone = submission.runs.filter(kept=False).exclude(submissions__in=others)
    with_audits(alone).update(secret_to=submission.organisation)


def lift(submission: Submission) -> None:
    """Its result is published, so anyone may use its runs, and any worker repeat them."""
    with_audits(submission.runs.all()).exclude(secret_to=None).update(secret_to=None)
    enter_deferred(submission)


def with_audits(runs: QuerySet[Run]) -> QuerySet[Run]:
    return Run.objects.filter(Q(pk__in=runs) | Q(original__in=runs))


def conceals(submission: Submission) -> bool:
    """It is held; or the Hub has yet to say whether its model is private, and so would be."""
    if submission.is_held:
        return True
    return submission.model_id is None and namespaces.owns(
        submission.organisation, parse_name(submission.requested).id
    )


def is_insider(viewer: roles.Viewer, submission: Submission) -> bool:
    """Its own organisation, and unless it is held the operators; for a reference, the members."""
    is_operator = isinstance(viewer, Delegate) and viewer.is_staff
    if is_operator and not (hasattr(submission, "hold") or conceals(submission)):
        return True
    if submission.organisation_id is None:
        return roles.is_member(viewer)
    return roles.acts_for(viewer, submission.organisation_id)


def record(
    delegate: Delegate | None, act: str, submission: Submission, subject: str = "", **sealed: object
) -> None:
    """Anyone can read the audit log, so an act on a held submission waits to enter it."""
    subject, sealed = subject or submission.suite.slug, sealed | {"submission": submission.pk}
    if conceals(submission):
        submission.deferred_entries.create(
            delegate=delegate, act=act, subject=subject, sealed=audit_log.salted(sealed)
        )
    else:
        audit_log.record(delegate, act, subject, sealed=sealed)


def enter_deferred(submission: Submission) -> None:
    if not conceals(submission):
        for each in submission.deferred_entries.order_by("pk"):
            audit_log.record(
                each.delegate, each.act, each.subject, sealed=each.sealed, done_at=each.at
            )
            each.delete()
