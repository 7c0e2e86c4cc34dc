"""What device time costs, at the operator's prices. No money changes hands here."""

from collections.abc import Iterable

from django.conf import settings
from pydantic import BaseModel, Field


class DeviceTime(BaseModel):
    hours: float = Field(description="Each GPU of a group counts.")
    price: float | None = Field(description="Null unless each kind of device in it has a price.")
    currency: str


def of(seconds_by_kind: Iterable[tuple[str, float]]) -> DeviceTime:
    parts = [(seconds / 3600, _an_hour_of(kind)) for kind, seconds in seconds_by_kind]
    prices = [hours * price for hours, price in parts if price is not None]
    return DeviceTime(
        hours=sum(hours for hours, _ in parts),
        price=sum(prices) if settings.HOUR_PRICES and len(prices) == len(parts) else None,
        currency=settings.CURRENCY,
    )


def _an_hour_of(kind: str) -> float | None:
    """The longest name that the kind contains decides, so that A100 is not priced as A10."""
    names = [name for name in settings.HOUR_PRICES if name.casefold() in kind.casefold()]
    return settings.HOUR_PRICES[max(names, key=len)] if names else None
