"""Suite versions, their boards, downloads and comparisons."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from ninja import Field, Query, Schema
from ninja.pagination import RouterPaginated
from pydantic import BaseModel

from consortium.api.base import Paging, gives, viewer_of
from consortium.boards import catalogue, comparing, selection, spreadsheet
from consortium.boards.records import Basis, Diagnostics, Entry
from consortium.results import carry_over
from consortium.spec.protocol import Protocol
from consortium.stats import ratios
from consortium.suites.models import SuiteVersion

router = RouterPaginated(tags=["boards"])


class SuiteListing(Schema):
    slug: str
    title: str
    released_at: datetime | None
    closes_at: datetime | None
    open: bool = Field(description="Whether it takes submissions.")
    pending: bool = Field(description="True until the reference model's runs have finished.")
    demonstration: bool
    imported: bool = Field(description="True for somebody else's table, which was not run here.")
    source: str | None


class SuiteTask(Schema):
    name: str
    digest: str | None = None
    is_sealed: bool = False


class SuiteDetails(SuiteListing):
    description: str = ""
    digest: str | None = None
    previous: str | None = None
    protocol: Protocol | None = None
    peak_rates: list[float] = Field(default_factory=list)
    tasks: list[SuiteTask]
    basis: Basis | None = None
    ceiling: float | None = Field(None, description="The ratio of a model that is always right.")
    diagnostics: Diagnostics | None = None


class Leaderboard(BaseModel):
    """A ratio is the geometric mean of `scores` over `basis.reference_scores`, both floored."""

    items: list[Entry]
    count: int
    suite: SuiteListing
    basis: Basis | None


class Picks(Schema):
    model: list[selection.Text] = Field(
        min_length=2, max_length=comparing.MOST_MODELS, description="Result ids or models' names."
    )


@router.get("/suites", response=list[SuiteListing])
def suites(request: HttpRequest) -> list[catalogue.Listing]:
    """Released suite versions, newest first, and then imported boards."""
    return catalogue.listings()


@router.get("/suites/{slug}", response=SuiteDetails)
def suite(request: HttpRequest, slug: str) -> dict[str, Any]:
    listing = catalogue.find(slug)
    details = SuiteListing.from_orm(listing).model_dump()
    if board := catalogue.contents(listing):
        details |= {
            "tasks": [{"name": name} for name in board.basis.tasks],
            "basis": board.basis,
            "ceiling": ratios.ceiling(board.basis.reference_scores, board.basis.floor),
            "diagnostics": board.diagnostics,
        }
    if not listing.imported:
        version = SuiteVersion.objects.get(slug=slug)
        details |= {
            "description": version.description,
            "digest": version.digest,
            "previous": version.previous and version.previous.slug,
            "protocol": version.protocol.spec,
            "peak_rates": version.peak_rates,
            "tasks": version.ordered_tasks(),
        }
    return details


@router.get("/suites/{slug}/coming", response=list[carry_over.Coming])
def coming(request: HttpRequest, slug: str) -> list[carry_over.Coming]:
    """The models that have been carried over to this version, and are not on its board yet."""
    return carry_over.coming(catalogue.find(slug).slug)


def _leaderboard(slug: str, query: selection.Query, part: slice = slice(None)) -> Leaderboard:
    listing = catalogue.find(slug)
    board = catalogue.contents(listing)
    entries = selection.select(listing, board, query) if board else []
    return Leaderboard(
        items=entries[part],
        count=len(entries),
        suite=SuiteListing.from_orm(listing),
        basis=board.basis if board else None,
    )


@router.get("/suites/{slug}/leaderboard", response=Leaderboard)
def leaderboard(
    request: HttpRequest, slug: str, query: Query[selection.Query], paging: Query[Paging.Input]
) -> HttpResponse:
    """The board, best first. It is empty while the version is pending."""
    found = _leaderboard(slug, query, slice(paging.offset, paging.offset + paging.limit))
    # The entries were validated when they were read. Doing so again would take most of the time.
    return HttpResponse(found.model_dump_json(), content_type="application/json")


@router.get("/suites/{slug}/leaderboard.json", response=Leaderboard)
def leaderboard_json(
    request: HttpRequest, slug: str, query: Query[selection.Query]
) -> HttpResponse:
    """The whole board as a file."""
    return _file(slug, "json", _leaderboard(slug, query).model_dump_json(), "application/json")


@router.get("/suites/{slug}/leaderboard.csv", openapi_extra=gives("text/csv"))
def leaderboard_csv(request: HttpRequest, slug: str, query: Query[selection.Query]) -> HttpResponse:
    """The whole board as a file. Each line holds all that its ratio is computed from."""
    found = _leaderboard(slug, query)
    return _file(
        slug, "csv", spreadsheet.write(found.items, found.basis), "text/csv; charset=utf-8"
    )


def _file(slug: str, suffix: str, content: str, kind: str) -> HttpResponse:
    name = f"board-{slug.replace(':', '-')}.{suffix}"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(content, content_type=kind, headers=headers)


@router.get("/suites/{slug}/comparison", response=comparing.Verdict)
def comparison(request: HttpRequest, slug: str, picks: Query[Picks]) -> comparing.Verdict:
    """Who wins each task, whether dropping one reverses the decision, and how sure the lead is."""
    listing = catalogue.find(slug)
    return comparing.compare(listing, comparing.pick(listing, picks.model))


@router.get("/suites/{slug}/comparison/{task}", response=list[comparing.Difference])
def differences(
    request: HttpRequest, slug: str, task: str, picks: Query[Picks]
) -> list[comparing.Difference]:
    """The test items of one task that only some of the models got right."""
    listing = catalogue.find(slug)
    entries = comparing.pick(listing, picks.model)
    return comparing.differences(listing, entries, task, viewer_of(request))
