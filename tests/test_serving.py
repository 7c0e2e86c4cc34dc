"""The site behind deploy/nginx.conf and alone, under slow clients, large bodies and the lock."""

import json
import re
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing

import httpx2
import psycopg2
import pytest

from consortium.core import lock
from consortium.launches.evidence_checks import LARGEST
from tests.support.environment import free_port
from tests.support.servers.deployment import deployment
from tests.support.servers.processes import clean_environment, consortium
from tests.support.servers.services import Service, listening, wait_until

pytestmark = pytest.mark.slow
MIB = 2**20
APPLICATION = json.dumps({"name": "Lab", "kind": "vendor", "email": "a@b.example"})
# A bundle of 24 MiB, made as the benchmark makes it.
MAKE_BUNDLE = """
from benchmarks.support.slow_readers import large_bundle
from tests.support.factories import set_bylaws
set_bylaws(review_days=0, retest_share=0, retrain_share=0)
print(large_bundle())
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """As under compose, behind a TLS proxy."""
    settings = {"CONSORTIUM_PROXIES": 1, "CONSORTIUM_WRITES_PER_MINUTE": 0}
    with deployment(tmp_path_factory.mktemp("site"), nginx=True, **settings) as site:
        site.tick.stop()
        site.as_worker = {"Authorization": f"Bearer {site.command('worker', 'add', 'one').strip()}"}
        site.bundle = site.command("shell", "--verbosity=0", "--command", MAKE_BUNDLE).strip()
        yield site


@pytest.fixture
def web(site):
    with httpx2.Client(base_url=site.url, timeout=20) as client:
        yield client


def request(port, line, body="", length=None):
    """A client that sends this and then does nothing, not even close."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(30)
    client.connect(("127.0.0.1", port))
    head = f"Host: 127.0.0.1\r\nConnection: close\r\nContent-Length: {length or len(body)}"
    client.sendall(f"{line} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    return client


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


def test_workers_and_readers_are_served_while_other_clients_hold_on(site, web):
    with ExitStack() as clients:
        locker = clients.enter_context(closing(psycopg2.connect(site.postgres.url)))
        for _ in range(20):
            download = clients.enter_context(request(site.port, f"GET {site.bundle}"))
            assert download.recv(12) == b"HTTP/1.1 200"
        locker.cursor().execute("SELECT pg_advisory_xact_lock(%s)", [lock._ADVISORY_LOCK])
        for _ in range(40):
            clients.enter_context(request(site.port, "GET /healthz"))
            clients.enter_context(request(site.port, "POST /api/v1/applications", APPLICATION))
            clients.enter_context(request(site.port, "POST /login/", "username=", length=1000))

        # Any of the four would take every thread of a lone server for a minute or more.
        beat = web.post(
            "/api/v1/worker/attempts/1/heartbeat",
            json={"progress": {"phase": "training", "fraction": 0.5}},
            headers=site.as_worker,
        )
        assert beat.json()["error"]["message"] == "This worker has no such attempt."
        assert web.get("/queue/").status_code == 200


def test_a_download_can_be_resumed(site, web):
    whole = web.get(site.bundle)
    rest = web.get(site.bundle, headers={"Range": "bytes=1000-", "If-Range": whole.headers["ETag"]})
    assert len(whole.content) > 24 * MIB
    assert (rest.status_code, rest.content) == (206, whole.content[1000:])


def test_too_many_large_uploads_stop_neither_small_writes_nor_reports(site, web):
    def upload(path, **options):
        return web.post(path, files={"adapter": bytes(2 * MIB)}, **options)

    with ExitStack() as clients:
        for _ in range(16):
            clients.enter_context(request(site.port, "POST /api/v1/self-runs", length=LARGEST))
        wait_until(lambda: upload("/api/v1/self-runs").status_code == 503, "a full house", 10)
        busy, page = upload("/api/v1/self-runs"), upload("/self-runs/new/")
        assert (error_of(busy), busy.headers["Retry-After"]) == ((503, "busy"), "5")
        assert (page.status_code, page.headers["Content-Type"]) == (503, "text/plain")

        assert web.post("/api/v1/applications", json={}).status_code == 422
        report = upload("/api/v1/worker/attempts/1/report", headers=site.as_worker)
        assert report.json()["error"]["message"] == "The upload has no file called report."


def test_a_report_is_refused_for_its_token_before_it_is_read(site):
    with request(site.port, "POST /api/v1/worker/attempts/1/report", length=LARGEST + MIB) as sent:
        assert sent.recv(12) == b"HTTP/1.1 401"


def test_what_is_too_large_for_any_route_is_refused_in_the_apis_shape(site):
    with request(site.port, "POST /api/v1/self-runs", length=LARGEST + 1) as sent:
        head, _, body = sent.recv(4096).partition(b"\r\n\r\n")
    assert re.match(rb"HTTP/1.1 413.*Content-Type: application/json", head, re.DOTALL)
    assert json.loads(body)["error"]["code"] == "too_large"


@pytest.fixture(scope="module")
def lone_site(tmp_path_factory):
    with deployment(tmp_path_factory.mktemp("lone"), embedded=True) as site:
        site.tick.stop()
        yield site


@pytest.mark.parametrize("served", ["site", "lone_site"])
@pytest.mark.parametrize(
    ("path", "status"),
    [("applications", 413), ("self-runs", 401), ("worker/attempts/1/report", 401)],
)
def test_a_refusal_reaches_a_client_that_sends_its_whole_body_first(request, served, path, status):
    url = f"{request.getfixturevalue(served).url}/api/v1/{path}"
    with httpx2.Client(timeout=20) as client:  # It is a race, which one try would often win.
        answers = [client.post(url, content=bytes(3 * MIB)) for _ in range(40)]
    assert {error_of(answer)[0] for answer in answers} == {status}


def failed_logins(site, name):
    with closing(psycopg2.connect(site.postgres.url)) as database, database.cursor() as cursor:
        query = "SELECT host(ip_address), failures_since_start FROM axes_accessattempt"
        cursor.execute(f"{query} WHERE username = %s", [name])
        return cursor.fetchall()


def fail_to_log_in(client, name, **headers):
    client.get("/login/")
    form = {"username": name, "password": "no", "csrfmiddlewaretoken": client.cookies["csrftoken"]}
    client.post("/login/", data=form, headers={"Referer": str(client.base_url)} | headers)


@pytest.mark.parametrize(
    ("forwarded", "address"), [("192.0.2.1, 192.0.2.2", "192.0.2.2"), ("", "127.0.0.1")]
)
def test_nginx_is_not_counted_among_the_proxies(site, web, forwarded, address):
    for _ in range(2):
        fail_to_log_in(web, f"{address}@b.example", **{"X-Forwarded-For": forwarded})
    assert failed_logins(site, f"{address}@b.example") == [(address, 2)]


def test_where_nginx_ends_tls_no_client_can_choose_its_address(site):
    folder, port = site.nginx.folder, free_port()
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    make += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(make, check=True, capture_output=True)
    (folder / "consortium.d").mkdir()
    (folder / "consortium.d" / "tls.conf").write_text(
        f"listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};"
    )
    site.nginx.restart()

    trust = ssl.create_default_context(cafile=certificate)
    with httpx2.Client(base_url=f"https://127.0.0.1:{port}", verify=trust, timeout=20) as client:
        fail_to_log_in(client, "tls@b.example", **{"X-Forwarded-For": "192.0.2.3"})
    assert failed_logins(site, "tls@b.example") == [("127.0.0.1", 1)]


def test_a_pool_that_is_down_answers_busy_and_stops_no_other(site, web):
    site.pools["web-writes"].stop()
    try:
        assert error_of(web.post("/api/v1/applications", json={})) == (503, "busy")
        assert web.get("/queue/").status_code == web.get("/healthz").status_code == 200
    finally:
        site.pools["web-writes"].start()


def test_only_a_lone_server_in_production_asks_for_nginx(site, lone_site):
    # gunicorn refuses this address, so the command ends.
    lone = consortium("serve", "--bind=127.0.0.1:none", check=False, **site.settings)
    assert "Put nginx in front" in lone.stderr
    for each in (site, lone_site):
        assert "Put nginx in front" not in each.pools["web"].output()


def test_a_lone_server_drops_a_client_that_stalls(tmp_path):
    (config := tmp_path / "config.py").write_text(
        "import consortium.gunicorn_config as ours\n"
        "from consortium.gunicorn_config import *\n"
        "ours.STALL_SECONDS = 1\n"
    )
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "-c", config, f"--bind=127.0.0.1:{port}"]
    options = {"env": clean_environment(CONSORTIUM_HOME=tmp_path)}
    server = Service("serve", command, tmp_path / "log", lambda: listening(port), **options).start()
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as stalled:
            stalled.sendall(b"GET /healthz HTTP/1.1\r\n")
            assert stalled.recv(1) == b""
        assert httpx2.get(f"http://127.0.0.1:{port}/healthz").status_code == 200
    finally:
        server.stop()
