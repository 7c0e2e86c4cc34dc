"""The gate that every task passes before anyone but its proposer can read it.

Secrecy belongs to the row, whichever task contains it and however it is worded:

- a row that was ever readable outside the seal is no sealed test row;
- a sealed test row becomes readable only by a vote to open its task.

Rows count from the moment that their task is put before the members. A draft binds nobody.
"""

from collections.abc import Iterator

from django.db.models import QuerySet

from consortium.core.lock import global_lock
from consortium.governance import rights
from consortium.governance.models import Proposal
from consortium.members import audit_log
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict
from consortium.spec.task import SPLITS
from consortium.suites import rows, sealing
from consortium.suites.models import Task
from consortium.suites.rows import PRACTICE
from consortium.taskdata.row_keys import History, Keys, Mask, among, joined


def history(sealed: bool, earlier: Task | None, by: Organisation) -> History:
    """What keeps rows in place when a task is frozen, in place of an `earlier` one if any.

    A sealed task tests no row that has been readable, and keeps testing those that its proposer
    keeps sealed. Others' sealed rows play no part, or the draw would give them away.
    """
    before = [earlier] if earlier else []
    splits = [(split, rows.of(before, split)) for split in PRACTICE]
    if sealed:
        shown = rights.shown_tasks()
        kept = shown.filter(pk__in=sealing.kept_by(by))
        splits += [
            ("validation", rows.of(shown, "validation")),
            ("train", _readable(shown)),
            ("test", rows.of(kept, "test")),
        ]
    return History(rows.secret(), [*splits, ("test", rows.of(before, "test"))])


def check(task: Task) -> None:
    """Refuse a task that would seal a row in vain, or give one away."""
    if leak := leak_in(task):
        first = ", ".join(map(str, _leaked(task).nonzero()[0][:5] + 1))
        raise Conflict(
            f"{leak} Take those out, or give new rows. Their places in the test begin: {first}."
        )
    for source, secret in _sealed_rows_in(task):
        if count := _count(secret, _readable(Task.objects.filter(pk=task.pk))):
            raise Conflict(
                f"This would let members read {count:,} of the sealed test rows of {source}. Take "
                f"them out, or keep them in a sealed test split, until a vote has opened {source}."
            )


def refuse_outsider(task: Task, by: Organisation) -> None:
    """Refuse rows that are sealed against their sender. Call it outside any transaction.

    The refusal confirms a guess, so it goes on record as a read does.
    """
    kept = sealing.kept_by(by)
    own = rows.of(kept.filter(pk__in=rights.shown_tasks(), overlaps__other=task), "test")
    offered, refusal = rows.of([task], *SPLITS), None
    for source, secret in _sealed_rows_in(task):
        if count := _count(secret[~among(secret, own)], offered):
            _record_access(source, by)
            refusal = Conflict(
                f"This data holds {count:,} of the sealed test rows of {source}, which are not "
                f"yours to use. The record now says that {by} has seen them."
            )
    if refusal:
        raise refusal


def show(task: Task, amended: Task | None = None) -> None:
    """A task has come before the members. Custodians follow its rows, and an amendment."""
    if amended and amended.is_sealed and not task.is_sealed:
        raise Conflict(
            "An amendment cannot lift the seal, as members could read the new test at once. "
            "Keep `sealed: true`, or withdraw this proposal and make another."
        )
    if not task.is_sealed or task == amended:
        return
    for earlier in filter(None, (amended, *twins(task))):
        sealing.add_custodians(task, sealing.custodians(earlier))
    # Their drafts now fail the gate, which tells them as much as a refusal.
    overlapping = task.overlaps.values_list("other__digest", flat=True)
    drafts = Proposal.objects.filter(status=Proposal.Status.DRAFT)
    for draft in drafts.filter(motion__entering__task_digest__in=list(overlapping)):
        if draft.organisation and not sealing.kept_by(draft.organisation).contains(task):
            _record_access(task, draft.organisation)


def twins(task: Task) -> QuerySet[Task]:
    """The other sealed tasks, drafts aside, that contain some of its test rows."""
    return sealing.sealed_tasks().filter(pk__in=rights.shown_tasks(), borrowings__sealed=task)


def shared_test_rows(task: Task, other: Task) -> int:
    return _count(rows.of([task], "test"), rows.of([other], "test"))


def leak_in(task: Task) -> str | None:
    """Why a sealed task's test is not the secret that it claims to be."""
    if not (task.is_sealed and task.overlaps.exists() and (leaked := _leaked(task)).any()):
        return None
    return (
        f"Of the {len(leaked):,} sealed test rows of {task}, {leaked.sum():,} have been readable "
        "outside the seal, or were retired as compromised."
    )


def _leaked(task: Task) -> Mask:
    others = _others_with_rows_of(task)
    compromised = rows.of(others.filter(digest__in=_compromised()), "test")
    return among(rows.of([task], "test"), joined([_readable(others), compromised]))


def _sealed_rows_in(task: Task) -> Iterator[tuple[Task, Keys]]:
    """Each sealed task that it has rows of, newest first, with all that is still secret of it."""
    sources = sealing.sealed_tasks().filter(pk__in=rights.shown_tasks(), overlaps__other=task)
    for source in sources.order_by("-pk"):
        tested = rows.of([source], "test")
        yield source, tested[~among(tested, _readable(_others_with_rows_of(source)))]


def _others_with_rows_of(task: Task) -> QuerySet[Task]:
    return rights.shown_tasks().filter(borrowings__sealed=task)


def _readable(tasks: QuerySet[Task]) -> Keys:
    unsealed = tasks.exclude(pk__in=sealing.sealed_tasks())
    return joined([rows.of(tasks, *PRACTICE), rows.of(unsealed, "test")])


def _compromised() -> list[str]:
    voted = Proposal.objects.filter(
        status=Proposal.Status.ENACTED, motion__leaving__cause="compromised"
    )
    return list(voted.values_list("motion__leaving__task_digest", flat=True))


def _count(some: Keys, others: Keys) -> int:
    return int(among(some, others).sum())


@global_lock()
def _record_access(task: Task, organisation: Organisation) -> None:
    sealing.note_access(task, organisation)
    audit_log.record(
        None, "task.read", task.digest, what=f"test rows that {organisation} has sent in"
    )
