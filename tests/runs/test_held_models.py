"""Who gets a held or private model, and whose runs a submission may use."""

import pytest

from consortium.launches import holding
from consortium.members import audit_log
from consortium.operations.tick import tick
from consortium.previews import asking
from consortium.results import provenance
from consortium.results.review import period
from consortium.runs.execution import workers
from consortium.runs.hub import availability
from consortium.runs.models import Attempt, Device, Run
from consortium.runs.scheduler.forecast import Wait
from consortium.runs.submissions import completion, quota, submitting
from consortium.spec.queue import REPOSITORY_HIDDEN
from tests.support import factories as make
from tests.support.launches import PRIVATE, TOKEN, prove
from tests.support.pages import Visitor
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass

pytestmark = pytest.mark.django_db
FILES = make.model_files()


@pytest.fixture
def vendor(hub, settings):
    settings.HUB_TOKEN = TOKEN
    delegate = make.make_delegate(kind="vendor", name="Acme")
    prove(hub, delegate, "acme")
    return delegate


@pytest.fixture
def rival():
    return make.make_delegate(kind="vendor")


@pytest.fixture
def suite():
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    return make.make_suite("1.0", 2, reference_skill=0.6)


@pytest.fixture
def submit(suite):
    return lambda who, model, **terms: submitting.submit(who, suite, model, **terms).submission


@pytest.fixture
def private(hub, vendor, submit):
    hub.add_model("acme/hushed", FILES, **PRIVATE)
    return submit(vendor, "acme/hushed")


@pytest.fixture
def public(hub):
    return hub.add_model("acme/open", FILES).id


def waits_for(submission, client):
    """As its page, its route and both lists say."""
    headers, read = make.bearer(submission.delegate), Visitor(submission.delegate).read
    said = client.get(f"/api/v1/submissions/{submission.pk}", headers=headers).json()
    listed = client.get("/api/v1/submissions", headers=headers).json()["items"][0]
    wait = said["waiting_because"]
    assert listed["waiting_because"] == wait
    assert wait in read(submission.get_absolute_url()) and wait in read("/submissions/")
    return wait


@pytest.mark.slow
def test_a_private_model_waits_for_a_trusted_worker_that_can_read_it_and_says_so(private, client):
    stranger = SimulatedWorker()
    assert (stranger.take(), stranger.reads, waits_for(private, client)) == (None, {}, Wait.HELD)
    tokenless = SimulatedWorker(trusted=True, can_read=False)
    assert (tokenless.take(), waits_for(private, client)) == (None, Wait.NO_READER)
    able = SimulatedWorker(trusted=True)
    assert able.work() and able.work()
    assert {each.device.worker for each in Attempt.objects.all()} == {able.worker}


def test_a_worker_that_has_yet_to_try_a_private_model_is_not_offered_it(private, client):
    worker = SimulatedWorker(trusted=True)
    worker.post("check-in", worker.identity | worker.software | {"devices": [worker.spec]})
    assert (worker.offer(), waits_for(private, client)) == (None, Wait.NO_READER)


def test_a_run_leaves_a_worker_that_has_lost_its_access(private):
    first = SimulatedWorker(trusted=True)
    run = first.take()
    first.give_up("model", f"acme/hushed {REPOSITORY_HIDDEN}")
    let_pass(10)
    assert first.take() is None
    second = SimulatedWorker(trusted=True)
    assert run in (second.work(), second.work())


def test_losing_trust_takes_back_a_held_run_and_an_offer_made_meanwhile(vendor, public, submit):
    held, worker = submit(vendor, public, hold=True), SimulatedWorker(trusted=True)
    run = worker.take()
    workers.set_trust(worker.worker, False)
    assert (worker.heartbeat().status_code, worker.take()) == (409, None)
    Device.objects.update(offer=run)
    assert worker.claim(run).status_code == 409
    assert set(held.runs.values_list("state", "faults")) == {("queued", 0)}


@pytest.mark.slow
def test_audits_stay_with_trusted_readers_until_the_result_is_published(private, vendor, hub):
    first, stranger = SimulatedWorker(trusted=True), SimulatedWorker()
    second = SimulatedWorker(trusted=True, can_read=False)
    assert first.work() and first.work() and not tick()
    second.check_in()
    hub.add_model("acme/one", FILES)
    holding.release(vendor, private, model="acme/one", now=True)
    assert not tick()
    result = private.results.get()
    assert result.standing == "review"  # Nobody knows yet that the second cannot read it.
    assert (stranger.take(), second.take()) == (None, None) and not tick()
    result.refresh_from_db()
    assert (result.standing, result.audit_state) == ("ranked", "unchecked")
    second.check_in(paused="It leaves the audits to the other.")
    assert stranger.take().original in private.runs.all()
    assert "secret" not in stranger.lease


@pytest.mark.parametrize("name", ["acme/hushed", "acme/open"])
def test_its_holders_preview_is_secret_too(hub, vendor, suite, public, submit, name):
    hub.add_model("acme/hushed", FILES, **PRIVATE)
    if name == public:
        make.finish_submission(submit(vendor, public, hold=True))
    asking.ask(vendor, suite, name)
    assert not tick() and SimulatedWorker().take() is None
    assert SimulatedWorker(trusted=True).take().purpose == "preview"


