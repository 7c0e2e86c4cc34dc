"""What the pages that set a time of publication share. None of their forms publishes anything:
"now" has a button of its own, which saves the form and leads to a page that asks first.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from consortium.core import times
from consortium.runs.submissions import terms
from consortium.site.forms import PageForm
from consortium.site.refusals import shown_on

NOW = "now"


class TimeField(forms.DateTimeField):
    """It shows whole minutes, so a time with seconds has not changed for being sent back."""

    widget = forms.DateTimeInput({"type": "datetime-local"})

    def __init__(self, label: str, help_text: str) -> None:
        super().__init__(label=label, help_text=f"In UTC. {help_text}", required=False)

    def prepare_value(self, value: Any) -> Any:
        return f"{value:%Y-%m-%dT%H:%M}" if isinstance(value, datetime) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (self.prepare_value(initial) or "") != (data or "")


class AdditionField(forms.CharField):
    def __init__(
        self, label: str = "Add to the declaration of training on the suite's data"
    ) -> None:
        super().__init__(
            label=label,
            help_text="Which tasks' data it saw. This is published, and cannot be taken back.",
            widget=forms.Textarea({"rows": 3}),
            max_length=terms.LONGEST_DECLARATION,
            required=False,
        )


class TermsForm(PageForm):
    """It comes filled with today's terms, and `changes` are those that the visitor has edited."""

    def clean(self) -> None:
        for name, value in self.changes().items():
            if isinstance(value, datetime) and terms.is_due(value):
                self.add_error(name, f"That has passed: it is {times.in_words(timezone.now())}.")

    def changes(self) -> dict[str, Any]:
        return {name: v for name, v in self.cleaned_data.items() if name in self.changed_data}


def ask_before_publishing(
    request: HttpRequest,
    publish: Callable[[], HttpResponse],
    *,
    question: str,
    facts: Mapping[str, object],
    declaration: str,
    dropped: datetime | None,
    consequences: Sequence[str],
    button: str,
    back: str,
    warning: str = "",
) -> HttpResponse:
    """Show what will be published. If a colleague changes that meanwhile, it is shown again."""
    facts = {**facts, "Declaration": declared(declaration)}
    if dropped:
        facts["Time to be dropped"] = times.in_words(dropped)
    form = PageForm.of(request, record=list(facts.values()))
    if form.is_valid():
        with shown_on(form):
            return publish()
    context = {
        "form": form,
        "heading": question,
        "facts": facts,
        "consequences": consequences,
        "warning": warning,
        "button": button,
        "back": back,
    }
    return render(request, "site/launches/publish_now.html", context)


def declared(declaration: str) -> str:
    return declaration or "No training on the suite's data"
