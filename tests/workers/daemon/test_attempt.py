"""Finished work is deleted only once the server has taken it, or has truly rejected it."""

import json

import httpx2
import pytest

from consortium.spec.job import Job
from consortium.spec.queue import Lease, Pace
from tests.support.jobs import lay_out_job
from workers.daemon.attempt import Attempt, workspace_for
from workers.daemon.server import Server
from workers.daemon.shutdown import Shutdown
from workers.devices import choose_devices
from workers.warm_child import WarmChild
from workers.workspace import write_atomically


def ours(status, code):
    return httpx2.Response(status, json={"error": {"code": code, "message": "No."}})


TAKEN = httpx2.Response(204)
OUTAGE = [ours(503, "storage"), httpx2.Response(502), httpx2.Response(404, text="<h1>Upgrading")]


@pytest.mark.parametrize(
    ("answers", "stopping", "kept", "ending"),
    [
        ([*OUTAGE * 3, TAKEN], False, False, None),
        ([ours(422, "invalid")], False, False, "infrastructure"),
        ([*OUTAGE, ours(409, "lease_over")], False, True, None),
        ([ours(409, "damaged")], False, True, "infrastructure"),
        ([ours(400, "invalid")], False, True, "infrastructure"),
        ([httpx2.Response(413, text="<h1>Too large")], False, True, "infrastructure"),
        (OUTAGE[:1], True, True, "released"),
    ],
)
def test_a_report_is_kept_until_it_is_taken_or_rejected(tmp_path, answers, stopping, kept, ending):
    left, endings, shutdown = list(answers), [], Shutdown()

    def answer(request):
        if request.url.path.endswith("/ending"):
            endings.append(json.loads(request.content)["reason"])
        return left.pop(0) if request.url.path.endswith("/report") else TAKEN

    server = Server("http://127.0.0.1", "token")
    server._client = httpx2.Client(base_url=server.url, transport=httpx2.MockTransport(answer))
    server.patience = 0
    pace = Pace(heartbeat_seconds=0.01, lease_seconds=0.01)
    job = Job.model_validate_json(lay_out_job(tmp_path / "job").job.read_bytes())
    lease = Lease(attempt="1", job=job, pace=pace, time_limit_seconds=60)
    report = workspace_for(tmp_path, "1", lease).report
    write_atomically(report, b"{}")
    if stopping:
        shutdown.release.set()

    child = WarmChild(*choose_devices(["cpu"]))
    Attempt(server, lease, shutdown, lambda stop: stop, child).execute("1", tmp_path, None)
    assert (left, report.exists(), endings) == ([], kept, [ending] if ending else [])
