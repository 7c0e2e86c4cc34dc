"""Who may read a task's items: anyone once it is released, and until then members, who vote."""

from django.db.models import Q, QuerySet

from consortium.members import roles
from consortium.spec.task import Snapshots
from consortium.suites.models import SuiteTask, Task


def released() -> QuerySet[Task]:
    entries = SuiteTask.objects.exclude(suite__released_at=None)
    return Task.objects.filter(pk__in=entries.values("task"))


def readable_by(viewer: roles.Viewer) -> QuerySet[Task]:
    return Task.objects.all() if roles.is_member(viewer) else released()


def may_read_snapshot(viewer: roles.Viewer, digest: str) -> bool:
    holds = Q()
    for split in Snapshots.model_fields:
        holds |= Q(**{f"record__snapshots__{split}": digest})
    return readable_by(viewer).filter(holds).exists()
