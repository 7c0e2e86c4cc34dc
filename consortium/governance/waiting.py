"""What waits for a delegate to act."""

from dataclasses import dataclass, field
from datetime import datetime

from consortium.governance import admissions, ballots, next_version, proposals, rights, secrecy
from consortium.governance.models import Proposal
from consortium.governance.motions.membership import AdmitMember
from consortium.members import roles
from consortium.members.models import Delegate, Organisation
from consortium.results import visibility
from consortium.results.models import Objection
from consortium.results.review import objections
from consortium.suites import sealing, versions


@dataclass(frozen=True)
class WaitingItem:
    title: str
    path: str
    remark: str = ""
    due_at: datetime | None = None


@dataclass(frozen=True)
class Waiting:
    to_vote: list[WaitingItem] = field(default_factory=list)
    objections_to_answer: list[WaitingItem] = field(default_factory=list)
    to_move_on: list[WaitingItem] = field(default_factory=list)
    to_renew: list[WaitingItem] = field(default_factory=list)
    to_second: list[WaitingItem] = field(default_factory=list)
    applicants: list[WaitingItem] = field(default_factory=list)
    under_review: list[WaitingItem] = field(default_factory=list)


def waiting_for(delegate: Delegate) -> Waiting:
    waiting = Waiting()
    undecided = rights.visible_to(delegate).filter(status__in=Proposal.UNDECIDED)
    for proposal in undecided.prefetch_related("votes").order_by("pk"):
        _add_proposal(proposal, delegate, waiting)
    waiting.objections_to_answer.extend(map(_objection, objections.to_answer(delegate)))
    waiting.to_second.extend(map(_objection, objections.to_second(delegate)))
    if roles.is_member(delegate):
        waiting.applicants.extend(_applicants())
        waiting.to_renew.extend(_leaked())
    waiting.under_review.extend(
        WaitingItem(
            str(result.model), f"/results/{result.pk}/", result.suite.title, result.review_ends_at
        )
        for result in visibility.to_review(delegate)
    )
    return waiting


def _add_proposal(proposal: Proposal, delegate: Delegate, waiting: Waiting) -> None:
    acts = rights.open_to(delegate, proposal)
    title, path = str(proposal), proposal.get_absolute_url()
    if "vote" in acts and proposal.vote and not ballots.readable(delegate, proposal.vote):
        waiting.to_vote.append(WaitingItem(title, path, due_at=proposal.vote.closes_at))
    if "second" in acts and not proposals.flaw(proposal):
        waiting.to_second.append(WaitingItem(title, path, f"Proposed by {proposal.organisation}"))
    if "introduce" in acts:
        waiting.to_move_on.append(WaitingItem(title, path, proposals.flaw(proposal) or "A draft"))
    elif "amend" in acts and (flaw := proposals.flaw(proposal)):
        waiting.to_move_on.append(WaitingItem(title, path, flaw))
    elif "retry_pilot" in acts:
        waiting.to_move_on.append(WaitingItem(title, path, "Its pilot has failed"))
    elif "open_vote" in acts and not proposals.obstacle(proposal):
        waiting.to_move_on.append(WaitingItem(title, path, "Ready for its vote"))


def _objection(objection: Objection) -> WaitingItem:
    title = f"An objection to the result of {objection.result.model}"
    rule = f"It disputes this: {objection.get_rule_display()}"
    return WaitingItem(title, objection.get_absolute_url(), rule, objection.lapses_at)


def _leaked() -> list[WaitingItem]:
    """Those that would go on serving as sealed."""
    suite = next_version.draft() or versions.current()
    return [
        WaitingItem(task.spec.definition.title, f"/tasks/{task.digest}/", leak)
        for task in sealing.sealed_tasks().filter(suites=suite, suites__isnull=False)
        if (leak := secrecy.leak_in(task))
    ]


def _applicants() -> list[WaitingItem]:
    """Those whose admission nobody has moved, and the members have not refused."""
    return [
        WaitingItem(
            applicant.name,
            f"/proposals/new/{AdmitMember.kind}/?organisation={applicant.slug}",
            f"{applicant.get_kind_display()}. {applicant.statement[:300]}".strip(),
        )
        for applicant in Organisation.objects.filter(status=Organisation.Status.APPLICANT)
        if admissions.of(applicant).wants_a_mover
    ]
