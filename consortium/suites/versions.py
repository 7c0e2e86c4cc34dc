"""A suite version's life: drafted, released, closed."""

from collections.abc import Sequence
from datetime import datetime

from django.shortcuts import get_object_or_404
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.spec.errors import Conflict
from consortium.spec.suite import version_digest
from consortium.suites.models import SuiteTask, SuiteVersion, Task


def current() -> SuiteVersion | None:
    return SuiteVersion.objects.released().first()


def named_or_current(slug: str | None) -> SuiteVersion | None:
    return get_object_or_404(SuiteVersion.objects.released(), slug=slug) if slug else current()


def _require_draft(suite: SuiteVersion) -> None:
    if SuiteVersion.objects.released().filter(pk=suite.pk).exists():
        raise Conflict(f"{suite} is released, and a released version never changes.")


@global_lock()
def set_tasks(suite: SuiteVersion, tasks: Sequence[Task]) -> None:
    _require_draft(suite)
    if len({task.name for task in tasks}) < len(tasks):
        raise Conflict(f"{suite} cannot hold two tasks of the same name.")
    suite.entries.all().delete()
    SuiteTask.objects.bulk_create(
        SuiteTask(suite=suite, task=task, position=position) for position, task in enumerate(tasks)
    )


@global_lock()
def release(suite: SuiteVersion) -> None:
    _require_draft(suite)
    tasks = suite.ordered_tasks()
    if not tasks:
        raise Conflict(f"{suite} has no task, so it cannot be released.")
    suite.digest = version_digest(
        suite.slug,
        suite.protocol.digest,
        [task.digest for task in tasks],
        f"{suite.reference_id}@{suite.reference_revision}",
        suite.floor,
        suite.peak_rates,
    )
    suite.released_at = timezone.now()
    suite.save()
    audit_log.record(None, "suite.released", suite.slug, digest=suite.digest)


@global_lock()
def close(suite: SuiteVersion, at: datetime) -> None:
    """Take no submission from `at` on. The version's results stay for good."""
    suite.closes_at = at
    suite.save(update_fields=["closes_at"])
    audit_log.record(None, "suite.closing", suite.slug, at=at.isoformat())
