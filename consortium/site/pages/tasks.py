"""Tasks: the list, each one's page and items, and their health."""

from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.http import require_safe

from consortium.governance import health
from consortium.governance.evidence_data import data_checks
from consortium.spec.documents import write_document
from consortium.spec.errors import Forbidden
from consortium.spec.task import SPLITS
from consortium.suites import store, versions, visibility
from consortium.suites.models import SuiteVersion, Task

ITEMS_A_PAGE = 25


@require_safe
def tasks(request: HttpRequest) -> HttpResponse:
    suites = Prefetch("suites", SuiteVersion.objects.released())
    listed = visibility.released().prefetch_related(suites).order_by("name", "-pk")
    return render(request, "site/tasks/list.html", {"tasks": listed})


@require_safe
def task(request: HttpRequest, digest: str) -> HttpResponse:
    shown = get_object_or_404(Task, digest=digest)
    frozen = shown.spec
    splits = [
        {
            "name": split,
            "size": getattr(frozen.sizes, split),
            "digest": getattr(frozen.snapshots, split),
            "drawn_from": frozen.drawn_from.get(split, split),
        }
        for split in SPLITS
    ]
    context = {
        "task": shown,
        "definition": frozen.definition,
        "yaml": write_document(frozen.definition),
        "splits": splits,
        "suites": SuiteVersion.objects.released().filter(tasks=shown),
        "readable": visibility.readable_by(request.user).contains(shown),
        "checks": data_checks(shown),
    }
    return render(request, "site/tasks/task.html", context)


@require_safe
def task_items(request: HttpRequest, digest: str, split: str) -> HttpResponse:
    shown = get_object_or_404(Task, digest=digest)
    if split not in SPLITS:
        raise Http404
    if not visibility.readable_by(request.user).contains(shown):
        raise Forbidden("Until a task is released, only members who are logged in see its items.")
    page = Paginator(store.items(shown, split), ITEMS_A_PAGE).get_page(request.GET.get("page"))
    return render(request, "site/tasks/items.html", {"task": shown, "split": split, "page": page})


@require_safe
def task_health(request: HttpRequest) -> HttpResponse:
    suite = versions.current()
    context = {"suite": suite, "tasks": health.task_health(suite) if suite else []}
    return render(request, "site/tasks/health.html", context)


urlpatterns = [
    path("tasks/", tasks, name="tasks"),
    path("tasks/health/", task_health, name="task_health"),
    path("tasks/<slug:digest>/", task, name="task"),
    path("tasks/<slug:digest>/<slug:split>/", task_items, name="task_items"),
]
