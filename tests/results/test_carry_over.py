import pytest

from consortium.boards import rankings
from consortium.launches import holding
from consortium.members.models import OutboxMail
from consortium.operations.tick import tick
from consortium.results import carry_over
from consortium.results.review import non_compliance, period
from consortium.runs.submissions import quota, submitting
from consortium.spec.errors import Conflict
from tests.support import factories as make
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db


@pytest.fixture
def result(hub):
    hub.add_model("acme/tiny", make.model_files())
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    suite, vendor = (
        make.make_suite("1.0", 3, reference_skill=0.6),
        make.make_delegate(kind="vendor"),
    )
    made = submitting.submit(
        vendor, suite, "acme/tiny", trained_on_suite="Saw task one."
    ).submission
    return make.finish_submission(made)


@pytest.fixture
def newer(result):
    tasks = [*result.suite.ordered_tasks(), make.make_task("fresh")]
    return make.make_suite("2.0", tasks, previous=result.suite, reference_skill=0.6)


@pytest.mark.slow
def test_a_vendor_is_told_and_carries_a_model_over_for_the_price_of_its_new_runs(result, newer):
    vendor, public = result.submission.delegate, Visitor(make.make_delegate(kind="vendor"))
    rankings.advance()
    letter = OutboxMail.objects.get(recipient=vendor.email, subject__contains="Suite 2.0 is open")
    assert letter.body.strip().endswith("/suites/2.0/carry/")
    assert "Carry it over to Suite 2.0" in Visitor(vendor).read(result.get_absolute_url())

    form = Visitor(vendor).form("/suites/2.0/carry/", "Carry it over")
    assert "1 new run of 4" in form.text and "costs 0.25" in form.text
    form.accepted()
    carried = newer.submissions.get(organisation=vendor.organisation)
    assert (carried.model, carried.trained_on_suite) == (result.model, "Saw task one.")
    assert [run.task.name for run in carried.runs.filter(state="queued")] == ["fresh"]
    assert quota.ledger(vendor.organisation).left == 8.75
    assert not carry_over.left_behind(vendor.organisation, newer)
    assert "On their way" in public.read("/suites/2.0/board/")

    assert make.finish_submission(carried).published_at
    rankings.advance()
    board = public.read("/suites/2.0/board/")
    assert "On their way" not in board and "acme/tiny" in board


@pytest.mark.slow
def test_only_a_carried_model_is_named_and_only_while_it_may_yet_arrive(result, newer, client):
    def coming():
        found = client.get("/api/v1/suites/2.0/coming").json()["items"]
        return [(each["model"], each["under_review"]) for each in found]

    make.set_bylaws(review_days=14)
    vendor = result.submission.delegate
    make.make_submission(newer, make.make_model("acme/secret"))
    carried = carry_over.submit(vendor, result, newer).submission
    assert coming() == [("acme/tiny", False)]
    reviewed = make.finish_submission(carried)
    assert coming() == [("acme/tiny", True)]
    period.withdraw(vendor, reviewed)
    assert coming() == []


@pytest.mark.slow
def test_what_is_left_of_a_quota_can_buy_a_carry_over(result, newer):
    make.set_bylaws(submission_quota=2)
    vendor = result.submission.delegate
    make.make_submission(newer, delegate=vendor, price=0.75)
    assert submitting.quota_left(vendor.organisation) == 0
    assert carry_over.submit(vendor, result, newer).new


def test_a_result_that_has_left_its_board_is_not_carried(result, newer):
    non_compliance.mark([result], "It broke the rules.")
    result.refresh_from_db()
    assert not carry_over.left_behind(result.organisation, newer)
    with pytest.raises(Conflict, match="on its board"):
        carry_over.submit(result.submission.delegate, result, newer)


@pytest.mark.slow
def test_a_carry_over_costs_what_its_page_says_while_the_hub_is_down(result, newer, hub):
    make.set_bylaws(submission_quota=2)
    vendor = result.submission.delegate
    make.make_submission(newer, delegate=vendor, price=0.75)
    hub.fail(503)
    carried = carry_over.submit(vendor, result, newer).submission
    assert (carried.state, quota.charge(carried).cost) == ("checking", 0.25)
    hub.recover()
    submitting.retry_intake()
    carried.refresh_from_db()
    assert (carried.state, quota.charge(carried).cost) == ("queued", 0.25)


@pytest.mark.slow
def test_runs_that_were_made_twice_count_once(hub):
    """A launch brings its runs beside those that a rival has had made of the same commit."""
    hub.add_model("acme/tiny", make.model_files())
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    suite, vendor = make.make_suite("1.0", 3), make.make_delegate(kind="vendor")
    held = submitting.submit(vendor, suite, "acme/tiny", hold=True).submission
    result = make.finish_submission(held)
    make.finish_submission(submitting.submit(make.make_delegate(), suite, "acme/tiny").submission)
    holding.release(vendor, held, now=True)
    assert not tick()
    newer = make.make_suite("2.0", [*suite.ordered_tasks(), make.make_task()], previous=suite)
    again = submitting.submit(vendor, newer, "acme/tiny").submission
    assert quota.charge(again).cost == 0.25 and set(result.runs()) < set(again.runs.all())
