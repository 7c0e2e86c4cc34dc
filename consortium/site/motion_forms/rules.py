"""Forms for the consortium's rules."""

from typing import Any

from django import forms

from consortium.members import bylaws, resolutions
from consortium.members.bylaws import Bylaws
from consortium.site.motion_forms.base import ProposalForm
from consortium.spec.errors import Refusal


class AmendBylawsForm(ProposalForm):
    purpose = "Change any of the rules. Votes that are open keep the old ones."

    def prepare(self) -> None:
        values = bylaws.current().values() | self.initial.get("changes", {})
        for name, field in Bylaws.model_fields.items():
            options: dict[str, Any] = {
                "label": name,
                "required": False,
                "initial": bylaws.shown(name, values[name]),
                "show_hidden_initial": True,
                "help_text": field.description,
            }
            self.fields[name] = (
                forms.ChoiceField(choices=[("no", "no"), ("yes", "yes")], **options)
                if isinstance(values[name], bool)
                else forms.CharField(max_length=30, **options)
            )

    def _edited(self) -> set[str]:
        """No other, or a form opened before a vote would move to undo that vote."""
        return {*self.changed_data, *self.initial.get("changes", ())} & set(Bylaws.model_fields)

    def clean(self) -> None:
        for name in self._edited() & set(self.cleaned_data):
            try:
                bylaws.require_workable({name: bylaws.read(name, self.cleaned_data[name])})
            except Refusal as refusal:
                self.add_error(name, str(refusal))

    def terms(self) -> dict[str, Any]:
        changes = {name: self.cleaned_data[name] for name in self._edited()}
        return {"changes": changes, "rationale": self.cleaned_data["rationale"]}


class AdoptResolutionForm(ProposalForm):
    purpose = "The run rules, the fair use of results or the terms get a new text."

    topic = forms.ChoiceField(
        help_text='To start from a text that is in force, open it under <a href="/resolutions/">'
        "Resolutions</a>."
    )
    text = forms.CharField(
        widget=forms.Textarea({"rows": 16}),
        max_length=resolutions.LONGEST_TEXT,
        help_text="The whole text, in plain paragraphs. It replaces the one in force.",
    )

    def prepare(self) -> None:
        self.offer("topic", list(resolutions.Topic.choices))
        if present := resolutions.current(self.initial.get("topic", "")):
            self.initial.setdefault("text", present.text)


class StrikeSelfRunForm(ProposalForm):
    purpose = "Your grounds stand on its page at once, and a vote can strike it."

    result = forms.CharField(max_length=20, help_text="The self-run result's id.")
