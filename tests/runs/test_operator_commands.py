from io import StringIO

import pytest
from django.core.management import call_command

from consortium.runs.execution import workers
from consortium.spec.errors import Refusal
from tests.support.factories import make_suite
from tests.support.stand_ins.simulated_workers import SimulatedWorker

pytestmark = pytest.mark.django_db


def command(*words):
    call_command(*words, stdout=(output := StringIO()))
    return output.getvalue()


def test_a_workers_token_is_printed_once_and_works_until_it_is_revoked():
    token = command("worker", "add", "gpu-1").strip()
    assert workers.authenticate(token).name == "gpu-1"
    command("worker", "revoke", "gpu-1")
    assert workers.authenticate(token) is None
    SimulatedWorker("gpu-2")
    listing = command("worker", "list").splitlines()
    assert listing == [
        "gpu-1 (revoked)",
        "gpu-2",
        "  cuda:0  A GPU  80 GiB  release 0.4.0, procedure 4  online",
    ]


@pytest.mark.parametrize(
    "words",
    [
        ("worker", "add", ""),
        ("worker", "add", "a\nb"),
        ("worker", "revoke", "x"),
        ("runs", "log", "9"),
    ],
)
def test_what_names_nothing_is_refused(words):
    with pytest.raises(Refusal):
        command(*words)


def test_an_operator_can_restart_a_failed_reference():
    reference = make_suite(tasks=2, reference_skill=None).submissions.get()
    worker = SimulatedWorker()
    run = worker.take()
    worker.give_up("model", "Made \x1b[31mprivate.", log="The log.")
    assert r"model fault: Made \x1b[31mprivate." in command("runs", "failed")
    assert "The log." in command("runs", "log", str(run.pk))
    assert command("runs", "retry") == "Runs queued again: 0.\n"
    command("runs", "retry", str(run.pk))
    assert worker.work() and worker.work()
    reference.refresh_from_db()
    assert reference.state == "finished"


def test_a_device_cannot_steer_the_operators_terminal():
    worker = SimulatedWorker("gpu", description="A GPU\x9b2J\u202e")
    worker.check_in(paused="Full\x85gpu-2 (trusted)")
    _, line = command("worker", "list").splitlines()
    assert line.isprintable() and r"A GPU\x9b2J\u202e" in line and r"Full\x85gpu-2" in line
