"""Following, cancelling and retrying a submission, and the queue's account of itself."""

from datetime import datetime

import pytest
from django.utils import timezone

from consortium.runs.models import Attempt, Purpose, Run
from consortium.runs.submissions import planning, submitting
from tests.support.factories import (
    bearer,
    make_delegate,
    make_model,
    make_submission,
    make_suite,
    publish,
)
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass

pytestmark = pytest.mark.django_db


@pytest.fixture
def suite():
    return make_suite(tasks=2)


@pytest.fixture
def submission(suite):
    return make_submission(suite, make_model("acme/secret-model"))


@pytest.fixture
def call(client):
    def call(submission, route="", by=None, method="get"):
        path = f"/api/v1/submissions/{submission.pk}{route}"
        return getattr(client, method)(path, headers=bearer(by or submission.delegate))

    return call


def seconds_until(moment):
    return (datetime.fromisoformat(moment) - timezone.now()).total_seconds()


@pytest.mark.slow
def test_a_submission_says_why_it_waits(suite, call):
    submission = make_submission(suite, make_model(parameters=10**10))

    def reason():
        return call(submission).json()["waiting_because"]

    assert reason() == "No worker has joined."
    SimulatedWorker(gib=16)
    assert reason() == "No worker fits this model."
    large = SimulatedWorker(gib=80)
    assert reason() == "Waiting for its turn."
    large.offer()
    let_pass(31)
    assert "offline or paused" in reason()
    large.check_in()
    large.offer()
    assert "not receiving messages" in reason()
    large.take()
    large.give_up("hub")
    assert "The Hub is not answering" in reason()


@pytest.mark.slow
def test_places_are_the_order_in_which_runs_then_start(suite, call):
    flooder = make_delegate()
    waiting = [make_submission(suite, delegate=by) for by in (flooder, flooder, None, None)]
    worker = SimulatedWorker()
    views = [call(each).json() for each in waiting]
    assert [view["place"] for view in views] == [1, 7, 3, 5]
    places = {run["id"]: run["place"] for view in views for run in view["runs"]}
    assert [places[worker.work().pk] for _ in places] == list(range(1, 9))


def test_the_expected_finish_comes_from_measured_speeds(suite, submission, call):
    worker = SimulatedWorker()
    assert call(submission).json()["expected_finish"] is None
    for _ in range(2):
        worker.work(seconds=1000)
    thrice_the_size = make_submission(suite, make_model(parameters=300_000_000))

    def left():
        return seconds_until(call(thrice_the_size).json()["expected_finish"])

    assert left() == pytest.approx(6000, abs=60)
    second = SimulatedWorker()
    assert left() == pytest.approx(3000, abs=60)
    worker.take(), second.take()
    let_pass(100)
    worker.heartbeat(0.25), second.heartbeat(0.5)
    assert left() == pytest.approx(300, abs=60), "a run's own pace overrules the estimate"


@pytest.mark.slow
def test_nothing_public_names_an_unpublished_model(suite, submission, client):
    for purpose in (Purpose.PREVIEW, Purpose.PILOT):
        planning.ensure_suite_runs(make_model(f"acme/secret-{purpose}"), suite, purpose)
    for worker in (SimulatedWorker(), SimulatedWorker(), SimulatedWorker()):
        worker.take()
        worker.heartbeat(log="Loading acme/secret-model.")
    paths = ["/queue/", "/api/v1/queue"]
    own = [f"/submissions/{submission.pk}/", f"/api/v1/submissions/{submission.pk}"]
    rival = make_delegate()

    def assert_discreet():
        for headers in ({}, bearer(rival)):
            client.force_login(rival) if headers else client.logout()
            for path in paths + own:
                text = client.get(path, headers=headers).content.decode()
                assert submission.organisation.name in text or path in paths
                assert "secret" not in text and submission.model.revision not in text
                assert path in own or str(submission.pk) not in text

    assert_discreet()
    mine = client.get("/api/v1/queue", headers=bearer(submission.delegate)).json()
    assert {entry["model"] for entry in mine["items"]} == {"acme/secret-model", None}
    holder = SimulatedWorker()
    while holder.take().purpose != "submission":
        holder.report()
    holder.give_up("model", "acme/secret-model has been deleted.")
    assert_discreet()


