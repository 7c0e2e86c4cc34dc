"""Tasks: the list, each one's page and items, and their health."""

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from consortium.governance import next_version, rights, secrecy
from consortium.governance.evidence import health
from consortium.governance.evidence.data import data_checks
from consortium.governance.motions.tasks import ReplaceTask
from consortium.members import roles
from consortium.site.routing import public_page
from consortium.spec.errors import Forbidden
from consortium.spec.task import SPLITS
from consortium.suites import exposure, sealing, versions, visibility
from consortium.suites.models import SuiteVersion, Task
from consortium.suites.splits import StoredSplit
from consortium.taskdata.documents import write_document

ITEMS_A_PAGE = 25


@public_page("tasks/", "tasks")
def tasks(request: HttpRequest) -> HttpResponse:
    listed = visibility.listed().order_by("name", "-pk")
    return render(request, "site/tasks/list.html", {"tasks": listed})


@public_page("tasks/health/", "task_health")
def task_health(request: HttpRequest) -> HttpResponse:
    suite = versions.named_or_current(request.GET.get("suite"))
    context = {"suite": suite, "tasks": health.task_health(suite) if suite else []}
    return render(request, "site/tasks/health.html", context)


@public_page("tasks/<slug:digest>/", "task")
def task(request: HttpRequest, digest: str) -> HttpResponse:
    shown = rights.task_for(request.user, digest)
    frozen, readable = shown.spec, rights.readable_tasks(request.user).contains(shown)
    splits = [
        {
            "name": split,
            "size": getattr(frozen.sizes, split),
            "digest": getattr(frozen.snapshots, split),
            "sealed": split == "test" and shown.is_sealed,
            "readable": readable and (split != "test" or sealing.may_read(request.user, shown)),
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
        "readable": readable,
        "custodians": sealing.custodians(shown),
        "seen_by": exposure.seen_by(shown),
        "leak": secrecy.leak_in(shown),
        "renewal": _renewal(shown) if roles.is_member(request.user) else None,
        "may_be_opened": roles.is_member(request.user) and _has_ended(shown),
        "checks": data_checks(shown),
    }
    return render(request, "site/tasks/task.html", context)


def _has_ended(task: Task) -> bool:
    """It is sealed, and neither serves in the next version nor is before the members."""
    is_ahead = next_version.so_far().tasks.contains(task) or rights.pending_tasks().contains(task)
    return task.is_sealed and rights.shown_tasks().contains(task) and not is_ahead


def _renewal(task: Task) -> str | None:
    """The form that replaces a serving task with the same definition over fresh data."""
    definition = task.spec.definition
    wears_out = definition.sealed or definition.kind == "text"
    if not (wears_out and task in next_version.so_far().ordered_tasks()):
        return None
    terms = {"task": task.name, "definition": write_document(definition)}
    terms["rationale"] = "The same task, on fresh items that no model can have seen."
    return reverse("propose", args=[ReplaceTask.kind], query=terms)


@public_page("tasks/<slug:digest>/<slug:split>/", "task_items")
@never_cache
def task_items(request: HttpRequest, digest: str, split: str) -> HttpResponse:
    shown = rights.task_for(request.user, digest)
    if split not in SPLITS:
        raise Http404
    if not rights.readable_tasks(request.user).contains(shown):
        raise Forbidden("Until a task is released, only members who are logged in see its items.")
    page = Paginator(StoredSplit(shown, split, request.user), ITEMS_A_PAGE).get_page(
        request.GET.get("page")
    )
    return render(request, "site/tasks/items.html", {"task": shown, "split": split, "page": page})
