"""Running acts at the same moment, each on its own database connection."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from consortium.spec.errors import Refusal


def at_once(*acts):
    """Each act's value, or the refusal that it raised. Needs the `transactional_db` fixture."""
    start = threading.Barrier(len(acts))

    def attempt(act):
        try:
            start.wait()
            return act()
        except Refusal as refusal:
            return refusal
        finally:
            connection.close()

    with ThreadPoolExecutor(len(acts)) as pool:
        return list(pool.map(attempt, acts))
