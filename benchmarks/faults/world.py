"""The consortium that the faults are injected into, with a vendor who keeps it supplied.

Every model is the reference's weights under another name. The reference runs before the first
fault, so its outputs are what every later run must give.

One worker is inside, on the broker. Two are outside, with no broker, behind a proxy of their own.
A run that is to meet a fault is held by a brake until it has, so no machine is too fast for that.
"""

import random
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx2
import psutil
from django.db import Error, connection
from django.db.models import QuerySet
from django.utils import timezone

from benchmarks.faults.relay import Relay
from benchmarks.support import slow_readers
from consortium.runs.execution import workers
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import Attempt, Device, Run, Submission
from consortium.runs.scheduler import routing
from tests.support import factories
from tests.support.servers.deployment import Deployment, WorkerProcess
from tests.support.servers.services import gone, wait_until
from tests.support.servers.stack import tiny_files
from tests.support.stand_ins import braked_worker
from tests.support.stand_ins.hub import Hub
from tests.support.stand_ins.mail_server import Postbox

QUOTA = 1000
OUTSIDE = ("cluster", "spot")
RESUMED = ("Resuming from a checkpoint", "Found the report")


@dataclass
class Victim:
    attempt: Attempt
    worker: WorkerProcess
    child: psutil.Process
    folder: Path

    def go_on(self) -> None:
        braked_worker.release_brake(self.worker.home)


