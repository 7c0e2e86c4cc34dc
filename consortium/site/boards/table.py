"""From the query in a board's address to what its template shows."""

from functools import lru_cache
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.http import QueryDict
from django.template.loader import get_template
from django.utils.http import urlencode
from django.utils.safestring import SafeString
from pydantic import ValidationError

from consortium.boards import selection
from consortium.boards.catalogue import Contents, Listing
from consortium.boards.records import Entry
from consortium.boards.sizes import between
from consortium.site import charts
from consortium.site.boards.columns import VIEWS, Column, columns
from consortium.site.charts.axes import Scale
from consortium.site.charts.rows import whisker
from consortium.spec.errors import Refusal

PAGE_SIZE = 50
WINNERS_NAMED = 3
BUDGETS = (200 * 10**6, 10**9, 3 * 10**9, 8 * 10**9, 15 * 10**9, 35 * 10**9)
_FOLDED = {"min_size", "licence", "organisation", "since", "as_of", "task"}
_FIRST_ASCENDING = {"rank", "model", "licence", "organisation", "outlier"}
_LABELS = {
    "max_size": "Size up to",
    "min_size": "Size from",
    "since": "Published since",
    "as_of": "As it stood on",
}
# What the next page of a board is asked with, beside the ticks.
_KEPT = (*selection.Query.model_fields, "view")
MOST_TICKS = 100


class _Shape(NamedTuple):
    """All that a row depends on, beside its entry. The listing's stamp stands for the board."""

    listing: Listing
    view: str
    span: tuple[float, float] | None
    has_intervals: bool
    has_rank_ranges: bool


def context(listing: Listing, board: Contents, asked: QueryDict) -> dict[str, Any]:
    """A filter that makes no sense is left out, and is shown as typed beside its `problem`."""
    query, faults = _query(listing, board, asked)
    entries = selection.select(listing, board, query)
    contenders = entries if query.sort else entries[:WINNERS_NAMED]
    chosen = query.model_dump(exclude_defaults=True)
    view = asked["view"] if asked.get("view") in VIEWS else ""
    page = Paginator(entries, PAGE_SIZE).get_page(asked.get("page"))
    own_tasks = query.picked(board.basis)
    extra = columns(str(view), board)
    ends = [end for e in page for end in (e.ratio, e.low, e.high) if end is not None]
    span = (min(ends), max(ends)) if not view and ends else None
    ticked = list(dict.fromkeys(asked.getlist("model")))[:MOST_TICKS]
    shape = _Shape(
        listing,
        str(view),
        span,
        has_intervals=any(entry.low is not None for entry in page),
        has_rank_ranges=any(entry.best_rank for entry in page),
    )
    sort = query.sort or ("-own_ratio" if own_tasks else "rank")
    fixed = [Column("rank", "Rank"), Column("model", "Model"), Column("ratio", "Ratio")]
    fixed.append(Column("own_ratio", "Your ratio"))
    return {
        "board": board,
        "asked": asked,
        "query": query,
        "problem": " ".join(faults.values()),
        "unfolded": bool(_FOLDED & set(faults)),
        "folded_count": len(_FOLDED & set(chosen)),
        "narrowed": bool(set(chosen) - {"sort"}),
        "own_tasks": own_tasks,
        "download_query": f"?{urlencode(chosen, doseq=True)}" if chosen else "",
        "budgets": [charts.count(budget) for budget in BUDGETS],
        "winners": selection.best(contenders)[:WINNERS_NAMED] if query.max_size else [],
        "by_budget": _by_budget(board.frontier),
        "view": view,
        "views": VIEWS,
        "page": page,
        "scale": span and _scale(span),
        "shape": shape,
        "kept": [(name, each) for name in _KEPT for each in asked.getlist(name) if each],
        "ticked": ticked,
        "ticked_elsewhere": sorted(set(ticked) - {entry.key for entry in page}),
        "headings": {column.name: _heading(column, sort) for column in fixed},
        "extra_headings": [_heading(column, sort) for column in extra],
        "has_doubts": any(entry.audit_state in ("unchecked", "disputed") for entry in page),
        "has_floored": any(entry.floored for entry in page),
        "rows": _rows(list(page), board, shape, ticked, is_own=bool(own_tasks or query.as_of)),
    }


def _query(
    listing: Listing, board: Contents, asked: QueryDict
) -> tuple[selection.Query, dict[str, str]]:
    """With the reason for each part that is left out of it."""
    given: dict[str, Any] = {name: asked.get(name) for name in selection.Query.model_fields}
    given["task"], faults = asked.getlist("task"), {}
    for name in filter(given.get, given):
        try:
            alone = selection.Query.model_validate({name: given[name]})
            selection.require_sense(listing, board, alone)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            faults[name] = f"{_LABELS.get(name, name.capitalize())}: {cause}."
        except Refusal as refusal:
            faults[name] = str(refusal)
    sound = {name: value for name, value in given.items() if value and name not in faults}
    return selection.Query.model_validate(sound), faults


def _heading(column: Column, sort: str) -> dict[str, Any]:
    """A first click puts the best on top, and a second turns the order round."""
    state = {column.name: "ascending", f"-{column.name}": "descending"}.get(sort)
    ascending = state == "descending" if state else column.name in _FIRST_ASCENDING
    return {"column": column, "state": state, "sort": ("" if ascending else "-") + column.name}


def _scale(span: tuple[float, float]) -> Scale:
    return Scale(charts.Axis("Ratio", include=(1.0,)), span)


@lru_cache(maxsize=64)
def _drawn(shape: _Shape) -> dict[tuple[str, bool], str]:
    """Rows that were drawn in this shape, by key and tick. Drawing is most of a page's time."""
    return {}


def _rows(
    entries: list[Entry], board: Contents, shape: _Shape, ticked: list[str], *, is_own: bool
) -> SafeString:
    """The entries of an `own` board are made for one reader, so their rows are not kept."""
    drawn = {} if is_own else _drawn(shape)
    if missing := [entry for entry in entries if (entry.key, entry.key in ticked) not in drawn]:
        row, extra = get_template("site/boards/row.html"), columns(shape.view, board)
        scale = shape.span and _scale(shape.span)
        for entry in missing:
            facts = {
                "entry": entry,
                "shape": shape,
                "is_ticked": entry.key in ticked,
                "has_twin": board.commits[entry.model] > 1,
                "is_reference": entry.model == board.basis.reference and entry.ratio == 1,
                "picture": scale and whisker(scale, entry.ratio, entry.low, entry.high, 1),
                "cells": [(column.numeric, column.text(entry)) for column in extra],
            }
            drawn[entry.key, entry.key in ticked] = row.render(facts)
    return SafeString("".join(drawn[entry.key, entry.key in ticked] for entry in entries))


def _by_budget(frontier: list[Entry]) -> list[tuple[str, Entry]]:
    """The best model within each budget, leaving out a budget that buys nothing better."""
    found: dict[str, tuple[str, Entry]] = {}
    for budget in BUDGETS:
        sizes = between(None, budget)
        if within := [entry for entry in frontier if (entry.parameters or 0) in sizes]:
            found.setdefault(within[-1].key, (charts.count(budget), within[-1]))
    return list(found.values()) if len(found) > 1 else []
