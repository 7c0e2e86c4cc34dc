"""Who may do what. Services call these, so pages, routes and commands cannot differ."""

from django.contrib.auth.models import AnonymousUser
from django.db.models import QuerySet

from consortium.members.models import Delegate, Organisation
from consortium.spec.errors import Forbidden

Viewer = Delegate | AnonymousUser | None


def is_member(viewer: Viewer) -> bool:
    return isinstance(viewer, Delegate) and viewer.organisation.is_member


def acts_for(viewer: Viewer, organisation_id: int | None) -> bool:
    return isinstance(viewer, Delegate) and viewer.organisation_id == organisation_id


def require_submitter(delegate: Delegate) -> None:
    organisation = delegate.organisation
    if not organisation.can_submit:
        state = "suspended" if organisation.status == "suspended" else "not yet admitted"
        raise Forbidden(f"{organisation} is {state}, so its delegates cannot do this.")


def require_member(delegate: Delegate) -> None:
    require_submitter(delegate)
    if not delegate.organisation.is_member:
        raise Forbidden(f"Only members can do this, and {delegate.organisation} is a vendor.")


def require_voter(delegate: Delegate) -> None:
    require_member(delegate)
    if not delegate.organisation.can_vote:
        raise Forbidden(
            f"Only voting members can do this, and {delegate.organisation} is an associate."
        )


def require_chair(delegate: Delegate) -> None:
    require_member(delegate)
    if not delegate.is_chair:
        raise Forbidden("Only the chair can do this.")


def members() -> QuerySet[Organisation]:
    active = Organisation.objects.filter(status=Organisation.Status.ACTIVE)
    return active.exclude(kind=Organisation.Kind.VENDOR)


def voting_members() -> QuerySet[Organisation]:
    return members().filter(kind=Organisation.Kind.VOTING)
