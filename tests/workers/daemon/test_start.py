"""`consortium-worker start`, as a real process against the live server."""

import signal
import sys

import psutil
import pytest
from django.core.files.storage import default_storage

from consortium.core import blobs
from consortium.runs.execution import workers
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import Attempt, Device, HubModel, Purpose, Worker
from consortium.runs.submissions import completion, planning, submitting
from consortium.spec.memory import least_memory
from consortium.spec.report import Report
from tests.support.environment import free_port
from tests.support.factories import make_delegate, make_model, make_submission, make_task
from tests.support.servers.services import gone, wait_until
from workers.commands import main

SETTINGS = {
    "CONSORTIUM_URL": f"http://127.0.0.1:{free_port()}",
    "CONSORTIUM_WORKER_TOKEN": "token",
    "CELERY_BROKER_URL": "memory://",
}


def child_of(worker):
    return wait_until(psutil.Process(worker.process.pid).children, "a child")[0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"CONSORTIUM_URL": ""}, "Set CONSORTIUM_URL"),
        ({"CONSORTIUM_URL": "example.org"}, "must start with https://"),
        ({"CONSORTIUM_URL": "http://[::1"}, "CONSORTIUM_URL"),
        ({"CONSORTIUM_WORKER_TOKEN": " "}, "Set CONSORTIUM_WORKER_TOKEN"),
        ({"CONSORTIUM_WORKER_TOKEN": "tøken"}, "Set CONSORTIUM_WORKER_TOKEN"),
        ({"CELERY_BROKER_URL": "nonsense://"}, "CELERY_BROKER_URL should look like"),
    ],
)
def test_a_missing_or_malformed_setting_is_named(changes, cause, monkeypatch, capsys, tmp_path):
    for name, value in (SETTINGS | changes).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("sys.argv", ["consortium-worker", "start", "--home", str(tmp_path)])
    assert main() == 1
    assert cause in capsys.readouterr().err


def test_a_worker_lives_through_what_goes_wrong_with_its_runs(stack):
    """One process for all of these, since each start costs seconds. No child reaches torch."""
    suite, vendor = stack.make_suite(), make_delegate(kind="vendor")
    repository = stack.add_model("acme/rewritten")
    deleted = submitting.submit(vendor, suite, "acme/rewritten").submission
    repository.commit({"README.md": "A new history."})
    repository.delete_commit(deleted.model.revision)
    worker = stack.start_worker("--drain-seconds", "0.5")

    # The pinned commit is deleted.
    stack.wait(lambda: deleted.runs.filter(state="failed").exists())
    assert "no longer on the Hub" in deleted.runs.get().cause
    assert deleted.runs.get().fault == "model"

    # One byte of a snapshot changes.
    task = make_task()
    with default_storage.open(blobs.name_of(task.spec.snapshots.train), "r+b") as snapshot:
        snapshot.write(b"[")
    altered = planning.ensure_run(make_model(), task, suite.protocol, 0, Purpose.PILOT)
    attempt = stack.wait(altered.attempts.exclude(outcome="").first)
    assert (attempt.outcome, "altered" in attempt.cause) == ("infrastructure", True)
    completion.stop_runs(task.runs.all())

    # The vendor cancels.
    stack.add_model("acme/tiny")
    cancelled = submitting.submit(vendor, suite, "acme/tiny").submission
    stack.wait(cancelled.runs.filter(state="running").exists)
    child = child_of(worker)
    child.suspend()  # Or it might simply finish.
    completion.cancel(vendor, cancelled)
    assert wait_until(lambda: gone(child.pid), "the child to be stopped", 60)

    # The operator stops the worker in the middle of a run.
    again = make_submission(suite, cancelled.model, vendor)
    stack.wait(again.runs.filter(state="running").exists)
    child = child_of(worker)
    child.suspend()
    worker.process.send_signal(signal.SIGTERM)
    assert worker.process.wait(60) == 0
    assert gone(child.pid)
    assert Attempt.objects.latest("pk").outcome == "released"
    assert (again.runs.get().state, again.runs.get().faults) == ("queued", 0)
    assert Device.objects.get().process == ""
    assert f'"run": "{again.runs.get().pk}"' in worker.output()

    # Its token is revoked.
    workers.revoke(Worker.objects.get(name=worker.name))
    assert worker.start().process.wait(60) == 1
    assert "does not accept this worker's token" in worker.output()


def test_without_the_worker_extra_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr("sys.argv", ["consortium-worker", "start"])
    assert main() == 1
    assert "torch is not installed. Install the worker extra" in capsys.readouterr().err


@pytest.mark.slow
def test_two_shares_join_for_a_model_that_fits_neither(stack):
    suite = stack.make_suite()
    stack.add_model("acme/large", architecture="llama")
    # A share that a toy would overflow would have no room for torch, so its size is overstated.
    HubModel.objects.filter(pk=intake.pin(parse_name("acme/large")).pk).update(parameters=10**8)
    gibibytes = least_memory(10**8, "float32", parts=2) / 2**30
    submission = submitting.submit(make_delegate(), suite, "acme/large").submission
    stack.start_worker("--device=cpu:0", "--device=cpu:1", f"--memory-gib={gibibytes}")
    stack.finish(submission)
    run = submission.runs.get()
    assert run.attempts.get().device.name == "cpu:0,1"
    assert "parallel" in Report.model_validate_json(blobs.read(run.report)).environment.layout
