"""The form that proposes or amends a motion: a field for each of its terms, and the rationale."""

from typing import Any

from django import forms
from django.http import HttpRequest
from pydantic import ValidationError

from consortium.governance import proposals
from consortium.governance.motions.base import Motion
from consortium.governance.motions.rules import AmendBylaws
from consortium.governance.motions.terms import MotionTerms
from consortium.members import bylaws
from consortium.members.bylaws import Bylaws
from consortium.site.forms import PageForm
from consortium.site.term_fields import fields_for
from consortium.spec.errors import Refusal


class ProposalForm(PageForm):
    rationale = forms.CharField(
        widget=forms.Textarea({"rows": 5}),
        max_length=proposals.LONGEST_TEXT,
        help_text="Why the members should vote for it. This is public.",
    )

    def __init__(self, *sent: Any, model: type[MotionTerms], **options: Any) -> None:
        super().__init__(*sent, **options)
        self.model = model
        self.fields = self.term_fields() | self.fields

    def term_fields(self) -> dict[str, forms.Field]:
        return fields_for(self.model, self)

    def clean(self) -> None:
        """What the terms' model refuses is shown on its field, unless that has an error already."""
        given = {name: value for name, value in self.cleaned_data.items() if name != "rationale"}
        try:
            self.model.model_validate(given)
        except ValidationError as error:
            for fault in error.errors():
                name = str(fault["loc"][0]) if fault["loc"] else None
                if name not in self.errors:
                    self.add_error(name, fault["msg"].removeprefix("Value error, "))

    def terms(self) -> dict[str, Any]:
        return self.cleaned_data


class BylawsForm(ProposalForm):
    """It asks for the one term, `changes`, with a field for each bylaw."""

    def term_fields(self) -> dict[str, forms.Field]:
        values = bylaws.current().values() | self.initial.get("changes", {})
        return {name: self._field(name, value) for name, value in values.items()}

    @staticmethod
    def _field(name: str, value: object) -> forms.Field:
        options: dict[str, Any] = {
            "label": name,
            "required": False,
            "initial": bylaws.shown(name, value),
            "show_hidden_initial": True,
            "help_text": Bylaws.model_fields[name].description,
        }
        if isinstance(value, bool):
            return forms.ChoiceField(choices=[("no", "no"), ("yes", "yes")], **options)
        return forms.CharField(max_length=30, **options)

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


def form_for(motion: type[Motion], request: HttpRequest, **options: Any) -> ProposalForm:
    form = BylawsForm if motion is AmendBylaws else ProposalForm
    return form.of(request, model=motion.Terms, **options)
