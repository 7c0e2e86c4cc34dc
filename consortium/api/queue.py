"""The queue, and following, cancelling and retrying a submission."""

from uuid import UUID

from django.http import HttpRequest
from ninja import Router, Schema

from consortium.api.base import DelegateRequest, DelegateToken, viewer_of
from consortium.api.review import Amendment
from consortium.results import submission_status, visibility
from consortium.results.submission_status import AttemptView, SubmissionStatus
from consortium.runs.queue_view import QueueView, queue_view
from consortium.runs.submissions import completion, terms

router = Router(tags=["submissions"])


class Logs(Schema):
    items: list[AttemptView]


@router.get("/queue", response=QueueView)
def queue(request: HttpRequest) -> QueueView:
    """The devices and what waits for them. With a token, your own submissions are named."""
    return queue_view(viewer_of(request))


@router.get("/submissions/{id}", response=SubmissionStatus)
def submission(request: HttpRequest, id: UUID) -> SubmissionStatus:
    """How far a submission has come. Its model and any cause of failure need your token."""
    return submission_status.of(viewer := viewer_of(request), visibility.submission_for(viewer, id))


@router.get("/submissions/{id}/logs", response=Logs, auth=DelegateToken())
def logs(request: DelegateRequest, id: UUID) -> Logs:
    """The last 50 attempts at its runs, the latest first, each with the end of its log."""
    submission = visibility.submission_for(request.auth, id)
    return Logs(items=submission_status.attempt_views(request.auth, submission))


@router.post("/submissions/{id}/cancel", response=SubmissionStatus, auth=DelegateToken())
def cancel(request: DelegateRequest, id: UUID) -> SubmissionStatus:
    """Stop it. A run that something else is waiting for goes on."""
    submission = visibility.submission_for(request.auth, id)
    completion.cancel(request.auth, submission)
    return submission_status.of(request.auth, submission)


@router.post("/submissions/{id}/retry", response=SubmissionStatus, auth=DelegateToken())
def retry(request: DelegateRequest, id: UUID) -> SubmissionStatus:
    """After a fault of ours, queue its unfinished runs again."""
    submission = visibility.submission_for(request.auth, id)
    completion.retry(request.auth, submission)
    return submission_status.of(request.auth, submission)


@router.post("/submissions/{id}/amendments", response=SubmissionStatus, auth=DelegateToken())
def amend_submission(request: DelegateRequest, id: UUID, body: Amendment) -> SubmissionStatus:
    """Move its date or add to its declaration, until its result is published."""
    submission = visibility.submission_for(request.auth, id)
    terms.amend(request.auth, submission, **body.dict())
    return submission_status.of(request.auth, submission)
