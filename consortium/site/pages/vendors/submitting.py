"""The forms by which a vendor submits a model, or carries one over."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from consortium.members import bylaws, roles
from consortium.results import carry_over, visibility
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import learning_rates
from consortium.runs.submissions import capacity, quota, submitting, terms
from consortium.runs.submissions.cost_estimate import estimate
from consortium.site.forms import PageForm
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form
from consortium.suites.models import SuiteVersion


class ModelAndSuiteForm(PageForm):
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
        max_length=terms.LONGEST_DECLARATION,
        required=False,
        help_text="Say which tasks' data the model saw. Blank declares none. This is published.",
    )
    publish_after = forms.DateField(
        label="Publish no earlier than",
        widget=forms.DateInput({"type": "date"}),
        required=False,
        help_text="From 00:00 UTC. Blank publishes when the members' review ends.",
    )
    hold = forms.BooleanField(
        label="Hold the result until I release it",
        required=False,
        help_text="Only you see it until then. A private model is always held.",
    )
    peak = forms.BooleanField(
        label="Also give it a peak result",
        required=False,
        help_text="Each further learning rate costs one more submission.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not bylaws.current().held_results:
            del self.fields["hold"]
        if all(len(learning_rates(s, with_peak=True)) == 1 for s in SuiteVersion.objects.open()):
            del self.fields["peak"]

    def clean_publish_after(self) -> datetime | None:
        day = self.cleaned_data["publish_after"]
        if day and day < timezone.now().date():
            raise forms.ValidationError(
                "That day has passed. Leave it blank to publish when the review ends."
            )
        return datetime.combine(day, time(), UTC) if day else None


@delegate_form("submit/", "submit")
def submit(request: DelegateRequest) -> HttpResponse:
    roles.require_submitter(request.user)
    form = SubmissionForm.of(request, initial=request.GET.dict())
    rules, suite = bylaws.current(), SuiteVersion.objects.open().first()
    context = {
        "form": form,
        "heading": "Submit a model",
        "button": "Submit",
        "rules": rules,
        "largest": rules.max_parameters or (suite and capacity.largest_model(suite)),
        "ledger": quota.ledger(request.user.organisation),
        "any_open": suite is not None,
    }
    if form.is_valid():
        with shown_on(form):
            given = form.cleaned_data
            if "check" not in request.POST:
                return _to_its_page(request, submitting.submit(request.user, **given))
            name = parse_name(given["model"], given["revision"])
            model = intake.pin(name, request.user.organisation)
            asked = given.get("peak", False), given.get("hold", False)
            expected = estimate(request.user.organisation, model, given["suite"], *asked)
            context |= {"checked": model, "expected": expected}
    return render(request, "site/submit.html", context)


def _to_its_page(request: HttpRequest, taken: submitting.Submitted) -> HttpResponse:
    if not taken.new:
        news = f"Your organisation has already submitted this commit. {taken.notice}"
        messages.add_message(request, messages.WARNING if taken.notice else messages.INFO, news)
    return redirect(taken.submission)


@delegate_form("suites/<str:slug>/carry/", "carry_over")
def carry(request: DelegateRequest, slug: str) -> HttpResponse:
    roles.require_submitter(request.user)
    suite = get_object_or_404(SuiteVersion.objects.released(), slug=slug)
    if request.method == "POST":
        result = visibility.result_for(request.user, request.POST.get("result", ""))
        return _to_its_page(request, carry_over.submit(request.user, result, suite))
    left_behind = carry_over.left_behind(request.user.organisation, suite)
    page = Paginator(left_behind, 20).get_page(request.GET.get("page"))
    context = {
        "suite": suite,
        "page": page,
        "offers": [(each, carry_over.estimate(each, suite)) for each in page],
        "ledger": quota.ledger(request.user.organisation),
    }
    return render(request, "site/queue/carry.html", context)
