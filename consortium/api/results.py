"""Results: their disclosure, bundles and citations, and the keys that sign them."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from ninja import Field, Schema
from ninja.pagination import RouterPaginated

from consortium.api.base import gives, viewer_of
from consortium.boards import catalogue
from consortium.boards.records import Entry
from consortium.results import exposure, status, visibility
from consortium.results.exports import citing, details
from consortium.results.exposure import Exposure
from consortium.results.models import Result, SigningKey, Standing
from consortium.results.signing import bundles, keys
from consortium.results.status import Status
from consortium.spec.bundle import manifest

router = RouterPaginated(tags=["results"])

BUNDLE = gives("application/zip", "The bundle.")


class ListedResult(Schema):
    id: str
    standing: Standing
    model: str = Field(validation_alias="model.hub_id")
    revision: str = Field(validation_alias="model.revision")
    suite: str = Field(validation_alias="suite.slug")
    ratio: float
    review_ends_at: datetime
    published_at: datetime | None
    status: Status
    peak_ratio: float | None
    exposure: Exposure | None

    @staticmethod
    def resolve_exposure(result: Result, context: dict[str, Any]) -> Exposure | None:
        if "exposures" not in context:
            context["exposures"] = exposure.Exposures()
        return context["exposures"].of(result)

    @staticmethod
    def resolve_status(result: Result) -> Status:
        return status.of(result)


class FullResult(details.Details):
    figures: Entry | None = Field(
        description="Its interval, rank and more, a tick after its scores."
    )


class Key(Schema):
    fingerprint: str
    pem: str
    created_at: datetime
    retired_at: datetime | None


@router.get("/results", response=list[ListedResult])
def list_results(request: HttpRequest, under_review: bool = False) -> QuerySet[Result]:
    """Published results, newest first; or those under review that your token may see."""
    viewer = viewer_of(request)
    if under_review:
        return visibility.for_a_list(visibility.to_review(viewer))
    return visibility.for_a_list(visibility.published()).order_by("-published_at", "pk")


@router.get("/results/{id}", response=FullResult)
def get_result(request: HttpRequest, id: str) -> FullResult:
    """A result in full. Before publication it takes a member's token, or the submitter's."""
    viewer = viewer_of(request)
    result = visibility.result_for(viewer, id)
    return FullResult(**dict(details.of(result, viewer)), figures=catalogue.entry_of(result))


@router.get("/results/{id}/bundle", openapi_extra=BUNDLE)
def get_bundle(request: HttpRequest, id: str, redirect: bool = False) -> HttpResponseBase:
    """The signed evidence, for `consortium verify` and `consortium-worker reproduce`.

    `Range` resumes a download. With `redirect`, a site that keeps files in S3 sends you there.
    """
    result = visibility.result_for(viewer := viewer_of(request), id)
    return bundles.bundle_response(result, request, reader=viewer, redirect=redirect)


@router.get("/results/{id}/citation", response=citing.Citation)
def get_citation(request: HttpRequest, id: str) -> citing.Citation:
    return citing.of(visibility.result_for(viewer_of(request), id))


@router.get("/keys", response=list[Key])
def list_keys(request: HttpRequest) -> QuerySet[SigningKey]:
    """Every key that has signed results here. A retired key's signatures stay valid."""
    return keys.listed()


@router.get("/schemas/manifest-1", response=dict[str, Any], url_name="manifest_schema")
def get_manifest_schema(request: HttpRequest) -> dict[str, Any]:
    """The JSON Schema of a bundle's manifest. Format 2 only adds to format 1, so it covers both."""
    return manifest.json_schema()
