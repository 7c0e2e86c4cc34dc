"""Checking a model, submitting it or carrying it over, and what that costs."""

from datetime import datetime
from uuid import UUID

import ninja
from ninja import Field, Query, Router, Schema

from consortium.api.base import Body, DelegateRequest, DelegateToken, Moment, Paging
from consortium.members import roles
from consortium.results import submission_status, visibility
from consortium.results.carry_over import submit as submit_again
from consortium.results.status import Status
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.submissions import quota, submitting, terms
from consortium.runs.submissions.cost_estimate import CostEstimate, estimate
from consortium.spec.errors import Refusal
from consortium.suites.models import SuiteVersion

router = Router(tags=["submissions"], auth=DelegateToken())


class NamedModel(Body):
    model: str = Field(max_length=400, examples=["openai-community/gpt2"])
    revision: str | None = Field(None, max_length=200)


class CheckedModel(Schema):
    model: str = Field(validation_alias="hub_id")
    revision: str
    parameters: int
    architecture: str
    licence: str
    expected: CostEstimate | None = Field(None, description="Null if no version is open.")


class Check(NamedModel):
    suite: str | None = Field(None, max_length=60, description="By default the newest open one.")
    peak: bool = False
    hold: bool = False


class Destination(Body):
    suite: str = Field(max_length=60, description="A suite version's slug.")


class OwnSubmissions(Schema):
    items: list[submission_status.ListedSubmission]
    count: int


class NewSubmission(NamedModel):
    suite: str = Field(max_length=60, description="A suite version's slug.")
    trained_on_suite: str = Field("", description="Declares any training on the suite's data.")
    publish_after: Moment | None = None
    hold: bool = Field(False, description="Only you see the result, until you release it.")
    peak: bool = Field(False, description="Also run it at the version's peak rates.")


class Receipt(Schema):
    id: UUID
    state: str
    suite: str
    model: str
    revision: str | None = Field(description="Null while the Hub is down; we keep trying.")
    waiting_because: str | None = Field(None, description="Why its first run has not started.")
    trained_on_suite: str = ""
    publish_after: datetime | None = None
    notice: str | None = Field(None, description="What came of terms given for an earlier one.")
    result_status: Status | None = None
    held: bool = Field(False, description="Until you release it. A private one always is.")


def released_suite(slug: str) -> SuiteVersion:
    if suite := SuiteVersion.objects.released().filter(slug=slug).first():
        return suite
    slugs = ", ".join(SuiteVersion.objects.open().values_list("slug", flat=True))
    raise Refusal(f"There is no suite version {slug!r}. Open for submissions: {slugs or 'none'}.")


@router.post("/checks", response=CheckedModel)
def check_model(request: DelegateRequest, body: Check) -> CheckedModel:
    """Say whether a model could run, and its device time and cost, without submitting it."""
    roles.require_submitter(request.auth)
    suite = released_suite(body.suite) if body.suite else SuiteVersion.objects.open().first()
    model = intake.pin(parse_name(body.model, body.revision or ""), request.auth.organisation)
    checked = CheckedModel.from_orm(model)
    if suite:
        checked.expected = estimate(request.auth.organisation, model, suite, body.peak, body.hold)
    return checked


@router.post("/submissions", response={200: Receipt, 201: Receipt})
def submit(request: DelegateRequest, body: NewSubmission) -> ninja.Status[Receipt]:
    """Submit a model. Sending the same commit again returns the first submission, with 200.

    A new declaration is then added to its own, and a later date replaces its own.
    """
    taken = submitting.submit(
        request.auth,
        released_suite(body.suite),
        body.model,
        body.revision or "",
        trained_on_suite=body.trained_on_suite,
        publish_after=body.publish_after,
        hold=body.hold,
        peak=body.peak,
    )
    return _receipt(taken)


@router.post("/results/{id}/carry-over", response={200: Receipt, 201: Receipt})
def carry_over(request: DelegateRequest, id: str, body: Destination) -> ninja.Status[Receipt]:
    """Submit a published commit and its declaration to another version, whose board says so."""
    result = visibility.result_for(request.auth, id)
    return _receipt(submit_again(request.auth, result, released_suite(body.suite)))


def _receipt(taken: submitting.Submitted) -> ninja.Status[Receipt]:
    submission = taken.submission
    receipt = Receipt(
        **dict(submission_status.listed([submission])[0]),
        trained_on_suite=submission.trained_on_suite,
        publish_after=submission.publish_after,
        notice=taken.notice or None,
        held=terms.awaits_release(submission),
    )
    return ninja.Status(201 if taken.new else 200, receipt)


@router.get("/submissions", response=OwnSubmissions)
def list_submissions(request: DelegateRequest, paging: Query[Paging.Input]) -> OwnSubmissions:
    """Your organisation's submissions, newest first."""
    own = submission_status.submissions_of(request.auth.organisation)
    page = Paging().paginate_queryset(own, paging, request)
    return OwnSubmissions(items=submission_status.listed(page["items"]), count=page["count"])


@router.get("/quota", response=quota.Ledger)
def get_quota(request: DelegateRequest) -> quota.Ledger:
    """What each of your recent submissions costs, and why."""
    return quota.ledger(request.auth.organisation)
