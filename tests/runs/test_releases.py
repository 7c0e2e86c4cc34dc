"""Which software made a run, and what the server can do about it."""

from io import StringIO

import pytest
from django.core.management import call_command

from consortium.core import triggers
from consortium.results import visibility
from consortium.results.review import publication
from consortium.runs.models import Attempt, Device, Run
from consortium.runs.submissions import planning, submitting
from consortium.spec.errors import Conflict
from consortium.spec.queue import COMMIT_GONE, REPOSITORY_HIDDEN
from consortium.spec.release import PROCEDURE
from tests.support import factories
from tests.support.factories import make_delegate, make_submission, make_suite, model_files
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass, sound_report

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


def as_stored_by(procedure, runs):
    """The runs as a release of that procedure left them."""
    triggers.drop_triggers()  # The test's rollback puts them back.
    runs.update(release=f"0.{procedure}.0", procedure=procedure)


@pytest.mark.parametrize("procedure", [1, 2, PROCEDURE])
def test_a_result_says_which_release_and_procedure_made_each_run(suite, client, procedure):
    drain(SimulatedWorker())
    result = visibility.published().get()
    as_stored_by(procedure, Run.objects.filter(state="done"))
    shown = client.get(f"/api/v1/results/{result.pk}").json()
    run, page = shown["tasks"][0]["runs"][0], client.get(result.get_absolute_url()).text
    assert (run["release"], run["procedure"]) == (f"0.{procedure}.0", procedure)
    assert f"release 0.{procedure}.0, procedure {procedure}" in page
    assert ("an earlier one" in page) == bool(shown["earlier_procedure"]) == (procedure < PROCEDURE)


@pytest.mark.parametrize(("procedure", "whom"), [(None, "it"), (2, "it"), (99, "the server")])
def test_a_worker_of_another_procedure_is_refused_and_the_queue_says_why(
    suite, client, procedure, whom
):
    worker = SimulatedWorker()
    software = {"release": f"0.{procedure}.0", "procedure": procedure} if procedure else {}
    refusal = worker.post("check-in", worker.identity | software | {"devices": [worker.spec]})
    page, advice = client.get("/queue/").text, f"{PROCEDURE} is required. Upgrade {whom}."
    assert refusal.status_code == 409 and advice in refusal.json()["error"]["message"]
    assert worker.offer() is None
    assert "another procedure than is required" in page and advice in page
    assert advice in command("worker", "list")
    assert SimulatedWorker().take()


@pytest.mark.parametrize("blames", [False, True])
def test_work_from_before_an_upgrade_is_refused_and_costs_the_run_nothing(suite, blames):
    old = SimulatedWorker()
    run = old.take()
    old.software["procedure"] = 2
    Device.objects.update(procedure=2)
    refusal = old.give_up("model") if blames else old.report()
    assert refusal.status_code == 422 and "Upgrade it." in refusal.text
    run.refresh_from_db()
    assert (run.state, run.faults, Attempt.objects.get().outcome) == ("queued", 0, "released")


def test_an_unfit_device_gets_no_run_until_it_says_that_it_is_fit(suite, client):
    worker = SimulatedWorker(unfit="Checking itself.")
    assert worker.take() is None
    worker.spec["unfit"] = "Training differs from the CPU's."
    assert worker.take() is None
    page = client.get("/queue/").text
    assert "not passed their self-check" in page and "Training differs" in page
    assert "Training differs" in command("worker", "list")
    del worker.spec["unfit"]
    assert worker.take()


def test_an_audit_repeats_a_run_by_the_rules_of_its_own_procedure(suite):
    original = SimulatedWorker().work()
    as_stored_by(2, Run.objects.all())
    planning.replicate(Run.objects.get(pk=original.pk), Run.Mode.TRAIN)
    auditor = SimulatedWorker()
    assert auditor.take() and auditor.lease["job"]["repeat"] == {"procedure": 2}


