"""Checkpoints in FP8 and MXFP4 against twins whose weights were expanded here, by arithmetic."""

import json

import pytest
import torch

from tests.support.jobs import founding_protocol, lay_out_job
from tests.support.tiny_models import edited_copy, save_tiny_model
from workers.protocol.run import run_job

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
SHAPE |= {"num_attention_heads": 2, "num_key_value_heads": 1}


def in_fp8(name, weight):
    if not name.endswith("_proj.weight"):
        return None
    draw = torch.Generator().manual_seed(0)
    scales = 2.0 ** torch.randint(-8, -5, [size // 16 for size in weight.shape], generator=draw)
    spread = scales.repeat_interleave(16, 0).repeat_interleave(16, 1)
    stored = (weight / spread).to(torch.float8_e4m3fn)
    return {name: stored, f"{name}_scale_inv": scales}, stored.float() * spread


def in_mxfp4(name, weight):
    if not name.endswith(("experts.gate_up_proj", "experts.down_proj")):
        return None
    (experts, inputs, outputs), draw = weight.shape, torch.Generator().manual_seed(0)
    codes = torch.randint(16, (experts, outputs, inputs // 32, 32), generator=draw)
    powers = torch.randint(-6, -3, codes.shape[:-1], generator=draw)
    blocks = codes[..., 0::2] | codes[..., 1::2] << 4
    stored = {f"{name}_blocks": blocks.byte(), f"{name}_scales": (powers + 127).byte()}
    return stored, (FP4[codes] * 2.0 ** powers[..., None]).flatten(2).mT.contiguous()


FORMATS = {
    "fp8": ("llama", {}, in_fp8, {"activation_scheme": "dynamic", "weight_block_size": [16, 16]}),
    "mxfp4": ("gpt_oss", {"num_local_experts": 2, "num_experts_per_tok": 1}, in_mxfp4, {}),
}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", FORMATS)
def test_a_checkpoint_trains_and_scores_as_its_expanded_twin(tmp_path, method, precision):
    architecture, shape, convert, settings = FORMATS[method]
    plain = save_tiny_model(tmp_path / "plain", architecture, **SHAPE | shape)

    def converted(weights):
        found = {name: both for name in weights if (both := convert(name, weights[name]))}
        assert found
        return found

    def store(weights):
        for name, (stored, _) in converted(weights).items():
            del weights[name]
            weights |= stored

    def expand(weights):
        weights |= {name: expanded for name, (_, expanded) in converted(weights).items()}

    small, twin = (edited_copy(plain, tmp_path / f.__name__, f) for f in (store, expand))
    config = json.loads((small / "config.json").read_text())
    config["quantization_config"] = {"quant_method": method, **settings}
    (small / "config.json").write_text(json.dumps(config))

    protocol = founding_protocol(precision=precision, optimiser={"learning_rate": 0.01})
    jobs = (lay_out_job(tmp_path / n, protocol=protocol, schedule="one_epoch") for n in "ab")
    ours, theirs = (run_job(j, m, lambda _: None) for j, m in zip(jobs, (small, twin), strict=True))
    assert (ours.direct, ours.curve, ours.trained) == (theirs.direct, theirs.curve, theirs.trained)
