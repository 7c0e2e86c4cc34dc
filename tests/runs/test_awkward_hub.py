"""Intake against the Hub as it really answers, and as it answers when something is wrong."""

import json
import struct
from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone
from huggingface_hub import HfApi, errors
from safetensors.numpy import save

from consortium.members.models import Retry
from consortium.runs.hub import availability, intake
from consortium.runs.hub import lookup as asking
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import HubModel
from consortium.runs.submissions import submitting
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.hub.model_files import INDEX
from tests.support.factories import bearer, make_delegate, make_suite, model_files
from tests.support.stand_ins.hub import read_files, stand_in_hub
from workers.evaluation.model_source import find_model

pytestmark = pytest.mark.django_db


def pin(text):
    return intake.pin(parse_name(text))


def check_availability():
    HubModel.objects.update(checked_at=timezone.now() - timedelta(days=2))
    availability.check_some()


def test_masked_hashes_mean_that_the_model_is_gated(hub):
    repository = hub.add_model("acme/gated", model_files(), gated=True)
    tree = hub.answer("GET", f"/api/models/acme/gated/tree/{repository.main}", None, b"")
    assert b"*" * 64 in tree[2]
    with pytest.raises(asking.Gated):
        pin("acme/gated")


def test_a_mirror_that_describes_only_main_still_has_mains_commit(hub):
    repository = hub.add_model("acme/tiny", model_files())
    older, repository.mirrored = repository.main, True
    newer = repository.commit({"README.md": "New."})
    assert pin(f"acme/tiny@{newer}").revision == newer
    check_availability()
    assert HubModel.objects.get().unavailable_since is None
    with pytest.raises(asking.Missing):
        pin(f"acme/tiny@{older}")


def test_an_expired_token_is_our_fault_and_the_operator_sees_it(hub, settings, client):
    hub.add_model("acme/tiny", model_files())
    suite, model = make_suite(tasks=1, reference=pin("acme/tiny")), pin("acme/tiny")
    settings.HUB_TOKEN = "hf_old"
    hub.expired.add("hf_old")
    with pytest.raises(errors.RepositoryNotFoundError):
        HfApi(hub.url, token="hf_old").model_info("acme/tiny")

    submission = submitting.submit(operator := make_delegate(), suite, "acme/tiny").submission
    submitting.retry_intake()
    check_availability()
    model.refresh_from_db()
    assert (submission.state, model.unavailable_since) == ("checking", None)
    client.force_login(operator)
    assert client.get("/operator/").status_code == 403
    operator.is_staff = True
    operator.save()
    assert client.get("/operator/").text.count("renew HF_TOKEN") == 2

    settings.HUB_TOKEN = "hf_new"
    submitting.retry_intake()
    check_availability()
    submission.refresh_from_db()
    assert (submission.state, Retry.objects.count()) == ("queued", 0)


@pytest.mark.parametrize(
    ("card", "licence"),
    [
        ({"license": [1, 2]}, ""),
        ({"license": [None, "mit", "cc0-1.0"]}, "mit, cc0-1.0"),
        ({"license": {"name": "own"}}, ""),
        ({"license": "m\0it"}, "mit"),
        ({"license": "mit", "model-index": 3, "tags": 7, "eval_results": "good"}, "mit"),
        (["a list"], ""),
    ],
)
def test_no_card_is_too_odd(hub, card, licence):
    hub.add_model("acme/tiny", model_files(), card=card)
    assert pin("acme/tiny").licence == licence


@pytest.mark.parametrize("content", [b"{}", b"[]", b"<html>Log in</html>", b"null", b'[{"a": 1}]'])
@pytest.mark.parametrize("action", ["revision", "tree", "resolve"])
def test_nonsense_from_the_hub_is_not_held_against_the_model(hub, client, action, content):
    hub.add_model("acme/tiny", model_files()).replies[action] = 200, content
    body, headers = {"model": "acme/tiny"}, bearer(make_delegate())
    response = client.post("/api/v1/checks", body, "application/json", headers=headers)
    assert response.status_code == 503


