"""A submission together with its result's status, and with what it costs its submitter."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.db.models import QuerySet
from pydantic import Field

from consortium.core.row_views import From, RowView
from consortium.members import roles
from consortium.members.models import Organisation
from consortium.results import status, visibility
from consortium.results.models import Result
from consortium.results.status import Status
from consortium.runs.models import Run, Submission
from consortium.runs.scheduler import forecast, queue_position
from consortium.runs.submissions import quota, terms
from consortium.runs.submissions.submission_view import SubmissionView, is_insider, submission_view


class SubmissionStatus(SubmissionView):
    """`state` is that of its runs. Its terms and its charge are null to all but the submitter."""

    result_status: Status | None
    trained_on_suite: str | None = None
    publish_after: datetime | None = None
    charge: quota.Charge | None = None
    can_amend: bool = False
    on_hold: bool = False
    can_release: bool = False
    publication: str | None = None


class ListedSubmission(RowView):
    id: UUID
    model: str
    revision: Annotated[str | None, From("model.revision")]
    suite: Annotated[str, From("suite.slug")]
    suite_title: Annotated[str, From("suite.title")]
    state: Submission.State
    running: bool = Field(description="It is queued, and a worker is on one of its runs.")
    waiting_because: str | None = Field(None, description="Why its next run has not started.")
    created_at: datetime
    result_id: str | None
    ratio: float | None
    result_status: Status | None


def of(viewer: roles.Viewer, submission: Submission) -> SubmissionStatus:
    view = submission_view(viewer, submission, visibility.visible_to(viewer))
    result = Result.objects.filter(pk=view.result_id).first()
    shown = SubmissionStatus(**dict(view), result_status=status.of(result) if result else None)
    if submission.organisation_id and is_insider(viewer, submission):
        shown.trained_on_suite = submission.trained_on_suite
        shown.publish_after = submission.publish_after
        shown.publication = terms.publication(submission) or None
        shown.charge = quota.charge(submission)
    if roles.acts_for(viewer, submission.organisation_id):
        shown.can_amend = not terms.why_final(submission)
        shown.on_hold = terms.awaits_release(submission)
        shown.can_release = shown.can_amend and submission.is_held
    return shown


def submissions_of(organisation: Organisation) -> QuerySet[Submission]:
    return organisation.submissions.select_related("model", "suite").order_by("-created_at", "pk")


def listed(submissions: Iterable[Submission]) -> list[ListedSubmission]:
    """For their own organisation."""
    submissions = list(submissions)
    results = Result.objects.filter(submission__in=submissions).order_by("created_at")
    latest = {
        its: (pk, ratio) for its, pk, ratio in results.values_list("submission", "pk", "ratio")
    }
    statuses = status.of_each([pk for pk, _ in latest.values()])
    unfinished, running, rows = defaultdict(list), set(), []
    queued = [each for each in submissions if each.state == Submission.State.QUEUED]
    runs = Run.objects.filter(submissions__in=queued, state__in=Run.UNFINISHED)
    for its, pk, state in runs.values_list("submissions", "pk", "state"):
        unfinished[its].append(pk)
        if state == Run.State.RUNNING:
            running.add(its)
    forecasts = forecast.of_every_run() if unfinished else {}
    for each in submissions:
        result_id, ratio = latest.get(each.pk, (None, None))
        place = queue_position.of_submission(each, unfinished[each.pk], forecasts)
        rows.append(
            ListedSubmission.of(
                each,
                model=str(each),
                running=each.pk in running,
                waiting_because=place.get("waiting_because"),
                result_id=result_id,
                ratio=ratio,
                result_status=statuses[result_id] if result_id else None,
            )
        )
    return rows
