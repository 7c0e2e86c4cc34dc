"""Forms to name a sealed task's custodians, and to open it."""

from django import forms

from consortium.governance import rights
from consortium.members import roles
from consortium.site.motion_forms.base import ProposalForm
from consortium.suites import sealing


class OpenTaskForm(ProposalForm):
    purpose = "Once no open version holds it, its items and all outputs on it become public."

    task = forms.ChoiceField(label="Sealed task")

    def prepare(self) -> None:
        """A withdrawn task, or an earlier text of one, is offered only by its own page."""
        asked = sealing.sealed_tasks().filter(digest=self["task"].value() or "")
        tasks = rights.sealed_in_play() | asked.filter(pk__in=rights.shown_tasks())
        self.offer("task", [(each.digest, f"{each.name} ({each.digest[:12]})") for each in tasks])


class NameCustodiansForm(OpenTaskForm):
    purpose = "Some members may read a sealed task's test items, to check them for the rest."

    custodians = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        choices=lambda: list(roles.members().order_by("name").values_list("slug", "name")),
        help_text="They take the place of any earlier custodians.",
    )
