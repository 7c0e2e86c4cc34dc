"""Periodic work, a row at a time. A row that fails is put off, and holds up no other.

retries.each_act("Publishing a result", due, publish)    # checks and writes, under the lock
retries.each("Judging an audit", ready, judge)           # slow work, which locks for itself
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.utils import timezone

from consortium.core.lock import Busy, global_lock
from consortium.members.models import Retry
from consortium.spec.errors import Refusal

logger = logging.getLogger(__name__)
Row = TypeVar("Row", bound=Model)

SHORTEST_DELAY = timedelta(seconds=5)
LONGEST_DELAY = timedelta(minutes=10)
# Work that has been due for this long, and has not failed again, is no longer wanted.
FORGOTTEN_AFTER = timedelta(minutes=15)


def each(
    work: str,
    rows: QuerySet[Row, Any],
    do: Callable[[Row], object],
    *,
    most: int | None = None,
    within: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> list[Exception]:
    """Do the work for `most` of the rows that are not put off, in order, and give their errors.

    Each row is read only when its turn comes, and only if it is still among `rows`. So one that
    cannot even be read fails alone. With no rows, this is one query.
    """
    keys = dict.fromkeys(rows.values_list("pk", flat=True))
    if not keys:
        return []
    due_at = dict(Retry.objects.filter(work=work).values_list("subject", "due_at"))
    now, errors = timezone.now(), []
    subjects = ((key, f"{rows.model._meta.verbose_name} {key}") for key in keys)
    for key, subject in [pair for pair in subjects if due_at.get(pair[1], now) <= now][:most]:
        try:
            with within():
                if row := rows.filter(pk=key).first():
                    do(row)
        except Busy:
            raise  # It is no fault of this row's, and the next would wait as long.
        except Exception as error:
            note(work, subject, error)
            errors.append(error)
        else:
            if subject in due_at:
                clear(work, subject)
    return errors


def each_act(work: str, rows: QuerySet[Row, Any], do: Callable[[Row], object]) -> list[Exception]:
    """`each`, with every row read and handled in an act of its own."""
    return each(work, rows, do, within=global_lock)


def note(work: str, subject: str, error: Exception) -> Retry:
    """Tell the operator. The first failure may be a hiccup; each further one doubles the delay."""
    expected = isinstance(error, Refusal)
    cause = str(error) if expected else repr(error)
    facts = {"work": work, "subject": subject, "cause": cause}
    logger.error("work was put off", extra=facts, exc_info=None if expected else error)
    retry = Retry.objects.get_or_create(work=work, subject=subject)[0]
    delay = SHORTEST_DELAY * 2 ** min(retry.failures - 1, 20) if retry.failures else timedelta()
    retry.due_at = timezone.now() + min(delay, LONGEST_DELAY)
    retry.failures += 1
    retry.cause = "".join(c if c.isprintable() else " " for c in cause[:1000])
    Retry.objects.filter(pk=retry.pk).update(
        due_at=retry.due_at, failures=retry.failures, cause=retry.cause
    )
    return retry


def clear(work: str, subject: str) -> None:
    Retry.objects.filter(work=work, subject=subject).delete()


def forget_unwanted() -> None:
    """Such as that of a submission which has since been cancelled."""
    Retry.objects.filter(due_at__lt=timezone.now() - FORGOTTEN_AFTER).delete()
