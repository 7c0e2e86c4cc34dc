"""A real worker's result, checked by a stranger and by an audit."""

import json
import os
from functools import partial
from glob import glob
from itertools import product
from urllib.request import urlretrieve

import psutil
import pytest

from consortium.console.commandline import run_subcommand
from consortium.core import blobs
from consortium.results import audits
from consortium.results.signing import disclosure
from consortium.runs import evidence
from consortium.runs.models import Run
from consortium.runs.submissions import planning, submitting
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.items import write_snapshot
from consortium.spec.report import Report
from consortium.spec.task import FrozenTask
from consortium.suites import store
from tests.support import bundles, factories
from tests.support.bundles import reproduce
from tests.support.environment import free_port
from tests.support.jobs import made_up_items
from tests.support.servers.services import wait_until
from tests.support.servers.stack import tiny_files
from tests.support.stand_ins.awkward_to_split import MODELS, save_model
from tests.support.stand_ins.failing_rank import numbers
from tests.support.stand_ins.hub import read_files
from workers.evaluation.reproduction import download_snapshot
from workers.workspace import Workspace

EVERY_SPLIT = os.environ.get("CONSORTIUM_TEST_EVERY_SPLIT")
SPLITS = list(product(MODELS, (2, 4), [True])) if EVERY_SPLIT else [("dense", 2, False)]


def learnable_task():
    """One on which training helps the tiny model, so that there is an adapter."""
    splits = {
        "train": made_up_items(20, seed=1),
        "validation": made_up_items(12, seed=2),
        "test": made_up_items(10, seed=3),
    }
    sizes = {split: len(items) for split, items in splits.items()}
    splits["questions"] = [item.question() for item in splits["test"]]
    snapshots = {split: blobs.store(write_snapshot(rows)) for split, rows in splits.items()}
    blank = factories.make_task(scoring={"metric": "acc_norm"}, schedule="five_epochs")
    frozen = FrozenTask(**blank.record | {"snapshots": snapshots, "sizes": sizes})
    return store.store_task(frozen, [])


def submit(stack, files=None, retest_share=1):
    suite = stack.make_suite([learnable_task()])
    stack.hub.add_model("acme/tiny", files or tiny_files(architecture="llama"))
    factories.set_bylaws(retest_share=retest_share)
    return submitting.submit(factories.make_delegate(), suite, "acme/tiny").submission


def fetch_bundle(stack, result):
    url = f"{stack.site}/api/v1/results/{result.pk}/bundle"
    return urlretrieve(url, stack.folder / "bundle.zip")[0]


def test_a_real_result_verifies_reproduces_identically_and_passes_its_audit(
    stack, capsys, monkeypatch
):
    monkeypatch.setattr(disclosure, "MOST_ENCLOSED_ITEMS", 0)
    submission = submit(stack)
    stack.start_worker()
    stack.finish(submission)
    stack.start_worker()
    stack.finish()
    result = submission.results.get()
    assert result.runs().get().adapter
    assert [audit.outcome for audit in audits.of(result)] == ["identical"] * 2
    path = fetch_bundle(stack, result)
    assert bundles.verify(capsys, path)[0] == 0

    whole = reproduce(stack, path, "--site", stack.site, "--json")
    assert whole.returncode == 0, whole.stderr
    found = json.loads(whole.stdout)
    assert (found["verdict"], found["environment"]) == ("identical", [])
    tested = reproduce(stack, path, "--test-only", "--task", result.runs().get().task.name)
    assert tested.stdout.endswith("repeated: identical.\n"), tested.stderr


def kill_a_rank_at_a_checkpoint(stack, worker):
    stack.wait(Run.objects.filter(state="running").exists)
    # Unlike `rglob`, this passes over a folder that is renamed meanwhile.
    saved = partial(glob, "**/checkpoint.zip", root_dir=worker.home, recursive=True)
    wait_until(saved, "a checkpoint", pause=0.01)
    children = psutil.Process(worker.process.pid).children()
    [each for each in children if "workers.protocol" in each.cmdline()][-1].kill()


@pytest.mark.parametrize(("name", "ranks", "killed"), SPLITS)
def test_a_result_of_several_ranks_verifies_and_one_device_reproduces_it(
    stack, capsys, name, ranks, killed
):
    from workers.protocol.run import run_job

    model = save_model(name, stack.folder / "model")
    submission = submit(stack, read_files(model), retest_share=0)
    worker = stack.start_worker(device="cpu:" + ",".join(map(str, range(ranks))))
    if killed:
        kill_a_rank_at_a_checkpoint(stack, worker)
    stack.finish(submission)
    result = submission.results.get()
    run = result.runs().get()
    *earlier, last = run.attempts.order_by("pk")
    assert [each.outcome for each in earlier] == ["infrastructure"] * killed
    assert ("Resuming from step" in last.log) == killed

    alone = Workspace(stack.folder / "alone")
    alone.prepare(planning.job_for(run), blobs.read)
    expected = run_job(alone, model, lambda _: None)
    found = Report.model_validate_json(blobs.read(run.report))
    assert numbers(found) == pytest.approx(numbers(expected), abs=1e-4)

    path = fetch_bundle(stack, result)
    assert bundles.verify(capsys, path)[0] == 0
    repeated = reproduce(stack, path, "--site", stack.site, "--json")
    assert repeated.returncode == 0, repeated.stderr
    changes = json.loads(repeated.stdout)["environment"]
    assert changes == [f"devices: {ranks}, now 1", f"layout: {found.environment.layout}, now none"]


def test_a_worker_that_falsifies_its_report_is_caught_by_an_audit_and_by_a_stranger(stack):
    submission = submit(stack)
    run = submission.runs.get()
    false = factories.make_report(run, 1.0, 1.0).model_copy(update={"adapter": None})
    evidence.finish(run, false, factories.make_worker("liar"))
    result = stack.wait(submission.results.first)
    stack.start_worker(name="honest")
    objection = stack.wait(result.objections.first)

    assert (objection.audit.outcome, objection.audit.run.worker.name) == ("different", "honest")
    assert not Run.objects.filter(state="failed")
    repeated = reproduce(stack, fetch_bundle(stack, result), "--test-only")
    assert repeated.returncode == 1 and repeated.stdout.endswith("repeated: different.\n")
    assert "torch: 0, now" in repeated.stdout


def test_a_changed_bundle_or_an_unknown_task_runs_nothing(tmp_path, capsys):
    def refusal(*arguments):
        flags = [*map(str, arguments), "--home", str(tmp_path / "home")]
        assert run_subcommand("worker", "workers.commands", "reproduce", flags) == 1
        assert not (tmp_path / "home").exists()
        return capsys.readouterr().err

    parts = bundles.unpack(bundles.FORMAT_1) | {"tasks/first/train.jsonl": b"{}"}
    assert "the training items" in refusal(bundles.pack(parts, tmp_path))
    assert "It has: first, second" in refusal(bundles.FORMAT_1, "--task", "third")


def test_training_data_that_cannot_be_had_is_explained(site, monkeypatch):
    snapshots = factories.make_suite(tasks=1).ordered_tasks()[0].spec.snapshots
    for address, digest in ((site, "0" * 64), (f"http://127.0.0.1:{free_port()}", snapshots.train)):
        with pytest.raises(Unavailable, match="give --site"):
            download_snapshot(address, digest)
    monkeypatch.setattr("workers.evaluation.reproduction.digest_of", lambda content: "1" * 64)
    with pytest.raises(Refusal, match="not the snapshot"):
        download_snapshot(site, snapshots.train)
