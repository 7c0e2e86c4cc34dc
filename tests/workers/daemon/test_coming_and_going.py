"""Real workers that have no broker, leave by themselves, and hand their runs on."""

import shutil
import signal
from itertools import pairwise
from types import SimpleNamespace

import psutil
import pytest

from consortium.core import blobs, storage
from consortium.operations.tick import tick
from consortium.runs import evidence
from consortium.runs.execution import checkpoints
from consortium.runs.models import Attempt
from consortium.runs.submissions import planning, submitting
from tests.support.factories import make_delegate, make_task
from tests.support.stand_ins import braked_worker
from tests.support.stand_ins.braked_worker import steps_taken
from workers.child import LogTail
from workers.daemon.checkpoints import Checkpoints
from workers.daemon.limits import Limits
from workers.daemon.shutdown import Shutdown
from workers.devices import choose_devices
from workers.warm_child import WarmChild
from workers.workspace import Workspace

INTERVAL, STEP_SECONDS, STEPS = 1.5, 0.05, 100
BRAKED = {"module": braked_worker.MODULE, "SKIP_SELF_CHECK": 1}


def outputs(report):
    return report.direct, report.trained, report.curve, report.adapter


def test_a_run_passes_through_three_workers_and_ends_as_if_it_had_not(stack, settings, tmp_path):
    """The first is pre-empted as Slurm does it, and the second vanishes. Neither leaves a disk."""
    settings.CHECKPOINT_SECONDS, settings.LEASE_SECONDS = INTERVAL, 8
    suite = stack.make_suite(tasks=[make_task(train=160, schedule="five_epochs")])
    stack.add_model("acme/tiny")
    submission = submitting.submit(make_delegate(), suite, "acme/tiny").submission
    run, stack.broker = submission.runs.get(), None

    def start(name, until_step, *flags):
        (stack.folder / name).mkdir(exist_ok=True)
        (stack.folder / name / "step-seconds").write_text(str(STEP_SECONDS if until_step else 0))
        worker = stack.start_worker(*flags, name=name, **BRAKED)
        stack.wait(lambda: any(step >= until_step for _, step in steps_taken(worker.home)))
        return worker

    braked_worker.set_brake(stack.folder / "first", 0.3)
    first = start("first", 12, "--drain-seconds", "0")
    parent = psutil.Process(first.process.pid)
    for process in (*parent.children(), parent):
        process.send_signal(signal.SIGTERM)
    assert first.process.wait(60) == 0

    braked_worker.set_brake(stack.folder / "second", 0.8)
    second = start("second", 20)
    sent = run.attempts.filter(number=2, checkpoint_step__gt=steps_taken(second.home)[0][1])
    stack.wait(sent.exists, "a checkpoint that no signal has asked for")
    second.kill()
    third = start("third", 0, "--max-runs", "1")
    assert third.process.wait(120) == 0
    stack.finish(submission)

    one, two, three = (steps_taken(worker.home) for worker in (first, second, third))
    assert (three[-1][1], two[0][1] > one[-1][1] - STEPS // 10) == (STEPS - 1, True)
    assert three[0][1] >= sent.get().checkpoint_step

    run.refresh_from_db()
    report = evidence.report_of(run)
    assert [each.outcome for each in run.attempts.order_by("pk")] == ["released", "lost", "done"]
    assert (
        report.workers == ("first", "second", "third") and "moved" not in report.environment.paths
    )
    assert not Attempt.objects.filter(run__original=run).exists(), "none of them may audit it"
    assert not tick() and not list(storage.names(checkpoints.FOLDER))

    alone, child = Workspace(tmp_path / "alone"), WarmChild(*choose_devices(["cpu"], threads=1))
    alone.prepare(planning.job_for(run), blobs.read)
    model = next(path for path in (third.home / "models").iterdir() if path.is_dir())
    try:
        assert outputs(child.run_job(alone, model, lambda _: None, LogTail())) == outputs(report)
    finally:
        child.close()


def test_at_its_time_limit_a_worker_hands_on_and_the_next_leaves_when_idle(stack):
    suite = stack.make_suite(tasks=[make_task(train=160, schedule="five_epochs")])
    stack.add_model("acme/tiny")
    submission = submitting.submit(make_delegate(), suite, "acme/tiny").submission
    stack.broker = None
    braked_worker.set_brake(stack.folder / "job", 0.5)
    job = stack.start_worker("--max-hours", "1", name="job", **BRAKED)
    stack.wait(lambda: braked_worker.held_child(job.home))
    (job.home / "hours-over").touch()
    assert job.process.wait(60) == 0
    step = submission.runs.get().attempts.get(outcome="released").checkpoint_step
    assert step == len(steps_taken(job.home)) > 0

    shutil.rmtree(job.home)
    job.command += ["--exit-when-idle", "1"]
    assert job.start().process.wait(120) == 0
    assert "It has had no run for 1 seconds" in job.output()
    assert steps_taken(job.home)[0][1] == step
    assert submission.runs.get().state == "done"
    assert evidence.report_of(submission.runs.get()).workers is None


@pytest.mark.parametrize(("hours", "kept"), [(4, 120), (0.01, 7.2)])
def test_the_end_of_its_time_is_kept_for_handing_on(hours, kept):
    assert Limits(hours=hours).seconds_left == pytest.approx(3600 * hours - kept, abs=1)


def test_a_claim_that_fails_is_not_counted_and_no_more_are_made_than_allowed():
    limits = Limits(runs=1)
    with pytest.raises(KeyError), limits.counting_a_run():
        raise KeyError
    assert limits.reached(idle_for=0) is None
    with limits.counting_a_run(), pytest.raises(Exception, match="last run"):
        limits.counting_a_run().__enter__()
    assert limits.reached(idle_for=None) is None and limits.reached(idle_for=0)


def test_the_servers_checkpoint_is_never_more_than_an_interval_old(monkeypatch):
    """On a clock of the test's own, where sending one takes a fifth of the interval."""
    now, arrived = [0.0], []
    monkeypatch.setattr(
        "workers.daemon.checkpoints.time", SimpleNamespace(monotonic=lambda: now[0])
    )

    def wait(_seconds):
        now[0] += 1
        return now[0] > 6000

    def send():
        arrived.append((now[0], now[0] + 120))
        now[0] += 120
        return True

    keeper = Checkpoints(None, SimpleNamespace(checkpoint_seconds=600), None)
    keeper.save, keeper.send = lambda: None, send
    keeper.keep_sending(Shutdown(), SimpleNamespace(wait=wait, is_set=lambda: False))
    ages = [at - saved for (saved, _), (_, at) in pairwise([(0, 0), *arrived])]
    assert len(ages) > 9 and max(ages) <= 600
