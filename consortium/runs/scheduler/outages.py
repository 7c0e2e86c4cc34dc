"""Telling our own silence from a worker's.

Every worker calls every few seconds. So when none is heard at all, it is the site, its database or
its network that is down, or else there is no worker left to give a run to. Either way the clock of
the leases stands still until one is heard again. The same goes for a clock that jumps ahead.

An outage that only some workers see cannot be told from their loss until they are back. See
`failures.forgive`.
"""

from datetime import datetime

from django.core.cache import cache
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from consortium.runs.models import Attempt, QueueState
from consortium.runs.scheduler import timeouts

# So many heartbeats missed by all workers together are an outage.
MISSED_BEATS = 3


def note() -> None:
    """A worker has got through. Of the hundreds that may in a second, a process looks at a few."""
    now, beat = timezone.now(), timeouts.beat()
    if abs(now - cache.get("heard-at", now - beat)) < beat / 4:
        return
    heard_at = QueueState.read().heard_at
    if heard_at is None or now - heard_at > MISSED_BEATS * beat:
        _resume(heard_at, now)
    elif abs(now - heard_at) > beat / 2:
        QueueState.objects.filter(heard_at=heard_at).update(heard_at=now)
    cache.set("heard-at", now)


def lease_clock() -> datetime:
    """The time by which leases run out."""
    heard_at, now = QueueState.read().heard_at, timezone.now()
    return min(now, heard_at + MISSED_BEATS * timeouts.beat()) if heard_at else now


def excuse() -> dict[str, datetime]:
    """For an attempt that we have just hindered: should its worker give up, that costs nothing."""
    return {"excused_until": timezone.now() + timeouts.lease() + timeouts.beat()}


@transaction.atomic
def _resume(heard_at: datetime | None, now: datetime) -> None:
    """Not under the lock, which a heartbeat must never wait for. Of two at once, one counts."""
    QueueState.objects.get_or_create(pk=1)
    first = QueueState.objects.filter(heard_at=heard_at).update(heard_at=now)
    if first and heard_at:
        live = Attempt.objects.filter(ended_at=None, lease_until__gt=heard_at)
        gap = now - heard_at
        live.update(lease_until=F("lease_until") + gap, outages=F("outages") + gap, **excuse())
        QueueState.objects.update(resumed_at=now)
