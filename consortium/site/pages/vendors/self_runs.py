"""Self-run results: their list, the sender's forms, and each one's page, badge and bundle."""

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import cache_control

from consortium.core import times
from consortium.governance import rights
from consortium.governance.motions.self_runs import StrikeSelfRun
from consortium.launches import self_run_view, self_runs
from consortium.launches.models import SelfRun
from consortium.members import roles
from consortium.runs.submissions import terms
from consortium.site import scheduling
from consortium.site.forms import ask_first, show_form
from consortium.site.pages.public.citing import badge_of
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form, public_page
from consortium.spec.errors import Conflict


class EvidenceForm(scheduling.TermsForm):
    evidence = forms.FileField(
        help_text="The evidence.zip from <code>consortium-worker evaluate --suite --site</code>."
    )
    name = forms.CharField(
        label="The model's name",
        max_length=self_runs.LONGEST_NAME,
        required=False,
        help_text="Blank takes the name of the folder that you ran.",
    )
    publish_after = scheduling.TimeField(
        "List it at", "Leave it blank to see our grading first, and list it from there."
    )
    trained_on_suite = scheduling.AdditionField("Training on the suite's data")


class AmendmentForm(scheduling.TermsForm):
    name = forms.CharField(label="The model's name", max_length=self_runs.LONGEST_NAME)
    publish_after = scheduling.TimeField("List it at", "Blank keeps it to yourself.")
    trained_on_suite = scheduling.AdditionField()


@public_page("self-runs/", "self_runs")
def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(self_runs.listed(), 50).get_page(request.GET.get("page"))
    return render(request, "site/launches/self_runs.html", {"page": page})


@delegate_form("self-runs/new/", "new_self_run")
def upload(request: DelegateRequest) -> HttpResponse:
    self_runs.require_right_to_upload(request.user)
    form = EvidenceForm.of(request)
    if form.is_valid():
        with shown_on(form):
            self_run, new = self_runs.upload(request.user, **form.cleaned_data, needs_time=False)
            if not new:
                messages.info(request, "Your organisation had sent this evidence already.")
            return redirect(self_run)
    introduction = (
        "For weights that cannot leave your building. We grade the answers, and list the "
        "result apart from the ranking, as “self-run, unverified”, until our workers run the "
        "same weights."
    )
    return show_form(request, form, "Send a self-run result", "Send it", introduction)


def _pending(request: DelegateRequest, id: str) -> SelfRun:
    self_run = self_runs.find(request.user, id)
    self_runs.require_pending(request.user, self_run)
    return self_run


def _listing(self_run: SelfRun) -> str:
    if self_run.publish_after is None:
        return "It is not listed until you say so"
    if terms.is_due(self_run.publish_after):
        return "It is listed within a minute"
    return f"It is listed from {times.in_words(self_run.publish_after)}"


@delegate_form("self-runs/<str:id>/amend/", "amend_self_run")
def amend(request: DelegateRequest, id: str) -> HttpResponse:
    self_run = _pending(request, id)
    context = {
        "heading": f"Amend {self_run.name}",
        "button": "Save",
        "now_button": "" if terms.is_due(self_run.publish_after) else "List it now…",
        "declaration": scheduling.declared(self_run.trained_on_suite),
        "publication": _listing(self_run),
    }
    initial = {"name": self_run.name, "publish_after": self_run.publish_after}
    form = AmendmentForm.of(request, initial=initial, record=self_run.trained_on_suite)
    if form.is_valid():
        with shown_on(form):
            if changes := form.changes():
                hold = not form.cleaned_data["publish_after"]
                self_runs.amend(request.user, self_run, **changes, hold=hold)
                messages.success(request, "Amended.")
            return redirect("list_self_run" if scheduling.NOW in request.POST else "self_run", id)
    return render(request, "site/launches/amend.html", context | {"form": form})


@delegate_form("self-runs/<str:id>/list/", "list_self_run")
def list_now(request: DelegateRequest, id: str) -> HttpResponse:
    self_run = _pending(request, id)
    if terms.is_due(self_run.publish_after):
        raise Conflict("This result is about to be listed.")

    def publish() -> HttpResponse:
        self_runs.amend(request.user, self_run, now=True)
        return redirect(self_run)

    facts = {
        "Name": self_run.name,
        "Suite version": self_run.suite,
        self_run.ratio_name.capitalize(): f"{self_run.ratio:.4f}",
    }
    return scheduling.ask_before_publishing(
        request,
        publish,
        question=f"List {self_run.name} now?",
        facts=facts,
        declaration=self_run.trained_on_suite,
        dropped=self_run.publish_after,
        consequences=[
            "Within a minute anyone can see its scores, its answers, its adapters and the names "
            f"of its files, marked “{self_run.get_state_display()}”. The members are mailed."
        ],
        button="List it now",
        back=self_run.get_absolute_url(),
    )


@delegate_form("self-runs/<str:id>/withdraw/", "withdraw_self_run")
def withdraw(request: DelegateRequest, id: str) -> HttpResponse:
    self_run = _pending(request, id)
    if request.method == "POST":
        self_runs.withdraw(request.user, self_run)
        return redirect(self_run)
    consequence = (
        "It will not be listed, unless you send its file again. It still counts among those that "
        "you may send, and what you have declared stays with these weights."
    )
    back = reverse("self_run", args=[id])
    return ask_first(request, f"Withdraw {self_run.name}?", consequence, "Withdraw it", back)


@public_page("self-runs/<str:id>/", "self_run")
def page(request: HttpRequest, id: str) -> HttpResponse:
    self_run = self_runs.find(request.user, id)
    objections = rights.visible_to(None).filter(kind=StrikeSelfRun.kind, motion__result__iexact=id)
    context = {
        "self_run": self_run,
        "shown": self_run_view.in_full(self_run),
        "listing": _listing(self_run),
        "is_due": terms.is_due(self_run.publish_after),
        "objections": objections.order_by("pk"),
        "may_object": roles.is_member(request.user) and self_run.state in SelfRun.OPEN,
    }
    return render(request, "site/launches/self_run.html", context)


@public_page("self-runs/<str:id>/badge.svg", "self_run_badge")
@cache_control(public=True, max_age=3600)
def badge(request: HttpRequest, id: str) -> HttpResponse:
    self_run = self_runs.find(None, id)
    label = self_run.get_state_display()
    stands = self_run.state in (SelfRun.State.UNVERIFIED, SelfRun.State.CONFIRMED)
    value = f"{self_run.ratio_name} {self_run.ratio:.2f}, {label}" if stands else label
    warning = None if self_run.state == SelfRun.State.CONFIRMED else label
    return badge_of(request, self_run.suite.slug, value, warning)


@public_page("self-runs/<str:id>/bundle.zip", "self_run_bundle")
def bundle(request: HttpRequest, id: str) -> HttpResponseBase:
    return self_runs.bundle_response(self_runs.find(request.user, id), request, redirect=True)
