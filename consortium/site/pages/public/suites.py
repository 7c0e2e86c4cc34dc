"""Suite versions: the list of them, what each holds, and the method that all of them share."""

from typing import Any

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from consortium.boards import catalogue
from consortium.boards.catalogue import Contents
from consortium.members import bylaws
from consortium.site.boards import pictures
from consortium.site.routing import public_page
from consortium.stats import agreement, bootstrap, ratios
from consortium.suites import versions
from consortium.suites.models import SuiteVersion


@public_page("suites/", "suites")
def suites(request: HttpRequest) -> HttpResponse:
    released = SuiteVersion.objects.released().annotate(task_count=Count("entries"))
    by_slug = {version.slug: version for version in released}
    cards = [
        {"listing": each, "version": by_slug.get(each.slug), "board": catalogue.contents(each)}
        for each in catalogue.listings()
    ]
    context = {
        "versions": [card for card in cards if card["version"]],
        "tables": [card for card in cards if not card["version"]],
    }
    return render(request, "site/boards/suites.html", context)


@public_page("suites/<str:slug>/", "suite")
def suite(request: HttpRequest, slug: str) -> HttpResponse:
    listing = catalogue.find(slug)
    board = catalogue.contents(listing)
    version = None if listing.imported else SuiteVersion.objects.get(slug=slug)
    tasks = {task.name: task for task in version.ordered_tasks()} if version else {}
    reference = board.basis.reference_scores if board else {}
    names = board.basis.tasks if board else tasks
    context = {
        "listing": listing,
        "version": version,
        "tasks": [(name, tasks.get(name), reference.get(name)) for name in names],
        "least_models": agreement.MIN_MODELS,
    }
    return render(request, "site/boards/suite.html", context | (_findings(board) if board else {}))


def _findings(board: Contents) -> dict[str, Any]:
    return {
        "board": board,
        "ceiling": ratios.ceiling(board.basis.reference_scores, board.basis.floor),
        "agreement_maps": pictures.agreement_maps(board),
        "components": pictures.components(board),
        "spread": pictures.spread(board),
        "sizes": board.frontier and pictures.size_against_ratio(board),
    }


@public_page("method/", "method")
def method(request: HttpRequest) -> HttpResponse:
    context = {
        "version": versions.named_or_current(request.GET.get("suite")),
        "bylaws": bylaws.current(),
        "replicates": bootstrap.REPLICATES,
        "default_floor": ratios.DEFAULT_FLOOR,
    }
    return render(request, "site/boards/method.html", context)
