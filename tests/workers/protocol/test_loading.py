import json
import shutil

import pytest
import torch
from huggingface_hub.errors import OfflineModeIsEnabled
from transformers import core_model_loading

from tests.support.jobs import lay_out_job, made_up_items
from tests.support.stand_ins.tiny_models import ARCHITECTURES, edited_copy, save_tiny_model
from workers.protocol import loading
from workers.protocol.faults import ModelFault, failure_of
from workers.protocol.run import run_job


def test_a_missing_weight_is_not_filled_in_at_random(tiny, tmp_path):
    holed = edited_copy(tiny(), tmp_path / "model", lambda weights: weights.pop("lm_head.weight"))
    with pytest.raises(ModelFault, match=r"missing from its files.*lm_head\.weight"):
        loading.load(holed, "float32")


@pytest.mark.parametrize(
    "name", ["model.layers.2.mlp.up_proj.weight", "model.layers.0.mlp.up_proj.bias", "model.gate"]
)
def test_a_stored_weight_is_not_dropped_for_want_of_a_place(tiny, tmp_path, name):
    more = edited_copy(
        tiny(), tmp_path / "m", lambda weights: weights.update({name: torch.ones(4)})
    )
    with pytest.raises(ModelFault, match=f"no place for 1 of its stored weights, first {name}"):
        loading.load(more, "float32")


def test_old_buffers_and_parts_that_no_text_passes_through_may_go_unused(tiny, tmp_path):
    names = ["model.layers.0.self_attn.rotary_emb.inv_freq", "model.layers.0.attn.masked_bias"]
    names += ["model.visual.blocks.0.proj.weight", "mtp.fc.weight", "v_head.summary.weight"]
    names += ["model.layers.2.eh_proj.weight", "model.layers.2.mlp.up_proj.weight"]
    spare = {name: torch.ones(2, 2) for name in names}
    model, _ = loading.load(
        edited_copy(tiny(), tmp_path / "m", lambda w: w.update(spare)), "float32"
    )
    assert len(model.model.layers) == 2


@pytest.mark.slow
def test_an_items_score_does_not_depend_on_its_neighbours(tmp_path):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4}
    rope |= {"long_factor": [1.0, 5.0, 9.0, 13.0]}
    sizes = ARCHITECTURES["llama"] | {"original_max_position_embeddings": 64, "pad_token_id": 0}
    folder = save_tiny_model(tmp_path / "model", "phi3", **sizes, rope_parameters=rope)
    for written in (False, True):
        (short,) = made_up_items(1, written=written)
        (long,) = made_up_items(1, written=written, words=(90, 90))

        def outputs(*test, written=written):
            job = lay_out_job(tmp_path / "job", mode="direct", test=test, written=written)
            found = run_job(job, folder, lambda _: None).direct
            return [value for each in found for value in each.tokens or each.loglikelihoods]

        assert outputs(short, long) == pytest.approx(outputs(short) + outputs(long), abs=1e-4)


def test_neither_pickles_nor_a_repositorys_code_are_ever_run(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    model, _ = loading.load(folder, "float32")
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ModelFault, match="cannot load"):
        loading.load(folder, "float32")
    assert not (tmp_path / "ran").exists()


def test_a_tokenizer_that_outruns_the_embeddings_is_the_models_fault(tiny):
    with pytest.raises(ModelFault, match="no embedding for"):
        loading.load(tiny("llama", vocab_size=260), "float32")


def test_a_vendors_generation_settings_are_ignored_but_for_its_end_tokens(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "model")
    settings = {"do_sample": True, "repetition_penalty": 2.0, "eos_token_id": [0, 1]}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    model, encoder = loading.load(folder, "float32")
    assert encoder.end_tokens == {0, 1}
    assert not model.generation_config.do_sample
    assert model.generation_config.repetition_penalty in (None, 1)


@pytest.mark.parametrize(
    ("gpus", "expected"), [(0, {}), (1, {"device_map": {"": 0}}), (4, {"device_map": "balanced"})]
)
def test_a_model_is_spread_over_the_gpus_that_its_run_was_given(monkeypatch, gpus, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert loading.placement() == expected


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: no kernel image is available for execution on the device"),
        OfflineModeIsEnabled("Cannot reach the Hub."),
        ImportError("No module named 'tiktoken'"),
        OSError(5, "Input/output error"),
    ],
)
def test_a_fault_of_the_machine_is_not_the_models_however_it_is_wrapped(tiny, monkeypatch, error):
    def fail(*_, **__):
        raise ValueError("Could not load the model.") from error

    folder = tiny()
    monkeypatch.setattr(loading.AutoModelForCausalLM, "from_pretrained", fail)
    with pytest.raises(ValueError) as raised:
        loading.load(folder, "float32")
    assert failure_of(raised.value).reason == "infrastructure"


def test_running_out_of_memory_while_converting_a_weight_is_not_the_models_fault(tiny, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    folder = tiny("mixtral")
    monkeypatch.setattr(core_model_loading.MergeModulelist, "convert", full)
    with pytest.raises(RuntimeError) as raised:
        loading.load(folder, "float32")
    assert failure_of(raised.value).reason == "memory"


def test_an_operation_that_the_device_lacks_is_not_the_models_fault(tiny, tmp_path, monkeypatch):
    def lacking(*_, **__):
        raise RuntimeError("\"silu\" not implemented for 'BFloat16'")

    folder = tiny()
    monkeypatch.setattr(torch.nn.functional, "silu", lacking)
    with pytest.raises(RuntimeError) as raised:
        run_job(lay_out_job(tmp_path), folder, lambda _: None)
    assert failure_of(raised.value).reason == "infrastructure"


def test_a_language_model_inside_a_wrapper_for_images_runs_on_the_fast_path(tiny, tmp_path):
    text = ARCHITECTURES["llama"] | {"model_type": "mistral", "vocab_size": 400, "head_dim": 8}
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    vision |= {"model_type": "pixtral", "num_attention_heads": 2}
    folder = save_tiny_model(tmp_path / "model", "mistral3", text_config=text, vision_config=vision)
    report = run_job(lay_out_job(tmp_path, schedule="one_epoch"), folder, lambda _: None)
    assert report.environment.paths["training"].startswith("packed")
    assert report.curve[-1].loss < report.curve[1].loss
