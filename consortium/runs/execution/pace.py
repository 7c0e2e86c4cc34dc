"""How often workers are told to call. A large fleet calls less often, or would swamp the site."""

from django.conf import settings
from django.core.cache import cache

from consortium.runs.scheduler import routing, timeouts
from consortium.spec.queue import Pace

# From all devices together, each of which is either at work or asks for some.
CALLS_A_SECOND = 50
LONGEST_SECONDS = 15


def for_workers() -> Pace:
    def count() -> int:
        return routing.present_devices().filter(on_demand=False).count()

    spread = (cache.get_or_set("present-devices", count, 10) or 0) / CALLS_A_SECOND
    beat = timeouts.beat().total_seconds()
    longest = min(settings.LEASE_SECONDS / 8, LONGEST_SECONDS)
    return Pace(
        lease_seconds=settings.LEASE_SECONDS,
        heartbeat_seconds=min(max(spread, beat), longest),
        poll_seconds=min(max(spread, 1), longest),
        check_in_seconds=timeouts.check_in().total_seconds(),
    )
