"""A real worker's result, checked by a stranger and by an audit."""

import json
from urllib.request import urlretrieve

import pytest

from consortium.console.commandline import run_subcommand
from consortium.core import blobs
from consortium.results import audits
from consortium.results.signing import disclosure
from consortium.runs import evidence
from consortium.runs.models import Run
from consortium.runs.submissions import submitting
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.items import write_snapshot
from consortium.spec.task import FrozenTask
from consortium.suites import store
from tests.support import bundles, factories
from tests.support.bundles import reproduce
from tests.support.environment import free_port
from tests.support.jobs import made_up_items
from workers.evaluation.reproduction import download_snapshot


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


def submit(stack, retest_share=1):
    suite = stack.make_suite([learnable_task()])
    stack.add_model("acme/tiny", architecture="llama")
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


def test_a_result_of_two_ranks_verifies_and_one_device_reproduces_it(stack, capsys):
    submission = submit(stack, retest_share=0)
    stack.start_worker(device="cpu:0,1")
    stack.finish(submission)
    result = submission.results.get()
    assert result.runs().get().adapter
    path = fetch_bundle(stack, result)
    assert bundles.verify(capsys, path)[0] == 0

    repeated = reproduce(stack, path, "--site", stack.site, "--json")
    assert repeated.returncode == 0, repeated.stderr
    changes = json.loads(repeated.stdout)["environment"]
    assert changes == ["devices: 2, now 1", "layout: tensor parallel, now none"]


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
