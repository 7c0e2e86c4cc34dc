"""What a worker's token opens, and what the server takes from a worker."""

import json
import struct

import pytest
from django.test import Client

from consortium.api import worker as routes
from consortium.core import blobs, storage
from consortium.runs.execution import workers
from consortium.runs.models import Attempt, Device, Purpose, Run
from consortium.runs.submissions import planning
from consortium.spec.job import Repeat
from consortium.spec.records import digest_of
from consortium.spec.report import job_digest
from tests.support.factories import bearer, make_delegate, make_model, make_submission, make_suite
from tests.support.stand_ins.simulated_workers import ADAPTER, SimulatedWorker, sound_report

pytestmark = pytest.mark.django_db


@pytest.fixture
def worker():
    make_submission(make_suite(tasks=1))
    worker = SimulatedWorker()
    worker.take()
    return worker


def fetch(worker, digest, attempt=None):
    return worker.client.get(
        f"/api/v1/worker/attempts/{attempt or worker.lease['attempt']}/files/{digest}"
    )


def test_worker_and_delegate_tokens_open_only_their_own_routes(worker):
    for headers in ({}, bearer(make_delegate())):
        assert Client(headers=headers).post("/api/v1/worker/check-in").status_code == 401
    submission = worker.run.submissions.get()
    assert worker.client.post("/api/v1/submissions").status_code == 401
    assert worker.client.get(f"/api/v1/submissions/{submission.pk}/logs").status_code == 401


def test_a_token_reaches_only_the_run_that_it_holds(worker):
    stranger = SimulatedWorker()
    stranger.lease, stranger.run, stranger.identity = worker.lease, worker.run, worker.identity
    answers = [
        stranger.heartbeat(),
        stranger.give_up("model"),
        stranger.report(),
        fetch(stranger, worker.run.questions),
    ]
    assert [answer.status_code for answer in answers] == [403] * 4
    assert stranger.claim(worker.run).status_code == 409
    assert Attempt.objects.get().outcome == ""


def test_test_items_travel_without_their_answers(worker):
    snapshots = worker.run.task.spec.snapshots
    assert snapshots.test not in json.dumps(worker.lease)
    assert fetch(worker, snapshots.test).status_code == 403
    assert b"label" in fetch(worker, snapshots.train).content
    first = json.loads(fetch(worker, snapshots.questions).content.splitlines()[0])
    assert set(first) == {"prompt", "choices"}


def test_files_are_closed_once_the_attempt_is_over(worker):
    worker.report()
    assert fetch(worker, worker.run.questions).status_code == 409


def with_first(report, output):
    return report | {"trained": [output, *report["trained"][1:]]}


NAN_ADAPTER = ADAPTER[:-4] + struct.pack("<f", float("nan"))
UNSOUND = {
    "not JSON": (lambda r: b"\xff{", "malformed"),
    "a score of its own": (lambda r: r | {"score": 1}, "score"),
    "NaN": (lambda r: with_first(r, {"loglikelihoods": [float("nan")] * 4}), "finite"),
    "infinity": (lambda r: with_first(r, {"loglikelihoods": [-float("inf")] * 4}), "finite"),
    "too few choices": (lambda r: with_first(r, {"loglikelihoods": [-1.0]}), "4 choices"),
    "too few items": (lambda r: r | {"direct": r["direct"][1:]}, "39 outputs for 40"),
    "no trained pass": (lambda r: r | {"trained": None}, "trained outputs"),
    "an endless text": (
        lambda r: with_first(r, r["trained"][0] | {"text": "x" * 10**6}),
        "the most that the protocol can give on 40 items",
    ),
    "too long a text": (
        lambda r: with_first(r, r["trained"][0] | {"text": "x" * 140_000}),
        "longer than",
    ),
    "too many items": (lambda r: r | {"direct": [{}] * 41}, "more direct outputs than its 40"),
    "no job": (lambda r: r | {"job": None}, "does not name its job"),
    "no curve": (lambda r: r | {"curve": []}, "start at step 0"),
    "a worse checkpoint": (lambda r: r | {"chosen_step": 1}, "chooses step 2"),
    "trained at step 0": (
        lambda r: r | {"curve": r["curve"][:1], "chosen_step": 0},
        "same outputs",
    ),
    "another adapter": (lambda r: r | {"adapter": "0" * 64}, "not the one"),
    "padding": (lambda r: r | {"target_modules": ["x" * 300] * 870}, "at most"),
    "a NUL": (lambda r: r | {"target_modules": ["\0"]}, "NUL"),
    "impossible timings": (lambda r: r | {"seconds": {"a": 1e308, "b": 1e308}}, "timings"),
}


