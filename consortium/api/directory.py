"""Models and organisations, each with its results across suite versions."""

from datetime import datetime
from typing import Annotated, Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Schema
from ninja.pagination import RouterPaginated

from consortium.api.boards import SuiteListing
from consortium.boards import catalogue
from consortium.boards.records import Entry
from consortium.members.models import Organisation
from consortium.members.organisations import admitted

router = RouterPaginated(tags=["boards"])


class Showing(Schema):
    suite: SuiteListing
    entries: list[Entry]
    entry_count: int = Field(description="How many there are on this board, before any paging.")


class OrganisationListing(Schema):
    slug: str
    name: str
    kind: Organisation.Kind
    status: Organisation.Status
    website: str
    admitted_at: datetime
    affiliate_of: Annotated[str | None, Field(validation_alias="affiliate_of.slug")] = None


def _paged(showings: list[catalogue.Showing], page: slice) -> list[dict[str, Any]]:
    return [
        {"suite": each.suite, "entries": each.entries[page], "entry_count": len(each.entries)}
        for each in showings
    ]


@router.get("/models/{path:name}", response=list[Showing])
def model(request: HttpRequest, name: str) -> list[dict[str, Any]]:
    """A model's published results, board by board. Each board has a scale of its own."""
    return _paged(catalogue.of_model(name), slice(None))


@router.get("/organisations", response=list[OrganisationListing])
def organisations(request: HttpRequest) -> QuerySet[Organisation]:
    return admitted()


@router.get("/organisations/{slug}", response=OrganisationListing)
def organisation(request: HttpRequest, slug: str) -> Organisation:
    return get_object_or_404(admitted(), slug=slug)


@router.get("/organisations/{slug}/results", response=list[Showing])
def submitted(
    request: HttpRequest,
    slug: str,
    entry_limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
    entry_offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[dict[str, Any]]:
    """What an organisation has submitted and had published, board by board, best first.

    `limit` and `offset` page the boards; `entry_limit` and `entry_offset`, the entries on each.
    """
    showings = catalogue.of_organisation(get_object_or_404(admitted(), slug=slug))
    return _paged(showings, slice(entry_offset, entry_offset + entry_limit))
