import os
import shutil
import subprocess
import sys

import pytest
import torch

from consortium.spec.errors import Refusal
from consortium.spec.items import Item
from consortium.spec.job import Job, PinnedModel
from consortium.spec.queue import Ending
from consortium.spec.records import digest_of
from consortium.spec.release import PROCEDURE, release
from consortium.spec.report import Progress, Report
from tests.support.environment import ROOT
from tests.support.jobs import founding_protocol, lay_out_job, made_up_items
from tests.support.stand_ins.tiny_models import edited_copy
from workers.protocol.fast.packed.engine import Packed
from workers.protocol.faults import ModelFault, failure_of
from workers.protocol.run import run_job
from workers.protocol.training import Training
from workers.protocol.warm import WarmModel


def run(workspace, model):
    return run_job(workspace, model, lambda _: None)


def evidence(report):
    return report.direct, report.trained, report.curve, report.chosen_step, report.adapter


def crash_at(step, workspace, model):
    honest = Training.begin_step

    def crashing(self, done, examples):
        if done == step:
            raise KeyboardInterrupt
        return honest(self, done, examples)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "begin_step", crashing)
        run(workspace, model)


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    workspace, notices = lay_out_job(tmp_path_factory.mktemp("finished")), []
    return workspace, run_job(workspace, tiny(), notices.append), notices


def test_the_earliest_best_checkpoint_is_chosen_and_tested(finished):
    workspace, report, notices = finished
    scores = [point.validation_score for point in report.curve]
    assert [point.step for point in report.curve] == [0, 3, 6, 9, 12, 15]
    assert report.chosen_step == report.curve[scores.index(max(scores))].step > 0
    assert report.adapter == digest_of(workspace.adapter.read_bytes())
    assert report.trained != report.direct
    assert report.curve[-1].loss < report.curve[1].loss
    fractions = [notice.fraction for notice in notices]
    assert fractions == sorted(fractions)
    assert notices[-1] == Progress(phase="finished", fraction=1)


def test_where_training_does_not_help_the_untrained_model_is_chosen(tiny, tmp_path):
    workspace = lay_out_job(tmp_path, protocol=founding_protocol(optimiser={"learning_rate": 1e-9}))
    report = run(workspace, tiny())
    assert (report.chosen_step, report.adapter, report.trained) == (0, None, report.direct)
    assert not workspace.adapter.exists()


@pytest.mark.slow
def test_another_process_gives_the_same_adapter_and_answers(finished, tiny, tmp_path):
    workspace = lay_out_job(tmp_path)
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    command = [sys.executable, "-m", "workers.protocol", tmp_path, tiny()]
    subprocess.run(command, cwd=ROOT, check=True, input=b"", env=os.environ | threads)
    assert evidence(Report.model_validate_json(workspace.report.read_bytes())) == evidence(
        finished[1]
    )
    assert Progress.model_validate_json(workspace.progress.read_bytes()).fraction == 1


@pytest.mark.slow
def test_a_process_that_fails_says_why_and_leaves_no_report(tmp_path):
    workspace = lay_out_job(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "bart"}')
    ended = subprocess.run([sys.executable, "-m", "workers.protocol", tmp_path, tmp_path], cwd=ROOT)
    failure = Ending.model_validate_json(workspace.failure.read_bytes())
    assert (ended.returncode, failure.reason, workspace.report.exists()) == (1, "model", False)
    assert "encoder-decoder" in failure.cause


def test_a_resumed_run_ends_as_an_undisturbed_one_without_repeating_steps(finished, tiny, tmp_path):
    workspace = lay_out_job(tmp_path)
    crash_at(7, workspace, tiny())
    with pytest.MonkeyPatch.context() as patch:
        honest, taken = Training.begin_step, []
        patch.setattr(Training, "begin_step", lambda *call: taken.append(call[1]) or honest(*call))
        assert evidence(run(workspace, tiny())) == evidence(finished[1])
    assert taken == list(range(6, 15))


def test_a_damaged_checkpoint_means_starting_again(finished, tiny, tmp_path):
    workspace = lay_out_job(tmp_path)
    workspace.checkpoint.write_bytes(finished[0].checkpoint.read_bytes()[:5000])
    assert evidence(run(workspace, tiny())) == evidence(finished[1])


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"task_digest": "1" * 64},
        {"model": PinnedModel(id="tiny/model", revision="1" * 40, files=())},
        {"protocol": founding_protocol()},
    ],
)
def test_no_other_job_goes_on_from_a_checkpoint(finished, tiny, tmp_path, change):
    workspace = lay_out_job(tmp_path, **change)
    shutil.copy(finished[0].checkpoint, workspace.checkpoint)
    crash_at(0, workspace, tiny())


