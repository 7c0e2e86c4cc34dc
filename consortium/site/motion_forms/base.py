"""What the forms of all motions share."""

from typing import Any

from django import forms

from consortium.governance import proposals
from consortium.site.forms import PageForm


def lines(rows: int, **options: Any) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false"})
    return forms.CharField(widget=widget, strip=False, **options)


class ProposalForm(PageForm):
    purpose = ""

    rationale = forms.CharField(
        widget=forms.Textarea({"rows": 5}),
        max_length=proposals.LONGEST_TEXT,
        help_text="Why the members should vote for it. This is public.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.prepare()
        self.fields["rationale"] = self.fields.pop("rationale")

    def prepare(self) -> None:
        """Fill in what depends on the present state of the consortium."""

    def offer(self, name: str, choices: list[tuple[str, str]]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = [("", "Choose one" if choices else "There is none"), *choices]

    def terms(self) -> dict[str, Any]:
        return self.cleaned_data
