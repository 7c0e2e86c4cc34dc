"""An organisation's delegates, whom it invites and removes itself."""

from collections.abc import Collection
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log, chair, mail, organisations, roles, second_factor, tokens
from consortium.members.models import Delegate, Invitation, Organisation
from consortium.spec.errors import Conflict, Forbidden, Refusal

INVITATION_LASTS = timedelta(days=14)
MOST_OPEN_INVITATIONS = 20


def find(email: str) -> Delegate:
    if delegate := Delegate.objects.filter(email__iexact=email, is_active=True).first():
        return delegate
    raise Refusal(f"No delegate has the address {email}.")


def open_invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now())


def find_invitation(secret: str) -> Invitation:
    if invitation := open_invitations().filter(digest=tokens.token_digest(secret)).first():
        return invitation
    raise Conflict(
        "This invitation has expired, or has been used or withdrawn. Ask a colleague "
        "or the operator for another; or, if it followed your application, apply again."
    )


def checked_address(email: str) -> str:
    try:
        validate_email(email := email.strip())
    except ValidationError as error:
        raise Refusal(f"{email[:100]!r} is not an email address.") from error
    return email


def require_free(email: str) -> None:
    if Delegate.objects.filter(email__iexact=email, is_active=True).exists():
        raise Conflict(f"{email} is already a delegate, and can act for one organisation only.")


@global_lock()
def send_invitation(
    organisation: Organisation, email: str, by: Delegate | None = None, *, as_chair: bool = False
) -> str:
    """Mail an invitation, and return the path that accepts it."""
    require_free(email := checked_address(email))
    earlier = organisation.invitations.filter(email__iexact=email)
    as_chair = as_chair or earlier.filter(as_chair=True).exists()
    earlier.delete()
    if open_invitations().filter(organisation=organisation).count() >= MOST_OPEN_INVITATIONS:
        raise Refusal(f"{organisation} already has {MOST_OPEN_INVITATIONS} open invitations.")
    secret, digest = tokens.mint("lmci")
    expires_at = timezone.now() + INVITATION_LASTS
    organisation.invitations.create(
        email=email, invited_by=by, as_chair=as_chair, digest=digest, expires_at=expires_at
    )
    audit_log.record(by, "delegate.invited", organisation.slug, sealed={"email": email})
    path = f"/invitations/{secret}/"
    body = (
        f"You are invited to act for {organisation}. "
        f"Choose a password here within {INVITATION_LASTS.days} days:"
    )
    mail.write([email], f"An invitation from {organisation}", body, path)
    return path


def invite(by: Delegate, email: str) -> None:
    roles.require_all_rights(by)
    send_invitation(by.organisation, email, by)


@global_lock()
def invite_successor(
    organisation: Organisation, email: str, reason: str, departed: Collection[str] = ()
) -> str:
    """The operator's way in for an organisation that has nobody left to invite a colleague.

    `departed` must name each delegate who is still on its books. They are removed, and told.
    """
    if not (reason := reason.strip()):
        raise Refusal("Give a reason. It goes into the public audit log.")
    present = {each.email.lower(): each for each in organisation.delegates.filter(is_active=True)}
    gone = {address.strip().lower() for address in departed}
    if strangers := sorted(gone - present.keys()):
        raise Refusal(f"{strangers[0]} is not a delegate of {organisation}.")
    if staying := sorted(present.keys() - gone):
        raise Conflict(
            f"{organisation} still has {', '.join(staying)}, who can invite a colleague. "
            "If they have left it, name each as departed."
        )
    news = f"The operator has invited a new delegate for {organisation}"
    mail.notify({*roles.members(), organisation}, news, reason, "/audit/?topic=operator")
    audit_log.record(
        None, "operator.invited", organisation.slug, reason=reason, removed=len(present)
    )
    if any(each.is_chair for each in present.values()):
        chair.vacate(organisation, f"The chair has left {organisation}.")
    for delegate in present.values():
        _retire(delegate, None)
    return send_invitation(organisation, email)


