"""Whether the parts of a consortium answer, and the numbers that an operator watches."""

import math
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from kombu import Connection
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consortium.core import storage
from consortium.members.models import OutboxMail, Retry
from consortium.operations.models import TickStatus
from consortium.results import visibility
from consortium.results.models import Outvoted
from consortium.runs.models import Attempt, QueueState, Run, Submission, Worker
from consortium.runs.scheduler import demand, routing

# Without the others the site still serves, and takes submissions that run when they are back.
ESSENTIAL = ("database", "storage")
# The memory of common GPUs, and of two, four, eight or sixteen of those.
MEMORY_GIB = (16, 24, 32, 40, 48, 80, 96, 140, 160, 192, 320, 640, 1128, 2256, math.inf)


def _database() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def _storage() -> bool:
    storage.probe()
    return True


def _broker() -> bool:
    with Connection(settings.CELERY_BROKER_URL, connect_timeout=2) as broker:
        broker.ensure_connection(max_retries=0)
    return True


def ticking() -> bool:
    recently = timezone.now() - timedelta(seconds=4 * settings.TICK_SECONDS + 120)
    tick = TickStatus.objects.filter(at__gt=recently).first()
    return tick is not None and not tick.failed


def _passes(check: Callable[[], bool]) -> bool:
    try:
        return check()
    except Exception:  # Each client has its own errors, and here they all mean "no".
        return False


def checks() -> dict[str, bool]:
    parts = {"database": _database, "storage": _storage, "broker": _broker, "tick": ticking}
    return {name: _passes(check) for name, check in parts.items()}


def _counted(name: str, meaning: str, rows: QuerySet[Any], by: str) -> Metric:
    family = GaugeMetricFamily(f"consortium_{name}", meaning, labels=[by])
    for label, count in rows.order_by().values_list(by).annotate(Count("pk")):
        family.add_metric([label or "running"], count)
    return family


def _demand(worker: Worker | None) -> Iterator[Metric]:
    """Like a histogram's buckets, each size includes the smaller ones."""
    waiting = list(demand.waiting(worker))
    hours, runs = (
        GaugeMetricFamily(f"consortium_waiting_{name}", meaning, labels=["memory_gib"])
        for name, meaning in {
            "device_hours": "Work that waits, and fits a device or group with this much memory.",
            "runs": "The runs that this work is made of.",
        }.items()
    )
    for size in MEMORY_GIB:
        fitting = [
            each for each in waiting if (each.memory_bytes or math.inf) <= size * routing.GIB
        ]
        label = [str(size) if size < math.inf else "+Inf"]
        hours.add_metric(label, sum(each.device_seconds for each in fitting) / 3600)
        runs.add_metric(label, len(fitting))
    yield from (hours, runs)


class Metrics(Collector):
    """Read from the database at each scrape, so that every web process gives the same answer.

    For a `worker`, the waiting work is only what it would be given.
    """

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker

    def collect(self) -> Iterator[Metric]:
        yield from _demand(self.worker)
        outvoted = Outvoted.objects.filter(worker__revoked_at=None)
        yield _counted("runs", "Runs.", Run.objects.all(), "state")
        yield _counted("submissions", "Submissions.", Submission.objects.all(), "state")
        yield _counted("attempts", "Attempts at runs.", Attempt.objects.all(), "outcome")
        yield _counted("setbacks", "Rows whose work is put off.", Retry.objects.all(), "work")
        yield _counted("outvoted", "Disputes that a worker lost.", outvoted, "worker__name")
        now, tick = timezone.now(), TickStatus.objects.first()
        # With one worker, audits wait for good.
        queued = Run.objects.filter(state=Run.State.QUEUED, original=None)
        oldest = queued.aggregate(at=Min("created_at", default=now))["at"]
        gauges = {
            "published_results": ("Published results.", visibility.published().count()),
            "longest_wait_seconds": (
                "Age of the oldest queued run, audits aside.",
                (now - oldest).total_seconds(),
            ),
            "devices": (
                "Devices that are present.",
                routing.present_devices().filter(on_demand=False).count(),
            ),
            "queue_paused": ("1 while it is paused.", QueueState.read().paused_at is not None),
            "unsent_letters": ("Mail that waits to be sent.", OutboxMail.objects.count()),
            "tick_timestamp_seconds": (
                "When the tick last ran.",
                tick and tick.at.timestamp(),
            ),
            "tick_failed_steps": (
                "Steps that failed in it.",
                tick and len(tick.failed),
            ),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"consortium_{name}", meaning, value=float(value or 0))
