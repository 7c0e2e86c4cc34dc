"""Putting a split's questions to the model, zero-shot. No answer is known here."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import torch

from consortium.spec.grading import Output
from consortium.spec.items import Question
from workers.protocol.budget import batches, starting_budget, within_memory
from workers.protocol.encoding import Encoder, Ending, Tokens
from workers.protocol.engine import Engine, Group, require_finite


def unspelled(group: Group) -> int:
    return max(passage.unspelled for passage in group)


class EncodedSplit:
    """A split's questions, encoded once and evaluated as often as is needed."""

    def __init__(self, questions: Sequence[Question], encoder: Encoder, ending: Ending) -> None:
        self.questions, self.encoder, self.ending = questions, encoder, ending
        self.written = any(question.written for question in questions)
        self.whole = any(question.whole for question in questions)
        self.groups: list[Group] = list(map(self._encode, questions))

    def _encode(self, question: Question) -> Group:
        if self.written:
            return [self.encoder.prompt(question, self.ending.most)]
        return self.encoder.windows(question) if self.whole else self.encoder.choices(question)

    def longest_scored(self) -> list[Tokens]:
        """The longest text whose own tokens are predicted, if there is one."""
        texts = (passage.tokens for group in self.groups for passage in group if passage.scored)
        return heapq.nlargest(1, texts, key=len)

    def only(self, indices: Sequence[int]) -> "EncodedSplit":
        return EncodedSplit([self.questions[index] for index in indices], self.encoder, self.ending)

    def evaluate(
        self, engine: Engine, on_item: Callable[[], None] = lambda: None
    ) -> tuple[Output, ...]:
        outputs: dict[int, Output] = {}

        def answer_the_rest(budget: int) -> None:
            rest = [index for index in range(len(self.groups)) if index not in outputs]
            score = self._score_texts if self.whole else self._score
            answer = self._generate if self.written else score
            for place, output in answer(engine, [self.groups[index] for index in rest], budget):
                group = self.groups[rest[place]]
                lost = {"unspelled": unspelled(group) or None, "gaps": group[0].gaps or None}
                outputs[rest[place]] = output.model_copy(update=lost)
                on_item()

        engine.model.eval()
        with torch.no_grad():
            within_memory(answer_the_rest, starting_budget(engine.model.device), least=1)
        return tuple(outputs[index] for index in range(len(self.groups)))

    def _score(
        self, engine: Engine, groups: list[Group], budget: int
    ) -> Iterator[tuple[int, Output]]:
        for batch in batches([engine.size(group) for group in groups], budget):
            values = engine.log_probabilities([groups[index] for index in batch]).cpu()
            require_finite(values, "log-likelihood")
            rest = iter(values.tolist())
            for index in batch:
                sums = (sum(next(rest) for _ in range(choice.scored)) for choice in groups[index])
                yield index, Output(loglikelihoods=tuple(sums))

    def _score_texts(
        self, engine: Engine, texts: list[Group], budget: int
    ) -> Iterator[tuple[int, Output]]:
        """A text's windows share nothing, so each is scored as an item of one choice."""
        owners = [index for index, windows in enumerate(texts) for _ in windows]
        sums: dict[int, list[float]] = defaultdict(list)
        alone: list[Group] = [[window] for windows in texts for window in windows]
        for place, output in self._score(engine, alone, budget):
            index = owners[place]
            sums[index] += output.loglikelihoods or ()
            if len(sums[index]) == len(texts[index]):
                yield index, Output(loglikelihoods=(math.fsum(sums[index]),))

    def _generate(
        self, engine: Engine, groups: list[Group], budget: int
    ) -> Iterator[tuple[int, Output]]:
        prompts = [group[0].tokens for group in groups]
        for index, written in engine.generate(prompts, self.ending, budget):
            yield index, Output(text=self.ending.text(written), tokens=tuple(written))
