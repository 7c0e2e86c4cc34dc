"""The pages of a launch: proving a Hub namespace, and reviewing and releasing a held result."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_http_methods

from consortium.launches import holding
from consortium.members import roles
from consortium.runs import namespaces
from consortium.runs.models import Namespace, Submission
from consortium.site.forms import PageForm, ask_first
from consortium.site.refusals import shown_on
from consortium.site.visitors import delegate_of

get_or_post = require_http_methods(["GET", "POST"])


class ProofForm(PageForm):
    repository = forms.CharField(
        max_length=400,
        help_text="Any model repository of yours, such as acme/proof. We name a file to put there.",
    )


class ReleaseForm(PageForm):
    model = forms.CharField(
        label="Its public name",
        max_length=400,
        required=False,
        help_text="If the same files will be public in another repository, or as id@revision.",
    )
    at = forms.DateTimeField(
        label="Release it at",
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M"),
        help_text="In UTC. Blank means now.",
    )


@login_required
@get_or_post
def prove(request: HttpRequest) -> HttpResponse:
    delegate = delegate_of(request)
    roles.require_submitter(delegate)
    form = ProofForm.of(request)
    if form.is_valid():
        with shown_on(form):
            namespace, _ = namespaces.prove(delegate, form.cleaned_data["repository"])
            messages.success(request, f"{namespace} is proved. You can delete the file.")
            return redirect("namespaces")
    context = {
        "form": form,
        "heading": "Hub namespaces",
        "button": "Prove it",
        "proved": sorted(namespaces.of(delegate.organisation)),
    }
    return render(request, "site/launches/namespaces.html", context)


@login_required
@get_or_post
def give_up(request: HttpRequest, name: str) -> HttpResponse:
    delegate, namespace = delegate_of(request), get_object_or_404(Namespace, pk=name)
    namespaces.require_right_to_give_up(delegate, namespace)
    if request.method == "GET":
        consequence = "Its private models can no longer be submitted, until it is proved again."
        question = f"Give up the namespace {name}?"
        return ask_first(request, question, consequence, "Give it up", reverse("account"))
    namespaces.give_up(delegate, namespace)
    return redirect("account")


@login_required
@get_or_post
def open_review(request: HttpRequest, id: UUID) -> HttpResponse:
    delegate, submission = delegate_of(request), get_object_or_404(Submission, pk=id)
    holding.require_pending(delegate, submission)
    back = reverse("release", args=[id])
    if request.method == "GET":
        consequence = (
            "The members will see the model's name, its size and its scores, in confidence. That "
            "cannot be undone. The public sees nothing until you release it."
        )
        return ask_first(request, "Open the review?", consequence, "Open the review", back)
    holding.open_review(delegate, submission)
    messages.success(request, "The review opens as soon as there is a result.")
    return redirect(back)


@login_required
@get_or_post
def release(request: HttpRequest, id: UUID) -> HttpResponse:
    delegate, submission = delegate_of(request), get_object_or_404(Submission, pk=id)
    hold = holding.require_pending(delegate, submission)
    form = ReleaseForm.of(request, initial={"model": hold.public_name}, record=hold.released_at)
    if form.is_valid():
        with shown_on(form):
            holding.release(delegate, submission, **form.cleaned_data)
            messages.success(request, "It is released, and is published once nothing is awaited.")
            return redirect(submission)
    context = {
        "form": form,
        "heading": f"Release {submission}",
        "button": "Release it",
        "submission": submission,
        "hold": holding.view(delegate, submission),
    }
    return render(request, "site/launches/release.html", context)


urlpatterns = [
    path("account/namespaces/", prove, name="namespaces"),
    path("account/namespaces/<str:name>/give-up/", give_up, name="give_up_namespace"),
    path("submissions/<uuid:id>/review/", open_review, name="open_review"),
    path("submissions/<uuid:id>/release/", release, name="release"),
]
