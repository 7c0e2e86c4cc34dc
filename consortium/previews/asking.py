"""Asking for a preview, within the quota, and calling one off."""

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log, bylaws, roles
from consortium.members.models import Delegate, Organisation
from consortium.previews import progress
from consortium.previews.models import OPEN, Preview
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import Attempt, Run
from consortium.runs.submissions import capacity, quota
from consortium.spec.errors import Conflict, Forbidden
from consortium.suites.models import SuiteVersion

State = Preview.State


def ask(
    delegate: Delegate, suite: SuiteVersion, model: str, revision: str = ""
) -> tuple[Preview, bool]:
    """The preview, and whether it is new: one that is still under way is not made twice."""
    roles.require_submitter(delegate)
    if not suite.is_open:
        raise Conflict(f"{suite} is not open for previews.")
    pinned = intake.pin(parse_name(model, revision), delegate.organisation)
    organisation = delegate.organisation
    with global_lock():
        if earlier := organisation.previews.filter(
            suite=suite, model=pinned, state__in=OPEN
        ).first():
            return earlier, False
        capacity.require_room(pinned, suite)
        if quota_left(organisation) <= 0:
            raise quota.OverQuota(
                f"{organisation} has used its {bylaws.current().preview_quota} previews of the "
                f"last {quota.PERIOD.days} days."
            )
        preview = organisation.previews.create(suite=suite, delegate=delegate, model=pinned)
        _record(delegate, "preview.asked", preview)
    return preview, True


def quota_left(organisation: Organisation) -> int:
    """A preview is free if it failed by our fault, or was cancelled before a worker ran it."""
    recent = organisation.previews.filter(created_at__gt=timezone.now() - quota.PERIOD)
    used = Attempt.objects.filter(
        quota.USEFUL,
        run__estimates__preview=OuterRef("pk"),
        started_at__range=(OuterRef("created_at"), OuterRef("finished_at")),
    )
    spent = recent.filter(
        Q(state__in=[*OPEN, State.FINISHED])
        | Q(fault=Run.Fault.MODEL)
        | Q(Exists(used), state=State.CANCELLED)
    )
    return max(0, bylaws.current().preview_quota - spent.distinct().count())


@global_lock()
def cancel(delegate: Delegate, preview: Preview) -> None:
    """Cancelling twice is harmless."""
    if not roles.acts_for(delegate, preview.organisation_id):
        raise Forbidden("Only the organisation that asked for a preview can cancel it.")
    preview.refresh_from_db()
    if preview.state == State.CANCELLED:
        return
    if preview.state not in OPEN:
        raise Conflict("This preview has ended, so there is nothing to cancel.")
    progress.end(preview, State.CANCELLED)
    _record(delegate, "preview.cancelled", preview)


def _record(delegate: Delegate, act: str, preview: Preview) -> None:
    """The public log says neither which model was previewed nor who asked."""
    sealed = {"preview": preview.pk, "organisation": delegate.organisation.slug}
    audit_log.record(None, act, preview.suite.slug, sealed=sealed)
