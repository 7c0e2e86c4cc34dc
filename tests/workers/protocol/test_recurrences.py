"""Our convolution and recurrences, against the references that transformers has."""

import pytest
import torch
from transformers import DynamicCache
from transformers.cache_utils import LinearAttentionLayer
from transformers.models.kimi_linear import modeling_kimi_linear as kimi
from transformers.models.mamba2 import modeling_mamba2 as mamba2
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

from workers.protocol.fast.kernels import recurrences

TEXTS, TOKENS = 2, 70  # More than a chunk.
# A prompt, a choice, and a written token.
PIECES = [66, 3, 1]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def noise(*shape):
    return torch.randn(TEXTS, TOKENS, *shape)


@torch.no_grad()
def through_a_cache(ours, inputs):
    cache = DynamicCache()
    cache.layers = [LinearAttentionLayer()]
    for piece in zip(*(each.split(PIECES, 1) for each in inputs), strict=True):
        yield ours(cache, *piece)
        cache.layers[0].has_previous_state[0] = True  # As a layer's convolution would leave it.


def require_the_same(ours, reference, inputs):
    """Values and gradients at once, and values piece by piece through a cache."""
    inputs = [each.requires_grad_() for each in inputs]
    found, expected = ours(None, *inputs), reference(*inputs)
    pull = torch.randn_like(expected)
    gradients = [torch.autograd.grad(each, inputs, pull) for each in (found, expected)]
    in_pieces = torch.cat([*through_a_cache(ours, inputs)], dim=1)
    torch.testing.assert_close(
        (found, in_pieces, gradients[0]), (expected, expected, gradients[1]), atol=2e-4, rtol=1e-4
    )


@pytest.mark.parametrize("forgetting", [0.05, 30])
@pytest.mark.parametrize(
    ("reference", "key_heads", "decays"),
    [
        (qwen.torch_recurrent_gated_delta_rule, 2, [4]),
        (kimi.recurrent_kimi_delta_attention, 4, [4, 6]),
    ],
    ids=["shared keys", "a decay for each feature"],
)
def test_the_delta_rule(reference, key_heads, decays, forgetting):
    def ours(cache, *inputs):
        state = None if cache is None else cache.get_recurrent_state(0)
        output, state = recurrences.delta_rule(*inputs, state, cache is not None, True)
        if cache is not None:
            cache.update_recurrent_state(state, 0)
        return output

    keys = noise(key_heads, 6), noise(key_heads, 6)
    gates = -forgetting * noise(*decays).sigmoid(), noise(4).sigmoid()
    require_the_same(
        ours, lambda *inputs: reference(*inputs, None, False, True)[0], [*keys, noise(4, 5), *gates]
    )


@pytest.mark.parametrize("groups", [1, 2])
def test_mamba_2(groups):
    sizes = {"hidden_size": 10, "num_heads": 4, "head_dim": 5, "state_size": 6, "n_groups": groups}
    config = mamba2.Mamba2Config(**sizes, time_step_limit=(0.01, 0.2), chunk_size=16)
    layer = mamba2.Mamba2Mixer(config, layer_idx=0).requires_grad_(False)
    require_the_same(
        lambda cache, *inputs: recurrences.mamba2(layer, *inputs, cache),
        lambda *inputs: mamba2.mamba2_scan_forward(layer, *inputs, None),
        [noise(20), noise(groups * 6), noise(groups * 6), 3 * noise(4)],
    )


@pytest.mark.parametrize("activation", [None, "silu"])
def test_the_convolution(activation):
    layer = torch.nn.Conv1d(7, 7, kernel_size=4, groups=7, padding=3)
    require_the_same(
        lambda cache, rows: recurrences.convolution(layer, rows.mT, cache, 0, activation).mT,
        lambda rows: qwen.causal_conv1d_forward(layer, rows.mT, None, 0, activation).mT,
        [noise(7)],
    )
