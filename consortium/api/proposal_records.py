"""Proposals, votes and ballots as the API shows them."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from ninja import Field, Schema

from consortium.api.base import viewer_of
from consortium.governance import ballots, motions, pilots, proposals, rights
from consortium.governance.evidence.pilot import ReferenceScore, reference_scores
from consortium.governance.models import Ballot, Pilot, Proposal, Vote
from consortium.governance.tally import Tally
from consortium.suites.models import Upload

ProposalKind = StrEnum("ProposalKind", list(motions.BY_KIND))  # type: ignore[misc]


class ProposalSummary(Schema):
    id: int
    kind: ProposalKind
    status: Proposal.Status
    title: str
    proposer: str | None = Field(
        None, validation_alias="organisation.slug", description="Null if an audit called for it."
    )
    created_at: datetime
    decided_at: datetime | None


class VoteCount(Schema):
    yes: int
    no: int
    abstain: int
    recuse: int
    electorate: int = Field(description="The blocs that could vote, less those recused.")


class VoteRecord(Schema):
    revision: int
    opened_at: datetime
    closes_at: datetime
    quorum: str = Field(
        validation_alias="rules.quorum",
        description="Turnout must be more than this share of the electorate.",
    )
    majority: str = Field(description="Yes must reach this share of yes plus no, and exceed no.")
    electorate: list[list[str]] = Field(description="Organisations' slugs, by bloc.")
    outcome: Vote.Outcome | None
    tally: VoteCount | None = Field(description="Null until the vote has been counted.")

    @staticmethod
    def resolve_electorate(vote: Vote) -> list[list[str]]:
        return [[each.slug for each in seat.organisations] for seat in ballots.seats(vote)]

    @staticmethod
    def resolve_outcome(vote: Vote) -> str | None:
        return vote.outcome or None

    @staticmethod
    def resolve_tally(vote: Vote) -> Tally | None:
        return ballots.published_count(vote)


class BallotRecord(Schema):
    organisation: str = Field(validation_alias="elector.organisation.slug")
    bloc: str = Field(validation_alias="elector.bloc.slug", description="Its last ballot counts.")
    choice: Ballot.Choice
    cast_at: datetime
    audit_entry: int | None = Field(
        validation_alias="entry_id", description="Null until the vote has been counted."
    )
    sealed: dict[str, Any]
    commitment: str = Field(description="The digest of `sealed`, which that entry must hold.")


class CommentRecord(Schema):
    id: int
    author: str = Field(validation_alias="organisation.slug")
    text: str
    created_at: datetime


class TextRecord(Schema):
    revision: int
    title: str
    motion: dict[str, Any]
    rationale: str


class ProposalRecord(ProposalSummary, TextRecord):
    seconder: str | None = Field(None, validation_alias="seconded_by.slug")
    suite: str | None = Field(None, validation_alias="suite.slug")
    cause: str = Field(description="Why it is void, or who withdrew it.")
    earlier_texts: list[TextRecord]
    comments: list[CommentRecord]
    clauses: list[tuple[str, str]] = Field(description="The motion in words: label and text.")
    pilot: pilots.PilotProgress | None
    reference_scores: list[ReferenceScore] | None = Field(
        description="Those of a proposed reference model, once its pilot has finished."
    )
    vote: VoteRecord | None
    abandoned_votes: list[VoteRecord] = Field(
        validation_alias="earlier_votes", description="Those on its earlier texts."
    )
    cautions: list[str] = Field(description="What in it is allowed, but seldom meant.")
    obstacle: str | None = Field(description="What keeps it from a vote, or from enactment.")
    acts: list[str] = Field(description="What the caller may do to it now.")

    @staticmethod
    def resolve_clauses(proposal: Proposal) -> list[tuple[str, str]]:
        return [(clause.label, clause.text) for clause in motions.of(proposal).clauses()]

    @staticmethod
    def resolve_pilot(proposal: Proposal) -> pilots.PilotProgress | None:
        pilot = Pilot.objects.filter(proposal=proposal).first()
        return pilots.progress(pilot) if pilot else None

    @staticmethod
    def resolve_reference_scores(proposal: Proposal) -> list[ReferenceScore] | None:
        pilot = Pilot.objects.filter(proposal=proposal, task=None).first()
        return reference_scores(pilot) if pilot and pilot.is_finished else None

    @staticmethod
    def resolve_cautions(proposal: Proposal) -> list[str]:
        return proposals.cautions(proposal)

    @staticmethod
    def resolve_obstacle(proposal: Proposal) -> str | None:
        return proposals.obstacle(proposal)

    @staticmethod
    def resolve_acts(proposal: Proposal, context: dict[str, Any]) -> list[str]:
        return rights.open_to(viewer_of(context["request"]), proposal)


class UploadRecord(Schema):
    id: int
    state: Upload.State
    proposal: int | None = Field(
        validation_alias="proposal_number", description="The one that it amends, or has made."
    )
    cause: str = Field(description="Why it was refused, or is put off.")
    file: str = Field(description="The file that is being read.")
    rows: int = Field(description="How many of that file's rows have been read.")
    at_least: int = Field(description="How many it is known to have.")
    created_at: datetime
