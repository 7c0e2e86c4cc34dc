"""Limits on the whole of a call to another service.

A client's own timeout limits each read, so a service that sends a byte now and then outlasts it.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Answer = TypeVar("Answer")

# The Hub's client passes on 10 MiB at a time, and may wait some minutes for its rate limit.
LEAST_BYTES, STRETCH_SECONDS = 10 * 2**20, 300


def within(seconds: float, call: Callable[[], Answer]) -> Answer:
    """The call's answer, or `TimeoutError`. It runs in a thread, so must leave the database alone.

    A call that is given up on is left to end by itself.
    """
    answer: Future[Answer] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer.result(seconds)


class Headway:
    """For a download of any size: it may take long, but must gain in every stretch of time."""

    def __init__(self, bytes_arrived: Callable[[], int]) -> None:
        self.bytes_arrived = bytes_arrived
        self.too_little = f"under {LEAST_BYTES // 2**20} MiB came in {STRETCH_SECONDS} seconds"
        self._since, self._had = time.monotonic(), bytes_arrived()

    def has_stalled(self) -> bool:
        if time.monotonic() < self._since + STRETCH_SECONDS:
            return False
        before = self._had
        self._since, self._had = time.monotonic(), self.bytes_arrived()
        return self._had - before < LEAST_BYTES
