"""A reader's view of a board: filtered, sorted, on their own tasks, or as it stood on some day."""

from datetime import UTC, date, datetime, time
from itertools import compress
from operator import attrgetter
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, Field

from consortium.boards.catalogue import Contents, Listing
from consortium.boards.index import SCORE, Index
from consortium.boards.records import Basis, Entry, Place
from consortium.boards.sizes import between, parse_size
from consortium.results import visibility
from consortium.spec.errors import Refusal
from consortium.stats import ratios
from consortium.stats.arrays import as_matrix, log_scores
from consortium.suites.models import SuiteVersion

SORTS = (
    "rank",
    "model",
    "ratio",
    "peak_ratio",
    "parameters",
    "licence",
    "organisation",
    "published_at",
    "human_ratio",
    "direct_ratio",
    "gain",
    "without_outlier",
    "outlier",
    "pc1",
    "average",
    "own_ratio",
)

Text = Annotated[str, Field(max_length=200)]
Size = Annotated[int | None, BeforeValidator(lambda size: size and parse_size(str(size)))]


class Query(BaseModel):
    """The same in a page's address and in a route's. A filter never changes a rank."""

    search: Text = Field("", description="Words that the model's name must hold.")
    min_size: Size = Field(None, description="In parameters: 124M, 7B or a plain count.")
    max_size: Size = None
    licence: Text = ""
    organisation: Text = Field("", description="The slug of the one that submitted the model.")
    since: date | None = Field(None, description="Published on this day (UTC) or later.")
    as_of: date | None = Field(None, description="The board as it stood at the end of this day.")
    task: list[Text] = Field([], description="Tasks for an unofficial ratio of your own.")
    sort: Text = Field(
        "", description=f"{', '.join(SORTS)} or {SCORE}TASK. A leading minus turns it round."
    )

    def picked(self, basis: Basis) -> list[str]:
        """The reader's tasks. To pick them all is to ask for the official ratio."""
        if unknown := set(self.task) - set(basis.tasks):
            tasks = ", ".join(basis.tasks)
            raise Refusal(f"This board has no task named {min(unknown)!r}. It has {tasks}.")
        picked = [task for task in basis.tasks if task in self.task]
        return picked if len(picked) < len(basis.tasks) else []


def require_sense(listing: Listing, board: Contents, query: Query) -> None:
    query.picked(board.basis)
    if query.as_of and listing.imported:
        raise Refusal("An imported table has no history, so it cannot be shown as of a date.")
    column = query.sort.removeprefix("-")
    if query.sort and column not in (*SORTS, *(SCORE + task for task in board.basis.tasks)):
        known = f"{', '.join(SORTS)} or {SCORE}TASK"
        raise Refusal(f"This board cannot be sorted by {column!r}. Sort by {known}.")


def select(listing: Listing, board: Contents, query: Query) -> list[Entry]:
    require_sense(listing, board, query)
    entries = _as_of(listing, board, query.as_of) if query.as_of else board.ranked
    if tasks := query.picked(board.basis):
        entries = _on_own_tasks(entries, board.basis, tasks)
    if not query.model_dump(exclude_defaults=True, exclude={"as_of", "task"}):
        return entries
    index = board.index if entries is board.ranked else Index(entries)
    passing, order = _passing(index, query), index.order(query.sort)
    return index.entries[order[passing[order]]].tolist()


def best(entries: list[Entry]) -> list[Entry]:
    """Those that share the highest ratio, on the reader's own tasks if they picked some."""
    values = [entry.own_ratio or entry.ratio for entry in entries]
    return list(compress(entries, map(max(values, default=0.0).__eq__, values)))


def _as_of(listing: Listing, board: Contents, day: date) -> list[Entry]:
    """Ranks follow from the ratios. Plausible ranks, PC1 and the average are only today's."""
    suite = SuiteVersion.objects.get(slug=listing.slug)
    then = visibility.ranked(suite, datetime.combine(day, time.max, UTC))
    keys = set(then.values_list("pk", flat=True))
    entries = [entry for key, entry in board.entries.items() if key in keys]
    ranks = ratios.ranks([entry.ratio for entry in entries])
    return [
        entry.model_copy(update=Place(rank)._asdict())
        for entry, rank in zip(entries, ranks, strict=True)
    ]


def _on_own_tasks(entries: list[Entry], basis: Basis, tasks: list[str]) -> list[Entry]:
    # The exact arithmetic of the official ratio is too slow to do for a whole board in a request.
    # Rounding restores its ties.
    table = as_matrix([basis.reference_scores, *(entry.scores for entry in entries)], tasks)
    logs = log_scores(table, basis.floor).mean(axis=1)
    values = np.exp(logs[1:] - logs[0]).round(10).tolist()
    own = [
        entry.model_copy(update={"own_ratio": value, "own_rank": rank})
        for entry, value, rank in zip(entries, values, ratios.ranks(values), strict=True)
    ]
    return sorted(own, key=attrgetter("own_rank"))


def _passing(index: Index, query: Query) -> NDArray[np.bool]:
    passing = np.ones(len(index.entries), bool)
    for word in set(query.search.casefold().split()):
        passing[passing] = [word in name for name in index.names[passing].tolist()]
    if query.min_size or query.max_size:
        sizes = between(query.min_size, query.max_size)
        passing &= (index.sizes >= sizes.start) & (index.sizes < sizes.stop)
    if query.licence:
        passing &= index.licences == np.array(query.licence.casefold(), object)
    if query.organisation:
        passing &= index.organisations == np.array(query.organisation, object)
    if query.since:
        passing &= index.days >= np.datetime64(query.since)
    return passing
