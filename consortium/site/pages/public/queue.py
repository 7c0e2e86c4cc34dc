"""The queue, a live page for each submission, and what needs an operator."""

from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from consortium.members.models import Retry
from consortium.operations.models import TickStatus
from consortium.results import submission_status, visibility
from consortium.runs.models import Run, Worker
from consortium.runs.queue_view import queue_view
from consortium.runs.scheduler import routing
from consortium.runs.scheduler.forecast import Wait
from consortium.runs.submissions import completion, holds, quota
from consortium.site.forms import ask_first
from consortium.site.routing import (
    DelegateRequest,
    delegate_button,
    delegate_form,
    delegate_page,
    public_page,
)
from consortium.spec.errors import Forbidden

MOST_RETRIES_SHOWN = 200


@public_page("queue/", "queue")
@never_cache
def queue(request: HttpRequest) -> HttpResponse:
    return render(request, "site/queue/queue.html", {"queue": queue_view(request.user)})


@public_page("submissions/<uuid:id>/", "submission")
@never_cache
def submission(request: HttpRequest, id: UUID) -> HttpResponse:
    found = visibility.submission_for(request.user, id)
    view = submission_status.of(request.user, found)
    inside = holds.is_insider(request.user, found)
    context = {"view": view, "suite": found.suite, "inside": inside}
    if inside and view.waiting_because == Wait.NO_FIT:
        unfinished = found.runs.filter(state__in=Run.UNFINISHED)
        needed = max((routing.Requirements.of(run).memory for run in unfinished), default=0)
        context |= {"memory_needed": needed, "model": found.model}
    return render(request, "site/queue/submission.html", context)


@delegate_page("submissions/<uuid:id>/logs/", "submission-logs")
@never_cache
def logs(request: DelegateRequest, id: UUID) -> HttpResponse:
    found = visibility.submission_for(request.user, id)
    context = {
        "submission": found,
        "attempts": submission_status.attempt_views(request.user, found),
    }
    return render(request, "site/queue/logs.html", context)


@delegate_form("submissions/<uuid:id>/cancel/", "submission-cancel")
def cancel(request: DelegateRequest, id: UUID) -> HttpResponse:
    found = visibility.submission_for(request.user, id)
    if request.method != "POST":
        completion.require_cancellable(request.user, found)
        cost = "Workers have spent time on it, so it still counts against your quota."
        cost = "As things stand, it costs you no quota." if quota.waiver(found) else cost
        consequence = (
            "Its runs stop within seconds. Finished runs are kept, and are used again if you "
            f"submit the same commit later. {cost}"
        )
        question, back = "Cancel this submission?", reverse("submission", args=[id])
        return ask_first(request, question, consequence, "Cancel the submission", back)
    completion.cancel(request.user, found)
    messages.success(request, "The submission is cancelled.")
    return redirect("submission", id)


@delegate_button("submissions/<uuid:id>/retry/", "submission-retry")
def retry(request: DelegateRequest, id: UUID) -> HttpResponse:
    completion.retry(request.user, visibility.submission_for(request.user, id))
    messages.success(request, "The unfinished runs are back in the queue.")
    return redirect("submission", id)


@delegate_page("operator/", "operator")
@never_cache
def operator(request: DelegateRequest) -> HttpResponse:
    if not request.user.is_staff:
        raise Forbidden("This page is for the consortium's operators.")
    retries = Retry.objects.order_by("since")
    context = {
        "tick_status": TickStatus.objects.first(),
        "retries": retries[:MOST_RETRIES_SHOWN],
        "count": retries.count(),
        "outvoted": Worker.objects.filter(revoked_at=None, outvoted__isnull=False)
        .annotate(count=Count("outvoted"), last=Max("outvoted__created_at"))
        .order_by("name"),
        "stopped": Run.objects.filter(state=Run.State.FAILED).exclude(completion.BLAMED).count(),
    }
    return render(request, "site/queue/operator.html", context)
