"""Charts with two axes: lines and scatter plots, each with its table folded beneath it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from consortium.site.charts.axes import Axis, Scale, Value


@dataclass(frozen=True)
class Point:
    """`low` and `high` bound `y`. A `marked` point is ringed; let its label say why."""

    x: Value
    y: float
    label: str = ""
    low: float | None = None
    high: float | None = None
    marked: bool = False


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]


def lines(title: str, series: Sequence[Series], x: Axis, y: Axis) -> SafeString:
    return _plane(title, series, x, y, joined=True)


def scatter(title: str, series: Sequence[Series], x: Axis, y: Axis) -> SafeString:
    return _plane(title, series, x, y, joined=False)


def _plane(title: str, series: Sequence[Series], x: Axis, y: Axis, *, joined: bool) -> SafeString:
    points = [point for each in series for point in each.points]
    if not points:
        return render_to_string("site/charts/figure.html", {"title": title})
    heights = [value for p in points for value in (p.y, p.low, p.high) if value is not None]
    across, up = Scale(x, [point.x for point in points]), Scale(y, heights, downwards=True)
    drawn = [
        {
            "name": each.name,
            "path": joined
            and " ".join(f"{across.position(p.x):g},{up.position(p.y):g}" for p in each.points),
            "points": [_placed(point, across, up) for point in each.points],
        }
        for each in series
    ]
    context = {
        "title": title,
        "x": across,
        "y": up,
        "series": drawn,
        "names": [each.name for each in series],
        "has_labels": any(point.label for point in points),
        "has_intervals": any(point.low is not None for point in points),
    }
    return render_to_string("site/charts/plane.html", context)


def _placed(point: Point, across: Scale, up: Scale) -> dict[str, Any]:
    placed = {
        "label": point.label,
        "marked": point.marked,
        "x": across.at(point.x),
        "y": up.at(point.y),
        "x_text": across.axis.text(point.x),
        "y_text": up.axis.text(point.y),
    }
    if point.low is None or point.high is None:
        return placed
    interval = f"{up.axis.text(point.low)} to {up.axis.text(point.high)}"
    return placed | {"low": up.at(point.low), "high": up.at(point.high), "interval": interval}