class World:
    def __init__(
        self,
        site: Deployment,
        hub: Hub,
        postbox: Postbox,
        relay: Relay,
        proxy: Relay,
        draw: random.Random,
        tasks: int,
    ) -> None:
        self.site, self.hub, self.relay, self.proxy, self.draw = site, hub, relay, proxy, draw
        self.submitted: list[str] = []
        self.orphans: list[int] = []
        self.postbox, self.retries = postbox, 0
        self.set_back: list[str] = []
        self.repeated: list[str] = []
        self.leases_late_by: list[float] = []
        factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0, submission_quota=QUOTA)
        self.vendor = factories.make_delegate(kind="vendor")
        headers = factories.bearer(self.vendor) | {"Connection": "close"}
        self.api = httpx2.Client(base_url=f"{site.url}/api/v1/", headers=headers, timeout=120)
        self.workers = {
            name: site.start_worker(
                *(name, workers.enrol(name)[1], (proxy if name in OUTSIDE else relay).url),
                *("--drain-seconds", "1"),
                polls=name in OUTSIDE,
                module=braked_worker.MODULE,
            )
            for name in ("inside", *OUTSIDE)
        }
        hub.add_model("acme/reference", tiny_files())
        optimiser = factories.make_protocol().spec.optimiser.to_json() | {"learning_rate": 0.01}
        self.suite = factories.make_suite(
            tasks=[factories.make_task(train=160, schedule="five_epochs") for _ in range(tasks)],
            protocol=factories.make_protocol(optimiser=optimiser),
            reference=intake.pin(parse_name("acme/reference")),
            reference_skill=None,
        )
        self.finish()

    @cached_property
    def large_bundle(self) -> str:
        return slow_readers.large_bundle()

    def runs(self) -> QuerySet[Run]:
        """Some faults bring rows of their own, on other suite versions."""
        return Run.objects.filter(task__in=self.suite.ordered_tasks())

    @contextmanager
    def sparing(self) -> Iterator[None]:
        """Around a fault of the server. The runs under way must finish where they are, uncharged.

        An attempt that follows one of theirs must find its work, and not begin again.
        """
        spared = list(routing.open_attempts().filter(run__in=self.runs()))
        yield
        self.release_brakes()
        left = Run.objects.filter(attempts__in=spared, state__in=["queued", "running"])
        self.wait(lambda: not left.exists(), "the runs that were under way to finish")
        for first in spared:
            *earlier, last = first.run.attempts.filter(pk__gte=first.pk).order_by("pk")
            free = all(each.excused or each.outcome == "hub" for each in earlier)
            worked = any(each.fraction for each in earlier)
            resumed = last.device_id == first.device_id and any(
                sign in last.log for sign in RESUMED
            )
            if last.outcome != "done" or not free or (worked and not resumed):
                causes = "; ".join(each.cause for each in (*earlier, last))
                self.set_back.append(f"{first}: {causes}")

    def hear_from_workers(self) -> None:
        heard = Device.objects.filter(worker__name__in=self.workers, seen_at__gt=timezone.now())
        self.wait(
            lambda: heard.values("worker").distinct().count() == len(self.workers),
            "the workers to check in",
        )

    def wait(self, condition: Callable[[], Any], what: str) -> Any:
        def look() -> Any:
            try:
                return condition()
            except Error:  # The database has been restarted.
                connection.close()
                return None

        return wait_until(look, what, seconds=300, pause=0.2)

    def pause(self, longest: float) -> None:
        time.sleep(self.draw.uniform(0, longest))

    def submit(self) -> str:
        name = f"acme/model-{len(self.submitted) + 1}"
        self.hub.add_model(name, tiny_files())
        response = self.api.post("submissions", json={"model": name, "suite": self.suite.slug})
        self.submitted.append(response.raise_for_status().json()["id"])
        return self.submitted[-1]

    def victim(self, *, training: bool = False, outside: bool = False) -> Victim:
        """A child that is held at a random point of its training, or is on its way there.

        New work is submitted as needed.
        """
        held = training or self.draw.random() < 0.5
        names = OUTSIDE if outside else list(self.workers)
        order, share = self.draw.sample(names, len(names)), self.draw.uniform(0.1, 0.7)
        for name in names:
            braked_worker.set_brake(self.workers[name].home, share)
        since = timezone.now()

        def find() -> Victim | None:
            self._retry_failures()
            # The inside worker may have taken all that there was.
            waiting = self.runs().filter(state="queued", original=None)
            at_work = routing.open_attempts().filter(device__worker__name__in=names)
            if not (waiting.exists() or at_work.filter(run__original=None).exists()):
                self.submit()
            for found in filter(None, map(self._at_work, order)):
                is_new = found.attempt.number == 1 and found.attempt.started_at > since
                is_held = braked_worker.held_child(found.worker.home) == found.child.pid
                if is_held or (is_new and not held):
                    return found
            return None

        found = self.wait(find, "a run to be under way")
        self.release_brakes(but=found.worker)
        return found

    def release_brakes(self, but: WorkerProcess | None = None) -> None:
        for worker in self.workers.values():
            if worker is not but:
                braked_worker.release_brake(worker.home)

    def _at_work(self, name: str) -> Victim | None:
        # Not every worker may do an audit, and some faults need another to take over.
        own = routing.open_attempts().filter(device__worker__name=name)
        attempt = own.filter(run__original=None).first()
        worker = self.workers[name]
        with suppress(psutil.Error, OSError, ValueError):
            for child in psutil.Process(worker.process.pid).children() if attempt else ():
                if braked_worker.MODULE in child.cmdline():
                    job = max(worker.home.glob("runs/*/job.json"), key=lambda p: p.stat().st_mtime)
                    # A child that is idle, or of the last model, is no part of this attempt.
                    if job.stat().st_mtime >= attempt.started_at.timestamp() and (
                        attempt.run.model.spec.digest() in " ".join(child.cmdline())
                    ):
                        return Victim(attempt, worker, child, job.parent)
        return None

    def ended(self, attempt: Attempt) -> Attempt:
        closed = Attempt.objects.filter(pk=attempt.pk).exclude(ended_at=None)
        return self.wait(closed.first, f"{attempt} to end")

    def kill_worker(self, victim: Victim) -> None:
        """kill -9 of the parent alone, which its child must not outlive; then start it again."""
        victim.worker.kill()
        self.expect_gone(victim.child.pid)
        victim.worker.start()

    def replace_machine(self, worker: WorkerProcess, *flags: str) -> None:
        """Start a stopped worker again on an empty disk, with these flags for this once."""
        shutil.rmtree(worker.home)
        usual, worker.command = worker.command, [*worker.command, *flags]
        worker.start()
        worker.command = usual

    def checkpoint_of(self, victim: Victim) -> int:
        """Wait until the server has the step at which the victim is held, and give that."""
        step = braked_worker.steps_taken(victim.worker.home)[-1][1] + 1
        kept = Attempt.objects.filter(pk=victim.attempt.pk, checkpoint_step__gte=step)
        self.wait(kept.exists, "a checkpoint")
        return step

    def expect_resumed(self, victim: Victim, step: int) -> None:
        """Whoever finishes the run must have gone on from this step, or from a later one."""
        done = victim.attempt.run.attempts.filter(outcome="done")
        self.release_brakes()
        log = self.wait(done.first, "the run to be finished").log
        if max(map(int, re.findall(r"Resuming from step (\d+)", log)), default=-1) < step:
            self.repeated.append(f"{victim.attempt}, from step {step}")

    def expect_gone(self, pid: int) -> None:
        try:
            wait_until(lambda: gone(pid), "a child to die", seconds=20)
        except TimeoutError:
            self.orphans.append(pid)

    def finish(self) -> None:
        self.release_brakes()

        def quiet() -> bool:
            self._retry_failures()
            undrawn = self.suite.submissions.filter(state="finished", results=None)
            return not (self._unfinished() or undrawn.exists())

        self.wait(quiet, "the queue to empty")

    def _unfinished(self) -> bool:
        waiting = self.suite.submissions.filter(state__in=["checking", "queued"])
        # A run that has been through every worker's hands has audits that none may do.
        runs, devices = self.runs().filter(state__in=Run.UNFINISHED), list(routing.known_devices())
        return waiting.exists() or any(routing.can_be_taken(run, devices) for run in runs)

    def _retry_failures(self) -> None:
        """Enough faults in one run take it to the attempt cap, and its vendor presses Retry."""
        for pk in Submission.objects.filter(state="failed").values_list("pk", flat=True):
            self.api.post(f"submissions/{pk}/retry").raise_for_status()
            self.retries += 1
