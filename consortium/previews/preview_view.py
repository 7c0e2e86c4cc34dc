"""A preview as its organisation sees it. Nothing here tells which items were tested."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from consortium.members.models import Delegate
from consortium.previews import cost
from consortium.previews.models import OPEN, Preview, TaskEstimate
from consortium.runs.models import Run
from consortium.runs.scheduler import forecast, queue_position
from consortium.stats.estimates.estimator import Caution


class ForecastView(BaseModel):
    ratio: float
    low: float
    high: float
    extrapolated: bool = Field(description="The published models are few, or unlike this one.")
    held_out_error: float = Field(description="For published models, each forecast from the rest.")


class Summary(BaseModel):
    id: UUID
    is_estimate: Literal[True] = Field(True, description="A preview is never a result.")
    state: Preview.State
    suite: str
    model: str
    revision: str
    created_at: datetime
    forecast: ForecastView | None = Field(description="Of the official ratio, with a 95% interval.")
    result_id: str | None = Field(description="The official result, once it is published.")
    official_ratio: float | None
    error: float | None = Field(description="The forecast over the official ratio, less 1.")

    @property
    def is_open(self) -> bool:
        return self.state in OPEN


class TaskView(BaseModel):
    """Scores are of the untrained model."""

    task: str
    state: Run.State
    tested: int
    test_items: int
    pool_size: int | None
    score: float | None
    low: float | None
    high: float | None
    cautions: list[Caution]
    official_score: float | None


class Cost(BaseModel):
    share: float = Field(description="Passes over items, as a share of an official run's.")
    seconds: float | None = Field(description="For which devices were held.")
    full_seconds: float | None = Field(description="Expected of an official run on those devices.")


class PreviewView(Summary, queue_position.Standing):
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
    made = (
        None
        if preview.ratio is None
        else ForecastView.model_validate(preview, from_attributes=True)
    )
    return Summary(
        id=preview.pk,
        state=preview.state,
        suite=preview.suite.slug,
        model=preview.model.hub_id,
        revision=preview.model.revision,
        created_at=preview.created_at,
        forecast=made,
        result_id=result.pk if result else None,
        official_ratio=result.ratio if result else None,
        error=made.ratio / result.ratio - 1 if made and result else None,
    )


def preview_view(preview: Preview) -> PreviewView:
    rows = list(preview.estimates.select_related("task", "run"))
    brief, place, spent = summary(preview), {}, None
    if preview.state == Preview.State.TESTING:
        outlooks = forecast.outlooks()
        waiting = [row.run_id for row in rows if row.run.state in Run.UNFINISHED]
        place = queue_position.of_runs([outlooks.get(pk, forecast.Outlook()) for pk in waiting])
    if preview.state == Preview.State.FINISHED:
        share = cost.share_of_work(preview)
        spent = Cost(share=share, seconds=preview.seconds, full_seconds=preview.full_seconds)
    return PreviewView(
        **dict(brief),
        **place,
        fault=preview.fault or None,
        cause=preview.cause or None,
        learned_from=preview.learned_from,
        tasks=[_task_view(row, checked=brief.result_id is not None) for row in rows],
        cost=spent,
    )


def _task_view(row: TaskEstimate, checked: bool) -> TaskView:
    return TaskView(
        task=row.task.name,
        state=row.run.state,
        tested=len(row.plan["items"]),
        test_items=row.task.spec.sizes.test,
        pool_size=row.pool_size,
        score=row.score,
        low=row.low,
        high=row.high,
        cautions=row.cautions,
        official_score=row.official_score if checked else None,
    )