@global_lock()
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
    for earlier in filter(organisations.gives_way, organisations.namesakes(name)):
        _end_application(earlier, None, "Another application has been made under its name.")
    organisation = organisations.register(
        name, kind, website=website, statement=statement, affiliate_of=affiliate_of
    )
    send_invitation(organisation, email)
    body = f"It asks to join as: {organisation.get_kind_display().lower()}. Admission is by vote."
    mail.notify(roles.voting_members(), f"{organisation} has applied", body, "/waiting/")
    return organisation


def require_applicant(delegate: Delegate) -> None:
    roles.require_all_rights(delegate)
    if delegate.organisation.status != Organisation.Status.APPLICANT:
        raise Forbidden(f"{delegate.organisation} has no open application.")


@global_lock()
def withdraw_application(by: Delegate) -> None:
    """Free the name and its delegates' addresses, such as to apply again without a mistake."""
    by.organisation.refresh_from_db()
    require_applicant(by)
    _end_application(by.organisation, by, f"{by} has withdrawn it.")


def _end_application(applicant: Organisation, by: Delegate | None, why: str) -> None:
    news = f"The application of {applicant} has ended"
    mail.notify([applicant], news, f"{why} Its logins no longer work. To apply again:", "/apply/")
    for delegate in applicant.delegates.filter(is_active=True):
        _retire(delegate, by)
    applicant.invitations.all().delete()
    organisations.lapse(applicant)


def end_applications_named(name: str) -> None:
    """An applicant cannot keep a name from a member that a vote gives it to."""
    for each in organisations.namesakes(name):
        if each.status == Organisation.Status.APPLICANT:
            _end_application(each, None, "The members have given its name to an organisation.")


def enrol(
    organisation: Organisation, email: str, name: str, password: str, *, as_chair: bool = False
) -> Delegate:
    return _enrol(organisation, email, name, make_password(password), as_chair)


def accept(secret: str, name: str, password: str) -> Delegate:
    hashed = make_password(password)  # Slow by design, so before the lock is taken.
    with global_lock():
        invitation = find_invitation(secret)
        invitation.delete()
        return _enrol(invitation.organisation, invitation.email, name, hashed, invitation.as_chair)


@global_lock()
def _enrol(organisation: Organisation, email: str, name: str, hashed: str, seat: bool) -> Delegate:
    require_free(email)
    delegate = Delegate.objects.filter(email__iexact=email).first() or Delegate(email=email)
    delegate.organisation, delegate.name, delegate.password = organisation, name, hashed
    delegate.is_active, delegate.is_chair = True, seat
    delegate.save()
    audit_log.record(delegate, "delegate.joined", f"delegate {delegate.pk}", chair=seat)
    return delegate


@global_lock()
def withdraw_invitation(by: Delegate, invitation: Invitation) -> None:
    roles.require_all_rights(by)
    if not roles.acts_for(by, invitation.organisation_id):
        raise Forbidden("Only the inviting organisation can withdraw an invitation.")
    audit_log.record(
        by, "delegate.uninvited", by.organisation.slug, sealed={"email": invitation.email}
    )
    invitation.delete()


@global_lock()
def remove(by: Delegate, delegate: Delegate) -> None:
    """End a delegate's logins, tokens and open invitations. What they did stays on record."""
    roles.require_all_rights(by)
    if not roles.acts_for(by, delegate.organisation_id):
        raise Forbidden("An organisation can remove only its own delegates.")
    if not by.organisation.delegates.filter(is_active=True).exclude(pk=delegate.pk).exists():
        raise Conflict("An organisation's last delegate cannot be removed. Invite another first.")
    if delegate.is_chair:
        raise Conflict(f"{delegate} is the chair, and must first resign or be succeeded.")
    _retire(delegate, by)


def _retire(delegate: Delegate, by: Delegate | None) -> None:
    delegate.is_active = delegate.is_staff = False
    delegate.set_unusable_password()
    delegate.save(update_fields=["is_active", "is_staff", "password"])
    second_factor.forget(delegate)
    delegate.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    Invitation.objects.filter(invited_by=delegate).delete()
    audit_log.record(by, "delegate.removed", f"delegate {delegate.pk}")


@global_lock()
def set_operator(delegate: Delegate, granted: bool) -> None:
    Delegate.objects.filter(pk=delegate.pk).update(is_staff=granted)
    audit_log.record(None, "operator.set", f"delegate {delegate.pk}", granted=granted)
