"""Writing many texts at once, each at its own pace: one that ends gives its slot to the next."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import torch
from torch import Tensor

from workers.protocol.budget import batches
from workers.protocol.encoding import Ending, Tokens
from workers.protocol.packed.attention import Attend, Layer, RowAttention, masked_attention
from workers.protocol.packed.head import Head
from workers.protocol.packed.rows import Row

# Tokens, their positions and their attention, to the model's last hidden states.
Read = Callable[[Tokens, list[int], Attend], Tensor]

# Keys and values are kept for this many budgets of tokens. More slots are faster on any device,
# but a CPU is held to about the memory that an ordinary batch of eight takes.
BUDGETS_STORED = {"cpu": 2, "cuda": 8}
# However long the longest text, there is a slot for each so many tokens of the budget.
BUDGET_PER_SLOT = 256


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
        used, longest, depths = len(self.lengths), max(self.lengths) + 1, count()
        views: dict[tuple[torch.device, int | None], tuple[Tensor, Tensor, Tensor]] = {}

        def attend(query: Tensor, key: Tensor, value: Tensor, layer: Layer) -> Tensor:
            device, depth = query.device, next(depths)
            if (device, layer.window) not in views:
                ends = torch.tensor(self.lengths, device=device)
                ages = ends[:, None, None, None] - torch.arange(longest, device=device)
                mask = (ages >= 0) & (ages < (layer.window or longest))
                views[device, layer.window] = torch.arange(used, device=device), ends, mask
            slots, ends, mask = views[device, layer.window]
            seen = []
            for name, part in (("keys", key), ("values", value)):
                store = self._store(depth, name, part)
                store[slots, :, ends] = part
                seen.append(store[:used, :, :longest])
            # Query heads that share keys stand in for a run of tokens, so no key is copied.
            queries = query.unflatten(1, (key.shape[1], -1))
            return masked_attention(queries, seen[0], seen[1], mask, layer).flatten(1, 2)

        hidden = self.read(tokens, self.lengths, attend)
        self.lengths = [length + 1 for length in self.lengths]
        return hidden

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


def write(
    read: Read, head: Head, prompts: Sequence[Tokens], ending: Ending, budget: int
) -> Iterator[tuple[int, Tokens]]:
    room = max(map(len, prompts), default=0) + ending.most
    stored = BUDGETS_STORED[head.weight.device.type] * budget
    slots = Slots(read, min(max(stored // room, budget // BUDGET_PER_SLOT, 1), len(prompts)), room)
    waiting = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    texts: list[tuple[int, Tokens]] = []
    while waiting or texts:
        hidden = [slots.advance([written[-1] for _, written in texts])] if texts else []
        # Reading prompts costs a pass through all the weights, so it waits until several fit.
        if waiting and (free := slots.capacity - len(texts)) >= slots.capacity / 4:
            waiting, coming = waiting[:-free], waiting[-free:]
            for batch in batches([len(prompts[index]) for index in coming], budget):
                hidden.append(slots.admit([prompts[coming[place]] for place in batch]))
                texts += [(coming[place], []) for place in batch]
        tokens = head.likeliest(torch.cat(hidden))
        for slot in reversed(range(len(texts))):
            texts[slot][1].append(tokens[slot])
            if ending.reached(texts[slot][1]):
                yield texts[slot]
                slots.release(slot)
                texts[slot] = texts[-1]
                texts.pop()
