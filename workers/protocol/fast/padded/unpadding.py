"""Sparing padding the products with weights. Only the layers that mix tokens need the rows."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from peft.tuners import lora
from torch import Tensor

from workers.protocol.fast.engine import overriding
from workers.protocol.fast.kernels.layers import LINEAR
from workers.protocol.weights import targets

FEED_FORWARD = re.compile("(mlp|moe|moeblock)$", re.IGNORECASE)
# With less padding than this, moving the tokens costs more than it saves.
LEAST_PADDING = 0.05


@contextmanager
def skipping_padding(model: Any, real: Tensor) -> Iterator[None]:
    """`real` is [text, token], with a zero for each token of padding."""
    places = real.flatten().nonzero()[:, 0]
    worthwhile = len(places) <= real.numel() * (1 - LEAST_PADDING)
    # In a square batch, texts could not be told from tokens. And activations that are computed
    # again for the backward pass must be as they were, by when this has ended.
    possible = real.shape[0] != real.shape[1] and not model.is_activation_checkpointing
    with ExitStack() as undo:
        if worthwhile and possible:
            places = places.to(model.device)
            for module in filter(_takes_tokens_singly, _modules(model)):
                forward = partial(_without_padding, real.shape, places, module.forward)
                undo.enter_context(overriding(module, forward))
        yield


def _modules(model: Any) -> set[Any]:
    return {module for layer in targets.layers(model) for module in layer.modules()}


def _takes_tokens_singly(module: Any) -> bool:
    linear = type(module) in (*LINEAR, lora.Linear)
    return linear or bool(FEED_FORWARD.search(type(module).__name__))


def _without_padding(
    batch: tuple[int, ...], places: Tensor, forward: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """The module gets one row of real tokens, and padding gets zeros in return."""
    if kwargs or len(args) != 1 or args[0].shape[:-1] != batch:
        return forward(*args, **kwargs)
    places = places.to(args[0].device)
    result = forward(args[0].flatten(0, 1).index_select(0, places).unsqueeze(0))
    found, *rest = result if isinstance(result, tuple) else [result]
    padded = found.new_zeros(math.prod(batch), found.shape[-1])
    padded = padded.index_copy_(0, places.to(found.device), found.squeeze(0)).unflatten(0, batch)
    return (padded, *rest) if isinstance(result, tuple) else padded
