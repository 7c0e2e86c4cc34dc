import pytest
from django.core.management import call_command
from django.utils import timezone

from consortium.results import audits, visibility
from consortium.results.models import Result
from consortium.results.review import corrections, non_compliance, publication
from consortium.runs.execution import workers
from consortium.runs.models import Run
from consortium.runs.submissions import completion
from consortium.spec import grading
from consortium.spec.errors import Conflict, Refusal
from tests.support import bundles, factories
from tests.support.reviews import Review

pytestmark = pytest.mark.django_db


@pytest.fixture
def suite():
    return factories.make_suite(tasks=2)


def fresh(result):
    return Result.objects.get(pk=result.pk)


def board(suite, as_of=None):
    return set(visibility.ranked(suite, as_of).exclude(organisation=None))


def test_a_correction_supersedes_and_the_board_of_any_date_stays(suite):
    before = timezone.now()
    old = factories.publish(suite)
    between = timezone.now()
    new = corrections.correct(old, "A mistake of ours.")
    corrected = timezone.now()
    non_compliance.mark([new], "Trained on the test items.")

    assert (fresh(old).standing, fresh(new).standing) == ("superseded", "non_compliant")
    boards = [board(suite, at) for at in (before, between, new.published_at, corrected, None)]
    assert boards == [set(), {old}, {new}, {new}, set()]
    with pytest.raises(Conflict, match="superseded"):
        corrections.correct(old, "Again.")


def test_a_mark_outlasts_corrections_and_resubmission_until_it_is_reinstated(suite):
    marked = factories.publish(suite)
    non_compliance.mark([marked], "Trained on the test items.")
    corrected = corrections.correct(marked, "Graded again.")
    assert factories.publish(suite, marked.model).standing == "non_compliant"
    assert (fresh(corrected).standing, board(suite)) == ("non_compliant", set())

    call_command("correct_result", corrected.pk, reason="The mark was mistaken.", reinstate=True)
    assert board(suite) == {fresh(corrected).correction}


@pytest.mark.slow
def test_results_are_marked_in_bulk_or_not_at_all(suite, capsys):
    vendor = factories.make_delegate(kind="vendor")
    own = [factories.publish(suite, delegate=vendor) for _ in range(2)]
    other = factories.publish(suite)
    factories.set_bylaws(review_days=14)
    unpublished = factories.finish_submission(factories.make_submission(suite, delegate=vendor))

    with pytest.raises(Conflict, match="not published"):
        call_command("mark_non_compliant", own[0].pk, unpublished.pk, reason="Why.")
    with pytest.raises(Refusal, match="Name results"):
        call_command("mark_non_compliant", reason="Everything.")
    options = {"organisation": vendor.organisation.slug, "reason": "Undeclared training."}
    call_command("mark_non_compliant", dry_run=True, **options)
    assert "Would mark: 2." in capsys.readouterr().out and len(board(suite)) == 3
    call_command("mark_non_compliant", **options)
    assert board(suite) == {other}
    assert fresh(own[1]).mark.reason == "Undeclared training."


@pytest.mark.slow
def test_a_grading_fix_corrects_the_results_it_changes_and_runs_nothing(
    suite, monkeypatch, client, tmp_path, capsys
):
    perfect, changed = factories.publish(suite, None, 1.0, 1.0), factories.publish(suite, skill=0.6)
    factories.set_bylaws(review_days=14)
    unpublished = factories.finish_submission(factories.make_submission(suite), 0.6)
    runs, grade_item = Run.objects.filter(original=None).count(), grading.grade_item

    def fixed(scoring, item, output, version):
        excused = version == 3 and item.prompt.endswith(" 39:")
        return {name: excused or right for name, right in grade_item(scoring, item, output).items()}

    monkeypatch.setattr(grading, "grade_item", fixed)
    monkeypatch.setattr(grading, "GRADER_VERSION", 3)
    call_command("regrade", reason="Item 39 has no wrong answer.")

    correction = fresh(changed).correction
    assert max(correction.scores.values()) == 0.625 and set(fresh(changed).scores.values()) == {0.6}
    assert board(suite) == {perfect, correction}
    assert fresh(unpublished).standing == "withdrawn"
    assert visibility.under_review().get().submission == unpublished.submission
    assert Run.objects.filter(original=None).count() == runs
    assert list(corrections.regrade("Once more.")) == []
    for result in (changed, correction):  # Each by its own grader.
        assert bundles.verify(capsys, bundles.download(client, result, tmp_path))[0] == 0


def produced_by(worker, suite, skill):
    submission = factories.make_submission(suite)
    factories.finish_run(submission.runs.first(), skill, worker=worker)
    return submission


def finish_queued(skill):
    for run in Run.objects.filter(state="queued", original=None):
        factories.finish_run(run, skill)
    completion.settle()
    publication.advance()


def test_what_a_revoked_worker_produced_is_listed_run_again_and_corrected(suite, capsys):
    factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    liar = factories.make_worker("liar")
    old = factories.finish_submission(produced_by(liar, suite, 1.0), 0.5)
    unfinished = produced_by(liar, suite, 1.0)
    with pytest.raises(Conflict, match="Revoke liar first"):
        call_command("worker_output", "liar", requeue=True)
    listing = capsys.readouterr().out
    assert "Runs by liar: 2." in listing and old.pk in listing

    workers.revoke(liar)
    call_command("worker_output", "liar", requeue=True)
    old.submission.runs.filter(state="queued").update(state="failed", fault="infrastructure")
    publication.advance()
    assert board(suite) == {old} and old.submission.runs.filter(state="failed").count() == 1
    call_command("worker_output", "liar", requeue=True)
    finish_queued(0.5)

    new = fresh(old).correction
    assert board(suite) == {new, unfinished.results.get()}
    assert set(new.scores.values()) == set(unfinished.results.get().scores.values()) == {0.5}
    assert not Run.objects.filter(state="queued", original__worker=liar)


def test_a_result_under_review_waits_for_its_rerun_and_keeps_its_objections():
    review = Review()
    objection = review.object()
    workers.revoke(factories.make_worker())
    call_command("worker_output", "worker", requeue=True)
    assert review.standing_after(20) == "review"
    finish_queued(0.5)

    replacement = visibility.under_review().get()
    assert (fresh(review.result).standing, replacement.supersedes) == ("withdrawn", None)
    assert list(replacement.objections.filter(state="open")) == [objection]


def test_a_revoked_auditors_findings_are_set_aside_and_its_audits_redone():
    review, liar = Review(audited=False), factories.make_worker("liar")
    for audit in audits.of(review.result):
        factories.finish_run(audit.run, 0.1, worker=liar)
    publication.advance()
    workers.revoke(liar)
    call_command("worker_output", "liar", requeue=True)
    factories.pass_audits(review.result)

    assert {each.outcome for each in audits.of(review.result)} == {"within_tolerance"}
    assert review.standing_after(14) == "ranked"
