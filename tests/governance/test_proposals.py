import pytest

from consortium.governance import pilots, proposals, rights
from consortium.governance.models import Pilot, Proposal
from consortium.members import organisations
from consortium.members.models import OutboxMail
from consortium.runs.models import Run
from consortium.spec.errors import Conflict, Forbidden, Refusal
from tests.support.factories import finish_run, make_delegate, make_submission
from tests.support.voting import finish_pilot, task_terms

QUOTA = {"changes": {"submission_quota": 3}}


def test_a_draft_is_private_and_costs_no_run_until_it_is_introduced(assembly, suite):
    letters, runs = OutboxMail.objects.count(), Run.objects.count()
    draft = assembly.propose("add_task", draft=True, **task_terms())
    proposals.amend(assembly.proposer, draft, "Better reasons.")
    assert (OutboxMail.objects.count(), Run.objects.count()) == (letters, runs)
    assert list(rights.visible_to(assembly.proposer)) == [draft]
    assert not rights.visible_to(assembly.seconder)
    proposals.introduce(assembly.proposer, draft)
    assert list(rights.visible_to(None)) == [draft]
    assert not draft.earlier_texts.exists()
    assert Run.objects.count() > runs


def test_a_withdrawn_draft_stays_private(assembly):
    proposals.withdraw(assembly.proposer, assembly.propose("amend_bylaws", draft=True, **QUOTA))
    assert not rights.visible_to(assembly.seconder)


def test_an_associate_proposes_but_a_vendor_does_not(assembly):
    assert assembly.propose("amend_bylaws", make_delegate(kind="associate"), **QUOTA).pk
    with pytest.raises(Forbidden, match="vendor"):
        assembly.propose("amend_bylaws", make_delegate(kind="vendor"), **QUOTA)


def test_a_retried_proposal_is_made_once(assembly):
    first = assembly.propose("amend_bylaws", **QUOTA)
    with pytest.raises(Conflict, match=f"in proposal {first.pk}"):
        assembly.propose("amend_bylaws", **QUOTA)


def test_a_second_comes_from_a_voting_member_of_another_bloc(assembly):
    own = assembly.proposer.organisation
    proposal = assembly.propose("amend_bylaws", **QUOTA)
    for who in ({"organisation": own}, {"affiliate_of": own}, {"kind": "associate"}):
        with pytest.raises(Forbidden):
            proposals.second(make_delegate(**who), proposal)
    with pytest.raises(Conflict, match="needs a second"):
        proposals.open_vote(assembly.proposer, proposal)


def test_a_second_lapses_with_the_seconders_suspension(assembly):
    proposal = assembly.propose("amend_bylaws", **QUOTA)
    proposals.second(assembly.seconder, proposal)
    organisations.suspend(assembly.seconder.organisation)
    with pytest.raises(Conflict, match="needs a second"):
        proposals.open_vote(assembly.proposer, proposal)
    proposals.second(assembly.delegates[2], proposal)
    assert proposals.open_vote(assembly.proposer, proposal).electors.count() == 2


def test_the_chair_runs_the_process_and_has_no_veto(assembly):
    proposer, seconder, chair = assembly.delegates
    proposal = assembly.propose("amend_bylaws", **QUOTA)
    assert rights.open_to(chair, proposal) == ["comment", "second", "open_vote", "withdraw"]
    proposals.second(seconder, proposal)
    assert rights.open_to(chair, proposal) == ["comment", "open_vote"]
    assert rights.open_to(seconder, proposal) == ["comment"]
    proposals.open_vote(chair, proposal)
    assert rights.open_to(chair, proposal) == ["comment", "vote"]
    assert rights.open_to(proposer, proposal) == ["comment", "amend", "vote", "withdraw"]


def test_withdrawal_abandons_the_vote(assembly):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    assembly.vote(proposal)
    proposals.withdraw(assembly.proposer, proposal)
    assembly.conclude(proposal)
    assert (proposal.status, proposal.vote.outcome) == ("withdrawn", "abandoned")
    assert rights.open_to(assembly.proposer, proposal) == []


