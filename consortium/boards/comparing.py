"""Entries of one board side by side, down to the items that they differ on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from consortium.boards import catalogue, summaries
from consortium.boards.catalogue import Contents, Listing, Unknown
from consortium.boards.models import Summary
from consortium.boards.records import Entry
from consortium.results.models import Result
from consortium.spec.errors import Refusal
from consortium.spec.items import Item
from consortium.stats import bootstrap, comparison
from consortium.suites import store
from consortium.suites.models import Task

MOST_MODELS = 6


@dataclass(frozen=True)
class Lead:
    """The leader's ratio over a rival's, with its 95% interval from their paired replicates."""

    rival: str
    quotient: float
    low: float | None
    high: float | None
    clear: bool | None


@dataclass(frozen=True)
class Verdict:
    """Models go by their entries' keys. An imported table has no items to differ on."""

    entries: list[Entry]
    winners: list[str]
    decision: Literal["unanimous", "split", "tie"]
    task_winners: dict[str, list[str]]
    reversals: dict[str, list[str]]
    leads: list[Lead]
    differing_items: dict[str, int] | None


@dataclass(frozen=True)
class Difference:
    """An item, by its position in the test split, and the keys of those that got it right."""

    position: int
    item: Item
    right: list[str]


def pick(listing: Listing, names: Sequence[str]) -> list[Entry]:
    """Entries by result id or model name, best first. A name means its best commit on the board."""
    board = _board(listing)
    picked = {}
    for name in filter(None, map(str.strip, names)):
        named = (entry for entry in board.ranked if entry.model.casefold() == name.casefold())
        if not (entry := board.entries.get(name) or next(named, None)):
            raise Unknown(
                f"{name!r} is not on the board of {listing.title}. Only models of one suite "
                "version can be compared."
            )
        picked[entry.key] = entry
    if len(picked) > MOST_MODELS:
        raise Refusal(f"At most {MOST_MODELS} models can be compared at once, not {len(picked)}.")
    return sorted(picked.values(), key=lambda entry: (-entry.ratio, entry.model, entry.key))


def compare(listing: Listing, entries: list[Entry]) -> Verdict:
    basis = _board(listing).basis
    scores = {entry.key: entry.scores for entry in entries}
    found = comparison.compare(scores, basis.reference_scores, basis.floor)
    counts = None
    if not listing.imported:
        differing = _differing(entries)
        counts = {task: len(differing[task]) for task in basis.tasks}
    return Verdict(
        entries=entries,
        winners=found.winners,
        decision=found.decision,
        task_winners={task: found.task_winners[task] for task in basis.tasks},
        reversals=found.reversals,
        leads=_leads(listing, entries),
        differing_items=counts,
    )


def differences(listing: Listing, entries: list[Entry], task_name: str) -> list[Difference]:
    if listing.imported:
        raise Refusal("An imported table has no items to compare.")
    if len(entries) < 2:
        raise Refusal("A comparison needs at least two models.")
    if not (task := Task.objects.filter(suites__slug=listing.slug, name=task_name).first()):
        raise Unknown(f"{listing.title} has no task named {task_name!r}.")
    items = store.items(task, "test")
    return [
        Difference(at, items[at], right) for at, right in _differing(entries)[task.name].items()
    ]


def _board(listing: Listing) -> Contents:
    if board := catalogue.contents(listing):
        return board
    raise Unknown(f"{listing.title} has no results yet.")


def _leads(listing: Listing, entries: list[Entry]) -> list[Lead]:
    rows = Summary.objects.filter(board__slug=listing.slug, key__in=[each.key for each in entries])
    stored = rows.values_list("key", "replicates")
    replicates = {key: bootstrap.unpack(packed) for key, packed in stored if packed is not None}
    leader, *rivals = entries
    leads = []
    for rival in rivals:
        quotient = leader.ratio / rival.ratio
        if replicates:
            span = bootstrap.paired_interval(
                replicates[leader.key], replicates[rival.key], quotient
            )
            leads.append(Lead(rival.key, quotient, span.low, span.high, clear=span.low > 1))
        else:
            leads.append(Lead(rival.key, quotient, None, None, None))
    return leads


def _differing(entries: list[Entry]) -> dict[str, dict[int, list[str]]]:
    results = Result.objects.in_bulk(entry.key for entry in entries)
    marks = {
        entry.key: summaries.marks_by_task(results[entry.key].gradings.select_related("run__task"))
        for entry in entries
    }
    return {
        task: comparison.differing_items({key: tasks[task] for key, tasks in marks.items()})
        for task in entries[0].scores
    }
