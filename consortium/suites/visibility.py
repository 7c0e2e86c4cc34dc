"""Who may read a task's items: anyone once it is released, and until then members, who vote.

A sealed task's test items are behind `sealing` as well.
"""

from django.db.models import Q, QuerySet
from django.http import Http404

from consortium.members import roles
from consortium.spec.task import Snapshots
from consortium.suites import sealing
from consortium.suites.models import SuiteTask, Task


def released() -> QuerySet[Task]:
    entries = SuiteTask.objects.exclude(suite__released_at=None)
    return Task.objects.filter(pk__in=entries.values("task"))


def readable_by(viewer: roles.Viewer) -> QuerySet[Task]:
    return Task.objects.all() if roles.is_member(viewer) else released()


def may_read_snapshot(viewer: roles.Viewer, digest: str) -> bool:
    return any(
        not _is_tested(task, digest) or sealing.may_read(viewer, task)
        for task in _holders(viewer, digest)
    )


def admit_to_snapshot(viewer: roles.Viewer, digest: str) -> None:
    """For a snapshot that is not public."""
    if not (holders := _holders(viewer, digest)):
        raise Http404("No released task has a snapshot with this digest.")
    task = max(holders, key=lambda task: sealing.may_read(viewer, task))
    if _is_tested(task, digest):
        sealing.admit(viewer, task, "its test items")


def _holders(viewer: roles.Viewer, digest: str) -> QuerySet[Task]:
    holds = Q()
    for split in Snapshots.model_fields:
        holds |= Q(**{f"record__snapshots__{split}": digest})
    return readable_by(viewer).filter(holds)


def _is_tested(task: Task, digest: str) -> bool:
    return digest in (task.spec.snapshots.test, task.spec.snapshots.questions)
