"""The queue's clocks, all of which follow from the length of a lease."""

from datetime import timedelta

from django.conf import settings

LONGEST_BACKOFF = timedelta(minutes=10)


def lease() -> timedelta:
    return timedelta(seconds=settings.LEASE_SECONDS)


def beat() -> timedelta:
    return timedelta(seconds=min(5, settings.LEASE_SECONDS / 8))


def check_in() -> timedelta:
    """Between the check-ins of a machine that has no free device."""
    return 4 * beat()


def silence() -> timedelta:
    """After this long without a word a device counts as away, and an offer as missed."""
    return min(lease(), timedelta(seconds=30))


def backoff(times: int) -> timedelta:
    return min(beat() * 2 ** min(times, 20), LONGEST_BACKOFF)
