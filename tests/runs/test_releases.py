"""Which software made a run, and what the server can do about it."""

from io import StringIO

import pytest
from django.core.management import call_command

from consortium.results import publication, visibility
from consortium.runs import planning, submissions
from consortium.runs.models import Attempt, Run
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.queue import COMMIT_GONE, REPOSITORY_HIDDEN
from tests.support import factories
from tests.support.factories import make_delegate, make_submission, make_suite, model_files
from tests.support.simulated_workers import SimulatedWorker, let_pass, sound_report

pytestmark = pytest.mark.django_db


def command(*words):
    call_command(*words, stdout=(output := StringIO()))
    return output.getvalue()


def drain(worker):
    for _ in range(3):
        while worker.take():
            run = worker.run
            adapter = {"adapter": None} if run.mode != "train" else {}
            report = factories.make_report(run).to_json() | {"adapter": None} if adapter else None
            assert worker.report(report, **adapter).status_code == 204
        publication.advance()


@pytest.fixture
def suite():
    factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    return make_suite(tasks=1, reference_skill=None)


@pytest.mark.parametrize(("procedure", "shown"), [(None, ("0.1.0", 1)), (2, ("0.2.0", 2))])
def test_a_result_says_which_release_and_procedure_made_each_run(suite, client, procedure, shown):
    drain(SimulatedWorker(procedure=procedure))
    result = visibility.published().get()
    run = client.get(f"/api/v1/results/{result.pk}").json()["tasks"][0]["runs"][0]
    assert (run["release"], run["procedure"]) == shown
    assert "release {}, procedure {}".format(*shown) in client.get(result.get_absolute_url()).text


def test_an_older_worker_checks_in_but_gets_no_run_and_the_queue_says_why(suite, client):
    old = SimulatedWorker()
    assert old.offer()
    command("queue", "require", "2")
    assert old.take() is None
    page = client.get("/queue/").text
    assert "older procedure than is required" in page and "2 is required. Upgrade it." in page
    assert "Upgrade it." in command("worker", "list")
    assert SimulatedWorker(procedure=2).take()
    with pytest.raises(Refusal, match="knows procedures"):
        command("queue", "require", "99")


def test_a_report_under_an_older_procedure_is_no_result_and_costs_the_run_nothing(suite):
    old = SimulatedWorker()
    run = old.take()
    command("queue", "require", "2")
    assert old.report().status_code == 422
    run.refresh_from_db()
    assert (run.state, run.faults, Attempt.objects.get().outcome) == ("queued", 0, "released")


def test_an_unfit_device_gets_no_run_until_it_says_that_it_is_fit(suite, client):
    worker = SimulatedWorker(procedure=2, unfit="Checking itself.")
    assert worker.take() is None
    worker.spec["unfit"] = "Training differs from the CPU's."
    assert worker.take() is None
    page = client.get("/queue/").text
    assert "not passed their self-check" in page and "Training differs" in page
    assert "Training differs" in command("worker", "list")
    del worker.spec["unfit"]
    assert worker.take()


def test_an_audit_prefers_a_device_that_can_measure_rounding_and_tells_no_other_to(suite):
    original = SimulatedWorker("first").work()
    original.refresh_from_db()
    old, new = SimulatedWorker(gib=16), SimulatedWorker(procedure=2)
    planning.replicate(original, Run.Mode.TRAIN)
    assert (old.take(), new.take().original) == (None, original)
    assert new.lease["job"]["repeat"] == {}

    new.check_in(devices=[])
    planning.replicate(original, Run.Mode.TRAIN)
    assert old.take() and "repeat" not in old.lease["job"]


@pytest.mark.parametrize("which", [["0.1.0"], ["--procedure", "1"]])
def test_a_faulty_releases_runs_are_listed_redone_and_their_results_corrected(suite, which):
    new, old = SimulatedWorker(procedure=2), SimulatedWorker()
    new.work()
    new.check_in(devices=[])
    ranked = make_submission(suite)
    drain(old)
    blamed = make_submission(suite)
    old.take()
    old.give_up("model", "No kernel.")
    listing = command("release_output", *which)
    assert "(failed)" in listing and str(ranked.results.get()) in listing
    assert "acme/reference" not in listing

    with pytest.raises(Conflict, match="still takes runs"):
        command("release_output", *which, "--requeue")
    command("queue", "require", "2")
    command("release_output", *which, "--requeue")
    drain(new)
    assert [result.standing for result in ranked.results.order_by("created_at")] == [
        "superseded",
        "ranked",
    ]
    assert blamed.results.get().standing == "ranked"
    in_use = Run.objects.filter(gradings__results__in=visibility.ranked(suite))
    assert {run.procedure for run in in_use} == {2}


@pytest.fixture
def submit(hub):
    suite = make_suite(tasks=1)
    hub.add_model("acme/tiny", model_files())
    return lambda vendor: submissions.submit(vendor, suite, "acme/tiny")[0]


def test_a_repository_that_is_private_for_a_moment_runs(submit):
    submission, worker = submit(make_delegate()), SimulatedWorker()
    worker.take()
    worker.give_up("model", f"acme/tiny {REPOSITORY_HIDDEN}")
    let_pass(5)
    worker.work()
    submission.refresh_from_db()
    assert submission.state == "finished"


@pytest.mark.parametrize("cause", [REPOSITORY_HIDDEN, COMMIT_GONE])
@pytest.mark.parametrize("same_vendor", [False, True])
def test_a_cause_that_can_pass_is_neither_charged_nor_remembered(submit, cause, same_vendor):
    vendor, worker = make_delegate(), SimulatedWorker(procedure=2)
    submit(vendor)
    while worker.take():
        worker.give_up("model", f"It {cause}")
        let_pass(600)
    assert vendor.submissions.get().state == "failed"
    assert submissions.quota_left(vendor.organisation) == 10

    again = submit(vendor if same_vendor else make_delegate())
    worker.work()
    again.refresh_from_db()
    assert again.state == "finished"


@pytest.mark.parametrize(("procedure", "runs_again"), [(None, True), (2, False)])
@pytest.mark.parametrize("same_vendor", [False, True])
def test_a_models_fault_is_final_only_after_a_self_check(
    submit, procedure, runs_again, same_vendor
):
    vendor, worker = make_delegate(), SimulatedWorker(procedure=procedure)
    submit(vendor)
    worker.take()
    worker.give_up("model", "The loss is NaN.")
    submit(vendor if same_vendor else make_delegate())
    assert bool(worker.take()) == runs_again


def test_a_worker_cannot_claim_an_older_procedure_than_it_checked_in_with(suite):
    worker = SimulatedWorker(procedure=2)
    worker.take()
    worker.software = {}
    assert "names procedure 1, and its worker 2" in worker.report().text


@pytest.mark.parametrize(
    ("tokens", "rounding", "cause"),
    [
        ([1] * 10_000, None, "longer than the protocol"),
        ([10**30], None, "no vocabulary"),
        ([1], {"direct": {"typical": 0}}, "Only a repeat"),
    ],
)
def test_tokens_and_rounding_are_bounded(suite, tokens, rounding, cause):
    worker = SimulatedWorker(procedure=2)
    report = sound_report(worker.take(), rounding=rounding)
    report["direct"][0]["tokens"] = tokens
    assert cause in worker.report(report).text
