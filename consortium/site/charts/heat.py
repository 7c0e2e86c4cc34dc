"""A table of correlations, shaded by their size."""

from collections.abc import Sequence

from django.template.loader import render_to_string
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

_SHADES = 10


def heat_map(
    title: str, labels: Sequence[str], values: Sequence[Sequence[float | None]]
) -> SafeString:
    """`values` is square and runs from -1 to 1. Its rows and columns both go by `labels`."""
    rows = [
        (label, format_html_join("", '<td class="{}">{}</td>', map(_cell, row)))
        for label, row in zip(labels, values, strict=True)
    ]
    return render_to_string("site/charts/heat.html", {"title": title, "rows": rows})


def _cell(value: float | None) -> tuple[str, str]:
    if value is None:
        return "muted", "–"
    shade = "against" if value < 0 else f"shade-{round(value * _SHADES)}"
    return shade, f"{value:z.2f}".replace("0.", ".").replace("1.00", "1")
