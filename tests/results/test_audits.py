import pytest
from django.core.management import call_command

from consortium.core import blobs, storage
from consortium.members.models import Retry
from consortium.operations.tick import tick
from consortium.results import audits, visibility
from consortium.results.models import Audit
from consortium.results.review import non_compliance, publication
from consortium.runs.models import Run
from tests.support import factories
from tests.support.reviews import Review
from tests.support.stand_ins.simulated_workers import SimulatedWorker

pytestmark = pytest.mark.django_db


def ordered(result):
    return sorted((each.reason, each.run.mode, each.run.task.name) for each in audits.of(result))


@pytest.mark.slow
def test_a_leader_is_trained_again_on_every_task_and_any_other_result_on_one():
    suite = factories.make_suite(tasks=[factories.make_task(name) for name in "ab"])
    leader, follower = factories.publish(suite, skill=0.8), factories.publish(suite, skill=0.6)

    every = [(mode, task) for mode in ("retest", "train") for task in "ab"]
    assert ordered(leader) == [("leader", *each) for each in every]
    assert ordered(suite.results.get(organisation=None)) == [("reference", *each) for each in every]
    drawn = audits.of(follower).first().run.task.name
    assert ordered(follower) == [("random", "retest", drawn), ("random", "train", drawn)]

    non_compliance.mark([leader], "Trained on the test items.")
    assert sorted(each[1:] for each in ordered(follower)) == every


@pytest.mark.slow
def test_a_result_that_comes_to_lead_during_its_review_is_audited_as_a_leader_first(clock):
    suite = factories.make_suite(tasks=2)
    leader = factories.publish(suite, skill=0.8)
    factories.set_bylaws(review_days=14)
    second = factories.finish_submission(factories.make_submission(suite), 0.6)
    factories.pass_audits(second)
    non_compliance.mark([leader], "Trained on the test items.")
    clock.skip(days=14)
    SimulatedWorker()
    publication.advance()
    assert audits.of(second).count() == 4 and second not in visibility.published()


def test_the_bylaws_shares_of_runs_are_drawn(settings):
    settings.SECRET_KEY = "fixed, so that the draw is"
    lots = [audits._lot(Run(pk=pk), Run.Mode.RETEST) for pk in range(5000)]
    assert sum(lot < 0.1 for lot in lots) == pytest.approx(500, abs=65)

    suite = factories.make_suite(tasks=2)
    factories.set_bylaws(retest_share=1, retrain_share=1)
    model = factories.make_model()
    for _ in range(2):  # The second result rests on the same runs, which are not drawn again.
        result = factories.finish_submission(factories.make_submission(suite, model), 0.2)
    drawn = sorted((each.reason, each.run.mode) for each in audits.of(result))
    assert drawn == [("random", "retest")] * 2 + [("random", "train")] * 2


def test_publication_waits_for_audits_however_long_they_take():
    review = Review(audited=False)
    assert review.standing_after(400) == "review"
    factories.pass_audits(review.result)
    assert review.standing_after(400) == "ranked"


@pytest.mark.slow
def test_a_lone_worker_audits_nothing_of_its_own_and_its_results_say_so(clock):
    submission, worker = factories.make_submission(factories.make_suite()), SimulatedWorker()
    while not tick() and worker.work():
        pass
    clock.skip(days=14)
    assert not worker.work() and not tick()
    result = submission.results.get()
    assert (result.standing, result.audit_state) == ("ranked", "unchecked")
    assert {each.outcome for each in audits.of(result)} == {"pending"}


def test_a_missing_report_is_our_fault_and_the_audit_waits_for_it(files):
    review = Review(audited=False)
    run = audits.of(review.result).first().run
    factories.finish_run(run, worker=factories.make_worker("auditor"))
    content = blobs.read(run.report)
    storage.delete(blobs.name_of(run.report))
    publication.advance()
    assert not review.result.objections.exists()
    assert "is missing" in Retry.objects.get().cause

    blobs.store(content)
    publication.advance()
    assert Audit.objects.get(run=run).passed and not Retry.objects.exists()


def test_an_audit_that_our_machines_failed_accuses_nobody():
    review = Review(audited=False)
    run = audits.of(review.result).first().run
    Run.objects.filter(pk=run.pk).update(state="failed", fault="infrastructure")
    publication.advance()
    assert not review.result.objections.exists()
    assert f"runs retry {run.pk}" in Retry.objects.get().cause

    call_command("runs", "retry")
    factories.pass_audits(review.result)
    assert Audit.objects.get(run=run).passed


@pytest.mark.slow
def test_honest_workers_that_round_apart_turn_near_ties_and_dispute_nothing():
    factories.set_bylaws(review_days=0)
    suite = factories.make_suite(tasks=[factories.make_task(test=400) for _ in range(2)])
    submission, workers = factories.make_submission(suite), (SimulatedWorker(), SimulatedWorker())
    while not tick() and [worker for worker in workers if worker.work()]:
        pass
    result = submission.results.get()
    assert (result.standing, result.audit_state) == ("ranked", "checked")
    for audit in audits.of(result):
        assert audit.outcome == "within_tolerance"
        assert audit.run.grading.marks != audit.run.original.grading.marks
