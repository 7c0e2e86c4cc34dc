"""Forms for who belongs and who chairs."""

from django import forms

from consortium.members import organisations, roles
from consortium.members.models import Delegate, Organisation
from consortium.site.motion_forms.base import ProposalForm

Status = Organisation.Status


def _admitted() -> list[tuple[str, str]]:
    return list(organisations.admitted().values_list("slug", "name"))


class AdmitMemberForm(ProposalForm):
    purpose = "An applicant joins in the role that it asked for, or a suspended one returns."

    organisation = forms.ChoiceField()

    def prepare(self) -> None:
        outside = Organisation.objects.filter(status__in=(Status.APPLICANT, Status.SUSPENDED))
        self.offer("organisation", list(outside.values_list("slug", "name")))


class SuspendMemberForm(ProposalForm):
    purpose = "An organisation can neither submit nor vote until it is admitted again."

    organisation = forms.ChoiceField()

    def prepare(self) -> None:
        active = Organisation.objects.filter(status=Status.ACTIVE)
        self.offer("organisation", list(active.values_list("slug", "name")))


class RenameMemberForm(ProposalForm):
    purpose = "An organisation takes a new name, and keeps its results and its address."

    organisation = forms.ChoiceField()
    name = forms.CharField(label="New name", max_length=organisations.LONGEST_NAME)

    def prepare(self) -> None:
        self.offer("organisation", _admitted())


class ChangeRoleForm(ProposalForm):
    purpose = "An organisation becomes a voting member, an associate or a vendor."

    organisation = forms.ChoiceField()
    role = forms.ChoiceField(label="New role")

    def prepare(self) -> None:
        now = [(o.slug, f"{o} ({o.get_kind_display().lower()})") for o in organisations.admitted()]
        self.offer("organisation", now)
        self.offer("role", list(Organisation.Kind.choices))


class ChangeAffiliationForm(ProposalForm):
    purpose = "After a merger or a sale, an organisation shares another's vote, or has its own."

    organisation = forms.ChoiceField()
    affiliate_of = forms.ChoiceField(
        label="Shares a vote with",
        required=False,
        choices=lambda: [("", "Nobody: it leaves its bloc"), *_admitted()],
    )

    def prepare(self) -> None:
        self.offer("organisation", _admitted())


class AppointChairForm(ProposalForm):
    purpose = "A member's delegate runs the process, with no extra vote."

    email = forms.ChoiceField(label="Delegate")

    def prepare(self) -> None:
        eligible = Delegate.objects.filter(
            organisation__in=roles.members(), is_active=True, is_chair=False
        ).select_related("organisation")
        self.offer("email", [(each.email, f"{each}, {each.organisation}") for each in eligible])
