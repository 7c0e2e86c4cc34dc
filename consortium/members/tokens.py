"""Bearer tokens. Only a token's digest is stored; its 256 random bits need no slow hash."""

import secrets
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log, roles
from consortium.members.models import ApiToken, Delegate
from consortium.spec.errors import Forbidden, Refusal
from consortium.spec.records import digest_of

MOST_TOKENS = 20


def token_digest(secret: str) -> str:
    return digest_of(secret.encode(errors="replace"))


def mint(prefix: str) -> tuple[str, str]:
    """A new secret and its digest. The prefix lets people and scanners tell what has leaked."""
    secret = f"{prefix}_{secrets.token_urlsafe(32)}"
    return secret, token_digest(secret)


def live_tokens() -> QuerySet[ApiToken]:
    unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
    return ApiToken.objects.filter(unexpired, revoked_at=None, delegate__is_active=True)


@global_lock()
def issue(
    delegate: Delegate, name: str, days: int | None = None, *, submit_only: bool = False
) -> str:
    if live_tokens().filter(delegate=delegate).count() >= MOST_TOKENS:
        raise Refusal(f"You already hold {MOST_TOKENS} tokens. Revoke one first.")
    secret, digest = mint("lmc")
    expires_at = timezone.now() + timedelta(days=days) if days else None
    token = delegate.tokens.create(
        name=name, digest=digest, expires_at=expires_at, submit_only=submit_only
    )
    audit_log.record(delegate, "token.issued", f"token {token.pk}")
    return secret


@global_lock()
def revoke(delegate: Delegate, token: ApiToken) -> None:
    if token.delegate_id != delegate.pk:
        raise Forbidden("Only its holder can revoke a token.")
    if token != delegate.acting_through:
        roles.require_all_rights(delegate)
    if (live := ApiToken.objects.filter(pk=token.pk, revoked_at=None)).exists():
        live.update(revoked_at=timezone.now())
        audit_log.record(delegate, "token.revoked", f"token {token.pk}")


@global_lock()
def revoke_all(delegate: Delegate) -> None:
    for token in live_tokens().filter(delegate=delegate):
        revoke(delegate, token)


def authenticate(secret: str) -> Delegate | None:
    tokens = live_tokens().select_related("delegate__organisation")
    if (token := tokens.filter(digest=token_digest(secret)).first()) is None:
        return None
    token.delegate.acting_through = token
    return token.delegate
