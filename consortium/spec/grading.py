"""Turning a model's outputs into right and wrong, as lm-evaluation-harness does."""

import math
import re
import string
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from consortium.spec.errors import Refusal
from consortium.spec.items import Item
from consortium.spec.records import Record

# Raised whenever a stored output could be graded differently than before.
GRADER_VERSION = 1

_NUMBER_LIKE = re.compile(r"-?[$0-9.,]{2,}|-?[0-9]+")
_NO_NUMBER = "[invalid]"
_ARTICLE = re.compile(r"\b(?:[Tt]he|[Aa]n?) ")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Scoring(Record):
    """How a task's outputs are produced and judged.

    An `answer_filter` stands for the harness's filter of that name together with what the harness
    then ignores: for remove_whitespace as in NQ-Open, for flexible-extract as in GSM8K.
    """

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
        return _text_marks(scoring, item.answers or (), output.text)
    values = output.loglikelihoods
    if values is None or len(values) != len(item.choices):
        raise Refusal(f"An item with {len(item.choices)} choices needs as many log-likelihoods.")

    def best(lengths: Sequence[int]) -> int:
        scaled = [v / n if n else -math.inf for v, n in zip(values, lengths, strict=True)]
        return scaled.index(max(scaled))

    # Where the choices complete the prompt, the harness measures the completed prompts.
    texts = [choice if item.ending is None else item.prompt + choice for choice in item.choices]
    return {
        "acc": best([1] * len(values)) == item.label,
        "acc_norm": best([len(text) for text in texts]) == item.label,
        "acc_bytes": best([len(text.encode()) for text in texts]) == item.label,
    }


def _text_marks(scoring: Scoring, answers: Sequence[str], text: str) -> dict[str, bool]:
    given = comparable(scoring, extract(scoring, text))
    accepted = [comparable(scoring, answer) for answer in answers]
    result = {"exact_match": given in accepted}
    if scoring.answer_filter == "flexible-extract":
        number = _number(given)
        result["numeric_match"] = number is not None and number in map(_number, accepted)
    return result


def extract(scoring: Scoring, text: str) -> str:
    """The part of a model's text that is its answer: the last number, or else all of it."""
    if scoring.answer_filter != "flexible-extract":
        return text.strip()
    numbers = _NUMBER_LIKE.findall(text)
    return numbers[-1] if numbers else _NO_NUMBER


def comparable(scoring: Scoring, answer: str) -> str:
    """An answer without what its filter ignores. The order of the steps is the harness's."""
    match scoring.answer_filter:
        case "remove_whitespace":
            return _ARTICLE.sub("", answer).lower().translate(_NO_PUNCTUATION)
        case "flexible-extract":
            final = answer.replace(",", "").replace("$", "").rpartition("#### ")[2]
            return re.sub(r"\.$", "", final).lower()
    return answer.strip()


def _number(text: str) -> Decimal | None:
    found = re.fullmatch(r"\s*(-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+))\.*\s*", text)
    return Decimal(found[1]) if found else None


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
