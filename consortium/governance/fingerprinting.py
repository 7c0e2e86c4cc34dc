"""Taking the fingerprints of tasks that were stored before rows had any."""

from contextlib import suppress

from consortium.core.lock import global_lock
from consortium.governance import notices, rights, secrecy
from consortium.governance.models import EarlierText, Proposal
from consortium.members import retries
from consortium.spec.errors import Refusal
from consortium.suites import rows, store
from consortium.suites.models import Task
from consortium.taskdata import task_data
from consortium.taskdata.freezing import keys_of_rows
from consortium.taskdata.row_keys import Keys, joined


def advance() -> None:
    """The tick's step. A stored file that is damaged puts it off, and the operator is shown why."""
    stored = Task.objects.filter(rows=None).order_by("pk")
    retries.each("Fingerprinting stored tasks", stored, lambda _: catch_up(), most=1)


def catch_up() -> None:
    """The gate judges nothing before this. Members hear of each leak that it finds."""
    if not (tasks := list(Task.objects.filter(rows=None).order_by("pk"))):
        return
    found = {task: rows.recover(task, _sources(task)) for task in tasks}
    with global_lock():
        tasks = list(Task.objects.filter(pk__in=[task.pk for task in tasks], rows=None))
        for task in tasks:
            rows.note(task, found[task])
        for task in rights.sealed_in_play().filter(pk__in=[task.pk for task in tasks]):
            if leak := secrecy.leak_in(task):
                notices.leaked(task, leak)


def _sources(task: Task) -> Keys:
    """The rows of its uploads, if it had any and today's readers take them."""
    for texts in (Proposal.objects, EarlierText.objects):
        entering = texts.filter(motion__entering__task_digest=task.digest)
        if uploads := entering.values_list("motion__entering__uploads", flat=True).first():
            files = store.uploads_of(task, uploads)  # A fault of the storage is waited out.
            with suppress(Refusal):
                data = task_data.from_upload(files)
                return keys_of_rows(task.spec.definition, data, rows.secret())
    return joined([])