def test_a_rejected_motion_waits_to_return_whoever_brings_it(assembly):
    twin = assembly.propose("amend_bylaws", assembly.seconder, **QUOTA)
    proposals.second(assembly.proposer, twin)
    assembly.decide("amend_bylaws", "no", "no", **QUOTA)
    other = assembly.propose("amend_bylaws", changes={"submission_quota": 5})
    assembly.clock.skip(days=29)
    for attempt in (
        lambda: assembly.propose("amend_bylaws", **QUOTA),
        lambda: proposals.amend(assembly.proposer, other, **QUOTA),
        lambda: proposals.open_vote(assembly.seconder, twin),
    ):
        with pytest.raises(Conflict, match="cannot return before"):
            attempt()
    assembly.clock.skip(days=1)
    assert assembly.propose("amend_bylaws", **QUOTA).status == "discussion"


def test_a_motion_without_quorum_may_return_at_once(assembly):
    assembly.decide("amend_bylaws", "no", **QUOTA)
    assert assembly.propose("amend_bylaws", **QUOTA).status == "discussion"


def test_a_rejected_task_does_not_return_under_another_name(assembly, suite):
    terms = task_terms()
    assembly.decide("add_task", "no", "no", **terms)
    terms["definition"] = terms["definition"].replace("name: larger", "name: bigger")
    with pytest.raises(Conflict, match="cannot return before"):
        assembly.propose("add_task", **terms)


@pytest.mark.parametrize("terms", [{}, {"task": "first", "cause": "defeated"}])
def test_no_vote_on_a_new_task_opens_before_every_pilot_run_is_done(assembly, suite, terms):
    proposal = assembly.propose("replace_task" if terms else "add_task", **terms, **task_terms())
    proposals.second(assembly.seconder, proposal)
    runs = proposal.pilot.runs.all()
    assert {(run.model.hub_id, run.task.name) for run in runs} == {
        (model, task)
        for model in ("acme/reference", "acme/panellist")
        for task in ("first", "second", "larger")
    }
    for run in runs.filter(state="queued"):
        with pytest.raises(Conflict, match="before its pilot has finished"):
            proposals.open_vote(assembly.proposer, proposal)
        finish_run(run)
    assert proposals.open_vote(assembly.proposer, proposal).is_open


def test_a_failed_pilot_blocks_the_vote_until_it_is_run_again(assembly, suite):
    proposal = assembly.propose("add_task", **task_terms())
    proposals.second(assembly.seconder, proposal)
    proposal.pilot.runs.filter(state="queued").update(state="failed", cause="Out of memory.")
    with pytest.raises(Conflict, match="pilot"):
        proposals.open_vote(assembly.proposer, proposal)
    proposals.retry_pilot(assembly.proposer, proposal)
    assert set(proposal.pilot.runs.values_list("state", flat=True)) == {"queued", "done"}


def test_an_amended_task_is_frozen_again_from_the_kept_upload_and_piloted_anew(assembly, suite):
    proposal = assembly.propose("add_task", **task_terms())
    finish_pilot(proposal)
    proposals.amend(assembly.proposer, proposal, "Better reasons.")
    assert Pilot.objects.get().is_finished
    proposals.amend(assembly.proposer, proposal, definition=task_terms("bigger")["definition"])
    assert (Pilot.objects.get().task.name, Pilot.objects.get().is_finished) == ("bigger", False)


def test_withdrawal_cancels_only_the_runs_that_nobody_else_needs(assembly, suite):
    proposal = assembly.propose("add_task", **task_terms())
    submission = make_submission(suite, pilots.panel()[0])
    proposals.withdraw(assembly.proposer, proposal)
    assert set(Run.objects.filter(state="queued")) == set(submission.runs.all())


def test_a_run_that_two_pilots_share_outlives_the_withdrawal_of_one(assembly, suite):
    first, second = (
        assembly.propose("add_task", by, **task_terms()) for by in assembly.delegates[:2]
    )
    proposals.withdraw(assembly.proposer, first)
    assert not second.pilot.runs.filter(state="cancelled").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"files": {}}, "has no data"),
        ({"files": {"items.csv": b"question,a,b\nq,1,2\n"}}, "right"),
        ({"definition": "name: ["}, "not valid YAML"),
        (task_terms("first"), "already has a task named first"),
        (task_terms(schedule="for_ever"), "for_ever"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause_and_leaves_nothing(assembly, suite, change, cause):
    with pytest.raises(Refusal, match=cause):
        assembly.propose("add_task", **task_terms() | change)
    assert not Proposal.objects.exists()
