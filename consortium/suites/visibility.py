"""Which tasks are public, and who may download a snapshot.

`readable` are the tasks whose items the viewer may read. Sealed ones are behind `sealing` as well.
"""

from django.db.models import Prefetch, Q, QuerySet
from django.http import Http404

from consortium.members import roles
from consortium.spec.task import Snapshots
from consortium.suites import sealing
from consortium.suites.models import SuiteTask, SuiteVersion, Task


def released() -> QuerySet[Task]:
    entries = SuiteTask.objects.exclude(suite__released_at=None)
    return Task.objects.filter(pk__in=entries.values("task"))


def listed() -> QuerySet[Task]:
    """The released tasks, with the released versions that each is in."""
    return released().prefetch_related(Prefetch("suites", SuiteVersion.objects.released()))


def is_public_snapshot(digest: str) -> bool:
    tasks = _containing(released(), digest)
    return any(not (_is_tested(task, digest) and task.is_sealed) for task in tasks)


def admit_to_snapshot(viewer: roles.Viewer, readable: QuerySet[Task], digest: str) -> None:
    """For a snapshot that is not public."""
    if not (tasks := _containing(readable, digest)):
        raise Http404("No released task has a snapshot with this digest.")
    task = max(tasks, key=lambda task: sealing.may_read(viewer, task))
    if _is_tested(task, digest):
        sealing.admit(viewer, task, "its test items")


def _containing(tasks: QuerySet[Task], digest: str) -> QuerySet[Task]:
    contains = Q()
    for split in Snapshots.model_fields:
        contains |= Q(**{f"record__snapshots__{split}": digest})
    return tasks.filter(contains)


def _is_tested(task: Task, digest: str) -> bool:
    return digest in (task.spec.snapshots.test, task.spec.snapshots.questions)
