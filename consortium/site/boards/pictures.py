"""The pictures of a board: a model's profile, size against ratio, and how the tasks agree."""

import math

from django.utils.safestring import SafeString

from consortium.boards.catalogue import Contents
from consortium.boards.records import Basis, Entry
from consortium.site import charts
from consortium.site.charts import Axis, Point, Series
from consortium.stats.agreement import COMPONENTS, Agreement

MOST_POINTS = 300
SCORES = Axis("Score", charts.percent)


def profile(entry: Entry, basis: Basis) -> SafeString:
    tables = {
        "Trained" if entry.direct_scores else entry.model: entry.scores,
        "Direct, before training": entry.direct_scores,
        f"The reference, {basis.reference}": basis.reference_scores,
    }
    series = {name: [row[task] for task in basis.tasks] for name, row in tables.items() if row}
    return charts.bars("Scores, task by task", basis.tasks, series, SCORES)


def size_against_ratio(board: Contents) -> SafeString:
    leaders = board.frontier
    keys = {entry.key for entry in leaders}
    rest = [entry for entry in board.ranked if entry.parameters and entry.key not in keys]
    shown = rest[:: math.ceil(len(rest) / MOST_POINTS) or 1]
    others = "Others" if len(shown) == len(rest) else f"{len(shown)} of {len(rest):,} others"
    series = [
        Series(name, [Point(e.parameters or 0, e.ratio, e.model, e.low, e.high) for e in group])
        for name, group in (("Best for its size", leaders), (others, shown))
        if group
    ]
    x = Axis("Parameters", charts.count, log=True)
    return charts.scatter("Ratio against size", series, x, Axis("Ratio"))


def agreement_maps(board: Contents) -> list[SafeString]:
    return [
        charts.heat_map(f"{name}: mean tau {found.mean_tau:.2f}", board.basis.tasks, found.taus)
        for name, found in _agreements(board).items()
    ]


def components(board: Contents) -> SafeString:
    series = {name: found.explained for name, found in _agreements(board).items()}
    most = min(map(len, series.values()), default=COMPONENTS)
    return charts.bars(
        "Variance explained by the principal components",
        [f"PC{number}" for number in range(1, most + 1)],
        {name: shares[:most] for name, shares in series.items()},
        Axis("Share of the variance", charts.percent),
    )


def spread(board: Contents) -> SafeString:
    shares = board.diagnostics.spread_shares or ()
    pairs = sorted(zip(shares, board.basis.tasks, strict=False), reverse=True)
    return charts.bars(
        "Each task's share of the spread",
        [task for _, task in pairs],
        {"Share": [share for share, _ in pairs]},
        Axis("Share of the variance of the log ratio", charts.percent),
    )


def _agreements(board: Contents) -> dict[str, Agreement]:
    found = {"Trained": board.diagnostics.trained, "Direct": board.diagnostics.direct}
    if "direct_scores" not in board.filled:
        found = {"As given": board.diagnostics.trained}
    return {name: agreement for name, agreement in found.items() if agreement}
