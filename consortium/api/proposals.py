"""Proposals and ballots, the next suite version, and what waits for a delegate."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Schema, Status
from ninja.pagination import RouterPaginated

from consortium.api.base import Body, DelegateRequest, DelegateToken, viewer_of
from consortium.api.proposal_records import (
    BallotRecord,
    CommentRecord,
    ProposalKind,
    ProposalRecord,
    ProposalSummary,
    UploadRecord,
)
from consortium.api.proposal_terms import ProposalText
from consortium.governance import ballots, next_version, pilots, proposals, rights, uploads
from consortium.governance.models import Ballot, Comment, Proposal
from consortium.governance.waiting import Waiting, waiting_for
from consortium.members.models import Delegate
from consortium.runs.models import HubModel
from consortium.spec.errors import Refusal
from consortium.suites.models import SuiteVersion, Upload

router = RouterPaginated(tags=["proposals"], auth=DelegateToken())


class NewBallot(Body):
    choice: Ballot.Choice
    revision: int | None = Field(None, description="Refuse if the text is no longer this one.")


class NewComment(Body):
    text: str = Field(min_length=1, max_length=proposals.LONGEST_TEXT)


class VersionChanges(Schema):
    previous: str | None
    tasks: list[str]
    added: list[str]
    retired: list[str]
    protocol: str | None = Field(description="Null if it is unchanged.")
    reference: str | None = Field(description="Null if it is unchanged.")
    proposals: list[int] = Field(description="Those that were enacted on this version.")


class PanelModel(Schema):
    model: str = Field(validation_alias="hub_id")
    revision: str


def _acting(request: DelegateRequest, id: int) -> tuple[Delegate, Proposal]:
    return request.auth, rights.proposal_for(request.auth, id)


def _act(request: DelegateRequest, id: int, act: Callable[..., object], *options: Any) -> Proposal:
    """Do the act, and give the proposal as it then stands."""
    delegate, proposal = _acting(request, id)
    act(delegate, proposal, *options)
    return proposal


@router.get("/proposals", response=list[ProposalSummary], auth=None)
def list_proposals(
    request: HttpRequest, kind: ProposalKind | None = None, status: Proposal.Status | None = None
) -> QuerySet[Proposal]:
    """Newest first. With a token, your organisation's drafts as well."""
    wanted = {name: value for name, value in (("kind", kind), ("status", status)) if value}
    return rights.visible_to(viewer_of(request)).filter(**wanted)


def _submit(
    request: DelegateRequest, kind: str, terms: dict[str, Any], amends: Proposal | None = None
) -> Status[Proposal | Upload]:
    need_not_wait = "respond-async" in request.headers.get("Prefer", "").lower()
    submit = uploads.submit if need_not_wait else uploads.submit_now
    made = submit(request.auth, kind, terms, amends)
    if isinstance(made, Upload):
        return Status(202, made)
    return Status(200 if amends else 201, made)


@router.post("/proposals", response={201: ProposalRecord, 202: UploadRecord})
def propose(request: DelegateRequest, body: ProposalText) -> Status[Proposal | Upload]:
    """With `Prefer: respond-async`, a task with much data gives 202 and an upload to watch."""
    return _submit(request, body.root.kind, body.root.terms() | {"draft": body.root.draft})


@router.get("/uploads/{int:id}", response=UploadRecord)
def get_upload(request: DelegateRequest, id: int) -> Upload:
    """How far the freezing of your organisation's upload has come, and what came of it."""
    return get_object_or_404(uploads.visible_to(request.auth), pk=id)


@router.get("/proposals/{int:id}", response=ProposalRecord, auth=None)
def get_proposal(request: HttpRequest, id: int) -> Proposal:
    return rights.proposal_for(viewer_of(request), id)


@router.post("/proposals/{int:id}/introduction", response=ProposalRecord)
def introduce_proposal(request: DelegateRequest, id: int) -> Proposal:
    """Put your draft before the members. Rows that they can then read can never be sealed."""
    return _act(request, id, proposals.introduce)


