"""Tiny checkpoints in FP8 and MXFP4, with twins whose weights were expanded here, by arithmetic."""

import json
import math
import re

import torch

from tests.support.stand_ins.tiny_models import edited_copy, save_tiny_model

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
SHAPE |= {"num_attention_heads": 2, "num_key_value_heads": 1}


def in_fp8(block, suffix="weight_scale_inv", stored_as=lambda scales: scales):
    """A converter to FP8 in which so many rows and columns share a scale."""

    def convert(name, weight):
        if not re.search(r"(_proj|\.w\d)\.weight$", name):
            return None
        draw, (rows, columns) = torch.Generator().manual_seed(0), weight.shape
        grid = [math.ceil(rows / block[0]), math.ceil(columns / block[1])]
        scales = 2.0 ** torch.randint(-8, -5, grid, generator=draw)
        spread = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
        spread, owner = spread[:rows, :columns], name.removesuffix("weight")
        stored = (weight / spread).to(torch.float8_e4m3fn)
        beside = {owner + suffix: stored_as(scales), f"{owner}input_scale": torch.ones(1)}
        return {name: stored} | beside, stored.float() * spread

    return convert


def in_fp4(name, weight):
    if not name.endswith("_proj.weight"):
        return None
    codes = torch.randint(16, weight.shape, generator=torch.Generator().manual_seed(0))
    packed = (codes[:, 0::2] | codes[:, 1::2] << 4).byte().view(torch.int8)
    scales = torch.full((len(weight), weight.shape[1] // 32), 2.0**-4).to(torch.float8_e8m0fnu)
    return {name: packed, name.replace(".weight", ".scale"): scales}, FP4[codes] / 16


def in_mxfp4(name, weight):
    if not name.endswith(("experts.gate_up_proj", "experts.down_proj")):
        return None
    (experts, inputs, outputs), draw = weight.shape, torch.Generator().manual_seed(0)
    codes = torch.randint(16, (experts, outputs, inputs // 32, 32), generator=draw)
    powers = torch.randint(-6, -3, codes.shape[:-1], generator=draw)
    blocks = codes[..., 0::2] | codes[..., 1::2] << 4
    stored = {f"{name}_blocks": blocks.byte(), f"{name}_scales": (powers + 127).byte()}
    return stored, (FP4[codes] * 2.0 ** powers[..., None]).flatten(2).mT.contiguous()


def blocks(size):
    return {"quant_method": "fp8", "weight_block_size": [size, size]}


EXPERTS, ALL = {"num_local_experts": 2, "num_experts_per_tok": 1}, 999
FP8 = {"quant_method": "fp8", "activation_scheme": "static"}
MXFP8 = {"quant_method": "mxfp8", "weight_block_size": [1, 32]}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
WRAPPER = {
    "text_config": SHAPE | {"model_type": "mistral", "vocab_size": 400},
    "vision_config": VISION | {"model_type": "pixtral", "num_attention_heads": 2},
}
FORMATS = {
    "blocks": ("llama", {}, in_fp8((16, 16)), blocks(16)),
    "partial blocks": ("llama", {}, in_fp8((24, 24)), blocks(24)),
    "experts": ("mixtral", EXPERTS, in_fp8((24, 24), "weight_scale"), blocks(24)),
    "a scale a tensor": ("llama", {}, in_fp8((ALL, ALL), "weight_scale", torch.squeeze), FP8),
    "a scale a row": ("llama", {}, in_fp8((1, ALL), "qscale_weight", torch.squeeze), FP8),
    "powers": ("llama", {}, in_fp8((1, 32), stored_as=lambda s: (s.log2() + 127).byte()), MXFP8),
    "in a wrapper": ("mistral3", WRAPPER, in_fp8((16, 16)), blocks(16)),
    "packed": ("llama", {}, in_fp4, blocks(128)),
    "mxfp4": ("gpt_oss", EXPERTS, in_mxfp4, {"quant_method": "mxfp4"}),
}


def stored_and_twin(folder, architecture, shape, convert, settings):
    plain = save_tiny_model(folder / "plain", architecture, **SHAPE | shape)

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

    small, twin = (edited_copy(plain, folder / f.__name__, f) for f in (store, expand))
    config = json.loads((small / "config.json").read_text())
    (small / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return small, twin
