"""Attention over a packed row, plugged into transformers in place of the model's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from workers.protocol.packed.rows import Row

NAME = "consortium_packed"


@dataclass(frozen=True)
class Layer:
    """What one layer asks of its attention."""

    scale: float
    dropout: float = 0.0
    window: int | None = None
    softcap: float | None = None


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
    **_: Any,
) -> tuple[Tensor, None]:
    """transformers hands `attend` down from the call of the model to each of its layers."""
    layer = Layer(scaling or query.shape[-1] ** -0.5, dropout, sliding_window, softcap)
    query, key, value = (part.squeeze(0).transpose(0, 1) for part in (query, key, value))
    return attend(query, key, value, layer).unsqueeze(0), None


AttentionInterface.register(NAME, _dispatch)


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, layer: Layer
) -> Tensor:
    """Over [block, head, token, feature], with as many heads of keys as of queries."""
    if layer.softcap is None:
        return torch.nn.functional.scaled_dot_product_attention(
            query, key, value, mask, layer.dropout, scale=layer.scale
        )
    scores = torch.tanh(query @ key.mT * (layer.scale / layer.softcap)) * layer.softcap
    weights = scores.masked_fill(~mask, -torch.inf).softmax(-1, dtype=torch.float32)
    return torch.nn.functional.dropout(weights.to(value.dtype), layer.dropout) @ value


class RowAttention:
    """The `Attend` of one row. What it works out for one layer it keeps for the others."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self._layouts: dict[tuple[torch.device, int | None], tuple[Tensor, Tensor, Tensor]] = {}
        self._bounds: dict[torch.device, Tensor] = {}

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        suits = self.row.consecutive and query.is_cuda and not (layer.dropout or layer.softcap)
        sizes = query.shape[-1], value.shape[-1]
        if suits and has_variable_length(query.device, query.dtype, sizes, layer):
            return self.variable_length(query, key, value, layer)
        return self.in_blocks(query, key, value, layer)

    def in_blocks(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        _, mask, seats = self._layout(query.device, layer.window)
        key, value = _one_per_query_head(query, key, value)
        query, key, value = (self.regroup(part, layer) for part in (query, key, value))
        output = masked_attention(query, key, value, mask, layer)
        return output.transpose(1, 2).flatten(0, 1).index_select(0, seats)

    def regroup(self, part: Tensor, layer: Layer) -> Tensor:
        """From [token, head, feature] to [block, head, token, feature]."""
        places, _, _ = self._layout(part.device, layer.window)
        return part.index_select(0, places.flatten()).unflatten(0, places.shape).transpose(1, 2)

    def variable_length(self, query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
        """FlashAttention's kernel for texts that lie end to end, which needs no blocks or mask."""
        from torch.nn.attention.varlen import varlen_attn

        lengths = [len(path) for path in self.row.paths]
        if query.device not in self._bounds:
            starts = list(accumulate(lengths, initial=0))
            self._bounds[query.device] = torch.tensor(starts, dtype=torch.int32).to(query.device)
        bounds, longest = self._bounds[query.device], max(lengths)
        key, value = _one_per_query_head(query, key, value)
        reach = layer.window - 1 if layer.window and layer.window < longest else -1
        output = varlen_attn(
            query,
            key,
            value,
            bounds,
            bounds,
            longest,
            longest,
            scale=layer.scale,
            window_size=(reach, 0),
        )
        assert isinstance(output, Tensor)
        return output

    def _layout(self, device: torch.device, window: int | None) -> tuple[Tensor, Tensor, Tensor]:
        if (device, window) not in self._layouts:
            places, visible, seats = self.row.blocks
            if window:
                positions = torch.tensor(self.row.positions)[places]
                visible = visible & (positions[:, :, None] - positions[:, None, :] < window)
            mask = visible.unsqueeze(1)
            self._layouts[device, window] = places.to(device), mask.to(device), seats.to(device)
        return self._layouts[device, window]


def _one_per_query_head(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    if (sharing := query.shape[1] // key.shape[1]) == 1:
        return key, value
    return key.repeat_interleave(sharing, dim=1), value.repeat_interleave(sharing, dim=1)


@cache
def has_variable_length(
    device: torch.device, dtype: torch.dtype, sizes: tuple[int, int], layer: Layer
) -> bool:
    """Whether the kernel runs here for such heads, and agrees with attention in blocks."""
    layer = replace(layer, window=layer.window and 5)
    attention = RowAttention(Row([[[0] * 12], [[0] * 7]], share=False))
    noise = torch.Generator().manual_seed(0)
    query, key, value = (
        torch.randn(19, 2, size, generator=noise).to(device, dtype) for size in (sizes[0], *sizes)
    )
    try:
        found = attention.variable_length(query, key, value, layer)
    except (RuntimeError, ValueError):
        return False
    return torch.allclose(found, attention.in_blocks(query, key, value, layer), atol=0.05)
