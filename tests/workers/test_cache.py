from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from consortium.spec.hub import deadlines
from consortium.spec.job import ModelFile, PinnedModel
from tests.support.stand_ins.hub import fake_weights, stand_in_hub
from workers.cache import ModelCache
from workers.errors import Stopped

FILES = {"config.json": '{"n": 1}', "model.safetensors": fake_weights(1000)}
ROOM_FOR_TWO = 9000


@pytest.fixture
def hub():
    with stand_in_hub() as hub:
        yield hub


@pytest.fixture
def cache(hub, tmp_path):
    return ModelCache(tmp_path, ROOM_FOR_TWO, endpoint=hub.url)


def pin(repository):
    files = [
        ModelFile(
            path=path,
            size=entry["size"],
            **({"sha256": entry["lfs"]["oid"]} if "lfs" in entry else {"blob_id": entry["oid"]}),
        )
        for path, entry in repository.entries(repository.main).items()
        if path in FILES
    ]
    return PinnedModel(id=repository.id, revision=repository.main, files=files)


def fetched(cache, model):
    with cache.use(model) as folder:
        return folder


def refusal(cache, model):
    with pytest.raises(Stopped) as caught:
        fetched(cache, model)
    return caught.value


def test_only_the_listed_files_are_fetched_and_only_once(hub, cache):
    model = pin(hub.add_model("acme/a", FILES | {"modeling.py": "", "pytorch_model.bin": ""}))
    assert {path.name for path in fetched(cache, model).iterdir()} == set(FILES)
    hub.fail(503)
    assert fetched(cache, model).is_dir()


def test_the_pinned_commit_runs_after_main_has_moved(hub, cache):
    repository = hub.add_model("acme/a", FILES)
    model = pin(repository)
    repository.commit({"config.json": '{"n": 2}'})
    hub.rename("acme/a", "acme/b")
    assert (fetched(cache, model) / "config.json").read_text() == '{"n": 1}'


def test_a_deleted_commit_fails_and_never_falls_back_to_main(hub, cache):
    repository = hub.add_model("acme/a", FILES)
    model = pin(repository)
    repository.commit({"README.md": "The same weights, a new history."})
    repository.delete_commit(model.revision)
    stop = refusal(cache, model)
    assert stop.reason == "model"
    assert f"commit {model.revision} of acme/a is no longer on the Hub" in str(stop)
    assert all(model.revision in path for _, path, _ in hub.requests if "/resolve/" in path)


def test_a_deleted_model_is_the_models_fault(hub, cache):
    model = pin(hub.add_model("acme/a", FILES))
    hub.delete("acme/a")
    assert refusal(cache, model).reason == "model"


def test_a_gated_model_needs_the_operators_token(hub, cache, monkeypatch):
    model = pin(hub.add_model("acme/a", FILES, gated=True, readers=["hf_operator"]))
    stop = refusal(cache, model)
    assert (stop.reason, "gated" in str(stop)) == ("infrastructure", True)
    monkeypatch.setenv("HF_TOKEN", "hf_operator")
    assert fetched(cache, model).is_dir()


@pytest.mark.parametrize("status", [429, 503])
def test_a_hub_that_is_down_is_nobodys_fault(hub, cache, status, monkeypatch, tmp_path, caplog):
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep = lambda _: None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    model = pin(hub.add_model("acme/a", FILES))
    hub.fail(status)
    assert refusal(cache, model).reason == "hub"
    assert f"HTTP Error {status}" in caplog.text  # The client's own warning, from its process.
    hub.recover()
    assert fetched(cache, model).is_dir()


@pytest.mark.parametrize(
    ("path", "content"),
    [("config.json", b'{"n": 2}'), ("model.safetensors", fake_weights(1000)[:-1] + b"\1")],
    ids=["by git id", "by SHA-256"],
)
def test_a_file_with_one_other_byte_is_never_used(hub, cache, path, content):
    model = pin(hub.add_model("acme/a", FILES))
    hub.tampered[path] = content
    assert f"{path} that is not the file pinned" in str(refusal(cache, model))
    hub.tampered.clear()
    assert (fetched(cache, model) / path).read_bytes() != content


def test_the_least_recently_used_model_makes_room(hub, cache):
    a, b, c = (pin(hub.add_model(f"acme/{name}", FILES)) for name in "abc")
    folders = [fetched(cache, model) for model in (a, b, a, c)]
    assert [folder.exists() for folder in folders] == [True, False, True, True]


def test_a_model_in_use_is_never_removed(hub, cache):
    a, b, c = (pin(hub.add_model(f"acme/{name}", FILES)) for name in "abc")
    with cache.use(a) as oldest:
        newer = fetched(cache, b)
        fetched(cache, c)
        assert (oldest.exists(), newer.exists()) == (True, False)


def test_a_model_larger_than_the_cache_is_not_fetched(hub, cache):
    model = pin(hub.add_model("acme/a", FILES | {"model.safetensors": fake_weights(5000)}))
    assert "exceed this worker's model cache" in str(refusal(cache, model))
    assert not hub.requests


def test_a_model_larger_than_the_disk_is_not_fetched(hub, cache, monkeypatch):
    model = pin(hub.add_model("acme/a", FILES))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=4000))
    assert "disk has free" in str(refusal(cache, model))
    assert not hub.requests


@pytest.mark.parametrize("path", ["../x", "/x", "a/../../x", "a\\b", "", "a//b", "a\0"])
def test_a_file_cannot_be_placed_outside_the_models_folder(path):
    with pytest.raises(ValidationError, match="plain relative path"):
        ModelFile(path=path, size=1)


@pytest.mark.parametrize("gated", [False, True])
def test_a_refused_token_is_named_and_blames_no_model(hub, cache, monkeypatch, gated):
    model = pin(hub.add_model("acme/a", FILES, gated=gated))
    monkeypatch.setenv("HF_TOKEN", "hf_old")
    hub.expired.add("hf_old")
    stop = refusal(cache, model)
    assert (stop.reason, "HF_TOKEN" in str(stop)) == ("hub", True)


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_by_the_hubs_storage_is_nobodys_fault(hub, cache, status):
    model = pin(hub.add_model("acme/a", FILES))
    with stand_in_hub() as hub.storage:
        hub.storage.fail(status)
        assert refusal(cache, model).reason == "hub"


def test_a_download_that_drips_is_given_up(hub, cache, monkeypatch):
    monkeypatch.setattr(deadlines, "STRETCH_SECONDS", 0.5)
    model = pin(hub.add_model("acme/a", FILES))
    hub.dripping = True
    stop = refusal(cache, model)
    assert (stop.reason, "Stalled" in str(stop)) == ("hub", True)
