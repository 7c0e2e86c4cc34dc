"""The mail that a proposal causes. None of it says anything of a ballot before the count."""

from collections.abc import Set

from consortium.governance.models import Proposal, Vote
from consortium.governance.tally import Tally
from consortium.members import mail, roles
from consortium.members.models import Organisation
from consortium.suites.models import Task


def _send(to: Set[Organisation | None], proposal: Proposal, news: str, body: str) -> None:
    mail.notify(filter(None, to), f"{news}: {proposal}", body, proposal.get_absolute_url())


def _deadline(vote: Vote) -> str:
    return f"Ballots can be cast and changed until {vote.closes_at:%Y-%m-%d %H:%M} UTC."


def _members() -> set[Organisation]:
    return set(roles.members())


def introduced(proposal: Proposal) -> None:
    body = f"{proposal.organisation} proposes this, and needs a second.\n\n{proposal.rationale}"
    _send(_members() - {proposal.organisation}, proposal, "Proposed", body)


def _next_step(obstacle: str | None) -> str:
    return obstacle or "You or the chair can open the vote."


def seconded(proposal: Proposal, obstacle: str | None) -> None:
    body = f"{proposal.seconded_by} seconds your proposal. {_next_step(obstacle)}"
    _send({proposal.organisation}, proposal, "Seconded", body)


def second_dropped(proposal: Proposal, to: Set[Organisation | None], why: str) -> None:
    _send(to, proposal, "Second dropped", f"{why} The proposal needs a second again.")


def pilot_finished(proposal: Proposal, obstacle: str | None) -> None:
    body = f"Its measures are on the proposal's page. {_next_step(obstacle)}"
    _send({proposal.organisation}, proposal, "Pilot finished", body)


def pilot_failed(proposal: Proposal, failures: list[str]) -> None:
    body = "\n".join(
        [*failures[:10], "", "Its page leads to the logs. You or the chair can run it again."]
    )
    _send({proposal.organisation}, proposal, "Pilot failed", body)


def leaked(task: Task, leak: str) -> None:
    body = f"{leak} A model may have been trained on them. Renew the task with new rows."
    mail.notify(_members(), f"The seal of {task} has not held", body, f"/tasks/{task.digest}/")


def withdrawn(proposal: Proposal, cause: str) -> None:
    _send(_members() | {proposal.organisation}, proposal, "Withdrawn", cause)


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
