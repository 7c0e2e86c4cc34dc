"""Links between suite versions, the estimates that they give, and the progress index."""

from datetime import datetime
from typing import Annotated, Literal

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Path, Schema, Status
from ninja.pagination import RouterPaginated

from consortium.api.base import Body, DelegateRequest, DelegateToken, viewer_of
from consortium.calibration import disclosure, estimates, index, panels
from consortium.calibration.data import LinkData
from consortium.calibration.models import Link, Panel
from consortium.results import visibility
from consortium.stats.linking import Estimate
from consortium.suites.models import SuiteVersion

router = RouterPaginated(tags=["calibration"])


class LinkRevision(Schema):
    old: str = Field(validation_alias="old.slug")
    new: str = Field(validation_alias="new.slug")
    revision: int
    status: Literal["running", "linked", "refused"]
    reason: str
    named_at: datetime


class FrozenLink(Schema):
    """The errors are leave-one-out: `backward` on the old scale, `forward` on the new."""

    frozen_at: datetime
    method: str
    backward_error: float | None
    forward_error: float | None
    min_panel_size: int
    max_error: float
    refusal: str
    data: LinkData
    ratios: list[disclosure.Member]

    @staticmethod
    def resolve_ratios(link: Link) -> list[disclosure.Member]:
        return disclosure.members(link)


class LinkDetail(LinkRevision):
    panel: list[disclosure.Named]
    link: FrozenLink | None = None

    @staticmethod
    def resolve_panel(panel: Panel) -> list[disclosure.Named]:
        return disclosure.named_models(panel)


class RefitRequest(Body):
    reason: str = Field(max_length=panels.LONGEST_REASON)


class ScaleEstimate(Schema):
    """An estimate is in no ranking. Where `estimate` is null, `obstacle` says why."""

    suite: str = Field(validation_alias="suite.slug")
    estimate: Estimate | None
    obstacle: str
    measured: float | None = Field(description="The commit's real ratio there, if it has one.")
    measured_in: str | None = Field(description="Its result there; null if it ran on the panel.")
    path: list[LinkRevision]


class IndexFactor(Schema):
    value: float
    low: float
    high: float


class IndexedResult(Schema):
    result_id: str
    model: str
    suite: str = Field(validation_alias="suite.slug")
    published_at: datetime
    ratio: float
    index: IndexFactor


class IndexStage(Schema):
    best: IndexedResult
    since: IndexFactor | None = Field(description="The chain's best over this one, if later.")


class IndexChain(Schema):
    """Linked versions, oldest first, on the scale of the first. `records` are each new best."""

    stages: list[IndexStage]
    records: list[IndexedResult]
    growth: IndexFactor | None = Field(description="A factor per year; null if too soon to tell.")


@router.get("/links", response=list[LinkRevision])
def links(request: HttpRequest) -> QuerySet[Panel]:
    """Every revision of every link, newest first. The last one to have ended is in force."""
    return Panel.objects.with_versions().order_by("-pk")


@router.get("/links/{slug}/revisions/{revision}", response=LinkDetail)
def link(
    request: HttpRequest, slug: str, revision: Path[Annotated[int, Field(ge=1, le=10**6)]]
) -> Panel:
    """The link from a version to the one before it, with all the data that it was fitted on."""
    return get_object_or_404(Panel.objects.with_versions(), new__slug=slug, revision=revision)


@router.post("/links/{slug}/revisions", response={201: LinkDetail}, auth=DelegateToken())
def refit(request: DelegateRequest, slug: str, body: RefitRequest) -> Status[Panel]:
    """The chair has a new panel named."""
    suite = get_object_or_404(SuiteVersion.objects.released(), slug=slug)
    return Status(201, panels.refit(request.auth, suite, body.reason))


@router.get("/results/{id}/estimates", response=list[ScaleEstimate])
def result_estimates(request: HttpRequest, id: str) -> list[estimates.Placed]:
    """A result on each other version's scale."""
    result = get_object_or_404(visibility.visible_to(viewer_of(request)), pk=id)
    return estimates.on_other_versions(result)


@router.get("/progress", response=list[IndexChain])
def progress(request: HttpRequest) -> list[index.Chain]:
    """The chained index, newest chain first. A missing link starts a new chain."""
    return index.chains()
