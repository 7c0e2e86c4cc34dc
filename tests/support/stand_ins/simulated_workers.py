"""Workers that speak the real routes but train nothing, for tests of the server's side."""

import json
import random
import struct
import uuid
from datetime import timedelta

from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F
from django.test import Client

from consortium.runs.execution import workers
from consortium.runs.models import Attempt, Device, Run, Worker
from consortium.runs.scheduler import dispatch
from consortium.spec.queue import REPOSITORY_HIDDEN
from consortium.spec.records import digest_of
from consortium.spec.release import PROCEDURE
from tests.support.stand_ins.hub import fake_weights
from tests.support.stand_ins.simulated_models import EXACT, make_report

GIB = 2**30


def adapter_by(machine):
    """No two machines train the same one."""
    return fake_weights(16)[:-4] + struct.pack("<f", random.Random(machine).random())


ADAPTER = adapter_by(EXACT)


def sound_report(run, machine=EXACT, skill=None, **changes):
    """The JSON of a report that the server accepts. It names `adapter_by(machine)`."""
    report = make_report(run, skill, machine=machine)
    if run.mode == Run.Mode.TRAIN:
        report = report.model_copy(update={"adapter": digest_of(adapter_by(machine))})
    return report.to_json() | changes


def let_pass(seconds):
    """Move every clock of the queue back, as if so much time had gone by in silence."""
    cache.clear()
    clocks = {
        Attempt: ["started_at", "heard_at", "lease_until", "ended_at"],
        Device: ["seen_at", "offered_at", "rests_until", "leaves_at"],
        Run: ["not_before"],
    }
    for model, fields in clocks.items():
        model.objects.update(**{name: F(name) - timedelta(seconds=seconds) for name in fields})


class SimulatedWorker:
    """One machine with one device. It rounds as no other machine does.

    `can_read` is what it finds when it is asked to try a private repository. With `skill` it finds
    that every model gets this share of the items right, whatever any other worker has found.
    """

    def __init__(
        self,
        name=None,
        device="cuda:0",
        gib=80,
        description="A GPU",
        procedure=PROCEDURE,
        *,
        trusted=False,
        can_read=True,
        skill=None,
        **spec,
    ):
        self.software = {"release": f"0.{procedure}.0", "procedure": procedure}
        self.worker, token = workers.enrol(name or f"worker-{Worker.objects.count() + 1}")
        workers.set_trust(self.worker, trusted)
        self.can_read, self.reads, self.skill = can_read, {}, skill
        self.client = Client(headers={"Authorization": f"Bearer {token}"})
        self.identity = {"machine": uuid.uuid4().hex, "process": uuid.uuid4().hex}
        self.spec = {"name": device, "description": description, "memory_bytes": gib * GIB} | spec
        self.lease = self.run = None
        self.check_in()

    def post(self, path, body):
        return self.client.post(f"/api/v1/worker/{path}", body, content_type="application/json")

    def check_in(self, **changes):
        word = self.identity | self.software | {"devices": [self.spec]} | changes
        response = self.post("check-in", word | ({"reads": self.reads} if self.reads else {}))
        assert response.status_code == 200, response.content
        reads = dict.fromkeys(response.json().get("try_to_read", ()), self.can_read)
        if reads != self.reads:
            self.reads = reads
            self.check_in(**changes)

    def restart(self):
        self.identity["process"] = uuid.uuid4().hex
        self.check_in()

    def offer(self):
        dispatch.offer_runs()
        return Run.objects.filter(offered_to__worker=self.worker).first()

    def claim(self, run):
        return self.post(f"runs/{run.pk}/claim", self.identity | {"device": self.spec["name"]})

    def take(self):
        """Check in, and claim what is on offer, if anything."""
        self.check_in()
        if run := self.offer():
            response = self.claim(run)
            assert response.status_code == 200, response.content
            self.lease, self.run = response.json(), run
        return run

    def send(self, route, body):
        return self.post(f"attempts/{self.lease['attempt']}/{route}", body)

    def heartbeat(self, fraction=0.5, phase="training", **more):
        return self.send("heartbeat", {"progress": {"phase": phase, "fraction": fraction}} | more)

    def give_up(self, reason, cause="It broke.", **more):
        if cause.endswith(REPOSITORY_HIDDEN):
            self.can_read = False
        return self.send("ending", {"reason": reason, "cause": cause} | more)

    def report(self, report=None, adapter=ADAPTER, log=b"Trained."):
        report = sound_report(self.run) if report is None else report
        if isinstance(report, dict) and "environment" in report:
            software = {"release": None, "procedure": None} | self.software
            report = report | {"environment": report["environment"] | software}
        content = report if isinstance(report, bytes) else json.dumps(report).encode()
        parts = {"report": content, "adapter": adapter, "log": log}
        files = {name: SimpleUploadedFile(name, part) for name, part in parts.items() if part}
        return self.client.post(f"/api/v1/worker/attempts/{self.lease['attempt']}/report", files)

    def work(self, seconds=0):
        """Take the next run and finish it; None if there is none."""
        if run := self.take():
            Attempt.objects.filter(run=run).update(
                started_at=F("started_at") - timedelta(seconds=seconds)
            )
            machine = self.worker.name
            report = sound_report(run, machine, self.skill, seconds={"all": seconds})
            response = self.report(report, adapter_by(machine) if run.mode == "train" else None)
            assert response.status_code == 204, response.content
        return run
