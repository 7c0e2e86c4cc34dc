import json
import math
from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.runs.hub import availability, intake
from consortium.runs.hub.lookup import Gated, Missing
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import HubModel
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.hub.model_files import INDEX as INDEX_FILE
from tests.support.factories import model_files, set_bylaws
from tests.support.stand_ins.hub import fake_weights

pytestmark = pytest.mark.django_db


def pin(text, revision=""):
    return intake.pin(parse_name(text, revision))


@pytest.mark.parametrize(
    "text",
    [
        "  acme/tiny\n",
        "ACME/Tiny",
        "acme/tiny@main",
        "acme/tiny @ main",
        "acme/tiny/",
        "acme/former",
        "https://huggingface.co/acme/tiny",
        "huggingface.co/acme/tiny/tree/main",
        "https://hf.co/acme/tiny/blob/main/config.json?download=true#top",
        "https://huggingface.co/acme/tiny.git",
    ],
)
def test_every_spelling_pins_the_same_model(hub, text):
    repository = hub.add_model("acme/former", model_files())
    hub.rename("acme/former", "acme/tiny")
    model = pin(text)
    assert (model.hub_id, model.revision) == ("acme/tiny", repository.main)
    assert model == pin("acme/tiny")


def test_a_rename_after_pinning_makes_no_second_model_but_a_copy_does(hub):
    repository = hub.add_model("acme/former", model_files())
    first = pin("acme/former")
    hub.rename("acme/former", "acme/tiny")
    assert pin("acme/tiny") == first
    copy = hub.add_model("rival/copy", model_files())
    copy.commits, copy.refs = repository.commits, repository.refs
    assert pin("rival/copy").hub_id == "rival/copy"


@pytest.mark.parametrize(
    "text",
    ["", "a/b/c", "../etc/passwd", "/srv/model", "https://other.example/a/b", "a/b@../x", "a b/c"],
)
def test_what_is_not_a_hub_name_is_refused_without_asking_anyone(hub, text):
    with pytest.raises(Refusal, match="is not a"):
        pin(text)
    assert hub.requests == []


def test_two_different_revisions_are_refused():
    with pytest.raises(Refusal, match="Two revisions"):
        parse_name("acme/tiny@v1", "v2")


def test_a_revision_names_its_own_commit(hub):
    repository = hub.add_model("acme/tiny", model_files())
    first = repository.main
    repository.commit({"README.md": "later"})
    assert pin(f"https://huggingface.co/acme/tiny/commit/{first}").revision == first
    assert pin("acme/tiny").revision == repository.main != first
    with pytest.raises(Missing, match="no branch, tag or commit 'v9'"):
        pin("acme/tiny", "v9")


def test_missing_private_and_gated_models_are_told_apart(hub, settings):
    hub.add_model("acme/private", model_files(), private=True, readers=["operator"])
    hub.add_model("acme/gated", model_files(), gated=True, readers=["operator"])
    for name in ("acme/absent", "acme/private"):
        with pytest.raises(Missing, match="not on the Hub, or is private"):
            pin(name)
    with pytest.raises(Gated, match="is gated"):
        pin("acme/gated")

    settings.HUB_TOKEN = "operator"
    assert pin("acme/gated").gated
    with pytest.raises(Missing):
        pin("acme/private")


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_troubled_hub_is_never_the_models_fault(hub, status):
    hub.add_model("acme/tiny", model_files())
    hub.fail(status)
    with pytest.raises(Unavailable):
        pin("acme/tiny")


def test_an_unreachable_hub_is_never_the_models_fault():
    with pytest.raises(Unavailable, match="cannot be reached"):
        pin("acme/tiny")


