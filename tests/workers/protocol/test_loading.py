import json
import shutil

import pytest
import torch

from tests.support.tiny_models import edited_copy
from workers.protocol import loading
from workers.protocol.faults import ModelFault


def test_a_missing_weight_is_not_filled_in_at_random(tiny, tmp_path):
    holed = edited_copy(tiny(), tmp_path / "model", lambda weights: weights.pop("lm_head.weight"))
    with pytest.raises(ModelFault, match=r"missing from its files.*lm_head\.weight"):
        loading.load(holed, "float32")


def test_a_model_that_can_read_ahead_is_refused(tiny):
    with pytest.raises(ModelFault, match="not causal"):
        loading.load(tiny("llama", is_causal=False), "float32")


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
    settings = {"do_sample": True, "repetition_penalty": 2.0, "eos_token_id": [0, 7]}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    model, encoder = loading.load(folder, "float32")
    assert encoder.end_tokens == {0, 7}
    assert not model.generation_config.do_sample
    assert model.generation_config.repetition_penalty in (None, 1)


@pytest.mark.parametrize(
    ("gpus", "expected"), [(0, {}), (1, {"device_map": {"": 0}}), (4, {"device_map": "balanced"})]
)
def test_a_model_is_spread_over_the_gpus_that_its_run_was_given(monkeypatch, gpus, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert loading.placement() == expected
