"""Acts at the same moment. TEST_DATABASE=postgresql runs them on PostgreSQL."""

import threading
from datetime import timedelta
from functools import partial

import pytest

from consortium.governance import ballots, proposals, schedule
from consortium.governance.models import Ballot, Vote
from consortium.governance.tally import Tally
from consortium.members import audit_log
from consortium.members.models import AuditEntry, BylawsVersion, OutboxMail
from consortium.spec.errors import Conflict
from tests.support.factories import make_delegate
from tests.support.races import at_once

pytestmark = pytest.mark.django_db(transaction=True)
QUOTA = {"changes": {"submission_quota": 3}}


def test_of_a_blocs_simultaneous_ballots_one_counts_and_all_are_kept(assembly):
    own = assembly.proposer.organisation
    bloc = [assembly.proposer, make_delegate(own), make_delegate(affiliate_of=own)]
    proposal = assembly.put("amend_bylaws", **QUOTA)
    choices = zip(bloc * 2, ["yes", "no", "abstain"] * 2, strict=True)
    cast = at_once(*(partial(ballots.cast, who, proposal, choice) for who, choice in choices))
    last = max(cast, key=lambda ballot: ballot.pk)
    assert Ballot.objects.count() == 6
    assert ballots.count(proposal.vote) == Tally(3, **{last.choice: 1})
    assert audit_log.check_chain()[0] == AuditEntry.objects.count()


@pytest.mark.slow
def test_a_ballot_accepted_as_the_deadline_passes_is_in_the_count(assembly, monkeypatch):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    assembly.vote(proposal, "yes")
    accepted, closed, salted = threading.Event(), threading.Event(), audit_log.salted

    def seal_slowly(sealed):
        if not accepted.is_set():
            assembly.clock.skip(days=15)
            accepted.set()
            closed.wait(0.5)
        return salted(sealed)

    def close():
        accepted.wait()
        schedule.advance()
        closed.set()

    monkeypatch.setattr(audit_log, "salted", seal_slowly)
    ballot, _ = at_once(partial(ballots.cast, assembly.seconder, proposal, "yes"), close)
    proposal.refresh_from_db()
    assert (ballot.choice, proposal.status) == ("yes", "enacted")


def test_a_ballot_against_the_close_is_counted_or_refused(assembly):
    proposal = assembly.put("amend_bylaws", **QUOTA)

    def close():
        assembly.clock.skip(days=15)
        schedule.advance()

    casts = [partial(ballots.cast, delegate, proposal, "yes") for delegate in assembly.delegates]
    *answers, _ = at_once(*casts, close)
    accepted = sum(not isinstance(answer, Conflict) for answer in answers)
    assert AuditEntry.objects.get(act="vote.closed").details["yes"] == accepted
    assert Ballot.objects.count() == accepted


def test_two_ticks_at_once_remind_count_and_enact_once(assembly):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    assembly.vote(proposal)
    for before_the_close in (timedelta(days=1), timedelta()):
        assembly.clock.reach(proposal.vote.closes_at - before_the_close)
        assert at_once(*[schedule.advance] * 3) == [None] * 3
    assert (
        AuditEntry.objects.filter(act="vote.closed").count() == BylawsVersion.objects.count() == 1
    )
    for news in ("closes soon", "Enacted"):
        assert OutboxMail.objects.filter(subject__contains=news).count() == 3


def test_the_proposer_and_the_chair_at_once_open_one_vote(assembly):
    proposer, seconder, chair = assembly.delegates
    proposal = assembly.propose("amend_bylaws", **QUOTA)
    proposals.second(seconder, proposal)
    copies = [type(proposal).objects.get() for _ in range(2)]
    answers = at_once(*map(partial, [proposals.open_vote] * 2, (proposer, chair), copies))
    assert {type(answer) for answer in answers} == {Vote, Conflict}
