"""Forms for the protocol and its peak rates, the reference model and the pilot panel."""

from django import forms

from consortium.governance import next_version
from consortium.governance.motions.method import ChangePilotPanel
from consortium.site.motion_forms.base import ProposalForm, lines
from consortium.taskdata.documents import write_document


class ChangeProtocolForm(ProposalForm):
    purpose = "The next version trains and tests under new settings. Give them a new name."

    protocol = lines(30)

    def prepare(self) -> None:
        self.fields["protocol"].initial = write_document(next_version.so_far().protocol.spec)


class SetPeakRatesForm(ProposalForm):
    purpose = "On the next version, vendors can also ask for a result at the best of these rates."

    rates = forms.CharField(
        max_length=400,
        required=False,
        help_text="Learning rates, such as 2e-5 2e-4. Blank offers no peak.",
    )

    def prepare(self) -> None:
        rates = self.initial.get("rates", next_version.so_far().peak_rates)
        self.initial["rates"] = rates if isinstance(rates, str) else " ".join(map(str, rates))

    def clean_rates(self) -> list[float]:
        try:
            return [float(word.rstrip(",")) for word in self.cleaned_data["rates"].split()]
        except ValueError:
            raise forms.ValidationError("Give numbers with spaces between: 2e-5 0.0002.") from None


class ChangeReferenceForm(ProposalForm):
    purpose = "The next version's ratios are taken against another model."

    model = forms.CharField(max_length=400, help_text="Its id on the Hub, or id@revision.")


class ChangePilotPanelForm(ProposalForm):
    purpose = "Other models try the tasks that are proposed."

    models = lines(8, help_text="One a line: its id on the Hub, or id@revision.")

    def prepare(self) -> None:
        self.initial["models"] = "\n".join(self.initial.get("models", ChangePilotPanel.present()))

    def clean_models(self) -> list[str]:
        return self.cleaned_data["models"].split()
