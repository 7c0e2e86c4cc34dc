"""Writing many texts at once, each at its own pace: one that ends gives its slot to the next."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count

import torch
from torch import Tensor

from workers.protocol.budget import BUDGETS_STORED, batches
from workers.protocol.encoding import Ending, Tokens
from workers.protocol.fast.head import Head, sound
from workers.protocol.fast.packed.attention import (
    Attend,
    Layer,
    RowAttention,
    as_bias,
    masked_attention,
    within,
)
from workers.protocol.fast.packed.graphs import Graphs
from workers.protocol.fast.packed.rows import Row

# Tokens, their positions and their attention, to the model's last hidden states.
Read = Callable[[Tokens | Tensor, Tokens | Tensor, Attend], Tensor]

# However long the longest text, there is a slot for each so many tokens of the budget.
BUDGET_PER_SLOT = 256
# With graphs, so many tokens are written before the host looks at them, in rows of slots and of
# positions that are multiples of these.
STRETCH, SLOTS_GRAIN, POSITIONS_GRAIN = 8, 32, 128


class Slots:
    """Every layer's keys and values for `capacity` texts of up to `room` tokens.

    The occupied slots come first.
    """

    def __init__(self, read: Read, capacity: int, room: int) -> None:
        self.read = read
        self.capacity = capacity
        self.room = room
        self.lengths: list[int] = []
        self._stores: dict[tuple[int, str], Tensor] = {}

    def admit(self, prompts: Sequence[Tokens]) -> Tensor:
        """Read prompts into the next free slots, and give the hidden state at the end of each."""
        row = Row([[prompt] for prompt in prompts], share=True)
        attention, depths = RowAttention(row), count()
        slots = slice(len(self.lengths), len(self.lengths) + len(prompts))
        longest = max(map(len, prompts))

        def attend(query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
            depth = next(depths)
            for name, part in (("keys", key), ("values", value)):
                store = self._store(depth, name, part)
                store[slots, :, :longest] = attention.regroup(part, layer)
            return attention(query, key, value, layer)

        self.lengths += map(len, prompts)
        return self.read(row.tokens, row.positions, attend)[[path[-1] for path in row.paths]]

    def advance(self, tokens: Tokens) -> Tensor:
        """Read one more token in each occupied slot, and give the hidden states there."""
        ends, span = torch.tensor(self.lengths), torch.arange(max(self.lengths) + 1)
        self.lengths = [length + 1 for length in self.lengths]
        return self._read_one(torch.tensor(tokens), ends, span)

    def stretch(self, tokens: Tokens, head: Head, graphs: Graphs) -> list[Tokens]:
        """The tokens that follow these in each slot, with no word from the device until the last.

        A text may end on the way, or run out of room. What comes after that is for nothing.
        """
        used, device = len(tokens), head.weight.device
        spare = [0] * (_rounded_up(used, SLOTS_GRAIN, self.capacity) - used)
        state = torch.tensor([tokens + spare, self.lengths + spare]).to(device, non_blocking=True)
        reach = _rounded_up(max(self.lengths) + STRETCH, POSITIONS_GRAIN, self.room)
        span = torch.arange(reach, device=device)

        def step(state: Tensor, span: Tensor) -> Tensor:
            ends = state[1].clamp(max=self.room - 1)
            hidden = self._read_one(state[0].clamp(min=0), ends, span)
            return torch.stack([head.next_tokens(hidden), ends + 1])

        written = []
        for _ in range(STRETCH):
            state = graphs.run(step, state, span)
            written.append(state[0, :used])
        self.lengths = [length + STRETCH for length in self.lengths]
        return torch.stack(written, dim=1).tolist()

    def _read_one(self, tokens: Tensor, ends: Tensor, span: Tensor) -> Tensor:
        """Into the first slots, at their `ends`. Attention looks at the positions in `span`."""
        used, depths = len(tokens), count()

        @cache
        def places(device: torch.device, heads: int) -> Tensor:
            starts = torch.arange(used * heads, device=device).view(used, heads) * self.room
            return (starts + ends.to(device)[:, None]).flatten()

        @cache
        def bias(device: torch.device, dtype: torch.dtype, window: int | None) -> Tensor:
            ages = (ends[:, None, None, None] - span).to(device)
            return as_bias(within(ages, window), dtype)

        def attend(query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
            depth, seen = next(depths), []
            for name, part in (("keys", key), ("values", value)):
                store = self._store(depth, name, part)
                _put(store.flatten(0, 2), places(part.device, part.shape[1]), part.flatten(0, 1))
                seen.append(store[:used, :, : len(span)])
            mask = bias(query.device, query.dtype, layer.window)
            return masked_attention(query.unsqueeze(2), seen[0], seen[1], mask, layer).squeeze(2)

        return self.read(tokens, ends, attend)

    def release(self, slot: int) -> None:
        """Free a slot by moving the last occupied one into it."""
        length = self.lengths.pop()
        if slot < (last := len(self.lengths)):
            self.lengths[slot] = length
            for store in self._stores.values():
                store[slot, :, :length] = store[last, :, :length]

    def _store(self, depth: int, name: str, like: Tensor) -> Tensor:
        """[slot, head, position, feature]."""
        if (depth, name) not in self._stores:
            _, heads, features = like.shape
            self._stores[depth, name] = like.new_zeros(self.capacity, heads, self.room, features)
        return self._stores[depth, name]


def _put(rows: Tensor, places: Tensor, new: Tensor) -> None:
    """No place comes twice, so there is no order to fix. Deterministic mode would sort them."""
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(0)
    try:
        rows.index_copy_(0, places, new)
    finally:
        torch.set_deterministic_debug_mode(mode)


def _rounded_up(number: int, grain: int, most: int) -> int:
    return min(-(-number // grain) * grain, most)


def generate(
    read: Read,
    head: Head,
    prompts: Sequence[Tokens],
    ending: Ending,
    budget: int,
    graphs: Graphs | None = None,
) -> Iterator[tuple[int, Tokens]]:
    room = max(map(len, prompts), default=0) + ending.most
    stored = BUDGETS_STORED[head.weight.device.type] * budget
    slots = Slots(read, min(max(stored // room, budget // BUDGET_PER_SLOT, 1), len(prompts)), room)
    waiting = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    texts: list[tuple[int, Tokens]] = []

    def extend(news: list[Tokens]) -> Iterator[tuple[int, Tokens]]:
        """Give the last slots their new tokens, and free those whose texts end."""
        for slot, tokens in reversed(list(enumerate(news, len(texts) - len(news)))):
            for token in tokens:
                texts[slot][1].extend(sound([token]))
                if ending.reached(texts[slot][1]):
                    yield texts[slot]
                    slots.release(slot)
                    texts[slot] = texts[-1]
                    texts.pop()
                    break

    try:
        while waiting or texts:
            # Reading prompts costs a pass through all the weights, so it waits until several fit.
            if waiting and (free := slots.capacity - len(texts)) >= slots.capacity / 4:
                waiting, coming = waiting[:-free], waiting[-free:]
                for batch in batches([len(prompts[index]) for index in coming], budget):
                    hidden = slots.admit([prompts[coming[place]] for place in batch])
                    texts += [(coming[place], []) for place in batch]
                    yield from extend(head.next_tokens(hidden)[:, None].tolist())
            if (last := [written[-1] for _, written in texts]) and graphs:
                yield from extend(slots.stretch(last, head, graphs))
            elif last:
                yield from extend(head.next_tokens(slots.advance(last))[:, None].tolist())
    finally:
        if graphs:
            graphs.forget()  # They write into these slots.
