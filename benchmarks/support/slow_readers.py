"""Clients that ask for a large bundle and then hardly read it. It needs Django set up."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from consortium.core import blobs
from consortium.core.lock import global_lock
from consortium.runs import evidence
from tests.support import factories

# Far more than a connection's buffers hold.
ADAPTER_BYTES = 24 * 2**20


@global_lock()
def large_bundle() -> str:
    """The path of a published result's bundle, on a suite version of its own."""
    suite = factories.make_suite(tasks=1, reference=factories.make_model())
    submission = factories.make_submission(suite)
    run, adapter = submission.runs.get(), blobs.store(os.urandom(ADAPTER_BYTES))
    report = factories.make_report(run, skill=0.1).model_copy(update={"adapter": adapter})
    evidence.finish(run, report, factories.make_worker())
    factories.pass_audits(result := factories.finish_submission(submission))
    return f"/api/v1/results/{result.pk}/bundle"


@contextmanager
def slow_readers(port: int, path: str, count: int) -> Iterator[None]:
    """Each has been sent the start of the answer, and takes no more."""
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.socket()) for _ in range(count)]
        for client in clients:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(60)
            client.connect(("127.0.0.1", port))
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        for client in clients:
            status = client.recv(12)
            assert status == b"HTTP/1.1 200", status
        yield
