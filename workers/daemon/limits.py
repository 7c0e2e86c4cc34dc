"""When a worker leaves by itself, as a batch job must, or a machine that is rented by the hour."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from consortium.spec.errors import Conflict

# The end of its time is kept for handing runs on: so many seconds, and at most this share.
HANDOVER_SECONDS, HANDOVER_SHARE = 120, 0.2
# An offer may take this long to follow a device's last run, or its self-check.
SHORTEST_IDLE_SECONDS = 2


class Limits:
    """None is no limit. The hours count from now."""

    def __init__(
        self, idle_seconds: float | None = None, runs: int | None = None, hours: float | None = None
    ) -> None:
        self.idle_seconds, self.runs, self.hours = idle_seconds, runs, hours
        seconds = 3600 * hours if hours else math.inf
        self._ends = time.monotonic() + seconds - min(HANDOVER_SECONDS, HANDOVER_SHARE * seconds)
        self._taken, self._counting = 0, threading.Lock()

    @property
    def seconds_left(self) -> float:
        """For work."""
        return max(0, self._ends - time.monotonic())

    @property
    def has_taken_its_runs(self) -> bool:
        return self._taken == self.runs

    @contextmanager
    def counting_a_run(self) -> Iterator[None]:
        """Around a claim. It counts from before, since two devices may claim at once."""
        with self._counting:
            if self.has_taken_its_runs:
                raise Conflict("This worker has taken its last run.")
            self._taken += 1
        try:
            yield
        except BaseException:
            with self._counting:
                self._taken -= 1
            raise

    def reached(self, idle_for: float | None) -> str | None:
        """Which limit, if any. `idle_for` is None while a run is in hand."""
        if not self.seconds_left:
            return f"Its time of {self.hours:g} hours is nearly over."
        if idle_for is None:
            return None
        if self.has_taken_its_runs:
            return f"It has had as many runs as it may take: {self.runs}."
        if self.idle_seconds is not None and idle_for >= max(
            self.idle_seconds, SHORTEST_IDLE_SECONDS
        ):
            return f"It has had no run for {self.idle_seconds:g} seconds."
        return None
