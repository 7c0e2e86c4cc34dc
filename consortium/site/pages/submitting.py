"""The form by which a vendor submits a model."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods

from consortium.members import bylaws, roles
from consortium.runs import submissions
from consortium.site.refusals import shown_on
from consortium.site.visitors import delegate_of
from consortium.suites.models import SuiteVersion


class ModelAndSuiteForm(forms.Form):
    model = forms.CharField(
        max_length=400,
        help_text="Its id on the Hugging Face Hub, such as openai-community/gpt2, or its address.",
    )
    revision = forms.CharField(
        max_length=200, required=False, help_text="A branch, tag or commit. Blank means main."
    )
    suite = forms.ModelChoiceField(
        SuiteVersion.objects.none(), label="Suite version", empty_label=None, to_field_name="slug"
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fields["suite"].queryset = SuiteVersion.objects.open()  # type: ignore[attr-defined]


class SubmissionForm(ModelAndSuiteForm):
    trained_on_suite = forms.CharField(
        label="Training on the suite's data",
        widget=forms.Textarea({"rows": 3}),
        max_length=submissions.LONGEST_DECLARATION,
        required=False,
        help_text="Say which tasks' data the model saw. Blank declares none. This is published.",
    )
    publish_after = forms.DateField(
        label="Publish no earlier than",
        widget=forms.DateInput({"type": "date"}),
        required=False,
        help_text="Blank publishes when the members' review ends.",
    )

    def clean_publish_after(self) -> datetime | None:
        day = self.cleaned_data["publish_after"]
        return day and datetime.combine(day, time(), UTC)


@login_required
@require_http_methods(["GET", "POST"])
def submit(request: HttpRequest) -> HttpResponse:
    delegate = delegate_of(request)
    roles.require_submitter(delegate)
    form = SubmissionForm(request.POST or None, initial=request.GET.dict())
    if form.is_valid():
        with shown_on(form):
            submission, new = submissions.submit(delegate, **form.cleaned_data)
            if not new:
                messages.info(request, "Your organisation has already submitted this commit.")
            return redirect(f"/submissions/{submission.pk}/")
    context = {
        "form": form,
        "heading": "Submit a model",
        "button": "Submit",
        "rules": bylaws.current(),
        "quota_left": submissions.quota_left(delegate.organisation),
        "any_open": SuiteVersion.objects.open().exists(),
    }
    return render(request, "site/submit.html", context)


urlpatterns = [path("submit/", submit, name="submit")]
