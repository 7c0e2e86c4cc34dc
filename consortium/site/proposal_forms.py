"""The form for each kind of proposal, in the order in which they are offered."""

from consortium.governance.models import Kind
from consortium.site.motion_forms.base import ProposalForm as ProposalForm
from consortium.site.motion_forms.membership import (
    AdmitMemberForm,
    AppointChairForm,
    ChangeAffiliationForm,
    ChangeRoleForm,
    RenameMemberForm,
    SuspendMemberForm,
)
from consortium.site.motion_forms.method import (
    ChangePilotPanelForm,
    ChangeProtocolForm,
    ChangeReferenceForm,
    SetPeakRatesForm,
)
from consortium.site.motion_forms.releases import CloseSuiteForm, ReleaseSuiteForm
from consortium.site.motion_forms.rules import (
    AdoptResolutionForm,
    AmendBylawsForm,
    StrikeSelfRunForm,
)
from consortium.site.motion_forms.sealed import NameCustodiansForm, OpenTaskForm
from consortium.site.motion_forms.tasks import STARTER as STARTER
from consortium.site.motion_forms.tasks import AddTaskForm, ReplaceTaskForm, RetireTaskForm
from consortium.site.motion_forms.tasks import ManyFilesField as ManyFilesField
from consortium.site.motion_forms.tasks import ManyFilesInput as ManyFilesInput

FORMS: dict[str, type[ProposalForm]] = {
    Kind.ADD_TASK: AddTaskForm,
    Kind.RETIRE_TASK: RetireTaskForm,
    Kind.REPLACE_TASK: ReplaceTaskForm,
    Kind.NAME_CUSTODIANS: NameCustodiansForm,
    Kind.OPEN_TASK: OpenTaskForm,
    Kind.CHANGE_PROTOCOL: ChangeProtocolForm,
    Kind.SET_PEAK_RATES: SetPeakRatesForm,
    Kind.CHANGE_REFERENCE: ChangeReferenceForm,
    Kind.RELEASE_SUITE: ReleaseSuiteForm,
    Kind.CLOSE_SUITE: CloseSuiteForm,
    Kind.ADMIT_MEMBER: AdmitMemberForm,
    Kind.SUSPEND_MEMBER: SuspendMemberForm,
    Kind.RENAME_MEMBER: RenameMemberForm,
    Kind.CHANGE_ROLE: ChangeRoleForm,
    Kind.CHANGE_AFFILIATION: ChangeAffiliationForm,
    Kind.APPOINT_CHAIR: AppointChairForm,
    Kind.CHANGE_PILOT_PANEL: ChangePilotPanelForm,
    Kind.AMEND_BYLAWS: AmendBylawsForm,
    Kind.ADOPT_RESOLUTION: AdoptResolutionForm,
    Kind.STRIKE_SELF_RUN: StrikeSelfRunForm,
}
