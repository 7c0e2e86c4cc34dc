"""Taking published results off the board for breaking the rules."""

from collections.abc import Iterable

from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.results import audits, issuing, visibility
from consortium.results.models import NonCompliance, Objection, Result, Standing
from consortium.results.review import statements
from consortium.spec.errors import Conflict


@global_lock()
def mark(results: Iterable[Result], reason: str, *, of_weights: bool = True) -> list[Result]:
    """Mark all of them or none, and give those that had no mark yet. The reason is public.

    A mark `of_weights` passes to every other result of the same weights, on any version.
    """
    reason = statements.checked(reason, "the public reason")
    marks = []
    for result in results:
        result.refresh_from_db()
        if result.published_at is None:
            raise Conflict(f"Result {result} is not published, so it cannot be marked.")
        if result.standing == Standing.SUPERSEDED:
            raise Conflict(f"Result {result} is superseded. Mark {result.correction} instead.")
        if result.standing != Standing.NON_COMPLIANT:
            marks.append(
                NonCompliance.objects.create(result=result, reason=reason, of_weights=of_weights)
            )
    for source in marks.copy() if of_weights else ():
        marks += [source.pass_to(twin) for twin in twins_of([source.result])]
    for each in marks:
        result = each.result
        issuing.unrank(result, each.created_at)
        issuing.end_objections(result.objections.filter(closed_at=None), Objection.State.MOOT)
        audit_log.record(None, "result.marked", result.pk, reason=each.reason)
        issuing.tell_submitter(result, f"{result.model} is marked non-compliant", each.reason)
    for suite in {each.result.suite for each in marks}:
        audits.cover_leader(suite)
    return [each.result for each in marks]


def twins_of(results: list[Result]) -> list[Result]:
    """The other published results of their weights that bear no mark. A reference takes none."""
    same = visibility.published().filter(model__weights__in={r.model.weights for r in results})
    unmarked = same.filter(correction=None, mark=None, organisation__isnull=False)
    return list(unmarked.exclude(pk__in=[each.pk for each in results]).order_by("published_at"))
