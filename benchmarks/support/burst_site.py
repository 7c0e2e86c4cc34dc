"""The queue behind `benchmarks.burst`. Import it only once Django is set up."""

import asyncio
import gc
import itertools
import json
import random
import time
import uuid
from collections import deque
from dataclasses import dataclass

from django.core.cache import cache
from django.core.files.base import ContentFile
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from benchmarks.support.polling_fleet import Fleet, Machine
from benchmarks.support.slow_readers import large_bundle, slow_readers
from consortium.core.lock import global_lock
from consortium.operations.models import TickStatus
from consortium.runs.execution import attempts, pace, workers
from consortium.runs.models import Attempt, Device, Run, Worker
from consortium.runs.scheduler import dispatch
from consortium.runs.submissions import planning
from consortium.spec.queue import CheckIn, Claim, DeviceSpec
from consortium.spec.release import PROCEDURE
from consortium.spec.report import job_digest
from tests.support import factories
from tests.support.servers.deployment import Deployment
from tests.support.servers.services import wait_until
from tests.support.stand_ins.simulated_workers import ADAPTER, sound_report

TASKS, TEST_ITEMS, VENDORS = 10, 1000, 40


@dataclass
class Busy:
    """A device with a run in hand."""

    worker: Worker
    token: str
    check_in: CheckIn
    claim: Claim
    attempt: int = 0

    def take(self) -> None:
        self.run = self.worker.devices.get().offer
        self.attempt = int(attempts.claim(self.worker, self.run.pk, self.claim).attempt)

    def report(self) -> bytes:
        job = job_digest(planning.job_for(self.run))
        return json.dumps(sound_report(self.run, job=job)).encode()


class Crowd:
    def __init__(self, site: Deployment) -> None:
        self.site, self.devices = site, deque[Busy]()
        factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
        self.bundle = large_bundle()
        tasks = [factories.make_task(test=TEST_ITEMS) for _ in range(TASKS)]
        self.suite = factories.make_suite(tasks=tasks)
        self.vendors = itertools.cycle([factories.make_delegate() for _ in range(VENDORS)])

    def grow(self, runs: int, devices: int) -> None:
        """Until so many runs wait, and so many devices each have another in hand."""
        unfinished = Run.objects.filter(state__in=["queued", "running"])
        with global_lock():
            while (count := unfinished.count()) < runs + devices:
                model = factories.make_model(parameters=10**8 + 10**6 * count)
                factories.make_submission(self.suite, model, next(self.vendors))
            joined = [self._join(number) for number in range(len(self.devices), devices)]
        self._all_present()
        dispatch.offer_runs()
        for device in joined:
            device.take()
        self.devices += joined
        self.lock_seconds_of_a_report()  # The forecast then has a speed to go by.
        connection.cursor().execute("ANALYZE")

    def queue_page(self) -> tuple[int, float]:
        client = Client(headers={"host": "127.0.0.1"})
        client.get("/queue/")
        cache.clear()
        self._all_present()
        started = time.perf_counter()
        with CaptureQueriesContext(connection) as queries:
            assert client.get("/queue/").status_code == 200
        return len(queries), time.perf_counter() - started

    def lock_seconds_of_a_report(self) -> float:
        """From each taking of the lock to its commit, summed."""
        self.devices.rotate()
        device, moments = self.devices[0], []

        def watch(execute, sql, *more):
            answer = execute(sql, *more)
            if "pg_advisory_xact_lock" in sql and len(moments) % 2 == 0:
                moments.append(time.perf_counter())
                transaction.on_commit(lambda: moments.append(time.perf_counter()))
            return answer

        report = device.report()
        self._all_present()
        with connection.execute_wrapper(watch):
            attempts.report(
                device.worker, device.attempt, ContentFile(report), ContentFile(ADAPTER)
            )
        device.take()
        return sum(moments[1::2]) - sum(moments[::2])

    def start_tick(self) -> None:
        ticked = TickStatus.objects.filter(at__gt=timezone.now())
        self.site.tick.start()
        wait_until(ticked.exists, "a tick")

    def work(self, seconds: float, ends: int, burst: int, downloads: int) -> dict[str, list[float]]:
        """How long each call took, and how long each device was without a run."""
        draw = random.Random(0)
        moments = [draw.uniform(0, seconds) for _ in range(ends)] + [seconds / 2] * burst
        machines = [Machine(each.token, each.check_in, each.attempt) for each in self.devices]
        for moment, device, machine in zip(moments, self.devices, machines, strict=False):
            machine.ending = moment, {"report": device.report(), "adapter": ADAPTER}
        with slow_readers(self.site.port, self.bundle, downloads):
            self._all_present()
            cache.clear()
            gc.freeze()  # A pause of this process would be taken for the site's.
            started, fleet = timezone.now(), Fleet(self.site.port, machines, pace.for_workers())
            asyncio.run(fleet.work(seconds))
        ended = dict(Attempt.objects.filter(ended_at__gt=started).values_list("device", "ended_at"))
        begun = Attempt.objects.filter(started_at__gt=started).values_list("device", "started_at")
        gaps = [(at - ended[device]).total_seconds() for device, at in begun]
        assert len(gaps) == len(ended) == len(moments)
        return fleet.waits | {"from a run's end to the next": gaps}

    def _join(self, number: int) -> Busy:
        worker, token = workers.enrol(f"gpu-{number}")
        identity = {"machine": uuid.uuid4().hex, "process": uuid.uuid4().hex}
        gib = (24, 48, 80)[number % 3]
        spec = DeviceSpec(name="cuda:0", description=f"{gib} GiB", memory_bytes=gib * 2**30)
        word = CheckIn(**identity, devices=(spec,), procedure=PROCEDURE, polls=True)
        workers.check_in(worker, word)
        return Busy(worker, token, word, Claim(**identity, device=spec.name))

    def _all_present(self) -> None:
        Device.objects.update(seen_at=timezone.now(), offered_at=timezone.now())
