"""The consortium that the faults are injected into, with a vendor who keeps it supplied.

Every model is the reference's weights under another name. The reference runs before the first
fault, so its outputs are what every later run must give.
"""

import json
import random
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
from tests.support.stand_ins.hub import Hub
from tests.support.stand_ins.mail_server import Postbox

QUOTA = 1000
RESUMED = ("Resuming from a checkpoint", "Found the report")


@dataclass
class Victim:
    attempt: Attempt
    worker: WorkerProcess
    child: psutil.Process
    folder: Path

    def progress(self) -> float:
        with suppress(OSError):
            return json.loads((self.folder / "progress.json").read_bytes())["fraction"]
        return 0


class World:
    def __init__(
        self,
        site: Deployment,
        hub: Hub,
        postbox: Postbox,
        relay: Relay,
        draw: random.Random,
        tasks: int,
    ) -> None:
        self.site, self.hub, self.relay, self.draw = site, hub, relay, draw
        self.submitted: list[str] = []
        self.orphans: list[int] = []
        self.postbox, self.retries = postbox, 0
        self.set_back: list[str] = []
        self.leases_late_by: list[float] = []
        factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0, submission_quota=QUOTA)
        self.vendor = factories.make_delegate(kind="vendor")
        headers = factories.bearer(self.vendor) | {"Connection": "close"}
        self.api = httpx2.Client(base_url=f"{site.url}/api/v1/", headers=headers, timeout=120)
        self.workers = {
            name: site.start_worker(name, workers.enrol(name)[1], relay.url, "--drain-seconds", "1")
            for name in ("first", "second")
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
        self.wait(lambda: heard.count() == len(self.workers), "the workers to check in")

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

    def victim(self, *, checkpointed: bool = False, supply: bool = True) -> Victim:
        """A child at a random point of its work. New work is submitted as needed."""
        share = self.draw.uniform(0, 0.6) if checkpointed or self.draw.random() < 0.5 else 0
        order = self.draw.sample(list(self.workers), len(self.workers))

        def find() -> Victim | None:
            self._retry_failures()
            if supply and not self._unfinished():
                self.submit()
            for found in filter(None, map(self._at_work, order)):
                saved = (found.folder / "checkpoint.pt").exists()
                if share <= found.progress() < 0.8 and (saved or not checkpointed):
                    return found
            return None

        return self.wait(find, "a run to be under way")

    def _at_work(self, name: str) -> Victim | None:
        # Of two workers only one may do an audit, and some faults need the other to take over.
        own = routing.open_attempts().filter(device__worker__name=name)
        attempt = own.filter(run__original=None).first()
        worker = self.workers[name]
        with suppress(psutil.Error, OSError, ValueError):
            for child in psutil.Process(worker.process.pid).children() if attempt else ():
                if "workers.protocol" in child.cmdline():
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

    def expect_gone(self, pid: int) -> None:
        try:
            wait_until(lambda: gone(pid), "a child to die", seconds=20)
        except TimeoutError:
            self.orphans.append(pid)

    def finish(self) -> None:
        def quiet() -> bool:
            self._retry_failures()
            undrawn = self.suite.submissions.filter(state="finished", results=None)
            return not (self._unfinished() or undrawn.exists())

        self.wait(quiet, "the queue to empty")

    def _unfinished(self) -> bool:
        waiting = self.suite.submissions.filter(state__in=["checking", "queued"])
        return waiting.exists() or self.runs().filter(state__in=["queued", "running"]).exists()

    def _retry_failures(self) -> None:
        """Enough faults in one run take it to the attempt cap, and its vendor presses Retry."""
        for pk in Submission.objects.filter(state="failed").values_list("pk", flat=True):
            self.api.post(f"submissions/{pk}/retry").raise_for_status()
            self.retries += 1
