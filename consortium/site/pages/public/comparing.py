"""Two or more models of one board, side by side."""

from collections import Counter
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from consortium.boards import catalogue, comparing
from consortium.boards.catalogue import Listing
from consortium.boards.records import Basis, Entry
from consortium.site import charts
from consortium.site.boards import pictures
from consortium.site.routing import public_page
from consortium.site.templatetags.boards import address
from consortium.spec.errors import Refusal
from consortium.suites.sealing import sealed_tasks

MOST_SUGGESTIONS = 300
MOST_ASKED = 100


@public_page("compare/", "compare")
def compare(request: HttpRequest) -> HttpResponse:
    listings, slug = catalogue.listings(), request.GET.get("suite")
    listing = catalogue.find(slug, listings) if slug else catalogue.current(listings)
    board = catalogue.contents(listing) if listing else None
    if not listing or not board:
        return render(request, "site/boards/compare.html")

    entries, problem = _picked(listing, request.GET.getlist("model"))
    names = _names(entries)
    context: dict[str, Any] = {
        "listing": listing,
        "problem": problem,
        "picked": [(entry, names[entry.key]) for entry in entries],
        "has_room": len(entries) < comparing.MOST_MODELS,
        "suggestions": board.ranked[:MOST_SUGGESTIONS],
    }
    if len(entries) > 1:
        context |= _verdict(listing, entries, board.basis, names)
        if task := request.GET.get("task"):
            found = comparing.differences(listing, entries, task, request.user)
            context |= {
                "task": task,
                "page": Paginator(found, 20).get_page(request.GET.get("page")),
            }
    return render(request, "site/boards/compare.html", context, status=400 if problem else 200)


def _picked(listing: Listing, asked: list[str]) -> tuple[list[Entry], str]:
    """A name that cannot be added is reported, and the rest are still compared."""
    found: dict[str, Entry] = {}
    problems = []
    for name in filter(None, map(str.strip, asked[:MOST_ASKED])):
        try:
            entry = comparing.find(listing, name)
            found[entry.key] = entry
        except Refusal as refusal:
            problems.append(str(refusal))
            if len(problems) >= comparing.MOST_MODELS:
                break
    most = comparing.MOST_MODELS
    if len(found) > most:
        problems.append(
            f"At most {most} models can be compared at once, not {len(found)}. "
            f"The first {most} are shown."
        )
    return comparing.pick(listing, [*found][:most]), " ".join(problems)


def _names(entries: list[Entry]) -> dict[str, str]:
    """By key. Two results for one model are told apart by their ids."""
    counts = Counter(entry.model for entry in entries)
    return {e.key: e.model if counts[e.model] == 1 else f"{e.model} ({e.key})" for e in entries}


def _verdict(
    listing: Listing, entries: list[Entry], basis: Basis, names: dict[str, str]
) -> dict[str, Any]:
    verdict = comparing.compare(listing, entries)
    sealed = sealed_tasks().filter(suites__slug=listing.slug).values_list("name", flat=True)
    rows = [charts.Row(names[e.key], e.ratio, e.low, e.high, address(e, listing)) for e in entries]
    series = {names[e.key]: [e.scores[task] for task in basis.tasks] for e in entries}
    return {
        "verdict": verdict,
        "winners": [names[key] for key in verdict.winners],
        "tasks_won": sum(bool({*verdict.winners} & {*k}) for k in verdict.task_winners.values()),
        "leads": [(names[lead.rival], lead) for lead in verdict.leads],
        "steps": [(names[lead.ahead], names[lead.rival], lead) for lead in verdict.steps],
        "too_close": [names[lead.rival] for lead in verdict.leads if lead.clear is False],
        "reversals": {
            task: [names[key] for key in keys] for task, keys in verdict.reversals.items()
        },
        "tasks": [
            {
                "name": task,
                "cells": [(entry.scores[task], entry.key in keys) for entry in entries],
                "differing": (verdict.differing_items or {}).get(task),
                "sealed": task in sealed,
            }
            for task, keys in verdict.task_winners.items()
        ],
        "ratios": charts.intervals("Ratios", rows, charts.Axis("Ratio")),
        "profiles": charts.bars("Profiles", basis.tasks, series, pictures.SCORES),
    }
