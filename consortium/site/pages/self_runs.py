"""Self-run results: their list, the form that takes one, and each one's page, badge and bundle."""

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_http_methods, require_safe

from consortium.governance import rights
from consortium.governance.models import Kind
from consortium.launches import self_run_view, self_runs
from consortium.launches.models import SelfRun
from consortium.members import roles
from consortium.site.pages.citing import badge_of
from consortium.site.pages.submitting import TermsForm
from consortium.site.refusals import shown_on
from consortium.site.visitors import delegate_of


class EvidenceForm(TermsForm):
    evidence = forms.FileField(
        help_text="The evidence.zip from <code>consortium-worker evaluate --suite --site</code>."
    )
    name = forms.CharField(
        label="The model's name",
        max_length=self_runs.LONGEST_NAME,
        required=False,
        help_text="Blank takes the name of the folder that you ran.",
    )
    field_order = ["evidence", "name"]


@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(self_runs.listed(), 50).get_page(request.GET.get("page"))
    return render(request, "site/launches/self_runs.html", {"page": page})


@login_required
@require_http_methods(["GET", "POST"])
def upload(request: HttpRequest) -> HttpResponse:
    delegate = delegate_of(request)
    self_runs.require_right_to_upload(delegate)
    form = EvidenceForm.of(request)
    form.fields["publish_after"].help_text = "From 00:00 UTC. Blank lists it at once."
    if form.is_valid():
        with shown_on(form):
            self_run, new = self_runs.upload(delegate, **form.cleaned_data)
            if not new:
                messages.info(request, "Your organisation had sent this evidence already.")
            return redirect(self_run)
    context = {
        "form": form,
        "heading": "Send a self-run result",
        "introduction": (
            "For weights that cannot leave your building. We grade the answers, and list the "
            "result apart from the ranking, as “self-run, unverified”, until our workers run the "
            "same weights."
        ),
        "button": "Send it",
    }
    return render(request, "site/form.html", context)


@require_safe
def page(request: HttpRequest, id: str) -> HttpResponse:
    self_run = self_runs.find(request.user, id)
    objections = rights.visible_to(None).filter(
        kind=Kind.STRIKE_SELF_RUN, motion__result__iexact=id
    )
    context = {
        "self_run": self_run,
        "shown": self_run_view.in_full(self_run),
        "objections": objections.order_by("pk"),
        "may_object": roles.is_member(request.user) and self_run.state in SelfRun.OPEN,
    }
    return render(request, "site/launches/self_run.html", context)


@require_safe
@cache_control(public=True, max_age=3600)
def badge(request: HttpRequest, id: str) -> HttpResponse:
    self_run = self_runs.find(None, id)
    label = self_run.get_state_display()
    stands = self_run.state in (SelfRun.State.UNVERIFIED, SelfRun.State.CONFIRMED)
    value = f"{self_run.ratio_name} {self_run.ratio:.2f}, {label}" if stands else label
    warning = None if self_run.state == SelfRun.State.CONFIRMED else label
    return badge_of(request, self_run.suite.slug, value, warning)


@require_safe
def bundle(request: HttpRequest, id: str) -> HttpResponseBase:
    return self_runs.bundle_response(self_runs.find(request.user, id), request, redirect=True)


urlpatterns = [
    path("self-runs/", listing, name="self_runs"),
    path("self-runs/new/", upload, name="new_self_run"),
    path("self-runs/<str:id>/", page, name="self_run"),
    path("self-runs/<str:id>/badge.svg", badge, name="self_run_badge"),
    path("self-runs/<str:id>/bundle.zip", bundle, name="self_run_bundle"),
]
