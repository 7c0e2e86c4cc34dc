"""How a board's figures are written, on its own pages and on others."""

from typing import Any

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils.html import format_html

from consortium.boards import catalogue
from consortium.boards.records import Entry
from consortium.results.models import Result
from consortium.results.status import Status
from consortium.site import charts
from consortium.site.boards import pictures
from consortium.site.templatetags.figures import MISSING

register = template.Library()


@register.filter
def figure(value: float | None) -> str:
    return MISSING if value is None else charts.number(value)


@register.filter
def change(value: float | None) -> str:
    return MISSING if value is None else f"{value:+z.1%}"


@register.filter
def size(parameters: int | None) -> str:
    return MISSING if parameters is None else charts.count(parameters)


@register.filter
def interval(entry: Entry) -> str:
    return "" if entry.low is None else f"{figure(entry.low)}–{figure(entry.high)}"


@register.filter
def plausible_ranks(entry: Entry) -> str:
    if entry.best_rank == entry.worst_rank:
        return str(entry.best_rank or MISSING)
    return f"{entry.best_rank}–{entry.worst_rank}"


@register.filter
def tone(status: Status) -> str:
    return "good" if status.is_ranked else "warn" if status.stands or status.see else "bad"


@register.filter
def badge(status: Status) -> str:
    return format_html('<span class="badge {}">{}</span>', tone(status), status.label)


@register.filter
def address(entry: Entry, listing: catalogue.Listing) -> str:
    """Its result's page; for an imported row, which has none, its model's."""
    if entry.result_id:
        return reverse("result", args=[entry.result_id])
    return reverse("model", args=[entry.model], query={"suite": listing.slug})


@register.inclusion_tag("site/boards/figures.html")
def result_figures(result: Result) -> dict[str, Any]:
    entry = catalogue.entry_of(result)
    board = catalogue.contents(catalogue.find(result.suite.slug))
    if not entry or not board:
        return {"result": result}
    return entry_figures(entry, board)


@register.inclusion_tag("site/boards/figures.html")
def entry_figures(entry: Entry, board: catalogue.Contents) -> dict[str, Any]:
    return {
        "entry": entry,
        "basis": board.basis,
        "models": len(board.ranked),
        "profile": pictures.profile(entry, board.basis),
    }


@register.inclusion_tag("site/results/program.html")
def how_to_get_the_program() -> dict[str, str]:
    return {"source": settings.SOURCE_URL}
