"""Serving so that no kind of request can keep another kind waiting.

Each kind has a lane: a few threads that run Django, each with a database connection, and many more
places. A request holds its place while it arrives, waits and is sent back, but a lane's thread only
while its answer is worked out. So a slow client costs a place, and when a lane's places are all
taken, only that lane answers 503.
"""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from gunicorn.workers.gthread import ThreadWorker

from consortium.core.error_shape import json_error

MEGABYTE = 2**20
# A client that neither sends nor takes anything for this long gives up its place.
STALL_SECONDS = 60
LINGER_SECONDS = 2
# For each connection that a process holds, it leaves a new one to the others for so long.
DEFERENCE_SECONDS, MOST_DEFERENCE_SECONDS = 0.0004, 0.002


class Kind(NamedTuple):
    """`requests` is matched against "METHOD /path". With no `threads`, the operator sets them."""

    requests: str
    threads: int | None
    places: int
    patience_seconds: float = 30
    # A larger body is left to Django, which refuses it or asks who is calling before it reads.
    read_ahead: int = MEGABYTE


# The first that matches decides.
KINDS = {
    "heartbeats": Kind(r"POST /api/v1/worker/.*/heartbeat|\w+ /healthz", 2, 128),
    "reports": Kind(r"POST /api/v1/worker/.*/report", 2, 64, patience_seconds=100),
    "workers": Kind(r"\w+ /api/v1/worker/.*", 4, 128),
    "probes": Kind(r"\w+ /(readyz|metrics)", 2, 8),
    "downloads": Kind(
        r"\w+ (/api/v1/snapshots/.*|.*(/bundle|/results\.csv|\.zip|\.jsonl))", 2, 128
    ),
    # A board is drawn from memory, so more threads would only take turns, and each finish later.
    "boards": Kind(r"GET (/|/suites/[^/]+/(board|embed)/)", 1, 128),
    "reads": Kind(r"(GET|HEAD|OPTIONS) .*", None, 128),
    "task data": Kind(
        r"POST (/api/v1/proposals(/\d+/amendments)?|/proposals/(new/.*|\d+/amend/))",
        threads=2,
        places=8,
        patience_seconds=100,
        read_ahead=128 * MEGABYTE,
    ),
    "writes": Kind(r".*", None, 64),
}
# gunicorn starts these on demand: one for each place, and more to turn the others away.
SOCKET_THREADS = sum(kind.places for kind in KINDS.values()) + 128


@dataclass
class _Answer:
    """An answer on its way to the client. The server closes it once it is sent, or given up."""

    pieces: Iterable[bytes]
    close: Callable[[], None]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.pieces)


class _Lane:
    def __init__(self, kind: Kind, application: WSGIApplication, threads: int) -> None:
        self.takes = re.compile(kind.requests, re.DOTALL).fullmatch
        self._kind, self._application = kind, application
        self._places = threading.Semaphore(kind.places)
        self._threads = ThreadPoolExecutor(kind.threads or threads)

    def serve(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if not self._places.acquire(blocking=False):
            return _busy(environ, start)
        with ExitStack() as held:
            held.callback(self._places.release)
            self._read_ahead(environ, held)
            turn = self._threads.submit(self._application, environ, start)
            wait([turn], self._kind.patience_seconds)
            if turn.cancel():
                return _busy(environ, start)
            if close := getattr(turn.result(), "close", None):
                held.callback(close)
            return _Answer(turn.result(), held.pop_all().close)

    def _read_ahead(self, environ: WSGIEnvironment, held: ExitStack) -> None:
        length = environ.get("CONTENT_LENGTH", "")
        if length.isdecimal() and 0 < int(length) <= self._kind.read_ahead:
            body = held.enter_context(SpooledTemporaryFile(MEGABYTE))  # noqa: SIM115
            while piece := environ["wsgi.input"].read(2**16):
                body.write(piece)
            body.seek(0)
            environ["wsgi.input"] = body


def _busy(environ: WSGIEnvironment, start: StartResponse) -> list[bytes]:
    message = "The site is busy, and nothing was changed. Try again shortly."
    content, kind = message.encode(), "text/plain"
    if environ["PATH_INFO"].startswith("/api/"):
        content, kind = json_error(503, "busy", message).content, "application/json"
    headers = {"Content-Type": kind, "Content-Length": str(len(content)), "Retry-After": "5"}
    start("503 Service Unavailable", list(headers.items()))
    return [content]


def around(application: WSGIApplication, threads: int) -> WSGIApplication:
    lanes = [_Lane(kind, application, threads) for kind in KINDS.values()]

    def serve(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}"
        return next(lane for lane in lanes if lane.takes(request)).serve(environ, start)

    return serve


class Worker(ThreadWorker):  # type: ignore[misc]
    """gunicorn's threaded worker, which one client cannot hold, and which shares its clients."""

    def accept(self, listener: socket.socket) -> None:
        """The first process to wake would take a whole burst, and keep it while the others idle."""
        time.sleep(min(self.nr_conns * DEFERENCE_SECONDS, MOST_DEFERENCE_SECONDS))
        super().accept(listener)

    def handle_request(self, request: Any, connection: Any) -> bool:
        connection.sock.settimeout(STALL_SECONDS)
        try:
            return super().handle_request(request, connection)
        except TimeoutError:
            return False

    def handle(self, connection: Any) -> Any:
        if not (kept := super().handle(connection)):
            _linger(connection.sock)
        return kept


def _linger(client: socket.socket) -> None:
    """Wait for a client to close. gunicorn would do it in the one thread that accepts requests."""
    deadline = time.monotonic() + LINGER_SECONDS
    with suppress(OSError):
        client.shutdown(socket.SHUT_WR)
        client.settimeout(LINGER_SECONDS)
        while client.recv(2**16) and time.monotonic() < deadline:
            pass
    with suppress(OSError):
        client.shutdown(socket.SHUT_RD)
