"""Attention over a packed row, plugged into transformers in place of the model's own."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from workers.protocol.fast.packed.rows import Row
from workers.protocol.weights.products import emulates_bfloat16

NAME = "consortium_packed"
# Where attention is written out, it holds several copies of so many scores.
SCORES_AT_ONCE = 1 << 25


@dataclass(frozen=True)
class Layer:
    """What one layer asks of its attention."""

    scale: float
    dropout: float = 0.0
    window: int | None = None
    softcap: float | None = None
    # For each head, the score of a key that every token sees and that has no value.
    sinks: Tensor | None = None

    @property
    def is_ordinary(self) -> bool:
        return not self.softcap and self.sinks is None


# Queries, keys and values as [token, head, feature], to the same for the output.
Attend = Callable[[Tensor, Tensor, Tensor, Layer], Tensor]


def _dispatch(
    _module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: Any = None,
    *,
    attend: Attend,
    scaling: float | None = None,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """transformers hands `attend` down from the call of the model to each of its layers."""
    layer = Layer(scaling or query.shape[-1] ** -0.5, dropout, sliding_window, softcap, s_aux)
    query, key, value = (part.squeeze(0).transpose(0, 1) for part in (query, key, value))
    return attend(query, key, value, layer).unsqueeze(0), None


AttentionInterface.register(NAME, _dispatch)


def install(model: Any, undo: ExitStack) -> None:
    undo.callback(model.set_attn_implementation, model.config._attn_implementation)
    model.set_attn_implementation(NAME)


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, layer: Layer
) -> Tensor:
    """Over [block, head, token, feature]. `mask` says what is visible, or is `as_bias` of that.

    The query heads that share a key head stand in one run of tokens, so that no key is copied.
    """
    if query.dtype == torch.bfloat16 and emulates_bfloat16(query.device):
        return masked_attention(query.float(), key.float(), value.float(), mask, layer).bfloat16()
    bias, groups = as_bias(mask, query.dtype), query.unflatten(1, (key.shape[1], -1))
    sharing, tokens = groups.shape[2:4]
    if not layer.is_ordinary:
        at_once = max(SCORES_AT_ONCE // (query.shape[:2].numel() * key.shape[2]), 1)
        parts = zip(groups.split(at_once, dim=3), bias.split(at_once, dim=2), strict=True)
        outputs = [_written_out(some, key, value, their, layer) for some, their in parts]
        return torch.cat(outputs, dim=3).flatten(1, 2)
    bias = bias.repeat(1, 1, sharing, 1) if min(sharing, tokens) > 1 else bias
    output = functional.scaled_dot_product_attention(
        groups.flatten(2, 3), key, value, bias, layer.dropout, scale=layer.scale
    )
    return output.unflatten(2, (sharing, tokens)).flatten(1, 2)


def _written_out(groups: Tensor, key: Tensor, value: Tensor, bias: Tensor, layer: Layer) -> Tensor:
    """For what torch's kernels lack. Over [block, key head, query head, token, feature]."""
    scores = (groups.flatten(2, 3) @ key.mT).unflatten(2, groups.shape[2:4])
    if layer.softcap:
        scores = torch.tanh(scores * (layer.scale / layer.softcap)) * layer.softcap
    scores = torch.add(bias.unsqueeze(1), scores, alpha=1 if layer.softcap else layer.scale)
    if layer.sinks is not None:
        sinks = layer.sinks.view(key.shape[1], -1, 1, 1).expand(*scores.shape[:-1], 1)
        scores = torch.cat([scores, sinks.to(scores.dtype)], dim=-1)
    weights = scores.softmax(-1, dtype=torch.float32)[..., : key.shape[2]]
    weights = functional.dropout(weights, layer.dropout).to(value.dtype)
    return (weights.flatten(2, 3) @ value).unflatten(2, groups.shape[2:4])


def as_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """What torch would otherwise make of a mask in every layer."""
    return mask.to(dtype) if mask.is_floating_point() else mask.to(dtype).log_()


def within(ages: Tensor, window: int | None) -> Tensor:
    """Which keys a query may see, by how many tokens before it they stand."""
    return (ages >= 0) & (ages < window) if window else ages >= 0


def _in_fastest_precision(part: Tensor) -> Tensor:
    """On a processor, attention's backward pass is several times as slow in bfloat16."""
    return part.float() if part.is_cpu else part


