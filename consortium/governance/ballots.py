"""Casting ballots, and the only ways to read them: one's own, or all once they are counted."""

from dataclasses import dataclass

from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.governance import tally
from consortium.governance.models import Ballot, Elector, Proposal, Vote
from consortium.members import audit_log, roles, second_factor
from consortium.members.models import Delegate, Organisation
from consortium.spec.errors import Conflict, Forbidden, Refusal


@dataclass(frozen=True)
class Seat:
    """One bloc's place in a vote. Its ballots, oldest first, are left out while sealed."""

    organisations: list[Organisation]
    barred: bool
    ballots: list[Ballot]


def elector_for(delegate: Delegate, vote: Vote) -> Elector:
    roles.require_voter(delegate)
    elector = vote.electors.filter(organisation=delegate.organisation).first()
    if elector is None:
        raise Forbidden(f"{delegate.organisation} was not a voting member when this vote opened.")
    if elector.barred:
        raise Forbidden(f"{delegate.organisation} is recused: the vote is on its bloc's result.")
    return elector


@global_lock()
def cast(
    delegate: Delegate, proposal: Proposal, choice: str, revision: int | None = None
) -> Ballot:
    """`revision`, if given, is that of the text that the delegate has read."""
    roles.require_voter(delegate)
    if choice not in Ballot.Choice.values:
        raise Refusal(f"A ballot is one of {', '.join(Ballot.Choice.values)}.")
    proposal.refresh_from_db()
    proposal.require_revision(revision)
    vote, now = proposal.vote, timezone.now()
    if vote is None or vote.outcome == Vote.Outcome.ABANDONED:
        raise Conflict("No vote is open on this proposal.")
    elector = elector_for(delegate, vote)
    if vote.outcome or now >= vote.closes_at:
        raise Conflict(f"This vote closed at {vote.closes_at:%Y-%m-%d %H:%M} UTC.")
    if vote.rules.voters_need_second_factor:
        second_factor.require_of_voter(delegate)
    sealed = {"proposal": proposal.pk, "revision": vote.revision, "choice": choice}
    sealed |= {"organisation": delegate.organisation.slug}
    return vote.ballots.create(
        elector=elector,
        delegate=delegate,
        choice=choice,
        cast_at=now,
        sealed=audit_log.salted(sealed),
    )


def enter_in_log(vote: Vote) -> None:
    """For closing a vote. Any sooner, the log's length would give the turnout away, and a known
    turnout invites staying away to deny quorum."""
    for ballot in vote.ballots.filter(entry=None):
        subject, cast_at = vote.proposal.subject, ballot.cast_at.isoformat()
        ballot.entry = audit_log.record(
            None, "ballot.cast", subject, sealed=ballot.sealed, at=cast_at
        )
        ballot.save(update_fields=["entry"])


def readable(viewer: roles.Viewer, vote: Vote) -> list[Ballot]:
    """Oldest first: all once the vote is counted, and before that only the viewer's bloc's."""
    cast = vote.ballots.select_related("elector__organisation", "elector__bloc")
    if vote.is_counted:
        return list(cast)
    if not roles.has_all_rights(viewer):
        return []
    bloc = vote.electors.filter(organisation=viewer.organisation).values("bloc")
    return list(cast.filter(elector__bloc__in=bloc))


def seats(vote: Vote) -> list[Seat]:
    """The electorate as the public sees it."""
    blocs: dict[int, Seat] = {}
    for elector in vote.electors.select_related("organisation").order_by("organisation__name"):
        seat = blocs.setdefault(elector.bloc_id, Seat([], elector.barred, []))
        seat.organisations.append(elector.organisation)
    for ballot in readable(None, vote):
        blocs[ballot.elector.bloc_id].ballots.append(ballot)
    return list(blocs.values())


def count(vote: Vote) -> tally.Tally:
    """For closing a vote. Everything else calls `published_count`."""
    barred = dict(vote.electors.values_list("bloc", "barred"))
    recused = [(bloc, Ballot.Choice.RECUSE.value) for bloc in barred if barred[bloc]]
    return tally.count(
        len(barred), [*recused, *vote.ballots.values_list("elector__bloc", "choice")]
    )


def published_count(vote: Vote) -> tally.Tally | None:
    return count(vote) if vote.is_counted else None
