"""Forms to release and to close a suite version."""

from django import forms

from consortium.site.motion_forms.base import ProposalForm
from consortium.suites.models import SuiteVersion


class ReleaseSuiteForm(ProposalForm):
    purpose = "The changes that have passed are frozen as a new version, open for submissions."

    slug = forms.CharField(max_length=40, help_text="Its name in addresses, such as 2.0.")
    title = forms.CharField(max_length=100, required=False)
    description = forms.CharField(
        widget=forms.Textarea({"rows": 3}), max_length=4000, required=False
    )


class CloseSuiteForm(ProposalForm):
    purpose = "A version stops taking submissions now. Its results stay."

    suite = forms.ChoiceField(label="Suite version")

    def prepare(self) -> None:
        self.offer("suite", list(SuiteVersion.objects.open().values_list("slug", "title")))
