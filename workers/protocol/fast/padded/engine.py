"""The padded path as an `Engine`."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from workers.protocol.budget import BUDGETS_STORED, batches
from workers.protocol.encoding import Ending, Tokens
from workers.protocol.engine import Group
from workers.protocol.fast.engine import Fast, Paths, shared_length
from workers.protocol.fast.head import sound
from workers.protocol.fast.padded.unpadding import skipping_padding
from workers.protocol.plain import Plain

# A copy of a prompt's state counts in the budget as so many tokens.
TOKENS_A_FORK = 32
# Dropping texts that have ended copies the others' states, so it waits for this share of them.
DROPPED_AT_ONCE = 1 / 8


@dataclass
class Past:
    """What the model has kept of a batch of texts, and where in them there was no padding."""

    cache: Any
    mask: Tensor

    def select(self, rows: Sequence[int]) -> None:
        """A row that is named twice is copied."""
        index = torch.tensor(rows, device=self.mask.device)
        self.cache.reorder_cache(index)
        self.mask = self.mask[index]


class Padded(Fast):
    """Any causal model ignores padding on the right. Not every one can do what these ask:

    `forks` reads a prompt once and copies its state to each choice. `writes` continues prompts of
    different lengths together. Both pad on the left.
    """

    name = "padded"

    def __init__(self, model: Any, window: int, *, forks: bool, writes: bool) -> None:
        super().__init__(model)
        self.window, self.forks, self.writes = window, forks, writes
        self._skips_padding = True
        self._takes_positions = "position_ids" in inspect.signature(model.forward).parameters

    def ways(self) -> list[Fast]:
        """Skipping padding on the left could hide that the model would take it in."""
        unskipping = copy(self)
        unskipping._skips_padding = False
        return [self, unskipping] if self.forks or self.writes else [self]

    def size(self, group: Group) -> int:
        texts = [passage.tokens[:-1] for passage in group]
        if not self.forks or len(texts) == 1:
            return len(texts) * max(map(len, texts))
        stem = shared_length(texts)
        return stem + sum(len(text) - stem + TOKENS_A_FORK for text in texts if len(text) > stem)

    def read_groups(self, groups: Sequence[Sequence[Tokens]]) -> tuple[Tensor, Paths]:
        texts = [text for group in groups for text in group]
        if self.forks and len(texts) > len(groups) and self._forks_fit(groups):
            return self._read_forked(groups)
        tokens, real = self._padded(texts, "right")
        hidden, _ = self._read(tokens, real, use_cache=False)
        starts = range(0, tokens.numel(), tokens.shape[1])
        paths = [range(start, start + len(text)) for start, text in zip(starts, texts, strict=True)]
        return hidden.flatten(0, 1), paths

    def _forks_fit(self, groups: Sequence[Sequence[Tokens]]) -> bool:
        """Some models cannot pass their window, even with padding."""
        stems = [shared_length(group) or max(map(len, group)) for group in groups]
        rests = [max(map(len, group)) - stem for group, stem in zip(groups, stems, strict=True)]
        return max(stems) + max(rests) <= self.window

    def _read_forked(self, groups: Sequence[Sequence[Tokens]]) -> tuple[Tensor, Paths]:
        """First what each group's texts begin with, and then the rest of each text."""
        groups = [
            alike
            for group in groups
            for alike in ([group] if shared_length(group) else [[text] for text in group])
        ]
        stems = [group[0][: shared_length(group)] for group in groups]
        hidden, past = self._begin(stems)
        states, width = [hidden.flatten(0, 1)], hidden.shape[1]
        owners = [owner for owner, group in enumerate(groups) for _ in group]
        rests = [text[len(stems[owner]) :] for owner, group in enumerate(groups) for text in group]
        paths = [[*range(width * (owner + 1))[-len(stems[owner]) :]] for owner in owners]
        if going_on := [index for index, rest in enumerate(rests) if rest]:
            past.select([owners[index] for index in going_on])
            more = self._go_on([rests[index] for index in going_on], past)
            for row, index in enumerate(going_on):
                start = len(states[0]) + row * more.shape[1]
                paths[index] += range(start, start + len(rests[index]))
            states.append(more.flatten(0, 1))
        return torch.cat(states), paths

    def read_as_in_writing(self, texts: Sequence[Tokens], written: int) -> list[Tensor]:
        hidden, past = self._begin([text[:-written] for text in reversed(texts)])
        past.select(range(len(texts))[::-1])  # As when a text has ended.
        columns = ([[text[place]] for text in texts] for place in range(-written, -1))
        return [hidden[:, -1].flip(0), *(self._go_on(column, past)[:, 0] for column in columns)]

    def generate(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        if not self.writes:
            yield from Plain(self.model).generate(prompts, ending, budget)
            return
        stored = BUDGETS_STORED[self.model.device.type] * budget
        for batch in batches([len(prompt) + ending.most for prompt in prompts], stored):
            for place, written in self._write([prompts[index] for index in batch], ending):
                yield batch[place], written

    def _write(self, prompts: Sequence[Tokens], ending: Ending) -> Iterator[tuple[int, Tokens]]:
        hidden, past = self._begin(prompts)
        rows, unfinished = (
            list(range(len(prompts))),
            {each: Tokens() for each in range(len(prompts))},
        )
        while True:
            tokens = self.head.next_tokens(hidden[:, -1]).tolist()
            for text, token in zip(rows, tokens, strict=True):
                if text in unfinished:
                    unfinished[text] += sound([token])
                    if ending.reached(unfinished[text]):
                        yield text, unfinished.pop(text)
            if not unfinished:
                return
            if len(unfinished) <= len(rows) * (1 - DROPPED_AT_ONCE):
                past.select([row for row, text in enumerate(rows) if text in unfinished])
                rows = list(unfinished)
            hidden = self._go_on([unfinished.get(text, [0])[-1:] for text in rows], past)

    def _begin(self, texts: Sequence[Tokens]) -> tuple[Tensor, Past]:
        tokens, real = self._padded(texts, "left")
        hidden, output = self._read(tokens, real, real, use_cache=True)
        return hidden, Past(output.cache, real)

    def _go_on(self, texts: Sequence[Tokens], past: Past) -> Tensor:
        """Padding on the right is not masked, so only texts of one length can go on after this."""
        tokens, real = self._padded(texts, "right")
        past.mask = torch.cat([past.mask, torch.ones_like(real)], dim=1)
        # A model without attention has no past to mask, and some take a mask for the new tokens'.
        mask = None if all(past.cache.is_linear) else past.mask
        return self._read(tokens, real, mask, cache=past.cache, use_cache=True)[0]

    def _read(
        self, tokens: Tensor, real: Tensor, mask: Tensor | None = None, **caching: Any
    ) -> tuple[Tensor, Any]:
        inputs = {"input_ids": tokens}
        if mask is not None:
            inputs["attention_mask"] = mask
            if self._takes_positions:
                # Padding gets position 0, which every model has.
                inputs["position_ids"] = (mask.cumsum(1) - 1)[:, -tokens.shape[1] :] * real
        with skipping_padding(self.model, real) if self._skips_padding else nullcontext():
            on_device = {name: each.to(self.model.device) for name, each in inputs.items()}
            return self._up_to_the_head(**on_device, **caching)

    @staticmethod
    def _padded(texts: Sequence[Tokens], side: Literal["left", "right"]) -> tuple[Tensor, Tensor]:
        """The tokens, and a one for each that is no padding."""
        rows = pad_sequence(list(map(torch.tensor, texts)), True, -1, side)
        return rows.clamp(min=0), (rows >= 0).long()