def test_a_held_model_is_never_the_one_to_fetch_next(vendor, suite, public, submit):
    make.make_submission(suite)
    worker = SimulatedWorker(trusted=True)
    worker.take()
    submit(vendor, public, hold=True)
    route = f"/api/v1/worker/attempts/{worker.lease['attempt']}/next-model"
    assert worker.client.get(route).status_code == 204


@pytest.mark.parametrize("held_first", [True, False])
def test_held_and_open_submissions_of_one_commit_share_no_run(
    vendor, rival, public, submit, held_first
):
    order = [(vendor, True), (rival, False)][:: 1 if held_first else -1]
    one, other = (submit(who, public, hold=hold) for who, hold in order)
    assert set(one.runs.all()).isdisjoint(other.runs.all())
    make.finish_submission(one)
    assert not tick() and not other.results.exists()


def test_a_held_submission_uses_published_runs_and_its_own(vendor, rival, public, submit, hub):
    published = make.finish_submission(submit(rival, public))
    assert set(submit(vendor, public, hold=True).runs.all()) == set(published.runs())

    hub.add_model("acme/other", make.model_files(**{"tokenizer.json": {"other": 1}}))
    withdrawn = make.finish_submission(submit(vendor, "acme/other", hold=True))
    period.withdraw(vendor, withdrawn)
    assert set(submit(vendor, "acme/other").runs.all()) == set(withdrawn.runs())


@pytest.mark.parametrize("shared", [False, True])
def test_holding_a_submission_later_takes_it_from_untrusted_workers(
    vendor, rival, public, submit, shared
):
    own, stranger = submit(vendor, public), SimulatedWorker()
    theirs = set(submit(rival, public).runs.all()) if shared else set()
    stranger.take()
    assert submit(vendor, public, hold=True) == own
    assert [run.secret_to for run in own.runs.all()] == [vendor.organisation] * 2
    assert theirs.isdisjoint(own.runs.all())
    assert stranger.heartbeat().status_code == (204 if shared else 409)


def test_cancelling_a_hold_and_submitting_openly_needs_no_trusted_worker(vendor, public, submit):
    completion.cancel(vendor, submit(vendor, public, hold=True))
    again = submit(vendor, public)
    assert SimulatedWorker().take() in again.runs.all()


def test_a_private_model_sent_while_the_hub_is_down_is_in_no_list(hub, vendor, submit, client):
    def listed():
        by = [each["organisation"] for each in client.get("/api/v1/queue").json()["items"]]
        return by.count("Acme"), audit_log.entries("submission").count()

    hub.add_model("acme/hushed", FILES, **PRIVATE)
    hub.add_model("acme/open", make.model_files(**{"tokenizer.json": {"other": 1}}))
    hub.fail(503)
    submit(vendor, "acme/hushed"), submit(vendor, "acme/open")
    assert listed() == (0, 0)
    hub.recover()
    submitting.retry_intake()
    assert listed() == (1, 1)


def test_acts_on_a_held_submission_enter_the_log_at_its_publication(vendor, public, submit):
    held = submit(vendor, public, hold=True)
    make.finish_submission(held)
    assert not audit_log.entries("submission").exists()
    holding.release(vendor, held, now=True)
    assert not tick() and held.is_published
    [made] = audit_log.entries("submission")
    assert (made.act, made.actor, list(made.details)) == ("submission.made", "acme", ["done_at"])
    assert not held.deferred_entries.exists() and audit_log.check_chain()


@pytest.mark.parametrize("how", ["renamed", "copied"])
def test_a_launch_under_another_name_is_charged_once_and_not_kept_back(
    private, vendor, suite, hub, how
):
    held = make.finish_submission(private)
    if how == "renamed":
        hub.rename("acme/hushed", "acme/one")
        hub.repositories["model", "acme/one"].private = False
    else:
        hub.add_model("acme/one", FILES)
    taken = submitting.submit(vendor, suite, "acme/one")
    assert (taken.submission, quota.ledger(vendor.organisation).spent) == (private, 1)
    assert "To publish it as acme/one, release it" in taken.notice

    period.withdraw(vendor, held)
    result = make.finish_submission(submitting.submit(vendor, suite, "acme/one").submission)
    assert result.published_at and provenance.held_back(result) == 0


def test_a_private_name_stays_secret_once_its_repository_is_renamed(private, rival, submit, hub):
    hub.rename("acme/hushed", "acme/one")
    hub.repositories["model", "acme/one"].private = False
    availability.check(private.model)
    theirs = submit(rival, "acme/one")
    assert str(theirs) == "acme/one" and Run.objects.filter(model=theirs.model).count() == 2


def test_a_public_models_earlier_name_does_not_give_a_hold_away(vendor, rival, public, submit, hub):
    held = submit(vendor, public, hold=True)
    hub.rename(public, "acme/one")
    assert (str(submit(rival, "acme/one")), submit(vendor, "acme/one")) == ("acme/one", held)


def test_lists_of_submissions_show_the_commit(private, vendor):
    for page in ("/submissions/", "/account/", "/quota/", "/queue/"):
        assert private.model.revision[:7] in Visitor(vendor).read(page), page
