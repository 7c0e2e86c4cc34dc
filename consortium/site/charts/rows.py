"""Charts with a row for each thing. Each is a real table, with its picture in one column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from consortium.site.charts.axes import Axis, Scale


@dataclass(frozen=True)
class Row:
    label: str
    value: float
    low: float | None = None
    high: float | None = None
    url: str = ""


def intervals(
    title: str, rows: Sequence[Row], axis: Axis, baseline: float | None = None
) -> SafeString:
    """A dot and its interval for each row. `baseline`, such as the reference's 1, is dashed."""
    if not rows:
        return render_to_string("site/charts/figure.html", {"title": title})
    values = [value for row in rows for value in (row.value, row.low, row.high, baseline)]
    scale = Scale(axis, [value for value in values if value is not None])
    drawn = [
        {
            "label": row.label,
            "url": row.url,
            "pictures": [whisker(scale, row.value, row.low, row.high, baseline)],
            "texts": [axis.text(row.value)],
            "interval": row.low is not None
            and row.high is not None
            and f"{axis.text(row.low)} to {axis.text(row.high)}",
        }
        for row in rows
    ]
    context = {"title": title, "scale": scale, "rows": drawn, "names": [axis.label]}
    return render_to_string("site/charts/rows.html", context)


def bars(
    title: str, labels: Sequence[str], series: Mapping[str, Sequence[float | None]], axis: Axis
) -> SafeString:
    """A bar from zero for each label and series. A series has a value, or None, for each label."""
    values = [value for each in series.values() for value in each if value is not None]
    if not values:
        return render_to_string("site/charts/figure.html", {"title": title})
    scale = Scale(axis, [0.0, *values])
    drawn = [
        {
            "label": label,
            "pictures": [_bar(scale, value, index) for index, value in enumerate(row)],
            "texts": ["–" if value is None else axis.text(value) for value in row],
        }
        for label, row in zip(labels, zip(*series.values(), strict=True), strict=True)
    ]
    context = {"title": title, "scale": scale, "rows": drawn, "names": list(series)}
    return render_to_string("site/charts/rows.html", context)


def whisker(
    scale: Scale, value: float, low: float | None, high: float | None, baseline: float | None
) -> SafeString:
    """One row's picture. It holds only numbers, and a board draws one for each model."""
    parts = []
    if baseline is not None:
        at = scale.at(baseline)
        parts.append(f'<line class="mark" x1="{at}" x2="{at}" y2="100%"/>')
        parts.append(f'<line class="stem" x1="{at}" x2="{scale.at(value)}" y1="50%" y2="50%"/>')
    if low is not None and high is not None:
        ends = f'x1="{scale.at(low)}" x2="{scale.at(high)}"'
        parts.append(f'<line class="span" {ends} y1="50%" y2="50%"/>')
    parts.append(f'<circle cx="{scale.at(value)}" cy="50%" r="3.5"/>')
    return SafeString(f'<svg class="whisker" aria-hidden="true">{"".join(parts)}</svg>')


def _bar(scale: Scale, value: float | None, series: int) -> SafeString:
    start, end = sorted((scale.position(0), scale.position(value or 0)))
    return format_html(
        '<svg class="bar series-{}" aria-hidden="true">'
        '<rect x="{}%" width="{}%" height="100%" rx="2"/></svg>',
        series,
        start,
        round(end - start, 2),
    )
