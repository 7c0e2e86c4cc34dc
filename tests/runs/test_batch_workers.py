"""The server's side of workers that have no broker, a time limit, and a machine for each job."""

import re
import uuid

import pytest
from django.utils import timezone

from consortium.runs.execution import workers
from consortium.runs.models import Device
from consortium.runs.scheduler import controls, dispatch, forecast
from consortium.runs.scheduler.forecast import Wait
from consortium.runs.submissions import planning
from consortium.spec.queue import DISK_FULL
from tests.support import factories as make
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass

pytestmark = pytest.mark.django_db


def new_job(worker, seconds=None):
    worker.check_in(devices=[])
    worker.identity = {"machine": uuid.uuid4().hex, "process": uuid.uuid4().hex}
    worker.software |= {"seconds_left": seconds}
    worker.check_in()


def waiting(client):
    """Device-hours, by memory."""
    text = client.get("/metrics").text
    found = re.findall(r'consortium_waiting_device_hours\{memory_gib="(.+)"\} (.+)', text)
    return {size: float(hours) for size, hours in found}


def test_a_check_in_is_answered_with_the_offer_and_the_broker_is_told_nothing(monkeypatch):
    monkeypatch.setattr("consortium.runs.scheduler.broker._app", None)
    run = make.make_submission(make.make_suite(tasks=1)).runs.get()
    worker = SimulatedWorker()
    worker.software["polls"] = True
    worker.check_in()
    dispatch.offer_runs()
    dispatch.broker.announce(Device.objects.all())
    reply = worker.post("check-in", worker.identity | worker.software | {"devices": [worker.spec]})
    assert reply.json()["offers"] == [{"run": str(run.pk), "device": "cuda:0"}]


def test_jobs_that_follow_each_other_are_one_machine_and_those_at_once_are_several():
    worker = SimulatedWorker()
    for _ in range(3):
        new_job(worker)
    assert Device.objects.count() == 1
    worker.check_in(machine="0" * 32)
    assert Device.objects.count() == 2


def test_near_its_end_a_job_takes_no_run_that_it_could_not_hand_on():
    submission, worker = make.make_submission(make.make_suite(tasks=2)), SimulatedWorker()
    worker.work(seconds=36_000)
    new_job(worker, seconds=7200)
    let_pass(7000)
    assert worker.take() is None
    assert {each.wait for each in forecast.of_every_run().values()} == {Wait.LEAVING}
    new_job(worker, seconds=7200)
    assert worker.take() in submission.runs.all(), "it cannot finish it, but gets some way"


def test_a_run_that_got_nowhere_in_a_whole_job_waits_for_a_longer_one():
    make.make_submission(make.make_suite(tasks=1))
    new_job(worker := SimulatedWorker(), seconds=100)
    run = worker.take()
    let_pass(99)
    worker.give_up("released")
    new_job(worker, seconds=100)
    assert worker.take() is None and waiting(worker.client)["+Inf"] == 0
    new_job(worker, seconds=1000)
    assert worker.take() == run


def test_demand_goes_by_memory_and_a_token_sees_only_what_it_would_be_given(client):
    suite = make.make_suite(tasks=1, protocol=make.make_protocol(precision="bfloat16"))
    small, _ = (
        make.make_submission(suite, make.make_model(parameters=billions * 10**9)).runs.get()
        for billions in (1, 30)
    )
    found = waiting(client)
    assert (found["16"], found["48"], found["80"], found["+Inf"]) == (1, 1, 2, 2)
    worker = SimulatedWorker(gib=24)
    assert waiting(worker.client)["+Inf"] == 1
    assert worker.work(seconds=1800) == small
    small.refresh_from_db()
    planning.replicate(small, small.mode)
    assert waiting(worker.client)["+Inf"] == 0
    assert waiting(client)["16"] == pytest.approx(0.5, abs=0.01)
    controls.pause()
    assert waiting(client)["+Inf"] == 0
    workers.revoke(worker.worker)
    assert worker.client.get("/metrics").status_code == 401


def test_only_a_trusted_token_learns_the_size_of_a_held_model(client):
    submission = make.make_submission(make.make_suite(tasks=1))
    submission.runs.update(secret_to=submission.organisation)
    assert [size for size, hours in waiting(client).items() if hours] == ["+Inf"]
    assert waiting(SimulatedWorker().client)["+Inf"] == 0
    assert waiting(SimulatedWorker(trusted=True).client)["16"] == 1


def test_the_run_of_the_last_worker_is_in_demand_once_that_has_fallen_silent(client):
    make.make_submission(make.make_suite(tasks=1))
    SimulatedWorker().take()
    assert waiting(client)["+Inf"] == 0
    let_pass(121)
    assert waiting(client)["+Inf"] == 1


def test_the_submitter_is_told_of_a_full_disk():
    make.make_submission(make.make_suite(tasks=1))
    SimulatedWorker().check_in(paused=DISK_FULL)
    assert [each.wait for each in forecast.of_every_run().values()] == [Wait.DISK]


def test_the_pace_of_the_run_in_hand_tells_when_those_behind_it_will_finish(clock):
    make.make_submission(make.make_suite(tasks=2))
    worker = SimulatedWorker()
    worker.take()
    clock.skip(seconds=100)
    worker.check_in(), worker.heartbeat(fraction=0.25)
    finishes = sorted(each.finish - timezone.now() for each in forecast.of_every_run().values())
    assert [each.total_seconds() for each in finishes] == pytest.approx([300, 700], abs=10)
