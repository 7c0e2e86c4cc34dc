"""What a proposal can move: one class for each kind."""

from consortium.governance.models import EarlierText, Proposal
from consortium.governance.motions.base import Motion
from consortium.governance.motions.membership import (
    AdmitMember,
    AppointChair,
    ChangeAffiliation,
    ChangeRole,
    RenameMember,
    SuspendMember,
)
from consortium.governance.motions.method import (
    ChangePilotPanel,
    ChangeProtocol,
    ChangeReference,
    SetPeakRates,
)
from consortium.governance.motions.objection import UpholdObjection
from consortium.governance.motions.releases import CloseSuite, ReleaseSuite
from consortium.governance.motions.rules import AdoptResolution, AmendBylaws
from consortium.governance.motions.sealed import NameCustodians, OpenTask
from consortium.governance.motions.self_runs import StrikeSelfRun
from consortium.governance.motions.tasks import AddTask, ReplaceTask, RetireTask

_CLASSES: tuple[type[Motion], ...] = (
    AddTask,
    RetireTask,
    ReplaceTask,
    NameCustodians,
    OpenTask,
    ChangeProtocol,
    SetPeakRates,
    ChangeReference,
    ReleaseSuite,
    CloseSuite,
    AdmitMember,
    SuspendMember,
    RenameMember,
    ChangeRole,
    ChangeAffiliation,
    AppointChair,
    ChangePilotPanel,
    AmendBylaws,
    AdoptResolution,
    StrikeSelfRun,
    UpholdObjection,
)
BY_KIND: dict[str, type[Motion]] = {motion.kind: motion for motion in _CLASSES}


def of(text: Proposal | EarlierText) -> Motion:
    proposal = text if isinstance(text, Proposal) else text.proposal
    return BY_KIND[proposal.kind].model_validate(text.motion)
