import pytest

from consortium.results import visibility
from consortium.results.review import objections
from consortium.results.review import period as reviewing
from consortium.spec.errors import Conflict, Forbidden, Refusal
from tests.support import factories
from tests.support.reviews import days_later


def state_of(objection):
    objection.refresh_from_db()
    return objection.state


def test_an_objection_without_a_second_delays_publication_until_it_lapses(review):
    objection = review.object()
    assert review.standing_after(29.9) == "review"
    assert review.standing_after(30) == "ranked"
    assert state_of(objection) == "lapsed"


def test_rivals_cannot_block_a_result_by_objecting_in_turn(review):
    review.object()
    with days_later(29):
        late = objections.object_to(review.third, review.result, "identity", "Not the same model.")
    assert review.standing_after(30) == "ranked"
    assert state_of(late) == "open"


def test_a_late_second_leaves_time_for_the_vote_and_no_more(review):
    objection = review.object()
    with days_later(29):
        objections.second(review.third, objection)
    assert review.standing_after(29 + 14) == "review"
    assert review.standing_after(29 + 15) == "ranked"

    objections.decide(objection, upheld=True)
    assert (state_of(objection), review.standing_after(50)) == ("lapsed", "ranked")


def test_a_second_after_the_deadline_is_refused_even_before_the_tick(review):
    objection = review.object()
    with days_later(30), pytest.raises(Conflict, match="has ended"):
        objections.second(review.third, objection)


@pytest.mark.parametrize(
    ("days", "upheld", "standing"),
    [(0, True, "withdrawn"), (0, False, "ranked"), (14, True, "non_compliant")],
)
def test_the_vote_decides_what_becomes_of_the_result(review, days, upheld, standing):
    review.standing_after(days)
    objection = review.object()
    objections.second(review.third, objection)
    objections.decide(objection, upheld=upheld)

    assert review.standing_after(15) == standing
    assert (review.result in visibility.ranked(review.suite)) == (not upheld)


def test_only_an_independent_member_objects_or_seconds(review):
    vendor = factories.make_delegate(kind="vendor")
    submitters_ally = factories.make_delegate(affiliate_of=review.submitter.organisation)
    rivals_ally = factories.make_delegate(affiliate_of=review.rival.organisation)
    for delegate in (vendor, review.submitter, submitters_ally):
        with pytest.raises(Forbidden):
            objections.object_to(delegate, review.result, "identity", "Grounds.")
    objection = review.object()
    for delegate in (vendor, review.submitter, submitters_ally, review.rival, rivals_ally):
        assert not objections.to_second(delegate)
        with pytest.raises(Forbidden):
            objections.second(delegate, objection)
    assert list(objections.to_second(review.third)) == [objection]
    with pytest.raises(Conflict, match="already objected"):
        objections.object_to(rivals_ally, review.result, "declaration", "Once more.")


@pytest.mark.parametrize(
    ("rule", "grounds", "cause"),
    [
        ("spite", "Because.", "Cite one"),
        ("identity", " ", "grounds"),
        ("identity", "x" * 4001, "4,000"),
    ],
    ids=["rule", "blank", "long"],
)
def test_an_objection_needs_a_rule_and_grounds(review, rule, grounds, cause):
    with pytest.raises(Refusal, match=cause):
        review.object(rule, grounds)


def test_the_submitter_answers_once_and_the_objector_can_then_withdraw(review):
    objection = review.object()
    assert list(objections.to_answer(review.submitter)) == [objection]
    with pytest.raises(Forbidden):
        objections.answer(review.third, objection, "On their behalf.")
    objections.answer(review.submitter, objection, "That is another data set.")
    with pytest.raises(Conflict, match="cannot be changed"):
        objections.answer(review.submitter, objection, "Or rather...")

    with pytest.raises(Forbidden):
        objections.withdraw(review.submitter, objection)
    objections.withdraw(review.rival, objection)
    assert review.standing_after(14) == "ranked"


def test_withdrawing_the_result_ends_its_objections(review):
    objection = review.object()
    objections.second(review.third, objection)
    with pytest.raises(Conflict, match="for the members to decide"):
        objections.withdraw(review.rival, objection)
    reviewing.withdraw(review.submitter, review.result)

    assert state_of(objection) == "moot"
    with pytest.raises(Conflict):
        review.object("identity")
