"""Forms to name a sealed task's custodians, and to open it."""

from django import forms

from consortium.governance.motions import sealed
from consortium.members import roles
from consortium.site.motion_forms.base import ProposalForm


class OpenTaskForm(ProposalForm):
    purpose = "Once no open version holds it, its items and all outputs on it become public."

    task = forms.ChoiceField(label="Sealed task")

    def prepare(self) -> None:
        self.offer("task", [(t.digest, f"{t.name} ({t.digest[:12]})") for t in sealed.in_play()])


class NameCustodiansForm(OpenTaskForm):
    purpose = "Some members may read a sealed task's test items, to check them for the rest."

    custodians = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        choices=lambda: list(roles.members().order_by("name").values_list("slug", "name")),
        help_text="They take the place of any earlier custodians.",
    )
