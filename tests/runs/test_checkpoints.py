"""Checkpoints on the server: who gets one, what is refused, and who answers for the run."""

import io
import struct

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from consortium.core import storage
from consortium.results.review import reruns
from consortium.runs import evidence
from consortium.runs.execution import checkpoints, workers
from consortium.runs.models import Run
from consortium.runs.submissions import completion, planning
from consortium.spec import checkpoint
from consortium.spec.bundle import archive
from consortium.spec.report import Report
from tests.support import factories as make
from tests.support.stand_ins.hub import fake_weights
from tests.support.stand_ins.simulated_workers import (
    ADAPTER,
    SimulatedWorker,
    let_pass,
    sound_report,
)

pytestmark = pytest.mark.usefixtures("db", "files")


def checkpoint_of(run, step=1, position=(), so_far=(), parts=()):
    untrained = {"trained": None, "curve": (), "chosen_step": 0, "adapter": None}
    report = Report(**sound_report(run) | untrained | dict(so_far))
    place = {"job": planning.job_for(run).digest(), "step": step} | dict(position)
    files = {
        checkpoint.POSITION: checkpoint.Position(**place).to_bytes(),
        checkpoint.REPORT: report.to_bytes(),
        **dict.fromkeys((checkpoint.LATEST, checkpoint.OPTIMISER) if step else (), ADAPTER),
    }
    archive.write(content := io.BytesIO(), (files | dict(parts)).items(), deflate=False)
    return content.getvalue()


def address(worker):
    return f"/api/v1/worker/attempts/{worker.lease['attempt']}/checkpoint"


def send(worker, content=None):
    file = SimpleUploadedFile("checkpoint", content or checkpoint_of(worker.run))
    return worker.client.post(address(worker), {"checkpoint": file})


def hand_on(worker):
    assert worker.take() and send(worker).status_code == 204
    worker.give_up("released")
    worker.check_in(devices=[])


def stored():
    checkpoints.remove_spent()
    return list(storage.names(checkpoints.FOLDER))


@pytest.fixture
def submission():
    return make.make_submission(make.make_suite(tasks=1))


def test_only_the_next_holder_reads_it_and_every_hand_is_named_and_barred(submission):
    hand_on(first := SimulatedWorker("first"))
    second = SimulatedWorker("second")
    run = second.take()
    assert second.lease["checkpoint_step"] == 1 and len(stored()) == 1
    assert second.client.get(address(second)).getvalue() == checkpoint_of(run)
    assert first.client.get(address(first)).status_code == send(first).status_code == 409
    assert first.client.get(address(second)).status_code == 403

    assert second.report().status_code == 204 and not stored()
    run.refresh_from_db()
    assert evidence.report_of(run).workers == ("first", "second")
    assert list(reruns.runs_by(first.worker)) == [run]
    audit = planning.replicate(run, Run.Mode.TRAIN)
    assert (first.take(), second.take(), SimulatedWorker().take()) == (None, None, audit)


def test_the_last_worker_without_a_hand_in_a_run_is_kept_for_its_audit(submission):
    first = SimulatedWorker(gib=200)
    run, last = first.take(), SimulatedWorker()
    send(first), first.give_up("released")
    first.check_in(devices=[])
    first.identity["machine"], first.spec["description"] = "0" * 32, "Another of its machines"
    assert (first.take(), last.take()) == (run, None)


def test_an_audit_goes_on_only_from_its_own_workers_checkpoint(submission):
    planning.replicate(make.finish_run(submission.runs.get()), Run.Mode.TRAIN)
    hand_on(SimulatedWorker())
    other = SimulatedWorker()
    assert other.take() and "checkpoint_step" not in other.lease
    assert other.client.get(address(other)).status_code == 204


def test_no_audit_goes_to_the_submitters_workers_or_to_the_first_workers_owner(submission):
    owner = make.make_organisation()
    first, twin, submitters = (SimulatedWorker() for _ in range(3))
    workers.set_owner(first.worker, owner)
    workers.set_owner(twin.worker, make.make_organisation(affiliate_of=owner))
    workers.set_owner(submitters.worker, submission.organisation)
    run = make.finish_run(submission.runs.get(), worker=first.worker)
    audit = planning.replicate(run, Run.Mode.RETEST)
    assert (twin.take(), submitters.take(), SimulatedWorker().take()) == (None, None, audit)


def test_a_failure_after_anothers_checkpoint_is_not_the_models_until_it_recurs(submission):
    hand_on(SimulatedWorker())
    second = SimulatedWorker()
    run = second.take()
    second.give_up("model", "The training loss is not finite.")
    assert second.take() == run and not stored()
    assert (second.lease["void_attempts"], second.lease.get("checkpoint_step")) == (2, None)
    second.give_up("model", "The training loss is not finite.")
    assert Run.objects.get(pk=run.pk).is_models_fault


def test_revoking_a_worker_throws_away_what_it_began(submission):
    hand_on(first := SimulatedWorker())
    second = SimulatedWorker()
    run = second.take()
    workers.revoke(first.worker)
    assert second.heartbeat().status_code == 409
    assert second.take() == run and "checkpoint_step" not in second.lease
    assert Run.objects.get(pk=run.pk).hands() == set()


def test_only_attempts_that_get_no_further_count_to_the_cap(submission, settings):
    settings.MAX_ATTEMPTS, worker = 2, SimulatedWorker()
    for step in (0, 1, 2, 2):
        let_pass(20)
        assert send(worker, checkpoint_of(worker.take(), step)).status_code == 204
        worker.restart()
    run = submission.runs.get()
    assert (run.state, run.attempts.count(), stored()) == ("failed", 4, [])


def test_a_cancelled_run_keeps_none(submission):
    hand_on(SimulatedWorker())
    completion.cancel(submission.delegate, submission)
    assert not stored()


def test_what_the_job_cannot_have_given_is_refused(submission):
    worker = SimulatedWorker()
    run, nan = worker.take(), ADAPTER[:-4] + struct.pack("<f", float("nan"))
    faulty = {
        "no ZIP file": checkpoint_of(run)[:-30],
        "another job": checkpoint_of(run, position={"job": "0" * 64}),
        "more steps": checkpoint_of(run, step=10**6),
        "outputs for": checkpoint_of(run, so_far={"direct": ()}),
        "yet to do": checkpoint_of(run, so_far={"curve": [{"step": 9, "validation_score": 1}]}),
        "names a run's workers": checkpoint_of(run, so_far={"workers": ["other"]}),
        "and no more": checkpoint_of(run, parts={"extra.pt": b"?"}),
        "not finite": checkpoint_of(run, parts={checkpoint.OPTIMISER: nan}),
        "not a safetensors": checkpoint_of(run, parts={checkpoint.LATEST: b"\x80\x04pickle"}),
        "at most": checkpoint_of(run, parts={checkpoint.LATEST: fake_weights(10**7)}),
    }
    for cause, content in faulty.items():
        answer = send(worker, content)
        assert answer.status_code in (413, 422) and cause in answer.text, cause
    assert not list(storage.names(checkpoints.FOLDER)) and not run.hands()
