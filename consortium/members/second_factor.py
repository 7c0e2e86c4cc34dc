"""A delegate's second factor: codes from an authenticator app, and recovery codes.

django-otp checks the codes. It takes each only once, and doubles a wait after every wrong one.
"""

import math

from django.db import transaction
from django.utils import timezone
from django_otp.models import Device
from django_otp.plugins.otp_static.models import StaticDevice, StaticToken
from django_otp.plugins.otp_totp.models import TOTPDevice

from consortium.core.lock import global_lock
from consortium.members import audit_log, mail
from consortium.members.models import Delegate
from consortium.spec.errors import Conflict, Forbidden, Refusal

RECOVERY_CODES = 10
APP_DIGITS = 6


@global_lock()
def begin(delegate: Delegate) -> TOTPDevice:
    """The secret for the app. It stays the same, and guards nothing, until `turn_on`."""
    delegate.refresh_from_db()
    if delegate.second_factor_since:
        raise Conflict("Your second factor is already on.")
    return TOTPDevice.objects.get_or_create(user=delegate, name="app", confirmed=False)[0]


def turn_on(delegate: Delegate, code: str) -> list[str]:
    """Once the app has given a right code. Returns the recovery codes."""
    device = begin(delegate)
    _check(TOTPDevice, delegate, _plain(code))
    with global_lock():
        TOTPDevice.objects.filter(pk=device.pk).update(confirmed=True)
        delegate.second_factor_since = timezone.now()
        delegate.save(update_fields=["second_factor_since"])
        _tell(delegate, "Your second factor is on", "Logging in now takes a code from your app.")
        return _new_recovery_codes(delegate)


def verify(delegate: Delegate, code: str) -> None:
    """Spend a code of either kind, or refuse. Call it outside any transaction, which would take
    the count of wrong codes back with the refusal."""
    code = _plain(code)
    if len(code) <= APP_DIGITS:
        _check(TOTPDevice, delegate, code)
        return
    _check(StaticDevice, delegate, code)
    _tell(delegate, "A recovery code was used", f"You have {codes_left(delegate)} left.")


def _plain(code: str) -> str:
    return "".join(code.replace("-", " ").lower().split())


def _check(kind: type[Device], delegate: Delegate, code: str) -> None:
    with transaction.atomic():
        device = kind.objects.select_for_update().filter(user=delegate).first()
        if device is None:
            raise Conflict("You have no second factor.")
        allowed, wait = device.verify_is_allowed()
        if allowed and device.verify_token(code):
            return
    if not allowed:
        seconds = math.ceil((wait["locked_until"] - timezone.now()).total_seconds())
        raise Refusal(f"The last code was wrong, so the next can be tried in {seconds} s.")
    raise Refusal("That code is wrong, or has been used. Try the next one.")


def codes_left(delegate: Delegate) -> int:
    return StaticToken.objects.filter(device__user=delegate).count()


def renew_recovery_codes(delegate: Delegate, code: str) -> list[str]:
    verify(delegate, code)
    with global_lock():
        _tell(delegate, "You have new recovery codes", "The earlier ones no longer work.")
        return _new_recovery_codes(delegate)


def _new_recovery_codes(delegate: Delegate) -> list[str]:
    StaticDevice.objects.filter(user=delegate).delete()
    device = StaticDevice.objects.create(user=delegate, name="recovery")
    codes = [StaticToken.random_token() for _ in range(RECOVERY_CODES)]
    StaticToken.objects.bulk_create(StaticToken(device=device, token=code) for code in codes)
    return [f"{code[:4]}-{code[4:]}" for code in codes]


def turn_off(delegate: Delegate, code: str) -> None:
    verify(delegate, code)
    with global_lock():
        forget(delegate)
        _tell(delegate, "Your second factor is off", "Your password alone now logs you in.")


@global_lock()
def reset(delegate: Delegate, reason: str) -> None:
    """The operator's cure for a delegate who has lost both the app and the recovery codes."""
    if not delegate.second_factor_since:
        raise Conflict(f"{delegate.email} has no second factor.")
    if not (reason := reason.strip()):
        raise Refusal("Give a reason. It goes into the public audit log.")
    forget(delegate)
    audit_log.record(None, "operator.reset_second_factor", f"delegate {delegate.pk}", reason=reason)
    news = f"The operator has turned off the second factor of {delegate}"
    mail.notify([delegate.organisation], news, reason, "/account/")


def forget(delegate: Delegate) -> None:
    for kind in (TOTPDevice, StaticDevice):
        kind.objects.filter(user=delegate).delete()
    delegate.second_factor_since = None
    delegate.save(update_fields=["second_factor_since"])


def require_of_voter(delegate: Delegate) -> None:
    """Every session that is still open has passed the second factor. An older token has not."""
    rule = "The bylaws require a second factor of voters"
    if not (since := delegate.second_factor_since):
        raise Forbidden(f"{rule}. Set one up on your account page.")
    if delegate.acting_through and delegate.acting_through.created_at < since:
        raise Forbidden(f"{rule}, and this token was made without one. Make a new token.")


def _tell(delegate: Delegate, subject: str, body: str) -> None:
    """By mail alone: the public log would show an attacker whose password is enough."""
    body += " If this was not you, reset your password at once."
    mail.write([delegate.email], subject, body, "/account/")
