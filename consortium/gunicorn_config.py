"""gunicorn's settings and hooks under `consortium serve`."""

import gc
import socket
import struct
import sys
import time
from contextlib import suppress
from typing import Any

STALL_SECONDS = 60
DRAIN_SECONDS = 2

wsgi_app = "consortium.wsgi"
worker_class = "gthread"
preload_app = True
timeout = 120
loglevel = "warning"
control_socket_disable = True


def when_ready(server: Any) -> None:
    # A quick request must win the interpreter back from busy threads at each of its queries.
    sys.setswitchinterval(0.001)
    gc.freeze()  # Or a full collection stops every request while it goes through our libraries.
    # With no nginx in front, a client that stalls would keep its thread for good.
    # Each connection inherits these limits from its listener.
    for listener in server.LISTENERS:
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            listener.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", STALL_SECONDS, 0))


def post_request(worker: Any, request: Any) -> None:
    """Take the rest of a refused upload. Hanging up on its sender would lose the refusal."""
    deadline = time.monotonic() + DRAIN_SECONDS
    with suppress(OSError):
        while request.body.read(2**16) and time.monotonic() < deadline:
            pass
