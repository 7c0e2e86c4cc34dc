"""Taking published results off the board for breaking the rules."""

from collections.abc import Iterable

from consortium.members import audit
from consortium.results import audits, issuing, statements
from consortium.results.models import Mark, Objection, Result, Standing
from consortium.spec.errors import Conflict


@audit.one_act_at_a_time()
def mark(results: Iterable[Result], reason: str) -> list[Result]:
    """Mark all of them or none, and give those that had no mark yet. The reason is public."""
    reason = statements.checked(reason, "the public reason")
    marked = []
    for result in results:
        result.refresh_from_db()
        if result.published_at is None:
            raise Conflict(f"Result {result} is not published, so it cannot be marked.")
        if result.standing == Standing.SUPERSEDED:
            raise Conflict(f"Result {result} is superseded. Mark {result.correction} instead.")
        if result.standing == Standing.NON_COMPLIANT:
            continue
        issuing.unrank(result, Mark.objects.create(result=result, reason=reason).created_at)
        issuing.end_objections(result.objections.filter(closed_at=None), Objection.State.MOOT)
        audit.record(None, "result.marked", result.pk, reason=reason)
        issuing.tell_submitter(result, f"{result.model} is marked non-compliant", reason)
        marked.append(result)
    for suite in {result.suite for result in marked}:
        audits.cover_leader(suite)
    return marked
