"""The pages of a launch: proving a Hub namespace, and reviewing and releasing a held result."""

from collections.abc import Iterator
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from consortium.launches import holding
from consortium.members import bylaws, roles
from consortium.results import visibility
from consortium.runs.hub import namespaces
from consortium.runs.models import Hold, Namespace
from consortium.runs.submissions import terms
from consortium.site import scheduling
from consortium.site.forms import PageForm, ask_first
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form
from consortium.spec.errors import Conflict

SEEN_BY_MEMBERS = "The members will see the model's name, its size and its scores, in confidence."


class ProofForm(PageForm):
    repository = forms.CharField(
        max_length=400,
        help_text="Any model repository of yours, such as acme/proof. We name a file to put there.",
    )


class ReleaseForm(scheduling.TermsForm):
    model = forms.CharField(
        label="Its public name",
        max_length=400,
        required=False,
        help_text="An id, or id@revision, with the same files. Blank keeps the one submitted.",
    )
    at = scheduling.TimeField("Release it at", "Blank keeps it on hold.")


@delegate_form("account/namespaces/", "namespaces")
def prove(request: DelegateRequest) -> HttpResponse:
    roles.require_submitter(request.user)
    form = ProofForm.of(request)
    if form.is_valid():
        with shown_on(form):
            namespace, _ = namespaces.prove(request.user, form.cleaned_data["repository"])
            messages.success(request, f"{namespace} is proved. You can delete the file.")
            return redirect("namespaces")
    context = {
        "form": form,
        "heading": "Hub namespaces",
        "button": "Prove it",
        "proved": sorted(namespaces.of(request.user.organisation)),
    }
    return render(request, "site/launches/namespaces.html", context)


@delegate_form("account/namespaces/<str:name>/give-up/", "give_up_namespace")
def give_up(request: DelegateRequest, name: str) -> HttpResponse:
    namespace = get_object_or_404(Namespace, pk=name)
    namespaces.require_right_to_give_up(request.user, namespace)
    if request.method != "POST":
        consequence = "Its private models can no longer be submitted, until it is proved again."
        question = f"Give up the namespace {name}?"
        return ask_first(request, question, consequence, "Give it up", reverse("account"))
    namespaces.give_up(request.user, namespace)
    return redirect("account")


@delegate_form("submissions/<uuid:id>/review/", "open_review")
def open_review(request: DelegateRequest, id: UUID) -> HttpResponse:
    submission = visibility.submission_for(request.user, id)
    holding.require_pending(request.user, submission)
    back = reverse("release", args=[id])
    if request.method != "POST":
        consequence = f"{SEEN_BY_MEMBERS} That cannot be undone. The public sees none of it yet."
        return ask_first(request, "Open the review?", consequence, "Open the review", back)
    holding.open_review(request.user, submission)
    messages.success(request, "The review opens within a minute, or as soon as there is a result.")
    return redirect(back)


@delegate_form("submissions/<uuid:id>/release/", "release")
def release(request: DelegateRequest, id: UUID) -> HttpResponse:
    submission = visibility.submission_for(request.user, id)
    hold = holding.require_pending(request.user, submission)
    initial = {"model": hold.public_name.removesuffix("@main"), "at": hold.released_at}
    form = ReleaseForm.of(request, initial=initial)
    if form.is_valid():
        with shown_on(form):
            if changes := form.changes():
                keep = not form.cleaned_data["at"]
                holding.release(request.user, submission, **changes, hold=keep)
            else:
                holding.look_again(hold)
            if scheduling.NOW in request.POST:
                return redirect("release_now", id)
            messages.success(request, "Saved.")
            return redirect("release", id)
    context = {
        "form": form,
        "heading": f"The launch of {submission}",
        "button": "Save",
        "now_button": "" if terms.is_due(hold.released_at) else "Release it now…",
        "submission": submission,
        "publication": terms.publication(submission),
        "hold": holding.view(request.user, submission),
        "review_days": bylaws.current().review_days,
    }
    return render(request, "site/launches/release.html", context)


@delegate_form("submissions/<uuid:id>/release/now/", "release_now")
def release_now(request: DelegateRequest, id: UUID) -> HttpResponse:
    submission = visibility.submission_for(request.user, id)
    hold = holding.require_pending(request.user, submission)
    if terms.is_due(hold.released_at):
        raise Conflict("It is released already, and is published once nothing is awaited.")

    def publish() -> HttpResponse:
        holding.release(request.user, submission, now=True)
        messages.success(request, "It is released.")
        return redirect(submission)

    result = visibility.in_force().filter(submission=submission).first()
    facts = {
        "Public name": hold.public_name.removesuffix("@main") or submission,
        "Suite version": submission.suite,
        "Ratio": f"{result.ratio:.4f}" if result else "Not known yet",
    }
    return scheduling.ask_before_publishing(
        request,
        publish,
        question=f"Release {submission} now?",
        facts=facts,
        declaration=submission.trained_on_suite,
        dropped=hold.released_at,
        consequences=list(_consequences(hold)),
        warning=hold.cause and f"At our last look: {hold.cause}",
        button="Release it now",
        back=reverse("release", args=[id]),
    )


def _consequences(hold: Hold) -> Iterator[str]:
    if hold.review_opened_at is None:
        days = bylaws.current().review_days
        yield f"Its review opens. {SEEN_BY_MEMBERS}" + f" They have {days:g} days." * bool(days)
    if waits := holding.blockers(hold.submission):
        yield "It is published once its review has ended and its files are public under that name."
        yield f"As things stand: {' '.join(waits)}"
    else:
        yield "It is published within a minute, provided that its files are public under that name."
