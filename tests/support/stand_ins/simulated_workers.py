"""Workers that speak the real routes but train nothing, for tests of the server's side."""

import json
import uuid
from datetime import timedelta

from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F
from django.test import Client

from consortium.runs.execution import workers
from consortium.runs.models import Attempt, Device, Run
from consortium.runs.scheduler import dispatch
from consortium.spec.job import Job
from consortium.spec.queue import REPOSITORY_HIDDEN
from consortium.spec.records import digest_of
from consortium.spec.release import PROCEDURE
from consortium.spec.report import job_digest
from tests.support.factories import make_report
from tests.support.stand_ins.hub import fake_weights

GIB = 2**30
ADAPTER = fake_weights(16)


def sound_report(run, **changes):
    """The JSON of a report that the server accepts together with `ADAPTER`."""
    report = make_report(run)
    if report.adapter:
        report = report.model_copy(update={"adapter": digest_of(ADAPTER)})
    return report.to_json() | changes


def let_pass(seconds):
    """Move every clock of the queue back, as if so much time had gone by in silence."""
    clocks = {
        Attempt: ["started_at", "lease_until", "ended_at"],
        Device: ["seen_at", "offered_at", "rests_until"],
        Run: ["not_before"],
    }
    for model, fields in clocks.items():
        model.objects.update(**{name: F(name) - timedelta(seconds=seconds) for name in fields})


class SimulatedWorker:
    """One machine with one device. With no `procedure` it speaks as release 0.1.0 does.

    `can_read` is what it finds when it is asked to try a private repository.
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
        **spec,
    ):
        self.software = {"release": f"0.{procedure}.0", "procedure": procedure} if procedure else {}
        self.worker, token = workers.enrol(name or f"worker-{uuid.uuid4().hex[:6]}")
        workers.set_trust(self.worker, trusted)
        self.can_read, self.reads = can_read, {}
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
            report.setdefault("job", job_digest(Job(**self.lease["job"])))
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
            report = sound_report(run, seconds={"all": seconds})
            response = self.report(report, ADAPTER if run.mode == "train" else None)
            assert response.status_code == 204, response.content
        return run
