"""Norms, rotary positions and LoRA layers in fewer operations, with their gradients written out."""

from typing import Any

import torch
from torch import Tensor

from workers.protocol.weights.products import emulates_bfloat16, rounded_product

WHOLE = slice(None)


class RmsNorm:
    """x / sqrt(mean(x²) + ε) is also x √d / hypot(|x|, √(d ε)), which is two steps fewer."""

    def __init__(self, weight: Tensor, epsilon: float) -> None:
        self.weight, self.epsilon = weight, epsilon
        self.gain = weight.float() * len(weight) ** 0.5
        self.floor = self.gain.new_tensor(len(weight) * epsilon).sqrt()

    def __call__(self, hidden: Tensor) -> Tensor:
        if hidden.is_cuda:  # Only there does torch have a kernel for it.
            shape = self.weight.shape
            return torch.nn.functional.rms_norm(hidden, shape, self.weight, self.epsilon)
        return _RmsNorm.apply(hidden, self.gain, self.floor)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, gain: Tensor, floor: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True, dtype=torch.float32)
        unit = hidden / length.hypot_(floor)
        context.save_for_backward(unit, length, gain)
        return (unit * gain).to(hidden.dtype)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        unit, length, gain = context.saved_tensors
        pull = gradient * gain
        along = (pull.unsqueeze(-2) @ unit.unsqueeze(-2).mT).squeeze(-1)
        return pull.addcmul_(unit, along, value=-1).div_(length), None, None


def rotary(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, unsqueeze_dim: int = 1
) -> tuple[Tensor, ...]:
    """Llama's `apply_rotary_pos_emb`, on the heads of queries and keys at once."""
    parts = [part.transpose(unsqueeze_dim, 2) for part in (query, key)]
    turned = _Rotation.apply(torch.cat(parts, dim=2), cos.unsqueeze(2), sin.unsqueeze(2))
    parts = turned.split([part.shape[2] for part in parts], dim=2)
    return tuple(part.transpose(unsqueeze_dim, 2) for part in parts)


class _Rotation(torch.autograd.Function):
    """Each feature of the first half turns with its partner in the second."""

    @staticmethod
    def forward(context: Any, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        context.save_for_backward(cos, sin)
        return _Rotation.turn(heads, cos, *sin.chunk(2, -1), sign=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = context.saved_tensors
        return _Rotation.turn(gradient, cos, *sin.chunk(2, -1)[::-1], sign=-1), None, None

    @staticmethod
    def turn(heads: Tensor, cos: Tensor, *sines: Tensor, sign: int) -> Tensor:
        turned = heads * cos
        (first, second), (new_first, new_second) = heads.chunk(2, -1), turned.chunk(2, -1)
        new_first.addcmul_(second, sines[0], value=-sign)
        new_second.addcmul_(first, sines[1], value=sign)
        return turned


def lora(
    layer: Any, weight: Tensor, inputs: Tensor, rows: slice = WHOLE, columns: slice = WHOLE
) -> Tensor:
    """PEFT's `lora.Linear` over the frozen `weight`, which is so many of its `rows` and `columns`.

    Dropout is drawn for all columns, so that a layer gets the same however it is cut.
    """
    (name,) = layer.active_adapters
    down, up, flat = layer.lora_A[name].weight, layer.lora_B[name].weight, inputs.flatten(0, -2)
    dropout = getattr(layer.lora_dropout[name], "p", 0.0) if layer.training else 0.0
    kept = _kept(len(flat), down.shape[1], dropout, flat.device)[:, columns] if dropout else None
    frozen = weight, layer.base_layer.bias, layer.scaling[name] / (1 - dropout), kept
    pair = (down, up) if rows == columns == WHOLE else (down[:, columns], up[rows])
    return _Lora.apply(flat, *pair, frozen).unflatten(0, inputs.shape[:-1])


def _kept(rows: int, columns: int, dropout: float, device: torch.device) -> Tensor:
    """Ones and zeros. A draw is what costs, so each one decides four of them, by 16 bits each."""
    draws = torch.randint(-(2**63), 2**63 - 1, (rows, -(-columns // 4)), device=device)
    return draws.view(torch.int16)[:, :columns].ge_(round(dropout * 2**16) - 2**15)


class _Lora(torch.autograd.Function):
    """The adapter's weights are float32. Its products are in the model's precision, as under
    autocast, so the wide activations on either side of it are never copied to float32.
    """

    @staticmethod
    def forward(context: Any, inputs: Tensor, down: Tensor, up: Tensor, frozen: Any) -> Tensor:
        weight, bias, scale, kept = frozen
        dtype = torch.float32 if emulates_bfloat16(weight.device) else weight.dtype
        seen, down, up = inputs.to(dtype), down.to(dtype), up.to(dtype)
        if kept is not None:
            kept = kept.to(dtype)
            seen = seen * kept
        narrow = seen @ down.T
        context.save_for_backward(down, up, seen, kept, narrow)
        context.weight, context.scale = weight, scale
        outputs = rounded_product(inputs, weight, bias)
        if outputs.dtype == dtype:
            return outputs.addmm_(narrow, up.T, alpha=scale)
        return outputs.add_(narrow @ up.T, alpha=scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        down, up, seen, kept, narrow = context.saved_tensors
        pull = gradient.to(up.dtype)
        # With beta=0 the first operand gives only the shape, and the scale costs no step.
        of_narrow = torch.addmm(narrow, pull, up, beta=0, alpha=context.scale)
        of_up = torch.addmm(up, pull.T, narrow, beta=0, alpha=context.scale)
        of_inputs = None
        if context.needs_input_grad[0]:
            of_inputs, of_seen = rounded_product(gradient, context.weight.T), of_narrow @ down
            if kept is None:
                of_inputs.add_(of_seen)
            else:
                of_inputs.addcmul_(of_seen, kept)
        return of_inputs, of_narrow.T @ seen, of_up, None