def test_each_model_fails_alone(hub):
    repositories = [hub.add_model(f"acme/{name}", model_files()) for name in "abc"]
    suite, vendor = make_suite(tasks=1, reference=pin("acme/a")), make_delegate()
    for name in "bc":
        pin(f"acme/{name}")
    hub.fail(503)
    waiting = [submitting.submit(vendor, suite, f"acme/{name}").submission for name in "abc"]
    hub.recover()
    repositories[0].replies["revision"] = 200, b"{}"
    repositories[1].replies["revision"] = 451, b""

    submitting.retry_intake()
    states = [vendor.submissions.get(pk=each.pk).state for each in waiting]
    assert states == ["checking", "refused", "queued"]
    hub.delete("acme/c")
    check_availability()
    gone = HubModel.objects.exclude(unavailable_since=None)
    assert {model.hub_id for model in gone} == {"acme/b", "acme/c"}


@pytest.mark.parametrize("trouble", ["silent", "dripping"])
@pytest.mark.parametrize("limit", ["SECONDS_A_REQUEST", "SECONDS_A_MODEL"])
def test_a_hub_that_never_finishes_is_given_up_on(hub, monkeypatch, trouble, limit):
    hub.add_model("acme/tiny", model_files())
    setattr(hub, trouble, True)
    monkeypatch.setattr(asking, limit, 0.2)
    with pytest.raises(Unavailable, match="cannot be reached"):
        pin("acme/tiny")


EMBEDDING = np.arange(200, dtype="float32").reshape(50, 4)
BODY = {"wte.weight": EMBEDDING, "h.0.attn.c_attn.bias": np.ones(12, "float32")}


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize(
    ("more", "tied", "count"),
    [
        ({"h.0.attn.bias": np.ones((1, 1, 8, 8), "float32")}, True, 212),
        ({"h.0.attn.masked_bias": np.ones((), "float16")}, True, 212),
        ({"h.0.attention.bias": np.ones((1, 1, 8, 8), "uint8")}, True, 212),
        ({"h.0.rotary_emb.inv_freq": np.ones(4, "float32")}, True, 212),
        ({"h.0.attn.bias": np.ones(4, "float32")}, True, 216),
        ({"lm_head.weight": EMBEDDING}, True, 212),
        ({"lm_head.weight": EMBEDDING + 1}, True, 412),
        ({"lm_head.weight": EMBEDDING}, False, 412),
    ],
)
def test_buffers_and_a_tied_copy_are_not_parameters(hub, more, tied, count, sharded):
    files = {"config.json": {"model_type": "gpt2", "tie_word_embeddings": tied}}
    files["model.safetensors"] = None if sharded else save(BODY | more)
    if sharded:
        shards = {"model-1-of-2.safetensors": BODY, "model-2-of-2.safetensors": more}
        files |= {path: save(tensors) for path, tensors in shards.items()}
        files[INDEX] = {"weight_map": {n: path for path in shards for n in shards[path]}}
    hub.add_model("acme/tiny", model_files(**files))
    assert pin("acme/tiny").parameters == count


def test_the_headers_of_many_shards_are_read_within_the_deadline(hub, monkeypatch):
    shards = {f"model-{n}-of-64.safetensors": f"h.{n}.weight" for n in range(1, 65)}
    files = {path: save({name: np.ones(3, "float32")}) for path, name in shards.items()}
    files |= {"model.safetensors": None, INDEX: {"weight_map": {n: p for p, n in shards.items()}}}
    config = {"model_type": "deepseek_v3", "quantization_config": {"quant_method": "fp8"}}
    hub.add_model("acme/large", model_files(**files, **{"config.json": config}))
    hub.delay = 0.1
    monkeypatch.setattr(asking, "SECONDS_A_MODEL", 6)
    assert pin("acme/large").parameters == 3 * 64


