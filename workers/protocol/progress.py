"""Telling how far a job has come, and timing its phases."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from consortium.spec.report import Progress

SECONDS_BETWEEN_NOTICES = 0.5


class Meter:
    """Work is counted in items tested; an example trained on counts as `EXAMPLE` of them."""

    EXAMPLE = 3

    def __init__(self, notify: Callable[[Progress], None], seconds: dict[str, float]) -> None:
        self.notify = notify
        self.seconds = seconds
        self.done, self.total = 0, 1
        self._phase = ""
        self._noticed = self._counted = 0.0

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._phase, self._counted = name, time.monotonic()
        self._notice()
        yield
        self.count_time()

    def count_time(self) -> None:
        """Bring the present phase's seconds up to date."""
        since, self._counted = self._counted, time.monotonic()
        spent = self.seconds.get(self._phase, 0) + self._counted - since
        self.seconds[self._phase] = round(spent, 3)

    def advance(self, work: int = 1) -> None:
        self.done += work
        if time.monotonic() - self._noticed > SECONDS_BETWEEN_NOTICES:
            self._notice()

    def finish(self) -> None:
        self._phase, self.done = "finished", self.total
        self._notice()

    def _notice(self) -> None:
        self._noticed = time.monotonic()
        self.notify(Progress(phase=self._phase, fraction=min(self.done / self.total, 1)))
