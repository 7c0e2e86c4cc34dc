"""Who sees which results. Whatever is public starts from `published` or `ranked`."""

from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import Http404

from consortium.members import roles
from consortium.members.models import Delegate
from consortium.results.models import HELD, Objection, Result
from consortium.runs.models import Submission
from consortium.runs.submissions import holds
from consortium.suites.models import SuiteVersion


def published() -> QuerySet[Result]:
    return Result.objects.filter(published_at__isnull=False)


def ranked(suite: SuiteVersion, as_of: datetime | None = None) -> QuerySet[Result]:
    """The results on a version's board, now or at an earlier moment: one for each model commit."""
    if as_of is None:
        return published().filter(suite=suite, unranked_at=None)
    return Result.objects.filter(suite=suite, published_at__lte=as_of).exclude(
        unranked_at__lte=as_of
    )


def for_a_list(results: QuerySet[Result]) -> QuerySet[Result]:
    """With all that is read to give each one's status and exposure."""
    rows = "model", "organisation", "suite__reference", "correction", "mark", "rerun"
    return results.select_related(*rows)


def under_review() -> QuerySet[Result]:
    return Result.objects.filter(~HELD, published_at=None, withdrawn_at=None)


def held() -> QuerySet[Result]:
    return Result.objects.filter(HELD, withdrawn_at=None)


def in_force() -> QuerySet[Result]:
    """Each submission's latest result, published or not, unless that was withdrawn."""
    return Result.objects.filter(withdrawn_at=None, correction=None)


def visible_to(viewer: roles.Viewer) -> QuerySet[Result]:
    if not isinstance(viewer, Delegate):
        return published()
    others = ~HELD if roles.is_member(viewer) else Q(published_at__isnull=False)
    return Result.objects.filter(Q(organisation=viewer.organisation) | others)


def result_for(viewer: roles.Viewer, result_id: str) -> Result:
    """A result that is hidden gets the same answer as one that does not exist."""
    related = ("model", "suite__protocol", "organisation", "submission", "correction", "mark")
    if result := visible_to(viewer).select_related(*related).filter(pk=result_id).first():
        return result
    raise Http404("There is no such result, or it is not public.")


def submission_for(viewer: roles.Viewer, submission_id: UUID) -> Submission:
    """A held one gets the same answer as one that does not exist, until its result can be seen."""
    found = Submission.objects.filter(pk=submission_id).first()
    if found and (
        roles.acts_for(viewer, found.organisation_id)
        or not holds.conceals(found)
        or visible_to(viewer).filter(submission=found).exists()
    ):
        return found
    raise Http404("There is no such submission.")


def objection_for(viewer: roles.Viewer, objection_id: int) -> Objection:
    objections = Objection.objects.filter(result__in=visible_to(viewer))
    if objection := objections.filter(pk=objection_id).first():
        return objection
    raise Http404("There is no such objection, or it is not public.")


def to_review(viewer: roles.Viewer) -> QuerySet[Result]:
    """The unpublished results that this viewer may see, the most urgent first."""
    unpublished = visible_to(viewer) & under_review()
    return unpublished.select_related("model", "suite", "organisation").order_by("review_ends_at")


def is_party(viewer: roles.Viewer, result: Result) -> bool:
    """Whether the viewer may read what was said in the result's review, which is never public."""
    return roles.is_member(viewer) or roles.acts_for(viewer, result.organisation_id)
