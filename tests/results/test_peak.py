import pytest

from consortium.boards import rankings
from consortium.members.models import OutboxMail
from consortium.runs import evidence
from consortium.runs.models import Submission
from consortium.runs.submissions import completion, quota, submitting
from consortium.spec.errors import Conflict
from consortium.spec.release import PROCEDURE
from consortium.spec.report import Checkpoint
from tests.support import bundles
from tests.support import factories as make
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db
LOW, HIGH = 1e-5, 2e-4


@pytest.fixture
def suite(hub):
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    hub.add_model("acme/tiny", make.model_files())
    tasks = [make.make_task(name) for name in ("one", "two")]
    return make.make_suite("1.0", tasks, peak_rates=[LOW, HIGH])


@pytest.fixture
def vendor():
    return make.make_delegate(kind="vendor")


def finish(submission):
    """The low rate wins the test. On validation the high one wins task one, and ties on two."""
    for run in submission.runs.exclude(state="done"):
        rate = run.peak_rate(submission.suite)
        report = make.make_report(run, {None: 0.5, LOW: 0.9, HIGH: 0.6}[rate])
        best = 0.75 if (rate, run.task.name) == (HIGH, "one") else 0.4 if rate == LOW else 0.5
        curve = (*report.curve[:2], Checkpoint(step=2, validation_score=best, loss=1))
        evidence.finish(run, report.model_copy(update={"curve": curve}), make.make_worker())
    make.pass_audits(result := make.finish_submission(submission))
    rankings.advance()
    return result


@pytest.mark.slow
def test_validation_alone_chooses_each_rate_and_the_base_wins_a_tie(
    suite, vendor, client, tmp_path, capsys
):
    result = finish(submitting.submit(vendor, suite, "acme/tiny", peak=True).submission)
    base = suite.protocol.spec.optimiser.learning_rate
    assert result.peak == {"one": {"rate": HIGH, "score": 0.6}, "two": {"rate": base, "score": 0.5}}
    assert (result.ratio, result.peak_ratio) == pytest.approx((0.5 / 0.3, 0.3**0.5 / 0.3))
    assert quota.ledger(vendor.organisation).spent == 3
    lines = client.get("/api/v1/suites/1.0/leaderboard").json()["items"]
    assert [line["peak_ratio"] for line in lines] == [result.peak_ratio, None]
    assert "0.0002" in Visitor().read(result.get_absolute_url())
    assert f"{result.peak_ratio:.2f}" in Visitor().read("/suites/1.0/board/?sort=peak_ratio")

    parts = bundles.unpack(bundle := bundles.download(client, result, tmp_path))
    assert bundles.verify(capsys, bundle)[0] == 0
    forged = bundles.resign(parts, lambda m: m["tasks"][0]["peak"].update(rate=LOW, score=0.9))
    assert f"validation chooses {HIGH}" in bundles.verify(capsys, bundles.pack(forged, tmp_path))[1]


@pytest.mark.slow
def test_a_peak_for_a_published_result_reuses_its_runs_and_takes_its_place(suite, vendor):
    base = finish(submitting.submit(vendor, suite, "acme/tiny", trained_on_suite="One.").submission)
    taken = submitting.submit(vendor, suite, "acme/tiny", peak=True)
    assert taken.new and (taken.submission.price, taken.submission.trained_on_suite) == (2, "One.")
    assert set(base.runs()) == set(taken.submission.runs.filter(state="done"))
    peak = finish(taken.submission)
    base.refresh_from_db()
    assert (base.standing, peak.standing, peak.ratio) == ("superseded", "ranked", base.ratio)
    assert not submitting.submit(vendor, suite, "acme/tiny", peak=True).new


@pytest.mark.slow
def test_a_peak_can_be_added_while_the_runs_go_on_but_not_during_the_review(suite, vendor):
    make.set_bylaws(review_days=14)
    first = submitting.submit(vendor, suite, "acme/tiny").submission
    again = submitting.submit(vendor, suite, "acme/tiny", peak=True).submission
    assert (again, again.price, again.runs.count()) == (first, 3, 6)

    other = make.make_delegate(kind="vendor")
    make.finish_submission(submitting.submit(other, suite, "acme/tiny").submission)
    with pytest.raises(Conflict, match="once its result is published"):
        submitting.submit(other, suite, "acme/tiny", peak=True)
    with pytest.raises(Conflict, match="lists no peak rates"):
        submitting.submit(other, make.make_suite(), "acme/tiny", peak=True)


