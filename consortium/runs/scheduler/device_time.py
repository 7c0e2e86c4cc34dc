"""How long attempts have held their devices. Fair shares and the ledger count alike.

An attempt's clock runs from its claim until its worker was last heard, so the wait for a lost
worker's lease is nobody's time. Each GPU of a group counts.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet, Sum, Value
from django.db.models.functions import Greatest, Least

from consortium.runs.models import Attempt


def within(attempts: QuerySet[Attempt], since: datetime, until: datetime) -> QuerySet[Attempt]:
    recent = attempts.filter(Q(ended_at=None) | Q(ended_at__gt=since))  # This has an index.
    return recent.filter(heard_at__gt=since, started_at__lt=until).order_by()


def seconds_by(
    attempts: QuerySet[Attempt], since: datetime, until: datetime, *fields: Any
) -> Iterator[tuple[tuple[Any, ...], float]]:
    """Device-seconds within a period, by the values of these fields, which may come repeatedly."""
    start = Greatest("started_at", Value(since))
    # The server's clock may have been set back meanwhile.
    end = Greatest(Least("heard_at", Value(until)), start)
    rows = within(attempts, since, until).values_list(*fields, "parts")
    for *values, parts, held in rows.annotate(held=Sum(end - start)):
        yield tuple(values), parts * held.total_seconds()
