"""Where an application stands with the members."""

from dataclasses import dataclass

from consortium.governance.models import Proposal
from consortium.governance.motions.membership import AdmitMember
from consortium.members.models import Organisation

Status = Proposal.Status


@dataclass(frozen=True)
class Admission:
    words: str
    proposal: Proposal | None = None

    @property
    def is_rejected(self) -> bool:
        return self.proposal is not None and self.proposal.status == Status.REJECTED

    @property
    def wants_a_mover(self) -> bool:
        return self.proposal is None or self.proposal.status == Status.NO_QUORUM


def of(applicant: Organisation) -> Admission:
    introduced = Proposal.objects.filter(kind=AdmitMember.kind).exclude(introduced_at=None)
    moved = [
        proposal
        for proposal in introduced.filter(motion__slug=applicant.slug)
        if AdmitMember.model_validate(proposal.motion).organisation == applicant
    ]
    # What is before the members says more than a rejection, and that more than a motion dropped.
    for status, words in _WORDS.items():
        if proposal := next((each for each in moved if each.status == status), None):
            return Admission(words, proposal)
    return Admission("Your application awaits the members: one of them must move your admission.")


_WORDS = {
    Status.VOTING: "The members are voting on your admission.",
    Status.DISCUSSION: "The members are discussing your admission.",
    Status.REJECTED: "The members have rejected your application. One of them can move it again.",
    Status.NO_QUORUM: "Too few members voted on your admission, so it must be moved again.",
}