def refused(worker, response, cause):
    assert response.status_code == 422, response.content
    assert cause in response.json()["error"]["message"]
    assert Run.objects.get(pk=worker.run.pk).state == "running"


@pytest.mark.slow
def test_an_unsound_report_is_refused_with_its_cause_and_nothing_is_kept(worker):
    for spoil, cause in UNSOUND.values():
        refused(worker, worker.report(spoil(sound_report(worker.run))), cause)
    assert storage.size(blobs.name_of(digest_of(NAN_ADAPTER))) is None
    assert worker.report().status_code == 204


def test_one_jobs_report_is_refused_for_another():
    suite, worker = make_suite(tasks=2), SimulatedWorker()
    runs = [run for _ in range(2) for run in make_submission(suite).runs.all()]
    own = planning.job_for(worker.take())
    others = [planning.job_for(run) for run in runs if run != worker.run]
    others += [own.model_copy(update={"seed": 1}), own.model_copy(update={"repeat": Repeat()})]
    for job in others:
        refused(worker, worker.report(sound_report(worker.run, job=job_digest(job))), "another job")
    renamed = own.model_copy(update={"model": own.model.model_copy(update={"id": "acme/new"})})
    assert worker.report(sound_report(worker.run, job=job_digest(renamed))).status_code == 204


def test_an_adapter_must_be_safetensors_of_finite_numbers(worker):
    refused(worker, worker.report(adapter=None), "comes with an adapter")
    broken = [b"\x80\x04pickle", ADAPTER[:-4], ADAPTER + bytes(4), bytes(8), b"\xff" * 40]
    broken += [ADAPTER.replace(b"F32", b"I32"), struct.pack("<Q", 4) + b"[[]]"]
    for adapter, cause in [(NAN_ADAPTER, "not finite"), *((b, "safetensors") for b in broken)]:
        report = sound_report(worker.run, adapter=digest_of(adapter))
        refused(worker, worker.report(report, adapter), cause)
        assert storage.size(blobs.name_of(digest_of(adapter))) is None


def test_a_direct_run_takes_no_adapter():
    suite, worker = make_suite(tasks=1), SimulatedWorker()
    task = suite.ordered_tasks()[0]
    planning.ensure_run(
        make_model(), task, suite.protocol, 0, Purpose.PREVIEW, mode=Run.Mode.DIRECT, subset=[3, 1]
    )
    worker.take()
    refused(worker, worker.report(), "Only a run that trains")
    assert worker.report(adapter=None).status_code == 204


def test_bodies_have_limits(worker, monkeypatch):
    assert worker.heartbeat(log="x" * 2**20).status_code == 413
    assert worker.heartbeat(log="x" * 100_000).status_code == 422
    monkeypatch.setitem(routes.PARTS, "adapter", 10)
    assert worker.report().status_code == 413


def test_any_text_can_be_logged(worker):
    assert worker.heartbeat(phase="a\0", log="b\0").status_code == 204
    assert worker.heartbeat(log="\ud800").status_code == 422
    assert worker.report(log=b"\xff\0").status_code == 204
    assert Attempt.objects.get().log == "\N{REPLACEMENT CHARACTER}" * 2


def test_one_token_cannot_register_devices_without_end(worker, monkeypatch):
    monkeypatch.setattr(workers, "MOST_DEVICES", 1)
    another = {"machine": "0" * 32, "process": "0" * 32, "devices": [worker.spec]}
    assert worker.post("check-in", another).status_code == 422
    assert Device.objects.count() == 1
