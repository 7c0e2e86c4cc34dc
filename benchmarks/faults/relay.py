"""A relay between workers and web, which can go down, or hold an upload half-way."""

import re
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    """Set `armed`; `holding` is set once an upload is under way; set `cut` to drop it.

    While it is `down`, it drops every connection.
    """

    daemon_threads = True

    def __init__(self, target: int) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.down, self.upload = target, False, "report"
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.armed, self.holding, self.cut = (threading.Event() for _ in range(3))


class _Connection(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        relay, worker = self.server, self.request
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target)) as web:
            while True:
                source = select.select([worker, web], [], [])[0][0]
                if relay.down or not (chunk := source.recv(65536)):
                    return
                upload = rb"POST /api/v1/worker/attempts/\d+/%b " % relay.upload.encode()
                if source is worker and relay.armed.is_set() and re.match(upload, chunk):
                    relay.armed.clear()
                    chunk += worker.recv(65536) if chunk.endswith(b"\r\n\r\n") else b""
                    head, gap, body = chunk.partition(b"\r\n\r\n")
                    web.sendall(head + gap + body[: len(body) // 2])
                    relay.holding.set()
                    relay.cut.wait()
                    return
                (web if source is worker else worker).sendall(chunk)


@contextmanager
def relay(target: int) -> Iterator[Relay]:
    with Relay(target) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.cut.set()
            server.shutdown()