def test_a_published_submission_names_its_model_and_result_to_all(suite, client):
    result = publish(suite, make_model("acme/open"))
    view = client.get(f"/api/v1/submissions/{result.submission_id}").json()
    assert (view["model"], view["result_id"], view["progress"]) == ("acme/open", result.pk, 1)


def test_only_the_submitter_reads_logs_cancels_and_retries(submission, call):
    worker, rival = SimulatedWorker(), make_delegate()
    worker.take()
    worker.heartbeat(log="Step 1.")
    worker.heartbeat()
    assert [each["log"] for each in call(submission, "/logs").json()["items"]] == ["Step 1."]
    assert call(submission, "/logs", rival).status_code == 403
    for route in ("/cancel", "/retry"):
        assert call(submission, route, rival, "post").status_code == 403


def test_cancelling_takes_the_run_from_its_worker(submission, call):
    worker = SimulatedWorker()
    worker.take()
    for _ in range(2):
        assert call(submission, "/cancel", method="post").json()["state"] == "cancelled"
    assert "cancelled" in worker.heartbeat().json()["error"]["message"]
    assert worker.take() is None


def test_cancelling_spares_runs_that_others_wait_for(suite, submission, call):
    other = make_submission(suite, submission.model)
    call(submission, "/cancel", method="post")
    assert {(run.state, run.organisation) for run in other.runs.all()} == {
        ("queued", other.organisation)
    }
    piloted = planning.ensure_run(
        other.model, suite.ordered_tasks()[0], suite.protocol, 0, Purpose.PILOT
    )
    call(other, "/cancel", method="post")
    assert list(Run.objects.filter(state="queued")) == [piloted]


def test_a_cancelled_run_comes_back_in_the_turn_of_whoever_asks_next(suite, submission, call):
    call(submission, "/cancel", method="post")
    again = make_submission(suite, submission.model)
    assert SimulatedWorker().take().organisation == again.organisation


def test_a_retry_runs_only_what_is_unfinished(submission, call):
    quota, worker = submitting.quota_left(submission.organisation), SimulatedWorker()
    done = worker.work()
    failed = worker.take()
    worker.give_up("time")
    view = call(submission).json()
    assert (view["state"], view["fault"], view["can_retry"]) == ("failed", "infrastructure", True)
    assert call(submission, "/retry", method="post").json()["state"] == "queued"
    assert (worker.work(), worker.work()) == (failed, None)
    assert call(submission).json()["state"] == "finished"
    assert Attempt.objects.filter(run=done).count() == 1
    assert submitting.quota_left(submission.organisation) == quota
    assert call(submission, "/cancel", method="post").status_code == 409


def test_a_fault_of_the_model_cannot_be_retried(submission, call):
    worker = SimulatedWorker()
    worker.take()
    worker.give_up("model")
    assert call(submission).json()["fault"] == "model"
    assert call(submission, "/retry", method="post").status_code == 409


def test_the_queue_shows_each_device_and_what_it_does(submission, client):
    SimulatedWorker("a-gone")
    let_pass(31)
    busy = SimulatedWorker("b-busy")
    busy.take()
    busy.heartbeat(0.4, "validation")
    SimulatedWorker("c-full").check_in(paused="Its disk is full.")
    queue = client.get("/api/v1/queue").json()
    assert [(each["state"], each["note"]) for each in queue["devices"]] == [
        ("offline", None),
        ("working", None),
        ("paused", "Its disk is full."),
    ]
    work = queue["devices"][1]["work"]
    assert (work["task"], work["phase"], work["progress"]) == (
        busy.run.task.name,
        "validation",
        0.4,
    )
    assert [(each["running"], each["waiting"], each["done"]) for each in queue["items"]] == [
        (1, 1, 0)
    ]


def test_a_longer_queue_takes_no_more_queries(suite, client, django_assert_max_num_queries):
    worker = SimulatedWorker()
    for _ in range(12):
        make_submission(suite)
    worker.work(), worker.take()
    with django_assert_max_num_queries(32):
        assert len(client.get("/api/v1/queue").json()["items"]) == 12
