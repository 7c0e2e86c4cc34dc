import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from consortium.spec.errors import Conflict
from consortium.suites import store, versions
from consortium.suites.models import Protocol, SuiteTask, SuiteVersion, Task
from tests.support.factories import make_protocol, make_suite, make_task
from tests.support.task_definitions import frozen_from, numbered_rows

pytestmark = pytest.mark.django_db


def draft():
    return SuiteVersion.objects.create(slug="next", title="Next", protocol=make_protocol())


def test_a_frozen_task_is_stored_once_and_reads_back_whole():
    frozen = frozen_from({"quiz.csv": numbered_rows(30)})
    first, second = (store.store_task(frozen.task, frozen.snapshots.values()) for _ in range(2))
    assert first == second
    stored = Task.objects.get()
    assert stored.spec.digest() == stored.digest
    assert store.items(stored, "validation") == list(frozen.validation)


def test_a_draft_changes_freely_and_is_nobody_s_current_version():
    suite, tasks = draft(), [make_task(), make_task()]
    versions.set_tasks(suite, tasks)
    versions.set_tasks(suite, tasks[::-1])
    assert suite.ordered_tasks() == tasks[::-1]
    assert versions.current() is None and not suite.is_open
    versions.release(suite)
    assert versions.current() == suite and suite.is_open


def test_an_empty_version_cannot_be_released():
    with pytest.raises(Conflict, match="has no task"):
        versions.release(draft())


def test_a_released_version_is_refused_every_change_by_the_services():
    suite = make_suite(reference_skill=None)
    for change in (lambda: versions.set_tasks(suite, []), lambda: versions.release(suite)):
        with pytest.raises(Conflict, match="never changes"):
            change()


def move_an_entry_into(suite):
    other = draft()
    versions.set_tasks(other, [make_task()])
    other.entries.update(suite=suite)


EDITS = {
    "change the floor": lambda suite: SuiteVersion.objects.update(floor=0.5),
    "take the release back": lambda suite: SuiteVersion.objects.update(released_at=None),
    "add a task": lambda suite: SuiteTask.objects.create(suite=suite, task=make_task(), position=9),
    "move a task in": move_an_entry_into,
    "remove a task": lambda suite: suite.entries.all().delete(),
    "edit a task": lambda suite: Task.objects.update(record={}),
    "edit the protocol": lambda suite: Protocol.objects.update(record={}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_database_itself_refuses_to_edit_a_released_version(edit):
    suite = make_suite(tasks=1, reference_skill=None)
    with pytest.raises(IntegrityError, match="permanent"), transaction.atomic():
        EDITS[edit](suite)


def test_a_released_version_can_still_be_closed():
    suite = make_suite(tasks=1, reference_skill=None)
    versions.close(suite, timezone.now())
    assert not SuiteVersion.objects.open().exists()
    assert versions.current() == suite
