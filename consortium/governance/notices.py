"""The mail that a proposal causes. None of it says anything of a ballot before the count."""

from consortium.governance.models import Proposal, Vote
from consortium.governance.tally import Tally
from consortium.members import mail, roles
from consortium.members.models import Organisation


def _send(to: set[Organisation], proposal: Proposal, news: str, body: str) -> None:
    mail.notify(to, f"{news}: {proposal}", body, proposal.get_absolute_url())


def _deadline(vote: Vote) -> str:
    return f"Ballots can be cast and changed until {vote.closes_at:%Y-%m-%d %H:%M} UTC."


def _members() -> set[Organisation]:
    return set(roles.members())


def introduced(proposal: Proposal) -> None:
    body = f"{proposal.organisation} proposes this, and needs a second.\n\n{proposal.rationale}"
    _send(_members() - {proposal.organisation}, proposal, "Proposed", body)


def seconded(proposal: Proposal) -> None:
    body = f"{proposal.seconded_by} seconds your proposal. You or the chair can open the vote."
    _send({proposal.organisation}, proposal, "Seconded", body)


def opened(vote: Vote) -> None:
    body = f"{_deadline(vote)}\n\n{vote.proposal.rationale}"
    _send(_members(), vote.proposal, "Vote open", body)


def closing(vote: Vote) -> None:
    # To every elector alike, so that not even the outbox shows who has voted.
    electors = {elector.organisation for elector in vote.electors.filter(barred=False)}
    _send(electors, vote.proposal, "Vote closes soon", _deadline(vote))


def abandoned(vote: Vote, why: str) -> None:
    body = f"{why} Its ballots will not be counted, and stay sealed."
    _send(_members(), vote.proposal, "Vote abandoned", body)


def decided(proposal: Proposal, tally: Tally, others: set[Organisation]) -> None:
    body = (
        f"Yes {tally.yes}, no {tally.no}, abstained {tally.abstain}, "
        f"of an electorate of {tally.electorate}. {proposal.cause}"
    )
    to = _members() | {proposal.organisation} | others
    _send(to, proposal, proposal.get_status_display(), body.strip())
