"""Carrying a published model over to a newer suite version, which needs only its new runs."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from pydantic import BaseModel

from consortium.members import roles
from consortium.members.models import Delegate, Organisation
from consortium.results import visibility
from consortium.results.models import Result
from consortium.runs.models import Submission, learning_rates
from consortium.runs.submissions import cost_estimate, submitting
from consortium.spec.errors import Conflict, Forbidden
from consortium.suites.models import SuiteVersion

State = Submission.State


class Coming(BaseModel):
    """A model that was public already, so naming it gives nothing away. It has no score yet."""

    model: str
    revision: str
    organisation: str
    under_review: bool


def left_behind(organisation: Organisation, suite: SuiteVersion) -> QuerySet[Result]:
    """Its results on earlier boards, the latest for each commit, that this version lacks."""
    earlier = visibility.published().filter(
        organisation=organisation, unranked_at=None, suite__released_at__lt=suite.released_at
    )
    later = earlier.filter(
        model=OuterRef("model"), suite__released_at__gt=OuterRef("suite__released_at")
    )
    submitted = suite.submissions.filter(organisation=organisation).exclude(state=State.CANCELLED)
    return (
        earlier.exclude(Exists(later))
        .exclude(Exists(submitted.filter(model=OuterRef("model"))))
        .exclude(model__in=visibility.ranked(suite).values("model"))
        .select_related("model", "suite", "submission", "organisation")
        .order_by("-suite__released_at", "-ratio", "pk")
    )


def submit(delegate: Delegate, result: Result, suite: SuiteVersion) -> submitting.Submitted:
    """Submit the same commit with its declaration and any peak, and let the new board say so."""
    if not roles.acts_for(delegate, result.organisation_id):
        raise Forbidden("Only the organisation that submitted this model can carry it over.")
    if result.published_at is None or result.unranked_at:
        raise Conflict("Only a result that is on its board can be carried over.")
    if result.suite == suite:
        raise Conflict(f"This result is on {suite} already.")
    model, peak = result.model, _keeps_peak(result, suite)
    return submitting.submit(delegate, suite, model.hub_id, model.revision, carried=True, peak=peak)


def estimate(result: Result, suite: SuiteVersion) -> cost_estimate.CostEstimate:
    assert result.organisation
    return cost_estimate.estimate(
        result.organisation, result.model, suite, _keeps_peak(result, suite)
    )


def _keeps_peak(result: Result, suite: SuiteVersion) -> bool:
    return len(learning_rates(suite, with_peak=bool(result.peak))) > 1


def coming(slug: str, most: int | None = None) -> list[Coming]:
    """The models that have been carried over to this version, and are yet to reach its board."""
    ended = Result.objects.filter(
        Q(published_at__isnull=False) | Q(objections__state="upheld"), submission=OuterRef("pk")
    )
    under_way = Submission.objects.filter(
        ~Exists(ended),
        suite__slug=slug,
        carried=True,
        hold=None,
        state__in=[State.QUEUED, State.FINISHED],
    )
    rows = under_way.order_by("created_at").values_list(
        "model__hub_id", "model__revision", "organisation__name", "state"
    )
    return [
        Coming(model=model, revision=revision, organisation=by, under_review=state != State.QUEUED)
        for model, revision, by, state in rows[:most]
    ]
