"""What a repeat measures beside its outputs, for `consortium.spec.rounding` to judge by."""

import logging
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from consortium.spec import rounding
from consortium.spec.grading import Output, Scoring
from consortium.spec.report import Rounding
from workers.protocol.budget import batches, starting_budget, within_memory
from workers.protocol.encoding import Passage
from workers.protocol.engine import Engine, Group
from workers.protocol.faults import require_recoverable
from workers.protocol.testing import EncodedSplit
from workers.protocol.weights.widening import NEXT_WIDER, widened

log = logging.getLogger(__name__)

# How many items are done again in a wider precision. A written text is the longer by far.
CHOICE_ITEMS, WRITTEN_ITEMS = 128, 32


def measure_rounding(
    engine: Engine,
    split: EncodedSplit,
    scoring: Scoring,
    outputs: Sequence[Output],
    original: Sequence[Output] | None,
) -> Rounding | None:
    """`outputs` are the engine's own. None where the model has no wider precision."""
    try:
        if not split.written:
            return Rounding(typical=_on_choices(engine, split, scoring, outputs))
        assert original is not None
        typical = _on_texts(engine, split, outputs)
    except (RuntimeError, NotImplementedError) as error:
        require_recoverable(error)
        log.warning("Could not measure the model's rounding.", exc_info=True)
        return None
    return Rounding(typical=typical, shortfalls=shortfalls(engine, split, outputs, original))


def _on_choices(
    engine: Engine, split: EncodedSplit, scoring: Scoring, outputs: Sequence[Output]
) -> float:
    sample = _spread_over(outputs, CHOICE_ITEMS)
    with widened(engine.model, NEXT_WIDER[engine.model.dtype]):
        exact = split.only(sample).evaluate(engine)
    return rounding.typical(
        [
            rounding.distance(scoring, split.questions[index], outputs[index], output)
            for index, output in zip(sample, exact, strict=True)
        ]
    )


def _on_texts(engine: Engine, split: EncodedSplit, outputs: Sequence[Output]) -> float:
    """Prompts count too: a written token is often so likely that it hides its logit's error."""
    texts = [
        [*split.groups[index][0].tokens, *(outputs[index].tokens or ())]
        for index in _spread_over(outputs, WRITTEN_ITEMS)
    ]
    passages = [Passage(text, len(text) - 1) for text in texts]
    own = _by_passage(engine, engine.log_probabilities, passages)
    with widened(engine.model, NEXT_WIDER[engine.model.dtype]):
        exact = _by_passage(engine, engine.log_probabilities, passages)
    return rounding.typical([(a - b).abs().max().item() for a, b in zip(own, exact, strict=True)])


def shortfalls(
    engine: Engine, split: EncodedSplit, outputs: Sequence[Output], original: Sequence[Output]
) -> tuple[float | None, ...]:
    """The model reads each text of the original that is not its own, and so checks all of it.

    After one near-tie two honest texts go separate ways, so comparing them would show nothing.
    """
    found: dict[int, float | None] = {}
    passages: dict[int, Passage] = {}
    known = range(len(engine.model.get_output_embeddings().weight))
    for index, (own, other) in enumerate(zip(outputs, original, strict=True)):
        tokens = list(other.tokens or ())
        if other.text == own.text:
            found[index] = 0.0
        elif all(token in known for token in tokens) and split.ending.gives(tokens, other.text):
            passages[index] = Passage(split.groups[index][0].tokens + tokens, len(tokens))
    behind = _by_passage(engine, engine.shortfalls, list(passages.values()))
    for index, each in zip(passages, behind, strict=True):
        # One token far behind shows in the first figure, and many a little behind in the second.
        found[index] = max(each.max().item(), each.sum().item() / math.sqrt(len(each)), 0)
    return tuple(map(found.get, range(len(outputs))))


def _spread_over(outputs: Sequence[Output], most: int) -> list[int]:
    return sorted({place * len(outputs) // most for place in range(most)})


@torch.no_grad()
def _by_passage(
    engine: Engine, measure: Callable[[Sequence[Group]], Tensor], passages: Sequence[Passage]
) -> list[Tensor]:
    def measure_all(budget: int) -> list[Tensor]:
        found: dict[int, Tensor] = {}
        for batch in batches([len(passage.tokens) for passage in passages], budget):
            values = measure([[passages[index]] for index in batch]).cpu()
            parts = values.split([passages[index].scored for index in batch])
            found |= zip(batch, parts, strict=True)
        return [found[index] for index in range(len(passages))]

    return within_memory(measure_all, starting_budget(engine.model.device), least=1)[0]
