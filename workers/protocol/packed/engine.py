"""The fast path as an `Engine`."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from workers.protocol.encoding import Ending, Tokens
from workers.protocol.engine import Group
from workers.protocol.packed import decoding
from workers.protocol.packed.attention import Attend, RowAttention
from workers.protocol.packed.head import Head
from workers.protocol.packed.rows import Row


class Packed:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.head = Head(model)

    def size(self, group: Group) -> int:
        texts = [passage.tokens for passage in group]
        columns = zip(*texts, strict=False)
        shared = sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, columns))
        return sum(map(len, texts)) - (len(texts) - 1) * shared

    def log_probabilities(self, groups: Sequence[Group]) -> Tensor:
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
        hidden = hidden.index_select(0, needed.to(hidden.device))
        return self.head.log_probabilities(hidden, among_needed, torch.tensor(targets))

    def write(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        return decoding.write(self.read, self.head, prompts, ending, budget)

    def read(self, tokens: Tokens, positions: list[int], attend: Attend) -> Tensor:
        """The model's last hidden state at each token."""
        output = self.model.base_model(
            input_ids=torch.tensor([tokens], device=self.model.device),
            position_ids=torch.tensor([positions], device=self.model.device),
            use_cache=False,
            attend=attend,
        )
        return output.last_hidden_state.squeeze(0)
