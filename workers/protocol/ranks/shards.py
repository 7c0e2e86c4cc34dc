"""Running a model of which this rank holds a share, with an adapter that every rank holds whole.

transformers reads each rank's share from the files, as tensors that know of the others. Those are
slow for small steps, and the fast paths cannot use them. So they become ordinary tensors here,
between transformers' own two sums: of a cut layer's outputs, and of the gradients of its inputs.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from peft.tuners import lora
from torch import Tensor, nn
from torch.distributed.tensor import DTensor
from transformers.distributed.parallel_utils import _AllReduceBackward, _AllReduceForward

from workers.protocol import group
from workers.protocol.fast.kernels import fused
from workers.protocol.ranks.plan import GATHERED, SHARED_HEADS, Plan

Forward = Callable[[Tensor], Tensor]
BY_OUTPUTS = ("colwise", SHARED_HEADS, GATHERED, "colwise_rep")
BY_INPUTS = ("rowwise", "rowwise_split_input", "rowwise_rep")


class Inputs:
    """Layers that read the same tensor, as queries, keys and values do, share one sum."""

    def __init__(self) -> None:
        self._last: tuple[Tensor, Tensor] | None = None

    def __call__(self, whole: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and whole.requires_grad):
            return whole
        if not self._last or self._last[0] is not whole:
            self._last = whole, _AllReduceBackward.apply(whole, None)
        return self._last[1]

    def forget(self, *_: object) -> None:
        self._last = None


class Cut(NamedTuple):
    """The `rows` and `columns` that this rank holds of a linear layer with so many `outputs`."""

    style: str
    outputs: int
    inputs: Inputs
    rows: slice = fused.WHOLE
    columns: slice = fused.WHOLE

    def forward(self, share: Forward, given: Tensor) -> Tensor:
        if self.style != "rowwise":  # That alone is given only its own columns.
            given = self.inputs(given)[..., self.columns]
        found = share(given)
        if self.style in ("colwise", SHARED_HEADS):
            return found
        if self.style in BY_OUTPUTS:  # Among zeros, to sum is to gather.
            found = nn.functional.pad(found, (self.rows.start, self.outputs - self.rows.stop))
        summed = _AllReduceForward.apply(found.contiguous(), None)
        # A model may add to it in place, which autograd forbids for what a sum hands through.
        return summed.clone() if summed.requires_grad else summed


def install(model: Any, plan: Plan) -> None:
    """Take over a model that transformers has loaded by the plan."""
    model._device_mesh = None  # Or PEFT would cut the adapter too.
    for name, module in model.named_modules():
        if not isinstance(module, nn.Embedding):  # A second, large table stays with transformers.
            _make_ordinary(module)
        if plan.leaves_whole(name):
            vars(module).pop("forward", None)
    for name, block in model.named_modules():
        styles = {linear: plan.style(f"{name}.{part}") for part, linear in block.named_children()}
        _cut_block(block, {each: s for each, s in styles.items() if isinstance(each, nn.Linear)})


def adapt(model: Any, *, plain: bool = False) -> None:
    """The adapter's layers go round the cut ones, and are cut in the same places."""
    forward = _as_peft if plain else fused.lora
    for layer, cut in _adapted(model):
        share = partial(forward, layer, layer.base_layer.weight, rows=cut.rows, columns=cut.columns)
        layer.forward = partial(cut.forward, share)


def partial_parameters(model: Any) -> list[Tensor]:
    """Those of the adapter of whose gradient each rank finds only its share."""
    layers = (layer for layer, _ in _adapted(model))
    return [weight for layer in layers for weight in layer.parameters() if weight.requires_grad]


def sum_gradients(parameters: list[Tensor]) -> None:
    """After this every rank has the same, so clipping, AdamW and the saved file are as ever."""
    if gradients := [weight.grad for weight in parameters if weight.grad is not None]:
        flat = nn.utils.parameters_to_vector(gradients)
        dist.all_reduce(flat)
        nn.utils.vector_to_parameters(flat, gradients)


def local(weight: Tensor) -> Tensor:
    return weight.to_local() if isinstance(weight, DTensor) else weight


def _as_peft(layer: Any, weight: Tensor, inputs: Tensor, rows: slice, columns: slice) -> Tensor:
    """On the plain path one process leaves the adapter to PEFT, which draws its own dropout."""
    (name,) = layer.active_adapters
    down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
    kept = layer.lora_dropout[name](down.new_ones(*inputs.shape[:-1], layer.in_features))
    update = (inputs * kept[..., columns]) @ down[:, columns].T @ up[rows].T
    frozen = nn.functional.linear(inputs, weight, layer.base_layer.bias)
    return (frozen + update * layer.scaling[name]).to(frozen.dtype)


def _make_ordinary(module: nn.Module) -> None:
    for name, weight in list(module.named_parameters(recurse=False)):
        if isinstance(weight, DTensor):
            setattr(module, name, nn.Parameter(weight.to_local(), requires_grad=False))


def _cut_block(block: Any, styles: dict[nn.Linear, str]) -> None:
    inputs, copies = Inputs(), 1
    linears: dict[Any, str] = {each: s for each, s in styles.items() if s in BY_OUTPUTS + BY_INPUTS}
    for linear, style in linears.items():
        (high, wide), outputs = linear.weight.shape, linear.out_features
        if style in BY_OUTPUTS:
            holders = group.size() * high // outputs
            linear.cut = Cut(style, outputs, inputs, rows=_span(group.rank() // holders, high))
            copies = max(copies, holders)
        else:
            linear.cut = Cut(style, outputs, inputs, columns=_span(group.rank(), wide))
            if linear.bias is not None and not group.leads():  # The sum must count it once.
                linear.bias.data = torch.zeros_like(linear.bias)
        linear.forward = partial(linear.cut.forward, partial(type(linear).forward, linear))
    if linears:
        block.register_forward_hook(inputs.forget)
    if copies > 1:  # A head of keys now serves only this rank's heads of queries.
        block.num_key_value_groups //= copies


def _span(place: int, length: int) -> slice:
    return slice(place * length, (place + 1) * length)


def _adapted(model: Any) -> Iterator[tuple[Any, Cut]]:
    for module in model.modules():
        if isinstance(module, lora.Linear) and (cut := getattr(module.base_layer, "cut", None)):
            yield module, cut
