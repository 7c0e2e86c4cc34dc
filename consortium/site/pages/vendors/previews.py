"""Asking for a preview, reading one, and the running record of them all."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from consortium.members import bylaws, roles
from consortium.members.models import Delegate
from consortium.previews import asking, progress, record
from consortium.previews.preview_view import own_previews, preview_view, summary
from consortium.site.forms import ask_first
from consortium.site.pages.vendors.submitting import ModelAndSuiteForm
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form, delegate_page, public_page
from consortium.stats.estimates.estimator import CAUTIONS
from consortium.stats.estimates.forecast import FEWEST_MODELS
from consortium.suites.models import SuiteVersion

BADGES = {
    "stronger": "above the pool",
    "weaker": "below the pool",
    "small_pool": "small pool",
    "leak": "possible leak",
}


@public_page("previews/", "previews")
def previews(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {"items": progress.ITEMS, "record": record.running_record()}
    if isinstance(request.user, Delegate):
        page = Paginator(own_previews(request.user), 25).get_page(request.GET.get("page"))
        context |= {"page": page, "previews": [summary(each) for each in page]}
    return render(request, "site/previews/previews.html", context)


@delegate_form("previews/new/", "ask_for_preview")
def ask(request: DelegateRequest) -> HttpResponse:
    roles.require_submitter(request.user)
    form = ModelAndSuiteForm.of(request, initial=request.GET.dict())
    if form.is_valid():
        with shown_on(form):
            asked, new = asking.ask(request.user, **form.cleaned_data)
            if not new:
                messages.info(request, "A preview of this commit is already under way.")
            return redirect("preview", asked.pk)
    context = {
        "form": form,
        "heading": "Ask for a preview",
        "button": "Start the preview",
        "items": progress.ITEMS,
        "quota": bylaws.current().preview_quota,
        "quota_left": asking.quota_left(request.user.organisation),
        "any_open": SuiteVersion.objects.open().exists(),
    }
    return render(request, "site/previews/ask.html", context)


@delegate_page("previews/<uuid:preview_id>/", "preview")
def preview(request: DelegateRequest, preview_id: UUID) -> HttpResponse:
    found = get_object_or_404(own_previews(request.user), pk=preview_id)
    view = preview_view(found)
    raised = {caution for task in view.tasks for caution in task.cautions}
    context = {
        "view": view,
        "suite": found.suite,
        "rows": [(task, [BADGES[each] for each in task.cautions]) for task in view.tasks],
        "cautions": {BADGES[each]: text for each, text in CAUTIONS.items() if each in raised},
        "leaked": "leak" in raised,
        "fewest_models": FEWEST_MODELS,
        "record": record.running_record(),
    }
    return render(request, "site/previews/preview.html", context)


@delegate_form("previews/<uuid:preview_id>/cancel/", "cancel_preview")
def cancel(request: DelegateRequest, preview_id: UUID) -> HttpResponse:
    found = get_object_or_404(own_previews(request.user), pk=preview_id)
    if request.method != "POST":
        consequence = "Its runs stop. If any has started, it still counts against your previews."
        back = reverse("preview", args=[preview_id])
        return ask_first(request, "Cancel this preview?", consequence, "Cancel the preview", back)
    asking.cancel(request.user, found)
    return redirect("preview", preview_id)
