"""From the query in a board's address to what its template shows."""

from typing import Any

from django.core.paginator import Paginator
from django.http import QueryDict
from django.utils.html import format_html_join
from django.utils.http import urlencode
from pydantic import ValidationError

from consortium.boards import selection
from consortium.boards.catalogue import Contents, Listing
from consortium.boards.records import Entry
from consortium.site import charts
from consortium.site.boards.columns import VIEWS, Column, columns
from consortium.site.charts.axes import Scale
from consortium.site.charts.rows import whisker
from consortium.spec.errors import Refusal
from consortium.spec.records import explain

PAGE_SIZE = 50
BUDGETS = (200 * 10**6, 10**9, 3 * 10**9, 8 * 10**9, 15 * 10**9, 35 * 10**9)
_FOLDED = {"min_size", "licence", "organisation", "since", "as_of", "task"}
_FIRST_ASCENDING = {"rank", "model", "licence", "organisation", "outlier"}


def context(listing: Listing, board: Contents, asked: QueryDict) -> dict[str, Any]:
    """A query that makes no sense gives the whole board, a `problem`, and the form as typed."""
    given = {name: asked[name] for name in selection.Query.model_fields if asked.get(name)}
    try:
        query = selection.Query.model_validate(given | {"task": asked.getlist("task")})
        entries, problem = selection.select(listing, board, query), ""
    except (ValidationError, Refusal) as error:
        query, entries = selection.Query(), board.ranked
        problem = f"{explain(error)}." if isinstance(error, ValidationError) else str(error)

    chosen = query.model_dump(exclude_defaults=True)
    view = asked["view"] if asked.get("view") in VIEWS else ""
    page = Paginator(entries, PAGE_SIZE).get_page(asked.get("page"))
    own_tasks = query.picked(board.basis)
    extra = columns(str(view), board)
    ends = [end for e in page for end in (e.ratio, e.low, e.high) if end is not None]
    scale = Scale(charts.Axis("Ratio", include=(1.0,)), ends) if not view and ends else None
    sort = query.sort or ("-own_ratio" if own_tasks else "rank")
    fixed = [Column("rank", "Rank"), Column("model", "Model"), Column("ratio", "Ratio")]
    fixed.append(Column("own_ratio", "Your ratio"))
    return {
        "board": board,
        "asked": asked,
        "query": query,
        "problem": problem,
        "unfolded": bool(problem) and bool(_FOLDED & set(given)),
        "folded_count": len(_FOLDED & set(chosen)),
        "narrowed": bool(set(chosen) - {"sort"}),
        "own_tasks": own_tasks,
        "download_query": f"?{urlencode(chosen, doseq=True)}" if chosen else "",
        "budgets": [charts.count(budget) for budget in BUDGETS],
        "winners": selection.best(entries) if query.max_size else [],
        "by_budget": _by_budget(board.frontier),
        "view": view,
        "views": VIEWS,
        "page": page,
        "scale": scale,
        "headings": {column.name: _heading(column, sort) for column in fixed},
        "extra_headings": [_heading(column, sort) for column in extra],
        "has_intervals": any(entry.low is not None for entry in page),
        "has_rank_ranges": any(entry.best_rank for entry in page),
        "has_floored": any(entry.floored for entry in page),
        "rows": _rows(list(page), board, extra, scale),
    }


def _heading(column: Column, sort: str) -> dict[str, Any]:
    """A first click puts the best on top, and a second turns the order round."""
    state = {column.name: "ascending", f"-{column.name}": "descending"}.get(sort)
    ascending = state == "descending" if state else column.name in _FIRST_ASCENDING
    return {"column": column, "state": state, "sort": ("" if ascending else "-") + column.name}


def _rows(
    entries: list[Entry], board: Contents, extra: list[Column], scale: Scale | None
) -> list[dict[str, Any]]:
    return [
        {
            "entry": entry,
            "has_twin": board.commits[entry.model] > 1,
            "is_reference": entry.model == board.basis.reference and entry.ratio == 1,
            "picture": scale and whisker(scale, entry.ratio, entry.low, entry.high, 1),
            "cells": format_html_join(
                "",
                '<td class="extra {}">{}</td>',
                (("number" if c.numeric else "nowrap", c.text(entry)) for c in extra),
            ),
        }
        for entry in entries
    ]


def _by_budget(frontier: list[Entry]) -> list[tuple[str, Entry]]:
    """The best model within each budget, leaving out a budget that buys nothing better."""
    found: dict[str, tuple[str, Entry]] = {}
    for budget in BUDGETS:
        if within := [entry for entry in frontier if (entry.parameters or 0) <= budget]:
            found.setdefault(within[-1].key, (charts.count(budget), within[-1]))
    return list(found.values()) if len(found) > 1 else []