@pytest.mark.parametrize("which", [["0.2.0"], ["--procedure", "2"]])
def test_a_faulty_releases_runs_are_listed_redone_and_their_results_corrected(suite, which):
    worker = SimulatedWorker()
    worker.work()
    ranked = make_submission(suite)
    drain(worker)
    blamed = make_submission(suite)
    worker.take()
    worker.give_up("model", "No kernel.")
    as_stored_by(2, Run.objects.filter(submissions__in=[ranked, blamed]))
    listing = command("release_output", *which)
    assert "(failed)" in listing and str(ranked.results.get()) in listing
    assert "acme/reference" not in listing
    assert "(failed)" not in command("release_output", *which, "--model", ranked.model.hub_id)

    with pytest.raises(Conflict, match="still takes runs"):
        command("release_output", "--procedure", str(PROCEDURE), "--requeue")
    command("release_output", *which, "--requeue")
    drain(worker)
    assert [result.standing for result in ranked.results.order_by("created_at")] == [
        "superseded",
        "ranked",
    ]
    assert blamed.results.get().standing == "ranked"
    in_use = Run.objects.filter(gradings__results__in=visibility.ranked(suite))
    assert {run.procedure for run in in_use} == {PROCEDURE}


def test_a_result_does_not_stand_once_its_model_is_refused_under_todays_procedure(suite, client):
    worker = SimulatedWorker()
    worker.work()
    rigged = make_submission(suite)
    drain(worker)
    as_stored_by(2, rigged.runs.all())
    command("release_output", "--procedure", "2", "--requeue")
    worker.take()
    worker.give_up("model", "The model is not causal.")
    publication.advance()
    assert rigged.results.get().standing == "disproved"
    assert "The model failed when" in client.get(rigged.results.get().get_absolute_url()).text


@pytest.fixture
def submit(hub):
    suite = make_suite(tasks=1)
    hub.add_model("acme/tiny", model_files())
    return lambda vendor: submitting.submit(vendor, suite, "acme/tiny").submission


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
    vendor, worker = make_delegate(), SimulatedWorker()
    submit(vendor)
    while worker.take():
        worker.give_up("model", f"It {cause}")
        let_pass(600)
    assert vendor.submissions.get().state == "failed"
    assert submitting.quota_left(vendor.organisation) == 10

    again = submit(vendor if same_vendor else make_delegate())
    worker.work()
    again.refresh_from_db()
    assert again.state == "finished"


@pytest.mark.parametrize("same_vendor", [False, True])
def test_a_models_fault_is_final(submit, same_vendor):
    vendor, worker = make_delegate(), SimulatedWorker()
    submit(vendor)
    worker.take()
    worker.give_up("model", "The loss is NaN.")
    submit(vendor if same_vendor else make_delegate())
    assert worker.take() is None


def test_a_worker_cannot_claim_an_older_procedure_than_it_checked_in_with(suite):
    worker = SimulatedWorker()
    worker.take()
    worker.software = {}
    assert "followed procedure 1, and 4 is required" in worker.report().text


@pytest.mark.parametrize(
    ("tokens", "rounding", "cause"),
    [
        ([1] * 10_000, None, "longer than the protocol"),
        ([10**30], None, "no vocabulary"),
        ([1], {"direct": {"typical": 0}}, "Only a repeat"),
    ],
)
def test_tokens_and_rounding_are_bounded(suite, tokens, rounding, cause):
    worker = SimulatedWorker()
    report = sound_report(worker.take(), rounding=rounding)
    report["direct"][0]["tokens"] = tokens
    assert cause in worker.report(report).text


def test_unspelled_items_are_wrong_and_counted_on_the_results_page(suite, client):
    worker = SimulatedWorker()
    report = sound_report(worker.take())
    for output in (*report["direct"], *report["trained"]):
        output["unspelled"] = 2
    assert "count of unspelled items" in worker.report(report).text
    assert (
        worker.report(report | {"unspelled": {"test": {"items": 40, "bytes": 80}}}).status_code
        == 204
    )
    publication.advance()
    result = visibility.published().get()
    assert set(result.scores.values()) == {0}
    assert "cannot spell 40 of the 40 test items" in client.get(result.get_absolute_url()).text
