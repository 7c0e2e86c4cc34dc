from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction

from consortium.governance import ballots, pilots, proposals, schedule, votes
from consortium.governance.models import Ballot, Proposal, Vote
from consortium.governance.tally import Tally
from consortium.members import audit_log, bylaws
from consortium.members.models import AuditEntry, OutboxMail, Retry
from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable
from tests.support.factories import make_delegate, make_organisation, set_bylaws
from tests.support.voting import finish_pilot, task_terms

QUOTA = {"changes": {"submission_quota": 3}}


@pytest.fixture
def proposal(assembly):
    return assembly.put("amend_bylaws", **QUOTA)


def recipients(news):
    return sorted(
        OutboxMail.objects.filter(subject__contains=news).values_list("recipient", flat=True)
    )


@pytest.mark.parametrize(
    ("choices", "status"),
    [
        (("yes", "yes", "no"), "enacted"),
        (("yes", "no", "abstain"), "rejected"),
        (("abstain",) * 3, "rejected"),
        (("yes",), "no_quorum"),
        (("yes", "recuse", "recuse"), "enacted"),
        (("recuse",) * 3, "no_quorum"),
    ],
)
def test_only_a_passed_motion_is_enacted(assembly, choices, status):
    assert assembly.decide("amend_bylaws", *choices, **QUOTA).status == status
    assert bylaws.current().submission_quota == (3 if status == "enacted" else 10)
    assert audit_log.check_chain()[0] == AuditEntry.objects.count()


def test_three_of_five_admit_a_member_but_do_not_change_a_bylaw(assembly):
    assembly.delegates += [make_delegate(), make_delegate()]
    choices = ("yes", "yes", "yes", "no", "no")
    applicant = make_organisation(admitted=False).slug
    assert assembly.decide("admit_member", *choices, organisation=applicant).status == "enacted"
    assert assembly.decide("amend_bylaws", *choices, **QUOTA).status == "rejected"


def test_a_bloc_has_one_ballot_and_its_history_is_kept(assembly):
    first = assembly.proposer
    colleague = make_delegate(first.organisation)
    affiliate = make_delegate(affiliate_of=first.organisation)
    proposal = assembly.put("amend_bylaws", **QUOTA)
    for delegate, choice in ((first, "yes"), (colleague, "abstain"), (affiliate, "no")):
        ballots.cast(delegate, proposal, choice)
    assert [each.choice for each in ballots.readable(first, proposal.vote)] == [
        "yes",
        "abstain",
        "no",
    ]
    assert ballots.readable(assembly.seconder, proposal.vote) == []
    assembly.conclude(proposal)
    assert ballots.published_count(proposal.vote) == Tally(3, no=1)
    [seat] = [seat for seat in ballots.seats(proposal.vote) if seat.ballots]
    assert (len(seat.organisations), len(seat.ballots)) == (2, 3)


def test_who_joins_during_a_vote_is_not_in_its_electorate(assembly, proposal):
    for newcomer in (make_delegate(), make_delegate(affiliate_of=assembly.proposer.organisation)):
        with pytest.raises(Forbidden, match="when this vote opened"):
            ballots.cast(newcomer, proposal, "no")
    assembly.vote(proposal, "yes", "yes")
    assembly.conclude(proposal)
    assert (proposal.status, ballots.count(proposal.vote).electorate) == ("enacted", 3)


@pytest.mark.parametrize("who", [{"kind": "associate"}, {"kind": "vendor"}, {"admitted": False}])
def test_only_voting_members_vote(assembly, who):
    outsider = make_delegate(**who)
    with pytest.raises(Forbidden):
        ballots.cast(outsider, assembly.put("amend_bylaws", **QUOTA), "yes")


def test_a_ballot_is_one_of_four_choices(assembly, proposal):
    with pytest.raises(Refusal, match="yes, no, abstain, recuse"):
        ballots.cast(assembly.proposer, proposal, "maybe")


def test_a_vote_keeps_the_rules_and_deadline_under_which_it_opened(assembly, proposal):
    set_bylaws(vote_days=1, quorum="9/10", supermajority="9/10")
    assembly.vote(proposal, "yes", "yes", "no")
    assembly.clock.skip(days=13)
    schedule.advance()
    assert proposal.vote.is_open
    assembly.conclude(proposal)
    assert proposal.status == "enacted"


def test_nothing_changes_between_the_deadline_and_the_count(assembly, proposal):
    assembly.vote(proposal, "no", "no")
    assembly.clock.reach(proposal.vote.closes_at)
    with pytest.raises(Conflict, match="closed at"):
        ballots.cast(assembly.proposer, proposal, "yes")
    with pytest.raises(Conflict, match="the vote stands"):
        proposals.withdraw(assembly.proposer, proposal)
    with pytest.raises(Conflict, match="the vote stands"):
        proposals.amend(assembly.proposer, proposal, "Other reasons.")


