"""Which boards there are, and what is on each.

A web process keeps each board in memory under its stamp. A request asks the database only for the
stamps, so its cost does not grow with the number of results.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

from django.db import connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from consortium.boards.index import Index
from consortium.boards.models import Board, Summary
from consortium.boards.records import Basis, Diagnostics, Entry, Place, Ranking
from consortium.boards.sizes import frontier
from consortium.members.models import Organisation
from consortium.results import exposure, status, visibility
from consortium.results.models import Result
from consortium.spec.errors import Refusal
from consortium.suites.exposure import by_version
from consortium.suites.models import SuiteVersion


class Unknown(Refusal):
    status = 404
    code = "not_found"


@dataclass(frozen=True)
class Listing:
    """A released suite version or an imported table. It has no stamp until it has a board."""

    slug: str
    title: str
    stamp: str | None
    released_at: datetime | None = None
    closes_at: datetime | None = None
    demonstration: bool = False
    source: str | None = None

    @property
    def imported(self) -> bool:
        return self.source is not None

    @property
    def pending(self) -> bool:
        return not self.stamp

    @property
    def open(self) -> bool:
        return not self.imported and (self.closes_at is None or self.closes_at > timezone.now())


@dataclass(frozen=True)
class Contents:
    """`entries` holds all that were ever published, by key; `ranked` those on the board today.

    The rest spares each request a pass over them: the names of the organisations by slug, the
    licences, the best model for every size, the ranked commits of each model, and which of an
    entry's fields have a value anywhere.
    """

    stamp: str
    basis: Basis
    diagnostics: Diagnostics
    entries: dict[str, Entry]
    ranked: list[Entry]
    organisations: dict[str, str]
    licences: list[str]
    frontier: list[Entry]
    commits: Counter[str]
    filled: frozenset[str]

    @cached_property
    def index(self) -> Index:
        return Index(self.ranked)


@dataclass(frozen=True)
class Showing:
    """The published entries of one model, or of one organisation, on one board."""

    suite: Listing
    board: Contents
    entries: list[Entry]


# All that can change a listing. Building it in the ORM would be a third of a request's time.
_STATE = """
    SELECT slug, digest, released_at, closes_at FROM suites_suiteversion
    UNION ALL SELECT slug, stamp, NULL, NULL FROM boards_board
"""
_cached: dict[str, Contents] = {}
_reading = threading.Lock()


def listings() -> list[Listing]:
    """Suite versions and then imported tables, each newest first."""
    with connection.cursor() as cursor:
        cursor.execute(_STATE)
        return list(_listings(frozenset(cursor.fetchall())))


@lru_cache(maxsize=1)
def _listings(state: frozenset[object]) -> list[Listing]:
    suites = SuiteVersion.objects.released().values_list(
        "slug", "title", "board__stamp", "released_at", "closes_at", "is_demonstration"
    )
    tables = Board.objects.filter(suite=None).order_by("-created_at")
    return [
        *(Listing(*row) for row in suites),
        *(Listing(**row) for row in tables.values("slug", "title", "stamp", "source")),
    ]


def find(slug: str, among: Iterable[Listing] | None = None) -> Listing:
    for listing in listings() if among is None else among:
        if listing.slug == slug:
            return listing
    raise Unknown(f"No suite version or imported board is named {slug!r}.")


def current(among: list[Listing]) -> Listing | None:
    """The newest version that has a board; failing that, whatever is listed first."""
    ready = (listing for listing in among if not listing.imported and not listing.pending)
    return next(ready, among[0] if among else None)


def contents(listing: Listing) -> Contents | None:
    """None while the board is pending."""
    if listing.pending:
        return None
    # One thread reads a board that has changed, and the others wait for it.
    with _reading:
        cached = _cached.get(listing.slug)
        if cached is None or cached.stamp != listing.stamp:
            cached = _cached[listing.slug] = _read(Board.objects.get(slug=listing.slug))
    return cached


def entry_of(result: Result) -> Entry | None:
    """A result's figures, published or not. None until the tick has worked them out."""
    board = contents(find(result.suite.slug))
    if board and result.pk in board.entries and result.unranked_at is None:
        return board.entries[result.pk]
    if not board:
        return None
    found = _entries(Summary.objects.filter(result=result), {}, board.basis, result.suite_id)
    return next(iter(found), None)


