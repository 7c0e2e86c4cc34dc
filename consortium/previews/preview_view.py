"""A preview as its organisation sees it. Nothing here tells which items were tested."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.db.models import QuerySet
from pydantic import Field

from consortium.core.row_views import From, RowView
from consortium.members.models import Delegate
from consortium.previews import cost
from consortium.previews.models import OPEN, Preview, TaskEstimate
from consortium.runs.models import Run
from consortium.runs.scheduler import forecast, queue_position
from consortium.stats.estimates.estimator import Caution


class ForecastView(RowView):
    ratio: float
    low: float
    high: float
    extrapolated: bool = Field(description="The published models are few, or unlike this one.")
    held_out_error: float = Field(description="For published models, each forecast from the rest.")


class Summary(RowView):
    id: UUID
    is_estimate: Literal[True] = Field(True, description="A preview is never a result.")
    state: Preview.State
    suite: Annotated[str, From("suite.slug")]
    model: Annotated[str, From("model.hub_id")]
    revision: Annotated[str, From("model.revision")]
    created_at: datetime
    forecast: ForecastView | None = Field(description="Of the official ratio, with a 95% interval.")
    result_id: str | None = Field(description="The official result, once it is published.")
    official_ratio: float | None
    error: float | None = Field(description="The forecast over the official ratio, less 1.")

    @property
    def is_open(self) -> bool:
        return self.state in OPEN


class TaskView(RowView):
    """Scores are of the untrained model."""

    task: Annotated[str, From("task.name")]
    state: Annotated[Run.State, From("run.state")]
    tested: int
    test_items: Annotated[int, From("task.spec.sizes.test")]
    pool_size: int | None
    score: float | None
    low: float | None
    high: float | None
    cautions: list[Caution]
    official_score: float | None


class Cost(RowView):
    share: float = Field(description="Passes over items, as a share of an official run's.")
    seconds: float | None = Field(description="For which devices were held.")
    full_seconds: float | None = Field(description="Expected of an official run on those devices.")


class PreviewView(Summary, queue_position.QueuePosition):
    fault: Run.Fault | None
    cause: str | None
    learned_from: int = Field(description="How many published models the forecast draws on.")
    tasks: list[TaskView]
    cost: Cost | None


def own_previews(delegate: Delegate) -> QuerySet[Preview]:
    previews = delegate.organisation.previews.select_related("suite", "model", "result")
    return previews.order_by("-created_at")


def summary(preview: Preview) -> Summary:
    result = preview.result if preview.result and not preview.result.unranked_at else None
    made = None if preview.ratio is None else ForecastView.of(preview)
    return Summary.of(
        preview,
        forecast=made,
        result_id=result.pk if result else None,
        official_ratio=result.ratio if result else None,
        error=made.ratio / result.ratio - 1 if made and result else None,
    )


def preview_view(preview: Preview) -> PreviewView:
    rows = list(preview.estimates.select_related("task", "run"))
    brief, place, spent = summary(preview), {}, None
    if preview.state == Preview.State.TESTING:
        waiting = [row.run_id for row in rows if row.run.state in Run.UNFINISHED]
        place = queue_position.of_runs(waiting, forecast.of_every_run())
    if preview.state == Preview.State.FINISHED:
        spent = Cost.of(preview, share=cost.share_of_work(preview))
    tasks = [_task_view(row, checked=brief.result_id is not None) for row in rows]
    return PreviewView.of(preview, **dict(brief), **place, tasks=tasks, cost=spent)


def _task_view(row: TaskEstimate, checked: bool) -> TaskView:
    official_score = row.official_score if checked else None
    return TaskView.of(row, tested=len(row.plan["items"]), official_score=official_score)