def test_closing_early_or_twice_does_nothing(assembly, proposal):
    vote = proposal.vote
    assembly.vote(proposal)
    votes.close(vote)
    assert proposal.vote.is_open
    assembly.conclude(proposal)
    counts = AuditEntry.objects.count(), OutboxMail.objects.count()
    votes.close(vote)
    schedule.advance()
    assert (AuditEntry.objects.count(), OutboxMail.objects.count()) == counts


def test_an_amended_text_needs_a_new_second_and_a_new_vote(assembly, proposal):
    first_vote = proposal.vote
    assembly.vote(proposal)
    proposals.amend(assembly.proposer, proposal, changes={"submission_quota": 4})
    with pytest.raises(Conflict, match="No vote is open"):
        ballots.cast(assembly.seconder, proposal, "yes")
    with pytest.raises(Conflict, match="needs a second"):
        proposals.open_vote(assembly.proposer, proposal)
    with pytest.raises(Conflict, match="amended since you read it"):
        proposals.second(assembly.seconder, proposal, revision=1)
    proposals.second(assembly.seconder, proposal, revision=2)
    proposals.open_vote(assembly.proposer, proposal)
    with pytest.raises(Conflict, match="amended since you read it"):
        ballots.cast(assembly.seconder, proposal, "yes", revision=1)
    assembly.conclude(proposal)
    first_vote.refresh_from_db()
    assert proposal.status == "no_quorum"
    assert proposal.earlier_texts.get().motion["after"] == {"submission_quota": 3}
    assert ballots.published_count(first_vote) is None
    assert [seat.ballots for seat in ballots.seats(first_vote)] == [[]] * 3


def test_a_refused_amendment_leaves_the_vote_open(assembly, proposal):
    with pytest.raises(Refusal, match="vote_days"):
        proposals.amend(assembly.proposer, proposal, changes={"vote_days": -1})
    with pytest.raises(Refusal, match="changes nothing"):
        proposals.amend(assembly.proposer, proposal)
    assert proposal.vote.is_open


def test_the_database_guards_the_text_the_electorate_and_closed_ballots(assembly, proposal):
    assembly.vote(proposal)
    assembly.conclude(proposal)
    ballot = Ballot.objects.first()
    ballot.pk, ballot.entry = None, AuditEntry.objects.first()
    for change in (
        lambda: Proposal.objects.update(rationale="Other reasons."),
        lambda: Vote.objects.update(outcome="rejected"),
        lambda: proposal.vote.electors.update(barred=True),
        lambda: Ballot.objects.update(choice="no"),
        lambda: Ballot.objects.all().delete(),
        ballot.save,
    ):
        with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
            change()


def test_mail_goes_out_once_at_the_opening_near_the_close_and_at_the_decision(assembly):
    associate = make_delegate(kind="associate")
    make_delegate(kind="vendor")
    proposal = assembly.put("amend_bylaws", **QUOTA)
    voters = sorted(delegate.email for delegate in assembly.delegates)
    assert recipients("Vote open") == sorted([*voters, associate.email])
    assembly.vote(proposal, "yes", "yes")
    assembly.clock.reach(proposal.vote.closes_at - timedelta(days=2, minutes=1))
    schedule.advance()
    assert recipients("closes soon") == []
    assembly.clock.skip(minutes=2)
    schedule.advance()
    schedule.advance()
    assert recipients("closes soon") == voters
    assembly.conclude(proposal)
    assert recipients("Enacted") == sorted([*voters, associate.email])
    assert "Yes 2, no 0" in OutboxMail.objects.last().body


def test_an_idle_tick_costs_a_few_queries(proposal, django_assert_max_num_queries):
    with django_assert_max_num_queries(4):
        schedule.advance()


def test_a_pilot_that_cannot_be_planned_undoes_no_vote(assembly, suite, proposal, monkeypatch):
    task = assembly.propose("add_task", **task_terms())
    finish_pilot(task)
    with monkeypatch.context() as patch:
        patch.setattr(pilots, "start", lambda *_: 1 / 0)
        assert assembly.pass_together(proposal) == ["enacted"]
    task.refresh_from_db()
    assert Retry.objects.get().subject == task.subject
    assert "pilot" in proposals.obstacle(task)

    schedule.advance()
    task.refresh_from_db()
    assert "needs a second" in proposals.obstacle(task)


def test_an_outage_during_an_enactment_voids_nothing(assembly, proposal, monkeypatch):
    def fail(_changes):
        raise Unavailable("The storage is down.")

    with monkeypatch.context() as patch:
        patch.setattr(bylaws, "adopt", fail)
        assert assembly.pass_together(proposal) == ["voting"]
    assembly.conclude(proposal)
    assert proposal.status == "enacted"
