"""The lock that puts all acts in one order."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import OperationalError, connection, transaction

from consortium.spec.errors import Unavailable

LONGEST_WAIT_SECONDS = 10
_ADVISORY_LOCK = 0x4C4D43
_LOCK_NOT_AVAILABLE = "55P03"


class Busy(Unavailable):
    code = "busy"


@contextmanager
def global_lock() -> Iterator[None]:
    """A transaction that no other act overlaps. It nests, and works as a decorator too.

    Whatever an act has checked stays true until it commits. Everyone else waits meanwhile, so only
    checks and writes belong inside: no storage, network or arithmetic. Enter it before locking any
    row. Raises `Busy` if its turn does not come soon.
    """
    try:
        with transaction.atomic():
            # On SQLite every transaction already holds the only write lock, with its own timeout.
            if connection.vendor == "postgresql":
                with connection.cursor() as cursor:
                    cursor.execute(
                        "SELECT set_config('lock_timeout', %s, true), pg_advisory_xact_lock(%s)",
                        [f"{LONGEST_WAIT_SECONDS}s", _ADVISORY_LOCK],
                    )
            yield
    except OperationalError as error:
        timed_out = getattr(error.__cause__, "pgcode", None) == _LOCK_NOT_AVAILABLE
        if timed_out or str(error) == "database is locked":
            raise Busy("The site is busy, and nothing was changed. Try again shortly.") from error
        raise
