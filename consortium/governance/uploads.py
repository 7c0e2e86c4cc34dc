"""Proposals whose data takes too long to freeze while a browser waits. The tick finishes them."""

from datetime import timedelta
from time import monotonic
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

from consortium.core import blobs
from consortium.core.lock import global_lock
from consortium.governance import next_version, proposals
from consortium.governance.models import Proposal
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.spec.errors import Conflict, Refusal, Unavailable
from consortium.spec.task import TaskDefinition
from consortium.suites import store
from consortium.suites.models import Upload
from consortium.taskdata.checks import DataChecks, check_frozen
from consortium.taskdata.freezing import freeze
from consortium.taskdata.parts import Reading, Watch
from consortium.taskdata.row_keys import History
from consortium.taskdata.task_data import TaskData

State = Upload.State

# What is frozen within a request, in a second or so.
QUICK_ROWS, QUICK_BYTES = 10_000, 8 * 2**20
MOST_WAITING = 3
MOST_ATTEMPTS = 4
# Silence after which the process that was freezing an upload is taken for dead.
LEASE = timedelta(minutes=5)
KEPT_FOR = timedelta(days=7)


class _Large(Exception):
    pass


def visible_to(viewer: roles.Viewer) -> QuerySet[Upload]:
    """Like a draft, an upload is its organisation's alone."""
    if not isinstance(viewer, Delegate):
        return Upload.objects.none()
    return Upload.objects.filter(delegate__organisation=viewer.organisation)


def submit_now(
    delegate: Delegate,
    kind: str,
    terms: dict[str, Any],
    amends: Proposal | None,
    watch: Watch | None = None,
) -> Proposal:
    """Make or amend a proposal, however long its data takes to freeze."""
    if amends is None:
        return proposals.propose(delegate, kind, **terms, watch=watch)
    proposals.amend(delegate, amends, **terms, watch=watch)
    return amends


def submit(
    delegate: Delegate, kind: str, terms: dict[str, Any], amends: Proposal | None = None
) -> Proposal | Upload:
    """Make or amend a proposal now; or, if it brings in much data, leave that to the tick."""
    try:
        return submit_now(delegate, kind, terms, amends, _give_up_if_large)
    except _Large:
        pass
    files = {name: store.put_pending(content) for name, content in terms.get("files", {}).items()}
    with global_lock():
        if visible_to(delegate).filter(state=State.WAITING).count() >= MOST_WAITING:
            raise Conflict(f"{MOST_WAITING} of your uploads are being frozen. Wait for one to end.")
        return Upload.objects.create(
            delegate=delegate,
            kind=kind,
            terms={name: term for name, term in terms.items() if name != "files"},
            files=files,
            proposal_number=amends.pk if amends else None,
            amends_revision=amends.revision if amends else None,
        )


def files_of(upload: Upload) -> dict[str, bytes]:
    return {name: blobs.read(digest) for name, digest in upload.files.items()}


def try_out(definition: TaskDefinition, data: TaskData, history: History) -> DataChecks | None:
    """The checks of a task, of which nothing is stored. Large data has none until it is frozen."""
    protocol = next_version.so_far().protocol.spec
    try:
        frozen = freeze(definition, data, protocol, watch=_give_up_if_large, history=history)
        return check_frozen(frozen)
    except _Large:
        return None


def _give_up_if_large(reading: Reading) -> None:
    if reading.all_rows > QUICK_ROWS or reading.all_bytes > QUICK_BYTES:
        raise _Large


def advance() -> None:
    """Freeze the upload that has waited longest. Two ticks never take the same one."""
    now = timezone.now()
    due = Upload.objects.filter(state=State.WAITING, not_before__lte=now)
    if (upload := due.order_by("not_before").first()) is None:
        return
    if not due.filter(pk=upload.pk).update(not_before=now + LEASE, attempts=F("attempts") + 1):
        return
    row = Upload.objects.filter(pk=upload.pk)
    waiting = row.filter(state=State.WAITING)
    try:
        if upload.attempts >= MOST_ATTEMPTS:
            raise Refusal(f"Freezing failed {MOST_ATTEMPTS} times on our side. {upload.cause}")
        proposal = _freeze(upload, _reporter(waiting))
    except Unavailable as outage:
        retry = timezone.now() + timedelta(minutes=4**upload.attempts)
        waiting.update(cause=str(outage), file="", not_before=retry)
    except Refusal as refusal:
        waiting.update(state=State.REFUSED, cause=str(refusal).strip())
    else:
        row.update(state=State.DONE, cause="", files={}, proposal_number=proposal.pk)


def _freeze(upload: Upload, watch: Watch) -> Proposal:
    if not upload.delegate.is_active:
        raise Refusal("The delegate who sent it has been removed.")
    amends = Proposal.objects.filter(pk=upload.proposal_number or 0).first()
    if amends:
        amends.require_revision(upload.amends_revision)
    terms = upload.terms | {"files": files_of(upload)}
    return submit_now(upload.delegate, upload.kind, terms, amends, watch)


def _reporter(row: QuerySet[Upload]) -> Watch:
    """Shows how far freezing has come, once a second, and so keeps the lease."""
    due = 0.0

    def report(reading: Reading) -> None:
        nonlocal due
        if monotonic() >= due:
            due = monotonic() + 1
            progress = {"file": reading.file, "rows": reading.rows, "at_least": reading.at_least}
            row.update(**progress, cause="", not_before=timezone.now() + LEASE)

    return report


def forget_old() -> None:
    ended = Upload.objects.exclude(state=State.WAITING)
    ended.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
