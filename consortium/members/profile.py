"""What delegates correct for themselves: their name, their address and their password."""

from datetime import timedelta

from axes.utils import reset as lift_lockout
from django.core import signing

from consortium.core.lock import global_lock
from consortium.members import audit_log, delegates, mail, roles, tokens
from consortium.members.models import Delegate
from consortium.spec.errors import Forbidden, Refusal

LONGEST_NAME = 120
CONFIRMATION_LASTS = timedelta(days=3)


@global_lock()
def rename(delegate: Delegate, name: str) -> None:
    roles.require_all_rights(delegate)
    name = " ".join(name.split())
    if not 1 <= len(name) <= LONGEST_NAME:
        raise Refusal(f"A name holds from 1 to {LONGEST_NAME} characters.")
    if name != delegate.name:
        sealed = {"before": delegate.name, "after": name}
        delegate.name = name
        delegate.save(update_fields=["name"])
        audit_log.record(delegate, "delegate.renamed", f"delegate {delegate.pk}", sealed=sealed)


def _salt(delegate: Delegate) -> str:
    """A link is one delegate's, and dies when their address or their password changes."""
    return f"new address {delegate.pk} {delegate.email} {delegate.password}"


def _require_available(delegate: Delegate, email: str) -> None:
    if email == delegate.email:
        raise Refusal("That is your address already.")
    if email.lower() != delegate.email.lower():
        delegates.require_free(email)


def ask_to_move(delegate: Delegate, email: str) -> None:
    """Nothing changes until the new address has shown that it receives mail."""
    _require_available(delegate, email := delegates.checked_address(email))
    link = signing.dumps(email, salt=_salt(delegate))
    body = f"To log in with this address, confirm it within {CONFIRMATION_LASTS.days} days:"
    mail.write([email], "Confirm your new address", body, f"/account/address/{link}/")


def address_in(delegate: Delegate, link: str) -> str:
    try:
        return signing.loads(link, salt=_salt(delegate), max_age=CONFIRMATION_LASTS)
    except signing.BadSignature as error:
        raise Forbidden(
            "This link has expired, has been used, or is for another delegate. "
            "Ask for another on your account page."
        ) from error


@global_lock()
def move(delegate: Delegate, link: str) -> None:
    delegate.refresh_from_db()
    _require_available(delegate, email := address_in(delegate, link))
    for removed in Delegate.objects.filter(email__iexact=email, is_active=False):
        removed.email = f"delegate-{removed.pk}@removed.invalid"
        removed.save(update_fields=["email"])
    former, delegate.email = delegate.email, email
    delegate.save(update_fields=["email"])
    sealed = {"before": former, "after": email}
    audit_log.record(delegate, "delegate.readdressed", f"delegate {delegate.pk}", sealed=sealed)
    body = f"You now log in as {email}. If you did not do this, have a colleague remove that login."
    mail.write([former], "Your address has changed", body)


def follow_new_password(delegate: Delegate, *, revoke_tokens: bool) -> str:
    """Lift any lockout, and mail the delegate what has and has not changed. Returns those words."""
    lift_lockout(username=delegate.email.lower())
    live = tokens.live_tokens().filter(delegate=delegate).count()
    words = "Your password is changed, and your other sessions have ended."
    if live and revoke_tokens:
        tokens.revoke_all(delegate)
        words += " Your API tokens are revoked."
    elif live:
        words += (
            " Your API tokens still work: revoke on your account page any that may have leaked."
        )
    mail.write([delegate.email], "Your password is changed", words, "/account/")
    return words