def of_model(name: str) -> list[Showing]:
    if found := _showings(Q(figures__model__iexact=name)):
        return found
    raise Unknown(f"No board has a result for a model named {name!r}.")


def of_organisation(organisation: Organisation) -> list[Showing]:
    return _showings(Q(result__organisation=organisation))


def one_page(showings: list[Showing], start: int, size: int) -> list[Showing]:
    """So many of their entries, counted across the boards in turn."""
    page = []
    for showing in showings:
        if entries := showing.entries[max(start, 0) : max(start + size, 0)]:
            page.append(replace(showing, entries=entries))
        start -= len(showing.entries)
    return page


def _showings(condition: Q) -> list[Showing]:
    keys = list(Summary.objects.filter(condition).values_list("board__slug", "key"))
    found = []
    for listing in listings():
        wanted = {key for slug, key in keys if slug == listing.slug}
        if wanted and (board := contents(listing)):
            entries = [entry for key, entry in board.entries.items() if key in wanted]
            found.append(Showing(listing, board, entries))
    return [showing for showing in found if showing.entries]


def _read(board: Board) -> Contents:
    ranking = Ranking.model_validate(board.standings)
    public = board.summaries.filter(Q(result=None) | Q(result__in=visibility.published()))
    basis = Basis.model_validate(board.basis)
    entries = _entries(public, ranking.places, basis, board.suite_id)
    entries.sort(key=lambda entry: (-entry.ratio, entry.model, entry.revision or "", entry.key))
    ranked = [entry for entry in entries if entry.rank]
    submitters = Organisation.objects.filter(slug__in={entry.organisation for entry in entries})
    return Contents(
        stamp=board.stamp,
        basis=basis,
        diagnostics=ranking.diagnostics,
        entries={entry.key: entry for entry in entries},
        ranked=ranked,
        organisations=dict(submitters.values_list("slug", "name")),
        licences=sorted({entry.licence for entry in entries if entry.licence}),
        frontier=frontier(ranked),
        commits=Counter(entry.model for entry in ranked),
        filled=frozenset(
            name
            for name in Entry.model_fields
            if any(getattr(e, name) is not None for e in entries)
        ),
    )


def _entries(
    summaries: QuerySet[Summary], places: Mapping[str, Place], basis: Basis, suite_id: int | None
) -> list[Entry]:
    rows = summaries.values(
        "figures",
        "key",
        "result_id",
        organisation=F("result__organisation__slug"),
        published_at=F("result__published_at"),
        audit_state=F("result__audit_state"),
        gone=F("result__model__unavailable_since"),
    )
    off_the_board = summaries.exclude(result=None).exclude(
        result__published_at__isnull=False, result__unranked_at=None
    )
    statuses = status.of_each(list(off_the_board.values_list("key", flat=True)))
    entries, seen = [], by_version().get(suite_id, {}) if suite_id else {}
    for row in map(dict[str, Any], rows):
        key, figures, gone = row["key"], row.pop("figures"), row.pop("gone")
        place = places[key]._asdict() if key in places and key not in statuses else {}
        now = statuses.get(key) or (row["published_at"] and status.ranked(row["published_at"]))
        tasks, scores = seen.get(row["organisation"], ()), figures["scores"]
        row["exposure"] = exposure.of_scores(tasks, scores, basis.reference_scores, basis.floor)
        entries.append(Entry(**figures, **row, **place, available=gone is None, status=now))
    return entries