def test_a_long_header_is_read_whole(hub):
    mask = {"h.0.attn.bias": np.ones((1, 1, 8, 8), "float32")}
    weights = save(BODY | mask, metadata={"note": "x" * 2**18})
    assert struct.unpack("<Q", weights[:8])[0] > 2**18
    hub.add_model("acme/tiny", model_files(**{"model.safetensors": weights}))
    assert pin("acme/tiny").parameters == 212


def test_a_size_that_the_hub_gave_is_counted_again(hub):
    weights = save(BODY | {"h.0.attn.bias": np.ones((1, 1, 8, 8), "float32")})
    for name in ("acme/kept", "acme/deleted"):
        hub.add_model(name, model_files(**{"model.safetensors": weights}))
        pin(name)
    HubModel.objects.update(parameters=276, counted=False)
    hub.delete("acme/deleted")
    intake.recount_some()
    sizes = dict(HubModel.objects.values_list("hub_id", "parameters"))
    assert sizes == {"acme/kept": 212, "acme/deleted": 276}
    hub.requests.clear()
    intake.recount_some()
    assert not hub.requests


def test_a_model_sold_as_35b_is_within_the_default_limit(hub):
    counts = {"parameters": {"BF16": 35_951_822_704}, "total": 35_951_822_704}
    hub.add_model("acme/35b", model_files(), info={"safetensors": counts})
    assert pin("acme/35b").parameters == 35_951_822_704


@pytest.fixture
def three_ways(hub, tmp_path, monkeypatch):
    """Intake, `evaluate` by Hub id and `evaluate` from a folder, each for the same files."""
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))

    def ways(changes):
        files = {path: each for path, each in read_files(model_files(**changes)).items() if each}
        hub.add_model("acme/tiny", files)
        (folder := tmp_path / "model").mkdir()
        for path, content in files.items():
            (folder / path).write_bytes(content)
        return [
            lambda: {file.path for file in pin("acme/tiny").spec.files},
            lambda: {path.name for path in find_model("acme/tiny")[1].iterdir()},
            lambda: {file.path for file in find_model(str(folder))[0].files},
        ]

    return ways


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model-00001-of-00001.safetensors": b"old"}, "two sets of weights.*model-00001-of-00001"),
        (
            {"model.safetensors.index.json": {"weight_map": {"w": "a.safetensors"}}}
            | {"a.safetensors": b"old"},
            "two sets of weights.*a.safetensors",
        ),
        ({"adapter_config.json": {"r": 8}}, "beside full weights.*merge_and_unload"),
        (
            {"config.json": {"model_type": "gpt2", "transformers_weights": "b"}},
            "sends transformers",
        ),
        ({"tokenizer.json": None, "tekken.json": {"vocab": []}}, "tekken.json of the old kind"),
        ({"tokenizer.json": None, "tiktoken.model": b"IQ== 0"}, "a tiktoken.model, which"),
    ],
)
def test_what_would_run_as_another_model_is_refused_everywhere(three_ways, changes, cause):
    for way in three_ways(changes):
        with pytest.raises(Refusal, match=cause):
            way()


def test_the_same_files_are_chosen_everywhere(three_ways):
    weights = model_files()["model.safetensors"]
    index = json.dumps({"weight_map": {"weight": "model-1-of-1.safetensors"}})
    changes = {"model.safetensors": None, INDEX: index, "model-1-of-1.safetensors": weights}
    unused = {"model.fp16.safetensors": weights, "trainer_state.json": "{}"}
    chosen = {"config.json", "tokenizer.json", INDEX, "model-1-of-1.safetensors"}
    assert [way() for way in three_ways(changes | unused)] == [chosen] * 3


def test_a_refusal_by_the_hubs_storage_says_nothing_of_the_model(hub, three_ways):
    with stand_in_hub() as hub.storage:
        hub.storage.fail(403)
        for way in three_ways({})[:2]:
            with pytest.raises(Unavailable, match="storage answered 403"):
                way()
