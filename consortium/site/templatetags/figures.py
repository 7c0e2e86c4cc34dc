"""Numbers as pages write them. A missing one is a dash."""

from django import template

from consortium.site import charts

register = template.Library()

MISSING = "–"


@register.filter
def percent(share: float | None) -> str:
    return charts.percent(share) if isinstance(share, int | float) else MISSING


@register.filter
def duration(seconds: float | None) -> str:
    if not isinstance(seconds, int | float):
        return MISSING
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
