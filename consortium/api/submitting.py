"""Checking a model, and submitting it."""

from uuid import UUID

from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from pydantic import AwareDatetime

from consortium.api.base import DelegateToken, delegate_of
from consortium.members import roles
from consortium.runs import intake, submissions
from consortium.runs.hub_names import parse_name
from consortium.runs.models import HubModel
from consortium.spec.errors import Refusal
from consortium.suites.models import SuiteVersion

router = Router(tags=["submissions"], auth=DelegateToken())


class NamedModel(Schema):
    model: str = Field(max_length=400, examples=["openai-community/gpt2"])
    revision: str | None = Field(None, max_length=200)


class CheckedModel(Schema):
    model: str = Field(validation_alias="hub_id")
    revision: str
    parameters: int
    architecture: str
    licence: str


class NewSubmission(NamedModel):
    suite: str = Field(max_length=60, description="A suite version's slug.")
    trained_on_suite: str = Field("", description="Declares any training on the suite's data.")
    publish_after: AwareDatetime | None = None


class Receipt(Schema):
    id: UUID
    state: str
    suite: str
    model: str
    revision: str | None = Field(description="Null while the Hub is down; we keep trying.")


def released_suite(slug: str) -> SuiteVersion:
    if suite := SuiteVersion.objects.released().filter(slug=slug).first():
        return suite
    slugs = ", ".join(SuiteVersion.objects.open().values_list("slug", flat=True))
    raise Refusal(f"There is no suite version {slug!r}. Open for submissions: {slugs or 'none'}.")


@router.post("/checks", response=CheckedModel)
def check_model(request: HttpRequest, body: NamedModel) -> HubModel:
    """Say whether a model could run, without submitting it or spending quota."""
    roles.require_submitter(delegate_of(request))
    return intake.pin(parse_name(body.model, body.revision or ""))


@router.post("/submissions", response={200: Receipt, 201: Receipt})
def submit(request: HttpRequest, body: NewSubmission) -> Status[Receipt]:
    """Submit a model. Sending the same commit again returns the first submission, with 200."""
    submission, new = submissions.submit(
        delegate_of(request),
        released_suite(body.suite),
        body.model,
        body.revision or "",
        trained_on_suite=body.trained_on_suite,
        publish_after=body.publish_after,
    )
    receipt = Receipt(
        id=submission.pk,
        state=submission.state,
        suite=submission.suite.slug,
        model=str(submission),
        revision=submission.model.revision if submission.model else None,
    )
    return Status(201 if new else 200, receipt)