@router.post("/proposals/{int:id}/amendments", response={200: ProposalRecord, 202: UploadRecord})
def amend_proposal(
    request: DelegateRequest, id: int, body: ProposalText
) -> Status[Proposal | Upload]:
    """Replace the text. This drops its second, and abandons a vote that is open.

    It takes `Prefer: respond-async` as a new proposal does.
    """
    delegate, proposal = _acting(request, id)
    rights.to_amend(delegate, proposal)
    if body.root.kind != proposal.kind:
        raise Refusal(f"An amendment cannot change the kind, which is {proposal.kind}.")
    return _submit(request, proposal.kind, body.root.terms(), proposal)


@router.post("/proposals/{int:id}/comments", response={201: CommentRecord})
def comment_on_proposal(request: DelegateRequest, id: int, body: NewComment) -> Status[Comment]:
    return Status(201, proposals.comment(*_acting(request, id), body.text))


@router.post("/proposals/{int:id}/second", response=ProposalRecord)
def second_proposal(request: DelegateRequest, id: int, revision: int | None = None) -> Proposal:
    """With `revision`, it is refused if the text is no longer that one."""
    return _act(request, id, proposals.second, revision)


@router.post("/proposals/{int:id}/pilot", response=ProposalRecord)
def retry_pilot(request: DelegateRequest, id: int) -> Proposal:
    """Queue the pilot's failed runs again."""
    return _act(request, id, proposals.retry_pilot)


@router.get("/proposals/{int:id}/pilot/logs", response=list[pilots.FailedRun])
def pilot_logs(request: DelegateRequest, id: int) -> list[pilots.FailedRun]:
    """The last log of each pilot run that has failed."""
    return pilots.failed_runs(*_acting(request, id))


@router.post("/proposals/{int:id}/vote", response=ProposalRecord)
def open_vote(request: DelegateRequest, id: int) -> Proposal:
    """Open the vote, which freezes its text, electorate, rules and deadline."""
    return _act(request, id, proposals.open_vote)


@router.post("/proposals/{int:id}/withdrawal", response=ProposalRecord)
def withdraw_proposal(request: DelegateRequest, id: int) -> Proposal:
    return _act(request, id, proposals.withdraw)


@router.post("/proposals/{int:id}/ballots", response={201: BallotRecord})
def cast_ballot(request: DelegateRequest, id: int, body: NewBallot) -> Status[Ballot]:
    """Cast your bloc's ballot, or change it."""
    return Status(201, ballots.cast(*_acting(request, id), body.choice.value, body.revision))


@router.get("/proposals/{int:id}/ballots", response=list[BallotRecord], auth=None)
def list_ballots(request: HttpRequest, id: int) -> list[Ballot]:
    """Oldest first. Until the vote has been counted, only those of your own bloc."""
    vote = get_proposal(request, id).vote
    return ballots.readable(viewer_of(request), vote) if vote else []


@router.get("/suites/{slug}/changes", response=VersionChanges, auth=None)
def version_changes(request: HttpRequest, slug: str) -> VersionChanges:
    """How a version differs from the one before. The slug `next` is the draft, if there is one."""
    suite = get_object_or_404(SuiteVersion, slug=slug)
    changes = next_version.changes(suite)
    return VersionChanges(
        previous=suite.previous.slug if suite.previous else None,
        tasks=[task.name for task in suite.ordered_tasks()],
        added=[task.name for task in changes.added],
        retired=[task.name for task in changes.retired],
        protocol=changes.protocol.name if changes.protocol else None,
        reference=changes.reference,
        proposals=list(suite.proposals.order_by("decided_at").values_list("pk", flat=True)),
    )


@router.get("/pilot-panel", response=list[PanelModel], auth=None)
def pilot_panel(request: HttpRequest) -> list[HubModel]:
    return pilots.panel()


@router.get("/waiting", response=Waiting)
def waiting(request: DelegateRequest) -> Waiting:
    """What waits for you. Each path is that of a page."""
    return waiting_for(request.auth)