class RowAttention:
    """The `Attend` of one row. What it works out for one layer it keeps for the others."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self._kept: dict[object, Any] = {}

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        if self.row.consecutive and _suits_variable_length(query, value, layer):
            return self.variable_length(query, key, value, layer)
        if self.row.consecutive and query.is_cpu:
            return self.text_by_text(query, key, value, layer)
        return self.in_blocks(query, key, value, layer)

    def in_blocks(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        parts = query, key, value
        joined = torch.cat([part.flatten(1) for part in parts], dim=1)
        joined = _in_fastest_precision(joined)
        places, seats = self._seating(joined.device)
        seated = self._move(joined, places.flatten(), seats).unflatten(0, places.shape)
        blocks = seated.split([part.shape[1:].numel() for part in parts], dim=2)
        queries, keys, values = (
            block.unflatten(2, part.shape[1:]).transpose(1, 2)
            for block, part in zip(blocks, parts, strict=True)
        )
        output = masked_attention(queries, keys, values, self._bias(joined, layer.window), layer)
        output = output.transpose(1, 2).flatten(0, 1)
        return self._move(output, seats, places.flatten()).to(query.dtype)

    def text_by_text(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        """A call costs a processor less than the padding of blocks does."""
        lengths, outputs = [len(path) for path in self.row.paths], []
        texts = (
            _in_fastest_precision(part).transpose(0, 1)[None].split(lengths, dim=2)
            for part in (query, key, value)
        )
        for length, queries, keys, values in zip(lengths, *texts, strict=True):
            parts = queries, keys, values
            if layer.is_ordinary and length <= (layer.window or length):
                output = functional.scaled_dot_product_attention(
                    *parts, None, layer.dropout, True, scale=layer.scale, enable_gqa=True
                )
            else:
                ages = torch.arange(length)[:, None] - torch.arange(length)
                output = masked_attention(*parts, within(ages, layer.window)[None, None], layer)
            outputs.append(output.squeeze(0).transpose(0, 1))
        return torch.cat(outputs).to(query.dtype)

    def regroup(self, part: Tensor, layer: Layer) -> Tensor:
        """From [token, head, feature] to [block, head, token, feature]."""
        places, _ = self._seating(part.device)
        return part.index_select(0, places.flatten()).unflatten(0, places.shape).transpose(1, 2)

    def variable_length(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        lengths = [len(path) for path in self.row.paths]
        if (name := ("bounds", query.device)) not in self._kept:
            starts = torch.tensor(list(accumulate(lengths, initial=0)), dtype=torch.int32)
            self._kept[name] = starts.to(query.device, non_blocking=True)
        return _variable_length(query, key, value, layer, self._kept[name], max(lengths))

    def _move(self, rows: Tensor, there: Tensor, back: Tensor) -> Tensor:
        if self.row.consecutive:
            return _Reseating.apply(rows, there, back)
        return rows.index_select(0, there)

    def _seating(self, device: torch.device) -> tuple[Tensor, Tensor]:
        if device not in self._kept:
            places, _, seats = self.row.blocks
            self._kept[device] = tuple(each.to(device) for each in (places, seats))
        return self._kept[device]

    def _bias(self, like: Tensor, window: int | None) -> Tensor:
        if (name := (like.device, window)) not in self._kept:
            places, visible, _ = self.row.blocks
            if window:
                positions = torch.tensor(self.row.positions)[places]
                visible = visible & within(positions[:, :, None] - positions[:, None, :], window)
            self._kept[name] = as_bias(visible.unsqueeze(1).to(like.device), like.dtype)
        return self._kept[name]


class _Reseating(torch.autograd.Function):
    """Where each token has one seat, its gradient goes back the way it came, with nothing to add.

    Padding gets a stray gradient on the way in, but sees only itself and is left behind.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, there: Tensor, back: Tensor) -> Tensor:
        context.back = back
        return rows.index_select(0, there)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, context.back), None, None


class EndToEndAttention:
    """The `Attend` of texts that lie end to end between `bounds`, which only the device knows."""

    def __init__(self, bounds: Tensor, size: int) -> None:
        self.bounds, self.size = bounds, size
        self._biases: dict[int | None, Tensor] = {}

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        if _suits_variable_length(query, value, layer):
            return _variable_length(query, key, value, layer, self.bounds, self.size)
        if layer.window not in self._biases:
            places = torch.arange(self.size, dtype=self.bounds.dtype, device=query.device)
            texts, ages = torch.bucketize(places, self.bounds, right=True), places[:, None] - places
            visible = (texts[:, None] == texts) & within(ages, layer.window)
            self._biases[layer.window] = as_bias(visible[None, None], query.dtype)
        query, key, value = (part.transpose(0, 1).unsqueeze(0) for part in (query, key, value))
        output = masked_attention(query, key, value, self._biases[layer.window], layer)
        return output.squeeze(0).transpose(0, 1)


def _suits_variable_length(query: Tensor, value: Tensor, layer: Layer) -> bool:
    if not query.is_cuda or layer.dropout or not layer.is_ordinary:
        return False
    return has_variable_length(query.device, query.dtype, (query.shape[-1], value.shape[-1]), layer)


def _variable_length(
    query: Tensor, key: Tensor, value: Tensor, layer: Layer, bounds: Tensor, longest: int
) -> Tensor:
    """FlashAttention's kernel for texts that lie end to end, which needs no blocks or mask."""
    from torch.nn.attention.varlen import varlen_attn

    reach = layer.window - 1 if layer.window and layer.window < longest else -1
    extents = bounds, bounds, longest, longest
    output = varlen_attn(
        query, key, value, *extents, scale=layer.scale, window_size=(reach, 0), enable_gqa=True
    )
    assert isinstance(output, Tensor)
    return output


@cache
def has_variable_length(
    device: torch.device, dtype: torch.dtype, sizes: tuple[int, int], layer: Layer
) -> bool:
    """Whether the kernel runs here for such heads, and agrees with attention in blocks."""
    layer = replace(layer, window=layer.window and 5)
    attention = RowAttention(Row([[[0] * 12], [[0] * 7]], share=False))
    noise = torch.Generator().manual_seed(0)
    query, key, value = (
        torch.randn(19, heads, size, generator=noise).to(device, dtype)
        for heads, size in ((4, sizes[0]), (2, sizes[0]), (2, sizes[1]))
    )
    try:
        found = attention.variable_length(query, key, value, layer)
    except (RuntimeError, ValueError):
        return False
    return torch.allclose(found, attention.in_blocks(query, key, value, layer), atol=0.05)
