"""The fast paths' kernels, where a proof in float32 and without dropout does not reach them."""

import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from transformers.integrations import moe

from workers.protocol import machine
from workers.protocol.fast import head
from workers.protocol.fast.head import Head
from workers.protocol.fast.kernels import experts, fused
from workers.protocol.fast.packed import attention


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def far_from_zero(monkeypatch):
    """An output layer whose logits lie near -100, as GPT-2's do, and states for it."""
    monkeypatch.setattr(head, "emulates_bfloat16", lambda _: False)
    weight, hidden = torch.randn(1500, 32) * 0.3, torch.randn(64, 32)
    weight[:, 0], hidden[:, 0] = 10, -10
    return Head(weight.bfloat16(), None, 1.0, None), hidden.bfloat16()


def test_the_likeliest_token_is_that_of_float32_where_bfloat16_ties(far_from_zero):
    layer, hidden = far_from_zero
    exact = hidden.float() @ layer.weight.float().T
    assert (exact.bfloat16().argmax(-1) != exact.argmax(-1)).any()
    assert layer.next_tokens(hidden).tolist() == exact.argmax(-1).tolist()
    hidden[3, 1] = torch.nan
    assert (layer.next_tokens(hidden) < 0).nonzero().tolist() == [[3]]


def test_training_rounds_logits_finely_however_far_they_are_from_zero(far_from_zero):
    layer, hidden = far_from_zero
    targets, wide = torch.randint(1500, (64,)), hidden.float().requires_grad_()
    exact = (wide @ layer.weight.float().T).log_softmax(-1)[range(64), targets]
    found = layer.log_probabilities(hidden.requires_grad_(), None, targets)
    (exact.sum() + found.sum()).backward()
    torch.testing.assert_close(found, exact, atol=0.02, rtol=0)
    assert (hidden.grad - wide.grad).norm() < 0.02 * wide.grad.norm()
    with torch.no_grad():  # A score is not rounded at all.
        scored = layer.log_probabilities(hidden.detach(), None, targets)
    torch.testing.assert_close(scored, exact, atol=1e-4, rtol=0)


def adapted_layer(dtype, dropout):
    model = torch.nn.ModuleDict({"linear": torch.nn.Linear(50, 40, dtype=dtype)})
    settings = {"lora_alpha": 32, "lora_dropout": dropout, "init_lora_weights": False}
    layer = inject_adapter_in_model(LoraConfig(target_modules=["linear"], **settings), model).linear
    layer.lora_A.float(), layer.lora_B.float()
    return layer


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize("emulated", [False, True])
def test_the_adapter_gives_pefts_numbers_under_the_same_dropout(
    monkeypatch, dtype, error, emulated
):
    monkeypatch.setattr(fused, "emulates_bfloat16", lambda _: emulated)
    layer, inputs = adapted_layer(dtype, 0.25), torch.randn(30, 50, dtype=dtype).requires_grad_()
    kept = fused._kept(30, 50, 0.25, inputs.device)
    monkeypatch.setattr(fused, "_kept", lambda *_: kept)
    layer.lora_dropout.default.forward = lambda seen: seen * kept / 0.75
    weights = inputs, layer.lora_A.default.weight, layer.lora_B.default.weight
    pull = torch.randn(30, 40, dtype=dtype)
    found, expected = (
        (output, *torch.autograd.grad(output, weights, pull))
        for output in (fused.lora(layer, layer.base_layer.weight, inputs), layer(inputs))
    )
    for one, other in zip(found, expected, strict=True):
        assert one.dtype == other.dtype
        assert (one - other).norm() < error * other.norm()


@pytest.mark.parametrize("dropout", [0.001, 0.1, 0.9])
def test_dropout_drops_its_share_of_each_column_and_each_by_itself(dropout):
    dropped = 1 - fused._kept(200_000, 7, dropout, torch.device("cpu")).float()
    assert dropped.mean(0).tolist() == pytest.approx([dropout] * 7, abs=0.01 * dropout**0.5)
    assert (dropped.T.corrcoef() - torch.eye(7)).abs().max() < 0.015


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_experts_one_by_one_give_the_grouped_product(monkeypatch, is_transposed, fixed_shapes):
    monkeypatch.setattr(experts, "has_onednn", lambda: fixed_shapes)
    ends, weights = torch.tensor([9, 9, 10, 47, 64], dtype=torch.int32), torch.randn(5, 16, 16)
    inputs, bias = torch.randn(70, 16, requires_grad=True), torch.randn(70, 16)
    pull = torch.randn(64, 16)  # The last rows are another rank's.
    found, expected = (
        (output[:64], torch.autograd.grad(output[:64], inputs, pull)[0][:64])
        for output in (
            multiply(inputs, weights, ends, bias=bias, is_transposed=is_transposed)
            for multiply in (experts.grouped_linear, moe._grouped_linear)
        )
    )
    torch.testing.assert_close(found, expected)


def test_attention_with_sinks_is_the_same_a_few_tokens_at_a_time(monkeypatch):
    query, key, value = (torch.randn(2, heads, 9, 8) for heads in (4, 2, 2))
    given = query, key, value, torch.ones(2, 1, 9, 9).tril().bool()
    layer = attention.Layer(0.3, sinks=torch.randn(4))
    whole = attention.masked_attention(*given, layer)
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 2 * 4 * 9 * 2)
    torch.testing.assert_close(attention.masked_attention(*given, layer), whole)


@pytest.mark.parametrize(("heads", "grouped"), [(1, False), (4, False), (1, True)])
def test_on_a_gpu_no_two_heads_read_their_keys_from_the_same_memory(monkeypatch, heads, grouped):
    query, key, value = (torch.randn(2, each, 33, 8) for each in (4, 1, 1))
    given = query, key.expand(-1, heads, -1, -1), value.expand(-1, heads, -1, -1)
    usual, keys = machine.scaled_dot_product_attention, []

    def watched(query, key, *more, **options):
        keys.append(key)
        return usual(query, key, *more, **options)

    monkeypatch.setattr(machine, "scaled_dot_product_attention", watched)
    found = machine.attention_with_own_keys(*given, is_causal=True, enable_gqa=grouped)
    torch.testing.assert_close(found, usual(*given, is_causal=True, enable_gqa=grouped))
    assert [(each.shape[1], each.stride(1)) for each in keys] == [(1 if grouped else 4, 33 * 8)]
