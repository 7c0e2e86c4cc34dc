"""A limit on the whole of a call to another service.

A client's own timeout limits each read, so a service that sends a byte now and then outlasts it.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Answer = TypeVar("Answer")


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
