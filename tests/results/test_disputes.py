"""What follows when an audit does not bear a run out."""

from io import StringIO

import pytest
from django.core.management import call_command

from consortium.governance.models import Proposal
from consortium.operations.tick import tick
from consortium.results import audits, disputes, visibility
from consortium.results.models import Outvoted, Result
from consortium.results.review import period as reviewing
from consortium.runs.models import Run
from tests.support import factories as make
from tests.support.stand_ins.simulated_workers import SimulatedWorker

pytestmark = [pytest.mark.django_db, pytest.mark.slow]
HONEST, LIE = 0.5, 0.95


def claiming(name, skill=HONEST):
    return SimulatedWorker(name, skill=skill)


def work_through(*workers, watch=lambda: None):
    while True:
        assert not tick()
        watch()
        if not [worker for worker in workers if worker.work()]:
            assert not tick()
            return watch()


def is_honest(result):
    """Each machine's training and rounding turn a few near-ties."""
    return all(score == pytest.approx(HONEST, abs=0.05) for score in result.scores.values())


def fresh(result):
    return Result.objects.get(pk=result.pk)


def outvoted():
    return set(Outvoted.objects.values_list("worker__name", flat=True))


def board(client, suite):
    rows = client.get(f"/api/v1/suites/{suite.slug}/leaderboard").json()["items"]
    return {row["result_id"]: row["audit_state"] for row in rows}


@pytest.fixture
def suite():
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    return make.make_suite(tasks=[make.make_task(name, test=100) for name in ("one", "two")])


def run_by(worker, submission):
    for run in submission.runs.all():
        make.finish_run(run, worker.skill, worker=worker.worker)
    return submission


@pytest.mark.parametrize("review_days", [0, 14])
@pytest.mark.parametrize("false", [LIE, 0.1], ids=["too high", "too low"])
def test_a_lie_is_never_published_and_the_honest_result_is(suite, clock, review_days, false):
    make.set_bylaws(review_days=review_days)
    workers = claiming("liar", false), claiming("second"), claiming("third")
    submission = run_by(workers[0], make.make_submission(suite))
    for _ in range(3):
        work_through(*workers)
        clock.skip(days=review_days)
        for worker in workers:
            worker.check_in()
    published = visibility.published().get(submission=submission)
    assert published.standing == "ranked" and is_honest(published)
    assert outvoted() == {"liar"} and not Proposal.objects.exists()


def test_a_lying_auditor_keeps_no_honest_result_off_the_board(suite, client):
    first, liar, third = claiming("first"), claiming("liar", 0.1), claiming("third")
    submission = run_by(first, make.make_submission(suite))
    work_through(first, liar, third)
    result = submission.results.get()
    assert board(client, suite)[result.pk] == "checked"
    assert set(result.objections.values_list("state", flat=True)) == {"moot"}
    call_command("worker", "list", stdout=(listing := StringIO()))
    assert outvoted() == {"liar"} and "liar (outvoted by other workers on" in listing.getvalue()


@pytest.mark.parametrize("reason", ["model", "time", "released", "infrastructure"])
def test_nor_does_one_that_gives_its_audits_up(suite, reason):
    first, quitter, third = claiming("first"), claiming("quitter"), claiming("third")
    submission = run_by(first, make.make_submission(suite))
    for _ in range(12):
        assert not tick()
        if quitter.take():
            quitter.give_up(reason)
        third.work()
    assert not tick() and submission.results.get().standing == "ranked"


def test_a_published_result_is_disputed_then_leaves_the_board_and_is_corrected(suite, client):
    liar = claiming("liar", LIE)
    submission = run_by(liar, make.make_submission(suite))
    work_through(liar)
    lie = submission.results.get()
    assert board(client, suite)[lie.pk] == "unchecked"
    assert ">unchecked</span>" in client.get("/").text
    assert "No other worker has" in client.get(lie.get_absolute_url()).text
    assert "has had no part in the run" in client.get("/queue/").text

    second, third = claiming("second"), claiming("third")
    third.check_in(paused="Away.")
    while second.work():
        assert not tick()
    assert board(client, suite)[lie.pk] == "disputed" and ">disputed</span>" in client.get("/").text
    assert "disputed" in client.get(f"{lie.get_absolute_url()}badge.svg").text

    assert third.work() and not tick()
    assert fresh(lie).standing == "disproved" and lie.pk not in board(client, suite)
    assert client.get(f"/api/v1/results/{lie.pk}").json()["status"]["stands"] is False
    work_through(liar, second, third)
    correction = fresh(lie).correction
    assert board(client, suite)[correction.pk] == "checked"
    assert is_honest(correction)


