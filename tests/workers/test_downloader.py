"""A download that stalls is ended, with its process, for a worker and for `evaluate` alike."""

import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import yaml

from consortium.spec.hub import deadlines, failures
from tests.support.environment import ROOT
from tests.support.stand_ins.hub import fake_weights, stand_in_hub
from workers.downloader.client import Downloader
from workers.errors import Stopped
from workers.evaluation import downloads
from workers.evaluation.model_source import find_model

WEIGHTS = fake_weights(1000)


@pytest.fixture
def hub():
    with stand_in_hub() as hub:
        hub.add_model("acme/a", {"model.safetensors": WEIGHTS})
        yield hub


def fetch(hub, folder, watch=lambda: None):
    file = {"repo_id": "acme/a", "filename": "model.safetensors", "revision": "main"}
    with closing(Downloader(folder, watch)) as downloader:
        return downloader.fetch("file", "acme/a", **file, local_dir=folder, endpoint=hub.url)


def processes():
    commands = {each: each.as_dict(["cmdline"])["cmdline"] for each in psutil.Process().children()}
    return [each for each, command in commands.items() if "workers.downloader" in (command or ())]


def test_a_download_may_take_any_time_while_it_gains_in_each_stretch(monkeypatch):
    now = arrived = 0
    monkeypatch.setattr(deadlines, "time", SimpleNamespace(monotonic=lambda: now))
    headway, verdicts = deadlines.Headway(lambda: arrived), []
    for gain in [*[deadlines.LEAST_BYTES] * 100, deadlines.LEAST_BYTES - 1]:
        now += deadlines.STRETCH_SECONDS - 1
        assert not headway.has_stalled()
        now, arrived = now + 1, arrived + gain
        verdicts.append(headway.has_stalled())
    assert verdicts == [*[False] * 100, True]


def test_a_download_that_is_called_off_leaves_no_process_and_no_part_of_a_file(hub, tmp_path):
    def watch():
        if any(tmp_path.rglob("*.incomplete")):
            assert processes()
            raise Stopped("released", "Enough.")

    hub.dripping = True
    with pytest.raises(Stopped, match="Enough"):
        fetch(hub, tmp_path, watch)
    assert not processes() and not any(tmp_path.rglob("*.incomplete"))


def test_waiting_is_no_stall_while_another_process_fills_the_folder(hub, tmp_path, monkeypatch):
    def watch():
        with (tmp_path / "theirs").open("ab") as file:
            file.write(b"x")
        hub.silent = time.monotonic() < until

    monkeypatch.setattr(deadlines, "STRETCH_SECONDS", 0.2)
    monkeypatch.setattr(deadlines, "LEAST_BYTES", 1)
    until = time.monotonic() + 1
    assert fetch(hub, tmp_path, watch).read_bytes() == WEIGHTS


def test_a_download_whose_process_dies_is_our_own_fault(hub, tmp_path):
    with pytest.raises(Stopped, match="has died") as caught:
        fetch(hub, tmp_path, lambda: [each.kill() for each in processes()])
    assert caught.value.reason == "infrastructure"


def test_the_token_reaches_the_hub_but_not_the_environment_that_others_see(
    hub, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", "hf_operator")
    seen = []

    def watch():
        try:
            seen.extend(Path(f"/proc/{each.pid}/environ").read_text() for each in processes())
        except PermissionError:
            seen.append("hidden")

    fetch(hub, tmp_path, watch)
    assert {token for *_, token in hub.requests} == {"hf_operator"}
    assert seen and not any("hf_operator" in each for each in seen)


def test_evaluate_gives_up_on_a_hub_or_a_site_that_drips(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(deadlines, "STRETCH_SECONDS", 0.5)
    hub.dripping = True
    with pytest.raises(failures.Stalled, match="acme/a could not be fetched: under 10 MiB came"):
        find_model("acme/a")
    assert not processes()
    monkeypatch.setattr(hub, "answer", lambda *_: (200, {}, WEIGHTS))
    with pytest.raises(downloads.NotDelivered, match="under 10 MiB came"):
        downloads.download(hub.url, "suites")


def test_under_compose_workers_get_the_mirror_only_where_one_is_set():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for name in ("worker", "gpu-worker"):
        assert services[name]["environment"]["HF_ENDPOINT"] is None
