"""The packed path as an `Engine`."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, LinearAttentionCacheLayerMixin

from workers.protocol.encoding import Ending, Passage, Tokens
from workers.protocol.engine import Group
from workers.protocol.fast.engine import Fast, Paths, shared_length
from workers.protocol.fast.packed import attention, decoding
from workers.protocol.fast.packed.attention import Attend, RowAttention
from workers.protocol.fast.packed.fixed_steps import LONGEST_ROW, FixedSteps
from workers.protocol.fast.packed.graphs import Graphs, has_graphs
from workers.protocol.fast.packed.rows import Row


class Packed(Fast):
    name = "packed"

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._decoding = Graphs() if has_graphs(model) else None
        self._steps: FixedSteps | None = None

    def install(self, undo: ExitStack) -> None:
        kept = DynamicCache(config=self.model.config).layers
        if any(isinstance(layer, LinearAttentionCacheLayerMixin) for layer in kept):
            raise NotImplementedError("A recurrent layer would carry one text into the next.")
        attention.install(self.model, undo)
        for module in filter(_picks_keys, self.model.modules()):
            module.forward = _first_key
            undo.callback(delattr, module, "forward")
        super().install(undo)

    def adapted(self, parameters: Sequence[Tensor]) -> None:
        super().adapted(parameters)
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
        return sum(map(len, texts)) - (len(texts) - 1) * shared_length(texts)

    def read_groups(self, groups: Sequence[Sequence[Tokens]]) -> tuple[Tensor, Paths]:
        row = Row(groups, share=not self.model.training)
        return self.read(row.tokens, row.positions, RowAttention(row)), row.paths

    def read_as_in_writing(self, texts: Sequence[Tokens], written: int) -> list[Tensor]:
        slots = decoding.Slots(self.read, len(texts), room=max(map(len, texts)))
        first = torch.cat([slots.admit([text[:-written]]) for text in texts])
        columns = ([text[place] for text in texts] for place in range(-written, -1))
        return [first, *map(slots.advance, columns)]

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
        hidden, _ = self._up_to_the_head(
            input_ids=input_ids, position_ids=position_ids, use_cache=False, attend=attend
        )
        return hidden.squeeze(0)


def _picks_keys(module: Any) -> bool:
    """A sparse attention's indexer. It would compare all of a row's tokens with each other.

    We attend to every earlier token of a text, which is the same while there are too few for it to
    leave any out. A job with longer texts fails the proof.
    """
    is_indexer = type(module).__name__.endswith("Indexer") and "forward" not in vars(module)
    return is_indexer and inspect.signature(module.forward).return_annotation is Tensor


def _first_key(hidden_states: Tensor, *_: Any, **__: Any) -> Tensor:
    return hidden_states.new_zeros((*hidden_states.shape[:2], 1), dtype=torch.int32)
