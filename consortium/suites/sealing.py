"""The one gate in front of a sealed task's test items, and of whatever could quote them.

Every function that reads items, reports or logs takes a `Reader` and calls `admit`. One that is
given no reader reads as the public.
"""

from collections.abc import Iterable
from enum import Enum

from django.db.models import Q, QuerySet

from consortium.core.lock import global_lock
from consortium.members import audit_log, roles
from consortium.members.models import Delegate, Organisation
from consortium.spec.errors import Forbidden
from consortium.suites.models import Keeper, Opening, SealedAccess, SuiteVersion, Task


class Machine(Enum):
    """The server grades and counts, and shows nobody what it has read."""

    SERVER = "the server"
    TRUSTED_WORKER = "a trusted worker"


Reader = roles.Viewer | Machine
SERVER = Machine.SERVER


class Sealed(Forbidden):
    code = "sealed"


def sealed_tasks() -> QuerySet[Task]:
    return Task.objects.filter(record__definition__sealed=True, opening=None)


def sealed_texts(suite: SuiteVersion) -> QuerySet[Task]:
    return sealed_tasks().filter(suites=suite, record__definition__kind="text")


def may_read(reader: Reader, task: Task) -> bool:
    if isinstance(reader, Machine) or not task.is_sealed:
        return True
    if not (roles.has_all_rights(reader) and reader.organisation.can_submit):
        return False
    return kept_by(reader.organisation).filter(pk=task.pk).exists()


def kept_by(organisation: Organisation) -> QuerySet[Task]:
    """The sealed tasks that its bloc has proposed and, while it is a member, that it keeps."""
    keeps = roles.in_bloc("organisation", organisation) & Q(proposed=True)
    if organisation.is_member:
        keeps |= Q(organisation=organisation)
    return sealed_tasks().filter(pk__in=Keeper.objects.filter(keeps).values("task"))


def admit(reader: Reader, task: Task, what: str) -> None:
    """Refuse the reader, or let them through and put a person's read on record."""
    if not may_read(reader, task):
        raise Sealed(
            f"The test items of {task} are sealed, and so is all that could quote them. Until a "
            "vote opens it, only its proposer and its custodians read them."
        )
    if isinstance(reader, Delegate) and task.is_sealed:
        with global_lock():
            note_access(task, reader.organisation)
            audit_log.record(
                reader, "task.read", task.digest, sealed={"delegate": reader.pk}, what=what
            )


def entrust(task: Task, proposer: Organisation) -> None:
    if task.is_sealed:
        Keeper.objects.update_or_create(
            task=task, organisation=proposer, defaults={"proposed": True}
        )
        note_access(task, proposer)


def custodians(task: Task) -> list[Organisation]:
    named = task.keepers.filter(proposed=False).values("organisation")
    return list(roles.members().filter(pk__in=named).order_by("slug"))


def add_custodians(task: Task, organisations: Iterable[Organisation]) -> None:
    for organisation in organisations:
        Keeper.objects.get_or_create(task=task, organisation=organisation)


@global_lock()
def name_custodians(task: Task, organisations: list[Organisation], twins: Iterable[Task]) -> None:
    """In place of any earlier ones, here and in the `twins` that test the same rows.

    Only the enactment of a vote may call this.
    """
    for each in (task, *twins):
        each.keepers.filter(proposed=False).delete()
        add_custodians(each, organisations)
    slugs = [organisation.slug for organisation in organisations]
    audit_log.record(None, "task.entrusted", task.digest, custodians=slugs)


@global_lock()
def open_task(task: Task) -> None:
    """Only the enactment of a vote may call this."""
    Opening.objects.create(task=task)
    audit_log.record(None, "task.opened", task.digest)


def note_access(task: Task, organisation: Organisation) -> None:
    """For the whole bloc, since one that later leaves it does not forget."""
    bloc = Organisation.objects.filter(Q(pk=organisation.bloc) | Q(affiliate_of=organisation.bloc))
    seen = [SealedAccess(task=task, organisation=each) for each in bloc]
    SealedAccess.objects.bulk_create(seen, ignore_conflicts=True)
