import pytest
from django.core.management import call_command

from consortium import blobs
from consortium.members.models import Setback
from consortium.results import audits, marks, objections, publication
from consortium.results import review as reviewing
from consortium.results.models import Audit
from consortium.runs import evidence
from consortium.runs.models import Run
from tests.support import factories
from tests.support.reviews import Review

pytestmark = pytest.mark.django_db


def contradict(result):
    """The first audit finds a far lower score, and the others pass."""
    run = audits.of(result).first().run
    factories.finish_run(run, 0.3, worker=factories.make_worker("auditor"))
    factories.pass_audits(result)


def test_a_new_leader_is_tested_again_and_a_follower_is_not():
    suite = factories.make_suite(tasks=2)
    leader, follower = factories.publish(suite, skill=0.8), factories.publish(suite, skill=0.6)

    found = [(each.reason, each.run.mode, each.outcome) for each in audits.of(leader)]
    assert found == [("leader", "retest", "identical")] * 2
    assert not audits.of(follower)

    marks.mark([leader], "Trained on the test items.")
    assert audits.of(follower).count() == 2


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


def test_publication_waits_for_audits_but_not_for_ever():
    review = Review(audited=False)
    assert review.standing_after(14 + 29) == "review"
    assert review.standing_after(14 + 30) == "ranked"


def test_a_mismatch_opens_an_objection_that_resubmitting_does_not_shake_off():
    review = Review(audited=False)
    contradict(review.result)
    objection = review.result.objections.get()
    assert (objection.organisation, objection.rule) == (None, "repeatable")
    assert "0.6000, then 0.3000" in objection.grounds
    assert list(objections.to_second(review.rival)) == [objection]
    assert review.standing_after(20) == "review"

    reviewing.withdraw(review.submitter, review.result)
    again = factories.make_submission(review.suite, review.result.model, review.submitter)
    assert factories.finish_submission(again).objections.get().audit == objection.audit


def test_a_mismatch_after_publication_still_opens_an_objection():
    suite = factories.make_suite(tasks=2)
    factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    result = factories.finish_submission(factories.make_submission(suite), 0.6)
    contradict(result)

    assert (result.standing, result.objections.get().state) == ("ranked", "open")


def test_passing_later_makes_up_for_an_audit_that_failed_but_not_for_a_mismatch():
    review = Review(audited=False)
    failed, contradicted = (each.run for each in audits.of(review.result))
    Run.objects.filter(pk=failed.pk).update(state="failed", cause="The adapter does not load.")
    factories.finish_run(contradicted, 0.3)
    publication.advance()
    assert review.result.objections.filter(state="open").count() == 2

    call_command("audit_result", review.result.pk)
    factories.pass_audits(review.result)
    assert dict(review.result.objections.values_list("audit__outcome", "state")) == {
        Audit.Outcome.FAILED: "moot",
        Audit.Outcome.DIFFERENT: "open",
    }


def test_a_missing_report_is_our_fault_and_the_audit_waits_for_it(files):
    review = Review(audited=False)
    run = audits.of(review.result).first().run
    evidence.finish(run, evidence.report_of(run.original), factories.make_worker("auditor"))
    content = blobs.read(run.report)
    blobs.default_storage.delete(blobs._name(run.report))
    publication.advance()
    assert not review.result.objections.exists()
    assert "is missing" in Setback.objects.get().cause

    blobs.store(content)
    publication.advance()
    assert Audit.objects.get(run=run).passed and not Setback.objects.exists()


def test_an_audit_that_our_machines_failed_accuses_nobody():
    review = Review(audited=False)
    run = audits.of(review.result).first().run
    Run.objects.filter(pk=run.pk).update(state="failed", fault="infrastructure")
    publication.advance()
    assert not review.result.objections.exists()
    assert f"runs retry {run.pk}" in Setback.objects.get().cause

    call_command("runs", "retry")
    factories.pass_audits(review.result)
    assert Audit.objects.get(run=run).passed
