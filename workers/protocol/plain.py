"""The plain path: the model's own forward pass and its own `generate`. Any causal model runs so."""

import inspect
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from workers.protocol.encoding import Ending, Tokens
from workers.protocol.engine import Engine, Group, require_finite


class Plain(Engine):
    def __init__(self, model: Any) -> None:
        self.model = model
        self.trims_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    def size(self, group: Group) -> int:
        return len(group) * max(len(passage.tokens) for passage in group)

    def log_probabilities(self, groups: Sequence[Group]) -> Tensor:
        return torch.cat([picked for _, picked in self._predictions(groups)])

    def against_likeliest(self, groups: Sequence[Group]) -> Tensor:
        pairs = [torch.stack([every.amax(-1), own]) for every, own in self._predictions(groups)]
        return torch.cat(pairs, dim=1)

    def _predictions(self, groups: Sequence[Group]) -> Iterator[tuple[Tensor, Tensor]]:
        """For each passage's scored places: every token's log-probability, and its own token's."""
        passages = [passage for group in groups for passage in group]
        # Padding on the right needs no mask and no pad token: nothing before it can see it.
        inputs = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(passage.tokens[:-1]) for passage in passages], batch_first=True
        )
        width = inputs.shape[1]
        starts = [len(passage.tokens) - 1 - passage.scored - width for passage in passages]
        trim = {"logits_to_keep": -min(starts)} if self.trims_logits else {}
        logits = self.model(inputs.to(self.model.device), use_cache=False, **trim).logits
        for row, passage, start in zip(logits.unbind(), passages, starts, strict=True):
            targets = torch.tensor(passage.tokens[-passage.scored :], device=row.device)
            predictions = row[start:][: passage.scored].log_softmax(-1, dtype=torch.float32)
            yield predictions, predictions.gather(1, targets[:, None]).squeeze(1)

    def generate(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        # Only prompts of one length share a batch, since not every model ignores left padding.
        order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
        for length, alike in groupby(order, key=lambda index: len(prompts[index])):
            indices = list(alike)
            rows = max(budget // (length + ending.most), 1)
            for start in range(0, len(indices), rows):
                batch = indices[start : start + rows]
                inputs = torch.tensor([prompts[index] for index in batch], device=self.model.device)
                written = self._continue(inputs, torch.ones_like(inputs), length, ending)
                yield from zip(batch, written, strict=True)

    def _continue(self, inputs: Tensor, mask: Tensor, start: int, ending: Ending) -> list[Tokens]:
        """What the model writes is what its texts hold from `start` on."""
        ended: dict[int, Tokens] = {}

        def check(_tokens: Tensor, logits: Tensor) -> Tensor:
            require_finite(logits.amax(-1), "logit")
            return logits

        def stop(tokens: Tensor, _logits: Any, **_: Any) -> Tensor:
            for row, written in enumerate(tokens[:, start:].tolist()):
                if row not in ended and ending.reached(written):
                    ended[row] = written
            return torch.tensor([row in ended for row in range(len(inputs))], device=tokens.device)

        self.model.generate(
            inputs,
            attention_mask=mask,
            max_new_tokens=ending.most,
            logits_processor=[check],
            stopping_criteria=[stop],
        )
        return [ended[row] for row in range(len(inputs))]


class OneByOne(Plain):
    """For a model whose numbers for a text depend on the others in its batch."""

    def _predictions(self, groups: Sequence[Group]) -> Iterator[tuple[Tensor, Tensor]]:
        for group in groups:
            for passage in group:
                yield from super()._predictions([[passage]])

    def generate(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        return super().generate(prompts, ending, budget=1)
