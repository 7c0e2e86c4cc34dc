"""Turning a model's outputs into right and wrong, as lm-evaluation-harness does."""

from collections.abc import Sequence
from typing import Literal

from consortium.spec.errors import Refusal
from consortium.spec.items import Item
from consortium.spec.records import Record

# Raised whenever a stored output could be graded differently than before.
GRADER_VERSION = 1


class Scoring(Record):
    """How a task's outputs are produced and judged."""

    metric: Literal["acc", "acc_norm", "exact_match"]
    answer_filter: Literal["remove_whitespace", "flexible-extract"] | None = None
    stop: tuple[str, ...] = ()


class Output(Record):
    """What a model gave for one item: a log-likelihood per choice, or the text that it wrote."""

    loglikelihoods: tuple[float, ...] | None = None
    text: str | None = None


def marks(scoring: Scoring, item: Item, output: Output) -> dict[str, bool]:
    """Right or wrong under the task's metric and under each metric recorded beside it."""
    if item.choices is None:
        if output.text is None:
            raise Refusal("A generation item needs text as its output.")
        return {"exact_match": output.text.strip() in (item.answers or ())}
    values = output.loglikelihoods
    if values is None or len(values) != len(item.choices):
        raise Refusal(f"An item with {len(item.choices)} choices needs as many log-likelihoods.")

    def best(lengths: Sequence[int]) -> int:
        return max(range(len(values)), key=lambda i: values[i] / max(lengths[i], 1))

    return {
        "acc": best([1] * len(values)) == item.label,
        "acc_norm": best([len(choice) for choice in item.choices]) == item.label,
        "acc_bytes": best([len(choice.encode()) for choice in item.choices]) == item.label,
    }


class Grades(Record):
    """One pass over a split: each item under the task's metric, and the mean of every metric."""

    correct: tuple[bool, ...]
    metrics: dict[str, float]

    @property
    def score(self) -> float:
        return sum(self.correct) / len(self.correct)


def grade(scoring: Scoring, items: Sequence[Item], outputs: Sequence[Output]) -> Grades:
    if len(items) != len(outputs):
        raise Refusal(f"There are {len(outputs)} outputs for {len(items)} items.")
    rows = [marks(scoring, item, output) for item, output in zip(items, outputs, strict=True)]
    return Grades(
        correct=tuple(row[scoring.metric] for row in rows),
        metrics={name: sum(row[name] for row in rows) / len(rows) for name in rows[0]},
    )
