from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from consortium.members import audit_log
from consortium.members.models import OutboxMail
from consortium.results import visibility
from consortium.results.models import Audit, Disclosure, Result
from consortium.results.review import period as reviewing
from consortium.results.review import publication
from consortium.runs.models import Run, Submission
from consortium.runs.submissions import terms
from consortium.spec.errors import Conflict, Forbidden, Refusal
from tests.support import factories
from tests.support.races import at_once
from tests.support.reviews import Review, days_later

pytestmark = pytest.mark.django_db


def test_a_result_is_published_when_its_review_ends_and_not_before(review):
    assert review.standing_after(13.99) == "review"
    assert review.standing_after(14) == "ranked"
    assert review.result.ratio == 2
    audit_log.check_chain()


def test_only_members_and_the_submitter_see_a_result_under_review(review):
    vendor, stranger = (factories.make_delegate(kind="vendor") for _ in range(2))
    own = factories.finish_submission(factories.make_submission(review.suite, delegate=vendor))

    assert set(visibility.to_review(review.rival)) == {review.result, own}
    assert set(visibility.to_review(vendor)) == {own}
    assert not visibility.to_review(stranger) and not visibility.to_review(None)
    told = OutboxMail.objects.filter(subject__contains="acme/unreleased is under review")
    assert {letter.recipient for letter in told} == {
        each.email for each in (review.submitter, review.rival, review.third)
    }


def test_with_no_review_period_a_result_is_published_before_its_audits_end():
    factories.set_bylaws(review_days=0)
    result = factories.finish_submission(factories.make_submission(factories.make_suite()))

    assert result.standing == "ranked"
    assert Audit.objects.filter(outcome="pending").count() >= 3


def test_no_result_is_drawn_up_before_the_reference_has_its_scores():
    suite = factories.make_suite(reference_skill=None)
    submission = factories.make_submission(suite)
    assert factories.finish_submission(submission, 0.6) is None

    factories.finish_submission(suite.submissions.get(organisation=None), 0.3)
    assert submission.results.get().ratio == 2


def test_the_submitter_can_ask_for_a_later_date_and_move_it():
    review = Review(publish_after=timezone.now() + timedelta(days=40))
    assert review.standing_after(39) == "review"

    later = timezone.now() + timedelta(days=60)
    terms.amend(review.submitter, review.submission, publish_after=later)
    with pytest.raises(Refusal, match="at most 365 days"):
        terms.amend(review.submitter, review.submission, publish_after=later + timedelta(days=310))
    assert review.standing_after(59) == "review"
    assert review.standing_after(60) == "ranked"


def test_a_declaration_can_grow_in_review_and_is_signed_as_it_ends():
    review = Review(trained_on_suite="The train split.")
    terms.amend(review.submitter, review.submission, trained_on_suite="And validation.")
    review.standing_after(14)

    assert b"The train split.\\n\\nAnd validation." in bytes(review.result.disclosure.manifest)
    with pytest.raises(Conflict, match="is published"):
        terms.amend(review.submitter, review.submission, trained_on_suite="And test.")


def test_only_the_submitter_withdraws_and_only_before_publication(review):
    with pytest.raises(Forbidden):
        reviewing.withdraw(review.rival, review.result)
    review.standing_after(14)
    with pytest.raises(Conflict, match="is published"):
        reviewing.withdraw(review.submitter, review.result)


def test_withdrawing_and_submitting_again_buys_no_other_seed(review):
    runs = Run.objects.count()
    reviewing.withdraw(review.submitter, review.result)
    assert review.standing_after(100) == "withdrawn"

    again = factories.make_submission(review.suite, review.result.model, review.submitter)
    result = factories.finish_submission(again, 0.99)
    assert (result.scores, Run.objects.count()) == (review.result.scores, runs)


def test_a_commit_stands_on_the_board_once_whoever_submits_it():
    suite, model = factories.make_suite(), factories.make_model()
    first, second = factories.publish(suite, model), factories.publish(suite, model)

    assert (first.standing, second.standing) == ("ranked", "repeat")
    for as_of in (None, second.published_at, timezone.now()):
        assert list(visibility.ranked(suite, as_of).filter(model=model)) == [first]


@pytest.mark.parametrize(
    "edit",
    [
        lambda result: Result.objects.filter(pk=result.pk).update(ratio=9),
        lambda result: Result.objects.filter(pk=result.pk).update(published_at=None),
        lambda result: result.gradings.clear(),
        lambda result: Disclosure.objects.filter(result=result).update(manifest=b"{}"),
    ],
)
def test_the_database_refuses_to_edit_a_published_result(edit):
    result = factories.publish(factories.make_suite(tasks=1))
    with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
        edit(result)


def test_an_idle_step_only_reads(review, django_assert_max_num_queries):
    with django_assert_max_num_queries(8) as captured:
        publication.advance()
    assert all(query["sql"].startswith("SELECT") for query in captured)


def test_two_ticks_and_a_withdrawal_at_once_leave_one_outcome(transactional_db):
    review = Review()
    with days_later(15):
        *_, refusal = at_once(
            publication.advance,
            publication.advance,
            lambda: reviewing.withdraw(review.submitter, review.result),
        )
    assert review.standing_after(15) == ("ranked" if refusal else "withdrawn")
    assert OutboxMail.objects.filter(subject__endswith="is published").count() == bool(refusal)


def test_one_result_that_cannot_be_drawn_up_holds_up_no_other(review):
    broken = factories.make_submission(review.suite)
    broken.runs.clear()
    Submission.objects.filter(pk=broken.pk).update(state="finished")
    with days_later(14), pytest.raises(Refusal, match="needs every task"):
        publication.advance()
    assert review.result in visibility.ranked(review.suite)
