"""Leases and their endings, through the routes that workers use."""

import pytest

from consortium.members.models import OutboxMail
from consortium.runs.execution import attempts, workers
from consortium.runs.models import Attempt, Grading, Run
from consortium.runs.submissions import submitting
from tests.support.factories import make_submission, make_suite
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass

pytestmark = pytest.mark.django_db


@pytest.fixture
def submission():
    return make_submission(make_suite(tasks=1))


@pytest.fixture
def worker(submission):
    worker = SimulatedWorker()
    worker.take()
    return worker


def state(submission):
    submission.refresh_from_db()
    return submission.state


def outcomes():
    return list(Attempt.objects.order_by("pk").values_list("outcome", flat=True))


def test_a_report_finishes_the_run_and_the_vendor_gets_mail(submission, worker):
    OutboxMail.objects.all().delete()
    assert worker.report().status_code == 204
    run = submission.runs.get()
    assert (state(submission), run.grading.score, run.worker) == ("finished", 0.5, worker.worker)
    letter = OutboxMail.objects.get()
    assert letter.recipient == submission.delegate.email
    assert "has finished" in letter.subject
    assert f"/submissions/{submission.pk}/" in letter.body


def test_a_claim_or_report_whose_answer_was_lost_can_be_sent_again(worker):
    assert worker.claim(worker.run).json() == worker.lease
    assert [worker.report().status_code for _ in range(2)] == [204, 204]
    assert outcomes() == ["done"]
    assert Grading.objects.filter(run=worker.run).count() == 1


def test_a_message_that_arrives_twice_trains_once(worker):
    assert SimulatedWorker().claim(worker.run).status_code == 409
    worker.report()
    assert worker.claim(worker.run).status_code == 409


def test_a_worker_cannot_pick_a_run_that_it_was_not_offered(submission):
    offered = SimulatedWorker()
    run = offered.offer()
    assert SimulatedWorker().claim(run).status_code == 409


def test_heartbeats_keep_a_run_for_longer_than_a_lease(worker, settings):
    for _ in range(5):
        let_pass(0.9 * settings.LEASE_SECONDS)
        attempts.expire_leases()
        assert worker.heartbeat().status_code == 204
    assert outcomes() == [""]


def test_a_late_report_is_rejected_and_the_finished_run_untouched(worker, settings):
    let_pass(settings.LEASE_SECONDS)
    assert worker.heartbeat().status_code == 409, "even before the tick has noticed"
    attempts.expire_leases()
    SimulatedWorker().work()
    finished = Run.objects.filter(pk=worker.run.pk).values()[0]
    assert worker.report().json()["error"]["code"] == "lease_over"
    assert worker.give_up("model").status_code == 409
    assert Run.objects.filter(pk=worker.run.pk).values()[0] == finished
    assert outcomes() == ["lost", "done"]


def test_a_restarted_worker_gets_its_run_back_at_once_and_before_others(submission, worker):
    make_submission(submission.suite)
    worker.restart()
    assert worker.take() == submission.runs.get()
    assert outcomes() == ["lost", ""]


def test_a_run_that_always_kills_its_worker_stops_at_the_cap(submission, worker, settings):
    full = submitting.quota_left(submission.organisation) + 1
    for number in range(settings.MAX_ATTEMPTS):
        worker.heartbeat(log=f"About to die, {number}.")
        worker.restart()
        let_pass(20)
        worker.take()
    assert outcomes() == ["lost"] * settings.MAX_ATTEMPTS
    assert (state(submission), submission.runs.get().fault) == ("failed", "infrastructure")
    assert "after 3 failed attempts" in submission.cause
    assert Attempt.objects.latest("pk").log == "About to die, 2."
    assert submitting.quota_left(submission.organisation) == full


def test_a_fault_of_the_model_is_final_and_stops_its_other_runs():
    submission, worker = make_submission(make_suite(tasks=3)), SimulatedWorker()
    quota = submitting.quota_left(submission.organisation)
    worker.take()
    worker.give_up("model", "The loss is NaN.")
    assert state(submission) == "failed"
    assert "The loss is NaN." in OutboxMail.objects.latest("pk").body
    assert sorted(run.state for run in submission.runs.all()) == ["cancelled"] * 2 + ["failed"]
    assert submitting.quota_left(submission.organisation) == quota


def test_handing_a_run_back_never_counts_to_the_cap(submission, worker, settings):
    for _ in range(settings.MAX_ATTEMPTS + 1):
        worker.give_up("released")
        assert worker.take()
    assert submission.runs.get().faults == 0


def test_a_hub_outage_delays_a_run_ever_longer_at_no_cost(submission, worker, settings):
    for delay in (5, 10, 20, 40):
        worker.give_up("hub")
        let_pass(delay - 2)
        assert worker.take() is None
        let_pass(2)
        assert worker.take()
    assert (state(submission), submission.runs.get().faults) == ("queued", 0)


def test_a_run_out_of_time_is_not_started_again(submission, worker):
    worker.give_up("time", "Too long.")
    assert (state(submission), submission.runs.get().fault) == ("failed", "infrastructure")


def test_heartbeats_cannot_hold_a_run_for_ever(worker, settings):
    settings.RUN_TIME_LIMIT_SECONDS = 100
    for _ in range(3):
        let_pass(100)
        worker.heartbeat()
        attempts.expire_leases()
    assert outcomes() == ["lost"]


@pytest.mark.slow
def test_a_run_out_of_memory_goes_to_a_larger_device_uncounted(submission):
    small, large = SimulatedWorker(gib=16), SimulatedWorker(gib=80)
    small.take()
    small.give_up("memory")
    assert small.take() is None
    assert large.take().faults == 0
    large.give_up("memory")
    assert submission.runs.get().faults == 1


def test_a_revoked_worker_is_shut_out_and_its_run_goes_back(submission, worker):
    workers.revoke(worker.worker)
    assert worker.heartbeat().status_code == 401
    assert SimulatedWorker().take() == submission.runs.get()
