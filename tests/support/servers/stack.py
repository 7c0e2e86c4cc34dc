"""A whole consortium inside a test: the live server, a stand-in Hub and real worker processes.

    def test_something(stack):
        suite = stack.make_suite()
        stack.add_model("acme/tiny")
        submission, _ = submissions.submit(make_delegate(), suite, "acme/tiny")
        stack.start_worker()
        stack.finish(submission)

Each run starts torch, which costs several seconds: keep them few.
"""

import tempfile
from functools import cache

from consortium.operations.tick import tick
from consortium.runs.execution import workers
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import Attempt, Device, Run
from consortium.runs.scheduler import routing
from tests.support import factories
from tests.support.servers.deployment import WorkerProcess
from tests.support.servers.services import wait_until
from tests.support.stand_ins.hub import read_files
from tests.support.stand_ins.tiny_models import save_tiny_model


@cache
def tiny_files(seed=0, architecture="gpt2"):
    with tempfile.TemporaryDirectory() as folder:
        return read_files(save_tiny_model(folder, architecture, seed=seed))


class Stack:
    def __init__(self, site, hub, folder, settings):
        self.site, self.hub, self.folder = site, hub, folder
        self.workers = []
        self.broker = settings.CELERY_BROKER_URL = f"sqla+sqlite:///{folder}/broker.sqlite3"
        settings.LEASE_SECONDS = 16
        factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)

    def add_model(self, name, seed=0, architecture="gpt2", **options):
        """Put a tiny real model on the Hub, and return its repository."""
        return self.hub.add_model(name, tiny_files(seed, architecture), **options)

    def make_suite(self, tasks=1, *, run_reference=False, **fields):
        """A released version. Its reference's scores are made up, unless it is to be run."""
        self.add_model("acme/reference", seed=99)
        protocol = factories.make_protocol(
            optimiser=factories.make_protocol().spec.optimiser.to_json() | {"learning_rate": 0.01}
        )
        return factories.make_suite(
            tasks=tasks,
            reference=intake.pin(parse_name("acme/reference")),
            **{"protocol": protocol, "reference_skill": None if run_reference else 0.3} | fields,
        )

    def start_worker(self, *flags, name=None, trusted=False, **environment):
        """A new worker, once it has checked in."""
        enrolled, token = workers.enrol(name or f"worker-{len(self.workers) + 1}")
        workers.set_trust(enrolled, trusted)
        environment = {"HF_ENDPOINT": self.hub.url} | environment
        home = self.folder / enrolled.name
        worker = WorkerProcess(home, self.site, token, self.broker, *flags, **environment)
        self.workers.append(worker.start())
        self.wait(Device.objects.filter(worker=enrolled).exists, "the worker", ticking=False)
        return worker

    def wait_until_fit(self):
        """Until every worker has passed its self-check."""
        fit = routing.available_devices
        self.wait(lambda: fit().count() == len(self.workers), "the self-checks", ticking=False)

    def wait(self, condition, what="the queue", seconds=240, *, ticking=True):
        """Tick until `condition` gives a true value, and return that."""

        def look():
            assert not (ticking and tick()), "A step of the tick failed."
            return condition()

        try:
            return wait_until(look, what, seconds, pause=0.5 if ticking else 0.1)
        except TimeoutError as error:
            error.add_note(self.logs())
            raise

    def finish(self, submission=None):
        """Wait until no run is left to do; then the submission, if given, must have finished."""

        def is_idle():
            devices, left = routing.known_devices(), Run.objects.filter(state__in=Run.UNFINISHED)
            return not any(not run.original or routing.can_be_taken(run, devices) for run in left)

        self.wait(is_idle)
        tick()
        if submission:
            submission.refresh_from_db()
            assert submission.state == "finished", f"{submission.cause}\n{self.logs()}"

    def logs(self):
        attempts = (f"{each}: {each.outcome}\n{each.log[-2000:]}" for each in Attempt.objects.all())
        return "\n".join([*(worker.output()[-3000:] for worker in self.workers), *attempts])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.stop()
