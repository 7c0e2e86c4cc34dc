"""The faults. Each is injected, and whatever it broke is started again, before the next."""

import resource
import signal
from collections.abc import Callable
from contextlib import suppress

import psutil
from django.conf import settings
from django.db import transaction
from kombu import Connection, Queue

from benchmarks.faults import outside_kinds, poison, server_kinds
from benchmarks.faults.world import World
from consortium.runs.models import Attempt, Device, Run, Submission
from consortium.runs.scheduler import broker, routing
from consortium.spec.queue import queue_of
from tests.support import factories
from tests.support.stand_ins import braked_worker


def broker_down_at_submission(world: World) -> None:
    world.site.redis.kill()
    world.submit()
    world.pause(4)
    world.site.redis.start()


def broker_emptied(world: World) -> None:
    """Redis restarts empty; the embedded broker has its queues purged."""
    world.victim()
    if world.site.redis:
        world.site.redis.kill()
        world.pause(3)
        world.site.redis.start()
        return
    with Connection(world.site.broker) as connection:
        for device in Device.objects.all():
            Queue(queue_of(device.machine))(connection.default_channel).purge()


def child_killed(world: World) -> None:
    victim = world.victim(training=True)
    with suppress(psutil.NoSuchProcess):
        victim.child.kill()
    world.ended(victim.attempt)


def worker_killed(world: World) -> None:
    victim = world.victim()
    world.kill_worker(victim)
    world.ended(victim.attempt)


def worker_drained(world: World) -> None:
    victim = world.victim()
    victim.worker.process.terminate()
    assert victim.worker.process.wait(120) == 0, "A drained worker must exit with status 0."
    world.expect_gone(victim.child.pid)
    victim.worker.start()


def message_repeated(world: World) -> None:
    """Every device hears, twice, of a run that is under way and of one that is done."""
    runs = [world.victim().attempt.run_id, world.runs().filter(state="done").latest("pk").pk]
    for run in 2 * runs:
        devices = list(Device.objects.all())
        for device in devices:
            device.offer_id = run
        broker.announce(devices)


def visibility_timeout(world: World) -> None:
    """Redis is made to deliver again whatever is unacknowledged, as when its timeout passes."""
    world.victim()
    with Connection(world.site.broker, transport_options={"visibility_timeout": 0}) as connection:
        connection.default_channel.qos.restore_visible(num=100, interval=1)


def late_report(world: World) -> None:
    """A worker is frozen while its child finishes, and thawed once another has done the run."""
    victim = world.victim(training=True)
    run = Run.objects.filter(pk=victim.attempt.run_id)
    victim.worker.process.send_signal(signal.SIGSTOP)
    victim.go_on()
    try:
        world.wait(run.filter(state__in=["done", "failed"]).exists, "another worker to finish")
        world.wait((victim.folder / "report.json").exists, "the frozen worker's child to finish")
        before, said = run.values().get(), len(victim.worker.output())
    finally:
        victim.worker.process.send_signal(signal.SIGCONT)
    world.wait(lambda: "Left the run" in victim.worker.output()[said:], "the report to be refused")
    assert run.values().get() == before, "A late report changed a finished run."


def run_kills_its_worker(world: World) -> None:
    """Whichever worker takes one run is killed, until the run stops at the attempt cap."""
    world.finish()
    for worker in world.workers.values():
        braked_worker.set_brake(worker.home, 0)
    submission = world.submit()
    run = Run.objects.filter(submissions=submission).earliest("pk")
    taken = routing.open_attempts().filter(run=run)
    world.wait(taken.exclude(log="").exists, "the run's first log")
    failed = Submission.objects.filter(pk=submission, state="failed")
    while (attempt := world.wait(lambda: taken.first() or failed.exists(), "it")) is not True:
        worker = world.workers[attempt.device.worker.name]
        children = psutil.Process(worker.process.pid).children()
        worker.kill()
        for child in children:
            world.expect_gone(child.pid)
        worker.start()
        world.ended(attempt)
    logs = world.api.get(f"submissions/{submission}/logs").json()["items"]
    logs = [each["log"] for each in logs if each["run"] == run.pk]
    assert len(logs) >= settings.MAX_ATTEMPTS and any(logs), logs


