"""The chair: a member's delegate, appointed by vote. Between two chairs the seat is empty."""

from consortium.core.lock import global_lock
from consortium.members import audit_log, mail, roles
from consortium.members.models import Delegate, Invitation, Organisation
from consortium.spec.errors import Conflict


@global_lock()
def appoint(delegate: Delegate) -> None:
    if not (delegate.is_active and delegate.organisation.is_member):
        raise Conflict(f"{delegate} is not a member's delegate, so cannot be the chair.")
    Invitation.objects.update(as_chair=False)  # That of a founding chair who never took the seat.
    Delegate.objects.update(is_chair=False)
    Delegate.objects.filter(pk=delegate.pk).update(is_chair=True)
    audit_log.record(None, "chair.appointed", f"delegate {delegate.pk}")


@global_lock()
def resign(delegate: Delegate) -> None:
    delegate.refresh_from_db()
    roles.require_chair(delegate)
    _leave(delegate, delegate, "chair.resigned", "The chair has resigned.")


@global_lock()
def vacate(organisation: Organisation, why: str) -> None:
    """Empty the seat, if one of this organisation's delegates holds it."""
    organisation.invitations.update(as_chair=False)
    for delegate in organisation.delegates.filter(is_chair=True):
        _leave(delegate, None, "chair.vacated", why)


def _leave(delegate: Delegate, by: Delegate | None, act: str, why: str) -> None:
    delegate.is_chair = False
    delegate.save(update_fields=["is_chair"])
    audit_log.record(by, act, f"delegate {delegate.pk}")
    body = (
        f"{why} The seat was held by {delegate.public_name}. Votes go on without a chair, "
        "and any member can move to appoint the next."
    )
    mail.notify(roles.members(), "The chair is vacant", body, "/proposals/new/appoint_chair/")
