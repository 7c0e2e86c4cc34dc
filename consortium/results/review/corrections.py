"""Replacing a result by a new one. The old one is never edited, and its id keeps resolving."""

from collections.abc import Iterable, Iterator

from consortium.core.lock import global_lock
from consortium.results import audits, issuing, visibility
from consortium.results.models import NonCompliance, Objection, Rerun, Result, Standing
from consortium.results.review import objections, period, statements
from consortium.runs import evidence
from consortium.runs.models import Grading, Run
from consortium.spec import grading
from consortium.spec.errors import Conflict
from consortium.suites.sealing import SERVER


@global_lock()
def correct(old: Result, reason: str, *, reinstate: bool = False) -> Result:
    """Create the result again from its submission's present gradings.

    A published result is superseded at once, and passes on any mark unless it is reinstated. An
    unpublished one is withdrawn, and its replacement gets a review of its own.
    """
    reason = statements.checked(reason, "the public reason")
    old.refresh_from_db()
    if old.standing in (Standing.WITHDRAWN, Standing.SUPERSEDED):
        raise Conflict(f"Result {old} is {old.standing}, so it cannot be corrected.")
    if reinstate and old.standing != Standing.NON_COMPLIANT:
        raise Conflict(f"Result {old} is not marked non-compliant, so it cannot be reinstated.")
    if old.submission.runs.exclude(state=Run.State.DONE).exists():
        raise Conflict(f"Result {old} is being run again, and is corrected when that ends.")

    published, marked = old.published_at is not None, old.standing == Standing.NON_COMPLIANT
    new = issuing.create(old.submission, *((old, reason) if published else ()))
    Rerun.objects.filter(result=old).delete()
    still_open = Objection.objects.filter(result=old, closed_at=None)
    still_open.exclude(audit__run__original__discarded_at__isnull=False).update(result=new)
    if not published:
        issuing.withdraw(old, f"Result {new} replaces it: {reason}")
        period.begin(new)
        return new
    issuing.end_objections(still_open, Objection.State.MOOT)
    if marked and not reinstate:
        NonCompliance.objects.create(
            result=new, reason=old.mark.reason, of_weights=old.mark.of_weights
        )
    audits.draw(new.submission)
    objections.follow_audits(new)
    issuing.publish(new)
    return new


def regrade(reason: str) -> Iterator[tuple[Result, Result]]:
    """Grade all stored outputs with today's grader, and correct each result that this changes.

    Gives the old and the new result. If it is interrupted, calling it again carries on.
    """
    reason = statements.checked(reason, "the public reason")
    outdated = Run.objects.filter(grading__grader_version__lt=grading.GRADER_VERSION)
    for pk in list(outdated.values_list("pk", flat=True)):
        run = Run.objects.get(pk=pk)
        graded = evidence.grade(run, evidence.report_of(run, SERVER))
        Run.objects.filter(pk=pk).update(grading=graded)

    # A result that is being run again takes the new gradings when it is replaced.
    affected = visibility.in_force().filter(
        gradings__grader_version__lt=grading.GRADER_VERSION, rerun=None
    )
    for result_id in list(affected.order_by("created_at").values_list("pk", flat=True).distinct()):
        with global_lock():
            old = affected.filter(pk=result_id).first()
            if old is None or not _any_changed(old.gradings.select_related("run__grading")):
                continue
            new = correct(old, reason)
        yield old, new


def _any_changed(gradings: Iterable[Grading]) -> bool:
    return any(
        getattr(then, marks) != getattr(then.run.grading, marks)
        for then in gradings
        for marks in ("marks", "direct_marks")
    )
