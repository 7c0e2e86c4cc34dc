"""The fast path as an `Engine`."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from workers.protocol.encoding import Ending, Passage, Tokens
from workers.protocol.engine import Engine, Group
from workers.protocol.packed import decoding, layers
from workers.protocol.packed.attention import Attend, RowAttention
from workers.protocol.packed.fixed_steps import LONGEST_ROW, FixedSteps
from workers.protocol.packed.graphs import Graphs, has_graphs
from workers.protocol.packed.head import Head, sound
from workers.protocol.packed.rows import Row


class Packed(Engine):
    def __init__(self, model: Any) -> None:
        self.model = model
        self.head = Head(model)
        self._decoding = Graphs() if has_graphs(model) else None
        self._steps: FixedSteps | None = None

    def adapted(self, parameters: Sequence[Tensor]) -> None:
        layers.fuse_adapter(self.model)
        if has_graphs(self.model):
            self._steps = FixedSteps(self.read, self.head, parameters)

    def notes(self) -> dict[str, str]:
        training = self._steps.graphs if self._steps else None
        kinds = {"training graphs": training, "generation graphs": self._decoding}
        return {kind: each.describe() for kind, each in kinds.items() if each and each.steps}

    def backpropagate(self, examples: Sequence[Passage], divisor: int) -> Tensor:
        short = sum(len(example.tokens) for example in examples) <= LONGEST_ROW
        if self._steps and short and not self.model.is_activation_checkpointing:
            return self._steps.backpropagate(examples, divisor)
        return super().backpropagate(examples, divisor)

    def size(self, group: Group) -> int:
        texts = [passage.tokens for passage in group]
        columns = zip(*texts, strict=False)
        shared = sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, columns))
        return sum(map(len, texts)) - (len(texts) - 1) * shared

    def log_probabilities(self, groups: Sequence[Group]) -> Tensor:
        return self.head.log_probabilities(*self._predicting(groups))

    def against_likeliest(self, groups: Sequence[Group]) -> Tensor:
        hidden, places, targets = self._predicting(groups)
        likeliest = torch.tensor(sound(self.head.next_tokens(hidden).tolist()))[places]
        both = self.head.log_probabilities(
            hidden, places.repeat(2), torch.cat([likeliest, targets])
        )
        return both.view(2, -1)

    def _predicting(self, groups: Sequence[Group]) -> tuple[Tensor, Tensor, Tensor]:
        """The hidden states that predict, the one for each scored token, and those tokens."""
        texts = [[passage.tokens[:-1] for passage in group] for group in groups]
        row = Row(texts, share=not self.model.training)
        places, targets = [], []
        passages = (passage for group in groups for passage in group)
        for passage, path in zip(passages, row.paths, strict=True):
            places += path[-passage.scored :]
            targets += passage.tokens[-passage.scored :]
        # Logits are computed only where a scored token is predicted, and there only once.
        needed, among_needed = torch.tensor(places).unique(return_inverse=True)
        hidden = self.read(row.tokens, row.positions, RowAttention(row))
        hidden = hidden.index_select(0, needed.to(hidden.device, non_blocking=True))
        return hidden, among_needed, torch.tensor(targets)

    def generate(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        return decoding.generate(self.read, self.head, prompts, ending, budget, self._decoding)

    def read(self, tokens: Tokens | Tensor, positions: Tokens | Tensor, attend: Attend) -> Tensor:
        """The model's last hidden state at each token."""
        input_ids, position_ids = (
            torch.as_tensor(each).to(self.model.device, non_blocking=True).unsqueeze(0)
            for each in (tokens, positions)
        )
        output = self.model.base_model(
            input_ids=input_ids, position_ids=position_ids, use_cache=False, attend=attend
        )
        return output.last_hidden_state.squeeze(0)
