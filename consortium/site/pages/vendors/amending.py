"""Changing a submission's date or adding to its declaration, until its result is published."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from consortium.results import visibility
from consortium.runs.models import Submission
from consortium.runs.submissions import terms
from consortium.site import scheduling
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form
from consortium.spec.errors import Conflict


class AmendmentForm(scheduling.TermsForm):
    publish_after = scheduling.TimeField("Publish no earlier than", "Blank sets no such limit.")
    trained_on_suite = scheduling.AdditionField()


@delegate_form("submissions/<uuid:id>/amend/", "submission-amend")
def amend(request: DelegateRequest, id: UUID) -> HttpResponse:
    submission = visibility.submission_for(request.user, id)
    return amendment_page(request, submission, submission.get_absolute_url())


def amendment_page(request: DelegateRequest, submission: Submission, back: str) -> HttpResponse:
    terms.require_amendable(request.user, submission)
    date = submission.publish_after if terms.is_ahead(submission.publish_after) else None
    context = {
        "heading": f"Amend {submission}",
        "button": "Save",
        "now_button": "Drop the date…" if date else "",
        "submission": submission,
        "declaration": scheduling.declared(submission.trained_on_suite),
        "publication": terms.publication(submission),
    }
    initial, record = {"publish_after": date}, submission.trained_on_suite
    form = AmendmentForm.of(request, initial=initial, record=record)
    if submission.is_held and not date:
        del form.fields["publish_after"]  # Its release has a time, and one is enough.
    if form.is_valid():
        with shown_on(form):
            if any(form.changes().values()):
                terms.amend(request.user, submission, **form.changes())
                messages.success(request, "Amended.")
            if date and (scheduling.NOW in request.POST or not form.cleaned_data["publish_after"]):
                return redirect("drop_date", submission.pk)
            return redirect(back)
    return render(request, "site/launches/amend.html", context | {"form": form})


@delegate_form("submissions/<uuid:id>/amend/now/", "drop_date")
def drop_date(request: DelegateRequest, id: UUID) -> HttpResponse:
    submission = visibility.submission_for(request.user, id)
    terms.require_amendable(request.user, submission)
    if not terms.is_ahead(submission.publish_after):
        raise Conflict("This submission waits for no date.")

    def drop() -> HttpResponse:
        terms.amend(request.user, submission, now=True)
        messages.success(request, "The date is dropped.")
        return redirect(submission)

    release = ", you have released it and the model is public" * submission.is_held
    return scheduling.ask_before_publishing(
        request,
        drop,
        question=f"Publish {submission} without waiting for its date?",
        facts={"Suite version": submission.suite},
        declaration=submission.trained_on_suite,
        dropped=submission.publish_after,
        consequences=[
            f"It is published as soon as its review has ended{release}. If that is so already, "
            "it takes less than a minute."
        ],
        button="Drop the date",
        back=reverse("submission-amend", args=[id]),
    )
