"""With no limit in the bylaws, a model may be as large as the workers can hold."""

import pytest

from consortium.previews import asking
from consortium.runs.execution import workers
from consortium.runs.models import Run
from consortium.runs.submissions import completion, quota, submitting
from consortium.spec.errors import Refusal
from tests.support.factories import (
    bearer,
    make_delegate,
    make_protocol,
    make_suite,
    model_files,
    set_bylaws,
)
from tests.support.pages import Visitor
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass

GIANT, PARAMETERS = "acme/giant", 671 * 10**9
TOO_LARGE = "has 671,000,000,000 parameters, and the largest model that our workers can hold has"
DAY = 24 * 3600


@pytest.fixture
def suite(db, hub):
    counts = {"parameters": {"BF16": PARAMETERS}, "total": PARAMETERS}
    hub.add_model(GIANT, model_files(), info={"safetensors": counts})
    return make_suite("1.0", tasks=1, protocol=make_protocol(precision="bfloat16"))


def submit(suite):
    return submitting.submit(make_delegate(), suite, GIANT).submission


def large_machine():
    return SimulatedWorker(device="cuda:0,1,2,3,4,5,6,7", gib=8 * 268)


def test_a_model_that_no_worker_can_hold_is_refused_before_anything_is_charged(suite, client):
    SimulatedWorker(gib=80)
    vendor = make_delegate()
    for route in ("checks", "submissions"):
        body = {"model": GIANT, "suite": "1.0"}
        answer = client.post(f"/api/v1/{route}", body, "application/json", headers=bearer(vendor))
        assert TOO_LARGE in answer.json()["error"]["message"]
    with pytest.raises(Refusal, match=TOO_LARGE):
        asking.ask(vendor, suite, GIANT)
    assert quota.ledger(vendor.organisation).spent == 0
    assert not Run.objects.filter(state="queued").exists()
    assert "billion parameters that our workers can hold" in Visitor(vendor).read("/submit/")


def test_it_is_refused_too_once_the_hub_answers_again(suite, hub):
    SimulatedWorker(gib=80)
    hub.fail(503)
    submission = submit(suite)
    hub.recover()
    submitting.retry_intake()
    submission.refresh_from_db()
    assert (submission.state, quota.charge(submission).cost) == ("refused", 0)
    assert TOO_LARGE in submission.cause


def test_it_waits_where_no_worker_has_come_yet_and_then_runs(suite):
    submission = submit(suite)
    assert large_machine().work() == submission.runs.get()


def test_a_worker_counts_while_it_is_briefly_away(suite):
    small, large = SimulatedWorker(), large_machine()
    large.check_in(devices=[])
    let_pass(6 * DAY)
    small.check_in()
    submission = submit(suite)
    assert submission.state == "queued"
    completion.cancel(submission.delegate, submission)
    let_pass(2 * DAY)
    with pytest.raises(Refusal, match=TOO_LARGE):
        submit(suite)


def test_a_revoked_worker_does_not_count(suite):
    SimulatedWorker()
    workers.revoke(large_machine().worker)
    with pytest.raises(Refusal, match=TOO_LARGE):
        submit(suite)


def test_a_limit_that_the_members_have_set_is_the_only_one(suite):
    SimulatedWorker()
    set_bylaws(max_parameters="700B")
    assert submit(suite).state == "queued"
    large_machine()
    set_bylaws(max_parameters="70B")
    with pytest.raises(Refusal, match="the limit is 70,000,000,000"):
        submit(suite)
