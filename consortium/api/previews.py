"""Previews: private estimates from a few items of each task."""

from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Schema, Status

from consortium.api.base import DelegateRequest, DelegateToken, Paging
from consortium.api.submitting import NamedModel, released_suite
from consortium.previews import asking, record
from consortium.previews.preview_view import (
    PreviewView,
    Summary,
    own_previews,
    preview_view,
    summary,
)

router = Router(tags=["previews"], auth=DelegateToken())


class NewPreview(NamedModel):
    suite: str = Field(max_length=60, description="A suite version's slug.")


class OwnPreviews(Schema):
    items: list[Summary]
    count: int
    quota_left: int


@router.post("/previews", response={200: PreviewView, 201: PreviewView})
def ask_for_preview(request: DelegateRequest, body: NewPreview) -> Status[PreviewView]:
    """Ask for a preview. While one of the same commit is under way, it is returned, with 200."""
    suite = released_suite(body.suite)
    preview, new = asking.ask(request.auth, suite, body.model, body.revision or "")
    return Status(201 if new else 200, preview_view(preview))


@router.get("/previews", response=OwnPreviews)
def list_previews(request: DelegateRequest, paging: Query[Paging.Input]) -> OwnPreviews:
    """Your organisation's previews, newest first."""
    page = Paging().paginate_queryset(own_previews(request.auth), paging, request)
    return OwnPreviews(
        items=[summary(preview) for preview in page["items"]],
        count=page["count"],
        quota_left=asking.quota_left(request.auth.organisation),
    )


@router.get("/previews/record", response=record.RunningRecord, auth=None)
def get_preview_record(request: HttpRequest) -> record.RunningRecord:
    """How all previews have fared against the official results that followed."""
    return record.running_record()


@router.get("/previews/{uuid:preview_id}", response=PreviewView)
def get_preview(request: DelegateRequest, preview_id: UUID) -> PreviewView:
    return preview_view(get_object_or_404(own_previews(request.auth), pk=preview_id))


@router.post("/previews/{uuid:preview_id}/cancel", response=PreviewView)
def cancel_preview(request: DelegateRequest, preview_id: UUID) -> PreviewView:
    preview = get_object_or_404(own_previews(request.auth), pk=preview_id)
    asking.cancel(request.auth, preview)
    return preview_view(preview)
