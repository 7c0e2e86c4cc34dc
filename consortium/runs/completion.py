"""Ending the submissions whose runs have ended."""

from django.utils import timezone

from consortium.members import audit
from consortium.runs.models import Run, Submission


@audit.one_act_at_a_time()
def settle() -> None:
    for submission in Submission.objects.filter(state=Submission.State.QUEUED):
        runs = list(submission.runs.select_related("task"))
        if failed := next((run for run in runs if run.state == Run.State.FAILED), None):
            submission.state = Submission.State.FAILED
            submission.cause = f"{failed.task}: {failed.cause}"
        elif all(run.state == Run.State.DONE for run in runs):
            submission.state = Submission.State.FINISHED
        else:
            continue
        submission.finished_at = timezone.now()
        submission.save()
