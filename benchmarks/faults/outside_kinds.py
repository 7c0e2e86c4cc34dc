"""What befalls workers in a batch queue or on spot machines, and the proxy that they come by."""

import io
import time
from contextlib import suppress

import psutil
from django.conf import settings
from django.db.models import Sum

from benchmarks.faults.world import OUTSIDE, Victim, World
from consortium.core import storage
from consortium.runs.execution import checkpoints
from consortium.runs.models import Attempt
from consortium.runs.scheduler import routing
from tests.support.stand_ins import braked_worker


def preempted(world: World) -> None:
    """As Slurm does it: SIGTERM to every process of the job, whose disk is then wiped."""
    victim = world.victim(training=True, outside=True)
    step = braked_worker.steps_taken(victim.worker.home)[-1][1] + 1
    _terminate(world, victim)
    world.replace_machine(victim.worker)
    world.expect_resumed(victim, step)


def machine_vanished(world: World) -> None:
    """With no warning, and for good. Another comes in its place."""
    victim = world.victim(training=True, outside=True)
    step = world.checkpoint_of(victim)
    victim.worker.kill()
    world.expect_gone(victim.child.pid)
    world.replace_machine(victim.worker)
    world.expect_resumed(victim, step)


def checkpoint_damaged(world: World) -> None:
    """In the server's storage, when the machine that wrote it has gone. The run starts again."""
    victim = world.victim(training=True, outside=True)
    world.checkpoint_of(victim)
    victim.worker.kill()
    world.expect_gone(victim.child.pid)
    name = f"{checkpoints.FOLDER}{victim.attempt.pk}"
    content = bytearray(b"".join(storage.read(name)))
    content[len(content) // 2] ^= 1
    storage.write(name, io.BytesIO(content))
    world.replace_machine(victim.worker)
    world.ended(victim.attempt)


def short_jobs(world: World) -> None:
    """A job reaches its time limit in the middle of a run, or does one run at most."""
    victim = world.victim(outside=True)
    worker = victim.worker
    _terminate(world, victim)
    limits = ("--max-hours", "0.006"), ("--max-runs", "1", "--exit-when-idle", "3")
    world.replace_machine(worker, *(limit := world.draw.choice(limits)))
    if "--max-hours" in limit:
        braked_worker.set_brake(worker.home, world.draw.uniform(0.1, 0.7))
    world.submit()
    assert worker.process.wait(300) == 0, "At a limit, a worker must exit with status 0."
    world.replace_machine(worker)


def proxy_outages(world: World) -> None:
    """As many as a run has attempts, each longer than a lease. The inside worker is still heard."""
    for _ in range(settings.MAX_ATTEMPTS):
        victim = world.victim(outside=True)
        cut_off = list(routing.open_attempts().filter(device__worker__name__in=OUTSIDE))
        runs = world.runs().filter(pk__in=[attempt.run_id for attempt in cut_off])
        before = runs.aggregate(faults=Sum("faults"))["faults"]
        world.proxy.down = True
        world.ended(victim.attempt)
        time.sleep(world.draw.uniform(0, 2))
        world.proxy.down = False
        world.hear_from_workers()
        charged = Attempt.objects.filter(pk__in=[each.pk for each in cut_off], outcome="lost")
        unfinished = runs.exclude(state="done").aggregate(faults=Sum("faults", default=0))
        if charged.filter(excused=False).exists() or unfinished["faults"] > before:
            world.set_back.append(f"{victim.attempt}: an outage of the proxy was charged")


def _terminate(world: World, victim: Victim) -> None:
    parent = psutil.Process(victim.worker.process.pid)
    for process in (*parent.children(), parent):
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    assert victim.worker.process.wait(120) == 0, "A pre-empted worker must exit with status 0."
    world.expect_gone(victim.child.pid)
