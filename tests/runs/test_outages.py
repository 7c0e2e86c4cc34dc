"""The server's own troubles cost a run nothing."""

from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connection

from consortium.core import blobs, storage
from consortium.members.models import Retry
from consortium.runs.execution import attempts
from consortium.runs.models import Attempt, Device, Run
from consortium.runs.scheduler import dispatch
from consortium.spec.queue import TOKEN_REFUSED
from tests.support.factories import bearer, make_delegate, make_submission, make_suite
from tests.support.stand_ins.simulated_workers import SimulatedWorker, sound_report
from tests.support.voting import movable_clock

pytestmark = pytest.mark.django_db


@pytest.fixture
def clock():
    with movable_clock() as clock:
        yield clock


def carry_on(clock, seconds, *workers, beating=True):
    """The site is up, and these workers call as they should."""
    for _ in range(int(seconds / 10)):
        clock.skip(seconds=10)
        for worker in workers:
            worker.check_in()
            if beating and worker.lease:
                worker.heartbeat()
        attempts.expire_leases()


def outage(clock, seconds):
    """Only the tick is up."""
    for _ in range(4):
        clock.skip(seconds=seconds / 4)
        attempts.expire_leases()
        dispatch.offer_runs()


@pytest.fixture
def pair(clock):
    make_submission(make_suite(tasks=2))
    workers = SimulatedWorker(), SimulatedWorker()
    for worker in workers:
        worker.take()
    return workers


def test_three_outages_longer_than_a_lease_end_no_attempt(pair, clock, settings):
    for _ in range(3):
        outage(clock, 10 * settings.LEASE_SECONDS)
        carry_on(clock, 20, *pair)
    assert [worker.report().status_code for worker in pair] == [204, 204]
    assert [attempt.outcome for attempt in Attempt.objects.all()] == ["done", "done"]


def test_a_worker_that_is_silent_while_others_are_heard_loses_its_run(pair, clock, settings):
    outage(clock, 10 * settings.LEASE_SECONDS)
    carry_on(clock, 20, *pair)
    carry_on(clock, settings.LEASE_SECONDS + 10, pair[0])
    assert (pair[1].run.attempts.get().outcome, Run.objects.get(state="queued").faults) == (
        "lost",
        1,
    )


@pytest.mark.parametrize("earlier_faults", [0, 2])
def test_an_outage_that_one_worker_is_spared_costs_the_others_nothing(
    clock, settings, earlier_faults
):
    submission = make_submission(make_suite(tasks=2))
    submission.runs.update(faults=earlier_faults)
    local = SimulatedWorker(device="cpu", most_parameters=1000)
    remote = SimulatedWorker(), SimulatedWorker()
    for _ in range(settings.MAX_ATTEMPTS):
        assert all(worker.take() for worker in remote)
        carry_on(clock, settings.LEASE_SECONDS + 30, local)
        carry_on(clock, 10, local, *remote, beating=False)
    submission.refresh_from_db()
    assert (submission.state, {run.faults for run in submission.runs.all()}) == ("queued", {0})


def test_neither_a_long_outage_nor_a_jump_of_the_clock_counts_to_the_time_limit(pair, clock):
    outage(clock, 75 * 3600)
    carry_on(clock, 20, *pair)
    assert [worker.report().status_code for worker in pair] == [204, 204]


def test_workers_that_gave_up_during_an_outage_get_their_own_runs_back_free(pair, clock, settings):
    """So do those of release 0.1.0, when their reports cannot be sent for a lease."""
    own = [worker.run for worker in pair]
    for _ in range(settings.MAX_ATTEMPTS):
        outage(clock, 10 * settings.LEASE_SECONDS)
        carry_on(clock, settings.LEASE_SECONDS + 20, *pair, beating=False)
        assert [worker.take() for worker in pair] == own
    assert {run.faults for run in Run.objects.all()} == {0}
    assert {device.faults_in_a_row for device in Device.objects.all()} == {0}


def test_a_run_waits_for_the_machine_with_its_work_but_not_for_one_that_is_gone(clock, settings):
    make_submission(make_suite(tasks=1))
    holder = SimulatedWorker()
    run, other = holder.take(), SimulatedWorker(gib=16)
    outage(clock, 10 * settings.LEASE_SECONDS)
    carry_on(clock, settings.LEASE_SECONDS + 10, holder, other, beating=False)
    outage(clock, 10 * settings.LEASE_SECONDS)
    assert other.take() is None, "the holder may be the next to come back"
    carry_on(clock, 40, other)
    assert other.take() == run


@pytest.fixture(params=["a missing file", "no writing"])
def break_storage(request, files, monkeypatch):
    def break_for(run):
        """Gives what mends it."""
        if request.param == "no writing":
            write = storage.write

            def refuse(*_):
                raise storage.StorageFault("The disk is full.")

            monkeypatch.setattr(storage, "write", refuse)
            return lambda: monkeypatch.setattr(storage, "write", write)
        content = blobs.read(run.task.spec.snapshots.test)
        storage.delete(blobs.name_of(run.task.spec.snapshots.test))
        return lambda: blobs.store(content)

    return break_for


