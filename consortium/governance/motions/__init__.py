"""What a proposal can move: one class for each kind."""

from consortium.governance.models import EarlierText, Proposal
from consortium.governance.motions import (
    membership,
    method,
    objection,
    releases,
    rules,
    sealed,
    self_runs,
    tasks,
)
from consortium.governance.motions.base import Motion

# What members can propose, in the order in which the site offers it.
MOVABLE: tuple[type[Motion], ...] = (
    tasks.AddTask,
    tasks.RetireTask,
    tasks.ReplaceTask,
    sealed.NameCustodians,
    sealed.OpenTask,
    method.ChangeProtocol,
    method.SetPeakRates,
    method.ChangeReference,
    releases.ReleaseSuite,
    releases.CloseSuite,
    membership.AdmitMember,
    membership.SuspendMember,
    membership.RenameMember,
    membership.ChangeRole,
    membership.ChangeAffiliation,
    membership.AppointChair,
    method.ChangePilotPanel,
    rules.AmendBylaws,
    rules.AdoptResolution,
    self_runs.StrikeSelfRun,
)
BY_KIND = {motion.kind: motion for motion in MOVABLE}
BY_KIND[objection.UpholdObjection.kind] = objection.UpholdObjection


def of(text: Proposal | EarlierText) -> Motion:
    proposal = text if isinstance(text, Proposal) else text.proposal
    return BY_KIND[proposal.kind].model_validate(text.motion)
