"""The data checks of a stored task."""

from django.core.cache import cache

from consortium.spec.task import SPLITS
from consortium.suites import sealing
from consortium.suites.models import Task
from consortium.suites.splits import StoredSplit
from consortium.taskdata.checks import (
    DataChecks,
    check_task,
)


def data_checks(task: Task) -> DataChecks:
    def compute() -> DataChecks:
        splits = {split: StoredSplit(task, split, sealing.SERVER) for split in SPLITS}
        return check_task(task.spec.definition, splits)

    # A task never changes, so its checks never go stale.
    checks = cache.get_or_set(f"data-checks:{task.digest}", compute, timeout=None)
    assert checks
    return checks
