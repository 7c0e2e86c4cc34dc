"""Where some runs stand in the queue, as people are told it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from consortium.core.row_views import RowView
from consortium.runs.models import Submission
from consortium.runs.scheduler.forecast import Forecast, Wait


class QueuePosition(RowView):
    place: int | None = Field(None, description="Of its next run, among all waiting runs.")
    waiting_because: str | None = None
    expected_finish: datetime | None = Field(None, description="Null until speeds are measured.")


def of_submission(
    submission: Submission, unfinished: Sequence[int], forecasts: dict[int, Forecast]
) -> dict[str, Any]:
    if submission.state == Submission.State.CHECKING:
        return {"waiting_because": Wait.HUB.value}
    return of_runs(unfinished, forecasts) if submission.state == Submission.State.QUEUED else {}


def of_runs(unfinished: Sequence[int], forecasts: dict[int, Forecast]) -> dict[str, Any]:
    """Of some runs together: the first to start, the gravest wait and the last to finish."""
    theirs = [forecasts.get(pk, Forecast()) for pk in unfinished]
    waits = {each.wait for each in theirs}
    finishes = [each.finish for each in theirs if each.finish]
    return {
        "place": min((each.place for each in theirs if each.place), default=None),
        "waiting_because": next((wait.value for wait in Wait if wait in waits), None),
        "expected_finish": max(finishes) if finishes and len(finishes) == len(theirs) else None,
    }