def test_a_report_that_meets_a_storage_fault_is_taken_once_that_is_mended(break_storage):
    make_submission(make_suite(tasks=1))
    worker = SimulatedWorker()
    report = sound_report(worker.take())
    mend = break_storage(worker.run)
    assert worker.report(report).status_code == 503
    assert Retry.objects.get().subject == str(worker.run)
    mend()
    assert worker.report(report).status_code == 204
    assert not Retry.objects.exists()


@pytest.mark.slow
def test_a_long_storage_fault_frees_the_device_and_fails_nothing(break_storage, clock, client):
    submission, worker = make_submission(make_suite(tasks=1)), SimulatedWorker()
    run, other = worker.take(), SimulatedWorker(gib=16)
    report = sound_report(run)
    mend = break_storage(run)
    for _ in range(5):
        while worker.report(report).status_code == 503:
            carry_on(clock, 10, worker, other)
        if run.attempts.count() > 2:
            assert "Our storage is failing" in client.get("/queue/").text
        while not worker.take():
            assert other.take() is None
            carry_on(clock, 10, worker, other)
    mend()
    assert worker.report(report).status_code == 204
    submission.refresh_from_db()
    assert (submission.state, submission.runs.get().faults) == ("finished", 0)


@pytest.mark.parametrize(
    ("date", "status"),
    [
        ("0001-01-01T00:00:00+01:00", 422),
        ("9999-12-31T23:59:59-01:00", 422),
        ("2020-01-01T00:00:00+23:59", 201),
    ],
)
def test_a_date_is_refused_unless_it_can_be_read_back(client, date, status):
    body = {"model": "acme/tiny", "suite": make_suite(tasks=1).slug, "publish_after": date}
    headers = bearer(make_delegate())
    response = client.post("/api/v1/submissions", body, "application/json", headers=headers)
    assert (response.status_code, client.get("/queue/").status_code) == (status, 200)


def test_a_submission_that_cannot_be_read_stops_no_lease_report_or_page(client, clock, settings):
    suite = make_suite(tasks=1)
    poisoned, sound = make_submission(suite), make_submission(suite)
    unreadable = (
        "0001-12-31 23:00:00+00 BC" if connection.vendor == "postgresql" else "2020-13-45 0:0"
    )
    with connection.cursor() as cursor:
        query = "UPDATE runs_submission SET publish_after = %s WHERE requested = %s"
        cursor.execute(query, [unreadable, poisoned.requested])
    silent, worker = SimulatedWorker(), SimulatedWorker()
    silent.take(), worker.take()
    assert client.get("/queue/").status_code == 200
    carry_on(clock, settings.LEASE_SECONDS + 10, worker)
    assert worker.report().status_code == 204
    assert worker.work() == poisoned.runs.get()
    sound.refresh_from_db()
    assert sound.state == "finished"


def test_a_paused_queue_starts_nothing_finishes_what_runs_and_says_so(client):
    submission, worker = make_submission(make_suite(tasks=2)), SimulatedWorker()
    worker.take()
    call_command("queue", "pause", "New <disks> until noon.", stdout=StringIO())
    assert worker.report().status_code == 204
    assert worker.take() is None
    assert "New &lt;disks&gt; until noon." in client.get("/").text
    queue = client.get("/api/v1/queue").json()
    assert (queue["paused"], queue["items"][0]["waiting_because"]) == (True, "The queue is paused.")

    call_command("queue", "resume", stdout=StringIO())
    assert worker.work() in submission.runs.all()
    assert "paused" not in client.get("/").text


@pytest.mark.parametrize("odd", ["\0", "\ud800"])
def test_odd_text_from_a_worker_is_stored_or_refused(odd):
    make_submission(make_suite(tasks=1))
    worker = SimulatedWorker()
    worker.take()
    devices = [worker.spec | {"description": odd, "unfit": odd}]
    word = worker.identity | worker.software | {"devices": devices}
    answers = [
        worker.post("check-in", word),
        worker.heartbeat(phase=odd, log=odd),
        worker.give_up("hub", odd, log=odd),
    ]
    assert {answer.status_code for answer in answers} <= {200, 204, 422}


def test_a_worker_whose_hub_token_is_refused_rests_and_the_operator_is_told():
    make_submission(make_suite(tasks=4))
    worker, tried = SimulatedWorker("gpu-1"), 0
    while worker.take():
        worker.give_up("hub", TOKEN_REFUSED)
        tried += 1
    retry = Retry.objects.get()
    assert (tried, retry.subject, "HF_TOKEN" in retry.cause) == (2, "gpu-1", True)
    assert {run.faults for run in Run.objects.all()} == {0}
