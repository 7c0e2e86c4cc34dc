"""Each kind of processor has its own way to a product. All are tried, whichever this one is."""

import pytest
import torch

from workers.protocol.weights import products

TRAITS = ("_mkl_holds_back", "_is_intel", "has_tiles", "emulates_bfloat16")


@pytest.mark.parametrize(
    ("name", "instructions", "expected"),
    [("AMD EPYC", "AVX512", True), ("AMD EPYC", "AVX2", False), ("Intel Xeon", "AVX512", False)],
)
def test_mkl_is_left_only_where_it_is_the_slower(monkeypatch, name, instructions, expected):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": name})
    monkeypatch.setattr(products, "_is_intel", products._is_intel.__wrapped__)
    assert products._mkl_holds_back.__wrapped__() == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rows", [3, products.FEW_ROWS + 1])
@pytest.mark.parametrize("trait", [None, *TRAITS])
def test_every_way_gives_the_product_and_its_gradient(monkeypatch, trait, rows, dtype):
    for each in TRAITS:
        monkeypatch.setattr(products, each, lambda *_, has=each == trait: has)
    torch.manual_seed(0)
    inputs, weight, bias, pull = (
        torch.randn(shape).to(dtype) for shape in ((rows, 96), (200, 96), (200,), (rows, 200))
    )
    exact = inputs.double() @ weight.double().T + bias.double()

    found = products.frozen_linear(weight, bias, inputs.requires_grad_())
    found.backward(pull.float())
    rounded = products.rounded_product(inputs.detach(), weight, bias)

    torch.testing.assert_close(found, exact.float(), atol=1e-4, rtol=0)
    for one, other in ((rounded, exact), (inputs.grad, pull.double() @ weight.double())):
        torch.testing.assert_close(one, other.to(dtype), atol=1e-4, rtol=torch.finfo(dtype).eps)


@pytest.mark.parametrize(("capability", "native"), [((7, 5), False), ((8, 0), True)])
def test_a_card_before_ampere_gets_its_float32_logits_by_widening(monkeypatch, capability, native):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert products.multiplies_into_float32.__wrapped__(torch.device("cuda")) == native


def test_a_large_weight_is_widened_in_parts_to_the_same_product(monkeypatch):
    inputs, weight, bias = torch.randn(3, 8), torch.randn(11, 8).bfloat16(), torch.randn(11)
    monkeypatch.setattr(products, "WIDENED_AT_ONCE", 20)
    expected = inputs @ weight.float().T + bias
    torch.testing.assert_close(products.product(inputs, weight, bias), expected)