@pytest.mark.slow
def test_the_suites_page_says_how_far_peak_changes_the_order(suite, vendor, hub):
    """Task one's peak is the same for all, and lifts the weakest over the next."""
    for name, skill in (("a", {"one": 0.2, "two": 0.6}), ("b", 0.5), ("c", 0.7)):
        hub.add_model(f"acme/{name}", make.model_files())
        submission = submitting.submit(vendor, suite, f"acme/{name}", peak=True).submission
        for run in submission.runs.filter(protocol=suite.protocol):
            make.finish_run(run, skill)
        finish(submission)
    assert "Of the 3 models that have a peak result, 2 change place" in Visitor().read(
        "/suites/1.0/"
    )


def test_a_vote_sets_the_next_versions_rates_and_leaves_this_ones_digest(suite, assembly):
    digest = suite.digest
    assert assembly.decide("set_peak_rates", rates=[3e-4]).status == "enacted"
    assert assembly.decide("release_suite", slug="2.0").status == "enacted"
    suite.refresh_from_db()
    assert (suite.digest, type(suite).objects.get(slug="2.0").peak_rates) == (digest, [3e-4])


@pytest.mark.slow
def test_a_peak_is_carried_over_for_the_price_of_its_new_runs(suite, vendor):
    finish(submitting.submit(vendor, suite, "acme/tiny", peak=True).submission)
    tasks = [*suite.ordered_tasks(), make.make_task("three"), make.make_task("four")]
    newer = make.make_suite("2.0", tasks, previous=suite, peak_rates=suite.peak_rates)
    form = Visitor(vendor).form("/suites/2.0/carry/", "Carry it over")
    assert "6 new runs of 12" in form.text and "costs 1.5" in form.text
    form.accepted()
    carried = newer.submissions.get(organisation=vendor.organisation)
    assert (carried.peak, quota.charge(carried).cost) == (True, 1.5)
    assert carried.runs.filter(state="queued").count() == 6


def diverge(submission):
    """On task one, at the rate that would have won it."""
    runs = submission.runs.filter(task__name="one")
    [run] = (run for run in runs if run.peak_rate(submission.suite) == HIGH)
    verdict = {"fault": "model", "cause": "The loss is NaN.", "procedure": PROCEDURE}
    runs.filter(pk=run.pk).update(state="failed", **verdict)


@pytest.mark.slow
def test_a_rate_that_diverges_is_left_out_of_that_tasks_choice(suite, vendor):
    submission = submitting.submit(vendor, suite, "acme/tiny", peak=True).submission
    diverge(submission)
    completion.settle()
    result = finish(submission)
    base = suite.protocol.spec.optimiser.learning_rate
    assert (result.standing, result.ratio) == ("ranked", pytest.approx(0.5 / 0.3))
    assert (result.peak["one"], result.runs().count()) == ({"rate": base, "score": 0.5}, 5)
    assert (
        "one failed at the rate 0.0002" in OutboxMail.objects.get(subject__contains="finished").body
    )
    assert "The loss is NaN." in Visitor(vendor).read(submission.get_absolute_url())
    assert quota.charge(submission).cost == 3


def test_a_submission_that_a_rate_had_failed_goes_on_when_it_is_sent_again(suite, vendor):
    submission = submitting.submit(vendor, suite, "acme/tiny", peak=True).submission
    diverge(submission)
    submission.runs.filter(state="queued").update(state="cancelled")
    Submission.objects.filter(pk=submission.pk).update(state="failed")  # As release 0.2.0 left it.
    again = submitting.submit(vendor, suite, "acme/tiny").submission
    assert (again, finish(again).standing) == (submission, "ranked")
    assert quota.ledger(vendor.organisation).spent == 3
