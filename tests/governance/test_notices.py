"""Whoever a proposal's fate concerns is told of it, and told the truth."""

import pytest

from consortium.governance import proposals, schedule
from consortium.runs.models import Run
from consortium.spec.errors import Refusal
from consortium.taskdata.documents import write_document
from tests.support.factories import bearer, publish
from tests.support.outbox import letters
from tests.support.pages import Visitor
from tests.support.voting import finish_pilot, task_terms

QUOTA = {"changes": {"submission_quota": 3}}
DEFEATED = {"cause": "defeated"}


def test_the_proposer_hears_that_the_vote_can_open_only_when_the_pilot_has_ended(assembly, suite):
    proposal = assembly.propose("add_task", **task_terms())
    proposals.second(assembly.seconder, proposal)
    schedule.advance()
    [seconded] = letters(assembly.proposer, "Seconded")
    assert "before its pilot has finished" in seconded
    assert "can open the vote" not in seconded
    assert not letters(assembly.proposer, "Pilot")

    finish_pilot(proposal)
    for _ in range(2):
        schedule.advance()
    [finished] = letters(assembly.proposer, "Pilot finished")
    assert "can open the vote" in finished


def test_each_failure_of_a_pilot_is_mailed_once_with_its_cause(assembly, suite):
    proposal = assembly.propose("add_task", **task_terms())
    run = Run.objects.filter(pk=proposal.pilot.runs.filter(state="queued").first().pk)
    for times in (1, 2):
        run.update(state="failed", fault="infrastructure", cause="The disk was full.")
        for _ in range(2):
            schedule.advance()
        told = letters(assembly.proposer, "Pilot failed")
        assert ["The disk was full." in each for each in told] == [True] * times
        proposals.retry_pilot(assembly.proposer, proposal)


def test_a_withdrawal_is_mailed_unless_it_is_of_a_draft(assembly):
    proposals.withdraw(assembly.proposer, assembly.propose("amend_bylaws", **QUOTA, draft=True))
    assert not letters(assembly.seconder, "Withdrawn")
    proposals.withdraw(assembly.delegates[2], assembly.propose("amend_bylaws", **QUOTA))
    for told in (assembly.proposer, assembly.seconder):
        assert "Withdrawn by the chair" in letters(told, "Withdrawn")[0]


def test_an_amendment_tells_the_seconder_and_leaves_a_trace_of_the_vote(assembly, client):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    proposals.amend(assembly.proposer, proposal, changes={"submission_quota": 4})
    assert "amended the text that you seconded" in letters(assembly.seconder, "Second dropped")[0]
    assert "A vote on revision 1 opened on" in Visitor().read(proposal.get_absolute_url())
    [vote] = client.get(f"/api/v1/proposals/{proposal.pk}").json()["abandoned_votes"]
    assert (vote["revision"], vote["outcome"], vote["tally"]) == (1, "abandoned", None)


def test_a_stale_release_waits_for_its_proposer_with_a_cure_that_works(assembly, suite):
    assembly.decide("add_task", **task_terms())
    release = assembly.propose("release_suite", slug="2.0")
    assembly.decide("retire_task", task="first", **DEFEATED)
    visitor, page = Visitor(assembly.proposer), release.get_absolute_url()
    for path in ("/waiting/", page):
        assert "by opening Amend and saving" in visitor.read(path)
    assert str(release) not in Visitor(assembly.seconder).read("/waiting/")
    assert "It needs a second" in visitor.form(f"{page}amend/").accepted()


def test_task_health_does_not_offer_to_retire_what_was_voted_out(assembly, suite):
    publish(suite, skill=1)
    assert "Propose to retire first" in Visitor().read("/tasks/health/")
    assembly.decide("retire_task", task="first", **DEFEATED)
    page = Visitor().read("/tasks/health/")
    assert "Propose to retire first" not in page
    assert page.count("voted it out") == page.count("Propose to retire second") == 1


def test_a_protocol_that_cannot_train_is_refused_and_a_leap_is_pointed_out(assembly, suite):
    def moved(tokens):
        changed = suite.protocol.spec.model_copy(update={"name": "b", "max_example_tokens": tokens})
        return assembly.propose("change_protocol", protocol=write_document(changed))

    with pytest.raises(Refusal, match="almost nothing of an example"):
        moved(1)
    assert proposals.cautions(moved(102)) == ["max_example_tokens becomes 10 times smaller."]
    assert proposals.cautions(moved(2048)) == []


def test_the_audit_log_is_the_same_whatever_the_turnout_until_the_count(assembly, client):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    before = client.get("/api/v1/audit").json()
    assembly.vote(proposal)
    assert client.get("/api/v1/audit").json() == before

    own = client.get(f"/api/v1/proposals/{proposal.pk}/ballots", headers=bearer(assembly.proposer))
    [ballot] = own.json()["items"]
    assert ballot["audit_entry"] is None
    assert ballot["commitment"] in Visitor(assembly.proposer).read(proposal.get_absolute_url())
    assembly.conclude(proposal)
    entered = client.get("/api/v1/audit?topic=ballot").json()["items"]
    assert len(entered) == 3
    assert ballot["commitment"] in [entry["commitment"] for entry in entered]


def test_an_abandoned_vote_never_shows_its_turnout(assembly, client):
    assembly.vote(proposal := assembly.put("amend_bylaws", **QUOTA))
    proposals.withdraw(assembly.proposer, proposal)
    assert client.get("/api/v1/audit?topic=ballot").json()["count"] == 0