def test_a_retest_of_the_stored_adapter_gives_the_same_answers(finished, tiny, tmp_path):
    original, report, _ = finished
    workspace = lay_out_job(tmp_path, mode="retest", adapter=report.adapter)
    shutil.copy(original.adapter, workspace.adapter)
    again = run(workspace, tiny())
    assert (again.direct, again.trained, again.curve) == (report.direct, report.trained, ())
    with pytest.raises(Refusal, match="not made for this model"):
        run(workspace, tiny("gpt2"))
    workspace.adapter.write_bytes(original.adapter.read_bytes()[:-1] + b"?")
    with pytest.raises(Refusal, match="has been altered"):
        run(workspace, tiny())


@pytest.mark.parametrize("architecture", ["gpt_neox", "mixtral", "mamba"])
def test_a_generation_task_goes_through_the_whole_protocol(tiny, tmp_path, architecture):
    report = run(lay_out_job(tmp_path, written=True, schedule="one_epoch"), tiny(architecture))
    path = "padded" if architecture == "mamba" else "packed"
    assert all(output.text is not None for output in (*report.direct, *report.trained))
    assert report.environment.paths["generation"].startswith(path)


def test_one_changed_byte_of_a_snapshot_stops_the_run(tiny, tmp_path):
    workspace = lay_out_job(tmp_path)
    snapshot = workspace.snapshot(Job.model_validate_json(workspace.job.read_bytes()).data.train)
    snapshot.write_bytes(snapshot.read_bytes().replace(b"red", b"rod", 1))
    with pytest.raises(Refusal, match="has been altered") as raised:
        run(workspace, tiny())
    assert failure_of(raised.value).reason == "infrastructure"


def test_the_report_counts_truncated_items(tiny, tmp_path):
    long = Item(prompt="red green " * 100, choices=("yes", "no"), label=0)
    workspace = lay_out_job(tmp_path, train=[long, long, *made_up_items(3)], schedule="one_epoch")
    report = run(workspace, tiny("gpt2", max_position_embeddings=128))
    assert report.truncated == {"train": 2, "validation": 0, "test": 0}


@pytest.mark.parametrize("written", [False, True])
def test_a_model_that_gives_nan_fails_and_gets_no_score(tiny, tmp_path, written):
    broken = edited_copy(
        tiny(), tmp_path / "model", lambda w: w["model.norm.weight"].fill_(torch.nan)
    )
    with pytest.raises(ModelFault, match="NaN or infinite"):
        run(lay_out_job(tmp_path, written=written), broken)


def test_training_that_diverges_fails_and_gets_no_score(tiny, tmp_path):
    workspace = lay_out_job(tmp_path, protocol=founding_protocol(optimiser={"learning_rate": 1e30}))
    with pytest.raises(ModelFault, match=r"(loss|gradient) that is NaN or infinite"):
        run(workspace, tiny())


def test_testing_that_runs_out_of_memory_goes_on_in_smaller_batches(finished, tiny, tmp_path):
    honest = Packed.log_probabilities

    def cramped(self, groups):
        if len(groups) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return honest(self, groups)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Packed, "log_probabilities", cramped)
        report = run(lay_out_job(tmp_path, mode="direct"), tiny())
    assert report.environment.paths["scoring"].startswith("packed")
    for output, expected in zip(report.direct, finished[1].direct, strict=True):
        assert output.loglikelihoods == pytest.approx(expected.loglikelihoods, abs=1e-4)


def test_lack_of_memory_is_never_held_against_the_model():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert failure_of(raised.value).reason == "memory"


def test_a_report_names_the_release_and_the_procedure_that_made_it(finished):
    environment = finished[1].environment
    assert (environment.release, environment.procedure) == (release(), PROCEDURE)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["gpt2", "lfm2"])
def test_a_warm_model_gives_a_cold_ones_bytes_whatever_ran_before(tiny, tmp_path, architecture):
    warm, model = WarmModel(), tiny(architecture)
    diverging = founding_protocol(optimiser={"learning_rate": 1e30})
    with pytest.raises(ModelFault):
        run_job(lay_out_job(tmp_path / "failed", protocol=diverging), model, lambda _: None, warm)
    loaded, _ = warm.take(model, "float32")
    loaded.activation_checkpointing_enable()
    for written in (True, False):
        hot, cold = (
            lay_out_job(tmp_path / f"{name} {written}", written=written, schedule="one_epoch")
            for name in ("warm", "cold")
        )
        found, expected = run_job(hot, model, lambda _: None, warm), run(cold, model)
        assert evidence(found) == evidence(expected)
        assert found.environment.paths["memory"] == expected.environment.paths["memory"]
    assert warm.take(model, "float32")[0] is loaded


def test_a_run_saves_between_validations_when_asked_and_goes_on_elsewhere(finished, tiny, tmp_path):
    workspace, honest, taken = lay_out_job(tmp_path), Training.begin_step, []

    def asking(self, done, examples):
        taken.append(done)
        if done == 6:
            workspace.save_request.touch()
        return honest(self, done, examples)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Training, "begin_step", asking)
        crash_at(8, workspace, tiny())
        patch.setattr("workers.protocol.machine.processor_name", lambda: "another")
        report = run(workspace, tiny())
    assert (taken[8], evidence(report)) == (7, evidence(finished[1]))
    assert report.environment.paths["moved"].startswith("at step 7, from 1 × CPU")
