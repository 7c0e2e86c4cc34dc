"""Faults of the server's own. None may cost a run an attempt, or any of its work."""

import os
import resource
import signal
import time

import psutil
from django.conf import settings
from django.utils import timezone

from benchmarks.faults.world import World
from benchmarks.support import slow_readers as readers
from consortium.core import blobs, storage
from consortium.members import mail
from consortium.members.models import Retry
from consortium.runs.execution import attempts
from consortium.runs.models import Attempt, Submission
from tests.support.servers.deployment import Deployment


def site_outages(world: World) -> None:
    """Three in a row, each longer than a lease. The run lasts into the third."""
    victim = world.victim(training=True)
    with world.sparing():
        for _ in range(2):
            _outage(world)
        victim.go_on()
        _outage(world)


def _outage(world: World) -> None:
    """gunicorn is killed or frozen, or the database is stopped. The tick goes on."""
    site, postgres = world.site, world.site.postgres
    ways = [
        (site.kill_web, site.start_web),
        (lambda: _signal_web(site, signal.SIGSTOP), lambda: _signal_web(site, signal.SIGCONT)),
        *([(postgres.stop, postgres.start)] if postgres else []),
    ]
    stop, start = world.draw.choice(ways)
    stop()
    time.sleep(world.draw.uniform(1.1, 1.5) * settings.LEASE_SECONDS)
    start()
    world.hear_from_workers()


def storage_unwritable(world: World) -> None:
    """The site can write no byte to any file: a file size limit of zero."""
    victim = world.victim(training=True)
    limit, unlimited = resource.RLIMIT_FSIZE, resource.RLIM_INFINITY
    masters = [psutil.Process(pool.process.pid) for pool in world.site.pools.values()]
    processes = [child for master in masters for child in master.children()]
    with world.sparing():
        for process in processes:
            process.rlimit(limit, (0, unlimited))
        victim.go_on()
        _until_the_operator_is_told(world)
        ready = world.api.get(f"{world.site.url}/readyz")
        assert ready.status_code == 503, "A site that cannot write is not ready."
        for process in processes:
            process.rlimit(limit, (unlimited, unlimited))


def stored_file_missing(world: World) -> None:
    """The test items that a run under way is to be graded against."""
    victim = world.victim(training=True)
    digest = victim.attempt.run.task.spec.snapshots.test
    content = blobs.read(digest)
    with world.sparing():
        storage.delete(blobs.name_of(digest))
        victim.go_on()
        _until_the_operator_is_told(world)
        blobs.store(content)


def _until_the_operator_is_told(world: World) -> None:
    """And then for a time that may or may not outlast the server's patience."""
    told = Retry.objects.filter(work=attempts.SERVING, due_at__gte=timezone.now())
    world.wait(told.exists, "the operator to be told")
    world.pause(2 * settings.LEASE_SECONDS)


def mail_and_hub_silent(world: World) -> None:
    """While the tick waits for both, a frozen worker's lease must still end on time."""
    victim = world.victim(training=True)
    world.hub.silent = world.postbox.silent = True
    mail.write([world.vendor.email], "A letter to wait for", "")
    unchecked = Submission.objects.filter(pk=world.submit(), state="checking")
    assert unchecked.exists()
    victim.worker.process.send_signal(signal.SIGSTOP)
    try:
        ended = world.ended(victim.attempt)
    finally:
        victim.worker.process.send_signal(signal.SIGCONT)
    world.leases_late_by.append((ended.ended_at - ended.lease_until).total_seconds())
    world.hub.recover()
    world.postbox.silent = False
    world.wait(lambda: not unchecked.exists(), "the model to be checked")


def slow_readers(world: World) -> None:
    """Fifty downloads that stall for two leases."""
    path, victim = world.large_bundle, world.victim()
    with world.sparing(), readers.slow_readers(world.site.port, path, 50):
        time.sleep(settings.LEASE_SECONDS)
        beat = Attempt.objects.get(pk=victim.attempt.pk).lease_until
        time.sleep(settings.LEASE_SECONDS)
        attempt = Attempt.objects.get(pk=victim.attempt.pk)
        assert attempt.outcome == "done" or attempt.lease_until > beat, "No heartbeat got through."


def _signal_web(site: Deployment, number: int) -> None:
    for pool in site.pools.values():
        os.killpg(pool.process.pid, number)
