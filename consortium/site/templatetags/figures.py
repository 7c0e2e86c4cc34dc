"""Numbers as pages write them. A missing one is a dash."""

from datetime import datetime

from django import template
from django.utils import timezone

from consortium.runs.prices import DeviceTime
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


@register.filter
def seconds_until(moment: datetime) -> float:
    return max(0, (moment - timezone.now()).total_seconds())


@register.filter
def signed_percent(share: float | None) -> str:
    return f"{share:+.1%}".replace("-", "−") if isinstance(share, int | float) else MISSING


@register.filter
def points(share: float | None) -> str:
    return f"{100 * share:.1f} points" if isinstance(share, int | float) else MISSING


@register.filter
def fixed(value: float | None, places: int) -> str:
    """Django's `floatformat` rounds halves up, and so would differ from charts and commands."""
    return f"{value:z.{places}f}" if isinstance(value, int | float) else MISSING


@register.filter
def amount(value: float) -> str:
    return f"{value:.2f}".rstrip("0").removesuffix(".")


@register.filter
def grouped(value: float | None) -> str:
    return f"{value:,.2f}" if isinstance(value, int | float) else MISSING


@register.filter
def device_time(time: DeviceTime) -> str:
    price = "" if time.price is None else f" ({grouped(time.price)} {time.currency})"
    return f"{duration(3600 * time.hours)} of device time{price}"
