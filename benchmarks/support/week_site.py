"""The consortium behind `benchmarks.week`. Import it only once Django is set up."""

import heapq
import itertools
import random
import statistics
import uuid
from datetime import UTC, datetime, timedelta
from unittest import mock

from django.utils import timezone

from consortium.operations import ledger
from consortium.results.review import publication
from consortium.runs.execution import attempts, workers
from consortium.runs.models import Attempt, Device, Run, Submission
from consortium.runs.scheduler import dispatch, leases
from consortium.runs.scheduler.speeds import PASSES_TO_TRAIN
from consortium.runs.submissions import completion
from consortium.spec.queue import WARM_SECONDS, CheckIn, Claim
from consortium.spec.release import PROCEDURE
from tests.support import factories
from workers import devices
from workers.daemon.groups import on_demand

WEEK = 7 * 24 * 3600
BILLIONS = (1, 3, 8, 8, 14, 32, 70)
# Round figures like the founding tasks': examples trained on, over all epochs, and items tested.
TASKS = [
    *((5_600, 1_200), (11_000, 2_400), (39_000, 1_200), (30_000, 1_300), (32_000, 10_000)),
    *((50_000, 4_200), (50_000, 3_600), (64_000, 1_800), (27_000, 2_000), (32_000, 1_300)),
]
VALIDATED, TOKENS_AN_ITEM, FLOPS = 6 * 1_500, 100, 300e12
# A new process imports and proves its path, and reads the weights from a local disk.
START_SECONDS, BYTES_A_SECOND = 20, 2e9
# Before that, each machine downloads each model once. Its GPU waits: nothing is fetched ahead.
DOWNLOAD_BYTES_A_SECOND = 1e9


class Week:
    def __init__(self, vendors: int, models: int, gpus: int, seed: int) -> None:
        self.draw, self.order = random.Random(seed), itertools.count()
        self.now = self.busy = self.loading = 0.0
        self.events: list = []
        self.loaded: dict = {}
        self.downloaded: set = set()
        factories.set_bylaws(review_days=0, submission_quota=100)
        tasks = [factories.make_task(test=8) for _ in TASKS]
        self.sizes = {task.pk: size for task, size in zip(tasks, TASKS, strict=True)}
        protocol = factories.make_protocol(precision="bfloat16")
        self.suite = factories.make_suite(tasks=tasks, protocol=protocol)
        self.vendors = [factories.make_delegate() for _ in range(vendors)]
        for vendor in self.vendors * models:
            self.at(self.draw.uniform(0, WEEK), self.submit, vendor)
        cards = [devices.Gpu(str(number), "H100", 80 * 2**30, 9.0) for number in range(gpus)]
        with mock.patch.object(devices, "find_gpus", lambda: cards):
            named = devices.choose_devices([])
        specs = tuple(device.spec for device in (*named, *on_demand(named)))
        for number in range(3):
            identity = {"machine": uuid.uuid4().hex, "process": uuid.uuid4().hex}
            word = CheckIn(**identity, devices=specs, procedure=PROCEDURE, polls=True)
            workers.check_in(workers.enrol(f"rack-{number}")[0], word)

    def at(self, seconds: float, act, *arguments) -> None:
        heapq.heappush(self.events, (seconds, next(self.order), act, arguments))

    def play(self) -> None:
        while self.events:
            self.now, _, act, arguments = heapq.heappop(self.events)
            Device.objects.update(seen_at=timezone.now())
            act(*arguments)
            dispatch.offer_runs()
            for device in Device.objects.exclude(offer=None):
                self.start(device, device.offer)

    def submit(self, vendor) -> None:
        model = factories.make_model(parameters=self.draw.choice(BILLIONS) * 10**9)
        factories.make_submission(self.suite, model, vendor)

    def start(self, device: Device, run: Run) -> None:
        claim = Claim(machine=device.machine, process=device.process, device=device.name)
        attempt = Attempt.objects.get(pk=attempts.claim(device.worker, run.pk, claim).attempt)
        parameters, (trained, tested) = run.model.parameters, self.sizes[run.task_id]
        items = 2 * tested + (run.mode == "train") * (PASSES_TO_TRAIN * trained + VALIDATED)
        work = 2 * parameters * items * TOKENS_AN_ITEM / FLOPS / device.size
        held = [self.loaded.get(part, (None, 0)) for part in device.parts]
        is_warm = all(it == (device.pk, run.model_id) and self.now < until for it, until in held)
        load = 0 if is_warm else START_SECONDS + 2 * parameters / BYTES_A_SECOND
        if (device.machine, run.model_id) not in self.downloaded:
            self.downloaded.add((device.machine, run.model_id))
            load += 2 * parameters / DOWNLOAD_BYTES_A_SECOND
        end = self.now + load + work
        self.loaded |= dict.fromkeys(device.parts, ((device.pk, run.model_id), end + WARM_SECONDS))
        self.busy += device.size * (load + work)
        self.loading += device.size * load
        self.at(end, self.finish, attempt)

    def finish(self, attempt: Attempt) -> None:
        run = attempt.run
        skill = 0.3 + 0.5 * random.Random(run.model_id).random()
        factories.finish_run(run, skill, worker=attempt.device.worker)
        leases.close(attempt, Attempt.Outcome.DONE, "", heard=True)
        completion.settle(run.pk)
        publication.advance()


def play(vendors: int, models: int, gpus: int, seed: int) -> str:
    begun, week = datetime.now(UTC), None

    class Simulated(datetime):
        @classmethod
        def now(cls, tz=None):
            return begun + timedelta(seconds=week.now if week else 0)

    with mock.patch.object(timezone, "datetime", Simulated):
        week = Week(vendors, models, gpus, seed)
        week.play()
        book = ledger.read(week.vendors[0], begun.date())
    done = Submission.objects.filter(state="finished").exclude(organisation=None)
    waits = [(each.finished_at - each.created_at).total_seconds() / 3600 for each in done]
    given, used = (sum(line.hours for line in side) for side in (book.given, book.used))
    return (
        f"{len(waits)} submissions and {Attempt.objects.count()} attempts keep {3 * gpus} GPUs "
        f"{week.busy / (3 * gpus * max(WEEK, week.now)):.0%} busy. Loading takes "
        f"{week.loading / week.busy:.1%} of that. The median submission takes "
        f"{statistics.median(waits):.1f} h, and the slowest {max(waits):.1f} h.\n"
        f"Device-hours by the GPUs' clocks: {week.busy / 3600:.4f}. In the ledger, {given:.4f} "
        f"are given and {used:.4f} used."
    )
