"""What the fast paths share: they read texts to hidden states, and `Head` does the rest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from workers.protocol.encoding import Tokens
from workers.protocol.engine import Engine, Group
from workers.protocol.fast.head import Head, sound
from workers.protocol.fast.kernels import layers

# For each text, the rows of its tokens in a matrix of hidden states.
Paths = Sequence[Sequence[int]]


class Fast(Engine):
    name: str
    # Whether it has a way of its own to write.
    writes = True

    def __init__(self, model: Any) -> None:
        self.model = model
        self.head = Head.of(model)

    def install(self, undo: ExitStack) -> None:
        """Put its kernels into the model, which it needs first. Closing `undo` takes them out."""
        layers.install(self.model, undo)

    def ways(self) -> list["Fast"]:
        """An engine for each way in which it may treat a batch, since each must be proved."""
        return [self]

    def read_groups(self, groups: Sequence[Sequence[Tokens]]) -> tuple[Tensor, Paths]:
        """The last hidden state at each token of each text."""
        raise NotImplementedError

    def read_as_in_writing(self, texts: Sequence[Tokens], written: int) -> list[Tensor]:
        """The states that predict each text's last `written` tokens, reached one at a time."""
        raise NotImplementedError

    def adapted(self, parameters: Sequence[Tensor]) -> None:
        layers.fuse_adapter(self.model)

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
        hidden, paths = self.read_groups([[each.tokens[:-1] for each in group] for group in groups])
        places, targets = list[int](), list[int]()
        passages = (passage for group in groups for passage in group)
        for passage, path in zip(passages, paths, strict=True):
            places += path[-passage.scored :]
            targets += passage.tokens[-passage.scored :]
        # Logits are computed only where a scored token is predicted, and there only once.
        needed, among_needed = torch.tensor(places).unique(return_inverse=True)
        hidden = hidden.index_select(0, needed.to(hidden.device, non_blocking=True))
        return hidden, among_needed, torch.tensor(targets)

    def _up_to_the_head(self, **inputs: Any) -> tuple[Tensor, Any]:
        """What the model hands to its output layer, which is spared its work; and its output."""
        handed = []

        def spared(hidden: Tensor) -> Tensor:
            handed.append(hidden)
            return hidden[..., :0]

        with overriding(self.model.get_output_embeddings(), spared):
            output = self.model(**inputs)
        (hidden,) = handed
        return hidden, output


def shared_length(texts: Sequence[Tokens]) -> int:
    """How many tokens they all begin with."""
    columns = zip(*texts, strict=False)
    return sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, columns))


@contextmanager
def overriding(module: Any, forward: Callable[..., Any]) -> Iterator[None]:
    earlier = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        if earlier:
            vars(module)["forward"] = earlier
