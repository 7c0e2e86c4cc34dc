"""The queue, and a live page for each submission."""

from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from consortium.results import visibility
from consortium.runs import completion, routing
from consortium.runs.forecast import Wait
from consortium.runs.models import Submission
from consortium.runs.queue_view import queue_view
from consortium.runs.submission_view import attempt_views, is_insider, submission_view
from consortium.site.visitors import delegate_of


@never_cache
@require_safe
def queue(request: HttpRequest) -> HttpResponse:
    return render(request, "site/queue/queue.html", {"queue": queue_view(request.user)})


@never_cache
@require_safe
def submission(request: HttpRequest, id: UUID) -> HttpResponse:
    found = get_object_or_404(Submission, pk=id)
    view = submission_view(request.user, found, visibility.visible_to(request.user))
    inside = is_insider(request.user, found)
    context = {"view": view, "suite": found.suite, "inside": inside}
    if inside and view.waiting_because == Wait.NO_FIT:
        unfinished = found.runs.filter(state__in=completion.UNFINISHED)
        needed = max(map(routing.memory_needed, unfinished), default=0)
        context |= {"memory_needed": needed, "model": found.model}
    return render(request, "site/queue/submission.html", context)


@login_required
@never_cache
@require_safe
def logs(request: HttpRequest, id: UUID) -> HttpResponse:
    found = get_object_or_404(Submission, pk=id)
    context = {"submission": found, "attempts": attempt_views(request.user, found)}
    return render(request, "site/queue/logs.html", context)


@login_required
@require_http_methods(["GET", "POST"])
def cancel(request: HttpRequest, id: UUID) -> HttpResponse:
    found = get_object_or_404(Submission, pk=id)
    if request.method == "GET":
        return render(request, "site/queue/cancel.html", {"id": found.pk})
    completion.cancel(delegate_of(request), found)
    messages.success(request, "The submission is cancelled.")
    return redirect("submission", id)


@login_required
@require_POST
def retry(request: HttpRequest, id: UUID) -> HttpResponse:
    completion.retry(delegate_of(request), get_object_or_404(Submission, pk=id))
    messages.success(request, "The unfinished runs are back in the queue.")
    return redirect("submission", id)


urlpatterns = [
    path("queue/", queue, name="queue"),
    path("submissions/<uuid:id>/", submission, name="submission"),
    path("submissions/<uuid:id>/logs/", logs, name="submission-logs"),
    path("submissions/<uuid:id>/cancel/", cancel, name="submission-cancel"),
    path("submissions/<uuid:id>/retry/", retry, name="submission-retry"),
]
