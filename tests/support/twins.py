"""Playing several futures of one site, with the same clock and the same luck in each."""

import random
from contextlib import contextmanager
from datetime import datetime, timedelta
from unittest import mock

from django.core.cache import caches
from django.db import connection, transaction
from django.utils import timezone

from consortium.results.models import Audit
from consortium.runs.models import Attempt, Run


class Fate:
    """Time stands still, and the system's random bytes repeat, from one `step` to the next."""

    def __init__(self):
        self.start = self.now = timezone.now()
        self.luck = random.Random()

    def step(self, name, seconds=None):
        self.luck.seed(name)
        if seconds is not None:
            self.now = self.start + timedelta(seconds=seconds)

    @contextmanager
    def future(self):
        """Whatever happens inside is undone."""
        for cache in caches.all():
            cache.clear()
        with transaction.atomic():
            yield
            transaction.set_rollback(True)


@contextmanager
def fixed_fate():
    fate = Fate()

    class Stopped(datetime):
        @classmethod
        def now(cls, tz=None):
            return fate.now

    with (
        mock.patch.object(timezone, "datetime", Stopped),
        mock.patch("os.urandom", fate.luck.randbytes),
        mock.patch("random._urandom", fate.luck.randbytes),
        mock.patch("django_otp.util.urandom", fate.luck.randbytes),
    ):
        yield fate


def number_on_from(number):
    """The serial numbers of runs, attempts and audits count all that the queue has ever had."""
    statement = {
        "sqlite": "UPDATE sqlite_sequence SET seq = %(number)s WHERE name = %(table)s",
        "postgresql": "SELECT setval(pg_get_serial_sequence(%(table)s, 'id'), %(number)s)",
    }[connection.vendor]
    with connection.cursor() as cursor:
        for model in (Run, Attempt, Audit):
            cursor.execute(statement, {"number": number, "table": model._meta.db_table})
