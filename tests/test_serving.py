"""`consortium serve` under clients that are slow, and writes that wait for the lock."""

import json
import re
import socket
from contextlib import ExitStack, closing

import httpx2
import psycopg2
import pytest

from consortium import lanes
from consortium.members import audit_log
from tests.support.servers.deployment import deployment

APPLICATION = json.dumps({"name": "Lab", "kind": "vendor", "email": "a@b.example"})


def request(port, line, body="", length=None):
    """A client that sends this and then does nothing, not even close."""
    client = socket.create_connection(("127.0.0.1", port))
    head = f"Host: 127.0.0.1\r\nConnection: close\r\nContent-Length: {length or len(body)}"
    client.sendall(f"{line} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    return client


def test_workers_and_readers_are_served_while_other_clients_hold_on(tmp_path):
    limitless = {"CONSORTIUM_WRITES_PER_MINUTE": 0}
    with deployment(tmp_path, **limitless) as site, ExitStack() as held:
        site.tick.stop()
        token = re.search(r"\S{30,}", site.command("worker", "add", "one"))[0]
        lock = held.enter_context(closing(psycopg2.connect(site.postgres.url)))
        lock.cursor().execute("SELECT pg_advisory_xact_lock(%s)", [audit_log._ADVISORY_LOCK])
        for _ in range(40):
            held.enter_context(request(site.port, "GET /healthz"))
            held.enter_context(request(site.port, "POST /api/v1/applications", APPLICATION))
            held.enter_context(request(site.port, "POST /login/", "username=", length=1000))

        # Any of the three would hold every thread for a minute or more.
        web = held.enter_context(httpx2.Client(base_url=site.url, timeout=20))
        beat = web.post(
            "/api/v1/worker/attempts/1/heartbeat",
            json={"progress": {"phase": "training", "fraction": 0.5}},
            headers={"Authorization": f"Bearer {token}"},
        )
        assert beat.json()["error"]["message"] == "This worker has no such attempt."
        assert web.get("/queue/").status_code == 200


@pytest.mark.parametrize("path", ["/api/v1/results/1/bundle", "/results/1/bundle.zip"])
def test_a_download_keeps_its_place_until_it_ends_and_a_full_lane_stops_no_other(path):
    def application(environ, start):
        start("200 OK", [])
        return [b"content"]

    def get(path):
        return serve({"REQUEST_METHOD": "GET", "PATH_INFO": path}, lambda *head: heads.append(head))

    serve, heads = lanes.around(application, threads=1), []
    downloads = [get(path) for _ in range(lanes.KINDS["downloads"].places)]
    assert b"The site is busy" in b"".join(get(path))
    assert ("Retry-After", "5") in heads[-1][1]
    assert list(get("/queue/")) == [b"content"]
    downloads[0].close()
    assert list(get(path)) == [b"content"]
