"""From a seconded objection to a vote, and back."""

import pytest

from consortium.governance import ballots, proposals, rights, schedule
from consortium.governance.models import Proposal
from consortium.results import issuing
from consortium.results.review import objections
from consortium.spec.errors import Forbidden, Refusal
from tests.support.factories import make_delegate
from tests.support.reviews import Review
from tests.support.voting import Assembly


@pytest.fixture
def review(db, clock):
    review = Review()
    review.affiliate = make_delegate(affiliate_of=review.submitter.organisation)
    review.objection = review.object()
    schedule.advance()
    assert not Proposal.objects.exists()
    objections.second(review.third, review.objection)
    schedule.advance()
    schedule.advance()
    review.proposal = Proposal.objects.get()
    return review


@pytest.mark.parametrize(
    ("choices", "state"),
    [(("yes", "yes"), "upheld"), (("yes", "no"), "dismissed"), (("yes",), "dismissed")],
)
def test_the_vote_decides_the_objection(review, clock, choices, state):
    others = Assembly([review.rival, review.third], clock)
    others.vote(review.proposal, *choices)
    others.conclude(review.proposal)
    review.objection.refresh_from_db()
    assert review.objection.state == state
    assert ballots.published_count(review.proposal.vote).electorate == 2
    assert (review.standing_after(15) == "ranked") == (state == "dismissed")


def test_the_submitter_and_its_affiliates_are_recused(review):
    for delegate in (review.submitter, review.affiliate):
        with pytest.raises(Forbidden, match="recused"):
            ballots.cast(delegate, review.proposal, "no")


def test_nobody_proposes_amends_withdraws_or_discusses_it_by_hand(review):
    assert rights.open_to(review.rival, review.proposal) == ["vote"]
    with pytest.raises(Refusal, match="result's page"):
        proposals.propose(review.rival, "uphold_objection", "I object.")


def test_the_public_sees_the_vote_but_neither_the_model_nor_the_grounds(review, client):
    number = review.proposal.pk
    for path in ("/proposals/", f"/proposals/{number}/", f"/api/v1/proposals/{number}"):
        text = client.get(path).text
        assert "Uphold objection" in text
        assert "unreleased" not in text
        assert "Its card lists" not in text


def test_the_vote_is_abandoned_if_the_result_is_withdrawn(review):
    issuing.withdraw(review.result, "Withdrawn by its submitter.")
    schedule.advance()
    assert Proposal.objects.get().vote.outcome == "abandoned"
