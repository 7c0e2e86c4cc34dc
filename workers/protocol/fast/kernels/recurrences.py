"""The convolution and the recurrences that hybrids are made of, in place of transformers' own.

Those are references, for machines that lack the compiled kernels. Mamba-2 and the gated delta rule
are both linear attention that forgets. Each head keeps a matrix S, and at each token

    S ← exp(decay) S + key updateᵀ        output = Sᵀ query

In Mamba-2 the update is the value. In the delta rule it is β (value - what S already holds for the
key), and Kimi's form of it has a decay for each row of S.

A chunk of tokens is done at once, as attention is, and S is formed only between chunks.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.activations import ACT2FN

LONGEST_CHUNK = 64
# With a decay for each feature, every pair of a chunk's tokens takes as much memory as a key.
LONGEST_CHUNK_BY_FEATURE = 8
# A smaller power of two is zero. Numbers near the end of float32's range are slow on a processor.
FORGOTTEN = -60.0


def convolution(
    layer: Any,
    hidden: Tensor,
    cache: Any,
    layer_idx: int,
    activation: str | None = None,
    state_idx: int = 0,
    **_: Any,
) -> Tensor:
    """Causal, over [text, channel, token]. With the channels innermost it is ten times as fast."""
    tokens, (reach,) = hidden.shape[-1], layer.kernel_size
    if cache is not None:
        hidden = cache.update_conv_state(
            hidden, layer_idx, state_idx=state_idx, conv_kernel_size=reach
        )
    # This cuts off what is too far back, or else puts zeros before the text.
    rows = functional.pad(hidden.mT, (0, 0, tokens + reach - 1 - hidden.shape[-1], 0))
    image = rows.to(layer.weight.dtype).contiguous().unsqueeze(1).permute(0, 3, 1, 2)
    output = functional.conv2d(image, layer.weight.unsqueeze(2), layer.bias, groups=layer.groups)
    rows = output.squeeze(2).mT
    return (ACT2FN[activation](rows) if activation else rows).to(hidden.dtype).mT


def delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    **_: Any,
) -> tuple[Tensor, Tensor | None]:
    """Over [text, token, head, feature]."""
    query, key = query.float(), key.float()
    if use_qk_l2norm_in_kernel:
        query, key = _unit(query), _unit(key)
    query = query * query.shape[-1] ** -0.5
    output, state = _scan(query, key, value, g, beta, initial_state, output_final_state)
    return output.to(value.dtype), state


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) ** 2 + 1e-6).rsqrt()


def mamba2(
    layer: Any, hidden: Tensor, keys: Tensor, queries: Tensor, steps: Tensor, cache: Any, **_: Any
) -> Tensor:
    """Over [text, token, feature]. The literature calls the keys B, and the queries C."""
    steps = functional.softplus(steps + layer.dt_bias).clamp(*layer.time_step_limit).float()
    hidden = hidden.unflatten(-1, (layer.num_heads, -1)).float()
    queries, keys = (each.unflatten(-1, (layer.n_groups, -1)) for each in (queries, keys))
    state = None if cache is None else cache.get_recurrent_state(layer.layer_idx)
    values, decays = hidden * steps.unsqueeze(-1), -layer.A_log.float().exp() * steps
    output, state = _scan(queries, keys, values, decays, None, state, cache is not None)
    if cache is not None:
        cache.update_recurrent_state(state, layer.layer_idx)
    return torch.addcmul(output, hidden, layer.D.unsqueeze(-1)).flatten(2)


def _scan(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    decay: Tensor,
    beta: Tensor | None,
    state: Tensor | None,
    keeps_state: bool,
) -> tuple[Tensor, Tensor | None]:
    """From [text, token, head, ...]. Heads that share their keys form a group, with one S."""
    by_feature = decay.dim() == key.dim()
    advance: Any = _chunk_by_feature if by_feature else _chunk
    chunks = math.ceil(key.shape[1] / (LONGEST_CHUNK_BY_FEATURE if by_feature else LONGEST_CHUNK))
    groups = key.shape[2]

    def cut(part: Tensor) -> list[Tensor]:
        """As [text, group, head, token, feature]."""
        pieces = part.unflatten(2, (groups, -1)).movedim(1, 3).tensor_split(chunks, dim=3)
        return [each.to(torch.float32, memory_format=torch.contiguous_format) for each in pieces]

    rates = (decay if by_feature else decay.unsqueeze(-1)).float() * math.log2(math.e)
    betas = [None] * chunks if beta is None else cut(beta.unsqueeze(-1))
    outputs: list[Tensor] = []
    for chunk in zip(*map(cut, (query, key, value, rates)), betas, strict=True):
        output, state = advance(*chunk, state, keeps_state or len(outputs) + 1 < chunks)
        outputs.append(output.flatten(1, 2).transpose(1, 2))
    return torch.cat(outputs, dim=1), state


def _chunk(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    rates: Tensor,
    beta: Tensor | None,
    state: Tensor | None,
    keeps_state: bool,
) -> tuple[Tensor, Tensor | None]:
    """`state` is [text, group, key feature, head and value feature]."""
    heads, tokens = value.shape[2:4]
    elapsed = rates.cumsum(3)
    # How much is left of the state, and of each token's update, when each token comes.
    of_state, of_updates = _left(elapsed), _left(elapsed - elapsed.mT + _future(elapsed))

    def recalled(probe: Tensor) -> Tensor:
        assert state is not None
        return (probe.squeeze(2) @ state).unflatten(3, (heads, -1)).transpose(2, 3) * of_state

    update = value
    if beta is not None:
        update = beta * (value if state is None else value - recalled(key))
        if tokens > 1:
            update = _corrected(update, (key @ key.mT) * of_updates * beta)
    output = ((query @ key.mT) * of_updates) @ update
    if state is not None:
        output = output + recalled(query)
    if not keeps_state:
        return output, None

    added = (update * of_updates[..., -1:, :].mT).transpose(2, 3).flatten(3)
    return output, _next_state(state, of_state[..., -1, :].unsqueeze(2), key, added)


def _chunk_by_feature(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    rates: Tensor,
    beta: Tensor,
    state: Tensor | None,
    keeps_state: bool,
) -> tuple[Tensor, Tensor | None]:
    """The same for groups of one head. Here it is the keys that fade, each feature at its rate."""
    elapsed = rates.cumsum(3)
    pairs = elapsed.unsqueeze(4) - elapsed.unsqueeze(3) + _future(elapsed).unsqueeze(-1)
    of_state, faded = _left(elapsed), _left(pairs) * key.unsqueeze(3)
    probes = torch.stack([query, key], dim=4)
    scores, overlaps = (probes @ faded.mT).unbind(4)
    recalled = held = value.new_zeros(())
    if state is not None:
        both = (probes * of_state.unsqueeze(4)).flatten(3, 4) @ state.unsqueeze(2)
        recalled, held = both.unflatten(3, (-1, 2)).unbind(4)
    update = _corrected(beta * (value - held), overlaps * beta)
    output = scores @ update + recalled
    if not keeps_state:
        return output, None
    left = of_state[..., -1, :].mT.unsqueeze(-1)
    return output, _next_state(state, left, faded[:, :, :, -1], update.squeeze(2))


def _corrected(updates: Tensor, overlaps: Tensor) -> Tensor:
    """Each update less what those before it have stored for its key. LAPACK wants transposes."""
    return torch.linalg.solve_triangular(
        overlaps.mT, updates.mT, upper=True, left=False, unitriangular=True
    ).mT


def _next_state(state: Tensor | None, left: Tensor, key: Tensor, updates: Tensor) -> Tensor:
    """`left` is how much remains of it, as [text, group, key feature, head, 1]."""
    keys = key.squeeze(2).mT
    if state is None:
        return keys @ updates
    if torch.is_grad_enabled():
        return (state.unflatten(3, (left.shape[3], -1)) * left).flatten(3) + keys @ updates
    state.unflatten(3, (left.shape[3], -1)).mul_(left)
    if keys.shape[-1] == 1:
        return state.addcmul_(keys, updates)
    state.flatten(0, 1).baddbmm_(keys.flatten(0, 1), updates.flatten(0, 1))
    return state


def _future(elapsed: Tensor) -> Tensor:
    """To be added to the powers for [token, earlier token]: nothing is left of a later one."""
    return elapsed.new_full((elapsed.shape[3],) * 2, -math.inf).triu(1)


def _left(powers: Tensor) -> Tensor:
    return functional.threshold(powers, FORGOTTEN, -math.inf).exp2()
