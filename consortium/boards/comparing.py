"""Entries of one board side by side, down to the items that they differ on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from consortium.boards import catalogue, summaries
from consortium.boards.catalogue import Contents, Listing, Unknown
from consortium.boards.models import Summary
from consortium.boards.records import Entry
from consortium.results.models import Result
from consortium.spec.errors import Refusal
from consortium.spec.items import Item
from consortium.stats import bootstrap, comparison
from consortium.suites import sealing, store
from consortium.suites.models import Task

MOST_MODELS = 6


@dataclass(frozen=True)
class Lead:
    """One ratio over a rival's, with its 95% interval from their paired replicates."""

    rival: str
    quotient: float
    low: float | None
    high: float | None
    clear: bool | None
    ahead: str


@dataclass(frozen=True)
class Verdict:
    """Models go by their entries' keys. An imported table has no items to differ on.

    `leads` are the leader's over each rival, and `steps` each further model's over the next. A
    result that no longer stands is among `entries`, but takes no part: it is `set_aside`.
    """

    entries: list[Entry]
    winners: list[str]
    decision: Literal["unanimous", "split", "tie", "none"]
    task_winners: dict[str, list[str]]
    reversals: dict[str, list[str]]
    leads: list[Lead]
    differing_items: dict[str, int] | None
    steps: list[Lead]
    set_aside: list[str]


@dataclass(frozen=True)
class Difference:
    """An item, by its position in the test split, and the keys of those that got it right."""

    position: int
    item: Item
    right: list[str]


def find(listing: Listing, name: str) -> Entry:
    """A model's name means its best commit on the board. Its owner can be left out."""
    board, wanted = _board(listing), name.casefold()
    if entry := board.entries.get(name):
        return entry
    for entries in (board.ranked, board.entries.values()):
        for fits in (wanted.__eq__, lambda model: model.endswith(f"/{wanted}")):
            found = [entry for entry in entries if fits(entry.model.casefold())]
            models = list({entry.model.casefold(): entry.model for entry in found}.values())
            if len(models) > 1:
                raise Refusal(f"{name!r} could be {' or '.join(models[:5])}. Give the whole name.")
            if found:
                return found[0]
    alike = dict.fromkeys(each.model for each in board.ranked if wanted in each.model.casefold())
    advice = "Only models of one suite version can be compared."
    advice = f"Did you mean {' or '.join([*alike][:3])}?" if alike else advice
    raise Unknown(f"{name!r} is not on the board of {listing.title}. {advice}")


def pick(listing: Listing, names: Sequence[str]) -> list[Entry]:
    """Entries by result id or model name, best first."""
    found = (find(listing, name) for name in map(str.strip, names) if name)
    picked = {entry.key: entry for entry in found}
    if len(picked) > MOST_MODELS:
        raise Refusal(f"At most {MOST_MODELS} models can be compared at once, not {len(picked)}.")
    return sorted(picked.values(), key=lambda entry: (-entry.ratio, entry.model, entry.key))


def compare(listing: Listing, entries: list[Entry]) -> Verdict:
    if len(entries) < 2:
        raise Refusal("A comparison needs at least two models.")
    basis, counts = _board(listing).basis, None
    if not listing.imported:
        differing = _differing(entries)
        counts = {task: len(differing[task]) for task in basis.tasks if task in differing}
    aside = [entry.key for entry in entries if entry.status and not entry.status.stands]
    rivals = [entry for entry in entries if entry.key not in aside]
    if len(rivals) < 2:
        return Verdict(entries, [], "none", {t: [] for t in basis.tasks}, {}, [], counts, [], aside)
    scores = {entry.key: entry.scores for entry in rivals}
    found = comparison.compare(scores, basis.reference_scores, basis.floor)
    leader, *rest = rivals
    return Verdict(
        entries=entries,
        winners=found.winners,
        decision=found.decision,
        task_winners={task: found.task_winners[task] for task in basis.tasks},
        reversals=found.reversals,
        leads=[_lead(listing, leader, rival) for rival in rest],
        differing_items=counts,
        steps=[_lead(listing, *pair) for pair in pairwise(rest)],
        set_aside=aside,
    )


def differences(
    listing: Listing, entries: list[Entry], task_name: str, reader: sealing.Reader = None
) -> list[Difference]:
    if listing.imported:
        raise Refusal("An imported table has no items to compare.")
    if len(entries) < 2:
        raise Refusal("A comparison needs at least two models.")
    if not (task := Task.objects.filter(suites__slug=listing.slug, name=task_name).first()):
        raise Unknown(f"{listing.title} has no task named {task_name!r}.")
    if not task.spec.definition.scoring.right_or_wrong:
        raise Refusal(f"{task} is a text task, whose items are not right or wrong.")
    items = store.items(task, "test", reader)
    return [
        Difference(at, items[at], right) for at, right in _differing(entries)[task.name].items()
    ]


def _board(listing: Listing) -> Contents:
    if board := catalogue.contents(listing):
        return board
    raise Unknown(f"{listing.title} has no results yet.")


def _lead(listing: Listing, ahead: Entry, rival: Entry) -> Lead:
    rows = Summary.objects.filter(board__slug=listing.slug, key__in=[ahead.key, rival.key])
    stored = rows.values_list("key", "replicates")
    replicates = {key: bootstrap.unpack(packed) for key, packed in stored if packed is not None}
    quotient = ahead.ratio / rival.ratio
    if len(replicates) < 2:
        return Lead(rival.key, quotient, None, None, None, ahead.key)
    span = bootstrap.paired_interval(replicates[ahead.key], replicates[rival.key], quotient)
    return Lead(rival.key, quotient, span.low, span.high, span.low > 1, ahead.key)


def _differing(entries: list[Entry]) -> dict[str, dict[int, list[str]]]:
    results = Result.objects.in_bulk(entry.key for entry in entries)
    grades = {
        entry.key: summaries.grades_by_task(results[entry.key].base_gradings()) for entry in entries
    }
    return {
        task: comparison.differing_items({key: tasks[task] for key, tasks in grades.items()})
        for task in grades[entries[0].key]
    }
