"""The fast path is used for a model only after it has given that model's own numbers.

No list of architectures is trusted for this. A recurrent layer, an attention bias or an unusual
output layer all show up the same way: as a difference, or as an error.
"""

import logging
import random
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from workers.protocol.encoding import Encoder, Passage
from workers.protocol.engine import Engine, Group
from workers.protocol.packed import layers
from workers.protocol.packed.decoding import Slots
from workers.protocol.packed.engine import Packed
from workers.protocol.plain import Plain

log = logging.getLogger(__name__)

# For the log-probability of any one token, unless the model's own rounding is near that.
TOLERANCE = 1e-3
TIMES_OWN_ROUNDING = 10
SCORED = 3
WORDS = "Which of these did she say was the best way to keep water cold, and why? Answer: it is 42."


def choose_engine(model: Any, encoder: Encoder, longest: int, writes: bool) -> tuple[Engine, str]:
    """The engine for a job whose texts reach `longest` tokens, and its name for the report."""
    plain, groups = Plain(model), _probe(encoder, longest)
    exactly = nullcontext() if model.dtype == torch.float32 else _InFloat32()
    with ExitStack() as undo, torch.no_grad():
        try:
            with exactly:
                expected = torch.cat([plain.log_probabilities([group]) for group in groups])
                allowed = max(TOLERANCE, TIMES_OWN_ROUNDING * _own_rounding(plain, groups[0]))
            layers.install(model, undo)
            packed = Packed(model)
            with exactly:
                found = [packed.log_probabilities(groups)]
                if writes:
                    found.append(_token_by_token(packed, groups))
        except Exception as error:
            log.debug("The packed path failed.", exc_info=True)
            return plain, f"plain: this model cannot take the packed path ({type(error).__name__})"
        gap = (torch.stack(found).cpu() - expected.cpu()).abs().max().item()
        if not gap <= allowed:
            return plain, f"plain: the packed path differs from the model's own by {gap:.1e}"
        undo.pop_all()
    return packed, f"packed: within {gap:.0e} of the model's own forward pass"


def _probe(encoder: Encoder, longest: int) -> list[Group]:
    """Texts that branch, and one as long as any of the job's, which brings out a window."""
    words, draw = encoder.encode(WORDS)[len(encoder.opening) :], random.Random(0)

    def passage(start: list[int], more: int) -> Passage:
        return Passage(start + draw.choices(words, k=more), SCORED)

    stem = encoder.opening + words[:2]
    length = max(min(longest, encoder.window) - len(stem), SCORED)
    return [
        [passage(stem, SCORED), passage(stem, SCORED + 1)],
        [passage(stem, length)],
        [passage(encoder.opening, SCORED + 1)],
    ]


def _own_rounding(plain: Plain, group: Group) -> float:
    """How far the model's own numbers move when the last bit of its embeddings does.

    For most models that is about 1e-5. Pythia's logits are in the thousands, and it is 1e-3.
    """
    before = plain.log_probabilities([group])
    embedding = plain.model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _layer, _tokens, output: output * (1 + 2**-23)):
        return (plain.log_probabilities([group]) - before).abs().max().item()


def _token_by_token(packed: Packed, groups: list[Group]) -> Tensor:
    """The same log-probabilities, reached as in writing: through stored keys and values."""
    texts = [passage.tokens for group in groups for passage in group]
    slots = Slots(packed.read, len(texts), room=max(map(len, texts)))
    hidden = [torch.cat([slots.admit([text[:-SCORED]]) for text in texts])]
    hidden += [slots.advance([text[place] for text in texts]) for place in range(-SCORED, -1)]
    targets = torch.tensor([token for text in texts for token in text[-SCORED:]])
    states = torch.stack(hidden, dim=1).flatten(0, 1)
    return packed.head.log_probabilities(states, torch.arange(len(states)), targets)


class _InFloat32(TorchFunctionMode):
    """Runs a bfloat16 model in float32, widening each weight only while it is in use.

    In bfloat16 itself, rounding would hide a real difference between the paths.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def widen(value: Any) -> Any:
            if isinstance(value, Tensor) and value.dtype == torch.bfloat16:
                return value.float()
            return torch.float32 if value is torch.bfloat16 else value

        return func(*tree_map(widen, args), **tree_map(widen, kwargs or {}))
