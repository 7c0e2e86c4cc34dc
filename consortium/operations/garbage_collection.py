"""Removing task data that no proposal or version needs, and bundles that have been signed anew.

Only files that were noted as pending are ever removed, so evidence is never at risk, nor is a
bucket whose database is empty or being restored.
"""

import logging
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from consortium.core import blobs, storage
from consortium.core.lock import global_lock
from consortium.governance import uploads
from consortium.operations import references
from consortium.suites import pending_blobs
from consortium.suites.models import PendingBlob, Task

logger = logging.getLogger(__name__)

# What is referenced today may be let go tomorrow, as when a draft is given other data.
LOOK_AGAIN = timedelta(days=1)


def collect() -> None:
    now = timezone.now()
    due = PendingBlob.objects.filter(due_at__lte=now)
    if not due.exists():
        return
    uploads.forget_old()
    _remove_tasks(now - pending_blobs.GRACE)
    of_any_task = {name for task in Task.objects.all() for name in _snapshots(task)}
    referenced = {*references.files(), *references.present_bundles(), *of_any_task}
    for name in set(due.values_list("name", flat=True)) - referenced:
        # The row stays locked until the file is gone, so whoever stores it anew comes after.
        with transaction.atomic():
            if due.filter(name=name).delete()[0]:
                storage.delete(name)
                logger.info("removed a file that nothing holds", extra={"file": name})
    # To the hour, so that there are few sweeps however many files there are.
    due.update(due_at=(now + LOOK_AGAIN).replace(minute=0, second=0, microsecond=0))


def _snapshots(task: Task) -> list[str]:
    return [blobs.name_of(digest) for digest in task.record["snapshots"].values()]


def _remove_tasks(before: datetime) -> None:
    if not Task.objects.exclude(digest__in=references.tasks()).exists():
        return
    overdue = {"stored_at": before, "due_at": before}
    with global_lock():
        old = Task.objects.filter(created_at__lt=before)
        for task in old.exclude(digest__in=references.tasks()):
            names = _snapshots(task)
            # One that has just been frozen again is about to be referenced.
            if not PendingBlob.objects.filter(name__in=names, stored_at__gt=before).exists():
                for name in names:
                    PendingBlob.objects.get_or_create(name=name, defaults=overdue)
                task.delete()
