"""The hash-chained log of acts."""

import json
import secrets
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members.models import AuditEntry, Delegate
from consortium.spec.errors import Conflict
from consortium.spec.records import canonical_json, digest_of

GENESIS = "0" * 64


def public_fields(entry: AuditEntry) -> dict[str, Any]:
    """All that an entry's digest covers, so that anyone can check the chain."""
    return {
        "number": entry.number,
        "at": entry.at.isoformat(timespec="microseconds"),
        "actor": entry.actor,
        "act": entry.act,
        "subject": entry.subject,
        "details": entry.details,
        "commitment": entry.commitment,
        "previous": entry.previous,
    }


def salted(sealed: dict[str, Any]) -> dict[str, Any]:
    """As an entry keeps it. Salting twice changes nothing, so it can be done ahead of the entry."""
    return _as_stored({"salt": secrets.token_hex(16)} | sealed)


def commitment(sealed: dict[str, Any] | None) -> str:
    return digest_of(canonical_json(sealed)) if sealed else ""


def _as_stored(values: dict[str, Any]) -> dict[str, Any]:
    """PostgreSQL respells large floats, which would change a digest: store them as integers."""

    def number(text: str) -> float:
        value = float(text)
        return int(value) if value.is_integer() else value

    return json.loads(json.dumps(values, default=str), parse_float=number)


@global_lock()
def record(
    actor: Delegate | None,
    act: str,
    subject: str,
    /,
    *,
    sealed: dict[str, Any] | None = None,
    **details: Any,
) -> AuditEntry:
    """Append an act in the caller's transaction. All but `sealed` is public at once."""
    last = AuditEntry.objects.order_by("number").last()
    hidden = salted(sealed) if sealed else None
    entry = AuditEntry(
        number=last.number + 1 if last else 1,
        at=timezone.now(),
        actor=actor.organisation.slug if actor else "",
        act=act,
        subject=subject[:200],
        details=_as_stored(details),
        sealed=hidden,
        commitment=commitment(hidden),
        previous=last.digest if last else GENESIS,
    )
    entry.digest = digest_of(canonical_json(public_fields(entry)))
    entry.save(force_insert=True)
    return entry


def entries(topic: str = "", organisation: str = "", subject: str = "") -> QuerySet[AuditEntry]:
    """Oldest first, without what they seal. An act's topic is its first word, such as `vote`."""
    chosen = AuditEntry.objects.defer("sealed").order_by("number")
    if topic:
        chosen = chosen.filter(act__startswith=f"{topic}.")
    if organisation:
        chosen = chosen.filter(Q(actor=organisation) | Q(subject=organisation))
    return chosen.filter(subject=subject) if subject else chosen


def check_chain() -> tuple[int, str]:
    """The number of entries and the last digest, or a refusal that names the first break."""
    count, previous = 0, GENESIS
    for count, entry in enumerate(AuditEntry.objects.order_by("number").iterator(), start=1):
        if entry.number != count or entry.previous != previous:
            raise Conflict(f"The audit log is broken: entry {count} is missing or was replaced.")
        intact = entry.digest == digest_of(canonical_json(public_fields(entry)))
        if not intact or entry.commitment != commitment(entry.sealed):
            raise Conflict(f"The audit log is broken: entry {count} has been altered.")
        previous = entry.digest
    return count, previous
