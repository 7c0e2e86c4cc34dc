"""Putting a split's questions to the model, zero-shot. No answer is known here."""

from collections.abc import Callable, Iterator, Sequence

import torch

from consortium.spec.grading import Output
from consortium.spec.items import Question
from workers.protocol.budget import batches, starting_budget, within_memory
from workers.protocol.encoding import Encoder, Ending
from workers.protocol.engine import Engine, Group, require_finite


class Paper:
    """A split's questions, encoded once and sat as often as is needed."""

    def __init__(self, questions: Sequence[Question], encoder: Encoder, ending: Ending) -> None:
        self.ending = ending
        self.written = any(question.choices is None for question in questions)
        self.groups: list[Group] = [
            [encoder.prompt(question, ending.most)] if self.written else encoder.choices(question)
            for question in questions
        ]

    def sit(self, engine: Engine, on_item: Callable[[], None] = lambda: None) -> tuple[Output, ...]:
        outputs: dict[int, Output] = {}

        def answer_the_rest(budget: int) -> None:
            rest = [index for index in range(len(self.groups)) if index not in outputs]
            answer = self._write if self.written else self._score
            for place, output in answer(engine, [self.groups[index] for index in rest], budget):
                outputs[rest[place]] = output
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

    def _write(
        self, engine: Engine, groups: list[Group], budget: int
    ) -> Iterator[tuple[int, Output]]:
        prompts = [group[0].tokens for group in groups]
        for index, written in engine.write(prompts, self.ending, budget):
            yield index, Output(text=self.ending.text(written))