def test_a_lie_in_the_reference_is_caught_before_its_scores_are_frozen():
    make.set_bylaws(retest_share=0, retrain_share=0)
    workers = claiming("liar", LIE), claiming("second"), claiming("third")
    suite = make.make_suite(tasks=[make.make_task(test=100)], reference_skill=None)
    run_by(workers[0], suite.submissions.get())
    work_through(*workers)
    assert is_honest(suite.reference) and outvoted() == {"liar"}


@pytest.fixture
def stalemate(suite, assembly):
    """Two workers that disagree, and no third."""
    first, second = claiming("first", LIE), claiming("second")
    submission = make.make_submission(suite)
    run_by(first, submission)
    work_through(first, second)
    assert not tick()
    return submission.results.get()


def open_votes():
    return list(Proposal.objects.filter(status="voting"))


def test_with_no_third_worker_a_vote_opens_by_itself_until_the_members_decide(
    stalemate, assembly, client
):
    for _ in range(4):
        (vote,) = open_votes()
        assert stalemate.standing == "review"
        assert "by an audit" in client.get(vote.get_absolute_url()).text
        assert client.get(f"/api/v1/proposals/{vote.pk}").json()["proposer"] is None
        assembly.conclude(vote)
        assert not tick() and vote.status == "no_quorum"
        stalemate = fresh(stalemate)


@pytest.mark.parametrize(("choice", "standing"), [("yes", "withdrawn"), ("no", "ranked")])
def test_the_members_vote_settles_it(stalemate, assembly, choice, standing):
    (vote,) = open_votes()
    assembly.vote(vote, *[choice] * 3)
    assembly.conclude(vote)
    assert not tick() and not tick()
    assert (fresh(stalemate).standing, open_votes()) == (standing, [])


def test_a_third_worker_that_joins_ends_the_vote(stalemate):
    work_through(claiming("third"), claiming("fourth"))
    assert open_votes() == [] and outvoted() == {"first"}


def test_three_workers_that_all_differ_settle_nothing(stalemate):
    work_through(claiming("third", 0.1))
    assert open_votes() and not outvoted() and fresh(stalemate).standing == "review"


def test_submitting_again_does_not_shake_a_dispute_off(stalemate):
    submitter = stalemate.submission.delegate
    reviewing.withdraw(submitter, stalemate)
    again = make.finish_submission(
        make.make_submission(stalemate.suite, stalemate.model, submitter)
    )
    assert (again.standing, again.audit_state) == ("review", "disputed")


def test_passing_later_makes_up_for_an_audit_that_failed_but_not_for_a_mismatch(suite):
    result = make.finish_submission(make.make_submission(suite), 0.6)
    failed, contradicted = (each.run for each in audits.of(result).filter(run__mode="retest"))
    auditor = make.make_worker("auditor")
    Run.objects.filter(pk=failed.pk).update(state="failed", worker=auditor)
    make.finish_run(contradicted, 0.3, worker=auditor)
    assert not tick()
    call_command("audit_result", result.pk)
    make.pass_audits(result)
    found = {each.run: each.run_stands for each in disputes.over(result.runs())}
    assert found == {failed.original: True, contradicted.original: False}
    assert result.objections.get().is_open
    assert not outvoted()


@pytest.mark.parametrize("task", ["one", "two"])
def test_a_lie_in_any_one_task_of_a_result_that_would_not_lead_is_caught(suite, task):
    make.publish(suite, skill=0.99)
    workers = claiming("liar", LIE), claiming("second"), claiming("third")
    submission = make.make_submission(suite)
    for run in submission.runs.all():
        by = workers[run.task.name != task]
        make.finish_run(run, by.skill, worker=by.worker)
    work_through(*workers)
    assert is_honest(visibility.published().get(submission=submission))