NO_WEIGHTS = {"model.safetensors": None}
SHARDS = {f"model-0000{n}-of-00002.safetensors": fake_weights(500) for n in (1, 2)}
INDEX = {INDEX_FILE: {"weight_map": dict(zip("ab", SHARDS, strict=True))}}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (NO_WEIGHTS | {"adapter_config.json": {}, "config.json": None}, "only an adapter"),
        (NO_WEIGHTS | {"tiny.Q4.gguf": b"GGUF"}, "only GGUF"),
        (NO_WEIGHTS | {"pytorch_model.bin": b"pickle"}, "only pickle"),
        (NO_WEIGHTS, "no weights"),
        (NO_WEIGHTS | INDEX | {min(SHARDS): fake_weights(500)}, "missing a shard.*00002-of"),
        (NO_WEIGHTS | {INDEX_FILE: {"weight_map": {"a": "../a.safetensors"}}}, "missing a shard"),
        ({"config.json": {"model_type": "llama", "quantization_config": {"bits": 4}}}, "quantised"),
        ({"config.json": {"model_type": "own", "auto_map": {"AutoModel": "a.B"}}}, "custom code"),
        ({"config.json": {"model_type": "bert"}}, "encoder-only"),
        ({"config.json": "{not json"}, "not valid JSON"),
        ({"config.json": None}, "no config.json"),
        ({"tokenizer.json": None}, "no tokenizer"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(hub, changes, cause):
    hub.add_model("acme/tiny", model_files(**changes))
    with pytest.raises(Refusal, match=cause):
        pin("acme/tiny")
    assert not HubModel.objects.exists()


def test_a_worker_may_fetch_only_weights_configuration_and_tokenizer(hub):
    extra = {"modeling.py": "raise SystemExit", "pytorch_model.bin": b"pickle", "onnx/a.json": {}}
    hub.add_model("acme/tiny", model_files(**NO_WEIGHTS | INDEX | SHARDS | extra))
    model = pin("acme/tiny")
    assert {file.path for file in model.spec.files} == {
        "config.json",
        "tokenizer.json",
        *INDEX,
        *SHARDS,
    }
    assert model.parameters == 1000


def test_an_unknown_or_excessive_size_is_refused(hub):
    set_bylaws(max_parameters=999)
    hub.add_model("acme/large", model_files())
    hub.add_model("acme/unknown", model_files(), info={"safetensors": None})
    with pytest.raises(Refusal, match="1,000 parameters, and the limit is 999"):
        pin("acme/large")
    with pytest.raises(Refusal, match=r"no parameter count.*size is unknown"):
        pin("acme/unknown")


def test_stored_masks_are_not_parameters(hub):
    counts = {"parameters": {"F16": 700, "U8": 250}, "total": 950}
    hub.add_model("acme/tiny", model_files(), info={"safetensors": counts})
    assert pin("acme/tiny").parameters == 700


def test_a_vanished_model_is_marked_but_an_outage_marks_nothing(hub):
    repository = hub.add_model("acme/tiny", model_files())
    pin("acme/tiny")

    def unavailable_since():
        HubModel.objects.update(checked_at=timezone.now() - timedelta(days=2))
        availability.check_some()
        return HubModel.objects.get().unavailable_since

    hub.fail(503)
    assert unavailable_since() is None
    hub.recover()
    repository.private = True
    assert unavailable_since() is not None
    repository.private = False
    assert unavailable_since() is None


@pytest.mark.parametrize("kind", ["fp8", "fp8 with .scale", "fp8 with pairs", "mxfp4"])
def test_a_model_that_is_expanded_at_load_is_counted_at_its_expanded_size(hub, kind):
    method = kind.split()[0]
    stored = {
        "fp8": {"w.weight": ("F8_E4M3", [64, 32], 1), "w.weight_scale_inv": ("F32", [2, 1], 4)},
        "fp8 with .scale": {"w.weight": ("F8_E4M3", [64, 32], 1), "w.scale": ("F32", [2, 1], 4)},
        "fp8 with pairs": {"w.weight": ("I8", [64, 16], 1), "w.scale": ("F8_E8M0", [64, 1], 1)},
        "mxfp4": {"w_blocks": ("U8", [64, 1, 16], 1), "w_scales": ("U8", [64, 1], 1)},
    }[kind] | {"norm.scale": ("BF16", [32], 2)}
    header, end = {}, 0
    for name, (dtype, shape, width) in stored.items():
        start, end = end, end + math.prod(shape) * width
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    files = {
        "config.json": {"model_type": "gpt_oss", "quantization_config": {"quant_method": method}},
        "model.safetensors": len(text).to_bytes(8, "little") + text + bytes(end),
    }
    hub.add_model("acme/small", model_files(**files))
    model = pin("acme/small")
    assert (model.parameters, model.expanded_from) == (64 * 32 + 32, method.upper())
