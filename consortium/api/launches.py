"""For a model that is not public yet: namespaces, held results and self-run ones."""

from datetime import datetime
from uuid import UUID

from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from ninja import Field, File, Form, Query, Router, Schema, Status, UploadedFile

from consortium.api.base import (
    Body,
    DelegateRequest,
    DelegateToken,
    Moment,
    Paging,
    Unauthorised,
    viewer_of,
)
from consortium.api.results import BUNDLE
from consortium.launches import holding, self_run_view, self_runs
from consortium.launches.holding import HoldView
from consortium.launches.self_run_view import ListedSelfRun, SelfRunView
from consortium.results import submission_status, visibility
from consortium.results.submission_status import SubmissionStatus
from consortium.runs.hub import namespaces
from consortium.runs.models import Namespace, Submission
from consortium.spec.errors import Refusal

router = Router(tags=["launches"])


class Proof(Body):
    repository: str = Field(max_length=400, examples=["acme/proof"])


class ProvedNamespace(Schema):
    name: str
    proved_at: datetime


class Namespaces(Schema):
    items: list[ProvedNamespace]


class Timing(Schema):
    """With neither of these, nor a time, the time stays as it is."""

    now: bool = Field(default=False, description="Publish without waiting. That cannot be undone.")
    hold: bool = Field(default=False, description="Keep it back until you give a time.")


class Release(Timing, Body):
    model: str | None = Field(default=None, max_length=400, description="Its public id.")
    at: Moment | None = None


class Released(SubmissionStatus):
    hold: HoldView | None = Field(description="Null once it is published.")


class SelfRunTerms(Timing):
    name: str = Field("", description="At first, the name in the evidence.")
    trained_on_suite: str = Field("", description="Is added to the declaration.")
    publish_after: Moment | None = None


class SelfRunAmendment(SelfRunTerms, Body):
    pass


class SelfRuns(Schema):
    items: list[ListedSelfRun]
    count: int


@router.get("/account/namespaces", response=Namespaces, auth=DelegateToken())
def list_namespaces(request: DelegateRequest) -> dict[str, object]:
    return {"items": request.auth.organisation.namespaces.order_by("name")}


@router.post(
    "/account/namespaces",
    response={200: ProvedNamespace, 201: ProvedNamespace},
    auth=DelegateToken(),
)
def prove_namespace(request: DelegateRequest, body: Proof) -> Status[Namespace]:
    """The first try is refused with `unproved`, and names a file to put into the repository."""
    namespace, new = namespaces.prove(request.auth, body.repository)
    return Status(201 if new else 200, namespace)


@router.delete("/account/namespaces/{name}", response={204: None}, auth=DelegateToken())
def give_up_namespace(request: DelegateRequest, name: str) -> None:
    namespaces.give_up(request.auth, get_object_or_404(Namespace, pk=name))


@router.get("/submissions/{id}/hold", response=HoldView, auth=DelegateToken())
def get_hold(request: DelegateRequest, id: UUID) -> HoldView:
    """What your held submission waits for."""
    if hold := holding.view(request.auth, visibility.submission_for(request.auth, id)):
        return hold
    raise Http404("You have no such submission on hold.")


@router.post("/submissions/{id}/review", response=Released, auth=DelegateToken())
def open_review(request: DelegateRequest, id: UUID) -> Released:
    """Let the members see a held result, so that its review can end before the launch."""
    submission = visibility.submission_for(request.auth, id)
    holding.open_review(request.auth, submission)
    return _released(request, submission)


@router.post("/submissions/{id}/release", response=Released, auth=DelegateToken())
def release(request: DelegateRequest, id: UUID, body: Release | None = None) -> Released:
    """From `now`, or from `at`: publish it once it is reviewed and the same files are public.

    Until then, send it again to change the name or the time. What you leave out stays as it is.
    """
    submission, asked = visibility.submission_for(request.auth, id), body or Release()
    asked.model = asked.model or None
    holding.release(request.auth, submission, **asked.dict())
    return _released(request, submission)


def _released(request: DelegateRequest, submission: Submission) -> Released:
    status = submission_status.of(request.auth, submission)
    return Released(**dict(status), hold=holding.view(request.auth, submission))


@router.post("/self-runs", response={200: SelfRunView, 201: SelfRunView}, auth=DelegateToken())
def upload_self_run(
    request: DelegateRequest, terms: Form[SelfRunTerms], evidence: File[UploadedFile | None] = None
) -> Status[SelfRunView]:
    """Send the `evidence.zip` of your own run, with `publish_after`, `now` or `hold`.

    Sending the same file again is an amendment.
    """
    self_runs.require_right_to_upload(request.auth)
    if evidence is None:
        raise Refusal("The upload has no file called evidence.")
    self_run, new = self_runs.upload(request.auth, evidence, **terms.dict())
    return Status(201 if new else 200, self_run_view.in_full(self_run))


@router.get("/self-runs", response=SelfRuns)
def list_self_runs(
    request: HttpRequest, paging: Query[Paging.Input], suite: str = "", own: bool = False
) -> SelfRuns:
    """Newest first, and no part of any ranking. With `own`, yours, whether listed or not."""
    listed = self_runs.listed()
    if own:
        if (viewer := viewer_of(request)) is None:
            raise Unauthorised("Listing your own self-run results needs your token.")
        listed = self_runs.sent_by(viewer.organisation)
    listed = listed.filter(**{"suite__slug": suite} if suite else {})
    page = Paging().paginate_queryset(listed, paging, request)
    return SelfRuns(items=list(map(self_run_view.in_brief, page["items"])), count=page["count"])


@router.get("/self-runs/{id}", response=SelfRunView)
def get_self_run(request: HttpRequest, id: str) -> SelfRunView:
    return self_run_view.in_full(self_runs.find(viewer_of(request), id))


@router.post("/self-runs/{id}/amendments", response=SelfRunView, auth=DelegateToken())
def amend_self_run(request: DelegateRequest, id: str, body: SelfRunAmendment) -> SelfRunView:
    """Until it is listed. What you leave out stays as it is."""
    self_run = self_runs.find(request.auth, id)
    self_runs.amend(request.auth, self_run, **body.dict())
    return self_run_view.in_full(self_run)


@router.post("/self-runs/{id}/withdrawal", response=SelfRunView, auth=DelegateToken())
def withdraw_self_run(request: DelegateRequest, id: str) -> SelfRunView:
    """Until it is listed."""
    self_run = self_runs.find(request.auth, id)
    self_runs.withdraw(request.auth, self_run)
    return self_run_view.in_full(self_run)


@router.get("/self-runs/{id}/bundle", openapi_extra=BUNDLE)
def get_self_run_bundle(request: HttpRequest, id: str, redirect: bool = False) -> HttpResponseBase:
    self_run = self_runs.find(viewer_of(request), id)
    return self_runs.bundle_response(self_run, request, redirect=redirect)
