"""What a model must show on made-up texts before it is given a job's.

The texts are fixed token ids, so that the model's tokenizer has no say in them.
"""

import math
import random
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from workers.protocol.encoding import Encoder, Passage, Tokens
from workers.protocol.engine import Engine, not_finite
from workers.protocol.faults import ModelFault
from workers.protocol.weights.widening import widened

# For the log-probability of any one token.
TOLERANCE = 1e-3
SHORT, SCORED = 8, 3


def made_up_tokens(encoder: Encoder, count: int, seed: int = 0) -> Tokens:
    """Markers and unused tokens lie at either end of a vocabulary."""
    ordinary = range(encoder.embeddings // 4, encoder.embeddings // 2 + 1)
    return random.Random(seed).choices(ordinary, k=count)


def job_length(encoder: Encoder, longest: int) -> int:
    """The last token is never read, so a text may overhang the window by one."""
    return max(min(longest, encoder.window + 1), SHORT)


def require_causal(engine: Engine, encoder: Encoder, texts: Iterable[Tokens]) -> None:
    """A model that looks ahead would read each answer that it is asked to predict.

    So the end of a text is replaced, and the prediction of the first new token must stay as it was.
    """
    other = made_up_tokens(encoder, SHORT, seed=1)

    def change(text: Tokens) -> float:
        # An encoder reads all of its prompt. What it predicts is the decoder's part.
        scored = len(text) - 1 if engine.model.config.is_encoder_decoder else SHORT - 1

        def likeliest(tokens: Tokens) -> torch.Tensor:
            return engine.against_likeliest([[Passage(tokens, scored)]])[0]

        before = likeliest(text)
        # In two places side by side, for a model that looks ahead only within blocks.
        changes = [
            (likeliest(text[:-new] + other[:new]) - before)[: 1 - new]
            for new in (SCORED, SCORED + 1)
        ]
        return torch.cat(changes).abs().max().item()

    for text in texts:
        if len(text) >= SHORT and _exceeds_rounding(engine.model, partial(change, text)):
            raise ModelFault("The model is not causal: its predictions depend on later tokens.")


def made_up_texts(encoder: Encoder, longest: int) -> list[Tokens]:
    """A short one, and one as long as any of the job's."""
    return [made_up_tokens(encoder, length) for length in (SHORT, job_length(encoder, longest))]


def depends_on_neighbours(engine: Engine, encoder: Encoder, longest: int) -> bool:
    """As with LongRoPE, which turns every text of a batch at the rate of the longest."""
    short, long = ([Passage(text, SCORED)] for text in made_up_texts(encoder, longest))

    def change() -> float:
        alone, beside = engine.log_probabilities([short]), engine.log_probabilities([short, long])
        return (alone - beside[:SCORED]).abs().max().item()

    return _exceeds_rounding(engine.model, change)


@torch.no_grad()
def _exceeds_rounding(model: Any, change: Callable[[], float]) -> bool:
    """Rounding vanishes in a wider precision, and a real change does not."""
    for dtype in dict.fromkeys([model.dtype, torch.float32, torch.float64]):
        with widened(model, dtype):
            found = change()
        if found <= TOLERANCE:
            return False
        if dtype == model.dtype and not math.isfinite(found):
            raise not_finite("log-likelihood")
    return True
