"""What is tried before a vote, what its failure says, and who can move a proposal on."""

import pytest

from consortium.governance import proposals, rights
from consortium.members import organisations
from consortium.members.models import AuditEntry
from consortium.runs.execution import workers
from consortium.runs.models import Run
from consortium.spec.errors import Refusal
from tests.support import factories as make
from tests.support import riddles
from tests.support.pages import Visitor
from tests.support.stand_ins.simulated_workers import SimulatedWorker

pytestmark = pytest.mark.usefixtures("suite")


def test_a_reference_model_is_tried_on_every_task_before_its_vote(assembly, hub, client):
    hub.add_model("acme/newer", make.model_files())
    proposal = assembly.propose("change_reference", model="acme/newer")
    proposals.second(assembly.seconder, proposal)
    with pytest.raises(Refusal, match="new reference model opens before its pilot"):
        proposals.open_vote(assembly.proposer, proposal)

    for run in Run.objects.filter(state="queued"):
        make.finish_run(run, {"first": 0.5, "second": 0})
    assert client.get(f"/api/v1/proposals/{proposal.pk}").json()["reference_scores"] == [
        {"task": "first", "present": 0.25, "proposed": 0.5, "is_floored": False},
        {"task": "second", "present": 0.25, "proposed": 0, "is_floored": True},
    ]
    assert "Under the floor" in Visitor().read(proposal.get_absolute_url())
    proposals.open_vote(assembly.proposer, proposal)
    assert assembly.pass_together(proposal) == ["enacted"]
    assembly.decide("release_suite", slug="2.0")
    assert not Run.objects.filter(state="queued", original=None).exists()


def test_the_cause_of_a_sealed_pilots_failure_is_read_by_those_who_keep_it(assembly, client):
    terms = {"definition": riddles.definition(), "files": riddles.files(range(50))}
    proposal, worker = assembly.propose("add_task", **terms), SimulatedWorker()
    workers.set_trust(worker.worker, True)
    while run := worker.take():
        worker.give_up("model", "NaN on Riddle 7?" if run.task.is_sealed else "No such layer.")

    page, route = f"/proposals/{proposal.pk}/pilot/logs/", f"/api/v1{proposal.get_absolute_url()}"
    assert page in Visitor(assembly.seconder).client.get(proposal.get_absolute_url()).text
    others = Visitor(assembly.seconder).read(page)
    assert "No such layer." in others and "Riddle" not in others + client.get(route).text
    assert not AuditEntry.objects.filter(act="task.read").exists()
    assert "NaN on Riddle 7?" in Visitor(assembly.proposer).read(page)
    assert AuditEntry.objects.filter(act="task.read").count() == 1
    for delegate, status in ((assembly.proposer, 200), (make.make_delegate(kind="vendor"), 403)):
        answer = client.get(f"{route}pilot/logs", headers=make.bearer(delegate))
        assert (answer.status_code, "Riddle 7" in answer.text) == (status, status == 200)


def test_the_chair_and_the_seconder_stand_in_for_a_proposer_that_is_gone(assembly):
    proposer, seconder, chair = assembly.delegates
    proposal = assembly.propose("retire_task", task="first", cause="defeated")
    draft = assembly.propose("retire_task", task="second", cause="defeated", draft=True)
    proposals.second(seconder, proposal)
    assert not any("withdraw" in rights.open_to(each, proposal) for each in (seconder, chair))

    organisations.suspend(proposer.organisation)
    proposal.refresh_from_db()
    for each in (seconder, chair):
        assert rights.open_to(each, proposal) == ["comment", "open_vote", "withdraw"]
    assert rights.open_to(make.make_delegate(), proposal) == ["comment"]
    assert rights.open_to(proposer, draft) == ["withdraw"]


def test_a_draft_is_introduced_only_as_it_was_confirmed(assembly):
    terms = {"definition": riddles.definition(), "files": riddles.files(range(50))}
    draft = assembly.propose("add_task", **terms, draft=True)
    asked = Visitor(assembly.proposer).form(
        f"/proposals/{draft.pk}/introduce/?text={draft.text_digest}"
    )
    assert "its 40 practice rows, but not its 10 sealed test rows" in asked.text
    proposals.amend(assembly.proposer, draft, definition=riddles.definition(sealed=False))
    assert asked.send().status_code == 409
    draft.refresh_from_db()
    assert draft.status == "draft"
