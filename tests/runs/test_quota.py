"""What a submission costs, as its ledger, its page and its mail say it."""

import pytest

from consortium.members.models import OutboxMail
from consortium.runs.submissions import completion, quota, submitting
from consortium.spec.queue import COMMIT_GONE
from tests.support import factories as make
from tests.support.pages import Visitor
from tests.support.stand_ins.simulated_workers import SimulatedWorker

pytestmark = pytest.mark.django_db


@pytest.fixture
def submission(hub):
    hub.add_model("acme/tiny", make.model_files())
    vendor = make.make_delegate(kind="vendor")
    return submitting.submit(vendor, make.make_suite("1.0", tasks=3), "acme/tiny").submission


@pytest.fixture
def worker():
    return SimulatedWorker()


def cancel(submission):
    completion.cancel(submission.delegate, submission)


def line_of(submission):
    lines = quota.ledger(submission.organisation).items
    return next(line for line in lines if line.submission == submission.pk)


def test_a_free_cancellation_stays_free_when_the_commit_runs_after_all(submission, worker):
    worker.take()
    worker.give_up("model", f"acme/tiny {COMMIT_GONE}")
    cancel(submission)
    again = submitting.submit(submission.delegate, submission.suite, "acme/tiny").submission
    for _ in range(3):
        worker.work()
    assert (line_of(submission).cost, line_of(again).cost) == (0, 1)
    assert submitting.quota_left(submission.organisation) == 9


def test_cancelling_after_a_fault_of_ours_is_free_though_runs_were_done(submission, worker):
    worker.work()
    worker.take()
    worker.give_up("time")
    cancel(submission)
    assert (line_of(submission).cost, "fault of ours" in line_of(submission).reason) == (0, True)


def test_cancelling_during_an_outage_is_free_though_runs_were_done(submission, worker):
    worker.work()
    worker.take()
    worker.give_up("hub")
    assert "costs you no quota" in Visitor(submission.delegate).read(
        f"/submissions/{submission.pk}/cancel/"
    )
    cancel(submission)
    assert (line_of(submission).cost, "the Hub" in line_of(submission).reason) == (0, True)


def test_a_cancellation_pays_for_its_own_work_only(submission, worker):
    worker.work()
    rival = submitting.submit(make.make_delegate(), submission.suite, "acme/tiny").submission
    cancel(rival)
    cancel(submission)
    assert (line_of(submission).cost, line_of(rival).cost) == (1, 0)


def test_a_model_that_fails_is_charged_and_told_so(submission, worker, client):
    worker.take()
    worker.give_up("model")
    read, reason = Visitor(submission.delegate).read, line_of(submission).reason
    assert "failed on a worker" in reason
    assert f"It costs 1. {reason}" in read(submission.get_absolute_url())
    assert reason in read("/quota/") and "9 of 10" in read("/quota/")
    assert (
        "counts against your quota" in OutboxMail.objects.get(subject__contains="has failed").body
    )
    book = client.get("/api/v1/quota", headers=make.bearer(submission.delegate)).json()
    assert (book["left"], book["items"][0]["reason"]) == (9, reason)


def test_a_refusal_says_when_there_is_quota_again(submission, hub):
    make.set_bylaws(submission_quota=1)
    hub.add_model("acme/other", make.model_files())
    day = f"{submission.created_at + quota.PERIOD:%-d %B %Y}"
    with pytest.raises(quota.OverQuota, match=f"free again on {day}"):
        submitting.submit(submission.delegate, submission.suite, "acme/other")


def test_device_time_is_told_before_submitting(submission, worker, hub, client):
    hub.add_model("acme/other", make.model_files())
    vendor = submission.delegate

    def expected():
        body, headers = {"model": "acme/other"}, make.bearer(vendor)
        answer = client.post("/api/v1/checks", body, "application/json", headers=headers)
        return answer.json()["expected"]

    assert (expected()["device_seconds"], expected()["cost"]) == (None, 1)
    worker.work(seconds=600)
    assert expected()["device_seconds"] == pytest.approx(1800, abs=15)
    form = Visitor(vendor).form("/submit/", "Check its time and cost")
    again = form.refused(model="acme/other")
    assert "3 runs, about 30 min" in again.text and again.fields["model"] == "acme/other"
    assert vendor.submissions.count() == 1


def quoted_and_charged(client, delegate, **body):
    """What a check says, and what the ledger gains by submitting the same."""
    body, headers = {"model": "acme/tiny", "suite": "1.0"} | body, make.bearer(delegate)
    before = quota.ledger(delegate.organisation).spent
    check, receipt = (
        client.post(f"/api/v1/{route}", body, "application/json", headers=headers)
        for route in ("checks", "submissions")
    )
    assert receipt.status_code in (200, 201), receipt.content
    return check.json()["expected"]["cost"], quota.ledger(delegate.organisation).spent - before


def test_a_repeat_is_quoted_what_it_adds_to_the_ledger(submission, worker, client):
    vendor = submission.delegate
    assert quoted_and_charged(client, vendor) == (0, 0)
    worker.take()
    worker.give_up("time")
    assert quoted_and_charged(client, vendor) == (1, 1)


@pytest.mark.slow
def test_an_added_peak_is_quoted_what_it_adds_to_the_ledger(submission, client):
    make.make_suite("2.0", peak_rates=[1e-5, 2e-4])
    assert quoted_and_charged(client, submission.delegate, suite="2.0") == (1, 1)
    assert quoted_and_charged(client, submission.delegate, suite="2.0", peak=True) == (2, 2)


@pytest.mark.slow
def test_a_retry_cannot_overdraw_the_quota(submission, worker):
    make.set_bylaws(submission_quota=1)
    worker.take()
    worker.give_up("time")
    make.make_submission(submission.suite, delegate=submission.delegate)
    with pytest.raises(quota.OverQuota, match="free again on"):
        completion.retry(submission.delegate, submission)


def test_a_quote_does_not_show_a_rivals_unpublished_work(submission, client):
    def new_runs(delegate):
        body, headers = {"model": "acme/tiny"}, make.bearer(delegate)
        answer = client.post("/api/v1/checks", body, "application/json", headers=headers)
        return answer.json()["expected"]["new_runs"]

    rival = make.make_delegate(kind="vendor")
    assert make.finish_submission(submission).standing == "review"
    assert (new_runs(submission.delegate), new_runs(rival)) == (0, 3)
