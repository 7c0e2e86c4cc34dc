"""The hash-chained log of acts, and the lock that puts acts in one order."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from consortium.members.models import AuditEntry, Delegate
from consortium.spec.errors import Conflict
from consortium.spec.records import canonical_json, digest_of

GENESIS = "0" * 64
_ADVISORY_LOCK = 0x4C4D43


@contextmanager
def one_act_at_a_time() -> Iterator[None]:
    """A transaction that no other act overlaps. It nests, and works as a decorator too.

    People act slowly, so one lock costs nothing, and whatever an act has checked stays true until
    it commits. Enter it before locking any row, and never wait for the network inside it.
    """
    with transaction.atomic():
        # On SQLite every transaction already holds the only write lock.
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
        yield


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


def _commitment(sealed: dict[str, Any] | None) -> str:
    return digest_of(canonical_json(sealed)) if sealed else ""


def _as_stored(values: dict[str, Any]) -> dict[str, Any]:
    """PostgreSQL respells large floats, which would change a digest: store them as integers."""

    def number(text: str) -> float:
        value = float(text)
        return int(value) if value.is_integer() else value

    return json.loads(json.dumps(values, default=str), parse_float=number)


@one_act_at_a_time()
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
    hidden = _as_stored(sealed | {"salt": secrets.token_hex(16)}) if sealed else None
    entry = AuditEntry(
        number=last.number + 1 if last else 1,
        at=timezone.now(),
        actor=actor.organisation.slug if actor else "",
        act=act,
        subject=subject[:200],
        details=_as_stored(details),
        sealed=hidden,
        commitment=_commitment(hidden),
        previous=last.digest if last else GENESIS,
    )
    entry.digest = digest_of(canonical_json(public_fields(entry)))
    entry.save(force_insert=True)
    return entry


def check_chain() -> tuple[int, str]:
    """The number of entries and the last digest, or a refusal that names the first break."""
    count, previous = 0, GENESIS
    for count, entry in enumerate(AuditEntry.objects.order_by("number").iterator(), start=1):
        if entry.number != count or entry.previous != previous:
            raise Conflict(f"The audit log is broken: entry {count} is missing or was replaced.")
        intact = entry.digest == digest_of(canonical_json(public_fields(entry)))
        if not intact or entry.commitment != _commitment(entry.sealed):
            raise Conflict(f"The audit log is broken: entry {count} has been altered.")
        previous = entry.digest
    return count, previous
