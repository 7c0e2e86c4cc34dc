"""Who may do what. Services call these, so pages, routes and commands cannot differ."""

from typing import TypeGuard

from django.contrib.auth.models import AnonymousUser
from django.db.models import Q, QuerySet

from consortium.members.models import Delegate, Organisation
from consortium.spec.errors import Forbidden

Viewer = Delegate | AnonymousUser | None


def has_all_rights(viewer: Viewer) -> TypeGuard[Delegate]:
    """A delegate who comes with a token that only submits has the rights of a vendor's script."""
    if not isinstance(viewer, Delegate):
        return False
    return not (viewer.acting_through and viewer.acting_through.submit_only)


def is_member(viewer: Viewer) -> bool:
    return has_all_rights(viewer) and viewer.organisation.is_member


def acts_for(viewer: Viewer, organisation_id: int | None) -> bool:
    return isinstance(viewer, Delegate) and viewer.organisation_id == organisation_id


def require_submitter(delegate: Delegate) -> None:
    organisation = delegate.organisation
    if not organisation.can_submit:
        state = "suspended" if organisation.status == "suspended" else "not yet admitted"
        raise Forbidden(f"{organisation} is {state}, so its delegates cannot do this.")


def require_all_rights(delegate: Delegate) -> None:
    if not has_all_rights(delegate):
        raise Forbidden("This token can only submit. Log in, or use one that has all your rights.")


def require_member(delegate: Delegate) -> None:
    require_submitter(delegate)
    require_all_rights(delegate)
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


def chair() -> Delegate | None:
    return Delegate.objects.filter(is_chair=True).select_related("organisation").first()


def in_bloc(field: str, organisation: Organisation) -> Q:
    """Selects the rows whose `field` names this organisation, or another of its bloc."""
    bloc = organisation.bloc
    return Q(**{field: bloc}) | Q(**{f"{field}__affiliate_of": bloc})