def no_worker_fits(world: World) -> None:
    """By another vendor, who reads the page and gives up."""
    vendor = factories.make_delegate(kind="vendor")
    giant = factories.make_model(f"giant/model-{vendor.pk}", parameters=30 * 10**9)
    with transaction.atomic():  # The tick must not see it before it has its runs.
        submission = factories.make_submission(world.suite, giant, vendor)
    page = world.api.get(f"{world.site.url}/submissions/{submission.pk}/").text
    assert "No worker fits" in page, "The page must say that no worker fits."
    cancel = f"submissions/{submission.pk}/cancel"
    world.api.post(cancel, headers=factories.bearer(vendor)).raise_for_status()


def database_restarted(world: World) -> None:
    world.victim()
    with world.sparing():
        world.site.postgres.stop()
        world.pause(1.5 * settings.LEASE_SECONDS)
        world.site.postgres.start()
        world.wait(Run.objects.exists, "the database")


def web_killed_during_upload(world: World) -> None:
    """Of a report or a checkpoint."""
    relay = world.relay
    relay.holding.clear()
    relay.cut.clear()
    relay.upload = world.draw.choice(["report", "checkpoint"])
    relay.armed.set()
    victim = world.victim()
    if relay.upload == "report":
        victim.go_on()
    world.wait(relay.holding.is_set, "an upload")
    with world.sparing():
        world.site.kill_web()
        relay.cut.set()
        world.pause(2)
        world.site.start_web()


def disk_full(world: World) -> None:
    """The worker and its child can write no byte to any file: a file size limit of zero."""
    victim = world.victim()
    limit, unlimited = resource.RLIMIT_FSIZE, resource.RLIM_INFINITY
    resource.prlimit(victim.worker.process.pid, limit, (0, unlimited))
    with suppress(ProcessLookupError):
        resource.prlimit(victim.child.pid, limit, (0, unlimited))
    victim.go_on()
    world.ended(victim.attempt)
    paused = Device.objects.filter(pk=victim.attempt.device_id).exclude(paused="")
    world.wait(paused.exists, "the worker to pause itself")
    resource.prlimit(victim.worker.process.pid, limit, (unlimited, unlimited))


def hub_down(world: World) -> None:
    """It goes down between a model's intake and its download."""
    world.finish()
    for worker in world.workers.values():
        worker.process.send_signal(signal.SIGSTOP)
    try:
        submission = world.submit()
        world.hub.fail(world.draw.choice([429, 503]))
    finally:
        for worker in world.workers.values():
            worker.process.send_signal(signal.SIGCONT)
    delayed = Attempt.objects.filter(run__submissions=submission, outcome=Attempt.Outcome.HUB)
    world.wait(delayed.exists, "a download to fail")
    world.hub.recover()


ANYWHERE = [
    broker_emptied,
    child_killed,
    worker_killed,
    worker_drained,
    message_repeated,
    late_report,
    run_kills_its_worker,
    no_worker_fits,
    web_killed_during_upload,
    disk_full,
    hub_down,
    outside_kinds.preempted,
    outside_kinds.machine_vanished,
    outside_kinds.checkpoint_damaged,
    outside_kinds.short_jobs,
    outside_kinds.proxy_outages,
    server_kinds.site_outages,
    server_kinds.stored_file_missing,
    server_kinds.mail_and_hub_silent,
]
ON_SERVERS = [
    broker_down_at_submission,
    visibility_timeout,
    database_restarted,
    server_kinds.storage_unwritable,
    server_kinds.slow_readers,
    poison.poisoned_rows,
]


def possible(embedded: bool) -> dict[str, Callable[[World], None]]:
    return {fault.__name__: fault for fault in ANYWHERE + ([] if embedded else ON_SERVERS)}
