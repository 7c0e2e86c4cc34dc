"""An organisation's delegates, whom it invites and removes itself."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet
from django.utils import timezone

from consortium.members import audit, mail, organisations, roles, tokens
from consortium.members.models import Delegate, Invitation, Organisation
from consortium.spec.errors import Conflict, Forbidden, Refusal

INVITATION_LASTS = timedelta(days=14)
MOST_OPEN_INVITATIONS = 20


def open_invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now())


def find_invitation(secret: str) -> Invitation:
    if invitation := open_invitations().filter(digest=tokens.token_digest(secret)).first():
        return invitation
    raise Conflict("This invitation has expired, or has been used or withdrawn. Ask for another.")


def _require_free(email: str) -> None:
    if Delegate.objects.filter(email__iexact=email, is_active=True).exists():
        raise Conflict(f"{email} is already a delegate, and can act for one organisation only.")


@audit.one_act_at_a_time()
def send_invitation(
    organisation: Organisation, email: str, by: Delegate | None = None, *, as_chair: bool = False
) -> str:
    """Mail an invitation, and return the path that accepts it."""
    email = email.strip()
    try:
        validate_email(email)
    except ValidationError as error:
        raise Refusal(f"{email[:100]!r} is not an email address.") from error
    _require_free(email)
    organisation.invitations.filter(email__iexact=email).delete()
    if open_invitations().filter(organisation=organisation).count() >= MOST_OPEN_INVITATIONS:
        raise Refusal(f"{organisation} already has {MOST_OPEN_INVITATIONS} open invitations.")
    secret, digest = tokens.mint("lmci")
    expires_at = timezone.now() + INVITATION_LASTS
    organisation.invitations.create(
        email=email, invited_by=by, as_chair=as_chair, digest=digest, expires_at=expires_at
    )
    audit.record(by, "delegate.invited", organisation.slug, sealed={"email": email})
    path = f"/invitations/{secret}/"
    body = (
        f"You are invited to act for {organisation}. "
        f"Choose a password here within {INVITATION_LASTS.days} days:"
    )
    mail.write([email], f"An invitation from {organisation}", body, path)
    return path


def invite(by: Delegate, email: str) -> None:
    send_invitation(by.organisation, email, by)


@audit.one_act_at_a_time()
def apply(
    name: str,
    kind: str,
    email: str,
    *,
    website: str = "",
    statement: str = "",
    affiliate_of: Organisation | None = None,
) -> Organisation:
    """Register an applicant, invite its first delegate, and tell the members."""
    organisation = organisations.register(
        name, kind, website=website, statement=statement, affiliate_of=affiliate_of
    )
    send_invitation(organisation, email)
    body = f"It asks to join as: {organisation.get_kind_display().lower()}. Admission is by vote."
    mail.notify(roles.voting_members(), f"{organisation} has applied", body, "/waiting/")
    return organisation


@audit.one_act_at_a_time()
def enrol(
    organisation: Organisation, email: str, name: str, password: str, *, as_chair: bool = False
) -> Delegate:
    _require_free(email)
    delegate = Delegate.objects.filter(email__iexact=email).first() or Delegate(email=email)
    delegate.organisation, delegate.name = organisation, name
    delegate.is_active, delegate.is_chair = True, as_chair
    delegate.set_password(password)
    delegate.save()
    audit.record(delegate, "delegate.joined", f"delegate {delegate.pk}", chair=as_chair)
    return delegate


@audit.one_act_at_a_time()
def accept(secret: str, name: str, password: str) -> Delegate:
    invitation = find_invitation(secret)
    invitation.delete()
    return enrol(
        invitation.organisation, invitation.email, name, password, as_chair=invitation.as_chair
    )


@audit.one_act_at_a_time()
def withdraw_invitation(by: Delegate, invitation: Invitation) -> None:
    if not roles.acts_for(by, invitation.organisation_id):
        raise Forbidden("Only the inviting organisation can withdraw an invitation.")
    audit.record(by, "delegate.uninvited", by.organisation.slug, sealed={"email": invitation.email})
    invitation.delete()


@audit.one_act_at_a_time()
def remove(by: Delegate, delegate: Delegate) -> None:
    """End a delegate's logins, tokens and open invitations. What they did stays on record."""
    if not roles.acts_for(by, delegate.organisation_id):
        raise Forbidden("An organisation can remove only its own delegates.")
    if not by.organisation.delegates.filter(is_active=True).exclude(pk=delegate.pk).exists():
        raise Conflict("An organisation's last delegate cannot be removed. Invite another first.")
    if delegate.is_chair:
        raise Conflict(f"{delegate} is the chair, and must first be succeeded.")
    delegate.is_active = delegate.is_staff = False
    delegate.set_unusable_password()
    delegate.save()
    delegate.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    Invitation.objects.filter(invited_by=delegate).delete()
    audit.record(by, "delegate.removed", f"delegate {delegate.pk}")


@audit.one_act_at_a_time()
def appoint_chair(delegate: Delegate) -> None:
    if not (delegate.is_active and delegate.organisation.is_member):
        raise Conflict(f"{delegate} is not a member's delegate, so cannot be the chair.")
    Delegate.objects.update(is_chair=False)
    Delegate.objects.filter(pk=delegate.pk).update(is_chair=True)
    audit.record(None, "chair.appointed", f"delegate {delegate.pk}")


@audit.one_act_at_a_time()
def set_operator(delegate: Delegate, granted: bool) -> None:
    Delegate.objects.filter(pk=delegate.pk).update(is_staff=granted)
    audit.record(None, "operator.set", f"delegate {delegate.pk}", granted=granted)
