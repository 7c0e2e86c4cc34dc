"""What a worker does about private models and sealed items."""

import pytest

from consortium.runs.models import Device
from consortium.runs.scheduler import controls
from consortium.runs.submissions import submitting
from consortium.spec.grading import Scoring
from consortium.spec.job import Job, ModelFile, PinnedModel
from consortium.spec.queue import Lease, Pace
from consortium.spec.records import digest_of
from tests.support import factories as make
from tests.support.jobs import lay_out_job
from tests.support.launches import PRIVATE, TOKEN, prove
from tests.support.servers.services import wait_until
from tests.support.servers.stack import tiny_files
from workers.cache import GIB, ModelCache
from workers.daemon.access import Access
from workers.daemon.attempt import remove_secrets, workspace_for
from workers.workspace import write_atomically


def test_a_killed_worker_keeps_no_sealed_item_and_no_private_weights_past_its_next_start(
    stack, settings
):
    settings.HUB_TOKEN, vendor = TOKEN, make.make_delegate(kind="vendor")
    suite = stack.make_suite([make.make_task("hidden", sealed=True)])
    prove(stack.hub, vendor, "acme")
    stack.add_model("acme/hushed", seed=7, **PRIVATE)
    submitting.submit(vendor, suite, "acme/hushed")
    worker = stack.start_worker(trusted=True, HF_TOKEN=TOKEN)
    secrets = b"hidden test 0:", tiny_files(7)["model.safetensors"]

    def on_disk():
        found = [path.read_bytes() for path in worker.home.rglob("*") if path.is_file()]
        return [any(secret in content for content in found) for secret in secrets]

    def has_fetched_the_model():
        return any(folder.suffix != ".partial" for folder in worker.home.glob("models/*/"))

    stack.wait(has_fetched_the_model, "the run to begin", ticking=False)
    worker.process.kill()
    worker.process.wait()
    assert on_disk() == [True, True]

    controls.pause()
    killed = Device.objects.get().process
    worker.start()
    stack.wait(Device.objects.exclude(process=killed).exists, "the next start", ticking=False)
    worker.process.kill()  # So that no tidy stop does the work.
    worker.process.wait()
    assert on_disk() == [False, False]


@pytest.mark.parametrize(
    ("sealed", "metric", "kept"),
    [(True, "acc", True), (None, "exact_match", True), (True, "exact_match", False)],
)
def test_a_start_keeps_all_work_that_cannot_quote_a_sealed_item(tmp_path, sealed, metric, kept):
    job = Job.model_validate_json(lay_out_job(tmp_path / "job").job.read_bytes())
    job = job.model_copy(update={"scoring": Scoring(metric=metric)})
    pace = Pace(heartbeat_seconds=1, lease_seconds=1)
    lease = Lease(attempt="1", job=job, pace=pace, time_limit_seconds=1, sealed=sealed)
    workspace = workspace_for(tmp_path / "runs", "1", lease)
    files = workspace.checkpoint, workspace.report, workspace.failure, workspace.snapshot("a")
    for path in files:
        write_atomically(path, b"")
    remove_secrets(tmp_path / "runs")
    assert [path.exists() for path in files] == [kept, kept, False, False]


def test_a_held_model_is_fetched_apart_for_each_holder(hub, tmp_path):
    commit = hub.add_model("acme/open", {"model.safetensors": b"1"}).main
    file = ModelFile(path="model.safetensors", size=1, sha256=digest_of(b"1"))
    model = PinnedModel(id="acme/open", revision=commit, files=(file,))
    cache, folders = ModelCache(tmp_path, GIB, hub.url), []
    for secret in (None, "a" * 64, "b" * 64):
        with cache.use(model, secret=secret) as folder:
            folders.append(folder)
    cache.remove_secrets()
    assert len(set(folders)) == 3 and [each.exists() for each in folders] == [True, False, False]


def test_it_finds_out_which_repositories_it_can_read(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    ours = hub.add_model("acme/ours", make.model_files(), **PRIVATE)
    hub.add_model("acme/theirs", make.model_files(), private=True)
    hub.add_model("acme/gated", make.model_files(), gated=True)
    hub.add_model("acme/down", make.model_files()).replies["resolve"] = 500, b""
    access, names = Access(hub.url), ["acme/down", "acme/ours", "acme/theirs", "acme/gated"]

    def reads():
        access.want(names)
        return len(access.reads) == 3 and access.reads

    expected = {"acme/ours": True, "acme/theirs": False, "acme/gated": False}
    assert wait_until(reads, "the Hub's answers") == expected
    ours.readers.clear()
    access.forget("acme/ours")
    assert wait_until(reads, "the Hub's answer") == expected | {"acme/ours": False}
